"""The screen of one attempt, and searching through its steps."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from rich.text import Text
from textual import on
from textual.actions import SkipAction
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, VerticalScroll
from textual.screen import Screen
from textual.widgets import Footer, Input, OptionList, Static, TabbedContent, TabPane

from swe_eval.errors import InputError
from swe_eval.report.attempt_view import read_attempt_view
from swe_eval.report.browser import views
from swe_eval.report.browser.note_box import NoteBox
from swe_eval.report.search.passages import read_passages
from swe_eval.store.note_taking import add_note
from swe_eval.store.records import AttemptResult, TaskRecord
from swe_eval.store.run_folder import RunFolder
from swe_eval.trajectory.events import Event

REFRESH_SECONDS = 2
LINES_ABOVE_MATCH = 5
# The characters that are quoted around a match.
QUOTED_BEFORE = 30
QUOTED_AFTER = 200


class AttemptScreen(Screen[None]):
    """One attempt, in tabs: its steps, its patch, the hidden tests and the findings."""

    AUTO_FOCUS = "#steps"
    BINDINGS = [
        Binding("h,left", "step(-1)", "step", key_display="h/l"),
        Binding("l,right", "step(1)", show=False),
        Binding("j", "scroll(3)", "scroll", key_display="j/k"),
        Binding("k", "scroll(-3)", show=False),
        Binding("space", "scroll(20)", show=False),
        Binding("e", "evidence", "evidence"),
        Binding("a", "note", "note"),
        Binding("slash", "search", "search", priority=True),
        Binding("n", "match(1)", "next", key_display="n/N"),
        Binding("N", "match(-1)", show=False),
        *(
            Binding(str(n), f"tab('{n}')", "tabs", key_display="1-4", show=n == 1)
            for n in (1, 2, 3, 4)
        ),
        Binding("escape", "back", "back"),
    ]

    def __init__(
        self,
        run: RunFolder,
        task: TaskRecord,
        number: int,
        step: int | None,
        after_note: Callable[[], object],
        query: str = "",
    ) -> None:
        super().__init__()
        self._after_note = after_note
        self._run = run
        self._query = query
        self.view = read_attempt_view(run, task, number)
        self.step = 1 if step is None else step
        self._at_evidence = False

    def compose(self) -> ComposeResult:
        yield Static(id="heading")
        yield Static(id="timeline")
        with TabbedContent():
            with TabPane("1 Steps", id="tab-1"), Horizontal():
                yield OptionList(id="steps")
                yield VerticalScroll(Static(id="step"))
            with TabPane("2 Patch", id="tab-2"), Horizontal():
                yield from _titled_panes({"patch": "Its patch", "reference": "The reference fix"})
            with TabPane("3 Tests", id="tab-3"), Horizontal():
                yield from _titled_panes({"tests": "Results", "test-patch": "The test patch"})
            with TabPane("4 Findings", id="tab-4"):
                yield VerticalScroll(Static(id="findings"))
        yield SearchBox(self._query, placeholder="Search this attempt", compact=True)
        yield Footer(compact=self.app.size.width < views.NARROW)

    def on_mount(self) -> None:
        self._fill()
        self.set_interval(REFRESH_SECONDS, self._follow)

    def on_resize(self) -> None:
        self._draw_timeline()

    def action_step(self, change: int) -> None:
        self._go_to(self.step + change)

    def action_scroll(self, lines: int) -> None:
        if pane := self.query_one(TabbedContent).active_pane:
            for scroller in pane.query(VerticalScroll):
                scroller.scroll_relative(y=lines, animate=False, immediate=True)

    def action_evidence(self) -> None:
        """Go to the step of the diagnosis, and on each further press to the next finding's."""
        steps = list(dict.fromkeys(f.step for f in self.view.findings if f.step is not None))
        if not steps:
            self.notify("No finding points at a step.")
            return
        if self._at_evidence and self.step in steps:
            self._go_to(steps[(steps.index(self.step) + 1) % len(steps)])
        else:
            self._go_to(steps[0])
        self._at_evidence = True

    def action_note(self) -> None:
        """Ask for a note: on the step that is in view, or in another tab on the whole attempt."""
        result = self.view.result
        is_at_step = result.steps and self.query_one(TabbedContent).active == "tab-1"
        step = self.step if is_at_step else None

        def save(text: str) -> None:
            add_note(self._run.path, result.task_id, text, attempt=result.attempt, step=step)
            self.view = read_attempt_view(self._run, self.view.task, result.attempt)
            self._fill()
            self._after_note()

        title = "A note on this attempt" if step is None else f"A note on step {step}"
        self.app.push_screen(NoteBox(title, save))

    def action_tab(self, number: str) -> None:
        self.set_focus(None)  # or the tab that holds the focus would come back
        self.query_one(TabbedContent).active = f"tab-{number}"
        if number == "1":
            self.query_one(OptionList).focus()

    def action_search(self) -> None:
        self.query_one(SearchBox).open()

    def action_match(self, direction: int, here_too: bool = False) -> None:
        """Go to the next step that matches the search, or with -1 the last, wrapping around."""
        if not self._query:
            self.notify("Search with / first.")
            return
        matches = [number for number, _ in matching_steps(self.view.events, self._query)]
        if not matches:
            self.notify("No step has that text.")
            return
        if here_too and self.step in matches:
            self._go_to(self.step)
        elif direction > 0:
            self._go_to(min((n for n in matches if n > self.step), default=matches[0]))
        else:
            self._go_to(max((n for n in matches if n < self.step), default=matches[-1]))

    def action_back(self) -> None:
        if self.query_one(SearchBox).display:
            self._close_search()
        else:
            self.dismiss()

    @on(Input.Submitted)
    def _search(self, event: Input.Submitted) -> None:
        self._query = event.value.strip()
        self._close_search()
        self._go_to(self.step)
        if self._query:
            self.action_match(1, here_too=True)

    @on(OptionList.OptionHighlighted)
    def _highlighted(self, event: OptionList.OptionHighlighted) -> None:
        is_current = event.option_index == event.option_list.highlighted
        if is_current and event.option_index != self.step:
            self._go_to(event.option_index)

    def _close_search(self) -> None:
        self.query_one(SearchBox).display = False
        self.action_tab("1")

    def _fill(self) -> None:
        view = self.view
        texts = {
            "heading": views.heading_text(view),
            "patch": views.diff_text(view.patch),
            "reference": views.diff_text(view.gold_patch),
            "tests": views.tests_text(view),
            "test-patch": views.hidden_tests_text(view),
            "findings": views.findings_text(view),
        }
        for name, text in texts.items():
            self.query_one(f"#{name}", Static).update(text)
        self.query_one(OptionList).set_options(views.step_label(view, s) for s in view.steps)
        self._show(self.step)

    def _follow(self) -> None:
        """Read the attempt again, if it is still going."""
        old = self.view
        if old.result.is_graded:
            return
        try:
            self.view = read_attempt_view(self._run, old.task, old.result.attempt)
        except (InputError, OSError):  # it is being discarded; the next look will tell
            return
        if (self.view.steps, self.view.result) != (old.steps, old.result):
            if self.step >= len(old.steps) - 1:  # stay on the last step
                self.step = len(self.view.steps) - 1
            self._fill()

    def _go_to(self, number: int) -> None:
        self._at_evidence = False
        if self.query_one(TabbedContent).active != "tab-1":
            self.action_tab("1")
        self._show(number)

    def _show(self, number: int) -> None:
        body = self.query_one("#step", Static)
        steps = self.view.steps
        if not steps:
            body.update("There is no trajectory.")
            return
        self.step = max(min(number, len(steps) - 1), 0)
        self.query_one(OptionList).highlighted = self.step
        text = views.step_text(self.view, steps[self.step], self._query)
        body.update(text)
        self._draw_timeline()
        self._scroll_to_match(body, text)

    def _scroll_to_match(self, body: Static, text: Text) -> None:
        """Scroll to the top, or to the first match of the search if that would be out of sight."""
        pane = body.parent
        assert isinstance(pane, VerticalScroll)
        place = max(text.plain.lower().find(self._query.lower()), 0)
        line = len(text[:place].wrap(self.app.console, max(body.size.width, 20)))
        is_out_of_sight = line > pane.size.height - 2
        pane.scroll_to(y=line - LINES_ABOVE_MATCH if is_out_of_sight else 0, animate=False)

    def _draw_timeline(self) -> None:
        drawn = views.timeline_text(self.view, self.step, self.app.size.width - 2)
        self.query_one("#timeline", Static).update(drawn)


def _titled_panes(titles: Mapping[str, str]) -> Iterator[VerticalScroll]:
    """Make a pane for each title, with a text whose id is the title's key."""
    for name, title in titles.items():
        pane = VerticalScroll(Static(id=name), classes="diff")
        pane.border_title = title
        yield pane


class SearchHit(NamedTuple):
    """An attempt's first match."""

    step: int | None
    line: str
    steps: int  # that match


def matching_steps(events: Sequence[Event], query: str) -> Iterator[tuple[int, str]]:
    """Find each step that has `query` in any case, and give its number and the text around it."""
    regex, last = re.compile(re.escape(query), re.IGNORECASE), None
    for step, _, _, text in read_passages(events):
        if step != last and (match := regex.search(text)):
            place, last = match.start(), step
            start = max(text.rfind("\n", 0, place) + 1, place - QUOTED_BEFORE)
            yield step, text[start : place + QUOTED_AFTER].partition("\n")[0].strip()


def search_attempt(run: RunFolder, result: AttemptResult, query: str) -> SearchHit | None:
    """Look for `query` in an attempt's steps, and then in its task's id."""
    attempt = run.attempt(result.task_id, result.attempt)
    # Most files can be ruled out unparsed, by a word that JSON would have stored as it is.
    word = max(re.findall(r"\w*", query.lower(), re.ASCII), key=len).encode()
    path = attempt.trajectory_path
    stored = path.read_bytes().lower() if path.exists() else b""
    may_match = word in stored or rb"\u001b[" in stored  # a colour code may split the word
    if may_match and (matches := list(matching_steps(attempt.events(), query))):
        step, line = matches[0]
        return SearchHit(step, line, len(matches))
    return SearchHit(None, "", 0) if query.lower() in result.task_id.lower() else None


class SearchBox(Input):
    """An input that is hidden until a slash is typed."""

    DEFAULT_CSS = "SearchBox { display: none; padding: 0 1; }"

    def open(self) -> None:
        if self.screen.focused is self:
            raise SkipAction  # the slash is a part of the text
        self.display = True
        self.screen.set_focus(self)  # at once, or what is typed next would be hotkeys
