"""Running a task once with its solution and once without, to learn what its scripts mean.

That gives the gold patch, the hidden tests and the target tests, and shows that a patch to one
tree is all that the task asks for.
"""

import logging
import re
import shlex
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from swe_eval.grading.gold_findings import GoldFinding, find_once
from swe_eval.grading.grade import TestStatus
from swe_eval.grading.runners.base import last_words, listed_statuses
from swe_eval.grading.script.verifier import (
    HIDDEN_REWARD,
    VerifierRun,
    harbor_parts,
    run_solution,
    run_verifier,
)
from swe_eval.patch.diff import changes_in, read_diff
from swe_eval.patch.git_objects import ABSENT, Entry, GitObjectStore, removals_first
from swe_eval.patch.paths import is_test, storable
from swe_eval.sandbox.base import CHORE_SECONDS, BaseSandbox, SandboxBroken
from swe_eval.sandbox.capture import capture, install
from swe_eval.sandbox.environment import Environment
from swe_eval.sandbox.scan import FileStamp
from swe_eval.tasks.details import TaskDetails, UnfitTask
from swe_eval.tasks.formats.harbor.scripts import find_test_patch, read_row_file, read_test_list
from swe_eval.util.grammars import has_grammar
from swe_eval.util.redaction import redact

log = logging.getLogger(__name__)

_FAILURES = ("failed", "error")
_HAS_LINE_NUMBER = re.compile(r"\(line \d+\)")  # as a Rust doctest has, so any edit renames it


class Calibration(GoldFinding):
    """How to run a task's test.sh, and how to read what it gives."""

    model_config = TaskDetails.model_config

    details: TaskDetails
    network: bool  # its solution passes only with one
    hides_reward: bool
    reward_files: list[str]  # those that the script itself writes
    reward_without_fix: float
    lists_are_stated: bool  # by the task, so each listed test is known to count
    names_passes: bool  # if not, its log names only the tests that fail

    @property
    def reward_is_hidden(self) -> bool:
        """Whether renaming took effect, as it does not where another program writes the reward."""
        return all(name.startswith(HIDDEN_REWARD) for name in self.reward_files)


def calibrate(environment: Environment) -> Calibration:
    """Give the calibration of the environment's task. Raises UnfitTask."""

    def find() -> Calibration:
        log.info("%s: testing it with its solution and without, once", environment.task.id)
        with environment.trees() as trees:
            return _Calibrator(environment, trees).run()

    return find_once(environment, Calibration, find)


class _Manner(NamedTuple):
    """One way to run test.sh."""

    network: bool
    hides_reward: bool


@dataclass(frozen=True)
class _Calibrator:
    environment: Environment
    trees: GitObjectStore

    def run(self) -> Calibration:
        try:
            return self._calibrate()
        except SandboxBroken as error:
            raise self._unfit(f"Its own scripts broke the sandbox. {error}") from None

    def _calibrate(self) -> Calibration:
        snapshot, trees = self.environment.snapshot, self.trees
        tests = harbor_parts(self.environment.task).tests.files
        fixed = self._solve()
        manner, with_fix, after_tests = self._test_solution(fixed)
        without_fix, _ = self._test(snapshot, manner)
        if _is_full(without_fix):
            raise self._unfit("It gives its full reward with no fix, so any patch would pass.")

        hidden = _find_hidden_tests(trees, fixed, after_tests, tests)
        gold_patch = trees.diff(snapshot, fixed)
        test_patch = trees.diff(fixed, trees.edit(fixed, removals_first(hidden)))
        stated = _find_stated_lists(tests, with_fix.statuses)
        targets, passing = stated or measure_lists(
            with_fix.statuses, without_fix.statuses, gold_patch, test_patch
        )
        details = TaskDetails(
            root=self.environment.task.root,
            gold_patch=gold_patch,
            test_patch=test_patch,
            fail_to_pass=targets,
            pass_to_pass=passing,
            hides_history=not self._is_history_safe([*trees.changes(snapshot, fixed), *hidden]),
        )
        return Calibration(
            is_conclusive=True,
            details=details,
            network=manner.network,
            hides_reward=manner.hides_reward,
            reward_files=[*(with_fix.reward_files | without_fix.reward_files)],
            reward_without_fix=_reward_of(without_fix),
            lists_are_stated=bool(stated),
            names_passes="passed" in with_fix.statuses.values(),
        )

    def _solve(self) -> str:
        """Run solve.sh, and give the tree that it leaves."""
        environment, task = self.environment, self.environment.task
        network = harbor_parts(task).solution.may_use_network
        with environment.published_sandbox(network=network) as sandbox:
            before = sandbox.scan()
            result = run_solution(sandbox, task, environment.test_seconds + CHORE_SECONDS)
            fixed = self._capture(sandbox, environment.snapshot, before)
        if result.exit_code is None:
            raise self._unfit("Its solve.sh does not end in time.")
        if fixed != environment.snapshot:
            return fixed  # whatever its status, of which Harbor takes no notice either
        if result.exit_code:
            raise self._unfit(f"Its solve.sh fails: {last_words(result.output)}")
        raise self._unfit(self._outside_tree)

    def _test_solution(self, fixed: str) -> tuple[_Manner, VerifierRun, str]:
        """Find the safest manner in which the gold patch passes. Also gives that run and tree."""
        may_use_network = harbor_parts(self.environment.task).tests.may_use_network
        offline = _Manner(network=False, hides_reward=True)
        manners = [offline, offline._replace(network=may_use_network)]
        manners += [each._replace(hides_reward=False) for each in dict.fromkeys(manners)]
        for manner in manners:
            run, tree = self._test(fixed, manner)
            if _is_full(run):
                if manner.network:  # it has to fail twice, or a flaky test would open the network
                    again = self._test(fixed, manner._replace(network=False))
                    if _is_full(again[0]):
                        return manner._replace(network=False), *again
                return manner, run, tree
            if run.timed_out and manner.network == may_use_network:
                break
        raise self._unfit(self._explain_failure(run, manner))

    def _explain_failure(self, run: VerifierRun, manner: _Manner) -> str:
        """Say why the gold patch fails: the solution does too, or it does more than patch."""
        environment, task = self.environment, self.environment.task
        if run.timed_out:
            return "With its own solution, its test.sh does not end within the verifier's timeout."
        network = manner.network or harbor_parts(task).solution.may_use_network
        with environment.published_sandbox(network=network) as sandbox:
            run_solution(sandbox, task, environment.test_seconds + CHORE_SECONDS)
            if _is_full(run_verifier(sandbox, task, environment.test_seconds, hides_reward=False)):
                return self._outside_tree
        try:
            how = f"gives the reward {run.reward():g}, and resolving takes 1"
        except ValueError as error:
            how = str(error)
        return f"With its own solution, its test.sh {how}. It said: {last_words(run.log)}"

    @property
    def _outside_tree(self) -> str:
        return (
            f"It needs changes that a patch of {self.environment.task.root} cannot hold, such as "
            "to files outside that or ignored by git, so it has to be run with Harbor."
        )

    def _test(self, tree: str, manner: _Manner) -> tuple[VerifierRun, str]:
        """Run test.sh on a tree in a fresh sandbox. Also gives the tree that it leaves."""
        environment = self.environment
        with environment.published_sandbox(network=manner.network) as sandbox:
            install(sandbox, self.trees, environment.snapshot, tree)
            before = sandbox.scan()
            run = run_verifier(
                sandbox,
                environment.task,
                environment.test_seconds,
                hides_reward=manner.hides_reward,
            )
            return run, self._capture(sandbox, tree, before) if _is_full(run) else tree

    def _capture(self, sandbox: BaseSandbox, tree: str, before: Mapping[str, FileStamp]) -> str:
        return self.trees.edit(capture(sandbox, self.trees, tree, before, capped=True).tree, [])

    def _is_history_safe(self, changes: Iterable[Entry]) -> bool:
        """Say whether git is at the bug commit that the task states, and hides `changes`.

        Any other history may have the fix, as when the bug was committed or patched on top of it.
        """
        if not (commit := self.environment.task.spec.base_commit):
            return False
        known = {entry.blob for entry in self.trees.entries(self.environment.snapshot).values()}
        changes = list(changes)
        blobs = [each.blob for each in changes if each.mode != ABSENT and each.blob not in known]
        paths = shlex.join(f":(literal){each.path}" for each in changes)
        script = (
            "export GIT_DIR=$PWD/.git GIT_WORK_TREE=$PWD; "
            f"[[ $(git rev-parse HEAD) == {commit} ]] && git diff --quiet HEAD -- {paths} || exit; "
            f"for blob in {' '.join(blobs)}; do git cat-file -e $blob && exit 1; done; true"
        )
        with self.environment.sandbox(network=False) as sandbox:
            return sandbox.run(script, seconds=CHORE_SECONDS).exit_code == 0

    def _unfit(self, problem: str) -> UnfitTask:
        return UnfitTask(self.environment.task.id, redact(problem))


def _reward_of(run: VerifierRun) -> float:
    """Give a run's reward. None counts as 0, as in Harbor's mean."""
    try:
        return 0 if run.timed_out else run.reward()
    except ValueError:
        return 0


def _is_full(run: VerifierRun) -> bool:
    return _reward_of(run) >= 1


def _find_hidden_tests(
    trees: GitObjectStore, before: str, after: str, tests: Mapping[str, bytes]
) -> list[Entry]:
    """Tell the hidden tests from what running them left in the tree."""
    changes = trees.changes(before, after)
    present = [entry for entry in changes if entry.mode != ABSENT]
    shipped = set(tests.values()) - {b""}
    contents = zip(present, trees.contents(present), strict=True)
    copied = [storable(entry.path) for entry, content in contents if content in shipped]
    named = {*copied, *changes_in(find_test_patch(tests))}
    return [
        entry
        for entry in changes
        if storable(entry.path) in named or (is_test(entry.path) and has_grammar(entry.path))
    ]


def _find_stated_lists(
    tests: Mapping[str, bytes], with_fix: Mapping[str, TestStatus]
) -> tuple[list[str], list[str]] | None:
    """Give the lists in tests/config.json, if all their tests are seen to pass with the fix."""
    row = read_row_file(tests)
    targets, passing = (read_test_list(row, name) for name in ("fail_to_pass", "pass_to_pass"))
    statuses = listed_statuses([*targets, *passing], with_fix, {}, ())
    return (targets, passing) if targets and set(statuses.values()) == {"passed"} else None


def measure_lists(
    with_fix: Mapping[str, TestStatus],
    without_fix: Mapping[str, TestStatus],
    gold_patch: bytes,
    test_patch: bytes,
) -> tuple[list[str], list[str]]:
    """Work out the target tests, and those that must go on passing, from the two runs."""
    in_fix, in_tests = _words_added_by(gold_patch), _words_added_by(test_patch)
    if "passed" in with_fix.values():
        passed = [test for test, status in with_fix.items() if status == "passed"]
    else:
        passed = [
            t for t, status in without_fix.items() if status in _FAILURES and t not in with_fix
        ]
    # A test that came with the solution's own files is not in an agent's tree.
    passed = [
        test
        for test in passed
        if _function_of(test) not in in_fix - in_tests or test in without_fix
        if not _HAS_LINE_NUMBER.search(test)
    ]
    # After one failure a runner may skip the rest, so a test that is not named need not be broken.
    some_failed = any(without_fix.get(test) in _FAILURES for test in passed)

    def is_target(test: str) -> bool:
        if test in without_fix:
            return without_fix[test] != "passed"
        return not some_failed or _function_of(test) in in_tests

    targets = [test for test in passed if is_target(test)]
    return targets, [test for test in passed if targets and not is_target(test)]


def _words_added_by(patch: bytes) -> set[str]:
    lines: Iterable[str] = (line for diff in read_diff(patch).values() for line in diff.added)
    return {word for line in lines for word in re.findall(r"\w+", line)}


def _function_of(test: str) -> str:
    return re.split(r"[\[/ ]", test.partition("[")[0].rpartition("::")[2])[0]
