"""What a report says, whatever the medium: a title, and blocks such as paragraphs and tables.

Reports build a `Document`, and know nothing of how it is drawn. terminal.py, markdown.py and
html/render.py each draw every kind of block, and make its text harmless in their medium.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from swe_eval.analysis.statistics import Difference, Rate

Tone = Literal["plain", "good", "bad", "warning", "notable", "strong", "quiet"]

MAX_CELL_LENGTH = 400


@dataclass(frozen=True)
class Heading:
    """The start of a section."""

    text: str


@dataclass(frozen=True)
class Paragraph:
    """Running text. Its tone gives it a colour or a weight."""

    text: str
    tone: Tone = "plain"


@dataclass(frozen=True)
class Notes:
    """Short remarks on one subject, each on a line of its own."""

    title: str
    lines: Sequence[str]


class LabelledText(NamedTuple):
    label: str
    text: str


@dataclass(frozen=True)
class Facts:
    """Lines of text, each after its label."""

    subject: str  # heads the texts, where they have to be drawn as a table
    lines: Sequence[LabelledText]


@dataclass(frozen=True)
class Diff:
    """Lines that were added and removed."""

    title: str
    lines: Sequence[str]  # each starts with + or -


@dataclass(frozen=True)
class Cell:
    """One value of a table."""

    text: str
    tone: Tone = "plain"
    link: str | None = None  # followed only in a page
    gap: Difference | None = None  # drawn only in a page, beside the text


@dataclass(frozen=True)
class Table:
    """Rows under headers. `make_table` builds one from plain values."""

    headers: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    numeric: Collection[str] = ()  # the headers of the columns that are aligned to the right
    as_lines: Sequence[str] = ()  # to print in its place, in a terminal that is too narrow for it
    # If set, a comparison on a phone draws each row as a block, headed by this many of its cells.
    stacked_under: int = 0


@dataclass(frozen=True)
class Links:
    """Links to other pages, on one line after a label. Only a page draws them."""

    label: str
    targets: Sequence[Cell]


@dataclass(frozen=True)
class RateChart:
    """Resolve rates as bars. Only a page draws it, so a table must give the same figures."""

    rates: Sequence[tuple[str, Rate]]  # each with its name


class CostPoint(NamedTuple):
    name: str
    rate: Rate
    cost_usd: float | None  # per attempt. None: it is not known
    is_lower_bound: bool = False


@dataclass(frozen=True)
class CostChart:
    """Resolve rates against cost. Only a page draws it, so a table must give the same figures."""

    points: Sequence[CostPoint]


@dataclass(frozen=True)
class Folded:
    """Detail that is shown when its title is clicked. A terminal leaves it out."""

    title: str
    blocks: Sequence["Block"]
    in_terminal: str = ""  # a line to print in its place


@dataclass(frozen=True)
class GridGroup:
    """Rows of a `Grid` that fold away together."""

    title: str
    note: str
    table: Table  # a task, a cell for each run, and a remark, which has a header if it is long
    is_open: bool


@dataclass(frozen=True)
class Grid:
    """Tasks by runs, in groups. A terminal leaves it out, so sentences must give its counts."""

    groups: Sequence[GridGroup]
    runs: int
    legend: Sequence[tuple[Cell, str]]  # each sign with its meaning


Block = (
    Heading
    | Paragraph
    | Notes
    | Facts
    | Diff
    | Table
    | RateChart
    | CostChart
    | Folded
    | Grid
    | Links
)


@dataclass(frozen=True)
class Document:
    """A whole report, ready for any renderer."""

    title: str  # a terminal leaves it out, since the command that was typed says as much
    blocks: Sequence[Block]


def make_table(
    headers: Sequence[str], rows: Iterable[Iterable[object]], numeric: Collection[str] = ()
) -> Table:
    """Build a table from rows in which anything but a `Cell` stands for its plain text."""
    cells = [[each if isinstance(each, Cell) else Cell(str(each)) for each in row] for row in rows]
    return Table(headers, cells, numeric)


def with_lines(table: Table, naming_columns: int = 1) -> Table:
    """Give a table a plain form for narrow terminals: each row's name, and its labelled cells."""
    lines = []
    for row in table.rows:
        lines.append(" ".join(cell.text for cell in row[:naming_columns]))
        labelled = zip(table.headers[naming_columns:], row[naming_columns:], strict=True)
        lines += (f"    {header}: {cell.text}" for header, cell in labelled if cell.text)
    return replace(table, as_lines=lines)


def shorten(text: str, limit: int = MAX_CELL_LENGTH) -> str:
    """Put text on one line of at most `limit` characters, as for a cell of a table."""
    line = " ".join(text.strip().splitlines())
    return line if len(line) <= limit else f"{line[: limit - 3].rstrip()}..."


def format_rate_cells(rate: Rate | None) -> tuple[str, str]:
    """Write a rate and its 95% interval, for two columns of a table."""
    return (f"{rate.value:.1%}", f"{rate.low:.1%} to {rate.high:.1%}") if rate else ("", "")
