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
from swe_eval.store.records import TaskRecord
from swe_eval.store.run_folder import AttemptFolder
from swe_eval.util.formatting import join_truncated, pluralize

# Files are run in batches that grow, so that one crash or timeout does not lose all results.
FIRST_BATCH, GROWTH = 20, 4
MAX_SPLITS = 12  # of batches that do not start


class GoldBatch(GoldFinding):
    """How some files of tests went with the gold patch."""

    files: list[str]  # none: whatever the task's own command runs
    ending: GradeEnding
    seconds: float
    passed: list[str]


@dataclass
class Comparison:
    """What became, with an attempt's patch, of the tests that pass with the gold patch."""

    compared: int = 0
    broken: list[str] = field(default_factory=list)
    unsettled: list[str] = field(default_factory=list)  # skipped, or never reached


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
        found = Comparison()
        for batch in batches:
            if batch.passed:
                self._compare(grader, environment, patch, batch, found)
        return describe_comparison(environment.base, found, _describe_scope(batches, len(files)))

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
        found: Comparison,
    ) -> None:
        """Run a batch with the patch. If some test does not pass, run both sides once more."""
        seconds = trial_seconds(environment, batch.seconds)
        first = grader.run_unlisted(environment, patch, batch.files, seconds)
        suspects = [test for test in batch.passed if first[1].get(test) != "passed"]
        found.compared += len(batch.passed) - len(suspects)
        if not suspects:
            return
        steady = set(self._run_gold(grader, environment, batch.files, seconds, 1).passed)
        second = grader.run_unlisted(environment, patch, batch.files, seconds)
        suspects = [t for t in suspects if t in steady and second[1].get(t) != "passed"]
        broken = find_failures(suspects, *first) & find_failures(suspects, *second)
        found.compared += len(broken)
        found.broken += [test for test in suspects if test in broken]
        found.unsettled += [test for test in suspects if test not in broken]


def find_failures(
    tests: Iterable[str], ending: GradeEnding, statuses: dict[str, TestStatus]
) -> set[str]:
    """Pick the tests that failed in a run, or whose whole file could no longer be loaded.

    One that is missing from a file that did run may only have another id with this patch.
    """
    loaded = {test.partition("::")[0] for test in statuses}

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


def _describe_scope(batches: Sequence[GoldBatch], total: int) -> str:
    """Say which files ran with the gold patch."""
    if not total:
        return "Only the task's own test command ran, since it cannot be given other files."
    ran = sum(len(batch.files) for batch in batches if batch.ending == "finished")
    if ran == total:
        return f"The whole suite ran ({pluralize(total, 'file')})."
    stopped = sum(len(batch.files) for batch in batches) - ran
    scope = f"Of {pluralize(total, 'file')} of tests, nearest to the changes first, {ran:,} ran"
    if stopped:
        scope += f"; the run of {stopped:,} more did not reach its end, even with the gold patch"
    if ran + stopped < total:
        scope += "; test_seconds left no time for the rest"
    return f"{scope}."


def describe_comparison(base: str, found: Comparison, scope: str) -> OtherTests:
    """Make the record of a comparison. `scope` is a sentence that says what ran."""
    if found.unsettled and not found.broken:
        return not_compared(
            base,
            f"{join_truncated(found.unsettled, 2)} passed with the gold patch, and was skipped or "
            f"never ran with this one. Another {found.compared:,} passed with both. {scope}",
        )
    if not found.compared:
        return not_compared(base, f"none passes with the gold patch, beside those listed. {scope}")
    others = f"{pluralize(found.compared, 'other test')} that the gold patch passes"
    detail = f"It passes the {others}."
    if found.broken:
        detail = f"It fails {len(found.broken):,} of {others}: {join_truncated(found.broken)}."
    if found.unsettled:
        detail += f" Another {len(found.unsettled):,} did not run with it."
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
