"""The command's own process: what it imports, and what it does under a cap on memory."""

import os
import resource
import shutil
import subprocess
import sys

import pytest

from support.files import RELEASED


@pytest.mark.parametrize("words", [("run", "--help"), ("report", RELEASED / "format-1/run")])
def test_help_and_a_report_import_nothing_that_only_a_run_needs(words):
    command = [sys.executable, "-X", "importtime", "-m", "swe_eval", *words]
    done = subprocess.run(command, capture_output=True, text=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0 and "typer" in imported
    assert not imported & {"litellm", "docker", "git", "jinja2", "filelock", "swe_eval.agents"}


def test_the_api_reads_and_analyses_a_run_on_a_machine_with_no_git(tmp_path):
    stored = shutil.copytree(RELEASED / "format-1", tmp_path / "stored")
    program = (
        "import swe_eval, swe_eval.probes.probe\n"
        "print(swe_eval.analyze('run'), swe_eval.tasks_from('run', 'discount')[0].id)"
    )
    variables = {k: v for k, v in os.environ.items() if k != "GIT_PYTHON_REFRESH"} | {"PATH": ""}
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=stored, env=variables, capture_output=True, text=True
    )
    assert done.stdout == "[] discount\n", done.stderr


def test_json_that_would_pass_a_cap_on_memory_is_refused(tmp_path):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (512 * 2**20, 512 * 2**20))

    (tmp_path / "big.json").write_bytes(b"[" + b'"ab",' * 5_000_000 + b"0]")
    command = [sys.executable, "-m", "swe_eval", "tasks", "list", tmp_path / "big.json"]
    done = subprocess.run(command, preexec_fn=cap, capture_output=True, text=True, timeout=120)
    assert done.returncode == 2 and "does not fit in the memory" in done.stderr
