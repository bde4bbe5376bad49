"""The box in which an analyst types a note, over the screen of an attempt."""

from collections.abc import Callable

from textual import on
from textual.app import ComposeResult
from textual.binding import Binding
from textual.screen import ModalScreen
from textual.widgets import Input

from swe_eval.errors import InputError
from swe_eval.report.terminal import escape_controls


class NoteBox(ModalScreen[None]):
    """Asks for a line of text and saves it."""

    AUTO_FOCUS = "Input"
    BINDINGS = [Binding("escape", "dismiss", "cancel")]
    DEFAULT_CSS = "NoteBox { align: center bottom; background: transparent; }"

    def __init__(self, title: str, save: Callable[[str], object]) -> None:
        super().__init__()
        self._title, self._save = title, save

    def compose(self) -> ComposeResult:
        box = Input(placeholder="Enter saves it, and escape cancels")
        box.border_title = self._title
        yield box

    @on(Input.Submitted)
    def _submitted(self, event: Input.Submitted) -> None:
        try:
            self._save(event.value)
        except (InputError, OSError) as error:  # the box stays open, so the text is not lost
            self.notify(escape_controls(str(error)), severity="error", markup=False)
        else:
            self.dismiss()
