"""What the agent was doing in each step: searching, reading, editing or testing."""

import re
from collections.abc import Collection
from itertools import pairwise
from posixpath import splitext
from typing import Literal, get_args

from swe_eval.analysis.actions import PATCH_PROGRAMS, Action
from swe_eval.analysis.shell import Command
from swe_eval.models.as_shell import SUBMIT_MARK

# A step that does several things goes by the first of these.
Activity = Literal["edit", "test", "run", "search", "read", "other"]

_TEST_RUNNER = re.compile(
    r"(.*/)?(py\.?test|tox|nox|nosetests|unittest|doctest|jest|mocha|vitest|rspec|phpunit|ctest"
    r"|run_?tests?(\.\w+)?|bin/test|tests/(.*/)?test_\w+\.py|ava|tap|gotestsum"
    r"|\S+\.(test|spec)\.[cm]?[jt]s)"
)
_HAS_TEST_COMMAND = re.compile(
    r"(.*/)?(go|cargo|npm|yarn|pnpm|bun|hatch|make|mvnw?|gradlew?|django(-admin)?|(manage|setup)\.py)"
)
_LAUNCHER = re.compile(
    r"python[\d.]*|node|bash|sh|npx|yarn|pnpm|uv|poetry|pipenv|conda|coverage|bundle|xvfb-run"
)
_BEFORE_A_VALUE = ("-W", "-n", "-c", "-C", "--prefix", "workspace")
_ONLY_ASKS = {"--version", "--help", "--collect-only", "--co"}
_CHORES = re.compile(
    r"|cd|pwd|echo|printf|cat|tee|rm|mv|cp|mkdir|touch|chmod|git|export|source|true|sort|uniq|cut|tr"
    r"|which|sleep|test"
)
READERS = ("cat", "head", "tail", "sed", "nl", "less", "awk", "wc", "diff")


def activity_of(action: Action, kept: Collection[str]) -> Activity:
    """`kept` are the files of the patch and of the fix. To write any other is scratch work."""
    if re.search(SUBMIT_MARK, action.source):
        return "other"
    kinds = {splitext(path)[1] for path in kept}  # a script that writes data has edited nothing
    in_place = any(splitext(path)[1] in kinds for path in action.edited)
    if in_place or action.undoes_edits or any(map(action.writes_to, kept)):
        return "edit"
    return foremost([_of_command(command) for command in action.commands])


def foremost(activities: Collection[Activity]) -> Activity:
    return min(activities, key=get_args(Activity).index, default="other")


def runs_tests(command: Command) -> bool:
    words = command.words
    if not words or _ONLY_ASKS.intersection(words):
        return False
    if _LAUNCHER.fullmatch(command.program) and not _starts_tests(words):
        if "-m" in words and "-c" not in words[: words.index("-m")]:
            return _starts_tests(words[words.index("-m") + 1 :])
        launched = [word for word in _operands(words) if word not in ("exec", "python")]
        launched[:1] = [
            command.resolve(word) for word in launched[:1] if word.endswith(".py")
        ] or launched[:1]
        return "--test" in words or _starts_tests(launched)
    return _starts_tests(words)


def _operands(words: list[str]) -> list[str]:
    kept = (w for before, w in pairwise(words) if w[:1] != "-" and before not in _BEFORE_A_VALUE)
    return [word for word in kept if word not in ("run", "workspace")]


def _starts_tests(words: list[str]) -> bool:
    program = words[0][-500:] if words else ""  # the patterns are slow on a longer one
    has_target = any(re.fullmatch(r"test(:.*)?|t|check", word) for word in _operands(words)[:1])
    has_target &= "check" not in words or program == "make"
    return bool(
        _TEST_RUNNER.fullmatch(program) or (has_target and _HAS_TEST_COMMAND.fullmatch(program))
    )


def _of_command(command: Command) -> Activity:
    program, git = command.program, command.git_subcommand
    if command.inline_script is not None:
        return "other"  # its own commands follow it, and say what it does
    if runs_tests(command):
        return "test"
    if program == "patch" or git == "apply":
        return "edit"
    if program in PATCH_PROGRAMS:  # it only adds scratch files, or else the action is an edit
        return "other"
    if command.searches or program in ("ls", "tree") or git == "ls-files":
        return "search"
    if (program in READERS and not command.outputs) or git in ("show", "diff", "log", "blame"):
        return "read"
    return "other" if program in READERS or _CHORES.fullmatch(program) else "run"
