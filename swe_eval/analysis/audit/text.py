"""What a task's text shows to be wrong with it."""

import posixpath
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from swe_eval.analysis.attempt_data import distinctive_lines
from swe_eval.analysis.audit.task_text import TaskText
from swe_eval.analysis.failure.wrong_code import defined_in
from swe_eval.analysis.targeting.shown import Shown
from swe_eval.patch.diff import read_diff
from swe_eval.patch.paths import is_source
from swe_eval.tasks.audit import TaskFinding, TaskVerdict
from swe_eval.tasks.task import Mark

if TYPE_CHECKING:
    from swe_eval.patch.git_objects import GitObjectStore

MIN_WORDS = 10
MIN_FRAGMENT_LENGTH = 4
MAX_NAMES_SEARCHED = 20
_CODE_NAME = re.compile(r"\b(?:_?[A-Za-z]\w*_[A-Za-z]\w*|_[a-z]\w+|[a-z]+[A-Z]\w+)\b")
_SEEN_BY_USERS = ("*test*", "*spec*", "*.md", "*.rst")
_VALUE = re.compile(
    r"^(\w+) *(?::[^=\n]+)?=|^(?:export )?(?:const|var|type|interface) (\w+)|exports\.(\w+) *="
    r"|^ {2,4}(?:static |async )*(\w+)\([^()\n]*\)(?::[^{\n]+)? \{$",
    re.MULTILINE,
)


def audit_text(task: TaskText) -> list[TaskFinding]:
    """List what the statement, the patches and the old code show to be wrong with a task."""
    if not (task.old_code and task.gold_patch):
        return []
    trees, tree = task.old_code.trees, task.old_code.tree
    details = dict(_find_flaws(task, trees, tree))
    verdicts: dict[Mark, TaskVerdict] = {"quotes_fix": "weak", "lacks_name": "unfair"}
    return [
        TaskFinding(
            kind=mark,
            verdict=verdicts[mark] if mark in details else "ok",
            method="text",
            detail=details.get(mark, mark),
        )
        for mark in _marks_of(task, trees, tree)
    ]


def _marks_of(task: TaskText, trees: "GitObjectStore", start: str) -> list[Mark]:
    """List the ways in which a task's statement says too much or too little."""
    statement = task.problem_statement
    known = trees.entries(start)
    sources = [path for path in read_diff(task.gold_patch) if is_source(path) and path in known]
    # A package's own name is in most reports, and says nothing of where to look.
    sources = [path for path in sources if not re.fullmatch(r"(src/)?\w+/__init__\.py", path)]
    marks: list[Mark] = []
    if any(map(Shown(statement).naming, sources)):
        marks.append("names_file")
    if _names_internals(task, trees, start):
        marks.append("names_internals")
    if _quotes_a_fragment(task):
        marks.append("quotes_fix")
    marks += (mark for mark, _ in _find_flaws(task, trees, start))
    words = re.findall(r"[a-z_]{2,}|[^\W -~]", re.sub(r"https?://\S+", "", statement.lower()))
    if len(set(words)) < MIN_WORDS:
        marks.append("too_short")
    return list(dict.fromkeys(marks))


def _names_internals(task: TaskText, trees: "GitObjectStore", start: str) -> bool:
    """Tell whether the statement has a name from the place of the fix that no test uses.

    No user would know such a name, and one grep finds it.
    """
    diffs = [diff for path, diff in read_diff(task.gold_patch).items() if is_source(path)]
    hunks = [hunk for diff in diffs for hunk in diff.hunks]
    near = (x for h in hunks for x in (h.heading, *(text for _, text in h.lines)))
    names = set(_CODE_NAME.findall("\n".join(near))) & set(
        _CODE_NAME.findall(task.problem_statement)
    )
    names -= set(_CODE_NAME.findall(task.test_patch.decode(errors="replace")))
    searched = sorted(names)[:MAX_NAMES_SEARCHED]
    return any(not trees.has_word(start, name, *_SEEN_BY_USERS) for name in searched)


def _quotes_a_fragment(task: TaskText) -> bool:
    """Tell whether the statement has code in backticks that only the fix writes."""
    diffs = [diff for path, diff in read_diff(task.gold_patch).items() if is_source(path)]
    added = (line for diff in diffs for line in diff.added)
    new = "\n".join(line for line in added if not line.lstrip().startswith(("#", "//", "*")))
    old = "\n".join(line for diff in diffs for line in diff.removed + diff.context)
    old += task.test_patch.decode(errors="replace")
    spans = (span.removesuffix("()") for span in re.findall(r"`([^`\n]+)`", task.problem_statement))
    return any(
        len(span) >= MIN_FRAGMENT_LENGTH and span in new and span not in old for span in spans
    )


def _find_flaws(task: TaskText, trees: "GitObjectStore", start: str) -> Iterator[tuple[Mark, str]]:
    """Yield a mark and a warning if the statement quotes the fix, or lacks a needed name."""
    gold_patch = task.gold_patch
    lines = distinctive_lines(gold_patch)
    quoted = [line for line in lines if line in task.problem_statement]
    if quoted and 2 * len(quoted) >= len(lines):
        share = f"{len(quoted)} of {len(lines)} lines"
        yield "quotes_fix", f"The problem statement gives the fix away: {share}."

    tests = _added_text(task.test_patch)
    new_paths = read_diff(gold_patch).keys() - trees.entries(start).keys()
    new_modules = {posixpath.basename(path).removesuffix(".py") for path in new_paths}
    new_names = _defined_names(_added_text(gold_patch)) | new_modules
    needed = new_names.intersection(re.findall(r"\w+", tests)) - _defined_names(tests)
    for name in sorted(needed.difference(re.findall(r"\w+", task.problem_statement))):
        if not trees.has_word(start, name):
            said = (
                f"The tests need a new name, '{name}', that the problem statement never mentions."
            )
            yield "lacks_name", said


def _added_text(patch: bytes) -> str:
    return "\n".join(line for diff in read_diff(patch).values() for line in diff.added)


def _defined_names(code: str) -> set[str]:
    """Find the names that some code defines."""
    return {*defined_in(code.splitlines()), *map("".join, _VALUE.findall(code))}
