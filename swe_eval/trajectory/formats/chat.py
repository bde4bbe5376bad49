"""A conversation of chat messages as our events, whether its calls are native or in its text."""

import re
from collections import defaultdict, deque
from collections.abc import Sequence
from typing import Any, Literal

from swe_eval.trajectory.as_shell import SUBMIT_MARK
from swe_eval.trajectory.events import ImportedFrom, StopReason
from swe_eval.trajectory.formats.messages import ChatCall, ChatMessage, read_messages
from swe_eval.trajectory.formats.mini_swe_agent import RETURN_CODE
from swe_eval.trajectory.formats.openhands import root_in_prompt
from swe_eval.trajectory.formats.swe_agent import action_as_call
from swe_eval.trajectory.formats.transcript import (
    Recorded,
    StopWithDetail,
    Transcript,
    call_in_text,
)

TOOL = "a list of messages"
_FencedStyle = Literal["swe_agent", "mini_swe_agent"]

# Matching to the end, when a fence is never closed, keeps the search linear.
_FENCED = re.compile(r"^```(\w*)[^\S\n]*\n(.*?)(^```|\Z)", re.DOTALL | re.MULTILINE)
_MINI_LANGUAGES = ("bash", "mswea_bash_command")
# SWE-agent ends each message with these.
_OPEN_FILE = re.compile(r"\(Open file: ([^\n]*)\)\n")
_FOLDER = re.compile(r"\(Current directory: (/[^\n]*)\)\n")
_FOOTER_LENGTH = 1000
_SUBMITS = re.compile(rf"echo {SUBMIT_MARK}")


def read_chat(items: Any, place: str) -> Recorded:
    """Read a bare list of messages."""
    messages = read_messages(items, place)
    transcript = transcribe(messages)
    return transcript.finish(ImportedFrom(tool=TOOL), ending_of(transcript, messages), None, None)


def ending_of(transcript: Transcript, messages: Sequence[ChatMessage]) -> StopWithDetail:
    """Tell whether a conversation ends by submitting, which is all that its messages can show."""
    last = next((message for message in reversed(messages) if message.role == "assistant"), None)
    if transcript.has_submitted or (last and _SUBMITS.search(f"{last.text} {last.calls}")):
        return StopReason.SUBMITTED, ""
    return StopReason.UNKNOWN, "A list of messages does not say why it ends."


def transcribe(messages: Sequence[ChatMessage]) -> Transcript:
    """Turn a conversation into events, up to but not including its stop."""
    transcript = Transcript()
    style = _fenced_style(messages)
    open_file = ""
    waiting = deque(messages)
    while waiting:
        message = waiting.popleft()
        if message.role != "assistant":
            transcript.tell(message.text, system=message.role == "system")
            if not transcript.steps:
                named = root_in_prompt(message.text) or _in_footer(_FOLDER, message.text)
                transcript.root = transcript.root or named
            continue
        transcript.reply(message.text, message.reasoning)
        if message.calls:
            _add_native_calls(transcript, message.calls, waiting)
        elif call := _written_call(message.text, style, open_file):
            is_answered = waiting and waiting[0].role in ("user", "tool")
            answer = waiting.popleft() if is_answered else ChatMessage("tool")
            _add_call(transcript, call, answer)
            open_file = _in_footer(_OPEN_FILE, answer.text) or open_file
            transcript.folder = _in_footer(_FOLDER, answer.text) or transcript.folder
    return transcript


def _add_native_calls(
    transcript: Transcript, calls: list[ChatCall], waiting: deque[ChatMessage]
) -> None:
    """Add a reply's calls, with the results that come next in `waiting`."""
    results: dict[str | None, deque[ChatMessage]] = defaultdict(deque)
    while waiting and waiting[0].role == "tool":
        result = waiting.popleft()
        results[result.call_id].append(result)
    for call in calls:
        own = results[call.id] or results[None] or deque([ChatMessage("tool")])
        _add_call(transcript, call, own.popleft())
    for unclaimed in results.values():  # the model saw these too
        for result in unclaimed:
            transcript.tell(result.text)


def _add_call(transcript: Transcript, call: ChatCall, result: ChatMessage) -> None:
    if code := RETURN_CODE.match(result.text):
        transcript.executed_call(call.name, call.arguments, result.text, int(code[1]))
    elif result.is_error:
        transcript.call(call.name, call.arguments, result.text, exit_code=1)
    else:
        transcript.terminal_call(call.name, call.arguments, result.text)


def _fenced_style(messages: Sequence[ChatMessage]) -> _FencedStyle | None:
    """Tell by the answers that they got whether the fenced blocks in replies were commands."""
    if any(m.calls or (m.role == "assistant" and "<function=" in m.text) for m in messages):
        return None
    for message in messages:
        if message.role == "assistant":
            continue
        if RETURN_CODE.match(message.text):
            return "mini_swe_agent"
        if message.text.startswith("OBSERVATION:") or _in_footer(_OPEN_FILE, message.text):
            return "swe_agent"
    return None


def _written_call(text: str, style: _FencedStyle | None, open_file: str) -> ChatCall | None:
    """Read the call that is written in a reply, if it has one that its agent would have run."""
    if not style:
        written = call_in_text(text)
        return ChatCall(None, *written) if written else None
    blocks = [(language, body.strip()) for language, body, end in _FENCED.findall(text) if end]
    if style == "swe_agent":
        action = blocks[-1][1] if blocks else ""
        return ChatCall(None, *action_as_call(action, open_file)) if action else None
    commands = [body for language, body in blocks if language in _MINI_LANGUAGES]
    return ChatCall(None, "bash", {"command": commands[0]}) if len(commands) == 1 else None


def _in_footer(pattern: re.Pattern[str], text: str) -> str | None:
    found: list[str] = pattern.findall(text[-_FOOTER_LENGTH:])
    return found[-1] if found else None
