"""The swe-eval command. Each subcommand imports what it needs when it runs."""

import atexit
import gc
import io
import logging
import os
import sys
from collections.abc import Callable
from typing import Annotated

import typer

import swe_eval
from swe_eval.cli import (
    analyze,
    clean,
    compare,
    demo,
    doctor,
    export,
    grade,
    import_run,
    note,
    probe,
    replay,
    report,
    run,
    scaffolds,
    search,
    tasks,
)
from swe_eval.cli.flags import JobCommand, OneModelCommand
from swe_eval.cli.progress import MESSAGES
from swe_eval.errors import DiskFull, InfrastructureError, InputError, PullLimited
from swe_eval.util.option_names import naming_flags
from swe_eval.util.stopping import handling_signals

app = typer.Typer(
    help="Evaluate LLM agents on bug fixing, and learn why they fail.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"swe-eval {swe_eval.__version__}")
        raise typer.Exit


@app.callback()
def _program(
    context: typer.Context,
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    # These make few cycles. A model's client makes many, each of which may hold a long request.
    if context.invoked_subcommand in ("import", "report", "compare", "search"):
        gc.set_threshold(100_000)


_COMMANDS: dict[str, Callable[..., None]] = {
    "demo": demo.demo,
    "run": run.run,
    "grade": grade.grade,
    "import": import_run.import_run,
    "report": report.report,
    "replay": replay.replay,
    "search": search.search,
    "compare": compare.compare,
    "analyze": analyze.analyze,
    "note": note.note,
    "export": export.export,
    "probe": probe.probe,
    "doctor": doctor.doctor,
    "clean": clean.clean,
}
_OWN_PARSERS = {"run": JobCommand, "search": search.SearchCommand}
for name, command in _COMMANDS.items():
    app.command(name, cls=_OWN_PARSERS.get(name, OneModelCommand))(command)
app.add_typer(tasks.app, name="tasks")
app.add_typer(scaffolds.app, name="scaffolds")


def main() -> None:
    gc.set_threshold(10_000)  # trajectories are many small objects with no cycles to find
    atexit.register(gc.freeze)  # which spares Python a last search of all that it has imported
    log = logging.getLogger("swe_eval")
    log.handlers = [MESSAGES]
    log.propagate = False
    log.setLevel(logging.INFO)
    os.environ.setdefault("GIT_PYTHON_REFRESH", "quiet")  # reading a run needs no git
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with handling_signals(), naming_flags():
            app(prog_name="swe-eval")
    except KeyboardInterrupt:  # one that came before typer was ready for it, or after
        sys.exit(130)
    except (InputError, InfrastructureError, DiskFull, PullLimited, OSError) as error:
        log.error("%s", error)
        sys.exit(2 if isinstance(error, InputError) else 1)
