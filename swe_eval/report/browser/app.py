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

from swe_eval.analysis.findings import Category, FlagKind, TargetingVerdict
from swe_eval.errors import InputError
from swe_eval.report.browser import views
from swe_eval.report.browser.attempt import AttemptScreen, Hit, SearchBox, search
from swe_eval.report.findings import findings_of
from swe_eval.report.report import Report, read_report
from swe_eval.report.summary import LineKey, summary_lines
from swe_eval.report.terminal import style_text
from swe_eval.store.records import AttemptResult, Outcome
from swe_eval.store.run_folder import RunFolder
from swe_eval.util.formatting import dollars, pluralize

FILTERS = {
    "outcome": Outcome,
    "category": Category,
    "targeting": TargetingVerdict,
    "flag": FlagKind,
}
REFRESH_SECONDS = 10
_HEADING_LINES = {
    LineKey.FORKED,
    LineKey.CHOSEN,
    LineKey.RESOLVED,
    LineKey.NOT_GRADED,
    LineKey.UNFINISHED,
    LineKey.STOPPED,
}


def _values(result: AttemptResult, name: str) -> list[str]:
    if name == "flag":
        return [flag.kind for flag in result.flags]
    if name == "category":
        return [result.failure.category] if result.failure else []
    return [result.outcome if name == "outcome" else result.targeting.verdict]


def _shortened(task_id: str) -> str:
    return task_id if len(task_id) <= 36 else f"{task_id[:22]}\u2026{task_id[-13:]}"


class AttemptsScreen(Screen[None]):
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
        self._run, self._report, self._query = run, read_report(run.path), ""
        self._filters = dict.fromkeys(FILTERS, "")
        self._hits: dict[tuple[str, int], Hit] | None = None  # while a search is in force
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
        hit = (self._hits or {}).get((result.task_id, result.attempt))
        step = findings_of(result)[0].step if at_evidence else hit.step if hit else None
        try:
            task, _ = self._run.find(result.task_id, result.attempt)
            self.app.push_screen(AttemptScreen(self._run, task, result.attempt, step, self._query))
        except (InputError, OSError) as error:
            self.notify(style_text(error).plain, severity="error", markup=False)

    def action_cycle(self, name: str) -> None:
        present = {value for result in self._report.attempts for value in _values(result, name)}
        values = ["", *(v for v in get_args(FILTERS[name]) if v in present | {self._filters[name]})]
        self._filters[name] = values[(values.index(self._filters[name]) + 1) % len(values)]
        self._fill()

    def action_search(self) -> None:
        self.query_one(SearchBox).open()

    def action_clear(self) -> None:
        if not self.query_one(SearchBox).display:
            self._filters, self._query, self._hits = dict.fromkeys(FILTERS, ""), "", None
            self._fill()
        self._close_search()

    @on(Input.Submitted)
    def _search(self, event: Input.Submitted) -> None:
        self._query, self._hits = event.value.strip(), None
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
                if hit := search(self._run, result, query):
                    hits[result.task_id, result.attempt] = hit
        self.app.call_from_thread(self._show_hits, query, hits)

    def _show_hits(self, query: str, hits: dict[tuple[str, int], Hit]) -> None:
        if query == self._query:
            self._hits = hits
            self._fill()

    def _follow(self) -> None:
        """A run that is still going."""
        summary = self._report.summary
        unfinished = summary.ungraded or summary.not_started or summary.errors
        if unfinished and self.is_current and not self._is_reading:
            self._is_reading = True
            self._read_again()

    @work(thread=True)
    def _read_again(self) -> None:
        with suppress(InputError, OSError):
            self.app.call_from_thread(self._take, read_report(self._run.path))
        self._is_reading = False

    def _take(self, report: Report) -> None:
        if report != self._report:
            self._report = report
            self._fill()

    def _close_search(self) -> None:
        self.query_one(SearchBox).display = False
        self.query_one(DataTable).focus()

    def _fill(self) -> None:
        table, report = self.query_one(DataTable), self._report
        before = [(r.task_id, r.attempt) for r in self.shown[table.cursor_row :][:1]]
        self.shown = [result for result in report.attempts if self._fits(result)]
        table.clear(columns=True)
        last = "diagnosis" if self._hits is None else "first match"
        headers = ("task", "outcome", "targeting", "steps", "cost", last)
        columns = (0, 5) if self.app.size.width < views.NARROW else range(len(headers))
        table.add_columns(*(headers[n] for n in columns))
        repeated = any(result.attempt > 1 for result in report.attempts)
        rows = (self._row(result, repeated) for result in self.shown)
        table.add_rows([row[n] for n in columns] for row in rows)
        places = (n for n, r in enumerate(self.shown) if (r.task_id, r.attempt) in before)
        table.move_cursor(row=next(places, 0))

        title = Text.assemble(
            style_text(self._run.path.resolve().name, "bold"),
            style_text(f"  {report.run.model}", views.GREY),
        )
        notes = (
            style_text(f"{line.label} {line.text}")
            for line in summary_lines(report)
            if line.key in _HEADING_LINES
        )
        self.query_one("#heading", Static).update(views.lines([title, *notes]))
        state = Text(f"{len(self.shown):,} of {pluralize(len(report.attempts), 'attempt')}")
        for name, value in self._filters.items():
            state.append(
                f"   {name}: {value or 'all'}", f"bold {views.AMBER}" if value else views.GREY
            )
        if self._query:
            doing = "searching for" if self._hits is None else "with"
            state.append(style_text(f"   {doing} '{self._query}'", f"bold {views.AMBER}"))
        self.query_one("#filters", Static).update(state)

    def _fits(self, result: AttemptResult) -> bool:
        is_found = self._hits is None or (result.task_id, result.attempt) in self._hits
        chosen = ((name, value) for name, value in self._filters.items() if value)
        return is_found and all(value in _values(result, name) for name, value in chosen)

    def _row(self, result: AttemptResult, repeated: bool) -> list[Text]:
        verdict, last = result.targeting.verdict, views.finding_text(findings_of(result)[0])
        if (hit := (self._hits or {}).get((result.task_id, result.attempt))) and hit.steps:
            more = f" (and {hit.steps - 1} more)" * (hit.steps > 1)
            last = Text.assemble((f"step {hit.step}{more}: ", views.GREY), style_text(hit.line))
        return [
            style_text(_shortened(result.task_id) + f" #{result.attempt}" * repeated),
            Text(result.outcome + "*" * bool(result.flags), views.OUTCOMES[result.outcome]),
            Text(verdict, views.PURPLE if verdict == "premature" else views.GREY),
            Text(str(result.steps), justify="right"),
            Text("" if result.cost_usd is None else dollars(result.cost_usd), justify="right"),
            last.split()[0][:160],
        ]


class Browser(App[None]):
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
        """Reads the run now, so that a mistake is reported before the screen is taken over."""
        super().__init__()
        self._list, self._opened = AttemptsScreen(run), None
        if task_id:
            self._opened = AttemptScreen(run, run.find(task_id, attempt)[0], attempt, step)
            if (step or 0) > (steps := self._opened.view.result.steps):
                raise InputError(f"--step: this attempt has {pluralize(steps, 'step')}.")

    def on_mount(self) -> None:
        self.push_screen(self._list)
        if self._opened:
            self.push_screen(self._opened)
