"""How far a batch has come. Log records carry it, as their attribute `progress`."""

from dataclasses import dataclass

from swe_eval.runs.stored.records import AttemptResult
from swe_eval.wording import counted, dollars


@dataclass(frozen=True)
class Progress:
    total: int
    done: int  # graded, or ended in error
    resolved: int
    errors: int
    running: int
    grading: int
    spent: float | None
    projected: float | None
    seconds_left: float | None
    paused: bool

    def __str__(self) -> str:
        parts = [f"{self.running} running", f"{self.grading} grading", f"{self.resolved} resolved"]
        parts.append(counted(self.errors, "error"))
        if self.spent is not None:
            projected = f" of about {dollars(self.projected)}" if self.projected else ""
            parts.append(dollars(self.spent) + projected * (self.done < self.total))
        if self.paused:
            parts.append("paused: the provider is down")
        elif self.seconds_left:
            parts.append(f"about {_duration(self.seconds_left)} left")
        return ", ".join(parts)


class Pace:
    """The mean time that a stage has taken."""

    def __init__(self) -> None:
        self._seconds, self._count = 0.0, 0

    def add(self, seconds: float) -> None:
        self._seconds += seconds
        self._count += 1

    def seconds_for(self, waiting: int, running: int, at_once: int) -> float:
        if not self._count or not waiting + running:
            return 0
        rounds = max((waiting + running / 2) / at_once, 1 if waiting else 0.5)
        return rounds * self._seconds / self._count


def outcome_line(result: AttemptResult) -> str:
    why = result.failure.category if result.failure else (result.error or "").partition("\n")[0]
    ending = f"{result.outcome} ({why:.200})" if why else result.outcome
    return f"{result.task_id} #{result.attempt}: {ending}"


def _duration(seconds: float) -> str:
    if seconds < 100:
        return f"{max(seconds, 1):.0f} s"
    hours, minutes = divmod(round(seconds / 60), 60)
    return f"{hours} h {minutes:02} min" if hours else f"{minutes} min"
