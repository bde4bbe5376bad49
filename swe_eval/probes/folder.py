"""The layout of a folder of probes. It stands alone, and scores are worked out when it is read."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any, Self

from swe_eval.errors import InputError
from swe_eval.models.profiles import Price
from swe_eval.probes.questions import ProbeName, Question
from swe_eval.probes.scoring import without_thinking
from swe_eval.store.run_folder import writing_to
from swe_eval.trajectory.events import Reply
from swe_eval.util.atomic_write import write_record
from swe_eval.util.files import FORMAT_VERSION, AnyPath, Record, expand_path, read_record

_CONFIG = "probes.json"
_DAMAGED = "Restore it from a copy."


class ProbeConfig(Record):
    format: int = FORMAT_VERSION
    model: str
    profile: str | None = None
    api_base: str | None = None
    price: Price | None = None
    parameters: dict[str, Any] = {}
    stopped: str | None = None  # why the last command left questions unasked


class ProbedTask(Record):
    id: str
    repository: str
    content_hash: str
    is_control: bool
    twin_of: str | None
    created_at: date | None
    visibility: str | None
    questions: dict[ProbeName, Question]


class ProbeAnswer(Record):
    replies: list[Reply] = []  # all that were paid for. The last is the one that counts
    error: str | None = None
    parameters: dict[str, Any] = {}

    @property
    def text(self) -> str:
        return without_thinking(self.replies[-1].text) if self.replies else ""

    def is_due(self, parameters: dict[str, Any]) -> bool:
        """One that was cut off is worth asking for again once the limit has been raised."""
        is_cut_off = bool(self.replies) and self.replies[-1].finish_reason == "length"
        return not self.text or (is_cut_off and parameters != self.parameters)

    def costs(self, price: Price | None) -> list[float | None]:
        """A price may be given only once some questions have been asked."""
        return [
            price.of(reply.usage)
            if reply.cost_usd is None and price and reply.usage
            else reply.cost_usd
            for reply in self.replies
        ]


@dataclass(frozen=True)
class ProbeFolder:
    path: Path

    @classmethod
    def open(cls, path: AnyPath) -> Self:
        if not (folder := cls(expand_path(path))).exists():
            raise InputError(f"{path}: holds no probes. Name a folder that 'probe' wrote.")
        return folder

    def exists(self) -> bool:
        return (self.path / _CONFIG).is_file()

    def stores(self, path: Path) -> bool:
        return any(path.is_relative_to(self.path / name) for name in (_CONFIG, "tasks"))

    def writing(self) -> AbstractContextManager[None]:
        return writing_to(self.path, _CONFIG, "a folder of probes")

    def config(self) -> ProbeConfig:
        return read_record(self.path / _CONFIG, ProbeConfig, _DAMAGED)

    def save_config(self, config: ProbeConfig) -> None:
        write_record(self.path / _CONFIG, config)

    def tasks(self) -> dict[str, ProbedTask]:
        paths = sorted(self.path.glob("tasks/*/questions.json"))
        return {path.parent.name: read_record(path, ProbedTask, _DAMAGED) for path in paths}

    def save_task(self, task: ProbedTask) -> None:
        write_record(self.path / "tasks" / task.id / "questions.json", task)

    def answer(self, task_id: str, probe: ProbeName) -> ProbeAnswer:
        if not (path := self._answer_path(task_id, probe)).exists():
            return ProbeAnswer()
        return read_record(path, ProbeAnswer, "Delete it, and the question is asked again.")

    def save_answer(self, task_id: str, probe: ProbeName, answer: ProbeAnswer) -> None:
        write_record(self._answer_path(task_id, probe), answer)

    def _answer_path(self, task_id: str, probe: ProbeName) -> Path:
        return self.path / "tasks" / task_id / f"{probe}.json"
