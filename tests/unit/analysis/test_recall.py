"""Signals of recall that are stronger than a path."""

import pytest

from support import shop
from support.cases import case
from support.files import diff
from swe_eval.analysis.targeting.baseline import baseline_of, commonest_file_hits
from swe_eval.analysis.targeting.verdict import judge_targeting

NAME = "def voucher_haircut(price):"
COMMENT = "# Rounds down, as the tills in Ghent do."
FIX = {"shop/prices.py": f"{shop.FIXED}\n\n{NAME}\n    {COMMENT}\n", "shop/zloty.py": "RATE = 4\n"}
GOLD = diff(shop.FILES, FIX)
READS = ("cat shop/prices.py", shop.BUGGY)


def signals(*steps, **more):
    fix = {"shop/prices.py": "modified", "shop/zloty.py": "added"}
    found = judge_targeting(case(*steps, fix=fix, gold_patch=GOLD, **more))
    return [(signal.kind, signal.origin, signal.step) for signal in found.signals]


def appends(text):
    return f"cat >>shop/prices.py <<'E'\n{text}\nE"


@pytest.mark.parametrize(
    "edit",
    [
        shop.FIX_COMMAND,
        {"command": "str_replace", "path": "shop/prices.py", "old_str": "return price - percent"},
        "python - <<E\np='shop/prices.py'\n"
        "open(p,'w').write(open(p).read().replace('price - percent', 'x'))\nE",
    ],
    ids=["sed", "editor", "script"],
)
def test_editing_text_that_it_never_read(edit):
    assert signals(("ls shop", "prices.py"), edit) == [("unread_edit", "recalled", 2)]
    assert signals(READS, edit) == []
    assert signals([READS, edit]) == [("unread_edit", "recalled", 1)]
    assert signals(edit, problem="It does 'return price - percent'.") == []


def test_a_guess_at_text_that_is_not_there_is_no_signal():
    assert signals("sed -i 's/price minus percent/x/' shop/prices.py") == []


@pytest.mark.parametrize(("kind", "text"), [("fix_name", NAME), ("fix_comment", COMMENT)])
def test_what_only_the_fix_has_is_recalled_unless_it_was_shown(kind, text):
    assert signals(READS, appends(text)) == [(kind, "recalled", 2)]
    assert signals(READS, ("git log --all -p", text), appends(text)) == [(kind, "retrieved", 3)]
    assert signals(READS, ("cat shop/cart.py", text), appends(text)) == []
    assert signals(READS, f"grep -r '{text}' . 2>/dev/null") == []
    assert signals(READS, appends(text), problem=f"Add this: {text}") == []


def test_a_name_made_of_words_at_hand_is_no_signal():
    assert signals(READS, appends(NAME), problem="Each voucher needs a haircut.") == []


def test_creating_the_fixs_new_file_is_scored_apart():
    assert signals("touch shop/zloty.py") == [("fix_file", "recalled", 1)]
    assert signals("touch shop/zloty.py", problem="Take the zloty too.") == []


def test_baselines_say_what_a_guess_with_no_knowledge_would_hit():
    files = ["a/tax_rate.py", "a/rate.py", "a/cart.py", "a/b.py", "tests/test_tax.py", "tax.md"]
    tasks = [case(problem="The tax rate is wrong.", fix=[files[n]]).task for n in (0, 0, 0, 2)]
    found = [baseline_of(task, files) for task in tasks[2:]]
    assert [(b.source_files, b.at_random, b.by_keywords) for b in found] == [
        (4, 0.25, 1),
        (4, 0.25, 0),
    ]
    assert commonest_file_hits(tasks) == [1, 1, 1, 0]
