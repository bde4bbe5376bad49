"""The swe-eval command. Each subcommand imports what it needs when it runs."""

import io
import logging
import os
import sys

import typer

from swe_eval.cli import demo, doctor, reading, running, tasks
from swe_eval.errors import InfrastructureError, InputError

app = typer.Typer(
    help="Evaluate LLM agents on bug fixing, and learn why they fail.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    running.run,
    running.grade,
    reading.report,
    reading.replay,
    reading.analyze,
    demo.demo,
    doctor.doctor,
):
    app.command()(command)
app.add_typer(tasks.app, name="tasks")


class _Progress(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        _tell(prefix + record.getMessage())


def _tell(message: str) -> None:
    from swe_eval.report.terminal import inert

    sys.stderr.write(f"{inert(message)}\n")
    sys.stderr.flush()


def main() -> None:
    log = logging.getLogger("swe_eval")
    log.handlers, log.propagate = [_Progress()], False
    log.setLevel(logging.INFO)
    os.environ.setdefault("GIT_PYTHON_REFRESH", "quiet")  # reading a run needs no git
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="swe-eval")
    except (InputError, InfrastructureError, OSError) as error:
        _tell(f"error: {error}")
        sys.exit(2 if isinstance(error, InputError) else 1)
