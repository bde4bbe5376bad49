"""Whether a problem statement says too much, or too little."""

import posixpath
import re
from collections.abc import Iterator

from swe_eval.analysis.distinctive import distinctive_lines
from swe_eval.analysis.failure.places import defined_in
from swe_eval.analysis.targeting.shown import Shown
from swe_eval.sandbox.trees import Trees
from swe_eval.tasks.diffs import read_diff
from swe_eval.tasks.paths import is_source
from swe_eval.tasks.task import Mark, Task

MIN_WORDS = 10
_CODE_NAME = re.compile(r"\b(?:_?[A-Za-z]\w*_[A-Za-z]\w*|_[a-z]\w+|[a-z]+[A-Z]\w+)\b")
_SEEN_BY_USERS = ("*test*", "*spec*", "*.md", "*.rst")
_VALUE = re.compile(
    r"^(\w+) *(?::[^=\n]+)?=|^(?:export )?(?:const|var|type|interface) (\w+)|exports\.(\w+) *="
    r"|^ {2,4}(?:static |async )*(\w+)\([^()\n]*\)(?::[^{\n]+)? \{$",
    re.MULTILINE,
)


def marks_of(task: Task, trees: Trees, start: str) -> list[Mark]:
    statement, known = task.problem_statement, trees.entries(start)
    sources = [path for path in read_diff(task.gold_patch) if is_source(path) and path in known]
    # A package's own name is in most reports, and says nothing of where to look.
    sources = [path for path in sources if not re.fullmatch(r"(src/)?\w+/__init__\.py", path)]
    marks: list[Mark] = ["names_file"] if any(map(Shown(statement).naming, sources)) else []
    marks += ["names_internals"] if _names_internals(task, trees, start) else []
    marks += ["quotes_fix"] if _quotes_a_fragment(task) else []
    marks += (mark for mark, _ in _flaws(task, trees, start))
    words = re.findall(r"[a-z_]{2,}|[^\W -~]", re.sub(r"https?://\S+", "", statement.lower()))
    if len(set(words)) < MIN_WORDS:
        marks.append("too_short")
    return list(dict.fromkeys(marks))


def _names_internals(task: Task, trees: Trees, start: str) -> bool:
    """A name at the place of the fix that no test uses, and so no user would. One grep finds it."""
    diffs = [diff for path, diff in read_diff(task.gold_patch).items() if is_source(path)]
    hunks = [hunk for diff in diffs for hunk in diff.hunks]
    near = (x for h in hunks for x in (h.heading, *(text for _, text in h.lines)))
    names = set(_CODE_NAME.findall("\n".join(near))) & set(
        _CODE_NAME.findall(task.problem_statement)
    )
    names -= set(_CODE_NAME.findall(task.test_patch.decode(errors="replace")))
    return any(not trees.has_word(start, name, *_SEEN_BY_USERS) for name in sorted(names)[:20])


def _quotes_a_fragment(task: Task) -> bool:
    """Code in backticks that the fix writes, and that neither the old code nor the tests have."""
    diffs = [diff for path, diff in read_diff(task.gold_patch).items() if is_source(path)]
    added = (line for diff in diffs for line in diff.added)
    new = "\n".join(line for line in added if not line.lstrip().startswith(("#", "//", "*")))
    old = "\n".join(line for diff in diffs for line in diff.removed + diff.context)
    old += task.test_patch.decode(errors="replace")
    spans = (span.removesuffix("()") for span in re.findall(r"`([^`\n]+)`", task.problem_statement))
    return any(len(span) > 3 and span in new and span not in old for span in spans)


def statement_warnings(task: Task, trees: Trees, start: str) -> list[str]:
    return [warning for _, warning in _flaws(task, trees, start)]


def _flaws(task: Task, trees: Trees, start: str) -> Iterator[tuple[Mark, str]]:
    lines = distinctive_lines(task.gold_patch)
    quoted = [line for line in lines if line in task.problem_statement]
    if quoted and 2 * len(quoted) >= len(lines):
        share = f"{len(quoted)} of {len(lines)} lines"
        yield "quotes_fix", f"The problem statement gives the fix away: {share}."

    fix, tests = read_diff(task.gold_patch), _added_text(task.test_patch)
    new_modules = {
        posixpath.basename(p).removesuffix(".py") for p in fix if p not in trees.entries(start)
    }
    needed = (_defined(_added_text(task.gold_patch)) | new_modules) & set(re.findall(r"\w+", tests))
    for name in sorted(needed - _defined(tests) - set(re.findall(r"\w+", task.problem_statement))):
        if not trees.has_word(start, name):
            said = (
                f"The tests need a new name, '{name}', that the problem statement never mentions."
            )
            yield "lacks_name", said


def _added_text(patch: bytes) -> str:
    return "\n".join(line for diff in read_diff(patch).values() for line in diff.added)


def _defined(code: str) -> set[str]:
    return {*defined_in(code.splitlines()), *map("".join, _VALUE.findall(code))}
