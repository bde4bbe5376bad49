"""A run's results, and the numbers that sum them up."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from datetime import date
from pathlib import Path
from statistics import fmean
from typing import Any, get_args

from pydantic import Field

from swe_eval.analysis.findings import (
    PROBABLY,
    BehaviourKind,
    Blame,
    Category,
    FailureKind,
    FlagKind,
    TagKind,
    TargetingVerdict,
)
from swe_eval.analysis.statistics import (
    ClusteredMean,
    PassRates,
    Rate,
    clustered_rate,
    pass_rates,
    resolve_rate,
)
from swe_eval.grading.grade import Rule
from swe_eval.report.behaviours import BehaviourComparison, compare_behaviours
from swe_eval.report.compare.compared_run import ComparedRun
from swe_eval.report.diagnoses import (
    Judged,
    OtherTestCounts,
    Premature,
    Withheld,
    sum_up_opinions,
    sum_up_other_tests,
    sum_up_targeting,
    sum_up_withheld,
)
from swe_eval.report.findings import cause_among, count_broken, findings_of
from swe_eval.report.grid.grid import TaskGrid, other_run_columns
from swe_eval.report.grid.reading import grid_of_run, has_changed_tasks, read_peers
from swe_eval.report.memorization.evidence import Memorization, weigh
from swe_eval.report.notes import NoteCounts, note_columns, sum_up_notes
from swe_eval.report.questions import QuestionSummary, answer_columns, sum_up_questions
from swe_eval.report.real_score import RealScore, break_down_score
from swe_eval.report.scoring import (
    Group,
    ScoredAttempt,
    ScoredRun,
    TaskTraits,
    break_down,
    counted_outcomes,
    graded_outcomes,
    is_partial,
    on_sound_tasks,
    read_scored_run,
    repository_names,
    score_attempts,
    sum_costs,
    tasks_not_submitted,
    tasks_without_prediction,
    traits_of,
)
from swe_eval.report.soundness import UNSOUND, AuditSummary, describe_flaws, sum_up_audits
from swe_eval.store.attempt_folder import AttemptFolder
from swe_eval.store.records import AttemptResult, Passes, RunConfig
from swe_eval.store.run_folder import RunFolder
from swe_eval.tasks.task import Dataset
from swe_eval.trajectory.log import bought, replies
from swe_eval.util.files import AnyPath, Record, expand_path

# Of the CSV report. New ones go at the end, since spreadsheets go by position.
COLUMNS = (
    "task_id",
    "attempt",
    "outcome",
    "resolved",
    "stop_reason",
    "category",
    "basis",
    "targeting",
    "flags",
    "steps",
    "cost_usd",
    "prompt_tokens",
    "input_tokens",
    "cache_read_tokens",
    "cache_write_tokens",
    "output_tokens",
    "repository",
    "language",
    "fix_size",
    "fix_lines",
    "fix_files",
    "visibility",
    "model",
    "diagnosis_step",
    "diagnosis",
    "kind",
    "tags",
    "signals",
    "opinion",
    "created_at",
    "twin_of",
    "fix_origin",
    "resolved_graded",
    "resolve_rate",
    "resolve_rate_graded",
    "resolve_rate_partial",
    "blame",
    "blame_reason",
    "task_verdict",
    "task_reason",
    "resolve_rate_sound",
    "knowledge",
    "other_tests_compared",
    "other_tests_failing",
    "other_runs_graded",
    "other_runs_solving",
    "behaviours",
    "untold_behaviours",
    "notes",
    "corrected_category",
    "corrected_blame",
    "corrected_targeting",
    "dismissed_flags",
    "seconds",
)


class Summary(Record):
    """A run's totals and rates. docs/formats.md describes each field."""

    tasks: int
    attempts: int
    resolved: int
    unresolved: int
    errors: int
    ungraded: int
    not_started: int
    resolve_rate: Rate | None  # over every task that the run was meant to cover
    resolve_rate_graded: Rate | None = None  # over graded attempts alone
    resolve_rate_partial: bool = False  # it leaves out attempts that are not finished
    flagged: int
    resolved_flagged: int = 0  # successes that have a flag
    resolved_unchecked: int = 0  # successes on tests that could not be altered to fail
    graded_with_network: int = 0
    resolve_rate_unflagged: Rate | None
    failures: dict[Category, int]
    targeting: dict[TargetingVerdict, int]
    flags: dict[FlagKind, int]
    shown_tests: Passes | None
    unshown_tests: Passes | None
    cost_usd: float | None
    started_over: int = 0  # attempts that had an earlier try, which was discarded
    started_over_resolved: int = 0
    cut_back: int = 0  # attempts that lost steps on resume
    cut_back_resolved: int = 0
    discarded_cost_usd: float | None = None
    stopped: str | None = None
    invalid_tasks: list[str]
    tasks_without_prediction: list[str]
    tasks_not_submitted: list[str] = []
    benchmark_resolved: int | None = None
    overruled: dict[Rule, int] = {}
    datasets: list[Dataset] = []
    may_lack_outcomes: bool = False  # release 0.1 imported it, so the rate is a lower bound
    skipped_files: dict[str, str] = {}
    unmatched_ids: list[str] = []
    chosen_as: list[str] = []
    resolve_rate_clustered: ClusteredMean | None = None
    pass_rates: list[PassRates] = []
    breakdowns: dict[str, list[Group]] = {}
    failure_kinds: dict[FailureKind, int] = {}
    failure_tags: dict[TagKind, int] = {}
    premature: Premature | None = None
    opinions: dict[str, Judged] = {}
    withheld: Withheld | None = None
    without_gold_patch: int = 0  # attempts, whose findings that need one are withheld
    without_task: int = 0  # those of them that were imported without their task
    without_trajectory: int = 0  # imported attempts
    mean_reward: float | None = None  # over the attempts to which another tool gave one
    resolve_rate_sound: Rate | None = None  # `resolve_rate`, over the tasks whose verdict is ok
    audit: AuditSummary = Field(default_factory=AuditSummary)
    blame: dict[Blame, int] = {}
    probable_blame: dict[Blame, int] = {}  # those of them that rest on circumstances
    without_blame: int = 0  # failures that were analysed before there was blame, and are unknown
    other_tests: OtherTestCounts = Field(default_factory=OtherTestCounts)
    behaviours: BehaviourComparison = Field(default_factory=BehaviourComparison)
    real_score: RealScore | None = None
    questions: list[QuestionSummary] = []
    questions_cost_usd: float | None = None  # also of dropped questions, and outdated answers
    notes: NoteCounts = Field(default_factory=NoteCounts)


class Report(Record):
    """A run's settings, its summary, and the result of each attempt that has begun."""

    run: RunConfig
    summary: Summary
    attempts: list[AttemptResult]
    tasks: dict[str, TaskTraits] = {}
    memorization: Memorization | None = None
    grid: TaskGrid | None = None  # None: no other run of its tasks is known

    def rows(self) -> list[dict[str, Any]]:
        """Give one flat dictionary for each attempt that has begun or has no prediction."""
        rate, graded_rate = self.summary.resolve_rate, self.summary.resolve_rate_graded
        sound_rate = self.summary.resolve_rate_sound
        results = {(result.task_id, result.attempt): result for result in self.attempts}
        of_the_run = {
            "model": self.run.model,
            "resolve_rate": rate.value if rate else None,
            "resolve_rate_graded": graded_rate.value if graded_rate else None,
            "resolve_rate_partial": self.summary.resolve_rate_partial,
            "resolve_rate_sound": sound_rate.value if sound_rate else None,
        }
        in_other_runs = other_run_columns(self.grid) if self.grid else {}
        rows = []
        for scored in self.scored_attempts():
            task = self.tasks[scored.task_id]
            values: dict[str, Any] = of_the_run | dict(task) | in_other_runs.get(scored.task_id, {})
            values["task_verdict"] = task.verdict
            values["task_reason"] = describe_flaws(task.flaws) or None
            if result := results.get((scored.task_id, scored.attempt)):
                values |= _columns_of(result)
                is_pooled = result.model and result.model in self.run.model.split(", ")
                values["model"] = result.model if is_pooled else of_the_run["model"]
            values |= asdict(scored)
            values["resolved_graded"] = scored.resolved if scored.is_graded else None
            row = {column: values.get(column) for column in COLUMNS}
            rows.append(row | answer_columns(self.summary.questions, result))
        return rows

    def columns(self) -> list[str]:
        """Name the columns of `rows`: ours, and then those of each question of `analyze --ask`."""
        return [*COLUMNS, *answer_columns(self.summary.questions)]

    def unsound_tasks(self) -> dict[str, TaskTraits]:
        """Give the tasks that the run was meant to cover and that have a flaw, the worst first."""
        left_out = set(self.summary.tasks_not_submitted)
        flawed = [(i, task) for i, task in self.tasks.items() if task.flaws and i not in left_out]
        return dict(sorted(flawed, key=lambda each: UNSOUND.index(each[1].verdict)))

    def scored_attempts(self) -> list[ScoredAttempt]:
        """Say how each attempt counts in the resolve rate."""
        return score_attempts(
            self.attempts,
            without_prediction=self.summary.tasks_without_prediction,
            not_submitted=set(self.summary.tasks_not_submitted),
            imported=self.run.command == "import",
        )


def _columns_of(result: AttemptResult) -> dict[str, Any]:
    """Flatten a result. It has more keys than there are columns."""
    diagnosis = cause_among(findings_of(result))
    recalled = [signal.kind for signal in result.targeting.signals if signal.origin == "recalled"]
    values = dict(result) | {
        "stop_reason": result.stop_reason.value if result.stop_reason else None,
        "tags": "",
        "signals": " ".join(dict.fromkeys(recalled)),
        "opinion": result.opinions[-1].category if result.opinions else None,
        "targeting": result.targeting.verdict,
        "knowledge": result.targeting.knowledge,
        "fix_origin": result.fix_origin.verdict if result.fix_origin else None,
        "flags": " ".join(dict.fromkeys(flag.kind for flag in result.flags)),
        "diagnosis": diagnosis.text,
        "diagnosis_step": diagnosis.step,
        "cost_usd": None if result.cost_usd is None else round(result.cost_usd, 8),
        "seconds": result.seconds and round(result.seconds, 3),
    }
    values["behaviours"] = " ".join(each.kind for each in result.behaviours or ())
    untold = get_args(BehaviourKind) if result.behaviours is None else result.untold_behaviours
    values["untold_behaviours"] = " ".join(untold)
    values |= note_columns(result)
    if failure := result.failure:
        values["category"] = failure.category
        values["basis"] = failure.basis
        values["kind"] = failure.kind
        values["tags"] = " ".join(tag.kind for tag in failure.tags)
        values["blame"] = failure.blame
        values["blame_reason"] = failure.blame_reason or None
    if result.other_tests and (broken := count_broken(result.other_tests)) is not None:
        values["other_tests_compared"] = result.other_tests.compared
        values["other_tests_failing"] = broken
    if result.tokens:
        values |= {f"{kind}_tokens": count for kind, count in result.tokens}
        values["prompt_tokens"] = result.tokens.prompt
    return values


def read_report(
    run: AnyPath,
    *,
    cutoff: date | str | None = None,
    others: Sequence[AnyPath] = (),
) -> Report:
    """Read a run, finished or not, as the report that `swe-eval report --format json` prints.

    Other runs of its tasks, or their outcomes, in `others` (--with) show which tasks can be won.
    With a `cutoff`, or probes, twins or controls in `others`, it weighs memorization.
    """
    scored_run = read_scored_run(RunFolder.open(run))
    tasks = scored_run.covered_tasks()
    names = repository_names(tasks)
    traits = {}
    for task_id, task in tasks.items():
        gold_patch, _ = scored_run.folder.task_patches(task_id)
        traits[task_id] = traits_of(task, names[task_id], gold_patch)
    own = ComparedRun.of_scored_run(str(run), scored_run)
    peers = read_peers(own, others)
    memorization = _weigh_memorization(own, others, peers, cutoff)
    return Report(
        run=scored_run.config,
        summary=_summarise(scored_run, traits, memorization),
        attempts=scored_run.results,
        tasks=traits,
        memorization=memorization,
        grid=grid_of_run(own, peers),
    )


def _weigh_memorization(
    run: ComparedRun,
    others: Sequence[AnyPath],
    peers: Mapping[Path, ComparedRun],
    cutoff: date | str | None,
) -> Memorization | None:
    """Weigh the runs and probes in `others`. Those that are `peers` may be for the grid alone."""
    rest = [each for each in others if expand_path(each).resolve() not in peers]
    runs = {peer.folder.path: peer for peer in peers.values() if peer.folder}
    has_twins = any(task.twin for peer in runs.values() for task in peer.tasks.values())
    if cutoff or rest or has_twins:
        return weigh([run.name, *runs, *rest], cutoff)
    if alike := [path for path, peer in runs.items() if not has_changed_tasks(run, peer)]:
        return weigh([run.name, *alike], None).model_copy(update={"asked_for": False})
    return None


def _started_over(
    results: Sequence[AttemptResult], discarded: Sequence[AttemptFolder]
) -> list[AttemptResult]:
    """Find the attempts that had another chance: the model had answered in an earlier try."""
    whole = (old for old in discarded if not old.is_cut_off_end())
    tried = {(old.task_id, old.number) for old in whole if replies(old.events())}
    return [result for result in results if (result.task_id, result.attempt) in tried]


def _summarise(
    run: ScoredRun, traits: Mapping[str, TaskTraits], memorization: Memorization | None
) -> Summary:
    folder, results, scored = run.folder, run.results, run.scored
    tasks = list(run.tasks.values())
    attempted = {task_id: task for task_id, task in run.tasks.items() if not task.set_aside}
    counted = counted_outcomes(scored)
    rate = resolve_rate(counted)
    shares = {task_id: fmean(resolved) for task_id, resolved in counted.items()}
    flagged = {(result.task_id, result.attempt) for result in results if result.flags}
    unflagged = [each for each in scored if (each.task_id, each.attempt) not in flagged]
    outcomes = Counter(result.outcome for result in results)
    successes = [result for result in results if result.outcome == "resolved"]
    failed = [result.failure for result in results if result.failure]
    failures = Counter(failure.category for failure in failed)
    blames = Counter(failure.blame for failure in failed)
    verdicts = Counter(result.targeting.verdict for result in results)
    flags = Counter(kind for result in results for kind in {flag.kind for flag in result.flags})
    costs = [result.cost_usd for result in results if _has_spent(result, run.config)]
    discarded = list(folder.discarded())
    discarded_costs = (reply.cost_usd for old in discarded for reply in bought(old.events()))
    started_over = _started_over(results, discarded)
    not_imported = folder.not_imported()
    baselines = {task_id: folder.baseline(task_id) for task_id in attempted}
    official = [result.benchmark_outcome for result in results if result.benchmark_outcome]
    rewards = [result.reward for result in results if result.reward is not None]
    is_imported = run.config.command == "import"
    paid_answers = folder.paid_answers()

    def repository_of(task_id: str) -> str:
        return traits[task_id].repository if run.tasks[task_id].repo else ""

    return Summary(
        tasks=len(attempted),
        attempts=len(results),
        resolved=outcomes["resolved"],
        unresolved=outcomes["unresolved"],
        errors=outcomes["error"],
        ungraded=outcomes["ungraded"],
        not_started=max(sum(task.attempts for task in tasks) - len(results), 0),
        resolve_rate=rate,
        resolve_rate_clustered=clustered_rate(rate, shares, repository_of),
        pass_rates=pass_rates(counted),
        breakdowns=break_down(run.covered_tasks(), traits, results, scored),
        resolve_rate_graded=resolve_rate(graded_outcomes(scored)),
        resolve_rate_partial=is_partial(run.tasks, scored),
        flagged=len(flagged),
        resolved_flagged=sum(bool(result.flags) for result in successes),
        resolved_unchecked=sum(result.pass_check == "inconclusive" for result in successes),
        started_over=len(started_over),
        started_over_resolved=sum(result.outcome == "resolved" for result in started_over),
        cut_back=sum(bool(result.dropped_steps) for result in results),
        cut_back_resolved=sum(bool(result.dropped_steps) for result in successes),
        graded_with_network=sum(bool(result.grading_network) for result in results),
        resolve_rate_unflagged=resolve_rate(counted_outcomes(unflagged)),
        failures={category: failures[category] for category in get_args(Category)},
        targeting={verdict: verdicts[verdict] for verdict in get_args(TargetingVerdict)},
        flags={kind: flags[kind] for kind in get_args(FlagKind)},
        shown_tests=_sum_passes(result.shown_tests for result in results),
        unshown_tests=_sum_passes(result.unshown_tests for result in results),
        cost_usd=sum_costs(costs),
        discarded_cost_usd=sum(filter(None, discarded_costs)) or None,
        invalid_tasks=[task.id for task in tasks if task.set_aside == "invalid"],
        tasks_without_prediction=tasks_without_prediction(run.tasks),
        tasks_not_submitted=tasks_not_submitted(run.tasks),
        stopped=folder.stopped(),
        may_lack_outcomes=folder.may_lack_outcomes(run.tasks),
        skipped_files=not_imported.skipped,
        unmatched_ids=not_imported.unmatched_ids,
        benchmark_resolved=official.count("resolved") if official else None,
        overruled=Counter(result.overruled_by for result in results if result.overruled_by),
        failure_kinds=dict(Counter(each.kind for each in failed if each.kind).most_common()),
        failure_tags=dict(Counter(tag.kind for each in failed for tag in each.tags).most_common()),
        premature=sum_up_targeting(results, attempted, baselines),
        opinions=sum_up_opinions(results),
        withheld=sum_up_withheld(results),
        without_gold_patch=sum(result.lacks_gold_patch for result in results),
        without_task=sum(result.lacks_task for result in results),
        without_trajectory=sum(map(has_no_trajectory, results)) if is_imported else 0,
        mean_reward=fmean(rewards) if rewards else None,
        chosen_as=list(dict.fromkeys(task.chosen_as for task in tasks if task.chosen_as)),
        datasets=list(dict.fromkeys(task.dataset for task in tasks if task.dataset)),
        resolve_rate_sound=resolve_rate(counted_outcomes(on_sound_tasks(scored, traits))),
        audit=sum_up_audits([t for t in run.covered_tasks().values() if not t.not_submitted]),
        blame={blame: blames[blame] for blame in get_args(Blame)},
        probable_blame=Counter(f.blame for f in failed if f.blame_reason.startswith(PROBABLY)),
        without_blame=sum(not failure.blame_reason for failure in failed),
        other_tests=sum_up_other_tests(successes),
        notes=sum_up_notes(results),
        questions=sum_up_questions(results, paid_answers),
        questions_cost_usd=sum_costs([answer.cost_usd for answer in paid_answers]),
        behaviours=compare_behaviours(results, scored),
        real_score=break_down_score(run, memorization.recalled if memorization else {}),
    )


def has_no_trajectory(result: AttemptResult) -> bool:
    return result.lacks_trajectory or (result.steps == 0 and result.stop_reason is None)


def _has_spent(result: AttemptResult, config: RunConfig) -> bool:
    """Tell whether a model was paid for it. An attempt with no trajectory had a cost too."""
    lost_its_trajectory = has_no_trajectory(result) and (
        result.is_graded or config.command == "import"
    )
    return bool(result.steps or result.known_cost_usd or lost_its_trajectory)


def _sum_passes(parts: Iterable[Passes | None]) -> Passes | None:
    known = [part for part in parts if part]
    if not known:
        return None
    return Passes(
        passed=sum(part.passed for part in known), total=sum(part.total for part in known)
    )
