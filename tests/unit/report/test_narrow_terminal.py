"""Comparisons in a terminal of 80 columns."""

import io
import json

import pytest

import swe_eval
from swe_eval.report.compare.documents import comparison_document
from swe_eval.report.compare.leaderboard import leaderboard_document
from swe_eval.report.document import Table
from swe_eval.report.terminal import open_console, print_blocks


@pytest.mark.parametrize("length", [5, 20, 45])
@pytest.mark.parametrize("count", [2, 3])
def test_no_table_breaks_a_name_or_a_word(tmp_path, count, length):
    files = [tmp_path / f"{letter * length}.json" for letter in "xyz"[:count]]
    for number, file in enumerate(files):
        outcomes = {f"project__project-{n}": n % 3 == number for n in range(number, 12)}
        file.write_text(json.dumps(outcomes))
    if count == 2:
        document = comparison_document(swe_eval.compare(*files), brief=True)
    else:
        document = leaderboard_document(swe_eval.leaderboard(files), brief=True)
    tables = [block for block in document.blocks if isinstance(block, Table)]
    assert len(tables) >= 2
    for table in tables:
        console = open_console(file := io.StringIO())
        console.width = 80
        print_blocks(console, [table])
        printed = file.getvalue()
        assert max(map(len, printed.splitlines())) <= 80
        assert all(cell.text in printed for row in table.rows for cell in row)
        assert all(word in printed for header in table.headers[2:] for word in header.split())
