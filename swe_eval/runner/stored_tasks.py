"""Finding a stored run's tasks again, and choosing among them by verdict or by how they ended."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import get_args

from swe_eval.analysis.findings import Blame, Category, FailureKind, TagKind
from swe_eval.errors import InputError
from swe_eval.store.records import AttemptResult, Outcome, TaskRecord
from swe_eval.store.results import result_of
from swe_eval.store.run_folder import RunFolder
from swe_eval.tasks.load import choose_tasks, find_tasks, sources_named_by
from swe_eval.tasks.task import Task, TaskSource
from swe_eval.util.files import AnyPath
from swe_eval.util.formatting import join_truncated, suggestion
from swe_eval.util.option_names import option

log = logging.getLogger(__name__)

_NAMED = (Category, FailureKind, TagKind, Outcome)
_VERDICTS = ("sound", "weak", "unfair", "broken", "not_audited")
KINDS = (
    *(name for names in _NAMED for name in get_args(names)),
    *(f"blame_{blame}" for blame in get_args(Blame)),
    *("premature", "knows_fix", "flagged", "breaks_other_tests"),
    *_VERDICTS,
)


def tasks_from(
    run: AnyPath,
    path: AnyPath | Sequence[AnyPath] | None = None,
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

    `only` also takes blames, such as "blame_task", and tasks' verdicts, such as "sound". Where an
    analyst has corrected a diagnosis, it goes by the correction.

    The tasks are read from `path`, or else from where the run found them. `attempt` looks at one
    attempt alone. The other arguments are those of `load_tasks`, and choose among these tasks.
    """
    folder = RunFolder.open(run)
    records = {task_id: task for task_id, task in folder.tasks().items() if not task.set_aside}
    words = ",".join([only] if isinstance(only, str) else only).replace(",", " ").split()
    if words:
        records = _ended_so(folder, records, words, attempt)
    sources = sources_named_by(path, split, scripts) if path else _sources(folder, records)
    if path:
        readers = {i: read for i, read in find_tasks(*sources).items() if i in records}
    else:  # each from its own source, since another may have a task with its id
        readers = {
            task_id: read
            for source in sources
            for task_id, read in find_tasks(source).items()
            if task_id in records and records[task_id].source == source
        }
    if not readers:
        places = ", ".join(source.path for source in sources)
        raise InputError(f"{places}: has none of the tasks chosen from {run}.")
    if len(readers) < len(records) and not path:
        lost = min(records.keys() - readers.keys())
        raise InputError(f"{run}: its task {lost} is no longer where it was. Name TASKS.")
    reason = f"{' or '.join(words)} in {folder.path.resolve().name}" if words else None
    among = f"that was {reason}" if reason else f"of {run}"
    tasks = choose_tasks(readers, ids, filter, limit, ids_file, sample, seed, among)
    if set(words) <= set(_VERDICTS):  # which owe nothing to luck, so `compare` need not object
        reason = None
    return [replace(task, chosen_as=reason or records[task.id].chosen_as) for task in tasks]


def require_known_task(run: RunFolder, record: TaskRecord) -> None:
    """Raise InputError if a run was imported without this task, which is needed now."""
    if not record.is_known:
        raise InputError(
            f"{run.path}: was imported without the task {record.id}, so it has no repository to "
            f"execute anything in. Add the tasks: swe-eval import --tasks TASKS -o {run.path}"
        )


def _sources(run: RunFolder, records: dict[str, TaskRecord]) -> list[TaskSource]:
    for record in records.values():
        require_known_task(run, record)
    sources = dict.fromkeys(record.source for record in records.values())
    for source in sources:
        if not source or (Path(source.path).is_absolute() and not Path(source.path).exists()):
            where = f"were in {source.path}, which is gone" if source else "are not on record"
            raise InputError(f"{run.path}: its tasks {where}. Say where they are, as TASKS.")
    return [source for source in sources if source]


def _ended_so(
    run: RunFolder, records: dict[str, TaskRecord], words: list[str], number: int | None
) -> dict[str, TaskRecord]:
    """Keep the tasks to which, or to an attempt at which, one of `words` applies."""
    for word in set(words) - set(KINDS):
        hint = suggestion(word, KINDS) or f" Choose from: {', '.join(KINDS)}."
        raise InputError(f"{option('only')}: there is no category '{word}'.{hint}")
    kinds = {}
    added: list[str] = []
    left_out: list[str] = []
    for task_id, record in records.items():
        attempts = (each for each in run.attempts(task_id) if number in (None, each.number))
        results = [result_of(run, record, attempt) for attempt in attempts]
        kinds[task_id] = {_verdict_of(record)}.union(*map(_kinds, results))
        uncorrected = (result.model_copy(update={"notes": []}) for result in results)
        was_chosen = bool({_verdict_of(record)}.union(*map(_kinds, uncorrected)) & set(words))
        is_chosen = bool(kinds[task_id] & set(words))
        if is_chosen != was_chosen:
            (added if is_chosen else left_out).append(task_id)
    for verb, ids in (("add", added), ("leave out", left_out)):
        if ids:
            log.info("%s: analysts' corrections %s %s.", option("only"), verb, join_truncated(ids))
    if not (chosen := {i: records[i] for i, found in kinds.items() if found & set(words)}):
        counts = {kind: sum(kind in found for found in kinds.values()) for kind in KINDS}
        has = ", ".join(f"{count} {kind}" for kind, count in counts.items() if count) or "none"
        wanted = " or ".join(words)
        raise InputError(f"{option('only')}: no task of {run.path} was {wanted}. It has: {has}.")
    return chosen


def _verdict_of(record: TaskRecord) -> str:
    if not record.audit:
        return "not_audited"
    return record.audit.verdict if record.audit.flaws else "sound"


def _kinds(result: AttemptResult) -> list[str]:
    """List every word of KINDS that applies to an attempt, as analysts have corrected it."""
    kinds: list[str] = [result.outcome, result.corrected_targeting or result.targeting.verdict]
    if result.standing_flags:
        kinds.append("flagged")
    if result.targeting.knowledge == "fix":
        kinds.append("knows_fix")
    if result.other_tests and result.other_tests.broken and not result.other_tests.doubt:
        kinds.append("breaks_other_tests")
    if failure := result.failure:
        category = result.corrected_category or failure.category
        kinds += [category, f"blame_{result.corrected_blame or failure.blame}"]
        kinds += [tag.kind for tag in failure.tags]
        if failure.kind and category == failure.category:  # a kind belongs to its category
            kinds.append(failure.kind)
    return kinds
