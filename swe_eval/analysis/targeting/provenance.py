"""What, of all that the agent had been shown before a step, could have led it to a file."""

import posixpath
import re
from collections.abc import Iterator
from functools import cache
from string import digits

from swe_eval.analysis.case import Case
from swe_eval.analysis.findings import Grounding, Source
from swe_eval.analysis.mentions import installed_path, line_with, phrase_for, plain, words_in
from swe_eval.analysis.targeting.modules import go_package_in, stem_of
from swe_eval.analysis.targeting.shown import Shown

_RARE_NAME_LENGTH = 8
_USUAL_FOLDERS = {"src", "lib", "app", "pkg", "internal", "cmd", "utils", "models", "services"}


class Provenance:
    def __init__(self, case: Case) -> None:
        self._case, self._problem = case, case.task.problem_statement
        self._prompt = Shown(plain(case.prompt))
        self._outputs = [Shown(plain(action.result.output), action) for action in case.seen]
        self._said = cache(lambda name: phrase_for(name, self._problem))

    def grounding(self, path: str, step: int, *, of_name_alone: bool = False) -> Grounding | None:
        """The output of `step` itself came too late."""
        outputs = [shown for shown in self._outputs if shown.step < step]
        for shown in (self._prompt, *outputs):
            if text := shown.naming(path):
                source: Source = "retrieved" if shown.step in self._case.leaks else "observed"
                count = shown.count_like(path) if text.endswith(posixpath.basename(path)) else None
                if shown is self._prompt:
                    source, count = "given", None
                return _grounding(source, shown, text, count)
        found = self._suggestions(path, outputs, of_name_alone)
        return next((_grounding("derivable", shown, text) for shown, text in found), None)

    def _suggestions(
        self, path: str, outputs: list[Shown], of_name_alone: bool
    ) -> Iterator[tuple[Shown, str]]:
        stem, problem = stem_of(path), Shown(self._problem)
        name = posixpath.basename(stem)

        @cache
        def can_place() -> bool:
            return of_name_alone or self._knows(posixpath.dirname(stem), outputs)

        if text := go_package_in(path, self._problem, is_prose=True):
            yield problem, text
        if (text := self._said(name)) and (self._is_rare(name, text) or can_place()):
            yield problem, text
        own: set[str] = set()  # a file that it made tells it nothing by its name
        for shown in outputs:
            own.update(map(posixpath.basename, shown.action.replaced if shown.action else ()))
            if text := go_package_in(path, shown.text, is_prose=False):
                yield shown, text
            if stem == posixpath.dirname(path) and name in shown.text and shown.has_folder(stem):
                yield shown, name
            for text, is_its_test in shown.suggesting(name):
                is_enough = is_its_test or len(words_in(name)) > 1 or can_place()
                if is_enough and not any(file.startswith(f"{text}.") for file in own):
                    yield shown, text

    def _is_rare(self, name: str, phrase: str) -> bool:
        """Such a name leads to one file, wherever it lies. 'query' or 'base' does not."""
        is_long = len(name) >= _RARE_NAME_LENGTH
        is_spelt_out = is_long and re.search(rf"\b{re.escape(name)}\b", self._problem)
        return bool(is_spelt_out) or len(words_in(phrase)) > 1

    def _knows(self, folder: str, outputs: list[Shown]) -> bool:
        """Each level below the project's own package was shown, is usual, or is in the problem."""
        while "/" in installed_path(folder):
            if any(shown.has_folder(folder) for shown in (self._prompt, *outputs)):
                return True
            folder, name = posixpath.split(folder)
            short = name[:_RARE_NAME_LENGTH].rstrip(digits) or name  # as postgres, or sqlite
            if not (name in _USUAL_FOLDERS or self._said(name) or self._said(short)):
                return False
        return True


def _grounding(source: Source, shown: Shown, text: str, count: int | None = None) -> Grounding:
    line = line_with(text, shown.text)
    return Grounding(source=source, step=shown.step, text=text, line=line, candidates=count)
