"""`analyze --execute`: experiments on a failed attempt, each graded in a fresh sandbox."""

import logging
import threading
import time
from collections.abc import Collection
from contextlib import suppress

from swe_eval.agents.replay import repeat
from swe_eval.analysis.proof import DoubtKind, Proof, TestedTree
from swe_eval.errors import InfrastructureError
from swe_eval.grading.grade import Grade
from swe_eval.grading.grader import grade_patch
from swe_eval.grading.trials import trial_seconds, try_patch
from swe_eval.patch.diff import changes_in, mend_patch, read_diff
from swe_eval.patch.git_objects import PatchError
from swe_eval.patch.paths import PACKAGING, is_source, storable
from swe_eval.runner.missing_hunks import find_missing_hunks
from swe_eval.runner.reopen import Reopened
from swe_eval.sandbox.base import SandboxBroken
from swe_eval.sandbox.capture import TakenPatch, apply_submission
from swe_eval.store.attempt_folder import AttemptFolder
from swe_eval.store.records import TaskRecord
from swe_eval.tasks.gold import GoldTree
from swe_eval.trajectory.events import Event
from swe_eval.trajectory.log import has_foreign_tools, origin_of, replies

log = logging.getLogger(__name__)


class Ablation:
    """Experiments on one task's attempts, which share what is learned of its fix."""

    def __init__(self, reopened: Reopened, record: TaskRecord) -> None:
        self._reopened, self._record, self._task = reopened, record, reopened.tasks[record.id]
        self._grades: dict[bytes, Grade] = {}
        self._passes: dict[bytes, bool] = {}  # of mixes of an attempt's patch and the fix
        self._gold_seconds = 0.0
        self._lock = threading.Lock()
        self._fix: dict[str, bytes] = {}  # each file's own patch

    def prove(self, attempt: AttemptFolder) -> str:
        """Experiment on a failed attempt, store what that proves, and say that it is done."""
        with self._lock:
            self._reopened.environments.require_space()
            proof, test_output = self._experiment(attempt)
        attempt.save_proof(proof, test_output)
        if proof.doubt:
            raise InfrastructureError(f"Executing it proved nothing: {proof.doubt}")
        return "is executed."

    def _experiment(self, attempt: AttemptFolder) -> tuple[Proof, str]:
        """Give the proof, and what the tests printed with the attempt's patch."""
        environment = self._reopened.environment(self._record)
        events, patch = attempt.events(), attempt.patch()
        name = f"{attempt.task_id} #{attempt.number}"
        proof = Proof(base=environment.base, steps=len(replies(events)))

        def doubt(kind: DoubtKind, why: str) -> tuple[Proof, str]:
            return proof.model_copy(update={"doubt": why, "doubt_kind": kind}), ""

        assert patch is not None
        if self._task.gold_patch is None:
            return doubt("no_gold_patch", "the task has no gold patch, which the experiments need.")
        if not self._gold_passes():
            return doubt(
                "gold_fails", "the reference fix does not pass here. Run 'swe-eval tasks validate'."
            )
        grade, test_output = grade_patch(environment, patch)
        self._reopened.environments.require_space()  # a full disk may be why it failed
        self._grades[patch] = grade
        stored = attempt.grade()
        if grade.resolved:
            return doubt(
                "patch_passes",
                "its patch passes here. A test is flaky, or the environment differs.",
            )
        if grade.ending == "does_not_apply" and stored and stored.ending != grade.ending:
            return doubt("does_not_apply", f"its patch does not apply here ({grade.detail}).")
        needed = self._needed()
        found: dict[str, object] = {"grade": grade, "needed": needed}
        added = [path for path in needed if path not in grade.changes]
        if added and grade.changes.keys() & self._fix.keys():
            completed = mend_patch(patch) + self._patch_of(added)
            found |= {"added": added, "completed": self._trial(completed)}
        if grade.ending not in ("empty_patch", "does_not_apply"):
            found |= self._narrow(patch)
        if proof.steps:
            patches, last = self._patches_by_step(events)
            if origin_of(events) or has_foreign_tools(events):
                same = _does_the_same(last.patch, patch)
            else:
                same = last.matches(patch, attempt.left_out())
            log.info(
                "%s: grading the tree after %d of its steps.", name, len(patches) if same else 0
            )
            edits = {step: self._trial(each) for step, each in patches.items() if same}
            found |= {"ends_in_its_patch": same, "edits": edits}
        return proof.model_copy(update=found), test_output

    def _gold_passes(self) -> bool:
        started = time.monotonic()
        passes = self._resolves(self._files_of_fix())
        self._gold_seconds = self._gold_seconds or time.monotonic() - started
        return passes

    def _narrow(self, patch: bytes) -> dict[str, object]:
        """Find the hunks of the fix that a patch lacks, as fields of a proof."""
        environment = self._reopened.environment(self._record)
        start, seconds = environment.snapshot, trial_seconds(environment, self._gold_seconds)
        with environment.trees() as trees:

            def passes(tree: str) -> bool:
                mixed = trees.diff(start, tree)
                if mixed in self._grades:
                    return self._grades[mixed].resolved
                if mixed not in self._passes:
                    self._reopened.environments.require_space()
                    self._passes[mixed] = try_patch(environment, mixed, seconds).resolved
                return self._passes[mixed]

            reference = GoldTree.of(self._task, trees, start)
            try:
                submitted = apply_submission(trees, start, patch)
            except PatchError:  # a benchmark's harness applies more than git does
                return {}
            narrowed = find_missing_hunks(trees, start, reference, submitted, passes)
        return {"missing_hunks": narrowed.hunks, "needs_each_hunk": narrowed.needs_each}

    def _files_of_fix(self) -> list[str]:
        if not self._fix:
            environment = self._reopened.environment(self._record)
            with environment.trees() as trees:
                start = environment.snapshot
                for entry in GoldTree.of(self._task, trees, start).entries_of_fix(trees, start):
                    patch = trees.diff(start, trees.edit(start, [entry]))
                    self._fix[storable(entry.path)] = patch
        return list(self._fix)

    def _needed(self) -> list[str]:
        """Find the files of the fix that the tests need, by leaving out each in turn.

        Once one has gone, another that only it used can go too.
        """
        kept = self._files_of_fix()
        if self._resolves(sources := [path for path in kept if is_source(path)]):
            kept = sources
        while spare := next((p for p in kept if self._resolves(set(kept) - {p})), None):
            kept.remove(spare)
        return kept

    def _patches_by_step(self, events: list[Event]) -> tuple[dict[int, bytes], TakenPatch]:
        """Give the patch after each step that changed it, and the work as it was in the end."""
        config = self._reopened.config
        after: dict[int, bytes] = {}
        last = TakenPatch(b"", {}, b"")
        with self._reopened.environments.workspace(self._task, grading=False) as workspace:
            workspace.enter(config.show_tests, config.seed, keep=False)
            with suppress(SandboxBroken):  # which then ends in another patch
                for done in repeat(events, workspace, self._task.root, config.command_limits()):
                    last = workspace.take_patch()
                    after[done.step] = last.patch
        earlier = [b"", *after.values()]
        steps = zip(after.items(), earlier, strict=False)
        return {step: now for (step, now), was in steps if now != was}, last

    def _patch_of(self, files: Collection[str]) -> bytes:
        return b"".join(patch for path, patch in self._fix.items() if path in files)

    def _resolves(self, files: Collection[str]) -> bool:
        return bool(files) and self._grade(self._patch_of(files)).resolved

    def _trial(self, patch: bytes) -> TestedTree:
        return TestedTree.of(self._grade(patch), self._record.fail_to_pass, self._record.fix)

    def _grade(self, patch: bytes) -> Grade:
        if patch not in self._grades:
            environment = self._reopened.environment(self._record)
            grade = grade_patch(environment, patch)[0]
            self._reopened.environments.require_space()
            self._grades[patch] = grade
        return self._grades[patch]


def _does_the_same(ours: bytes, theirs: bytes) -> bool:
    """Say whether two patches make the same edits to the files that existed.

    Other tools write diffs their own way, and differ in which scratch files they keep.
    """

    def edits(patch: bytes) -> dict[str, tuple[list[str], list[str]]]:
        existing = {path for path, how in changes_in(patch).items() if how != "added"} - PACKAGING
        diffs = ((path, diff) for path, diff in read_diff(patch).items() if path in existing)
        return {path: (sorted(diff.added), sorted(diff.removed)) for path, diff in diffs}

    return edits(ours) == edits(theirs)
