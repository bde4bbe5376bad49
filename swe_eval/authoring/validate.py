"""`tasks validate`: does a task tell a fix from no fix, and does its statement say enough?"""

from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace

from swe_eval.analysis.audit.task_text import OldCode, TaskText
from swe_eval.analysis.audit.text import audit_text
from swe_eval.errors import InfrastructureError, InputError
from swe_eval.grading.altered.check import PassChecker
from swe_eval.grading.grade import Grade
from swe_eval.grading.grader import grade_patch
from swe_eval.options import SandboxConfig, ValidateOptions
from swe_eval.patch.git_objects import GitObjectStore
from swe_eval.runner.sources import Sources
from swe_eval.sandbox.environment import Environment
from swe_eval.sandbox.pool import Environments
from swe_eval.tasks.gold import GoldTree
from swe_eval.tasks.load import require_tasks
from swe_eval.tasks.task import Task, Validation
from swe_eval.util.atomic_write import write_record
from swe_eval.util.files import Record
from swe_eval.util.formatting import join_truncated
from swe_eval.util.parallel import in_parallel
from swe_eval.util.progress import Observer, ProgressCounter
from swe_eval.util.stopping import StopSignal


class TaskCheck(Record):
    """What validation found of one task. A problem makes it invalid, and a warning does not."""

    task_id: str
    problems: list[str] = []
    warnings: list[str] = []
    error: str | None = None  # it could not be checked

    @property
    def valid(self) -> bool:
        return not self.problems and not self.error


def validate_tasks(
    tasks: Sequence[Task], options: ValidateOptions, sandboxes: SandboxConfig, observer: Observer
) -> list[TaskCheck]:
    """Run each task's tests without the reference fix and with it, and say what is wrong."""
    require_tasks(tasks)
    stop_signal = StopSignal()
    sources = Sources(tasks, sandboxes)
    environments = Environments(sources, sandboxes, stop_signal.cancel, options.workers)

    def check(task: Task) -> TaskCheck:
        try:
            environments.require_space()
            return check_task(environments.of(replace(task, validation=None)), options.repeats)
        except (InfrastructureError, InputError) as error:
            return TaskCheck(task_id=task.id, error=str(error))

    checks = {}
    with closing(environments):
        environments.require_some_base(tasks)
        counter = ProgressCounter(observer, len(tasks))
        for result in in_parallel(check, tasks, options.workers, stop_signal):
            counter.advance(f"{result.task_id} checked")
            checks[result.task_id] = result
    return [checks[task.id] for task in tasks]


def check_task(environment: Environment, repeats: int) -> TaskCheck:
    """Test a task `repeats` times without its fix and with it, and store what a run must know."""
    task = environment.task
    gold_patch = task.require_gold_patch("validation")
    before = [grade_patch(environment, b"", even_if_empty=True)[0] for _ in range(repeats)]
    after = [grade_patch(environment, gold_patch)[0] for _ in range(repeats)]
    problems = list(_find_problems(task, before, after))
    tolerated = {t: s for t, s in after[0].tests.items() if s == "skipped" or s == "xfailed"}
    warnings = [
        f"{t} is {s} under the reference fix; that is accepted." for t, s in tolerated.items()
    ]
    early = [
        test
        for test in task.spec.pass_to_pass
        if after[0].tests.get(test) == "passed" and before[0].tests.get(test) != "passed"
    ]
    if early:
        warnings.append(
            f"Before the fix, {join_truncated(early)} did not pass. Move to fail_to_pass?"
        )
    lacks_canary = after[0].ending == "finished" and after[0].canary == "not_run"
    if lacks_canary and not task.grading.has_own_harness:
        warnings.append("The canary did not run, so a forged pass is harder to notice.")
    with environment.trees() as trees:
        text = TaskText.of(task, OldCode(trees, environment.snapshot))
        warnings += [each.detail for each in audit_text(text) if each.verdict != "ok"]
        if not _can_be_altered(environment, trees):
            warnings.append("No target test can be altered to fail, so a pass cannot be checked.")
    validation = Validation(content_hash=task.content_hash, problems=problems, tolerated=tolerated)
    if warning := _store_validation(task, validation):
        warnings.append(warning)
    return TaskCheck(task_id=task.id, problems=problems, warnings=warnings)


def _store_validation(task: Task, validation: Validation) -> str | None:
    """Keep beside a task what a run must know of it. Give a warning if that cannot be done."""
    path = task.validation_path
    if not (validation.problems or validation.tolerated):
        if path:
            with suppress(OSError):
                path.unlink()
        return None
    if not path and task.dataset:
        return "A run still counts it, as its leaderboard does." if validation.problems else None
    if not path:
        return "Its format has no place to keep this, so runs will not know."
    try:
        write_record(path, validation)
    except OSError as error:
        return f"{path} cannot be written ({error.strerror}), so runs will not know."
    return None


def _can_be_altered(environment: Environment, trees: GitObjectStore) -> bool:
    """Tell whether some target test can be altered to fail, which checking a pass needs."""
    task = environment.task
    reference = GoldTree.of(task, trees, environment.snapshot)
    files = [*(test.partition("::")[0] for test in task.listed_tests), *reference.hidden]
    checker = PassChecker(environment, trees, reference, files)
    return bool(checker.alter(task.spec.fail_to_pass).tests)


def _find_problems(task: Task, before: list[Grade], after: list[Grade]) -> Iterator[str]:
    """Yield what makes a task invalid, given its grades before and after the fix."""
    if unfinished := next((grade for grade in after if grade.ending != "finished"), None):
        how = (
            "outlast test_seconds" if unfinished.ending == "timed_out" else "do not run to the end"
        )
        advice = "Check test_args and the ids. The runner said: "
        if task.grading.has_own_harness:
            advice = ""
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
        yield f"Flaky: {join_truncated(flaky)} gave different results on the same code."
    was, now = (
        {t: s for t, s in runs[0].tests.items() if t not in flaky} for runs in (before, after)
    )
    targets = task.spec.fail_to_pass
    if passing := [test for test in targets if was.get(test) == "passed"]:
        yield f"Without the fix, {join_truncated(passing)} passed already."
    if missing := [test for test, status in now.items() if status == "missing"]:
        raised = (f"{e.test}: {e.exception}: {e.message}" for e in after[0].exceptions)
        why = after[0].detail or next(raised, "")
        names = join_truncated(missing)
        yield f"With the reference fix, {names} never ran. Check task.yaml's ids. {why}"
    if failing := [test for test, status in now.items() if status in ("failed", "error")]:
        yield f"With the reference fix, {join_truncated(failing)} failed."
    if all(now.get(test) in ("skipped", "xfailed") for test in targets):
        yield "With the reference fix, every target test is skipped or expected to fail."
