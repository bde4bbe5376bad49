"""`analyze --execute` on a success: does its patch break other tests, which the gold one passes?"""

import posixpath
import threading
import time
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field

from swe_eval.analysis.proof import OtherTests
from swe_eval.grading.gold_findings import GoldFinding, find_once
from swe_eval.grading.grade import GradeEnding, TestStatus
from swe_eval.grading.trials import TrialGrader, trial_grader, trial_seconds
from swe_eval.patch.diff import changes_in
from swe_eval.patch.same_code import has_same_code
from swe_eval.runner.reopen import Reopened
from swe_eval.sandbox.environment import Environment
from swe_eval.store.attempt_folder import AttemptFolder
from swe_eval.store.records import TaskRecord
from swe_eval.util.formatting import join_truncated, pluralize

# Files are run in batches that grow, so that one crash or timeout does not lose all results.
FIRST_BATCH, GROWTH = 20, 4
MAX_SPLITS = 12  # of batches that do not start
RERUNS = 5  # with each patch; a test that passes half the time then misleads once in 4,096


class GoldBatch(GoldFinding):
    """How some files of tests went with the gold patch."""

    files: list[str]  # none: whatever the task's own command runs
    ending: GradeEnding
    seconds: float
    passed: list[str]
    failed: int = 0


@dataclass
class OtherTestsTally:
    """What became, with an attempt's patch, of the tests that pass with the gold patch."""

    compared: int = 0
    broken: list[str] = field(default_factory=list)
    unsettled: list[str] = field(default_factory=list)  # skipped, or never reached
    flaky: int = 0  # cases of test functions whose results vary with one and the same patch


class OtherTestsCheck:
    """Runs the tests that one task does not list. Its attempts share the gold patch's runs."""

    def __init__(self, reopened: Reopened, record: TaskRecord) -> None:
        self._reopened, self._record = reopened, record
        self._lock = threading.Lock()
        self._gold_runs: dict[tuple[tuple[str, ...], int], GoldBatch] = {}

    def check(self, attempt: AttemptFolder) -> str:
        """Run the other tests on a resolved attempt, store the result, and give it in words."""
        with self._lock:
            self._reopened.environments.require_space()
            found = self._check(self._reopened.environment(self._record), attempt.patch() or b"")
        attempt.save_other_tests(found)
        return found.detail

    def _check(self, environment: Environment, patch: bytes) -> OtherTests:
        if not (grader := trial_grader(environment)):
            return not_compared(environment.base, "the task's grader cannot run them.")
        changed = changes_in(environment.task.require_gold_patch() + patch)
        files = nearest_first(grader.list_test_files(environment) or [], changed)
        batches = self._run_gold_within_limit(grader, environment, files)
        scope = _describe_scope(batches, len(files))
        if not any(batch.passed for batch in batches):
            return _describe_no_passes(environment.base, batches, len(files), scope)
        found = OtherTestsTally()
        for batch in batches:
            if batch.passed:
                self._compare(grader, environment, patch, batch, found)
        return describe_comparison(environment.base, found, scope)

    def _run_gold_within_limit(
        self, grader: TrialGrader, environment: Environment, files: list[str]
    ) -> list[GoldBatch]:
        """Run as many of `files` with the gold patch as fit into the task's test_seconds."""
        batches: list[GoldBatch] = []
        pending = [files[:FIRST_BATCH]]
        taken, left, splits = FIRST_BATCH, environment.test_seconds, 0
        while pending and left > 0:
            batch = self._run_gold(grader, environment, pending.pop(0), left)
            left -= batch.seconds
            half = len(batch.files) // 2
            # One file can keep all from starting, as with a conftest.py that cannot be imported.
            if batch.ending == "cut_short" and not batch.passed and half and splits < MAX_SPLITS:
                splits += 1
                pending[:0] = [batch.files[:half], batch.files[half:]]
                continue
            batches.append(batch)
            if not pending and batch.ending != "timed_out":
                seconds_per_file = max((environment.test_seconds - left) / taken, 0.001)
                size = max(0, min(taken * GROWTH, int(left / seconds_per_file)))
                if more := files[taken : taken + size]:
                    pending.append(more)
                    taken += len(more)
        return batches

    def _run_gold(
        self,
        grader: TrialGrader,
        environment: Environment,
        files: Sequence[str],
        seconds: float,
        repetition: int = 0,
    ) -> GoldBatch:
        def run() -> GoldBatch:
            started = time.monotonic()
            gold_patch = environment.task.require_gold_patch()
            ending, statuses = grader.run_unlisted(environment, gold_patch, files, seconds)
            passed = [test for test, status in statuses.items() if status == "passed"]
            return GoldBatch(
                is_conclusive=ending == "finished" and bool(passed),
                files=list(files),
                ending=ending,
                seconds=time.monotonic() - started,
                passed=passed,
                failed=sum(status in ("failed", "error") for status in statuses.values()),
            )

        key = (tuple(files), repetition)
        if key not in self._gold_runs:
            self._gold_runs[key] = find_once(environment, GoldBatch, run, *key)
        return self._gold_runs[key]

    def _compare(
        self,
        grader: TrialGrader,
        environment: Environment,
        patch: bytes,
        batch: GoldBatch,
        found: OtherTestsTally,
    ) -> None:
        """Run a batch with the patch. Rerun the files of tests that do not pass, on both sides."""
        seconds = trial_seconds(environment, batch.seconds)
        ending, statuses = grader.run_unlisted(environment, patch, batch.files, seconds)
        own_passed = _passed_in(statuses)
        suspects = set(batch.passed) - own_passed
        failing = find_failures(suspects, ending, statuses)
        files = _files_holding(suspects, batch.files)
        rerun = set(files) if files != batch.files else None
        flaky: set[str] = set()
        for repetition in range(1, RERUNS + 1 if suspects else 0):
            gold = self._run_gold(grader, environment, files, seconds, repetition)
            ending, statuses = grader.run_unlisted(environment, patch, files, seconds)
            flaky |= _find_varying(batch.passed, gold.passed, gold.ending, rerun)
            flaky |= _find_varying(own_passed, _passed_in(statuses), ending, rerun)
            failing = find_failures(failing.intersection(gold.passed), ending, statuses)
            if flaky.issuperset(map(_function_of, failing)):
                break
        steady = [test for test in batch.passed if _function_of(test) not in flaky]
        found.flaky += len(batch.passed) - len(steady)
        found.compared += sum(test in failing or test not in suspects for test in steady)
        found.broken += [test for test in steady if test in failing]
        found.unsettled += [test for test in steady if test in suspects and test not in failing]


def _find_varying(
    first: Iterable[str], again: Iterable[str], ending: GradeEnding, files: set[str] | None
) -> set[str]:
    """Give the test functions with a case that passed in only one of a run and its rerun.

    The rerun was of `files`, or with None of all. If it ended early, only its passes count.
    """
    differing = set(again) ^ set(first) if ending == "finished" else set(again) - set(first)
    return {_function_of(test) for test in differing if files is None or _file_of(test) in files}


def _passed_in(statuses: dict[str, TestStatus]) -> set[str]:
    return {test for test, status in statuses.items() if status == "passed"}


def _file_of(test: str) -> str:
    return test.partition("::")[0]


def _function_of(test: str) -> str:
    """Give a test's id without its parameters, or without its subtest in Go."""
    file, separator, name = test.partition("::") if "::" in test else ("", "", test)
    if name.endswith("]"):
        name = name.partition("[")[0] or name
    elif name.startswith("Test"):
        name = name.partition("/")[0]
    return f"{file}{separator}{name}"


def _files_holding(tests: Iterable[str], files: list[str]) -> list[str]:
    """Pick the files that hold these tests, or all if some test's id names none of them."""
    named = set(map(_file_of, tests))
    return [file for file in files if file in named] if named.issubset(files) else files


def find_failures(
    tests: Iterable[str], ending: GradeEnding, statuses: dict[str, TestStatus]
) -> set[str]:
    """Pick the tests that failed in a run, or whose whole file could no longer be loaded.

    One that is missing from a file that did run may only have another id with this patch.
    """
    loaded = set(map(_file_of, statuses))

    def has_failed(test: str) -> bool:
        file, separator, _ = test.partition("::")
        is_unloaded = ending == "finished" and bool(separator) and file not in loaded
        return is_unloaded or statuses.get(test) in ("failed", "error")

    return set(filter(has_failed, tests))


def nearest_first(test_files: Iterable[str], changed: Collection[str]) -> list[str]:
    """Order files of tests by how much of its name and its folders each shares with a change."""

    def words_of(path: str) -> set[str]:
        name = posixpath.basename(path).partition(".")[0]
        return {name, *name.split("_")} - {"", "test", "tests", "init", "__init__"}

    names = {word for path in changed for word in words_of(path)}
    folders = {folder for path in changed for folder in path.split("/")[:-1]}

    def nearness(path: str) -> int:
        return len(names & words_of(path)) + len((folders | names) & set(path.split("/")[:-1]))

    return sorted(test_files, key=lambda path: (-nearness(path), path))


def _count_finished(batches: Sequence[GoldBatch]) -> int:
    return sum(len(batch.files) for batch in batches if batch.ending == "finished")


def _describe_scope(batches: Sequence[GoldBatch], total: int) -> str:
    """Say which files ran with the gold patch."""
    if not total:
        return "Only the task's own test command ran, since it cannot be given other files."
    ran = _count_finished(batches)
    if ran == total:
        return f"The whole suite ran ({pluralize(total, 'file')})."
    stopped = sum(len(batch.files) for batch in batches) - ran
    scope = f"Of {pluralize(total, 'file')} of tests, nearest to the changes first, {ran:,} ran"
    if stopped:
        scope += f"; the run of {stopped:,} more did not reach its end, even with the gold patch"
    if ran + stopped < total:
        scope += "; test_seconds left no time for the rest"
    return f"{scope}."


def _describe_no_passes(
    base: str, batches: Sequence[GoldBatch], total: int, scope: str
) -> OtherTests:
    """Make the record for a task on which the gold patch passed no test but those listed."""
    if failed := sum(batch.failed for batch in batches):
        why = f"the gold patch passes none of them, and fails {failed:,}."
        return not_compared(base, f"{why} {scope}")
    if not total or _count_finished(batches) < total:
        return not_compared(base, f"only tests that the task lists were run. {scope}")
    detail = f"The task already lists every test that runs, so there is no other to break. {scope}"
    return OtherTests(base=base, all_listed=True, detail=detail)


def describe_comparison(base: str, found: OtherTestsTally, scope: str) -> OtherTests:
    """Make the record of a comparison. `scope` is a sentence that says what ran."""
    if found.unsettled and not found.broken:
        return not_compared(
            base,
            f"{join_truncated(found.unsettled, 2)} passed with the gold patch, and was skipped or "
            f"never ran with this one, or in a rerun. Another {found.compared:,} passed with "
            f"both. {scope}",
        )
    if not found.compared:
        return not_compared(base, f"all that passed with the gold patch are flaky. {scope}")
    others = f"{pluralize(found.compared, 'other test')} that the gold patch passes"
    detail = f"It passes the {others}."
    if found.broken:
        detail = f"It fails {len(found.broken):,} of {others}: {join_truncated(found.broken)}."
    if found.unsettled:
        detail += f" Another {len(found.unsettled):,} did not run with it."
    if found.flaky:
        detail += f" That leaves out {pluralize(found.flaky, 'flaky test')}."
    return OtherTests(
        base=base, compared=found.compared, broken=found.broken, detail=f"{detail} {scope}"
    )


def not_compared(base: str, why: str) -> OtherTests:
    return OtherTests(base=base, doubt=why, detail=f"The project's other tests show nothing: {why}")


def settle_without_running(
    record: TaskRecord, attempt: AttemptFolder, gold_patch: bytes
) -> OtherTests | None:
    """Give the result for a success that needs no run, or allows none. Otherwise give None."""
    base, grade, patch = record.base or "", attempt.grade(), attempt.patch()
    if not record.has_gold_patch:
        return not_compared(base, f"{record.why_no_fix.lower()}.")
    if patch is None:
        return not_compared(base, "the attempt has no patch.")
    if (grade and grade.pass_check == "same_as_gold") or has_same_code(patch, gold_patch):
        return OtherTests(
            base=base, detail="Its code equals the gold patch's, so no other test was run."
        )
    return None
