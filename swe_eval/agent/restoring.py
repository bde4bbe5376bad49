"""Checking that steps which are executed again leave the files that the model believes it has."""

import re
from collections.abc import Callable, Collection, Sequence
from typing import NoReturn

from swe_eval.agent.repetition import PASSING, Repeat
from swe_eval.errors import InfrastructureError
from swe_eval.trajectory.events import Event, Fork, Restored
from swe_eval.trajectory.queries import replies

# Gives those of the words that the sandbox's changed files hold, or have in their names.
WordSearch = Callable[[Collection[str]], set[str]]

_WORD = re.compile(r"[^\W_]+")
_CUT = re.compile(r"\[\.\.\. .* cut \.\.\.\]")


class Diverged(Exception):
    """The steps so far, executed again, do not lead to where they led."""

    def __init__(self, reason: str, kept: int) -> None:
        super().__init__(reason)
        self.kept = kept  # how many of the trajectory's events still hold


class Restoration:
    """Is told of each repeated action, and raises Diverged at the first that matters.

    A difference matters if the exit code or the number of words has changed, or if a new word is
    in a file that the attempt has written: the name of a temporary file, say, or a commit's hash.
    Steps that a fork copied from another run are only noted.
    """

    def __init__(self, events: Sequence[Event], find_words: WordSearch) -> None:
        self._events, self._find_words = events, find_words
        self._places = {id(event): place for place, event in enumerate(events)}
        forks = [place for place, event in enumerate(events) if isinstance(event, Fork)]
        self._first_own = forks[-1] + 1 if forks else 1
        self._new_words: list[tuple[Repeat, set[str]]] = []
        self._output_differs_at: int | None = None
        self._exit_code_differs_at: int | None = None

    def add(self, repeat: Repeat) -> None:
        words = new_words(repeat.then.output, repeat.now.output)
        is_different = words is None or repeat.exit_code_differs
        is_different |= repeat.then.kind == "read" and repeat.output_differs  # of a file's digest
        if (is_different or words) and self._output_differs_at is None:
            self._output_differs_at = repeat.step
        if repeat.exit_code_differs and self._exit_code_differs_at is None:
            self._exit_code_differs_at = repeat.step
        if self._places[id(repeat.result)] < self._first_own:
            return
        if is_different:
            how = "ended differently" if repeat.exit_code_differs else "printed something else"
            self.diverge(repeat.result, f"Step {repeat.step} {how} when it was executed again.")
        if words:
            self._new_words.append((repeat, words))

    def finish(self) -> Restored:
        self._check_new_words()
        return Restored(
            step=len(replies(self._events)),
            output_differs_at=self._output_differs_at,
            exit_code_differs_at=self._exit_code_differs_at,
        )

    def diverge(self, event: Event, reason: str) -> NoReturn:
        """Give up `event` and all after it, or more if an earlier step is the cause."""
        if (place := self._places[id(event)]) < self._first_own:
            raise InfrastructureError(reason)
        self._check_new_words()
        raise Diverged(reason, place)

    def _check_new_words(self) -> None:
        if not self._new_words:
            return
        in_files = self._find_words({word for _, words in self._new_words for word in words})
        for repeat, words in self._new_words:
            if words & in_files:
                reason = f"Step {repeat.step} showed other files when it was executed again."
                raise Diverged(reason, self._places[id(repeat.result)])


def new_words(then: str, now: str) -> set[str] | None:
    """Give the words of an output that are new, in any order. None if more than words changed."""
    old, new = _words_in(then), _words_in(now)
    return set(new) - set(old) if len(old) == len(new) else None


def _words_in(output: str) -> list[str]:
    """List the words, without times and the like, unless those may be part of a file's name."""

    def if_in_name(found: re.Match[str]) -> str:
        start, end = found.span()
        before, after = output[max(start - 1, 0) : start], output[end : end + 2]
        is_in_name = before in ("-", "/") or re.fullmatch(r"[./][a-z]", after)
        return found[0] if is_in_name or found[0].startswith("tmp") else ""

    lines = PASSING.sub(if_in_name, output).split("\n")
    # A longer duration moves the place at which a long output is cut.
    if cut := next((number for number, line in enumerate(lines) if _CUT.fullmatch(line)), None):
        del lines[cut - 1 : cut + 2]
    return _WORD.findall("\n".join(lines))
