"""What the package logs, as a person sees it: a live status on a terminal, or else plain lines."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.live import Live

    from swe_eval.report.replay import StepPrinter
    from swe_eval.runner.scheduler import Progress
    from swe_eval.trajectory.events import Event

_PREFIXES = {logging.WARNING: "warning: ", logging.ERROR: "error: "}


@contextmanager
def resumable() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        log = logging.getLogger(__name__)
        log.warning("Stopped. What was finished is kept. To resume, repeat it with the same -o.")
        raise


class Display(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self._live: Live | None = None
        self._steps: StepPrinter | None = None

    def emit(self, record: logging.LogRecord) -> None:
        from swe_eval.report.terminal import escape_controls, say, strip_colours

        if hasattr(record, "event"):
            with suppress(OSError, SystemExit):  # which is how rich meets a closed pipe
                self._stream(record.event)
            return
        message = _PREFIXES.get(record.levelno, "") + strip_colours(record.getMessage())
        if hasattr(record, "progress") and sys.stderr.isatty():
            self._show(record.progress)
            message = getattr(record, "headline", "") if self._live else message
        if record.levelno < logging.INFO or not message:
            return
        try:
            if self._live:
                say(self._live.console, message)
            else:
                stream = sys.stdout if record.name == "swe_eval.dry_run" else sys.stderr
                print(escape_controls(message), file=stream, flush=True)
        except OSError:  # a closed terminal or pipe is no reason to give up a night's work
            self._live = None

    def _stream(self, event: "Event") -> None:
        from swe_eval.report.replay import StepPrinter
        from swe_eval.report.terminal import open_console

        self._steps = self._steps or StepPrinter(brief=True)
        self._steps.show(self._live.console if self._live else open_console(sys.stderr), event)

    def _show(self, progress: "Progress | None") -> None:
        from rich.console import Group
        from rich.live import Live
        from rich.progress_bar import ProgressBar
        from rich.table import Table

        from swe_eval.report.terminal import open_console, style_text

        if not progress:
            if self._live:
                self._live.stop()
            self._live = None
            return
        if not self._live:
            if (console := open_console(sys.stderr)).is_dumb_terminal:
                return
            self._live = Live(
                console=console, auto_refresh=False, transient=True, redirect_stderr=False
            )
            self._live.start()
        bar = Table.grid(padding=(0, 1))
        count = style_text(f"{progress.done}/{progress.total} done", "bold")
        bar.add_row(ProgressBar(progress.total, progress.done, width=30), count)
        self._live.update(
            Group(bar, style_text(progress, "yellow" * progress.paused)), refresh=True
        )
