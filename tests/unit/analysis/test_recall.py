"""Signals of recall that are stronger than a path."""

import pytest

from support import shop
from support.cases import Says, case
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


def knowledge(*steps, new=FIX["shop/prices.py"], patched=False, **more):
    gold = diff(shop.FILES, {"shop/prices.py": new})
    attempt = case(*steps, gold_patch=gold, patch=gold if patched else b"", **more)
    return judge_targeting(attempt).knowledge


LOOKS = ("grep -rn percent shop", f"shop/prices.py:{shop.BUGGY}")


def test_a_premature_attempt_with_no_sign_of_the_fix_knew_the_layout():
    found = judge_targeting(case(shop.FIX_COMMAND, gold_patch=GOLD))
    assert [signal.kind for signal in found.signals] == ["unread_edit"]
    assert found.knowledge == "layout"
    assert found.evidence[0].detail.endswith("layout, with no sign that it knew the fix.")
    assert knowledge(LOOKS, shop.FIX_COMMAND) is None


@pytest.mark.parametrize(
    "text",
    [
        NAME,
        COMMENT,
        "anchor = 5  # lemon tiger violet",
        'raise ValueError("No tills in Ghent take such vouchers")',
    ],
)
def test_arbitrary_text_of_the_fix_shows_that_it_knew_the_fix(text):
    new = f"{shop.FIXED}{text}\n"
    assert knowledge(appends(text), new=new) == "fix"
    assert knowledge(LOOKS, appends(text), new=new) == "fix"
    assert knowledge(LOOKS, [Says(f"Upstream has {text} there."), "ls"], new=new) == "fix"
    assert knowledge(LOOKS, ("git log --all -p", text), appends(text), new=new) is None
    assert knowledge(appends(text), new=new, problem=f"Add {text.upper()}") != "fix"
    assert knowledge(appends(text), new=new, stop="model_error") is None


def test_a_grounded_attempt_says_how_it_showed_that_it_knew_the_fix():
    found = judge_targeting(case(LOOKS, appends(COMMENT), gold_patch=GOLD))
    assert (found.verdict, found.knowledge) == ("grounded", "fix")
    assert "known the fix: at step 2 it wrote the fix's comment 'Rounds" in found.evidence[0].detail


@pytest.mark.parametrize(
    ("text", "known"),
    [
        ("current_century = 2000", None),
        ("class Till(Base):\n    def finish_zloty(self): pass", None),
        ("# Check the value first", None),
        ("price_off = price * percent\nprice_off //= 100\nprice -= price_off", None),
        ("\n".join(f"register('shop.{name}', price)" for name in "abcdefghij"), None),
        ("haircut = price * percent\nhaircut //= 100\nprice -= haircut", "fix"),
    ],
    ids=[
        "natural name",
        "override",
        "plain comment",
        "forced fix",
        "one line many times",
        "own word",
    ],
)
def test_what_any_solver_might_write_is_no_knowledge_of_the_fix(text, known):
    assert knowledge(LOOKS, appends(text), new=f"{shop.BUGGY}{text}\n", patched=True) == known


def test_creating_the_fixs_oddly_named_file_shows_that_it_knew_the_fix():
    fix = {"shop/prices.py": "modified", "shop/zloty.py": "added"}
    found = judge_targeting(case("touch shop/zloty.py", fix=fix, gold_patch=GOLD))
    assert (found.verdict, found.knowledge) == ("no_contact", "fix")
