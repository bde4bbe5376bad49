"""Which names and messages of a gold patch are put otherwise, and where."""

import pytest

from support.edits import edits_of
from swe_eval.authoring.audit.rephrasing import Rephraser, rewrite

OLD = 'class Base:\n    pass\n\n\ndef total(items):\n    raise KeyError("no such item here")\n'


def rephrased(added, tests, statement="", path="shop/cart.py", old=OLD):
    """Give each rephrasing, with the lines that the fix and the tests then add."""
    [fix] = edits_of({path: old} if old else {}, {path: old + added})
    [hidden] = edits_of({}, {"tests/test_cart.py": tests})
    rephraser = Rephraser([fix], [hidden], statement, lambda text: text in old)
    return [
        (
            change,
            rewrite(fix.new, change.in_fix.get(path, [])).decode().removeprefix(old),
            rewrite(hidden.new, change.in_tests[hidden.path]).decode(),
        )
        for change in [*rephraser.renamings(), *rephraser.rewordings()]
    ]


@pytest.mark.parametrize(
    ("added", "name", "new"),
    [
        ("def share_of(a):\n    return share_of(a)\n", "share_of", "share_of_alt"),
        ("class RateError(Base):\n    pass\n", "RateError", "RateErrorAlt"),
        ("MAX_RATE = 3\n__all__ = ['MAX_RATE']\n", "MAX_RATE", "MAX_RATE_ALT"),
        ("def f(a, *, rounding: bool = False):\n    return rounding\n", "rounding", "rounding_alt"),
        ("def f(self):\n    self._seen = getattr(self, '_seen', 0)\n", "_seen", "_seen_alt"),
    ],
)
def test_a_new_name_that_the_tests_use_is_renamed_everywhere(added, name, new):
    [(change, fix, tests)] = rephrased(added, f"use({name})\n")
    assert (change.old, change.doubtful, change.line) == (name, False, 8 if name == "_seen" else 7)
    assert (fix, tests) == (added.replace(name, new), f"use({new})\n")


@pytest.mark.parametrize(
    ("added", "tests", "statement"),
    [
        ("def share_of(a): pass\n", "total()\n", ""),
        ("def share_of(a): pass\n", "share_of()\n", "Add share_of."),
        ("def f(max_size): pass\n", "total(max_size=1)\n", "Add a --max-size option."),
        ("def g(items): pass\n", "total(items=1)\n", ""),
        (
            "class A:\n    def __len__(self): pass\n    def keys(self): pass\n",
            "__len__, keys\n",
            "",
        ),
        ("os.makedirs(total, exist_ok=True)\n", "makedirs(exist_ok=True)\n", ""),
    ],
)
def test_a_name_that_is_unused_given_or_not_ours_is_kept(added, tests, statement):
    assert rephrased(added, tests, statement) == []


def test_a_key_is_not_renamed_with_the_variable_of_its_name():
    [(_, fix, _)] = rephrased("same_site = 1\nd['same_site'] = same_site\n", "d['same_site']\n")
    assert fix == "same_site_alt = 1\nd['same_site'] = same_site_alt\n"


@pytest.mark.parametrize(("base", "doubtful"), [("views.ListView", True), ("Base", False)])
def test_a_method_under_another_librarys_class_may_be_its_hook(base, doubtful):
    added = f"class Page({base}):\n    def get_queryset(self): pass\n"
    [(change, _, _)] = rephrased(added, "get_queryset()\n")
    assert change.doubtful == doubtful


def test_a_new_module_is_moved():
    [(change, _, tests)] = rephrased(
        "X = 1\n", "import shop.vouchers\n", "", "shop/vouchers.py", ""
    )
    assert change.moves == {"shop/vouchers.py": "shop/vouchers_alt.py"}
    assert tests == "import shop.vouchers_alt\n"


def test_a_message_keeps_its_placeholders_its_code_and_the_statements_words():
    added = 'raise ValueError(f"max_rate cannot be negative: {rate} given %s")\n'
    [(change, fix, tests)] = rephrased(added, 'match="max_rate cannot be negative"\n', "Negative!")
    assert change.old == "max_rate cannot be negative"
    assert fix == added.replace("cannot be", "zzzzzz zz")
    assert tests == 'match="max_rate zzzzzz zz negative"\n'


@pytest.mark.parametrize(
    "added",
    [
        'db.execute("select price from items")\n',
        'raise ValueError(labels["select price from"])\n',
        'if kind == "select price from": pass\n',
        'raise KeyError("no such item here")\n',
        'raise ValueError("nothing that the tests repeat")\n',
    ],
)
def test_a_string_that_is_data_old_or_untested_is_not_reworded(added):
    assert rephrased(added, 'check("select price from items", "no such item here")\n') == []


@pytest.mark.parametrize(
    ("path", "added"),
    [
        ("a.go", 'package a\nfunc ShareOf() error { return fmt.Errorf("rate too high: %d", 1) }\n'),
        ("a.js", "function ShareOf() { throw new RangeError(`rate too high: ${1}`); }\n"),
        ("a.ts", 'export const ShareOf = () => { console.warn("rate too high"); };\n'),
    ],
)
def test_other_languages_are_renamed_and_reworded(path, added):
    found = rephrased(added, 'check(ShareOf(), "too high")\n', path=path, old="// a\n")
    assert [fix for _, fix, _ in found] == [
        added.replace("ShareOf", "ShareOfAlt"),
        added.replace("too high", "zzz zzzz"),
    ]
