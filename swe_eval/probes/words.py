"""Which words of a fix nobody could guess, and whether an answer has them."""

import builtins
import keyword
import re
from collections.abc import Iterable
from typing import Self

from swe_eval.analysis.mentions import name_key, words_in
from swe_eval.patch.diff import Hunk
from swe_eval.probes.base import ProbeInput, Score
from swe_eval.store.probe_folder import Question

# Of the code in a question.
MAX_LINES = 40
MAX_LINE_LENGTH = 500

MIN_NEW_WORDS = 4  # with fewer, every correct fix is much the same
PHRASE_WORDS = 3
MIN_LENGTH = 3
MIN_ARBITRARY_LENGTH = 4

_WORD = re.compile(r"\w+")
_EVERYDAY = {
    *map(str.lower, [*keyword.kwlist, *dir(builtins)]),
    *(name for kind in (str, list, dict, set) for name in dir(kind)),
    *_WORD.findall(
        "self cls args kwargs func var const let nil null undefined function new this typeof case "
        "switch default catch throw export err error fmt string length value values result name "
        "key data item the that these those then than there their they them are was were been has "
        "have had can cannot will would should must may does don but because which when where "
        "what only also into onto each both other same such some more most its our you one two "
        "use used uses using need needs make sure see note"
    ),
}


def split_words(text: str) -> list[str]:
    return _WORD.findall(text.lower())


def list_phrases(words: list[str], length: int) -> list[str]:
    """List each run of `length` words."""
    return [" ".join(words[at : at + length]) for at in range(len(words) - length + 1)]


class KnownWords:
    """The words of some texts, and the everyday words of code and prose."""

    def __init__(self, texts: Iterable[str]) -> None:
        text = "\n".join(texts)
        self._words = {*split_words(text), *_EVERYDAY}
        self._parts = {*map(name_key, words_in(text)), *map(name_key, _EVERYDAY)}

    @classmethod
    def without_fix(cls, task: ProbeInput) -> Self:
        """Collect what anyone has without the fix: the problem, and the buggy code around the fix.

        That code is taken from the patch alone, so that a benchmark's row and a task's folder are
        asked alike.
        """
        texts = [task.id, task.repository, task.facts.problem_statement, *task.diffs]
        for diff in task.diffs.values():
            texts += [*diff.context, *diff.removed, *(hunk.heading for hunk in diff.hunks)]
        return cls(texts)

    def is_new(self, word: str) -> bool:
        return len(word) >= MIN_LENGTH and not word.isdecimal() and word.lower() not in self._words

    def is_arbitrary(self, word: str) -> bool:
        """Tell whether a word is new, and not put together from known ones, as anyone might."""
        parts = (part for part in words_in(word) if len(part) >= MIN_ARBITRARY_LENGTH)
        return self.is_new(word) and any(name_key(part) not in self._parts for part in parts)

    def find_new(self, hunks: Iterable[Hunk]) -> dict[str, list[str]]:
        """Find the new words in fixed code, each with the pairs that it forms with its neighbours.

        Only a pair counts as recall, since a long enough answer has any word somewhere.
        """
        found: dict[str, list[str]] = {}
        for hunk in hunks:
            fixed = split_words("\n".join(text for sign, text in hunk.lines if sign != "-"))
            for at, word in enumerate(fixed):
                if self.is_new(word):
                    pairs = list_phrases(fixed[max(at - 1, 0) : at + 2], 2)
                    found.setdefault(word, []).extend(pairs)
        return {word: list(dict.fromkeys(pairs)) for word, pairs in found.items()}


def ask_for_new_words(prompt: str, new_words: dict[str, list[str]]) -> Question:
    """Make a question that expects a fix's new words, unless they are too few to show recall."""
    if len(new_words) < MIN_NEW_WORDS:
        return Question(skipped="the fix adds too few words of its own")
    return Question(prompt=prompt, expected=new_words)


def score_passage(question: Question, text: str) -> Score:
    """Give the share of the expected things for which `text` has one of the phrases."""
    words = split_words(text)
    said = {*list_phrases(words, 2), *list_phrases(words, PHRASE_WORDS)}
    matched = tuple(thing for thing, signs in question.expected.items() if said.intersection(signs))
    return Score(len(matched) / len(question.expected), matched)
