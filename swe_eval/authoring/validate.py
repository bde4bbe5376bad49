"""`tasks validate`: does a task tell a fix from no fix, every time?"""

import logging
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from typing import Any

from swe_eval.authoring.statement import statement_warnings
from swe_eval.errors import InfrastructureError, InputError
from swe_eval.files import Record, validated, write_record
from swe_eval.grading.altered.check import PassChecker
from swe_eval.grading.grade import Grade
from swe_eval.grading.grader import grade_patch
from swe_eval.grading.reference import Reference
from swe_eval.runs.machines.environments import Environments
from swe_eval.runs.machines.sources import Sources
from swe_eval.runs.parallel import in_parallel
from swe_eval.sandbox.environment import Environment
from swe_eval.sandbox.machine import Machine, SandboxKind
from swe_eval.sandbox.trees import Trees
from swe_eval.tasks.folders import VALIDATION_FILE
from swe_eval.tasks.load import require_tasks
from swe_eval.tasks.task import Task, Validation
from swe_eval.wording import listed

log = logging.getLogger(__name__)


class TaskCheck(Record):
    task_id: str
    problems: list[str] = []
    warnings: list[str] = []
    error: str | None = None  # it could not be checked

    @property
    def valid(self) -> bool:
        return not self.problems and not self.error


def validate(
    tasks: Sequence[Task],
    *,
    repeats: int = 3,
    workers: int = 1,
    sandbox: SandboxKind = "docker",
    image: str | None = None,
    unsafe: bool = False,
    **more: Any,
) -> list[TaskCheck]:
    """Run each task's tests `repeats` times without the reference fix, and as often with it.

    Writes validation.json into a task's folder if it is invalid, or a listed test is skipped or
    expected to fail under the reference fix.
    """
    require_tasks(tasks)
    more |= {"sandbox": sandbox, "image": image, "unsafe": unsafe}
    machine, cancel = validated(Machine, more, "options"), threading.Event()
    environments = Environments(Sources(tasks, machine), machine, cancel, workers)

    def check(task: Task) -> TaskCheck:
        try:
            environments.require_space()
            return check_task(environments.of(replace(task, validation=None)), repeats)
        except (InfrastructureError, InputError) as error:
            return TaskCheck(task_id=task.id, error=str(error))

    checks = {}
    with closing(environments):
        environments.require_some_base(tasks)
        for done, result in enumerate(in_parallel(check, tasks, workers, cancel), 1):
            log.info("[%d/%d] %s checked", done, len(tasks), result.task_id)
            checks[result.task_id] = result
    return [checks[task.id] for task in tasks]


def check_task(environment: Environment, repeats: int) -> TaskCheck:
    task = environment.task
    before = [grade_patch(environment, b"", even_if_empty=True)[0] for _ in range(repeats)]
    after = [grade_patch(environment, task.gold_patch)[0] for _ in range(repeats)]
    problems = list(_problems(task, before, after))
    tolerated = {t: s for t, s in after[0].tests.items() if s == "skipped" or s == "xfailed"}
    warnings = [
        f"{t} is {s} under the reference fix; that is accepted." for t, s in tolerated.items()
    ]
    if early := [
        t
        for t in task.spec.pass_to_pass
        if before[0].tests.get(t) != after[0].tests.get(t) == "passed"
    ]:
        warnings.append(f"Before the fix, {listed(early)} did not pass. Move to fail_to_pass?")
    if after[0].ending == "finished" and after[0].canary == "not_run" and not task.benchmark:
        warnings.append("The canary did not run, so a forged pass is harder to notice.")
    with environment.trees() as trees:
        warnings += statement_warnings(task, trees, environment.snapshot)
        if not _can_be_altered(environment, trees):
            warnings.append("No target test can be altered to fail, so a pass cannot be checked.")

    path = task.folder / VALIDATION_FILE
    if task.benchmark:
        warnings += ["A run still counts it, as its leaderboard does."] * bool(problems)
    elif problems or tolerated:
        try:
            write_record(
                path,
                Validation(content_hash=task.content_hash, problems=problems, tolerated=tolerated),
            )
        except OSError as error:
            warnings.append(f"{path} cannot be written ({error.strerror}), so runs will not know.")
    else:
        with suppress(OSError):
            path.unlink()
    return TaskCheck(task_id=task.id, problems=problems, warnings=warnings)


def _can_be_altered(environment: Environment, trees: Trees) -> bool:
    task = environment.task
    reference = Reference.of(task, trees, environment.snapshot)
    files = [*(test.partition("::")[0] for test in task.listed_tests), *reference.hidden]
    checker = PassChecker(environment, trees, reference, files)
    return bool(checker.alter(task.spec.fail_to_pass).tests)


def _problems(task: Task, before: list[Grade], after: list[Grade]) -> Iterator[str]:
    if unfinished := next((grade for grade in after if grade.ending != "finished"), None):
        how = (
            "outlast test_seconds" if unfinished.ending == "timed_out" else "do not run to the end"
        )
        advice = "" if task.benchmark else "Check test_args and the ids. The runner said: "
        yield f"With the reference fix, the tests {how}. {advice}{unfinished.detail}"
        return
    if any(grade.forged for grade in after):
        yield "With the reference fix, a test that cannot pass is reported to pass."
    flaky = [
        test
        for test in task.listed_tests
        if any(len({grade.tests.get(test) for grade in runs}) > 1 for runs in (before, after))
    ]
    if flaky:
        yield f"Flaky: {listed(flaky)} gave different results on the same code."
    was, now = (
        {t: s for t, s in runs[0].tests.items() if t not in flaky} for runs in (before, after)
    )
    targets = task.spec.fail_to_pass
    if passing := [test for test in targets if was.get(test) == "passed"]:
        yield f"Without the fix, {listed(passing)} passed already."
    if missing := [test for test, status in now.items() if status == "missing"]:
        raised = (f"{e.test}: {e.exception}: {e.message}" for e in after[0].exceptions)
        why = after[0].detail or next(raised, "")
        yield f"With the reference fix, {listed(missing)} never ran. Check task.yaml's ids. {why}"
    if failing := [test for test, status in now.items() if status in ("failed", "error")]:
        yield f"With the reference fix, {listed(failing)} failed."
    if all(now.get(test) in ("skipped", "xfailed") for test in targets):
        yield "With the reference fix, every target test is skipped or expected to fail."
