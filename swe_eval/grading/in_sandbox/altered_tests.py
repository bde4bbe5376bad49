"""What altered Python tests call: it tries their checks with wrong values, and notes the results.

This runs under the task's Python, from 2.7 on. A wrong value never depends on the right one, so a
matcher that belongs to the test gives the same answer for every patch.
"""

import numbers
import operator
import sys
import warnings
from os import O_APPEND, O_CREAT, O_WRONLY, close, write
from os import open as open_file

MYPY = False
if MYPY:
    from typing import Any  # noqa: F401

NUMBER, TEXT = 7340033, "wrong 7340033"
TEXT_TYPES = (str, type(b"".decode("ascii")))
PLAIN_TYPES = (bool, int, float, complex, bytes, type(None), list, tuple, dict, set, frozenset)
MAX_TRIES = 1000  # of one comparison, and of the items inside one value


class Stranger(object):
    """Equal to nothing, even for an __eq__ that only compares attributes."""

    def __init__(self):
        # type: () -> None
        self.own = object()

    def __getattr__(self, name):
        # type: (str) -> object
        return object()


def wrong_values(right):
    # type: (Any) -> Any
    """List values of the same kind. Numbers come in pairs, as one may be equal modulo something."""
    if isinstance(right, bool):
        return [True, False]
    if isinstance(right, numbers.Number):
        is_standard = type(right).__name__ in ("float", "Decimal", "Fraction")
        kind = type(right) if is_standard else int  # type: Any
        return [kind(NUMBER), kind(NUMBER + 1)]
    if isinstance(right, TEXT_TYPES):
        return [TEXT]
    if isinstance(right, bytes):
        return [TEXT.encode("ascii")]
    if type(right) in (list, tuple, set, frozenset) and right:
        return [type(right)([TEXT])]
    if type(right) is dict and right:
        return [{TEXT: TEXT}]
    return [Stranger()]


def is_plain(value):
    # type: (Any) -> bool
    return type(value) in PLAIN_TYPES or type(value) in TEXT_TYPES


def pairs_within(first, second):
    # type: (Any, Any) -> Any
    """Give the two values, and the items of theirs that == would compare, each way round."""
    pairs = [(first, second)]
    for one, other in pairs:
        if one is other:
            continue
        yield one, other
        yield other, one
        inner = ()  # type: Any
        if isinstance(one, (list, tuple)) and isinstance(other, (list, tuple)):
            inner = zip(one[:MAX_TRIES], other[:MAX_TRIES])  # noqa: B905
        elif isinstance(one, dict) and isinstance(other, dict):
            inner = [(one[key], other[key]) for key in one if key in other]
        elif type(one) is type(other) and hasattr(type(one), "__dataclass_fields__"):
            names = [name for name, field in one.__dataclass_fields__.items() if field.compare]
            inner = [(getattr(one, name, None), getattr(other, name, None)) for name in names]
        pairs.extend(list(inner)[: MAX_TRIES - len(pairs)])


def holds(check, *arguments):
    # type: (Any, Any) -> bool
    try:
        return bool(check(*arguments))
    except Exception:
        return False


def accepts_wrong_values(compare, first, second):
    # type: (Any, Any, Any) -> bool
    return any(
        all(holds(compare, one, wrong) for wrong in wrong_values(other))
        for one, other in pairs_within(first, second)
        if not is_plain(one)
    )


def equals_anything(first, second):
    # type: (Any, Any) -> bool
    return accepts_wrong_values(operator.eq, first, second)


def differs_from_nothing(first, second):
    # type: (Any, Any) -> bool
    return accepts_wrong_values(lambda one, wrong: not (one != wrong), first, second)  # noqa: SIM202


def is_close_to_anything(first, second):
    # type: (Any, Any) -> bool
    def is_close(one, wrong):
        # type: (Any, Any) -> bool
        distances = [abs(one - wrong), abs(one - -wrong)]
        return all(type(distance) in (int, float) and distance < 1 for distance in distances)

    return equals_anything(first, second) or accepts_wrong_values(is_close, first, second)


def is_in_any_order(first, second):
    # type: (Any, Any) -> bool
    orders = (operator.lt, operator.le, operator.gt, operator.ge)
    return first is not second and all(holds(order, first, second) for order in orders)


def is_in_anything(item, container):
    # type: (Any, Any) -> bool
    if type(container) in (list, tuple):
        if any(each is item for each in container):
            return False
        return any(equals_anything(item, each) for each in container[:MAX_TRIES])
    # Without __contains__, `in` would use up an iterator.
    if is_plain(container) or not hasattr(type(container), "__contains__"):
        return False
    return all(wrong in container for wrong in wrong_values(item) + [Stranger()])  # noqa: RUF005


def failing_calls(case, module):
    # type: (Any, Any) -> Any
    """List calls that must raise, by name: those of a TestCase, of pytest and of the test's own."""

    def around_nothing(function, *arguments):
        # type: (Any, Any) -> Any
        with function(*arguments):
            pass

    def approximately_equal():
        # type: () -> None
        assert one == pytest.approx(-one)

    one, two, pytest = NUMBER, NUMBER + 1, sys.modules.get("pytest")  # type: Any, Any, Any
    arguments = {
        "assertEqual": [(one, two), (TEXT, ""), ([one], [two]), ({one: one}, {one: two})],
        "assertNotEqual assertIsNot assertGreater assertLess": [(one, one)],
        "assertAlmostEqual assertIs assertGreaterEqual": [(one, two)],
        "assertLessEqual": [(two, one)],
        "assertCountEqual assertSequenceEqual assertListEqual": [([one], [two])],
        "assertTrue assertIsNotNone": [(None,)],
        "assertFalse assertIsNone fail": [(one,)],
        "assertIn": [(one, [two])],
        "assertNotIn": [(one, [one])],
        "assertIsInstance": [(one, list)],
        "assertRegex": [("", TEXT)],
        "assertRaises": [(KeyError, int)],
        "assertRaisesRegex assertRaisesMessage": [(KeyError, TEXT, int)],
    }  # type: Any
    calls = [
        (name, getattr(case, name), each)
        for names in arguments
        for name in names.split()
        for each in arguments[names]
        if hasattr(type(case), name) and hasattr(type(case), "assertEqual")
    ]
    if hasattr(type(case), "assertRaises"):
        calls.append(("assertRaises", around_nothing, (case.assertRaises, KeyError)))
    if pytest:
        calls += [
            ("pytest.fail", pytest.fail, (TEXT,)),
            ("pytest.raises", around_nothing, (pytest.raises, KeyError)),
            ("pytest.warns", around_nothing, (pytest.warns, BytesWarning)),
            ("pytest.approx", approximately_equal, ()),
        ]
    if "raises" in module:  # SymPy's, or pytest's under its bare name
        calls.append(("raises", around_nothing, (module["raises"], KeyError)))
        calls.append(("raises", module["raises"], (KeyError, lambda: None)))
    return calls


def _second_operand(accepts_anything):
    # type: (Any) -> Any
    """Make a method that takes a comparison's right operand, and hands it on unchanged."""

    def method(self, number, right):
        # type: (Any, int, Any) -> Any
        waiting = self.lefts.pop(number, ())
        self.tries[number] = self.tries.get(number, 0) + 1
        if waiting and self.tries[number] <= MAX_TRIES:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                accepted = holds(accepts_anything, waiting[0], right)
            self.note_once("accepted" if accepted else "rejected", number)
        return right

    return method


class Checks(object):
    def __init__(self, notes_path):
        # type: (str) -> None
        self.notes_path = notes_path
        self.lefts, self.tries, self.noted = {}, {}, set()  # type: Any, Any, Any

    def note(self, kind, subject):
        # type: (str, object) -> None
        file = open_file(self.notes_path, O_WRONLY | O_CREAT | O_APPEND)
        write(file, ("%s %s\n" % (kind, subject)).encode("utf-8"))
        close(file)

    def note_once(self, kind, subject):
        # type: (str, object) -> None
        if (kind, subject) not in self.noted:
            self.noted.add((kind, subject))
            self.note(kind, subject)

    def left(self, number, value):
        # type: (int, Any) -> Any
        self.lefts[number] = (value,)
        return value

    equal = _second_operand(equals_anything)
    unequal = _second_operand(differs_from_nothing)
    close = _second_operand(is_close_to_anything)
    ordered = _second_operand(is_in_any_order)
    member = _second_operand(is_in_anything)

    def reached_end(self, function):
        # type: (str) -> bool
        """Note whether the test's assertions can fail. Gives False, so that the test does."""
        self.note("ended", function)
        test = sys._getframe(1)
        for name, call, arguments in failing_calls(test.f_locals.get("self"), test.f_globals):
            try:
                call(*arguments)
            except BaseException:
                self.note_once("rejected", name)
            else:
                self.note_once("accepted", name)
        return False
