"""What a twin is made of, before it is written down."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from swe_eval.sandbox.source import Source
from swe_eval.sandbox.trees import Trees
from swe_eval.tasks.task import Task


class Dropped(Exception):
    """The task gives no twin, for this reason."""


@dataclass(frozen=True)
class Original:
    task: Task
    trees: Trees
    tree: str  # with the bug
    source: Source | None = None  # None: a benchmark's image holds it


@dataclass(frozen=True)
class Draft:
    problem_statement: str
    gold_patch: bytes
    test_patch: bytes
    tree: str | None = None  # None: it is the original's
    settings: dict[str, Any] = field(default_factory=dict)  # those that differ
    paths: dict[str, str] = field(default_factory=dict)
    names: dict[str, str] = field(default_factory=dict)
    hidden: list[str] = field(default_factory=list)
    rewrite: Callable[[str], str] = str  # any other text of the original
