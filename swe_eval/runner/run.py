"""`run`: each model, with each scaffold, attempts each task. One pair is a matrix of one."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

from swe_eval.agents.assembly import AgentWithModel
from swe_eval.errors import InputError
from swe_eval.models.cost import Budget, CostTracker
from swe_eval.models.factory import create_limiters
from swe_eval.models.keys import list_keys
from swe_eval.models.profiles import REPLAY
from swe_eval.models.replay import ReplayModel
from swe_eval.options import BatchOptions, ForkOptions, ModelOptions, RunOptions, SandboxConfig
from swe_eval.runner.backlog import Job
from swe_eval.runner.batch import describe_task, run_batch
from swe_eval.runner.fork import Forks, describe_origin, inherit_options, open_forked_run
from swe_eval.runner.matrix import find_folders
from swe_eval.runner.pairs import Pair, create_live_agent, load_pairs
from swe_eval.runner.planned import Batch, PlannedRun
from swe_eval.runner.sources import Sources
from swe_eval.store.matrix_folder import MatrixFolder
from swe_eval.store.records import TaskRecord
from swe_eval.store.resume import set_aside_if_invalid
from swe_eval.store.run_folder import RunFolder, default_run_path
from swe_eval.tasks.load import MAX_PROBLEMS, require_tasks
from swe_eval.tasks.task import Task
from swe_eval.util.files import expand_path, or_shipped
from swe_eval.util.option_names import option
from swe_eval.util.progress import Observer
from swe_eval.util.stopping import StopSignal

log = logging.getLogger(__name__)


def run_agents(
    tasks: Sequence[Task],
    options: RunOptions,
    overrides: Mapping[str, Any],
    fork: ForkOptions,
    access: ModelOptions,
    sandboxes: SandboxConfig,
    batch: BatchOptions,
    observer: Observer,
    *,
    as_matrix: bool = False,
) -> list[Path]:
    """Check the tasks, the scaffolds and the models, run the attempts, and give the runs' folders.

    One pair's run is the output folder itself, unless that is a matrix's or `as_matrix` is set.
    """
    require_tasks(tasks)
    # Only what the caller gave can waive a fork's base, so this comes before anything is inherited.
    accepts_any_base = bool(sandboxes.sandbox or sandboxes.image)
    forked_run = open_forked_run(fork.fork) if fork.fork else None
    earlier = forked_run.config() if forked_run else None
    origin = describe_origin(forked_run, fork) if forked_run else None
    if earlier:
        options, sandboxes, batch = inherit_options(earlier, overrides, options, sandboxes, batch)
    pairs = load_pairs(options, overrides, access, sandboxes, batch.seed, earlier, origin)
    matrix, folders = _choose_folders(pairs, batch.output, as_matrix)

    forks = [Forks(origin, p.config.model, accepts_any_base) if origin else None for p in pairs]
    for pair, folder, own_forks in zip(pairs, folders, forks, strict=True):
        if origin and folder.path.resolve() == Path(origin.run):
            given = option("output", str(folder.path))
            raise InputError(f"{given}: is the run that is forked. Name a new folder.")
        if own_forks:  # every run gets the tasks that all of them can fork
            tasks = own_forks.among(tasks, pair.scaffold)
    jobs = _list_jobs(tasks, options.attempts, len(pairs))

    stop_signal = StopSignal()
    is_free = all(pair.is_replay for pair in pairs)
    budget = Budget(stop_signal, None if is_free else access.budget)
    runs = _plan_runs(pairs, folders, jobs, options, budget, stop_signal)

    private = [(matrix or folders[0]).path, *([forked_run.path] if forked_run else [])]
    sources = Sources(tasks, sandboxes, *private)
    keys = {key for pair in pairs if not pair.is_replay for key in list_keys(pair.profile)}
    sources.require_no_key(tasks, keys)
    conditions = pairs[0].config  # what bears on a task's record is the same for all
    records = {
        task.id: set_aside_if_invalid(
            task, describe_task(task, sources, conditions, options.attempts)
        )
        for task in tasks
    }
    for record in records.values():
        if forks[0]:
            forks[0].require_unchanged(record)

    run_batch(
        Batch(
            runs=[
                replace(run, forks=own_forks, records=_with_recordings(records, run))
                for run, own_forks in zip(runs, forks, strict=True)
            ],
            matrix=matrix,
            tasks=tasks,
            jobs=jobs,
            sources=sources,
            options=batch,
            sandboxes=sandboxes,
            graders=options.graders,
            stop_signal=stop_signal,
            budget=budget,
            observer=observer,
            keep_sandboxes=options.keep,
            streamed_attempts=_count_streamed(options, batch.workers, len(tasks) * len(pairs)),
        )
    )
    return [folder.path for folder in folders]


def _choose_folders(
    pairs: Sequence[Pair], output: Path | None, as_matrix: bool
) -> tuple[MatrixFolder | None, list[RunFolder]]:
    """Give the matrix's folder, if there is one, and that of each pair's run."""
    as_matrix = as_matrix or len(pairs) > 1
    label = pairs[0].config.profile or pairs[0].config.model
    if pairs[0].is_replay:
        label = f"replay-{Path(label).name.removeprefix(REPLAY)}"
    path = expand_path(output) if output else default_run_path("matrix" if as_matrix else label)
    matrix = MatrixFolder(path)
    if as_matrix or matrix.exists():
        return matrix, find_folders(matrix, [pair.config for pair in pairs])
    return None, [RunFolder(path)]


def _list_jobs(tasks: Sequence[Task], attempts: int, runs: int) -> list[Job]:
    valid = [task for task in tasks if not task.is_invalid]
    if not valid:
        message = "Each of these tasks is invalid. 'swe-eval tasks validate' says why."
        refusals = [f"{task.id}: {task.refusal}" for task in tasks if task.refusal]
        raise InputError("\n".join([message, *refusals[:MAX_PROBLEMS]]))
    every = product(range(1, attempts + 1), valid, range(runs))
    return [Job(task, number, run) for number, task, run in every]


def _plan_runs(
    pairs: Sequence[Pair],
    folders: Sequence[RunFolder],
    jobs: Sequence[Job],
    options: RunOptions,
    budget: Budget,
    stop_signal: StopSignal,
) -> list[PlannedRun]:
    """Give each pair its agent. Raises InputError with every missing key and wrong parameter."""
    limiters = create_limiters([p.profile for p in pairs], stop_signal, options.outage_minutes)
    runs, warnings, problems = [], list[str](), dict[str, str]()
    for pair, folder, limiter in zip(pairs, folders, limiters, strict=True):
        prefix = f"{folder.path.name}: " if len(pairs) > 1 else ""
        own_signal, limits = limiter.stop_signal.branch(), pair.scaffold.limits
        costs = CostTracker(
            own_signal, budget, limits.cost_usd, limits.steps, is_free=pair.is_replay
        )
        try:
            if pair.is_replay:
                agent = _create_recorded_agent(pair, jobs)
            else:
                agent, own_warnings = create_live_agent(pair, costs, limiter, own_signal)
                warnings += own_warnings
        except InputError as error:
            problems.setdefault(str(error), f"{prefix}{error}")
            continue
        runs.append(
            PlannedRun(
                folder=folder,
                config=pair.config,
                records={},  # until the tasks' repositories have been read, which may take long
                stop_signal=own_signal,
                costs=costs,
                prefix=prefix,
                agent=agent,
            )
        )
    if problems:
        raise InputError("\n".join(problems.values()))
    for warning in dict.fromkeys(warnings):
        log.warning("%s", warning)
    return runs


def _create_recorded_agent(pair: Pair, jobs: Sequence[Job]) -> AgentWithModel:
    given = expand_path(pair.profile.model.removeprefix(REPLAY))
    rounds = list(dict.fromkeys(job.round for job in jobs))
    originals = {job.task.id: job.task.spec.twin.of for job in jobs if job.task.spec.twin}
    recording = ReplayModel(or_shipped(given, "trajectories/scripted"), rounds, originals)
    window = pair.config.context_window
    return AgentWithModel(pair.loaded, pair.scaffold, recording, window, recording.window)


def _with_recordings(records: Mapping[str, TaskRecord], run: PlannedRun) -> dict[str, TaskRecord]:
    """Add to each task's record the hash of its recording, if the run's model is one."""
    if not (run.agent and isinstance(recording := run.agent.model, ReplayModel)):
        return dict(records)
    return {
        task_id: record
        if record.set_aside
        else record.model_copy(update={"recording_hash": recording.content_hash(task_id)})
        for task_id, record in records.items()
    }


def _count_streamed(options: RunOptions, workers: int, first_attempts: int) -> int:
    """Say how many attempts at each task are streamed: never two that run side by side."""
    if options.stream and first_attempts > 1 and workers > 1:
        raise InputError(
            f"{option('stream', True)} shows one attempt at a time. "
            f"Use {option('workers', 1)}, or choose one task, one model and one scaffold."
        )
    is_streaming = first_attempts == 1 if options.stream is None else options.stream
    if not is_streaming:
        return 0
    return options.attempts if workers == 1 else 1
