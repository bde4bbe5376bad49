"""Mining a repository: which candidates are tried, in what order, and what came of them."""

import logging
import os
from collections import Counter
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import closing
from datetime import date
from itertools import islice
from pathlib import Path
from typing import Any

from swe_eval.authoring.mine.collection import REMEDIES, Collection, Dropped, Reason
from swe_eval.authoring.mine.drafts import Drafts
from swe_eval.authoring.mine.history import open_repository
from swe_eval.authoring.mine.miner import Commits, Copies, Miner, MiningOutcome
from swe_eval.authoring.mine.options import MiningOptions
from swe_eval.authoring.mine.statements import Issues, from_messages
from swe_eval.errors import InputError
from swe_eval.models.factory import Adviser
from swe_eval.sandbox.config import SandboxConfig
from swe_eval.sandbox.pool import Environments
from swe_eval.sandbox.setup import lent_secrets
from swe_eval.tasks.formats.native import filling, read_task
from swe_eval.tasks.task import Task
from swe_eval.util.files import AnyPath, Record, expand_path, validate_fields
from swe_eval.util.stopping import StopSignal

log = logging.getLogger(__name__)

SETUP_TRIALS = 3  # failures, with no success, after which the setup is taken to be wrong


class Listed(Record):
    """A candidate, in a dry run."""

    id: str
    created_at: date
    files: int
    lines: int
    runner: str
    title: str


class Drops(Record):
    reason: str
    count: int
    example: str = ""
    remedy: str = ""


class Timing(Record):
    """Of one candidate that this call tried, in seconds."""

    id: str
    kept: bool
    build: float
    trial: float  # all that follows the build
    tests: float  # the part of that which the test runner took


class Mined(Record):
    tasks: list[str] = []  # the ids of those in the folder, from earlier calls too
    marks: dict[str, int] = {}
    candidates: list[Listed] = []
    commits: int = 0  # that were looked at
    passed_over: list[Drops] = []  # those that were no candidates
    dropped: list[Drops] = []
    errors: int = 0
    stopped: str | None = None
    cost_usd: float | None = None
    timings: list[Timing] = []


class MiningSummary:
    def __init__(self) -> None:
        self.tasks: list[str] = []
        self.dropped: Counter[Reason] = Counter()
        self._marks: Counter[str] = Counter()
        self._examples: dict[Reason, str] = {}
        self._timings: list[Timing] = []

    def found(self, draft: Task) -> None:
        self._keep(read_task(draft.folder))

    def drop(self, draft: Task, dropped: Dropped) -> None:
        self.dropped[dropped.reason] += 1
        if dropped.detail:
            self._examples.setdefault(dropped.reason, f"{draft.id}: {dropped.detail}")

    def add(self, outcome: MiningOutcome) -> None:
        if outcome.dropped:
            self.drop(outcome.task, outcome.dropped)
        else:
            self._keep(outcome.task)
        times = {part: getattr(outcome, f"{part}_seconds") for part in ("build", "trial")}
        kept, tests = not outcome.dropped, outcome.test_seconds
        self._timings.append(Timing(id=outcome.task.id, kept=kept, tests=tests, **times))

    def finished(self, drafts: Drafts, cost: float | None, stopped: str | None) -> Mined:
        return Mined(
            tasks=sorted(self.tasks),
            marks=dict(self._marks.most_common()),
            commits=drafts.walked,
            passed_over=self._counted(drafts.passed_over),
            dropped=self._counted(self.dropped),
            errors=self.dropped[Reason.ERROR],
            stopped=stopped,
            cost_usd=cost,
            timings=self._timings,
        )

    def of_candidates(self, drafts: Drafts, limit: int | None) -> Mined:
        listed: list[Listed] = []
        for candidate, draft in islice(drafts, limit):
            if not listed:
                drafts.announce(draft)
            size = {"files": len(candidate.code), "lines": candidate.lines}
            about = {"created_at": candidate.written, "runner": draft.spec.runner}
            title = (from_messages(candidate.messages) or candidate.messages[0]).partition("\n")[0]
            listed.append(Listed.model_validate({"id": draft.id, "title": title} | size | about))
        return self.finished(drafts, None, None).model_copy(update={"candidates": listed})

    def _keep(self, task: Task) -> None:
        self.tasks.append(task.id)
        self._marks.update(task.spec.marks)

    def _counted(self, counts: Counter[Reason]) -> list[Drops]:
        examples = self._examples
        return [
            Drops(reason=r, count=n, example=examples.get(r, ""), remedy=REMEDIES.get(r, ""))
            for r, n in counts.most_common()
        ]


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
    where = {name: given.pop(name) for name in SandboxConfig.model_fields if name in given}
    lent_secrets()  # a wrong name is refused here, and each secret is then kept out of messages
    machine, options = (
        validate_fields(SandboxConfig, where, "options"),
        validate_fields(MiningOptions, given, "options"),
    )
    if output is None and not dry_run:
        raise InputError("-o is missing. Name a folder for the tasks, or add --dry-run.")
    folder, issues = expand_path(output or ".").absolute(), Issues(options.issues)
    with open_repository(os.fspath(repo), options.branch) as repository:
        drafts, summary = Drafts(repository, options, machine, folder), MiningSummary()
        if dry_run:
            return summary.of_candidates(drafts, options.limit)
        stop_signal, model = StopSignal(), None
        if options.model:
            costs = options.model_dump(include={"api_base", "price", "budget", "profiles"})
            model = Adviser.hire("-m", options.model, stop_signal, **costs)
        commits = Commits(repository.git_dir, [folder, Path(repository.place)])
        first = drafts.first()
        with closing(
            Environments(commits, machine, stop_signal.cancel, 2 * options.workers)
        ) as built:
            built.require_some_base([first])
            conditions = f"{machine.sandbox} {machine.time_multiplier} {options.repeats}"
            with filling(folder):
                miner = Miner(built, options, Copies(repository.name), issues, model)
                _Batch(miner, drafts, Collection(folder, conditions), summary, stop_signal).run()
        return summary.finished(drafts, model.spent if model else None, stop_signal.reason)


class _Batch:
    def __init__(
        self,
        miner: Miner,
        drafts: Drafts,
        collection: Collection,
        summary: MiningSummary,
        stop_signal: StopSignal,
    ) -> None:
        self._miner, self._drafts, self._collection = miner, drafts, collection
        self._summary, self._stop_signal, self._options = summary, stop_signal, miner.options
        self._users: Counter[str | None] = Counter()  # of each bug commit's environment
        self._has_built = False

    def run(self) -> None:
        running: set[Future[MiningOutcome]] = set()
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
                self._stop_signal.halt("Mining was stopped.", at_once=True)
                raise

    def _has_room(self, running: int) -> bool:
        """No more are tried than could be kept, so --limit gives the newest, whatever -j is."""
        limit = self._options.limit
        is_wanted = not limit or len(self._summary.tasks) + running < limit
        return is_wanted and running < self._options.workers and not self._stop_signal.reason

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

    def _take(self, outcome: MiningOutcome) -> None:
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


def _kept(outcome: MiningOutcome) -> str:
    spec = outcome.task.spec
    said = f"kept: {len(spec.fail_to_pass)} fail_to_pass, {len(spec.pass_to_pass)} pass_to_pass"
    said += f", {len(outcome.flaky)} flaky left out" if outcome.flaky else ""
    return said + (f"; marked {', '.join(spec.marks)}" if spec.marks else "")
