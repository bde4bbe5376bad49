"""A problem statement that leaves open what the fixed code should do."""

import re
from collections.abc import Iterator

from swe_eval.analysis.audit.parsed_task import ParsedTask
from swe_eval.tasks.audit import TaskFinding

MAX_SENTENCE_LENGTH = 400

_SENTENCE_END = re.compile(r"(?<=[.?!])\s++|\n")
# What a program printed, and the hints of a form for issues.
_NOT_THE_REPORTERS = re.compile(r"(?s)```.*?(?:```|\Z)|<!--.*?(?:-->|\Z)")
_TWO_ANSWERS = re.compile(
    r"(?i)\b(?:should|expect)\b.{0,100}\beither\b.{0,150}\b(?:should|will|raise)\b.{0,100}\bor\b"
    r"|\b(?:should|expect \w+ to) either\b.{0,150}\bor\b"
)
_QUESTION = re.compile(
    r"(?i)\bshould\b.{0,150}\bor\b.{0,40}\bshould\b.{0,100}\?"
    r"|\b(?:not sure|unsure|don['\u2019]t know) (?:how|what|whether|which|if)\b.{0,80}\bshould\b"
)
# What the reporter should do, where the report belongs, and how to write the fix.
_NOT_BEHAVIOUR = re.compile(
    r"(?i)\b(?:I|you) should\b|\bshould (?:I|you)\b"
    r"|\b(?:fix|patch|PR|issue|report|ticket|tests?|docs|documentation) should\b"
    r"|\bshould(?:/could| we| this| it)?(?: either| rather| also)? (?:be |have been )?"
    r"(?:go (?:here|in|to)|live|belong|count as|(?:re)?open(?:ed)? (?:an?|this|here)"
    r"|filed?|posted|asked|(?:reported|raised) (?:here|upstream|to|in|against)|considered"
    r"|fix(?:ed)?|solved?|done|implement(?:ed)?|tested|document(?:ed)?|backport(?:ed)?"
    r"|label(?:l?ed)?|an? (?:\w+ )?(?:bug|feature|issue|ticket|PR))\b"
)
# With a condition, two answers may be one rule: "either the number, or None if it is blank".
_CONDITION = re.compile(
    r"(?i)\b(?:when(?:ever)?|if|unless|otherwise|depending|based on|according|in case|for"
    r"|respectively|never|not both|as before)\b|\beither (?:be|accept|take|have|contain)\b"
)
_GOES_ON_TO_ANSWER = re.compile(r"(?i)\bshould\b.{0,200}\b(?:but|however|though)\b")


def find_open_choice(task: ParsedTask) -> Iterator[TaskFinding]:
    """Find a sentence that asks what should happen, or offers two answers."""
    if not (task.gold_parts and task.test_parts):
        return
    every = _SENTENCE_END.split(_NOT_THE_REPORTERS.sub("\n", task.statement))
    sentences = [
        sentence
        for sentence in (each[:MAX_SENTENCE_LENGTH] for each in dict.fromkeys(every))
        if (_TWO_ANSWERS.search(sentence) or _QUESTION.search(sentence))
        and not _NOT_BEHAVIOUR.search(sentence)
    ]
    if not sentences:
        return
    surely_open = next(filter(_is_surely_open, sentences), None)
    verb = "leaves" if surely_open else "may leave"
    yield TaskFinding(
        kind="open_choice",
        verdict="unfair" if surely_open else "ok",
        method="text",
        detail=f"The problem statement {verb} open what the code should do, "
        "but the tests were written for the gold patch's choice.",
        quote=task.quote_statement(surely_open or sentences[0]),
    )


def _is_surely_open(sentence: str) -> bool:
    if _QUESTION.search(sentence):
        return not _GOES_ON_TO_ANSWER.search(sentence)
    return not _CONDITION.search(sentence, sentence.lower().find("either"))
