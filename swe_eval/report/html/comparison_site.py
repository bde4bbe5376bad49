"""A comparison's pages: the comparison itself, each run's summary, and attempts side by side."""

import shlex
from collections.abc import Iterator, Sequence
from itertools import cycle
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from swe_eval.report.attempt_view import AttemptView, read_attempt_view
from swe_eval.report.compare.blocks import PageLinks
from swe_eval.report.compare.compare import Comparison
from swe_eval.report.compare.compared_run import ComparedRun
from swe_eval.report.compare.documents import comparison_document
from swe_eval.report.compare.inputs import Lineup
from swe_eval.report.compare.leaderboard import Leaderboard, leaderboard_document
from swe_eval.report.grid.grid import GridTask
from swe_eval.report.grid.reading import grid_of_run
from swe_eval.report.html.overview import InComparison
from swe_eval.report.html.render import render_html, render_template
from swe_eval.report.html.site import choose_paths, remove_old_pages, render_summary, write_page
from swe_eval.report.report import read_report
from swe_eval.util.progress import Observer, ProgressCounter

# Each task that runs disagree on gets one page. Its further failures get theirs up to this total.
MAX_PAIR_PAGES = 200


class _PairPage(NamedTuple):
    task_id: str
    file_name: str
    attempts: dict[int, int]  # the number of each of the two, by its run's place in the lineup


def write_comparison_pages(
    result: Comparison | Leaderboard, lineup: Lineup, output: Path, observer: Observer
) -> Path:
    """Write a comparison of the runs in `lineup`, and the pages that it leads to."""
    index, pages = choose_paths(output)
    remove_old_pages(pages, ())
    if isinstance(result, Comparison):
        pairs = list(_pair_flips(result))
    else:
        pairs = _pair_failures(result.grid.tasks if result.grid else [])
    links = PageLinks(
        summaries=_write_summaries(lineup, index, pages),
        pairs=_write_pairs(pairs, lineup, index, pages, observer),
    )
    if isinstance(result, Comparison):
        return write_page(index, render_html(comparison_document(result, links=links)))
    return write_page(index, render_html(leaderboard_document(result, links=links)))


def _pair_flips(comparison: Comparison) -> Iterator[_PairPage]:
    for flip in comparison.flipped:
        if flip.attempt_a and flip.attempt_b:  # a file of outcomes has no attempt to show
            yield _PairPage(flip.task_id, "pair.html", {0: flip.attempt_a, 1: flip.attempt_b})


def _pair_failures(tasks: Sequence[GridTask]) -> list[_PairPage]:
    """Put each failure beside a success at its task. The runs that solved it take turns."""
    firsts: list[_PairPage] = []
    further: list[_PairPage] = []
    for task in (each for each in tasks if each.solved_by == "some"):
        shown = {column: cell.attempt for column, cell in enumerate(task.cells) if cell.attempt}
        failed = [column for column in shown if task.cells[column].state == "failed"]
        solved = [column for column in shown if task.cells[column].state == "solved"]
        pairs = [
            _PairPage(task.task_id, f"pair-{one + 1}.html", {one: shown[one], other: shown[other]})
            for one, other in zip(failed, cycle(solved))
        ]
        firsts += pairs[:1]
        further += pairs[1:]
    return firsts + further[: max(MAX_PAIR_PAGES - len(firsts), 0)]


def _write_pairs(
    pairs: Sequence[_PairPage], lineup: Lineup, index: Path, pages: Path, observer: Observer
) -> dict[tuple[str, int], str]:
    """Write the pages of two attempts, and give the links by a task's id and a run's place."""
    if not pairs:
        return {}
    runs = list(lineup.runs.items())
    counter = ProgressCounter(observer, len(pairs))
    links: dict[tuple[str, int], str] = {}
    for pair in pairs:
        columns = []
        for side, (place, number) in zip("AB", pair.attempts.items(), strict=True):
            name, run = runs[place]
            assert run.folder
            view = read_attempt_view(run.folder, run.tasks[pair.task_id], number)
            columns.append((side, name, view))
        page = render_template(
            "pair.html",
            columns=columns,
            first_difference=_first_differing_step(columns[0][2], columns[1][2]),
            index=index.name,
        )
        path = write_page(pages / pair.task_id / pair.file_name, page)
        for place in pair.attempts:
            links.setdefault((pair.task_id, place), _link(index, path))
        counter.advance("")
    return links


def _first_differing_step(a: AttemptView, b: AttemptView) -> int | None:
    for step_a, step_b in zip(a.steps[1:], b.steps[1:], strict=False):
        if [call.text for call in step_a.calls] != [call.text for call in step_b.calls]:
            return step_a.number
    return None


def _write_summaries(lineup: Lineup, index: Path, pages: Path) -> dict[str, str]:
    """Write the summary of each run that is a folder, and give the links by the runs' names."""
    links = {}
    for number, (name, run) in enumerate(lineup.runs.items(), start=1):
        if not run.folder:
            continue
        report = read_report(run.folder.path)
        if peers := _find_peers(run, lineup):
            report = report.model_copy(update={"grid": grid_of_run(run, peers)})
        page = render_summary(
            report, name, InComparison(index.name, _report_command(run.folder.path))
        )
        links[name] = _link(index, write_page(pages / f"run-{number}.html", page))
    return links


def _find_peers(run: ComparedRun, lineup: Lineup) -> dict[Path, ComparedRun]:
    """Give the other compared runs that can show which of a run's tasks can be won."""
    return {
        Path(other.name): other
        for other in lineup.runs.values()
        if other.name != run.name and other.outcomes.keys() & run.outcomes.keys()
    }


def _report_command(run: Path) -> str:
    argument = f"./{run}" if str(run).startswith("-") else str(run)
    return shlex.join(["swe-eval", "report", argument, "--format", "html"])


def _link(index: Path, page: Path) -> str:
    return quote(page.relative_to(index.parent).as_posix())
