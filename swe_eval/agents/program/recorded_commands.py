"""Serving a recording to a program, with its commands as calls to the program's own shell tool."""

import re
from dataclasses import replace

import orjson

from swe_eval.models.base import ChatModel, ModelRequest, Stopped
from swe_eval.models.protocols.base import AgentRequest
from swe_eval.trajectory.events import Reply, StopReason, ToolCall

_SHELLS = ("Bash", "bash", "shell_command", "execute_bash", "terminal", "run_shell_command")
_CODEX_WAIT_MS = 30_000  # the longest for which Codex waits before it leaves a command running
_LAST_WORD = "Done."


class RecordedCommands:
    """A recording, as the model of one attempt by a program."""

    def __init__(self, recording: ChatModel) -> None:
        self._recording = recording
        self._has_submitted = False
        self._prompt_tokens: int | None = None

    def reply(self, request: ModelRequest) -> Reply:
        """Give the next recorded reply. A program submits by getting one that has no call."""
        assert request.forwarded
        if self._has_submitted:
            return Reply(text=_LAST_WORD)
        # A script's window was chosen for our own short prompts, and not for the program's.
        self._prompt_tokens = self._prompt_tokens or request.tokens
        reply = self._recording.reply(replace(request, tokens=request.tokens - self._prompt_tokens))
        offered = request.forwarded.request
        calls = [_for_program(call, offered) for call in reply.calls if call.name != "submit"]
        self._has_submitted = len(calls) < len(reply.calls)
        text = reply.text if calls else reply.text or _LAST_WORD
        return reply.model_copy(update={"text": text, "calls": calls})


def _for_program(call: ToolCall, request: AgentRequest) -> ToolCall:
    command = call.command
    if command is None:
        return call
    for_codex = orjson.dumps({"cmd": command, "yield_time_ms": _CODEX_WAIT_MS}).decode()
    if "exec_command" in request.tools:
        return ToolCall(id=call.id, name="exec_command", arguments=for_codex)
    if request.takes_text("exec"):
        script = f"text((await tools.exec_command({for_codex})).output);"
        return ToolCall(id=call.id, name="exec", arguments=script)
    name = next((name for name in _SHELLS if name in request.tools), None)
    if not name:
        problem = f"The agent has no shell tool that a recording knows: {', '.join(_SHELLS)}."
        raise Stopped(StopReason.AGENT_ERROR, problem)
    # A recording's commands each began in the root, and these shells stay where the last one left.
    if re.search(r"\b(cd|pushd)\b", command):
        command = f"(\n{command}\n)"
    return ToolCall(id=call.id, name=name, arguments=orjson.dumps({"command": command}).decode())
