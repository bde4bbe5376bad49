"""`run`: an agent attempts each task."""

import logging
import os
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, get_args

from swe_eval.agent.loop import Agent
from swe_eval.agent.scaffold import Scaffold, load_scaffold
from swe_eval.errors import InputError
from swe_eval.grading.visible_tests import ShowTests
from swe_eval.models.live import LiveModel
from swe_eval.models.model import Model
from swe_eval.models.price import Price
from swe_eval.models.replay import ReplayModel
from swe_eval.redaction import redact
from swe_eval.runs.attempt import run_attempt
from swe_eval.runs.batch import complete, describe_task, register, set_aside_if_invalid
from swe_eval.runs.environments import Environments
from swe_eval.runs.folder import RunFolder, default_run_path
from swe_eval.runs.records import RunConfig
from swe_eval.sandbox.sandbox import SandboxKind
from swe_eval.tasks.load import require_tasks
from swe_eval.tasks.task import Task

log = logging.getLogger(__name__)

REPLAY = "replay:"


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
) -> Path:
    """Run an agent on `tasks`, grade and analyse its attempts, and give the run's folder.

    The arguments are the command's options; `overrides` is -c, as {"limits.steps": 50}.
    Raises InputError before the first model call if anything given is wrong.
    """
    require_tasks(tasks)
    if min(attempts, workers) < 1:
        raise InputError("attempts and workers must be at least 1.")
    if show_tests not in get_args(ShowTests):
        raise InputError(f"show_tests: there is no {show_tests!r}. Use none, half or all.")
    if forbid_test_use and show_tests == "none":
        raise InputError("--forbid-test-use needs tests to forbid. Add --show-tests half or all.")
    label = model
    if model.startswith(REPLAY):
        recordings = Path(model.removeprefix(REPLAY))
        model, label = f"{REPLAY}{recordings}", f"replay-{recordings.name}"
    folder = RunFolder(Path(output).expanduser() if output else default_run_path(label))
    settings = load_scaffold(scaffold, overrides or {})
    rates = Price.parse(price) if price else None
    cancel = threading.Event()
    # First attempts come first, so that a run cut short has touched as many tasks as it could.
    planned = [(task, n) for n in range(1, attempts + 1) for task in tasks if not task.is_invalid]
    if not planned:
        raise InputError("Each of these tasks is invalid. 'swe-eval tasks validate' says why.")
    agent = Agent(settings, _open_model(model, settings, planned, api_base, rates, cancel))
    environments = Environments(
        tasks,
        sandbox,
        image=image,
        unsafe=unsafe,
        workers=workers,
        cancel=cancel,
        hidden=[folder.path],
    )
    config = RunConfig(
        command="run",
        model=model,
        sandbox=sandbox,
        isolated=environments.backend.isolated,
        image=image if sandbox == "docker" else None,
        api_base=redact(api_base) if api_base else None,
        price=rates,
        scaffold=settings.model_dump(),
        show_tests=show_tests,
        forbid_test_use=forbid_test_use,
        seed=seed,
    )
    records = {
        task.id: set_aside_if_invalid(task, describe_task(task, environments, config, attempts))
        for task in tasks
    }
    if isinstance(agent.model, ReplayModel):
        for task_id in {task.id for task, _ in planned}:
            recording = {"recording_hash": agent.model.content_hash(task_id)}
            records[task_id] = records[task_id].model_copy(update=recording)
    with folder.writing():
        register(folder, config, tasks, records)
        log.info("Writing to %s", folder.path)
        complete(
            folder,
            planned,
            environments,
            lambda attempt, environment: run_attempt(attempt, environment, agent, config),
            workers,
        )
    return folder.path


def _open_model(
    name: str,
    scaffold: Scaffold,
    planned: Sequence[tuple[Task, int]],
    api_base: str | None,
    price: Price | None,
    cancel: threading.Event,
) -> Model:
    if name.startswith(REPLAY):
        path = Path(name.removeprefix(REPLAY)).expanduser()
        return ReplayModel(path, [(task.id, number) for task, number in planned])
    model = LiveModel(
        name,
        api_base=api_base,
        price=price,
        parameters=scaffold.model_parameters,
        request_seconds=scaffold.limits.request_seconds,
        retries=scaffold.limits.retries,
        cancel=cancel,
    )
    if scaffold.limits.cost_usd and not model.has_price():
        log.warning(
            "The price of %s is unknown, so the cost limit cannot be enforced unless the provider "
            "reports its charges. Give one with --price.",
            name,
        )
    return model
