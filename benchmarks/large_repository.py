"""How long an agent waits for its sandbox, in a repository of SymPy's size."""

import json
import random
import re
import time
from argparse import Namespace
from pathlib import Path
from statistics import median

import swe_eval
from benchmarks import project
from benchmarks.processes import in_new_process
from benchmarks.results import Invalid, Row
from benchmarks.runs import trajectories
from benchmarks.workspace import Workspace

FUNCTIONS = 150  # in the average file, which makes it about 15 kB


def measure(space: Workspace, options: Namespace) -> list[Row]:
    if options.repository_task:
        tasks, name = options.repository_task, options.repository_task.name
    else:
        files = project.FILES | _modules(options.files)
        tasks = space.tasks(repository=project.write_repository(space.new_folder(), files))
        name = f"{len(files)} files, {sum(map(len, files.values())) / 1e6:.0f} MB"
    large, small = in_new_process(_medians, space, [tasks, space.tasks()], options.rounds // 2 + 1)
    return [
        Row(f"until the first command ({name})", large, " s", at_most=2),
        Row(f"against {len(project.FILES)} files", large / small, "x", f"those take {small:.2f} s"),
    ]


def _modules(count: int) -> dict[str, str]:
    chance = random.Random(0)
    return {
        f"depot/area{n % 20}/part{n // 20 % 10}/module{n}.py": project.filler(
            f"r{chance.getrandbits(48):012x}", round(chance.expovariate(1 / FUNCTIONS))
        )
        for n in range(count)
    }


def _medians(space: Workspace, folders: list[Path], rounds: int) -> list[float]:
    # The first round pays for the imports, and for an environment that is not yet built.
    times = [[_until_ready(space, tasks) for tasks in folders] for _ in range(rounds + 1)]
    return [median(column) for column in zip(*times[1:], strict=True)]


def _until_ready(space: Workspace, folder: Path) -> float:
    """From the call of `run`, its checks included. A local container reads the host's clock."""
    tasks = swe_eval.load_tasks(folder)[:1]
    model = project.write_script(space.new_folder() / "agent.yaml", ["date +clock=%s.%N"])
    start = time.time()
    run = swe_eval.run(tasks, model, output=space.new_folder())
    for path in trajectories(run):
        for event in map(json.loads, path.read_text().splitlines()):
            if clock := re.search(r"clock=([\d.]+)", event.get("output", "")):
                return float(clock[1]) - start
    raise Invalid(f"The first command did not run: {swe_eval.read_report(run).attempts}")
