"""Harbor's Agent Trajectory Interchange Format, in and out.

It has no field for a task, a patch, an exit code or an ending, so ours go under `extra`.
"""

from collections import deque
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path
from typing import Any, Literal

from pydantic import AliasPath, Field

from swe_eval.files import Record, read_json, validated
from swe_eval.trajectory.events import (
    Event,
    Notice,
    Origin,
    Reply,
    Start,
    StopReason,
    ToolResult,
    Usage,
    replies,
    stop_of,
    total_cost,
    total_usage,
)
from swe_eval.trajectory.formats.tools import call_in_text
from swe_eval.trajectory.formats.transcript import (
    ApiUsage,
    Content,
    Ending,
    Recorded,
    Transcript,
    ending_of_exception,
)

VERSION = "ATIF-v1.8"
_OURS = "swe_eval"


class _Call(Record):
    tool_call_id: str
    function_name: str
    arguments: dict[str, Any]
    raw: str | None = Field(None, validation_alias=AliasPath("extra", _OURS, "arguments"))
    folder: str | None = Field(None, validation_alias=AliasPath("extra", _OURS, "folder"))


class _Result(Record):
    source_call_id: str | None = None
    content: Content = ""
    exit_code: int | None = Field(None, validation_alias=AliasPath("extra", _OURS, "exit_code"))
    status: Literal["ran", "timed_out", "malformed", "skipped"] | None = Field(
        None, validation_alias=AliasPath("extra", _OURS, "status")
    )


class _Step(Record):
    source: str
    message: Content
    reasoning_content: Content = ""
    tool_calls: list[_Call] | None = None
    results: list[_Result] = Field([], validation_alias=AliasPath("observation", "results"))
    metrics: ApiUsage | None = None
    is_copied_context: bool | None = None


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
    steps: list[_Step]
    cost: float | None = Field(None, validation_alias=AliasPath("final_metrics", "total_cost_usd"))
    continued_trajectory_ref: str | None = None
    ours: _Ours | None = Field(None, validation_alias=AliasPath("extra", _OURS))


class _Trial(Record):
    """Harbor's result.json, in the folder above the trajectory's."""

    task_name: str = ""
    exception: str | None = Field(
        None, validation_alias=AliasPath("exception_info", "exception_type")
    )


def read_atif(data: Any, place: str, path: Path) -> Recorded:
    first = last = validated(_File, data, place)
    transcript, read = Transcript(first.ours.root if first.ours else None), {path.name}
    while True:
        for step in last.steps:
            if last is first or not step.is_copied_context:
                _add_step(transcript, step)
        following = path.parent / Path(last.continued_trajectory_ref or path).name
        if following.name in read or not following.is_file():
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


def _add_step(transcript: Transcript, step: _Step) -> None:
    results = list(step.results)

    def take(call_id: str | None) -> _Result:
        """Some agents do not say which call a result answers."""
        for wanted in (call_id, None):
            for number, result in enumerate(results):
                if result.source_call_id == wanted:
                    return results.pop(number)
        return _Result()

    if step.source != "agent":
        transcript.tell(step.message, system=step.source == "system")
    else:
        transcript.reply(step.message, step.reasoning_content, step.metrics)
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
    for result in results:
        if result.content:
            transcript.tell(result.content)


def as_atif(
    start: Start, events: Sequence[Event], model: str, patch: str | None, more: dict[str, Any]
) -> dict[str, Any]:
    steps: list[dict[str, Any]] = [
        {"source": "system", "message": start.system_prompt},
        {"source": "user", "message": start.task_prompt},
    ]
    results: list[dict[str, Any]] = []
    ids: deque[str] = deque()
    for event in events:
        if isinstance(event, Reply):
            step = _agent_step(event)
            steps.append(step)
            results, ids = [], deque(call["tool_call_id"] for call in step.get("tool_calls", ()))
            step |= {"observation": {"results": results}} if event.calls else {}
        elif isinstance(event, ToolResult):
            ours = event.model_dump(include={"status", "exit_code"}, exclude_none=True)
            answer = {"source_call_id": ids.popleft(), "content": event.output}
            results.append(answer | {"extra": {_OURS: ours}})
        elif isinstance(event, Notice):
            steps.append({"source": "user", "message": event.text})

    origin = start.origin or Origin(tool="swe-eval", version=metadata.version("swe-eval"))
    agent = {"name": origin.tool, "version": origin.version or "unknown"}
    tools = [{"type": "function", "function": tool} for tool in start.tools]
    totals = _metrics(total_usage(events), total_cost(events))
    ours = {"task_id": start.task_id, "attempt": start.attempt, "root": start.root, "patch": patch}
    if stop := stop_of(events):
        ours |= {"stop_reason": stop.reason, "stop_detail": stop.detail}
    return {
        "schema_version": VERSION,
        "session_id": f"{start.task_id}/{start.attempt}",
        "agent": agent | _present({"model_name": origin.model or model, "tool_definitions": tools}),
        "steps": [{"step_id": number, **step} for number, step in enumerate(steps, 1)],
        "final_metrics": {f"total_{name}": value for name, value in totals.items()}
        | {"total_steps": len(steps), "extra": {"model_replies": len(replies(events))}},
        "extra": {_OURS: ours | more},
    }


def _agent_step(reply: Reply) -> dict[str, Any]:
    calls = []
    for number, call in enumerate(reply.calls, 1):
        parsed = call.parsed_arguments()
        ours = {"arguments": call.arguments if parsed is None else None, "folder": call.folder}
        calls.append(
            {
                "tool_call_id": f"call_{reply.step}_{number}",  # some servers repeat theirs
                "function_name": call.name,
                "arguments": parsed or {},
                "extra": {_OURS: _present(ours)},
            }
        )
    metrics = _metrics(reply.usage, reply.cost_usd)
    optional = {"reasoning_content": reply.reasoning, "tool_calls": calls, "metrics": metrics}
    return {"source": "agent", "message": reply.text} | _present(optional)


def _metrics(usage: Usage | None, cost: float | None) -> dict[str, Any]:
    metrics: dict[str, Any] = {} if cost is None else {"cost_usd": cost}
    if usage:
        metrics["prompt_tokens"] = usage.input + usage.cache_read + usage.cache_write
        metrics |= {"completion_tokens": usage.output, "cached_tokens": usage.cache_read}
    return metrics


def _present(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value}
