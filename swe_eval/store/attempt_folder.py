"""The files of one attempt in a run folder: reading, writing and discarding them."""

import logging
import shutil
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from swe_eval.analysis.answers import Answers, StoredAnswer
from swe_eval.analysis.opinion import Opinion, Opinions
from swe_eval.analysis.proof import OtherTests, Proof
from swe_eval.errors import InputError
from swe_eval.grading.grade import Grade
from swe_eval.models.profiles import Price
from swe_eval.patch.diff import changes_in
from swe_eval.sandbox.base import LeftOutReason
from swe_eval.store.notes import AnalystNote, StoredNotes, read_notes_file
from swe_eval.store.records import (
    AttemptResult,
    LeftOut,
    Reported,
)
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
from swe_eval.util.atomic_write import write_atomically, write_record
from swe_eval.util.files import read_record
from swe_eval.util.formatting import pluralize

log = logging.getLogger(__name__)

# What to do about a file that cannot be read. The second is for one that can be made again.
IF_DAMAGED = "Restore it from a copy."
IF_REPEATABLE = "Restore it from a copy, or delete it."


@dataclass(frozen=True)
class AttemptFolder:
    """The files of one attempt. A reader gives None or nothing for a file that is not there."""

    path: Path
    task_id: str
    number: int

    @property
    def trajectory_path(self) -> Path:
        return self.path / "trajectory.jsonl"

    @property
    def notes_path(self) -> Path:
        return self.path / "notes.json"

    @property
    def answers_path(self) -> Path:
        return self.path / "answers.json"

    @property
    def is_discarded(self) -> bool:
        return not self.path.name.isdecimal()

    def events(self) -> list[Event]:
        return read_trajectory(self.trajectory_path) if self.trajectory_path.exists() else []

    def agent_has_finished(self) -> bool:
        """Tell whether the agent stopped in a way that leaves a patch to grade."""
        stop = stop_of(self.events())
        return stop is not None and POLICY[stop.reason] is Policy.GRADE

    def patch(self) -> bytes | None:
        return self._read("patch.diff")

    def left_out(self) -> dict[str, LeftOutReason]:
        path = self.path / "left_out.json"
        return read_record(path, LeftOut, IF_DAMAGED).files if path.exists() else {}

    def left_out_patch(self) -> bytes:
        """Give the patch that adds the ignored files which the attempt's patch leaves out."""
        return self._read("left_out.diff") or b""

    def grade(self) -> Grade | None:
        path = self.path / "grade.json"
        return read_record(path, Grade, IF_DAMAGED) if path.exists() else None

    def proof(self) -> Proof | None:
        path = self.path / "proof.json"
        return read_record(path, Proof, IF_REPEATABLE) if path.exists() else None

    def other_tests(self) -> OtherTests | None:
        path = self.path / "other_tests.json"
        return read_record(path, OtherTests, IF_REPEATABLE) if path.exists() else None

    def opinions(self) -> list[Opinion]:
        path = self.path / "opinions.json"
        return read_record(path, Opinions, IF_REPEATABLE).opinions if path.exists() else []

    def notes(self) -> list[AnalystNote]:
        return read_notes_file(self.notes_path).notes

    def answers(self) -> list[StoredAnswer]:
        path = self.answers_path
        return read_record(path, Answers, IF_REPEATABLE).answers if path.exists() else []

    def reported(self) -> Reported | None:
        path = self.path / "reported.json"
        return read_record(path, Reported, IF_DAMAGED) if path.exists() else None

    def test_output(self) -> str:
        """Give what its tests printed when it was graded, or else under `analyze --execute`."""
        output = self._read("test_output.txt")
        if not output and (self.path / "proof.json").exists():
            output = self._read("proof_output.txt")
        return (output or b"").decode(errors="replace")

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
        patch = self.patch() or b""
        more = self.left_out_patch()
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

    def save_proof(self, proof: Proof, test_output: str = "") -> None:
        """Store a proof. `test_output` is kept if the attempt was graded without any."""
        if test_output and not self._read("test_output.txt"):
            write_atomically(self.path / "proof_output.txt", test_output.encode(errors="replace"))
        else:
            (self.path / "proof_output.txt").unlink(missing_ok=True)
        write_record(self.path / "proof.json", proof)

    def save_other_tests(self, other_tests: OtherTests) -> None:
        write_record(self.path / "other_tests.json", other_tests)

    def save_opinions(self, opinions: list[Opinion]) -> None:
        write_record(self.path / "opinions.json", Opinions(opinions=opinions))

    def save_answers(self, answers: list[StoredAnswer]) -> None:
        write_record(self.answers_path, Answers(answers=answers))

    def save_reported(self, reported: Reported) -> None:
        write_record(self.path / "reported.json", reported)

    def save_error(self, message: str) -> None:
        write_atomically(self.path / "error.txt", message.encode(errors="replace"))

    def save_result(self, result: AttemptResult) -> None:
        """Store a result without what follows from notes, which would go out of date here."""
        text = result.model_dump_json(indent=2, exclude={"notes"}, exclude_computed_fields=True)
        write_atomically(self.path / "result.json", text.encode() + b"\n")

    def has_notes(self) -> bool:
        """Tell whether it has notes to look after, as a damaged file of them may."""
        try:
            return bool(self.notes())
        except InputError:
            return True

    def locking_notes(self) -> AbstractContextManager[object]:
        """Wait until nobody else is changing its notes or discarding it, and keep them out."""
        from filelock import FileLock  # slow to import, and reading needs no lock

        return FileLock(self.path.parent / ".notes.lock")  # outside the folder, which may move

    def save_notes(self, notes: Sequence[AnalystNote]) -> None:
        """Replace its notes, within `locking_notes`. A new note is given its number."""
        write_record(self.notes_path, read_notes_file(self.notes_path).with_notes(notes))

    def annotation_paths(self) -> list[Path]:
        """List its files of notes and of a judge's answers, which no analysis can make again."""
        notes = [self.notes_path] if self.has_notes() else []
        return [*notes, self.answers_path] if self.answers_path.exists() else notes

    def copy_annotations_from(self, origin: "AttemptFolder") -> None:
        """Copy the notes and answers of the same attempt in another run, unless it has its own."""
        for path in origin.annotation_paths():
            with self.locking_notes():
                if not (self.path / path.name).exists():
                    write_atomically(self.path / path.name, path.read_bytes())

    def clear_error(self) -> None:
        for name in ("result.json", "error.txt"):
            (self.path / name).unlink(missing_ok=True)

    def prepare_resume(self, price: Price | None) -> None:
        """Keep the steps that an earlier try has paid for, if the agent can go on from them."""
        trajectory = TrajectoryLog(self.trajectory_path)
        events = trajectory.events
        stop = stop_of(events)
        if not replies(events):
            self.start_over()
            return
        for name in ("result.json", "error.txt", "patch.diff", "left_out.json", "left_out.diff"):
            (self.path / name).unlink(missing_ok=True)
        trajectory.replace([_add_cost(event, price) for event in events if event is not stop])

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
        aside = AttemptFolder(self._next_discarded_path(), self.task_id, self.number)
        if bought(dropped):
            TrajectoryLog(aside.trajectory_path).replace([events[0], mark, *dropped])
        with self.locking_notes():
            self._move_notes_after(mark.step, aside)
            trajectory.replace([*events, mark])

    def _move_notes_after(self, step: int, aside: "AttemptFolder") -> None:
        """Move the notes on later steps aside, since other steps will get those numbers."""
        try:
            notes = self.notes()
        except InputError as error:  # which is no reason to lose a night's attempt
            log.warning("%s Its notes after step %d are on steps that were dropped.", error, step)
            return
        if moved := [note for note in notes if (note.step or 0) > step]:
            write_record(aside.notes_path, StoredNotes(notes=moved))
            self.save_notes([note for note in notes if note not in moved])
            log.warning(
                "%s #%d: %s went with the dropped steps, to %s",
                self.task_id,
                self.number,
                pluralize(len(moved), "note"),
                aside.notes_path,
            )

    def is_cut_off_end(self) -> bool:
        """Tell whether it holds what `cut_back` moved aside, and not a whole try."""
        events = self.events() if self.is_discarded else []
        return len(events) > 1 and isinstance(events[1], Restored)

    def start_over(self) -> None:
        """Discard any earlier try, and make an empty folder."""
        self.discard()
        self.path.mkdir(parents=True)

    def discard(self, *, keep_annotations: bool = False) -> None:
        """Move an earlier try aside. It was paid for, so it is not deleted.

        Its notes and answers go with it, unless the very same attempt is about to be stored again.
        """
        if not self.path.exists():
            return
        with self.locking_notes():
            annotations = self.annotation_paths()
            if not (annotations or self.trajectory_path.exists() or self.patch() is not None):
                shutil.rmtree(self.path, ignore_errors=True)
                return
            self.take_checkpoint()
            aside = self.path.rename(self._next_discarded_path())
            if annotations and keep_annotations:
                self.path.mkdir()
                for path in annotations:
                    (aside / path.name).rename(path)
            elif self.notes_path in annotations:
                log.warning(
                    "%s #%d is replaced, so its notes went with the discarded try, to %s",
                    self.task_id,
                    self.number,
                    aside / self.notes_path.name,
                )

    def _next_discarded_path(self) -> Path:
        names = (self.path.with_name(f"{self.number}.discarded-{n}") for n in count(1))
        return next(name for name in names if not name.exists())

    def _read(self, name: str) -> bytes | None:
        return (self.path / name).read_bytes() if (self.path / name).exists() else None


def _add_cost(event: Event, price: Price | None) -> Event:
    """Fill in the cost of a reply that has none, since a price may be given after a run began."""
    if isinstance(event, Compaction | ExtraRequest) and event.reply:
        return event.model_copy(update={"reply": _add_cost(event.reply, price)})
    if price and isinstance(event, Reply) and event.usage and event.cost_usd is None:
        return event.model_copy(update={"cost_usd": price.of(event.usage)})
    return event
