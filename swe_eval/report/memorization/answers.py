"""A folder of probes, scored."""

from collections import Counter
from collections.abc import Iterable, Mapping
from datetime import date
from fractions import Fraction
from typing import Any, Literal

from swe_eval.analysis.statistics import Rate, share_rate
from swe_eval.errors import InputError
from swe_eval.probes.base import PROBES, Probe, load_probes
from swe_eval.report.scoring import sum_costs
from swe_eval.store.probe_folder import (
    ProbeAnswer,
    ProbeConfig,
    ProbedTask,
    ProbeFolder,
    Question,
    probe_of,
)
from swe_eval.util.files import Record

Result = Literal["hit", "miss", "skipped", "error", "not_asked"]
COLUMNS = (
    "task_id",
    "control",
    "twin_of",
    "repository",
    "probe",
    "result",
    "share",
    "stale",
    "matched",
    "detail",
)


class ScoredAnswer(Record):
    """How one question of a probe came out."""

    result: Result
    share: float | None = None
    matched: list[str] = []
    stale: bool | None = None  # None: the task is no twin, or its old path is suggested
    cut_off: bool = False
    detail: str = ""  # the answer, the error, or why it was skipped


class TaskProbes(Record):
    """One task's scored answers."""

    task_id: str
    control: bool
    twin_of: str | None
    repository: str
    created_at: date | None
    visibility: str | None
    recalled: bool | None  # it gave back a passage. None until all such questions are answered
    probes: dict[str, ScoredAnswer]  # by the question's key

    @property
    def stale(self) -> bool | None:
        """Whether it named a twin's file by its old path. None if it was asked for none."""
        facts = [scored.stale for scored in self.probes.values() if scored.stale is not None]
        return any(facts) if facts else None

    def hit_share(self, probe: str) -> Fraction | None:
        """Give the share of hits among a probe's answered questions, if it has any."""
        results = [scored.result for key, scored in self.probes.items() if probe_of(key) == probe]
        answered = results.count("hit") + results.count("miss")
        return Fraction(results.count("hit"), answered) if answered else None


class ProbeRate(Record):
    """How often a probe that is no evidence of memory was answered rightly."""

    probe: str
    measure: str
    rate: Rate | None  # the mean over tasks, controls included


class ProbeSummary(Record):
    """The totals of a folder of probes."""

    tasks: int
    control_tasks: int
    answered: int
    cut_off: int
    errors: int
    not_asked: int
    skipped: dict[str, int]  # by the reason
    cost_usd: float | None
    stopped: str | None


class Probes(Record):
    """A folder of probes, with each answer scored."""

    run: ProbeConfig
    summary: ProbeSummary
    tasks: list[TaskProbes]
    other_probes: list[ProbeRate] = []

    def rows(self) -> list[dict[str, Any]]:
        """Give a flat dictionary for each question."""
        every = (
            dict(task) | dict(scored) | {"probe": probe, "matched": "; ".join(scored.matched)}
            for task in self.tasks
            for probe, scored in task.probes.items()
        )
        return [{column: values[column] for column in COLUMNS} for values in every]


def load_probes_of(tasks: Iterable[TaskProbes]) -> dict[str, Probe]:
    """Create the probes that have questions about these tasks."""
    return load_probes(probe_of(key) for task in tasks for key in task.probes)


def score_folder(folder: ProbeFolder) -> Probes:
    """Score every answer in a folder, each by the probe that asked for it."""
    config = folder.config()
    stored = folder.tasks().values()
    names = {probe_of(key) for task in stored for key in task.questions}
    if missing := names.difference(PROBES.names()):
        raise InputError(
            f"{folder.path}: has questions of the probe '{min(missing)}', which is not installed. "
            "Install its package, which scores them."
        )
    probes = load_probes(names)
    tasks = []
    costs: list[float | None] = []
    for task in stored:
        scores = {}
        for key, question in task.questions.items():
            answer = folder.answer(task.id, key)
            costs += answer.costs(config.price)
            scores[key] = _score_answer(probes[probe_of(key)], question, answer)
        tasks.append(_sum_up_task(task, scores, probes))
    every = [scored for task in tasks for scored in task.probes.values()]
    results = Counter(scored.result for scored in every)
    summary = ProbeSummary(
        tasks=sum(not task.control for task in tasks),
        control_tasks=sum(task.control for task in tasks),
        answered=results["hit"] + results["miss"],
        cut_off=sum(scored.cut_off and scored.result == "miss" for scored in every),
        errors=results["error"],
        not_asked=results["not_asked"],
        skipped=dict(Counter(s.detail for s in every if s.result == "skipped").most_common()),
        cost_usd=sum_costs(costs),
        stopped=config.stopped,
    )
    others = [
        ProbeRate(probe=name, measure=probe.measure, rate=_hit_rate(name, tasks))
        for name, probe in probes.items()
        if probe.evidence == "none"
    ]
    return Probes(run=config, summary=summary, tasks=tasks, other_probes=others)


def _hit_rate(probe: str, tasks: list[TaskProbes]) -> Rate | None:
    shares = (task.hit_share(probe) for task in tasks)
    return share_rate([float(share) for share in shares if share is not None])


def _score_answer(probe: Probe, question: Question, answer: ProbeAnswer) -> ScoredAnswer:
    if question.skipped:
        return ScoredAnswer(result="skipped", detail=question.skipped)
    if not answer.can_be_scored(question):
        if error := question.error or answer.error:
            return ScoredAnswer(result="error", detail=error)
        return ScoredAnswer(result="not_asked")
    found = probe.score(question, answer)
    return ScoredAnswer(
        result="hit" if found.is_hit else "miss",
        share=found.share,
        matched=list(found.matched),
        stale=found.is_stale if question.old_paths else None,
        cut_off=answer.is_cut_off,
        detail=answer.text,
    )


def _sum_up_task(
    task: ProbedTask, scores: dict[str, ScoredAnswer], probes: Mapping[str, Probe]
) -> TaskProbes:
    passages = (key for key in scores if probes[probe_of(key)].evidence == "recall")
    # To count a hit before the misses are in would raise the rate of an unfinished run.
    results = {scores[key].result for key in passages} - {"skipped"}
    return TaskProbes(
        task_id=task.id,
        control=task.is_control,
        recalled="hit" in results if results and results <= {"hit", "miss"} else None,
        probes=scores,
        **task.model_dump(include={"twin_of", "repository", "created_at", "visibility"}),
    )
