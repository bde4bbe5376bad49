"""`run`: an agent attempts each task."""

import logging
import os
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import Field, PositiveInt

from swe_eval.agent.loop import Agent
from swe_eval.agent.scaffold import Scaffold, load_scaffold
from swe_eval.brake import Brake
from swe_eval.errors import InputError
from swe_eval.files import Positive, validated
from swe_eval.models.endpoint import Endpoint
from swe_eval.models.gate import Gate
from swe_eval.models.live import LiveModel
from swe_eval.models.model import Model
from swe_eval.models.price import Price
from swe_eval.models.profiles import Profile, find_profile
from swe_eval.models.replay import ReplayModel
from swe_eval.redaction import redact
from swe_eval.runs.attempt import drive_agent
from swe_eval.runs.backlog import Job
from swe_eval.runs.description import describe_task
from swe_eval.runs.folder import RunFolder, default_run_path
from swe_eval.runs.launch import Work, launch
from swe_eval.runs.options import BatchOptions
from swe_eval.runs.records import RunConfig
from swe_eval.runs.registration import set_aside_if_invalid
from swe_eval.runs.sources import Sources
from swe_eval.runs.spending import MeteredModel, Spending
from swe_eval.sandbox.machine import SandboxKind
from swe_eval.tasks.load import require_tasks
from swe_eval.tasks.task import ShowTests, Task

log = logging.getLogger(__name__)

REPLAY = "replay:"


class _RunOptions(BatchOptions):
    attempts: PositiveInt
    show_tests: ShowTests
    profiles: Path | None = None
    max_context: PositiveInt | None = None
    budget: Positive | None = None
    outage_minutes: float = Field(240, ge=0, allow_inf_nan=False)


def run(
    tasks: Sequence[Task],
    model: str,
    *,
    output: str | os.PathLike[str] | None = None,
    attempts: int = 1,
    workers: int = 1,
    scaffold: str = "default",
    overrides: Mapping[str, Any] | None = None,
    api_base: str | None = None,
    price: str | None = None,
    sandbox: SandboxKind = "docker",
    image: str | None = None,
    unsafe: bool = False,
    show_tests: ShowTests = "none",
    forbid_test_use: bool = False,
    seed: int = 0,
    **more: Any,
) -> Path:
    """Run an agent on `tasks`, grade and analyse its attempts, and give the run's folder.

    The arguments are the command's long options, such as budget=50 or executor="ray".
    `overrides` is -c, as {"limits.steps": 50}.
    Raises InputError before the first model call if anything given is wrong.
    """
    require_tasks(tasks)
    more |= {"attempts": attempts, "workers": workers, "show_tests": show_tests, "seed": seed}
    more |= {"sandbox": sandbox, "image": image, "unsafe": unsafe}
    options = validated(_RunOptions, more, "options")
    if forbid_test_use and show_tests == "none":
        raise InputError("--forbid-test-use needs tests to forbid. Add --show-tests half or all.")
    jobs = [Job(task, n + 1) for n in range(attempts) for task in tasks if not task.is_invalid]
    if not jobs:
        raise InputError("Each of these tasks is invalid. 'swe-eval tasks validate' says why.")

    profile = _profile(model, options, api_base, price)
    overrides = dict(overrides or {})
    if profile.reasoning_effort:
        overrides.setdefault("model_parameters.reasoning_effort", profile.reasoning_effort)
    settings = load_scaffold(scaffold, overrides)
    is_replay = profile.model.startswith(REPLAY)
    label = f"replay-{Path(model.removeprefix(REPLAY)).name}" if is_replay else model
    folder = RunFolder(Path(output).expanduser() if output else default_run_path(label))
    config = RunConfig(
        command="run",
        model=profile.model,
        profile=None if is_replay or profile.model == model else model,
        api_base=redact(profile.api_base) if profile.api_base else None,
        price=profile.price,
        context_window=min(
            filter(None, (profile.context_window, options.max_context)), default=None
        ),
        scaffold=settings.model_dump(),
        show_tests=show_tests,
        forbid_test_use=forbid_test_use,
        seed=seed,
        **options.stored(),
    )

    brake = Brake()
    spending = Spending(brake, options.budget)
    answering: Model
    if is_replay:
        path = Path(profile.model.removeprefix(REPLAY)).expanduser()
        answering = ReplayModel(path, [(job.task.id, job.number) for job in jobs])
    else:
        answering = MeteredModel(_live_model(profile, settings, options, brake), spending)
    sources = Sources(tasks, options, folder.path)
    records = {}
    for task in tasks:
        record = set_aside_if_invalid(task, describe_task(task, sources, config, attempts))
        if isinstance(answering, ReplayModel) and not task.is_invalid:
            record = record.model_copy(update={"recording_hash": answering.content_hash(task.id)})
        records[task.id] = record

    agent = Agent(settings.slowed(options.time_multiplier), answering, config.context_window)
    drive = partial(drive_agent, agent, config, options.keep)
    launch(folder, Work(config, tasks, records, jobs, drive), sources, options, brake, spending)
    return folder.path


def _profile(model: str, options: _RunOptions, api_base: str | None, price: str | None) -> Profile:
    """What the command line says replaces what the profile says."""
    if model.startswith(REPLAY):
        profile = Profile(model=f"{REPLAY}{Path(model.removeprefix(REPLAY))}")
    else:
        profile = find_profile(model, options.profiles)
    given = {"api_base": api_base, "price": Price.parse(price) if price else None}
    return profile.model_copy(update={name: value for name, value in given.items() if value})


def _live_model(profile: Profile, scaffold: Scaffold, options: _RunOptions, brake: Brake) -> Model:
    limits = scaffold.limits
    endpoint = Endpoint(profile, scaffold.model_parameters, limits.request_seconds, brake.cancel)
    if (limits.cost_usd or options.budget) and not endpoint.has_price():
        log.warning(
            "The price of %s is unknown, so the %s cannot be enforced unless the provider "
            "reports its charges. Give one with --price.",
            profile.model,
            "budget" if options.budget else "cost limit",
        )
    gate = Gate(brake, profile.requests_per_minute, 60 * options.outage_minutes)
    return LiveModel(endpoint, gate, brake, limits.retries)
