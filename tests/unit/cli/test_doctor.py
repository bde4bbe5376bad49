"""`doctor`'s checks."""

import pytest

from support.files import Executable, write_tree
from swe_eval.cli import doctor


@pytest.mark.parametrize(("version", "state"), [("2.30.2", "FAILED"), ("2.100.0 (Apple)", "ok")])
def test_doctor_knows_a_git_that_is_too_old_to_ignore_config(tmp_path, monkeypatch, version, state):
    write_tree(tmp_path, {"git": Executable(f"#!/bin/sh\necho 'git version {version}'\n".encode())})
    monkeypatch.setenv("PATH", str(tmp_path))
    assert doctor._git().state == state
