"""A whole attempt in a tree with many ignored files, against one in a tree with none."""

import json
from argparse import Namespace
from functools import partial
from pathlib import Path
from statistics import median
from unittest.mock import patch

import swe_eval
from benchmarks import project
from benchmarks.processes import in_new_process, interleaved_medians, timed
from benchmarks.results import Row, require
from benchmarks.runs import require_resolved, trajectories
from benchmarks.workspace import Workspace

GROWTH = 2  # from the first count of files to the larger one, whose image takes minutes to save
LINEAR = 1.25 * GROWTH  # with room for noise
PATIENT = {"limits.command_seconds": 600}  # making the files can take a minute
EDITED, ADDED = "node_modules/package0/lib0/module0.js", "node_modules/package0/cache.json"
# An agent and its tools do write there, and that has to be noticed.
WRITE = f"echo '// tried' >>{EDITED}; echo '{{}}' >{ADDED}"


def measure(space: Workspace, options: Namespace) -> list[Row]:
    count, files = options.ignored, project.FILES | {".gitignore": "node_modules/\n"}
    repository = project.write_repository(space.new_folder(), files)
    plain = space.tasks(repository=repository)
    large = [space.tasks(repository=repository, setup=[_making(n * count)]) for n in (1, GROWTH)]
    return in_new_process(_compare, space, plain, large, options)


def _making(count: int) -> str:
    """Give a command that writes small files, eight to a folder, as npm's packages have them."""
    return f"""python - <<'END'
import os
for n in range({count}):
    folder = f"node_modules/package{{n // 80}}/lib{{n // 8 % 10}}"
    if n % 8 == 0:
        os.makedirs(folder)
    with open(f"{{folder}}/module{{n}}.js", "w") as file:
        file.write(f"module.exports = {{n}};\\n")
END"""


def _compare(space: Workspace, plain: Path, large: list[Path], options: Namespace) -> list[Row]:
    count, steps = options.ignored, options.steps
    loaded = {folder: swe_eval.load_tasks(folder) for folder in (plain, *large)}
    runs: list[tuple[Path, int]] = []  # each with the number of files that it has to leave out

    def attempt(tasks: Path, commands: list[str], left_out: int) -> None:
        model = project.write_script(space.new_folder() / "agent.yaml", commands)
        run = swe_eval.run(loaded[tasks], model, output=space.new_folder(), overrides=PATIENT)
        runs.append((run, left_out))

    def with_a_walk(tasks: Path) -> None:
        with patch("swe_eval.sandbox.providers.docker_layer.WritableLayer.of", return_value=None):
            attempt(tasks, writing, 2)

    writing = [WRITE, *project.commands(steps - 1)]
    actions = {
        "none": partial(attempt, plain, project.commands(steps), 0),
        "many": partial(attempt, large[0], writing, 2),
        "more": partial(attempt, large[1], writing, 2),
    }
    times = interleaved_medians(actions, options.rounds // 2 + 1)
    walked = [median(timed(with_a_walk, tasks) for _ in range(3)) for tasks in large]
    whole = timed(attempt, plain, [_making(count), *project.commands(steps - 1)], count)
    making = _seconds_of_first_command(runs[-1][0])
    for run, left_out in runs:
        require_resolved(run, 1)
        result = swe_eval.read_report(run).attempts[0]
        found = len(result.left_out) + result.more_left_out
        require(found == left_out, f"swe-eval listed {found} of {left_out} ignored files.")

    return [
        _ratio(f"{count:,} that setup made, against none", times["many"], times["none"], 2),
        _ratio(f"{GROWTH * count:,} against {count:,}", times["more"], times["many"], LINEAR),
        _ratio("where only a walk finds what was written", walked[0], times["none"]),
        _ratio(f"the same, {GROWTH * count:,} against {count:,}", walked[1], walked[0], LINEAR),
        _ratio(f"{count:,} that the agent makes, against making them", whole, making),
    ]


def _seconds_of_first_command(run: Path) -> float:
    events = map(json.loads, trajectories(run)[0].read_text().splitlines())
    return float(next(event["seconds"] for event in events if event["type"] == "tool_result"))


def _ratio(what: str, seconds: float, against: float, at_most: float | None = None) -> Row:
    detail = f"{seconds:.2f} s against {against:.2f} s"
    return Row(what, seconds / against, "x", detail, at_most=at_most)
