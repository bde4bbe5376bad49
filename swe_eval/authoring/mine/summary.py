"""Counting what came of the candidates."""

from collections import Counter
from itertools import islice
from pathlib import Path

from swe_eval.authoring.mine.describe.messages import from_messages
from swe_eval.authoring.mine.drafts import Drafts
from swe_eval.authoring.mine.folders import MinedFolder, MiningRecord
from swe_eval.authoring.mine.miner import MiningOutcome
from swe_eval.authoring.mine.outcomes import (
    REMEDIES,
    Dropped,
    Drops,
    Listed,
    Mined,
    Reason,
    Timing,
)
from swe_eval.tasks.task import Task
from swe_eval.util.formatting import join_truncated


class MiningSummary:
    """Adds up what came of each candidate, in this command and in earlier ones."""

    def __init__(self) -> None:
        self.tasks: list[str] = []
        self.dropped: Counter[Reason] = Counter()
        self._set_aside: Counter[Reason] = Counter()
        self._marks: Counter[str] = Counter()
        self._tests: Counter[str] = Counter()
        self._examples: dict[Reason, str] = {}
        self._edited: list[str] = []  # of those set aside
        self._timings: list[Timing] = []

    def add_existing(self, folder: Path) -> None:
        """Count a task that an earlier command wrote. The user may have moved it back."""
        mined = MinedFolder.open(folder)
        if mined and mined.is_aside and mined.is_edited:
            self._set_aside[Reason.EDITED] += 1
            self._edited.append(folder.name)
            self._examples[Reason.EDITED] = join_truncated(self._edited)
        elif mined:
            outdated: dict[str, list[str]] = {"notes": []} if mined.is_edited else {}
            self._add_written(folder.name, mined.record.model_copy(update=outdated), mined.is_aside)
        else:
            self.tasks.append(folder.name)

    def add_dropped(self, draft: Task, dropped: Dropped) -> None:
        self.dropped[dropped.reason] += 1
        if dropped.detail:
            self._examples.setdefault(dropped.reason, f"{draft.id}: {dropped.detail}")

    def add(self, outcome: MiningOutcome) -> None:
        if outcome.record:
            self._add_written(outcome.task.id, outcome.record, bool(outcome.dropped))
        elif outcome.dropped:
            self.add_dropped(outcome.task, outcome.dropped)
        timing = Timing(
            id=outcome.task.id,
            kept=not outcome.dropped,
            build=outcome.build_seconds,
            trial=outcome.trial_seconds,
            tests=outcome.test_seconds,
        )
        self._timings.append(timing)

    def to_result(self, drafts: Drafts | None) -> Mined:
        return Mined(
            tasks=sorted(self.tasks),
            marks=dict(self._marks.most_common()),
            tests=dict(self._tests.most_common()),
            commits=drafts.walked if drafts else 0,
            passed_over=self._list_drops(drafts.passed_over) if drafts else [],
            set_aside=self._list_drops(self._set_aside),
            dropped=self._list_drops(self.dropped),
            errors=self.dropped[Reason.ERROR],
            timings=self._timings,
        )

    def list_candidates(self, drafts: Drafts, limit: int | None) -> Mined:
        """Give the result of a dry run, which tries nothing."""
        listed: list[Listed] = []
        for candidate, draft in islice(drafts, limit):
            if not listed:
                drafts.announce(draft)
            statement = from_messages(candidate.messages) or candidate.messages[0]
            listed.append(
                Listed(
                    id=draft.id,
                    created_at=candidate.written,
                    files=len(candidate.code),
                    lines=candidate.lines,
                    runner=draft.spec.runner,
                    title=statement.partition("\n")[0],
                )
            )
        return self.to_result(drafts).model_copy(update={"candidates": listed})

    def _add_written(self, task_id: str, record: MiningRecord, is_aside: bool) -> None:
        if is_aside:
            why = record.why_set_aside or Dropped(Reason.MARKED)
            self._set_aside[why.reason] += 1
            self._examples.setdefault(why.reason, f"{task_id}: {why.detail}".removesuffix(": "))
            return
        self.tasks.append(task_id)
        self._marks.update(record.notes)
        self._tests.update([record.tests] if record.tests else [])

    def _list_drops(self, counts: Counter[Reason]) -> list[Drops]:
        examples = self._examples
        return [
            Drops(reason=r, count=n, example=examples.get(r, ""), remedy=REMEDIES.get(r, ""))
            for r, n in counts.most_common()
        ]
