"""Our trajectories in Harbor's Agent Trajectory Interchange Format."""

from collections import deque
from collections.abc import Sequence
from typing import Any

from swe_eval import __version__
from swe_eval.trajectory.events import (
    Compaction,
    Event,
    Fork,
    Notice,
    Origin,
    Reply,
    Request,
    Start,
    ToolCall,
    ToolResult,
    Usage,
)
from swe_eval.trajectory.formats.atif import OURS
from swe_eval.trajectory.queries import replies, stop_of, text_of, total_cost, total_usage

VERSION = "ATIF-v1.8"


def as_atif(
    start: Start, events: Sequence[Event], model: str, patch: str | None, more: dict[str, Any]
) -> dict[str, Any]:
    steps = _steps(start, events)
    origin = start.origin or Origin(tool="swe-eval", version=__version__)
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
        "extra": {OURS: ours | more},
    }


def _steps(start: Start, events: Sequence[Event]) -> list[dict[str, Any]]:
    """An agent's class has its own prompts, and its calls are those that it made of the replies."""
    hosted, ids = start.action_format == "agent", deque[str]()
    steps = [] if hosted else _prompts(start)
    current: dict[str, Any] = {}
    for event in events:
        match event:
            case Reply():
                steps.append(current := _agent_step(event))
                ids = deque(_add_call(current, c, event.step) for c in event.calls if not hosted)
            case ToolResult():
                if not current:
                    steps.append(current := {"source": "agent", "message": "", "llm_call_count": 0})
                call_id = (
                    _add_call(current, event.call, event.step) if event.call else ids.popleft()
                )
                ours = event.model_dump(include={"status", "exit_code"}, exclude_none=True)
                answer = {"source_call_id": call_id, "content": event.output, "extra": {OURS: ours}}
                current["observation"]["results"].append(answer)
            case Notice():
                steps.append({"source": "user", "message": event.text})
            case Request():
                told = (m for m in event.messages if m["role"] in ("system", "user"))
                steps += [
                    {"source": message["role"], "message": text_of(message)} for message in told
                ]
            case Compaction():
                ours = event.model_dump(exclude={"reply", "summary"})
                text = event.summary or f"The output of steps 1 to {event.through} was dropped."
                steps.append({"source": "system", "message": text, "extra": {OURS: ours}})
            case Fork():
                steps += (
                    [] if hosted or _prompts(event.start) == steps[:2] else _prompts(event.start)
                )
                steps += [{"source": "user", "message": event.hint}] if event.hint else []
    return steps


def _prompts(start: Start) -> list[dict[str, Any]]:
    prompts = {"system": start.system_prompt, "user": start.task_prompt}
    return [{"source": source, "message": text} for source, text in prompts.items()]


def _agent_step(reply: Reply) -> dict[str, Any]:
    optional = {
        "reasoning_content": reply.reasoning,
        "metrics": _metrics(reply.usage, reply.cost_usd),
    }
    return {"source": "agent", "message": reply.text} | _present(optional)


def _add_call(step: dict[str, Any], call: ToolCall, number: int) -> str:
    calls, parsed = step.setdefault("tool_calls", []), call.parsed_arguments()
    step.setdefault("observation", {"results": []})
    ours = {"arguments": call.arguments if parsed is None else None, "folder": call.folder}
    call_id = f"call_{number}_{len(calls) + 1}"  # some servers repeat theirs
    named = {"tool_call_id": call_id, "function_name": call.name, "arguments": parsed or {}}
    calls.append(named | {"extra": {OURS: _present(ours)}})
    return call_id


def _metrics(usage: Usage | None, cost: float | None) -> dict[str, Any]:
    metrics: dict[str, Any] = {} if cost is None else {"cost_usd": cost}
    if usage:
        metrics["prompt_tokens"] = usage.prompt
        metrics |= {"completion_tokens": usage.output, "cached_tokens": usage.cache_read}
    return metrics


def _present(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value}
