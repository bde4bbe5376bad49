"""What execution showed, in sentences."""

from collections.abc import Iterator

from swe_eval.analysis.case import Case
from swe_eval.analysis.findings import EXECUTED
from swe_eval.analysis.proof import Proof, Trial
from swe_eval.wording import listed

MAX_STATES = 8


def describe_proof(case: Case) -> Iterator[str]:
    if not (proof := case.proof):
        return
    if proof.doubt:
        yield f"{EXECUTED}, it proved nothing: {proof.doubt}"
        return
    targets = len(case.task.fail_to_pass)
    if len(sources := case.task.fix_sources) > 1:
        spare = [path for path in sources if path not in proof.needed]
        others = f", and passes without {listed(spare)}" if spare else ""
        yield f"{EXECUTED} in parts, the fix needs {listed(proof.needed)}{others}."
    if proof.completed:
        state = _state(proof.completed, targets)
        yield f"{EXECUTED} with the fix's {listed(proof.added)} added to its patch: {state}."
    if proof.ends_in_its_patch is False:
        yield f"{EXECUTED} again, its steps end in another patch, so they are not graded singly."
    elif proof.edits:
        yield f"{EXECUTED} step by step: {_history(proof, targets)}."


def _history(proof: Proof, targets: int) -> str:
    states: list[tuple[int, str]] = []
    for step, trial in sorted(proof.edits.items()):
        if (state := _state(trial, targets)) not in (last for _, last in states[-1:]):
            states.append((step, state))
    told = [f"from step {step}, {state}" for step, state in states]
    return "; ".join(["..."] * (len(told) > MAX_STATES) + told[-MAX_STATES:])


def _state(trial: Trial, targets: int) -> str:
    if trial.resolved:
        return "resolved"
    if trial.syntax_errors and not trial.targets_passed:
        return f"{trial.syntax_errors[0].path} does not compile"
    others = f" and {trial.others_failed} broken" if trial.others_failed else ""
    return f"{trial.targets_passed} of {targets} target tests passing{others}"
