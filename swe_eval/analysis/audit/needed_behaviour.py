"""Behaviour that the hidden tests check, and that the statement does not ask for."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice

from swe_eval.analysis.audit.needed_names import defined_name, mocked_name
from swe_eval.analysis.audit.parsed_task import Certainty, Need, ParsedTask
from swe_eval.analysis.audit.patched_code import CodeLine
from swe_eval.tasks.audit import TaskFinding

MIN_WORD_LENGTH = 4
STEM_LENGTH = 5  # "relation" and "relational" count as one word
MAX_LINE_LENGTH = 200  # of a line that is compared with the others
MAX_TITLE_WORDS = 3
MAX_SIBLINGS = 300
MAX_SENTENCE_LENGTH = 400

_MEMBER_OR_KEY = re.compile(r"""(?<=[."'])[A-Za-z][^\W_]*+(?:_[^\W_]++)++""")
_PART = re.compile(r"[A-Z]?[a-z]++|[A-Z]+(?![a-z])")
_CHECKS_CALLS = re.compile(r"\.assert_(?:not_|any_|has_)?call|\.call_(?:count|args)\b")
_EXCEPTION = re.compile(r"\b[A-Z]\w{0,60}(?:Error|Exception|Warning)\b")
_EXPECTS_EXCEPTION = re.compile(r"(?i)raises|warns|toThrow|\.throws|rejects")
_RAISES = re.compile(r"\b(?:raise|throw|warn)\b|^\s*+(?:category=)?\w*Warning\b|, \w*Warning\b")
_SENTENCE_END = re.compile(r"(?<=[.?!])\s++|\n")
# Each asks what should happen, or offers two answers. Advice on how to do it is not among them.
_OPEN_CHOICES = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"\b(?:should|expect)\b.{0,100}\beither\b.{0,150}\b(?:should|will|raise)\b.{0,100}\bor\b",
        r"\b(?:should|expect \w+ to) either\b.{0,150}\bor\b",
        r"\bshould\b.{0,150}\bor\b.{0,40}\bshould\b.{0,100}\?",
        r"\b(?:not sure|unsure|don't know) (?:how|what|whether|which|if)\b.{0,80}\bshould\b",
    )
]


def find_needed_behaviour(task: ParsedTask) -> Iterator[Need]:
    """Find exceptions, calls and cases that the tests check beyond what the statement says."""
    yield from _find_exceptions(task)
    yield from _find_checked_calls(task)
    yield from _find_sibling_cases(task)
    yield from _find_other_subjects(task)


def find_open_choice(task: ParsedTask) -> Iterator[TaskFinding]:
    """Find a sentence that leaves open what the fixed code should do."""
    if not (task.gold_parts and task.test_parts):
        return
    for whole in _SENTENCE_END.split(task.statement):
        sentence = whole[:MAX_SENTENCE_LENGTH]
        if any(pattern.search(sentence) for pattern in _OPEN_CHOICES):
            yield TaskFinding(
                kind="open_choice",
                verdict="unfair",
                method="text",
                detail="The problem statement leaves open what the code should do, "
                "but the tests were written for the gold patch's choice.",
                quote=task.quote_statement(sentence),
            )
            return


def _find_exceptions(task: ParsedTask) -> Iterator[Need]:
    """Find types of exception or warning that the gold patch is the first to raise there."""
    raised: set[str] = set()
    for file in task.source_code:
        new = (line.code for line in file.added if _RAISES.search(line.code))
        code = "\n".join(line for line in new if not line.lstrip().startswith(("from ", "except")))
        raised |= set(_EXCEPTION.findall(code)) - set(_EXCEPTION.findall("\n".join(file.removed)))
    for file in task.test_code if raised else ():
        for line in file.added:
            if not _EXPECTS_EXCEPTION.search(line.code):
                continue
            for name in sorted(raised.intersection(_EXCEPTION.findall(line.code))):
                if task.mentions(name) or (tests := task.tests.depending_on(line)) is None:
                    continue
                # The old file may show by example which type the project raises in such a case.
                is_usual = task.has_old_code and name in task.old_words
                certainty: Certainty = "maybe" if is_usual else "sure"
                what = f"the code to raise `{name}`"
                yield Need("needs_exception", name, what, line, tests, certainty)


def _find_checked_calls(task: ParsedTask) -> Iterator[Need]:
    """Find tests that mock a function and check its calls, which ties them to one way to fix."""
    for file in task.test_code:
        if any(map(_CHECKS_CALLS.search, file.old_text.split("\n"))):
            continue  # the old tests show that these calls matter
        checking = {task.tests.scopes_of(x) for x in file.added if _CHECKS_CALLS.search(x.code)}
        for literal in file.added_literals if checking else ():
            line, name = literal.lines[0], mocked_name(literal)
            if not name or task.tests.scopes_of(line) not in checking:
                continue
            if literal.value not in task.statement and (tests := task.tests.depending_on(line)):
                what = f"particular calls of `{literal.value}` (they mock it, and check the calls)"
                yield Need("needs_private_hook", name, what, line, tests, "sure")


def _parts(name: str) -> list[str]:
    return [part.lower() for part in _PART.findall(name)]


def _find_sibling_cases(task: ParsedTask) -> Iterator[Need]:
    """Find a check that is repeated for a sibling of what the statement names.

    The statement is about `get_width`, and the tests have the same line again with `get_height`.
    """
    fix = "\n".join(line.text for file in task.source_code for line in file.added)
    for siblings in islice(_pairs_of_siblings(task), MAX_SIBLINGS):
        named, other = sorted(siblings, key=task.mentions, reverse=True)
        [own_word] = [b for a, b in zip(named.split("_"), other.split("_"), strict=True) if a != b]
        if not task.mentions(named) or task.mentions(other) or task.mentions(own_word):
            continue
        # Unless the fix is about it too, the line may only check that it still works.
        is_fixed = any(word in fix for word in other.split("_") if len(word) > STEM_LENGTH)
        if is_fixed and (tests := task.tests.depending_on(siblings[other])):
            what = f"the fix for `{named}` to cover `{other}` too"
            yield Need("needs_behaviour", other, what, siblings[other], tests, "sure")


def _pairs_of_siblings(task: ParsedTask) -> Iterator[dict[str, CodeLine]]:
    """Find two added lines that differ only in one word of a member or key, by those names."""
    by_pattern: dict[tuple[str, ...], dict[str, CodeLine]] = defaultdict(dict)
    for line in (line for file in task.test_code for line in file.added if line.code.strip()):
        text = line.text.strip()
        for found in _MEMBER_OR_KEY.finditer(text) if len(text) <= MAX_LINE_LENGTH else ():
            words = found[0].split("_")
            for index in range(len(words)):
                others = "_".join([*words[:index], "*", *words[index + 1 :]])
                pattern = (text[: found.start()], others, text[found.end() :])
                by_pattern[pattern].setdefault(found[0], line)
    return (each for each in by_pattern.values() if len(each) == 2)


def _find_other_subjects(task: ParsedTask) -> Iterator[Need]:
    """Find a new test that is named after a new function, in a word that the statement lacks."""
    functions = {
        part: name
        for file in task.source_code
        for line in file.added
        if line.code.lstrip().startswith(("def ", "func ", "function "))
        and (name := defined_name(line, file.language))
        and name not in task.old_words
        for part in _parts(name)[-1:]
    }
    if not functions:
        return
    stems = {part[:STEM_LENGTH] for part in _parts(task.statement)}
    for file in task.test_code:
        for line in file.added:
            test = defined_name(line, file.language) or ""
            # A longer name is a sentence, whose last word need not be the test's subject.
            parts = _parts(test)
            word = parts[-1] if parts[:1] == ["test"] and len(parts) <= MAX_TITLE_WORDS else ""
            if len(word) < MIN_WORD_LENGTH or word not in functions or test in file.old_words:
                continue
            tests = task.tests.depending_on(line) if word[:STEM_LENGTH] not in stems else None
            # A task's only test is about the statement's subject, in whichever words.
            if tests and len(tests) < len(task.tests.fail_to_pass):
                what = f"the behaviour that the gold patch adds in `{functions[word]}`"
                yield Need("needs_behaviour", functions[word], what, line, tests, "sure")
