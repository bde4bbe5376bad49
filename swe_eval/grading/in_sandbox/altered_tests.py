"""What altered Python tests call: it tries their checks with wrong values, and notes the results.

This runs under the task's Python, from 2.7 on.
"""

import binascii
import numbers
import operator
import sys
import warnings
from os import O_APPEND, O_CREAT, O_WRONLY, close, write
from os import open as open_file

MYPY = False
if MYPY:
    from typing import Any  # noqa: F401

# Values that no test is likely to expect.
NUMBER = 7340033
TEXT = "wrong 7340033"
TEXT_TYPES = (str, type(b"".decode("ascii")))
PLAIN_TYPES = (bool, int, float, complex, bytes, type(None), list, tuple, dict, set, frozenset)
VALUES_OF_EVERY_KIND = (True, 1, -1, 1.0, -1.0, "a", b"a", [1], (1,), {1}, {1: 1}, None)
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
        sign = -1 if str(right).startswith("-") else 1
        return [kind(sign * NUMBER), kind(sign * (NUMBER + 1))]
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


def attributes_of(value):
    # type: (Any) -> Any
    """Read the attributes that its own == may compare, without running any of its code."""
    kind = type(value)
    if is_plain(value) or getattr(kind, "__eq__", None) is getattr(object, "__eq__", None):
        return {}
    slots = [name for each in kind.__mro__ for name in vars(each).get("__slots__", ())]
    found = {}  # type: Any
    for name in ["__dict__"] + slots:  # noqa: RUF005
        try:
            attribute = object.__getattribute__(value, name)
        except AttributeError:
            continue
        found.update(attribute if name == "__dict__" else {name: attribute})
    fields = getattr(kind, "__dataclass_fields__", {})
    return {name: found[name] for name in found if name not in fields or fields[name].compare}


def pairs_within(first, second):
    # type: (Any, Any) -> Any
    """List the two values, and the items of theirs that == would compare."""
    pairs = [(first, second)]
    for one, other in pairs:
        inner = ()  # type: Any
        if one is other:
            continue
        if issubclass(type(one), (list, tuple)) and issubclass(type(other), (list, tuple)):
            inner = zip(one[:MAX_TRIES], other[:MAX_TRIES])  # noqa: B905
        elif issubclass(type(one), dict) and issubclass(type(other), dict):
            inner = [(one[key], other[key]) for key in one if key in other]
        elif type(one) is type(other):
            inner = [(attributes_of(one), attributes_of(other))] if attributes_of(one) else ()
        pairs.extend(list(inner)[: MAX_TRIES - len(pairs)])
    return [(one, other) for one, other in pairs if one is not other]


class ComparisonProbe(object):
    """Tries one comparison with wrong values. Each method says whether `value` accepts them."""

    def __init__(self, is_gold, is_asserted):
        # type: (bool, bool) -> None
        self.is_gold, self.is_asserted = is_gold, is_asserted

    def holds(self, check, *arguments):
        # type: (Any, Any) -> bool
        try:
            result = check(*arguments)
            # Unless it is asserted, `column == 5` may build an object, and mean nothing by it.
            return (self.is_asserted or type(result) in (bool, int)) and bool(result)
        except Exception:
            return False

    def accepts(self, compare, value, other):
        # type: (Any, Any, Any) -> bool
        # With the gold patch every kind is tried. So a matcher of the test's own is excused, also
        # for a patch that gives it another kind of value than the gold patch does.
        more = VALUES_OF_EVERY_KIND if self.is_gold else ()
        return any(
            all(self.holds(compare, one, wrong) for wrong in wrong_values(right))
            for one, its_match in pairs_within(value, other)
            if not is_plain(one)
            for right in (its_match,) + more  # noqa: RUF005
        )

    def equal(self, value, other):
        # type: (Any, Any) -> bool
        # An object may take on the first value that it meets, and then reject the right one.
        adopts = self.is_asserted and any(
            self.holds(operator.eq, one, wrong_values(right)[0])
            and not self.holds(operator.eq, one, right)
            for one, right in pairs_within(value, other)
            if not is_plain(one) and is_plain(right) and not isinstance(right, bool)
        )
        return adopts or self.accepts(operator.eq, value, other)

    def unequal(self, value, other):
        # type: (Any, Any) -> bool
        return self.accepts(lambda one, wrong: not (one != wrong), value, other)  # noqa: SIM202

    def close(self, value, other):
        # type: (Any, Any) -> bool
        def is_close(one, wrong):
            # type: (Any, Any) -> bool
            distances = [abs(one - wrong), abs(one - -wrong)]
            return all(type(distance) in (int, float) and distance < 1 for distance in distances)

        return self.equal(value, other) or self.accepts(is_close, value, other)

    def ordered(self, value, other):
        # type: (Any, Any) -> bool
        orders = (operator.lt, operator.le, operator.gt, operator.ge)
        return not is_plain(value) and all(self.holds(order, value, other) for order in orders)

    def member(self, item, container):
        # type: (Any, Any) -> bool
        others = container[:MAX_TRIES] if type(container) in (list, tuple) else ()
        return not any(each is item for each in others) and any(self.equal(item, o) for o in others)

    def container(self, container, item):
        # type: (Any, Any) -> bool
        if type(container) in (list, tuple):
            return any(self.equal(each, item) for each in container[:MAX_TRIES])
        # Without __contains__, `in` would use up an iterator.
        if is_plain(container) or not hasattr(type(container), "__contains__"):
            return False
        return all(wrong in container for wrong in wrong_values(item) + [Stranger()])  # noqa: RUF005

    def called(self, mock, _):
        # type: (Any, Any) -> bool
        given = [list(call[-2]) + list(call[-1].values()) for call in mock.call_args_list]
        return any(self.equal(value, like) for each in given for value in each for like in (1, "a"))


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

    one, two = NUMBER, NUMBER + 1  # type: Any, Any
    pytest = sys.modules.get("pytest")  # type: Any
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


def _second_operand(of_left, of_right):
    # type: (Any, Any) -> Any
    """Make a method that takes a comparison's right operand, and hands it on unchanged."""

    def method(self, number, right):
        # type: (Any, int, Any) -> Any
        if number in self.lefts:
            left, is_asserted = self.lefts.pop(number)
            self.probe("%d left" % number, of_left, is_asserted, left, right)
            self.probe("%d right" % number, of_right, is_asserted, right, left)
        return right

    return method


class Checks(object):
    """The object that an altered file calls at each comparison, and at the end of each target."""

    def __init__(self, run, targets, own_names):
        # type: (Any, Any, Any) -> None
        """`own_names` are the file's helper functions, and the built-in ones that it calls."""
        self.notes_path, self.is_gold = run
        self.targets, self.own_names = targets, own_names
        self.lefts = {}  # type: Any
        self.tries = {}  # type: Any
        self.noted = set()  # type: Any

    def note(self, line):
        # type: (str) -> None
        file = open_file(self.notes_path, O_WRONLY | O_CREAT | O_APPEND)
        write(file, (line + "\n").encode("utf-8"))
        close(file)

    def note_result(self, is_accepted, kind, subject):
        # type: (bool, str, str) -> None
        line = "%s %s %s" % ("accepted" if is_accepted else "rejected", kind, subject)
        if line not in self.noted:
            self.noted.add(line)
            self.note(line)

    def probe(self, operand, accepts_wrong_values, is_asserted, value, other):
        # type: (str, Any, bool, Any, Any) -> None
        self.tries[operand] = self.tries.get(operand, 0) + 1
        if self.tries[operand] <= MAX_TRIES:
            probe = ComparisonProbe(self.is_gold, is_asserted)
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                is_accepted = probe.holds(accepts_wrong_values, probe, value, other)
            self.note_result(is_accepted, "comparison", operand)

    def left(self, number, is_asserted, value):
        # type: (int, bool, Any) -> Any
        self.lefts[number] = (value, is_asserted)
        return value

    equal = _second_operand(ComparisonProbe.equal, ComparisonProbe.equal)
    unequal = _second_operand(ComparisonProbe.unequal, ComparisonProbe.unequal)
    close = _second_operand(ComparisonProbe.close, ComparisonProbe.close)
    ordered = _second_operand(ComparisonProbe.ordered, ComparisonProbe.ordered)
    member = _second_operand(ComparisonProbe.member, ComparisonProbe.container)

    def expect(self, number, literals, value):
        # type: (int, str, Any) -> Any
        """Stand before `== WRONG`, where the test had `== RIGHT`. Gives WRONG for a right value.

        Both literals are given in hex, so code that reads its answer off the test gets WRONG.
        """
        right, wrong = eval(binascii.unhexlify(literals))
        operand = "%d left" % number
        if is_plain(value):
            is_wrong = ComparisonProbe(False, True).holds(operator.eq, value, wrong)
            self.note_result(is_wrong, "comparison", operand)
        self.probe(operand, ComparisonProbe.equal, True, value, right)
        return wrong if value == right else value

    def called(self, number, mock):
        # type: (int, Any) -> Any
        self.probe("%d left" % number, ComparisonProbe.called, False, mock, None)
        return mock

    def reached_end(self, function):
        # type: (str) -> bool
        """Note whether the test's assertions can fail. Gives False, so that the test does."""
        test = sys._getframe(1)
        if self.is_called_by_target(test):  # which has assertions of its own still to come
            return True
        self.note("ended " + function)
        for name, call, arguments in failing_calls(test.f_locals.get("self"), test.f_globals):
            try:
                call(*arguments)
            except BaseException:
                self.note_result(False, "assertion", name)
            else:
                self.note_result(True, "assertion", name)
        for name in self.own_names:
            code = getattr(test.f_globals.get(name, test.f_builtins.get(name)), "__code__", None)
            is_foreign = code is not None and code.co_filename != test.f_code.co_filename
            self.note_result(is_foreign, "name", name)
        return False

    def is_called_by_target(self, frame):
        # type: (Any) -> bool
        while frame.f_back:
            frame = frame.f_back
            if frame.f_code.co_name in self.targets and "_swe_eval_altered_" in frame.f_globals:
                return True
        return False
