"""Messages and values that the hidden tests expect, and that only the gold patch has."""

import re
from collections.abc import Iterator
from itertools import chain, groupby, islice

from swe_eval.analysis.audit.failure_messages import without_failure_messages
from swe_eval.analysis.audit.parsed_task import Certainty, Need, ParsedTask
from swe_eval.analysis.audit.patched_code import CodeLine, PatchedFile, StringLiteral
from swe_eval.analysis.mentions import has_token

PHRASE_WORDS = 3  # fewer words in a row are shared by chance
MIN_CONSTANT_LENGTH = 4
MIN_LAYOUT_ROWS = 2
MAX_CONSTANTS = 300  # each is looked for in all of the tests' strings
MAX_SHOWN_LENGTH = 200
MAX_STATEMENT_LINES = 30  # of one statement of code

_PLACEHOLDER = re.compile(
    r"%(?:\(\w++\))?[-+#0]?\d*+(?:\.\d++)?[srdifgvqwxT]|\$\{[^{}]*+\}"
    r"|(?<![A-Za-z^_}])\{[\w.\[\]()!:]*+\}|\{\d*+\}"
)
_FIELD = re.compile(r"\{[^{}]*+\}")  # of an f-string
_ESCAPE = re.compile(r"\\[ntrsdwb](?![a-z]{2})")
_WORD = re.compile(r"[^\W_]++(?:_++[^\W_]++)*+")
_SEAM = re.compile(r"""["'][\s\\+]*+[rbfu]{0,2}["']""")  # between the parts of a string
# The code before or after a string that the gold patch looks for, and does not put out.
_READ_BEFORE = re.compile(r"(?:[=!]=|\bin|\bcase|\w\[)$|\bin [(\[{]|(?:get|pop|with|attr)\(")
_READ_AFTER = re.compile(r"[=!]=|(?:not )?in\b")
_IMPORT = re.compile(r"\b(?:import|from|require\()$")
_DECLARES_SETTING = re.compile(r"(?i)add_?(?:config|option|ini|argument|setting)")
_CHECKS = re.compile(r"(?i)assert|expect|match|raises|warns|equal|want|should|==|(?:msg|message) =")
_MATCHES_TEXT = re.compile(r'(?i)match|regex|message|msg|contain|include|throw|assertIn\("|" +in ')
_NUMBER = re.compile(r"(?<![\w.])(?:\d{3,}+(?:\.\d++)?|0x[0-9a-fA-F]{2,}+)(?![\w.])")
_LINE_BREAK = re.compile(r"\\n(?:\\\n)?|\\?\n")
_ALIGNED = re.compile(r"\S {3,}+\S|\S {2,}+$")
_EXPECTED_NAME = re.compile(r"(?i)expect|want|str\w*+ *+=|==")
_ROUND_NUMBER = re.compile(r"10+(\.0+)?")
# The code before a string that only names a test, or says why it is skipped.
_TITLE = re.compile(
    r"\b(?:[Ii]t|test|[Dd]escribe|[Cc]ontext|suite|Run)(?:\.\w+)?\($|^\{?(?:name|desc):$"
    r"|skip\w*\(|reason=$"
)
# A plain word, a proper name, a media type, an HTTP header or an encoding.
_COMMON_VALUE = re.compile(
    r"\W*+(?:[^\W\d_][a-z]++|[A-Z]++|[A-Z][a-z]++(?:[ -][A-Z][a-z]++)++"
    r"|(?:application|text|image|audio|video|font|multipart)/[\w.+-]++"
    r"|(?i:utf|latin|iso|sha)-?\d[\w-]*+)\W*+"
)

Phrase = tuple[str, ...]


def find_needed_text(task: ParsedTask) -> Iterator[Need]:
    """Find what the tests expect the fix to say or give, in the gold patch's own words."""
    # Such files are read by the line, and lines of code that both patches share are no message.
    has_unread_fix = any(file.is_unread_code for file in task.sources)
    expected = [
        (file, literal)
        for file in task.test_files
        if not (has_unread_fix and file.is_unread_code)
        for literal in without_failure_messages(file)
        if not _is_title(file, literal)
    ]
    messages = []
    for need in chain(_find_messages(task, expected), _find_parts_of_messages(task, expected)):
        messages.append(need.needs)
        yield need
    yield from _find_constants(task, expected, "\n".join(messages))
    if not messages:
        yield from _find_reworded_messages(task, expected)
    yield from _find_numbers(task)
    yield from _find_layouts(task, expected)


def _is_title(file: PatchedFile, literal: StringLiteral) -> bool:
    """Tell whether a string only names a test, or a case in a Go table of tests."""
    is_key = not literal.before and literal.after.startswith(":")
    begins_case = file.language == "go" and (is_key or literal.before == "{")
    return bool(_TITLE.search(literal.before)) or (begins_case and _is_prose(literal.value))


def _fixed_parts(literal: StringLiteral) -> list[str]:
    """Split a string at the places where formatting fills something in."""
    return (_FIELD if literal.is_f_string else _PLACEHOLDER).split(literal.value)


def _words(text: str) -> list[str]:
    return _WORD.findall(_ESCAPE.sub("  ", text))


def _phrases(text: str) -> list[Phrase]:
    words = [word.lower() for word in _words(text)]
    return list(zip(*(words[start:] for start in range(PHRASE_WORDS)), strict=False))


def _without_spelling(phrase: Phrase) -> Phrase:
    """Reduce each word to what a typo or a plural leaves the same: its set of consonants."""
    return tuple("".join(sorted(set(word.removesuffix("s")) - set("aeiou"))) for word in phrase)


def _is_prose(text: str) -> bool:
    return bool(re.search(r"[^\W\d]{2}[:,.]? ['\"`]?[^\W\d]{2}", text))


def _find_messages(
    task: ParsedTask, expected: list[tuple[PatchedFile, StringLiteral]]
) -> Iterator[Need]:
    """Find runs of words that are in a new string of each patch, and nowhere before."""
    written: dict[Phrase, PatchedFile] = {}
    for source in task.sources:
        for literal in source.added_literals:
            for part in _fixed_parts(literal):
                if " " in part.strip():
                    written.update(dict.fromkeys(_phrases(part), source))
    if not any(phrase in written for _, each in expected for phrase in _phrases(each.value)):
        return
    known = {*_phrases(task.statement), *_phrases(_SEAM.sub("", task.old_text))}
    nearly_known = set(map(_without_spelling, known))
    reported: dict[Phrase, str] = {}
    for file, literal in expected:
        phrases = _phrases(literal.value)
        is_new = [phrase in written and phrase not in known for phrase in phrases]
        runs = [list(run) for new, run in groupby(range(len(phrases)), is_new.__getitem__) if new]
        if not runs:
            continue
        run = max(runs, key=len)
        words = list(_WORD.finditer(_ESCAPE.sub("  ", literal.value)))
        first, last = words[run[0]], words[run[-1] + PHRASE_WORDS - 1]
        new_text = literal.value[first.start() : last.end()]
        line = literal.line_with(first[0])
        if (tests := task.tests.depending_on(line)) is None:
            continue
        start, end = words[runs[0][0]].start(), words[runs[-1][-1] + PHRASE_WORDS - 1].end()
        all_new = literal.value[start:end]
        # Tests that fill in other values need the same message.
        needs = reported.setdefault(phrases[run[0]], _wanted_text(literal, all_new))
        # Two files of data may share a phrase because one is an example of the other.
        are_data = file.language == written[phrases[run[0]]].language == "data"
        is_respelled = all(_without_spelling(phrases[i]) in nearly_known for i in chain(*runs))
        certainty: Certainty = "maybe" if are_data or is_respelled else "sure"
        yield _text_need(needs, line, tests, certainty, new_text)


def _find_parts_of_messages(
    task: ParsedTask, expected: list[tuple[PatchedFile, StringLiteral]]
) -> Iterator[Need]:
    """Find assertions that look for a word or two of a message that the gold patch writes."""
    messages = "\n".join(
        literal.value
        for file in task.source_code
        for literal in file.added_literals
        if len(_words(literal.value)) >= PHRASE_WORDS and _is_prose(literal.value)
    )
    short = ((file, x) for file, x in expected if 0 < len(_words(x.value)) < PHRASE_WORDS)
    for file, literal in islice(short, MAX_CONSTANTS) if messages else ():
        text = _wanted_text(literal, "")
        if len(text) < MIN_CONSTANT_LENGTH or not has_token(messages, text):
            continue
        is_given = text.lower() in task.statement.lower() or has_token(task.old_text, text)
        line = literal.line_with(text)
        if is_given or not _MATCHES_TEXT.search(line.code) or not _is_checked(file, literal):
            continue
        if (tests := task.tests.depending_on(line)) is not None:
            # Nearly any word or two are somewhere in the old code, so a search would hide it.
            what = f'a message with the exact words "{text}"'
            yield Need("needs_message", text, what, line, tests, "sure")


def _find_reworded_messages(
    task: ParsedTask, expected: list[tuple[PatchedFile, StringLiteral]]
) -> Iterator[Need]:
    """Find a new form of a message whose words are mostly old, such as one with other quotes."""
    reworded = (
        literal
        for file in task.source_code
        for literal in file.added_literals
        if _is_prose(literal.value)
    )
    old = {phrase for file in task.source_code for x in file.removed for phrase in _phrases(x)}
    edited = [x for x in islice(reworded, MAX_CONSTANTS) if not old.isdisjoint(_phrases(x.value))]
    if not edited:
        return
    old_text = "".join(_SEAM.sub("", task.old_text).split())
    phrases = {
        phrase
        for literal in edited
        if "".join(literal.value.split()) not in old_text
        for phrase in _phrases(literal.value)
    }
    statement = "".join(task.statement.split())
    for file, literal in islice(expected, MAX_CONSTANTS) if phrases else ():
        text = _wanted_text(literal, "")
        squeezed = "".join(text.split())
        if phrases.isdisjoint(_phrases(text)) or squeezed in statement or squeezed in old_text:
            continue
        line = literal.line_with(text)
        if _is_checked(file, literal) and (tests := task.tests.depending_on(line)):
            yield _text_need(text, line, tests, "maybe", text)
            return


def _wanted_text(literal: StringLiteral, part: str) -> str:
    """Give a test's string without its outer wildcards, or only `part` of a long one."""
    if len(literal.value) > MAX_SHOWN_LENGTH or "\n" in literal.value or "\\n" in literal.value:
        return part
    return literal.value.removeprefix(".*").removesuffix(".*").strip("*^$ \t")


def _text_need(
    text: str, line: CodeLine, tests: list[str], certainty: Certainty, search: str
) -> Need:
    shown = " ".join(text.split())
    if len(shown) > MAX_SHOWN_LENGTH:
        shown = f"{shown[:MAX_SHOWN_LENGTH]}..."
    if _is_prose(text):
        what = f'the exact wording "{shown}"'
        return Need("needs_message", text, what, line, tests, certainty, search)
    what = f'the exact value "{shown}"'
    return Need("needs_constant", text, what, line, tests, certainty, search)


def _find_constants(
    task: ParsedTask, expected: list[tuple[PatchedFile, StringLiteral]], messages: str
) -> Iterator[Need]:
    """Find short strings, such as codes, keys and options, that are new in both patches."""
    all_expected = "\n".join(literal.value for _, literal in expected)
    for value, source in islice(_short_strings(task).items(), MAX_CONSTANTS):
        if value not in all_expected or value in messages or _is_given(task, value):
            continue
        needs = None
        for file, literal in expected:
            is_plain_word = file.language == "data" and value.isalnum()
            if is_plain_word or not has_token(literal.value, value):
                continue
            line = literal.line_with(value)
            if (tests := task.tests.depending_on(line)) is None:
                continue
            if re.fullmatch(r"--\w[\w-]*", value) and not _is_read(source):
                what = f"the option `{value}`"
                yield Need("needs_argument", value, what, line, tests, "sure", value)
            elif value == source.value and _DECLARES_SETTING.search(source.before):
                what = f"a setting named `{value}`"
                yield Need("needs_name", value, what, line, tests, "sure", value)
            else:
                needs = needs or _whole_value(value, source, literal)
                yield _text_need(
                    needs, line, tests, _rate_value(value, source, file, literal), value
                )


def _whole_value(value: str, source: StringLiteral, expected: StringLiteral) -> str:
    """Give what a test expects, where `value` may be only a fixed part of a template."""
    if value == source.value.strip():
        return value
    if " " in source.value.strip():
        return _wanted_text(expected, value)
    return next((x for x in re.split(r"""[\s'"]""", expected.value) if value in x), value)


def _rate_value(
    value: str, source: StringLiteral, file: PatchedFile, expected: StringLiteral
) -> Certainty:
    """A value that is not checked as an output may be an input, which any right fix handles."""
    has_several_words = bool(re.search(r"[a-z][_-][a-z]", value, re.IGNORECASE))
    if file.language == "data":
        return "if_new" if has_several_words and not _is_read(source) else "maybe"
    if _is_checked(file, expected) and not _is_read(source):
        # Anyone may arrive at "December" or "false", but not at the word that a message quotes.
        is_quoted = f"'{value}'" in expected.value and _is_prose(expected.value)
        return "maybe" if _COMMON_VALUE.fullmatch(value) and not is_quoted else "sure"
    is_key = "_" in value.strip("_") and value.isidentifier()
    return "if_new" if is_key else "maybe"


def _find_numbers(task: ParsedTask) -> Iterator[Need]:
    """Find long numbers, such as limits and status codes, that the tests check for."""
    added = "\n".join(line.code for file in task.source_code for line in file.added)
    numbers = {x for x in _NUMBER.findall(added) if not _ROUND_NUMBER.fullmatch(x)}
    if numbers:
        numbers -= set(re.findall(r"[\w.]*\w", task.statement.replace(",", ""))) | task.old_words
    for file in task.test_code if numbers else ():
        for line in file.added:
            for number in _NUMBER.findall(line.code) if _CHECKS.search(line.code) else ():
                if number in numbers and (tests := task.tests.depending_on(line)) is not None:
                    # It may follow from the statement, as 404 does from "not found".
                    what = f"the exact value {number}"
                    yield Need("needs_constant", number, what, line, tests, "maybe")


def _find_layouts(
    task: ParsedTask, expected: list[tuple[PatchedFile, StringLiteral]]
) -> Iterator[Need]:
    """Find a table or a drawing in text, which the tests expect to the last space."""
    if not any(file.added_literals for file in task.source_code):  # so the layout is the old one
        return
    given = " ".join(task.statement.split())
    for file, literal in islice(expected, MAX_CONSTANTS):
        rows = [row for row in _LINE_BREAK.split(literal.value) if row.strip()]
        is_drawn = len(rows) >= MIN_LAYOUT_ROWS and any(map(_ALIGNED.search, rows))
        if (
            not is_drawn
            or file.language == "data"
            or not _EXPECTED_NAME.search(_lead_in(file, literal))
        ):
            continue
        if all(" ".join(row.split()) in given for row in rows):
            continue
        line = literal.line_with(rows[0].strip())
        if tests := task.tests.depending_on(line):
            what = "an exact layout of the output, down to its spaces"
            # The layout may only be that of the test's input, which the code has to keep.
            inputs = (x.value for _, x in expected if x.value != literal.value)
            is_kept = any(all(row.strip() in text for row in rows) for text in inputs)
            certainty: Certainty = "maybe" if is_kept else "sure"
            yield Need("needs_message", "\n".join(rows), what, line, tests, certainty)
            return


def _lead_in(file: PatchedFile, literal: StringLiteral) -> str:
    """Give the code before a string, which may begin on the line above."""
    above = next(islice(file.lines_up_from(literal.lines[0]), 1, None), None)
    is_continued = above and above.code.rstrip().endswith(("\\", "(", "="))
    return f"{above.code} {literal.before}" if above and is_continued else literal.before


def _short_strings(task: ParsedTask) -> dict[str, StringLiteral]:
    """Give the strings of the gold patch, or their fixed parts, that are too short for phrases."""
    found: dict[str, StringLiteral] = {}
    for file in task.source_code:
        for literal in file.added_literals:
            is_go_import = file.language == "go" and literal.stands_alone
            if is_go_import or _IMPORT.search(literal.before):
                continue
            for part in map(str.strip, _fixed_parts(literal)):
                is_short = " " not in part or len(_words(part)) < PHRASE_WORDS
                if is_short and len(part) >= MIN_CONSTANT_LENGTH and re.search("[A-Za-z]{2}", part):
                    found.setdefault(part, literal)
    return found


def _is_given(task: ParsedTask, value: str) -> bool:
    if value in task.statement or task.mentions(value) or all(map(task.mentions, _words(value))):
        return True
    return has_token(task.old_text, value)


def _is_read(literal: StringLiteral) -> bool:
    return bool(_READ_BEFORE.search(literal.before) or _READ_AFTER.match(literal.after))


def _is_checked(file: PatchedFile, literal: StringLiteral) -> bool:
    """Tell whether a string is in an assertion, and so is no mere input of its test."""
    indent = literal.lines[0].indent + 1
    for line in islice(file.lines_up_from(literal.lines[0]), MAX_STATEMENT_LINES):
        if line.code.strip() and line.indent < indent:
            indent = line.indent
            code = line.code.strip()
            is_own = line is literal.lines[0]
            if not is_own and code.startswith(("def ", "func ", "with ", "for ", "it(", "test(")):
                return False
            if _CHECKS.search(code):
                return True
    return False
