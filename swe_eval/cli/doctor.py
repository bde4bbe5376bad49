"""`doctor`: what this machine has, and how to mend what it lacks."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, NamedTuple

import typer

import swe_eval
from swe_eval.cli import options
from swe_eval.errors import InputError

if TYPE_CHECKING:
    from swe_eval.tasks.task import Task

_STYLES = {"ok": "green", "note": "yellow", "FAILED": "bold red"}


class Check(NamedTuple):
    state: Literal["ok", "note", "FAILED"]
    subject: str
    detail: str


def doctor(
    tasks: Annotated[
        Path | None,
        typer.Argument(
            metavar="[TASKS]", help="Whose images to look for; by default, the shipped tasks'."
        ),
    ] = None,
    model: Annotated[
        str | None, typer.Option("-m", "--model", metavar="MODEL", help="Whose key to look for.")
    ] = None,
    sandbox: options.Sandbox = "docker",
    split: options.Split = None,
    scripts: options.Scripts = None,
) -> None:
    """Check git, the engine, images, bubblewrap and keys."""
    from swe_eval.files import shipped
    from swe_eval.report.terminal import open_console, say

    chosen = swe_eval.load_tasks(tasks or shipped("tasks"), split=split, scripts=scripts)
    checks = [
        _git(),
        *_docker(chosen, needed=sandbox == "docker"),
        *_harness([task for task in chosen if task.benchmark], sandbox),
        _bubblewrap(needed=sandbox == "local"),
        _keys(model),
    ]
    console = open_console()
    for check in checks:
        say(console, f"{check.state:<7}{check.subject}: {check.detail}", _STYLES[check.state])
    raise typer.Exit(1 if any(check.state == "FAILED" for check in checks) else 0)


def _git() -> Check:
    from swe_eval.sandbox.trees import require_git

    try:
        return Check("ok", "git", require_git())
    except InputError as error:
        return Check("FAILED", "git", str(error))


def _docker(tasks: list["Task"], *, needed: bool) -> Iterator[Check]:
    from swe_eval.sandbox.engine import connect
    from swe_eval.sandbox.images import BASE_IMAGE, has_image

    try:
        client = connect()
    except InputError as error:
        yield Check("FAILED" if needed else "note", "engine", str(error))
        yield Check("note", "images", "not checked, for want of an engine.")
        return
    info = client.info()
    name = "Podman" if "Podman" in str(client.version().get("Components")) else "Docker"
    size = f"{info['NCPU']} CPUs, {info['Architecture']}"
    yield Check("ok", "engine", f"{name} {info['ServerVersion']}, {size}")
    if not (info.get("MemoryLimit") and info.get("PidsLimit")):
        yield Check("note", "engine", "it cannot cap memory or processes. Give it cgroup v2.")
    images = sorted({task.spec.image for task in tasks if task.spec.image})
    if any(task.benchmark for task in tasks):  # one image a task, and no other will do
        here = sum(has_image(client, image) for image in images)
        count = f"{here} of {len(images)} are here"
        if here == len(images):
            yield Check("ok", "images", count)
        else:
            yield Check("note", "images", f"{count}. A run pulls the rest; see --disk-cap.")
        return
    instead = f"use --image {BASE_IMAGE}"
    if not has_image(client, BASE_IMAGE):
        instead = f"run 'make base-image' in a checkout and {instead}"
    for image in images:
        if has_image(client, image):
            yield Check("ok", "image", image)
        else:
            remedy = (
                f"A run will pull it, as 'docker pull {image}' would; with no registry, {instead}."
            )
            yield Check("note", "image", f"{image} is not here. {remedy}")


def _harness(tasks: list["Task"], sandbox: Literal["docker", "local"]) -> Iterator[Check]:
    from swe_eval.grading.official.harnesses import require_runnable
    from swe_eval.sandbox.machine import Machine

    try:
        for task in tasks:
            require_runnable(task, Machine(sandbox=sandbox))
    except InputError as error:
        yield Check("FAILED", "benchmark", str(error))
    else:
        if tasks:
            yield Check("ok", "benchmark", "each task has its test script and its parser")


def _bubblewrap(*, needed: bool) -> Check:
    from swe_eval.sandbox import bubblewrap

    if problem := bubblewrap.problem():
        return Check(
            "FAILED" if needed else "note", "bubblewrap", f"{problem}, if you want --sandbox local."
        )
    return Check("ok", "bubblewrap", "it can isolate --sandbox local")


def _keys(model: str | None) -> Check:
    if model and not model.startswith("replay:"):
        from swe_eval.models.endpoint import missing_keys
        from swe_eval.models.profiles import find_profile

        profile = find_profile(model, None)
        if (missing := missing_keys(profile.model)) and not profile.key():
            return Check("FAILED", "keys", f"{model} has none. Set {' or '.join(missing)}.")
        return Check("ok", "keys", f"{model} lacks none; it was not called")
    if names := sorted(n for n, value in os.environ.items() if n.endswith("_API_KEY") and value):
        return Check("ok", "keys", f"{', '.join(names)} set")
    remedy = "For a live model, set its provider's, such as ANTHROPIC_API_KEY or OPENAI_API_KEY."
    return Check("note", "keys", f"none is set. {remedy}")
