"""Running a candidate's tests with and without its fix, to see which tell the two apart."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from swe_eval.authoring.mining.calendar_ids import made_from_calendar
from swe_eval.authoring.mining.drops import Dropped, Reason
from swe_eval.grading.exam import Exam, last_words
from swe_eval.grading.grade import Grade
from swe_eval.grading.patches import install
from swe_eval.grading.reference import Reference
from swe_eval.grading.runners.runner import TestRun
from swe_eval.sandbox.environment import Environment
from swe_eval.sandbox.sandbox import Sandbox, SandboxBroken
from swe_eval.sandbox.trees import Trees
from swe_eval.tasks.task import Task

# Without the fix, the tests get ten times what they took with it, and this much more.
PATIENCE_SECONDS = 30


@dataclass
class Side:
    """One tree in one sandbox. Its first run is as fresh as a grader's."""

    sandbox: Sandbox
    installed: str
    submitted: str
    seconds: float
    runs: list[TestRun] = field(default_factory=list)


class Trial:
    def __init__(self, environment: Environment, trees: Trees, repeats: int) -> None:
        self._environment, self._trees, self._repeats = environment, trees, repeats
        self._reference = Reference.of(environment.task, trees, environment.snapshot)
        self.test_seconds = 0.0
        self.symptoms = TestRun()  # without the fix
        self.flaky: list[str] = []

    def with_test_lists(self, look_around: Callable[[Sandbox], None]) -> Task:
        """Raises Dropped. `look_around` is given a sandbox, once the task is known to be good."""
        task, start = self._environment.task, self._environment.snapshot
        seconds = task.spec.test_seconds * self._environment.time_multiplier
        with self._side(self._reference.fixed, seconds) as after:
            exam = self._prepare(after, task)
            self._require_sound(exam.judge(first := self._run(after, exam)))
            passing = self._lasting(first, exam)
            if not passing:
                raise Dropped(
                    Reason.NONE_PASS, _first_problem(first, exam) or last_words(first.output)
                )
            with self._side(start, min(seconds, 10 * first.seconds + PATIENCE_SECONDS)) as before:
                self.symptoms = self._run(before, self._prepare(before, task))
                targets = [t for t in passing if self.symptoms.statuses.get(t) != "passed"]
                if not targets:
                    problem = _first_problem(first, exam)
                    raise Dropped(Reason.NO_TARGET, problem and f"with the fix too, {problem}")
                task = _listing(task, targets, passing)
                self.flaky = sorted(self._unsteady(after, task) | self._unsteady(before, task))
            if not (targets := [test for test in targets if test not in self.flaky]):
                raise Dropped(Reason.FLAKY, self.flaky[0])
            look_around(after.sandbox)
        return _listing(task, targets, [test for test in passing if test not in self.flaky])

    @contextmanager
    def _side(self, submitted: str, seconds: float) -> Iterator[Side]:
        with self._environment.sandbox(network=False) as sandbox:
            yield Side(sandbox, self._environment.snapshot, submitted, seconds)

    def _prepare(self, side: Side, task: Task) -> Exam:
        start = self._environment.snapshot
        exam = Exam.of(task, self._trees, self._reference, start, side.submitted)
        install(side.sandbox, self._trees, side.installed, exam.tree)
        side.installed = exam.tree
        return exam

    def _run(self, side: Side, exam: Exam) -> TestRun:
        try:
            run = exam.run(side.sandbox, side.seconds)
        except SandboxBroken as error:
            raise Dropped(Reason.UNFINISHED, str(error)) from None
        self.test_seconds += run.seconds
        side.runs.append(run)
        if run.timed_out and side.submitted == self._environment.snapshot:
            raise Dropped(Reason.HANGS)
        return run

    def _lasting(self, run: TestRun, exam: Exam) -> list[str]:
        """The tests that passed, and that a grader will find under the same id on another day."""
        passed = [t for t, status in run.statuses.items() if status == "passed" and "\0" not in t]
        dated = made_from_calendar(passed, self._trees, exam.tree, datetime.now(UTC), run.seconds)
        return [test for test in passed if test not in dated]

    def _unsteady(self, side: Side, task: Task) -> set[str]:
        """The repeats are of the task as it will be written, and judged as a grader would."""
        exam, first = self._prepare(side, task), side.runs[0].statuses
        grades = [exam.judge(self._run(side, exam)) for _ in range(self._repeats - 1)]
        if side.submitted != self._environment.snapshot:
            for grade in grades:
                self._require_sound(grade)
        statuses = (pair for grade in grades for pair in grade.tests.items())
        return {test for test, status in statuses if status != first.get(test, "missing")}

    @staticmethod
    def _require_sound(grade: Grade) -> None:
        if grade.ending != "finished":
            detail = "they outlast --test-seconds" if grade.ending == "timed_out" else grade.detail
            raise Dropped(Reason.UNFINISHED, detail)
        if grade.forged:
            raise Dropped(Reason.TRIPS, grade.intruder or "")


def _listing(task: Task, targets: list[str], passing: list[str]) -> Task:
    known = set(targets)
    lists = {"fail_to_pass": targets, "pass_to_pass": [t for t in passing if t not in known]}
    return replace(task, spec=task.spec.model_copy(update=lists))


def _first_problem(run: TestRun, exam: Exam) -> str:
    raised = (f"{e.exception}: {e.message}" for e in run.exceptions if not exam.is_canary(e.test))
    return next(raised, "")[:200]
