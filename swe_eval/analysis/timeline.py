"""What each step of an attempt did, and where it first named the files of the fix."""

from collections import defaultdict

from swe_eval.analysis.actions import Activity, activity_of, foremost
from swe_eval.analysis.attempt_data import AttemptData
from swe_eval.analysis.findings import Targeting, Timeline
from swe_eval.analysis.targeting.verdict import first_steps
from swe_eval.patch.diff import changes_in
from swe_eval.trajectory.log import replies


def make_timeline(attempt: AttemptData, targeting: Targeting | None = None) -> Timeline:
    """Work out an attempt's timeline. Its `targeting` only spares looking for files again."""
    # Other tools' patches hold scratch files, and to write one is no edit.
    changes = attempt.grade.changes if attempt.grade else changes_in(attempt.patch)
    kept = {*attempt.task.fix, *(path for path, change in changes.items() if change != "added")}
    if not (kept or attempt.has_patch):  # then only its calls tell which files matter
        kept = {path for action in attempt.actions for path in action.edited}
    done, unknown = defaultdict[int, list[Activity]](list), defaultdict[int, list[str]](list)
    for action in attempt.actions:
        done[action.step].append(activity_of(action, kept))
        if action.unknown_tool:
            unknown[action.step].append(action.unknown_tool)
    return Timeline(
        activities=" ".join(foremost(done[reply.step]) for reply in replies(attempt.events)),
        unknown_tools=unknown,
        first_named={} if attempt.has_gaps else first_steps(attempt, targeting),
    )
