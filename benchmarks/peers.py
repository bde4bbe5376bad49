"""What the tools that 'job' runs beside swe-eval have in common."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from benchmarks.endpoint import Endpoint


class Job(NamedTuple):
    """The work that every tool is given."""

    folder: Path  # empty, for its files
    task_ids: list[str]
    image: str
    endpoint: Endpoint
    workers: int

    def per_worker(self, seconds: list[float]) -> float:
        """Turn a time for each task into the average that it took from a worker."""
        return sum(seconds) / min(self.workers, len(self.task_ids))


class Seconds(NamedTuple):
    whole: float
    stopping: float  # the part that each worker, on average, waited for containers to stop
    grading: float | None = None  # the part that is a command of its own, after the last agent


def install_once(folder: Path, pins: str, install: Callable[[], None]) -> None:
    """Call `install`, unless it has filled `folder` before with these versions."""
    installed = folder / "installed.txt"
    if not installed.exists() or installed.read_text() != pins:
        print(f"Installing into {folder}; this takes minutes, once.", file=sys.stderr)
        install()
        installed.write_text(pins)
