"""How far a long job has come, and the observer that is told."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from swe_eval.errors import InputError
from swe_eval.util.formatting import dollars, duration, pluralize

log = logging.getLogger(__name__)

HEARTBEAT_SECONDS = 60


@dataclass(frozen=True)
class AttemptCounts:
    """Where the attempts of `run` or `grade` stand."""

    running: int
    grading: int
    resolved: int
    errors: int
    awaiting_image: int = 0  # while a registry limits pulls


@dataclass(frozen=True)
class RunProgress:
    """Where one run of a matrix stands."""

    name: str  # of its folder
    done: int
    total: int
    attempts: AttemptCounts
    spent: float | None
    paused: bool  # while its provider is down
    stopped: str | None  # why it takes no more tasks


@dataclass(frozen=True)
class Progress:
    """The state of a job. Its items are attempts, tasks, questions or pages."""

    done: int
    total: int | None  # None: it is not known beforehand
    news: str = ""  # what has just finished; empty if only time has passed
    attempts: AttemptCounts | None = None
    spent: float | None = None  # in dollars
    projected: float | None = None  # what will have been spent in the end
    seconds_left: float | None = None
    paused: bool = False  # while the provider is down; in a matrix, every provider
    runs: tuple[RunProgress, ...] = ()  # of a matrix. The other fields are of them all together

    @property
    def count(self) -> str:
        return f"{self.done}/{self.total}" if self.total is not None else str(self.done)

    @property
    def status(self) -> str:
        """All that is known beside the count, as one line."""
        parts = []
        if attempts := self.attempts:
            parts.append(f"{attempts.running} running, {attempts.grading} grading")
            parts.append(f"{attempts.resolved} resolved, {pluralize(attempts.errors, 'error')}")
            if attempts.awaiting_image:
                parts.append(f"{attempts.awaiting_image} waiting for the registry's pull limit")
        if self.spent is not None and self.projected and self.done != self.total:
            parts.append(f"{dollars(self.spent)} of about {dollars(self.projected)}")
        elif self.spent is not None:
            parts.append(dollars(self.spent))
        if self.paused:
            parts.append("paused: the provider is down")
        elif self.seconds_left:
            parts.append(f"about {duration(self.seconds_left)} left")
        if not self.paused and (paused := sum(run.paused for run in self.runs)):
            parts.append(f"{pluralize(paused, 'run')} paused")
        return ", ".join(parts)

    def __str__(self) -> str:
        details = " | ".join(part for part in (self.news, self.status) if part)
        return f"[{self.count}] {details}".rstrip()


class Observer:
    """Is told how a job goes. This one writes to the logger `swe_eval`; override what you need."""

    _logged_at: float | None = None

    def on_progress(self, progress: Progress) -> None:
        """Receive the job's state: when an item ends, and several times a second in a run."""
        now = time.monotonic()
        if self._logged_at is None:
            self._logged_at = now
        if progress.news or now - self._logged_at > HEARTBEAT_SECONDS:
            self._logged_at = now
            log.info("%s", progress)

    def on_event(self, task_id: str, attempt: int, event: Any) -> None:
        """Receive an event of a streamed attempt as it is recorded, in that attempt's thread."""

    def on_plan(self, plan: str) -> None:
        """Receive the text in which a dry run says what it would do."""
        log.info("%s", plan)


class GuardedObserver(Observer):
    """Passes everything on to a caller's observer, whose bugs must not end a paid job."""

    def __init__(self, observer: Observer | None) -> None:
        if observer is not None and not isinstance(observer, Observer):
            raise InputError("`observer`: give an instance of a subclass of swe_eval.Observer.")
        self._observer = observer or Observer()
        self._warned_of: set[str] = set()

    def on_progress(self, progress: Progress) -> None:
        with self._guarding("on_progress"):
            self._observer.on_progress(progress)

    def on_event(self, task_id: str, attempt: int, event: Any) -> None:
        with self._guarding("on_event"):
            self._observer.on_event(task_id, attempt, event)

    def on_plan(self, plan: str) -> None:
        with self._guarding("on_plan"):
            self._observer.on_plan(plan)

    @contextmanager
    def _guarding(self, method: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if method not in self._warned_of:
                self._warned_of.add(method)
                name = f"{type(self._observer).__name__}.{method}"
                log.warning("%s raised %r. The job goes on.", name, error, exc_info=True)


class ProgressCounter:
    """Counts a job's finished items for an observer."""

    def __init__(self, observer: Observer, total: int | None, done: int = 0) -> None:
        self._observer = observer
        self.total = total
        self.done = done

    def advance(self, news: str, *, spent: float | None = None) -> None:
        self.done += 1
        self._observer.on_progress(Progress(self.done, self.total, news, spent=spent))
