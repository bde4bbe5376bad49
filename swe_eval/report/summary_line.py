"""A line of a run's summary, and the keys by which each view picks the lines that it shows."""

from dataclasses import dataclass
from enum import Enum, unique


@unique
class LineKey(Enum):
    """What a line is about. The value is its label, which can be reworded freely."""

    MODEL = "Model"
    SCAFFOLD = "Scaffold"
    FORKED = "Forked"
    CHOSEN = "Chosen"
    SANDBOX = "Sandbox"
    IMPORTED = "Imported"
    DATASETS = "Tasks"

    RESOLVED = "Resolved"
    SOUND = "Sound"
    AUDIT = "Audit"
    GRADED = "Graded"
    REWARD = "Reward"
    NOT_GRADED = "Not graded"
    OUTDATED = "Outdated"
    UNFINISHED = "Unfinished"
    NOT_SUBMITTED = "Left out"
    CLUSTERED = "Clustered"
    PASS_AT_K = "Attempts"
    BENCHMARK = "Benchmark"
    UNFLAGGED = "Unflagged"

    NETWORK = "Network"
    CUT_BACK = "Cut back"
    RESTARTED = "Restarted"
    ERRORS = "Errors"
    REFUSED = "Refused"
    CUT_OFF = "Cut off"
    NO_TRAJECTORY = "No steps"
    SKIPPED = "Skipped"
    UNMATCHED = "Unmatched"
    STOPPED = "Stopped"
    MISSING = "Missing"
    INVALID = "Set aside"
    SHOWN_TESTS = "Tests"

    FAILURES = "Failures"
    BLAME = "Blame"
    FAILURE_KINDS = "Kinds"
    HAD_SOLVED = "Had solved"
    WITHHELD = "Withheld"
    NO_GOLD_PATCH = "No gold"
    NO_TASK = "No tasks"
    JUDGE = "Judge"
    NOTES = "Analysts"
    TARGETING = "Targeting"
    PREMATURE = "Premature"
    PREMATURE_RESOLVED = "Resolving"
    KNOWS_FIX = "Knew fix"
    GUESSES = "Guesses"
    SIGNALS = "Signals"
    FLAGS = "Flags"

    COST = "Cost"
    TIMEOUTS = "Timeouts"
    DISCARDED = "Discarded"


@dataclass(frozen=True)
class SummaryLine:
    """One fact about a run, and the key by which a view picks it."""

    key: LineKey
    text: str

    @property
    def label(self) -> str:
        return self.key.value
