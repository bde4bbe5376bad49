"""The section "Which tasks can be won?" of a run's report, and of a comparison."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from swe_eval.report.document import (
    Block,
    Cell,
    Grid,
    GridGroup,
    Heading,
    Paragraph,
    Table,
    Tone,
    make_table,
    with_lines,
)
from swe_eval.report.grid.grid import CellState, GridCell, GridTask, SolvedBy, TaskGrid
from swe_eval.report.grid.sentences import (
    count_warnings,
    describe_failures,
    describe_groups,
    describe_rules,
    explain_failures,
)
from swe_eval.report.report import Report
from swe_eval.report.soundness import UNSOUND

GRID_HEADING = "Which tasks can be won?"
NOT_MEASURED = (
    "Not measured: it takes other runs of the same tasks, or files of their outcomes. Name them "
    "with 'swe-eval report RUN --with OTHER'. 'swe-eval analyze RUN --with OTHER' remembers them."
)
# A group with more rows starts folded. The one that can be won is what the reader came for.
MAX_OPEN_ROWS = 8
MAX_OPEN_ROWS_TO_WIN = 300

_TO_WIN = "Solved by some: can be won"
_HARDER = "Solved by some: harder to win"
_NO_PROOF = "A task that none solves may only be hard."


class _Sign(NamedTuple):
    text: str
    tone: Tone
    meaning: str


_SIGNS: dict[CellState, _Sign] = {
    "solved": _Sign("✓", "good", "solved"),
    "failed": _Sign("✗", "bad", "failed"),
    "error": _Sign("error", "warning", "ended in error"),
    "no_verdict": _Sign("?", "warning", "no verdict"),
    "not_attempted": _Sign("·", "quiet", "no attempt on record"),
    "changed": _Sign("changed", "warning", "had another version of the task"),
}
# Of a remembered run, which most likely never tried the task. Only its verdicts were kept.
_NOT_REMEMBERED = _Sign("·", "quiet", "no verdict on record")

# Gives the address that a cell leads to, from its row and the number of its column.
_FindLink = Callable[[GridTask, int], str | None]


def run_grid_blocks(
    report: Report, links: Mapping[tuple[str, int], str] | None = None
) -> list[Block]:
    """Say which of a run's failures can be won, under a heading, or that it was not measured.

    Without `links` this is the short form, which names no task, run or path. With them, even if
    there are none, it has the whole grid. They lead from a task's id and an attempt's number to
    that attempt's page.
    """
    grid = report.grid
    if not grid:
        return [Heading(GRID_HEADING), Paragraph(NOT_MEASURED, "quiet")]
    blocks: list[Block] = [
        Heading(GRID_HEADING),
        Paragraph(describe_failures(grid, 0, "this run"), "strong"),
        *_paragraph(explain_failures(grid)),
        Paragraph(describe_groups(grid)),
        *_paragraph(describe_rules(grid), "quiet"),
    ]
    if links is None:
        return blocks + _paragraph(count_warnings(grid), "warning")

    def find_link(task: GridTask, column: int) -> str | None:
        attempt = task.cells[0].attempt
        return links.get((task.task_id, attempt)) if attempt and column == 0 else None

    names = ["this run", *(run.name for run in grid.runs[1:])]
    blocks += [Paragraph(warning, "warning") for warning in grid.warnings]
    return [*blocks, _draw(grid, names, _groups_for_one_run(grid, report), find_link)]


def comparison_grid_blocks(
    grid: TaskGrid | None, links: Mapping[tuple[str, int], str] | None = None
) -> list[Block]:
    """Say which failures each of the compared runs can win, under a heading.

    Without `links` this gives counts alone, and names no task. With them, even if there are none,
    it has the whole grid. They lead from a task's id and a run's column to a page of two attempts.
    """
    if not grid or grid.solved_by["not_compared"] == len(grid.tasks):
        return []  # the comparison says that the runs share no task
    if len(grid.runs) == 2:
        meaning = "A failure can be won if the other run solves the task."
    else:
        meaning = (
            "A failure can be won if most other runs solve the task, and is harder if fewer do."
        )
    rules = describe_rules(grid)
    if any(map(_has_unequal_attempts, grid.tasks)):
        rules += " Every attempt counts here, even one that the rates above leave out."
    blocks: list[Block] = [
        Heading(GRID_HEADING),
        Paragraph(describe_failures(grid, 0, grid.runs[0].name), "strong"),
        Paragraph(describe_groups(grid)),
        _runs_table(grid),
        Paragraph(f"{meaning} {_NO_PROOF} {rules}".strip(), "quiet"),
    ]
    if links is None:
        return blocks

    def find_link(task: GridTask, column: int) -> str | None:
        return links.get((task.task_id, column)) if task.cells[column].attempt else None

    if links:
        hint = (
            "An underlined cell shows that attempt side by side with one that went the other way."
        )
        blocks.append(Paragraph(hint, "quiet"))
    names = [run.name for run in grid.runs]
    return [*blocks, _draw(grid, names, _groups_for_comparison(grid), find_link)]


def _has_unequal_attempts(task: GridTask) -> bool:
    return len({cell.graded + cell.ungraded for cell in task.cells} - {0}) > 1


def _runs_table(grid: TaskGrid) -> Table:
    """Give each run's failures by how many others solve them, and then its other tasks."""
    runs = grid.runs
    columns = {
        "failed": [run.states["failed"] for run in runs],
        "can be won": [run.failures["most"] for run in runs],
        "harder": [run.failures["few"] for run in runs],
        "solved by none": [run.failures["none"] for run in runs],
        "not compared": [run.failures["not_compared"] for run in runs],
        "solved": [run.states["solved"] for run in runs],
        "by it alone": [run.solved_alone for run in runs],
        "error or no verdict": [run.states["error"] + run.states["no_verdict"] for run in runs],
        "not attempted": [run.states["not_attempted"] for run in runs],
    }
    for header in ("harder", "not compared", "error or no verdict", "not attempted"):
        if not any(columns[header]):
            del columns[header]
    rows = (
        [run.name, *(f"{counts[number]:,}" for counts in columns.values())]
        for number, run in enumerate(runs)
    )
    table = with_lines(make_table(["run", *columns], rows, numeric=columns))
    return replace(table, stacked_under=1)


class _TaskGroup(NamedTuple):
    title: str
    note: str
    tasks: list[GridTask]  # in the order of their rows
    max_open_rows: int = MAX_OPEN_ROWS
    remark_header: str = ""
    remarks: Mapping[str, str] = {}  # by task. Without one, a row says only if it is suspect


def _groups_for_one_run(grid: TaskGrid, report: Report) -> Iterator[_TaskGroup]:
    some = _tasks_solved_by(grid, "some")
    failed = [task for task in some if task.cells[0].state == "failed"]
    most = [task for task in failed if task.others_solving == "most"]
    few = [task for task in failed if task.others_solving == "few"]
    rest = [task for task in some if task.cells[0].state != "failed"]
    why = _diagnose(failed, report)
    others = "the other run" if len(grid.runs) == 2 else "most others"
    header = "how this run failed"
    yield _TaskGroup(
        _TO_WIN, f"failed here, solved by {others}", most, MAX_OPEN_ROWS_TO_WIN, header, why
    )
    yield _TaskGroup(_HARDER, "failed here, solved by fewer", few, MAX_OPEN_ROWS, header, why)
    yield _TaskGroup("Solved by some: the rest", "not failed here", rest)
    yield from _remaining_groups(grid)


def _diagnose(failed: Iterable[GridTask], report: Report) -> dict[str, str]:
    """Give the category of each of these failures of the run, and its kind."""
    results = {(result.task_id, result.attempt): result for result in report.attempts}
    causes = {}
    for task in failed:
        result = results[task.task_id, task.cells[0].attempt or 1]
        if failure := result.failure:
            cause = ", ".join(filter(None, (failure.category, failure.kind))).replace("_", " ")
            if result.corrected_category and result.corrected_category != failure.category:
                cause = f"{result.corrected_category.replace('_', ' ')}, as an analyst corrected it"
            causes[task.task_id] = ". ".join(filter(None, (cause, _note_on(task))))
    return causes


def _groups_for_comparison(grid: TaskGrid) -> Iterator[_TaskGroup]:
    some = _tasks_solved_by(grid, "some")
    most = [task for task in some if task.others_solving == "most"]
    few = [task for task in some if task.others_solving == "few"]
    others = "the other" if len(grid.runs) == 2 else "most others"
    yield _TaskGroup(_TO_WIN, f"failed by a run, solved by {others}", most, MAX_OPEN_ROWS_TO_WIN)
    yield _TaskGroup(_HARDER, "solved by fewer", few)
    yield from _remaining_groups(grid)


def _remaining_groups(grid: TaskGrid) -> Iterator[_TaskGroup]:
    yield _TaskGroup("Solved by none", "perhaps only hard", _tasks_solved_by(grid, "none"))
    yield _TaskGroup("Solved by all", "", _tasks_solved_by(grid, "all"))
    too_few = "with a verdict in fewer than two runs, or changed"
    yield _TaskGroup("Not compared", too_few, _tasks_solved_by(grid, "not_compared"))
    suspects = [task for task in grid.tasks if task.is_suspect]
    yield _TaskGroup(
        "Suspect",
        "by the audit; each is also in a group above",
        sorted(suspects, key=lambda task: UNSOUND.index(task.verdict)),
        remark_header="why it is suspect",
        remarks={task.task_id: f"{task.verdict.capitalize()}: {task.reason}" for task in suspects},
    )


def _tasks_solved_by(grid: TaskGrid, group: SolvedBy) -> list[GridTask]:
    """List a group's tasks, the most often solved first, with rows of one pattern together."""

    def order(task: GridTask) -> tuple[int, int, list[bool]]:
        pattern = [cell.state != "failed" for cell in task.cells]
        return -task.solving_runs, pattern.count(False), pattern

    return sorted((task for task in grid.tasks if task.solved_by == group), key=order)


def _draw(
    grid: TaskGrid, names: Sequence[str], groups: Iterable[_TaskGroup], find_link: _FindLink
) -> Grid:
    signs = {_sign_of(cell) for task in grid.tasks for cell in task.cells}
    # Where two look alike the later one stands, as its meaning is true of both.
    shown = {sign.text: sign for sign in (*_SIGNS.values(), _NOT_REMEMBERED) if sign in signs}
    legend = [(Cell(sign.text, sign.tone), sign.meaning) for sign in shown.values()]
    repeated = [cell for task in grid.tasks for cell in task.cells if _has_repeats(cell)]
    if repeated:
        legend.append((Cell("✓ 2 of 3", "good"), "attempts resolved, of those with a verdict"))
    if any(cell.ungraded for cell in repeated):
        legend.append((Cell("*"), "further attempts ended in error, or have no verdict"))
    drawn = [_draw_group(group, names, find_link) for group in groups if group.tasks]
    return Grid(drawn, len(names), legend)


def _draw_group(group: _TaskGroup, names: Sequence[str], find_link: _FindLink) -> GridGroup:
    rows = []
    for task in group.tasks:
        cells = [_draw_cell(cell, find_link(task, n)) for n, cell in enumerate(task.cells)]
        link = next((cell.link for cell in cells if cell.link), None)
        remark = group.remarks.get(task.task_id) or _note_on(task)
        rows.append([Cell(task.task_id, link=link), *cells, Cell(remark)])
    table = Table(["task", *names, group.remark_header], rows)
    return GridGroup(group.title, group.note, table, len(rows) <= group.max_open_rows)


def _note_on(task: GridTask) -> str:
    notes = ["Changed between the runs."] if task.changed else []
    if task.is_suspect:
        notes.append(f"Suspect: {task.verdict}.")
    return " ".join(notes)


def _draw_cell(cell: GridCell, link: str | None) -> Cell:
    text, tone, _ = _sign_of(cell)
    if _has_repeats(cell):
        text += f" {cell.resolved} of {cell.graded}"
        if cell.ungraded:
            text += "*"
    return Cell(text, tone, link)


def _sign_of(cell: GridCell) -> _Sign:
    is_unrecorded = cell.state == "no_verdict" and not cell.ungraded
    return _NOT_REMEMBERED if is_unrecorded else _SIGNS[cell.state]


def _has_repeats(cell: GridCell) -> bool:
    return cell.has_verdict and cell.graded + cell.ungraded > 1


def _paragraph(text: str, tone: Tone = "plain") -> list[Block]:
    return [Paragraph(text, tone)] if text else []
