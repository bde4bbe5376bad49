"""What `run` or `grade` has checked and means to do: a batch of one or more runs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from swe_eval.agents.assembly import AgentWithModel
from swe_eval.models.cost import Budget, CostTracker
from swe_eval.options import BatchOptions, SandboxConfig
from swe_eval.runner.backlog import Job
from swe_eval.runner.fork import Forks
from swe_eval.runner.sources import Sources
from swe_eval.store.attempt_folder import AttemptFolder
from swe_eval.store.matrix_folder import MatrixFolder
from swe_eval.store.records import RunConfig, TaskRecord
from swe_eval.store.resume import Conflict
from swe_eval.store.run_folder import RunFolder
from swe_eval.tasks.task import Task
from swe_eval.util.progress import Observer
from swe_eval.util.stopping import StopSignal


@dataclass(frozen=True, kw_only=True)
class PlannedRun:
    """One run of a batch: its folder, its settings, and what makes its patches."""

    folder: RunFolder
    config: RunConfig
    records: Mapping[str, TaskRecord]
    stop_signal: StopSignal  # the batch's, or a branch of it
    costs: CostTracker
    prefix: str = ""  # begins the messages about it, where there are several

    # Of `run`.
    agent: AgentWithModel | None = None
    forks: Forks | None = None

    # Of `grade`. The functions are called once the folder is locked.
    grades_gold: bool = False
    find_conflicts: Callable[[], Sequence[Conflict]] = field(default=lambda: ())
    store_patches: Callable[[], None] = field(default=lambda: None)
    # Whether a stored attempt is among those that it is to grade, with the same steps and patch.
    comes_back: Callable[[AttemptFolder], bool] = field(default=lambda _: False)


@dataclass(frozen=True, kw_only=True)
class Batch:
    """Runs of the same tasks, with the workers, the sandboxes and the budget that they share."""

    runs: Sequence[PlannedRun]
    matrix: MatrixFolder | None = None  # that holds them. None: the one run stands alone
    tasks: Sequence[Task]
    jobs: Sequence[Job]
    sources: Sources
    options: BatchOptions
    sandboxes: SandboxConfig
    graders: int | None  # None: as many as there are workers, or CPUs if fewer
    stop_signal: StopSignal
    budget: Budget
    observer: Observer
    keep_sandboxes: bool = False
    streamed_attempts: int = 0

    @property
    def output(self) -> Path:
        """The folder to name in order to resume it."""
        return (self.matrix or self.runs[0].folder).path
