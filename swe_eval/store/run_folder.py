"""The layout of a run folder. Only this module and `attempt_folder` know its files' names."""

import re
import shutil
from collections.abc import Callable, Container, Iterator, Mapping
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import Self

from swe_eval.analysis.answers import Answers, StoredAnswer
from swe_eval.analysis.targeting.baseline import Baseline
from swe_eval.errors import InputError
from swe_eval.store.attempt_folder import IF_DAMAGED, IF_REPEATABLE, AttemptFolder
from swe_eval.store.records import (
    NotImported,
    RunConfig,
    TaskRecord,
)
from swe_eval.tasks.task import Task
from swe_eval.util.atomic_write import remove_abandoned, sole_writer, write_atomically, write_record
from swe_eval.util.files import AnyPath, expand_path, read_record
from swe_eval.util.formatting import pluralize, suggestion
from swe_eval.util.option_names import option

MAX_RUNS_NAMED = 20


def default_run_path(label: str) -> Path:
    """Name a new folder under trajectories/, for `label` and the time."""
    name = re.sub(r"[^A-Za-z0-9._-]+", "-", label).strip("-.")[-60:]
    path = Path("trajectories", f"{name}-{datetime.now():%Y%m%d-%H%M%S}")
    candidates = (path.with_name(f"{path.name}-{n}") if n > 1 else path for n in count(1))
    return next(candidate for candidate in candidates if not candidate.exists())


def writing_to(path: Path, marker: str, noun: str) -> AbstractContextManager[None]:
    """Lock a folder for writing. It must be new, or have the file `marker`."""
    if not (path / marker).is_file() and path.is_dir() and any(path.glob("[!.]*")):
        raise InputError(
            f"{option('output', str(path))}: holds other files and is not {noun}. "
            "Name a new folder."
        )
    remove_abandoned(path, recursive=True)
    return sole_writer(path)


@dataclass(frozen=True)
class RunFolder:
    """The files of a run: its settings, its tasks and its attempts."""

    path: Path

    @classmethod
    def open(cls, path: AnyPath) -> Self:
        """Open a run that a user has named, or raise InputError."""
        run = cls(expand_path(path))
        if not run.exists():
            if inside := [str(each.path) for each in list_runs_in(run.path)]:
                listed = "".join(f"\n  {each}" for each in inside[:MAX_RUNS_NAMED])
                more = "\n  ..." if len(inside) > MAX_RUNS_NAMED else ""
                raise InputError(
                    f"{path}: is not a run, and holds {pluralize(len(inside), 'run')}. "
                    f"'swe-eval compare' takes them together. Otherwise, name one:{listed}{more}"
                )
            remedy = "Unzip it, and name" if run.path.suffix == ".zip" else "Name"
            raise InputError(f"{path}: is not a run. {remedy} a folder that holds a run.json.")
        run.config()  # refuses a newer format
        return run

    @property
    def pages_path(self) -> Path:
        return self.path / "report"

    def stores(self, path: Path) -> bool:
        """Tell whether `path` is among the run's own files, which no report may overwrite."""
        own = ("run.json", "stopped.txt", "not_imported.json", "tasks", "attempts")
        return any(path.is_relative_to(self.path / name) for name in own)

    def exists(self) -> bool:
        return (self.path / "run.json").is_file()

    def writing(self) -> AbstractContextManager[None]:
        return writing_to(self.path, "run.json", "a run")

    def config(self) -> RunConfig:
        return read_record(self.path / "run.json", RunConfig, IF_DAMAGED)

    def save_config(self, config: RunConfig) -> None:
        write_record(self.path / "run.json", config)

    def stopped(self) -> str | None:
        """Read why the last command left work undone. None if it did not, or was killed."""
        with suppress(FileNotFoundError):
            return (self.path / "stopped.txt").read_text(encoding="utf-8")
        return None

    def save_stopped(self, reason: str | None) -> None:
        if reason:
            write_atomically(self.path / "stopped.txt", reason.encode(errors="replace"))
        else:
            (self.path / "stopped.txt").unlink(missing_ok=True)

    def not_imported(self) -> NotImported:
        path = self.path / "not_imported.json"
        return read_record(path, NotImported, IF_DAMAGED) if path.exists() else NotImported()

    def may_lack_outcomes(self, tasks: Mapping[str, TaskRecord]) -> bool:
        """Tell whether release 0.1 imported the run, and may have dropped some tasks' results."""
        return (
            self.config().command == "import"
            and not self.not_imported().keeps_every_outcome
            and any(task.set_aside == "no_prediction" for task in tasks.values())
        )

    def save_not_imported(self, record: NotImported) -> None:
        write_record(self.path / "not_imported.json", record)

    def tasks(self) -> dict[str, TaskRecord]:
        return {task_id: self.task(task_id) for task_id in self.task_ids()}

    def task_ids(self) -> list[str]:
        return sorted(path.parent.name for path in self.path.glob("tasks/*/task.json"))

    def task_path(self, task_id: str) -> Path:
        return self.path.joinpath("tasks", task_id)

    def task(self, task_id: str) -> TaskRecord:
        return read_record(self.task_path(task_id) / "task.json", TaskRecord, IF_DAMAGED)

    def task_patches(self, task_id: str) -> tuple[bytes, bytes]:
        """Read a task's gold patch, which is empty if it has none, and its hidden tests."""
        folder = self.task_path(task_id)
        return (folder / "gold.patch").read_bytes(), (folder / "test.patch").read_bytes()

    def save_task(self, task: Task, record: TaskRecord) -> None:
        folder = self.task_path(task.id)
        write_atomically(folder / "gold.patch", task.gold_patch or b"")
        write_atomically(folder / "test.patch", task.test_patch)
        write_record(folder / "task.json", record)

    def save_task_record(self, record: TaskRecord) -> None:
        """Store the record of a task that is not at hand. Any patches that are stored stay."""
        folder = self.task_path(record.id)
        for name in ("gold.patch", "test.patch"):
            if not (folder / name).exists():
                write_atomically(folder / name, b"")
        write_record(folder / "task.json", record)

    def baseline(self, task_id: str) -> Baseline | None:
        path = self.task_path(task_id) / "baseline.json"
        return read_record(path, Baseline, IF_REPEATABLE) if path.exists() else None

    def save_baseline(self, task_id: str, baseline: Baseline) -> None:
        write_record(self.task_path(task_id) / "baseline.json", baseline)

    def discard_task(self, task_id: str, comes_back: Callable[[AttemptFolder], bool]) -> None:
        """Discard its attempts, each with a copy of the settings that it was made under.

        One that `comes_back` is to be stored again with the same steps and patch.
        """
        for attempt in self.attempts(task_id):
            for path in (self.path / "run.json", self.task_path(task_id) / "task.json"):
                shutil.copy(path, attempt.path)
            keep = bool(attempt.annotation_paths()) and comes_back(attempt)
            attempt.discard(keep_annotations=keep)
        (self.task_path(task_id) / "task.json").unlink()
        shutil.rmtree(self.task_path(task_id))

    def discarded(self) -> Iterator[AttemptFolder]:
        for path in self.path.glob("attempts/*/*.discarded-*"):
            yield AttemptFolder(path, path.parent.name, int(path.stem))

    def paid_answers(self, task_ids: Container[str] | None = None) -> list[StoredAnswer]:
        """Read every answer that `analyze --ask` has bought, also about discarded tries."""
        return [
            answer
            for path in sorted(self.path.glob("attempts/*/*/answers.json"))
            if task_ids is None or path.parent.parent.name in task_ids
            for answer in read_record(path, Answers, IF_REPEATABLE).answers
        ]

    def attempt(self, task_id: str, number: int) -> AttemptFolder:
        return AttemptFolder(self.path / "attempts" / task_id / str(number), task_id, number)

    def find(self, task_id: str, number: int) -> tuple[TaskRecord, AttemptFolder]:
        """Look up an attempt that a user has named, or raise InputError."""
        paths = {path.parent.name: path for path in self.path.glob("tasks/*/task.json")}
        if task_id not in paths:
            hint = suggestion(task_id, paths) or " 'swe-eval report' lists its tasks."
            raise InputError(f"{self.path}: has no task '{task_id}'.{hint}")
        begun = [attempt.number for attempt in self.attempts(task_id)]
        if number not in begun:
            has = ", ".join(map(str, begun)) or "none yet"
            raise InputError(
                f"{option('attempt')}: {task_id} has no attempt {number}. It has {has}."
            )
        return read_record(paths[task_id], TaskRecord, IF_DAMAGED), self.attempt(task_id, number)

    def attempts(self, task_id: str) -> list[AttemptFolder]:
        """List the attempts at a task that were begun, in order."""
        names = (path.name for path in (self.path / "attempts" / task_id).glob("*"))
        return [self.attempt(task_id, n) for n in sorted(int(n) for n in names if n.isdecimal())]


def list_runs_in(folder: Path) -> list[RunFolder]:
    """List the runs that lie directly in a folder, by name."""
    return [RunFolder(path.parent) for path in sorted(folder.glob("[!.]*/run.json"))]
