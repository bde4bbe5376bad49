"""One candidate, from its environment to a written task."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import IO

from swe_eval.authoring.mining.collection import write_task
from swe_eval.authoring.mining.copies import Copies
from swe_eval.authoring.mining.drops import Dropped, Reason
from swe_eval.authoring.mining.history import Candidate
from swe_eval.authoring.mining.issues import Issues
from swe_eval.authoring.mining.options import Options
from swe_eval.authoring.mining.statements import write_statement
from swe_eval.authoring.mining.trial import Trial
from swe_eval.authoring.statement import marks_of
from swe_eval.brake import Halted
from swe_eval.errors import InfrastructureError, InputError
from swe_eval.runs.adviser import Adviser
from swe_eval.runs.machines.environments import Environments
from swe_eval.sandbox.environment import Environment
from swe_eval.sandbox.setup import SetupFailed
from swe_eval.sandbox.source import Source
from swe_eval.sandbox.submodules import SubmoduleFinder
from swe_eval.tasks.task import Task


@dataclass
class Commits:
    """What the drafts' environments are built from."""

    git_dir: Path
    private_folders: Sequence[Path]
    finder: SubmoduleFinder = field(default_factory=SubmoduleFinder)

    def commit(self, task: Task) -> str:
        return str(task.spec.base_commit)

    def source(self, task: Task) -> Source:
        place = str(task.repository_folder or task.spec.repo)
        return Source(self.git_dir, self.commit(task), place, finder=self.finder)

    def write_context(self, task: Task, context: IO[bytes]) -> None:
        raise InputError("A mined task has an image, and no Dockerfile.")


@dataclass
class Outcome:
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
    options: Options
    copies: Copies
    issues: Issues
    model: Adviser | None

    def mine(self, candidate: Candidate, draft: Task) -> Outcome:
        outcome = Outcome(draft)
        try:
            self._fill_in(outcome, candidate)
        except Dropped as dropped:
            outcome.dropped = dropped
        except SetupFailed as error:
            outcome.dropped = Dropped(Reason.SETUP, error.problem)
        except (InfrastructureError, InputError, Halted) as error:
            # The task's files, which a message would name, have not been written.
            detail = str(error).replace(f"{draft.spec_path}: ", "").replace(f"{draft.folder}/", "")
            outcome.dropped = Dropped(Reason.ERROR, detail)
        return outcome

    def _fill_in(self, outcome: Outcome, candidate: Candidate) -> None:
        started = time.monotonic()
        self.environments.require_space()
        environment = outcome.environment = self.environments.of(outcome.task)
        with environment.trees() as trees:
            self.copies.list_once(environment, trees)
            outcome.build_seconds = (built := time.monotonic()) - started
            trial = Trial(environment, trees, self.options.repeats)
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
