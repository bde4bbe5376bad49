"""`import`: another tool's attempts become a run of ours, and are diagnosed."""

import logging
import os
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from swe_eval.errors import InputError
from swe_eval.patch.diff import changes_in
from swe_eval.runner.audits import current_audit, local_source
from swe_eval.runner.import_staging import ImportStaging
from swe_eval.runner.import_tasks import TaskMatcher, describe_unknown_task
from swe_eval.store.attempt_folder import AttemptFolder
from swe_eval.store.outcomes import Published, read_published
from swe_eval.store.predictions import read_predictions
from swe_eval.store.records import UNKNOWN_MODEL, NotImported, RunConfig, TaskRecord
from swe_eval.store.results import work_out_result
from swe_eval.store.resume import Conflict, outdated_tasks, register, task_record
from swe_eval.store.run_folder import RunFolder, default_run_path
from swe_eval.tasks.ids import is_usable_id
from swe_eval.tasks.load import require_tasks
from swe_eval.tasks.task import Task
from swe_eval.util.atomic_write import move_atomically
from swe_eval.util.files import AnyPath, expand_path
from swe_eval.util.option_names import option
from swe_eval.util.ownership import temporary_folder
from swe_eval.util.processes import map_on_every_core
from swe_eval.util.stopping import unwinding_on_signals

log = logging.getLogger(__name__)

MAX_LISTED = 20
NO_TOOL = "patches alone"


def import_run(
    paths: AnyPath | Sequence[AnyPath],
    tasks: Sequence[Task] | None = None,
    *,
    outcomes: AnyPath | None = None,
    predictions: AnyPath | None = None,
    submitted_only: bool = False,
    output: AnyPath | None = None,
    model: str | None = None,
    redo: bool = False,
) -> Path:
    """Make a run of the trajectories in `paths`, and give its folder. Nothing is executed.

    A patch or an outcome is an attempt even with no trajectory. A task with none of the three
    counts as unresolved, unless `submitted_only` or the published outcomes leave it out.
    With no `paths`, the attempts that `output` has already get the tasks, patches and outcomes.
    With no `tasks`, the run covers those that its files name, and what needs a task is withheld.
    """
    if tasks is not None:
        require_tasks(tasks)
    places = [expand_path(p) for p in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
    for place in places:
        if not place.exists():
            raise InputError(f"{place}: no such file or folder. Correct the path.")
    by_id = {task.id: task for task in tasks or ()}
    published = read_published(expand_path(outcomes), by_id) if outcomes else Published()
    author, given = read_predictions(expand_path(predictions)) if predictions else ("", [])
    patches = {p.task_id: p.patch for p in given if p.patch is not None and p.attempt == 1}

    # Everything is read before anything is written, and few trajectories at a time are in memory.
    with unwinding_on_signals(), temporary_folder() as scratch:
        earlier = RunFolder(expand_path(output)) if output else None
        earlier = earlier if earlier and earlier.exists() else None
        named = {*patches, *published.named_ids, *(earlier.tasks() if earlier else ())}
        staging = ImportStaging(
            scratch,
            TaskMatcher(by_id, named),
            one_each=bool(outcomes or predictions),
            with_own_outcomes=not outcomes,
        )
        staging.read(places)
        if earlier and not places:
            staging.take_up(earlier)
            model = model or (earlier.config().model if staging.origins or not author else None)
        staging.add_patches(patches, published)
        if not tasks:
            _require_known_coverage(staging.attempts, published)
        covered = by_id.keys() or staging.attempts.keys() | _listed_as_tried(published)
        unmatched = (staging.unmatched | patches.keys() | published.ids) - covered
        staging.require_some(unmatched)
        staging.add_outcomes(published)
        staging.warn([expand_path(path) for path in (outcomes, predictions) if path])

        # A gateway's name for a model is the same after an @.
        models = sorted({each.model.removeprefix("@") for each in staging.origins if each.model})
        if len(models) > 1 and not model:
            log.warning("These attempts are by %d models, whose results are pooled.", len(models))
        config = RunConfig(
            command="import",
            model=model or ", ".join(models) or author or UNKNOWN_MODEL,
            tool=", ".join(sorted({origin.tool for origin in staging.origins})) or NO_TOOL,
            sandbox=None,
            isolated=False,
        )
        default = f"import-{places[0].resolve().name if places else config.model}"
        run = RunFolder(expand_path(output) if output else default_run_path(default))
        with run.writing():
            if run.exists() and not staging.origins and not (model or author):
                config = _with_names_of(run.config(), config)
            elif earlier and not places:
                config = config.model_copy(update={"tool": earlier.config().tool})
            described = _describe_tasks(run, by_id, covered, staging.attempts)
            records = _records(
                run, described, staging.attempts, published.submitted, submitted_only
            )
            _store(run, config, tasks or [], records, staging.attempts, redo)
            not_imported = NotImported(
                skipped=staging.skipped | published.skipped,
                unmatched_ids=sorted(unmatched.difference(run.task_ids())),
                keeps_every_outcome=True,
            )
            run.save_not_imported(not_imported)
    _tell(not_imported)
    return run.path


def _listed_as_tried(published: Published) -> set[str]:
    """Give the tasks that the outcomes name with no verdict, which count as unresolved."""
    listed = (published.submitted or set()) | published.without_verdict
    return set(filter(is_usable_id, listed))


def _require_known_coverage(arrived: Collection[str], published: Published) -> None:
    """Refuse a list of resolved tasks, if nothing says which tasks were tried."""
    if published.lists_only_resolved and not arrived:
        raise InputError(
            f"{option('outcomes')}: lists only the resolved tasks, so its rate is unknown. "
            f"Add {option('tasks', 'TASKS')}."
        )


def _with_names_of(earlier: RunConfig, config: RunConfig) -> RunConfig:
    return config.model_copy(update={"model": earlier.model, "tool": earlier.tool})


def _tell(not_imported: NotImported) -> None:
    """Warn of what was skipped, and of ids that match no task."""
    for problem in not_imported.skipped.values():
        log.warning("Skipped %s", problem)
    if ids := not_imported.unmatched_ids:
        more = ", and more that the JSON report lists" if len(ids) > MAX_LISTED else ""
        log.warning("These match no chosen task: %s%s.", ", ".join(ids[:MAX_LISTED]), more)


def _store(
    run: RunFolder,
    config: RunConfig,
    tasks: Sequence[Task],
    records: Mapping[str, TaskRecord],
    arrived: Mapping[str, Sequence[AttemptFolder]],
    redo: bool,
) -> None:
    """Move the staged attempts into the run, and diagnose them."""
    conflicts = [
        Conflict(f"it holds another {difference} for {task_id}", [task_id])
        for task_id, attempts in arrived.items()
        for new in attempts
        if (difference := _difference(run.attempt(task_id, new.number), new, len(attempts)))
    ]
    # Until a trajectory arrives, a run has only stand-ins for the names of its model and tool.
    had_no_names = run.exists() and run.config().tool == NO_TOOL and config.tool != NO_TOOL
    compared = _with_names_of(run.config(), config) if had_no_names else config
    outdated = outdated_tasks(run, compared, records, conflicts, redo=redo)
    for task_id in outdated.intersection(records).difference(task.id for task in tasks):
        # Its gold patch and its tests are discarded with its attempts.
        count = {"attempts": records[task_id].attempts, "agent_network": True}
        unknown = describe_unknown_task(task_id, arrived.get(task_id, ()))
        records = {**records, task_id: unknown.model_copy(update=count)}
    register(run, config, tasks, records, outdated, lambda stored: _comes_back(stored, arrived))

    def store_attempt(new: AttemptFolder) -> None:
        attempt = run.attempt(new.task_id, new.number)
        _merge(new, attempt)
        attempt.save_result(work_out_result(run, records[new.task_id], attempt))

    map_on_every_core(store_attempt, [new for attempts in arrived.values() for new in attempts])


def _comes_back(stored: AttemptFolder, arrived: Mapping[str, Sequence[AttemptFolder]]) -> bool:
    """Tell whether an import brings a stored attempt again, with the steps and patch it has."""
    events, patch = stored.events(), stored.patch()
    if not (events or patch):  # a bare outcome may as well be another agent's
        return False
    return any(
        new.number == stored.number
        and events in ([], new.events())
        and patch in (None, new.patch())
        for new in arrived.get(stored.task_id, ())
    )


def _merge(new: AttemptFolder, stored: AttemptFolder) -> None:
    """Add a staged attempt's files to the stored attempt."""
    # What is to stay joins the staged files first, so that it is not lost if this is cut short.
    old, error = stored.grade(), stored.error()
    given = new.grade() if old or error else None
    # A bare verdict agrees with the stored one by now, and says less.
    if old and not (given and (given.tests or given.ending != "finished")):
        patch = new.patch()
        new.save_grade(old.model_copy(update={"changes": changes_in(patch)} if patch else {}))
    if error and not given:
        new.save_error(error)
    stored.clear_error()
    stored.path.mkdir(parents=True, exist_ok=True)
    for file in list(new.path.iterdir()):
        move_atomically(file, stored.path / file.name)
    new.path.rmdir()


def _describe_tasks(
    run: RunFolder,
    tasks: Mapping[str, Task],
    covered: Collection[str],
    arrived: Mapping[str, Sequence[AttemptFolder]],
) -> list[TaskRecord]:
    """Describe the tasks that are given, or else as an earlier import did, or else by their ids."""
    if tasks:
        return map_on_every_core(_audited_record, list(tasks.values()))
    stored = {
        task_id: task
        for task_id, task in run.tasks().items()
        if task.is_known or task.problem_statement
    }
    return [stored.get(i) or describe_unknown_task(i, arrived.get(i, ())) for i in sorted(covered)]


def _audited_record(task: Task) -> TaskRecord:
    audit = current_audit(task, local_source(task))
    return task_record(task, 0).model_copy(update={"audit": audit})


def _records(
    run: RunFolder,
    tasks: Sequence[TaskRecord],
    arrived: Mapping[str, Sequence[AttemptFolder]],
    submitted: Collection[str] | None,
    submitted_only: bool,
) -> dict[str, TaskRecord]:
    """Count each task's attempts, and decide whether the run was meant to cover it."""
    stored = run.tasks()
    records = {}
    for task in tasks:
        attempts = arrived.get(task.id, ())
        if submitted is not None:
            publisher_left_out = task.id not in submitted
        else:  # an earlier import into this run may have brought the publisher's list
            publisher_left_out = (
                task.id in stored and stored[task.id].not_submitted == "by_publisher"
            )
        not_submitted = None
        # An attempt shows that the task was meant to be covered: it may have crashed, and so
        # have had no patch to submit.
        every = [*attempts, *run.attempts(task.id)]
        is_covered = any(each.grade() for each in every) if submitted_only else bool(every)
        if publisher_left_out and not is_covered:
            not_submitted = "by_publisher"
        elif submitted_only and not attempts:
            not_submitted = "by_option"
        facts = {
            "attempts": len(attempts),
            "agent_network": True,  # other tools leave it on
            "set_aside": None if attempts else "no_prediction",
            "not_submitted": not_submitted,
        }
        records[task.id] = task.model_copy(update=facts)
    return records


def _difference(old: AttemptFolder, new: AttemptFolder, attempts: int) -> str | None:
    """Name what a stored attempt has that contradicts the new one, if anything does."""
    if attempts > 1 and old.trajectory_path.exists() and not new.trajectory_path.exists():
        return "trial"  # it was numbered without the trials that have no trajectory
    if (
        old.trajectory_path.exists()
        and new.trajectory_path.exists()
        and old.events() != new.events()
    ):
        return "trajectory"
    old_patch, new_patch = old.patch(), new.patch()
    if old_patch is not None and new_patch is not None and old_patch != new_patch:
        return "patch"
    stored = old.grade()
    given = stored and new.grade()
    return "outcome" if stored and given and stored.resolved != given.resolved else None
