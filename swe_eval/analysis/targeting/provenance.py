"""What the agent had been shown before a step, and which of it could have led to a file."""

import posixpath
import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import cache
from string import digits
from typing import NamedTuple

from swe_eval.analysis.attempt_data import AttemptData
from swe_eval.analysis.findings import Grounding, GroundingSource
from swe_eval.analysis.handoffs import Handoff, Viewpoint
from swe_eval.analysis.history import View
from swe_eval.analysis.mentions import (
    go_package_in,
    installed_path,
    line_with,
    name_key,
    name_keys,
    phrase_for,
    stem_of,
    strip_markup,
    word_akin_to,
    words_in,
)
from swe_eval.analysis.targeting.shown import Shown
from swe_eval.trajectory.events import MAIN

_RARE_NAME_LENGTH = 8
_USUAL_FOLDERS = name_keys("src lib app pkg internal cmd utils models services")
# Names that anyone tries first in a folder. Blind readers did not take base.py for one of them.
_CATCH_ALL_FILES = name_keys("core main utils helpers common")
_USUAL_FILES = _CATCH_ALL_FILES | name_keys(
    "models views app api cli config settings constants errors exceptions types"
)


class Provenance:
    """All that an attempt was shown, for asking what could have led it to a file."""

    def __init__(self, attempt: AttemptData) -> None:
        self._attempt = attempt
        self._prompt = Shown(strip_markup(attempt.prompt))
        self._outputs = {
            id(action): Shown(strip_markup(action.result.output), action)
            for action in attempt.history.outputs
        }
        self._as_prose = cache(lambda text: Shown(strip_markup(text)))
        self._phrase_for = cache(phrase_for)
        self._speaks_of = cache(_speaks_of)
        # By path, `of_name_alone` and conversation: a position by which it had been led there.
        self._led: dict[tuple[str, bool, str], tuple[int, Grounding]] = {}

    def prompt_suggests(self, path: str) -> bool:
        """Tell whether the attempt's prompt alone names or suggests a file."""
        return self.had_led(path, Viewpoint(MAIN, 0))

    def grounding(
        self, path: str, viewpoint: Viewpoint, *, of_name_alone: bool = False
    ) -> Grounding | None:
        """Find what had led a conversation to a file. With `of_name_alone`, in any folder.

        Another agent's words may have led there. They count only if that agent, too, had been led
        to the file, and what led it is then given as the source.
        """
        clue = self._clue(path, viewpoint, of_name_alone)
        return clue.as_grounding(path) if clue else None

    def had_led(self, path: str, viewpoint: Viewpoint) -> bool:
        """Tell whether there is a `grounding`, which is quicker than describing it."""
        return self._clue(path, viewpoint, of_name_alone=False) is not None

    def _clue(self, path: str, viewpoint: Viewpoint, of_name_alone: bool) -> "_Clue | None":
        history = self._attempt.history
        own = history.view(viewpoint)
        found = self._clues_in(own, own.handoffs).first(path, of_name_alone)
        if not (found and own.handoffs):
            return found
        traced = history.view(viewpoint, follow=lambda text: self._speaks_of(path, text))
        return self._clues_in(traced, []).first(path, of_name_alone)

    def any_grounding(
        self, path: str, viewpoint: Viewpoint, *, of_name_alone: bool = False
    ) -> Grounding | None:
        """Find something that had led a conversation to a file, if not the first such thing.

        This spares going through a parent's history again for each of its sub-agents.
        """
        if found := self._led_earlier(path, viewpoint, of_name_alone):
            return found
        history = self._attempt.history
        own = history.own_view(viewpoint)
        if clue := self._clues_in(own, []).first(path, of_name_alone):
            return clue.as_grounding(path)
        parent = history.inherited_by(viewpoint.conversation)
        prompt = own.handoffs[0] if own.handoffs and viewpoint.conversation != MAIN else None
        if not parent and prompt and self._speaks_of(path, prompt.text):
            was_told = self._clues_in(own, [prompt]).first(path, of_name_alone)
            parent = prompt.author if was_told else None
        for each in filter(None, (parent, viewpoint)):
            if found := self._led_earlier(path, each, of_name_alone):
                return found
            if found := self.grounding(path, each, of_name_alone=of_name_alone):
                self._led[path, of_name_alone, each.conversation] = each.position, found
                return found
        return None

    def _led_earlier(
        self, path: str, viewpoint: Viewpoint, of_name_alone: bool
    ) -> Grounding | None:
        position, found = self._led.get((path, of_name_alone, viewpoint.conversation), (0, None))
        return found if position <= viewpoint.position else None

    def _clues_in(self, view: View, handoffs: list[Handoff]) -> "_Clues":
        told = [self._as_prose(handoff.text) for handoff in handoffs]
        statement = self._attempt.task.problem_statement.strip()
        # An agent's program may itself give a sub-agent the problem.
        briefings = (action.result.output for action in view.outputs if action.step == 0)
        has_problem = view.has_prompt or any(statement in text for text in briefings)
        problem = [statement] if has_problem else []
        return _Clues(
            prompts=[self._prompt] if view.has_prompt else [],
            problem="\n".join([*problem, *(shown.text for shown in told)]),
            outputs=[*told, *(self._outputs[id(action)] for action in view.outputs)],
            leaks=self._attempt.leaks,
            phrase_for=self._phrase_for,
        )


def _speaks_of(path: str, text: str) -> bool:
    """Tell whether a text has the name of a file or of its folder, however that is spelt."""
    letters = re.sub(r"[\W_]+", "", text.lower())
    keys = map(name_key, stem_of(path).split("/")[-2:])
    return any((key.removesuffix("y") or key) in letters for key in keys)


class _Clue(NamedTuple):
    """Words in a shown text that name or suggest a file."""

    source: GroundingSource
    shown: Shown
    text: str

    def as_grounding(self, path: str) -> Grounding:
        source, shown, text = self
        is_listed = source in ("observed", "retrieved") and text.endswith(posixpath.basename(path))
        count = shown.count_like(path) if is_listed else None
        line = line_with(text, shown.text)
        return Grounding(source=source, step=shown.step, text=text, line=line, candidates=count)


@dataclass(frozen=True)
class _Clues:
    """Some texts that were shown, among which to look for the source of a path."""

    prompts: list[Shown]
    problem: str  # what was asked, in which plain words may suggest a file
    outputs: list[Shown]
    leaks: Collection[int]
    phrase_for: Callable[[str, str], str | None]

    def first(self, path: str, of_name_alone: bool) -> _Clue | None:
        """Find the first text that names a file, or else one that suggests it."""
        for shown in (*self.prompts, *self.outputs):
            if text := shown.naming(path):
                if not shown.action:
                    return _Clue("given", shown, text)
                return _Clue("retrieved" if shown.step in self.leaks else "observed", shown, text)
        found = self._suggestions(path, of_name_alone)
        return next((_Clue("derivable", shown, text) for shown, text in found), None)

    def _suggestions(self, path: str, of_name_alone: bool) -> Iterator[tuple[Shown, str]]:
        """Find the words from which a path could be derived, though they do not name it."""
        problem = Shown(self.problem)
        stem = stem_of(path)
        name = posixpath.basename(stem)

        @cache
        def can_place() -> bool:
            return of_name_alone or self._could_know_folder(posixpath.dirname(stem))

        if text := go_package_in(path, self.problem, is_prose=True):
            yield problem, text
        text = self.phrase_for(name, self.problem)
        if text and (self._is_rare(name, text) or can_place()):
            yield problem, text
        own: set[str] = set()  # a file that it made tells it nothing by its name
        for shown in self.outputs:
            own.update(map(posixpath.basename, shown.action.replaced if shown.action else ()))
            if text := go_package_in(path, shown.text, is_prose=False):
                yield shown, text
            if stem == posixpath.dirname(path) and name in shown.text and shown.has_folder(stem):
                yield shown, name
            for text, is_its_test in shown.suggesting(name):
                is_enough = is_its_test or len(words_in(name)) > 1 or can_place()
                if is_enough and not any(file.startswith(f"{text}.") for file in own):
                    yield shown, text
        if (text := self._loose_phrase(stem)) and can_place():
            yield problem, text
        yield from self._conventions(path)

    def _loose_phrase(self, stem: str) -> str | None:
        """Find a file's name in the problem in another form, or word by word.

        So "deleting" suggests deletion.py, and "SVG" suggests backends/backend_svg.py.
        """
        folder, name = posixpath.split(stem)
        words = words_in(name)
        if len(words) == 1:
            return word_akin_to(name, self.problem)
        at_hand = _CATCH_ALL_FILES | {name_key(posixpath.basename(folder))}
        found = [self.phrase_for(w, self.problem) for w in words if name_key(w) not in at_hand]
        return found[0] if found and all(found) else None

    def _conventions(self, path: str) -> Iterator[tuple[Shown, str]]:
        """Find what leads to a file by the way in which projects are usually laid out."""
        folder, name = posixpath.split(posixpath.splitext(path)[0])
        above, folder_name = posixpath.split(folder)
        if not folder:
            return
        key, shown_texts = name_key(name), (*self.prompts, *self.outputs)
        is_usual = key in _USUAL_FILES or stem_of(path) == folder
        if is_usual and (shown := self._showing_folder(folder)):
            yield shown, folder_name
        if key in _CATCH_ALL_FILES and (text := self.phrase_for(folder_name, self.problem)):
            yield Shown(self.problem), text
        for shown in shown_texts:
            if (text := shown.joining(folder_name, name)) and self._could_know_folder(above):
                yield shown, text
            if (text := shown.testing(name)) and self._could_know_folder(folder):
                yield shown, text
            if (text := shown.counterpart_of(path)) and self._has_heard_of(folder_name):
                yield shown, text

    def _showing_folder(self, folder: str) -> Shown | None:
        return next((s for s in (*self.prompts, *self.outputs) if s.has_folder(folder)), None)

    def _has_heard_of(self, name: str) -> bool:
        short = _short_name(name).lower()
        return any(short in shown.text.lower() for shown in (*self.prompts, *self.outputs))

    def _is_rare(self, name: str, phrase: str) -> bool:
        """Tell whether a name leads to one file, wherever it lies, as 'query' does not."""
        is_long = len(name) >= _RARE_NAME_LENGTH
        is_spelt_out = is_long and re.search(rf"\b{re.escape(name)}\b", self.problem)
        return bool(is_spelt_out) or len(words_in(phrase)) > 1

    def _could_know_folder(self, folder: str) -> bool:
        """Tell whether each level below the package was shown, is usual, or is in the problem."""
        while "/" in installed_path(folder):
            if self._showing_folder(folder):
                return True
            folder, name = posixpath.split(folder)
            if not (
                name_key(name) in _USUAL_FOLDERS
                or self.phrase_for(name, self.problem)
                or self.phrase_for(_short_name(name), self.problem)
            ):
                return False
        return True


def _short_name(folder: str) -> str:
    """Give what people call a folder, as postgres for postgresql or sqlite for sqlite3."""
    return folder[:_RARE_NAME_LENGTH].rstrip(digits) or folder
