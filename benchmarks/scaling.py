"""What ten times the attempts, or ten times the steps, do to CPU time, memory and disk.

CPU time is that of swe-eval and its children, such as git, and not the engine's or the endpoint's.
"""

import resource
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import swe_eval
from benchmarks import project
from benchmarks.endpoint import LITELLM_MODEL, MODEL, scripted_endpoint
from benchmarks.processes import in_new_process, peak_megabytes
from benchmarks.results import Row, require
from benchmarks.runs import require_resolved
from benchmarks.workspace import Workspace

FLAT = 1.5  # leaves room for noise, where growth in step with the size would give 10
FLAT_STEP = 1.2
SHORTEST = 2  # steps: the fix, and submitting it
LIVE_MODELS = {"direct": MODEL, "litellm": LITELLM_MODEL}


class Cost(NamedTuple):
    cpu_ms: float
    between_replies_ms: float  # from the first reply to the last, if there is one attempt
    disk_bytes: int
    peak_mb: int


def measure(space: Workspace, options: Namespace) -> list[Row]:
    tasks, steps, rounds = space.tasks(), options.steps, options.rounds
    costs = partial(in_new_process, _costs, space, tasks)
    fewer = max(rounds // 2, 1)
    # A replayed step is so cheap that it takes more of them to rise above the noise.
    return [
        *_more_attempts(costs, "replay", options.attempts, 3 * steps),
        *_more_steps(costs, "replay", 3 * steps, fewer, FLAT),
        *_more_attempts(costs, "direct", options.attempts, steps),
        *_more_steps(costs, "direct", steps, rounds, FLAT_STEP),
        # litellm goes over the whole history at each step, which is not ours to change.
        *_more_steps(costs, "litellm", steps, fewer, None),
    ]


def _more_attempts(
    costs: Callable[..., list[Cost]], via: str, attempts: int, steps: int
) -> Iterator[Row]:
    [base], [wide] = (costs(via, count, [steps]) for count in (attempts, 10 * attempts))
    taken = attempts * steps
    name = f"{via}, {attempts} to {10 * attempts} attempts"
    yield _growth(f"{name}: CPU a step", base.cpu_ms / taken, wide.cpu_ms / taken / 10, "ms")
    yield _growth(
        f"{name}: disk a step", base.disk_bytes / taken, wide.disk_bytes / taken / 10, "B"
    )
    yield _growth(f"{name}: peak memory", base.peak_mb, wide.peak_mb, "MB")


def _more_steps(
    costs: Callable[..., list[Cost]], via: str, steps: int, rounds: int, at_most: float | None
) -> Iterator[Row]:
    """In each round, one attempt runs at each of three lengths. Figures are medians of rounds."""
    runs = costs(via, 1, [SHORTEST, steps, 10 * steps] * rounds)
    by_length = {steps: runs[1::3], 10 * steps: runs[2::3]}
    cpu, disk, working = [], [], []
    for length, own in by_length.items():
        # An attempt's fixed cost is taken off, or spreading it over more steps would hide growth.
        pairs, added = list(zip(own, runs[::3], strict=True)), length - SHORTEST
        cpu.append(median(run.cpu_ms - fixed.cpu_ms for run, fixed in pairs) / added)
        disk.append(median(run.disk_bytes - fixed.disk_bytes for run, fixed in pairs) / added)
        working.append(median(run.between_replies_ms for run in own) / (length - 1))
    require(min(cpu) > 0, "The steps cost less than the noise. Raise --steps or --rounds.")
    name = f"{via}, {steps} to {10 * steps} steps"
    yield _growth(f"{name}: CPU a step", cpu[0], cpu[1], "ms", at_most)
    # This leaves out the analysis, whose cost for each step would hide some of the agent's growth.
    yield _growth(f"{name}: the agent's part", working[0], working[1], "ms", at_most)
    yield _growth(f"{name}: disk a step", disk[0], disk[1], "B")
    # A peak never falls, so only the first round has one for the shorter attempt.
    yield _growth(f"{name}: peak memory", runs[1].peak_mb, runs[2].peak_mb, "MB")


def _growth(what: str, small: float, large: float, unit: str, at_most: float | None = FLAT) -> Row:
    return Row(what, large / small, "x", f"{small:.4g} to {large:.4g} {unit}", at_most)


class _ReplyClock(swe_eval.Observer):
    """Notes the CPU time at each reply."""

    def __init__(self) -> None:
        self.times: list[float] = []

    def on_event(self, task_id: str, attempt: int, event: Any) -> None:
        if event.type == "reply":
            self.times.append(_cpu_ms())


def _costs(
    space: Workspace, tasks: Path, via: str, attempts: int, lengths: Sequence[int]
) -> list[Cost]:
    _cost(space, tasks, via, 1, SHORTEST)  # pays for the imports
    return [_cost(space, tasks, via, attempts, steps) for steps in lengths]


def _cost(space: Workspace, tasks: Path, via: str, attempts: int, steps: int) -> Cost:
    loaded, clock = swe_eval.load_tasks(tasks), _ReplyClock()
    run = partial(swe_eval.run, loaded, workers=2, overrides={"limits.steps": steps})
    with _model(space, via, attempts, steps) as model:
        start = _cpu_ms()
        output = run(output=space.new_folder(), attempts=attempts, observer=clock, **model)
        cpu, peak = _cpu_ms() - start, peak_megabytes()
    require_resolved(output, attempts)
    taken = {result.steps for result in swe_eval.read_report(output).attempts}
    require(taken == {steps}, f"Attempts took {taken} steps, not {steps}.")
    require(len(clock.times) == steps, f"{len(clock.times)} replies were timed, not {steps}.")
    disk = sum(path.stat().st_size for path in output.rglob("*") if path.is_file())
    return Cost(cpu, clock.times[-1] - clock.times[0], disk, peak)


@contextmanager
def _model(space: Workspace, via: str, attempts: int, steps: int) -> Iterator[dict[str, Any]]:
    if via == "replay":
        path = space.new_folder() / "agent.yaml"
        yield {"model": project.write_script(path, project.commands(steps))}
    else:
        with scripted_endpoint(steps) as endpoint:
            yield {"model": LIVE_MODELS[via], "api_base": endpoint.url}
            endpoint.require_served(attempts)


def _cpu_ms() -> float:
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return 1000 * sum(usage.ru_utime + usage.ru_stime for usage in usages)
