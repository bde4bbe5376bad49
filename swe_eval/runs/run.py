"""`run`: an agent attempts each task."""

import logging
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from swe_eval.agent.assembly import Agent
from swe_eval.agent.scaffold import Scaffold
from swe_eval.brake import Brake
from swe_eval.errors import InputError
from swe_eval.files import AnyPath, expanded, or_shipped, validated
from swe_eval.models.endpoint import Endpoint
from swe_eval.models.gate import Gate
from swe_eval.models.live import LiveModel
from swe_eval.models.model import Model
from swe_eval.models.profiles import Profile
from swe_eval.models.replay import ReplayModel
from swe_eval.runs.batch.backlog import Job
from swe_eval.runs.batch.launch import Work, launch
from swe_eval.runs.batch.spending import MeteredModel, Spending
from swe_eval.runs.configuration import RunOptions, configure, profile_for
from swe_eval.runs.driver import Driver
from swe_eval.runs.machines.sources import Sources
from swe_eval.runs.revisiting.forking import Forks, inherited
from swe_eval.runs.stored.description import describe_task
from swe_eval.runs.stored.folder import RunFolder, default_run_path
from swe_eval.runs.stored.records import REPLAY
from swe_eval.runs.stored.registration import set_aside_if_invalid
from swe_eval.sandbox.machine import SandboxKind
from swe_eval.tasks.load import require_tasks
from swe_eval.tasks.task import ShowTests, Task

log = logging.getLogger(__name__)


def run(
    tasks: Sequence[Task],
    model: str | None = None,
    *,
    output: AnyPath | None = None,
    attempts: int = 1,
    workers: int = 1,
    scaffold: AnyPath | None = None,
    overrides: Mapping[str, Any] | None = None,
    api_base: str | None = None,
    price: str | None = None,
    sandbox: SandboxKind | None = None,
    image: str | None = None,
    unsafe: bool = False,
    show_tests: ShowTests = "none",
    forbid_test_use: bool = False,
    seed: int = 0,
    **more: Any,
) -> Path:
    """Run an agent on `tasks`, grade and analyse its attempts, and give the run's folder.

    The arguments are the command's long options, such as budget=50 or fork="trajectories/first".
    `overrides` is -c, as {"limits.steps": 50}.
    Raises InputError before the first model call if anything given is wrong.
    """
    require_tasks(tasks)
    more |= {"attempts": attempts, "workers": workers, "show_tests": show_tests, "seed": seed}
    more |= {"sandbox": sandbox, "image": image, "unsafe": unsafe, "price": price}
    more |= {"model": model, "api_base": api_base, "forbid_test_use": forbid_test_use}
    more |= {"scaffold": os.fspath(scaffold) if scaffold else None}
    source = RunFolder.open(more["fork"]) if more.get("fork") else None
    more |= inherited(source, more, overrides or {}) if source else {}
    if not more["model"]:
        raise InputError("Name the model, as in -m anthropic/claude-sonnet-5 or -m replay:PATH.")
    options = validated(RunOptions, {k: v for k, v in more.items() if v is not None}, "options")
    profile = profile_for(options.model, options.profiles, options.api_base, options.price)
    loaded, config = configure(options, profile, dict(overrides or {}), source)
    is_replay = profile.model.startswith(REPLAY)
    label = (
        f"replay-{Path(profile.model).name.removeprefix(REPLAY)}" if is_replay else options.model
    )
    folder = RunFolder(expanded(output) if output else default_run_path(label))
    forks, slowed = None, loaded.scaffold.slowed(options.time_multiplier)
    if config.fork:
        if folder.path.resolve() == Path(config.fork.run):
            raise InputError(f"-o {folder.path}: is the run that is forked. Name a new folder.")
        forks = Forks(config.fork, config.model, any_base=bool(sandbox or image))
        tasks = forks.among(tasks, slowed)
    jobs = [Job(task, n + 1) for n in range(attempts) for task in tasks if not task.is_invalid]
    if not jobs:
        raise InputError("Each of these tasks is invalid. 'swe-eval tasks validate' says why.")

    brake, listed_window = Brake(), None
    budget = None if is_replay else options.budget  # a recording costs nothing
    spending = Spending(brake, budget, slowed.limits.cost_usd, slowed.limits.steps)
    answering: Model
    if is_replay:
        path = or_shipped(expanded(profile.model.removeprefix(REPLAY)), "trajectories/scripted")
        originals = {task.id: task.spec.twin.of for task in tasks if task.spec.twin}
        answering = ReplayModel(path, [(job.task.id, job.number) for job in jobs], originals)
    else:
        live, listed_window = _live_model(profile, loaded.scaffold, options, brake)
        answering = MeteredModel(live, spending)
    sources = Sources(tasks, options, folder.path, *([source.path] if source else []))
    records = {}
    for task in tasks:
        record = set_aside_if_invalid(task, describe_task(task, sources, config, attempts))
        if isinstance(answering, ReplayModel) and not task.is_invalid:
            record = record.model_copy(update={"recording_hash": answering.content_hash(task.id)})
        if forks:
            forks.require_unchanged(record)
        records[task.id] = record

    window = answering.window if isinstance(answering, ReplayModel) else lambda *_: listed_window
    agent = Agent(loaded, slowed, answering, config.context_window, window)
    driver = Driver(agent, config, forks, options.keep, _streamed_attempts(options, len(tasks)))
    work = Work(config, tasks, records, jobs, driver)
    launch(folder, work, sources, options, brake, spending)
    return folder.path


def _streamed_attempts(options: RunOptions, tasks: int) -> int:
    """Steps of attempts that run side by side would be unreadable."""
    if options.stream and tasks > 1 and options.workers > 1:
        raise InputError("--stream shows one attempt at a time. Use -j 1, or choose one task.")
    if not (tasks == 1 if options.stream is None else options.stream):
        return 0
    return options.attempts if options.workers == 1 else 1


def _live_model(
    profile: Profile, scaffold: Scaffold, options: RunOptions, brake: Brake
) -> tuple[Model, int | None]:
    """With its window, if litellm lists one."""
    limits, price = scaffold.limits, profile.price
    endpoint = Endpoint(
        profile,
        scaffold.model_parameters,
        limits.request_seconds,
        brake.cancel,
        scaffold.prompt_caching,
    )
    if endpoint.marks_cache and price and 0 < price.input == price.cache_read:
        log.warning(
            "Prompts are cached, and this price charges cached tokens in full, so costs will be "
            "too high. Give --price IN,OUT,CACHE_READ,CACHE_WRITE."
        )
    if (limits.cost_usd or options.budget) and not endpoint.has_price():
        log.warning(
            "The price of %s is unknown, so the %s cannot be enforced unless the provider "
            "reports its charges. Give one with --price.",
            profile.model,
            "budget" if options.budget else "cost limit",
        )
    gate = Gate(brake, profile.requests_per_minute, 60 * options.outage_minutes)
    return LiveModel(endpoint, gate, brake, limits.retries), endpoint.listed_window()
