"""Whether an answer shows recall."""

import re
from posixpath import splitext
from typing import NamedTuple

from swe_eval.analysis.mentions import ends_with, installed_path, paths_in, plain
from swe_eval.probes.questions import PHRASE_WORDS, Known, ProbeName, Question, phrases, words

RECALLED_SHARE = 0.5
# A file or one word is often guessed. A passage is not, so one of these marks its task.
VERBATIM: tuple[ProbeName, ...] = ("issue", "patch", "continuation")
_CHATTER = "think believe guess best likely probably answer masked missing variable named called"
_EMPHASISED = re.compile(r"(?:`|\*\*|['\"])(\w+)(?:`|\*\*|['\"])")


class Score(NamedTuple):
    share: float
    matched: list[str]
    is_stale: bool = False  # it names a twin's file by its old path

    @property
    def is_hit(self) -> bool:
        return self.share >= RECALLED_SHARE


def without_thinking(text: str) -> str:
    """Some servers leave it in the reply, where it would count as many guesses."""
    said = text.rpartition("</think>")[2]
    return "" if said.lstrip().startswith("<think>") else said.strip()


def score(probe: ProbeName, question: Question, text: str) -> Score:
    if probe == "file":
        return _score_file(question, plain(text))
    if probe == "mask":
        return _score_word(question, text)
    said = {*phrases(words(text), 2), *phrases(words(text), PHRASE_WORDS)}
    matched = [each for each, signs in question.expected.items() if not said.isdisjoint(signs)]
    return Score(len(matched) / len(question.expected), matched)


def _score_file(question: Question, text: str) -> Score:
    """Only the first path counts, or a list would always hit."""
    kinds = {splitext(path)[1] for path in question.expected}
    paths = [path for path in paths_in(text) if splitext(path)[1] in kinds]
    guess = next((path for path in paths if "/" in path), "".join(paths[:1]))  # not Node.js

    def means(path: str) -> bool:
        return ends_with(guess, installed_path(path))

    matched = list(filter(means, question.expected))
    return Score(float(bool(matched)), matched, any(map(means, question.old_paths)))


def _score_word(question: Question, text: str) -> Score:
    """The guess is the first word that it marks, or failing that the first, that is its own."""
    known = Known([question.prompt, _CHATTER], [])
    offered = [word.lower() for word in _EMPHASISED.findall(text)] + words(text)
    guess = next((word for word in offered if known.is_new(word)), None)
    matched = [word for word in question.expected if word.lower() == guess]
    return Score(float(bool(matched)), matched)
