"""The lines of a run's summary on why attempts failed, and on how they found their files."""

from collections.abc import Iterator

from swe_eval.analysis.statistics import Rate
from swe_eval.report.diagnoses import LONG_LISTING, Premature, Withheld
from swe_eval.report.findings import NEEDS_GOLD_PATCH, NEEDS_TASK, describe_calls
from swe_eval.report.notes import NoteCounts, describe_note_counts
from swe_eval.report.report import Summary
from swe_eval.report.summary_line import LineKey, SummaryLine
from swe_eval.util.formatting import dollars, format_counts, pluralize

HOW_TO_UPDATE = "'swe-eval analyze' adds that"
_HOW_TO_ADD_TASKS = "import with --tasks and the same -o"
_GUESSING_RULES = {
    "at_random": "at random",
    "by_keywords": "by the problem's keywords",
    "commonest_file": "as the file most often fixed",
}


def failure_lines(summary: Summary) -> Iterator[SummaryLine]:
    yield SummaryLine(LineKey.FAILURES, format_counts(summary.failures))
    yield SummaryLine(LineKey.BLAME, _describe_blame(summary))
    yield from note_lines(summary)
    if summary.failure_kinds:
        text = format_counts(summary.failure_kinds)
        if rest := describe_failures_without_kind(summary):
            text += f"; {rest}"
        yield SummaryLine(LineKey.FAILURE_KINDS, text)
    if count := summary.failure_tags.get("solved_then_broken"):
        text = f"{count:,} of the failures had passed the hidden tests at an earlier step"
        yield SummaryLine(LineKey.HAD_SOLVED, text)
    if summary.withheld:
        yield SummaryLine(LineKey.WITHHELD, _describe_withheld(summary.withheld, summary.attempts))
    if summary.without_task:
        share = f"{summary.without_task} of {pluralize(summary.attempts, 'attempt')}"
        text = f"{share} came without a task. {NEEDS_TASK}. To add the tasks, {_HOW_TO_ADD_TASKS}"
        yield SummaryLine(LineKey.NO_TASK, text)
    if without_gold_patch := summary.without_gold_patch - summary.without_task:
        share = f"{without_gold_patch} of {pluralize(summary.attempts, 'attempt')}"
        text = f"{share} had a task with no gold patch. {NEEDS_GOLD_PATCH}"
        yield SummaryLine(LineKey.NO_GOLD_PATCH, text)
    for model, judged in summary.opinions.items():
        cost = "" if judged.cost_usd is None else f", for {dollars(judged.cost_usd)}"
        yield SummaryLine(LineKey.JUDGE, f"{model}{cost}: {format_counts(judged.categories)}")


def note_lines(summary: Summary) -> Iterator[SummaryLine]:
    """Count analysts' notes, and give each count that their corrections change, beside ours.

    The line has none of their text, so it can be shared.
    """
    counts = summary.notes
    if not counts.notes:
        return
    ours = _name_counts(summary)
    changes = [
        f"{count} {name} ({ours[name]} by swe-eval)"
        for name, count in _name_counts(counts).items()
        if count != ours[name]
    ]
    text = describe_note_counts(counts)
    if changes:
        text += f". As corrected: {', '.join(changes)}"
    yield SummaryLine(LineKey.NOTES, text)


def _name_counts(counts: Summary | NoteCounts) -> dict[str, int]:
    blame = {f"blamed on the {whose}": count for whose, count in counts.blame.items()}
    blame["of unknown blame"] = blame.pop("blamed on the unknown")
    return dict(
        [*counts.failures.items(), *blame.items(), *counts.targeting.items(), *counts.flags.items()]
    )


def _describe_blame(summary: Summary) -> str:
    if summary.without_blame == sum(summary.blame.values()):
        return _describe_failures_without_blame(summary)
    counts = format_counts(summary.blame)
    if summary.blame["unknown"] > summary.without_blame:
        counts += "; 'swe-eval analyze', given --with or --execute, may settle more"
    return ". ".join(filter(None, [counts, qualify_blame(summary)]))


def qualify_blame(summary: Summary) -> str:
    """Say how much of the blame is only probable, and how much is not on record."""
    probable = summary.probable_blame
    caution = f"Only probable, and so an estimate: {format_counts(probable)}" if probable else ""
    return ". ".join(filter(None, [caution, _describe_failures_without_blame(summary)]))


def _describe_failures_without_blame(summary: Summary) -> str:
    """Say how many failures were analysed before there was blame, if any."""
    if not summary.without_blame:
        return ""
    return f"{pluralize(summary.without_blame, 'failure')} with none on record; {HOW_TO_UPDATE}"


def describe_failures_without_kind(summary: Summary) -> str:
    """Say how many failures of wrong code have no kind, if any."""
    wrong = summary.failures["single_file_semantic"] + summary.failures["multi_file_semantic"]
    unknown = wrong - sum(summary.failure_kinds.values())
    return f"{unknown} more with no kind on record" if unknown else ""


def _describe_withheld(withheld: Withheld, attempts: int) -> str:
    reasons = []
    if count := withheld.with_unknown_calls:
        calls = describe_calls(withheld.unknown_calls)
        reasons.append(f"{count} made calls that are not understood ({calls})")
    if count := withheld.with_own_agent:
        reasons.append(f"{count} ran an agent whose work is not recorded")
    return (
        f"of {pluralize(attempts, 'attempt')}, {' and '.join(reasons)}. They get no targeting "
        "verdict and no finding on what they never did or saw, and a flag may have been missed"
    )


def premature_lines(summary: Summary) -> Iterator[SummaryLine]:
    """Say how often the agent went to the fix's files with nothing to lead it there."""
    premature = summary.premature
    if not premature:
        return
    if count := summary.targeting["premature"]:
        share = f"{count} of {pluralize(premature.attempts, 'attempt')}, {_format(premature.rate)}"
        meaning = "a sign of knowing the repository's layout, and no proof of knowing the fix"
        if layout_only := premature.knows_layout_only:
            verb = "shows" if layout_only == 1 else "show"
            meaning = (
                f"{layout_only:,} of them {verb} only that the model knows where the repository "
                "keeps things, which is not knowing the fix"
            )
        elif premature.knows_fix:
            meaning = "went to a file of the fix that nothing had suggested"
        yield SummaryLine(LineKey.PREMATURE, f"{share}: {meaning}")
        own, others = premature.resolve_rate_premature, premature.resolve_rate_others
        if own and others:
            text = f"{_format(own)} of premature attempts, {_format(others)} of the others"
            yield SummaryLine(LineKey.PREMATURE_RESOLVED, text)
    if premature.knows_fix or (count and premature.knows_fix is not None):
        share = f"{premature.knows_fix:,} of {pluralize(premature.attempts, 'attempt')}"
        text = (
            f"{share} seem to have known the fix itself, by wording that only the gold patch has "
            "and that nothing had shown them"
        )
        yield SummaryLine(LineKey.KNOWS_FIX, text)
    if premature.right_guesses or premature.wrong_guesses:
        yield SummaryLine(LineKey.GUESSES, _describe_guesses(premature))
    signs = [format_counts(premature.signals)]
    if count := premature.repeated_fixes:
        signs.append(
            f"{count} repeated the reference fix without having seen it (it may be obvious)"
        )
    if count := premature.retrieved:
        signs.append(f"{count} looked up the fix's file or text")
    if count := premature.from_long_listings:
        signs.append(f"{count} first saw its file among {LONG_LISTING} or more")
    if any(signs):
        yield SummaryLine(LineKey.SIGNALS, "; ".join(filter(None, signs)))


def _describe_guesses(premature: Premature) -> str:
    paths = pluralize(premature.right_guesses + premature.wrong_guesses, "path")
    text = f"the fix has {premature.right_guesses} of {paths} that nothing suggested"
    if baselines := premature.baselines:
        rules = (f"{hits.share:.0%} {_GUESSING_RULES[rule]}" for rule, hits in baselines.items())
        text += f"; one guess would hit {', '.join(rules)}"
    return text


def _format(rate: Rate) -> str:
    return f"{rate.value:.1%} (95% interval {rate.low:.0%} to {rate.high:.0%})"
