"""Mining a repository: which candidates are tried, in what order, and what came of them."""

import os
import re
from collections import Counter
from contextlib import closing
from itertools import islice
from pathlib import Path

from swe_eval.authoring.mine.drafts import Drafts
from swe_eval.authoring.mine.history import Candidate, open_repository
from swe_eval.authoring.mine.outcomes import (
    REMEDIES,
    Dropped,
    Drops,
    Listed,
    Mined,
    MiningLedger,
    Reason,
    Timing,
)
from swe_eval.authoring.mine.statements import Issues, from_messages
from swe_eval.authoring.mine.trial import DraftSources, LeakFinder, Miner, MiningOutcome
from swe_eval.errors import InputError
from swe_eval.models.factory import create_one_shot_model
from swe_eval.options import MiningOptions, ModelOptions, SandboxConfig, require_option
from swe_eval.sandbox.pool import Environments
from swe_eval.sandbox.setup import SECRETS_VARIABLE, lent_secrets
from swe_eval.tasks.formats.native import lock_task_folder, read_task
from swe_eval.tasks.task import Task
from swe_eval.util.files import AnyPath, expand_path
from swe_eval.util.option_names import option
from swe_eval.util.parallel import in_parallel
from swe_eval.util.progress import Observer, ProgressCounter
from swe_eval.util.redaction import redact_api_keys
from swe_eval.util.stopping import StopSignal

SETUP_TRIALS = 3  # failures, with no success, after which the setup is taken to be wrong


class MiningSummary:
    """Adds up what came of each candidate, in this command and in earlier ones."""

    def __init__(self) -> None:
        self.tasks: list[str] = []
        self.dropped: Counter[Reason] = Counter()
        self._marks: Counter[str] = Counter()
        self._examples: dict[Reason, str] = {}
        self._timings: list[Timing] = []

    def add_existing(self, draft: Task) -> None:
        self._keep(read_task(draft.folder))

    def add_dropped(self, draft: Task, dropped: Dropped) -> None:
        self.dropped[dropped.reason] += 1
        if dropped.detail:
            self._examples.setdefault(dropped.reason, f"{draft.id}: {dropped.detail}")

    def add(self, outcome: MiningOutcome) -> None:
        if outcome.dropped:
            self.add_dropped(outcome.task, outcome.dropped)
        else:
            self._keep(outcome.task)
        timing = Timing(
            id=outcome.task.id,
            kept=not outcome.dropped,
            build=outcome.build_seconds,
            trial=outcome.trial_seconds,
            tests=outcome.test_seconds,
        )
        self._timings.append(timing)

    def to_result(self, drafts: Drafts, cost: float | None, stopped: str | None) -> Mined:
        return Mined(
            tasks=sorted(self.tasks),
            marks=dict(self._marks.most_common()),
            commits=drafts.walked,
            passed_over=self._list_drops(drafts.passed_over),
            dropped=self._list_drops(self.dropped),
            errors=self.dropped[Reason.ERROR],
            stopped=stopped,
            cost_usd=cost,
            timings=self._timings,
        )

    def list_candidates(self, drafts: Drafts, limit: int | None) -> Mined:
        """Give the result of a dry run, which tries nothing."""
        listed: list[Listed] = []
        for candidate, draft in islice(drafts, limit):
            if not listed:
                drafts.announce(draft)
            statement = from_messages(candidate.messages) or candidate.messages[0]
            listed.append(
                Listed(
                    id=draft.id,
                    created_at=candidate.written,
                    files=len(candidate.code),
                    lines=candidate.lines,
                    runner=draft.spec.runner,
                    title=statement.partition("\n")[0],
                )
            )
        return self.to_result(drafts, None, None).model_copy(update={"candidates": listed})

    def _keep(self, task: Task) -> None:
        self.tasks.append(task.id)
        self._marks.update(task.spec.marks)

    def _list_drops(self, counts: Counter[Reason]) -> list[Drops]:
        examples = self._examples
        return [
            Drops(reason=r, count=n, example=examples.get(r, ""), remedy=REMEDIES.get(r, ""))
            for r, n in counts.most_common()
        ]


def mine_tasks(
    repo: AnyPath,
    output: AnyPath | None,
    options: MiningOptions,
    access: ModelOptions,
    sandboxes: SandboxConfig,
    observer: Observer,
) -> Mined:
    """Write a validated task into `output` for each commit of `repo` that gives one."""
    _require_storable(options)
    require_option(options.model, option("model"), access.given())
    if output is None and not options.dry_run:
        raise InputError(
            f"{option('output')} is missing. Name a folder for the tasks, "
            f"or add {option('dry_run', True)}."
        )
    folder = expand_path(output or ".").absolute()
    issues = Issues(options.issues)
    with open_repository(os.fspath(repo), options.branch) as repository:
        drafts = Drafts(repository, options, sandboxes, folder)
        summary = MiningSummary()
        if options.dry_run:
            return summary.list_candidates(drafts, options.limit)
        stop_signal = StopSignal()
        model = create_one_shot_model(options.model, access, stop_signal) if options.model else None
        sources = DraftSources(repository.git_dir, [folder, Path(repository.place)])
        environments = Environments(sources, sandboxes, stop_signal.cancel, 2 * options.workers)
        with closing(environments):
            environments.require_some_base([drafts.first()])
            conditions = f"{sandboxes.provider} {float(sandboxes.slowdown)} {options.repeats}"
            with lock_task_folder(folder):
                miner = Miner(environments, options, LeakFinder(repository.name), issues, model)
                ledger = MiningLedger(folder, conditions)
                _MiningBatch(miner, drafts, ledger, summary, stop_signal, observer).run()
        return summary.to_result(drafts, model.spent if model else None, stop_signal.reason)


def _require_storable(options: MiningOptions) -> None:
    """Refuse what cannot be written into every task: a secret, or a variable with a wrong name."""
    secrets = lent_secrets()
    for name in options.env:
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
            raise InputError(f"{option('env')}: {name[:80]!r} is not a variable's name.")
    stored = {
        "setup": options.setup or [],
        "shared_setup": options.shared_setup,
        "env": list(options.env.values()),
        "test_command": [options.test_command or ""],
    }
    for name, texts in stored.items():
        for text in texts:
            has_login = re.search(r"://[^/@\s$]*:[^/@\s$]+@|https?://[^/@\s$]+@", text)
            is_lent = any(secret in text for secret in secrets)
            if has_login or is_lent or redact_api_keys(text) != text:
                raise InputError(
                    f"{option(name)}: holds a secret, which would be written into every task. "
                    f"Export it, name it in {SECRETS_VARIABLE}, and write $NAME here, in single "
                    "quotes."
                )


class _MiningBatch:
    """Tries candidates, newest first, until there are enough tasks or no candidates."""

    def __init__(
        self,
        miner: Miner,
        drafts: Drafts,
        ledger: MiningLedger,
        summary: MiningSummary,
        stop_signal: StopSignal,
        observer: Observer,
    ) -> None:
        self._miner = miner
        self._drafts = drafts
        self._ledger = ledger
        self._summary = summary
        self._stop_signal = stop_signal
        self._options = miner.options
        self._tried = ProgressCounter(observer, total=None)
        self._users: Counter[str | None] = Counter()  # of each bug commit's environment
        self._has_built = False

    def run(self) -> None:
        def mine(drafted: tuple[Candidate, Task]) -> MiningOutcome:
            return self._miner.mine(*drafted)

        workers = self._options.workers
        for outcome in in_parallel(
            mine,
            self._drafts,
            workers,
            self._stop_signal,
            has_room=self._has_room,
            is_wanted=lambda drafted: self._is_untried(drafted[1]),
        ):
            self._note_outcome(outcome)

    def _has_room(self, running: int) -> bool:
        """Say whether one more could be kept, so that the limit gives the newest tasks."""
        limit = self._options.limit
        is_wanted = not limit or len(self._summary.tasks) + running < limit
        return is_wanted and not self._stop_signal.reason

    def _is_untried(self, draft: Task) -> bool:
        """Tell whether a draft is still to be tried. If not, count what came of it before."""
        self._users[draft.spec.base_commit] += 1
        if draft.folder.exists():
            self._summary.add_existing(draft)
        elif dropped := self._ledger.find(draft):
            self._summary.add_dropped(draft, dropped)
        else:
            self._drafts.announce(draft)
            return True
        self._has_built = True
        return False

    def _note_outcome(self, outcome: MiningOutcome) -> None:
        """Report an outcome, and clean up after a candidate that was dropped."""
        task = outcome.task
        dropped = outcome.dropped
        self._summary.add(outcome)
        if outcome.environment:
            self._has_built = True
        said = f"dropped: {_describe_drop(dropped)}" if dropped else _describe_kept(outcome)
        limit = f" of {self._options.limit}" if self._options.limit else ""
        progress = f"{len(self._summary.tasks)}{limit} kept, {self._drafts.progress}"
        self._tried.advance(f"{task.id} {said} | {progress}")
        if not dropped:
            return
        self._ledger.record(task, dropped)
        self._users[task.spec.base_commit] -= 1
        if outcome.environment and not self._users[task.spec.base_commit]:
            outcome.environment.remove()
        if not self._has_built and self._summary.dropped[Reason.SETUP] >= SETUP_TRIALS:
            raise InputError(
                f"Setup failed for each of the first {SETUP_TRIALS} candidates. At {task.id}, "
                f"{dropped.detail}\nGive a {option('setup')} that works at these commits, "
                f"or another {option('image')}."
            )


def _describe_drop(dropped: Dropped) -> str:
    return str(dropped.reason) if "\n" in dropped.detail else str(dropped)


def _describe_kept(outcome: MiningOutcome) -> str:
    spec = outcome.task.spec
    said = f"kept: {len(spec.fail_to_pass)} fail_to_pass, {len(spec.pass_to_pass)} pass_to_pass"
    if outcome.flaky:
        said += f", {len(outcome.flaky)} flaky left out"
    if spec.marks:
        said += f"; marked {', '.join(spec.marks)}"
    return said
