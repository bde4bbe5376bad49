"""Printing text that came from tasks, models and repositories, without it acting on a terminal."""

import re
from collections.abc import Iterable
from typing import IO

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

_COLOUR_CODES = re.compile(r"\x1b\[[0-9;]*m")
# Controls other than tab and newline, the overrides of writing direction, and lone surrogates.
_ACTIVE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan"}
PIPED_WIDTH = 200


def inert(text: str) -> str:
    text = text.replace("\r\n", "\n")
    return _ACTIVE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def without_colours(output: str) -> str:
    """For what a program printed. In what a model wrote, the codes are shown as they were typed."""
    return _COLOUR_CODES.sub("", output)


def styled(text: object, style: str = "") -> Text:
    return Text(inert(str(text)), style=style)


def open_console(file: IO[str] | None = None) -> Console:
    console = Console(file=file, markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = PIPED_WIDTH
    return console


def say(console: Console, text: object = "", style: str = "") -> None:
    console.print(styled(text, style), soft_wrap=True)


def say_diff(console: Console, lines: Iterable[str], indent: str = "") -> None:
    for line in lines:
        say(console, indent + line.removesuffix("\r"), _DIFF_STYLES.get(line[:1], ""))


def new_table(*headers: str, numeric: tuple[str, ...] = ()) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for header in headers:
        table.add_column(header, justify="right" if header in numeric else "left", overflow="fold")
    return table
