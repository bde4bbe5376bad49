"""`run --fork`: attempts that begin with the first steps of another run's."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from swe_eval.agents.scaffold import Scaffold
from swe_eval.agents.supervisor import AgentState
from swe_eval.errors import InputError
from swe_eval.options import BatchOptions, ForkOptions, ModelOptions, RunOptions, SandboxConfig
from swe_eval.runner.reopen import inherit_sandboxes, require_same_base, require_unchanged
from swe_eval.store.records import ForkedFrom, RunConfig, TaskRecord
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
from swe_eval.util.option_names import is_command_line, option

log = logging.getLogger(__name__)

_OWN_ENDINGS = ("submitted", "gave_up", "format_errors")  # which a class would come to again


def open_forked_run(path: Path) -> RunFolder:
    """Open the run that is forked. Raises InputError unless an agent made it here."""
    source = RunFolder.open(path)
    if source.config().command != "run":
        raise InputError(
            f"{option('fork', str(source.path))}: is not a run of an agent here. "
            f"Make one: swe-eval run TASKS -m replay:{source.path}"
        )
    if (source.config().scaffold or {}).get("program"):
        raise InputError(
            f"{option('fork', str(source.path))}: its agent is a program, whose state ended with "
            "its process, so no agent can go on from its steps. To look at the files of a step, "
            "use 'swe-eval replay --shell'."
        )
    return source


def inherit_options(
    earlier: RunConfig,
    overrides: Mapping[str, Any],
    options: RunOptions,
    sandboxes: SandboxConfig,
    batch: BatchOptions,
) -> tuple[RunOptions, SandboxConfig, BatchOptions]:
    """Fill in the options that were left out, as the forked run had them."""
    # A run may be someone else's, so it chooses neither code to import nor an address for a key.
    _require_plugins_named_again(earlier, options, overrides)
    options = replace(options, model=options.model or [earlier.profile or earlier.model])
    if options.show_tests not in ("none", earlier.show_tests):
        raise InputError(
            f"{option('show_tests')}: a fork has the tests that its first steps had. Remove it."
        )
    return (
        replace(options, show_tests=earlier.show_tests, forbid_test_use=earlier.forbid_test_use),
        inherit_sandboxes(earlier, sandboxes),
        replace(batch, seed=earlier.seed),
    )


def inherit_for_same_model(
    earlier: RunConfig, access: ModelOptions, max_context: int | None
) -> tuple[ModelOptions, int | None]:
    """Fill in the price and the window, which hold only for the forked run's own model."""
    if earlier.api_base and not (earlier.profile or access.api_base):
        address = option("api_base", earlier.api_base)
        raise InputError(f"{option('fork')}: name the address again, as in {address}")
    if earlier.price and not access.price:
        access = replace(access, price=",".join(str(rate) for _, rate in earlier.price))
    return access, max_context or earlier.context_window


def _require_plugins_named_again(
    earlier: RunConfig, options: RunOptions, overrides: Mapping[str, Any]
) -> None:
    stored = earlier.scaffold or {}
    key = "agent" if stored.get("agent") else "tools"
    if ":" not in str(stored.get(key)) or options.scaffold or key in overrides:
        return
    if is_command_line():
        value = stored[key] if key == "agent" else f"[{', '.join(stored[key])}]"
        override = option("overrides", f"'{key}={value}'")
    else:
        override = option("overrides", {key: stored[key]})
    raise InputError(
        f"{option('fork')}: the scaffold has plug-ins. Name it again with {option('scaffold')}, "
        f"or add {override}"
    )


def describe_origin(source: RunFolder, fork: ForkOptions) -> ForkedFrom:
    """Make the record that a fork keeps of where it came from."""
    before = source.config().fork
    return ForkedFrom(
        run=str(source.path.resolve()),
        attempt=fork.attempt or 1,
        at=fork.at,
        hint=fork.hint,
        follows_a_hint=bool(before and (before.hint or before.follows_a_hint)),
    )


class Forks:
    """Gives each new attempt the first steps of the forked run's attempt at the same task."""

    def __init__(self, origin: ForkedFrom, model: str, any_base: bool) -> None:
        self._origin, self._any_base = origin, any_base
        self._source = RunFolder.open(origin.run)
        self._config, self._records = self._source.config(), self._source.tasks()
        self._same_model = model == self._config.model

    def among(self, tasks: Sequence[Task], scaffold: Scaffold) -> list[Task]:
        """Give the tasks that can be forked. Raises InputError if none can."""
        problems = {task.id: self._problem(task.id, scaffold) for task in tasks}
        lines = [f"{task_id}: {problem}" for task_id, problem in problems.items() if problem]
        if len(lines) == len(tasks):
            raise InputError("\n".join(f"{option('fork')}: {line}" for line in lines[:5]))
        if lines:
            log.warning(
                "The fork leaves out %d of %d, such as %s", len(lines), len(tasks), lines[0]
            )
        return [task for task in tasks if not problems[task.id]]

    def require_unchanged(self, record: TaskRecord) -> None:
        require_unchanged(self._source, self._records[record.id], record)

    def beginning(self, start: Start, base: str) -> list[Event]:
        """Give the events that a forked attempt begins with."""
        if not self._any_base:
            require_same_base(self._records[start.task_id], base)
        events = self._events(start.task_id)
        first, *later = events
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
        """Find the last step after which the agent was still at work."""
        ran = (pair for pair in calls_with_results(events) if pair[1].status == "ran")
        submitted = next((result.step for call, result in ran if call.name == "submit"), None)
        stop = stop_of(events)
        if _format_of(events) == "agent" and stop and stop.reason in _OWN_ENDINGS:
            submitted = max(stop.step, 1)
        return submitted - 1 if submitted else len(replies(events))

    def _problem(self, task_id: str, scaffold: Scaffold) -> str | None:
        """Say why a task cannot be forked, if it cannot."""
        events = self._events(task_id) if task_id in self._records else []
        if not (start := start_of(events)):
            return f"{self._source.path} has no attempt {self._origin.attempt} at it."
        if (start.action_format == "agent") != bool(scaffold.agent):
            return "an agent's class and the built-in loop cannot go on from each other's steps."
        at, last = self._origin.at, self._last_open_step(events)
        if at is not None and at > last:
            return f"its last step that can be gone on from is {last}. Lower {option('at')}."
        if at is None:
            at = last
        state, limits = AgentState(start), scaffold.limits
        for event in events:
            if _is_kept(event, at):
                state.add(event)
        for used, limit, key, flag in (
            (at, limits.steps, "limits.steps", "max_steps"),
            (state.cost, limits.cost_usd, "limits.cost_usd", "cost_limit"),
            (state.seconds, limits.attempt_seconds, "limits.attempt_seconds", None),
        ):
            if limit and used >= limit:
                name = f"{key!r} in {option('overrides')}"
                if is_command_line():
                    name = option(flag) if flag else option("overrides", key)
                return f"its first {at} steps count, and leave none of the limit. Raise {name}."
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
    """Drop signed reasoning and renumber the calls, since another provider may refuse either."""
    ids = iter(list[str]())
    for event in events:
        if isinstance(event, Reply):
            named = {f"c{event.step:05}{n:03}": call for n, call in enumerate(event.calls)}
            calls = [call.model_copy(update={"id": id}) for id, call in named.items()]
            event, ids = event.model_copy(update={"raw": None, "calls": calls}), iter(named)
        elif isinstance(event, ToolResult) and not event.call:
            event = event.model_copy(update={"call_id": next(ids)})
        yield event
