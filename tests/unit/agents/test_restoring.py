"""Telling whether a repeated command gave the same output."""

import pytest

from swe_eval.agents.replay import news_in


@pytest.mark.parametrize(
    ("then", "now", "names", "words"),
    [
        ("1 passed in 0.12s at 10:20:30", "1 passed in 11.5s at 10:21:02", "", ""),
        ("duration_ms: 1.2345", "duration_ms: 6.7890", "", ""),
        ("a.py\nb.py", "b.py\na.py", "", ""),
        ("'/tmp/tmp.AbCdEfGh12/a'", "'/tmp/tmp.ZyXwVuTs98/a'", "tmp.ZyXwVuTs98", "ZyXwVuTs98"),
        ("/tmp/a.py.10:20:30", "/tmp/a.py.10:20:31", "a.py.10:20:31", ""),
        ("[main 1a2b3c4] Fix", "[main 5d6e7f8] Fix", "5d6e7f8", "5d6e7f8"),
    ],
)
def test_a_new_name_or_hash_sets_two_outputs_apart_and_a_time_does_not(then, now, names, words):
    assert news_in(then, now) == (set(names.split()), set(words.split()))
