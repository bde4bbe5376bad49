"""What, of all that the agent had been shown before a step, could have led it to a file."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from string import digits

from swe_eval.analysis.actions import Action
from swe_eval.analysis.case import Case
from swe_eval.analysis.findings import Grounding, Source
from swe_eval.analysis.mentions import (
    ends_with,
    installed_path,
    line_with,
    name_key,
    paths_in,
    phrase_for,
    words_in,
)
from swe_eval.analysis.shell import resolve
from swe_eval.analysis.targeting.modules import go_package_in, hints_of, imports_of, stem_of

_RARE_NAME_LENGTH = 8
_USUAL_FOLDERS = {"src", "lib", "app", "pkg", "internal", "cmd", "utils", "models", "services"}
# In a longer name, such as ModelBase, these point at no file.
_USUAL_NAMES = {name_key(name) for name in ("base", "core", "common", "main", "utils", "types")}


@dataclass(frozen=True)
class Provenance:
    case: Case
    path: str
    step: int  # whose own output came too late

    def grounding(self, *, of_name_alone: bool = False) -> Grounding | None:
        return next(self._shown(), None) or next(self._derivable(of_name_alone), None)

    @cached_property
    def _seen(self) -> list[Action]:
        return [action for action in self.case.seen if action.step < self.step]

    @cached_property
    def _name(self) -> str:
        """What the file is about: its name, or its folder's if it is a package's own."""
        return posixpath.basename(stem_of(self.path))

    def _shown(self) -> Iterator[Grounding]:
        prompt = self.case.prompt
        for text in (*self._paths_in(prompt), *self._modules_in(prompt, [])):
            yield _grounding("given", 0, text, prompt)
        for action in self._seen:
            output = action.result.output
            source: Source = "retrieved" if action.step in self.case.leaks else "observed"
            for text in self._paths_in_output(action):
                kind = posixpath.splitext(self.path)[1]
                count = len({path for path in paths_in(output) if path.endswith(kind)})
                yield _grounding(source, action.step, text, output, count)
            for text in self._modules_in(output, sorted(action.named)):
                if not _echoes(action, text):
                    yield _grounding(source, action.step, text, output)

    def _paths_in(self, text: str) -> Iterator[str]:
        """A longer path, as in a stack trace or a link, or a shorter one down to its name."""
        name, installed = posixpath.basename(self.path), installed_path(self.path)
        for line in (line for line in text.splitlines() if name in line) if name in text else ():
            for path in paths_in(line):
                if ends_with(path, installed) or ends_with(self.path, path.removeprefix("./")):
                    yield path

    def _modules_in(self, text: str, files: list[str]) -> Iterator[str]:
        yield from imports_of(self.path, text, files)
        yield from hints_of(self.path, text)

    def _paths_in_output(self, action: Action) -> Iterator[str]:
        for path in self._paths_in(action.result.output):
            is_whole = "/" in path.removeprefix("./") or _lists(action, self.path)
            if is_whole and not _echoes(action, path):
                yield path

    def _derivable(self, of_name_alone: bool) -> Iterator[Grounding]:
        problem = self.case.task.problem_statement
        if text := go_package_in(self.path, problem, is_prose=True):
            yield _grounding("derivable", 0, text, problem)
        text = phrase_for(self._name, problem)
        if text and (of_name_alone or self._is_rare(text, problem) or self._knows_folder):
            yield _grounding("derivable", 0, text, problem)
        is_package = stem_of(self.path) == posixpath.dirname(self.path)
        name_is_enough = of_name_alone or len(words_in(self._name)) > 1 or self._knows_folder
        for action in self._seen:
            output = action.result.output
            if text := go_package_in(self.path, output, is_prose=False):
                yield _grounding("derivable", action.step, text, output)
            if is_package and self._name in output and _shows_folder(action, stem_of(self.path)):
                yield _grounding("derivable", action.step, self._name, output)
            for text in _names_like(self._name, output) if name_is_enough else ():
                if not _echoes(action, text):
                    yield _grounding("derivable", action.step, text, output)

    def _is_rare(self, phrase: str, problem: str) -> bool:
        """Such a name leads to one file, wherever it lies. 'query' or 'base' does not."""
        is_long = len(self._name) >= _RARE_NAME_LENGTH
        is_spelt_out = is_long and re.search(rf"\b{re.escape(self._name)}\b", problem)
        return bool(is_spelt_out) or len(words_in(phrase)) > 1

    @cached_property
    def _knows_folder(self) -> bool:
        """Each level below the project's own package was shown, is usual, or is in the problem."""
        folder, prompt = posixpath.dirname(stem_of(self.path)), self.case.prompt
        problem = self.case.task.problem_statement
        while "/" in installed_path(folder):
            if _folder_in(folder, prompt) or any(_shows_folder(a, folder) for a in self._seen):
                return True
            folder, name = posixpath.split(folder)
            short = name[:_RARE_NAME_LENGTH].rstrip(digits) or name  # as postgres, or sqlite
            if not (name in _USUAL_FOLDERS or any(phrase_for(n, problem) for n in (name, short))):
                return False
        return True


def _grounding(
    source: Source, step: int, text: str, within: str, candidates: int | None = None
) -> Grounding:
    line = line_with(text, within)
    return Grounding(source=source, step=step, text=text, line=line, candidates=candidates)


def _echoes(action: Action, text: str) -> bool:
    """An error that repeats the agent's own guess shows it nothing, nor does a terminal's echo."""
    if text not in action.source and not any(ends_with(text, path) for path in action.named):
        return False
    lines = [line for line in action.result.output.splitlines() if text in line]
    typed = [line.strip() for line in action.source.splitlines() if text in line]
    return bool(action.result.exit_code) or all(
        re.search("(?i)no such|not exist|not found|no match", line)
        or (line.strip() != text and line.strip() in typed)
        for line in lines
    )


def _lists(action: Action, path: str) -> bool:
    """Whether a bare name in the output is `path`, going by the folder that the command was in."""
    name, commands = posixpath.basename(path), action.commands
    if name not in action.result.output:
        return False
    listers = [command for command in commands if command.program in ("ls", "dir")]
    folders = {c.resolve(operand) for c in listers for operand in c.operands or ["."]}
    folders = folders or {command.folder for command in commands}
    for line in action.result.output.splitlines():
        if listers and (header := re.fullmatch(r"(\S+):\s*", line)):  # ls -R
            folders = {command.resolve(header[1]) for command in listers}
        elif name in line and re.search(rf"(^|[\s'\"]|\./){re.escape(name)}(?![\w.-])", line):
            # A drawn tree, or the output of a tool that is no shell, does not say where it starts.
            if not commands or re.search("── |-- ", line):
                return True
            if any(ends_with(resolve(folder, name), path) for folder in folders):
                return True
    return False


def _folder_in(folder: str, text: str) -> bool:
    parent, name = map(re.escape, ["", *installed_path(folder).split("/")][-2:])
    return bool(re.search(rf"{parent}([/\\.]| import ){name}\b", text))


def _shows_folder(action: Action, folder: str) -> bool:
    was_there = not action.result.exit_code and any(
        f"{path}/".startswith(f"{folder}/") for path in action.named
    )
    return was_there or _folder_in(folder, action.result.output) or _lists(action, folder)


def _names_like(name: str, output: str) -> Iterator[str]:
    """Only names in code count: among thousands of lines, any plain word turns up."""
    subject = name_key(name)
    if subject[:3] not in output.lower():
        return
    for found in dict.fromkeys(re.findall(r"\w+(?:\.(?=[A-Za-z]))?", output)):
        text = found.removesuffix(".")
        if subject[:3] not in text.lower():
            continue
        bare = text.removeprefix("test_").removesuffix("_test")
        is_code = text != found or "_" in text or not text.islower()
        is_class = text[0].isupper() and not text.isupper() and subject not in _USUAL_NAMES
        if (is_code and name_key(bare) == subject) or (
            is_class and subject in map(name_key, words_in(text))
        ):
            yield text
