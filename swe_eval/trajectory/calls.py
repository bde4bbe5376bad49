"""What each call of a trajectory did, whichever agent's tool it was made to.

Calls are stored as their agent made them and are interpreted here, each time they are read. So a
stored run gains from a tool that is learnt later.
"""

import posixpath
import re
import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

from swe_eval.trajectory.events import EDITOR, Edit, Event, Notice, ToolCall, ToolResult
from swe_eval.trajectory.log import calls_with_results, has_foreign_tools

Arguments = dict[str, Any]


@dataclass(frozen=True)
class Effect:
    """A call in terms of a shell and an editor."""

    kind: Literal["run", "edit", "patch", "search", "fetch", "delegate", "wait", "nothing"]
    # Shell source for run, search and fetch; the patch for patch; the prompt for delegate.
    text: str = ""
    edits: Sequence[Edit] = ()
    folder: str | None = None


class InterpretedCall(NamedTuple):
    """An executed call, its result, and what it did."""

    call: ToolCall
    result: ToolResult  # with the exit code, where only the output told it
    effect: Effect | None  # None: the call is not understood


class _UnknownShape(Exception):
    """A tool's name is known, and its arguments are not those that go with that name."""


_NOTHING = Effect("nothing")
_WAIT = Effect("wait")
_HEADER_LENGTH = 300  # of an output, before what the command printed
_LISTING_HEADER_LENGTH = 1000
_MAX_KEYS_LENGTH = 100
# Their argument is plain text, so that it is no mistake if it is not JSON.
_FREE_FORM_TOOLS = ("apply_patch", "exec", "js_repl")
# The agent's own program turned the call down.
_REJECTED = re.compile(
    r"<tool_use_error>|The \w+ tool was called with invalid arguments"
    r"|unsupported (custom tool )?call: |failed to parse function arguments"
)
_FILE_TOOL_FAILED = re.compile(
    r"<tool_use_error>|Error: |(Could not find )?oldString\b|Found multiple matches"
    r"|No changes to apply|File (not found|does not exist|has not been read)|You must read "
    r"|File \S+ (not found|has been modified)|Path is a directory|Cannot read binary file"
    r"|Offset \d+ is out of range|apply_patch verification failed|patch rejected"
    r"|Failed to (find|read|write|apply) |Invalid patch"
)
# Codex and Claude Code put it in a header, before anything that the command printed.
_EXIT_CODE = re.compile(
    r"(?:(?:Chunk ID|Wall time): .*\n)*"
    r"(?:Process exited with code|Exit code:?) (-?\d{1,9})(?:\n|$)"
)
_STILL_RUNNING = re.compile(r"^Process running with session ID (\d+)$", re.MULTILINE)
_INTERACTIVE_SHELL = re.compile(r"(\S*/)?(ba|z)?sh( +-(-\w+|[il]+))*")
# Nothing, a control key, or a one-word answer to a prompt.
_KEY_PRESS = re.compile(r"[\s\x00-\x1f]*(C-\w|Enter|Escape|[qyn]|yes|no)?\s*", re.IGNORECASE)
# Harbor adds these to Claude Code's results. The model saw neither.
_HARBOR_METADATA = "\n[metadata] {"
_HARBOR_FAILURE = "[error] tool reported failure"


def interpret_calls(events: Sequence[Event]) -> list[InterpretedCall]:
    """Say what each executed call did. One that its agent's loop rejected is left out.

    The effect of a plug-in's call is its `operations`, which the caller has to read.
    """
    is_foreign = has_foreign_tools(events)
    notices = {event.text.strip() for event in events if isinstance(event, Notice)}
    shells: dict[str, Effect] = {}  # that are still open, by Codex's session id
    interpreted = []
    for call, result in calls_with_results(events):
        arguments = call.parsed_arguments()
        if arguments is None and is_foreign and call.name in _FREE_FORM_TOOLS:
            arguments = {"input": call.arguments}
        elif result.status not in ("ran", "timed_out"):
            continue
        effect = _effect_of(call, arguments or {}, result, shells)
        if effect and effect.kind == "delegate":
            if effect.text.strip() in notices:
                # The sub-agent's steps follow, from its prompt on. Its report is stored ahead of
                # them, where it would seem to have shown the sub-agent all that it found.
                result = result.model_copy(update={"output": ""})
            else:
                effect = None
        if not effect and _was_rejected(call, result):
            effect = _NOTHING
        if effect and effect.kind == "run" and _INTERACTIVE_SHELL.fullmatch(effect.text.strip()):
            shells |= dict.fromkeys(_STILL_RUNNING.findall(result.output[:_HEADER_LENGTH]), effect)
        if is_foreign:
            result = _as_the_model_saw_it(result, effect)
        interpreted.append(InterpretedCall(call, result, effect))
    return interpreted


def _effect_of(
    call: ToolCall, arguments: Arguments, result: ToolResult, shells: dict[str, Effect]
) -> Effect | None:
    """Interpret one call, or give None if it is not understood."""
    name = call.name.lower()
    if edit := call.edit:
        return Effect("edit", edits=[edit], folder=call.folder)
    if result.operations is not None:
        return _NOTHING
    try:
        if name == "write_stdin":
            effect = _write_stdin(arguments, shells)
        elif name == "read" and "<type>directory</type>" in result.output[:_LISTING_HEADER_LENGTH]:
            effect = _search("ls", _path(arguments))
        elif name in _TOOLS:
            effect = _TOOLS[name](arguments)
        else:
            return None
    except _UnknownShape:
        return None
    if effect.folder:
        return replace(effect, folder=posixpath.join(call.folder or "", effect.folder))
    return replace(effect, folder=call.folder)


def _was_rejected(call: ToolCall, result: ToolResult) -> bool:
    editor_failed = call.name == EDITOR and bool(result.exit_code)
    return editor_failed or bool(_REJECTED.match(result.output))


def _as_the_model_saw_it(result: ToolResult, effect: Effect | None) -> ToolResult:
    """Take off what a converter added to the output, and read the exit code from its text."""
    output = result.output.partition(_HARBOR_METADATA)[0]
    code = result.exit_code
    if effect and not code:
        header = _EXIT_CODE.match(output) if effect.kind in ("run", "patch") else None
        edit_failed = effect.kind in ("edit", "patch") and _FILE_TOOL_FAILED.match(output)
        if header and code is None:
            code = int(header[1])
        elif edit_failed or result.output.endswith(_HARBOR_FAILURE) or _REJECTED.match(output):
            code = 1
    if (output, code) == (result.output, result.exit_code):
        return result
    return result.model_copy(update={"output": output, "exit_code": code})


def _optional(arguments: Arguments, *names: str) -> str | None:
    """Give the text under the first of `names` that is there, as agents spell them variously."""
    value = next((arguments[name] for name in names if arguments.get(name) is not None), None)
    if value is not None and not isinstance(value, str):
        raise _UnknownShape
    return value


def _required(arguments: Arguments, *names: str) -> str:
    value = _optional(arguments, *names)
    if value is None:
        raise _UnknownShape
    return value


def _path(arguments: Arguments) -> str:
    return _required(arguments, "file_path", "filePath", "path")


def _run(arguments: Arguments) -> Effect:
    words = arguments.get("cmd", arguments.get("command"))
    if isinstance(words, list) and all(isinstance(word, str) for word in words):
        command = shlex.join(words)
    else:
        command = _required(arguments, "cmd", "command")
    return Effect("run", command, folder=_optional(arguments, "workdir", "working_directory"))


def _write_stdin(arguments: Arguments, shells: dict[str, Effect]) -> Effect:
    """Take what is typed into an open shell for a command.

    What another program makes of it is not known.
    """
    if "session_id" not in arguments:
        raise _UnknownShape
    typed = _optional(arguments, "chars") or ""
    shell = shells.get(str(arguments["session_id"]))
    if shell and not _KEY_PRESS.fullmatch(typed):
        return replace(shell, text=typed)
    return _send_keys({"keys": typed})


def _send_keys(arguments: Arguments) -> Effect:
    keys = _required(arguments, "keys")
    if len(keys) > _MAX_KEYS_LENGTH or not _KEY_PRESS.fullmatch(keys):
        raise _UnknownShape
    return _WAIT


def _view(arguments: Arguments) -> Effect:
    return Effect("edit", edits=[Edit(command="view", path=_path(arguments))])


def _view_in_editor(arguments: Arguments) -> Effect:
    """Accept a view whose range is not one, such as an empty string, as the editor does."""
    if arguments.get("command") != "view":
        raise _UnknownShape
    return _view(arguments)


def _write(arguments: Arguments) -> Effect:
    edit = Edit(command="create", path=_path(arguments), file_text=_required(arguments, "content"))
    return Effect("edit", edits=[edit])


def _edit(arguments: Arguments) -> Effect:
    return Effect("edit", edits=[_replacement(_path(arguments), arguments)])


def _multi_edit(arguments: Arguments) -> Effect:
    parts = arguments.get("edits")
    if not (parts and isinstance(parts, list) and all(isinstance(part, dict) for part in parts)):
        raise _UnknownShape
    return Effect("edit", edits=[_replacement(_path(arguments), part) for part in parts])


def _replacement(path: str, arguments: Arguments) -> Edit:
    old = _required(arguments, "old_string", "oldString")
    new = _required(arguments, "new_string", "newString")
    if not old:  # which is how these tools make a new file
        return Edit(command="create", path=path, file_text=new)
    everywhere = arguments.get("replace_all", arguments.get("replaceAll")) is True
    return Edit(command="str_replace", path=path, old_str=old, new_str=new, replace_all=everywhere)


def _apply_patch(arguments: Arguments) -> Effect:
    patch = _required(arguments, "input", "patchText", "patch")
    if "*** Begin Patch" not in patch:
        raise _UnknownShape
    return Effect("patch", patch)


def _search(*words: str) -> Effect:
    return Effect("search", shlex.join(words))


def _grep(arguments: Arguments) -> Effect:
    files = _optional(arguments, "glob", "include")
    options = ["--glob", files] if files else []
    pattern = _required(arguments, "pattern")
    path = _optional(arguments, "path") or "."
    return _search("rg", *options, "-e", pattern, path)


def _glob(arguments: Arguments) -> Effect:
    path = _optional(arguments, "path") or "."
    return _search("find", path, "-path", _required(arguments, "pattern"))


def _list(arguments: Arguments) -> Effect:
    return _search("tree", _optional(arguments, "path", "dir_path") or ".")


def _swe_agent_search(*program: str) -> Callable[[Arguments], Effect]:
    """Make the reader of a tool of SWE-agent's, whose arguments are one line of shell."""

    def search(arguments: Arguments) -> Effect:
        return Effect("search", " ".join([*program, _optional(arguments, "arguments") or ""]))

    return search


def _fetch(arguments: Arguments) -> Effect:
    return Effect("fetch", shlex.join(["curl", _required(arguments, "url")]))


def _delegate(arguments: Arguments) -> Effect:
    return Effect("delegate", _required(arguments, "prompt"))


_BOOKKEEPING_TOOLS = (
    "submit",
    "exit_forfeit",
    "think",
    "recall",
    "task_tracker",
    "task_tracking",
    "update_plan",
    "todowrite",
    "todoread",
    "enterplanmode",
    "exitplanmode",
    "taskcreate",
    "taskupdate",
    "tasklist",
    "taskget",
    "toolsearch",
    # These three move within a file that an earlier call opened.
    "goto",
    "scroll_up",
    "scroll_down",
    "invalid",  # opencode's name for a call to a tool that it does not have
)
_BACKGROUND_TOOLS = ("bashoutput", "taskoutput", "killshell", "killbash", "taskstop")

# By the tool's name in lower case.
_TOOLS: dict[str, Callable[[Arguments], Effect]] = {
    **dict.fromkeys(("bash", "exec_command", "shell_command"), _run),
    **dict.fromkeys(("local_shell", "container.exec"), _run),
    "send_keys": _send_keys,
    **dict.fromkeys(("read", "read_file", "view_image"), _view),
    EDITOR: _view_in_editor,
    "write": _write,
    "edit": _edit,
    "multiedit": _multi_edit,
    **dict.fromkeys(("apply_patch", "patch"), _apply_patch),
    **dict.fromkeys(("grep", "grep_files", "search"), _grep),
    "glob": _glob,
    **dict.fromkeys(("ls", "list", "list_dir"), _list),
    **dict.fromkeys(("search_dir", "search_file"), _swe_agent_search("grep", "-r")),
    "find_file": _swe_agent_search("find", "-name"),
    "filemap": _swe_agent_search("cat"),
    "webfetch": _fetch,
    **dict.fromkeys(("task", "agent"), _delegate),
    **dict.fromkeys(_BACKGROUND_TOOLS, lambda _: _WAIT),
    **dict.fromkeys(_BOOKKEEPING_TOOLS, lambda _: _NOTHING),
}
