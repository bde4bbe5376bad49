"""`probe`: putting each question to a model, once."""

import logging
import re
from collections.abc import Mapping, Sequence
from itertools import chain, zip_longest
from pathlib import Path
from typing import Any

from pydantic import Field, PositiveInt

from swe_eval.agents.scaffold import ModelParameters
from swe_eval.errors import InfrastructureError, InputError
from swe_eval.models.factory import Adviser
from swe_eval.probes.folder import ProbeAnswer, ProbeConfig, ProbedTask, ProbeFolder
from swe_eval.probes.questions import ProbeName, questions_about
from swe_eval.store.resume import differences, task_record
from swe_eval.store.run_folder import default_run_path
from swe_eval.tasks.load import fair_order, require_tasks
from swe_eval.tasks.task import Task, is_url
from swe_eval.trajectory.events import ExtraRequest
from swe_eval.util.files import AnyPath, Positive, Settings, expand_path, validate_fields
from swe_eval.util.formatting import dollars
from swe_eval.util.parallel import in_parallel
from swe_eval.util.redaction import redact
from swe_eval.util.stopping import Halted, StopSignal

log = logging.getLogger(__name__)


class _ProbeOptions(Settings):
    workers: PositiveInt = 1
    seed: int = 0
    api_base: str | None = None
    price: str | None = None
    budget: Positive | None = None
    profiles: Path | None = None
    parameters: ModelParameters = {}
    outage_minutes: float = Field(240, ge=0, allow_inf_nan=False)


def probe(
    tasks: Sequence[Task],
    model: str,
    *,
    control: Sequence[Task] = (),
    output: AnyPath | None = None,
    parameters: Mapping[str, Any] | None = None,
    **more: Any,
) -> Path:
    """Ask `model` about `tasks`, and about the `control` tasks that it cannot have seen.

    `parameters` go to litellm, as {"max_tokens": 4000}. The other arguments are the command's long
    options. Gives the folder, which `read_probes` reads. Called again, it goes on where it stopped.
    """
    for each in (tasks, control) if control else (tasks,):
        require_tasks(each)
    if both := {task.id for task in tasks} & {task.id for task in control}:
        raise InputError(f"--control: {min(both)} is among TASKS too. Keep it in one of them.")
    given = {name: value for name, value in more.items() if value is not None}
    options = validate_fields(_ProbeOptions, given | {"parameters": parameters or {}}, "options")
    stop_signal = StopSignal()
    adviser = Adviser.hire(
        "-m", model, stop_signal, **options.model_dump(exclude={"workers", "seed"})
    )
    folder = ProbeFolder(expand_path(output) if output else default_run_path(f"probe-{model}"))
    # In turns, so that a budget which runs out leaves a fair sample of both.
    sides = (
        [_probed(task, is_control=side is control) for task in fair_order(side, options.seed)]
        for side in (tasks, control)
    )
    probed = list(filter(None, chain.from_iterable(zip_longest(*sides))))
    with folder.writing():
        log.info("Writing to %s", folder.path)
        config = _register(folder, _config_of(adviser), probed)
        for task in folder.tasks().values():
            for kind in task.questions:
                for cost in folder.answer(task.id, kind).costs(config.price):
                    adviser.model.costs.charge(task.id, 1, cost)
        left = _ask_all(folder, adviser, probed, options.workers, stop_signal)
        folder.save_config(
            config.model_copy(update={"stopped": stop_signal.reason if left else None})
        )
    return folder.path


def _probed(task: Task, *, is_control: bool) -> ProbedTask:
    record = task_record(task, 1)
    # No host, and no folder of someone's machine.
    parts = re.split(r"[/\\:]", record.repo.rstrip("/").removesuffix(".git").rstrip("/"))
    repository = "/".join(parts[-2:] if task.image_tree or is_url(record.repo) else parts[-1:])
    return ProbedTask(
        repository=repository,
        is_control=is_control,
        twin_of=record.twin.of if record.twin else None,
        questions=questions_about(task.id, repository, record, task.gold_patch),
        **record.model_dump(include={"id", "content_hash", "created_at", "visibility"}),
    )


def _config_of(adviser: Adviser) -> ProbeConfig:
    profile = adviser.profile
    return ProbeConfig(
        model=profile.model,
        profile=adviser.name if adviser.name != profile.model else None,
        api_base=profile.api_base and redact(profile.api_base),
        price=profile.price,
        parameters=adviser.parameters,
    )


def _register(folder: ProbeFolder, config: ProbeConfig, tasks: list[ProbedTask]) -> ProbeConfig:
    """Answers that are not comparable are kept out of one folder."""
    stored = folder.tasks()
    answered = {i for i, t in stored.items() if any(folder.answer(i, k).text for k in t.questions)}
    changes = []
    if answered:
        config = config.model_copy(update={"price": config.price or folder.config().price})
        old, new = (
            c.model_dump(include={"model", "parameters"}) for c in (folder.config(), config)
        )
        changes += [
            f"{key} was {a!r:.60}, and is now {b!r:.60}"
            for key, a, b in differences(old, new)
            if not _makes_room(key, a, b)
        ]
    for task in (task for task in tasks if task.id in answered):
        if task.is_control != stored[task.id].is_control:
            changes.append(f"{task.id} has moved between TASKS and --control")
        elif task.content_hash != stored[task.id].content_hash:
            changes.append(f"the task {task.id} has changed")
    if changes:
        raise InputError(
            f"{folder.path}: cannot be resumed: {'; '.join(changes[:5])}. Use a new -o."
        )
    folder.save_config(config)
    for task in tasks:
        if task.id not in answered:
            folder.save_task(task)
    return config


def _makes_room(key: str, old: object, new: object) -> bool:
    """A higher limit on tokens would not have changed an answer that was whole."""
    is_higher = new is None or (isinstance(old, int) and isinstance(new, int) and new > old)
    return key in ("parameters.max_tokens", "parameters.max_completion_tokens") and is_higher


def _ask_all(
    folder: ProbeFolder,
    adviser: Adviser,
    tasks: list[ProbedTask],
    workers: int,
    stop_signal: StopSignal,
) -> int:
    """Gives the number of questions that a halt left unasked."""
    stored = folder.tasks()
    due = [
        (task.id, kind)
        for task in tasks
        for kind, question in stored[task.id].questions.items()
        if not question.skipped and folder.answer(task.id, kind).is_due(adviser.parameters)
    ]

    def ask(each: tuple[str, ProbeName]) -> str | None:
        """Ask one question, and say how it went. None if a halt came first."""
        task_id, kind = each
        replies, error = list(folder.answer(task_id, kind).replies), None
        message = {"role": "user", "content": stored[task_id].questions[kind].prompt}

        def keep_cost(request: ExtraRequest) -> None:
            if request.reply:
                replies.append(request.reply)

        try:
            reply = adviser.ask([message], task_id, charge=keep_cost)
            replies.append(reply.model_copy(update={"raw": None}))
            # As when reasoning uses up max_tokens. It says nothing of what the model knows.
            if not ProbeAnswer(replies=replies).text:
                error = f"The reply has no text, and ended with '{replies[-1].finish_reason}'."
        except Halted as halted:
            if replies != folder.answer(task_id, kind).replies:  # failed requests were paid for
                paid = ProbeAnswer(
                    replies=replies, error=str(halted), parameters=adviser.parameters
                )
                folder.save_answer(task_id, kind, paid)
            return None
        except InfrastructureError as failure:
            error = str(failure)
        folder.save_answer(
            task_id, kind, ProbeAnswer(replies=replies, error=error, parameters=adviser.parameters)
        )
        return f"{task_id}: {kind} {f'failed. {error:.200}' if error else 'answered'}"

    done = 0
    for done, line in enumerate(
        filter(None, in_parallel(ask, due, workers, stop_signal.cancel)), 1
    ):
        spent = "" if adviser.spent is None else f", {dollars(adviser.spent)}"
        log.info("[%d/%d%s] %s", done, len(due), spent, line)
    return len(due) - done
