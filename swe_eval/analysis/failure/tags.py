"""Habits that go with a failure, whatever its category."""

import math
from collections.abc import Sequence

from swe_eval.analysis.attempt_data import AttemptData
from swe_eval.analysis.findings import Behaviour, BehaviourKind, Tag, TagKind

_TAG_OF_BEHAVIOUR: dict[BehaviourKind, TagKind] = {
    "loop": "loop",
    "endless_reading": "endless_reading",
    "no_test_run": "no_test_run",
    "claimed_success": "false_success",
}


def tags_of(attempt: AttemptData, behaviours: Sequence[Behaviour]) -> list[Tag]:
    """Give the habits of a failed attempt, at most one of each kind."""
    habits = [
        Tag(kind=_TAG_OF_BEHAVIOUR[each.kind], step=each.steps[0], detail=each.detail)
        for each in behaviours
        if each.kind in _TAG_OF_BEHAVIOUR
    ]
    spoiled = _solved_then_broken(attempt)
    return [spoiled, *habits] if spoiled else habits


def _solved_then_broken(attempt: AttemptData) -> Tag | None:
    proof = attempt.valid_proof
    if not proof or not proof.ends_in_its_patch:
        return None
    solved_at = max((step for step, tree in proof.edits.items() if tree.resolved), default=math.inf)
    broken_at = min((step for step in proof.edits if step > solved_at), default=None)
    if broken_at is None:
        return None
    detail = f"The hidden tests passed after step {solved_at}, and step {broken_at} broke them."
    return Tag(kind="solved_then_broken", step=broken_at, detail=detail)
