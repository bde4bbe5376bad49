"""The strings with which a test explains its own failure. They ask nothing of the fix."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from swe_eval.analysis.audit.patched_code import CodeLine, Language, PatchedFile, StringLiteral

_TOKEN = re.compile(r"""[\w.]++(?:!?\(|=(?!=))?|[()\[\]{},"]""")
_ASSIGNMENT = re.compile(r"\s*+(?:(?:const|let|var) )?(\w++) *+:?=(?!=)")
_PASSES_T = re.compile(r"\s*+(?:$|(?:t|b|tb|\w++\.[Tt](?:\(\))?),)")
_EXPECTS_WORDING = re.compile(r"(?i)(?:raise|warn)s?_?(?:message|regex)")
_MESSAGE_KEYWORDS = {
    "msg": re.compile(r"(?i)assert|subTest"),
    "err_msg": re.compile("assert"),
    "msg_prefix": re.compile("assert"),
    "id": re.compile(r"\bparam$"),
    "ids": re.compile(r"(?:parametrize|fixture)$"),
}

_TESTIFY = r"(?:assert|require|suite|s|a|r|)\."
_NODE = r"(?:\w+\.)?(?:assert|t)(?:\.strict)?\."
# For each function, how many arguments come before the message. Go's `t` is not counted.
_ARGUMENTS_BEFORE_MESSAGE: dict[Language, dict[str, int]] = {
    "python": {
        r"(?:pytest|self)\.(?:x?fail|subTest)|AssertionError|print": 0,
        r"(?:\w+\.)?assert_?(?i:|true|false|is_?none|is_?not_?none)": 1,
        r"(?:\w+\.)?assert(?:Not)?(?:Equals?|Is|IsNot|In|IsInstance|Regex|RegexpMatches)": 2,
        r"(?:\w+\.)?assert(?:Greater|Less)(?:Equal)?": 2,
        r"(?:\w+\.)?assert(?:Count|Dict|List|MultiLine|Sequence|Set|Tuple)Equal": 2,
        r"(?:\w+\.)?assert(?:Not)?AlmostEqual|(?:\w+\.)*assert_(?:array_)?equal": 3,
    },
    "go": {
        rf"(?:\w+\.)?(?:t|b|f|tb|tt|)\.(?:Fatal|Log|Skip)f?|{_TESTIFY}Fail(?:Now)?f?": 0,
        r"(?:\w+\.)?(?:t|b|f|tb|tt)\.Errorf?": 0,
        rf"{_TESTIFY}(?:Not?)?(?:True|False|Nil|Error|Empty|Zero|Panics|Positive|Negative)f?": 1,
        rf"{_TESTIFY}(?:InDelta|InEpsilon|WithinDuration|Eventually|Never)f?": 3,
        rf"{_TESTIFY}(?:Not)?(?:\w*Eq\w*|\w*Contains|Error[IA]s|Len|Regexp|Same|IsType)f?": 2,
        rf"{_TESTIFY}(?:Greater|Less|Exactly|ElementsMatch|Subset|PanicsWith\w+)f?": 2,
    },
    "rust": {
        r"(?:panic|unreachable|e?println)!|[\w.]*\.expect(?:_err)?": 0,
        r"(?:debug_)?assert!": 1,
        r"(?:debug_)?assert_(?:eq|ne)!": 2,
    },
    "script": {
        rf"(?:{_NODE}|expect\.|done\.)?(?:fail|pass)|console\.\w+": 0,
        rf"assert|expect|{_NODE}(?:ok|notOk|true|false|truthy|falsy|exists|is[A-Z]\w+)": 1,
        r"[\w.]*\.(?:to|should)\.[\w.]*(?:equal|eql|include|contain|match)": 1,
        rf"{_NODE}(?:\w*[eE]qual|is|not|same|match|doesNotMatch|regex|include|notInclude)": 2,
        rf"{_NODE}(?:throws|throwsAsync|rejects|doesNotThrow|doesNotReject)": 2,
    },
}
_CALLS = {
    language: [(re.compile(pattern), count) for pattern, count in calls.items()]
    for language, calls in _ARGUMENTS_BEFORE_MESSAGE.items()
}

_Place = tuple[CodeLine, int]


@dataclass
class _Arguments:
    """An open bracket or a Python `assert`, and how far it has been read."""

    function: str
    message_from: int | None  # the position of the first argument that is a message
    is_in_message: bool  # all of it is, as with the arguments of "...".format()
    is_statement: bool = False
    position: int = 0
    keyword: str = ""

    @property
    def is_at_message(self) -> bool:
        if self.is_in_message:
            return True
        if takers := _MESSAGE_KEYWORDS.get(self.keyword):
            return bool(takers.search(self.function)) and not _EXPECTS_WORDING.search(self.function)
        return self.message_from is not None and self.position >= self.message_from


def without_failure_messages(file: PatchedFile) -> list[StringLiteral]:
    """List the strings that a patch adds to a file of tests, but for the tests' own messages."""
    if file.language == "data" or not file.added_literals:
        return file.added_literals
    # In Chai, the strings in `assert.throws` are the wording that it expects.
    uses_chai = any(x.value == "chai" for passage in file.passages for x in passage.literals)
    places = {
        place
        for passage in file.passages
        if any(literal.is_added for literal in passage.literals)
        for place in _find_messages(passage.lines, file.language, uses_chai=uses_chai)
    }
    return [each for each in file.added_literals if (each.lines[0], each.column) not in places]


def _find_messages(
    lines: list[CodeLine], language: Language, *, uses_chai: bool
) -> Iterator[_Place]:
    """Find where each string starts that is passed as a message, itself or by a variable."""
    stack = [_Arguments("", None, is_in_message=False)]
    unused: dict[str, list[_Place]] = {}  # the strings in each variable, until it is first used
    assigned: list[_Place] = []
    assigned_depth = 0
    for line in lines:
        start = 0
        if len(stack) <= assigned_depth:
            assigned, assigned_depth = [], 0
        if not assigned_depth and (assignment := _ASSIGNMENT.match(line.code)):
            assigned = unused[assignment[1]] = []
            start, assigned_depth = assignment.end(), len(stack)
        for token in _TOKEN.finditer(line.code, start):
            text, inner = token[0], stack[-1]
            if text == '"':
                assigned.append((line, token.start()))
                # Node takes a string in place of the expected error for the message.
                is_second = inner.position == 1 and inner.message_from == 2
                if inner.is_at_message or (is_second and _expects_throw(inner.function)):
                    yield line, token.start()
            elif text == ",":
                inner.position, inner.keyword = inner.position + 1, ""
            elif text in ")]}":
                if len(stack) > 1:  # a hunk may begin inside brackets
                    stack.pop()
            elif language == "python" and text in ("assert", "assert("):
                stack.append(_Arguments("", 1, is_in_message=False, is_statement=True))
                if text == "assert(":
                    stack.append(_Arguments("", None, is_in_message=False))
            elif text.endswith("="):
                inner.keyword = text[:-1]
            else:
                places = unused.pop(text.partition(".")[0], [])
                if inner.is_at_message:
                    yield from places
                if text[-1] in "([{":
                    is_chai_throws = uses_chai and _expects_throw(text[:-1])
                    first = 3 if is_chai_throws else _first_message(token, language)
                    stack.append(_Arguments(text[:-1], first, inner.is_at_message))
        if stack[-1].is_statement and not line.code.rstrip().endswith("\\"):
            stack.pop()


def _expects_throw(function: str) -> bool:
    return function.endswith((".throws", ".rejects", ".doesNotThrow", ".doesNotReject"))


def _first_message(call: re.Match[str], language: Language) -> int | None:
    """Give the position of the message among a call's arguments, if it takes one."""
    function = call[0][:-1]
    if function == "Error" and call.string.endswith(("throw new ", "done(new "), 0, call.start()):
        return 0
    count = next((count for each, count in _CALLS[language] if each.fullmatch(function)), None)
    if count and language == "go" and _PASSES_T.match(call.string, call.end()):
        return count + 1
    return count
