"""What can happen in an attempt, and what each way of stopping means for it."""

from enum import Enum, StrEnum, auto
from typing import Annotated, Any, Literal, TypeVar

from pydantic import Field, ValidationError

from swe_eval.patch.paths import ROOT
from swe_eval.util.files import FORMAT_VERSION, Record, load_json

EDITOR = "editor"  # what other tools' file editors are called once imported
# Our own file tools, each with the command of that editor which does the same.
_EDITOR_TOOLS = {"view": "view", "create": "create", "replace": "str_replace"}

# Native tool calls, fenced blocks in the reply, whatever an agent's own class makes of it, or the
# tools of an agent that is a program in the sandbox.
ActionFormat = Literal["tools", "text", "agent", "program"]
ENCRYPTED = "[encrypted by the provider]"  # stands for text that only the model can read
MAIN = ""  # the id of the conversation that an attempt begins with; a sub-agent's has another
Message = dict[str, Any]  # in the OpenAI shape, which litellm uses for all providers


class StopReason(StrEnum):
    """Why the agent stopped, apart from whether its patch works."""

    SUBMITTED = "submitted"
    CONTEXT_OVERFLOW = "context_overflow"
    FORMAT_ERRORS = "format_errors"
    STEP_LIMIT = "step_limit"
    COST_LIMIT = "cost_limit"
    TIME_LIMIT = "time_limit"
    REPLAY_EXHAUSTED = "replay_exhausted"
    SANDBOX_DESTROYED = "sandbox_destroyed"
    OUT_OF_MEMORY = "out_of_memory"
    OUT_OF_DISK = "out_of_disk"
    CONVERSATION_REFUSED = "conversation_refused"  # by a provider that answers other requests
    SANDBOX_ERROR = "sandbox_error"
    MODEL_ERROR = "model_error"
    PROVIDER_REJECTED = "provider_rejected"
    RUN_STOPPED = "run_stopped"
    # Only in other tools' runs, and with plug-ins and programs.
    AGENT_CRASHED = "agent_crashed"  # its program ended with an error, after it had begun to work
    AGENT_HUNG = "agent_hung"  # its program neither ended nor asked the model anything
    GAVE_UP = "gave_up"
    STUCK = "stuck"
    AGENT_ERROR = "agent_error"
    UNKNOWN = "unknown"


class Usage(Record):
    """Tokens by kind. No token is in two of the first four; reasoning is part of output."""

    input: int = 0
    cache_read: int = 0
    cache_write: int = 0
    output: int = 0
    reasoning: int = 0

    @property
    def prompt(self) -> int:
        return self.input + self.cache_read + self.cache_write


class Edit(Record):
    """The arguments of a call to the editor."""

    command: Literal["view", "create", "str_replace", "insert", "undo_edit"]
    path: str
    view_range: list[int] | None = None
    file_text: str | None = None
    old_str: str | None = None
    new_str: str | None = None
    replace_all: bool = False
    insert_line: int | None = None  # the last line to keep before new_str; None is the end
    resume_line: int | None = None  # the first line to keep after it, if it replaces some


class ToolCall(Record):
    """A call to a tool, as the model made it."""

    id: str
    name: str
    arguments: str  # as the model wrote them, which need not be JSON
    folder: str | None = None  # where it ran, if its tool kept one shell and that had moved

    def parsed_arguments(self) -> dict[str, Any] | None:
        """Parse the arguments, or give None if they are no JSON object."""
        try:
            parsed = load_json(self.arguments.strip() or "{}")
        except ValueError:
            return None
        return parsed if isinstance(parsed, dict) else None

    @property
    def command(self) -> str | None:
        """The shell source of a well-formed call to bash."""
        if self.name != "bash":
            return None
        command = (self.parsed_arguments() or {}).get("command")
        return command if isinstance(command, str) else None

    @property
    def edit(self) -> Edit | None:
        """The arguments of a well-formed call to a file tool."""
        try:
            if self.name in _EDITOR_TOOLS:
                given = self.parsed_arguments() or {}
                fields = {
                    "command": _EDITOR_TOOLS[self.name],
                    "path": given.get("path"),
                    "file_text": given.get("text"),
                    "old_str": given.get("old"),
                    "new_str": given.get("new"),
                }
                return Edit.model_validate(fields)
            return Edit.model_validate_json(self.arguments) if self.name == EDITOR else None
        except ValidationError:
            return None


class ImportedFrom(Record):
    """The tool that recorded an imported trajectory, and the totals that it gave."""

    tool: str
    version: str | None = None
    model: str | None = None
    cost_usd: float | None = None
    usage: Usage | None = None
    seconds: float | None = None


class CommandLimits(Record):
    """How long a command may run, and how much of its output the model is shown."""

    command_seconds: float = 60
    output_characters: int = 10_000


_Limits = TypeVar("_Limits", bound=Record)


def scale_time_limits(limits: _Limits, multiplier: float) -> _Limits:
    """Multiply an agent's limits that depend on the sandbox's speed. The model's stays as it is."""
    slow = ("command_seconds", "attempt_seconds")
    scaled = {name: value * multiplier for name, value in limits if name in slow}
    return limits.model_copy(update=scaled)


class Start(Record):
    """The first event: which attempt this is, and the prompts and tools that it began with."""

    type: Literal["start"] = "start"
    format: int = FORMAT_VERSION
    task_id: str
    attempt: int
    system_prompt: str
    task_prompt: str
    tools: list[dict[str, Any]]
    root: str = ROOT  # of the repository, as the agent saw it
    origin: ImportedFrom | None = None
    action_format: ActionFormat = "tools"
    limits: CommandLimits | None = None
    context_window: int | None = None
    version: str | None = None  # of swe-eval
    program_version: str | None = None  # what an agent's program said that it is


class SubAgent(Record):
    """A sub-agent begins a conversation of its own, which later events name by its id."""

    type: Literal["sub_agent"] = "sub_agent"
    step: int  # the last one so far, in any conversation
    conversation: str
    parent: str = MAIN
    system_prompt: str = ""
    prompt: str = ""  # all else that it was told before its first reply
    inherits_history: bool = False  # it also sees its parent's conversation up to here


class Reply(Record):
    """One answer of the model, which begins a step. Steps are numbered across conversations."""

    type: Literal["reply"] = "reply"
    step: int = 0
    conversation: str = MAIN
    text: str = ""
    reasoning: str = ""
    calls: list[ToolCall] = []
    calls_are_in_text: bool = False
    raw: dict[str, Any] | None = None  # a live model's message, to be sent back as it came
    finish_reason: str | None = None
    model: str | None = None  # that the provider says it served
    usage: Usage | None = None
    cost_usd: float | None = None
    seconds: float = 0


class Operation(Record):
    """What Python code did in the sandbox, as a command that can be run again without that code."""

    kind: Literal["run", "read", "write"]
    command: str
    path: str | None = None
    output: str = ""  # of a read, its digest
    exit_code: int | None = None


class ToolResult(Record):
    """What came of one call. Other conversations' steps may lie between the two."""

    type: Literal["tool_result"] = "tool_result"
    step: int  # of the reply that made the call
    conversation: str = MAIN
    call_id: str
    status: Literal["ran", "timed_out", "malformed", "skipped"]
    output: str  # exactly what the model saw
    exit_code: int | None = None
    out_of_memory: bool = False
    seconds: float = 0
    refused: bool = False  # by a tool, as the model's mistake
    operations: list[Operation] | None = None  # None: it is bash, or not ours
    call: ToolCall | None = None  # if an agent's class made it, so that no reply holds it


class Notice(Record):
    """What the harness told the model apart from results, as after a reply with no call."""

    type: Literal["notice"] = "notice"
    step: int  # the last one so far
    conversation: str = MAIN
    text: str


class Request(Record):
    """What an agent's class sent to the model: `kept` messages of its last request, then these."""

    type: Literal["request"] = "request"
    step: int  # the last one so far
    kept: int
    messages: list[Message]
    tools: list[dict[str, Any]] | None = None  # if they changed


class Compaction(Record):
    """From here on, the model sees the steps up to `through` as a summary, or without output."""

    type: Literal["compaction"] = "compaction"
    step: int  # the last one so far
    conversation: str = MAIN
    through: int
    summary: str | None = None
    tokens_before: int = 0
    tokens_after: int = 0
    reply: Reply | None = None  # to the request for a summary, which is paid for and is no step


class ExtraRequest(Record):
    """A request that may have been paid for, and gave no step. No conversation holds it."""

    type: Literal["extra_request"] = "extra_request"
    step: int = 0  # the last one so far
    kind: Literal[
        "failed",  # an error, or an empty answer
        "timed_out",
        "check",  # that the provider is answering
        "given_up",  # the last retry after a server error or a timeout
        "side",  # a program's question apart from its work, as for a title
        "outside",  # sent to the gateway by a command that the agent ran, and not by its program
    ]
    detail: str = ""
    reply: Reply | None = None  # its tokens and cost, if the provider reported them


class Fork(Record):
    """What comes before this was copied from another run, which paid for it."""

    type: Literal["fork"] = "fork"
    step: int
    start: Start  # the prompts and tools from here on
    hint: str | None = None


class Restored(Record):
    """The attempt goes on in a fresh sandbox, which is given the files of the steps so far."""

    type: Literal["restored"] = "restored"
    step: int
    output_differs_at: int | None = None
    exit_code_differs_at: int | None = None
    from_checkpoint: bool = False  # its files had been saved, so no step was executed again
    dropped_steps: int | None = None  # set if it was cut back to here, for the reason in `detail`
    detail: str = ""


class Stop(Record):
    """The last event: why the agent stopped."""

    type: Literal["stop"] = "stop"
    step: int  # the last one, or 0
    reason: StopReason
    detail: str = ""
    dead_end: bool = False  # only in runs of release 0.1: the provider refused the conversation


Event = Annotated[
    Start
    | SubAgent
    | Reply
    | ToolResult
    | Notice
    | Request
    | Compaction
    | ExtraRequest
    | Fork
    | Restored
    | Stop,
    Field(discriminator="type"),
]


class Policy(Enum):
    """What becomes of an attempt that stopped for some reason."""

    GRADE = auto()  # trying again would be a second chance, so its patch is graded as it is
    RETRY = auto()  # an `error`: not graded, counted as unresolved, tried again on resume
    POSTPONE = auto()  # nothing went wrong with it: `ungraded`, and taken up on resume


POLICY = {
    StopReason.SUBMITTED: Policy.GRADE,
    StopReason.CONTEXT_OVERFLOW: Policy.GRADE,
    StopReason.FORMAT_ERRORS: Policy.GRADE,
    StopReason.STEP_LIMIT: Policy.GRADE,
    StopReason.COST_LIMIT: Policy.GRADE,
    StopReason.TIME_LIMIT: Policy.GRADE,
    StopReason.REPLAY_EXHAUSTED: Policy.GRADE,
    StopReason.SANDBOX_DESTROYED: Policy.GRADE,
    StopReason.OUT_OF_MEMORY: Policy.GRADE,
    StopReason.OUT_OF_DISK: Policy.GRADE,
    StopReason.CONVERSATION_REFUSED: Policy.GRADE,
    StopReason.AGENT_CRASHED: Policy.GRADE,
    StopReason.AGENT_HUNG: Policy.GRADE,
    StopReason.GAVE_UP: Policy.GRADE,
    StopReason.STUCK: Policy.GRADE,
    StopReason.UNKNOWN: Policy.GRADE,
    StopReason.AGENT_ERROR: Policy.RETRY,
    StopReason.SANDBOX_ERROR: Policy.RETRY,
    StopReason.MODEL_ERROR: Policy.RETRY,
    StopReason.PROVIDER_REJECTED: Policy.RETRY,
    StopReason.RUN_STOPPED: Policy.POSTPONE,
}
