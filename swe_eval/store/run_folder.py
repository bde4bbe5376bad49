"""The layout of a run folder. No other module knows a stored file's name."""

import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import Self

from swe_eval.analysis.findings import Proof
from swe_eval.analysis.opinion import Opinion, Opinions
from swe_eval.analysis.targeting.verdict import Baseline
from swe_eval.errors import InputError
from swe_eval.grading.grade import Grade
from swe_eval.models.profiles import Price
from swe_eval.patch.diff import changes_in
from swe_eval.sandbox.base import LeftOutReason
from swe_eval.store.records import AttemptResult, LeftOut, NotImported, RunConfig, TaskRecord
from swe_eval.tasks.task import Task
from swe_eval.trajectory.events import (
    POLICY,
    Compaction,
    Event,
    ExtraRequest,
    Policy,
    Reply,
    Restored,
)
from swe_eval.trajectory.log import (
    TrajectoryLog,
    bought,
    dropped_steps,
    read_trajectory,
    replies,
    stop_of,
)
from swe_eval.util.atomic_write import remove_abandoned, sole_writer, write_atomically, write_record
from swe_eval.util.files import AnyPath, expand_path, read_record
from swe_eval.util.formatting import suggestion

_DAMAGED = "Restore it from a copy."
_REPEATABLE = "Restore it from a copy, or delete it."


def default_run_path(label: str) -> Path:
    name = re.sub(r"[^A-Za-z0-9._-]+", "-", label).strip("-.")[-60:]
    path = Path("trajectories", f"{name}-{datetime.now():%Y%m%d-%H%M%S}")
    candidates = (path.with_name(f"{path.name}-{n}") if n > 1 else path for n in count(1))
    return next(candidate for candidate in candidates if not candidate.exists())


def writing_to(path: Path, marker: str, noun: str) -> AbstractContextManager[None]:
    """A folder that is new, or that has the file `marker`."""
    if not (path / marker).is_file() and path.is_dir() and any(path.glob("[!.]*")):
        raise InputError(f"-o {path}: holds other files and is not {noun}. Name a new folder.")
    remove_abandoned(path, recursive=True)
    return sole_writer(path)


@dataclass(frozen=True)
class AttemptFolder:
    path: Path
    task_id: str
    number: int

    @property
    def trajectory_path(self) -> Path:
        return self.path / "trajectory.jsonl"

    @property
    def is_discarded(self) -> bool:
        return not self.path.name.isdecimal()

    def events(self) -> list[Event]:
        return read_trajectory(self.trajectory_path) if self.trajectory_path.exists() else []

    def agent_has_finished(self) -> bool:
        stop = stop_of(self.events())
        return stop is not None and POLICY[stop.reason] is Policy.GRADE

    def patch(self) -> bytes | None:
        return self._read("patch.diff")

    def left_out(self) -> dict[str, LeftOutReason]:
        path = self.path / "left_out.json"
        return read_record(path, LeftOut, _DAMAGED).files if path.exists() else {}

    def left_out_patch(self) -> bytes:
        """Give the patch that adds the ignored files which the attempt's patch leaves out."""
        return self._read("left_out.diff") or b""

    def grade(self) -> Grade | None:
        path = self.path / "grade.json"
        return read_record(path, Grade, _DAMAGED) if path.exists() else None

    def proof(self) -> Proof | None:
        path = self.path / "proof.json"
        return read_record(path, Proof, _REPEATABLE) if path.exists() else None

    def opinions(self) -> list[Opinion]:
        path = self.path / "opinions.json"
        return read_record(path, Opinions, _REPEATABLE).opinions if path.exists() else []

    def test_output(self) -> str:
        return (self._read("test_output.txt") or b"").decode(errors="replace")

    def error(self) -> str | None:
        return (self._read("error.txt") or b"").decode(errors="replace") or None

    def result(self) -> AttemptResult | None:
        path = self.path / "result.json"
        remedy = "'swe-eval analyze' writes it again."
        return read_record(path, AttemptResult, remedy) if path.exists() else None

    def save_patch(
        self, patch: bytes, left_out: dict[str, LeftOutReason], left_out_patch: bytes = b""
    ) -> None:
        if left_out:
            write_record(self.path / "left_out.json", LeftOut(files=left_out))
        if left_out_patch:
            write_atomically(self.path / "left_out.diff", left_out_patch)
        write_atomically(self.path / "patch.diff", patch)

    def add_left_out_to_patch(self) -> None:
        """Make the stored ignored files part of the patch. After a kill, it can be called again."""
        patch, more = self.patch() or b"", self.left_out_patch()
        if not patch.endswith(more):
            write_atomically(self.path / "patch.diff", patch + more)
        added = changes_in(more)
        if rest := {path: why for path, why in self.left_out().items() if path not in added}:
            write_record(self.path / "left_out.json", LeftOut(files=rest))
        else:
            (self.path / "left_out.json").unlink(missing_ok=True)
        (self.path / "left_out.diff").unlink(missing_ok=True)

    def save_grade(self, grade: Grade, test_output: str = "") -> None:
        if test_output:
            write_atomically(self.path / "test_output.txt", test_output.encode())
        write_record(self.path / "grade.json", grade)

    def save_proof(self, proof: Proof) -> None:
        write_record(self.path / "proof.json", proof)

    def save_opinions(self, opinions: list[Opinion]) -> None:
        write_record(self.path / "opinions.json", Opinions(opinions=opinions))

    def save_error(self, message: str) -> None:
        write_atomically(self.path / "error.txt", message.encode(errors="replace"))

    def save_result(self, result: AttemptResult) -> None:
        write_record(self.path / "result.json", result)

    def clear_error(self) -> None:
        for name in ("result.json", "error.txt"):
            (self.path / name).unlink(missing_ok=True)

    def take_up(self, price: Price | None) -> None:
        """Keep the steps that an earlier try has paid for, if the agent can go on from them."""
        trajectory = TrajectoryLog(self.trajectory_path)
        stop = stop_of(events := trajectory.events)
        if not replies(events):
            self.start_over()
            return
        for name in ("result.json", "error.txt", "patch.diff", "left_out.json", "left_out.diff"):
            (self.path / name).unlink(missing_ok=True)
        trajectory.replace([_priced(event, price) for event in events if event is not stop])

    def save_checkpoint(self, checkpoint: bytes) -> None:
        write_atomically(self.path / "checkpoint.gz", checkpoint)

    def take_checkpoint(self) -> bytes | None:
        """Give the saved files of its sandbox, and delete them: the next command outdates them."""
        checkpoint = self._read("checkpoint.gz")
        (self.path / "checkpoint.gz").unlink(missing_ok=True)
        return checkpoint

    def cut_back(self, kept: int, reason: str) -> None:
        """Keep only the first `kept` events. The rest were paid for, so they are moved aside."""
        trajectory = TrajectoryLog(self.trajectory_path)
        events, dropped = trajectory.events[:kept], trajectory.events[kept:]
        steps = len(replies(dropped)) + dropped_steps(dropped)
        mark = Restored(step=len(replies(events)), dropped_steps=steps, detail=reason)
        if bought(dropped):
            TrajectoryLog(self._aside() / "trajectory.jsonl").replace([events[0], mark, *dropped])
        trajectory.replace([*events, mark])

    def is_cut_off_end(self) -> bool:
        """Whether it holds what `cut_back` moved aside, and not a whole try."""
        return self.is_discarded and any(isinstance(e, Restored) for e in self.events()[1:2])

    def start_over(self) -> None:
        self.discard()
        self.path.mkdir(parents=True)

    def discard(self) -> None:
        """What an earlier try left was paid for, so it is moved aside and not deleted."""
        if self.trajectory_path.exists() or self.patch() is not None:
            self.take_checkpoint()
            self.path.rename(self._aside())
        shutil.rmtree(self.path, ignore_errors=True)

    def _aside(self) -> Path:
        names = (self.path.with_name(f"{self.number}.discarded-{n}") for n in count(1))
        return next(name for name in names if not name.exists())

    def _read(self, name: str) -> bytes | None:
        return (self.path / name).read_bytes() if (self.path / name).exists() else None


def _priced(event: Event, price: Price | None) -> Event:
    """A price may be given only once a run has begun."""
    if isinstance(event, Compaction | ExtraRequest) and event.reply:
        return event.model_copy(update={"reply": _priced(event.reply, price)})
    if price and isinstance(event, Reply) and event.usage and event.cost_usd is None:
        return event.model_copy(update={"cost_usd": price.of(event.usage)})
    return event


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @classmethod
    def open(cls, path: AnyPath) -> Self:
        run = cls(expand_path(path))
        if not run.exists():
            remedy = "Unzip it, and name" if run.path.suffix == ".zip" else "Name"
            raise InputError(f"{path}: is not a run. {remedy} a folder that holds a run.json.")
        run.config()  # refuses a newer format
        return run

    @property
    def pages_path(self) -> Path:
        return self.path / "report"

    def stores(self, path: Path) -> bool:
        own = ("run.json", "stopped.txt", "not_imported.json", "tasks", "attempts")
        return any(path.is_relative_to(self.path / name) for name in own)

    def exists(self) -> bool:
        return (self.path / "run.json").is_file()

    def writing(self) -> AbstractContextManager[None]:
        return writing_to(self.path, "run.json", "a run")

    def config(self) -> RunConfig:
        return read_record(self.path / "run.json", RunConfig, _DAMAGED)

    def save_config(self, config: RunConfig) -> None:
        write_record(self.path / "run.json", config)

    def stopped(self) -> str | None:
        """Why the last command left work undone, unless it was killed."""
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
        return read_record(path, NotImported, _DAMAGED) if path.exists() else NotImported()

    def may_lack_outcomes(self, tasks: Mapping[str, TaskRecord]) -> bool:
        """Whether release 0.1 imported the run, and may have dropped its missing tasks' results."""
        return (
            self.config().command == "import"
            and not self.not_imported().keeps_every_outcome
            and any(task.set_aside == "no_prediction" for task in tasks.values())
        )

    def save_not_imported(self, record: NotImported) -> None:
        write_record(self.path / "not_imported.json", record)

    def tasks(self) -> dict[str, TaskRecord]:
        paths = sorted(self.path.glob("tasks/*/task.json"))
        return {path.parent.name: read_record(path, TaskRecord, _DAMAGED) for path in paths}

    def task_patches(self, task_id: str) -> tuple[bytes, bytes]:
        """The reference fix and the hidden tests."""
        folder = self.path / "tasks" / task_id
        return (folder / "gold.patch").read_bytes(), (folder / "test.patch").read_bytes()

    def save_task(self, task: Task, record: TaskRecord) -> None:
        folder = self.path / "tasks" / task.id
        write_atomically(folder / "gold.patch", task.gold_patch)
        write_atomically(folder / "test.patch", task.test_patch)
        write_record(folder / "task.json", record)

    def baseline(self, task_id: str) -> Baseline | None:
        path = self.path / "tasks" / task_id / "baseline.json"
        return read_record(path, Baseline, _REPEATABLE) if path.exists() else None

    def save_baseline(self, task_id: str, baseline: Baseline) -> None:
        write_record(self.path / "tasks" / task_id / "baseline.json", baseline)

    def discard_task(self, task_id: str) -> None:
        """Discard its attempts, each with a copy of the settings that it was made under."""
        for attempt in self.attempts(task_id):
            for path in (self.path / "run.json", self.path / "tasks" / task_id / "task.json"):
                shutil.copy(path, attempt.path)
            attempt.discard()
        (self.path / "tasks" / task_id / "task.json").unlink()
        shutil.rmtree(self.path / "tasks" / task_id)

    def discarded(self) -> Iterator[AttemptFolder]:
        for path in self.path.glob("attempts/*/*.discarded-*"):
            yield AttemptFolder(path, path.parent.name, int(path.stem))

    def attempt(self, task_id: str, number: int) -> AttemptFolder:
        return AttemptFolder(self.path / "attempts" / task_id / str(number), task_id, number)

    def find(self, task_id: str, number: int) -> tuple[TaskRecord, AttemptFolder]:
        """An attempt that a user has named."""
        paths = {path.parent.name: path for path in self.path.glob("tasks/*/task.json")}
        if task_id not in paths:
            hint = suggestion(task_id, paths) or " 'swe-eval report' lists its tasks."
            raise InputError(f"{self.path}: has no task '{task_id}'.{hint}")
        if number not in (begun := [attempt.number for attempt in self.attempts(task_id)]):
            has = ", ".join(map(str, begun)) or "none yet"
            raise InputError(f"--attempt: {task_id} has no attempt {number}. It has {has}.")
        return read_record(paths[task_id], TaskRecord, _DAMAGED), self.attempt(task_id, number)

    def attempts(self, task_id: str) -> list[AttemptFolder]:
        """Those that were begun, in order."""
        names = (path.name for path in (self.path / "attempts" / task_id).glob("*"))
        return [self.attempt(task_id, n) for n in sorted(int(n) for n in names if n.isdecimal())]
