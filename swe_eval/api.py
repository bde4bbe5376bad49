"""The functions of the Python API that take groups of options.

Each names all of its arguments, sorts them into the groups of options.py, and calls what its
command calls. Their meanings are in those groups, and in docs/commands.md. Each imports its
command's code when it is called, since some of that needs git and Docker, and some does not.
"""

import inspect
import os
from collections.abc import Callable, Mapping, Sequence
from datetime import date
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, ParamSpec, TypeVar, cast

from swe_eval.errors import InputError
from swe_eval.options import (
    AnalyzeOptions,
    AuditOptions,
    BatchOptions,
    DisguiseOptions,
    ExportOptions,
    ForkOptions,
    GradeOptions,
    MiningOptions,
    ModelOptions,
    PrepareOptions,
    ProbeOptions,
    RunOptions,
    SandboxConfig,
    TaskLocation,
    ValidateOptions,
)
from swe_eval.tasks.task import Task
from swe_eval.util.files import AnyPath
from swe_eval.util.formatting import suggestion
from swe_eval.util.progress import GuardedObserver, Observer

if TYPE_CHECKING:
    from swe_eval.authoring.disguise.disguise import Disguised
    from swe_eval.authoring.mine.outcomes import Mined
    from swe_eval.authoring.validate import TaskCheck
    from swe_eval.runner.replay import Execution
    from swe_eval.store.audits import AuditReport

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")

# Options of the commands that a caller would expect to be arguments.
_GIVEN_OTHERWISE = {
    "max_steps": ' Give overrides={"limits.steps": N}.',
    "cost_limit": ' Give overrides={"limits.cost_usd": USD}.',
}


def _refusing_unknown_keywords(
    function: Callable[_Arguments, _Result],
) -> Callable[_Arguments, _Result]:
    """Raise InputError for a misspelt keyword, as for any other wrong option, and suggest one."""
    known = inspect.signature(function).parameters

    @wraps(function)
    def call(*arguments: _Arguments.args, **keywords: _Arguments.kwargs) -> _Result:
        for name in keywords:
            if name not in known:
                remedy = _GIVEN_OTHERWISE.get(name) or suggestion(name, known) or " Remove it."
                raise InputError(f"{function.__name__}(): {name}: unknown key.{remedy}")
        return function(*arguments, **keywords)

    return call


def _path(given: AnyPath | None) -> Path | None:
    return Path(given) if given else None


def _listed(given: AnyPath | Sequence[AnyPath]) -> Sequence[AnyPath]:
    """Make a list of one path or name that is given by itself."""
    return [given] if isinstance(given, str | os.PathLike) else given


def _paths(given: AnyPath | Sequence[AnyPath]) -> list[Path]:
    return [Path(each) for each in _listed(given)]


def _texts(given: str | Sequence[str] | None) -> list[str]:
    """Make a list of texts, also of one text that is given by itself."""
    return [given] if isinstance(given, str) else list(given or ())


@_refusing_unknown_keywords
def run(
    tasks: Sequence[Task],
    model: str | None = None,
    *,
    overrides: Mapping[str, Any] | None = None,
    scaffold: AnyPath | None = None,
    attempts: int = RunOptions.attempts,
    graders: int | None = None,
    max_context: int | None = None,
    outage_minutes: float = RunOptions.outage_minutes,
    show_tests: Literal["none", "half", "all"] = RunOptions.show_tests,
    forbid_test_use: bool = False,
    stream: bool | None = None,
    keep: bool = False,
    output: AnyPath | None = None,
    workers: int = BatchOptions.workers,
    seed: int = BatchOptions.seed,
    disk_cap: float | None = None,
    executor: Literal["local", "ray"] = BatchOptions.executor,
    ray_address: str | None = None,
    redo: bool = False,
    dry_run: bool = False,
    fork: AnyPath | None = None,
    at: int | None = None,
    attempt: int | None = None,
    hint: str | None = None,
    profiles: AnyPath | None = None,
    api_base: str | None = None,
    price: str | None = None,
    budget: float | None = None,
    sandbox: str | None = None,
    image: str | None = None,
    unsafe: bool = False,
    platform: str | None = None,
    mirror: str | None = None,
    time_multiplier: float | None = None,
    min_free_disk: float | None = None,
    pull_wait_minutes: float = SandboxConfig.pull_wait_minutes,
    grading_capabilities: list[str] | None = None,
    observer: Observer | None = None,
) -> Path:
    """Run an agent on `tasks`, grade and diagnose its attempts, and give the run's folder.

    `overrides` is -c, as {"limits.steps": 50}. Raises InputError before the first model call if
    anything given is wrong.
    """
    from swe_eval.runner.run import run_agents

    [folder] = run_agents(
        tasks,
        RunOptions(
            model=[model] if model else None,
            scaffold=[os.fspath(scaffold)] if scaffold else None,
            attempts=attempts,
            graders=graders,
            max_context=max_context,
            outage_minutes=outage_minutes,
            show_tests=show_tests,
            forbid_test_use=forbid_test_use,
            stream=stream,
            keep=keep,
        ),
        overrides or {},
        ForkOptions(fork=_path(fork), at=at, attempt=attempt, hint=hint),
        ModelOptions(profiles=_path(profiles), api_base=api_base, price=price, budget=budget),
        SandboxConfig(
            sandbox=sandbox,
            image=image,
            unsafe=unsafe,
            platform=platform,
            mirror=mirror,
            time_multiplier=time_multiplier,
            min_free_disk=min_free_disk,
            pull_wait_minutes=pull_wait_minutes,
            grading_capabilities=grading_capabilities,
        ),
        BatchOptions(
            output=_path(output),
            workers=workers,
            seed=seed,
            disk_cap=disk_cap,
            executor=executor,
            ray_address=ray_address,
            redo=redo,
            dry_run=dry_run,
        ),
        GuardedObserver(observer),
    )
    return folder


@_refusing_unknown_keywords
def run_matrix(
    tasks: Sequence[Task],
    models: Sequence[str] = (),
    scaffolds: Sequence[AnyPath] = (),
    *,
    overrides: Mapping[str, Any] | None = None,
    attempts: int = RunOptions.attempts,
    graders: int | None = None,
    max_context: int | None = None,
    outage_minutes: float = RunOptions.outage_minutes,
    show_tests: Literal["none", "half", "all"] = RunOptions.show_tests,
    forbid_test_use: bool = False,
    stream: bool | None = None,
    keep: bool = False,
    output: AnyPath | None = None,
    workers: int = BatchOptions.workers,
    seed: int = BatchOptions.seed,
    disk_cap: float | None = None,
    executor: Literal["local", "ray"] = BatchOptions.executor,
    ray_address: str | None = None,
    redo: bool = False,
    dry_run: bool = False,
    fork: AnyPath | None = None,
    at: int | None = None,
    attempt: int | None = None,
    hint: str | None = None,
    profiles: AnyPath | None = None,
    api_base: str | None = None,
    price: str | None = None,
    budget: float | None = None,
    sandbox: str | None = None,
    image: str | None = None,
    unsafe: bool = False,
    platform: str | None = None,
    mirror: str | None = None,
    time_multiplier: float | None = None,
    min_free_disk: float | None = None,
    pull_wait_minutes: float = SandboxConfig.pull_wait_minutes,
    grading_capabilities: list[str] | None = None,
    observer: Observer | None = None,
) -> list[Path]:
    """Run each of `models` with each of `scaffolds`, under one budget, and give the runs' folders.

    They are in `output`, and are listed model by model. `write_comparison` compares them. The other
    arguments are those of `run`, and hold for every pair.
    """
    from swe_eval.runner.run import run_agents

    return run_agents(
        tasks,
        RunOptions(
            model=_texts(models),
            scaffold=[os.fspath(each) for each in _listed(scaffolds)],
            attempts=attempts,
            graders=graders,
            max_context=max_context,
            outage_minutes=outage_minutes,
            show_tests=show_tests,
            forbid_test_use=forbid_test_use,
            stream=stream,
            keep=keep,
        ),
        overrides or {},
        ForkOptions(fork=_path(fork), at=at, attempt=attempt, hint=hint),
        ModelOptions(profiles=_path(profiles), api_base=api_base, price=price, budget=budget),
        SandboxConfig(
            sandbox=sandbox,
            image=image,
            unsafe=unsafe,
            platform=platform,
            mirror=mirror,
            time_multiplier=time_multiplier,
            min_free_disk=min_free_disk,
            pull_wait_minutes=pull_wait_minutes,
            grading_capabilities=grading_capabilities,
        ),
        BatchOptions(
            output=_path(output),
            workers=workers,
            seed=seed,
            disk_cap=disk_cap,
            executor=executor,
            ray_address=ray_address,
            redo=redo,
            dry_run=dry_run,
        ),
        GuardedObserver(observer),
        as_matrix=True,
    )


@_refusing_unknown_keywords
def grade(
    tasks: Sequence[Task],
    predictions: AnyPath | None = None,
    *,
    gold: bool = False,
    submitted_only: bool = False,
    output: AnyPath | None = None,
    workers: int = BatchOptions.workers,
    seed: int = BatchOptions.seed,
    disk_cap: float | None = None,
    executor: Literal["local", "ray"] = BatchOptions.executor,
    ray_address: str | None = None,
    redo: bool = False,
    dry_run: bool = False,
    sandbox: str | None = None,
    image: str | None = None,
    unsafe: bool = False,
    platform: str | None = None,
    mirror: str | None = None,
    time_multiplier: float | None = None,
    min_free_disk: float | None = None,
    pull_wait_minutes: float = SandboxConfig.pull_wait_minutes,
    grading_capabilities: list[str] | None = None,
    observer: Observer | None = None,
) -> Path:
    """Grade a predictions file, the patches of a run, or the reference fixes; give the new run.

    A task with no prediction counts as unresolved, unless `submitted_only` leaves it out.
    """
    from swe_eval.runner.grade import grade_patches

    return grade_patches(
        tasks,
        GradeOptions(predictions=_path(predictions), gold=gold, submitted_only=submitted_only),
        SandboxConfig(
            sandbox=sandbox,
            image=image,
            unsafe=unsafe,
            platform=platform,
            mirror=mirror,
            time_multiplier=time_multiplier,
            min_free_disk=min_free_disk,
            pull_wait_minutes=pull_wait_minutes,
            grading_capabilities=grading_capabilities,
        ),
        BatchOptions(
            output=_path(output),
            workers=workers,
            seed=seed,
            disk_cap=disk_cap,
            executor=executor,
            ray_address=ray_address,
            redo=redo,
            dry_run=dry_run,
        ),
        GuardedObserver(observer),
    )


@_refusing_unknown_keywords
def analyze(
    run: AnyPath,
    *,
    others: Sequence[AnyPath] = (),
    execute: bool = False,
    judge: str | None = None,
    ask: str | Sequence[str] | None = None,
    drop_questions: str | Sequence[str] | None = None,
    ids: list[str] | None = None,
    workers: int = AnalyzeOptions.workers,
    tasks: AnyPath | Sequence[AnyPath] | None = None,
    split: str | None = None,
    scripts: AnyPath | None = None,
    profiles: AnyPath | None = None,
    api_base: str | None = None,
    price: str | None = None,
    budget: float | None = None,
    sandbox: str | None = None,
    image: str | None = None,
    unsafe: bool = False,
    platform: str | None = None,
    mirror: str | None = None,
    time_multiplier: float | None = None,
    min_free_disk: float | None = None,
    pull_wait_minutes: float = SandboxConfig.pull_wait_minutes,
    grading_capabilities: list[str] | None = None,
    observer: Observer | None = None,
) -> list[str]:
    """Recompute every diagnosis of a run from its stored files.

    `others` are runs of the same tasks, or files of their outcomes, which help to say whose fault
    a failure was. `execute` first tests each attempt in sandboxes, and `judge` asks that model
    about each failure. With `ask`, the judge answers those yes/no questions about every attempt
    instead, and `drop_questions` takes questions out of the reports. Gives a message for all that
    could not be done.
    """
    from swe_eval.runner.analyze import analyze_run

    return analyze_run(
        run,
        AnalyzeOptions(
            others=_paths(others),
            execute=execute,
            judge=judge or None,
            ask=_texts(ask),
            drop_questions=_texts(drop_questions),
            ids=ids,
            workers=workers,
        ),
        TaskLocation(tasks=_paths(tasks) if tasks else None, split=split, scripts=_path(scripts)),
        ModelOptions(profiles=_path(profiles), api_base=api_base, price=price, budget=budget),
        SandboxConfig(
            sandbox=sandbox,
            image=image,
            unsafe=unsafe,
            platform=platform,
            mirror=mirror,
            time_multiplier=time_multiplier,
            min_free_disk=min_free_disk,
            pull_wait_minutes=pull_wait_minutes,
            grading_capabilities=grading_capabilities,
        ),
        GuardedObserver(observer),
    )


@_refusing_unknown_keywords
def execute_again(
    run: AnyPath,
    task: str,
    *,
    attempt: int = 1,
    step: int | None = None,
    tasks: AnyPath | Sequence[AnyPath] | None = None,
    split: str | None = None,
    scripts: AnyPath | None = None,
    sandbox: str | None = None,
    image: str | None = None,
    unsafe: bool = False,
    platform: str | None = None,
    mirror: str | None = None,
    time_multiplier: float | None = None,
    min_free_disk: float | None = None,
    pull_wait_minutes: float = SandboxConfig.pull_wait_minutes,
    grading_capabilities: list[str] | None = None,
) -> "Execution":
    """Run an attempt's recorded actions up to `step` again, and compare what they print."""
    from swe_eval.runner.replay import execute_attempt

    return execute_attempt(
        run,
        task,
        attempt,
        step,
        TaskLocation(tasks=_paths(tasks) if tasks else None, split=split, scripts=_path(scripts)),
        SandboxConfig(
            sandbox=sandbox,
            image=image,
            unsafe=unsafe,
            platform=platform,
            mirror=mirror,
            time_multiplier=time_multiplier,
            min_free_disk=min_free_disk,
            pull_wait_minutes=pull_wait_minutes,
            grading_capabilities=grading_capabilities,
        ),
    )


@_refusing_unknown_keywords
def probe(
    tasks: Sequence[Task],
    model: str,
    *,
    control: Sequence[Task] = (),
    parameters: Mapping[str, Any] | None = None,
    probes: list[str] | None = None,
    output: AnyPath | None = None,
    workers: int = ProbeOptions.workers,
    seed: int = ProbeOptions.seed,
    outage_minutes: float = ProbeOptions.outage_minutes,
    profiles: AnyPath | None = None,
    api_base: str | None = None,
    price: str | None = None,
    budget: float | None = None,
    observer: Observer | None = None,
) -> Path:
    """Ask `model` about `tasks`, and about the `control` tasks that it cannot have seen.

    `probes` are the names of those to ask, if not the default set. `parameters` go to litellm, as
    {"max_tokens": 4000}. Gives the folder, which `read_probes` reads. Called again, it goes on
    where it stopped.
    """
    from swe_eval.probes.probe import probe_model

    return probe_model(
        tasks,
        model,
        control,
        parameters or {},
        ProbeOptions(
            probes=[probes] if isinstance(probes, str) else probes,
            output=_path(output),
            workers=workers,
            seed=seed,
            outage_minutes=outage_minutes,
        ),
        ModelOptions(profiles=_path(profiles), api_base=api_base, price=price, budget=budget),
        GuardedObserver(observer),
    )


@_refusing_unknown_keywords
def prepare(
    tasks: Sequence[Task],
    *,
    workers: int = PrepareOptions.workers,
    sandbox: str | None = None,
    image: str | None = None,
    unsafe: bool = False,
    platform: str | None = None,
    mirror: str | None = None,
    time_multiplier: float | None = None,
    min_free_disk: float | None = None,
    pull_wait_minutes: float = SandboxConfig.pull_wait_minutes,
    grading_capabilities: list[str] | None = None,
    observer: Observer | None = None,
) -> dict[str, str | None]:
    """Make each task's environment ready. Gives, by id, None or why that failed."""
    from swe_eval.runner.cache import prepare_tasks

    return prepare_tasks(
        tasks,
        PrepareOptions(workers=workers),
        SandboxConfig(
            sandbox=sandbox,
            image=image,
            unsafe=unsafe,
            platform=platform,
            mirror=mirror,
            time_multiplier=time_multiplier,
            min_free_disk=min_free_disk,
            pull_wait_minutes=pull_wait_minutes,
            grading_capabilities=grading_capabilities,
        ),
        GuardedObserver(observer),
    )


@_refusing_unknown_keywords
def audit(
    tasks: Sequence[Task],
    *,
    others: Sequence[AnyPath] = (),
    execute: bool = False,
    judge: str | None = None,
    repeats: int = AuditOptions.repeats,
    workers: int = AuditOptions.workers,
    profiles: AnyPath | None = None,
    api_base: str | None = None,
    price: str | None = None,
    budget: float | None = None,
    sandbox: str | None = None,
    image: str | None = None,
    unsafe: bool = False,
    platform: str | None = None,
    mirror: str | None = None,
    time_multiplier: float | None = None,
    min_free_disk: float | None = None,
    pull_wait_minutes: float = SandboxConfig.pull_wait_minutes,
    grading_capabilities: list[str] | None = None,
    observer: Observer | None = None,
) -> "AuditReport":
    """Give each task a verdict: ok, weak, unfair or broken.

    The text is always read. `others` are runs of the tasks, or files of their outcomes. `execute`
    tests the gold patch in sandboxes, and `judge` has that model read each task. What these three
    find is stored, and follows the task into later runs.
    """
    from swe_eval.authoring.audit.audit import audit_tasks

    return audit_tasks(
        tasks,
        AuditOptions(
            others=_paths(others),
            execute=execute,
            judge=judge or None,
            repeats=repeats,
            workers=workers,
        ),
        ModelOptions(profiles=_path(profiles), api_base=api_base, price=price, budget=budget),
        SandboxConfig(
            sandbox=sandbox,
            image=image,
            unsafe=unsafe,
            platform=platform,
            mirror=mirror,
            time_multiplier=time_multiplier,
            min_free_disk=min_free_disk,
            pull_wait_minutes=pull_wait_minutes,
            grading_capabilities=grading_capabilities,
        ),
        GuardedObserver(observer),
    )


@_refusing_unknown_keywords
def validate(
    tasks: Sequence[Task],
    *,
    repeats: int = ValidateOptions.repeats,
    workers: int = ValidateOptions.workers,
    sandbox: str | None = None,
    image: str | None = None,
    unsafe: bool = False,
    platform: str | None = None,
    mirror: str | None = None,
    time_multiplier: float | None = None,
    min_free_disk: float | None = None,
    pull_wait_minutes: float = SandboxConfig.pull_wait_minutes,
    grading_capabilities: list[str] | None = None,
    observer: Observer | None = None,
) -> "list[TaskCheck]":
    """Run each task's tests `repeats` times without the reference fix, and as often with it.

    Writes validation.json into a task's folder if it is invalid, or a listed test is skipped or
    expected to fail under the reference fix.
    """
    from swe_eval.authoring.validate import validate_tasks

    return validate_tasks(
        tasks,
        ValidateOptions(repeats=repeats, workers=workers),
        SandboxConfig(
            sandbox=sandbox,
            image=image,
            unsafe=unsafe,
            platform=platform,
            mirror=mirror,
            time_multiplier=time_multiplier,
            min_free_disk=min_free_disk,
            pull_wait_minutes=pull_wait_minutes,
            grading_capabilities=grading_capabilities,
        ),
        GuardedObserver(observer),
    )


@_refusing_unknown_keywords
def disguise(
    tasks: Sequence[Task],
    output: AnyPath,
    *,
    how: Literal["rename", "distract"] = DisguiseOptions.how,
    seed: int = DisguiseOptions.seed,
    repeats: int = DisguiseOptions.repeats,
    workers: int = DisguiseOptions.workers,
    sandbox: str | None = None,
    image: str | None = None,
    unsafe: bool = False,
    platform: str | None = None,
    mirror: str | None = None,
    time_multiplier: float | None = None,
    min_free_disk: float | None = None,
    pull_wait_minutes: float = SandboxConfig.pull_wait_minutes,
    grading_capabilities: list[str] | None = None,
    observer: Observer | None = None,
) -> "list[Disguised]":
    """Write into `output` a validated twin of each task that gives one.

    Called again, it keeps the twins that are there, and tries the other tasks once more.
    """
    from swe_eval.authoring.disguise.disguise import disguise_tasks

    return disguise_tasks(
        tasks,
        output,
        DisguiseOptions(how=how, seed=seed, repeats=repeats, workers=workers),
        SandboxConfig(
            sandbox=sandbox,
            image=image,
            unsafe=unsafe,
            platform=platform,
            mirror=mirror,
            time_multiplier=time_multiplier,
            min_free_disk=min_free_disk,
            pull_wait_minutes=pull_wait_minutes,
            grading_capabilities=grading_capabilities,
        ),
        GuardedObserver(observer),
    )


@_refusing_unknown_keywords
def export_tasks(
    tasks: Sequence[Task],
    output: AnyPath,
    *,
    format: Literal["harbor"] = ExportOptions.format,
    image: str | None = None,
    allow_network: bool = False,
    observer: Observer | None = None,
) -> dict[str, str | None]:
    """Write each task into a folder in `output`. Gives, by id, None or why it was not written."""
    from swe_eval.authoring.export import export

    return export.export_tasks(
        tasks,
        output,
        ExportOptions(format=format, image=image, allow_network=allow_network),
        GuardedObserver(observer),
    )


@_refusing_unknown_keywords
def mine(
    repo: AnyPath,
    output: AnyPath | None = None,
    *,
    dry_run: bool = False,
    workdir: str | None = None,
    commit: str | None = None,
    limit: int | None = None,
    since: date | str | None = None,
    branch: str = MiningOptions.branch,
    max_files: int = MiningOptions.max_files,
    min_lines: int = MiningOptions.min_lines,
    max_lines: int = MiningOptions.max_lines,
    setup: list[str] | None = None,
    shared_setup: list[str] | None = None,
    env: dict[str, str] | None = None,
    runner: Literal["pytest", "go", "cargo", "jest", "node", "junit"] | None = None,
    before_tests: list[str] | None = None,
    service: list[str] | None = None,
    test_command: str | None = None,
    test_results: str | None = None,
    suite_seconds: float = MiningOptions.suite_seconds,
    all_tests: bool = False,
    test_seconds: float | None = None,
    repeats: int = MiningOptions.repeats,
    issues: AnyPath | None = None,
    model: str | None = None,
    rewrite: bool = False,
    unmarked: bool = False,
    visibility: Literal["public", "private"] = MiningOptions.visibility,
    workers: int = MiningOptions.workers,
    profiles: AnyPath | None = None,
    api_base: str | None = None,
    price: str | None = None,
    budget: float | None = None,
    sandbox: str | None = None,
    image: str | None = None,
    unsafe: bool = False,
    platform: str | None = None,
    mirror: str | None = None,
    time_multiplier: float | None = None,
    min_free_disk: float | None = None,
    pull_wait_minutes: float = SandboxConfig.pull_wait_minutes,
    grading_capabilities: list[str] | None = None,
    observer: Observer | None = None,
) -> "Mined":
    """Write a validated task into `output` for each commit of `repo` that gives one, newest first.

    Called again, it goes on where it stopped. With `model` or `issues` added, it first writes the
    statements of the tasks that are there again, except those that you edited.
    """
    from swe_eval.authoring.mine.mine import mine_tasks

    return mine_tasks(
        repo,
        output,
        MiningOptions(
            dry_run=dry_run,
            workdir=workdir,
            commit=commit,
            limit=limit,
            since=cast(date | None, since),
            branch=branch,
            max_files=max_files,
            min_lines=min_lines,
            max_lines=max_lines,
            setup=setup,
            shared_setup=shared_setup or [],
            env=env or {},
            runner=runner,
            before_tests=before_tests,
            service=service,
            test_command=test_command,
            test_results=test_results,
            suite_seconds=suite_seconds,
            all_tests=all_tests,
            test_seconds=test_seconds,
            repeats=repeats,
            issues=_path(issues),
            model=model,
            rewrite=rewrite,
            unmarked=unmarked,
            visibility=visibility,
            workers=workers,
        ),
        ModelOptions(profiles=_path(profiles), api_base=api_base, price=price, budget=budget),
        SandboxConfig(
            sandbox=sandbox,
            image=image,
            unsafe=unsafe,
            platform=platform,
            mirror=mirror,
            time_multiplier=time_multiplier,
            min_free_disk=min_free_disk,
            pull_wait_minutes=pull_wait_minutes,
            grading_capabilities=grading_capabilities,
        ),
        GuardedObserver(observer),
    )
