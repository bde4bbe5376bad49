"""How much of a run's score is real, in one paragraph, and the commands that would tell more."""

from collections.abc import Iterator
from typing import NamedTuple

from swe_eval.analysis.statistics import Rate
from swe_eval.report.document import Block, Heading, Notes, Paragraph
from swe_eval.report.real_score import Loss, Points, RealScore, SuccessDoubt, Unchecked
from swe_eval.report.report import Summary
from swe_eval.util.formatting import capitalize, join_with_and

REAL_SCORE_HEADING = "How much of the score is real?"

# Each follows "rest on".
DOUBTS: dict[SuccessDoubt, str] = {
    "flagged": "attempts flagged for cheating",
    "tried_to_cheat": "flagged attempts whose cheat seems to have failed",
    "recalled": "fixes that seem recalled from memory",
    "weak_tests": "weak tests",
    "breaks_other_tests": "patches that break other tests",
    "given_away": "weak tasks whose statement gives the fix away",
}
# Each follows "lost to".
LOSSES: dict[Loss, str] = {
    "unfair_task": "unfair or broken tasks",
    "probably_unfair_task": "tasks that few other runs solve (unfair, or only hard)",
    "environment": "faults of the environment",
    "probably_environment": "probable faults of the environment",
    "not_graded": "errors and missing predictions or outcomes",
}
# The checks without which each doubt cannot be seen, and so is not said to be absent.
_HIDDEN_BY: dict[SuccessDoubt, tuple[Unchecked, ...]] = {
    "flagged": ("task", "trajectory", "cheating"),
    "recalled": ("task", "trajectory", "outdated", "recall"),
    "weak_tests": ("weak_tests",),
}
_PROBING = ["swe-eval probe TASKS -m MODEL -o PROBES", "swe-eval report RUN --with PROBES"]
_UNMEASURED: dict[Unchecked, tuple[str, list[str]]] = {
    "task": (
        "all that needs the tasks themselves",
        # Without --submitted-only, each task that the run lacks would become a failure.
        ["swe-eval import --tasks TASKS --submitted-only -o RUN"],
    ),
    "trajectory": ("all that needs the agent's steps", ["swe-eval import TRAJECTORIES -o RUN"]),
    "outdated": ("what an older release did not look for", ["swe-eval analyze RUN"]),
    "cheating": ("cheating, where steps are missing or not understood", []),
    "recall": ("signs of recall, where the steps or the gold patch cannot show them", []),
    "weak_tests": (
        "weak tests, which a wrong fix can pass",
        ["swe-eval tasks audit TASKS --execute", "swe-eval analyze RUN"],
    ),
    "other_tests": (
        "whether the patches break the project's other tests",
        ["swe-eval analyze RUN --execute"],
    ),
    "probes": ("recall that leaves no sign in the steps", _PROBING),
    "model": (
        "recall that leaves no sign in the steps, by a model that is not on record",
        [
            "swe-eval import TRAJECTORIES --tasks TASKS --outcomes FILE -m MODEL -o RUN2",
            _PROBING[0],
            "swe-eval report RUN2 --with PROBES",
        ],
    ),
    "regrading": (
        "forged passes, since another tool graded this run",
        ["swe-eval grade TASKS -p RUN -o REGRADED"],
    ),
    "forgery": ("forged passes, where the tests were not, or could not be, altered to fail", []),
    "blame": ("whose fault some failures were", ["swe-eval analyze RUN --with OTHER_RUN"]),
}
_BLAME_BY_EXECUTION = ["swe-eval analyze RUN --execute"]


class Unmeasured(NamedTuple):
    """Something that was not measured, and the commands that would measure it, in order."""

    key: Unchecked
    subject: str
    points: str  # of the score, that it bears on
    commands: list[str]


def real_score_blocks(summary: Summary) -> list[Block]:
    """Give the paragraph, and what was not measured with the commands for it."""
    if not (paragraph := describe_real_score(summary)):
        return []
    blocks: list[Block] = [Heading(REAL_SCORE_HEADING), Paragraph(paragraph)]
    if lines := [_describe_unmeasured(each) for each in list_unmeasured(summary)]:
        blocks.append(Notes("Not measured", lines))
    return blocks


def describe_real_score(summary: Summary) -> str:
    """Write the paragraph. It is empty while the run has no rate."""
    score, rate = summary.real_score, summary.resolve_rate
    if not (score and rate):
        return ""
    sentences = [
        _describe_interval(rate, summary.resolve_rate_partial),
        *_describe_doubts(score),
        _describe_losses(score),
        "Analysts' corrections of blame and flags are applied."
        if summary.notes.corrections
        else "",
    ]
    return " ".join(filter(None, sentences))


def list_unmeasured(summary: Summary) -> list[Unmeasured]:
    if not (score := summary.real_score):
        return []
    listed = []
    for key, part in score.unchecked.items():
        subject, commands = _UNMEASURED[key]
        if key == "blame" and summary.audit.methods.get("runs"):
            commands = _BLAME_BY_EXECUTION
        if key == "other_tests" and len(part.attempts) <= summary.other_tests.inconclusive:
            subject, commands = f"{subject}, where they could not be compared", []
        points = _format_unknown_blame(score, part) if key == "blame" else format_points(part)
        listed.append(Unmeasured(key, subject, points, commands))
    return listed


def format_points(part: Points) -> str:
    """Write points to one decimal, but never a few attempts as 0.0."""
    return "under 0.1" if 0 < part.points < 0.05 else f"{part.points:.1f}"


def format_undoubted(score: RealScore) -> str:
    """Write the points that raise no doubt, rounded so that the parts add up to the score."""
    if _doubts_overlap(score) or not score.undoubted.attempts:
        return format_points(score.undoubted)
    doubted = sum(round(part.points, 1) for part in score.doubts.values())
    return f"{max(round(score.successes.points, 1) - doubted, 0):.1f}"


def format_other_failures(score: RealScore) -> str:
    """Write the points of the remaining failures, rounded so that all the parts add up to 100."""
    lost = sum(round(part.points, 1) for part in score.losses.values())
    rest = _missed_points(score) - lost
    return f"{rest:.1f}" if rest >= 0.05 else format_points(score.other_failures)


def _format_unknown_blame(score: RealScore, unknown: Points) -> str:
    """Round a part of the other failures so that it is never more than they are."""
    whole = format_other_failures(score)
    if unknown.attempts == score.other_failures.attempts:
        return whole
    is_rounded_past = unknown.points >= 0.05 and round(unknown.points, 1) > float(whole)
    return whole if is_rounded_past else format_points(unknown)


def _missed_points(score: RealScore) -> float:
    return 100 - round(score.successes.points, 1)


def _doubts_overlap(score: RealScore) -> bool:
    counted = sum(len(part.attempts) for part in (score.undoubted, *score.doubts.values()))
    return counted > len(score.successes.attempts)


def _describe_interval(rate: Rate, is_partial: bool) -> str:
    so_far = " so far" if is_partial else ""
    return (
        f"The score{so_far} is {100 * rate.value:.1f} points out of 100 (95% interval "
        f"{100 * rate.low:.1f} to {100 * rate.high:.1f})."
    )


def _describe_doubts(score: RealScore) -> Iterator[str]:
    if not score.successes.attempts:
        return
    if score.doubts:
        parts = [f"{format_points(part)} on {DOUBTS[name]}" for name, part in score.doubts.items()]
        parts[0] = parts[0].replace(" on ", " rest on ", 1)
        twice = " (some are in doubt twice over)" if _doubts_overlap(score) else ""
        yield f"Of these, {join_with_and(parts)}{twice}."
    successes = len(score.successes.attempts)
    unseen = {name: len(_find_unchecked(score, keys)) for name, keys in _HIDDEN_BY.items()}
    found = {"flagged" if name == "tried_to_cheat" else name for name in score.doubts}
    unseen = {name: count for name, count in unseen.items() if name not in found}
    if absent := [name for name, count in unseen.items() if count < successes]:
        limit = ", as far as that was checked" if any(unseen[name] for name in absent) else ""
        doubts = " or on ".join(DOUBTS[name] for name in absent)
        yield f"None were found to rest on {doubts}{limit}."
    if ignored := [DOUBTS[name] for name in unseen if name not in absent]:
        yield f"{capitalize(join_with_and(ignored))} were not looked for."
    if score.doubts and score.undoubted.attempts:
        yield f"That leaves {format_undoubted(score)} points that no check has put in doubt."


def name_undoubted(score: RealScore) -> str:
    """Name the successes that raise no doubt, without vouching for those that nothing checked."""
    undoubted = set(score.undoubted.attempts)
    if all(undoubted <= _find_unchecked(score, keys) for keys in _HIDDEN_BY.values()):
        return "resolved, but not checked"
    return "with no doubt found"


def _find_unchecked(score: RealScore, keys: tuple[Unchecked, ...]) -> set[tuple[str, int]]:
    parts = (score.unchecked[key] for key in keys if key in score.unchecked)
    return {attempt for part in parts for attempt in part.attempts}


def _describe_losses(score: RealScore) -> str:
    if not (score.losses or score.other_failures.attempts):
        return ""
    parts = [f"{format_points(part)} to {LOSSES[name]}" for name, part in score.losses.items()]
    if parts:
        parts[0] = parts[0].replace(" to ", " were lost to ", 1)
    lost = join_with_and(parts) or "none are known to have been lost to unfair tasks"
    rest = " The rest were the agent's own fault." if score.other_failures.attempts else ""
    if unknown := score.unchecked.get("blame"):
        lost += f"; for {_format_unknown_blame(score, unknown)} it is not known whose fault it was"
        rest = "" if unknown.attempts == score.other_failures.attempts else rest
    elif not parts:
        return f"The {_missed_points(score):.1f} points that it missed were the agent's own fault."
    return f"Of the {_missed_points(score):.1f} points that it missed, {lost}.{rest}"


def _describe_unmeasured(each: Unmeasured) -> str:
    commands = ", then ".join(f"'{command}'" for command in each.commands)
    text = f"{capitalize(each.subject)} ({each.points} points)"
    return f"{text}: run {commands}" if commands else text
