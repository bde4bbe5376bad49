"""What came of mining."""

from collections import Counter
from datetime import date
from itertools import islice

from swe_eval.authoring.mining.drafts import Drafts
from swe_eval.authoring.mining.drops import REMEDIES, Dropped, Reason
from swe_eval.authoring.mining.miner import Outcome
from swe_eval.authoring.mining.statements import from_messages
from swe_eval.files import Record
from swe_eval.tasks.folders import read_task
from swe_eval.tasks.task import Task


class Listed(Record):
    """A candidate, in a dry run."""

    id: str
    created_at: date
    files: int
    lines: int
    runner: str
    title: str


class Drops(Record):
    reason: str
    count: int
    example: str = ""
    remedy: str = ""


class Timing(Record):
    """Of one candidate that this call tried, in seconds."""

    id: str
    kept: bool
    build: float
    trial: float  # all that follows the build
    tests: float  # the part of that which the test runner took


class Mined(Record):
    tasks: list[str] = []  # the ids of those in the folder, from earlier calls too
    marks: dict[str, int] = {}
    candidates: list[Listed] = []
    commits: int = 0  # that were looked at
    passed_over: list[Drops] = []  # those that were no candidates
    dropped: list[Drops] = []
    errors: int = 0
    stopped: str | None = None
    cost_usd: float | None = None
    timings: list[Timing] = []


class Summary:
    def __init__(self) -> None:
        self.tasks: list[str] = []
        self.dropped: Counter[Reason] = Counter()
        self._marks: Counter[str] = Counter()
        self._examples: dict[Reason, str] = {}
        self._timings: list[Timing] = []

    def found(self, draft: Task) -> None:
        self._keep(read_task(draft.folder))

    def drop(self, draft: Task, dropped: Dropped) -> None:
        self.dropped[dropped.reason] += 1
        if dropped.detail:
            self._examples.setdefault(dropped.reason, f"{draft.id}: {dropped.detail}")

    def add(self, outcome: Outcome) -> None:
        if outcome.dropped:
            self.drop(outcome.task, outcome.dropped)
        else:
            self._keep(outcome.task)
        times = {part: getattr(outcome, f"{part}_seconds") for part in ("build", "trial")}
        kept, tests = not outcome.dropped, outcome.test_seconds
        self._timings.append(Timing(id=outcome.task.id, kept=kept, tests=tests, **times))

    def finished(self, drafts: Drafts, cost: float | None, stopped: str | None) -> Mined:
        return Mined(
            tasks=sorted(self.tasks),
            marks=dict(self._marks.most_common()),
            commits=drafts.walked,
            passed_over=self._counted(drafts.passed_over),
            dropped=self._counted(self.dropped),
            errors=self.dropped[Reason.ERROR],
            stopped=stopped,
            cost_usd=cost,
            timings=self._timings,
        )

    def of_candidates(self, drafts: Drafts, limit: int | None) -> Mined:
        listed: list[Listed] = []
        for candidate, draft in islice(drafts, limit):
            if not listed:
                drafts.announce(draft)
            size = {"files": len(candidate.code), "lines": candidate.lines}
            about = {"created_at": candidate.written, "runner": draft.spec.runner}
            title = (from_messages(candidate.messages) or candidate.messages[0]).partition("\n")[0]
            listed.append(Listed.model_validate({"id": draft.id, "title": title} | size | about))
        return self.finished(drafts, None, None).model_copy(update={"candidates": listed})

    def _keep(self, task: Task) -> None:
        self.tasks.append(task.id)
        self._marks.update(task.spec.marks)

    def _counted(self, counts: Counter[Reason]) -> list[Drops]:
        examples = self._examples
        return [
            Drops(reason=r, count=n, example=examples.get(r, ""), remedy=REMEDIES.get(r, ""))
            for r, n in counts.most_common()
        ]
