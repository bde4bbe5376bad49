"""The lines that Claude Code writes, and turning its messages into conversations."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Annotated, Any

import orjson
from pydantic import AliasChoices, AliasPath, BeforeValidator, Field

from swe_eval.trajectory.events import StopReason, Usage
from swe_eval.trajectory.formats.conversation import ReplyDraft, Status
from swe_eval.trajectory.formats.log_files import (
    ending_of_error,
)
from swe_eval.trajectory.formats.transcript import (
    Content,
    Integer,
    StopWithDetail,
    Transcript,
    as_root,
)
from swe_eval.util.files import Many, Record

SUMMARY_OPENING = "This session is being continued from a previous conversation"
_NOT_A_MODEL = "<synthetic>"  # the program's own message, in the place of a reply
_DELEGATING_TOOLS = ("Task", "Agent")
# What a user types after the last reply, such as /exit, is logged as a message.
_LOCAL_COMMAND = ("<command-name>", "<local-command-")
_FAILED_COMMAND = re.compile(r"Exit code (\d{1,9})")
_TIMED_OUT = re.compile(r"(Exit code \d+\n)?Command timed out")
# Older releases do not record what they made of an attachment. These are the ones that they show.
_SHOWN_ATTACHMENTS = (
    "file",
    "directory",
    "edited_text_file",
    "compact_file_reference",
    "nested_memory",
    "queued_command",
    "hook_additional_context",
    "selected_lines_in_ide",
    "opened_file_in_ide",
)


def _either(*names: str | AliasPath, default: Any = None) -> Any:
    """Declare a field that the output and the session log name differently."""
    return Field(default, validation_alias=AliasChoices(*names))


class Tokens(Record):
    """Tokens as Anthropic counts them, with cached ones apart from input."""

    input: Integer | None = _either("input_tokens", "inputTokens")
    output: Integer | None = _either("output_tokens", "outputTokens")
    cache_read: Integer | None = _either("cache_read_input_tokens", "cacheReadInputTokens")
    cache_write: Integer | None = _either("cache_creation_input_tokens", "cacheCreationInputTokens")
    reasoning: Integer | None = _either(
        AliasPath("output_tokens_details", "thinking_tokens"), "thinkingTokens"
    )

    def by_kind(self) -> Usage | None:
        counts = {kind: count for kind, count in self if count}
        return Usage(**counts) if counts else None


class _Block(Record):
    type: str
    text: Content = ""
    thinking: Content = ""
    id: str = ""
    name: str = ""
    input: Any = None
    tool_use_id: str = ""
    content: Content = ""
    is_error: bool | None = None

    @property
    def arguments(self) -> dict[str, Any]:
        return self.input if isinstance(self.input, dict) else {}


def _as_blocks(content: Any) -> Any:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


class _Message(Record):
    id: str | None = None
    model: str | None = None
    content: Annotated[Many[_Block], BeforeValidator(_as_blocks)] = []
    stop_reason: str | None = None
    usage: Tokens | None = None

    @property
    def text(self) -> str:
        return "\n\n".join(block.text for block in self.content if block.text)


class _Rendered(Record):
    content: Content = ""


class Row(Record):
    """A line of the output, or of a session's log."""

    type: str
    subtype: str | None = None
    uuid: str | None = None
    timestamp: str = ""
    session: str | None = _either("session_id", "sessionId")
    cwd: str | None = None
    version: str | None = _either("claude_code_version", "version")
    model: str | None = None
    message: Annotated[_Message, BeforeValidator(lambda m: m if isinstance(m, dict) else {})] = (
        _Message()
    )
    # Whose conversation it is in.
    calling_tool_use: str | None = Field(None, validation_alias="parent_tool_use_id")
    agent: str | None = _either("agent_id", "agentId")
    is_sidechain: bool = Field(default=False, validation_alias="isSidechain")
    parent_uuid: str | None = Field(None, validation_alias="parentUuid")
    # What the program adds to a conversation.
    attachment: dict[str, Any] = {}
    rendered: Many[_Rendered] | None = None
    summary: Content = ""
    tool_use_id: str | None = None  # that started the task in the background which has ended
    is_api_error: bool = Field(default=False, validation_alias="isApiErrorMessage")
    first_kept: str | None = _either(
        AliasPath("compact_metadata", "preserved_segment", "head_uuid"),
        AliasPath("compactMetadata", "preservedSegment", "headUuid"),
    )
    # The totals, and the ending.
    cost: float | None = _either("total_cost_usd", "totalCostUSD")
    duration_ms: float | None = Field(None, allow_inf_nan=False)
    tokens_by_model: dict[str, Tokens] = Field({}, validation_alias="modelUsage")
    usage: Tokens | None = None
    is_error: bool = False
    result: Content = ""
    errors: Many[Any] = []


@dataclass
class _Agent:
    """The main agent or a sub-agent, as far as it has been read."""

    transcript: Transcript
    given_prompt: str | None = None  # by the call that started it
    message_id: str | None = None  # of its last reply
    was_answered: bool = False  # since the last line of that reply
    has_system_prompt: bool = False
    boundary: Row | None = None  # of a compaction whose summary is still to come
    after_summary: list[str] = field(default_factory=list)


class MessageReader:
    """Takes the rows of a run in order, and sorts their messages into conversations."""

    def __init__(self) -> None:
        self.transcript = Transcript()
        self.version: str | None = None
        self.model: str | None = None
        self.ending: StopWithDetail | None = None  # as far as the main conversation shows it
        self._main = _Agent(self.transcript)
        self._sub_agents: dict[str, _Agent] = {}  # by their ids, and by those of their calls
        self._calls: dict[str, tuple[_Agent, _Block]] = {}
        self._delegations: dict[str, tuple[_Agent, _Block]] = {}  # by their prompts
        self._seen: dict[str, tuple[_Agent, int]] = {}  # each row's agent and step, by its uuid

    def add(self, row: Row) -> None:
        """Read a row, unless it is a copy of an earlier one."""
        if row.uuid in self._seen:
            return
        self.version = self.version or row.version
        self.model = self.model or row.model
        self.transcript.root = self.transcript.root or as_root(row.cwd)
        agent = self._agent_of(row)
        if row.type == "assistant":
            self._add_reply(agent, row)
        elif row.type == "user":
            self._add_input(agent, row.message)
        elif row.type == "attachment":
            self._add_attachment(agent, row)
        elif row.subtype == "compact_boundary":
            agent.boundary = row
        elif row.subtype == "task_notification" and row.summary:
            caller, _ = self._calls.get(row.tool_use_id or "", (agent, None))
            caller.transcript.tell(row.summary)
        if row.uuid:
            self._seen[row.uuid] = (agent, self.transcript.steps)

    def _agent_of(self, row: Row) -> _Agent:
        if not (row.calling_tool_use or row.is_sidechain):
            return self._main
        names = [name for name in (row.agent, row.calling_tool_use) if name]
        if not names and row.parent_uuid in self._seen:  # the oldest logs only chain the rows
            return self._seen[row.parent_uuid][0]
        known = (self._sub_agents[name] for name in names if name in self._sub_agents)
        agent = next(known, None) or self._start_sub_agent(row, next(iter(names), row.uuid))
        self._sub_agents |= dict.fromkeys(names, agent)
        return agent

    def _start_sub_agent(self, row: Row, name: str | None) -> _Agent:
        found = self._calls.get(row.calling_tool_use or "") or self._delegations.get(
            row.message.text
        )
        parent, arguments = (found[0], found[1].arguments) if found else (self._main, {})
        transcript = parent.transcript.start_sub_agent(
            name or f"agent-{self.transcript.steps}",
            inherits_history=arguments.get("subagent_type") == "fork",
        )
        prompt = arguments.get("prompt")
        if not isinstance(prompt, str):
            return _Agent(transcript)
        transcript.tell(prompt)
        return _Agent(transcript, given_prompt=prompt)

    def _add_reply(self, agent: _Agent, row: Row) -> None:
        message, transcript = row.message, agent.transcript
        if message.model == _NOT_A_MODEL:
            if agent is self._main and row.is_api_error:
                self.ending = ending_of_error(message.text)
            return
        self._end_compaction(agent, "")
        reply = self._reply_to_go_on_with(agent, message) or transcript.begin_reply()
        agent.message_id, agent.was_answered = message.id, False
        reply.model = message.model
        reply.finish_reason = message.stop_reason or reply.finish_reason
        # Each line repeats the whole message's tokens, as far as they had been counted.
        reply.usage = (message.usage.by_kind() if message.usage else None) or reply.usage
        transcript.folder = row.cwd
        for block in message.content:
            reply.texts.append(block.text)
            reply.thoughts.append(block.thinking)
            if block.type in ("tool_use", "server_tool_use"):
                transcript.add_call(block.id, block.name, orjson.dumps(block.input).decode())
                self._calls[block.id] = (agent, block)
                if block.name in _DELEGATING_TOOLS:
                    self._delegations[str(block.arguments.get("prompt"))] = (agent, block)
        if agent is self._main:
            self.model = self.model or message.model
            self.ending = _ending_after(reply)

    @staticmethod
    def _reply_to_go_on_with(agent: _Agent, message: _Message) -> ReplyDraft | None:
        """Give the last reply, if `message` is more of it.

        A call may be answered before its message is over. But some servers give every message one
        id, and then the size of the prompt tells them apart.
        """
        last = agent.transcript.last_reply
        if not last or message.id != agent.message_id:
            return None
        usage = message.usage.by_kind() if message.usage else None
        has_same_prompt = usage and last.usage and usage.prompt == last.usage.prompt
        return last if has_same_prompt or not agent.was_answered else None

    def _add_input(self, agent: _Agent, message: _Message) -> None:
        agent.was_answered = True
        for block in message.content:
            if block.type == "tool_result":
                _add_result(agent.transcript, block)
        text = message.text
        if text and (agent.boundary or text.startswith(SUMMARY_OPENING)):
            if agent.transcript.last_reply:
                agent.boundary = agent.boundary or Row(type="system")
                self._end_compaction(agent, text)
                return
            agent.boundary = None  # the steps that it sums up are in another log
        if text and (agent.transcript.last_reply or text != agent.given_prompt):
            agent.transcript.tell(text)
        if agent is self._main and not text.startswith(_LOCAL_COMMAND):
            self.ending = None

    def _end_compaction(self, agent: _Agent, summary: str) -> None:
        if not agent.boundary:
            return
        _, first_kept = self._seen.get(agent.boundary.first_kept or "", (agent, None))
        agent.transcript.compact(summary, first_kept=first_kept or None)
        for text in agent.after_summary:
            agent.transcript.tell(text)
        agent.boundary, agent.after_summary = None, []

    def _add_attachment(self, agent: _Agent, row: Row) -> None:
        kind = row.attachment.get("type")
        text = ""
        if kind == "max_turns_reached" and agent is self._main:
            self.ending = (StopReason.STEP_LIMIT, "")
        elif kind == "prompt_snapshot":
            if not (agent.has_system_prompt or agent.transcript.last_reply):
                text = "\n\n".join(_texts_in(row.attachment.get("systemPrompt")))
            agent.has_system_prompt = True
        elif row.rendered and kind != "total_tokens_reminder":  # a count, after every step
            text = "\n\n".join(part.content for part in row.rendered)
        elif kind in _SHOWN_ATTACHMENTS:
            text = "\n".join(_texts_in(row.attachment))
        if text and agent.boundary:
            agent.after_summary.append(text)
        elif text:
            agent.transcript.tell(text, system=True)


def exit_code_of(failure: str) -> int:
    """Give the exit code of a call that failed. Only a command's output has its own."""
    header = _FAILED_COMMAND.match(failure)
    return int(header[1]) if header else 1


def _add_result(transcript: Transcript, block: _Block) -> None:
    exit_code = exit_code_of(block.content) if block.is_error else None
    status: Status = "timed_out" if exit_code and _TIMED_OUT.match(block.content) else "ran"
    transcript.add_result(block.tool_use_id, block.content, exit_code, status)


def _ending_after(reply: ReplyDraft) -> StopWithDetail | None:
    """Say how a session ended, supposing that this reply is its last."""
    if reply.calls or reply.finish_reason == "tool_use":
        return None
    if reply.finish_reason in ("end_turn", "stop_sequence"):
        return StopReason.SUBMITTED, ""
    return StopReason.UNKNOWN, "The session's log does not say that its last reply was whole."


def _texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _texts_in(part)
