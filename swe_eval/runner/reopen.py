"""Going back to a stored run: finding its tasks again, and rebuilding their environments."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import get_args

from swe_eval.analysis.findings import Category, FailureKind, TagKind
from swe_eval.errors import InputError
from swe_eval.options import SandboxConfig, TaskLocation
from swe_eval.runner.sources import Sources
from swe_eval.sandbox.environment import Environment
from swe_eval.sandbox.pool import Environments
from swe_eval.store.records import AttemptResult, Outcome, RunConfig, TaskRecord
from swe_eval.store.results import result_of
from swe_eval.store.resume import task_record
from swe_eval.store.run_folder import RunFolder
from swe_eval.tasks.load import choose_tasks, find_tasks
from swe_eval.tasks.task import Task, TaskSource
from swe_eval.util.files import AnyPath
from swe_eval.util.formatting import suggestion
from swe_eval.util.option_names import option

_NAMED = (Category, FailureKind, TagKind, Outcome)
KINDS = (*(name for names in _NAMED for name in get_args(names)), "premature", "flagged")


def tasks_from(
    run: AnyPath,
    path: AnyPath | None = None,
    *,
    only: Sequence[str] = (),
    attempt: int | None = None,
    ids: Sequence[str] = (),
    filter: str | None = None,
    limit: int | None = None,
    ids_file: AnyPath | None = None,
    sample: int | None = None,
    seed: int = 0,
    split: str | None = None,
    scripts: AnyPath | None = None,
) -> list[Task]:
    """Load the tasks of `run`; with `only`, those where an attempt failed or ended in such a way.

    They are read from `path`, or else from where the run found them. `attempt` looks at one
    attempt alone. The other arguments are those of `load_tasks`, and choose among these tasks.
    """
    folder = RunFolder.open(run)
    records = {task_id: task for task_id, task in folder.tasks().items() if not task.set_aside}
    words = ",".join([only] if isinstance(only, str) else only).replace(",", " ").split()
    if words:
        records = _ended_so(folder, records, words, attempt)
    sources = [TaskSource.of(path, split, scripts)] if path else _sources(folder, records)
    readers = {i: read for source in sources for i, read in find_tasks(source).items()}
    readers = {task_id: read for task_id, read in readers.items() if task_id in records}
    if not readers:
        raise InputError(f"{path or sources[0].path}: has none of the tasks chosen from {run}.")
    if len(readers) < len(records) and not path:
        lost = min(records.keys() - readers.keys())
        raise InputError(f"{run}: its task {lost} is no longer where it was. Name TASKS.")
    reason = f"{' or '.join(words)} in {folder.path.resolve().name}" if words else None
    among = f"that was {reason}" if reason else f"of {run}"
    tasks = choose_tasks(readers, ids, filter, limit, ids_file, sample, seed, among)
    return [replace(task, chosen_as=reason or records[task.id].chosen_as) for task in tasks]


def inherit_sandboxes(earlier: RunConfig, given: SandboxConfig) -> SandboxConfig:
    """Fill in the options that were left out, as the earlier run had them."""
    is_same_provider = given.sandbox in (None, earlier.sandbox)
    return replace(
        given,
        sandbox=given.sandbox or earlier.sandbox,
        image=given.image or (earlier.image if is_same_provider else None),
        platform=given.platform or earlier.platform,
        time_multiplier=given.time_multiplier or earlier.time_multiplier,
    )


def require_unchanged(run: RunFolder, then: TaskRecord, now: TaskRecord) -> None:
    if then.content_hash != now.content_hash or not now.commit.startswith(then.commit):
        raise InputError(
            f"{now.id}: the task or its repository has changed since {run.path} was made, so its "
            "steps cannot be executed again. Restore it, or name a copy of the old one."
        )


def require_same_base(then: TaskRecord, base: str) -> None:
    if then.base not in (None, base):
        raise InputError(
            f"{then.id} ran on {then.base}, and would now on {base}. Restore that image, or "
            f"accept another by giving {option('sandbox')} or {option('image')}."
        )


def _sources(run: RunFolder, records: dict[str, TaskRecord]) -> list[TaskSource]:
    sources = dict.fromkeys(record.source for record in records.values())
    for source in sources:
        if not source or (Path(source.path).is_absolute() and not Path(source.path).exists()):
            where = f"were in {source.path}, which is gone" if source else "are not on record"
            raise InputError(f"{run.path}: its tasks {where}. Say where they are, as TASKS.")
    return [source for source in sources if source]


def _ended_so(
    run: RunFolder, records: dict[str, TaskRecord], words: list[str], number: int | None
) -> dict[str, TaskRecord]:
    """Keep the tasks that have an attempt to which one of `words` applies."""
    for word in set(words) - set(KINDS):
        hint = suggestion(word, KINDS) or f" Choose from: {', '.join(KINDS)}."
        raise InputError(f"{option('only')}: there is no category '{word}'.{hint}")
    kinds = {
        task_id: {
            kind
            for attempt in run.attempts(task_id)
            if number in (None, attempt.number)
            for kind in _kinds(result_of(run, record, attempt))
        }
        for task_id, record in records.items()
    }
    if not (chosen := {i: records[i] for i, found in kinds.items() if found & set(words)}):
        counts = {kind: sum(kind in found for found in kinds.values()) for kind in KINDS}
        has = ", ".join(f"{count} {kind}" for kind, count in counts.items() if count) or "none"
        wanted = " or ".join(words)
        raise InputError(f"{option('only')}: no task of {run.path} was {wanted}. It has: {has}.")
    return chosen


def _kinds(result: AttemptResult) -> list[str]:
    """List every word of KINDS that applies to an attempt."""
    kinds: list[str] = [result.outcome, result.targeting.verdict]
    if result.flags:
        kinds.append("flagged")
    if failure := result.failure:
        kinds += [failure.category, failure.kind or "", *(tag.kind for tag in failure.tags)]
    return kinds


@dataclass(frozen=True)
class Reopened:
    """A stored run's tasks, with environments in which its attempts can be executed again."""

    config: RunConfig
    tasks: Mapping[str, Task]
    environments: Environments
    accepts_any_base: bool

    def environment(self, record: TaskRecord) -> Environment:
        environment = self.environments.of(self.tasks[record.id])
        if not self.accepts_any_base:
            require_same_base(record, environment.base)
        return environment


@contextmanager
def reopening(
    run: RunFolder,
    records: Mapping[str, TaskRecord],
    location: TaskLocation,
    given: SandboxConfig,
    cancel: threading.Event,
    workers: int = 1,
) -> Iterator[Reopened]:
    """Find the tasks of `records` again, and open their environments.

    What is `given` replaces the run's own settings. Raises InputError if a task has changed.
    """
    tasks = tasks_from(
        run.path, location.tasks, ids=list(records), split=location.split, scripts=location.scripts
    )
    config = run.config()
    sandboxes = inherit_sandboxes(config, given)
    sources = Sources(tasks, sandboxes, run.path)
    for task in tasks:
        now = task_record(task, 1).model_copy(update={"commit": sources.commit(task)})
        require_unchanged(run, records[task.id], now)
    with closing(Environments(sources, sandboxes, cancel, workers)) as environments:
        environments.require_some_base(tasks)
        any_base = bool(given.sandbox or given.image)
        yield Reopened(config, {task.id: task for task in tasks}, environments, any_base)
