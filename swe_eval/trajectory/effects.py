"""What a call to each agent's tools does, going by the tool's name and the call's arguments."""

import re
import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from swe_eval.trajectory.events import EDITOR, Edit

Arguments = dict[str, Any]


@dataclass(frozen=True)
class Effect:
    """A call in terms of a shell and an editor."""

    kind: Literal["run", "edit", "patch", "search", "fetch", "delegate", "wait", "nothing"]
    # Shell source for run, search and fetch; the prompt for delegate. For patch, Codex's kind of
    # patch, or only its files' headers if it is not known how they changed.
    text: str = ""
    edits: Sequence[Edit] = ()
    folder: str | None = None

    @property
    def opens_a_shell(self) -> bool:
        return self.kind == "run" and bool(_INTERACTIVE_SHELL.fullmatch(self.text.strip()))


class _UnknownShape(Exception):
    """A tool's name is known, and its arguments are not those that go with that name."""


# Their argument is plain text, so that it is no mistake if it is not JSON.
FREE_FORM_TOOLS = ("apply_patch", "exec", "js_repl")
NOTHING = Effect("nothing")
WEB_SEARCH = "web_search"  # stands for the program, in the effect of a search of the web
_WAIT = Effect("wait")
_MAX_KEYS_LENGTH = 100
# Nothing, a control key, or a one-word answer to a prompt.
_KEY_PRESS = re.compile(r"[\s\x00-\x1f]*(C-\w|Enter|Escape|[qyn]|yes|no)?\s*", re.IGNORECASE)
_INTERACTIVE_SHELL = re.compile(r"(\S*/)?(ba|z)?sh( +-(-\w+|[il]+))*")
_CHANGE_HEADERS = {"add": "Add", "delete": "Delete", "update": "Update"}


def effect_of(name: str, arguments: Arguments, shells: dict[str, Effect]) -> Effect | None:
    """Interpret a call, or give None if it is not understood.

    `shells` are those that are still open, by Codex's session id.
    """
    try:
        if name.lower() == "write_stdin":
            return _write_stdin(arguments, shells)
        return _TOOLS[name.lower()](arguments) if name.lower() in _TOOLS else None
    except _UnknownShape:
        return None


def _optional(arguments: Arguments, *names: str) -> str | None:
    """Give the text under the first of `names` that is there, as agents spell them variously."""
    for name in names:
        value = arguments.get(name)
        if isinstance(value, str):
            return value
        if value is not None:
            raise _UnknownShape
    return None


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
    return Effect(
        "run", command, folder=_optional(arguments, "workdir", "working_directory", "cwd")
    )


def _execute_code(arguments: Arguments) -> Effect:
    """Read Python that Hermes runs, unless it calls the agent's other tools."""
    code = _required(arguments, "code")
    if "hermes_tools" in code:
        raise _UnknownShape
    return Effect("run", f"python3 <<'END_PYTHON'\n{code}\nEND_PYTHON")


def _type_into_process(arguments: Arguments) -> Effect:
    """Read what Vibe sends to a command in the background, if that is no more than a key."""
    if arguments.get("control"):
        return _WAIT
    return _send_keys({"keys": arguments.get("text")})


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
    first, count = arguments.get("offset") or 1, arguments.get("limit")
    lines = None
    if isinstance(first, int) and first > 0 and (first > 1 or isinstance(count, int)):
        lines = [first, first + count - 1 if isinstance(count, int) else -1]
    return Effect("edit", edits=[Edit(command="view", path=_path(arguments), view_range=lines)])


def _view_in_editor(arguments: Arguments) -> Effect:
    """Accept a view whose range is not one, such as an empty string, as the editor does."""
    if arguments.get("command") != "view":
        raise _UnknownShape
    return _view(arguments)


def _write(arguments: Arguments) -> Effect:
    edit = Edit(command="create", path=_path(arguments), file_text=_required(arguments, "content"))
    return Effect("edit", edits=[edit])


def _edit(arguments: Arguments) -> Effect:
    if isinstance(blocks := arguments.get("content"), list):  # Vibe's, with several replacements
        return _multi_edit(arguments | {"edits": blocks})
    if "edits" in arguments:  # pi's
        return _multi_edit(arguments)
    return Effect("edit", edits=[_replacement(_path(arguments), arguments)])


def _multi_edit(arguments: Arguments) -> Effect:
    parts = arguments.get("edits")
    if not (parts and isinstance(parts, list) and all(isinstance(part, dict) for part in parts)):
        raise _UnknownShape
    return Effect("edit", edits=[_replacement(_path(arguments), part) for part in parts])


def _replacement(path: str, arguments: Arguments) -> Edit:
    old = _required(arguments, "old_string", "oldString", "old_str", "oldText")
    new = _required(arguments, "new_string", "newString", "new_str", "newText")
    if not old:  # which is how these tools make a new file
        return Edit(command="create", path=path, file_text=new)
    everywhere = arguments.get("replace_all", arguments.get("replaceAll")) is True
    return Edit(command="str_replace", path=path, old_str=old, new_str=new, replace_all=everywhere)


def _apply_patch(arguments: Arguments) -> Effect:
    patch = _required(arguments, "input", "patchText", "patch")
    if "*** Begin Patch" not in patch:
        raise _UnknownShape
    return Effect("patch", patch)


def _patch(arguments: Arguments) -> Effect:
    """Read opencode's `patch`, or that of Hermes, which may also be one replacement."""
    replaces = "old_string" in arguments and arguments.get("mode", "replace") == "replace"
    return _edit(arguments) if replaces else _apply_patch(arguments)


def _file_change(arguments: Arguments) -> Effect:
    """Read what Codex prints of a patch, which is only the files that it changed."""
    changes = arguments.get("changes")
    if not (isinstance(changes, list) and all(isinstance(change, dict) for change in changes)):
        raise _UnknownShape
    headers = (
        f"*** {_CHANGE_HEADERS.get(_required(change, 'kind'), 'Update')} File: {_path(change)}"
        for change in changes
    )
    return Effect("patch", "\n".join(headers))


def _notebook_edit(arguments: Arguments) -> Effect:
    path = _required(arguments, "notebook_path")
    return Effect("patch", f"*** Update File: {path}\n{_optional(arguments, 'new_source') or ''}")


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


def _search_files(arguments: Arguments) -> Effect:
    """Read the tool with which Hermes searches either the names of files or their contents."""
    return _glob(arguments) if arguments.get("target") == "files" else _grep(arguments)


def _list(arguments: Arguments) -> Effect:
    return _search("tree", _optional(arguments, "path", "dir_path") or ".")


def _swe_agent_search(*program: str) -> Callable[[Arguments], Effect]:
    """Make the reader of a tool of SWE-agent's, whose arguments are one line of shell."""

    def search(arguments: Arguments) -> Effect:
        return Effect("search", " ".join([*program, _optional(arguments, "arguments") or ""]))

    return search


def _fetch(arguments: Arguments) -> Effect:
    return Effect("fetch", shlex.join(["curl", _required(arguments, "url")]))


def _search_web(arguments: Arguments) -> Effect:
    return Effect("fetch", shlex.join([WEB_SEARCH, _required(arguments, "query")]))


def _delegate(arguments: Arguments) -> Effect:
    """Read what a sub-agent is told, which in Codex may be a list of parts."""
    if isinstance(items := arguments.get("items"), list) and not arguments.get("message"):
        texts = (str(item.get("text", "")) for item in items if isinstance(item, dict))
        return Effect("delegate", "\n".join(texts))
    return Effect("delegate", _required(arguments, "prompt", "message", "task"))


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
    "tool_search",
    "todo",
    "skill",
    "skill_manage",
    "get_goal",
    "create_goal",
    "update_goal",
    "reportfindings",
    "structuredoutput",
    "schedulewakeup",
    "croncreate",
    "crondelete",
    "cronlist",
    "listagents",
    "list_agents",
    "agents_list",
    "agents_list_configs",
    "process_list",
    "search_tool_functions",
    "list_mcp_resources",
    "list_mcp_resource_templates",
    "clock__curr_time",
    # Questions to a user, whose answers are their results.
    "askuserquestion",
    "ask_user_question",
    "question",
    "request_user_input",
    "request_user_input_async",
    # These three move within a file that an earlier call opened.
    "goto",
    "scroll_up",
    "scroll_down",
    "invalid",  # opencode's name for a call to a tool that it does not have
)
# These wait for a command or a sub-agent that an earlier call started, or stop it.
_BACKGROUND_TOOLS = (
    *("bashoutput", "bash_output", "taskoutput", "process_output", "bash_sessions"),
    *("killshell", "killbash", "taskstop", "process_stop"),
    *("wait", "sleep", "wait_agent"),
    *("resume_agent", "interrupt_agent", "agents_interrupt", "close_agent"),
)
STARTS_A_SUB_AGENT = ("task", "agent", "spawn_agent", "agents_spawn")
_MESSAGES_AN_AGENT = (
    *("sendmessage", "send_message", "agents_send_message"),
    *("send_input", "followup_task"),
)

DELEGATING_TOOLS = (*STARTS_A_SUB_AGENT, *_MESSAGES_AN_AGENT)

# By the tool's name in lower case.
_TOOLS: dict[str, Callable[[Arguments], Effect]] = {
    **dict.fromkeys(("bash", "git_bash", "exec_command", "shell_command"), _run),
    **dict.fromkeys(("shell", "local_shell", "container.exec", "monitor", "process_start"), _run),
    "execute_code": _execute_code,
    "send_keys": _send_keys,
    **dict.fromkeys(("process_write", "bash_stdin"), _type_into_process),
    **dict.fromkeys(("read", "read_file", "view_image"), _view),
    EDITOR: _view_in_editor,
    **dict.fromkeys(("write", "write_file"), _write),
    "edit": _edit,
    "multiedit": _multi_edit,
    "notebookedit": _notebook_edit,
    "file_change": _file_change,
    "apply_patch": _apply_patch,
    "patch": _patch,
    **dict.fromkeys(("grep", "grep_files", "search"), _grep),
    **dict.fromkeys(("glob", "find"), _glob),
    "search_files": _search_files,
    **dict.fromkeys(("ls", "list", "list_dir"), _list),
    **dict.fromkeys(("search_dir", "search_file"), _swe_agent_search("grep", "-r")),
    "find_file": _swe_agent_search("find", "-name"),
    "filemap": _swe_agent_search("cat"),
    **dict.fromkeys(("webfetch", "web_fetch"), _fetch),
    **dict.fromkeys(("websearch", WEB_SEARCH), _search_web),
    **dict.fromkeys(DELEGATING_TOOLS, _delegate),
    **dict.fromkeys(_BACKGROUND_TOOLS, lambda _: _WAIT),
    **dict.fromkeys(_BOOKKEEPING_TOOLS, lambda _: NOTHING),
}
