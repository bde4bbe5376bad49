"""The parts of an ATIF document that we read, and the order of its conversations' steps."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice, takewhile
from pathlib import Path
from typing import Any, Literal

from pydantic import AliasChoices, AliasPath, Field

from swe_eval.trajectory.effects import STARTS_A_SUB_AGENT
from swe_eval.trajectory.events import StopReason
from swe_eval.trajectory.formats.log_files import merge_by_time
from swe_eval.trajectory.formats.transcript import ApiUsage, Content, Integer
from swe_eval.util.files import Many, Record, read_json, validate_fields

OURS = "swe_eval"  # our key under `extra`
REMEDY = "Use a whole copy."
_MAX_COMPARED = 20  # sub-agents, among which a call's is looked for
_MAX_DEPTH = 50  # of sub-agents that are followed through references


class AtifCall(Record):
    """A call to a tool."""

    tool_call_id: str
    function_name: str
    arguments: dict[str, Any]
    raw: str | None = Field(None, validation_alias=AliasPath("extra", OURS, "arguments"))
    folder: str | None = Field(None, validation_alias=AliasPath("extra", OURS, "folder"))


class _Reference(Record):
    trajectory_id: str | None = None
    trajectory_path: str | None = None


class ObservationResult(Record):
    """What came of a call, or anything else that followed a step."""

    source_call_id: str | None = None
    content: Content = ""
    exit_code: Integer | None = Field(None, validation_alias=AliasPath("extra", OURS, "exit_code"))
    status: Literal["ran", "timed_out", "malformed", "skipped"] | None = Field(
        None, validation_alias=AliasPath("extra", OURS, "status")
    )
    sub_agents: Many[_Reference] | None = Field(None, validation_alias="subagent_trajectory_ref")
    extra: Any = None


class AtifStep(Record):
    """A message to the model, or a reply with its calls and their results."""

    source: Literal["system", "user", "agent"]
    message: Content
    reasoning_content: Content = ""
    tool_calls: Many[AtifCall] | None = None
    results: Many[ObservationResult] = Field(
        [], validation_alias=AliasPath("observation", "results")
    )
    metrics: ApiUsage | None = None
    is_copied_context: bool | None = None
    folder: Any = Field(None, validation_alias=AliasPath("extra", "cwd"))  # of Claude Code's shell
    timestamp: str | None = None
    # Claude Code's sub-agents have their steps among the main agent's.
    is_sidechain: bool | None = Field(None, validation_alias=AliasPath("extra", "is_sidechain"))
    agent_id: str | None = Field(None, validation_alias=AliasPath("extra", "agent_id"))
    our_type: Any = Field(None, validation_alias=AliasPath("extra", OURS, "type"))
    extra: Any = None


class _OurExtra(Record):
    task_id: str = ""
    root: str | None = None
    inherits_history: bool = False  # of a sub-agent
    stop_reason: StopReason | None = None
    stop_detail: str = ""
    seconds: float | None = None
    patch: str | None = None


class AtifFile(Record):
    """A trajectory, which may be embedded in its parent's."""

    trajectory_id: str | None = None
    tool: str = Field(validation_alias=AliasPath("agent", "name"))
    version: str | None = Field(None, validation_alias=AliasPath("agent", "version"))
    model: str | None = Field(None, validation_alias=AliasPath("agent", "model_name"))
    folder: Any = Field(
        None,
        validation_alias=AliasChoices(
            AliasPath("agent", "extra", "cwd"), AliasPath("agent", "extra", "cwds", 0)
        ),
    )
    steps: Many[AtifStep]
    cost: float | None = Field(None, validation_alias=AliasPath("final_metrics", "total_cost_usd"))
    continued_trajectory_ref: str | None = None
    subagent_trajectories: "Many[AtifFile] | None" = None
    ours: _OurExtra | None = Field(None, validation_alias=AliasPath("extra", OURS))


@dataclass(eq=False)
class Thread:
    """The main agent's conversation, or a sub-agent's."""

    name: str = ""
    parent: "Thread | None" = None
    inherits_history: bool = False


ThreadStep = tuple[Thread, AtifStep]


def read_beside(path: Path, reference: str, read: set[str]) -> AtifFile | None:
    """Read a file that the one at `path` refers to, unless it is missing or among those `read`."""
    other = path.parent / Path(reference).name
    # Path.is_file raises on a name that is too long.
    if other.name in read or not os.path.isfile(other):  # noqa: PTH113
        return None
    read.add(other.name)
    return validate_fields(AtifFile, read_json(other, REMEDY), other)


def steps_in_order(parts: list[AtifFile], path: Path) -> list[ThreadStep]:
    """List the steps of a trajectory's parts and of its sub-agents, each with its conversation.

    They go by their times if they all have one. Otherwise a sub-agent's follow its parent's call.
    """
    own = [s for part in parts for s in part.steps if part is parts[0] or not s.is_copied_context]
    embedded = [child for part in parts for child in part.subagent_trajectories or ()]
    walk = _Walk(path, {path.name})
    steps = list(walk.steps_of(Thread(), own, embedded, depth=0))
    if not all(step.timestamp for _, step in steps):
        return steps
    by_thread: dict[Thread, list[tuple[str, ThreadStep]]] = {}
    for thread, step in steps:
        by_thread.setdefault(thread, []).append((step.timestamp or "", (thread, step)))
    return list(merge_by_time(by_thread.values()))


@dataclass
class _Walk:
    """Goes through a trajectory, and into each sub-agent where it is referred to."""

    path: Path
    files_read: set[str]
    names: set[str] = field(default_factory=set)

    def steps_of(
        self, thread: Thread, steps: list[AtifStep], embedded: list[AtifFile], depth: int
    ) -> Iterator[ThreadStep]:
        unplaced = dict(enumerate(embedded))
        numbers = {child.trajectory_id: number for number, child in unplaced.items()}
        sidechains: dict[str | None, Thread] = {}
        for step in steps:
            yield self._thread_of(step, thread, sidechains), step
            calls = {call.tool_call_id: call for call in step.tool_calls or ()}
            for result in step.results if depth < _MAX_DEPTH else ():
                call = calls.get(result.source_call_id or "")
                for reference in result.sub_agents or ():
                    child = unplaced.pop(numbers.get(reference.trajectory_id, -1), None)
                    # Terminus refers to files from a step of its own, for a summary that it made.
                    if not child and call and reference.trajectory_path:
                        child = read_beside(self.path, reference.trajectory_path, self.files_read)
                    if child:
                        yield from self._steps_of_child(child, thread, call, depth)
            if unplaced and not any(result.sub_agents for result in step.results):
                for call in calls.values():
                    if (number := _asked_by(call, unplaced)) is not None:
                        yield from self._steps_of_child(unplaced.pop(number), thread, call, depth)
        for child in unplaced.values():
            yield from self._steps_of_child(child, thread, None, depth)

    def _steps_of_child(
        self, child: AtifFile, parent: Thread, call: AtifCall | None, depth: int
    ) -> Iterator[ThreadStep]:
        steps = [step for step in child.steps if not step.is_copied_context]
        inherits = len(steps) < len(child.steps) or bool(call and _forks(call))
        thread = self._new_thread(child.trajectory_id, parent)
        thread.inherits_history = child.ours.inherits_history if child.ours else inherits
        return self.steps_of(thread, steps, child.subagent_trajectories or [], depth + 1)

    def _thread_of(self, step: AtifStep, own: Thread, others: dict[str | None, Thread]) -> Thread:
        """Older converters do not say whose step it is, so there each prompt starts a sub-agent."""
        if not step.is_sidechain:
            return own
        if step.agent_id not in others or (not step.agent_id and step.source == "user"):
            others[step.agent_id] = self._new_thread(step.agent_id, own)
        return others[step.agent_id]

    def _new_thread(self, name: str | None, parent: Thread) -> Thread:
        while not name or name in self.names:
            name = f"{name or 'sub-agent'}-{len(self.names) + 1}"
        self.names.add(name)
        return Thread(name, parent)


def _forks(call: AtifCall) -> bool:
    """Tell whether Codex gives a sub-agent its parent's history. A named one gets it unasked."""
    if call.function_name != "spawn_agent":
        return False
    if "task_name" in call.arguments:
        return call.arguments.get("fork_turns") != "none"
    return call.arguments.get("fork_context") is True


def _asked_by(call: AtifCall, children: dict[int, AtifFile]) -> int | None:
    """Find the sub-agent to which nothing refers, by a prompt that has the call's words."""
    request = call.arguments.get("prompt") or call.arguments.get("message")
    if call.function_name.lower() not in STARTS_A_SUB_AGENT or not isinstance(request, str):
        return None
    for number, child in islice(children.items(), _MAX_COMPARED):
        prompts = takewhile(lambda step: step.source != "agent", child.steps)
        if any(request.strip() in step.message for step in prompts):
            return number
    return None
