"""One of the things that are compared: a run, or a plain file of outcomes."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Self

from swe_eval.analysis.statistics import Rate, resolve_rate
from swe_eval.errors import InputError
from swe_eval.files import AnyPath, expanded
from swe_eval.grading.published import read_published
from swe_eval.report.groups import outcomes_by_task, repository_names
from swe_eval.runs.stored.folder import RunFolder
from swe_eval.runs.stored.records import REPLAY, AttemptResult, RunConfig, TaskRecord
from swe_eval.runs.stored.results import result_of
from swe_eval.wording import counted

# As in django__django-11099, and SWE-bench Pro's instance_owner__name-COMMIT-vVERSION.
_BENCHMARK_ID = re.compile(r"(?:instance_)?(.+?)__(.+?)-(?:\d+|[0-9a-f]{40}(?:-v\w+)?)")


@dataclass(frozen=True)
class Entrant:
    name: str
    outcomes: dict[str, list[bool]]  # of each task's graded attempts
    folder: RunFolder | None = None
    config: RunConfig | None = None
    tasks: dict[str, TaskRecord] = field(default_factory=dict)
    results: list[AttemptResult] = field(default_factory=list)
    repositories: dict[str, str] = field(default_factory=dict)
    set_aside: int = 0
    lists_only_resolved: bool = False
    originals: dict[str, str] = field(default_factory=dict)  # by twin, once paired with them

    @classmethod
    def read(cls, path: AnyPath) -> Self:
        if (place := expanded(path)).is_file() and place.name != "run.json":
            published = read_published(place, ())
            outcomes = {task_id: [grade.resolved] for task_id, grade in published.grades.items()}
            return cls(str(path), outcomes, lists_only_resolved=published.lists_only_resolved)
        folder = RunFolder.open(place.parent if place.is_file() else path)
        every = folder.tasks()
        tasks = {task_id: task for task_id, task in every.items() if not task.set_aside}
        results = [
            result_of(folder, t, attempt)
            for i, t in tasks.items()
            for attempt in folder.attempts(i)
        ]
        known = (folder, folder.config(), tasks, results, repository_names(tasks))
        return cls(str(path), outcomes_by_task(results), *known, len(every) - len(tasks))

    @property
    def rate(self) -> Rate:
        rate = resolve_rate(self.outcomes)
        assert rate
        return rate

    def compared_as(self, result: AttemptResult) -> str:
        return self.originals.get(result.task_id, result.task_id)

    def as_originals(self) -> Self:
        """With each twin under its original's id."""
        originals = {i: task.twin.of for i, task in self.tasks.items() if task.twin}
        ids = {i: originals.get(i, i) for i in self.tasks}
        if twice := [i for i, count in Counter(ids.values()).items() if count > 1]:
            raise InputError(
                f"{self.name}: has {twice[0]} in two forms, so it cannot be paired. Run each "
                "kind of twin into a folder of its own, or use 'swe-eval report --with'."
            )
        return replace(
            self,
            originals=originals,
            outcomes={ids.get(i, i): each for i, each in self.outcomes.items()},
            tasks={ids[i]: each for i, each in self.tasks.items()},
            repositories={ids[i]: each for i, each in self.repositories.items()},
        )

    def limited_to(self, counts: dict[str, int]) -> Self:
        """With only these tasks, and only their first so many graded attempts."""
        taken, results = Counter[str](), []
        for result in self.results:
            task_id = self.compared_as(result)
            if result.is_graded and taken[task_id] < counts.get(task_id, 0):
                taken[task_id] += 1
                results.append(result)
        outcomes = {task_id: self.outcomes[task_id][:count] for task_id, count in counts.items()}
        return replace(self, outcomes=outcomes, results=results)

    def share(self, task_id: str) -> Fraction:
        return Fraction(sum(self.outcomes[task_id]), len(self.outcomes[task_id]))

    def repository(self, task_id: str) -> str:
        if task_id in self.tasks:
            return self.repositories[task_id]
        return "/".join(found.groups()) if (found := _BENCHMARK_ID.fullmatch(task_id)) else ""

    def caveats(self, name: str) -> Iterator[str]:
        if self.lists_only_resolved:
            yield f"{name} lists only what it resolved, so any other task counts as unresolved."
        if not (self.folder and self.config):
            return
        outcomes = Counter(result.outcome for result in self.results)
        asked = max(sum(task.attempts for task in self.tasks.values()), len(self.results))
        missing = {"ended in error": outcomes["error"], "ungraded": outcomes["ungraded"]}
        missing["not started"] = asked - len(self.results)
        if parts := [f"{count} {what}" for what, count in missing.items() if count]:
            yield (
                f"{name} is incomplete: of {counted(asked, 'attempt')}, {', '.join(parts)}. "
                "The rest may not be a fair sample."
            )
        if self.set_aside:
            yield f"{name} has no attempt at {counted(self.set_aside, 'task')} that it set aside."
        if stopped := self.folder.stopped():
            yield f"{name} was cut short. {stopped}"
        if self.config.model.startswith(REPLAY) and any(t.twin for t in self.tasks.values()):
            yield f"{name} replays a recording, which cannot see that its tasks are disguised."
        if self.config.fork:
            yield f"{name} did not pay for its first steps. It is a fork {self.config.fork}"


def read_entrants(paths: Sequence[AnyPath], unpaired: bool) -> list[Entrant]:
    entrants = [Entrant.read(path) for path in paths]
    if not set.intersection(*(set(each.outcomes) for each in entrants)):
        entrants = [each.as_originals() for each in entrants]
    known = {i for each in entrants if not each.lists_only_resolved for i in each.outcomes}
    for number, each in enumerate(entrants):
        if each.lists_only_resolved:
            # If it names a task that the others lack, it may lack tasks that they have.
            if unpaired or not known or each.outcomes.keys() - known:
                raise InputError(
                    f"{each.name}: lists only resolved tasks, and may have run on others than the "
                    "rest did, so its rate is unknown. Give a file with both outcomes."
                )
            outcomes = {task_id: each.outcomes.get(task_id, [False]) for task_id in known}
            entrants[number] = replace(each, outcomes=outcomes)
        elif not each.outcomes:
            raise InputError(f"{each.name}: has no graded attempt. 'swe-eval report' says why.")
    return entrants


def left_out(entrants: Sequence[Entrant], shared: dict[str, int], changed: list[str]) -> list[str]:
    extra = sum(len(each.outcomes[i]) - count for each in entrants for i, count in shared.items())
    reasons = {
        "as changed between the runs": (len(changed), "task"),
        "so that the runs have as many": (extra, "later attempt"),
    }
    return [f"Left out, {why}: {counted(*what)}." for why, what in reasons.items() if what[0]]


def shared_tasks(entrants: Sequence[Entrant]) -> tuple[dict[str, int], list[str]]:
    """Those that all have graded, with the fewest attempts that any has; and those that changed."""
    counts, changed = {}, []
    for task_id in sorted(set.intersection(*(set(each.outcomes) for each in entrants))):
        records = [each.tasks[task_id] for each in entrants if task_id in each.tasks]
        commits = sorted((record.commit for record in records if record.id == task_id), key=len)
        hashes = {
            r.twin.content_hash if r.twin and r.id != task_id else r.content_hash for r in records
        }
        same_commit = all(commits[-1].startswith(commit) for commit in commits)
        if same_commit and len(hashes) <= 1:
            # The test needs shares that are alike in kind: 1 attempt against 10 would often differ.
            counts[task_id] = min(len(each.outcomes[task_id]) for each in entrants)
        else:
            changed.append(task_id)
    return counts, changed
