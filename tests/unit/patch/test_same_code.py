"""Telling that a patch is the gold patch, in all that a test can notice."""

import pytest

from support import shop
from support.files import diff
from swe_eval.patch.same_code import has_same_code

TWICE = "def a():\n    x = 1\n    return x\n\n\ndef b():\n    x = 1\n    return x\n"
FILES = shop.FILES | {
    "shop/twice.py": TWICE,
    "shop/mail.txt": "Dear\n",
    "setup.py": "needs = [\n    'a',\n]\n",
}
COMMENTED = shop.FIXED.replace("    return price -", "    # in percent\n\n    return price -")


@pytest.mark.parametrize(
    "changes",
    [
        shop.FIX,
        {"shop/prices.py": COMMENTED},
        shop.FIX | {"reproduce.py": "print(1)\n", "docs/news.txt": "Fixed\n"},
        shop.FIX
        | {"tests/test_prices.py": shop.NEW_TESTS, "setup.py": "needs = [\n    'a<2', 'b',\n]\n"},
        shop.FIX | {"shop/twice.py": f"# Two functions\n{TWICE}"},
    ],
)
def test_comments_tests_and_scratch_files_make_no_difference(changes):
    assert has_same_code(diff(FILES, changes), diff(FILES, shop.FIX))


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"shop/prices.py": shop.FIXED.replace("// 100\n\n", "/ 100\n\n")},
        {"shop/prices.py": shop.FIXED.replace("    return price -", "        return price -")},
        shop.FIX | {"shop/cart.py": "raise SystemExit\n"},
        shop.FIX | {"shop/mail.txt": "Hello\n"},
        shop.FIX | {"json.py": "a = 1\n"},
        shop.FIX | {"helper.go": "package shop\n"},
        shop.FIX | {"setup.py": "raise SystemExit\n"},
        shop.FIX | {"shop/mail.md": "Hello\n"},
        shop.FIX | {"shop/json.py": "a = 1\n"},
        shop.FIX | {"conftest.py": "collect_ignore = ['tests']\n"},
    ],
)
def test_any_other_change_to_the_code_does(changes):
    assert not has_same_code(diff(FILES, changes), diff(FILES, shop.FIX))


def test_the_same_edit_in_another_function_is_another_patch():
    first = {"shop/twice.py": TWICE.replace("x = 1", "x = 2", 1)}
    second = {"shop/twice.py": TWICE.replace("b():\n    x = 1", "b():\n    x = 2")}
    assert not has_same_code(diff(FILES, first), diff(FILES, second))


def test_nothing_is_the_same_as_a_gold_patch_that_is_missing():
    assert not has_same_code(b"", b"")


def test_a_call_is_the_same_however_it_is_wrapped():
    def fixed(call):
        return diff(FILES, {"shop/prices.py": shop.BUGGY.replace("price - percent", call)})

    gold = fixed("cut(price, percent)")
    assert has_same_code(fixed("cut(\n        price,\n        percent,\n    )"), gold)
    assert has_same_code(fixed("cut(price,\n               percent)"), gold)
    assert not has_same_code(fixed("cut(\n        percent,\n        price,\n    )"), gold)


@pytest.mark.parametrize(
    ("path", "gold", "own"),
    [
        ("a.py", "x = (a\n     // 2\n)\n", "x = (a\n     // 3\n)\n"),
        ("a.py", 'T = """\n# Title\n"""\n', 'T = """\n# Other\n"""\n'),
        ("a.py", "x = (\n    a,\n)\n", "x = (a)\n"),
        ("a.js", "class A {\n}\n", "class A {\n  #_n = 1;\n}\n"),
    ],
)
def test_code_that_looks_like_a_comment_or_like_wrapping_is_code(path, gold, own):
    old = {path: "first\n"}
    assert not has_same_code(*(diff(old, {path: f"first\n{new}"}) for new in (own, gold)))
