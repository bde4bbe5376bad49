"""The lines of a report's summary that go beyond counting diagnoses."""

from collections.abc import Iterator

from swe_eval.analysis.statistics import Rate
from swe_eval.report.diagnoses import LONG_LISTING, Premature, Withheld
from swe_eval.report.findings import describe_calls
from swe_eval.report.report import Summary
from swe_eval.wording import counted, dollars, tallied

_RULES = {
    "at_random": "at random",
    "by_keywords": "by the problem's keywords",
    "commonest_file": "as the file most often fixed",
}


def failure_lines(summary: Summary) -> Iterator[tuple[str, str]]:
    if summary.failure_kinds:
        yield (
            "Kinds",
            "; ".join(filter(None, [tallied(summary.failure_kinds), without_kind(summary)])),
        )
    if summary.failure_tags:
        text = f"of the failures, {tallied(summary.failure_tags)}"
        if summary.withheld and (left_out := summary.withheld.failures):
            text += f"; no_test_run is withheld for {left_out} of {sum(summary.failures.values())}"
        yield "Tags", text
    if withheld := summary.withheld:
        yield "Withheld", _describe_withheld(withheld, summary.attempts)
    for model, judged in summary.opinions.items():
        cost = "" if judged.cost_usd is None else f", for {dollars(judged.cost_usd)}"
        yield "Judge", f"{model}{cost}: {tallied(judged.categories)}"


def _describe_withheld(withheld: Withheld, attempts: int) -> str:
    reasons = []
    if count := withheld.with_unknown_calls:
        calls = describe_calls(withheld.unknown_calls)
        reasons.append(f"{count} made calls that are not understood ({calls})")
    if count := withheld.with_own_agent:
        reasons.append(f"{count} ran an agent whose work is not recorded")
    return (
        f"of {counted(attempts, 'attempt')}, {' and '.join(reasons)}. They get no targeting "
        "verdict and no finding on what they never did or saw, and a flag may have been missed"
    )


def without_kind(summary: Summary) -> str:
    wrong = summary.failures["single_file_semantic"] + summary.failures["multi_file_semantic"]
    unknown = wrong - sum(summary.failure_kinds.values())
    return f"{unknown} more with no kind on record" if unknown else ""


def premature_lines(summary: Summary) -> Iterator[tuple[str, str]]:
    if not (found := summary.premature):
        return
    if count := summary.targeting["premature"]:
        text = f"{count} of {counted(found.attempts, 'attempt')}, {_rate(found.rate)}"
        text += ": a sign of knowing the repository, and no proof of knowing the fix"
        yield "Premature", text
        if found.resolve_rate_premature and found.resolve_rate_others:
            rates = _rate(found.resolve_rate_premature), _rate(found.resolve_rate_others)
            yield "Resolving", "{} of premature attempts, {} of the others".format(*rates)
    if found.right_guesses or found.wrong_guesses:
        yield "Guesses", _guesses(found)
    signs = [tallied(found.signals)]
    if found.repeated_fixes:
        signs.append(f"{found.repeated_fixes} repeated the reference fix without having seen it")
    if found.retrieved:
        signs.append(f"{found.retrieved} looked up the fix's file or text")
    if found.from_long_listings:
        signs.append(f"{found.from_long_listings} first saw its file among {LONG_LISTING} or more")
    if any(signs):
        yield "Signals", "; ".join(filter(None, signs))


def _guesses(found: Premature) -> str:
    right, wrong = found.right_guesses, found.wrong_guesses
    text = f"the fix has {right} of {counted(right + wrong, 'path')} that nothing suggested"
    rules = (f"{hits.share:.0%} {_RULES[rule]}" for rule, hits in found.baselines.items())
    return text + (f"; one guess would hit {', '.join(rules)}" if found.baselines else "")


def _rate(rate: Rate) -> str:
    return f"{rate.value:.1%} (95% interval {rate.low:.0%} to {rate.high:.0%})"
