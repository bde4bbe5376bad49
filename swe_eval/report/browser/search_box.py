"""The line that / opens, on either screen."""

from textual.actions import SkipAction
from textual.widgets import Input


class SearchBox(Input):
    DEFAULT_CSS = "SearchBox { display: none; padding: 0 1; }"

    def open(self) -> None:
        if self.screen.focused is self:
            raise SkipAction  # the slash is a part of the text
        self.display = True
        self.screen.set_focus(self)  # at once, or what is typed next would be hotkeys
