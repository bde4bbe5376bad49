"""Where pages go, writing those that stand alone, and removing old ones."""

import re
from collections.abc import Container
from contextlib import suppress
from pathlib import Path

from swe_eval.errors import InputError
from swe_eval.models.profiles import REPLAY
from swe_eval.patch.paths import storable
from swe_eval.report.diagnosis_lines import note_lines
from swe_eval.report.document import Document
from swe_eval.report.html.overview import InComparison, render_charts
from swe_eval.report.html.render import render_html
from swe_eval.report.html.search_page import search_piece_path
from swe_eval.report.memorization.documents import probe_blocks
from swe_eval.report.memorization.evidence import Memorization, ProbeReport
from swe_eval.report.report import Report
from swe_eval.report.scoring import describe_models
from swe_eval.report.summary import shareable_lines
from swe_eval.util.atomic_write import write_atomically
from swe_eval.util.formatting import pluralize
from swe_eval.util.option_names import option

_OUR_TITLE = b"swe-eval</title>"
_TASK_PAGE = re.compile(r"(\d+|pair(-\d+)?)\.html")  # of an attempt, or of two side by side
_RUN_PAGE = re.compile(r"run-\d+\.html")
# The folders in a model's name that is the path of a checkpoint, as in openai//home/al/ckpt-12.
_CHECKPOINT_FOLDERS = re.compile(r"(?:(?<=/)/|(?<![\w@/.-])[/~.]|\w:\\)[^,]*[/\\](?=[^/\\])")


def write_summary_page(report: Report, output: Path) -> Path:
    """Write one page of a run's figures, which names no task, path or hint."""
    index, _ = choose_paths(output, "summary.html")
    return write_page(index, render_summary(report, "Summary"))


def render_summary(report: Report, title: str, in_comparison: InComparison | None = None) -> str:
    """Draw the page that `write_summary_page` writes."""
    model = describe_models(report.run, report.attempts)
    return render_charts(
        _withhold_questions(report),
        name=title,
        model="a recording" if REPLAY in model else _CHECKPOINT_FOLDERS.sub("", model),
        notes=[*shareable_lines(report), *note_lines(report.summary)],
        memorization=_withhold_warnings(report.memorization) if report.memorization else None,
        pages_folder=None,
        in_comparison=in_comparison,
    )


def _withhold_questions(report: Report) -> Report:
    """Take the user's own questions out of the behaviours, since they may quote code or paths."""
    compared = report.summary.behaviours
    ranked = [each for each in compared.ranked if not each.question]
    behaviours = compared.model_copy(update={"ranked": ranked})
    summary = report.summary.model_copy(update={"behaviours": behaviours})
    return report.model_copy(update={"summary": summary})


def write_probe_page(report: ProbeReport, output: Path, summary_only: bool) -> Path:
    """Write the page of a folder of probes. With `summary_only`, it names no task or path."""
    if not summary_only:
        return write_document_page(Document("Probes", list(probe_blocks(report))), output)
    model = _CHECKPOINT_FOLDERS.sub("", report.run.model)
    stopped = "Not every question was asked." if report.summary.stopped else None
    replaced = {
        "run": report.run.model_copy(update={"model": model}),
        "summary": report.summary.model_copy(update={"stopped": stopped}),
        "memorization": _withhold_warnings(report.memorization),
    }
    shareable = report.model_copy(update=replaced)
    document = Document("Probes", list(probe_blocks(shareable, max_tasks=0)))
    return write_document_page(document, output, "summary.html")


def _withhold_warnings(memorization: Memorization) -> Memorization:
    """Replace the warnings with their count, since they may name tasks, paths and hints."""
    if not memorization.warnings:
        return memorization
    count = pluralize(len(memorization.warnings), "warning")
    warning = f"The full report has {count} on these figures."
    return memorization.model_copy(update={"warnings": [warning]})


def write_document_page(document: Document, output: Path, file_name: str = "index.html") -> Path:
    """Write a document to `output`, or to `file_name` in it if it is a folder."""
    index, _ = choose_paths(output, file_name)
    return write_page(index, render_html(document))


def choose_paths(output: Path, file_name: str = "index.html") -> tuple[Path, Path]:
    """Give the path of the first page, and the folder of the others."""
    if output.suffix.lower() in (".html", ".htm"):
        if (name := storable(output.name)) != output.name:
            raise InputError(f"{option('output', name)}: no page can link to it. Use a UTF-8 name.")
        return output, output.with_name(f"{output.stem}_files")
    index = output / file_name
    if index.exists() and _OUR_TITLE not in index.read_bytes():
        raise InputError(
            f"{index}: is not swe-eval's, and is left as it is. "
            f"Name another with {option('output')}."
        )
    return index, output / "pages"


def remove_old_pages(pages: Path, kept: Container[str]) -> None:
    """Delete the pages that an earlier report left here, which would be sent on with this one.

    `kept` has paths from `pages`, such as task/1.html.
    """
    for page in list(pages.glob("run-*.html")):  # a comparison's summaries
        if _RUN_PAGE.fullmatch(page.name) and _OUR_TITLE in page.read_bytes():
            page.unlink()
    for page in list(pages.glob("*/*.html")):
        is_old = _TASK_PAGE.fullmatch(page.name) and f"{page.parent.name}/{page.name}" not in kept
        if is_old and _OUR_TITLE in page.read_bytes():
            remove_page(page)
            if not any(page.parent.iterdir()):
                page.parent.rmdir()


def remove_page(page: Path) -> None:
    """Delete a task's page and the text beside it, if they are there."""
    for path in (search_piece_path(page), page):
        with suppress(FileNotFoundError, NotADirectoryError):
            path.unlink()


def write_page(path: Path, page: str) -> Path:
    write_atomically(path, page.encode())
    return path
