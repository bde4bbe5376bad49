"""A benchmark's own verdict on a patch, and a second look where that could have been fooled."""

import re
from dataclasses import replace

from swe_eval.grading.grade import Grade
from swe_eval.grading.official.hardening import Hardening
from swe_eval.grading.official.harnesses import harness_of
from swe_eval.grading.official.results import Results
from swe_eval.grading.reference import changes_between
from swe_eval.grading.syntax import new_syntax_errors
from swe_eval.sandbox.capture import capture
from swe_eval.sandbox.environment import Environment
from swe_eval.sandbox.sandbox import OutOfMemory, SandboxBroken
from swe_eval.sandbox.trees import PatchError
from swe_eval.tasks.diffs import changes_in
from swe_eval.tasks.paths import storable


def grade_officially(
    environment: Environment, patch: bytes, *, even_if_empty: bool
) -> tuple[Grade, str]:
    if not patch.strip() and not even_if_empty:
        return Results("empty_patch").grade(), ""
    task, snapshot = environment.task, environment.snapshot
    harness = harness_of(task)
    seconds = task.spec.test_seconds * environment.time_multiplier
    with environment.trees() as trees:
        with environment.published_sandbox(network=task.spec.grading_network) as sandbox:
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
            try:
                if refusal is None or harness.runs_unpatched:
                    results = harness.test(sandbox, seconds)
                if not results.resolved and sandbox.newly_out_of_memory():  # the script goes on
                    detail = f"A process was killed at the cap of {task.spec.memory_mb} MB."
                    results = replace(results, ending="out_of_memory", detail=detail)
                if changes and not results.resolved:  # only a failure needs explaining
                    sandbox.set_variables(environment.profile)
            except SandboxBroken as error:
                starved = isinstance(error, OutOfMemory)
                results = Results("out_of_memory" if starved else "cut_short", detail=str(error))
            if refusal is not None and not results.resolved:
                results = replace(results, ending="does_not_apply", detail=_complaint(refusal))
            suspects = {} if results.resolved else changes
            errors = new_syntax_errors(sandbox, trees, snapshot, submitted, suspects)

        grade, log = Hardening(environment, harness, trees, submitted).review(results)
    named = {storable(path): change for path, change in changes.items()}
    found = {"changes": named if refusal is None else changes_in(patch), "syntax_errors": errors}
    return grade.model_copy(update=found), log


def _complaint(output: str) -> str:
    errors = re.findall(r"^error: (.*[^:\n])$", output, re.MULTILINE)
    return "; ".join(errors[:4]) or output.strip()[-300:]
