"""What a task's text shows to be wrong with it."""

from dataclasses import replace

import pytest

from support import shop
from swe_eval.analysis.audit.task_text import OldCode, TaskText
from swe_eval.analysis.audit.text import audit_text
from swe_eval.patch.git_objects import open_trees
from swe_eval.sandbox.source import find_source

ENOUGH = "A voucher for a quarter off takes only a few cents from the total. "


@pytest.mark.parametrize(
    ("statement", "marks"),
    [
        (ENOUGH, []),
        ("Fix #12, see https://localhost/a/b/c/d/ee/ff/gg/hh/ii/jj/kk/ll", ["too_short"]),
        (f"{ENOUGH} It is in shop.prices.", ["names_file"]),
        (f"{ENOUGH} Unlike with_tax, it is wrong.", []),
        (f"{ENOUGH} Look at ROUND_DOWN.", ["names_internals"]),
        (f"{ENOUGH} Use `percent // 100`.", ["quotes_fix"]),
        (f"{ENOUGH} Try `discounted(400, 10)`, with any `percent`.", []),
    ],
)
def test_a_statement_is_marked_if_it_says_too_much_or_too_little(bench, statement, marks):
    fixed = {"shop/prices.py": f"ROUND_DOWN = True\n{shop.FIXED}"}
    task = replace(bench.task(fix=fixed), problem_statement=statement)
    with open_trees((source := find_source(task)).objects) as trees:
        found = audit_text(TaskText.of(task, OldCode(trees, source.commit)))
    assert [finding.kind for finding in found] == marks
