"""What `analyze --execute` showed of a failure, in sentences."""

from collections.abc import Iterator

from swe_eval.analysis.attempt_data import AttemptData
from swe_eval.analysis.findings import EXECUTED
from swe_eval.analysis.proof import Proof, TestedTree
from swe_eval.util.formatting import join_truncated

MAX_STATES = 8


def describe_proof(attempt: AttemptData) -> Iterator[str]:
    """Say what `analyze --execute` showed, a sentence for each experiment."""
    proof = attempt.proof
    if not proof:
        return
    if proof.doubt:
        yield f"{EXECUTED}, it proved nothing: {proof.doubt}"
        return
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
