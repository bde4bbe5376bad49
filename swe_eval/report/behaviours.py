"""What should be fixed: each behaviour among failures beside successes, and what it may cost."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple, get_args

from swe_eval.analysis.findings import BehaviourKind
from swe_eval.analysis.statistics import (
    SIGNIFICANT,
    Difference,
    Rate,
    holm,
    unpaired_difference,
    wilson_rate,
)
from swe_eval.report.findings import is_blame_only_probable
from swe_eval.report.scoring import ScoredAttempt, task_weights
from swe_eval.store.records import AttemptResult
from swe_eval.util.files import Record

MIN_TASKS = 5  # on each side of a comparison; with fewer, "no difference" would say nothing

Among = Literal["failures", "successes"]
Contrast = Literal[
    "more_in_failures",
    "maybe_more_in_failures",  # the gap would count, were it the only behaviour looked at
    "no_difference",
    "too_few",
    "untold",  # no attempt has a record that can rule it out
    "maybe_more_in_successes",
    "more_in_successes",
]


class Share(Record):
    """How many of the failures, or of the successes, have a behaviour."""

    attempts: int
    of: int  # those of which it can be told
    rate: Rate | None  # the quotient, with an interval on the number of their tasks


class ComparedBehaviour(Record):
    """A behaviour, or the answer yes to a user's question, among failures and successes."""

    kind: BehaviourKind | None  # None: it is a question
    question: str | None = None
    times: int  # in the whole run, as are the next two
    attempts: int
    untold: int  # attempts of which it cannot be told
    failures: Share
    successes: Share
    difference: Difference | None  # failures less successes; its p-value is not adjusted
    contrast: Contrast
    # If the attempts that have it were resolved as often as the others. For a question to which
    # successes say yes more often, it is the attempts that lack it which are to be mended.
    tasks_to_win: float | None  # None: too few of the others to say how those do
    most_tasks_to_win: float
    is_lack_at_fault: bool = False

    @property
    def is_clear_fault(self) -> bool:
        """Whether it, or the lack of it, goes with failure by more than chance."""
        return self.contrast == (
            "more_in_successes" if self.is_lack_at_fault else "more_in_failures"
        )


class BehaviourComparison(Record):
    """A run's behaviours, with the one whose mending would win most first."""

    failures: int = 0  # that are compared
    successes: int = 0
    not_graded: int = 0  # attempts that count as unresolved with no verdict, and are left out
    tasks_fault: int = 0  # failures that are left out
    probably_tasks_fault: int = 0  # those of them whose blame rests on circumstances
    outdated: int = 0  # attempts that were analysed by a release which looked for no behaviours
    ranked: list[ComparedBehaviour] = []


class _Seen(NamedTuple):
    """How often an attempt has a behaviour."""

    result: AttemptResult
    times: int
    is_whole: bool = True  # False: its record may hide some, so it is not compared


def compared_among(result: AttemptResult, scored: ScoredAttempt) -> Among | None:
    """Say on which side of the comparison an attempt is, if on either."""
    if scored.resolved is None or not scored.is_graded:
        return None
    if scored.resolved:
        return "successes"
    return None if result.blame == "task" else "failures"


def compare_behaviours(
    results: Sequence[AttemptResult], scored: Sequence[ScoredAttempt]
) -> BehaviourComparison:
    """Set each behaviour among failures beside successes. `scored` begins with the `results`."""
    in_rate = [pair for pair in zip(results, scored, strict=False) if pair[1].resolved is not None]
    sides = {(r.task_id, r.attempt): compared_among(r, counted) for r, counted in in_rate}
    comparer = _Comparer(sides, task_weights(scored), len(results))
    compared = [
        comparer.compare(_with_behaviour(results, kind), kind=kind)
        for kind in get_args(BehaviourKind)
    ]
    compared += [
        comparer.compare(_with_answer(results, question), question=question)
        for question in questions_asked(results)
    ]
    counts = Counter(sides.values())
    left_out = [result for result, _ in in_rate if result.blame == "task"]
    return BehaviourComparison(
        failures=counts["failures"],
        successes=counts["successes"],
        not_graded=sum(each.resolved is False and not each.is_graded for each in scored),
        tasks_fault=len(left_out),
        probably_tasks_fault=sum(map(is_blame_only_probable, left_out)),
        outdated=sum(bool(result.steps) and result.behaviours is None for result in results),
        ranked=sorted(_allow_for_chance(compared), key=_rank),
    )


def questions_asked(results: Iterable[AttemptResult]) -> list[str]:
    return sorted({answer.question for result in results for answer in result.answers})


def _with_behaviour(results: Iterable[AttemptResult], kind: BehaviourKind) -> list[_Seen]:
    """Count a behaviour in each attempt that was analysed for it."""
    return [
        _Seen(
            result,
            sum(each.count for each in result.behaviours if each.kind == kind),
            is_whole=kind not in result.untold_behaviours,
        )
        for result in results
        if result.behaviours is not None
    ]


def _with_answer(results: Iterable[AttemptResult], question: str) -> list[_Seen]:
    return [
        _Seen(result, int(answer.answer == "yes"))
        for result in results
        for answer in result.answers
        if answer.question == question and answer.answer
    ]


class _Comparer(NamedTuple):
    sides: dict[tuple[str, int], Among | None]
    weights: dict[str, float]  # the part of its task that one attempt stands for
    attempts: int  # in the whole run

    def compare(
        self, seen: Sequence[_Seen], kind: BehaviourKind | None = None, question: str | None = None
    ) -> ComparedBehaviour:
        whole = [each for each in seen if each.is_whole]
        failed, passed = self._among(whole, "failures"), self._among(whole, "successes")
        failures, successes = _share(failed), _share(passed)
        difference = None
        if failures.rate and successes.rate:
            difference = unpaired_difference(successes.rate, failures.rate)
        having = [each.result for each in failed + passed if each.times]
        lacking = [each.result for each in failed + passed if not each.times]
        is_lack_at_fault = bool(question and difference and difference.value < 0)
        to_mend, sound = (lacking, having) if is_lack_at_fault else (having, lacking)
        # With no success at all, the others say nothing of how a mended attempt would do.
        likely, most = self._tasks_to_win(to_mend, sound if passed else [])
        groups = ([s.result for s in failed], [s.result for s in passed], having, lacking)
        fewest = min(len({result.task_id for result in group}) for group in groups)
        return ComparedBehaviour(
            kind=kind,
            question=question,
            times=sum(each.times for each in seen),
            attempts=sum(bool(each.times) for each in seen),
            untold=self.attempts - len(whole),
            failures=failures,
            successes=successes,
            difference=difference,
            contrast=_contrast_alone(difference, fewest) if whole else "untold",
            tasks_to_win=likely,
            most_tasks_to_win=most,
            is_lack_at_fault=is_lack_at_fault,
        )

    def _among(self, seen: Iterable[_Seen], side: Among) -> list[_Seen]:
        return [s for s in seen if self.sides.get((s.result.task_id, s.result.attempt)) == side]

    def _tasks_to_win(
        self, to_mend: Sequence[AttemptResult], sound: Sequence[AttemptResult]
    ) -> tuple[float | None, float]:
        """Give the tasks gained if `to_mend` did as well as `sound`, and the most that may be.

        The most is the top of the 95% interval, and never more than the failures among them.
        """
        tasks = sum(self.weights[result.task_id] for result in to_mend)
        failed = sum(self.weights[r.task_id] for r in to_mend if r.outcome != "resolved")
        before, after = _resolve_share(to_mend), _resolve_share(sound)
        if not (before and after) or after.tasks < MIN_TASKS:
            return None, failed
        gain = unpaired_difference(before, after)
        return min(max(tasks * gain.value, 0), failed), min(max(tasks * gain.high, 0), failed)


def _rate_of(results: Sequence[AttemptResult], count: int) -> Rate | None:
    """Give `count` as a share of `results`. Attempts at one task are not independent."""
    tasks = len({result.task_id for result in results})
    return wilson_rate(count / len(results), tasks) if results else None


def _resolve_share(results: Sequence[AttemptResult]) -> Rate | None:
    return _rate_of(results, sum(result.outcome == "resolved" for result in results))


def _share(seen: Sequence[_Seen]) -> Share:
    count = sum(bool(each.times) for each in seen)
    rate = _rate_of([each.result for each in seen], count)
    return Share(attempts=count, of=len(seen), rate=rate)


def _contrast_alone(difference: Difference | None, fewest: int) -> Contrast:
    """Read a difference as if it were the only one that was looked at."""
    if not difference or (fewest < MIN_TASKS and difference.p_value >= SIGNIFICANT):
        return "too_few"
    # The interval is shown, and may leave out zero where the exact test finds nothing.
    if difference.p_value < SIGNIFICANT or not difference.low <= 0 <= difference.high:
        return "maybe_more_in_failures" if difference.value > 0 else "maybe_more_in_successes"
    return "no_difference"


def _allow_for_chance(compared: Sequence[ComparedBehaviour]) -> list[ComparedBehaviour]:
    """Confirm the differences that hold although so many behaviours were looked at."""
    tested = {n: each.difference for n, each in enumerate(compared) if each.attempts}
    p_values = {n: difference.p_value for n, difference in tested.items() if difference}
    confirmed = list(compared)
    for n, p_value in zip(p_values, holm(list(p_values.values())), strict=True):
        if p_value < SIGNIFICANT:
            contrast = compared[n].contrast.removeprefix("maybe_")
            confirmed[n] = compared[n].model_copy(update={"contrast": contrast})
    return confirmed


def _rank(each: ComparedBehaviour) -> tuple[bool, bool, int, float, int]:
    """Put clear faults first, and last what cannot be estimated. Between, go by tasks to win."""
    has_no_estimate = each.tasks_to_win is None
    likely = round(each.tasks_to_win or 0)
    return (
        not each.is_clear_fault,
        has_no_estimate,
        -likely,
        -each.most_tasks_to_win,
        -each.attempts,
    )
