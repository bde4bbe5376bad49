"""The real runs that are measured, and their split by task."""

import csv
import hashlib
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import orjson

import swe_eval
from swe_eval.store.attempt_folder import AttemptFolder
from swe_eval.store.records import TaskRecord
from swe_eval.store.run_folder import RunFolder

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
VERIFIED, LITE = "rows/swe-bench-verified.jsonl", "rows/swe-bench-lite.jsonl"
# Runs of other agents and models: a pattern for the trajectories of each, and its tasks.
FURTHER_RUNS = {
    "claude-code": ("claude-code/verified/*", VERIFIED),
    "codex": ("codex/verified/*", VERIFIED),
    "opencode": ("opencode/verified/*", VERIFIED),
    "gpt-5-nano": ("mini-swe-agent/gpt-5-nano-verified/*.traj.json", VERIFIED),
    "deepseek": ("swe-agent/deepseek-v3.2-verified/*.traj", VERIFIED),
    "glm": ("openhands/glm-4.6-lite-*/output.jsonl", LITE),
}
PARTS = ("tuning", "held-out")


def part_of(task_id: str) -> str:
    """By task, so that no run shows a held-out task's fix while the rules are tuned."""
    return PARTS[hashlib.sha256(task_id.encode()).digest()[0] % 2]


def read_labels(path: Path) -> dict[str, dict[str, str]]:
    """Read a file of labels, by question and then by case."""
    labels = defaultdict(dict)
    with path.open(encoding="utf-8") as file:
        for row in csv.DictReader(file):
            labels[row["question"]][row["case"]] = row["label"]
    return labels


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
    rows = swe_eval.load_tasks(corpus / VERIFIED)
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
        attempts += _attempts_of(name, RunFolder.open(output), files)
    return attempts


def import_further_runs(corpus: Path, part: str, scratch: Path) -> list[Attempt]:
    """Import one part of the runs that are labelled for targeting alone, which needs no outcome."""
    attempts = []
    for name, (place, rows) in FURTHER_RUNS.items():
        tasks = {t.id: t for t in swe_eval.load_tasks(corpus / rows) if part_of(t.id) == part}
        output = scratch / part / name
        found = _trajectories_in(corpus / "trajectories", place, scratch / part / f"{name}-records")
        files = {task_id: path for task_id, path in found.items() if task_id in tasks}
        swe_eval.import_run(list(files.values()), [tasks[each] for each in files], output=output)
        attempts += _attempts_of(name, RunFolder.open(output), files)
    return attempts


def _trajectories_in(folder: Path, pattern: str, scratch: Path) -> dict[str, Path]:
    """Find each task's trajectory. A file of many records is split into `scratch`."""
    files = {}
    for path in sorted(folder.glob(pattern)):
        if path.suffix != ".jsonl":
            files[path.name.partition(".")[0]] = path
            continue
        scratch.mkdir(parents=True, exist_ok=True)
        for record in path.read_bytes().splitlines():
            task_id = orjson.loads(record)["instance_id"]
            files[task_id] = scratch / f"{task_id}.jsonl"
            files[task_id].write_bytes(record)
    return files


def _attempts_of(name: str, run: RunFolder, files: Mapping[str, Path]) -> list[Attempt]:
    return [
        Attempt(f"{name}/{task_id}", run, task, run.attempt(task_id, 1), files[task_id])
        for task_id, task in run.tasks().items()
    ]
