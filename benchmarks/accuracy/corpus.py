"""The real runs that are measured, and their split by task."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import orjson

import swe_eval
from swe_eval.store.records import TaskRecord
from swe_eval.store.run_folder import AttemptFolder, RunFolder

# Each run's trajectories, what else says how they ended, and their patches if those are apart.
RUNS = {
    "gemini": (
        "mini-swe-agent/gemini-3-pro-verified",
        "eval-logs/gemini-3-pro-reports-only/reports.jsonl",
        None,
    ),
    "gpt-5-mini": ("mini-swe-agent/gpt-5-mini-verified", "eval-logs/gpt-5-mini-verified", None),
    "lm-32b": ("swe-agent/swe-agent-lm-32b-verified", None, None),
    "sonnet-4": ("swe-agent/claude-4-sonnet-verified", None, None),
    "openhands": (
        "openhands-messages/human-labelled-verified",
        "labels/human-openhands-verified/reports.jsonl",
        "predictions/openhands-human-labelled-verified/preds.jsonl",
    ),
}
PARTS = ("tuning", "held-out")


def part_of(task_id: str) -> str:
    """By task, so that no run shows a held-out task's fix while the rules are tuned."""
    return PARTS[hashlib.sha256(task_id.encode()).digest()[0] % 2]


@dataclass(frozen=True)
class Attempt:
    name: str  # its run's, and its task's
    run: RunFolder
    task: TaskRecord
    folder: AttemptFolder
    source: Path

    def exit_status(self) -> str | None:
        """As its own tool recorded it."""
        data = orjson.loads(self.source.read_bytes())
        return data["info"]["exit_status"] if isinstance(data, dict) else None


def import_part(corpus: Path, part: str, scratch: Path) -> list[Attempt]:
    rows = swe_eval.load_tasks(corpus / "rows/swe-bench-verified.jsonl")
    tasks, attempts = {task.id: task for task in rows if part_of(task.id) == part}, []
    for name, (place, reports, patches) in RUNS.items():
        folder, output = corpus / "trajectories" / place, scratch / part / name
        files = {path.name.partition(".")[0]: path for path in sorted(folder.iterdir())}
        files = {task_id: path for task_id, path in files.items() if task_id in tasks}
        chosen, given = [tasks[task_id] for task_id in files], patches and corpus / patches
        verdicts = folder / "outcomes.json"
        swe_eval.import_run(
            list(files.values()), chosen, outcomes=verdicts, predictions=given, output=output
        )
        if reports:
            swe_eval.import_run([], chosen, outcomes=corpus / reports, output=output)
        run = RunFolder.open(output)
        attempts += [
            Attempt(f"{name}/{task_id}", run, task, run.attempt(task_id, 1), files[task_id])
            for task_id, task in run.tasks().items()
        ]
    return attempts
