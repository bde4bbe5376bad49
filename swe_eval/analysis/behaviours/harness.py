"""What the harness did to the model: replies that it rejected, timeouts, and output that it cut.

Each harness says these in its own words. The patterns hold to where it says them, at the start or
the end of a result or on a line of their own, so that a file with the same words is no match.
"""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Literal

from swe_eval.analysis.attempt_data import AttemptData
from swe_eval.analysis.behaviours.occurrence import Occurrence, quote
from swe_eval.analysis.findings import BehaviourKind
from swe_eval.models.base import NO_CHOICES
from swe_eval.trajectory.events import Event, Notice, Reply, StopReason, ToolResult
from swe_eval.trajectory.log import has_foreign_tools, replies, start_of, stop_of, text_of

Harness = Literal[
    "loop",  # our own
    "class",  # a Python class, which reads replies and writes messages for itself
    "mini-swe-agent",
    "swe-agent",
    "openhands",
    "claude-code",
    "codex",
    "opencode",
    "inspect",
    "other",
]

# By a part of the name of the tool or of the program's version, in letters alone.
_BY_NAME: dict[str, Harness] = {
    "minisweagent": "mini-swe-agent",
    "sweagent": "swe-agent",
    "openhands": "openhands",
    "claudecode": "claude-code",
    "codex": "codex",
    "opencode": "opencode",
    "inspect": "inspect",
}
# A list of messages names no tool, and its results give it away.
_BY_OUTPUT: dict[str, Harness] = {
    "<returncode>": "mini-swe-agent",
    "EXECUTION RESULT of [": "openhands",
    "[Command finished with exit code ": "openhands",
    "[Python Interpreter: ": "openhands",
    "OBSERVATION:": "swe-agent",
    "(Open file: ": "swe-agent",
}
_EDGE = 600  # characters at either end of a result, in which a harness adds its own words
_OWN_TIMEOUT_EXIT_CODE = 124  # of the `timeout` program

_PREFIX = r"(?:OBSERVATION:\s*|EXECUTION RESULT of \[\w+\]:\s*)?(?:ERROR:\s*|Error: )?"
# At the start of a result or a message. `calls_with_rejections` knows the programs' own.
_REJECTION = re.compile(
    _PREFIX + "(?:"
    # mini-swe-agent
    r"Please always provide EXACTLY ONE action|No tool calls found in the response"
    r"|Tool call error:\n|Format error:\n|Your previous response reached the output token limit"
    # SWE-agent
    r"|Your output was not formatted correctly|Your last output did not use any tool calls"
    r"|Your bash command contained syntax errors|usage: str_replace_editor "
    # OpenHands
    r"|Missing required (?:parameters for function|argument \")|Parameter `\w+` is required"
    r"|Parameter '\w+' is (?:not allowed for|expected to be)|Error validating (?:args|tool) "
    r"|Failed to parse tool call arguments|Tool '?\w+'? (?:is not registered|not found)"
    # Claude Code
    r"|Your tool call was malformed"
    # Inspect
    r"|Found \d+ validation errors parsing tool input|Required parameter \w+ not provided"
    # Terminus
    r"|Previous response had parsing errors|ERROR!! NONE of the actions)"
)
# What OpenHands' benchmarks and Inspect answer to a reply with no call.
_NUDGES = ("Please continue working on the task", "Please proceed to the next step")
_SWE_AGENTS_OWN_WORDS = ("Exit due to ", "Exiting due to ")  # stored as if they were a last reply

_TIMEOUT_AT_START = re.compile(
    _PREFIX + r"(?:(?:Exit code:? -?\d+|Wall time: .*|Output:)\n)*"
    r"(?:[Cc]ommand timed out (?:after|before)|Command did not complete within its)"
)
_TIMEOUT_AT_END = re.compile(
    r"\n\[(?:(?:The c|C)ommand timed out|The command has no new output) after \d"
    r"|' was cancelled because it took more than \d|terminated command after exceeding timeout \d"
    r"|\nCommand timed out after \d+ seconds\Z"
)
_KILLED = re.compile(r"\[killed after [\d.e+]+ seconds\]\Z")  # how our own commands end

# Each pattern is tried only on a text that has its key, which is far quicker to look for.
_CUT_MARKS = {
    key: re.compile(pattern, re.MULTILINE)
    for key, pattern in {
        "cut ...]": r"^\[\.\.\. (?:[\d,]+ characters )?cut \.\.\.\]$",  # ours
        "[There are more.": r"^\[There are more\. Narrow the pattern or the path\.\]\Z",
        "elided_chars": r'(?<=^<elided_chars>\n)\d+ characters elided|^ *"elided_chars": \d+',
        "<NOTE>": (  # SWE-agent and OpenHands
            r"<response clipped><NOTE>(?:To save on context|Due to the max|Observations should)"
            r"(?=[^\n<]{0,400}</NOTE>(?![\"']))"  # with a quote, it is the tool's own source
            r"|^(?:<IMPORTANT>)?<NOTE>This file is too large to display entirely"
        ),
        "narrow your search": r"^More than \d+ (?:files|lines) matched for ",
        "truncated": (
            r"^\[\.\.\. Observation truncated due to length \.\.\.\]"  # OpenHands
            r"|^\[Previous command outputs are truncated\. Showing the last \d+ lines"
            r"|\.\.\. \[\d+ (?:characters|lines) truncated\] \.\.\.\r?$"  # Claude Code
            r"|^\(Results are truncated[.:]|^Output truncated \(\d"
            r"|…\d+ (?:tokens|chars) truncated…"  # Codex
            r"|^Warning: truncated output \(original token count: \d+\)"
            r"|^\.\.\.(?:\d+ (?:bytes|lines)|output) truncated\.\.\.$"  # opencode
            r"|^Here is a truncated version:\n *<START_TOOL_OUTPUT>"  # Inspect
        ),
        "omitted": (
            r"^\[\.\.\. omitted \d+ of \d+ lines \.\.\.\]|\.\.\. \d+ bytes omitted \.\.\."  # Codex
            r"|^\[\.\.\. output limited to \d+ bytes; \d+ interior bytes omitted"  # Terminus
        ),
        "Output too large (": r"(?<=\A<persisted-output>\n)Output too large \([^)\n]{1,20}\)",
        "exceeds maximum allowed": (
            r"\A(?:<tool_use_error>)?File content \([^)\n]{1,30}\) exceeds maximum allowed \w+"
        ),
        "(Output capped at": r"^\(Output capped at \d+ KB",
    }.items()
}


def is_malformed(result: ToolResult) -> bool:
    """Tell whether a result says that its call was not in the form that the tool takes."""
    return result.status == "malformed" or bool(_REJECTION.match(result.output[:_EDGE]))


class HarnessRecord:
    """Reads a trajectory in the words of the harness that made it."""

    def __init__(self, attempt: AttemptData) -> None:
        self._attempt = attempt
        self._events = attempt.events
        self._calls = attempt.calls
        self._harness = _identify(attempt.events)
        self._is_foreign = self._harness not in ("loop", "class")

    def untold(self) -> list[BehaviourKind]:
        """List the kinds that this harness, or this way of saving its runs, does not show."""
        start = start_of(self._events)
        origin = start.origin if start else None
        if self._harness == "other":
            return ["rejected_reply", "timeout", "cut_output"]
        if self._harness == "class":
            return ["rejected_reply", "cut_output"]
        # Only its own file has the turns that it asked for again, and only from release 1.0 on.
        if self._harness == "swe-agent" and not (
            origin and origin.tool == "SWE-agent" and not (origin.version or "0").startswith("0")
        ):
            return ["rejected_reply"]
        # `codex exec --json` prints what was executed, with all of its output, and no replies.
        if self._harness == "codex" and origin and not self._has_whole_replies():
            return ["rejected_reply", "cut_output", "edit_did_nothing"]
        return []

    def _has_whole_replies(self) -> bool:
        return any(reply.usage or reply.model for reply in replies(self._events))

    def rejected_replies(self) -> Iterator[Occurrence]:
        """Find each reply that had a malformed call, or had none where one was needed."""
        by_step: dict[int, str] = {}
        for call, result in self._calls:
            if result.status == "malformed" or (self._is_foreign and is_malformed(result)):
                said = result.output if result.output.strip() else f"{call.name} {call.arguments}"
                by_step.setdefault(result.step, f"A call was rejected: {quote(said)}.")
        told: dict[int, str] = {}  # the first message after each reply
        without_call = []
        last_replies: dict[str, Reply] = {}  # by conversation
        for event in self._events:
            if isinstance(event, Reply):
                last_replies[event.conversation] = event
                if not event.calls:
                    without_call.append(event)
            elif isinstance(event, Notice) and (reply := last_replies.get(event.conversation)):
                is_first_answer = not reply.calls and reply.step not in told
                told.setdefault(reply.step, event.text)
                # Some formats drop the reply, and keep only the answer to it.
                if not is_first_answer and _REJECTION.match(event.text[:_EDGE]):
                    yield Occurrence(reply.step, _describe_bounce(event.text))
        for reply in without_call:
            if self._needed_a_call(reply, told.get(reply.step)):
                by_step[reply.step] = _describe_bounce(told.get(reply.step) or "", reply)
        for step, text in self._messages_of_class:
            if _REJECTION.match(text[:_EDGE]):
                by_step[step] = _describe_bounce(text)
        yield from map(Occurrence._make, by_step.items())

    def _needed_a_call(self, reply: Reply, answer: str | None) -> bool:
        """Tell a reply with no call that was turned down from one that closes a conversation."""
        if self._harness == "loop":
            return reply.finish_reason not in (NO_CHOICES, "content_filter")  # the provider's doing
        if self._harness == "swe-agent":
            return not reply.text.startswith(_SWE_AGENTS_OWN_WORDS)
        if answer is None:
            stop = stop_of(self._events)
            return bool(
                stop and stop.reason is StopReason.FORMAT_ERRORS and stop.step == reply.step
            )
        if answer.startswith(_NUDGES):  # which also follow the summary of an agent that is done
            return reply.step < self._last_working_step
        # OpenHands keeps the error in place of a reply that it could not read.
        is_lost = self._harness == "openhands" and not (reply.text or reply.reasoning)
        return (
            is_lost or self._harness == "mini-swe-agent" or bool(_REJECTION.match(answer[:_EDGE]))
        )

    @cached_property
    def _last_working_step(self) -> int:
        """The last step that made a call other than to submit, or past all if it got stuck."""
        stop = stop_of(self._events)
        if stop and stop.reason in (StopReason.FORMAT_ERRORS, StopReason.STUCK):
            return stop.step + 1
        return max(
            (result.step for call, result in self._calls if call.name != "submit"), default=0
        )

    def timeouts(self) -> Iterator[Occurrence]:
        """Find each command that ran out of time, at the harness's limit or at the agent's own."""
        seen = set[tuple[int, str, str]]()  # a script in Codex's code mode is several actions
        for action in self._attempt.actions:
            result = action.result
            if action.is_waiting or action.is_file_tool:
                continue  # to wait again for a slow command is the same timeout
            has_own_limit = (
                result.exit_code == _OWN_TIMEOUT_EXIT_CODE and "timeout " in action.source
            )
            if has_own_limit or self._timed_out(result):
                key = (result.step, result.call_id, "" if result.call_id else action.source)
                if key not in seen:
                    seen.add(key)
                    yield Occurrence(action.step, f"A command timed out: {quote(action.source)}.")

    def _timed_out(self, result: ToolResult) -> bool:
        head, tail = result.output[:_EDGE], result.output[-_EDGE:]
        if result.status == "timed_out":
            # mini-swe-agent records any error in starting a command with a timeout's exit code.
            return not head.startswith("<exception>") or "timed out" in result.output
        if not self._is_foreign:
            return any(_KILLED.search(done.output[-_EDGE:]) for done in result.operations or ())
        if head.startswith("The last command <command>"):  # mini-swe-agent 1
            return "</command> timed out and has been killed" in result.output
        at_end = " after " in tail or "cancelled" in tail  # far quicker to look for
        return bool(_TIMEOUT_AT_START.match(head) or (at_end and _TIMEOUT_AT_END.search(tail)))

    def cut_outputs(self) -> Iterator[Occurrence]:
        """Find each output that the harness shortened, or withheld for its size."""
        shown = [(result.step, result.output) for _, result in self._calls]
        # A class gets more of an output than is stored, and chooses what the model sees of it.
        for step, text in self._messages_of_class if self._harness == "class" else shown:
            marks = [mark.search(text) for key, mark in _CUT_MARKS.items() if key in text]
            if found := next(filter(None, marks), None):
                line = text[found.start() : found.start() + _EDGE].partition("\n")[0]
                yield Occurrence(step, f"An output was cut, with the mark {quote(line)}.")

    @cached_property
    def _messages_of_class(self) -> list[tuple[int, str]]:
        """What a class told the model after each step, apart from what it had sent before."""
        messages = []
        sent = set[str]()
        for request in (event for event in self._events if event.type == "request"):
            texts = [text_of(m) for m in request.messages if m.get("role") in ("user", "tool")]
            # The last message is new even if it repeats an earlier one.
            new = [text for text in texts[:-1] if text not in sent] + texts[-1:]
            sent.update(texts)
            if request.step:
                messages += [(request.step, text) for text in new]
        return messages


def _describe_bounce(answer: str, reply: Reply | None = None) -> str:
    if answer.strip():
        first_line = answer.strip().partition("\n")[0]
        return f"A reply had no usable call, and was answered with {quote(first_line)}."
    if reply and reply.text.strip():
        return f"A reply had no usable call: {quote(reply.text)}."
    return "A reply had no usable call."


def _identify(events: Sequence[Event]) -> Harness:
    """Work out whose loop ran the model."""
    start = start_of(events)
    if not start or not has_foreign_tools(events):
        return "class" if start and start.action_format == "agent" else "loop"
    name = start.origin.tool if start.origin else start.program_version or ""
    letters = re.sub(r"[^a-z]", "", name.lower())
    if named := next((harness for part, harness in _BY_NAME.items() if part in letters), None):
        return named
    outputs = [event.output for event in events if isinstance(event, ToolResult)]
    for mark, harness in _BY_OUTPUT.items():
        if any(text.startswith(mark) or f"\n{mark}" in text[-_EDGE:] for text in outputs):
            return harness
    return "other"
