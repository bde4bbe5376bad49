"""What should be fixed, as an answer in a sentence and the table that it comes from."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from swe_eval.analysis.findings import BehaviourKind
from swe_eval.report.behaviours import (
    MIN_TASKS,
    BehaviourComparison,
    ComparedBehaviour,
    Contrast,
    Share,
)
from swe_eval.report.document import Block, Cell, Heading, Paragraph, Table, make_table, shorten
from swe_eval.util.formatting import capitalize, format_share, join_with_and, pluralize

BEHAVIOURS_HEADING = "What should we fix?"
HOW_TO_READ = (
    "'Could win' is the tasks gained if the attempts with a behaviour were resolved as often as "
    "those without. 'At most' is the top of its 95% interval. A behaviour that goes with failure "
    "need not cause it: hard tasks bring out more of most of these."
)
MAX_QUESTION_LENGTH = 120

BEHAVIOUR_NAMES: dict[BehaviourKind, str] = {
    "rejected_reply": "replies rejected for their format",
    "timeout": "commands that timed out",
    "cut_output": "output that was cut short",
    "broken_test_command": "test commands that ran no test",
    "undone_edit": "edits that it undid",
    "edit_did_nothing": "edits that did nothing",
    "no_change": "submitting with no change",
    "loop": "repeating the same call",
    "endless_reading": "only reading, for many steps",
    "no_test_run": "never running the project's tests",
    "claimed_success": "claiming success",
}
_MISHAPS: tuple[BehaviourKind, ...] = (
    "rejected_reply",
    "timeout",
    "cut_output",
    "broken_test_command",
    "edit_did_nothing",
)
CONTRASTS: dict[Contrast, str] = {
    "more_in_failures": "more in failures",
    "maybe_more_in_failures": "perhaps more in failures",
    "no_difference": "no clear difference",
    "too_few": "too few to tell",
    "untold": "cannot be told",
    "maybe_more_in_successes": "perhaps more in successes",
    "more_in_successes": "more in successes",
}


def behaviour_blocks(comparison: BehaviourComparison) -> list[Block]:
    """Give the answer, the ranked table and what qualifies it."""
    if not (answer := describe_what_to_fix(comparison)):
        return []
    blocks: list[Block] = [Heading(BEHAVIOURS_HEADING), Paragraph(answer)]
    if rows := shown_behaviours(comparison):
        blocks.append(_behaviours_table(rows))
    if remarks := " ".join(qualify_behaviours(comparison)):
        blocks.append(Paragraph(remarks, "quiet"))
    return blocks


def shown_behaviours(comparison: BehaviourComparison) -> list[ComparedBehaviour]:
    """List the questions, and the behaviours that some attempt has."""
    return [each for each in comparison.ranked if each.attempts or each.question]


def name_behaviour(each: ComparedBehaviour) -> str:
    if each.kind:
        return BEHAVIOUR_NAMES[each.kind]
    return f'yes to "{shorten(each.question or "", MAX_QUESTION_LENGTH)}"'


def describe_what_to_fix(comparison: BehaviourComparison) -> str:
    """Answer in a sentence or two. It is empty while no attempt is graded."""
    if not (comparison.failures or comparison.successes or comparison.tasks_fault):
        return ""
    if not comparison.failures:
        return _describe_no_failures(comparison)
    ranked = comparison.ranked
    if not any(each.failures.of for each in ranked):
        if comparison.outdated:
            return "An older release analysed this run. 'swe-eval analyze RUN' answers this."
        return "That cannot be told, since no failure has its steps on record."
    if not any(each.successes.of for each in ranked):
        return "There is no success with steps on record to compare the failures with."
    sentences = [_name_faults(ranked), _name_commonest_mishap(ranked), _count_left_out(comparison)]
    return " ".join(filter(None, sentences))


def _name_faults(ranked: Sequence[ComparedBehaviour]) -> str:
    if faults := [each for each in ranked if each.is_clear_fault]:
        first, more = faults[0], len(faults) - 1
        verb = "goes" if more == 1 else "go"
        others = f" The table has {more} more that clearly {verb} with failure." if more else ""
        return f"Start with {_describe_gap(first)}. {_describe_win(first, 'Mending that')}{others}"
    if all(each.contrast in ("too_few", "untold") for each in ranked):
        return "There are too few attempts to tell which behaviours go with failure."
    verdict = "No behaviour is clearly more common in failures than in successes."
    # The widest of a dozen gaps is mostly chance, so it takes more than that to be named.
    for each in ranked:
        if each.contrast.startswith("maybe_") and round(each.tasks_to_win or 0) >= 1:
            win = _describe_win(each, "That gap may be chance. If it is not, mending it")
            return f"{verdict} The best lead is {_describe_gap(each)}. {win}"
    return verdict


def _name_commonest_mishap(ranked: Sequence[ComparedBehaviour]) -> str:
    """Name what wastes steps in the most attempts, which is worth mending even if it wins none."""
    mishaps = (each for each in ranked if each.kind in _MISHAPS)
    commonest = max(mishaps, key=lambda each: each.attempts)
    if commonest.attempts < MIN_TASKS or commonest.is_clear_fault:
        return ""
    return (
        f"The most common mishap is {name_behaviour(commonest)} ({format_occurrences(commonest)}), "
        "which costs steps whatever the outcome."
    )


def _count_left_out(comparison: BehaviourComparison) -> str:
    if not (count := comparison.tasks_fault):
        return ""
    probable = comparison.probably_tasks_fault
    caution = f" ({probable:,} only probably)" if probable else ""
    return (
        f"This compares {comparison.failures:,} of the {comparison.failures + count:,} failures, "
        f"since {count:,} {'is' if count == 1 else 'are'} the task's fault{caution}."
    )


def _describe_no_failures(comparison: BehaviourComparison) -> str:
    if not comparison.not_graded:
        return "Every failure is its task's fault." if comparison.tasks_fault else "Nothing failed."
    attempts = pluralize(comparison.not_graded, "attempt")
    rest = "Every graded failure is its task's fault."
    if not comparison.tasks_fault:
        rest = "No graded attempt failed."
    return f"Start with the {attempts} that got no verdict, and so lowered the score. {rest}"


def _describe_gap(each: ComparedBehaviour) -> str:
    failures, successes = format_percent(each.failures), format_percent(each.successes)
    if each.is_lack_at_fault:
        question = shorten(each.question or "", MAX_QUESTION_LENGTH)
        return (
            f'your question "{question}": the answer is yes for only {failures} of failures, '
            f"against {successes} of successes"
        )
    return f"{name_behaviour(each)}, in {failures} of failures and {successes} of successes"


def _describe_win(each: ComparedBehaviour, subject: str) -> str:
    likely, most = format_wins(each)
    if not likely:
        return f"{subject} could win at most {pluralize(int(most), 'task')}."
    return f"{subject} could win about {pluralize(int(likely), 'task')}, and at most {most}."


def format_percent(share: Share) -> str:
    return format_share(share.attempts, share.of) if share.of else ""


def qualify_behaviours(comparison: BehaviourComparison) -> Iterator[str]:
    """Say how to read the table, what it leaves out, and which behaviours were never seen."""
    if any(each.tasks_to_win is not None for each in shown_behaviours(comparison)):
        yield HOW_TO_READ
    if any(each.is_lack_at_fault for each in comparison.ranked):
        yield (
            "For a question that successes answer with yes more often, the gains are for turning "
            "each no into a yes."
        )
    if comparison.not_graded and comparison.failures:
        attempts = pluralize(comparison.not_graded, "attempt")
        yield f"Left out, though counted as unresolved: {attempts} with no verdict."
    if comparison.outdated and any(each.failures.of for each in comparison.ranked):
        attempts = pluralize(comparison.outdated, "attempt")
        yield f"Left out until 'swe-eval analyze RUN': {attempts} that an older release analysed."
    compared = comparison.failures + comparison.successes
    told = {each.kind: each.failures.of + each.successes.of for each in comparison.ranked}
    unseen = [each.kind for each in comparison.ranked if each.kind and not each.attempts]
    if not any(told.values()):
        return
    if never := [BEHAVIOUR_NAMES[kind] for kind in unseen if told[kind]]:
        is_whole = all(told[kind] in (0, compared) for kind in unseen)
        where = "" if is_whole else ", in the attempts of which that can be told"
        yield f"Never seen{where}: {'; '.join(never)}."
    if untold := [BEHAVIOUR_NAMES[kind] for kind in unseen if not told[kind]]:
        yield f"These trajectories cannot show {join_with_and(untold)}."


def format_occurrences(each: ComparedBehaviour) -> str:
    """Count a behaviour in the whole run, as in '479 times in 201 attempts'."""
    attempts = pluralize(each.attempts, "attempt")
    text = f"{each.times:,} times in {attempts}" if each.times > each.attempts else attempts
    if each.question:
        return f"{text}; no answer for {each.untold:,}" if each.untold else text
    return f"at least {text}" if each.contrast == "untold" else text


def format_gap(each: ComparedBehaviour) -> str:
    """Write failures less successes in points, as the difference of the two rounded shares."""
    if not (each.difference and each.failures.rate and each.successes.rate):
        return ""
    gap = round(100 * each.failures.rate.value) - round(100 * each.successes.rate.value)
    low, high = round(100 * each.difference.low), round(100 * each.difference.high)
    return f"{gap:+} ({low:+} to {high:+})".replace("+0", "0")


def format_wins(each: ComparedBehaviour) -> tuple[str, str]:
    """Write the tasks that mending it could win, and the most."""
    if each.tasks_to_win is None and not each.is_clear_fault:
        return "", ""  # all that is known is that it cannot win more than the failures that have it
    likely = "" if each.tasks_to_win is None else str(round(each.tasks_to_win))
    return likely, str(math.ceil(round(each.most_tasks_to_win, 6)))


def _behaviours_table(rows: list[ComparedBehaviour]) -> Table:
    numeric = ["failures", "successes", "gap (95% interval)", "could win", "at most"]
    headers = ["behaviour", "whole run", *numeric[:3], "reading", *numeric[3:]]
    cells = (
        [
            name_behaviour(each),
            format_occurrences(each),
            _format_share(each.failures),
            _format_share(each.successes),
            format_gap(each),
            Cell(CONTRASTS[each.contrast], "bad" if each.is_clear_fault else "plain"),
            *format_wins(each),
        ]
        for each in rows
    )
    lines = [line for each in rows for line in _describe_row(each)]
    return replace(make_table(headers, cells, numeric), as_lines=lines)


def _describe_row(each: ComparedBehaviour) -> Iterator[str]:
    yield f"- {capitalize(name_behaviour(each))} ({format_occurrences(each)})"
    if not each.difference:
        yield f"    {capitalize(CONTRASTS[each.contrast])}"
        return
    failures, successes = format_percent(each.failures), format_percent(each.successes)
    likely, most = format_wins(each)
    could_win = f"; could win {likely}, at most {most}" if likely else ""
    yield f"    In {failures} of failures and {successes} of successes, a gap of {format_gap(each)}"
    yield f"    {capitalize(CONTRASTS[each.contrast])}{could_win}"


def _format_share(share: Share) -> str:
    return f"{share.attempts:,} of {share.of:,} ({format_percent(share)})" if share.of else ""
