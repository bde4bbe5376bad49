"""Other agents' tools in our terms: a shell, an editor and a way to submit."""

import re
import shlex
from typing import Any

from swe_eval.trajectory.events import EDITOR, Edit

_SHELLS = ("bash", "execute_bash", "terminal", "shell", "run_shell_command", "bash_command")
_EDITORS = (EDITOR, "str_replace_editor", "file_editor", "str_replace_based_edit_tool")
_SUBMITS = ("submit", "finish", "mark_task_complete")
_BY_FILE_PATH = {"read": "view", "write": "create", "edit": "str_replace"}
_TEXT_PARAMETER = re.compile(r"<parameter=(\w+)>(.*?)(?:</parameter>|\Z)", re.DOTALL)

EDIT_FAILED = re.compile(
    r"(OBSERVATION:\s*|EXECUTION RESULT of \[\w+\]:\s*)?(ERROR\b|\[An error occurred|Invalid "
    r"|No replacement was performed|The path \S+ (does not exist|is )|File already exists"
    r"|Parameter `|Your proposed edit has introduced|Your edit was not applied|usage: "
    r"|<tool_use_error>|File \S+ not found|No file open)"
)


def in_our_terms(name: str, arguments: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """A call that is none of the three stays as it is, for `interpret_calls` to read."""
    known = name.lower()
    if known in _SHELLS:
        command = arguments.get("command", arguments.get("keystrokes"))
        command = shlex.join(map(str, command)) if isinstance(command, list) else command
        typed = "keystrokes" in arguments and not str(command).endswith("\n")
        if typed or arguments.get("is_input") in (True, "true"):
            return "send_keys", {"keys": command}
        return "bash", {"command": command}
    if known in _BY_FILE_PATH and "file_path" in arguments:
        names = {"file_path": "path", "content": "file_text"}
        names |= {"old_string": "old_str", "new_string": "new_str"}
        arguments = {names.get(key, key): value for key, value in arguments.items()}
        known, arguments = EDITOR, arguments | {"command": _BY_FILE_PATH[known]}
    if known in _EDITORS:
        given = {k: v for k, v in arguments.items() if v is not None and v is not False}
        return EDITOR, {k: v for k, v in given.items() if k in Edit.model_fields}
    return "submit" if known in _SUBMITS else name, arguments


def folder_of_call(name: str, arguments: dict[str, Any]) -> str | None:
    """The folder that a call to a shell asks to be run in, which `in_our_terms` leaves out."""
    folder = arguments.get("workdir") if name.lower() in _SHELLS else None
    return folder if isinstance(folder, str) else None


def call_in_text(text: str) -> tuple[str, dict[str, Any]] | None:
    """As OpenHands has a model write one, if it has no native calls."""
    if not (found := re.search(r"<function=(\w+)>", text)):
        return None
    arguments = dict(_TEXT_PARAMETER.findall(text[found.end() :].partition("</function>")[0]))
    if "view_range" in arguments:
        arguments["view_range"] = re.findall(r"-?\d+", arguments["view_range"])
    return found[1], arguments
