"""Harbor's Agent Trajectory Interchange Format, as it is read.

It has no field for a task, a patch, an exit code or an ending, so ours go under `extra`.
"""

import os
from collections import defaultdict, deque
from pathlib import Path
from typing import Any, Literal

from pydantic import AliasChoices, AliasPath, Field

from swe_eval.files import Many, Record, read_json, validated
from swe_eval.trajectory.events import Origin, StopReason
from swe_eval.trajectory.formats.tools import call_in_text
from swe_eval.trajectory.formats.transcript import (
    ApiUsage,
    Content,
    Ending,
    Integer,
    Recorded,
    Transcript,
    ending_of_exception,
)

OURS = "swe_eval"


class _Call(Record):
    tool_call_id: str
    function_name: str
    arguments: dict[str, Any]
    raw: str | None = Field(None, validation_alias=AliasPath("extra", OURS, "arguments"))
    folder: str | None = Field(None, validation_alias=AliasPath("extra", OURS, "folder"))


class _Result(Record):
    source_call_id: str | None = None
    content: Content = ""
    exit_code: Integer | None = Field(None, validation_alias=AliasPath("extra", OURS, "exit_code"))
    status: Literal["ran", "timed_out", "malformed", "skipped"] | None = Field(
        None, validation_alias=AliasPath("extra", OURS, "status")
    )


class _Step(Record):
    source: Literal["system", "user", "agent"]
    message: Content
    reasoning_content: Content = ""
    tool_calls: Many[_Call] | None = None
    results: Many[_Result] = Field([], validation_alias=AliasPath("observation", "results"))
    metrics: ApiUsage | None = None
    is_copied_context: bool | None = None
    folder: Any = Field(None, validation_alias=AliasPath("extra", "cwd"))  # of Claude Code's shell


class _Ours(Record):
    task_id: str
    root: str
    stop_reason: StopReason | None = None
    stop_detail: str = ""
    patch: str | None = None


class _File(Record):
    tool: str = Field(validation_alias=AliasPath("agent", "name"))
    version: str | None = Field(None, validation_alias=AliasPath("agent", "version"))
    model: str | None = Field(None, validation_alias=AliasPath("agent", "model_name"))
    folder: Any = Field(
        None,
        validation_alias=AliasChoices(
            AliasPath("agent", "extra", "cwd"), AliasPath("agent", "extra", "cwds", 0)
        ),
    )
    steps: Many[_Step]
    cost: float | None = Field(None, validation_alias=AliasPath("final_metrics", "total_cost_usd"))
    continued_trajectory_ref: str | None = None
    ours: _Ours | None = Field(None, validation_alias=AliasPath("extra", OURS))


class _Trial(Record):
    """Harbor's result.json, in the folder above the trajectory's."""

    task_name: str = ""
    exception: str | None = Field(
        None, validation_alias=AliasPath("exception_info", "exception_type")
    )


def read_atif(data: Any, place: str, path: Path) -> Recorded:
    first = last = validated(_File, data, place)
    root = first.ours.root if first.ours else _as_root(first.folder)
    transcript, read = Transcript(root), {path.name}
    while True:
        for step in last.steps:
            if last is first or not step.is_copied_context:
                _add_step(transcript, step)
        following = path.parent / Path(last.continued_trajectory_ref or path).name
        if following.name in read or not os.path.isfile(following):  # noqa: PTH113
            break
        read.add(following.name)
        last = validated(_File, read_json(following, "Use a whole copy."), following)

    trial, result = _Trial(), path.parent.parent / "result.json"
    if path.parent.name == "agent" and result.is_file():
        trial = validated(_Trial, read_json(result, "Use a whole copy."), result)
    origin = Origin(
        tool=first.tool, version=first.version, model=first.model, cost_usd=last.cost or None
    )
    if ours := first.ours:
        ended = (ours.stop_reason, ours.stop_detail) if ours.stop_reason else None
        return transcript.finish(origin, ended, ours.task_id, ours.patch)
    ending: Ending | None = (StopReason.UNKNOWN, "ATIF does not say why a trajectory ends.")
    if last.continued_trajectory_ref:
        ending = None
    elif trial.exception:
        ending = ending_of_exception(trial.exception)
    elif transcript.has_submitted:
        ending = (StopReason.SUBMITTED, "")
    return transcript.finish(origin, ending, trial.task_name.rpartition("/")[2], None)


def _as_root(folder: Any) -> str | None:
    """The folder that the agent started in is taken for the repository, unless it is `/`."""
    if isinstance(folder, str) and folder.startswith("/"):
        return folder.rstrip("/") or None
    return None


def _add_step(transcript: Transcript, step: _Step) -> None:
    results, waiting = dict(enumerate(step.results)), defaultdict[str | None, deque[int]](deque)
    for number, result in results.items():
        waiting[result.source_call_id].append(number)

    def take(call_id: str | None) -> _Result:
        """Some agents do not say which call a result answers."""
        numbers = waiting[call_id] or waiting[None]
        return results.pop(numbers.popleft()) if numbers else _Result()

    if step.source != "agent":
        transcript.tell(step.message, system=step.source == "system")
    else:
        transcript.reply(step.message, step.reasoning_content, step.metrics)
        if isinstance(step.folder, str):
            transcript.folder = step.folder
        for call in step.tool_calls or ():
            result, arguments = take(call.tool_call_id), call.raw or call.arguments
            if result.status:
                transcript.folder = call.folder
                transcript.call(
                    call.function_name, arguments, result.content, result.exit_code, result.status
                )
            else:
                transcript.terminal_call(call.function_name, arguments, result.content)
        if not step.tool_calls and results and (written := call_in_text(step.message)):
            transcript.terminal_call(*written, take(None).content)
        elif not step.tool_calls and "<function=finish>" in step.message:
            transcript.call("finish", {}, "")
    for result in results.values():
        if result.content:
            transcript.tell(result.content)
