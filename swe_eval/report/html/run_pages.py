"""Writing a run's overview, its search page and those of its attempts' pages that are outdated."""

import logging
from pathlib import Path

from swe_eval.report.attempt_view import view_result
from swe_eval.report.html.freshness import Inputs, PageRecord, Written
from swe_eval.report.html.overview import render_overview
from swe_eval.report.html.render import render_template
from swe_eval.report.html.search_page import (
    search_piece_path,
    write_search_page,
    write_search_piece,
)
from swe_eval.report.html.site import choose_paths, remove_old_pages, remove_page, write_page
from swe_eval.report.report import Report
from swe_eval.store.records import AttemptResult
from swe_eval.store.run_folder import RunFolder
from swe_eval.util.formatting import pluralize
from swe_eval.util.processes import in_processes
from swe_eval.util.progress import Observer, ProgressCounter

log = logging.getLogger(__name__)

STEPS_WORTH_A_PROCESS = 10_000
STEPS_WORTH_A_MESSAGE = 100_000  # whose pages take some seconds


class RunPages:
    """The pages of a run in one place. Make it before reading the report that they will show.

    `has_other_sources` says that the report draws on more than the run's own files.
    """

    def __init__(self, run: RunFolder, output: Path, *, has_other_sources: bool) -> None:
        self.index, self._folder = choose_paths(output)
        self._run = run
        self._name = run.path.resolve().name
        self._has_other_sources = has_other_sources
        self._inputs = Inputs(run, self.index)
        self._record = PageRecord(self._folder)

    def are_current(self) -> bool:
        """Tell whether `write` would change nothing."""
        return not self._has_other_sources and self._record.is_all_current(self._inputs)

    def write(self, report: Report, workers: int, observer: Observer) -> None:
        """Write the overview first, and then each attempt's page that is not up to date."""
        current, outdated = {}, []
        for result in report.attempts:
            page = _page_of(result)
            if written := self._record.find_current(page, self._inputs_of(result)):
                current[page] = written
            else:
                outdated.append(result)
        # Before the overview, which must not lead to an outdated page even if this is killed.
        for result in outdated:
            remove_page(self._folder / _page_of(result))
        remove_old_pages(self._folder, kept=current)
        search_page = write_search_page(report, self._name, self.index, self._folder)
        write_page(self.index, render_overview(report, self._name, self._folder.name))
        overview = self._record.describe(
            self._inputs.of_run, f"../{self.index.name}", search_page.name
        )

        steps = sum(result.steps for result in outdated)
        if steps >= STEPS_WORTH_A_MESSAGE:
            attempts = pluralize(len(outdated), "attempt")
            log.info("%s can be opened. The pages of %s follow.", self.index, attempts)
        counter = ProgressCounter(observer, len(outdated))
        workers = min(workers, steps // STEPS_WORTH_A_PROCESS)
        with in_processes(self._write_attempt, outdated, workers) as pages:
            for result, written in zip(outdated, pages, strict=True):
                current[_page_of(result)] = written
                # With no news, so that a log gets a line now and then, and not one for each page.
                counter.advance("")
        self._record.save(None if self._has_other_sources else overview, current)

    def _write_attempt(self, result: AttemptResult) -> Written:
        view = view_result(self._run, self._run.task(result.task_id), result)
        page = render_template("attempt.html", view=view, index=self.index.name, name=self._name)
        path = write_page(self._folder / _page_of(result), page)
        write_search_piece(view, path)
        files = (f"{result.task_id}/{each.name}" for each in (path, search_piece_path(path)))
        return self._record.describe(self._inputs_of(result), *files)

    def _inputs_of(self, result: AttemptResult) -> str:
        return self._inputs.of_attempt(result.task_id, result.attempt)


def _page_of(result: AttemptResult) -> str:
    return f"{result.task_id}/{result.attempt}.html"
