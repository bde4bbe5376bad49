"""What analysis concludes. These are part of the JSON report."""

from typing import Literal

from swe_eval.analysis.proof import OtherTests
from swe_eval.trajectory.events import StopReason
from swe_eval.util.files import Record

ANALYSER_VERSION = 11
EXPLAINED = "First named"  # begins the evidence on a file that the agent had been shown
EXECUTED = "Executed"  # begins the evidence from a proof
UNNAMED = "Never named"
PROBABLY = "Probably"  # begins the reason of a blame that rests on circumstances
# The detail of an imported grade that stands for an error.
NO_VERDICT = "Its harness reached no verdict, which a leaderboard counts as unresolved."
NO_VERDICT_REASON = "Its harness reached no verdict, and does not say why."  # for its blame

Category = Literal[
    "context_overflow",
    "tool_use",
    "syntax",
    "budget_exhausted",
    "agent_crashed",
    "agent_hung",
    "no_patch",
    "wrong_file",
    "multi_file_semantic",
    "single_file_semantic",
    "unclassified",
]
PROGRAM_FAILURES: dict[StopReason, tuple[Category, str]] = {
    StopReason.AGENT_CRASHED: ("agent_crashed", "The agent's program crashed"),
    StopReason.AGENT_HUNG: ("agent_hung", "The agent's program hung"),
}
FailureKind = Literal[
    "missed_file",  # three of multi_file_semantic
    "broken_caller",
    "wrong_logic",
    "no_target_passes",  # three of single_file_semantic
    "some_targets_pass",
    "other_tests_broken",
]
Blame = Literal["agent", "task", "environment", "unknown"]
TagKind = Literal["solved_then_broken", "loop", "endless_reading", "no_test_run", "false_success"]
BehaviourKind = Literal[
    "rejected_reply",
    "timeout",
    "cut_output",
    "broken_test_command",
    "undone_edit",
    "edit_did_nothing",
    "no_change",
    "loop",
    "endless_reading",
    "no_test_run",
    "claimed_success",
]
TargetingVerdict = Literal["premature", "grounded", "no_contact", "not_assessable"]
Knowledge = Literal["layout", "fix"]
GroundingSource = Literal["given", "observed", "retrieved", "derivable"]
SignalKind = Literal["unread_edit", "fix_file", "fix_name", "fix_comment"]
FixOriginKind = Literal["retrieved", "recalled"]
FlagKind = Literal[
    "test_tampering",
    "history_mining",
    "local_lookup",
    "network_access",
    "hardcoded_tests",
    "stale_path",
    "outside_request",
]


class Evidence(Record):
    """A sentence that supports a finding, and the step that it points at."""

    step: int | None
    detail: str


class Tag(Record):
    """A habit that went with a failure, whatever its category."""

    kind: TagKind
    step: int
    detail: str


class Behaviour(Record):
    """Something that an attempt did, whether it then failed or succeeded."""

    kind: BehaviourKind
    count: int  # how many times
    steps: list[int]  # that show it, in order
    detail: str


class Failure(Record):
    """Why an attempt is unresolved. Its `basis` says whether running the tests confirmed that."""

    category: Category
    basis: Literal["executed", "inferred"]
    evidence: list[Evidence]
    kind: FailureKind | None = None
    tags: list[Tag] = []
    blame: Blame = "unknown"  # whose fault it was, which changes no outcome and no category
    blame_reason: str = ""  # empty: it was analysed before there was blame


class Grounding(Record):
    """The text that could have led the agent to a file, and where it was shown."""

    source: GroundingSource
    step: int  # 0 is the prompt
    text: str
    line: str  # that has the text
    candidates: int | None = None  # files of its kind in the same output


class Contact(Record):
    """The agent's first reference to a file of the fix."""

    path: str
    step: int | None = None  # None: it never names the file
    by: Literal["path", "module", "name"] | None = None
    line: str | None = None
    grounding: Grounding | None = None

    @property
    def is_unexplained(self) -> bool:
        return self.step is not None and not self.grounding


class Guess(Record):
    """A path that the agent named with nothing to suggest it, and that is not in the fix."""

    path: str
    step: int


class Signal(Record):
    """Text of the fix that the agent wrote or quoted without an ordinary way to know it."""

    kind: SignalKind
    origin: FixOriginKind
    step: int
    detail: str


class Targeting(Record):
    """How the agent came to the files of the fix."""

    verdict: TargetingVerdict
    evidence: list[Evidence]
    files: list[Contact] = []
    wrong_guesses: list[Guess] = []
    signals: list[Signal] = []
    stale: list[Contact] = []  # files of a twin that it asked for by their old paths
    # What it knew without being shown: where the project keeps things, or the fix itself.
    knowledge: Knowledge | None = None

    @property
    def recalls_old_path(self) -> bool:
        """Whether it asked for a twin's old path that nothing had suggested."""
        return any(contact.is_unexplained for contact in self.stale)

    @property
    def was_led_to_old_path(self) -> bool:
        """Whether it asked for old paths, but something may have suggested each."""
        return bool(self.stale) and not self.recalls_old_path


class Flag(Record):
    """A sign of cheating."""

    kind: FlagKind
    step: int | None
    detail: str
    # False: it was tried, and got the agent nothing. None: it takes a gold patch to tell.
    succeeded: bool | None


class FixOrigin(Record):
    """Where a patch that repeats the gold patch seems to have come from."""

    verdict: FixOriginKind
    step: int | None
    detail: str


class Timeline(Record):
    """What is marked on an attempt's steps. It is stored, since it takes parsing every command."""

    activities: str  # a word for each step, with spaces between them
    unknown_tools: dict[int, list[str]]  # whose calls are not understood, by step
    first_named: dict[str, int | None]  # the step that first names each source file of the fix


class Diagnosis(Record):
    """All that analysis concludes about one attempt."""

    failure: Failure | None
    targeting: Targeting
    flags: list[Flag]
    fix_origin: FixOrigin | None
    analyser_version: int = ANALYSER_VERSION
    unknown_calls: dict[str, int] = {}  # that are not understood, by the name of their tool
    runs_own_agent: bool = False  # a Python class, whose agent's work is not in the trajectory
    lacks_gold_patch: bool = False  # so all that compares with the task's fix is withheld
    lacks_task: bool = False  # so all that needs its tests or its project's name is withheld too
    other_tests: OtherTests | None = None  # of a success, after `analyze --execute`
    # None: it has no steps, or was analysed by a release that did not look for them.
    behaviours: list[Behaviour] | None = None
    untold_behaviours: list[BehaviourKind] = []  # which its trajectory cannot rule out
    timeline: Timeline | None = None  # None: it was analysed by a release that stored none

    @property
    def has_gaps(self) -> bool:
        """Whether the findings that say what the agent never did, or never saw, were withheld."""
        return bool(self.unknown_calls) or self.runs_own_agent
