"""Finding text in the steps of one attempt, or of many."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from swe_eval.report.story import Step, read_steps
from swe_eval.runs.stored.folder import RunFolder
from swe_eval.runs.stored.records import AttemptResult


class Hit(NamedTuple):
    """An attempt's first match."""

    step: int | None
    line: str
    steps: int  # that match


def matching(steps: Iterable[Step], query: str) -> Iterator[tuple[int, str]]:
    """Each step that has `query` in any case, with the text around it."""
    wanted = query.lower()
    for step in steps:
        for text in step.texts():
            if (place := text.lower().find(wanted)) >= 0:
                start = max(text.rfind("\n", 0, place) + 1, place - 30)
                yield step.number, text[start : place + 200].partition("\n")[0].strip()
                break


def search(run: RunFolder, result: AttemptResult, query: str) -> Hit | None:
    attempt = run.attempt(result.task_id, result.attempt)
    # Most files can be ruled out unparsed, by a word that JSON would have stored as it is.
    word = max(re.findall(r"\w*", query.lower(), re.ASCII), key=len).encode()
    could = (
        attempt.trajectory_path.exists() and word in attempt.trajectory_path.read_bytes().lower()
    )
    if could and (found := list(matching(read_steps(attempt.events()), query))):
        return Hit(*found[0], len(found))
    return Hit(None, "", 0) if query.lower() in result.task_id.lower() else None
