"""Drawing a document as Markdown, in which any text reads as it was typed."""

import html
import re
from collections.abc import Iterable, Iterator
from typing import assert_never

from swe_eval.report.document import (
    Block,
    CostChart,
    Diff,
    Document,
    Facts,
    Folded,
    Grid,
    Heading,
    Links,
    Notes,
    Paragraph,
    RateChart,
    Table,
    make_table,
)
from swe_eval.report.terminal import escape_controls

_MARKUP = re.compile(
    r"""
      [\\`*\[\]<>|&~$#@]
    # An underscore inside a word is no markup, and our names are full of them.
    | (?<![^\W_])(?<!_)_+
    | _+(?![^\W_])(?!_)
    # What GitHub would make a link.
    | (?<=\w):(?=//)
    | (?<=www)\.
    # What would begin a list.
    | ^[-+]
    """,
    re.VERBOSE,
)


def render_markdown(document: Document) -> str:
    parts = [f"# {_escape(document.title)}", *map(_render_block, document.blocks)]
    return "\n\n".join(filter(None, parts)) + "\n"


def _render_block(block: Block) -> str:
    match block:
        case Heading():
            return f"## {_escape(block.text)}"
        case Paragraph():
            return f"**{_escape(block.text)}**" if block.tone == "strong" else _escape(block.text)
        case Notes():
            items = "\n".join(f"- {_escape(line)}" for line in block.lines)
            return f"**{_escape(block.title)}**\n\n{items}"
        case Facts():
            return _render_table(make_table(["", block.subject], block.lines))
        case Diff():
            body = escape_controls("\n".join(block.lines))
            fence = "```"
            while fence in body:
                fence += "`"
            return f"{_escape(block.title)}:\n\n{fence}diff\n{body}\n{fence}"
        case Table():
            return _render_table(block)
        case Folded():
            # A summary is HTML, in which a backslash escapes nothing.
            title = html.escape(" ".join(escape_controls(block.title).split()))
            body = "\n\n".join(filter(None, map(_render_block, block.blocks)))
            return f"<details>\n<summary>{title}</summary>\n\n{body}\n\n</details>"
        case Grid():
            return "\n\n".join(map(_render_block, _unpack_grid(block)))
        case RateChart() | CostChart() | Links():
            return ""
    assert_never(block)


def _unpack_grid(grid: Grid) -> Iterator[Block]:
    yield Paragraph("; ".join(f"{sign.text}: {meaning}" for sign, meaning in grid.legend))
    for group in grid.groups:
        title = f"{group.title} ({len(group.table.rows):,})"
        if group.note:
            title += f": {group.note}"
        if group.is_open:
            yield from (Paragraph(title, "strong"), group.table)
        else:
            yield Folded(title, [group.table])


def _render_table(table: Table) -> str:
    rows: list[Iterable[str]] = [
        map(_escape, table.headers),
        ["--:" if header in table.numeric else "---" for header in table.headers],
        *([_escape(cell.text) for cell in row] for row in table.rows),
    ]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _escape(text: str) -> str:
    """Put text on one line, with a backslash before each sign that would be read as markup."""
    line = " ".join(escape_controls(text).split())
    return _MARKUP.sub(lambda found: "".join(f"\\{sign}" for sign in found[0]), line)
