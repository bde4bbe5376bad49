"""Installing a toy task format and a toy grader through entry points, and writing their tasks."""

from dataclasses import replace
from pathlib import Path

import pytest
import tomlkit

from support import shop
from support.bug_files import BugFiles, read_bug
from support.files import diff, write_tree
from swe_eval import InputError
from swe_eval.grading.grade import Grade
from swe_eval.sandbox.capture import apply_submission, install
from swe_eval.tasks.task import Grading
from swe_eval.util.registry import installed

ENTRY_POINTS = """
[swe_eval.task_formats]
bug_files = support.bug_files:BugFiles
checked = support.task_plugins:CheckedBugFiles

[swe_eval.graders]
command = support.task_plugins:CommandGrader
"""


class ByCommand(Grading):
    grader = "command"

    command: str


class CommandGrader:
    """A patch resolves the task if a command then succeeds."""

    def require_gradable(self, task):
        if not task.grading.command:
            raise InputError(f"{task.place}: has no command.")

    def check_toolchain(self, task, sandbox):
        """bash is all that it needs."""

    def grade(self, environment, patch, *, even_if_empty):
        start = environment.snapshot
        with environment.trees() as trees, environment.sandbox(network=False) as sandbox:
            install(sandbox, trees, start, apply_submission(trees, start, patch))
            result = sandbox.run(environment.task.grading.command, seconds=60)
        status = "failed" if result.exit_code else "passed"
        failing = ["command"] if result.exit_code else []
        return Grade(ending="finished", tests={"command": status}, failing=failing), result.output


class CheckedBugFiles(BugFiles):
    """TASKS is NAME.check, which holds the command that grades NAME.bug.toml."""

    def recognizes(self, path):
        return path.suffix == ".check"

    def find_tasks(self, source):
        path = Path(source.path)
        task = read_bug(path.with_suffix(".bug.toml"))
        return {task.id: lambda: replace(task, grading=ByCommand(command=path.read_text()))}


@pytest.fixture
def task_plugins(tmp_path, monkeypatch):
    files = {"METADATA": "Name: toys\nVersion: 1\n", "entry_points.txt": ENTRY_POINTS}
    monkeypatch.syspath_prepend(write_tree(tmp_path / "site/toys-1.dist-info", files).parent)
    installed.cache_clear()
    yield
    installed.cache_clear()


def write_bug(bench, name="discount", fix=shop.FIX, **settings):
    """Write the shop and a file for its bug. Gives the folder of bugs."""
    write_tree(bench.folder / "shop", shop.FILES)
    usual = {"repo": "../shop", "image": bench.image, "shared_setup": shop.SHARED_SETUP}
    bug = {
        "problem": shop.STATEMENT,
        "fix": diff(shop.FILES, fix).decode(),
        "tests": diff(shop.FILES, shop.HIDDEN).decode(),
        "settings": {k: v for k, v in (usual | shop.SPEC | settings).items() if v is not None},
    }
    return write_tree(bench.folder / "bugs", {f"{name}.bug.toml": tomlkit.dumps(bug)})
