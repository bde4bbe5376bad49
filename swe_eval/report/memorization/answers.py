"""A folder of probes, scored."""

from collections import Counter
from datetime import date
from typing import Any, Literal

from swe_eval.probes.folder import ProbeAnswer, ProbeConfig, ProbedTask, ProbeFolder
from swe_eval.probes.questions import ProbeName, Question
from swe_eval.probes.scoring import VERBATIM, score
from swe_eval.util.files import Record

Result = Literal["hit", "miss", "skipped", "error", "not_asked"]
COLUMNS = (
    *("task_id", "control", "twin_of", "repository", "probe", "result", "share", "stale"),
    *("matched", "detail"),
)


class Scored(Record):
    result: Result
    share: float | None = None
    matched: list[str] = []
    stale: bool | None = None  # None: the task is no twin, or its old path is suggested
    cut_off: bool = False
    detail: str = ""  # the answer, the error, or why it was skipped


class TaskProbes(Record):
    task_id: str
    control: bool
    twin_of: str | None
    repository: str
    created_at: date | None
    visibility: str | None
    recalled: bool | None  # it gave back a passage. None until all such questions are answered
    probes: dict[ProbeName, Scored]


class ProbeSummary(Record):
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
    run: ProbeConfig
    summary: ProbeSummary
    tasks: list[TaskProbes]

    def rows(self) -> list[dict[str, Any]]:
        """One flat dictionary for each question."""
        every = (
            dict(task) | dict(scored) | {"probe": probe, "matched": "; ".join(scored.matched)}
            for task in self.tasks
            for probe, scored in task.probes.items()
        )
        return [{column: values[column] for column in COLUMNS} for values in every]


def score_folder(folder: ProbeFolder) -> Probes:
    config, tasks, costs = folder.config(), [], list[float | None]()
    for task in folder.tasks().values():
        answers = {probe: folder.answer(task.id, probe) for probe in task.questions}
        costs += [cost for answer in answers.values() for cost in answer.costs(config.price)]
        tasks.append(_task(task, {p: _scored(p, task.questions[p], a) for p, a in answers.items()}))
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
        cost_usd=sum(filter(None, costs)) if costs and None not in costs else None,
        stopped=config.stopped,
    )
    return Probes(run=config, summary=summary, tasks=tasks)


def _scored(probe: ProbeName, question: Question, answer: ProbeAnswer) -> Scored:
    if question.skipped:
        return Scored(result="skipped", detail=question.skipped)
    if not answer.text:
        return Scored(result="error" if answer.error else "not_asked", detail=answer.error or "")
    found = score(probe, question, answer.text)
    return Scored(
        result="hit" if found.is_hit else "miss",
        share=found.share,
        matched=found.matched,
        stale=found.is_stale if question.old_paths else None,
        cut_off=answer.replies[-1].finish_reason == "length",
        detail=answer.text,
    )


def _task(task: ProbedTask, probes: dict[ProbeName, Scored]) -> TaskProbes:
    # To count a hit before the misses are in would raise the rate of an unfinished run.
    results = {probes[probe].result for probe in VERBATIM} - {"skipped"}
    return TaskProbes(
        task_id=task.id,
        control=task.is_control,
        recalled="hit" in results if results and results <= {"hit", "miss"} else None,
        probes=probes,
        **task.model_dump(include={"twin_of", "repository", "created_at", "visibility"}),
    )
