"""`swe-eval import` on real trajectories, against merely parsing their JSON. It needs no Docker."""

import os
import subprocess
import sys
import time
from argparse import ArgumentParser
from contextlib import suppress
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

    def new_command() -> list[str | Path]:
        runs.append(mkdtemp(dir=scratch))
        given = ("--tasks", rows, "--outcomes", outcomes, "-o", runs[-1])
        return [SWE_EVAL, "import", trajectories, *given]

    def import_them() -> None:
        call(*new_command())

    theirs, ours = interleaved_medians({"parse": parse, "import": import_them}, ROUNDS).values()
    summary = orjson.loads(call(SWE_EVAL, "report", runs[-1], "--format", "json"))["summary"]
    graded = summary["resolved"] + summary["unresolved"]
    require(graded == len(files), f"Of {len(files)} trajectories, {graded} were diagnosed.")
    megabytes = peak_megabytes_with_workers(new_command())
    detail = f"{ours:.2f} s, orjson {theirs:.2f} s"
    return [
        Row(f"importing and analysing {graded} trajectories", ours / theirs, "x", detail, 25),
        Row("peak memory, with its workers", megabytes, " MB", at_most=500),
    ]


def peak_megabytes_with_workers(command: list[str | Path]) -> int:
    """Run a command, and sample the memory of all its processes. A shared page counts once."""
    peak = 0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
            peak = max(peak, sum(map(_proportional_bytes, [str(process.pid), *children])))
            time.sleep(0.02)
    require(process.returncode == 0, f"The import exited with {process.returncode}.")
    return peak // 10**6


def _proportional_bytes(pid: str) -> int:
    with suppress(OSError, IndexError):  # it has just ended
        usage = Path(f"/proc/{pid}/smaps_rollup").read_text()
        return int(usage.partition("\nPss:")[2].split()[0]) * 1024
    return 0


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
