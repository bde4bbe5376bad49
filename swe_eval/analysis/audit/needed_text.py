"""Messages, values and exception types that the hidden tests expect of the gold patch alone."""

import re
from collections.abc import Iterator
from itertools import groupby

from swe_eval.analysis.audit.parsed_task import Need, ParsedTask
from swe_eval.analysis.audit.patched_code import PatchedFile, StringLiteral

PHRASE_WORDS = 3  # fewer words in a row are shared by chance
MIN_CONSTANT_LENGTH = 4
MAX_CONSTANTS = 300  # each is looked for in all of the tests' strings
MAX_SHOWN_LENGTH = 200

_PLACEHOLDER = re.compile(
    r"%(?:\(\w++\))?[-+#0]?\d*+(?:\.\d++)?[srdifgvqwxT]|\$\{[^{}]*+\}"
    r"|(?<![A-Za-z^_}])\{[\w.\[\]()!:]*+\}|\{\d*+\}"
)
_ESCAPE = re.compile(r"\\[ntrsdwb](?![a-z]{2})|\\n(?=[A-Z])")
_WORD = re.compile(r"[^\W_]++(?:_++[^\W_]++)*+")
_SEAM = re.compile(r"""["'][\s\\+]*+[rbfu]{0,2}["']""")  # between the parts of a string
_READS = re.compile(r"(?:[=!]=|\bin|\bin [(\[{].*|\bcase|\w\[|(?:get|pop|with|attr)\(.*)$")
_IS_READ = re.compile(r"[=!]=|(?:not )?in\b")
_IMPORTS = re.compile(r"\b(?:import|from|require\()$|^$")
_DECLARES_SETTING = re.compile(r"add_?(?:config|option|ini|argument|setting)|register", re.I)
_CHECKS = re.compile(r"(?i)assert|expect|match|raises|warns|equal|want|should|==")
_EXCEPTION = re.compile(r"\b[A-Z]\w*(?:Error|Exception|Warning)\b")
_EXPECTS_EXCEPTION = re.compile(r"(?i)raises|warns|throw|rejects")
_RAISES = re.compile(r"\b(?:raise|throw|warn)\b|Warning\b")

Phrase = tuple[str, ...]


def find_needed_text(task: ParsedTask) -> Iterator[Need]:
    """Find what the tests expect the fix to say, give or raise, in the gold patch's own words."""
    messages = list(_find_messages(task))
    yield from messages
    yield from _find_constants(task, "\n".join(need.needs for need in messages))
    yield from _find_exceptions(task)


def _fixed_parts(literal: StringLiteral) -> list[str]:
    """Split a string at the places where formatting fills something in."""
    return _PLACEHOLDER.split(literal.value)


def _words(text: str) -> list[str]:
    return _WORD.findall(_ESCAPE.sub("  ", text))


def _phrases(words: list[str]) -> list[Phrase]:
    lower = [word.lower() for word in words]
    return list(zip(*(lower[start:] for start in range(PHRASE_WORDS)), strict=False))


def _find_messages(task: ParsedTask) -> Iterator[Need]:
    """Find runs of words that are in a new string of each patch, and nowhere before."""
    written: dict[Phrase, str] = {}
    for file in task.sources:
        for literal in file.added_literals:
            for part in _fixed_parts(literal):
                if " " in part.strip():
                    written.update(dict.fromkeys(_phrases(_words(part)), literal.value))
    shared = [
        literal
        for file in task.test_files
        for literal in file.added_literals
        if written and not written.keys().isdisjoint(_phrases(_words(literal.value)))
    ]
    if not shared:
        return
    known = {*_phrases(_words(task.statement)), *_phrases(_words(_SEAM.sub("", task.old_text)))}
    reported: set[str] = set()
    for literal in shared:
        words = list(_WORD.finditer(_ESCAPE.sub("  ", literal.value)))
        phrases = _phrases([word[0] for word in words])
        is_new = [phrase in written and phrase not in known for phrase in phrases]
        runs = [list(run) for new, run in groupby(range(len(phrases)), is_new.__getitem__) if new]
        if not runs or _is_title(literal):
            continue
        longest = max(runs, key=len)
        message = written[phrases[longest[0]]]
        line = literal.line_with(words[longest[0]][0])
        if message in reported or (tests := task.tests.depending_on(line)) is None:
            continue
        reported.add(message)
        matched = [index for index, phrase in enumerate(phrases) if written.get(phrase) == message]
        start, end = words[matched[0]].start(), words[matched[-1] + PHRASE_WORDS - 1].end()
        needs = literal.value[start:end]
        search = literal.value[
            words[longest[0]].start() : words[longest[-1] + PHRASE_WORDS - 1].end()
        ]
        what = f'the exact wording "{_shorten(needs)}"'
        yield Need("needs_message", needs, what, line, tests, True, search)


def _is_title(literal: StringLiteral) -> bool:
    """Tell whether a string only names a test."""
    return bool(
        re.search(r"\b(?:it|test|describe|It|Describe|Context|Run)\($|^name:$", literal.before)
    )


def _shorten(text: str) -> str:
    text = " ".join(text.split())
    return text if len(text) <= MAX_SHOWN_LENGTH else f"{text[:MAX_SHOWN_LENGTH]}..."


def _find_constants(task: ParsedTask, messages: str) -> Iterator[Need]:
    """Find short strings, such as codes, keys and options, that are new in both patches."""
    expected = [
        (file, literal)
        for file in task.test_code
        for literal in file.added_literals
        if not _is_title(literal)
    ]
    all_expected = "\n".join(literal.value for _, literal in expected)
    for value, source in list(_new_constants(task).items())[:MAX_CONSTANTS]:
        if value not in all_expected or value in messages or _is_given(task, value):
            continue
        is_whole = value == source.value
        pattern = re.compile(_as_token(value))
        for file, literal in expected:
            if not pattern.search(literal.value):
                continue
            line = literal.line_with(value)
            if (tests := task.tests.depending_on(line)) is None:
                continue
            is_read = bool(_READS.search(source.before) or _IS_READ.match(source.after))
            is_checked = _is_checked(file, literal)
            if re.fullmatch(r"--\w[\w-]*", value):
                yield Need(
                    "needs_argument",
                    value,
                    f"the option `{value}`",
                    line,
                    tests,
                    not is_read,
                    value,
                )
            elif _DECLARES_SETTING.search(source.before) and is_whole:
                yield Need(
                    "needs_name", value, f"a setting named `{value}`", line, tests, True, value
                )
            else:
                is_sure = is_checked and not is_read and not (is_whole and value.isidentifier())
                what = f'the exact text "{_shorten(value)}"'
                yield Need("needs_constant", value, what, line, tests, is_sure, value)
            break


def _new_constants(task: ParsedTask) -> dict[str, StringLiteral]:
    """Give the strings of the gold patch, or their fixed parts, that are too short for phrases."""
    constants: dict[str, StringLiteral] = {}
    for file in task.source_code:
        for literal in file.added_literals:
            is_import = file.language != "python" and _IMPORTS.search(literal.before)
            if (
                is_import and not literal.after.startswith((",", ":", ")"))
            ) or literal.before.endswith("require("):
                continue
            for part in map(str.strip, _fixed_parts(literal)):
                is_short = " " not in part or len(_words(part)) < PHRASE_WORDS
                if is_short and len(part) >= MIN_CONSTANT_LENGTH and re.search("[A-Za-z]{2}", part):
                    constants.setdefault(part, literal)
    return constants


def _as_token(value: str) -> str:
    """Write a pattern for a text that is not part of a longer word."""
    start = r"(?<!\w)" if value[0].isalnum() else ""
    end = r"(?!\w)" if value[-1].isalnum() else ""
    return start + re.escape(value) + end


def _is_given(task: ParsedTask, value: str) -> bool:
    words = _words(value)
    if value in task.statement or all(map(task.mentions, words)) or task.mentions(value):
        return True
    return bool(re.search(_as_token(value), task.old_text))


def _is_checked(file: PatchedFile, literal: StringLiteral) -> bool:
    """Tell whether a string is in an assertion, and so is no mere input of its test."""
    passage = next(
        each for each in file.passages if each.lines[-1].number >= literal.lines[0].number
    )
    index = literal.lines[0].number - passage.lines[0].number
    indent = literal.lines[0].indent + 1
    for line in reversed(passage.lines[max(index - 30, 0) : index + 1]):
        if line.code.strip() and line.indent < indent:
            indent = line.indent
            if line.code.lstrip().startswith(("def ", "func ")):
                break
            if _CHECKS.search(line.code):
                return True
    return False


def _find_exceptions(task: ParsedTask) -> Iterator[Need]:
    """Find types of exception or warning that the gold patch is the first to raise there."""
    raised = {
        name
        for file in task.source_code
        for line in file.added
        if _RAISES.search(line.code) and not line.code.lstrip().startswith(("from ", "import "))
        for name in _EXCEPTION.findall(line.code)
        if not task.mentions(name) and not any(name in old for old in file.removed)
    }
    for file in task.test_code if raised else ():
        for line in file.added:
            if not _EXPECTS_EXCEPTION.search(line.code):
                continue
            for name in sorted(raised.intersection(_EXCEPTION.findall(line.code))):
                if (tests := task.tests.depending_on(line)) is not None:
                    what = f"the code to raise `{name}`"
                    yield Need("needs_exception", name, what, line, tests, False)
