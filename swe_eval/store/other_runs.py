"""How tasks went in the runs, or the files of outcomes, that --with names."""

import logging
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from swe_eval.analysis.audit.task_text import TaskText
from swe_eval.analysis.findings import NO_VERDICT
from swe_eval.errors import InputError
from swe_eval.grading.grade import Grade
from swe_eval.patch.same_code import has_same_code, other_test_changes
from swe_eval.store.outcomes import read_published
from swe_eval.store.run_folder import RunFolder
from swe_eval.tasks.audit import OtherRun
from swe_eval.tasks.ids import repository_in_id
from swe_eval.tasks.task import Task
from swe_eval.util.files import expand_path
from swe_eval.util.formatting import join_truncated
from swe_eval.util.option_names import option

log = logging.getLogger(__name__)


class _Outcome(NamedTuple):
    task_id: str
    grade: Grade
    patch: bytes | None


def read_other_runs(
    paths: Sequence[Path], tasks: Mapping[str, TaskText], at_hand: Mapping[str, Task]
) -> dict[str, list[OtherRun]]:
    """Say, for each task, how it went in each run that reached a verdict on it.

    A log with no report beside it is read only if its task is `at_hand`.
    Raises InputError if a path cannot be read, or has no outcome of any of the tasks.
    """
    found: dict[str, list[OtherRun]] = {task_id: [] for task_id in tasks}
    for path, name in _name_runs(paths).items():
        by_task: dict[str, list[_Outcome]] = {}
        outcomes, rate = _read_outcomes(path, tasks, at_hand)
        for outcome in outcomes:
            if outcome.grade.detail != NO_VERDICT:
                by_task.setdefault(outcome.task_id, []).append(outcome)
        if not by_task:
            log.warning("%s has no outcome of these tasks, such as %s.", path, min(tasks))
        for task_id, own in by_task.items():
            found[task_id].append(_sum_up(name, rate, own, tasks[task_id]))
    if not any(found.values()):
        raise InputError(
            f"{option('others')}: none has an outcome of these tasks. Name runs of the same tasks."
        )
    return found


def _name_runs(paths: Sequence[Path]) -> dict[Path, str]:
    """Name each distinct path by as few of its last parts as tell it from the others."""
    distinct = list(dict.fromkeys(expand_path(path).resolve() for path in paths))

    def name(path: Path) -> str:
        for length in range(1, len(path.parts)):
            if sum(other.parts[-length:] == path.parts[-length:] for other in distinct) == 1:
                return "/".join(path.parts[-length:])
        return str(path)

    return {path: name(path) for path in distinct}


def _read_outcomes(
    path: Path, tasks: Mapping[str, TaskText], at_hand: Mapping[str, Task]
) -> tuple[list[_Outcome], float]:
    """Give a run's outcomes of `tasks`, and the share of all its attempts that it resolved."""
    if not path.exists():
        raise InputError(
            f"{option('others', str(path))}: does not exist. Name a run or a file of outcomes."
        )
    if RunFolder(path).exists():
        return _read_run(RunFolder.open(path), tasks)
    published = read_published(path, tasks, given_as="others")
    if published.lists_only_resolved and not are_related(published.ids, tasks):
        return [], 0  # every task that it does not list would count as failed
    for problem in published.skipped.values():
        log.warning("%s", problem)
    outcomes = []
    for task_id in filter(published.has_verdict, tasks):
        patch = published.patch(task_id)
        graded = published.grade(task_id, at_hand.get(task_id), patch)
        if graded and task_id not in published.empty_patches:
            outcomes.append(_Outcome(task_id, graded[0], patch))
    # A list of the resolved tasks does not say how many were tried.
    grades = {each.task_id: each.grade for each in outcomes}
    if not published.lists_only_resolved:
        grades = published.grades | grades
    return outcomes, _resolve_rate(grades.values())


def are_related(listed: set[str], task_ids: Collection[str]) -> bool:
    """Tell whether a list of ids has one of these tasks, or one of the same repository."""
    repositories = set(filter(None, map(repository_in_id, task_ids)))
    return any(each in task_ids or repository_in_id(each) in repositories for each in listed)


def _read_run(run: RunFolder, tasks: Mapping[str, TaskText]) -> tuple[list[_Outcome], float]:
    outcomes, grades, changed = [], [], []
    for task_id, record in run.tasks().items():
        graded = [(each, grade) for each in run.attempts(task_id) if (grade := each.grade())]
        grades += [grade for _, grade in graded]
        if not (graded and (task := tasks.get(task_id))):
            continue
        # What a different statement or different tests came to says nothing of these.
        # Tests that are in a task's image may have been read for only one of the two.
        tests = run.task_patches(task_id)[1] or task.test_patch
        then = (record.problem_statement, tests, set(record.fail_to_pass))
        now = (task.problem_statement, task.test_patch or tests, set(task.fail_to_pass))
        if record.is_known and task.fail_to_pass and then != now:
            changed.append(task_id)
        else:
            outcomes += [_Outcome(task_id, grade, each.patch()) for each, grade in graded]
    if changed:
        log.warning(
            "%s had another statement or other tests for %s, so those outcomes are left out.",
            run.path,
            join_truncated(changed),
        )
    return outcomes, _resolve_rate(grades)


def _resolve_rate(grades: Collection[Grade]) -> float:
    return sum(grade.resolved for grade in grades) / len(grades) if grades else 0


def _sum_up(name: str, rate: float, outcomes: Sequence[_Outcome], task: TaskText) -> OtherRun:
    failed = [each for each in outcomes if not each.grade.resolved]
    failing = [set(each.grade.failing) for each in failed if each.grade.failing]
    tested = [each for each in failed if each.grade.ending == "finished" and not each.grade.forged]
    return OtherRun(
        name=name,
        attempts=len(outcomes),
        resolved=len(outcomes) - len(failed),
        resolve_rate=rate,
        with_test_results=len(failing),
        always_failing=sorted(set.intersection(*failing)) if failing else None,
        fails_like_gold=any(
            has_same_code(each.patch, task.gold_patch)
            and not other_test_changes(each.patch, task.test_patch)
            for each in tested
            if each.patch
        ),
    )
