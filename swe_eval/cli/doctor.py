"""`doctor`: what this machine has, and how to mend what it lacks."""

import os
import shutil
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, NamedTuple

import typer

import swe_eval
from swe_eval.cli.flags import with_flags
from swe_eval.errors import InputError
from swe_eval.options import SandboxConfig, Scripts, Split

if TYPE_CHECKING:
    from swe_eval.tasks.task import Task

_STYLES = {"ok": "green", "note": "yellow", "FAILED": "bold red"}


class MachineCheck(NamedTuple):
    state: Literal["ok", "note", "FAILED"]
    subject: str
    detail: str


@with_flags
def doctor(
    tasks: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[TASKS]...", help="Whose images to look for; by default, the shipped tasks'."
        ),
    ] = None,
    model: Annotated[
        str | None, typer.Option("-m", "--model", metavar="MODEL", help="Whose key to look for.")
    ] = None,
    sandbox: Annotated[
        str, typer.Option(metavar="PROVIDER", help="The sandbox provider that has to work.")
    ] = "docker",
    scaffold: Annotated[
        str | None,
        typer.Option(
            "-s",
            "--scaffold",
            metavar="SCAFFOLD",
            help="To check. Its program, if it has one, is tried with a scripted model.",
        ),
    ] = None,
    image: Annotated[
        str | None, typer.Option(metavar="IMAGE", help="Replaces the tasks' base image.")
    ] = None,
    split: Split = None,
    scripts: Scripts = None,
) -> None:
    """Check git, the sandbox provider, images, keys and agents."""
    from swe_eval.report.terminal import open_console, say
    from swe_eval.util.files import shipped_path

    chosen = swe_eval.load_tasks(tasks or shipped_path("tasks"), split=split, scripts=scripts)
    sandboxes = SandboxConfig(sandbox=sandbox, image=image)
    checks = [
        _git(),
        *(
            _apptainer(chosen, sandboxes)
            if sandbox == "apptainer"
            else _docker(chosen, image, needed=sandbox == "docker")
        ),
        *_harness([task for task in chosen if task.grading.has_own_harness], sandbox),
        _bubblewrap(needed=sandbox == "local"),
        *_other_provider(sandbox),
        _keys(model),
        *(_scaffold(scaffold, chosen, sandboxes) if scaffold else _shipped_programs()),
    ]
    console = open_console()
    for check in checks:
        say(console, f"{check.state:<7}{check.subject}: {check.detail}", _STYLES[check.state])
    raise typer.Exit(1 if any(check.state == "FAILED" for check in checks) else 0)


def _git() -> MachineCheck:
    from swe_eval.patch.git_objects import require_git

    try:
        return MachineCheck("ok", "git", require_git())
    except InputError as error:
        return MachineCheck("FAILED", "git", str(error))


def _docker(tasks: list["Task"], base: str | None, *, needed: bool) -> Iterator[MachineCheck]:
    from swe_eval.sandbox.providers.docker_engine import connect
    from swe_eval.sandbox.providers.docker_host import (
        describe_missing_caps,
        is_podman,
        missing_caps,
        storage_folders,
    )
    from swe_eval.sandbox.providers.docker_images import BASE_IMAGE, has_image

    try:
        client = connect()
    except InputError as error:
        yield MachineCheck("FAILED" if needed else "note", "engine", str(error))
        yield MachineCheck("note", "images", "not checked, for want of an engine.")
        return
    info = client.info()
    version = client.version()
    name = "Podman" if is_podman(version) else "Docker"
    size = f"{info['NCPU']} CPUs, {info['Architecture']}"
    yield MachineCheck("ok", "engine", f"{name} {info['ServerVersion']}, {size}")
    if warning := describe_missing_caps(missing_caps(info, version)):
        yield MachineCheck("note", "caps", warning)
    yield _disk(storage_folders(info)[0])
    images = [base] if base else sorted({task.spec.image for task in tasks if task.spec.image})
    if any(task.image_tree for task in tasks):  # one image a task, and no other will do
        here = sum(has_image(client, image) for image in images)
        count = f"{here} of {len(images)} are here"
        if here < len(images):
            yield MachineCheck("note", "images", f"{count}. A run pulls the rest; see --disk-cap.")
        elif images:
            yield MachineCheck("ok", "images", count)
        if built := sum(not (base or task.spec.image) for task in tasks):
            yield MachineCheck("note", "images", f"A run builds {built} from their Dockerfiles.")
        return
    instead = f"use --image {BASE_IMAGE}"
    if not has_image(client, BASE_IMAGE):
        instead = f"run 'make base-image' in a checkout and {instead}"
    for image in images:
        if has_image(client, image):
            yield MachineCheck("ok", "image", image)
        else:
            remedy = (
                f"A run will pull it, as 'docker pull {image}' would; with no registry, {instead}."
            )
            yield MachineCheck("note", "image", f"{image} is not here. {remedy}")


def _apptainer(tasks: list["Task"], sandboxes: SandboxConfig) -> Iterator[MachineCheck]:
    from swe_eval.sandbox.provider import ProviderContext, base_name, builds_base
    from swe_eval.sandbox.providers.apptainer import ApptainerProvider
    from swe_eval.util.cache import cache_folder
    from swe_eval.util.formatting import join_with_and, pluralize

    try:
        provider = ApptainerProvider(ProviderContext(sandboxes, threading.Event()))
    except InputError as error:
        yield MachineCheck("FAILED", "apptainer", str(error))
        return
    yield MachineCheck("ok", "apptainer", f"{provider.host.version}, {provider.cpus} CPUs")
    if provider.missing_caps:
        missing = f"sandboxes get no cap on {join_with_and(provider.missing_caps)}"
        yield MachineCheck("note", "caps", f"{missing}, which a run records.")
    cache_folder().mkdir(parents=True, exist_ok=True)
    yield _disk(cache_folder())
    yield _disk(provider.host.scratch, "sandboxes")
    if built := sum(builds_base(task, sandboxes) for task in tasks):
        problem = f"Apptainer cannot build the Dockerfile of {pluralize(built, 'task')}."
        yield MachineCheck("FAILED", "images", f"{problem} Name an image in its place.")
    named = {base_name(t, sandboxes): t for t in tasks if not builds_base(t, sandboxes)}
    here = sum(provider.find_base(task) is not None for task in named.values())
    count = f"{here} of {len(named)} are here"
    if here < len(named):
        yield MachineCheck("note", "images", f"{count}. A run or 'tasks prepare' fetches the rest.")
    elif named:
        yield MachineCheck("ok", "images", count)


def _disk(folder: Path, what: str = "images") -> MachineCheck:
    from swe_eval.sandbox.disk import GB

    try:
        free = shutil.disk_usage(folder).free
    except OSError:
        unseen = f"{what} go to {folder}, which cannot be seen from here"
        return MachineCheck("note", "disk", f"{unseen}, so --min-free-disk does not watch it.")
    return MachineCheck("ok", "disk", f"{what} go to {folder}, where {free / GB:,.0f} GB are free")


def _harness(tasks: list["Task"], sandbox: str) -> Iterator[MachineCheck]:
    from swe_eval.grading.grader import require_gradable, warn_of_missing_capability
    from swe_eval.sandbox.provider import require_usable_for

    try:
        for task in tasks:
            require_gradable(task)
            warn_of_missing_capability(task, granted=())
            require_usable_for(task, SandboxConfig(sandbox=sandbox))
    except InputError as error:
        yield MachineCheck("FAILED", "benchmark", str(error))
    else:
        if tasks:
            yield MachineCheck("ok", "benchmark", "each task has its test script and its parser")


def _bubblewrap(*, needed: bool) -> MachineCheck:
    from swe_eval.sandbox.providers import bubblewrap

    if problem := bubblewrap.problem():
        return MachineCheck(
            "FAILED" if needed else "note", "bubblewrap", f"{problem}, if you want --sandbox local."
        )
    return MachineCheck("ok", "bubblewrap", "it can isolate --sandbox local")


def _other_provider(name: str) -> Iterator[MachineCheck]:
    """Open a provider that has no checks of its own here."""
    from swe_eval.sandbox.provider import PROVIDERS, ProviderContext

    if name in ("docker", "apptainer", "local"):
        return
    provider_class = PROVIDERS.load(name)
    try:
        provider = provider_class(ProviderContext(SandboxConfig(sandbox=name), threading.Event()))
    except InputError as error:
        yield MachineCheck("FAILED", name, str(error))
        return
    provider.close()
    yield MachineCheck("ok", name, "it isolates" if provider.isolated else "it does NOT isolate")


def _scaffold(name: str, tasks: list["Task"], sandboxes: SandboxConfig) -> Iterator[MachineCheck]:
    from swe_eval.agents.assembly import load_scaffold
    from swe_eval.runner.program_check import try_program

    try:
        loaded = load_scaffold(name, {})
        yield MachineCheck("ok", name, "its settings are valid")
        if not loaded.program:
            return
        files = loaded.program.files
        yield MachineCheck("ok", name, f"{files.source} is here, with digest {files.digest:.12}")
        trials = list(try_program(loaded, tasks, sandboxes))
    except InputError as error:
        yield MachineCheck("FAILED", name, str(error))
        return
    for image, works, detail in trials:
        yield MachineCheck("ok" if works else "FAILED", name, f"in {image}: {detail}")
    if not trials:
        remedy = "Pull one, or name one with --image."
        yield MachineCheck("note", name, f"not tried, since no task's image is here. {remedy}")


def _shipped_programs() -> Iterator[MachineCheck]:
    from swe_eval.agents.scaffold import resolve, shipped_scaffolds
    from swe_eval.sandbox.program_files import locate

    for name in shipped_scaffolds():
        if program := resolve(name, {}).scaffold.program:
            try:
                locate(program.files)
            except InputError as error:
                yield MachineCheck("note", name, f"for -s {name}: {error}")
            else:
                yield MachineCheck("ok", name, f"installed. To try it, add -s {name}")


def _keys(model: str | None) -> MachineCheck:
    from swe_eval.util.env_file import WHERE_KEYS_GO, read_env_file

    try:
        if model and not model.startswith("replay:"):
            from swe_eval.models.keys import find_login
            from swe_eval.models.profiles import find_profile

            find_login(find_profile(model, None))
            return MachineCheck("ok", "keys", f"{model} lacks none; it was not called")
        names = {name: f"{name} (in .env)" for name in read_env_file()}
    except InputError as error:
        return MachineCheck("FAILED", "keys", str(error))
    names |= {name: name for name, value in os.environ.items() if value}
    if keys := sorted(shown for name, shown in names.items() if name.endswith("_API_KEY")):
        return MachineCheck("ok", "keys", f"{', '.join(keys)} set")
    remedy = f"For a live model, set its provider's, such as ANTHROPIC_API_KEY, {WHERE_KEYS_GO}."
    return MachineCheck("note", "keys", f"none is set. {remedy}")
