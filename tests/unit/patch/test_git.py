"""Which repositories can be read."""

import pytest

from support.files import git
from swe_eval import InputError
from swe_eval.sandbox.source import find_git_dir


def test_a_sha_256_repository_is_refused_as_such(tmp_path):
    git(tmp_path, "init", "--object-format=sha256")
    with pytest.raises(InputError, match="SHA-256"):
        find_git_dir(tmp_path)
