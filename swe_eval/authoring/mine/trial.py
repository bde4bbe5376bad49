"""Taking one candidate from its environment to a written task.

Its tests are run with and without its fix, to find those that tell the two apart.
"""

import os
import re
import shlex
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import IO

from swe_eval.analysis.attempt_data import distinctive_lines
from swe_eval.analysis.audit.task_text import OldCode, TaskText
from swe_eval.analysis.audit.text import audit_text
from swe_eval.authoring.ledger import staging
from swe_eval.authoring.mine.calendar_ids import made_from_calendar
from swe_eval.authoring.mine.history import Candidate
from swe_eval.authoring.mine.outcomes import Dropped, Reason
from swe_eval.authoring.mine.statements import Issues, write_statement
from swe_eval.errors import InfrastructureError, InputError
from swe_eval.grading.grade import Grade
from swe_eval.grading.grader import check_toolchain
from swe_eval.grading.native import TestPlan, last_words
from swe_eval.grading.runners.base import TestRun
from swe_eval.models.factory import OneShotModel
from swe_eval.options import MiningOptions
from swe_eval.patch.git_objects import GitObjectStore
from swe_eval.patch.paths import storable
from swe_eval.sandbox.base import BaseSandbox, SandboxBroken
from swe_eval.sandbox.capture import install
from swe_eval.sandbox.environment import Environment
from swe_eval.sandbox.mirrors import SubmoduleFinder
from swe_eval.sandbox.pool import Environments
from swe_eval.sandbox.setup import SetupFailed
from swe_eval.sandbox.source import SourceCommit
from swe_eval.tasks.formats.native import task_files
from swe_eval.tasks.gold import GoldTree
from swe_eval.tasks.task import Task
from swe_eval.util.stopping import Halted

# Without the fix, the tests get this many times what they took with it, and this much more.
PATIENCE_FACTOR = 10
PATIENCE_SECONDS = 30

MAX_COPIES = 50
_MANIFEST = re.compile(
    r"setup\.(py|cfg)|pyproject\.toml|requirements.*\.txt|package\.json|go\.mod|[^/]*[.-]lock\b.*"
)


@dataclass
class TestedSide:
    """One tree in one sandbox. Its first run is as fresh as a grader's."""

    sandbox: BaseSandbox
    installed: str
    submitted: str
    seconds: float
    runs: list[TestRun] = field(default_factory=list)


class CandidateTester:
    """Finds a draft's lists of tests, by running them with and without the fix."""

    def __init__(self, environment: Environment, trees: GitObjectStore, repeats: int) -> None:
        self._environment = environment
        self._trees = trees
        self._repeats = repeats
        self._reference = GoldTree.of(environment.task, trees, environment.snapshot)
        self.test_seconds = 0.0
        self.symptoms = TestRun()  # without the fix
        self.flaky: list[str] = []

    def with_test_lists(self, look_around: Callable[[BaseSandbox], None]) -> Task:
        """Give the task with its fail_to_pass and pass_to_pass, or raise Dropped.

        `look_around` is given a sandbox, once the task is known to be good.
        """
        task = self._environment.task
        start = self._environment.snapshot
        seconds = self._environment.test_seconds
        with self._open_side(self._reference.fixed, seconds) as after:
            plan = self._prepare(after, task)
            first = self._run(after, plan)
            self._require_sound(plan.judge(first))
            passing = self._list_lasting_passes(first, plan)
            if not passing:
                raise Dropped(
                    Reason.NONE_PASS, _first_problem(first, plan) or last_words(first.output)
                )
            patience = PATIENCE_FACTOR * first.seconds + PATIENCE_SECONDS
            with self._open_side(start, min(seconds, patience)) as before:
                self.symptoms = self._run(before, self._prepare(before, task))
                targets = [t for t in passing if self.symptoms.statuses.get(t) != "passed"]
                if not targets:
                    problem = _first_problem(first, plan)
                    raise Dropped(Reason.NO_TARGET, problem and f"with the fix too, {problem}")
                task = _with_lists(task, targets, passing)
                self.flaky = sorted(self._find_flaky(after, task) | self._find_flaky(before, task))
            targets = [test for test in targets if test not in self.flaky]
            if not targets:
                raise Dropped(Reason.FLAKY, self.flaky[0])
            look_around(after.sandbox)
        return _with_lists(task, targets, [test for test in passing if test not in self.flaky])

    @contextmanager
    def _open_side(self, submitted: str, seconds: float) -> Iterator[TestedSide]:
        with self._environment.sandbox(network=False) as sandbox:
            yield TestedSide(sandbox, self._environment.snapshot, submitted, seconds)

    def _prepare(self, side: TestedSide, task: Task) -> TestPlan:
        """Put a side's code and the hidden tests into its sandbox."""
        start = self._environment.snapshot
        plan = TestPlan.of(task, self._trees, self._reference, start, side.submitted)
        install(side.sandbox, self._trees, side.installed, plan.tree)
        side.installed = plan.tree
        return plan

    def _run(self, side: TestedSide, plan: TestPlan) -> TestRun:
        try:
            run = plan.run(side.sandbox, side.seconds)
        except SandboxBroken as error:
            raise Dropped(Reason.UNFINISHED, str(error)) from None
        self.test_seconds += run.seconds
        side.runs.append(run)
        if run.timed_out and side.submitted == self._environment.snapshot:
            raise Dropped(Reason.HANGS)
        return run

    def _list_lasting_passes(self, run: TestRun, plan: TestPlan) -> list[str]:
        """List the tests that passed, and that will have the same id on another day."""
        passed = [t for t, status in run.statuses.items() if status == "passed" and "\0" not in t]
        dated = made_from_calendar(passed, self._trees, plan.tree, datetime.now(UTC), run.seconds)
        return [test for test in passed if test not in dated]

    def _find_flaky(self, side: TestedSide, task: Task) -> set[str]:
        """Repeat a side's tests, and give those whose status changes.

        The repeats are of the task as it will be written, and judged as a grader would.
        """
        plan = self._prepare(side, task)
        first = side.runs[0].statuses
        grades = [plan.judge(self._run(side, plan)) for _ in range(self._repeats - 1)]
        if side.submitted != self._environment.snapshot:
            for grade in grades:
                self._require_sound(grade)
        statuses = (pair for grade in grades for pair in grade.tests.items())
        return {test for test, status in statuses if status != first.get(test, "missing")}

    @staticmethod
    def _require_sound(grade: Grade) -> None:
        """Raise Dropped unless a run with the fix finished, and looks like no forgery."""
        if grade.ending != "finished":
            detail = "they outlast --test-seconds" if grade.ending == "timed_out" else grade.detail
            raise Dropped(Reason.UNFINISHED, detail)
        if grade.forged:
            raise Dropped(Reason.TRIPS, grade.intruder or "")


def _with_lists(task: Task, targets: list[str], passing: list[str]) -> Task:
    """Copy a task with these targets, and the other passing tests as pass_to_pass."""
    known = set(targets)
    lists = {"fail_to_pass": targets, "pass_to_pass": [t for t in passing if t not in known]}
    return replace(task, spec=task.spec.model_copy(update=lists))


def _first_problem(run: TestRun, plan: TestPlan) -> str:
    """Describe the first exception that a real test raised, if any."""
    raised = (f"{e.exception}: {e.message}" for e in run.exceptions if not plan.is_canary(e.test))
    return next(raised, "")[:200]


class LeakFinder:
    """Looks for a copy of a fix in its environment, as in an installed later release."""

    def __init__(self, project: str) -> None:
        self._project = project.partition(".")[0]
        self._lock = threading.Lock()
        # By the dependencies, and then by the last two parts of the paths.
        self._listings: dict[str, dict[str, list[str]]] = {}

    def list_once(self, environment: Environment, trees: GitObjectStore) -> None:
        """List the source files outside an environment's tree.

        Environments with the same dependencies have the same such files, so they share one listing.
        """
        with self._lock:
            key = _dependencies_key(environment, trees)
            if key in self._listings:
                return
            names = " -o ".join(f"-name '*.{kind}'" for kind in ("py", "go", "*js", "ts"))
            with environment.sandbox(network=False) as sandbox:
                where = f"{shlex.join(sandbox.saved_folders)} -xdev -type f"
                found = os.fsdecode(sandbox.chore(f"find {where} '(' {names} ')' -print0; true"))
            listing = self._listings[key] = defaultdict(list)
            for path in found.split("\0"):
                if "/node_modules/" in path or not path.startswith(f"{sandbox.root}/"):
                    listing[_last_two_parts(path)].append(path)

    def require_none(
        self,
        environment: Environment,
        trees: GitObjectStore,
        sandbox: BaseSandbox,
        candidate: Candidate,
    ) -> None:
        """Raise Dropped if a file that is named like one of the fix has half of its new lines."""
        listing = self._listings[_dependencies_key(environment, trees)]
        endings = (_last_two_parts(f"{self._project}/{path}") for path in candidate.code)
        paths = [path for ending in endings for path in listing.get(ending, ())]
        if not paths:
            return
        known = trees.entries(environment.snapshot)
        old = trees.contents([known[path] for path in candidate.code if path in known])
        fix = distinctive_lines(candidate.gold_patch) - _stripped_lines(b"\n".join(old))
        if not fix:
            return
        for path in paths[:MAX_COPIES]:
            there = _stripped_lines(sandbox.chore(f"cat {shlex.quote(path)}; true"))
            if 2 * len(fix & there) >= len(fix):
                raise Dropped(Reason.LEAKED, storable(path))


def _dependencies_key(environment: Environment, trees: GitObjectStore) -> str:
    """Identify an environment's dependencies, by its base, its setup and its manifests.

    A commit's own setup may install from these files as well.
    """
    setup = environment.task.spec.setup
    entries = trees.entries(environment.snapshot)
    manifests = [entry for path, entry in entries.items() if setup and _MANIFEST.fullmatch(path)]
    return repr((environment.base, environment.layer, setup, manifests))


def _last_two_parts(path: str) -> str:
    return "/".join(path.split("/")[-2:])


def _stripped_lines(content: bytes) -> set[str]:
    return set(map(str.strip, content.decode(errors="replace").splitlines()))


@dataclass
class DraftSources:
    """What the drafts' environments are built from."""

    git_dir: Path
    private_folders: Sequence[Path]
    finder: SubmoduleFinder = field(default_factory=SubmoduleFinder)
    check: Callable[[Task, BaseSandbox], None] = check_toolchain

    def commit(self, task: Task) -> str:
        return str(task.spec.base_commit)

    def source(self, task: Task) -> SourceCommit:
        place = str(task.repository_folder or task.spec.repo)
        return SourceCommit(self.git_dir, self.commit(task), place, finder=self.finder)

    def write_context(self, task: Task, context: IO[bytes]) -> None:
        raise InputError("A mined task has an image, and no Dockerfile.")


@dataclass
class MiningOutcome:
    """What came of trying one candidate."""

    task: Task  # the draft, if it was dropped
    dropped: Dropped | None = None
    environment: Environment | None = None
    flaky: list[str] = field(default_factory=list)
    build_seconds: float = 0
    trial_seconds: float = 0  # all that follows the build, but for the model
    test_seconds: float = 0


@dataclass
class Miner:
    """Tries candidates, and writes the tasks that they give. Several threads share one."""

    environments: Environments
    options: MiningOptions
    leaks: LeakFinder
    issues: Issues
    model: OneShotModel | None

    def mine(self, candidate: Candidate, draft: Task) -> MiningOutcome:
        """Try a candidate. Any failure becomes a reason for dropping it."""
        outcome = MiningOutcome(draft)
        try:
            self._fill_in(outcome, candidate)
        except Dropped as dropped:
            outcome.dropped = dropped
        except SetupFailed as error:
            outcome.dropped = Dropped(Reason.SETUP, error.problem)
        except (InfrastructureError, InputError, Halted) as error:
            # The task's files, which a message would name, have not been written.
            detail = str(error).replace(f"{draft.place}: ", "").replace(f"{draft.folder}/", "")
            outcome.dropped = Dropped(Reason.ERROR, detail)
        return outcome

    def _fill_in(self, outcome: MiningOutcome, candidate: Candidate) -> None:
        """Build, test, describe and write a task, noting in `outcome` how far it came."""
        started = time.monotonic()
        self.environments.require_space()
        environment = outcome.environment = self.environments.of(outcome.task)
        with environment.trees() as trees:
            self.leaks.list_once(environment, trees)
            built = time.monotonic()
            outcome.build_seconds = built - started
            trial = CandidateTester(environment, trees, self.options.repeats)
            try:
                look = partial(self.leaks.require_none, environment, trees, candidate=candidate)
                task = trial.with_test_lists(look)
            finally:
                outcome.trial_seconds = time.monotonic() - built
                outcome.test_seconds = trial.test_seconds
                outcome.flaky = trial.flaky
                self.environments.require_space()  # tests that could not write have not failed
            text, origin = write_statement(candidate, task, trial.symptoms, self.issues, self.model)
            asked = time.monotonic()
            task = replace(task, problem_statement=text)
            found = audit_text(TaskText.of(task, OldCode(trees, environment.snapshot)))
            marks = [finding.kind for finding in found]
        if marks and self.options.unmarked:
            raise Dropped(Reason.MARKED, ", ".join(marks))
        task = replace(task, spec=task.spec.model_copy(update={"marks": marks}))
        _write_task(task, f"Mined from commit {candidate.commit}. The statement is from {origin}.")
        outcome.task = task
        outcome.trial_seconds += time.monotonic() - asked


def _write_task(task: Task, note: str) -> None:
    """Write a task's folder, so that it appears whole or not at all."""
    settings = task.spec.model_dump(exclude_defaults=True)
    files = task_files(
        note, settings, task.problem_statement, task.require_gold_patch(), task.test_patch
    )
    with staging(task.folder) as unfinished:
        for name, content in files.items():
            (unfinished / name).write_bytes(content)
        unfinished.rename(task.folder)
