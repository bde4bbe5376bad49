"""Taking one candidate from its environment to a written task."""

import os
import re
import shlex
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import IO

from swe_eval.analysis.attempt_data import distinctive_lines
from swe_eval.authoring.mine.collection import Dropped, Reason, write_task
from swe_eval.authoring.mine.history import Candidate
from swe_eval.authoring.mine.statements import Issues, write_statement
from swe_eval.authoring.mine.trial import CandidateTester
from swe_eval.authoring.validate import marks_of
from swe_eval.errors import InfrastructureError, InputError
from swe_eval.grading.grader import check_toolchain
from swe_eval.models.factory import OneShotModel
from swe_eval.options import MiningOptions
from swe_eval.patch.git_objects import GitObjectStore
from swe_eval.patch.paths import storable
from swe_eval.sandbox.base import BaseSandbox
from swe_eval.sandbox.environment import Environment
from swe_eval.sandbox.mirrors import SubmoduleFinder
from swe_eval.sandbox.pool import Environments
from swe_eval.sandbox.setup import SetupFailed
from swe_eval.sandbox.source import SourceCommit
from swe_eval.tasks.task import Task
from swe_eval.util.stopping import Halted

MAX_COPIES = 50
_MANIFEST = re.compile(
    r"setup\.(py|cfg)|pyproject\.toml|requirements.*\.txt|package\.json|go\.mod|[^/]*[.-]lock\b.*"
)


class Copies:
    def __init__(self, project: str) -> None:
        self._project, self._lock = project.partition(".")[0], threading.Lock()
        self._listings: dict[str, dict[str, list[str]]] = {}

    def list_once(self, environment: Environment, trees: GitObjectStore) -> None:
        """Environments with the same dependencies have the same files outside the tree."""
        with self._lock:
            if (key := _dependencies(environment, trees)) in self._listings:
                return
            names = " -o ".join(f"-name '*.{kind}'" for kind in ("py", "go", "*js", "ts"))
            with environment.sandbox(network=False) as box:
                where = f"{shlex.join(box.saved_folders)} -xdev -type f"
                found = os.fsdecode(box.chore(f"find {where} '(' {names} ')' -print0; true"))
            listing = self._listings[key] = defaultdict(list)
            for path in found.split("\0"):
                if "/node_modules/" in path or not path.startswith(f"{box.root}/"):
                    listing[_ending(path)].append(path)

    def require_none(
        self,
        environment: Environment,
        trees: GitObjectStore,
        sandbox: BaseSandbox,
        candidate: Candidate,
    ) -> None:
        listing = self._listings[_dependencies(environment, trees)]
        endings = (_ending(f"{self._project}/{path}") for path in candidate.code)
        if not (paths := [path for ending in endings for path in listing.get(ending, ())]):
            return
        known = trees.entries(environment.snapshot)
        old = trees.contents([known[path] for path in candidate.code if path in known])
        fix = distinctive_lines(candidate.gold_patch) - _lines(b"\n".join(old))
        for path in paths[:MAX_COPIES] if fix else ():
            there = _lines(sandbox.chore(f"cat {shlex.quote(path)}; true"))
            if 2 * len(fix & there) >= len(fix):
                raise Dropped(Reason.LEAKED, storable(path))


def _dependencies(environment: Environment, trees: GitObjectStore) -> str:
    """A commit's own setup may install from these files as well."""
    setup, entries = environment.task.spec.setup, trees.entries(environment.snapshot)
    manifests = [entry for path, entry in entries.items() if setup and _MANIFEST.fullmatch(path)]
    return repr((environment.base, environment.layer, setup, manifests))


def _ending(path: str) -> str:
    return "/".join(path.split("/")[-2:])


def _lines(content: bytes) -> set[str]:
    return set(map(str.strip, content.decode(errors="replace").splitlines()))


@dataclass
class Commits:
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
    task: Task  # the draft, if it was dropped
    dropped: Dropped | None = None
    environment: Environment | None = None
    flaky: list[str] = field(default_factory=list)
    build_seconds: float = 0
    trial_seconds: float = 0  # all that follows the build, but for the model
    test_seconds: float = 0


@dataclass
class Miner:
    environments: Environments
    options: MiningOptions
    copies: Copies
    issues: Issues
    model: OneShotModel | None

    def mine(self, candidate: Candidate, draft: Task) -> MiningOutcome:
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
        started = time.monotonic()
        self.environments.require_space()
        environment = outcome.environment = self.environments.of(outcome.task)
        with environment.trees() as trees:
            self.copies.list_once(environment, trees)
            outcome.build_seconds = (built := time.monotonic()) - started
            trial = CandidateTester(environment, trees, self.options.repeats)
            try:
                look = partial(self.copies.require_none, environment, trees, candidate=candidate)
                task = trial.with_test_lists(look)
            finally:
                outcome.trial_seconds = time.monotonic() - built
                outcome.test_seconds, outcome.flaky = trial.test_seconds, trial.flaky
                self.environments.require_space()  # tests that could not write have not failed
            text, origin = write_statement(candidate, task, trial.symptoms, self.issues, self.model)
            asked = time.monotonic()
            task = replace(task, problem_statement=text)
            marks = marks_of(task, trees, environment.snapshot)
        if marks and self.options.unmarked:
            raise Dropped(Reason.MARKED, ", ".join(marks))
        task = replace(task, spec=task.spec.model_copy(update={"marks": marks}))
        write_task(task, f"Mined from commit {candidate.commit}. The statement is from {origin}.")
        outcome.task = task
        outcome.trial_seconds += time.monotonic() - asked
