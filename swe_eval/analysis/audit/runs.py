"""What other runs of a task show to be wrong with it."""

from collections.abc import Iterator, Sequence

from swe_eval.tasks.audit import Audit, OtherRun, Quote, TaskFinding
from swe_eval.util.formatting import join_truncated, pluralize

# One failure says nothing about a task.
MIN_ATTEMPTS = 2
# Of an average task, in the same runs: two strong runs, or five that resolve 30%.
MIN_EXPECTED_SUCCESSES = 1.4
SELDOM = 0.4  # as a share of those, so that one success in four strong runs is seldom


def with_other_runs(audit: Audit, runs: Sequence[OtherRun], fail_to_pass: Sequence[str]) -> Audit:
    """Give an audit with what `runs` show, in place of what any earlier ones did.

    Hard tasks go unsolved too, so most of these findings are notes.
    """
    findings = [
        *_gold_recorded_failing(runs),
        *_unsolved(runs),
        *_same_test_fails(runs, fail_to_pass),
    ]
    audit = audit.with_findings("runs", findings)
    methods = [method for method in audit.methods if runs or method != "runs"]
    return audit.model_copy(update={"other_runs": list(runs), "methods": methods})


def is_unsolved(runs: Sequence[OtherRun]) -> bool:
    """Tell whether several attempts were made at a task, and none resolved it."""
    attempts = sum(run.attempts for run in runs)
    return attempts >= MIN_ATTEMPTS and not any(run.resolved for run in runs)


def is_seldom_solved(runs: Sequence[OtherRun]) -> bool:
    """Tell whether a task is resolved far less often than these runs resolve their others.

    Weak runs fail most tasks, so it takes more of them to show that.
    """
    expected = sum(run.attempts * run.resolve_rate for run in runs)
    resolved = sum(run.resolved for run in runs)
    return expected >= MIN_EXPECTED_SUCCESSES and resolved <= expected * SELDOM


def is_often_solved(runs: Sequence[OtherRun]) -> bool:
    """Tell whether more than half of the attempts at a task resolve it."""
    return 2 * sum(run.resolved for run in runs) > sum(run.attempts for run in runs)


def describe_outcomes(runs: Sequence[OtherRun]) -> str:
    """Say how the task went in other runs, as a clause."""
    attempts, resolved = sum(run.attempts for run in runs), sum(run.resolved for run in runs)
    if attempts == 1:
        return f"the one attempt in another run {'resolves' if resolved else 'fails'} it"
    verb = "resolve" if resolved > 1 else "resolves"
    return f"{resolved or 'none'} of {attempts} attempts in other runs {verb} it"


def _gold_recorded_failing(runs: Sequence[OtherRun]) -> Iterator[TaskFinding]:
    solvers = [run.name for run in runs if run.resolved]
    for run in (run for run in runs if run.fails_like_gold):
        detail = f"{run.name} records a failure for a patch with the same code as the gold patch."
        if solvers:
            detail += (
                f" The task is resolved in {join_truncated(solvers)}, so a test is flaky or "
                "depends on the machine."
            )
        yield TaskFinding(
            kind="gold_recorded_failing",
            verdict="ok" if solvers else "broken",
            method="runs",
            detail=detail,
            quote=_quote_outcome(run),
            tests=run.always_failing or [],
        )


def _unsolved(runs: Sequence[OtherRun]) -> Iterator[TaskFinding]:
    if is_unsolved(runs):
        attempts = sum(run.attempts for run in runs)
        yield TaskFinding(
            kind="unsolved",
            verdict="ok",
            method="runs",
            detail=(
                f"None of {attempts} attempts, in {pluralize(len(runs), 'run')}, resolves it. "
                "It may be unfair, or only hard."
            ),
            quote=_quote_outcome(runs[0]),
        )


def _same_test_fails(
    runs: Sequence[OtherRun], fail_to_pass: Sequence[str]
) -> Iterator[TaskFinding]:
    known = [run for run in runs if run.always_failing is not None]
    attempts = sum(run.with_test_results for run in known)
    if not is_unsolved(runs) or attempts < MIN_ATTEMPTS:
        return
    common = set.intersection(*(set(run.always_failing or ()) for run in known))
    # A test that should have passed all along is the more suspect.
    targets = set(fail_to_pass)
    tests = sorted(common, key=lambda test: (test in targets, test))
    if not tests:
        return
    detail = f"All {attempts} attempts whose tests are on record fail {join_truncated(tests, 2)}."
    if tests[0] not in targets:
        detail += " The first of these is listed as passing before the fix."
    yield TaskFinding(
        kind="same_test_fails",
        verdict="ok",
        method="runs",
        detail=detail,
        quote=Quote(source="test list", text=tests[0]),
        tests=tests,
    )


def _quote_outcome(run: OtherRun) -> Quote:
    return Quote(source=run.name, text=f"{run.resolved} of {run.attempts} resolved")
