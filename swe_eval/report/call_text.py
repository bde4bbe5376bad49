"""A tool call as a person would read it, whichever agent's tool it was made to."""

import json
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from swe_eval.trajectory.code_mode import CODE_TOOL
from swe_eval.trajectory.events import Edit, ToolCall
from swe_eval.trajectory.script_calls import find_calls

_MAX_INLINE_LENGTH = 120  # of an argument that stands on the call's first line
_MAX_UNWRAPPED_LENGTH = 50_000  # since shlex is slow
_MAX_SCRIPT_CALLS = 20
_LOGIN_SHELL = re.compile(r"(/\S*/)?(ba|z)sh -lc ")
# What other agents' tools call their arguments.
_SHELLS = ("bash", "exec_command", "shell", "shell_command", "local_shell", "container.exec")
_COMMANDS = ("command", "cmd")
_PATHS = ("file_path", "filePath")
_REMOVED = ("old_string", "oldString")
_ADDED = ("new_string", "newString", "content")
_BODIES = ("prompt", "message", "input", "patch", "patchText")
_EDITED = ("old", "new", "text", "old_str", "new_str", "file_text")  # in our own file tools
_OWN_LINES = {*_REMOVED, *_ADDED, *_BODIES, *_EDITED}


class PlainCall(NamedTuple):
    """A call in the model's own characters, with no escapes and no marks of ours."""

    action: str
    remark: str = ""  # how the model described a command to its user


def format_call(call: ToolCall) -> str:
    """Write a call as a command after $, as an edit with its - and + lines, or as a function."""
    if (command := call.command) is not None:
        return f"$ {_without_wrapper(command)}"
    edit = call.edit
    if edit and not (call.name == "view" and edit.command == "view"):
        return _format_edit(call.name, edit)
    arguments = call.parsed_arguments()
    script = call.arguments if arguments is None else arguments.get("input")
    if call.name == CODE_TOOL and isinstance(script, str):
        return _format_script(script)
    if arguments is None:  # a patch or a script, or else what was meant to be JSON
        is_broken_json = call.arguments.lstrip().startswith("{")
        return f"{call.name}({call.arguments})" if is_broken_json else _format_text(call)
    if call.name.lower() in _SHELLS and (command := _format_command(arguments)):
        return command
    return _format_arguments(call.name, dict(arguments))


def _format_edit(name: str, edit: Edit) -> str:
    words = [name, edit.command, edit.path] if name == "editor" else [name, edit.path]
    if edit.view_range:
        words += map(str, edit.view_range)
    elif edit.insert_line:
        words.append(str(edit.insert_line))
    removed = _marked("-", edit.old_str or "")
    added = _marked("+", edit.new_str or edit.file_text or "")
    return "\n".join([" ".join(words), *removed, *added])


def _format_text(call: ToolCall) -> str:
    return f"{call.name}\n{call.arguments.strip()}"


def _format_script(source: str) -> str:
    """Write a script of Codex's code mode as the calls that it makes, if all of them are known.

    Its source follows, without the ends of long lines, which those calls spell out.
    """
    if not (calls := _known_calls(source)):
        return f"{CODE_TOOL}\n{source.strip()}"
    lines = [format_call(call) for call in calls]
    lines.append(f"// by this script for {CODE_TOOL}:")
    for line in source.strip().splitlines():
        is_long = len(line) > _MAX_INLINE_LENGTH
        lines.append(f"// {line[:_MAX_INLINE_LENGTH]}{' ...' if is_long else ''}")
    return "\n".join(lines)


def _known_calls(source: str) -> list[ToolCall]:
    """Give the calls that a script makes, or none unless all of them can be worked out."""
    calls, is_complete = find_calls(source)
    are_known = (call.is_certain and _is_plain(call.argument) for call in calls)
    if not (is_complete and len(calls) <= _MAX_SCRIPT_CALLS and all(are_known)):
        return []
    return [
        ToolCall(id="", name=name, arguments=given if isinstance(given, str) else json.dumps(given))
        for name, given, _ in calls
    ]


def _is_plain(argument: Any) -> bool:
    """Tell whether a script's argument is text, or an object of texts and numbers, all known."""
    values = argument.values() if isinstance(argument, dict) else [argument]
    return all(isinstance(value, str | int | float | None) for value in values)


def _format_command(arguments: dict[str, Any]) -> str | None:
    command = next((arguments[key] for key in _COMMANDS if key in arguments), None)
    if isinstance(command, list):
        command = shlex.join(map(str, command))
    if not isinstance(command, str):
        return None
    folder = arguments.get("workdir")
    return f"{folder if isinstance(folder, str) else ''}$ {_without_wrapper(command)}"


def _without_wrapper(command: str) -> str:
    """Take off the login shell that Codex puts around each command."""
    if len(command) < _MAX_UNWRAPPED_LENGTH and _LOGIN_SHELL.match(command):
        with suppress(ValueError):  # an open quote, or more than a script
            _, _, command = shlex.split(command)
    return command.rstrip()


def _format_arguments(name: str, arguments: dict[str, Any]) -> str:
    """Put a call's file and short arguments on one line, and its longer texts below."""
    path = _take_text(arguments, _PATHS)
    below = list(_take_changes(arguments)) if path else []
    if body := _take_text(arguments, _BODIES):
        below.append(body.strip())
    inline = []
    for key, value in arguments.items():
        written = json.dumps(value, ensure_ascii=False)
        if len(written) <= _MAX_INLINE_LENGTH and not (isinstance(value, str) and "\n" in value):
            inline.append(f"{key}={written}")
        elif isinstance(value, list):  # as a plan or a to-do list
            below += [f"{key}:", *(f"  {_format_item(item)}" for item in value)]
        else:
            below.append(f"{key}: {value if isinstance(value, str) else written}")
    listed = ", ".join(inline)
    if path:
        heading = f"{name} {path} ({listed})" if listed else f"{name} {path}"
    else:
        heading = name if below and not listed else f"{name}({listed})"
    return "\n".join([heading, *below])


def _take_changes(arguments: dict[str, Any]) -> Iterator[str]:
    """Take the old and new texts out of the arguments of an edit, and give them as a diff."""
    edits = arguments.get("edits")
    parts = [arguments]
    if isinstance(edits, list) and all(isinstance(part, dict) for part in edits):
        parts = arguments.pop("edits")
    for part in parts:
        yield from _marked("-", _take_text(part, _REMOVED))
        yield from _marked("+", _take_text(part, _ADDED))
    if arguments.get("replace_all") is False:
        del arguments["replace_all"]


def _take_text(arguments: dict[str, Any], keys: tuple[str, ...]) -> str:
    """Remove and give the first of `keys` that holds text."""
    for key in keys:
        if isinstance(arguments.get(key), str):
            return str(arguments.pop(key))
    return ""


def _marked(sign: str, text: str) -> list[str]:
    return [f"{sign} {line}" for line in text.splitlines()]


def _format_item(item: Any) -> str:
    if isinstance(item, dict):
        return ", ".join(f"{key}: {value}" for key, value in item.items())
    return str(item)


def split_call(call: ToolCall) -> PlainCall:
    """Write a call for searching: a command as it is, or else the tool's name and its arguments.

    Short arguments follow the name as key=value. Code and other texts begin their own lines.
    """
    arguments = call.parsed_arguments()
    script = call.arguments if arguments is None else arguments.get("input")
    if call.name == CODE_TOOL and isinstance(script, str) and (calls := _known_calls(script)):
        return PlainCall("\n".join(split_call(each).action for each in calls))
    if arguments is None:
        return PlainCall(_format_text(call))
    command = _take_command(arguments) if call.name.lower() in _SHELLS else None
    remark = _take_text(arguments, ("description",)) if command else ""
    if command and not arguments:  # as in most calls
        return PlainCall(command, remark)
    heading, below = [call.name], [command] if command else []
    for key, value in _flatten(arguments):
        text = value if isinstance(value, str) else json.dumps(value)
        if key in _OWN_LINES or "\n" in text:
            below.append(text)
        else:
            heading.append(text if key == "arguments" else f"{key}={text}")
    lines = below if command and len(heading) == 1 else [" ".join(heading), *below]
    return PlainCall("\n".join(filter(None, lines)), remark)


def _take_command(arguments: dict[str, Any]) -> str:
    """Remove and give a shell's command, which may be a list of words."""
    for key in _COMMANDS:
        if isinstance(arguments.get(key), list):
            arguments[key] = shlex.join(map(str, arguments[key]))
    return _without_wrapper(_take_text(arguments, _COMMANDS))


def _flatten(value: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    """Give each plain value in nested arguments, with the key that is nearest to it."""
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _flatten(inner, name)
    elif isinstance(value, list):
        for inner in value:
            yield from _flatten(inner, key)
    elif value is not None:
        yield key, value
