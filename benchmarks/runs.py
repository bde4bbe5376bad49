"""Checking what a run of swe-eval left."""

from pathlib import Path

import swe_eval
from benchmarks.results import require


def require_resolved(run: Path, attempts: int) -> None:
    results = swe_eval.read_report(run).attempts
    others = [result for result in results if result.outcome != "resolved"]
    resolved = len(results) - len(others)
    require(resolved == attempts, f"swe-eval resolved {resolved} of {attempts}: {others[:1]}")


def trajectories(run: Path) -> list[Path]:
    return list(run.glob("attempts/*/*/trajectory.jsonl"))


def last_agent_stopped_at(run: Path) -> float:
    """A trajectory's last line is written when its agent has stopped and the patch is taken."""
    return max(path.stat().st_mtime for path in trajectories(run))
