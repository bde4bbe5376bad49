"""`run`: an agent attempts each task."""

import logging
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from swe_eval.agents.assembly import Agent, Loaded, load_scaffold
from swe_eval.agents.scaffold import Scaffold, with_defaults
from swe_eval.errors import InputError
from swe_eval.models.base import ChatModel
from swe_eval.models.cost import CostTracker, MeteredModel
from swe_eval.models.endpoint import Endpoint
from swe_eval.models.live import LiveModel, RateLimiter
from swe_eval.models.profiles import Price, Profile, find_profile
from swe_eval.models.replay import ReplayModel
from swe_eval.runner.attempt import Driver
from swe_eval.runner.backlog import Job
from swe_eval.runner.batch import Work, describe_task, launch
from swe_eval.runner.fork import Forks, inherited
from swe_eval.runner.options import BatchOptions
from swe_eval.runner.sources import Sources
from swe_eval.sandbox.config import SandboxKind
from swe_eval.store.records import REPLAY, ForkedFrom, RunConfig
from swe_eval.store.resume import differences, set_aside_if_invalid
from swe_eval.store.run_folder import RunFolder, default_run_path
from swe_eval.tasks.load import require_tasks
from swe_eval.tasks.task import ShowTests, Task
from swe_eval.util.files import AnyPath, Positive, expand_path, or_shipped, validate_fields
from swe_eval.util.redaction import redact
from swe_eval.util.stopping import StopSignal

log = logging.getLogger(__name__)


class RunOptions(BatchOptions):
    model: str
    scaffold: str | None = None
    api_base: str | None = None
    price: str | None = None
    attempts: PositiveInt
    show_tests: ShowTests
    forbid_test_use: bool
    profiles: Path | None = None
    max_context: PositiveInt | None = None
    budget: Positive | None = None
    outage_minutes: float = Field(240, ge=0, allow_inf_nan=False)
    stream: bool | None = None
    fork: Path | None = None
    at: NonNegativeInt | None = None
    attempt: PositiveInt | None = None
    hint: str | None = None

    @model_validator(mode="after")
    def _has_a_use_for_each(self) -> Self:
        if not self.fork and (self.at is not None or self.attempt or self.hint):
            raise ValueError("--at, --attempt and --hint go with --fork RUN. Add it")
        if self.forbid_test_use and self.show_tests == "none":
            raise ValueError(
                "--forbid-test-use needs tests to forbid. Add --show-tests half or all"
            )
        return self


def profile_for(
    model: str, profiles: Path | None, api_base: str | None, price: str | None
) -> Profile:
    """What the command line says replaces what the profile says."""
    if model.startswith(REPLAY):
        profile = Profile(model=f"{REPLAY}{Path(model.removeprefix(REPLAY))}")
    else:
        profile = find_profile(model, profiles)
    given = {"api_base": api_base, "price": Price.parse(price) if price else None}
    return profile.model_copy(update={name: value for name, value in given.items() if value})


def configure(
    options: RunOptions, profile: Profile, overrides: dict[str, Any], source: RunFolder | None
) -> tuple[Loaded, RunConfig]:
    if profile.reasoning_effort:
        overrides = {"model_parameters.reasoning_effort": profile.reasoning_effort} | overrides
    earlier, fork = source.config() if source else None, None
    stored = (earlier.scaffold if earlier else None) or {}
    if earlier and earlier.profile and earlier.model != profile.model:
        stored["model_parameters"].pop("reasoning_effort", None)  # which was its profile's
    name = options.scaffold or (earlier.scaffold_name if earlier else "default")
    loaded = load_scaffold(
        options.scaffold or stored or "default",
        overrides,
        under={key: stored[key] for key in ("limits", "model_parameters") if key in stored},
        shows_tests=options.show_tests != "none",
    )
    if source and earlier:
        fork = ForkedFrom(
            run=str(source.path.resolve()),
            attempt=options.attempt or 1,
            at=options.at,
            hint=options.hint,
            follows_a_hint=bool(
                earlier.fork and (earlier.fork.hint or earlier.fork.follows_a_hint)
            ),
        )
        for key, old, new in differences(with_defaults(stored), with_defaults(loaded.stored())):
            log.info("The fork changes %s%s.", key, "" if "_prompt" in key else f": {old} to {new}")
    is_named = not profile.model.startswith(REPLAY) and profile.model != options.model
    return loaded, RunConfig(
        command="run",
        model=profile.model,
        profile=options.model if is_named else None,
        api_base=redact(profile.api_base) if profile.api_base else None,
        price=profile.price,
        context_window=min(
            filter(None, (profile.context_window, options.max_context)), default=None
        ),
        scaffold=loaded.stored(),
        scaffold_name=name,
        scaffold_code=loaded.code,
        fork=fork,
        **options.model_dump(include={"show_tests", "forbid_test_use", "seed"}),
        **options.stored(),
    )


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
    options = validate_fields(
        RunOptions, {k: v for k, v in more.items() if v is not None}, "options"
    )
    profile = profile_for(options.model, options.profiles, options.api_base, options.price)
    loaded, config = configure(options, profile, dict(overrides or {}), source)
    is_replay = profile.model.startswith(REPLAY)
    label = (
        f"replay-{Path(profile.model).name.removeprefix(REPLAY)}" if is_replay else options.model
    )
    folder = RunFolder(expand_path(output) if output else default_run_path(label))
    forks, slowed = None, loaded.scaffold.slowed(options.time_multiplier)
    if config.fork:
        if folder.path.resolve() == Path(config.fork.run):
            raise InputError(f"-o {folder.path}: is the run that is forked. Name a new folder.")
        forks = Forks(config.fork, config.model, any_base=bool(sandbox or image))
        tasks = forks.among(tasks, slowed)
    jobs = [Job(task, n + 1) for n in range(attempts) for task in tasks if not task.is_invalid]
    if not jobs:
        raise InputError("Each of these tasks is invalid. 'swe-eval tasks validate' says why.")

    stop_signal, listed_window = StopSignal(), None
    budget = None if is_replay else options.budget  # a recording costs nothing
    costs = CostTracker(stop_signal, budget, slowed.limits.cost_usd, slowed.limits.steps)
    answering: ChatModel
    if is_replay:
        path = or_shipped(expand_path(profile.model.removeprefix(REPLAY)), "trajectories/scripted")
        originals = {task.id: task.spec.twin.of for task in tasks if task.spec.twin}
        answering = ReplayModel(path, [(job.task.id, job.number) for job in jobs], originals)
    else:
        live, listed_window = _live_model(profile, loaded.scaffold, options, stop_signal)
        answering = MeteredModel(live, costs)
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
    launch(folder, work, sources, options, stop_signal, costs)
    return folder.path


def _streamed_attempts(options: RunOptions, tasks: int) -> int:
    """Steps of attempts that run side by side would be unreadable."""
    if options.stream and tasks > 1 and options.workers > 1:
        raise InputError("--stream shows one attempt at a time. Use -j 1, or choose one task.")
    if not (tasks == 1 if options.stream is None else options.stream):
        return 0
    return options.attempts if options.workers == 1 else 1


def _live_model(
    profile: Profile, scaffold: Scaffold, options: RunOptions, stop_signal: StopSignal
) -> tuple[ChatModel, int | None]:
    """With its window, if litellm lists one."""
    limits, price = scaffold.limits, profile.price
    endpoint = Endpoint(
        profile,
        scaffold.model_parameters,
        limits.request_seconds,
        stop_signal.cancel,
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
    limiter = RateLimiter(stop_signal, profile.requests_per_minute, 60 * options.outage_minutes)
    return LiveModel(endpoint, limiter, stop_signal, limits.retries), endpoint.listed_window()
