"""Resuming a run or a folder of probes: what differs from what is stored, and what to redo.

Results that are not comparable are kept out of one folder. A difference outdates some tasks. That
is harmless if they have no results yet, and is refused otherwise, unless the user has asked to redo
them.
"""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from swe_eval.errors import InputError
from swe_eval.patch.diff import changes_in
from swe_eval.sandbox.caps import merge_missing_caps
from swe_eval.store.attempt_folder import AttemptFolder
from swe_eval.store.probe_folder import ProbeConfig, ProbedTask, ProbeFolder
from swe_eval.store.records import RunConfig, TaskRecord
from swe_eval.store.run_folder import RunFolder
from swe_eval.tasks.task import Task
from swe_eval.trajectory.log import replies
from swe_eval.util.option_names import option
from swe_eval.util.redaction import redact

log = logging.getLogger(__name__)

MAX_CONFLICTS_SHOWN = 5
_TOKEN_LIMITS = ("parameters.max_tokens", "parameters.max_completion_tokens")


class Conflict(NamedTuple):
    """One way in which a command differs from what its folder has stored."""

    difference: str
    task_ids: Sequence[str]  # whose stored attempts it outdates


def _find_outdated(
    path: Path,
    conflicts: Sequence[Conflict],
    has_results: Callable[[str], bool],
    remedy: str,
    *,
    redo: bool = False,
) -> set[str]:
    """Give the tasks that `conflicts` outdate.

    Raises InputError if one of them has results, unless those are to be redone.
    """
    costly = [each.difference for each in conflicts if any(map(has_results, each.task_ids))]
    listed = "; ".join(costly[:MAX_CONFLICTS_SHOWN])
    if len(costly) > MAX_CONFLICTS_SHOWN:
        listed += f"; and {len(costly) - MAX_CONFLICTS_SHOWN} more"
    if redo:
        reason = listed or "nothing differs, so finished attempts are kept"
        log.info("%s: %s.", option("redo", True), reason)
    elif costly:
        raise InputError(f"{path}: cannot be resumed: {listed}. {remedy}")
    return {task_id for conflict in conflicts for task_id in conflict.task_ids}


def _describe_change(key: str, before: object, after: object) -> str:
    return f"{key} was {before!r:.60}, and is now {after!r:.60}"


def task_record(task: Task, attempts: int) -> TaskRecord:
    """Describe a task, as far as that can be done with no repository at hand."""
    twin = task.spec.twin
    return TaskRecord(
        id=task.id,
        repo=twin.repo if twin else redact(task.spec.repo),
        twin=twin,
        commit=task.spec.base_commit or "",
        content_hash=task.content_hash,
        earlier_hash=task.earlier_hash,
        base=None,
        attempts=attempts,
        problem_statement=task.problem_statement,
        fix=changes_in(task.gold_patch or b""),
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
    """Give a task's record, with no attempts to be made if validation found it invalid."""
    if not task.is_invalid:
        return record
    why = task.refusal or "'swe-eval tasks validate' says why."
    log.warning("%s is set aside as invalid. %s", task.id, why)
    return record.model_copy(update={"attempts": 0, "set_aside": "invalid"})


def outdated_tasks(
    run: RunFolder,
    config: RunConfig,
    records: Mapping[str, TaskRecord],
    others: Sequence[Conflict],
    *,
    redo: bool,
) -> set[str]:
    """Give the tasks of a run that have to start afresh.

    Raises InputError if that would discard work, unless `redo`. `others` are conflicts that the
    caller has found with stored attempts.
    """
    if not run.exists():
        return set()
    stored = run.tasks()
    conflicts = [Conflict(text, list(stored)) for text in _config_differences(run, config)]
    for task_id in sorted(stored.keys() & records.keys()):
        if difference := _task_difference(stored[task_id], records[task_id]):
            conflicts.append(Conflict(difference, [task_id]))
    disputed = {task_id for conflict in others for task_id in conflict.task_ids}

    def has_results(task_id: str) -> bool:
        return task_id in disputed or _has_work(run, task_id)

    remedy = (
        f"Use a new {option('output')}, or {option('redo', True)} to discard the attempts that "
        "this affects, which stay on disk, and make them again."
    )
    return _find_outdated(run.path, [*conflicts, *others], has_results, remedy, redo=redo)


def register(
    run: RunFolder,
    config: RunConfig,
    tasks: Sequence[Task],
    records: Mapping[str, TaskRecord],
    outdated: set[str],
    comes_back: Callable[[AttemptFolder], bool],
) -> None:
    """Discard the outdated tasks' attempts, and store the run's settings and its tasks.

    An import may have `records` of tasks that are not among `tasks`. A discarded attempt that
    `comes_back` is about to be stored again as it was, and keeps its notes and answers.
    """
    for task_id in outdated:  # first, so that no kill leaves old results under new settings
        run.discard_task(task_id, comes_back)
    stored = run.tasks()
    if stored.keys() - outdated:
        config = _with_earlier_missing_caps(config, run.config())
    run.save_config(config)
    by_id = {task.id: task for task in tasks}
    for task_id, record in records.items():
        earlier = stored.get(task_id)
        if earlier and earlier.attempts and record.set_aside == "no_prediction":
            continue  # an earlier command brought its attempts, and they stay in the run
        if earlier and not record.set_aside:
            kept = {
                "attempts": max(earlier.attempts, record.attempts),
                "base": record.base or earlier.base,
                "chosen_as": earlier.chosen_as,
            }
            record = record.model_copy(update=kept)
        if earlier and record.audit:
            record = record.model_copy(update={"audit": record.audit.completed_by(earlier.audit)})
        task = by_id.get(task_id)
        if task and earlier and task_id not in outdated and _has_better_details(earlier, task):
            found = ("fix", "fail_to_pass", "shown_targets", "audit")
            record = record.model_copy(update={name: getattr(earlier, name) for name in found})
            task = None  # so that the stored patches stay too
        if record == earlier:
            continue
        if task:
            run.save_task(task, record)
        else:
            run.save_task_record(record)


def _with_earlier_missing_caps(config: RunConfig, earlier: RunConfig) -> RunConfig:
    """Add the caps that a run's earlier attempts lacked, perhaps on another machine."""
    missing = merge_missing_caps(earlier.missing_caps or (), config.missing_caps or ())
    return config.model_copy(update={"missing_caps": missing or earlier.missing_caps})


def _has_better_details(stored: TaskRecord, task: Task) -> bool:
    """Tell whether a run's own patches and test lists of a task should be kept.

    They should if the run has opened the task's image, or if those just loaded are only guesses.
    """
    return task.has_details_to_find and (stored.base is not None or not task.details_are_known)


def _has_work(run: RunFolder, task_id: str) -> bool:
    attempts = run.attempts(task_id)
    return any(a.grade() or replies(a.events()) or a.has_notes() for a in attempts)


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
            yield _describe_change(key, before, after)


def comparable(config: RunConfig, free: set[str]) -> dict[str, Any]:
    """Give a run's settings as plain values, without those that are `free` to differ."""
    from swe_eval.agents.scaffold import with_defaults  # late, since a plain report needs none

    # Which caps could be applied is a fact of the machine, and no setting.
    values = config.model_dump(mode="json", exclude=free | {"missing_caps"})
    if values.get("scaffold"):  # an earlier release had fewer settings
        values["scaffold"] = with_defaults(values["scaffold"])
    return values


def _task_difference(old: TaskRecord, new: TaskRecord) -> str | None:
    if not old.is_known:  # it was imported without the task, which may come later
        return None
    if not old.has_same_content(new) or (old.commit, old.tolerated) != (new.commit, new.tolerated):
        return f"the task {new.id} has changed"
    if old.base and new.base and old.base != new.base:
        return f"{new.id} ran on {old.base}, and would now on {new.base}"
    if old.recording_hash and new.recording_hash not in (None, old.recording_hash):
        return f"the recording of {new.id} has changed"
    return None


def register_probes(
    folder: ProbeFolder, config: ProbeConfig, tasks: Sequence[ProbedTask]
) -> list[ProbedTask]:
    """Store the settings of a folder of probes, and give `tasks` with the questions that hold.

    Raises InputError if an answer that is stored would be outdated.
    """
    stored = folder.tasks()
    answered = {task.id for task in stored.values() if folder.has_answers(task)}
    conflicts = (
        list(_find_probe_conflicts(folder.config(), config, stored, tasks)) if stored else []
    )
    remedy = f"Use a new {option('output')}."
    outdated = _find_outdated(folder.path, conflicts, answered.__contains__, remedy)
    if answered and not config.price:
        config = config.model_copy(update={"price": folder.config().price})
    folder.save_config(config)
    registered = []
    for task in tasks:
        if task.id in answered:
            task = stored[task.id]
        elif task.id in stored and task.id not in outdated:  # its questions may have been costly
            task = task.model_copy(update={"questions": stored[task.id].questions})
            folder.save_task(task)
        registered.append(task)
    return registered


def _find_probe_conflicts(
    old: ProbeConfig,
    new: ProbeConfig,
    stored: Mapping[str, ProbedTask],
    tasks: Sequence[ProbedTask],
) -> Iterator[Conflict]:
    compared = {"model", "parameters"}
    changes = differences(old.model_dump(include=compared), new.model_dump(include=compared))
    for key, before, after in changes:
        # A higher limit on tokens would not have changed an answer that was whole.
        if not (key in _TOKEN_LIMITS and _is_higher_limit(before, after)):
            yield Conflict(_describe_change(key, before, after), list(stored))
    for task in tasks:
        earlier = stored.get(task.id, task)
        if task.is_control != earlier.is_control:
            moved = f"{task.id} has moved between TASKS and {option('control')}"
            yield Conflict(moved, [task.id])
        elif earlier.content_hash not in (task.content_hash, task.earlier_hash):
            yield Conflict(f"the task {task.id} has changed", [task.id])


def _is_higher_limit(old: object, new: object) -> bool:
    return new is None or (isinstance(old, int) and isinstance(new, int) and new > old)


def differences(old: Any, new: Any, key: str = "") -> Iterator[tuple[str, Any, Any]]:
    """Yield the dotted key and both values wherever two nested dictionaries differ."""
    if isinstance(old, dict) and isinstance(new, dict):
        for name in old | new:
            yield from differences(old.get(name), new.get(name), f"{key}.{name}".lstrip("."))
    elif old != new:
        yield key, old, new
