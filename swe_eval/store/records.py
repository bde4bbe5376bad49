"""What a run folder stores about itself, its tasks and its attempts."""

from collections.abc import Iterable
from datetime import date
from typing import Any, Literal

from pydantic import computed_field

from swe_eval.analysis.answers import Answer
from swe_eval.analysis.findings import Blame, Category, Diagnosis, Flag, FlagKind, TargetingVerdict
from swe_eval.analysis.opinion import Opinion
from swe_eval.analysis.task_facts import TaskFacts
from swe_eval.grading.grade import Defence, PassCheck, Rule
from swe_eval.models.profiles import Price
from swe_eval.sandbox.base import LeftOutReason
from swe_eval.sandbox.caps import Cap
from swe_eval.store.notes import AnalystNote
from swe_eval.tasks.task import Dataset, ShowTests, TaskSource
from swe_eval.trajectory.events import (
    POLICY,
    CommandLimits,
    Policy,
    StopReason,
    Usage,
    scale_time_limits,
)
from swe_eval.util.files import FORMAT_VERSION, Record

Outcome = Literal["resolved", "unresolved", "error", "ungraded"]
UNKNOWN_MODEL = "unknown"  # of an imported run whose files name none


class ForkedFrom(Record):
    """The run and the step that a fork goes on from."""

    run: str
    attempt: int
    at: int | None  # None: as late as each attempt allows
    hint: str | None
    follows_a_hint: bool = False  # the forked run had one itself

    def __str__(self) -> str:
        where = f"after step {self.at}" if self.at is not None else "as late as it allows"
        hints = f", with the hint: {self.hint}" if self.hint else ""
        earlier = " (which had a hint)" if self.follows_a_hint else ""
        return f"from attempt {self.attempt} in {self.run}{earlier}, {where}{hints}"


class RunConfig(Record):
    """A run's settings, as run.json stores them."""

    format: int = FORMAT_VERSION
    command: Literal["run", "grade", "import"]
    model: str
    sandbox: str | None  # its provider. None: the run is another tool's
    isolated: bool
    missing_caps: list[Cap] | None = None  # that its sandboxes ran without. None: not recorded
    image: str | None = None
    api_base: str | None = None
    price: Price | None = None
    scaffold: dict[str, Any] | None = None
    show_tests: ShowTests = "none"
    forbid_test_use: bool = False
    seed: int = 0
    profile: str | None = None
    context_window: int | None = None
    platform: str | None = None
    time_multiplier: float = 1
    grading_capabilities: list[str] = []
    tool: str | None = None  # that made an imported run
    scaffold_name: str | None = None
    scaffold_code: dict[str, str] = {}  # the digest of each plug-in's module
    fork: ForkedFrom | None = None

    def command_limits(self) -> CommandLimits:
        """Give the limits that the run's commands had."""
        limits = CommandLimits.model_validate((self.scaffold or {}).get("limits", {}))
        return scale_time_limits(limits, self.time_multiplier)


class TaskRecord(TaskFacts):
    """What a run stores of a task, so that it can be reported without the task's folder."""

    id: str
    commit: str
    content_hash: str
    earlier_hash: str | None = None  # the same task's, in a run of an earlier release
    base: str | None  # an image's digest, or the Python of a local sandbox
    attempts: int  # how many were asked for
    grading_network: bool
    created_at: date | None
    visibility: str | None
    recording_hash: str | None = None
    tolerated: dict[str, str] = {}
    shown_targets: list[str] = []
    set_aside: Literal["invalid", "no_prediction"] | None = None
    # Why it is in no rate: the published outcomes leave it out, or --submitted-only does.
    not_submitted: Literal["by_publisher", "by_option"] | None = None
    family: str | None = None
    dataset: Dataset | None = None
    source: TaskSource | None = None
    chosen_as: str | None = None

    def has_same_content(self, other: "TaskRecord") -> bool:
        """Tell whether two records are of one version of a task, whichever release made each."""
        return (
            self.content_hash in (other.content_hash, other.earlier_hash)
            or self.earlier_hash == other.content_hash
        )


class NotImported(Record):
    """What `import` found and could not bring into the run."""

    skipped: dict[str, str] = {}  # what could not be read, and why
    unmatched_ids: list[str] = []
    keeps_every_outcome: bool = False  # release 0.1 dropped those that had no trajectory


class Reported(Record):
    """What another tool says of an attempt, apart from its trajectory and its verdict."""

    reward: float | None = None
    # These are used only if it has no trajectory.
    stop_reason: StopReason | None = None
    cost_usd: float | None = None
    tokens: Usage | None = None


class LeftOut(Record):
    """The changed files that an attempt's patch leaves out, and why."""

    files: dict[str, LeftOutReason]


class Passes(Record):
    """How many of a group of tests passed."""

    passed: int
    total: int


class Forked(Record):
    """Where an attempt was forked, and whether its copied steps went as before."""

    step: int
    output_differs_at: int | None  # among the copied steps, when they were executed again
    exit_code_differs_at: int | None


class _Facts(Record):
    task_id: str
    attempt: int
    outcome: Outcome
    stop_reason: StopReason | None
    error: str | None
    steps: int
    cost_usd: float | None
    known_cost_usd: float = 0  # also where some step has no price
    tokens: Usage | None
    seconds: float | None = None  # that the agent worked. None: no time is on record
    left_out: dict[str, LeftOutReason]
    more_left_out: int = 0  # files that only left_out.json lists
    shown_tests: Passes | None  # of the target tests, when the run shows any
    unshown_tests: Passes | None
    benchmark_outcome: Literal["resolved", "unresolved"] | None = None
    overruled_by: Rule | None = None
    defences: list[Defence] | None = None
    pass_check: PassCheck | None = None
    grading_network: bool | None = None  # None: no test ran here
    forked: Forked | None = None
    dropped_steps: int = 0  # which a resume could not restore
    timed_out_requests: int = 0  # which the provider may have billed, and are in no cost
    reward: float | None = None  # that another tool gave it
    model: str | None = None  # of an imported attempt, whose run may pool several
    lacks_trajectory: bool = False  # it was imported, and none of its steps is on record


class AttemptResult(Diagnosis, _Facts):
    """All that is reported of one attempt. result.json stores all of it but the notes."""

    opinions: list[Opinion] = []
    answers: list[Answer] = []  # the current one to each question of `analyze --ask`
    notes: list[AnalystNote] = []  # the oldest first

    @property
    def is_graded(self) -> bool:
        return self.outcome in ("resolved", "unresolved")

    @property
    def why_not_asked(self) -> Literal["no_trajectory", "unfinished"] | None:
        """Why `analyze --ask` passes it over, if it does."""
        is_over = self.stop_reason and POLICY[self.stop_reason] is not Policy.POSTPONE
        if self.outcome == "ungraded" and not (is_over or self.lacks_trajectory):
            return "unfinished"
        return None if self.steps else "no_trajectory"

    @computed_field  # type: ignore[prop-decorator]
    @property
    def corrected_category(self) -> Category | None:
        """The category that an analyst last gave it, as long as it is a failure."""
        given = [note.category for note in self.notes if note.category]
        return given[-1] if given and self.failure else None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def corrected_blame(self) -> Blame | None:
        """The blame that an analyst last gave it, as long as it is a failure."""
        given = [note.blame for note in self.notes if note.blame]
        return given[-1] if given and self.failure else None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def corrected_targeting(self) -> TargetingVerdict | None:
        """The verdict on targeting that an analyst last gave it."""
        given = [note.targeting for note in self.notes if note.targeting]
        return given[-1] if given else None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def dismissed_flags(self) -> list[FlagKind]:
        """The kinds of its flags that an analyst says are wrong."""
        dismissed = {note.dismissed_flag for note in self.notes}
        return list(dict.fromkeys(flag.kind for flag in self.flags if flag.kind in dismissed))

    @property
    def standing_flags(self) -> list[Flag]:
        """Its flags, but for those that an analyst has dismissed."""
        dismissed = self.dismissed_flags
        return [flag for flag in self.flags if flag.kind not in dismissed]

    @property
    def blame(self) -> Blame | None:
        """Whose fault its failure was: as an analyst corrected it, or else as we found."""
        return self.corrected_blame or (self.failure.blame if self.failure else None)


def known_cost_of(results: Iterable[AttemptResult]) -> float:
    """Add up the least that these attempts cost, even if some step has no price."""
    return sum(result.cost_usd or result.known_cost_usd for result in results)
