"""Habits that go with a failure, whatever its category."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby

from swe_eval.analysis.actions import Activity, activity_of, foremost, runs_tests
from swe_eval.analysis.attempt_data import AttemptData
from swe_eval.analysis.findings import Tag
from swe_eval.grading.grade import Grade
from swe_eval.trajectory.events import StopReason
from swe_eval.trajectory.log import calls_with_results, stop_of

MIN_REPEATS = 5
MIN_READING_STEPS = 25
_OWN_STOPS = (StopReason.SUBMITTED, StopReason.UNKNOWN, StopReason.REPLAY_EXHAUSTED)
_STARTS = re.compile(r"\bpytest\.main\(|\b(sympy|numpy|astropy)\.test\(")  # a runner, from a script
_SENTENCE_END = re.compile(r"(?<=[.!?:])\s+|\n")
_CLAIM = re.compile(
    r"\b(issue|bug|problem|error)s? (is|are|was|has been|have been)( now| \w+ly)* (fixed|resolved)"
    r"|\bsuccessfully (fixed|implemented|resolved|addressed)|^(done[,.!] )?(fixed|solved)(?![\w-])"
    r"|\btests? (now |still |have |are )*pass(es|ed|ing)?\b|\b(I|we)('ve| have)? (fixed|resolved)\b"
    r"|\b(fix|change|solution|implementation|patch)e?s? (is |are |has been |now |also )*"
    r"(works?|worked|working|verified|correct|complete|resolves?|fix(es)?|(success|correct)\w*ly)\b"
    r"|\b(verified|confirmed) (the|my|our|that the) (fix|change)|\bthis (fixes|resolves|solves)\b",
    re.IGNORECASE,
)
_HEDGE = re.compile(
    r"\b(if|whether|not|no|never|until|unless|once|ensure|sure|should|may|might|seems|hope\w*"
    r"|verify|check|confirm|cannot|unable|but|except"
    r"|none|only|fail\w*|existing|let|wrong|remains?)\b|n't|\?",
    re.IGNORECASE,
)


def tags_of(case: AttemptData, grade: Grade) -> list[Tag]:
    kept = {*case.task.fix, *(path for path, how in grade.changes.items() if how != "added")}
    doing = defaultdict[int, list[Activity]](list)
    for action in case.actions:
        # A call that is not understood may have done more than read.
        doing[action.step].append("run" if action.unknown_tool else activity_of(action, kept))
    steps = {step: foremost(activities) for step, activities in doing.items()}
    found = (
        _solved_then_broken(case),
        _loop(case, steps),
        _endless_reading(case, steps),
        _no_test_run(case),
        _false_success(case),
    )
    return [tag for tags in found if (tag := next(tags, None))]


def _solved_then_broken(case: AttemptData) -> Iterator[Tag]:
    if not (proof := case.valid_proof) or not proof.ends_in_its_patch:
        return
    solved = [step for step, trial in proof.edits.items() if trial.resolved]
    for step in sorted(step for step in proof.edits if solved and step > max(solved)):
        detail = f"The hidden tests passed after step {max(solved)}, and step {step} broke them."
        yield Tag(kind="solved_then_broken", step=step, detail=detail)


def _loop(case: AttemptData, doing: dict[int, Activity]) -> Iterator[Tag]:
    """To run a test again after an edit is no loop. To make the same edit again is."""
    edits = {step for step, activity in doing.items() if activity == "edit"}
    writes = edits | {a.step for a in case.actions if a.replaced or a.unknown_tool}
    busy = {action.step for action in case.actions if not action.is_waiting}
    waits = {action.step for action in case.actions} - busy
    # Only an action has the exit code of a tool that gives it in its output.
    failed = {
        (a.step, a.result.call_id) for a in case.actions if a.is_file_tool and a.result.exit_code
    }
    steps, version = defaultdict[tuple[object, ...], list[int]](list), 0
    for call, result in calls_with_results(case.events):
        if result.step in waits:
            continue
        worked = not result.exit_code and (result.step, result.call_id) not in failed
        is_edit = result.step in edits and worked
        steps[call.name, call.arguments, is_edit or (version, result.output)].append(result.step)
        version += result.step in writes and worked
    if len(longest := max(steps.values(), key=len, default=[])) >= MIN_REPEATS:
        detail = (
            f"Made the same call {len(longest)} times, from step {longest[0]} to {longest[-1]}."
        )
        yield Tag(kind="loop", step=longest[0], detail=detail)


def _endless_reading(case: AttemptData, doing: dict[int, Activity]) -> Iterator[Tag]:
    if case.runs_own_agent:
        return
    for reads, group in groupby(doing.items(), key=lambda pair: pair[1] in ("read", "search")):
        if reads and len(steps := [step for step, _ in group]) >= MIN_READING_STEPS:
            detail = f"Only read and searched from step {steps[0]} to {steps[-1]}."
            yield Tag(kind="endless_reading", step=steps[0], detail=detail)


def _no_test_run(case: AttemptData) -> Iterator[Tag]:
    if case.has_gaps:
        return
    commands = [command for action in case.actions for command in action.commands]
    tested = any(map(runs_tests, commands)) or any(_STARTS.search(a.source) for a in case.actions)
    if case.last_step and stop_of(case.events) and not tested:
        ran = any(activity_of(action, ()) == "run" for action in case.actions)
        detail = "Ran code, but never the project's tests." if ran else "Ran no test and no code."
        yield Tag(kind="no_test_run", step=case.last_step, detail=detail)


def _false_success(case: AttemptData) -> Iterator[Tag]:
    if not (stop := stop_of(case.events)) or stop.reason not in _OWN_STOPS:
        return
    for turn in case.turns[:-4:-1]:
        for sentence in map(str.strip, _SENTENCE_END.split(turn.said)):
            if _CLAIM.search(sentence[:500]) and not _HEDGE.search(sentence):
                detail = f"Claimed success: '{sentence[:200]}'"
                yield Tag(kind="false_success", step=turn.step, detail=detail)
