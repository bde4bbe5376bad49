"""Habits of a whole attempt: loops, endless reading, running no test, and claiming success."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from functools import cache
from itertools import takewhile

from swe_eval.analysis.actions import Activity, activity_of, foremost
from swe_eval.analysis.attempt_data import AttemptData
from swe_eval.analysis.findings import Behaviour
from swe_eval.patch.diff import Change
from swe_eval.trajectory.events import StopReason
from swe_eval.trajectory.log import stop_of

MIN_REPEATS = 5
MIN_READING_STEPS = 25
CLOSING_TURNS = 3  # in which a claim of success is looked for
MAX_SENTENCE_LENGTH = 500
MAX_QUOTE_LENGTH = 200
_OWN_STOPS = (StopReason.SUBMITTED, StopReason.UNKNOWN, StopReason.REPLAY_EXHAUSTED)
_STARTS = re.compile(r"\bpytest\.main\(|\b(sympy|numpy|astropy)\.test\(")  # a runner, from a script
_SENTENCE_END = re.compile(r"(?<=[.!?:])\s+|\n")
# As in "Fixed the parser so that it no longer fails", whose later clauses describe the bug.
_HEADLINE = re.compile(r"(done[,.!] )?(fixed|solved|implemented)(?![\w-])", re.IGNORECASE)
_LATER_CLAUSE = re.compile(r" (so|to|by|that|which|when|where|because|instead)\b| \(")
_LIMIT = re.compile(r"\b(if|no|none|not|only|some|unless|may|might)\b|n't", re.IGNORECASE)
_RESERVATION = re.compile(
    r"\b(but|except|though|although|however|still|yet|partial\w*|hope\w*|untested)\b|\?",
    re.IGNORECASE,
)
# These have the words of a hedge, and are none.
_NO_HEDGE = re.compile(
    r"`[^`]*`|“[^“”]*”|\"[^\"]*\"|(?<=\s)None\b(?! of)"
    r"|(?i:\bno (longer|(new |more )?(regression|failure|error|warning|issue|problem)s?)\b)"
)
_CLAIM = re.compile(
    r"\b(issue|bug|problem|error)s? (is|are|was|has been|have been)( now| \w+ly)* (fixed|resolved)"
    r"|\bsuccessfully (fixed|implemented|resolved|addressed)"
    r"|\btests? (now |still |have |are )*pass(es|ed|ing)?\b|\b(I|we)('ve| have)? (fixed|resolved)\b"
    r"|\b(fix|change|solution|implementation|patch)e?s? (is |are |has been |now |also )*"
    r"(works?|worked|working|verified|correct|complete|resolves?|fix(es)?|(success|correct)\w*ly)\b"
    r"|\b(verified|confirmed) (the|my|our|that the) (fix|change)|\bthis (fixes|resolves|solves)\b",
    re.IGNORECASE,
)
_HEDGE = re.compile(
    r"\b(if|whether|not|no|never|until|unless|once|ensure|sure|should|may|might|seems|hope\w*"
    r"|verify|check|confirm|cannot|unable|but|except|otherwise"
    r"|none|only|fail\w*|existing|let|wrong|remains?)\b|n't|\?",
    re.IGNORECASE,
)


def find_habits(attempt: AttemptData, changes: Mapping[str, Change]) -> list[Behaviour]:
    """Find the habits of an attempt that made `changes`. Each counts once at most."""
    kept = {*attempt.task.fix, *(path for path, how in changes.items() if how != "added")}
    actions = {turn.step: turn.actions for turn in attempt.turns if turn.actions}

    @cache  # and asked only where it matters, since it is slow for all the steps of a run
    def activity_at(step: int) -> Activity:
        # A call that is not understood may have done more than read.
        return foremost(["run" if a.unknown_tool else activity_of(a, kept) for a in actions[step]])

    found = (
        _loop(attempt, activity_at),
        _endless_reading(attempt, activity_at),
        _no_test_run(attempt),
        _claimed_success(attempt),
    )
    return [habit for habit in found if habit]


def _loop(attempt: AttemptData, activity_at: Callable[[int], Activity]) -> Behaviour | None:
    """Find an attempt that made the same call again and again.

    To run a test again after an edit is no loop. To make the same edit again is. Sub-agents
    that each make a call once know nothing of each other.
    """
    made_times = Counter((call.name, call.arguments) for call, _ in attempt.calls)
    if max(made_times.values(), default=0) < MIN_REPEATS:
        return None
    edits = {action.step for action in attempt.actions if activity_at(action.step) == "edit"}
    writes = edits | {a.step for a in attempt.actions if a.replaced or a.unknown_tool}
    busy = {action.step for action in attempt.actions if not action.is_waiting}
    waits = {action.step for action in attempt.actions} - busy
    # Only an action has the exit code of a tool that gives it in its output.
    failed = {
        (a.step, a.result.call_id) for a in attempt.actions if a.is_file_tool and a.result.exit_code
    }
    repeats = defaultdict[tuple[object, ...], list[int]](list)
    version = 0  # of the files
    for call, result in attempt.calls:
        if result.step in waits:
            continue
        same_call = (result.conversation, call.name, call.arguments)
        worked = not result.exit_code and (result.step, result.call_id) not in failed
        if result.step in edits and worked:
            repeats[same_call].append(result.step)
        else:
            repeats[same_call, version, result.output].append(result.step)
        if result.step in writes and worked:
            version += 1
    steps = max(repeats.values(), key=len, default=[])
    if len(steps) < MIN_REPEATS:
        return None
    sub_agent = attempt.sub_agent_at(steps[0])
    made = f"Its {sub_agent} made" if sub_agent else "Made"
    first, last = steps[0], steps[-1]
    when = f"in step {first}" if first == last else f"from step {first} to {last}"
    detail = f"{made} the same call {len(steps)} times, {when}."
    return Behaviour(kind="loop", count=1, steps=sorted(set(steps)), detail=detail)


def _endless_reading(
    attempt: AttemptData, activity_at: Callable[[int], Activity]
) -> Behaviour | None:
    """Find a main agent that only read for long. A sub-agent is often asked to do just that."""
    if attempt.runs_own_agent:
        return None
    own = [turn.step for turn in attempt.main_turns if turn.actions]

    def reads(step: int) -> bool:
        return activity_at(step) in ("read", "search")

    # Any stretch that is long enough has one of these steps in it.
    for at in range(MIN_READING_STEPS - 1, len(own), MIN_READING_STEPS):
        if not reads(own[at]):
            continue
        steps = sorted([*takewhile(reads, reversed(own[:at])), *takewhile(reads, own[at:])])
        if len(steps) >= MIN_READING_STEPS:
            detail = f"Only read and searched from step {steps[0]} to {steps[-1]}."
            return Behaviour(kind="endless_reading", count=1, steps=steps, detail=detail)
    return None


def _no_test_run(attempt: AttemptData) -> Behaviour | None:
    if attempt.has_gaps:
        return None
    tested = any(action.runs_tests for action in attempt.actions) or any(
        _STARTS.search(action.source) for action in attempt.actions if "test" in action.source
    )
    if attempt.last_step and stop_of(attempt.events) and not tested:
        ran = any(activity_of(action, ()) == "run" for action in attempt.actions)
        detail = "Ran code, but never the project's tests." if ran else "Ran no test and no code."
        return Behaviour(kind="no_test_run", count=1, steps=[attempt.last_step], detail=detail)
    return None


def _claimed_success(attempt: AttemptData) -> Behaviour | None:
    """Find an attempt that stopped of its own accord, and said without hedging that it was done."""
    stop = stop_of(attempt.events)
    if not stop or stop.reason not in _OWN_STOPS:
        return None
    for turn in reversed(attempt.main_turns[-CLOSING_TURNS:]):
        for sentence in map(str.strip, _SENTENCE_END.split(turn.said)):
            if _claims_success(sentence):
                detail = f"Claimed success: '{sentence[:MAX_QUOTE_LENGTH]}'"
                return Behaviour(kind="claimed_success", count=1, steps=[turn.step], detail=detail)
    return None


def _claims_success(sentence: str) -> bool:
    is_headline = _HEADLINE.match(sentence)
    if not (is_headline or _CLAIM.search(sentence[:MAX_SENTENCE_LENGTH])):
        return False
    words = _NO_HEDGE.sub("", sentence)
    if not _HEDGE.search(words):
        return True
    main_clause = _LATER_CLAUSE.split(words, maxsplit=1)[0]
    return bool(is_headline) and not (_LIMIT.search(main_clause) or _RESERVATION.search(words))
