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


def why_command_failed(action: Action, files: Mapping[str, str]) -> str | None:
    """Say how a patch, a `sed -i` or a script failed to edit, if its output shows that.

    `files` has the text of each file that the agent wrote, as one may be the script.
    """
    output = action.result.output[:_READ_LENGTH]
    for command in action.commands:
        if command.program in PATCH_PROGRAMS or command.git_subcommand == "apply":
            if found := _PATCH_FAILED.search(output):
                return f"did not apply: {quote_line(found)}"
        elif edits_in_place(command):
            if found := _SED_FAILED.search(output):
                return f"failed: {quote_line(found)}"
        elif INTERPRETERS.fullmatch(command.program) and (
            why := _why_script_failed(command, output, files)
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
    for found in _FOUND_NOTHING.finditer(output):
        # The words have to be the script's own, and not those of a test that ran after it.
        line_start = output.rfind("\n", 0, found.start()) + 1
        if _is_printed_by(script, output[line_start : found.start()], found[0]):
            return f"found nothing to replace: {quote_line(found)}"
    name = "<stdin>" if command.input else "<string>" if is_inline else posixpath.basename(operand)
    missing = re.search(r"can't open file '([^'\n]{1,500})'", output)
    if missing and posixpath.basename(missing[1]) == name:
        return f"failed: {quote_line(missing)}"
    frame = _FIRST_FRAME.search(output)
    if not frame or posixpath.basename(frame[2]) != name:
        return None
    does_not_compile = not frame[1]
    if does_not_compile or int(frame[3]) <= script.count("\n", 0, write.start()):
        error = re.compile(r"^\w{0,60}(?:Error|Exception)\b", re.MULTILINE).search(
            output, frame.end()
        )
        if error:
            return f"crashed before it wrote: {quote_line(error)}"
    return None


def _is_printed_by(script: str, before: str, words: str) -> bool:
    """Tell whether a script has these words of its output on a line that prints or raises."""
    if len(before) > 100 or before.startswith((" ", "\t", "+", "-")):  # a listing or a diff
        return False
    lines = (line for line in script.splitlines() if words in line)
    return any(re.search(r"print|exit|Exit|raise|assert|\bdie\b|console\.", line) for line in lines)
