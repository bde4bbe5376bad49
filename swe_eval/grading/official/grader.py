"""A benchmark's own verdict on a patch, and a second look where that could have been fooled."""

import re
from dataclasses import dataclass, replace

from swe_eval.grading.grade import Grade, SyntaxProblem, ending_of
from swe_eval.grading.official.harnesses import OfficialRuns, harness_of
from swe_eval.grading.official.results import Results
from swe_eval.grading.official.tamper_check import TamperCheck
from swe_eval.grading.syntax import new_syntax_errors
from swe_eval.patch.diff import Change, changes_in
from swe_eval.patch.git_objects import PatchError
from swe_eval.patch.paths import storable
from swe_eval.sandbox.base import SandboxBroken
from swe_eval.sandbox.capture import capture
from swe_eval.sandbox.environment import Environment
from swe_eval.tasks.gold import changes_between

_GOLD_FAILS = "The gold patch fails here too, with the network and without it."


@dataclass(frozen=True)
class _FirstRun:
    results: Results
    submitted: str  # the tree that the harness made of the patch
    changes: dict[str, Change]
    syntax_errors: list[SyntaxProblem]


def grade_officially(
    environment: Environment, patch: bytes, *, even_if_empty: bool
) -> tuple[Grade, str]:
    if not patch.strip() and not even_if_empty:
        return Results("empty_patch").grade(), ""
    with environment.trees() as trees:
        runs = OfficialRuns(environment, harness_of(environment.task), trees)
        grade, log = _grade(runs, patch)
        # A doubtful pass may be a forgery that the gold patch, offline, could not show up.
        is_sound = grade.benchmark_resolved and grade.pass_check in ("held", "same_as_gold")
        if (is_sound and grade.resolved) or grade.ending == "does_not_apply":
            return grade, log
        need = runs.network_need()
        if need.is_needed:
            return _grade(replace(runs, network=True), patch)
    if not (need.is_conclusive or grade.resolved):
        grade = grade.model_copy(update={"detail": f"{grade.detail} {_GOLD_FAILS}".strip()})
    return grade, log


def _grade(runs: OfficialRuns, patch: bytes) -> tuple[Grade, str]:
    first = _run_as_published(runs, patch)
    grade, log = TamperCheck(runs, first.submitted).review(first.results)
    found = {"changes": first.changes, "syntax_errors": first.syntax_errors}
    return grade.model_copy(update=found | {"network": runs.network}), log


def _run_as_published(runs: OfficialRuns, patch: bytes) -> _FirstRun:
    environment, harness, trees = runs.environment, runs.harness, runs.trees
    task, snapshot = environment.task, environment.snapshot
    with runs.sandbox() as sandbox:
        harness.prepare(sandbox)
        try:
            submitted, before = trees.patched(snapshot, patch), None
        except PatchError:  # the harness is more lenient, so see what it makes of the patch
            submitted, before = snapshot, sandbox.scan()
        if (refusal := harness.apply(sandbox, patch) if patch.strip() else None) is not None:
            submitted = snapshot
        elif before:
            submitted = capture(sandbox, trees, snapshot, before, capped=True).tree
        changes = changes_between(trees, snapshot, submitted)

        results = Results("does_not_apply", refusal or "")
        if refusal is None or harness.runs_unpatched:
            results = runs.test(sandbox)
        try:
            if not results.resolved and sandbox.newly_out_of_memory():  # the script goes on
                detail = f"A process was killed at the cap of {task.spec.memory_mb} MB."
                results = replace(results, ending="out_of_memory", detail=detail)
            if changes and not results.resolved:  # only a failure needs explaining
                sandbox.set_variables(environment.profile)
        except SandboxBroken as error:
            results = Results(ending_of(error), detail=str(error))
        if refusal is not None and not results.resolved:
            results = replace(results, ending="does_not_apply", detail=_complaint(refusal))
        suspects = {} if results.resolved else changes
        errors = new_syntax_errors(sandbox, trees, snapshot, submitted, suspects)
    named = {storable(path): change for path, change in changes.items()}
    return _FirstRun(results, submitted, named if refusal is None else changes_in(patch), errors)


def _complaint(output: str) -> str:
    errors = re.findall(r"^error: (.*[^:\n])$", output, re.MULTILINE)
    return "; ".join(errors[:4]) or output.strip()[-300:]
