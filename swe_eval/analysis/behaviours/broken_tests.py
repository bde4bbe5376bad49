"""Commands that were meant to run tests, and ran none."""

import posixpath
import re
from collections.abc import Collection, Iterator

from swe_eval.analysis.actions import Action
from swe_eval.analysis.attempt_data import AttemptData
from swe_eval.analysis.behaviours.occurrence import Occurrence, quote, quote_line
from swe_eval.analysis.mentions import ends_with, strip_markup
from swe_eval.patch.paths import is_program_text, is_source

# unittest makes a test of each label that it cannot load, and reports that this test ran.
_STAND_IN = re.compile(r"^ERROR: .{1,300}loader\.(?:_FailedTest|ModuleImportFailure)", re.MULTILINE)
_UNITTEST_TOTAL = re.compile(r"\nRan (\d{1,9}) tests? in ")
_SOME_RAN = re.compile(
    r"(?<![\d.])[1-9]\d{0,8} (?:passed|failed|passing|failing|xfailed|xpassed)\b"
    r"|\d skipped(?: in |, \d+ (?:warn|desel))"
    r"|Tests run: [1-9]|\.\.\. (?:ok|FAIL|skipped)\b| (?:PASSED|FAILED)\b(?! \()|\[ ?\d+%\]"
    r"|^(?:FAIL: |FAILED [^(]|PASSED |--- (?:PASS|FAIL)|OK \(|ok +\t\S+\t\S+$|FAILED \(failures)"
    r"|^ERROR: test\w* \((?!unittest\.loader)|ERROR at (?:setup|teardown) of ",
    re.MULTILINE,
)
_NO_RUNNER = re.compile(
    r"No module named '?(?:pytest|nose|tox|nox|coverage)\b|: can't open file "
    r"|(?:test\w{0,9}|tox|nox|jest|mocha|npm|npx|yarn|go|cargo|mvn|python[\d.]{0,5}|\.py|\.sh)"
    r": (?:command not found|not found|No such file or directory|Permission denied)\r?$"
    r"|: cd: .{1,300}: No such file or directory|bash: -c: line \d+: syntax error"
    r"|Missing script: |No rule to make target|Unknown command: 'test'|invalid command 'test'",
    re.MULTILINE,
)
_BAD_ARGUMENTS = re.compile(
    r": error: (?:unrecognized arguments|argument |no such option)|flag provided but not defined"
    r"|error: unexpected argument|ERROR: Wrong expression passed to|Unrecognized option"
)
_NOT_CONFIGURED = re.compile(
    r"\.ImproperlyConfigured: |doesn't declare an explicit app_label"
    r"|No installed app with label|Django module not found"
)
_WRONG_LABEL = re.compile(
    r"ERROR: (?:file (?:or directory )?not found|not found: )|no test target named"
    r"|AttributeError: (?:type object|module) '[\w.]{1,200}' has no attribute '(?:test|\w*Test)"
    r"|Start directory is not importable|No tests matching pattern|no Go files in"
)
_NOTHING_COLLECTED = re.compile(
    r"no tests ran in|collected 0 items\s*$|/ 0 selected|^(?:=+ )?\d+ deselected"
    r"|Ran 0 tests|Found 0 test"
    r"|tests finished: 0 passed, in|\[no test files\]|no tests to run|running 0 tests"
    r"|No test(?:s| files) found|No tests (?:were executed|to run)|\b0 passing",
    re.MULTILINE,
)
_CRASH = re.compile(
    r"Traceback \(most recent call last\)|ERROR collecting|while loading conftest"
    r"|errors? during collection|^  File \"[^\"\n]{1,500}\", line \d+\r?$",
    re.MULTILINE,
)
_EXCEPTION = re.compile(
    r"^(?:E +)?(?:\w{1,50}\.){0,9}(\w{0,60}(?:Error|Exception|Warning|NotReady))(?::|\r?$)",
    re.MULTILINE,
)
# An edit to one file seldom raises these in another.
_OF_THE_ENVIRONMENT = (
    *("ModuleNotFoundError", "PermissionError", "FileNotFoundError", "OSError"),
    *("UnicodeEncodeError", "UnicodeDecodeError", "AppRegistryNotReady"),
)
_TRACEBACK_FRAME = re.compile(
    r'File "([^"\n]{1,500})", line|^(\S{1,500}):\d+: in | \((/\S{1,500})\)', re.MULTILINE
)
# The agent may write these to get tests to run, so a crash in one is part of a broken command.
_LAUNCHER = re.compile(r"manage\.py|run_?tests?\.py|\w*settings\w*\.py")
_BAD_LABEL_FRAME = "parent, obj = obj, getattr(obj, part)"  # unittest, looking up a label's parts
_NO_OUTPUT = re.compile(
    r"\s*(?:<returncode>0</returncode>\s*<output>\s*</output>|\[exit code 0\]"
    r"|(?:OBSERVATION:\s*)?Your (?:last )?command ran successfully and did not produce any output"
    r"|\(Bash completed with no output\))"
)
_READ_LENGTH = 20_000  # of each end of an output


def broken_test_commands(attempt: AttemptData) -> Iterator[Occurrence]:
    """Find each call that started a test runner, and whose output shows that no test ran."""
    written = set[str]()
    edited_source = False
    for action in attempt.actions:
        if not (action.is_file_tool and action.result.exit_code):
            written |= action.edited | action.replaced
            edited_source = edited_source or any(map(_is_code_of_project, action.edited))
        if action.result.status == "timed_out" or not action.runs_tests:
            continue
        if why := _why_none_ran(action, written, edited_source):
            yield Occurrence(action.step, f"No test ran, as {why}.")


def _is_code_of_project(path: str) -> bool:
    return "/" in path and is_source(path) and is_program_text(path)


def _why_none_ran(action: Action, written: Collection[str], edited_source: bool) -> str | None:
    output = action.result.output
    if len(output) > 2 * _READ_LENGTH:
        output = f"{output[:_READ_LENGTH]}\n{output[-_READ_LENGTH:]}"
    output = strip_markup(output)
    total = sum(map(int, _UNITTEST_TOTAL.findall(output)))
    if total and ("unittest.loader" not in output or total > len(_STAND_IN.findall(output))):
        return None
    if _SOME_RAN.search(output[-500:]) or _SOME_RAN.search(output):  # the summary comes last
        return None
    if _is_silent(action, written):
        return f"{quote(action.source)} printed nothing"
    for reason, pattern in (
        ("the runner could not be started", _NO_RUNNER),
        ("the runner refused its arguments", _BAD_ARGUMENTS),
        ("the project's settings were not configured", _NOT_CONFIGURED),
    ):
        if found := pattern.search(output):
            return f"{reason}: {quote_line(found)}"
    found = _WRONG_LABEL.search(output)
    if not found and _BAD_LABEL_FRAME in output:
        found = _EXCEPTION.search(output, output.index(_BAD_LABEL_FRAME))
    # pytest also says that a test was not found when its file could not be imported.
    if found and "ERROR collecting" not in output:
        return f"the tests that it named were not found: {quote_line(found)}"
    if _CRASH.search(output):
        found = _crash_not_of_its_making(output, written, edited_source)
        return f"the tests could not be loaded: {quote_line(found)}" if found else None
    found = _NOTHING_COLLECTED.search(output)
    return f"none was collected: {quote_line(found)}" if found else None


def _is_silent(action: Action, written: Collection[str]) -> bool:
    """Tell whether it ran a file of the project's as a script, which only defines its tests."""
    commands = [c for c in action.commands if c.program != "cd" and not c.is_wrapper]
    if len(commands) != 1 or "/dev/null" in action.source or action.replaced:
        return False
    result = action.result
    is_empty = (result.exit_code == 0 and not result.output) or _NO_OUTPUT.match(result.output)
    runs_a_file = commands[0].program.startswith("python") and "-m" not in commands[0].words
    return bool(is_empty) and runs_a_file and action.named.isdisjoint(written)


def _crash_not_of_its_making(
    output: str, written: Collection[str], edited_source: bool
) -> re.Match[str] | None:
    """Find the exception that stopped the runner, unless the agent's own code may have raised it.

    A command that shows the agent its own mistake has done its job.
    """
    exceptions = list(_EXCEPTION.finditer(output))
    if not exceptions or exceptions[-1][1] == "AssertionError":
        return None
    frames = ["".join(parts).removeprefix("./") for parts in _TRACEBACK_FRAME.findall(output)]
    is_in_runner = bool(frames) and frames[-1].endswith("/unittest/loader.py")
    if edited_source and not is_in_runner and exceptions[-1][1] not in _OF_THE_ENVIRONMENT:
        return None
    names = {name for name in map(posixpath.basename, frames) if not _LAUNCHER.fullmatch(name)}
    own = (path for path in written if posixpath.basename(path) in names)
    if any(ends_with(frame, path) or ends_with(path, frame) for path in own for frame in frames):
        return None
    return exceptions[-1]
