"""What ten times the attempts, or ten times the steps, do to CPU time, memory and disk."""

import resource
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import swe_eval
from benchmarks import project
from benchmarks.endpoint import MODEL, scripted_endpoint
from benchmarks.processes import in_new_process, peak_megabytes
from benchmarks.results import Row, require
from benchmarks.runs import require_resolved
from benchmarks.workspace import Workspace

FLAT = 1.5  # leaves room for noise, where growth in step with the size would give 10
SHORTEST = 2  # steps: the fix, and submitting it


class Cost(NamedTuple):
    cpu_ms: float
    disk_bytes: int
    peak_mb: int


def measure(space: Workspace, options: Namespace) -> list[Row]:
    tasks, attempts = space.tasks(), options.attempts
    # A replayed step is so cheap that it takes more of them to rise above the noise.
    replayed = _compare(space, tasks, "replay", attempts, 3 * options.steps)
    return [*replayed, *_compare(space, tasks, "litellm", attempts, options.steps)]


def _compare(space: Workspace, tasks: Path, via: str, attempts: int, steps: int) -> Iterator[Row]:
    cost = partial(in_new_process, _cost, space, tasks, via)
    base, wide = cost(attempts, steps), cost(10 * attempts, steps)
    taken = attempts * steps
    name = f"{via}, {attempts} to {10 * attempts} attempts"
    yield _growth(f"{name}: CPU a step", base.cpu_ms / taken, wide.cpu_ms / taken / 10, "ms")
    yield _growth(
        f"{name}: disk a step", base.disk_bytes / taken, wide.disk_bytes / taken / 10, "B"
    )
    yield _growth(f"{name}: peak memory", base.peak_mb, wide.peak_mb, "MB")

    # An attempt's fixed cost is taken off, or spreading it over more steps would hide growth.
    fixed, long = cost(attempts, SHORTEST), cost(attempts, 10 * steps)
    added = [(base, attempts * (steps - SHORTEST)), (long, attempts * (10 * steps - SHORTEST))]
    cpu = [(run.cpu_ms - fixed.cpu_ms) / count for run, count in added]
    disk = [(run.disk_bytes - fixed.disk_bytes) / count for run, count in added]
    require(min(cpu) > 0, "The steps cost less than the noise. Raise --steps.")
    name = f"{via}, {steps} to {10 * steps} steps"
    # Every request carries the whole history, so through litellm a step's time has to grow.
    yield _growth(f"{name}: CPU a step", cpu[0], cpu[1], "ms", FLAT if via == "replay" else None)
    yield _growth(f"{name}: disk a step", disk[0], disk[1], "B")
    yield _growth(f"{name}: peak memory", base.peak_mb, long.peak_mb, "MB")


def _growth(what: str, small: float, large: float, unit: str, at_most: float | None = FLAT) -> Row:
    return Row(what, large / small, "x", f"{small:.4g} to {large:.4g} {unit}", at_most)


def _cost(space: Workspace, tasks: Path, via: str, attempts: int, steps: int) -> Cost:
    run = partial(
        swe_eval.run, swe_eval.load_tasks(tasks), workers=2, overrides={"limits.steps": steps}
    )
    with _model(space, via, 1, SHORTEST) as model:  # pays for the imports
        run(output=space.new_folder(), **model)
    with _model(space, via, attempts, steps) as model:
        start = _cpu_ms()
        output = run(output=space.new_folder(), attempts=attempts, **model)
        cpu, peak = _cpu_ms() - start, peak_megabytes()
    require_resolved(output, attempts)
    taken = {result.steps for result in swe_eval.read_report(output).attempts}
    require(taken == {steps}, f"Attempts took {taken} steps, not {steps}.")
    return Cost(cpu, sum(path.stat().st_size for path in output.rglob("*") if path.is_file()), peak)


@contextmanager
def _model(space: Workspace, via: str, attempts: int, steps: int) -> Iterator[dict[str, Any]]:
    if via == "replay":
        path = space.new_folder() / "agent.yaml"
        yield {"model": project.write_script(path, project.commands(steps))}
    else:
        with scripted_endpoint(steps) as endpoint:
            yield {"model": MODEL, "api_base": endpoint.url}
            endpoint.require_served(attempts)


def _cpu_ms() -> float:
    """Ours and that of finished children, such as git; not the engine's or the endpoint's."""
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return 1000 * sum(usage.ru_utime + usage.ru_stime for usage in usages)
