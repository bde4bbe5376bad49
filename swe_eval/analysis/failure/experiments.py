"""What `analyze --execute` showed of a failure, in sentences."""

import re
from collections.abc import Iterator, Sequence

from swe_eval.analysis.attempt_data import AttemptData
from swe_eval.analysis.findings import EXECUTED
from swe_eval.analysis.proof import MissingHunk, Proof, TestedTree
from swe_eval.util.formatting import join_truncated, pluralize

MAX_STATES = 8
MAX_HUNKS, MAX_QUOTED_LINES, MAX_QUOTED_LENGTH = 3, 4, 200

_SAYS_LITTLE = re.compile(r"""(import |from \S+ import |#|//|/?\*|\"\"\"|\W*$)""")


def describe_proof(attempt: AttemptData) -> Iterator[str]:
    """Say what `analyze --execute` showed, a sentence for each experiment."""
    proof = attempt.proof
    if not proof:
        return
    if proof.doubt:
        yield f"{EXECUTED}, it proved nothing: {proof.doubt}"
        return
    if lacking := describe_missing_hunks(proof):
        yield lacking
    targets = len(attempt.task.fail_to_pass)
    sources = attempt.task.fix_sources
    if len(sources) > 1:
        spare = [path for path in sources if path not in proof.needed]
        others = f", and passes without {join_truncated(spare)}" if spare else ""
        yield f"{EXECUTED} in parts, the fix needs {join_truncated(proof.needed)}{others}."
    if proof.completed:
        state = _describe_tree(proof.completed, targets)
        added = join_truncated(proof.added)
        yield f"{EXECUTED} with the fix's {added} added to its patch: {state}."
    if proof.ends_in_its_patch is False:
        yield f"{EXECUTED} again, its steps end in another patch, so they are not graded singly."
    elif proof.edits:
        yield f"{EXECUTED} step by step: {_describe_history(proof, targets)}."


def describe_missing_hunks(proof: Proof) -> str | None:
    """Say which hunks of the gold patch an attempt lacks, and quote them. None: it is not known."""
    if proof.missing_hunks is None:
        return None
    if not proof.missing_hunks:
        return (
            f"{EXECUTED} with all of the gold patch put into its patch, the tests still fail, so "
            "one of its other changes is in the way."
        )
    # An import says less of the cause than the code that uses it.
    hunks = sorted(proof.missing_hunks, key=lambda hunk: not _telling(hunk.added + hunk.removed))
    quoted = [_describe_hunk(hunk) for hunk in hunks[:MAX_HUNKS]]
    if more := len(hunks[MAX_HUNKS:]):
        quoted.append(f"and {more} more")
    fewer = "" if proof.needs_each_hunk else " Fewer may do."
    return (
        f"{EXECUTED} with {pluralize(len(hunks), 'hunk')} of the gold patch put into its patch, "
        f"the tests pass. It lacks {'; '.join(quoted)}.{fewer}"
    )


def _describe_hunk(hunk: MissingHunk) -> str:
    place = f"{hunk.path}:{hunk.line}"
    place = f"in {hunk.function} ({place})" if hunk.function else f"at {place}"
    if hunk.added and hunk.replaces_own:
        return f"{_quote(hunk.added)} in place of its own change {place}"
    if hunk.added and hunk.removed:
        return f"{_quote(hunk.added)} in place of {_quote(hunk.removed)} {place}"
    if hunk.added:
        return f"{_quote(hunk.added)} {place}"
    if hunk.removed:
        return f"the removal of {_quote(hunk.removed)} {place}"
    return f"the change to {hunk.path}"


def _telling(lines: Sequence[str]) -> list[str]:
    """Give the lines that are more than a comment, an import or a bracket, without indentation."""
    return [line for line in map(str.strip, lines) if not _SAYS_LITTLE.match(line)]


def _quote(lines: Sequence[str]) -> str:
    code = _telling(lines) or [line.strip() for line in lines if line.strip()]
    shown = " / ".join(code[:MAX_QUOTED_LINES])
    is_cut = len(code) > MAX_QUOTED_LINES or len(shown) > MAX_QUOTED_LENGTH
    return f"`{shown[:MAX_QUOTED_LENGTH]}{' ...' if is_cut else ''}`" if code else "blank lines"


def _describe_history(proof: Proof, targets: int) -> str:
    changes = []
    previous = None
    for step, tree in sorted(proof.edits.items()):
        state = _describe_tree(tree, targets)
        if state != previous:
            changes.append(f"from step {step}, {state}")
        previous = state
    if len(changes) > MAX_STATES:
        changes = ["...", *changes[-MAX_STATES:]]
    return "; ".join(changes)


def _describe_tree(tree: TestedTree, targets: int) -> str:
    if tree.resolved:
        return "resolved"
    if tree.syntax_errors and not tree.targets_passed:
        return f"{tree.syntax_errors[0].path} does not compile"
    others = f" and {tree.others_failed} broken" if tree.others_failed else ""
    return f"{tree.targets_passed} of {targets} target tests passing{others}"
