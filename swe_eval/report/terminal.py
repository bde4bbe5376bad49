"""Printing documents and lines of text in a terminal.

The text comes from tasks, models and repositories, so none of it may act on the terminal.
"""

import re
import textwrap
from collections.abc import Iterable, Sequence
from typing import IO, assert_never

import rich.box
import rich.table
from rich.console import Console
from rich.text import Text

from swe_eval.report.document import (
    Block,
    CostChart,
    Diff,
    Facts,
    Folded,
    Grid,
    Heading,
    Links,
    Notes,
    Paragraph,
    RateChart,
    Table,
    Tone,
)

PIPED_WIDTH = 200
LABEL_WIDTH = 11
TONE_STYLES: dict[Tone, str] = {
    "plain": "",
    "good": "green",
    "bad": "red",
    "warning": "yellow",
    "notable": "bold magenta",
    "strong": "bold",
    "quiet": "dim",
}

_DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan"}
_COLOUR_CODES = re.compile(r"\x1b\[[0-9;]*m")
# Controls other than tab and newline, the overrides of writing direction, and lone surrogates.
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def escape_controls(text: str) -> str:
    r"""Spell out each character that could act on a terminal or reorder text, as in \x1b."""
    text = text.replace("\r\n", "\n")
    return _CONTROLS.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def strip_colours(output: str) -> str:
    """Remove the colour codes from what a program printed.

    In what a model wrote, the codes are shown as they were typed.
    """
    return _COLOUR_CODES.sub("", output) if "\x1b" in output else output


def style_text(text: object, style: str = "") -> Text:
    """Wrap text for rich, with its controls escaped."""
    return Text(escape_controls(str(text)), style=style)


def open_console(file: IO[str] | None = None) -> Console:
    """Open a console, by default on stdout, that reads nothing as markup."""
    console = Console(file=file, markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = PIPED_WIDTH
    return console


def say(console: Console, text: object = "", style: str = "") -> None:
    """Print a line, and leave it to the terminal to wrap."""
    console.print(style_text(text, style), soft_wrap=True)


def say_diff(console: Console, lines: Iterable[str], indent: str = "") -> None:
    """Print the lines of a diff, each in its colour."""
    for line in lines:
        say(console, indent + line.removesuffix("\r"), _DIFF_STYLES.get(line[:1], ""))


def print_blocks(console: Console, blocks: Iterable[Block]) -> None:
    """Print the blocks of a document."""
    for position, block in enumerate(blocks):
        match block:
            case Heading():
                say(console, f"\n{block.text}", "bold blue")
            case Paragraph():
                say(console, block.text, TONE_STYLES[block.tone])
            case Notes():
                say(console, f"\n{block.title}", "bold")
                for line in block.lines:
                    say(console, f"  {line}")
            case Facts():
                if position > 0:
                    say(console)
                _print_facts(console, block)
            case Diff():
                say(console, f"{block.title}:")
                say_diff(console, block.lines, indent="  ")
            case Table():
                _print_table(console, block)
            case Folded():
                if block.in_terminal:
                    say(console, block.in_terminal)
            case RateChart() | CostChart() | Grid() | Links():
                pass
            case _:
                assert_never(block)


def _print_facts(console: Console, facts: Facts) -> None:
    for label, text in facts.lines:
        line = style_text(label.ljust(LABEL_WIDTH), "bold") + style_text(text, "not bold")
        console.print(line, soft_wrap=True)


def _print_table(console: Console, table: Table) -> None:
    """Print a table. One that has `as_lines` never breaks a cell, or a word of a header."""
    if not table.as_lines:
        console.print(_draw_table(table, table.headers))
        return
    unlimited = console.options.update_width(PIPED_WIDTH)
    for headers in (table.headers, _wrap_headers(table)):
        drawn = _draw_table(table, headers)
        if console.measure(drawn, options=unlimited).maximum <= console.width:
            console.print(drawn)
            return
    for line in table.as_lines:
        say(console, line)


def _wrap_headers(table: Table) -> list[str]:
    """Wrap each header at its spaces, to the width of the cells below it."""
    wrapped = []
    for column, header in enumerate(table.headers):
        texts = [*header.split(), *(row[column].text for row in table.rows)]
        width = max([1, *map(len, texts)])
        wrapped.append(textwrap.fill(header, width, break_on_hyphens=False))
    return wrapped


def _draw_table(table: Table, headers: Sequence[str]) -> rich.table.Table:
    drawn = rich.table.Table(
        box=rich.box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True
    )
    for header, shown in zip(table.headers, headers, strict=True):
        is_numeric = header in table.numeric
        drawn.add_column(
            escape_controls(shown), justify="right" if is_numeric else "left", overflow="fold"
        )
    for row in table.rows:
        drawn.add_row(*(style_text(cell.text, TONE_STYLES[cell.tone]) for cell in row))
    return drawn
