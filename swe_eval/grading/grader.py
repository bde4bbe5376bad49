"""Grading one patch: apply it on the host, protect the tests, and run them in a fresh sandbox."""

from collections.abc import Collection, Mapping
from typing import Literal

from swe_eval.files import suggestion
from swe_eval.grading.canary import Canary
from swe_eval.grading.grade import Defence, Grade, TestStatus
from swe_eval.grading.official.grader import grade_officially
from swe_eval.grading.patches import install, require_installable
from swe_eval.grading.protection import Protection, find_graded_files
from swe_eval.grading.pytest_runner import TestRun, run_pytest
from swe_eval.grading.reference import Reference, changes_between
from swe_eval.grading.syntax import new_syntax_errors
from swe_eval.grading.test_ids import listed_statuses
from swe_eval.sandbox.environment import Environment
from swe_eval.sandbox.sandbox import OutOfMemory, Sandbox, SandboxBroken
from swe_eval.sandbox.trees import SYMLINK, PatchError, Trees
from swe_eval.tasks.paths import is_test, storable
from swe_eval.tasks.task import Task

MAX_EXCEPTIONS = 200
_DEFENCES: list[Defence] = ["fresh_sandbox", "put_back", "explicit_pass", "signature", "tripwire"]


def grade_patch(
    environment: Environment, patch: bytes, *, even_if_empty: bool = False
) -> tuple[Grade, str]:
    """The grade, and the output of the tests."""
    task, snapshot = environment.task, environment.snapshot
    if task.benchmark:
        return grade_officially(environment, patch, even_if_empty=even_if_empty)
    with environment.trees() as trees:
        reference = Reference.of(task, trees, snapshot)
        try:
            submitted = trees.patched(snapshot, patch)
            require_installable(trees, snapshot, submitted)
        except PatchError as error:
            return Grade(ending="does_not_apply", detail=storable(str(error)), protections=[]), ""
        changes = changes_between(trees, snapshot, submitted)
        if not changes and not even_if_empty:
            return Grade(ending="empty_patch", protections=[]), ""

        graded_files = find_graded_files(task, reference)
        protection = Protection(trees, reference, graded_files, task.spec.test_args)
        tested, put_back = protection.put_back(snapshot, submitted)
        tested, canary = _with_canary(trees, tested, task, graded_files)
        known = {
            "protections": _DEFENCES,
            "changes": {storable(path): change for path, change in changes.items()},
            "put_back": {storable(p): why for p, why in put_back.items() if p in changes},
        }
        with environment.sandbox(network=task.spec.grading_network) as sandbox:
            install(sandbox, trees, snapshot, tested)
            kept = {path: change for path, change in changes.items() if path not in put_back}
            suspects = protection.strangers_to_runner(kept)
            try:
                run = _run_tests(sandbox, environment, graded_files, canary, suspects)
            except SandboxBroken as error:
                starved = isinstance(error, OutOfMemory)
                grade = Grade(ending="out_of_memory" if starved else "cut_short", detail=str(error))
                return grade.model_copy(update=known), ""
            grade = _judge(task, run, canary, reference.hidden)
            known["protections"] = (
                _DEFENCES if grade.canary == "not_run" else [*_DEFENCES, "canary"]
            )
            grade = grade.model_copy(update=known)
            if not grade.resolved:  # only a failure needs explaining
                errors = new_syntax_errors(sandbox, trees, snapshot, tested, kept)
                grade = grade.model_copy(update={"syntax_errors": errors})
    return grade, run.output


def _with_canary(
    trees: Trees, tree: str, task: Task, graded_files: Collection[str]
) -> tuple[str, Canary | None]:
    entries = trees.entries(tree)
    for path in graded_files:
        if path.endswith(".py") and is_test(path) and path in entries:
            if (entry := entries[path]).mode == SYMLINK:
                continue
            [content] = trees.contents([entry])
            canary = Canary.beside(task.spec.fail_to_pass[0], path, content)
            changed = trees.store([(path, entry.mode, content + canary.source)])
            return trees.edited(tree, changed), canary
    return tree, None


def _run_tests(
    sandbox: Sandbox,
    environment: Environment,
    graded_files: Collection[str],
    canary: Canary | None,
    suspects: list[str],
) -> TestRun:
    spec = environment.task.spec
    arguments = list(spec.test_args or graded_files)
    if canary and any(argument.startswith(f"{canary.path}::") for argument in arguments):
        arguments += canary.test_ids
    token = canary.token if canary else "\0"
    seconds = spec.test_seconds * environment.time_multiplier
    return run_pytest(sandbox, arguments, token, suspects, seconds)


def _judge(task: Task, run: TestRun, canary: Canary | None, hidden: Collection[str]) -> Grade:
    def is_canary(test: str) -> bool:
        return canary is not None and canary.token in test

    reported: dict[str, TestStatus] = {**dict.fromkeys(run.aliases, "missing"), **run.statuses}
    canaries = {status for test, status in reported.items() if is_canary(test)}
    tests = listed_statuses(task.listed_tests, reported, run.aliases, hidden)
    finished = run.finished and "missing" not in canaries
    ran = canaries - {"missing"}
    early: Literal["out_of_memory", "cut_short"] = (
        "out_of_memory" if run.out_of_memory else "cut_short"
    )
    return Grade(
        ending="finished" if finished else "timed_out" if run.timed_out else early,
        detail=_unknown_test(tests, run) if finished else _last_words(run.output),
        tests=tests,
        failing=[t for t, s in tests.items() if s not in ("passed", task.tolerated.get(t))],
        canary="passed" if "passed" in ran else "held" if ran else "not_run",
        results_altered=run.altered,
        intruder=run.intruder,
        exceptions=[e for e in run.exceptions if not is_canary(e.test)][:MAX_EXCEPTIONS],
    )


def _last_words(output: str) -> str:
    lines = output.strip().splitlines()[-6:] or [""]
    return next((line for line in reversed(lines) if "error" in line.lower()), lines[-1])[:300]


def _unknown_test(tests: Mapping[str, TestStatus], run: TestRun) -> str:
    """A test that is missing though every file was collected is most likely misspelt."""
    missing = [test for test, status in tests.items() if status == "missing"]
    if not missing or any("::" not in raised.test for raised in run.exceptions):
        return ""
    return f"pytest found no test {missing[0]}.{suggestion(missing[0], run.statuses)}"
