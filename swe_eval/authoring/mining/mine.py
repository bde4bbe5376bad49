"""Mining a repository: which candidates are tried, in what order, and what came of them."""

import logging
import os
from collections import Counter
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import closing
from pathlib import Path
from typing import Any

from swe_eval.authoring.mining.collection import Collection
from swe_eval.authoring.mining.copies import Copies
from swe_eval.authoring.mining.drafts import Drafts
from swe_eval.authoring.mining.drops import REMEDIES, Dropped, Reason
from swe_eval.authoring.mining.issues import Issues
from swe_eval.authoring.mining.miner import Commits, Miner, Outcome
from swe_eval.authoring.mining.options import Options
from swe_eval.authoring.mining.repository import open_repository
from swe_eval.authoring.mining.summary import Mined, Summary
from swe_eval.authoring.output import filling
from swe_eval.brake import Brake
from swe_eval.errors import InputError
from swe_eval.files import AnyPath, expanded, validated
from swe_eval.runs.adviser import Adviser
from swe_eval.runs.machines.environments import Environments
from swe_eval.sandbox.machine import Machine
from swe_eval.sandbox.variables import lent_secrets
from swe_eval.tasks.task import Task

log = logging.getLogger(__name__)

SETUP_TRIALS = 3  # failures, with no success, after which the setup is taken to be wrong


def mine(
    repo: AnyPath,
    output: AnyPath | None = None,
    *,
    dry_run: bool = False,
    **more: Any,
) -> Mined:
    """Write a validated task into `output` for each commit of `repo` that gives one, newest first.

    The other arguments are the command's long options, such as limit=20, setup=["make deps"] or
    env={"NAME": "value"}. Called again, it goes on where it stopped.
    """
    given = {name: value for name, value in more.items() if value is not None}
    where = {name: given.pop(name) for name in Machine.model_fields if name in given}
    lent_secrets()  # a wrong name is refused here, and each secret is then kept out of messages
    machine, options = validated(Machine, where, "options"), validated(Options, given, "options")
    if output is None and not dry_run:
        raise InputError("-o is missing. Name a folder for the tasks, or add --dry-run.")
    folder, issues = expanded(output or ".").absolute(), Issues(options.issues)
    with open_repository(os.fspath(repo), options.branch) as repository:
        drafts, summary = Drafts(repository, options, machine, folder), Summary()
        if dry_run:
            return summary.of_candidates(drafts, options.limit)
        brake, model = Brake(), None
        if options.model:
            costs = options.model_dump(include={"api_base", "price", "budget", "profiles"})
            model = Adviser.hire("-m", options.model, brake, **costs)
        commits = Commits(repository.git_dir, [folder, Path(repository.place)])
        first = drafts.first()
        with closing(Environments(commits, machine, brake.cancel, 2 * options.workers)) as built:
            built.require_some_base([first])
            conditions = f"{machine.sandbox} {machine.time_multiplier} {options.repeats}"
            with filling(folder):
                miner = Miner(built, options, Copies(repository.name), issues, model)
                _Batch(miner, drafts, Collection(folder, conditions), summary, brake).run()
        return summary.finished(drafts, model.spent if model else None, brake.reason)


class _Batch:
    def __init__(
        self, miner: Miner, drafts: Drafts, collection: Collection, summary: Summary, brake: Brake
    ) -> None:
        self._miner, self._drafts, self._collection = miner, drafts, collection
        self._summary, self._brake, self._options = summary, brake, miner.options
        self._users: Counter[str | None] = Counter()  # of each bug commit's environment
        self._has_built = False

    def run(self) -> None:
        running: set[Future[Outcome]] = set()
        candidates = iter(self._drafts)
        with ThreadPoolExecutor(self._options.workers) as pool:
            try:
                while True:
                    while self._has_room(len(running)) and (drafted := next(candidates, None)):
                        if self._is_untried(drafted[1]):
                            running.add(pool.submit(self._miner.mine, *drafted))
                    if not running:
                        return
                    done, running = wait(running, return_when=FIRST_COMPLETED)
                    for future in done:
                        self._take(future.result())
            except BaseException:
                self._brake.halt("Mining was stopped.", at_once=True)
                raise

    def _has_room(self, running: int) -> bool:
        """No more are tried than could be kept, so --limit gives the newest, whatever -j is."""
        limit = self._options.limit
        is_wanted = not limit or len(self._summary.tasks) + running < limit
        return is_wanted and running < self._options.workers and not self._brake.reason

    def _is_untried(self, draft: Task) -> bool:
        self._users[draft.spec.base_commit] += 1
        if draft.folder.exists():
            self._summary.found(draft)
        elif dropped := self._collection.earlier_drop(draft):
            self._summary.drop(draft, dropped)
        else:
            self._drafts.announce(draft)
            return True
        self._has_built = True
        return False

    def _take(self, outcome: Outcome) -> None:
        task, dropped = outcome.task, outcome.dropped
        self._summary.add(outcome)
        self._has_built |= outcome.environment is not None
        said = f"dropped: {_brief(dropped)}" if dropped else _kept(outcome)
        limit = f" of {self._options.limit}" if self._options.limit else ""
        progress = f"{len(self._summary.tasks)}{limit} kept, {self._drafts.progress}"
        log.info("[%s] %s %s", progress, task.id, said)
        if not dropped:
            return
        self._collection.remember(task, dropped)
        self._users[task.spec.base_commit] -= 1
        if outcome.environment and not self._users[task.spec.base_commit]:
            outcome.environment.backend.remove(outcome.environment.folder)
        if not self._has_built and self._summary.dropped[Reason.SETUP] >= SETUP_TRIALS:
            raise InputError(
                f"Setup failed for each of the first {SETUP_TRIALS} candidates. At {task.id}, "
                f"{dropped.detail}\n{REMEDIES[Reason.SETUP]}"
            )


def _brief(dropped: Dropped) -> str:
    return str(dropped.reason) if "\n" in dropped.detail else str(dropped)


def _kept(outcome: Outcome) -> str:
    spec = outcome.task.spec
    said = f"kept: {len(spec.fail_to_pass)} fail_to_pass, {len(spec.pass_to_pass)} pass_to_pass"
    said += f", {len(outcome.flaky)} flaky left out" if outcome.flaky else ""
    return said + (f"; marked {', '.join(spec.marks)}" if spec.marks else "")
