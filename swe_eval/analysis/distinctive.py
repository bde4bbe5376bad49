"""The lines by which a patch can be recognised."""

from swe_eval.tasks.diffs import read_diff
from swe_eval.tasks.paths import is_source

MIN_DISTINCTIVE_LENGTH = 12


def distinctive_lines(patch: bytes) -> set[str]:
    """New source lines, without those that are short, imports, or were only moved."""
    diffs = [diff for path, diff in read_diff(patch).items() if is_source(path)]
    old = {line.strip() for diff in diffs for line in diff.removed + diff.context}
    new = {line.strip() for diff in diffs for line in diff.added} - old
    new = {line for line in new if not line.startswith(("import ", "from "))}
    return {line for line in new if len(line) >= MIN_DISTINCTIVE_LENGTH}
