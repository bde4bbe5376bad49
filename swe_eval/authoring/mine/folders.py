"""A mined task's folder, with the record from which its statement can be written again."""

import hashlib
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, Self

from swe_eval.authoring.ledger import staging
from swe_eval.authoring.mine.outcomes import Dropped, Reason
from swe_eval.authoring.mine.symptoms import Symptom
from swe_eval.tasks.formats.native import MINING_FILE, read_task, task_files
from swe_eval.tasks.task import Task
from swe_eval.util.atomic_write import write_atomically, write_record
from swe_eval.util.files import FORMAT_VERSION, Record, read_record, read_text

SET_ASIDE = ".set-aside"  # in the output folder, where no command looks for tasks
EARLIER_STATEMENT = "problem_statement.earlier.md"
_NO_STATEMENT = "No fair statement could be written for this task."

# From weakest to strongest. Only release 0.1 wrote from the message alone.
Source = Literal["message", "symptoms", "model", "issue"]
SOURCE_NAMES: dict[Source, str] = {
    "message": "the commit message",
    "symptoms": "the symptoms",
    "model": "a model",
    "issue": "an issue",
}
_HEADING = re.compile(r"# Mined from commit ([0-9a-f]{40})\.(?: The statement is from (.*)\.)?")
_MARKS = re.compile(r"^marks:.*\n(?: *- .*\n)*", re.MULTILINE)


@dataclass(frozen=True)
class ProblemStatement:
    """A problem statement, and what is wrong with it."""

    text: str  # empty if none could be written
    source: Source
    notes: list[str] = field(default_factory=list)  # the kinds of an audit's findings
    unfit: Dropped | None = None
    tried: list[Source] = field(default_factory=list)


class MiningRecord(Record):
    """mining.json. It tells of the fix and the hidden tests, so it is as private as they are."""

    format: int = FORMAT_VERSION
    commit: str
    messages: list[str] = []
    tests: str = ""  # which of them the task lists, in words
    symptoms: dict[str, Symptom] = {}
    flaky: list[str] = []  # the test functions that flaked in its trial
    source: Source = "symptoms"
    tried: list[Source] = []
    # Of the last statements that mining wrote. Any other is the user's. Empty: that is not known.
    hashes: list[str] = []
    notes: list[str] = []
    set_aside: str | None = None  # the name of a Reason
    detail: str = ""

    @property
    def why_set_aside(self) -> Dropped | None:
        reason = Reason.__members__.get(self.set_aside or "")
        return Dropped(reason, self.detail) if reason else None

    def with_statement(self, statement: ProblemStatement, earlier: str = "") -> Self:
        """Give the record of a new statement. The `earlier` one counts too, in case of a kill."""
        unfit = statement.unfit
        texts = filter(None, [earlier, statement.text or _NO_STATEMENT])
        update = {
            "source": statement.source,
            "tried": list(dict.fromkeys(self.tried + statement.tried)),
            "hashes": list(map(hash_statement, texts)),
            "notes": statement.notes,
            "set_aside": unfit.reason.name if unfit else None,
            "detail": unfit.detail if unfit else "",
        }
        return self.model_copy(update=update)


def hash_statement(text: str) -> str:
    """Hash a statement as it is read back from its file."""
    lines = re.sub(r"\r\n?", "\n", text).strip()
    return hashlib.sha256(lines.encode(errors="replace")).hexdigest()[:16]


@dataclass(frozen=True)
class MinedFolder:
    """A task that mining wrote, among the others or set aside."""

    task: Task
    record: MiningRecord

    @classmethod
    def create(cls, task: Task, record: MiningRecord, statement: ProblemStatement) -> Self:
        """Write a task's folder, so that it appears whole or not at all."""
        record = record.with_statement(statement)
        text = statement.text or _NO_STATEMENT
        note = f"Mined from commit {record.commit}.\n# The tests are {record.tests}."
        settings = task.spec.model_dump(exclude_defaults=True)
        files = task_files(note, settings, text, task.require_gold_patch(), task.test_patch)
        place = _place_for(task.folder, is_aside=bool(statement.unfit))
        with staging(task.folder) as unfinished:
            for name, content in files.items():
                (unfinished / name).write_bytes(content)
            write_record(unfinished / MINING_FILE, record)
            unfinished.rename(place)
        return cls(replace(task, problem_statement=text, folder=place), record)

    @classmethod
    def open(cls, folder: Path) -> Self | None:
        """Read a task's folder. None if mining did not write it."""
        task = read_task(folder)
        if (folder / MINING_FILE).exists():
            remedy = "Delete it. The task works without it."
            return cls(task, read_record(folder / MINING_FILE, MiningRecord, remedy))
        heading = _HEADING.match(read_text(folder / "task.yaml"))
        if not heading:
            return None
        sources = {name: source for source, name in SOURCE_NAMES.items()}
        return cls(task, MiningRecord(commit=heading[1], source=sources.get(heading[2], "issue")))

    @property
    def is_aside(self) -> bool:
        return self.task.folder.parent.name == SET_ASIDE

    @property
    def is_edited(self) -> bool:
        """Whether the statement is known not to be one that mining wrote."""
        hashes = self.record.hashes
        return bool(hashes) and hash_statement(self.task.problem_statement) not in hashes

    def note_tried(self, statement: ProblemStatement) -> None:
        """Store that a statement's sources were tried, so that a model is not paid twice."""
        tried = list(dict.fromkeys(self.record.tried + statement.tried))
        write_record(
            self.task.folder / MINING_FILE, self.record.model_copy(update={"tried": tried})
        )

    def replace_statement(self, statement: ProblemStatement) -> None:
        """Write another statement, and set the task aside or bring it back as that calls for."""
        folder, old = self.task.folder, self.task.problem_statement
        if not self.record.hashes:  # it may be the user's
            write_atomically(folder / EARLIER_STATEMENT, f"{old}\n".encode())
        write_record(folder / MINING_FILE, self.record.with_statement(statement, old))
        text = statement.text or _NO_STATEMENT
        write_atomically(folder / "problem_statement.md", f"{text}\n".encode())
        settings = read_text(folder / "task.yaml")
        if (heading := _HEADING.match(settings)) and heading[2]:
            # Release 0.1 wrote there what was true of its own statement.
            rest = _MARKS.sub("", settings[heading.end() :])
            write_atomically(
                folder / "task.yaml", f"# Mined from commit {heading[1]}.{rest}".encode()
            )
        among_others = folder.parents[1] / folder.name if self.is_aside else folder
        place = _place_for(among_others, is_aside=bool(statement.unfit))
        if not place.exists():
            folder.rename(place)


def aside_of(folder: Path) -> Path:
    """Give the place that a task's folder has while it is set aside."""
    return folder.parent / SET_ASIDE / folder.name


def _place_for(folder: Path, *, is_aside: bool) -> Path:
    place = aside_of(folder) if is_aside else folder
    place.parent.mkdir(exist_ok=True)
    return place


def list_folders(output: Path, repository: str) -> Iterator[Path]:
    """List the folders that are named like a repository's tasks, and then those set aside."""
    name = re.compile(rf"{re.escape(repository)}-[0-9a-f]{{10}}")
    for parent in (output, output / SET_ASIDE):
        if parent.is_dir():
            yield from (path for path in sorted(parent.iterdir()) if name.fullmatch(path.name))
