"""A repository's candidates as draft tasks, and telling the user what was chosen for them."""

import logging
from collections import Counter
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from swe_eval.authoring.mining.drops import REMEDIES, Dropped, Reason
from swe_eval.authoring.mining.history import Candidate, History
from swe_eval.authoring.mining.options import Options
from swe_eval.authoring.mining.proposal import draft_task
from swe_eval.authoring.mining.repository import Repository
from swe_eval.errors import InputError
from swe_eval.sandbox.machine import Machine
from swe_eval.tasks.paths import is_test
from swe_eval.tasks.task import Task

log = logging.getLogger(__name__)

_CHOSEN = ("image", "runner", "shared_setup", "setup", "env", "test_args", "test_command")


class Drafts:
    def __init__(
        self, repository: Repository, options: Options, machine: Machine, folder: Path
    ) -> None:
        """Raises InputError if there is not one."""
        self._repository, self._options, self._machine = repository, options, machine
        self._folder, self._history = folder, History(repository, options)
        self._announced: dict[str, object] = {}
        self._rest = self._draft_all()
        if not (first := next(self._rest, None)):
            raise InputError(self._why_none())
        self._first = first
        if repository.is_shallow:
            log.warning("%s", repository.how_to_deepen)

    def __iter__(self) -> Iterator[tuple[Candidate, Task]]:
        return chain([self._first], self._rest)

    def first(self) -> Task:
        return self._first[1]

    @property
    def walked(self) -> int:
        return self._history.walked

    @property
    def passed_over(self) -> Counter[Reason]:
        return self._history.dropped

    @property
    def progress(self) -> str:
        return f"commit {self.walked:,} of {len(self._history.commits):,}"

    def announce(self, draft: Task) -> None:
        """Says what is not as it was for the one before."""
        chosen = {name: getattr(draft.spec, name) or None for name in _CHOSEN}
        if self._machine.sandbox == "local":
            del chosen["image"]
        if draft.spec.runner == "junit":
            del chosen["test_args"]
        lines = [
            f"  {name}: {'; '.join(value) if isinstance(value, list) else value or 'none'}"
            for name, value in chosen.items()
            if value != self._announced.get(name)
        ]
        if lines:
            log.info("From %s (%s) back:\n%s", draft.id, draft.spec.created_at, "\n".join(lines))
        self._announced = chosen

    def _draft_all(self) -> Iterator[tuple[Candidate, Task]]:
        repository, image = self._repository, self._machine.image
        for candidate in self._history.candidates():
            folder = self._folder / f"{repository.name}-{candidate.commit[:10]}"
            try:
                yield candidate, draft_task(candidate, repository, self._options, image, folder)
            except Dropped as dropped:
                self._history.dropped[dropped.reason] += 1

    def _why_none(self) -> str:
        repository, dropped = self._repository, self._history.dropped
        if repository.is_shallow:
            return f"No commit is a candidate. {repository.how_to_deepen}"
        if not any(map(is_test, repository.trees().entries(repository.tip))):
            return (
                f"{repository.place}: has no tests, and a task needs some that its fix makes pass. "
                "They are looked for in tests/, test/, spec/ and __tests__/, and in files such as "
                "test_x.py, x_test.go and x.test.js. If they are on another branch, give --branch."
            )
        counts = "".join(f"\n  {count:,}  {reason}" for reason, count in dropped.most_common())
        remedy = "A task needs a commit that changes source and tests together."
        if dropped[Reason.NO_RUNNER]:
            remedy = REMEDIES[Reason.NO_RUNNER]
        elif self._options.since or dropped[Reason.TOO_LARGE] or dropped[Reason.TOO_SMALL]:
            remedy = "Widen --since, --max-files, --min-lines or --max-lines."
        return f"{repository.place}: no commit is a candidate. {remedy}{counts}"
