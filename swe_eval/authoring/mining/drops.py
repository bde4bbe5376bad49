"""Why a commit gives no task."""

from enum import StrEnum


class Reason(StrEnum):
    # By its diff.
    NO_TESTS = "changes no test"
    NO_SOURCE = "changes no source"
    IN_MERGE = "is part of a merge that is a candidate"
    UPDATE = "merges a long-lived branch"
    TOO_LARGE = "is over --max-files or --max-lines"
    TOO_SMALL = "is under --min-lines"
    SUBMODULE = "changes a submodule"
    DUPLICATE = "repeats another commit's fix"
    REVERT = "reverts or reapplies a commit"
    ROOT = "has no parent"
    NO_RUNNER = "has no tests for a known runner"
    # By trial.
    SETUP = "setup fails"
    UNFINISHED = "the tests do not run to their end"
    NONE_PASS = "no test passes with the fix"
    NO_TARGET = "no test goes from failing to passing"
    HANGS = "the tests hang without the fix"
    FLAKY = "every target test is flaky"
    TRIPS = "the fix looks like a forgery"
    LEAKED = "the image holds a copy of the fix"
    MARKED = "the statement is marked"
    ERROR = "could not be tried"


# What may work the next time with no option changed, and so is not remembered.
PASSING = (Reason.SETUP, Reason.MARKED, Reason.ERROR)
REMEDIES = {
    Reason.NO_RUNNER: "Give --runner, or a --test-command that writes JUnit XML.",
    Reason.SETUP: "Give a --setup that works at these commits, or another --image.",
    Reason.NONE_PASS: "They may need an older --image, or more in --setup.",
    Reason.UNFINISHED: "They may need an older --image, more in --setup, or more --test-seconds.",
    Reason.LEAKED: "Remove that copy with --shared-setup, if nothing needs it.",
    Reason.ERROR: "Repeat the command to try them again.",
}


class Dropped(Exception):
    def __init__(self, reason: Reason, detail: str = "") -> None:
        super().__init__(f"{reason} ({detail})" if detail else str(reason))
        self.reason, self.detail = reason, detail
