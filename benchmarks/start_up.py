"""Commands that should feel instant, against importing the two libraries that they all need."""

import sys
from argparse import Namespace
from functools import partial

from benchmarks import project
from benchmarks.processes import ROOT, SWE_EVAL, call, interleaved_medians
from benchmarks.results import Row
from benchmarks.runs import require_resolved
from benchmarks.workspace import Workspace


def measure(space: Workspace, options: Namespace) -> list[Row]:
    model = project.write_script(space.new_folder() / "agent.yaml", project.commands(options.steps))
    run = space.new_folder()
    call(SWE_EVAL, "run", space.tasks(), "-m", model, "-k", 4, "-j", 2, "-o", run)
    require_resolved(run, 4)
    actions = {
        "imports": partial(call, sys.executable, "-c", "import typer, pydantic"),
        "swe-eval --help": partial(call, SWE_EVAL, "--help"),
        "swe-eval tasks list tasks": partial(call, SWE_EVAL, "tasks", "list", ROOT / "tasks"),
        "swe-eval report RUN": partial(call, SWE_EVAL, "report", run),
    }
    medians = interleaved_medians(actions, options.rounds)
    base = medians.pop("imports")
    return [
        Row(name, ours / base, "x", f"{ours * 1000:.0f} ms, imports {base * 1000:.0f} ms", 4)
        for name, ours in medians.items()
    ]
