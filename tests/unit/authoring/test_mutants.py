"""Which hunks of a gold patch are dropped, and how its lines are mutated."""

import ast
import random

import pytest

from support.edits import edits_of
from swe_eval.authoring.audit.mutants import MAX_HUNKS_READ, GoldCode
from swe_eval.util.grammars import first_error

OLD = '''import os


def total(items, rate):
    """Add up."""
    amount = sum(items)
    if rate > 9:
        raise ValueError("too high a rate")
    return amount * rate
'''
RETURN = "    return amount * rate\n"


def code(new, old=OLD, path="shop/cart.py"):
    return GoldCode(edits_of({path: old}, {path: new}))


def with_lines(lines):
    return code(OLD.replace(RETURN, lines + RETURN))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("import os", "import os\nfrom math import (\n    floor,\n)"),
        ("Add up.", "Add up the items.\n\n    >>> total([1], 1 == 1)\n    "),
        ("    amount =", "    # Empty is 0.\n    amount ="),
        ("(items, rate):", "(items: list[int], rate: int) -> int:"),
        ("amount = sum", "amount: int = sum"),
        ("sum(items)", "sum(\n        items,\n    )"),
        ('"too high a rate"', "'the rate is too high'"),
        ("    amount =", "    logger.debug('adding %d', 1)\n    amount ="),
        ("import os", "import os\n__all__ = ['total']"),
        ("import os", "import os\nif sys.version_info < (3,):\n    text = unicode"),
        ("    amount =", "    assert rate > 0\n    amount ="),
        ("amount", "subtotal"),
    ],
)
def test_a_change_with_no_behaviour_is_neither_dropped_nor_mutated(old, new):
    found = code(OLD.replace(old, new))
    assert (found.hunks, found.mutants(), found.unread) == ([], [], 0)


@pytest.mark.parametrize("path", ["docs/conf.py", "CHANGES.rst", "setup.py", "tests/test_cart.py"])
def test_files_that_are_not_the_program_are_left_alone(path):
    found = code(OLD.replace("> 9", "> 8"), path=path)
    assert (found.hunks, found.mutants()) == ([], [])


@pytest.mark.parametrize(
    ("old", "new", "doubtful"),
    [
        ("> 9", ">= 9", False),
        ("> 9", "> 9 or rate < 0", False),
        (RETURN, f"    if not items:\n        return None\n{RETURN}", False),
        ("sum(items)", "reduce(add, list(items), 0)", True),
        ("    amount = sum(items)\n", "", True),
        ("sum(items)", "sum(list(items))", True),
        ("sum(items)", "float(sum(tuple(items)))", True),
        ("sum(items)", "sum(items.copy())", False),
        ("    amount =", "    items = list(items)\n    amount =", True),
        ("sum(items)", "sum(list(items)) + 1", False),
        ("sum(items)", "abs(sum(items))", False),
        (RETURN, f"    if not items:\n        return []\n{RETURN}", True),
        (RETURN, f"    if not items:\n        return []\n    rate += 1\n{RETURN}", False),
        ("import os", "import os\n\n\ndef spare():\n    return 1", True),
        ("def total", "@lru_cache\ndef total", True),
    ],
)
def test_a_hunk_that_may_be_a_refactoring_is_doubtful(old, new, doubtful):
    [hunk] = code(OLD.replace(old, new)).hunks
    assert (hunk.doubtful, hunk.content) == (doubtful, OLD.encode())


def test_a_change_of_indentation_is_behaviour():
    old = "for x in y:\n    f(x)\ng(x)\n"
    assert len(code(old.replace("g(", "    g("), old).hunks) == 1


def test_a_hunk_quotes_its_first_line_of_code():
    [hunk] = with_lines("    # Round.\n    amount += 1\n").hunks
    assert (hunk.line, hunk.quote) == (10, "    amount += 1")


def test_a_new_check_is_forced_negated_moved_and_removed():
    mutants = with_lines("    if amount < 0:\n        raise ValueError('below 0', 1)\n").mutants()
    assert {mutant.how for mutant in mutants if not mutant.doubtful} == {
        "with `amount < 0` always true",
        "with `amount < 0` always false",
        "with `amount < 0` negated",
        "with `<=` for `<` in `amount < 0`",
        "with `1` for `0` in `amount < 0`",
        "without `raise ValueError('below 0', 1)`",
    }
    assert {mutant.line for mutant in mutants[:2]} == {9, 10}


@pytest.mark.parametrize(
    ("lines", "how"),
    [
        ("    if items:\n        items.sort()\n", "with `items` always true"),
        ("    if rate == 1:\n        return amount\n", "with `rate == 1` always false"),
        ("    if amount > rate:\n        amount = rate\n", "with `>=` for `>` in `amount > rate`"),
        ("    items = list(items)\n", "without `items = list(items)`"),
        ("    read(size=4096)\n", "with `4097` for `4096` in `size=4096`"),
        ("    if rate:\n        return\n", "without `return`"),
        ("    if not items:\n        return []\n", "without `return []`"),
        ("    if a:\n        f()\n    elif b:\n        return 0\n", "without `return 0`"),
        ("    if a or b:\n        return []\n", "with `and` for `or` in `a or b`"),
        ("    if a and b:\n        f()\n", "with `or` for `and` in `a and b`"),
    ],
)
def test_a_mutant_that_may_be_equivalent_is_doubtful(lines, how):
    assert [m.doubtful for m in with_lines(lines).mutants() if m.how == how] == [True]


def test_a_return_that_closes_no_guard_is_needed():
    mutants = code(f"{OLD}\n\ndef one():\n    return 1\n").mutants()
    assert [m.doubtful for m in mutants if m.how == "without `return 1`"] == [False]


@pytest.mark.parametrize(
    ("path", "old", "converted"),
    [
        ("a.go", "package a\n\nfunc F(n T) T {\n\treturn g(n)\n}\n", "[]byte(n)"),
        ("a.js", "function f(n) {\n\treturn g(n);\n}\n", "Array.from(n)"),
    ],
)
def test_conversions_and_short_cuts_are_doubtful_in_other_languages(path, old, converted):
    [hunk] = code(old.replace("g(n)", f"g({converted})"), old, path).hunks
    guarded = code(old.replace("\treturn", "\tif (n) {\n\t\treturn n\n\t}\n\treturn"), old, path)
    [removal] = [each for each in guarded.mutants() if each.how == "without `return n`"]
    assert hunk.doubtful and removal.doubtful


def test_what_an_edited_line_had_before_is_not_mutated():
    mutants = code(OLD.replace("rate > 9", "rate > 9 and not items")).mutants()
    assert mutants and not any(mutant.how.endswith("in `rate > 9`") for mutant in mutants)


@pytest.mark.parametrize(
    ("path", "old", "added"),
    [
        (
            "a.go",
            "package a\n\nfunc F(n int) int {\n\treturn n\n}\n",
            "\tif n < 0 && ok {\n\t\treturn 0\n\t}\n",
        ),
        ("a.js", "function f(n) {\n\treturn n;\n}\n", "\tif (n < 0 && ok) {\n\t\treturn 0;\n\t}\n"),
        ("a.ts", "function f(n: number) {\n\treturn n;\n}\n", "\tif (n < 0 && ok) return 0;\n"),
    ],
)
def test_other_languages_are_mutated_into_code_that_parses(path, old, added):
    mutants = code(old.replace("\treturn n", f"{added}\treturn n"), old, path).mutants()
    hows = {mutant.how for mutant in mutants}
    assert {"with `n < 0 && ok` negated", "with `||` for `&&` in `n < 0 && ok`"} <= hows
    assert any(how.startswith("without `return 0") for how in hows)
    assert not any(first_error(path, mutant.content) for mutant in mutants)


def test_every_mutant_of_random_python_compiles_and_differs():
    rng = random.Random(0)
    values = ["a", "0", "True", "a is not b", "a not in b", "(a <= 2)", "[x for x in a if x > 1]"]
    forms = ["x = {} if {} else {}", "if {} and {}:\n        return {}", "f({}, k={}, *{})"]
    lines = (rng.choice(forms).format(*rng.choices(values, k=3)) for _ in range(30))
    found = with_lines("".join(f"    {line}\n" for line in lines))
    mutants = found.mutants()
    assert len(mutants) > 100 and mutants == found.mutants()
    for mutant in mutants:
        assert ast.dump(ast.parse(mutant.content)) != ast.dump(ast.parse(mutant.file.new))


def test_hunks_that_are_not_read_are_counted():
    old = "".join(f"a{n} = 1\nb{n} = 1\n" for n in range(MAX_HUNKS_READ + 5))
    assert code(old.replace("= 1\nb", "= 2\nb"), old).unread == 5
    assert code("def (:\n x = 1\n", "def (:\n").unread == 1
    assert code(f"x = [{'1, ' * 100_000}]\n", "x = []\n").unread == 1
