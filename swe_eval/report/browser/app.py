"""The terminal browser."""

from textual.app import App
from textual.binding import Binding

from swe_eval.errors import InputError
from swe_eval.report.browser.attempt import AttemptScreen
from swe_eval.report.browser.attempts import AttemptsScreen
from swe_eval.runs.stored.folder import RunFolder
from swe_eval.wording import counted


class Browser(App[None]):
    TITLE = "swe-eval"
    ENABLE_COMMAND_PALETTE = False
    BINDINGS = [Binding("q", "quit", "quit")]
    CSS = """
    #heading { padding: 0 1; background: $panel; max-height: 5; }
    #filters { padding: 0 1; margin: 1 0 0 0; }
    #timeline { padding: 0 1; height: 2; margin: 1 0 0 0; }
    DataTable, TabbedContent { height: 1fr; }
    DataTable > .datatable--cursor, #steps > .option-list--option-highlighted {
        background: #2c3a58;
    }
    #steps { width: 36%; height: 100%; border: none; text-wrap: nowrap; text-overflow: ellipsis; }
    VerticalScroll { padding: 0 1; }
    .diff { border: round $panel-lighten-2; border-title-color: $text; }
    """

    def __init__(
        self, run: RunFolder, task_id: str | None = None, attempt: int = 1, step: int | None = None
    ) -> None:
        """Reads the run now, so that a mistake is reported before the screen is taken over."""
        super().__init__()
        self._list, self._opened = AttemptsScreen(run), None
        if task_id:
            self._opened = AttemptScreen(run, run.find(task_id, attempt)[0], attempt, step)
            if (step or 0) > (steps := self._opened.story.result.steps):
                raise InputError(f"--step: this attempt has {counted(steps, 'step')}.")

    def on_mount(self) -> None:
        self.push_screen(self._list)
        if self._opened:
            self.push_screen(self._opened)
