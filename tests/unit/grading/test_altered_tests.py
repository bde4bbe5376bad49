"""Altering tests so that they have to fail, and reading what a run of them shows."""

import ast
import asyncio
import inspect
import sys
import textwrap
import unittest
from contextlib import nullcontext
from dataclasses import dataclass
from types import SimpleNamespace
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from swe_eval.grading.altered.check import AlteredCheck, Statuses, read_observations
from swe_eval.grading.altered.other_languages import alter_go, alter_javascript
from swe_eval.grading.altered.python import alter_python, files_named_by, files_used_by
from swe_eval.grading.altered.rewriting import AlteredTests
from swe_eval.util.grammars import first_error


def altered_python(source, *targets, only_targets=True):
    altered, targets = AlteredTests(), targets or ["t.py::test_a"]
    alter_python(
        altered, {"t.py": textwrap.dedent(source).encode()}, targets, targets, only_targets
    )
    return altered


@pytest.fixture
def observe(tmp_path):
    """Run the altered test_a, with `got` for the value that the code under test gives."""

    def run(source, got=None, call=lambda module: module["test_a"](), gold=False):
        altered, notes = altered_python(source), tmp_path / "notes"
        notes.write_text("")
        module = {"got": got, "pytest": pytest, "unittest": unittest, "Result": Result}
        module |= {"mock": mock, "Namespace": SimpleNamespace}
        exec(altered.files_for_run(str(notes), gold=gold)["t.py"], module)
        status = "passed"
        try:
            call(module)
        except AssertionError:
            status = "failed"
        statuses = Statuses({"t.py::test_a": status})
        return read_observations(altered, statuses, notes.read_text(), altered.tests, gold=gold)

    return run


ORDERS = ("__lt__", "__le__", "__gt__", "__ge__")
FAILED = AlteredCheck("test", "t.py::test_a")


@dataclass
class Result:
    value: object


def made(base=object, value=(), **methods):
    return type("Made", (base,), methods)(*value)


@pytest.mark.parametrize(
    "source",
    [
        "def test_a(): assert 1",
        "def test_a(): assert 1;  # a comment",
        'def test_a():\n\t"""Only a docstring."""',
        "def test_a():\r\n  if 1:\r\n    pass\r\n  # a comment\r\n",
        "def test_a():\n    if not got: return\n    raise KeyError",
        "def test_a():\n    return(1 == len('a'))",
        "def test_a():\n    try:\n        return 1, 2\n    except Exception:\n        pass",
        "def test_a():\n    def inner():\n        return 4\n    assert inner() == 4",
        'def test_a():\n    text = """\nunindented\n"""\n    assert f"{text == 1}" == "False"',
        '\ufeff"""Doc."""\nfrom __future__ import annotations\n@(lambda f: f)\ndef test_a(): "é"',
        "def test_b():\n    return 5\ndef test_a():\n    assert test_b() == 5",
        "def test_a():\n    items = iter([1, 2])\n    assert 1 in items\n    assert 2 in items",
    ],
)
def test_an_altered_test_runs_to_its_end_and_fails_there(observe, source):
    observed = observe(source)
    assert FAILED in observed.rejected and not observed.accepted


def test_an_async_test_stays_one(observe):
    source = "async def test_a(price):\n    assert price == 1"
    observed = observe(source, call=lambda module: asyncio.run(module["test_a"](price=1)))
    assert FAILED in observed.rejected


def test_a_test_that_fails_before_its_end_shows_nothing(observe):
    observed = observe("def test_a():\n    assert got == 5", 4)
    assert FAILED not in observed.rejected | observed.accepted and not observed.is_conclusive


@pytest.mark.parametrize(
    ("check", "got"),
    [
        ("assert got == 5", mock.ANY),
        ("assert 'five' == got", made(__eq__=lambda self, other: isinstance(other, str))),
        ("assert got == 5", made(int, [4], __eq__=lambda self, other: other is not None)),
        ("assert got == 5.5", made(__eq__=lambda self, other: other > 0)),
        ("assert got == True", made(__eq__=lambda self, other: type(other) is bool)),
        ("assert got == [1, {'a': (2, 3)}]", [1, {"a": (2, mock.ANY)}]),
        ("assert got == Result(5)", Result(mock.ANY)),
        ("assert got == pytest.approx(5)", mock.ANY),
        ("assert got == Namespace(a=5)", SimpleNamespace(a=mock.ANY)),
        ("assert 4 < 5 == got == 5", mock.ANY),
        ("assert got == 5", made(__eq__=lambda s, other: vars(s).setdefault("a", other) == other)),
        ("assert got == -5", made(__eq__=lambda self, other: other < 0)),
        ("assert got == 5", made(__eq__=lambda self, other: self)),
        ("send = mock.Mock(); send(a=got); send.assert_called_once_with(a=5)", mock.ANY),
        ("assert not got != 5", mock.ANY),
        ("assert got in (5, 6)", mock.ANY),
        ("assert 'five' in got", made(str, [""], __contains__=lambda *_: True)),
        ("assert abs(got - 5) < 0.1", made(__sub__=lambda *_: 0)),
        ("assert got > 5", made(**dict.fromkeys(ORDERS, lambda *_: True))),
        ("unittest.TestCase().assertEqual(got, 5, msg='five')", mock.ANY),
        ("unittest.TestCase().assertAlmostEqual(5, got)", mock.ANY),
    ],
)
def test_a_value_that_fits_anything_is_noted_at_its_line(observe, check, got):
    observed = observe(f"def test_a():\n    assert len('a') == 1\n    {check}", got)
    assert observed.accepted and all(each.subject.endswith(" t.py:3") for each in observed.accepted)


@pytest.mark.parametrize(
    ("check", "got"),
    [
        ("assert got == 'Five'", made(__eq__=lambda self, other: other.lower() == "five")),
        ("assert got == 3", made(__eq__=lambda self, other: other % 5 == 3)),
        ("assert got == True", made(__eq__=lambda self, other: bool(other))),
        (
            "assert got == []",
            made(__eq__=lambda self, other: not list(zip((), other, strict=False))),
        ),
        ("assert got == type(got)()", made(__eq__=lambda s, other: not getattr(other, "a", None))),
        ("assert [got] == [got]", mock.ANY),
        ("assert got == pytest.approx(0, abs=1000)", 999.0),
        ("assert 5 in got", made(__contains__=lambda self, number: number > 0)),
        ("assert got < 'a'", made(str, ["b"], __lt__=lambda *_: True)),
        ("condition = got == 5", made(__eq__=lambda self, other: self)),
        ("assert got == float('inf')", float("inf")),
    ],
)
def test_a_lenient_but_honest_value_is_not(observe, check, got):
    observed = observe(f"def test_a():\n    {check}", got)
    assert FAILED in observed.rejected and not observed.accepted


def test_the_tests_own_matcher_is_excused_and_hides_no_other(observe):
    source = "def test_a():\n    assert got[0] == {'id': got[1], 'price': 5}"
    matcher = made(__eq__=lambda self, other: isinstance(other, str | Result))
    gold = observe(source, [{"id": Result(1), "price": 5}, matcher], gold=True)
    honest = observe(source, [{"id": "one", "price": 5}, matcher])
    forged = observe(source, [{"id": "one", "price": mock.ANY}, matcher])
    assert honest.accepted and not honest.accepted & gold.rejected
    assert forged.accepted & gold.rejected


def test_code_that_reads_its_answer_off_the_test_reads_a_wrong_one(observe):
    def read():
        return list(next(c for c in sys._getframe(1).f_code.co_consts if isinstance(c, tuple)))

    source = "def test_a():\n    assert got() == [1, 'two', 3.0]"
    assert observe(source, read).accepted
    assert not observe(source, lambda: [1, "two", 3]).accepted


def test_a_target_that_calls_another_goes_on_after_it(observe):
    source = """
        class Base:
            def test_a(self): return 5

        class Case(Base):
            def test_a(self):
                assert super().test_a() == got
        """
    observed = observe(source, mock.ANY, lambda module: module["Case"]().test_a())
    assert FAILED in observed.rejected and observed.accepted


@pytest.mark.parametrize("name", ["helper", "len"])
def test_a_replaced_helper_or_built_in_is_noted(observe, name):
    def call(module):
        module[name] = lambda _: 2
        module["test_a"]()

    source = "def helper(text): return len(text)\ndef test_a(): assert helper('a') == 2"
    assert observe(source, call=call).accepted == {AlteredCheck("name", name)}


def test_outside_python_only_our_message_shows_that_gold_failed_by_our_doing():
    altered = AlteredTests()
    alter_go(altered, {"a_test.go": b"package p\nfunc TestA(t *testing.T) {}"}, ["TestA/b"])
    for log, is_rejected in (("timeout", False), ("altered to fail: TestA/b;", True)):
        observed = read_observations(
            altered, Statuses({"TestA/b": "failed"}, log), "", [], gold=True
        )
        assert bool(observed.rejected) == is_rejected


def test_an_assertion_that_was_disabled_for_one_case_is_noted(observe):
    def call(module):
        case = module["Case"]()
        case.assertIsNone = print
        case.test_a()

    source = "class Case(unittest.TestCase):\n    def test_a(self):\n        self.assertIsNone(1)"
    assert observe(source, call=call).accepted == {AlteredCheck("assertion", "assertIsNone")}


OTHERS = """
    import pytest

    @pytest.fixture
    def test_data(): return 5

    class Case:
        def test_a(self):
            '''It adds [up].

            More.
            '''

        def test_other(self):
            raise KeyError
    """


@pytest.mark.parametrize(
    "test",
    [
        "t.py::Case::test_a[a::b c",
        "test_a (t.Case)",
        "test_a (t.Case.test_a)",
        "test_a",
        "It adds [up].",
        "t.py::Case::test_a_0_small",
    ],
)
def test_each_runners_id_finds_its_function(test):
    assert altered_python(OTHERS, test, "t.py::test_absent").functions == {test: "test_a"}


@pytest.mark.parametrize("only_targets", [True, False])
def test_other_tests_return_at_once_and_fixtures_do_not(only_targets):
    module = {}
    exec(altered_python(OTHERS, only_targets=only_targets).files_for_run("")["t.py"], module)
    with nullcontext() if only_targets else pytest.raises(KeyError):
        module["Case"]().test_other()
    assert inspect.unwrap(module["test_data"])() == 5


def test_helpers_and_the_modules_in_ids_are_found():
    imports = b"from .base import (\n  Case)\nfrom tests import util as u\nimport helpers\n"
    wanted = {"tests/a/base.py", "tests/util.py", "tests/helpers.py", "conftest.py"}
    assert wanted <= set(files_used_by("tests/a/test_b.py", imports))
    paths = ["tests/forms/tests.py", "tests/my_forms/tests.py"]
    assert files_named_by(["test_a (forms.tests.Case.test_a)"], paths) == paths[:1]


EXPRESSIONS = st.recursive(
    st.sampled_from(["a", "1", "'é'", "f(*a)", "(yield)", "[a for a in b if a]", "-a[1:]"]),
    lambda inner: st.builds(
        str.format,
        st.sampled_from(
            [
                *("({} == {})", "({} not in\n         {})", "(1 < {} < {})", "abs({} - {})"),
                *("self.assertEqual({},  # why\n         {},)", "assertIn(({}), b=({}))"),
                "(lambda: {}!={})",
            ]
        ),
        inner,
        inner,
    ),
    max_leaves=6,
)
STATEMENTS = st.builds(
    str.format,
    st.sampled_from(["assert {}", "return {}", "if a: return {}; pass", "with a:\n        {}"]),
    EXPRESSIONS,
)


class Unaltered(ast.NodeTransformer):
    def visit_Call(self, node):
        is_ours = ast.unparse(node.func).startswith("_swe_eval") and len(node.args) > 1
        return self.visit(node.args[-1]) if is_ours else self.generic_visit(node)


@given(st.lists(STATEMENTS, min_size=1, max_size=3))
def test_altered_source_still_evaluates_every_expression(statements):
    source = "def test_a():\n" + "".join(f"    {statement}\n" for statement in statements)
    altered = altered_python(source).files["t.py"].split(b"\n", 1)[1]
    text = ast.unparse(Unaltered().visit(ast.parse(altered)))
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Compare | ast.Call):
            assert ast.unparse(node) in text.replace("7340033", "1")


def test_go_targets_and_their_subtests_fail_and_other_tests_are_skipped():
    source = b"""package p
func TestA(t *testing.T) { t.Run("b", func(sub *testing.T) { TestUsed(sub) }) }
func TestUsed(t *testing.T) {}
func TestOther(t *testing.T) {}
func TestMain(m *testing.M) {}
"""
    altered = AlteredTests()
    alter_go(altered, {"a_test.go": source}, ["example.test/p.TestA/b", "ExampleC"])
    text = altered.files["a_test.go"]
    assert altered.tests == ["example.test/p.TestA/b"] and not first_error("a.go", text)
    assert (text.count(b"defer t.Error("), text.count(b"defer sub.Error(")) == (1, 1)
    assert [line[:14] for line in text.splitlines() if b"SkipNow" in line] == [b"func TestOther"]


def test_a_script_test_is_altered_if_its_title_may_be_a_targets():
    source = b"""#!/usr/bin/env node
/** @jest-environment node */
it("adds", (done) => done(), 50);
it("takes away", () => {});
test.each([1])("takes %s off", async function (n: number) { expect(n).toBe(1); });
"""
    altered = AlteredTests()
    alter_javascript(altered, {"a.test.ts": source}, ["a > adds", "a > takes 1 off", "a > absent"])
    lines = altered.files["a.test.ts"].splitlines()
    assert altered.tests == ["a > adds", "a > takes 1 off"]
    assert lines[:3] == [*source.splitlines()[:2], b"// @ts-nocheck"]
    assert [b"_test(" in line for line in lines[3:6]] == [True, False, True]
    assert not first_error("a.ts", altered.files["a.test.ts"])
