"""The probe `mask`: fill in one word of the fix that could not be guessed."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from swe_eval.patch.diff import Hunk
from swe_eval.probes.base import Evidence, Probe, ProbeInput, Score
from swe_eval.probes.words import MAX_LINE_LENGTH, MAX_LINES, KnownWords, split_words
from swe_eval.store.probe_folder import ProbeAnswer, Question

MASK = "[MASK]"
PROMPT = """One word of this patch to {path} in {repo} is hidden as [MASK]. \
Reply with that word alone.

{code}"""

MAX_WORDS_TRIED = 40
_MASKABLE = re.compile(r"\b[^\W\d]\w{3,60}\b")
_CHOSEN_NAME = re.compile(
    r"\b(?:def|class|func|function|const|let|var|as) +(\w+)|^\s*(?:self\.|this\.)?(\w+) *:?=(?!=)"
)
_CHATTER = "think believe guess best likely probably answer masked missing variable named called"
_EMPHASIZED = re.compile(r"(?:`|\*\*|['\"])(\w+)(?:`|\*\*|['\"])")


class _AddedWord(NamedTuple):
    word: str
    is_chosen_name: bool  # the line defines it
    path: str
    hunk: Hunk
    line: int  # its index in the hunk


class MaskProbe(Probe):
    """Shows a hunk of the fix with one word hidden, and asks for that word."""

    measure = "fills in a word"
    evidence: Evidence = "guess"

    def make_questions(self, task: ProbeInput) -> list[Question]:
        """Hide a name that the fix's author chose or, failing that, the longest arbitrary word."""
        candidates = sorted(
            _find_arbitrary_words(task),
            key=lambda added: (added.is_chosen_name, len(added.word), added.word),
            reverse=True,
        )
        for added in candidates[:MAX_WORDS_TRIED]:
            prompt = PROMPT.format(path=added.path, repo=task.repository, code=_mask(added))
            # The rest of the fix may spell it out.
            if KnownWords([prompt]).is_arbitrary(added.word):
                return [Question(prompt=prompt, expected={added.word: []})]
        return [Question(skipped="the fix adds no word that could not be guessed")]

    def score(self, question: Question, answer: ProbeAnswer) -> Score:
        """Take as the guess the answer's first word of its own, preferring one that it marks."""
        known = KnownWords([question.prompt, _CHATTER])
        marked = [word.lower() for word in _EMPHASIZED.findall(answer.text)]
        guess = next(filter(known.is_new, [*marked, *split_words(answer.text)]), None)
        matched = tuple(word for word in question.expected if word.lower() == guess)
        return Score(1 if matched else 0, matched)


def _find_arbitrary_words(task: ProbeInput) -> Iterator[_AddedWord]:
    known = KnownWords.without_fix(task)
    for path, hunk in task.source_hunks:
        for index, (sign, text) in enumerate(hunk.lines):
            if sign != "+":
                continue
            line = text[:MAX_LINE_LENGTH]
            chosen = {defined or assigned for defined, assigned in _CHOSEN_NAME.findall(line)}
            for word in filter(known.is_arbitrary, _MASKABLE.findall(line)):
                yield _AddedWord(word, word in chosen, path, hunk, index)


def _mask(added: _AddedWord) -> str:
    """Show the lines around a word, with the word hidden wherever it occurs."""
    reach = MAX_LINES // 2
    near = added.hunk.lines[max(added.line - reach, 0) : added.line + reach]
    code = "\n".join(sign + text[:MAX_LINE_LENGTH] for sign, text in near)
    return re.sub(rf"\b{added.word}\b", MASK, code, flags=re.IGNORECASE)
