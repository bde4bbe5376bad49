"""`demo`: the shipped tasks, attempted by scripted agents or by a live model."""

import logging
import shlex
import shutil
import sys
from typing import Annotated

import typer

import swe_eval
from swe_eval.cli.flags import with_flags
from swe_eval.cli.progress import showing_progress
from swe_eval.cli.report import show_results
from swe_eval.errors import InputError
from swe_eval.options import ApiBase, RunOutput

log = logging.getLogger(__name__)


@with_flags
def demo(
    model: Annotated[
        str | None,
        typer.Option(
            "-m", "--model", metavar="MODEL", help="A live model, in place of the scripted agents."
        ),
    ] = None,
    api_base: ApiBase = None,
    output: RunOutput = None,
) -> None:
    """Run scripted agents on the shipped tasks. It needs no key and no Docker."""
    from swe_eval.store.run_folder import default_run_path
    from swe_eval.util.files import shipped_path

    tasks = swe_eval.load_tasks(shipped_path("tasks"))
    sandbox, image = _choose_sandbox(str(tasks[0].spec.image), live=model is not None)
    if not model:
        log.info("The agents are scripted: their replies are fixed, and their commands really run.")
    with showing_progress() as observer:
        folder = swe_eval.run(
            tasks,
            model or f"replay:{shipped_path('trajectories') / 'scripted'}",
            output=output or default_run_path("demo"),
            workers=2,
            api_base=api_base,
            sandbox=sandbox,
            image=image,
            unsafe=model is None,
            observer=observer,
        )
    status = show_results(folder)
    program = sys.argv[0] if sys.argv[0].endswith("swe-eval") else "swe-eval"
    command = shlex.join([program, "replay", str(folder), tasks[0].id])
    typer.echo(f"\nSee an attempt step by step:\n  {command}")
    typer.echo(f"Or open the report in a browser:\n  {swe_eval.write_report(folder, 'html')}")
    raise typer.Exit(status)


def _choose_sandbox(wanted: str, *, live: bool) -> tuple[str, str | None]:
    """Choose the best provider that this machine has, and an image if that is Docker."""
    from swe_eval.sandbox.providers import bubblewrap
    from swe_eval.sandbox.providers.docker_engine import connect
    from swe_eval.sandbox.providers.docker_images import BASE_IMAGE, has_image

    try:
        client = connect()
    except InputError:
        why = "no Docker engine answers"
    else:
        for image in (wanted, BASE_IMAGE):
            if has_image(client, image):
                log.info("Sandbox: docker, with the image %s.", image)
                return "docker", image
        why = f"Docker has neither the image {wanted} nor {BASE_IMAGE}"
    if not (problem := bubblewrap.problem()):
        log.info("Sandbox: local, under bubblewrap, since %s.", why)
    elif live and shutil.which("apptainer"):  # it has to pull, which the scripted demo is spared
        log.info("Sandbox: apptainer, since %s and bubblewrap is not usable.", why)
        return "apptainer", None
    elif live:
        raise InputError(f"A live model needs an isolated sandbox, but {why}, and {problem}.")
    else:
        log.info(
            "Sandbox: local and NOT isolated (--unsafe), since %s and bubblewrap is not usable.",
            why,
        )
    return "local", None
