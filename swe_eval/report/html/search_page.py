"""The page that searches a run's steps, and the pieces of text that it loads.

Each attempt has one piece, beside its page. A piece depends on the trajectory alone: outcomes are
in the search page. It is a script, since that is all that a page on disk may load.
"""

import base64
import zlib
from collections.abc import Iterable
from pathlib import Path

import orjson

from swe_eval.report.attempt_view import AttemptView
from swe_eval.report.html.render import render_template
from swe_eval.report.report import Report, has_no_trajectory
from swe_eval.report.search.passages import SPEAKER_MEANINGS, read_passages
from swe_eval.report.search.search import OFTEN_UNRECORDED, OUTCOMES
from swe_eval.util.atomic_write import write_atomically

_COMPRESSION_LEVEL = 1  # level 4 takes half as long again, to save a seventh of the size


def search_page_name(task_ids: Iterable[str]) -> str:
    """Name the search page, which is among the tasks' folders. No task's id has a `+`."""
    is_taken = any(task_id.lower() == "search.html" for task_id in task_ids)
    return "search+.html" if is_taken else "search.html"


def search_piece_path(attempt_page: Path) -> Path:
    return attempt_page.with_suffix(".search.js")


def write_search_piece(view: AttemptView, attempt_page: Path) -> None:
    """Write what was said in an attempt, compressed, for the search page to load."""
    passages = orjson.dumps([tuple(passage) for passage in read_passages(view.events)])
    packed = base64.b64encode(zlib.compress(passages, _COMPRESSION_LEVEL))
    write_atomically(search_piece_path(attempt_page), b'addPiece("%s");\n' % packed)


def write_search_page(report: Report, name: str, index: Path, pages: Path) -> Path:
    """Write the search page of the run called `name`, whose overview is `index`."""
    attempts = [
        (result.task_id, result.attempt, result.outcome, not has_no_trajectory(result))
        for result in report.attempts
    ]
    present = {result.outcome for result in report.attempts}
    page = render_template(
        "search.html",
        name=name,
        index=index.name,
        speakers=SPEAKER_MEANINGS,
        outcomes=[outcome for outcome in OUTCOMES if outcome in present],
        data={"attempts": attempts, "outcomes": OUTCOMES, "oftenUnrecorded": OFTEN_UNRECORDED},
    )
    path = pages / search_page_name(result.task_id for result in report.attempts)
    write_atomically(path, page.encode())
    return path
