"""Reading Harbor's Agent Trajectory Interchange Format.

It has no field for a task, a patch, an exit code or an ending, so our exports have them
under `extra`.
"""

import os
from collections import defaultdict, deque
from pathlib import Path
from typing import Any, Literal

from pydantic import AliasChoices, AliasPath, Field

from swe_eval.trajectory.events import (
    ImportedFrom,
    StopReason,
)
from swe_eval.trajectory.formats.transcript import (
    ApiUsage,
    Content,
    Integer,
    Recorded,
    StopWithDetail,
    Transcript,
    call_in_text,
    ending_of_exception,
)
from swe_eval.util.files import Many, Record, read_json, validate_fields

OURS = "swe_eval"  # our key under `extra`
_REMEDY = "Use a whole copy."


class _AtifCall(Record):
    tool_call_id: str
    function_name: str
    arguments: dict[str, Any]
    raw: str | None = Field(None, validation_alias=AliasPath("extra", OURS, "arguments"))
    folder: str | None = Field(None, validation_alias=AliasPath("extra", OURS, "folder"))


class _ObservationResult(Record):
    source_call_id: str | None = None
    content: Content = ""
    exit_code: Integer | None = Field(None, validation_alias=AliasPath("extra", OURS, "exit_code"))
    status: Literal["ran", "timed_out", "malformed", "skipped"] | None = Field(
        None, validation_alias=AliasPath("extra", OURS, "status")
    )


class _AtifStep(Record):
    source: Literal["system", "user", "agent"]
    message: Content
    reasoning_content: Content = ""
    tool_calls: Many[_AtifCall] | None = None
    results: Many[_ObservationResult] = Field(
        [], validation_alias=AliasPath("observation", "results")
    )
    metrics: ApiUsage | None = None
    is_copied_context: bool | None = None
    folder: Any = Field(None, validation_alias=AliasPath("extra", "cwd"))  # of Claude Code's shell


class _OurExtra(Record):
    task_id: str
    root: str
    stop_reason: StopReason | None = None
    stop_detail: str = ""
    patch: str | None = None


class _AtifFile(Record):
    tool: str = Field(validation_alias=AliasPath("agent", "name"))
    version: str | None = Field(None, validation_alias=AliasPath("agent", "version"))
    model: str | None = Field(None, validation_alias=AliasPath("agent", "model_name"))
    folder: Any = Field(
        None,
        validation_alias=AliasChoices(
            AliasPath("agent", "extra", "cwd"), AliasPath("agent", "extra", "cwds", 0)
        ),
    )
    steps: Many[_AtifStep]
    cost: float | None = Field(None, validation_alias=AliasPath("final_metrics", "total_cost_usd"))
    continued_trajectory_ref: str | None = None
    ours: _OurExtra | None = Field(None, validation_alias=AliasPath("extra", OURS))


class _HarborTrial(Record):
    """Harbor's result.json, in the folder above the trajectory's."""

    task_name: str = ""
    exception: str | None = Field(
        None, validation_alias=AliasPath("exception_info", "exception_type")
    )


def read_atif(data: Any, place: str, path: Path) -> Recorded:
    """Read a trajectory, with its continuations and the result of Harbor's trial beside it."""
    parts = _read_continuations(validate_fields(_AtifFile, data, place), path)
    first, last = parts[0], parts[-1]
    transcript = Transcript(first.ours.root if first.ours else _as_root(first.folder))
    for part in parts:
        for step in part.steps:
            if part is first or not step.is_copied_context:
                _add_step(transcript, step)
    trial = _read_trial_result(path)
    origin = ImportedFrom(
        tool=first.tool, version=first.version, model=first.model, cost_usd=last.cost or None
    )
    if ours := first.ours:
        ended = (ours.stop_reason, ours.stop_detail) if ours.stop_reason else None
        return transcript.finish(origin, ended, ours.task_id, ours.patch)
    ending: StopWithDetail | None = (StopReason.UNKNOWN, "ATIF does not say why a trajectory ends.")
    if last.continued_trajectory_ref:
        ending = None
    elif trial.exception:
        ending = ending_of_exception(trial.exception)
    elif transcript.has_submitted:
        ending = (StopReason.SUBMITTED, "")
    return transcript.finish(origin, ending, trial.task_name.rpartition("/")[2], None)


def _read_continuations(first: _AtifFile, path: Path) -> list[_AtifFile]:
    """List a trajectory's first file, and those beside it in which it goes on."""
    parts = [first]
    names = {path.name}
    while reference := parts[-1].continued_trajectory_ref:
        following = path.parent / Path(reference).name
        # Path.is_file raises on a name that is too long.
        if following.name in names or not os.path.isfile(following):  # noqa: PTH113
            break
        names.add(following.name)
        parts.append(validate_fields(_AtifFile, read_json(following, _REMEDY), following))
    return parts


def _read_trial_result(trajectory: Path) -> _HarborTrial:
    path = trajectory.parent.parent / "result.json"
    if trajectory.parent.name != "agent" or not path.is_file():
        return _HarborTrial()
    return validate_fields(_HarborTrial, read_json(path, _REMEDY), path)


def _as_root(folder: Any) -> str | None:
    """Take the folder that the agent started in for the repository, unless it is `/`."""
    if isinstance(folder, str) and folder.startswith("/"):
        return folder.rstrip("/") or None
    return None


def _add_step(transcript: Transcript, step: _AtifStep) -> None:
    results = dict(enumerate(step.results))  # that no call has taken yet
    waiting = defaultdict[str | None, deque[int]](deque)
    for number, result in results.items():
        waiting[result.source_call_id].append(number)

    def take(call_id: str | None) -> _ObservationResult:
        """Take the next result of a call. Some agents do not say which call one answers."""
        numbers = waiting[call_id] or waiting[None]
        return results.pop(numbers.popleft()) if numbers else _ObservationResult()

    if step.source != "agent":
        transcript.tell(step.message, system=step.source == "system")
    else:
        transcript.reply(step.message, step.reasoning_content, step.metrics)
        if isinstance(step.folder, str):
            transcript.folder = step.folder
        for call in step.tool_calls or ():
            result = take(call.tool_call_id)
            arguments = call.raw or call.arguments
            if result.status:
                transcript.folder = call.folder
                transcript.call(
                    call.function_name, arguments, result.content, result.exit_code, result.status
                )
            else:
                transcript.terminal_call(call.function_name, arguments, result.content)
        written = call_in_text(step.message) if results and not step.tool_calls else None
        if written:
            transcript.terminal_call(*written, take(None).content)
        elif not step.tool_calls and "<function=finish>" in step.message:
            transcript.call("finish", {}, "")
    for result in results.values():
        if result.content:
            transcript.tell(result.content)
