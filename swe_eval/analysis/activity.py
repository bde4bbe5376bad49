"""What the agent was doing in each step: searching, reading, editing or testing."""

import re
from collections.abc import Collection
from posixpath import splitext
from typing import Literal, get_args

from swe_eval.analysis.actions import Action
from swe_eval.analysis.shell import Command

# A step that does several things goes by the first of these.
Activity = Literal["edit", "test", "run", "search", "read", "other"]

_TEST_RUNNER = re.compile(
    r"py\.?test|tox|nox|nosetests|unittest|jest|mocha|vitest|rspec|phpunit|ctest|run_?tests?(\.\w+)?"
    r"|doctest|test_\w+\.py"
)
_HAS_TEST_COMMAND = ("go", "cargo", "npm", "yarn", "pnpm", "make", "mvn", "gradle", "django-admin")
_INTERPRETER = re.compile(r"python[\d.]*|node|ruby|perl|php|bash|sh|npx|uv|poetry|go")
_SEARCHERS = ("grep", "egrep", "fgrep", "rg", "ag", "find", "fd", "ls", "tree")
_READERS = ("cat", "head", "tail", "sed", "nl", "less", "awk", "wc", "diff")


def activity_of(action: Action, kept: Collection[str]) -> Activity:
    """`kept` are the files of the patch and of the fix. To write any other is scratch work."""
    kinds = {splitext(path)[1] for path in kept}  # a script that writes data has edited nothing
    in_place = any(splitext(path)[1] in kinds for path in action.edited)
    if in_place or action.undoes_edits or any(map(action.writes_to, kept)):
        return "edit"
    return foremost([_of_command(command) for command in action.commands])


def foremost(activities: Collection[Activity]) -> Activity:
    return min(activities, key=get_args(Activity).index, default="other")


def runs_tests(command: Command) -> bool:
    program, words = command.program, command.words
    if program in _HAS_TEST_COMMAND and "test" in command.operands[:2]:
        return True
    if _INTERPRETER.fullmatch(program) and command.operands and "-c" not in words:
        target, *more = [word for word in command.operands if word not in ("run", "python")] or [""]
        is_django = target.endswith(("manage.py", "django")) and more[:1] == ["test"]
        return is_django or "--test" in words or _is_runner(target)
    return bool(words) and _is_runner(words[0])


def _is_runner(path: str) -> bool:
    return path.endswith("bin/test") or bool(_TEST_RUNNER.fullmatch(path.rpartition("/")[2]))


def _of_command(command: Command) -> Activity:
    if runs_tests(command):
        return "test"
    if _INTERPRETER.fullmatch(command.program) or command.program.endswith((".py", ".sh")):
        return "run"
    if command.program in _SEARCHERS or command.git_subcommand in ("grep", "ls-files"):
        return "search"
    looks = command.program in _READERS and not command.outputs
    return (
        "read" if looks or command.git_subcommand in ("show", "diff", "log", "blame") else "other"
    )
