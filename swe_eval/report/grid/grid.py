"""The grid of tasks by runs, and its counts: who solves each task, and which failures can be won.

Only a verdict counts. A run that did not attempt a task, or whose attempt ended in error, neither
solves nor fails it here, although its resolve rate may count the task as unresolved.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Any, Literal, get_args

from swe_eval.report.soundness import UNSOUND, Soundness
from swe_eval.util.files import Record

CellState = Literal[
    "solved",  # by at least one attempt
    "failed",  # by every attempt that has a verdict
    "error",
    "no_verdict",
    "not_attempted",
    "changed",  # the run had another version of the task
]
# Of the runs that have a verdict on a task. It takes two of them to compare.
SolvedBy = Literal["all", "some", "none", "not_compared"]
# Of the other runs that have a verdict on a task which one run failed.
OthersSolving = Literal["most", "few", "none", "not_compared"]


class GridCell(Record):
    """How one task went in one run."""

    state: CellState
    resolved: int = 0
    graded: int = 0  # attempts that have a verdict
    ungraded: int = 0  # attempts that ended in error, or have none
    attempt: int | None = None  # one that shows the state, if the run is a folder

    @property
    def has_verdict(self) -> bool:
        return self.state in ("solved", "failed")


class GridTask(Record):
    """A row of the grid."""

    task_id: str
    solved_by: SolvedBy
    cells: list[GridCell]  # in the order of the runs
    changed: bool = False  # the runs had different versions of it, so it is not compared
    verdict: Soundness = "not_audited"
    reason: str = ""  # why it is suspect

    @property
    def is_suspect(self) -> bool:
        return self.verdict in UNSOUND

    @property
    def solving_runs(self) -> int:
        return sum(cell.state == "solved" for cell in self.cells)

    @property
    def graded_runs(self) -> int:
        return sum(cell.has_verdict for cell in self.cells)

    @property
    def others_solving(self) -> OthersSolving:
        """Say how many of the others solve it, as any run that failed it would count them."""
        if self.solved_by == "not_compared":
            return "not_compared"
        if self.solved_by == "none":
            return "none"
        return "most" if 2 * self.solving_runs > self.graded_runs - 1 else "few"


class GridRun(Record):
    """A column of the grid, as counts of tasks."""

    name: str
    states: dict[CellState, int]
    failures: dict[OthersSolving, int]  # the tasks that it failed, by how many others solve them
    suspect_failures: dict[OthersSolving, int]  # those of them that are suspect
    solved_alone: int  # that every other run with a verdict failed


class TaskGrid(Record):
    """How each task went in each run. In a run's report, that run is the first."""

    runs: list[GridRun]
    solved_by: dict[SolvedBy, int]
    suspect: int  # each of these is also counted in `solved_by`
    warnings: list[str]
    tasks: list[GridTask]


def make_task(
    task_id: str,
    cells: Sequence[GridCell],
    verdict: Soundness,
    reason: str,
    changed: bool = False,
) -> GridTask:
    """Make a task's row, in the group that its cells put it in."""
    solved = [cell.state == "solved" for cell in cells if cell.has_verdict]
    solved_by: SolvedBy
    if changed or len(solved) < 2:
        solved_by = "not_compared"
    elif all(solved):
        solved_by = "all"
    else:
        solved_by = "some" if any(solved) else "none"
    return GridTask(
        task_id=task_id,
        solved_by=solved_by,
        cells=list(cells),
        changed=changed,
        verdict=verdict,
        reason=reason,
    )


def make_grid(names: Sequence[str], tasks: Sequence[GridTask], warnings: Sequence[str]) -> TaskGrid:
    """Count up the rows, whose cells are of the runs `names`."""
    groups = Counter(task.solved_by for task in tasks)
    return TaskGrid(
        runs=[_sum_up_run(name, column, tasks) for column, name in enumerate(names)],
        solved_by={group: groups[group] for group in get_args(SolvedBy)},
        suspect=sum(task.is_suspect for task in tasks),
        warnings=list(warnings),
        tasks=list(tasks),
    )


def _sum_up_run(name: str, column: int, tasks: Sequence[GridTask]) -> GridRun:
    states = Counter(task.cells[column].state for task in tasks)
    failed = [task for task in tasks if task.cells[column].state == "failed"]
    solved = [task for task in tasks if task.cells[column].state == "solved"]
    return GridRun(
        name=name,
        states={state: states[state] for state in get_args(CellState)},
        failures=_count_by_others(failed),
        suspect_failures=_count_by_others([task for task in failed if task.is_suspect]),
        solved_alone=sum(task.solved_by == "some" and task.solving_runs == 1 for task in solved),
    )


def _count_by_others(failed: Sequence[GridTask]) -> dict[OthersSolving, int]:
    counts = Counter(task.others_solving for task in failed)
    return {share: counts[share] for share in get_args(OthersSolving)}


def other_run_columns(grid: TaskGrid) -> dict[str, dict[str, Any]]:
    """Give, by task, the columns that a run's CSV report has on the other runs."""
    return {
        task.task_id: {
            "other_runs_graded": sum(cell.has_verdict for cell in task.cells[1:]),
            "other_runs_solving": sum(cell.state == "solved" for cell in task.cells[1:]),
        }
        for task in grid.tasks
    }
