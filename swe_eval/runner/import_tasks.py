"""Which task an imported attempt is of, with the tasks at hand or without them."""

from collections.abc import Collection, Iterable, Mapping

from swe_eval.store.attempt_folder import AttemptFolder
from swe_eval.store.outcomes import Published
from swe_eval.store.records import TaskRecord
from swe_eval.tasks.ids import is_usable_id, make_id, repository_in_id
from swe_eval.tasks.task import Task
from swe_eval.trajectory.formats.found import Found
from swe_eval.trajectory.log import start_of


class TaskMatcher:
    """Matches names with the chosen tasks. With no tasks, every name is a task of its own."""

    def __init__(self, tasks: Mapping[str, Task], named_elsewhere: Iterable[str]) -> None:
        """`named_elsewhere` are the ids in the outcomes, the predictions and an earlier import."""
        self._tasks = tasks
        self._expected = set(tasks or filter(is_usable_id, named_elsewhere))

    def get(self, task_id: str) -> Task | None:
        return self._tasks.get(task_id)

    def is_expected(self, name: str) -> bool:
        """Tell whether a name is known to be a task's, or has the form of a benchmark's ids."""
        return name in self._expected or (not self._tasks and bool(repository_in_id(name)))

    def match(self, found: Found) -> str | None:
        """Give the id of a trajectory's task, or None if that is not a chosen one."""
        if self._tasks:
            return found.task_among(self._tasks)
        own = found.own_task_id()
        return own if own in self._expected else found.task_among(self._expected) or own

    def match_name(self, name: str) -> str | None:
        if self._tasks:
            return name if name in self._tasks else None
        return make_id(name)

    def coverable(self, predicted: Collection[str], published: Published) -> set[str]:
        """Give the tasks of which a patch or an outcome makes an attempt.

        With no tasks, a list of the resolved ones adds none: it would add only successes.
        """
        if self._tasks:
            return set(self._tasks)
        judged = () if published.lists_only_resolved else published.ids
        return set(filter(is_usable_id, [*predicted, *judged]))


def describe_unknown_task(task_id: str, attempts: Iterable[AttemptFolder]) -> TaskRecord:
    """Describe a task that is not at hand. An attempt's prompt stands for its statement."""
    starts = (start_of(attempt.events()) for attempt in attempts)
    return TaskRecord(
        id=task_id,
        is_known=False,
        repo=repository_in_id(task_id),
        problem_statement=next((s.task_prompt for s in starts if s and s.task_prompt), ""),
        fix={},
        fail_to_pass=[],
        commit="",
        content_hash="",
        base=None,
        attempts=0,
        grading_network=False,
        created_at=None,
        visibility=None,
    )
