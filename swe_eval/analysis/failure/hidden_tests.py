"""What the hidden tests ask for, read from the test patch, for a failure that has no log."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from swe_eval.analysis.attempt_data import AttemptData
from swe_eval.analysis.failure.comparison import Clues, PatchComparison, Site
from swe_eval.analysis.failure.quoting import function_of, name_test, quote_code
from swe_eval.analysis.failure.statements import (
    CodeStatement,
    read_statements,
    without_strings,
    words_in,
)
from swe_eval.analysis.failure.tracebacks import Frame
from swe_eval.patch.diff import read_diff
from swe_eval.util.grammars import has_grammar

MAX_FILES = 50
MAX_TESTS = 100
MAX_ASSERTION_LENGTH = 170
SHORT_ASSERTION_LENGTH = 70  # one as short may need the line that computes its value
MIN_TEXT_LENGTH = 8
MIN_CASE_LENGTH = 12  # a shorter line, such as `pass`, shows nothing

_ASSERTION = re.compile(
    r"^(?:await )?assert|\b_?(?:assert|raises|warns|require\.|fnmatch_lines|check_|verify)[\w.!]*\("
    r"|\bexpect\(|\bt\.(?:Error|Fatal)",
    re.IGNORECASE,
)
_DEFINED = re.compile(r"(?:async )?(?:def|class|func|function) (\w+)|([A-Za-z_]\w*) ?[:=](?!=)")
_PARAMETER = re.compile(r"[(,] ?(\w+)(?: ?:[^,=]{1,60})?(?: ?=|(?=[,)]))")
_KEYWORD = re.compile(r"(?:^|[(, ])(\w+)=(?!=)")
_TEXT = re.compile(r""""([^"]{2,200})"|'([^']{2,200})'""")
_PLACEHOLDER = re.compile(r"%\(?\w*\)?[srd]|\{[^{}]{0,40}\}")


@dataclass(frozen=True)
class Demand:
    """What a failing test seems to ask of a patch."""

    sentence: str
    clues: Clues | None  # None: the sentence itself says what the gold patch does


@dataclass(frozen=True)
class _Test:
    id: str
    name: str  # for a sentence
    statements: list[CodeStatement]  # as far as the test patch shows it

    @property
    def added(self) -> list[CodeStatement]:
        return [each for each in self.statements if each.changed]

    @cached_property
    def assertions(self) -> list[CodeStatement]:
        """Those that the test patch adds or changes."""
        return [each for each in self.added if _is_assertion(each)]

    def clues(self, statement: CodeStatement | None) -> Clues:
        close = f"{self.id.partition('[')[2]} {statement.text if statement else ''}"
        return Clues(self.id, close, " ".join(each.text for each in self.statements))


class HiddenTestCode:
    """The code of the hidden tests that the test patch shows."""

    def __init__(self, attempt: AttemptData) -> None:
        self._problem = "".join(attempt.task.problem_statement.split())
        self._listed = [*attempt.task.fail_to_pass, *(attempt.grade.tests if attempt.grade else ())]
        self._diffs = dict(list(read_diff(attempt.test_patch).items())[:MAX_FILES])
        self._statements = [
            statement
            for path, diff in self._diffs.items()
            if has_grammar(path) or any(_ASSERTION.search(line[:200]) for line in diff.added)
            for statement in read_statements(path, diff, "+")
        ]

    def statement_at(self, frame: Frame) -> str:
        """Give the whole statement of which a traceback may show only one line."""
        shown = frame.code.partition("\n")[0].partition("  #")[0].rstrip("\\, ")
        for each in self._statements:
            is_there = each.path == frame.path and frame.line in each.lines
            if is_there and shown in each.text:
                return each.text
        return " ".join(frame.code.split("\n"))

    def code_of(self, test: str) -> str:
        return " ".join(each.text for each in self._read_test(test).statements)

    def find_demand(
        self, tests: Sequence[str], comparison: PatchComparison, how: str, *, own_only: bool = False
    ) -> Demand:
        """Pick the line of `tests` that the patch is likeliest not to meet.

        `how` says what is known of them, as in "fails", and is empty if they may as well pass.
        With `own_only`, the line is never one from outside those tests.
        """
        read = [self._read_test(test) for test in tests[:MAX_TESTS]]
        if comparison.is_complete and (demand := next(self._missing_names(read, comparison), None)):
            return demand
        need = _Need(comparison, self._problem, self._removed)
        chosen = [(test, need.pick(test.assertions)) for test in read if test.assertions]
        if not chosen:
            test = max(read, key=lambda each: bool(each.added))
            if own_only and not test.added:
                return Demand(f"{test.name} {how}.", test.clues(None))
            return self._demand_of_cases(test, need, how)
        test, statement = max(chosen, key=lambda pair: need.weigh(pair[1]))
        code = _quote_in_context(test, statement)
        if not how:
            said = "checks"
        elif len(test.assertions) == 1 and self._is_surely_all(test):
            said = f"{how}, and its one new assertion is"
        else:
            said = f"{how}, {'probably' if need.weigh(statement) >= 1 else 'perhaps'} at"
        return Demand(f"{test.name} {said} {code}.", test.clues(statement))

    def _is_surely_all(self, test: _Test) -> bool:
        """Tell whether the assertions found for a test are its own, and all of its new ones."""
        first = test.assertions[0]
        if any(
            each.changed and each.indent and not each.function and _is_assertion(each)
            for each in self._statements
            if each.path == first.path
        ):
            return False
        if first.scopes[0].is_class and first.scopes[0].name in words_in(test.id):
            return True
        name = function_of(test.id)
        namesakes = {each.partition("[")[0] for each in self._listed if function_of(each) == name}
        return len(namesakes) <= 1 or not first.scopes[-1].indent

    @cached_property
    def _removed(self) -> str:
        lines = (line for diff in self._diffs.values() for line in diff.removed)
        return "".join("".join(lines).split())

    def _demand_of_cases(self, test: _Test, need: "_Need", how: str) -> Demand:
        """Describe a test that gets no new assertion, but perhaps new cases or fixtures."""
        file, parameters = test.id.partition("::")[0], test.id.partition("[")[2]
        others = {function_of(each) for each in self._listed} - {function_of(test.id)}
        lines = test.added
        # The cases of a test's decorator may seem to be the end of the test above.
        if parameters or not lines:
            in_file = (e for e in self._statements if e.path == file or file not in self._diffs)
            lines = [each for each in in_file if each.changed and not each.is_import]
        lines = [
            each
            for each in lines
            if others.isdisjoint(scope.name for scope in each.scopes)
            or (parameters and each.text.endswith((",", "]", "])")) and not _is_assertion(each))
            or (parameters and each.text.startswith(("(", "[", "@")))
        ]
        lines = [each for each in lines if len(each.changed) >= MIN_CASE_LENGTH]
        # Parameters that are written out in the id say more than any guess.
        start = parameters.removesuffix("]")[:20]
        if not lines or (start and any(start in each.changed for each in lines)):
            return Demand(f"{test.name} {how}." if how else "", test.clues(None))
        line = need.pick(lines)
        code = quote_code(line.changed, MAX_ASSERTION_LENGTH, need.focus_in(line.changed))
        said = f"{test.name} {how}, and the" if how else "The"
        return Demand(f"{said} test patch adds {code}.", test.clues(line))

    def _missing_names(self, tests: list[_Test], comparison: PatchComparison) -> Iterator[Demand]:
        """Find a name that the tests use, and that only the gold patch defines."""
        names, parameters = _defined_by_gold(comparison)
        own = {found for each in self._statements if each.changed for found in _defined_in(each)}
        files = {each.path for test in tests for each in test.statements}
        outermost = (each for each in self._statements if each.changed and not each.indent)
        imports = [each for each in outermost if each.is_import and each.path in files]
        uses = [("The hidden tests need", each) for each in imports]
        uses += [(f"{test.name} needs", each) for test in tests for each in test.added]
        for who, statement in uses:
            bare = without_strings(statement.changed)
            keywords = [] if "subTest(" in statement.text else _KEYWORD.findall(bare)
            used = [(name, names[name]) for name in sorted(words_in(bare) & names.keys() - own)]
            used += [(f"{name}=", parameters[name]) for name in keywords if name in parameters]
            for name, site in used:
                code = quote_code(statement.text, focus=statement.text.find(name))
                place = site.path if site.function == name else site
                sentence = (
                    f"{who} `{name}`, which the gold patch adds to {place} and this patch does not"
                )
                yield Demand(f"{sentence}: {code}.", None)

    def _read_test(self, test: str) -> _Test:
        name, file = function_of(test), test.partition("::")[0]
        if " " in name:
            name = self._function_with_docstring(name) or name
        found = [
            each
            for each in self._statements
            if any(scope.name == name for scope in each.scopes)
            and (each.path.endswith(file) or "::" not in test or not has_grammar(file))
        ]
        # Several classes may have a test of one name.
        named = words_in(test)
        in_class = [e for e in found if not e.scopes[0].is_class or e.scopes[0].name in named]
        shown = name if name != function_of(test) else name_test(test)
        return _Test(test, shown, in_class or found)

    def _function_with_docstring(self, docstring: str) -> str | None:
        """Find the test that Django lists by its docstring's first line."""
        for diff in self._diffs.values():
            for hunk in diff.hunks:
                name = None
                for text in (hunk.heading, *(text for sign, text in hunk.lines if sign != "-")):
                    if found := re.match(r"\s*(?:async )?def (test\w*)", text):
                        name = found[1]
                    elif docstring in text:
                        return name
        return None


class _Need:
    """Scores how much a test's line needs of what only the gold patch has."""

    def __init__(self, comparison: PatchComparison, problem: str, removed: str) -> None:
        """`problem` and `removed`, the tests' old lines, are given without their spaces."""
        self._problem, self._removed = problem, removed
        self._new = comparison.new_words
        lacking = [each for gap in comparison.gaps for each in gap.lacking]
        self._functions = {gap.gold.function for gap in comparison.gaps if not gap.own}
        self._used = {word for each in lacking for word in each.words if len(word) > 3} - {"self"}
        sites = comparison.own_sites
        known = " ".join(each.text for site in sites for each in site.statements)
        known += " ".join(each.text for site in comparison.gold_sites for each in site.removed)
        self._texts = [text for text in islice(_values_in(lacking), MAX_TESTS) if text not in known]

    def pick(self, statements: list[CodeStatement]) -> CodeStatement:
        """Of equals it takes the last, since a test mostly checks its setup first."""
        return max(reversed(statements[:MAX_TESTS]), key=self.weigh)

    def weigh(self, statement: CodeStatement) -> float:
        words = words_in(statement.changed)
        new = sum(1 if len(word) > 2 else 0.25 for word in words & self._new)
        quotes = sum(text in statement.text for text in self._texts)
        bare = "".join(statement.text.split())
        # The old code met a line that only moves, and the agent saw to the problem's own example.
        is_met = bare in self._removed or bare.removeprefix("assert")[:40] in self._problem
        return (
            min(new, 3)
            + 2 * min(quotes, 2)
            + 2 * bool(statement.words & self._functions)
            + min(len(words & self._used), 3) / 4
            - 2 * is_met
        )

    def focus_in(self, code: str) -> int:
        """Give the place in some code that most needs to be seen."""
        return next((code.index(text) for text in self._texts if text in code), 0)


def _values_in(statements: list[CodeStatement]) -> Iterator[str]:
    """Find the parts of messages, and the returned values, that a test might spell out."""
    for statement in statements:
        value = statement.text.removeprefix("return ")
        if value != statement.text and len(value) >= MIN_CASE_LENGTH:
            yield value
        for found in _TEXT.findall(statement.changed):
            pieces = map(str.strip, _PLACEHOLDER.split("".join(found)))
            yield from (p for p in pieces if len(p) >= MIN_TEXT_LENGTH or "\\" in p[:-1])


def _is_assertion(statement: CodeStatement) -> bool:
    is_definition = statement.text.startswith(("def ", "async def ", "class ", "@"))
    return not is_definition and bool(_ASSERTION.search(statement.text[:200]))


def _quote_in_context(test: _Test, statement: CodeStatement) -> str:
    """Quote an assertion with the block that it opens, or the line that computes its value."""
    at = test.statements.index(statement)
    code = statement.text
    if code.endswith(":") and test.statements[at + 1 :]:
        code += f" {test.statements[at + 1].text}"
    quoted = quote_code(code, MAX_ASSERTION_LENGTH, focus=code.find(statement.changed[:20]))
    if len(code) <= SHORT_ASSERTION_LENGTH:
        for earlier in reversed(test.statements[:at]):
            name, _, value = earlier.text.partition(" = ")
            if "(" in value and words_in(name) & (statement.words - {"self"}):
                return f"{quoted}, after {quote_code(earlier.text, SHORT_ASSERTION_LENGTH + 30)}"
    return quoted


def _defined_in(statement: CodeStatement) -> Iterator[str]:
    if found := _DEFINED.match(statement.text):
        yield found[1] or found[2]


def _defined_by_gold(comparison: PatchComparison) -> tuple[dict[str, Site], dict[str, Site]]:
    """Give the names, and the parameters, that the gold patch defines and the agent's lacks."""
    names: dict[str, Site] = {}
    parameters: dict[str, Site] = {}
    for gap in comparison.gaps:
        for each in gap.lacking:
            if each.changed == each.text and (each.is_signature or not each.indent):
                names |= dict.fromkeys(_defined_in(each), gap.gold)
            # A hunk may begin within a signature, and show only its end.
            text = each.text
            ends_signature = text.endswith("):") and text.count("(") < text.count(")")
            if (each.is_signature and not gap.gold.is_new) or ends_signature:
                parameters |= dict.fromkeys(_PARAMETER.findall(f",{each.changed},"), gap.gold)
    new = comparison.new_words
    return (
        {name: site for name, site in names.items() if name in new},
        {name: site for name, site in parameters.items() if name in new},
    )
