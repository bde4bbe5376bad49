"""Edits whose own result says that they changed nothing."""

import posixpath
import re
from collections.abc import Mapping

from swe_eval.analysis.actions import (
    INTERPRETERS,
    PATCH_PROGRAMS,
    WRITES_A_FILE,
    Action,
    edits_in_place,
)
from swe_eval.analysis.behaviours.occurrence import quote, quote_line
from swe_eval.analysis.shell import Command

_READ_LENGTH = 4000  # of an output, which an edit's own messages come early in
_PATCH_FAILED = re.compile(
    r"Hunk #\d+ FAILED|patch does not apply|corrupt patch at line|malformed patch at line"
    r"|Only garbage was found|can't find file to patch|No valid patches in input"
    r"|error: (?:unrecognized input|patch fragment without header|patch with only garbage)"
    r"|previously applied\) patch detected!  Skipping"
    r"|apply_?patch(?: verification failed|: (?:command )?not found)"
    r"|Failed to find (?:expected lines|context)|Invalid patch"
)
_SED_FAILED = re.compile(
    r"^sed: (?:-e expression #|can't read |no input files|couldn't )"
    r"|bash: -c: line [01]: (?:syntax error|unexpected EOF)",
    re.MULTILINE,
)
_FOUND_NOTHING = re.compile(
    r"not found|(?:not|n't|unable to|failed to) (?:find|locate|match|patch|replace|apply)"
    r"|no (?:match|change|replacement|occurrence)|nothing to (?:replace|change|do|patch)"
    r"|already (?:patched|applied|present)",
    re.IGNORECASE,
)
_MAX_MESSAGE_LENGTH = 150
_PRINTS = re.compile(r"print|exit|Exit|raise|assert|\bdie\b|console\.")
_ERROR = re.compile(r"^\w{0,60}(?:Error|Exception)\b", re.MULTILINE)
_FIRST_FRAME = re.compile(
    r'^( *Traceback.{0,30}\n)?  File "([^"\n]{1,500})", line (\d{1,9})', re.MULTILINE
)


def why_refused(action: Action) -> str | None:
    """Say how a call to an editor or a patch tool came to nothing, if it did."""
    if action.result.exit_code:
        said = action.result.output.strip()
        return f"was refused: {quote(said)}" if said else "was refused"
    edits = action.edits
    if edits and all(e.command == "str_replace" and e.old_str == e.new_str for e in edits):
        return f"replaced a text with itself: {quote(edits[0].old_str or '')}"
    return None


def why_command_failed(
    action: Action, files: Mapping[str, str], *, of_the_task: bool
) -> str | None:
    """Say how a patch, a `sed -i` or a script failed to edit, if its output shows that.

    `files` has the text of each file that the agent wrote, as one may be the script. A script that
    writes no file `of_the_task` is no edit: it mostly sets up a reproduction of the bug.
    """
    output = action.result.output[:_READ_LENGTH]
    for command in action.commands:
        if command.program in PATCH_PROGRAMS or command.git_subcommand == "apply":
            if found := _PATCH_FAILED.search(output):
                return f"did not apply: {quote_line(found)}"
        elif edits_in_place(command):
            if found := _SED_FAILED.search(output):
                return f"failed: {quote_line(found)}"
        elif (
            of_the_task
            and INTERPRETERS.fullmatch(command.program)
            and (why := _why_script_failed(command, output, files))
        ):
            return why
    return None


def _why_script_failed(command: Command, output: str, files: Mapping[str, str]) -> str | None:
    operand = command.operands[0] if command.operands else ""
    is_inline = "-c" in command.words
    script = command.input or (operand if is_inline else files.get(command.resolve(operand), ""))
    write = WRITES_A_FILE.search(script)
    if not write:
        return None
    # The words have to be the script's own, and not those of a test that ran after it.
    messages = "\n".join(filter(_PRINTS.search, script.splitlines()))
    for line in output.splitlines():
        found = _FOUND_NOTHING.search(line[:_MAX_MESSAGE_LENGTH])
        is_listed = line.startswith((" ", "\t", "+", "-"))  # as in a traceback or a diff
        if found and not is_listed and found[0] in messages:
            return f"found nothing to replace: {quote(line)}"
    name = "<stdin>" if command.input else "<string>" if is_inline else posixpath.basename(operand)
    missing = re.search(r"can't open file '([^'\n]{1,500})'", output)
    if missing and posixpath.basename(missing[1]) == name:
        return f"failed: {quote_line(missing)}"
    frame = _FIRST_FRAME.search(output)
    if not frame or posixpath.basename(frame[2]) != name:
        return None
    does_not_compile = not frame[1]
    is_before_write = int(frame[3]) <= script.count("\n", 0, write.start())
    error = _ERROR.search(output, frame.end())
    if error and (does_not_compile or is_before_write):
        return f"crashed before it wrote: {quote_line(error)}"
    return None
