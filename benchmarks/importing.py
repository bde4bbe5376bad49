"""`swe-eval import` on real trajectories, against merely parsing their JSON. It needs no Docker."""

import os
import resource
import sys
from argparse import ArgumentParser
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

import orjson

from benchmarks.processes import SWE_EVAL, call, interleaved_medians
from benchmarks.results import Invalid, Row, print_table, require

ROUNDS = 7


def measure(trajectories: Path, rows: Path, outcomes: Path, scratch: str) -> list[Row]:
    files = list(trajectories.rglob("*.traj.json"))
    require(files, f"{trajectories} holds no .traj.json.")
    runs: list[str] = []

    def parse() -> None:
        for file in files:
            orjson.loads(file.read_bytes())

    def import_them() -> None:
        runs.append(mkdtemp(dir=scratch))
        given = ("--tasks", rows, "--outcomes", outcomes, "-o", runs[-1])
        call(SWE_EVAL, "import", trajectories, *given)

    theirs, ours = interleaved_medians({"parse": parse, "import": import_them}, ROUNDS).values()
    summary = orjson.loads(call(SWE_EVAL, "report", runs[-1], "--format", "json"))["summary"]
    graded = summary["resolved"] + summary["unresolved"]
    require(graded == len(files), f"Of {len(files)} trajectories, {graded} were diagnosed.")
    megabytes = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 // 10**6
    detail = f"{ours:.2f} s, orjson {theirs:.2f} s"
    return [
        Row(f"importing and analysing {graded} trajectories", ours / theirs, "x", detail, 25),
        Row("peak memory", megabytes, " MB", at_most=500),
    ]


if __name__ == "__main__":
    parser = ArgumentParser("python -m benchmarks.importing", description=__doc__)
    parser.add_argument("trajectories", type=Path, help="a folder of mini-swe-agent's")
    parser.add_argument("rows", type=Path, help="their tasks")
    parser.add_argument("outcomes", type=Path, help="their outcomes")
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed program has its bytecode
    with TemporaryDirectory(prefix="swe-eval-bench-") as scratch:
        try:
            results = measure(**vars(parser.parse_args()), scratch=scratch)
        except Invalid as problem:
            sys.exit(str(problem))
    print_table("import", results)
    sys.exit(any(row.missed for row in results))
