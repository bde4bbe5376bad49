"""One side of a comparison summed up: its results, and how its agent behaved."""

from collections import Counter
from collections.abc import Collection, Sequence
from statistics import fmean
from typing import get_args

from swe_eval.analysis.actions import read_actions, runs_tests
from swe_eval.analysis.findings import BehaviourKind, Blame
from swe_eval.analysis.statistics import ClusteredMean, Rate, clustered_rate
from swe_eval.report.compare.compared_run import ComparedRun
from swe_eval.report.compare.expenses import Expense, sum_up_cost, sum_up_time
from swe_eval.report.scoring import describe_models, mean_cost
from swe_eval.report.soundness import Soundness
from swe_eval.store.records import AttemptResult
from swe_eval.store.results import work_out_result
from swe_eval.trajectory.events import Event, Start
from swe_eval.trajectory.log import (
    replies,
    start_of,
)
from swe_eval.trajectory.outputs import calls_with_rejections
from swe_eval.util.files import Record


class BehaviourCount(Record):
    """How many attempts have a behaviour, of those whose record can rule it out."""

    attempts: int
    of: int


class ActivityTotals(Record):
    """Totals over the attempts that have a trajectory."""

    attempts: int = 0
    steps: int = 0
    calls: dict[str, int] = {}  # by tool
    malformed_calls: int = 0
    refused_calls: int = 0  # by a tool, as the model's mistake
    timed_out_calls: int = 0
    replies_with_no_call: int = 0
    cut_off_replies: int = 0
    attempts_not_understood: int = 0  # and left out of the next two
    test_runs: int = 0
    attempts_with_no_test_run: int = 0
    behaviours: dict[BehaviourKind, BehaviourCount] = {}


class RunFigures(Record):
    """What every comparison says of a run, over those of its attempts that are compared."""

    name: str  # short, and unlike the other runs'
    run: str
    model: str | None
    scaffold: str | None
    tool: str | None  # that made an imported run
    resolve_rate: Rate
    resolve_rate_graded: Rate | None
    mean_cost_usd: float | None  # of the attempts that have steps, if each is known
    cost_usd: Expense | None
    seconds: Expense | None
    model_description: str | None = None  # for an import of several, with each one's attempts


class Side(RunFigures):
    """One of two runs that are compared, with how it failed and how its agent behaved."""

    attempts: int
    resolved: int
    resolve_rate_partial: bool
    resolve_rate_clustered: ClusteredMean | None
    failures: dict[str, int]
    premature: int | None  # None if no attempt could be assessed
    flagged: int | None
    behaviour: ActivityTotals | None
    served_models: list[str]
    versions: list[str]
    lacks_gold_patches: bool = False  # for every task, so some categories of failure are withheld
    resolve_rate_sound: Rate | None = None
    verdicts: dict[Soundness, int] = {}  # of its tasks
    blame: dict[Blame, int] = {}  # of the failures that have one on record


class _TrajectoryTotals:
    """Adds up what a run's trajectories show, so that only one is in memory at a time."""

    def __init__(self) -> None:
        self.served_models: set[str] = set()
        self.versions: set[str] = set()
        self._counts = Counter[str]()  # by the field of ActivityTotals
        self._calls = Counter[str]()
        self._told = Counter[BehaviourKind]()
        self._having = Counter[BehaviourKind]()

    def add(self, result: AttemptResult, events: Sequence[Event]) -> None:
        start = start_of(events)
        if not start:
            return
        if version := _version_of(start):
            self.versions.add(version)
        self._counts["attempts"] += 1
        found = {each.kind: each for each in result.behaviours or ()}
        if result.behaviours is not None:
            told = set(get_args(BehaviourKind)).difference(result.untold_behaviours)
            self._told.update(told)
            self._having.update(told & found.keys())
        if "timeout" in found:
            self._counts["timed_out_calls"] += found["timeout"].count
        self._add_steps(events, found["rejected_reply"].steps if "rejected_reply" in found else [])
        if result.has_gaps:
            self._counts["attempts_not_understood"] += 1
            return
        test_runs = sum(any(map(runs_tests, action.commands)) for action in read_actions(events))
        self._counts["test_runs"] += test_runs
        if not test_runs:
            self._counts["attempts_with_no_test_run"] += 1

    def behaviour(self) -> ActivityTotals | None:
        if not self._counts:
            return None
        behaviours = {
            kind: BehaviourCount(attempts=self._having[kind], of=self._told[kind])
            for kind in get_args(BehaviourKind)
        }
        calls = dict(self._calls.most_common())
        return ActivityTotals(calls=calls, behaviours=behaviours, **self._counts)

    def _add_steps(self, events: Sequence[Event], rejected_steps: Collection[int]) -> None:
        malformed = Counter[int]()  # by step
        for call, result in calls_with_rejections(events):
            if result.status == "malformed":
                malformed[result.step] += 1
            elif call.name != "submit":
                self._calls[call.name] += 1
            if result.refused:
                self._counts["refused_calls"] += 1
        for reply in replies(events):
            self._counts["steps"] += 1
            if reply.model:
                self.served_models.add(reply.model)
            if reply.finish_reason == "length":
                self._counts["cut_off_replies"] += 1
            if reply.step in rejected_steps and reply.calls:
                self._counts["malformed_calls"] += max(malformed[reply.step], 1)
            elif reply.step in rejected_steps:
                self._counts["replies_with_no_call"] += 1


def _version_of(start: Start) -> str:
    """Give the version of swe-eval, or the name and version of the tool, that made an attempt."""
    if start.origin:
        return f"{start.origin.tool} {start.origin.version or ''}".strip()
    version = (start.version or "").strip()
    return f"{version} with {start.program_version}" if start.program_version else version


def sum_up_figures(name: str, run: ComparedRun) -> RunFigures:
    """Work out the figures that need no trajectory."""
    config = run.config
    return RunFigures(
        name=name,
        run=run.name,
        model=config.model if config else None,
        scaffold=config.scaffold_name if config else None,
        tool=config.tool if config else None,
        resolve_rate=run.rate,
        resolve_rate_graded=run.rate_graded,
        mean_cost_usd=mean_cost(run.results),
        cost_usd=sum_up_cost(run),
        seconds=sum_up_time(run),
        model_description=describe_models(config, run.results) if config else None,
    )


def sum_up_side(name: str, run: ComparedRun) -> Side:
    """Work out a run's figures, reading the trajectory of each graded attempt."""
    graded = [result for result in run.results if result.is_graded]
    totals = _TrajectoryTotals()
    if run.folder:
        for result in graded:
            attempt = run.folder.attempt(result.task_id, result.attempt)
            if result.steps and result.behaviours is None:  # an older release analysed it
                task = run.tasks[run.compared_as(result)]
                totals.add(work_out_result(run.folder, task, attempt), attempt.events())
            else:
                totals.add(result, attempt.events())
    shares = {task_id: fmean(resolved) for task_id, resolved in run.outcomes.items()}
    failed = [result.failure for result in graded if result.failure]
    failures = Counter(failure.category for failure in failed)
    verdicts = [result.targeting.verdict for result in graded]
    is_assessed = any(verdict != "not_assessable" for verdict in verdicts)
    return Side(
        **dict(sum_up_figures(name, run)),
        attempts=sum(len(outcomes) for outcomes in run.outcomes.values()),
        resolved=sum(outcomes.count(True) for outcomes in run.outcomes.values()),
        resolve_rate_partial=run.is_partial,
        resolve_rate_clustered=clustered_rate(run.rate, shares, run.repository),
        failures=dict(failures.most_common()),
        premature=verdicts.count("premature") if is_assessed else None,
        flagged=sum(bool(result.flags) for result in graded) if run.config else None,
        behaviour=totals.behaviour(),
        served_models=sorted(totals.served_models),
        versions=sorted(totals.versions),
        lacks_gold_patches=bool(graded) and all(result.lacks_gold_patch for result in graded),
        resolve_rate_sound=run.rate_sound,
        verdicts=run.count_verdicts(),
        blame=Counter(failure.blame for failure in failed if failure.blame_reason),
    )
