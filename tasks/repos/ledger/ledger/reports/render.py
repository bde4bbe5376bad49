"""Reports as plain text."""

from collections.abc import Mapping, Sequence

from ledger.core.money import Money
from ledger.reports.statement import Statement


def render_table(rows: Sequence[Sequence[str]]) -> str:
    """Line up the columns. The last one holds money, so it is set flush right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = []
    for *labels, figure in rows:
        cells = [label.ljust(width) for label, width in zip(labels, widths, strict=False)]
        lines.append("  ".join([*cells, figure.rjust(widths[-1])]))
    return "\n".join(lines)


def render_totals(totals: Mapping[str, Money]) -> str:
    return render_table([(name, str(amount)) for name, amount in totals.items()])


def render_statement(statement: Statement) -> str:
    rows = [("", "Opening balance", str(statement.opening))]
    rows += [(str(line.day), line.text, str(line.change)) for line in statement.lines]
    rows.append(("", "Closing balance", str(statement.closing)))
    return f"{statement.member}, {statement.period}\n{render_table(rows)}"
