"""What the readers share: other agents' tools and messages, and turning them into our events."""

import re
import shlex
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated, Any

import orjson
from pydantic import AliasChoices, BeforeValidator, Field

from swe_eval.patch.paths import ROOT
from swe_eval.trajectory.effects import FREE_FORM_TOOLS
from swe_eval.trajectory.events import (
    EDITOR,
    Edit,
    Event,
    ImportedFrom,
    Start,
    Stop,
    StopReason,
    ToolCall,
    Usage,
)
from swe_eval.trajectory.formats.conversation import Conversation, Status
from swe_eval.util.files import Record
from swe_eval.util.redaction import redact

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

TIMED_OUT_EXIT_CODE = -1  # as OpenHands and mini-swe-agent record it
MAX_DETAIL_LENGTH = 1000
_FOOTER_LENGTH = 400  # of an output, in which a shell gives its exit code and its folder
_EXCEPTION_HEAD_LENGTH = 500

StopWithDetail = tuple[StopReason, str]

_UPLOADED = re.compile(r"<uploaded_files>\s*(/[^\s<]+)\s*</uploaded_files>")
_EXIT_CODE = re.compile(r"(?:finished|completed) with exit code (-?\d{1,18})")
_FOLDER = re.compile(r"\[Current working directory: (/[^]\n]*)\]|^\w+@[\w-]+:(/[^\s#]*) ?# ", re.M)
# By the name or message of an exception, in order.
_EXCEPTIONS = {
    r"ContextWindow|[Cc]ontext (window|length)|prompt is too long": StopReason.CONTEXT_OVERFLOW,
    r"maximum iteration|MaxIterations": StopReason.STEP_LIMIT,
    r"maximum budget|MaxBudget": StopReason.COST_LIMIT,
    r"AgentTimeout|^Timeout after": StopReason.TIME_LIMIT,
    r"[Ss]tuck": StopReason.STUCK,
    r"Authentication|PermissionDenied": StopReason.PROVIDER_REJECTED,
    r"API\w*Error|LLM|litellm|RateLimit|BadRequest|ServiceUnavailable|InternalServer|RetryError": (
        StopReason.MODEL_ERROR
    ),
    r"AgentRuntime|Docker|CalledProcessError|EnvironmentStart": StopReason.SANDBOX_ERROR,
}
Integer = Annotated[int, Field(gt=-(2**53), lt=2**53)]  # that can be added up and stored again


def _translate_call(name: str, arguments: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """Turn a call to a shell, an editor or a tool that submits into a call to ours.

    Any other call stays as it is, for `interpret_calls` to read.
    """
    known = name.lower()
    if known in _SHELLS:
        command = arguments.get("command", arguments.get("keystrokes"))
        command = shlex.join(map(str, command)) if isinstance(command, list) else command
        typed = "keystrokes" in arguments and not str(command).endswith("\n")
        if typed or arguments.get("is_input") in (True, "true"):
            return "send_keys", {"keys": command}
        return "bash", {"command": command}
    has_blocks = isinstance(arguments.get("content"), list)  # several replacements, as in Vibe
    if known in _BY_FILE_PATH and "file_path" in arguments and not has_blocks:
        names = {"file_path": "path", "content": "file_text"}
        names |= {"old_string": "old_str", "new_string": "new_str"}
        arguments = {names.get(key, key): value for key, value in arguments.items()}
        arguments["command"] = _BY_FILE_PATH[known]
        known = EDITOR
    if known in _EDITORS:
        given = {k: v for k, v in arguments.items() if v is not None and v is not False}
        return EDITOR, {k: v for k, v in given.items() if k in Edit.model_fields}
    if known in _SUBMITS:
        return "submit", arguments
    return name, arguments


def _folder_of_call(name: str, arguments: dict[str, Any]) -> str | None:
    """Give the folder that a call to a shell asks for, which `_translate_call` leaves out."""
    folder = arguments.get("workdir") if name.lower() in _SHELLS else None
    return folder if isinstance(folder, str) else None


def call_in_text(text: str) -> tuple[str, dict[str, Any]] | None:
    """Read a call as OpenHands has a model write one, if it has no native calls."""
    found = re.search(r"<function=(\w+)>", text)
    if not found:
        return None
    arguments = dict(_TEXT_PARAMETER.findall(text[found.end() :].partition("</function>")[0]))
    if "view_range" in arguments:
        arguments["view_range"] = re.findall(r"-?\d+", arguments["view_range"])
    return found[1], arguments


def _join_parts(content: Any) -> Any:
    if isinstance(content, list | dict):
        parts = content if isinstance(content, list) else [content]
        return "\n".join(str(p["text"]) for p in parts if isinstance(p, dict) and p.get("text"))
    return "" if content is None else content


Content = Annotated[str, BeforeValidator(_join_parts)]  # text, or a list of parts


class _TokenDetails(Record):
    cached_tokens: Integer | None = None
    reasoning_tokens: Integer | None = None


class ApiUsage(Record):
    """Tokens as chat completions and the Responses API count them, with cached ones as input."""

    input: Integer | None = Field(
        None, validation_alias=AliasChoices("prompt_tokens", "input_tokens")
    )
    output: Integer | None = Field(
        None, validation_alias=AliasChoices("completion_tokens", "output_tokens")
    )
    input_details: _TokenDetails | None = Field(
        None, validation_alias=AliasChoices("prompt_tokens_details", "input_tokens_details")
    )
    output_details: _TokenDetails | None = Field(
        None, validation_alias=AliasChoices("completion_tokens_details", "output_tokens_details")
    )
    cache_read: Integer | None = Field(
        None, validation_alias=AliasChoices("cache_read_tokens", "cached_tokens")
    )
    cache_write: Integer | None = Field(
        None, validation_alias=AliasChoices("cache_write_tokens", "cache_creation_input_tokens")
    )
    cost: float | None = Field(None, validation_alias=AliasChoices("cost", "cost_usd"))

    def by_kind(self) -> Usage | None:
        """Convert to our counts, in which no token is in two kinds."""
        if not (self.input or self.output):
            return None
        input_details = self.input_details or _TokenDetails()
        output_details = self.output_details or _TokenDetails()
        read = self.cache_read or input_details.cached_tokens or 0
        written = self.cache_write or 0
        return Usage(
            input=max((self.input or 0) - read - written, 0),
            cache_read=read,
            cache_write=written,
            output=self.output or 0,
            reasoning=output_details.reasoning_tokens or 0,
        )


def ending_of_exception(text: str) -> StopWithDetail:
    """Work out the stop reason from an exception's name or message."""
    reasons = (
        reason
        for pattern, reason in _EXCEPTIONS.items()
        if re.search(pattern, text[:_EXCEPTION_HEAD_LENGTH])
    )
    return next(reasons, StopReason.AGENT_ERROR), text


def as_root(folder: Any) -> str | None:
    """Take the folder that the agent started in for the repository, unless it is `/`."""
    if isinstance(folder, str) and folder.startswith("/"):
        return folder.rstrip("/") or None
    return None


def add_up(usages: Iterable[Usage | None]) -> Usage | None:
    """Add up tokens, if any are known."""
    known = [usage for usage in usages if usage]
    totals = {kind: sum(getattr(usage, kind) for usage in known) for kind in Usage.model_fields}
    return Usage(**totals) if known else None


@dataclass(frozen=True)
class Recorded:
    """Another tool's attempt, as our events. Its Start names a task only if the file did."""

    start: Start
    later: list[Event]
    patch: bytes | None  # None: the file does not say

    @property
    def events(self) -> list[Event]:
        return [self.start, *self.later]


class Transcript(Conversation):
    """Builds our events as a reader goes through the messages of another tool."""

    def tell(self, text: str, *, system: bool = False) -> None:
        super().tell(text, system=system)
        if not self.steps and (uploaded := _UPLOADED.findall(text)):  # an example may come first
            self.root = uploaded[-1]

    def reply(
        self,
        text: str,
        reasoning: str = "",
        usage: ApiUsage | None = None,
        cost: float | None = None,
    ) -> None:
        """Begin a step whose reply is known whole, apart from its calls."""
        reply = self.begin_reply()
        reply.texts.append(text)
        reply.thoughts.append(reasoning)
        reply.usage = usage.by_kind() if usage else None
        reply.cost_usd = cost or (usage and usage.cost) or None  # tools write 0 for no known price

    def call(
        self,
        name: str,
        arguments: dict[str, Any] | str,
        output: str,
        exit_code: int | None = None,
        status: Status = "ran",
    ) -> None:
        """Add a call to the last reply, and its result as the model saw it."""
        if isinstance(arguments, str):
            parsed = ToolCall(id="", name=name, arguments=arguments).parsed_arguments()
            if parsed is not None:
                arguments = parsed
            elif name not in FREE_FORM_TOOLS:
                status = "malformed"
        folder = None
        if isinstance(arguments, dict):
            folder = _folder_of_call(name, arguments)
            name, arguments = _translate_call(name, arguments)
            arguments = orjson.dumps(arguments).decode()
        if name == EDITOR and exit_code is None:
            exit_code = 1 if EDIT_FAILED.match(output) else 0
        self.add_call("", name, arguments, folder)
        self.add_result("", output, exit_code, status)

    def executed_call(
        self, name: str, arguments: dict[str, Any] | str, output: str, exit_code: int | None
    ) -> None:
        """Add a call whose exit code may be the one that stands for a timeout."""
        if exit_code == TIMED_OUT_EXIT_CODE:
            self.call(name, arguments, output, status="timed_out")
        else:
            self.call(name, arguments, output, exit_code)

    def terminal_call(self, name: str, arguments: dict[str, Any] | str, output: str) -> None:
        """Add a call of which only the text is left, which ends in its exit code and folder."""
        footer = output[-_FOOTER_LENGTH:]
        codes = _EXIT_CODE.findall(footer)
        self.executed_call(name, arguments, output, int(codes[-1]) if codes else None)
        if folders := _FOLDER.findall(f"{footer} "):
            self.folder = "".join(folders[-1])

    @property
    def has_submitted(self) -> bool:
        calls = self.last_reply.calls if self.last_reply else ()
        return any(call.name == "submit" for call in calls)

    def finish(
        self,
        origin: ImportedFrom,
        ending: StopWithDetail | None,
        task_id: str | None,
        patch: str | None,
    ) -> Recorded:
        """Give the whole attempt. With no `ending`, the recording broke off."""
        start = Start(
            task_id=task_id or "",
            attempt=1,
            system_prompt=self.system_prompt,
            task_prompt=self.prompt,
            tools=[],
            root=self.root or ROOT,
            origin=origin,
        )
        events = self.close()
        if ending:
            reason, detail = ending
            events.append(
                Stop(step=self.steps, reason=reason, detail=redact(detail)[:MAX_DETAIL_LENGTH])
            )
        return Recorded(start, events, None if patch is None else patch.encode())
