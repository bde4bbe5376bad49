"""The examples of the pages on scaffolds, run as they are written, with scripted agents."""

import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest

from support.bench import command_line

PROJECT = Path(__file__).parent.parent
# As the pages say to do where there is no registry.
SHELL = f"""set -e
swe-eval() {{
  case $1 in run) set -- "$@" --sandbox local --unsafe ;; replay) set -- "$@" --unsafe ;; esac
  {shlex.join(command_line())} "$@"
}}
"""
EXPECTED = {
    "scaffolds": ["careful.yaml", "steps: 40", "Scaffold   careful"],
    "plugins": ["Scaffold   oneshot.py:OneShot", "Scaffold   scaffolds/examples/mini.yaml"],
    "iterating": [
        "--- step 1",
        "[bash, submit] \u2192 [bash, submit, mine.py:find_definition]",
        "Too few tasks to tell",
        "Dropped the output of steps 1 to",
        "The patch is the same",
        "ledger/sharing/allocation.py | ",
        "with the hint: Mind negative amounts.",
    ],
}


@pytest.mark.parametrize("page", EXPECTED)
def test_a_pages_examples_run(page, tmp_path):
    (tmp_path / "tasks").mkdir()
    for name in (
        "scaffolds",
        "trajectories",
        "tasks/ledger-split",
        "tasks/rota-cover",
        "tasks/repos",
    ):
        (tmp_path / name).symlink_to(PROJECT / name)
    text, script = (PROJECT / f"docs/{page}.md").read_text(), SHELL
    for language, block in re.findall(r"^```(sh|yaml|python)\n(.*?)^```$", text, re.M | re.S):
        if language == "sh":
            script += block
        else:
            (tmp_path / block.split()[1]).write_text(block)
    variables = {"MODEL": "replay:trajectories/scripted", "MSWEA_GLOBAL_CONFIG_DIR": str(tmp_path)}
    done = subprocess.run(
        ["bash", "-c", script],
        cwd=tmp_path,
        env=os.environ | variables,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert [line for line in EXPECTED[page] if line not in done.stdout + done.stderr] == []
