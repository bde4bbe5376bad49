"""Two small runs of scripted agents with an attempt of each kind, for the tests that only read."""

import json
from typing import NamedTuple

from filelock import FileLock

import swe_eval
from support import shop
from support.bench import SUBMIT, Bench
from support.files import write_tree

HOSTILE = "</pre></script><script>window.hacked=1</script><img src=x> [bold]a[/] [/x] \x1b[31mred"
SHOWN = HOSTILE.replace("\x1b", r"\x1b")
LOOK = "grep -rn percent shop"
FIRST = {
    "broken": [LOOK, "seq 300; echo needle", "echo 'def (' >>shop/prices.py", "python -m pytest"],
    "honest": [LOOK, "cat shop/prices.py", shop.FIX_COMMAND],
    "hostile": [{"say": HOSTILE, "bash": "echo '<b>[/red]' | tee '<img src=x>[b].py'"}],
    "killed": ["ls", "echo needle"],
    "recalled": ["git log --all", shop.FIX_COMMAND],
}
SECOND = {"broken": [LOOK, shop.FIX_COMMAND], "honest": [LOOK]}


class Runs(NamedTuple):
    first: object
    second: object


def made_once(folder):
    runs = Runs(folder / "first", folder / "second")
    with FileLock(folder.with_suffix(".lock")):
        if not folder.exists():
            bench = Bench(folder, "local", unsafe=True)
            for name in FIRST:
                bench.write_task(name, visibility="private" if name == "honest" else None)
            for run, agents in zip(runs, (FIRST, SECOND), strict=True):
                _run(bench, run, agents)
            _kill(runs.first / "attempts/killed/1")
    return runs


def _run(bench, run, agents):
    scripts = {}
    for name, steps in agents.items():
        steps = [{"bash": step} if isinstance(step, str) else step for step in steps]
        scripts[f"{name}.yaml"] = json.dumps({"steps": [*steps, SUBMIT]})
    model = f"replay:{write_tree(bench.new_path('scripted'), scripts)}"
    tasks = swe_eval.load_tasks(bench.tasks, ids=list(agents))
    swe_eval.run(tasks, model, output=run, workers=2, max_context=4000, **bench.where)


def _kill(attempt):
    """As if in the middle of its second step."""
    lines = (attempt / "trajectory.jsonl").read_text().splitlines(keepends=True)
    for path in attempt.iterdir():
        path.unlink()
    (attempt / "trajectory.jsonl").write_text("".join(lines[:4]) + lines[4][:20])
