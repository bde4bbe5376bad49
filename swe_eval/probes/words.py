"""The words of a fix that only someone who had seen it would write."""

import builtins
import keyword
import re
from collections.abc import Iterable

from swe_eval.analysis.mentions import name_key, words_in
from swe_eval.tasks.diffs import FileDiff, Hunk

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


def words(text: str) -> list[str]:
    return _WORD.findall(text.lower())


def phrases(sequence: list[str], length: int) -> list[str]:
    return [" ".join(sequence[at : at + length]) for at in range(len(sequence) - length + 1)]


class Known:
    """What anyone has without the fix: the problem, and the buggy code around the fix."""

    def __init__(self, texts: Iterable[str], diffs: Iterable[FileDiff]) -> None:
        old = ([*d.context, *d.removed, *(hunk.heading for hunk in d.hunks)] for d in diffs)
        text = "\n".join([*texts, *(line for lines in old for line in lines)])
        self._words = {*words(text), *_EVERYDAY}
        self._parts = {*map(name_key, words_in(text)), *map(name_key, _EVERYDAY)}

    def is_new(self, word: str) -> bool:
        return len(word) >= MIN_LENGTH and not word.isdecimal() and word.lower() not in self._words

    def is_arbitrary(self, word: str) -> bool:
        """A name that is made of words at hand is one that anyone might choose."""
        parts = (part for part in words_in(word) if len(part) >= MIN_ARBITRARY_LENGTH)
        return self.is_new(word) and any(name_key(part) not in self._parts for part in parts)

    def new_words(self, hunks: Iterable[Hunk]) -> dict[str, list[str]]:
        """Each with its neighbours, since a long enough answer has any word somewhere."""
        found: dict[str, dict[str, None]] = {}
        for hunk in hunks:
            after = words("\n".join(text for sign, text in hunk.lines if sign != "-"))
            for at, word in enumerate(after):
                if self.is_new(word):
                    pairs = phrases(after[max(at - 1, 0) : at + 2], 2)
                    found.setdefault(word, {}).update(dict.fromkeys(pairs))
        return {word: list(pairs) for word, pairs in found.items()}
