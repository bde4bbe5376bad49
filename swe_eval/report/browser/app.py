"""The terminal browser, and its screen that lists a run's attempts."""

from contextlib import suppress
from typing import get_args

from rich.text import Text
from textual import on, work
from textual.app import App, ComposeResult
from textual.binding import Binding
from textual.screen import Screen
from textual.widgets import DataTable, Footer, Input, Static
from textual.worker import get_current_worker

from swe_eval.analysis.findings import Blame, Category, FlagKind, TargetingVerdict
from swe_eval.errors import InputError
from swe_eval.report.attempt_view import check_step
from swe_eval.report.browser import views
from swe_eval.report.browser.attempt import AttemptScreen, SearchBox, SearchHit, search_attempt
from swe_eval.report.findings import OFF_THE_AGENT, cause_among, findings_of
from swe_eval.report.report import Report, read_report
from swe_eval.report.run_document import has_repeats
from swe_eval.report.soundness import Soundness
from swe_eval.report.summary import summary_lines
from swe_eval.report.summary_line import LineKey
from swe_eval.report.terminal import style_text
from swe_eval.store.records import AttemptResult, Outcome
from swe_eval.store.run_folder import RunFolder
from swe_eval.util.formatting import dollars, pluralize

FILTERS = {
    "outcome": Outcome,
    "category": Category,
    "blame": Blame,
    "verdict": Soundness,
    "targeting": TargetingVerdict,
    "flag": FlagKind,
}
REFRESH_SECONDS = 10
MAX_ID_LENGTH = 36
ID_END_LENGTH = 13  # which is kept when an id is shortened, since it tells tasks apart
MAX_CELL_LENGTH = 160
_HEADING_LINES = {
    LineKey.FORKED,
    LineKey.CHOSEN,
    LineKey.RESOLVED,
    LineKey.SOUND,
    LineKey.NOT_GRADED,
    LineKey.UNFINISHED,
    LineKey.STOPPED,
}


def _filter_values(report: Report, result: AttemptResult, name: str) -> list[str]:
    """Give the values under which a filter lists an attempt, with analysts' corrections."""
    if name == "verdict":
        return [report.tasks[result.task_id].verdict]
    if name == "blame":
        return [result.corrected_blame or result.failure.blame] if result.failure else []
    if name == "flag":
        return [flag.kind for flag in result.standing_flags]
    if name == "category":
        return [result.corrected_category or result.failure.category] if result.failure else []
    if name == "targeting":
        return [result.corrected_targeting or result.targeting.verdict]
    return [result.outcome]


def _with_correction(ours: Text, theirs: str | None) -> Text:
    if theirs in (None, ours.plain):
        return ours
    return Text.assemble(ours, (f" {views.NOTE_MARK} {theirs}", views.PINK))


def _shorten_id(task_id: str) -> str:
    if len(task_id) <= MAX_ID_LENGTH:
        return task_id
    return f"{task_id[: MAX_ID_LENGTH - ID_END_LENGTH - 1]}…{task_id[-ID_END_LENGTH:]}"


class AttemptsScreen(Screen[None]):
    """The list of a run's attempts, which can be filtered and searched."""

    AUTO_FOCUS = "DataTable"
    BINDINGS = [
        Binding("j", "move(1)", "move", key_display="j/k"),
        Binding("k", "move(-1)", show=False),
        Binding("l", "open", "open", key_display="enter"),
        Binding("e", "open(True)", "evidence"),
        *(Binding(name[0], f"cycle('{name}')", name) for name in FILTERS),
        Binding("slash", "search", "search", priority=True),
        Binding("escape", "clear", "clear"),
    ]

    def __init__(self, run: RunFolder) -> None:
        super().__init__()
        self._run = run
        self._report = read_report(run.path)
        self._query = ""
        self._filters = dict.fromkeys(FILTERS, "")
        self._hits: dict[tuple[str, int], SearchHit] | None = None  # while a search is in force
        self._is_reading = False
        self.shown: list[AttemptResult] = []

    def compose(self) -> ComposeResult:
        yield Static(id="heading")
        yield Static(id="filters")
        yield DataTable(
            cursor_type="row", zebra_stripes=True, cursor_foreground_priority="renderable"
        )
        yield SearchBox(placeholder="Search the steps of every attempt", compact=True)
        yield Footer(compact=self.app.size.width < views.NARROW)

    def on_mount(self) -> None:
        self._fill()
        self.set_interval(REFRESH_SECONDS, self._follow)

    def action_move(self, rows: int) -> None:
        table = self.query_one(DataTable)
        table.move_cursor(row=max(table.cursor_row + rows, 0))

    @on(DataTable.RowSelected)
    def _selected(self) -> None:
        self.action_open()

    def action_open(self, at_evidence: bool = False) -> None:
        if not self.shown:
            return
        result = self.shown[self.query_one(DataTable).cursor_row]
        if at_evidence:
            step = cause_among(findings_of(result)).step
        else:
            hit = self._hit_in(result)
            step = hit.step if hit else None
        try:
            task, _ = self._run.find(result.task_id, result.attempt)
            self.app.push_screen(
                AttemptScreen(self._run, task, result.attempt, step, self.read_again, self._query)
            )
        except (InputError, OSError) as error:
            self.notify(style_text(error).plain, severity="error", markup=False)

    def action_cycle(self, name: str) -> None:
        """Set a filter to the next value that some attempt has, and after the last to all."""
        report = self._report
        present = {v for result in report.attempts for v in _filter_values(report, result, name)}
        values = ["", *(v for v in get_args(FILTERS[name]) if v in present | {self._filters[name]})]
        self._filters[name] = values[(values.index(self._filters[name]) + 1) % len(values)]
        self._fill()

    def action_search(self) -> None:
        self.query_one(SearchBox).open()

    def action_clear(self) -> None:
        if not self.query_one(SearchBox).display:
            self._filters = dict.fromkeys(FILTERS, "")
            self._query = ""
            self._hits = None
            self._fill()
        self._close_search()

    @on(Input.Submitted)
    def _search(self, event: Input.Submitted) -> None:
        self._query = event.value.strip()
        self._hits = None
        self._close_search()
        self._fill()
        if self._query:
            self._search_run(self._query)

    @work(thread=True, exclusive=True, group="search")
    def _search_run(self, query: str) -> None:
        hits = {}
        for result in self._report.attempts:
            if get_current_worker().is_cancelled or query != self._query:
                return
            with suppress(InputError, OSError):
                if hit := search_attempt(self._run, result, query):
                    hits[result.task_id, result.attempt] = hit
        self.app.call_from_thread(self._show_hits, query, hits)

    def _show_hits(self, query: str, hits: dict[tuple[str, int], SearchHit]) -> None:
        if query == self._query:
            self._hits = hits
            self._fill()

    def _follow(self) -> None:
        """Read the run again, if it is still going."""
        summary = self._report.summary
        unfinished = summary.ungraded or summary.not_started or summary.errors
        if unfinished and self.is_current and not self._is_reading:
            self._is_reading = True
            self.read_again()

    @work(thread=True)
    def read_again(self) -> None:
        with suppress(InputError, OSError):
            self.app.call_from_thread(self._show_report, read_report(self._run.path))
        self._is_reading = False

    def _show_report(self, report: Report) -> None:
        if report != self._report:
            self._report = report
            self._fill()

    def _close_search(self) -> None:
        self.query_one(SearchBox).display = False
        self.query_one(DataTable).focus()

    def _hit_in(self, result: AttemptResult) -> SearchHit | None:
        return self._hits.get((result.task_id, result.attempt)) if self._hits else None

    def _fill(self) -> None:
        self._fill_table()
        self._fill_heading()

    def _fill_table(self) -> None:
        """List the attempts that pass the filters, with the cursor on the one that it was on."""
        table = self.query_one(DataTable)
        selected = self.shown[table.cursor_row] if table.cursor_row < len(self.shown) else None
        self.shown = [result for result in self._report.attempts if self._passes_filters(result)]
        last = "diagnosis" if self._hits is None else "first match"
        headers = ["task", "outcome", "blame", "targeting", "steps", "cost", last]
        with_numbers = has_repeats(self._report)
        rows = [self._cells_of(result, with_numbers) for result in self.shown]
        if self.app.size.width < views.NARROW:
            headers = [headers[0], headers[-1]]
            rows = [[row[0], row[-1]] for row in rows]
        table.clear(columns=True)
        table.add_columns(*headers)
        table.add_rows(rows)
        keys = [(result.task_id, result.attempt) for result in self.shown]
        key = (selected.task_id, selected.attempt) if selected else None
        table.move_cursor(row=keys.index(key) if key in keys else 0)

    def _fill_heading(self) -> None:
        report = self._report
        title = Text.assemble(
            style_text(self._run.path.resolve().name, "bold"),
            style_text(f"  {report.run.model}", views.GREY),
        )
        notes = (
            style_text(f"{line.label} {line.text}")
            for line in summary_lines(report)
            if line.key in _HEADING_LINES
        )
        self.query_one("#heading", Static).update(views.join_lines([title, *notes]))
        state = Text(f"{len(self.shown):,} of {pluralize(len(report.attempts), 'attempt')}")
        for name, value in self._filters.items():
            if value:
                state.append(f"   {name}: {value}", f"bold {views.AMBER}")
            elif self.app.size.width >= views.NARROW:
                state.append(f"   {name}: all", views.GREY)
        if self._query:
            doing = "searching for" if self._hits is None else "with"
            state.append(style_text(f"   {doing} '{self._query}'", f"bold {views.AMBER}"))
        self.query_one("#filters", Static).update(state)

    def _passes_filters(self, result: AttemptResult) -> bool:
        is_found = self._hits is None or (result.task_id, result.attempt) in self._hits
        chosen = ((name, value) for name, value in self._filters.items() if value)
        return is_found and all(
            value in _filter_values(self._report, result, name) for name, value in chosen
        )

    def _cells_of(self, result: AttemptResult, with_number: bool) -> list[Text]:
        hit = self._hit_in(result)
        if hit and hit.steps:
            more = f" (and {hit.steps - 1} more)" if hit.steps > 1 else ""
            note = Text.assemble((f"step {hit.step}{more}: ", views.GREY), style_text(hit.line))
        else:
            note = views.finding_text(findings_of(result)[0])
        first_line = note.split("\n")[0]
        if result.notes:
            corrected = filter(
                None,
                [result.corrected_category, *(f"not {kind}" for kind in result.dismissed_flags)],
            )
            first_line = Text.assemble(
                (" ".join([views.NOTE_MARK, *corrected, "· "]), views.PINK), first_line
            )
        number = f" #{result.attempt}" if with_number else ""
        verdict = result.targeting.verdict
        blame = result.failure.blame if result.failure else ""
        return [
            style_text(_shorten_id(result.task_id) + number),
            Text(result.outcome + ("*" if result.flags else ""), views.OUTCOMES[result.outcome]),
            _with_correction(
                Text(blame, views.AMBER if blame in OFF_THE_AGENT else views.GREY),
                result.corrected_blame,
            ),
            _with_correction(
                Text(verdict, views.PURPLE if verdict == "premature" else views.GREY),
                result.corrected_targeting,
            ),
            Text(str(result.steps), justify="right"),
            Text("" if result.cost_usd is None else dollars(result.cost_usd), justify="right"),
            first_line[:MAX_CELL_LENGTH],
        ]


class Browser(App[None]):
    """The terminal browser. It opens on a run's list, or on one attempt."""

    TITLE = "swe-eval"
    ENABLE_COMMAND_PALETTE = False
    BINDINGS = [Binding("q", "quit", "quit")]
    CSS = """
    #heading { padding: 0 1; background: $panel; max-height: 7; }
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
        """Read the run now, so that a mistake is reported before the screen is taken over."""
        super().__init__()
        self._list = AttemptsScreen(run)
        self._opened = None
        if task_id:
            task, _ = run.find(task_id, attempt)
            self._opened = AttemptScreen(run, task, attempt, step, self._list.read_again)
            check_step(self._opened.view.result, step or 0)

    def on_mount(self) -> None:
        self.push_screen(self._list)
        if self._opened:
            self.push_screen(self._opened)
