"""What an audit of the text reads: a task's own parts, and the code at its bug commit."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from swe_eval.tasks.task import Task

if TYPE_CHECKING:  # git is slow to import, and every report imports this file
    from swe_eval.patch.git_objects import GitObjectStore


@dataclass(frozen=True)
class OldCode:
    """The repository at a task's bug commit."""

    trees: "GitObjectStore"
    tree: str

    def read(self, paths: Iterable[str]) -> dict[str, str]:
        """Give the text of those of `paths` that exist."""
        known = self.trees.entries(self.tree)
        entries = [known[path] for path in dict.fromkeys(paths) if path in known]
        contents = zip(entries, self.trees.contents(entries), strict=True)
        return {entry.path: content.decode(errors="replace") for entry, content in contents}

    def files_with(self, texts: Iterable[str]) -> dict[str, set[str]]:
        """Give the paths of the files that have each text, other than inside a longer word."""
        return self.trees.find_words(self.tree, texts)


@dataclass(frozen=True)
class TaskText:
    """The parts of a task that can be read without running anything."""

    problem_statement: str
    gold_patch: bytes  # empty if the task has none
    test_patch: bytes
    fail_to_pass: list[str]
    pass_to_pass: list[str]
    old_code: OldCode | None = None  # None: it is only in an image, or not at hand

    @classmethod
    def of(cls, task: Task, old_code: OldCode | None) -> Self:
        return cls(
            task.problem_statement,
            task.gold_patch or b"",
            task.test_patch,
            task.spec.fail_to_pass,
            task.spec.pass_to_pass,
            old_code,
        )
