"""`run --fork`: attempts that begin with the first steps of another run's."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from swe_eval.agents.scaffold import Scaffold
from swe_eval.agents.supervisor import AgentState
from swe_eval.errors import InputError
from swe_eval.runner.reopen import require_same_base, require_unchanged
from swe_eval.store.records import ForkedFrom, TaskRecord
from swe_eval.store.run_folder import RunFolder
from swe_eval.tasks.task import Task
from swe_eval.trajectory.events import (
    Compaction,
    Event,
    ExtraRequest,
    Fork,
    Reply,
    Request,
    Restored,
    Start,
    Stop,
    ToolResult,
)
from swe_eval.trajectory.log import calls_with_results, fork_of, replies, start_of, stop_of

log = logging.getLogger(__name__)

_OWN_ENDINGS = ("submitted", "gave_up", "format_errors")  # which a class would come to again


def inherited(
    source: RunFolder, given: dict[str, Any], overrides: Mapping[str, Any]
) -> dict[str, Any]:
    """The options of `run` that were left out, as the source had them."""
    config, rerun = source.config(), f"swe-eval run TASKS -m replay:{source.path}"
    if config.command != "run":
        raise InputError(f"--fork {source.path}: is not a run of an agent here. Make one: {rerun}")
    options = config.model_dump(include={"platform", "time_multiplier"})
    if not given["sandbox"] or given["sandbox"] == config.sandbox:
        options |= {"sandbox": config.sandbox, "image": config.image}
    # A run may be someone else's, so it chooses neither code to import nor an address for a key.
    stored = config.scaffold or {}
    key = "agent" if stored.get("agent") else "tools"
    if ":" in str(stored.get(key)) and not (given["scaffold"] or key in overrides):
        value = stored[key] if key == "agent" else f"[{', '.join(stored[key])}]"
        raise InputError(
            f"--fork: the scaffold has plug-ins. Name it again with -s, or add -c '{key}={value}'"
        )
    if given["model"] in (None, config.profile or config.model):
        if config.api_base and not (config.profile or given["api_base"]):
            raise InputError(f"--fork: name the address again, as in --api-base {config.api_base}")
        price = ",".join(str(rate) for _, rate in config.price) if config.price else None
        options |= {"model": config.profile or config.model, "price": price}
        options |= {"max_context": config.context_window}
    if given["show_tests"] not in ("none", config.show_tests):
        raise InputError("--show-tests: a fork has the tests that its first steps had. Remove it.")
    options = {name: value for name, value in options.items() if given.get(name) is None}
    return options | config.model_dump(include={"show_tests", "forbid_test_use", "seed"})


class Forks:
    def __init__(self, origin: ForkedFrom, model: str, any_base: bool) -> None:
        self._origin, self._any_base = origin, any_base
        self._source = RunFolder.open(origin.run)
        self._config, self._records = self._source.config(), self._source.tasks()
        self._same_model = model == self._config.model

    def among(self, tasks: Sequence[Task], scaffold: Scaffold) -> list[Task]:
        """Those that can be forked. Raises InputError if none can."""
        problems = {task.id: self._problem(task.id, scaffold) for task in tasks}
        lines = [f"{task_id}: {problem}" for task_id, problem in problems.items() if problem]
        if len(lines) == len(tasks):
            raise InputError("\n".join(f"--fork: {line}" for line in lines[:5]))
        if lines:
            log.warning(
                "The fork leaves out %d of %d, such as %s", len(lines), len(tasks), lines[0]
            )
        return [task for task in tasks if not problems[task.id]]

    def require_unchanged(self, record: TaskRecord) -> None:
        require_unchanged(self._source, self._records[record.id], record)

    def beginning(self, start: Start, base: str) -> list[Event]:
        if not self._any_base:
            require_same_base(self._records[start.task_id], base)
        first, *later = events = self._events(start.task_id)
        assert isinstance(first, Start)
        at = self._last_open_step(events) if self._origin.at is None else self._origin.at
        kept = [event for event in later if _is_kept(event, at)]
        if not self._same_model or start.action_format != _format_of([first, *kept]):
            kept = list(_for_any_model(kept))
        limits = first.limits or self._config.command_limits()
        first = first.model_copy(update={"attempt": start.attempt, "limits": limits})
        return [first, *kept, Fork(step=at, start=start, hint=self._origin.hint)]

    def _events(self, task_id: str) -> list[Event]:
        return self._source.attempt(task_id, self._origin.attempt).events()

    def _last_open_step(self, events: Sequence[Event]) -> int:
        ran = (pair for pair in calls_with_results(events) if pair[1].status == "ran")
        submitted = next((result.step for call, result in ran if call.name == "submit"), None)
        stop = stop_of(events)
        if _format_of(events) == "agent" and stop and stop.reason in _OWN_ENDINGS:
            submitted = max(stop.step, 1)
        return submitted - 1 if submitted else len(replies(events))

    def _problem(self, task_id: str, scaffold: Scaffold) -> str | None:
        if task_id not in self._records or not (start := start_of(events := self._events(task_id))):
            return f"{self._source.path} has no attempt {self._origin.attempt} at it."
        if (start.action_format == "agent") != bool(scaffold.agent):
            return "an agent's class and the built-in loop cannot go on from each other's steps."
        at, last = self._origin.at, self._last_open_step(events)
        if at is not None and at > last:
            return f"its last step that can be gone on from is {last}. Lower --at."
        at, state, limits = last if at is None else at, AgentState(start), scaffold.limits
        for event in events:
            if _is_kept(event, at):
                state.add(event)
        for used, limit, option in (
            (at, limits.steps, "--max-steps"),
            (state.cost, limits.cost_usd, "--cost-limit"),
            (state.seconds, limits.attempt_seconds, "-c limits.attempt_seconds"),
        ):
            if limit and used >= limit:
                return f"its first {at} steps count, and leave none of the limit. Raise {option}."
        return None


def _format_of(events: Sequence[Event]) -> str:
    start = fork.start if (fork := fork_of(events)) else start_of(events)
    return start.action_format if start else "tools"


def _is_kept(event: Event, at: int) -> bool:
    if isinstance(event, Start | Stop | Restored | ExtraRequest):
        return False
    # These are in preparation of the next step, which is now another's to prepare.
    return event.step < at if isinstance(event, Compaction | Request | Fork) else event.step <= at


def _for_any_model(events: Sequence[Event]) -> Iterator[Event]:
    """One provider refuses another's signed reasoning, and some its ids of calls."""
    ids = iter(list[str]())
    for event in events:
        if isinstance(event, Reply):
            named = {f"c{event.step:05}{n:03}": call for n, call in enumerate(event.calls)}
            calls = [call.model_copy(update={"id": id}) for id, call in named.items()]
            event, ids = event.model_copy(update={"raw": None, "calls": calls}), iter(named)
        elif isinstance(event, ToolResult) and not event.call:
            event = event.model_copy(update={"call_id": next(ids)})
        yield event
