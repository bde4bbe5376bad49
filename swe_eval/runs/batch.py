"""Many attempts into one run folder: registering the work, resuming it and spreading it."""

import logging
import threading
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import Any, TypeVar

from swe_eval.errors import InfrastructureError, InputError
from swe_eval.grading.visible_tests import choose_visible
from swe_eval.redaction import redact
from swe_eval.runs.environments import Environments
from swe_eval.runs.folder import AttemptFolder, RunFolder
from swe_eval.runs.policy import POLICY, Policy
from swe_eval.runs.records import AttemptResult, RunConfig, TaskRecord
from swe_eval.runs.results import work_out_result
from swe_eval.sandbox.environment import Environment
from swe_eval.sandbox.trees import open_trees
from swe_eval.tasks.paths import storable
from swe_eval.tasks.task import Task

log = logging.getLogger(__name__)

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


def in_parallel(
    work: Callable[[_Item], _Result], items: Sequence[_Item], workers: int, cancel: threading.Event
) -> Iterator[_Result]:
    """Results as they come. On Ctrl-C the workers are told to stop, and clean up first."""
    with ThreadPoolExecutor(workers) as pool:
        try:
            for future in as_completed([pool.submit(work, item) for item in items]):
                yield future.result()
        except BaseException:
            cancel.set()
            pool.shutdown(cancel_futures=True)
            raise


def describe_task(
    task: Task, environments: Environments, config: RunConfig, attempts: int
) -> TaskRecord:
    source = environments.sources[task.id]
    with open_trees(source.objects) as trees:
        visible = choose_visible(task, trees, source.commit, config.show_tests, config.seed)
    return TaskRecord(
        id=task.id,
        repo=redact(task.spec.repo),
        commit=source.commit,
        content_hash=task.content_hash,
        base=environments.bases.get(task.id),
        attempts=attempts,
        problem_statement=task.problem_statement,
        fix={
            storable(path): change for path, change in environments.references[task.id].fix.items()
        },
        tolerated=dict(task.tolerated),
        shown_targets=visible.targets,
        **task.spec.model_dump(
            include={"fail_to_pass", "agent_network", "grading_network", "created_at", "visibility"}
        ),
    )


def set_aside_if_invalid(task: Task, record: TaskRecord) -> TaskRecord:
    if not task.is_invalid:
        return record
    log.warning("%s is set aside as invalid. 'swe-eval tasks validate' says why.", task.id)
    return record.model_copy(update={"attempts": 0, "set_aside": "invalid"})


def register(
    run: RunFolder, config: RunConfig, tasks: Sequence[Task], records: Mapping[str, TaskRecord]
) -> None:
    """Store what the run is, unless the folder holds results that would not be comparable."""
    stored = run.tasks()
    if run.exists():
        # The same model may move to another address.
        old, new = (c.model_dump(mode="json", exclude={"api_base"}) for c in (run.config(), config))
        differences = list(_differences(old, new))
        for task_id in sorted(stored.keys() & records.keys()):
            if any(attempt.grade() or attempt.events() for attempt in run.attempts(task_id)):
                differences += _task_differences(stored[task_id], records[task_id])
        if differences:
            raise InputError(
                f"{run.path}: cannot be resumed: {'; '.join(differences[:5])}. Use a new -o."
            )
    run.save_config(config)
    for task in tasks:
        record = records[task.id]
        if (earlier := stored.get(task.id)) and not record.set_aside:
            kept = {
                "attempts": max(earlier.attempts, record.attempts),
                "base": record.base or earlier.base,
            }
            record = record.model_copy(update=kept)
        run.save_task(task, record)


def _task_differences(old: TaskRecord, new: TaskRecord) -> Iterator[str]:
    identity = {"content_hash", "commit", "tolerated"}
    if old.model_dump(include=identity) != new.model_dump(include=identity):
        yield f"the task {new.id} has changed"
    elif old.base and new.base and old.base != new.base:
        yield f"{new.id} ran on {old.base}, and would now on {new.base}"
    elif old.recording_hash and new.recording_hash not in (None, old.recording_hash):
        yield f"the recording of {new.id} has changed"


def _differences(old: Any, new: Any, key: str = "") -> Iterator[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        for name in old | new:
            yield from _differences(old.get(name), new.get(name), f"{key}.{name}".lstrip("."))
    elif old != new:
        yield f"{key} was {old!r:.60}, and is now {new!r:.60}"


def complete(
    run: RunFolder,
    planned: Sequence[tuple[Task, int]],
    environments: Environments,
    work: Callable[[AttemptFolder, Environment], None],
    workers: int,
) -> None:
    """Do `work` for each planned attempt that has no grade yet, and analyse it."""
    records, halted = run.tasks(), threading.Event()

    def finish(job: tuple[Task, int]) -> AttemptResult | None:
        task, attempt = job[0], run.attempt(job[0].id, job[1])
        if halted.is_set():
            return None
        attempt.clear_error()
        try:
            if not attempt.grade():
                work(attempt, environments.of(task))
        except (InfrastructureError, InputError) as error:
            attempt.save_error(str(error))
        except Exception:  # a bug of ours must not take the other attempts with it
            attempt.save_error(redact(f"swe-eval itself failed.\n{traceback.format_exc()}"))
        result = work_out_result(run, records[task.id], attempt)
        attempt.save_result(result)
        if result.stop_reason and POLICY[result.stop_reason] is Policy.HALT:
            halted.set()
        return result

    def is_done(task: Task, number: int) -> bool:
        result = run.attempt(task.id, number).result()
        return result is not None and result.outcome in ("resolved", "unresolved")

    jobs = [job for job in planned if not is_done(*job)]
    if len(jobs) < len(planned):
        log.info("Resuming: %d of %d attempts are done.", len(planned) - len(jobs), len(planned))
    results = filter(None, in_parallel(finish, jobs, workers, environments.cancel))
    try:
        for done, result in enumerate(results, 1):
            log.info("[%d/%d] %s", done, len(jobs), _progress_line(result))
    except KeyboardInterrupt:
        log.info("Interrupted. To resume, repeat the command with -o %s.", run.path)
        raise
    if halted.is_set():
        log.warning(
            "Stopped: the provider rejected the key, the credit or the model's name. "
            "Mend that, and resume with -o %s.",
            run.path,
        )


def _progress_line(result: AttemptResult) -> str:
    why = result.failure.category if result.failure else (result.error or "").partition("\n")[0]
    ending = f"{result.outcome} ({why:.200})" if why else result.outcome
    return f"{result.task_id} #{result.attempt}: {ending}"
