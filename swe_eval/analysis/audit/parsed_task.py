"""A task's text, read once for all the rules that look at it."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, get_args

from swe_eval.analysis.audit.hidden_tests import HiddenTests
from swe_eval.analysis.audit.patched_code import (
    MAX_LINE_LENGTH,
    CodeLine,
    PatchedFile,
    read_patched_files,
)
from swe_eval.analysis.audit.task_text import TaskText
from swe_eval.patch.diff import parse_diff
from swe_eval.patch.paths import is_source
from swe_eval.tasks.audit import Quote

_NAME = re.compile(r"\w+")
_DASHED_NAME = re.compile(r"\w++(?:-\w++)*+")
_PART = re.compile(r"[A-Z]?[a-z]++|[A-Z]+(?![a-z])")

_KIND_OF_ARGUMENT = r"(?:param(?:eter)?|arg(?:ument)?|kwarg|keyword|option|flag)s?\b"

# "sure" makes a task unfair, and "maybe" is a note. "if_new" is sure once the old code has been
# searched in vain, and until then a note.
Certainty = Literal["sure", "if_new", "maybe"]


@dataclass(frozen=True)
class Need:
    """Something that the tests ask for, and that the statement does not give."""

    kind: str
    needs: str
    what: str  # the words for it in a sentence, such as "the name `total`"
    line: CodeLine  # of the test patch
    tests: list[str]
    certainty: Certainty
    search: str | None = None  # if the old code has this anywhere, it gives what is needed


class ParsedTask:
    """A task's statement, and the code of its two patches."""

    def __init__(self, task: TaskText) -> None:
        self.statement = task.problem_statement
        self.has_old_code = task.old_code is not None
        self.gold_parts = parse_diff(task.gold_patch)
        self.test_parts = parse_diff(task.test_patch)
        changed = [part.renamed_from or part.path for part in self.gold_parts + self.test_parts]
        old_files = task.old_code.read(changed) if task.old_code else {}
        self.gold_files = read_patched_files(self.gold_parts, old_files)
        self.sources = [file for file in self.gold_files if is_source(file.path)]
        self.test_files = read_patched_files(self.test_parts, old_files)
        self.tests = HiddenTests(self.test_files, task.fail_to_pass, task.pass_to_pass)
        self._arguments: dict[str, bool] = {}

    @cached_property
    def old_text(self) -> str:
        """All that is at hand of the changed files, as they were before the patches."""
        return "\n".join(file.old_text for file in self.gold_files + self.test_files)

    @cached_property
    def old_words(self) -> set[str]:
        return {word for file in self.gold_files + self.test_files for word in file.old_words}

    @cached_property
    def test_code(self) -> list[PatchedFile]:
        return [file for file in self.test_files if file.language != "data"]

    @cached_property
    def source_code(self) -> list[PatchedFile]:
        return [file for file in self.sources if file.language != "data"]

    @cached_property
    def _statement_names(self) -> set[str]:
        names = _NAME.findall(self.statement) + _DASHED_NAME.findall(self.statement)
        return set(map(_spelling, set(names)))

    def mentions(self, name: str) -> bool:
        """Tell whether the statement has a name, in any case and with any dashes or underscores."""
        return _spelling(name) in self._statement_names

    @cached_property
    def _statement_words(self) -> str:
        return f" {' '.join(split_words(self.statement))} "

    def spells_out(self, name: str) -> bool:
        """Tell whether the statement has the words of a name in a row, as in "key error"."""
        words = " ".join(split_words(name))
        return any(f" {words}{ending} " in self._statement_words for ending in ("", "s"))

    def gives_argument(self, name: str) -> bool:
        """As `mentions`, but a plain word such as "text" has to be written as an argument."""
        if not (name.isalpha() and name.islower() and self.mentions(name)):
            return self.mentions(name)
        if name not in self._arguments:
            as_code = rf"[`'\"*(-]{name}\b|\b{name} ?[=`]|, {name}[,)]"
            in_words = (
                rf"\b{name}\W+(?:\w+ )?{_KIND_OF_ARGUMENT}|{_KIND_OF_ARGUMENT}\W+(?:\w+ )?{name}\b"
            )
            self._arguments[name] = bool(re.search(f"(?i){as_code}|{in_words}", self.statement))
        return self._arguments[name]

    def quote_statement(self, text: str) -> Quote | None:
        """Quote the first line of the statement that has `text`."""
        for number, line in enumerate(self.statement.split("\n"), 1):
            if text in line and line.strip():
                start = max(line.index(text) - MAX_LINE_LENGTH // 2, 0)
                shown = line[start : start + MAX_LINE_LENGTH].strip()
                return Quote(source="problem statement", text=shown, line=number)
        return None


def split_words(text: str) -> list[str]:
    """Split text into words in lower case, also inside names such as `getWidth`."""
    return [part.lower() for part in _PART.findall(text)]


def surest_first(needs: Iterable[Need]) -> list[Need]:
    return sorted(needs, key=lambda need: get_args(Certainty).index(need.certainty))


def quote_test(line: CodeLine) -> Quote:
    text = line.text[:MAX_LINE_LENGTH].strip()
    return Quote(source="test patch", text=text, path=line.path, line=line.number)


def _spelling(name: str) -> str:
    """Keep a leading underscore, since `_total` is another name than `total`."""
    return name[:1].strip("-").lower() + name[1:].lower().replace("_", "").replace("-", "")
