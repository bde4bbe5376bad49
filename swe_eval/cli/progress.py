"""Progress and messages as a person sees them: a live status on a terminal, or else plain lines."""

import logging
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from swe_eval.util.formatting import dollars, pluralize
from swe_eval.util.progress import Observer, Progress, RunProgress

if TYPE_CHECKING:
    from rich.console import RenderableType
    from rich.live import Live

    from swe_eval.report.replay import StepPrinter
    from swe_eval.trajectory.events import Event

log = logging.getLogger(__name__)

_PREFIXES = {logging.WARNING: "warning: ", logging.ERROR: "error: "}


class MessageHandler(logging.Handler):
    """Writes the package's messages to stderr, above the live status if there is one."""

    live: "Live | None" = None

    def emit(self, record: logging.LogRecord) -> None:
        from swe_eval.report.terminal import escape_controls, say, strip_colours

        message = _PREFIXES.get(record.levelno, "") + strip_colours(record.getMessage())
        try:
            if self.live:
                say(self.live.console, message)
            else:
                print(escape_controls(message), file=sys.stderr, flush=True)
        except OSError:  # a closed terminal or pipe is no reason to give up a night's work
            self.live = None


MESSAGES = MessageHandler(logging.INFO)


class TerminalObserver(Observer):
    """Shows a batch's status under a bar, a streamed attempt's steps, and a dry run's plan."""

    def __init__(self) -> None:
        self._steps: StepPrinter | None = None

    def on_progress(self, progress: Progress) -> None:
        if not (progress.attempts and self._draw_status(progress)):
            super().on_progress(progress)
        elif progress.news:
            log.info("[%s] %s", progress.count, progress.news)

    def on_event(self, task_id: str, attempt: int, event: "Event") -> None:
        from swe_eval.report.replay import StepPrinter
        from swe_eval.report.terminal import open_console

        self._steps = self._steps or StepPrinter(brief=True)
        console = MESSAGES.live.console if MESSAGES.live else open_console(sys.stderr)
        with suppress(OSError, SystemExit):  # which is how rich meets a closed pipe
            self._steps.show(console, event)

    def on_plan(self, plan: str) -> None:
        from swe_eval.report.terminal import escape_controls

        with suppress(OSError):
            print(escape_controls(plan), flush=True)

    def _draw_status(self, progress: Progress) -> bool:
        """Draw the live status, and say whether the terminal can show one."""
        if not sys.stderr.isatty():
            return False
        from rich.console import Group
        from rich.live import Live
        from rich.progress_bar import ProgressBar
        from rich.table import Table

        from swe_eval.report.terminal import open_console, style_text

        if not (live := MESSAGES.live):
            if (console := open_console(sys.stderr)).is_dumb_terminal:
                return False
            live = Live(console=console, auto_refresh=False, transient=True, redirect_stderr=False)
            MESSAGES.live = live
            live.start()
        bar = Table.grid(padding=(0, 1))
        count = style_text(f"{progress.count} done", "bold")
        bar.add_row(ProgressBar(progress.total, progress.done, width=30), count)
        status = style_text(progress.status, "yellow" if progress.paused else "")
        # A display that is taller than the terminal cannot be redrawn in place.
        runs = [_draw_runs(progress.runs, live.console.height // 2)] if progress.runs else []
        live.update(Group(*runs, bar, status), refresh=True)
        return True


def _draw_runs(runs: Sequence[RunProgress], most: int) -> "RenderableType":
    """Draw a line for each run of a matrix, or for the `most` that are furthest behind."""
    from rich.console import Group
    from rich.table import Table

    from swe_eval.report.terminal import style_text

    shown = runs if len(runs) <= most else sorted(runs, key=lambda run: run.done)[:most]
    table = Table.grid(padding=(0, 2))
    table.add_column(overflow="ellipsis")  # the one that gives way in a narrow terminal
    for justify in ("right", "right", "right", "left"):
        table.add_column(justify=justify, no_wrap=True)
    for run in shown:
        counts = run.attempts
        notes = [pluralize(counts.errors, "error")] if counts.errors else []
        if run.stopped or run.paused:
            notes.append("stopped" if run.stopped else "paused")
        elif counts.running:
            notes.append(f"{counts.running} running")
        table.add_row(
            style_text(run.name),
            f"{run.done}/{run.total}",
            f"{counts.resolved} resolved",
            "" if run.spent is None else dollars(run.spent),
            style_text(", ".join(notes), "yellow" if run.stopped or run.paused else ""),
        )
    hidden = len(runs) - len(shown)
    return Group(table, f"and {hidden} more") if hidden else table


@contextmanager
def showing_progress() -> Iterator[Observer]:
    """Give the observer for a command's work, and take its live status down afterwards."""
    try:
        yield TerminalObserver()
    finally:
        if live := MESSAGES.live:
            MESSAGES.live = None
            live.stop()


@contextmanager
def resumable() -> Iterator[None]:
    """Say how to go on if the block is interrupted."""
    try:
        yield
    except KeyboardInterrupt:
        log.warning("Stopped. What was finished is kept. To resume, repeat it with the same -o.")
        raise
