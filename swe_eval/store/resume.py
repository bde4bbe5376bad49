"""Storing what a run is, and keeping results that are not comparable out of one folder."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from swe_eval.agents.scaffold import with_defaults
from swe_eval.errors import InputError
from swe_eval.patch.diff import changes_in
from swe_eval.store.records import RunConfig, TaskRecord
from swe_eval.store.run_folder import RunFolder
from swe_eval.tasks.task import Task
from swe_eval.trajectory.log import replies
from swe_eval.util.redaction import redact

log = logging.getLogger(__name__)


class Conflict(NamedTuple):
    difference: str
    task_ids: Sequence[str]  # whose stored attempts it outdates


def task_record(task: Task, attempts: int) -> TaskRecord:
    """What can be said of a task with no repository at hand."""
    twin = task.spec.twin
    return TaskRecord(
        id=task.id,
        repo=twin.repo if twin else redact(task.spec.repo),
        twin=twin,
        commit=task.spec.base_commit or "",
        content_hash=task.content_hash,
        base=None,
        attempts=attempts,
        problem_statement=task.problem_statement,
        fix=changes_in(task.gold_patch),
        source=task.source,
        chosen_as=task.chosen_as,
        tolerated=dict(task.tolerated),
        family=task.grading.family,
        dataset=task.dataset,
        **task.spec.model_dump(
            include={"fail_to_pass", "agent_network", "grading_network", "created_at", "visibility"}
        ),
    )


def set_aside_if_invalid(task: Task, record: TaskRecord) -> TaskRecord:
    if not task.is_invalid:
        return record
    log.warning("%s is set aside as invalid. 'swe-eval tasks validate' says why.", task.id)
    return record.model_copy(update={"attempts": 0, "set_aside": "invalid"})


def outdated_tasks(
    run: RunFolder,
    config: RunConfig,
    records: Mapping[str, TaskRecord],
    others: Sequence[Conflict],
    *,
    redo: bool,
) -> set[str]:
    """Those that have to start afresh. Raises InputError if that costs work, unless `redo`."""
    if not run.exists():
        return set()
    stored = run.tasks()
    conflicts = [Conflict(text, list(stored)) for text in _config_differences(run, config)]
    for task_id in sorted(stored.keys() & records.keys()):
        if difference := _task_difference(stored[task_id], records[task_id]):
            conflicts.append(Conflict(difference, [task_id]))
    costly = [c for c in conflicts if any(_has_work(run, task_id) for task_id in c.task_ids)]
    costly += others
    listed = "; ".join(conflict.difference for conflict in costly[:5])
    listed += f"; and {len(costly) - 5} more" if costly[5:] else ""
    if costly and not redo:
        raise InputError(
            f"{run.path}: cannot be resumed: {listed}. Use a new -o, or --redo to discard the "
            "attempts that this affects, which stay on disk, and make them again."
        )
    if redo:
        log.info("--redo: %s.", listed or "nothing differs, so finished attempts are kept")
    return {task_id for conflict in (*conflicts, *others) for task_id in conflict.task_ids}


def register(
    run: RunFolder,
    config: RunConfig,
    tasks: Sequence[Task],
    records: Mapping[str, TaskRecord],
    outdated: set[str],
) -> None:
    for task_id in outdated:  # first, so that no kill leaves old results under new settings
        run.discard_task(task_id)
    stored = run.tasks()
    run.save_config(config)
    for task in tasks:
        record = records[task.id]
        earlier = stored.get(task.id)
        if earlier and earlier.attempts and record.set_aside == "no_prediction":
            continue  # an earlier command brought its attempts, and they stay in the run
        if earlier and not record.set_aside:
            kept = {
                "attempts": max(earlier.attempts, record.attempts),
                "base": record.base or earlier.base,
                "chosen_as": earlier.chosen_as,
            }
            record = record.model_copy(update=kept)
        if record != earlier:
            run.save_task(task, record)


def _has_work(run: RunFolder, task_id: str) -> bool:
    return any(a.grade() or replies(a.events()) for a in run.attempts(task_id))


def _config_differences(run: RunFolder, new: RunConfig) -> Iterator[str]:
    old = run.config()
    free = {"api_base", "profile", "scaffold_name"}  # the same thing may move
    if new.price and not old.price:
        attempts = (attempt for task_id in run.tasks() for attempt in run.attempts(task_id))
        if all(reply.cost_usd is None for a in attempts for reply in replies(a.events())):
            free.add("price")  # it replaces no other
    changes = list(differences(comparable(old, free), comparable(new, free)))
    if old.scaffold_name != new.scaffold_name and any("scaffold" in key for key, *_ in changes):
        yield f"the scaffold was {old.scaffold_name}, and is now {new.scaffold_name}"
    for key, before, after in changes:
        if key.endswith("_prompt"):
            yield f"{key} has changed"
        elif key.startswith("scaffold_code."):
            if before and after:  # else the list of tools says it
                yield f"the code of {key.removeprefix('scaffold_code.')} has changed"
        else:
            yield f"{key} was {before!r:.60}, and is now {after!r:.60}"


def comparable(config: RunConfig, free: set[str]) -> dict[str, Any]:
    values = config.model_dump(mode="json", exclude=free)
    if values.get("scaffold"):  # an earlier release had fewer settings
        values["scaffold"] = with_defaults(values["scaffold"])
    return values


def _task_difference(old: TaskRecord, new: TaskRecord) -> str | None:
    identity = {"content_hash", "commit", "tolerated"}
    if old.model_dump(include=identity) != new.model_dump(include=identity):
        return f"the task {new.id} has changed"
    if old.base and new.base and old.base != new.base:
        return f"{new.id} ran on {old.base}, and would now on {new.base}"
    if old.recording_hash and new.recording_hash not in (None, old.recording_hash):
        return f"the recording of {new.id} has changed"
    return None


def differences(old: Any, new: Any, key: str = "") -> Iterator[tuple[str, Any, Any]]:
    if isinstance(old, dict) and isinstance(new, dict):
        for name in old | new:
            yield from differences(old.get(name), new.get(name), f"{key}.{name}".lstrip("."))
    elif old != new:
        yield key, old, new
