"""A search's hits and counts, as lines in a terminal, as rows and as a document."""

import logging
import re
from collections.abc import Iterator
from typing import IO, Any

from rich.text import Text

from swe_eval.report.document import Block, Document, Heading, Paragraph, make_table
from swe_eval.report.search.passages import SPEAKERS
from swe_eval.report.search.search import (
    OFTEN_UNRECORDED,
    Hit,
    OutcomeCount,
    RunSearch,
    SearchResult,
)
from swe_eval.report.terminal import escape_controls, open_console, print_blocks, style_text
from swe_eval.util.formatting import join_truncated, pluralize
from swe_eval.util.option_names import option

log = logging.getLogger(__name__)

HIT_COLUMNS = (
    "task_id",
    "attempt",
    "step",
    "speaker",
    "sub_agent",
    "outcome",
    "match",
    "line",
    "before",
    "after",
)
COUNT_COLUMNS = ("outcome", "with_hit", "searched", "not_searched", "hits")
MAX_LINE_LENGTH = 300
MAX_CELL_LENGTH = 10_000  # a spreadsheet takes little more
MIN_LINE_LENGTH = 60  # however narrow the terminal is

_OUTCOME_STYLES = {"resolved": "green", "unresolved": "red", "error": "yellow", "ungraded": "dim"}
_SPECIAL_SIGNS = re.compile(r"[][(){}$^*+?]|\\[|<>]")


def quote_line(line: str, start: int, end: int, limit: int) -> tuple[str, str, str]:
    """Give what comes before a match, the match and the rest, in about `limit` characters."""
    before, match, after = line[:start].lstrip(), line[start:end], line[end:].rstrip()
    if len(match) > limit:
        match, after = match[:limit], "…"
    room = limit - len(match)
    kept = max(room // 3, room - len(after))
    if len(before) > kept:
        before = "…" + before[len(before) - kept :]
    rest = max(room - len(before), 0)
    return before, match, after if len(after) <= rest else after[:rest] + "…"


def print_search(file: IO[str], searching: RunSearch) -> None:
    """Print each hit as it is found, and then the counts."""
    console = open_console(file)
    is_terminal = console.is_terminal
    width = max(map(len, searching.task_ids), default=0) + len(" #1")
    has_printed = False
    for hit in searching.hits():
        place = [
            (f"{hit.task_id} #{hit.attempt}".ljust(width) + "  ", "magenta"),
            (f"step {hit.step:<3}  {_name_speaker(hit):<9}  ", ""),
            (f"{hit.outcome:<10}  ", _OUTCOME_STYLES[hit.outcome]),
        ]
        room = console.width - sum(len(text) for text, _ in place) - 2
        limit = max(room, MIN_LINE_LENGTH) if is_terminal else MAX_LINE_LENGTH
        for parts in _lines_of(hit, place, limit, searching.context > 0):
            if is_terminal:
                console.print(Text.assemble(*(style_text(*part) for part in parts)), soft_wrap=True)
            else:  # rich would take minutes over a million lines
                file.write(escape_controls("".join(text for text, _ in parts)) + "\n")
        has_printed = True
    with console.capture() as counts:  # rich would meet a closed pipe with the status of "no hit"
        console.line(1 if has_printed else 0)
        print_blocks(console, list(count_blocks(searching.result([]))))
    file.write(counts.get())


def _lines_of(
    hit: Hit, place: list[tuple[str, str]], limit: int, has_context: bool
) -> list[list[tuple[str, str]]]:
    """Give the lines that show a hit, each as pieces of text with their styles."""
    before, match, after = quote_line(hit.line, hit.start, hit.end, limit)
    quoted = [(before, ""), (match, "bold red"), (after, "")]
    if not has_context:
        return [[*place, *quoted]]
    indent = hit.line[: len(hit.line[: hit.start]) - len(hit.line[: hit.start].lstrip())]
    above, below = (
        [[(f"    {_cut(line, MAX_LINE_LENGTH)}", "dim")] for line in lines]
        for lines in (hit.before, hit.after)
    )
    return [place, *above, [(f"  > {indent[:limit]}", ""), *quoted], *below]


def _cut(line: str, limit: int) -> str:
    return line if len(line) <= limit else line[:limit] + "…"


def _name_speaker(hit: Hit) -> str:
    return f"{hit.speaker} ({hit.sub_agent})" if hit.sub_agent else hit.speaker


def count_blocks(result: SearchResult) -> Iterator[Block]:
    """Say how many attempts have a hit, in all, by outcome and by speaker."""
    yield Paragraph(describe_total(result), "strong")
    headers = ["outcome", "attempts with a hit", "share", "hits", "not searched"]
    rows = [
        [name, f"{c.with_hit:,} of {c.searched:,}", _share(c), f"{c.hits:,}", f"{c.not_searched:,}"]
        for name, c in result.outcomes.items()
        if c.searched or c.not_searched
    ]
    shown = len(headers) if result.not_searched else -1
    if rows:
        yield make_table(headers[:shown], (row[:shown] for row in rows), numeric=headers[1:])
    speakers = [f"{name} {c.with_hit:,}" for name, c in result.speakers.items() if c.with_hit]
    if speakers and len(result.speakers) > 1:
        yield Paragraph(f"Attempts with a hit, by speaker: {', '.join(speakers)}.")
    for caution in list_cautions(result):
        yield Paragraph(caution, "warning")


def log_counts(result: SearchResult) -> None:
    log.info("%s", describe_total(result))
    for caution in list_cautions(result):
        log.warning("%s", caution)


def describe_total(result: SearchResult) -> str:
    total = result.total
    if not total.searched:
        return "No attempt was searched."
    attempts = pluralize(total.searched, "attempt")
    if not total.hits:
        return f"No hit in {attempts}."
    return f"{pluralize(total.hits, 'hit')} in {total.with_hit:,} of {attempts}."


def list_cautions(result: SearchResult) -> Iterator[str]:
    """Say what the counts leave out, and what may have kept the pattern from matching."""
    for has_error, why in ((False, "with no trajectory"), (True, "that cannot be read")):
        names = [
            f"{each.task_id} #{each.attempt}"
            for each in result.not_searched
            if bool(each.error) == has_error
        ]
        if names:
            attempts = pluralize(len(names), "attempt")
            yield f"Not searched: {attempts} {why} ({join_truncated(names, 3)})."
    searched = result.total.searched
    for speaker, count in result.speakers.items():
        is_chosen = len(result.speakers) < len(SPEAKERS)
        if is_chosen and speaker in OFTEN_UNRECORDED and count.on_record < searched:
            lacking = f"{searched - count.on_record:,} of {pluralize(searched, 'attempt')}"
            yield f"The {speaker} is not on record in {lacking}."
    is_regex = not result.fixed_strings and _SPECIAL_SIGNS.search(result.pattern)
    if is_regex and searched and not result.total.hits:
        yield (
            "The pattern was read as one of Python's regular expressions. "
            f"For plain text, add {option('fixed_strings', True)}."
        )


def _share(count: OutcomeCount) -> str:
    return f"{count.with_hit / count.searched:.1%}" if count.searched else ""


def search_document(result: SearchResult) -> Document:
    """Give the counts, and then the hits if they were kept."""
    blocks = list(count_blocks(result))
    if result.hits:
        rows = (
            [hit.task_id, hit.attempt, hit.step, _name_speaker(hit), hit.outcome, _quote(hit)]
            for hit in result.hits
        )
        headers = ["task", "attempt", "step", "speaker", "outcome", "line"]
        blocks += [Heading("Hits"), make_table(headers, rows, numeric=["attempt", "step"])]
    return Document(f"Search for {result.pattern}", blocks)


def _quote(hit: Hit) -> str:
    """Put a hit's line and those around it on one line."""
    line = "".join(quote_line(hit.line, hit.start, hit.end, MAX_LINE_LENGTH))
    above, below = ([_cut(x, MAX_LINE_LENGTH) for x in side] for side in (hit.before, hit.after))
    return " ⏎ ".join([*above, line, *below])


def hit_row(hit: Hit) -> dict[str, Any]:
    values = dict(hit) | {
        "match": _cut(hit.match, MAX_CELL_LENGTH),
        "line": "".join(quote_line(hit.line, hit.start, hit.end, MAX_CELL_LENGTH)),
        "before": _cut(" ⏎ ".join(hit.before), MAX_CELL_LENGTH),
        "after": _cut(" ⏎ ".join(hit.after), MAX_CELL_LENGTH),
    }
    return {column: values[column] for column in HIT_COLUMNS}


def count_rows(result: SearchResult) -> list[dict[str, Any]]:
    return [{"outcome": outcome, **dict(count)} for outcome, count in result.outcomes.items()]
