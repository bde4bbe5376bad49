"""Progress and messages as a person sees them: a live status on a terminal, or else plain lines."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from swe_eval.util.progress import Observer, Progress

if TYPE_CHECKING:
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
        live.update(Group(bar, status), refresh=True)
        return True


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
