"""Which parts of the variables that setup is lent are secret."""

import pytest

from swe_eval.sandbox.setup import lent_secrets
from swe_eval.util import redaction


@pytest.mark.parametrize(
    ("login", "more"),
    [
        ("gitlab-ci:x-oauth-basic", []),
        ("me:hunter2", ["hunter2"]),
        ("a_token_of_some_length:", ["a_token_of_some_length"]),
    ],
)
def test_the_plain_words_of_a_login_are_secret_only_together(monkeypatch, login, more):
    monkeypatch.setenv("GOPROXY", f"http://{login}@127.0.0.1:1/")
    monkeypatch.setattr(redaction, "_declared", {})
    found = [value for value, name in lent_secrets().items() if name == "GOPROXY"]
    assert found == [f"{login}@", *more]
