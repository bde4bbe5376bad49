"""Whether a problem statement says too much, or too little."""

import posixpath
import re
from collections.abc import Iterator

from swe_eval.analysis.diffs import distinctive_lines
from swe_eval.sandbox.trees import Trees
from swe_eval.tasks.diffs import read_diff
from swe_eval.tasks.task import Task

_DEFINITION = re.compile(r"^\s*(?:async )?(?:def|class) (\w+)|^(\w+) *(?::[^=]+)?=", re.MULTILINE)


def statement_warnings(task: Task, trees: Trees, start: str) -> Iterator[str]:
    lines = distinctive_lines(task.gold_patch)
    quoted = [line for line in lines if line in task.problem_statement]
    if quoted and 2 * len(quoted) >= len(lines):
        yield f"The problem statement gives the fix away: {len(quoted)} of {len(lines)} lines."

    fix, tests = read_diff(task.gold_patch), _added_text(task.test_patch)
    new_modules = {
        posixpath.basename(p).removesuffix(".py") for p in fix if p not in trees.entries(start)
    }
    needed = (_defined(_added_text(task.gold_patch)) | new_modules) & set(re.findall(r"\w+", tests))
    for name in sorted(needed - _defined(tests) - set(re.findall(r"\w+", task.problem_statement))):
        if not trees.has_word(start, name):
            yield f"The tests need a new name, '{name}', that the problem statement never mentions."


def _added_text(patch: bytes) -> str:
    return "\n".join(line for diff in read_diff(patch).values() for line in diff.added)


def _defined(code: str) -> set[str]:
    return {match[1] or match[2] for match in _DEFINITION.finditer(code)}
