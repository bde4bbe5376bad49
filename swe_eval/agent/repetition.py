"""Executing a trajectory's actions again. It needs no model, and none of the plug-ins' code."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from swe_eval.agent.handles import perform
from swe_eval.agent.tools import run_bash
from swe_eval.models.as_shell import as_commands, moved
from swe_eval.sandbox.sandbox import Shell
from swe_eval.trajectory.events import (
    CommandLimits,
    Event,
    Fork,
    Operation,
    Start,
    ToolCall,
    ToolResult,
)
from swe_eval.trajectory.queries import calls_with_results

# Durations, times, dates, addresses, temporary files, seeds, and the rules around a duration.
PASSING = re.compile(
    r"\b\d+(\.\d+)? ?(m?s|seconds)\b|\b\d\d?:\d\d(:\d\d([.,]\d+)?)?|\b\d{4}-\d\d-\d\d"
    r"|\b[A-Z][a-z]{2} +\d\d?(?= +\d\d:\d\d)|\b0x[0-9a-f]{6,}|\btmp\.?\w{8,10}\b"
    r"|(?i:seed)[:= ]+\d+|={3,}"
)


class Repeat(NamedTuple):
    result: ToolResult  # as the trajectory has it
    then: Operation
    now: Operation
    wrapped: bool = False  # `then` is in another tool's words, and may lack an exit code

    @property
    def step(self) -> int:
        return self.result.step

    @property
    def exit_code_differs(self) -> bool:
        unknown = self.wrapped and self.then.exit_code is None
        return not unknown and self.then.exit_code != self.now.exit_code

    @property
    def output_differs(self) -> bool:
        then, now = (PASSING.sub("", done.output) for done in (self.then, self.now))
        if self.wrapped:
            said = (line.strip() for line in now.splitlines()[:-1])
            return self.exit_code_differs or not all(
                line in then for line in said if "cut ...]" not in line
            )
        return self.exit_code_differs or then != now


def operations_of(call: ToolCall, result: ToolResult) -> list[Operation]:
    if result.operations is not None:
        return result.operations
    if call.command is None or result.status not in ("ran", "timed_out"):
        return []
    return [_as_operation(call.command, result)]


def repeat(
    events: Sequence[Event], shell: Shell, root: str, fallback: CommandLimits
) -> Iterator[Repeat]:
    """Each under the limits that it had; under `fallback` if the trajectory does not say."""
    start = events[0]
    assert isinstance(start, Start)
    if start.origin and start.origin.tool != "swe-eval":
        for command, result in as_commands(events)[0]:
            then = _as_operation(moved(command, start.root, root), result)
            yield Repeat(result, then, _bash_again(then, shell, fallback), wrapped=True)
        return
    starts = [(0, start), *((e.step, e.start) for e in events if isinstance(e, Fork))]
    for call, result in calls_with_results(events):
        current = next((s for step, s in reversed(starts) if step < result.step), start)
        limits = current.limits or fallback
        for then in operations_of(call, result):
            is_bash = result.operations is None
            now = _bash_again(then, shell, limits) if is_bash else perform(then, shell, limits)[1]
            yield Repeat(result, then, now)


def _as_operation(command: str, result: ToolResult) -> Operation:
    return Operation(kind="run", command=command, output=result.output, exit_code=result.exit_code)


def _bash_again(then: Operation, shell: Shell, limits: CommandLimits) -> Operation:
    done = run_bash(then.command, shell, limits)
    return then.model_copy(update={name: done[name] for name in ("output", "exit_code")})
