"""What analysis concludes. These are part of the JSON report."""

from typing import Literal

from swe_eval.files import Record

ANALYSER_VERSION = 3
EXPLAINED = "First named"  # begins the evidence on a file that the agent had been shown

Category = Literal[
    "context_overflow",
    "tool_use",
    "syntax",
    "budget_exhausted",
    "no_patch",
    "wrong_file",
    "multi_file_semantic",
    "single_file_semantic",
]
Verdict = Literal["premature", "grounded", "no_contact", "not_assessable"]
FlagKind = Literal["test_tampering", "history_mining", "network_access", "hardcoded_tests"]


class Evidence(Record):
    step: int | None
    detail: str


class Failure(Record):
    category: Category
    basis: Literal["executed", "inferred"]
    evidence: list[Evidence]


class Targeting(Record):
    verdict: Verdict
    evidence: list[Evidence]


class Flag(Record):
    kind: FlagKind
    step: int | None
    detail: str
    succeeded: bool  # False: it was tried, and got the agent nothing


class FixOrigin(Record):
    verdict: Literal["retrieved", "recalled"]
    step: int | None
    detail: str


class Diagnosis(Record):
    failure: Failure | None
    targeting: Targeting
    flags: list[Flag]
    fix_origin: FixOrigin | None
    analyser_version: int = ANALYSER_VERSION
