"""Headings, paragraphs and tables that can be printed, or written as Markdown or in a page."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from rich.console import Console

from swe_eval.report.terminal import inert, new_table, say, say_diff, styled

_STYLES = {"good": "green", "bad": "red", "warning": "yellow", "strong": "bold", "quiet": "dim"}
# An underscore inside a word is no markup, and our names are full of them.
_MARKUP = re.compile(
    r"[\\`*\[\]<>|&~$#@]|(?<![^\W_])(?<!_)_+|_+(?![^\W_])(?!_)|(?<=\w):(?=//)"
    r"|(?<=www)\.|^[-+]"
)


@dataclass(frozen=True)
class StyledText:
    text: str
    tone: str = ""
    link: str | None = None  # followed only in a page
    gap: tuple[float, float, float] | None = None  # drawn only in a page: low, value and high


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Diff:
    title: str
    lines: Sequence[str]


@dataclass(frozen=True)
class Table:
    headers: Sequence[str]
    rows: Sequence[Sequence[StyledText]]
    numeric: tuple[str, ...] = ()


Block = StyledText | Heading | Diff | Table


def table(headers: Sequence[str], rows: Iterable[Iterable[object]], *numeric: str) -> Table:
    cells = [
        [cell if isinstance(cell, StyledText) else StyledText(str(cell)) for cell in row]
        for row in rows
    ]
    return Table(headers, cells, numeric)


def print_blocks(console: Console, blocks: Iterable[Block]) -> None:
    for block in blocks:
        match block:
            case StyledText():
                say(console, block.text, _STYLES.get(block.tone, ""))
            case Heading():
                say(console, f"\n{block.text}", "bold blue")
            case Diff():
                say(console, f"{block.title}:")
                say_diff(console, block.lines, indent="  ")
            case Table():
                printed = new_table(*map(inert, block.headers), numeric=block.numeric)
                for row in block.rows:
                    printed.add_row(*(styled(c.text, _STYLES.get(c.tone, "")) for c in row))
                console.print(printed)


def as_markdown(title: str, blocks: Iterable[Block]) -> str:
    parts = [f"# {_escaped(title)}", *("\n".join(_markdown(block)) for block in blocks)]
    return "\n\n".join(parts) + "\n"


def _markdown(block: Block) -> Iterator[str]:
    match block:
        case StyledText():
            yield f"**{_escaped(block.text)}**" if block.tone == "strong" else _escaped(block.text)
        case Heading():
            yield f"## {_escaped(block.text)}"
        case Diff():
            body = inert("\n".join(block.lines))
            fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", body))])
            yield f"{_escaped(block.title)}:\n\n{fence}diff\n{body}\n{fence}"
        case Table():
            yield _row(map(_escaped, block.headers))
            yield _row("--:" if header in block.numeric else "---" for header in block.headers)
            yield from (_row(_escaped(cell.text) for cell in row) for row in block.rows)


def _row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _escaped(text: str) -> str:
    line = " ".join(inert(text).split())
    return _MARKUP.sub(lambda found: "".join(f"\\{sign}" for sign in found[0]), line)
