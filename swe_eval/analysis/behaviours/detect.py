"""Gathering an attempt's behaviours, and those that its record is too poor to rule out."""

from collections.abc import Iterable, Iterator, Mapping
from typing import get_args

from swe_eval.analysis.attempt_data import AttemptData
from swe_eval.analysis.behaviours.broken_tests import broken_test_commands
from swe_eval.analysis.behaviours.edits import EditHistory
from swe_eval.analysis.behaviours.habits import find_habits
from swe_eval.analysis.behaviours.harness import HarnessRecord
from swe_eval.analysis.behaviours.occurrence import Occurrence
from swe_eval.analysis.changes import changes_are_known, is_only_scratch, own_changes
from swe_eval.analysis.findings import Behaviour, BehaviourKind
from swe_eval.patch.diff import Change
from swe_eval.patch.paths import is_source
from swe_eval.trajectory.events import StopReason
from swe_eval.trajectory.log import stop_of
from swe_eval.util.formatting import join_truncated

_KINDS: tuple[BehaviourKind, ...] = get_args(BehaviourKind)


def find_behaviours(attempt: AttemptData) -> tuple[list[Behaviour], list[BehaviourKind]]:
    """Give what an attempt did, and the kinds that its record cannot rule out.

    A kind can be in both, and its count is then the least that it can be. To count such an attempt
    only when the behaviour happens to show would inflate its rate.
    """
    changes = own_changes(attempt)
    harness = HarnessRecord(attempt)
    edits = EditHistory(attempt, changes)
    submitted_nothing = _submitted_no_change(attempt, changes)
    occurrences: dict[BehaviourKind, Iterable[Occurrence]] = {
        "rejected_reply": harness.rejected_replies(),
        "timeout": harness.timeouts(),
        "cut_output": harness.cut_outputs(),
        "broken_test_command": broken_test_commands(attempt),
        "undone_edit": edits.undone,
        "edit_did_nothing": edits.without_effect,
        "no_change": [_describe_no_change(attempt, changes)] if submitted_nothing else [],
    }
    found = [
        _sum_up(kind, ordered) for kind, each in occurrences.items() if (ordered := sorted(each))
    ]
    untold = {*harness.untold(), *edits.untold, *_hidden_by_gaps(attempt)}
    if submitted_nothing is None:
        untold.add("no_change")
    return found + find_habits(attempt, changes), [kind for kind in _KINDS if kind in untold]


def _sum_up(kind: BehaviourKind, occurrences: list[Occurrence]) -> Behaviour:
    steps = sorted({each.step for each in occurrences})
    return Behaviour(kind=kind, count=len(occurrences), steps=steps, detail=occurrences[0].detail)


def _hidden_by_gaps(attempt: AttemptData) -> Iterator[BehaviourKind]:
    """Yield the kinds that may lie in calls that are not understood, or after the record's end."""
    if attempt.has_gaps:
        yield from (kind for kind in _KINDS if kind not in ("no_change", "claimed_success"))
    if attempt.runs_own_agent:
        yield "claimed_success"
    if not stop_of(attempt.events):
        yield from ("no_test_run", "claimed_success")


def _submitted_no_change(attempt: AttemptData, changes: Mapping[str, Change]) -> bool | None:
    """Tell whether it submitted with no change to source, or give None if that is not known."""
    stop = stop_of(attempt.events)
    may_have_submitted = not stop or stop.reason is StopReason.UNKNOWN
    if stop and not may_have_submitted and stop.reason is not StopReason.SUBMITTED:
        return False
    source = {p: how for p, how in changes.items() if is_source(p) or p in attempt.task.fix}
    if not attempt.has_patch and (source or not changes_are_known(attempt)):
        return None  # its calls can show an edit, but not that the edit stayed
    if source and not (is_only_scratch(attempt, source) or is_only_scratch(attempt, changes)):
        may_be_scratch = set(source.values()) == {"added"} and not attempt.task.has_gold_patch
        return None if may_be_scratch else False
    return None if may_have_submitted else True


def _describe_no_change(attempt: AttemptData, changes: Mapping[str, Change]) -> Occurrence:
    detail = "Submitted with no change"
    detail += f" to source, only to {join_truncated(changes)}." if changes else "."
    return Occurrence(attempt.last_step or 0, detail)
