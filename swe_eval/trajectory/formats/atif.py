"""Reading Harbor's Agent Trajectory Interchange Format.

It has no field for a task, a patch, an exit code or an ending, so our exports have them
under `extra`.
"""

import re
from collections import defaultdict, deque
from pathlib import Path
from typing import Any

import orjson
from pydantic import AliasPath, Field

from swe_eval.errors import InputError
from swe_eval.trajectory.effects import STARTS_A_SUB_AGENT
from swe_eval.trajectory.events import ImportedFrom, StopReason
from swe_eval.trajectory.formats import claude_code, harbor_claude
from swe_eval.trajectory.formats.atif_document import (
    OURS,
    REMEDY,
    AtifCall,
    AtifFile,
    AtifStep,
    ObservationResult,
    Thread,
    ThreadStep,
    read_beside,
    steps_in_order,
)
from swe_eval.trajectory.formats.claude_code_messages import SUMMARY_OPENING, exit_code_of
from swe_eval.trajectory.formats.transcript import (
    Recorded,
    StopWithDetail,
    Transcript,
    as_root,
    call_in_text,
    ending_of_exception,
)
from swe_eval.trajectory.timing import seconds_spanned
from swe_eval.util.files import Record, read_json, validate_fields

__all__ = ["OURS", "read_atif"]

_CONVERTERS_WORDS = re.compile(r"Executed \S* \S+")  # for a call that came with no text


class _HarborTrial(Record):
    """Harbor's result.json, in the folder above the trajectory's."""

    task_name: str = ""
    exception: str | None = Field(
        None, validation_alias=AliasPath("exception_info", "exception_type")
    )


def read_atif(data: Any, place: str, path: Path) -> Recorded:
    """Read a trajectory, with its continuations and the result of Harbor's trial beside it."""
    parts = _read_continuations(validate_fields(AtifFile, data, place), path)
    first, last = parts[0], parts[-1]
    transcript = _read_steps(parts, path)
    trial = _read_trial_result(path)
    stated = _read_claudes_result(path) if first.tool == harbor_claude.TOOL else None
    origin = ImportedFrom(
        tool=first.tool,
        version=first.version,
        model=first.model,
        cost_usd=(stated and stated.cost_usd) or last.cost or None,
        usage=stated.usage if stated else None,
        seconds=(first.ours and first.ours.seconds)
        or (stated and stated.seconds)
        or seconds_spanned(step.timestamp for part in parts for step in part.steps),
    )
    if ours := first.ours:
        ended = (ours.stop_reason, ours.stop_detail) if ours.stop_reason else None
        return transcript.finish(origin, ended, ours.task_id, ours.patch)
    ending: StopWithDetail | None = (StopReason.UNKNOWN, "ATIF does not say why a trajectory ends.")
    if last.continued_trajectory_ref:
        ending = None
    elif trial.exception:
        ending = ending_of_exception(trial.exception)
    elif stated:
        ending = stated.ending
    elif transcript.has_submitted:
        ending = (StopReason.SUBMITTED, "")
    return transcript.finish(origin, ending, trial.task_name.rpartition("/")[2], None)


def _read_continuations(first: AtifFile, path: Path) -> list[AtifFile]:
    """List a trajectory's first file, and those beside it in which it goes on."""
    parts, names = [first], {path.name}
    while (reference := parts[-1].continued_trajectory_ref) and (
        following := read_beside(path, reference, names)
    ):
        parts.append(following)
    return parts


def _read_claudes_result(trajectory: Path) -> claude_code.Result | None:
    """Read how Claude Code says that it ended, and its totals, if Harbor kept its output."""
    path = trajectory.with_name("claude-code.txt")
    try:
        return claude_code.read_result(path) if path.is_file() else None
    except InputError:  # the trajectory is whole without it
        return None


def _read_trial_result(trajectory: Path) -> _HarborTrial:
    path = trajectory.parent.parent / "result.json"
    if trajectory.parent.name != "agent" or not path.is_file():
        return _HarborTrial()
    return validate_fields(_HarborTrial, read_json(path, REMEDY), path)


def _read_steps(parts: list[AtifFile], path: Path) -> Transcript:
    first = parts[0]
    steps = steps_in_order(parts, path)
    if first.tool == harbor_claude.TOOL and not first.ours:
        steps = _join_split_replies(steps)
    # Harbor lists all of Claude Code's folders, in no order. The first step's is where it began.
    folders = (step.folder for thread, step in steps if step.folder and not thread.parent)
    main = Transcript(first.ours.root if first.ours else as_root(next(folders, first.folder)))
    has_sub_agents = any(thread.parent for thread, _ in steps)
    transcripts: dict[Thread, Transcript] = {}

    def transcript_of(thread: Thread) -> Transcript:
        if not thread.parent:
            return main
        if thread not in transcripts:
            transcripts[thread] = transcript_of(thread.parent).start_sub_agent(
                thread.name, inherits_history=thread.inherits_history
            )
        return transcripts[thread]

    lost_reports = {} if first.ours else _find_lost_reports(steps)
    for thread, step in steps:
        _StepReader(transcript_of(thread), step, first, has_sub_agents).read()
        if thread.parent and step is lost_reports.get(thread):
            transcript_of(thread.parent).tell(step.message)
    return main


def _join_split_replies(steps: list[ThreadStep]) -> list[ThreadStep]:
    """Make one step of each reply of Claude Code's. Older releases of Harbor gave it several.

    Its words and each of its calls are then steps in a row, and the calls share a timestamp.
    """
    joined: list[ThreadStep] = []
    last_of: dict[Thread, int] = {}
    for thread, step in steps:
        before = joined[last_of[thread]][1] if thread in last_of else None
        if before and _continues(before, step):
            joined[last_of[thread]] = thread, _join(before, step)
        else:
            last_of[thread] = len(joined)
            joined.append((thread, step))
    return joined


def _continues(before: AtifStep, step: AtifStep) -> bool:
    """Tell whether the model was shown nothing, and paid nothing, between two steps."""
    if not before.source == step.source == "agent" or (_is_metered(before) and _is_metered(step)):
        return False
    return not before.tool_calls or bool(step.timestamp and step.timestamp == before.timestamp)


def _is_metered(step: AtifStep) -> bool:
    return bool(step.metrics and step.metrics.by_kind())


def _join(*parts: AtifStep) -> AtifStep:
    words = (part.message for part in parts if not _CONVERTERS_WORDS.fullmatch(part.message))
    thoughts = dict.fromkeys(part.reasoning_content for part in parts)  # each call repeats them
    results = [
        result.model_copy(update={"extra": result.extra or part.extra})
        if len(part.results) == 1
        else result
        for part in parts
        for result in part.results
    ]
    whole = {
        "message": "\n".join(filter(None, words)),
        "reasoning_content": "\n".join(filter(None, thoughts)),
        "tool_calls": [call for part in parts for call in part.tool_calls or ()],
        "results": results,
        "metrics": next((part.metrics for part in parts if _is_metered(part)), None),
    }
    return parts[-1].model_copy(update=whole)


def _find_lost_reports(steps: list[ThreadStep]) -> dict[Thread, AtifStep]:
    """Find each sub-agent's last words, if nothing that its parent was shown has them.

    Harbor leaves out the message that brings the report of a sub-agent in the background.
    """
    last = {thread: step for thread, step in steps if thread.parent}
    inputs = defaultdict[Thread | None, list[str]](list)
    for thread, step in steps if last else ():
        inputs[thread] += [result.content for result in step.results]
        inputs[thread].append("" if step.source == "agent" else step.message)
    shown = {thread: "\n".join(texts) for thread, texts in inputs.items()}
    return {
        thread: step
        for thread, step in last.items()
        if step.source == "agent"
        and not step.tool_calls
        and step.message.strip().partition("\n")[0] not in shown.get(thread.parent, "")
    }


class _StepReader:
    """Adds one step to its conversation."""

    def __init__(
        self, transcript: Transcript, step: AtifStep, file: AtifFile, has_sub_agents: bool
    ) -> None:
        self._transcript, self._step, self._has_sub_agents = transcript, step, has_sub_agents
        self._is_claudes = file.tool == harbor_claude.TOOL and not file.ours
        self._is_our_loops = file.tool == "swe-eval"
        self._results = dict(enumerate(step.results))  # that no call has taken yet
        self._waiting = defaultdict[str | None, deque[int]](deque)
        for number, result in self._results.items():
            self._waiting[result.source_call_id].append(number)

    def read(self) -> None:
        step, transcript = self._step, self._transcript
        if step.source == "agent":
            self._add_reply()
        elif transcript.last_reply and self._is_summary():
            transcript.compact(step.message)
        else:
            transcript.tell(step.message, system=step.source == "system")
        for result in self._results.values():
            if result.content:
                transcript.tell(self._shown(result))

    def _is_summary(self) -> bool:
        if self._is_claudes:
            return self._step.message.startswith(SUMMARY_OPENING)
        return self._step.our_type == "compaction" and not self._is_our_loops

    def _add_reply(self) -> None:
        step, transcript = self._step, self._transcript
        is_made_up = self._is_claudes and _CONVERTERS_WORDS.fullmatch(step.message)
        text = "" if is_made_up and step.tool_calls else step.message
        transcript.reply(text, step.reasoning_content, step.metrics)
        if isinstance(step.folder, str):
            transcript.folder = step.folder
        for call in step.tool_calls or ():
            self._add_call(call, self._take(call.tool_call_id))
        written = call_in_text(text) if self._results and not step.tool_calls else None
        if written:
            transcript.terminal_call(*written, self._take(None).content)
        elif not step.tool_calls and "<function=finish>" in text:
            transcript.call("finish", {}, "")

    def _add_call(self, call: AtifCall, result: ObservationResult) -> None:
        transcript, name = self._transcript, call.function_name
        if self._has_sub_agents and (result.sub_agents or name.lower() in STARTS_A_SUB_AGENT):
            transcript.hold_results()  # ATIF has a sub-agent's report ahead of its steps
        if result.status:  # we wrote it, so it is in the form in which we store it
            arguments = call.raw or orjson.dumps(call.arguments).decode()
            transcript.add_call("", name, arguments, call.folder)
            transcript.add_result("", result.content, result.exit_code, result.status)
        elif self._is_claudes:
            output = self._shown(result)
            code = exit_code_of(output) if harbor_claude.has_failed(result.content) else None
            transcript.call(name, call.arguments, output, code)
        else:
            transcript.terminal_call(name, call.raw or call.arguments, result.content)

    def _take(self, call_id: str | None) -> ObservationResult:
        """Take the next result of a call. Some agents do not say which call one answers."""
        numbers = self._waiting[call_id] or self._waiting[None]
        return self._results.pop(numbers.popleft()) if numbers else ObservationResult()

    def _shown(self, result: ObservationResult) -> str:
        if not self._is_claudes:
            return result.content
        of_step = self._step.extra if len(self._step.results) == 1 else None
        return harbor_claude.shown_result(result.content, result.extra, of_step)
