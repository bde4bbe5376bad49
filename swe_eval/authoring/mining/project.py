"""A project's own files at one commit, and what they suggest of how to test it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date

from swe_eval.sandbox.trees import Entry, Trees


@dataclass(frozen=True)
class Project:
    trees: Trees
    commit: str
    written: date

    @property
    def files(self) -> Mapping[str, Entry]:
        return self.trees.entries(self.commit)

    def text(self, path: str) -> str:
        """Empty, if there is no such file."""
        if path not in self.files:
            return ""
        return self.trees.contents([self.files[path]])[0].decode("utf-8-sig", "replace")


@dataclass(frozen=True)
class Proposal:
    """Its fields are those of task.yaml."""

    image: str
    runner: str
    shared_files: list[str] = field(default_factory=list)
    shared_setup: list[str] = field(default_factory=list)
    setup: list[str] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    test_args: list[str] = field(default_factory=list)
    test_command: str | None = None
