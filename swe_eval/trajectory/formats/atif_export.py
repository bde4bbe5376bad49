"""Writing an attempt in Harbor's Agent Trajectory Interchange Format.

It has no field for a task, a patch, an exit code or an ending, so ours go under `extra`.
"""

from collections import defaultdict, deque
from collections.abc import Sequence
from typing import Any

from swe_eval import __version__
from swe_eval.trajectory.conversations import Delegation, SubAgents
from swe_eval.trajectory.events import (
    MAIN,
    Compaction,
    Event,
    Fork,
    ImportedFrom,
    Notice,
    Reply,
    Request,
    Start,
    SubAgent,
    ToolCall,
    ToolResult,
    Usage,
)
from swe_eval.trajectory.formats.atif import OURS
from swe_eval.trajectory.log import (
    has_foreign_tools,
    replies,
    stop_of,
    text_of,
    total_cost,
    total_usage,
)
from swe_eval.trajectory.timing import working_seconds

VERSION = "ATIF-v1.8"
MAX_NESTING = 20  # a deeper sub-agent is embedded in the main trajectory

Json = dict[str, Any]


def as_atif(
    start: Start,
    events: Sequence[Event],
    model: str,
    patch: str | None,
    extra: Json,
    program: str | None = None,
) -> Json:
    """Write an attempt as an ATIF document, with `extra` among our own fields.

    Each sub-agent is embedded in its parent's trajectory, and the main one has the whole attempt's
    totals. `program` names the agent, if that is a program.
    """
    sub_agents = SubAgents(events)
    by_conversation = defaultdict[str, list[Event]](list)
    for event in events:
        by_conversation[getattr(event, "conversation", MAIN)].append(event)
    agent = _agent(start, model, program)
    writer = _StepWriter(start, by_conversation[MAIN])
    ours = {"task_id": start.task_id, "attempt": start.attempt, "root": start.root, "patch": patch}
    if stop := stop_of(events):
        ours |= {"stop_reason": stop.reason, "stop_detail": stop.detail}
    if seconds := working_seconds(events):
        ours |= {"seconds": seconds}
    tools = [{"type": "function", "function": tool} for tool in start.tools]
    main = _trajectory(agent | _without_empty({"tool_definitions": tools}), writer.steps, events)
    main |= {"session_id": f"{start.task_id}/{start.attempt}", "extra": {OURS: ours | extra}}
    written = {MAIN: (main, writer)}
    for conversation, delegation in sub_agents.by_conversation.items():
        own_events = by_conversation[conversation]
        own_writer = _StepWriter(start, own_events)
        own = _trajectory(agent, own_writer.steps, own_events)
        own["trajectory_id"] = _id_of(delegation)
        own["extra"] = {OURS: {"inherits_history": delegation.opening.inherits_history}}
        parent, parents_writer = written.get(delegation.opening.parent, written[MAIN])
        parents_writer.refer_to(delegation)
        holder = parent if delegation.depth <= MAX_NESTING else main
        holder.setdefault("subagent_trajectories", []).append(own)
        written[conversation] = own, own_writer
    return main


def _agent(start: Start, model: str, program: str | None) -> Json:
    origin = start.origin or ImportedFrom(tool="swe-eval", version=__version__)
    if start.action_format == "program" and not start.origin:
        origin = ImportedFrom(tool=program or "program", version=start.program_version)
    agent = {"name": origin.tool, "version": origin.version or "unknown"}
    return agent | _without_empty({"model_name": origin.model or model})


def _trajectory(agent: Json, steps: list[Json], events: Sequence[Event]) -> Json:
    totals = _metrics(total_usage(events), total_cost(events))
    return {
        "schema_version": VERSION,
        "agent": agent,
        "steps": steps,
        "final_metrics": {f"total_{name}": value for name, value in totals.items()}
        | {"total_steps": len(steps), "extra": {"model_replies": len(replies(events))}},
    }


def _id_of(delegation: Delegation) -> str:
    return f"sub-agent-{delegation.number}"


class _StepWriter:
    """Turns the events of one conversation into ATIF's steps.

    An agent's class has its own prompts, and its calls are those that it made of the replies.
    """

    def __init__(self, start: Start, events: Sequence[Event]) -> None:
        self.steps: list[Json] = []
        self._has_agent_class = start.action_format == "agent"
        self._has_foreign_tools = has_foreign_tools([start])
        self._prompts = _prompt_steps(start.system_prompt, start.task_prompt)
        self._ids = deque[str]()  # of the calls that await their results
        self._current: Json = {}
        self._by_step: dict[int, Json] = {}  # by our number
        for event in events:
            self.steps += self._steps_for(event)
        for number, step in enumerate(self.steps, 1):
            step["step_id"] = number

    def refer_to(self, delegation: Delegation) -> None:
        """Point at a sub-agent from the result of its call, or else from the step before it."""
        reference = {"trajectory_id": _id_of(delegation)}
        call = delegation.call
        if call and call.step in self._by_step:
            step = self._by_step[call.step]
            call_id = step["tool_calls"][call.position]["tool_call_id"]
        else:
            earlier = (number for number in self._by_step if number <= delegation.opening.step)
            step, call_id = self._by_step.get(max(earlier, default=0), self.steps[-1]), None
        results = step.setdefault("observation", {"results": []})["results"]
        result = next((each for each in results if each["source_call_id"] == call_id), None)
        if result is None:
            results.append(result := {"source_call_id": call_id})
        result.setdefault("subagent_trajectory_ref", []).append(reference)

    def _steps_for(self, event: Event) -> list[Json]:
        match event:
            case Start() if not self._has_agent_class:
                return [dict(step) for step in self._prompts]
            case SubAgent():
                return _prompt_steps(event.system_prompt, event.prompt)
            case Reply():
                self._current = self._by_step[event.step] = _agent_step(event)
                if not self._has_agent_class:
                    self._ids = deque(
                        _add_call(self._current, call, event.step) for call in event.calls
                    )
                return [self._current]
            case ToolResult():
                return self._add_result(event)
            case Notice():
                return [{"source": "user", "message": event.text}]
            case Request():
                told = (m for m in event.messages if m["role"] in ("system", "user"))
                return [
                    {"source": message["role"], "message": text_of(message)} for message in told
                ]
            case Compaction():
                ours = event.model_dump(exclude={"reply", "summary", "conversation"})
                text = f"The output of steps 1 to {event.through} was dropped."
                if self._has_foreign_tools:
                    text = "Earlier steps were taken out of the history."
                return [
                    {"source": "system", "message": event.summary or text, "extra": {OURS: ours}}
                ]
            case Fork():
                prompts = _prompt_steps(event.start.system_prompt, event.start.task_prompt)
                is_new = not self._has_agent_class and prompts != self._prompts
                hints = [{"source": "user", "message": event.hint}] if event.hint else []
                return [*(prompts if is_new else []), *hints]
        return []

    def _add_result(self, result: ToolResult) -> list[Json]:
        """Add a result to the last reply. A class's call before any reply gets its own step."""
        new = []
        if not self._current:
            self._current = {"source": "agent", "message": "", "llm_call_count": 0}
            new.append(self._current)
        if result.call:
            self._ids.appendleft(_add_call(self._current, result.call, result.step))
        if self._ids:
            ours = result.model_dump(include={"status", "exit_code"}, exclude_none=True)
            answer = {"source_call_id": self._ids.popleft(), "content": result.output}
            self._current["observation"]["results"].append(answer | {"extra": {OURS: ours}})
        return new


def _prompt_steps(system: str, user: str) -> list[Json]:
    prompts = {"system": system, "user": user}
    return [{"source": source, "message": text} for source, text in prompts.items()]


def _agent_step(reply: Reply) -> Json:
    optional = {
        "reasoning_content": reply.reasoning,
        "metrics": _metrics(reply.usage, reply.cost_usd),
    }
    return {"source": "agent", "message": reply.text} | _without_empty(optional)


def _add_call(step: Json, call: ToolCall, number: int) -> str:
    """Add a call to an ATIF step, and give its id."""
    calls = step.setdefault("tool_calls", [])
    parsed = call.parsed_arguments()
    step.setdefault("observation", {"results": []})
    ours = {"arguments": call.arguments if parsed is None else None, "folder": call.folder}
    call_id = f"call_{number}_{len(calls) + 1}"  # some servers repeat theirs
    named = {"tool_call_id": call_id, "function_name": call.name, "arguments": parsed or {}}
    calls.append(named | {"extra": {OURS: _without_empty(ours)}})
    return call_id


def _metrics(usage: Usage | None, cost: float | None) -> Json:
    metrics: Json = {} if cost is None else {"cost_usd": cost}
    if usage:
        metrics["prompt_tokens"] = usage.prompt
        metrics |= {"completion_tokens": usage.output, "cached_tokens": usage.cache_read}
    return metrics


def _without_empty(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if value}
