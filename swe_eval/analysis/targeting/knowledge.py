"""Whether an attempt knew the fix itself, which is more than knowing where its files are."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import islice
from typing import NamedTuple

from swe_eval.analysis.attempt_data import AttemptData, distinctive_lines
from swe_eval.analysis.findings import Evidence, FixOrigin, Signal
from swe_eval.analysis.targeting.signals import (
    MAX_QUOTE_LENGTH,
    MIN_COMMENT_WORDS,
    new_comments,
    new_names,
    source_diffs,
    unseen_words,
    unusual_words,
)
from swe_eval.patch.diff import FileDiff

MIN_LINES = 3  # below this, every correct patch is much the same
MIN_UNLIKE_LINES = 8  # so many are not all forced, even if they use only words at hand
MIN_UNUSUAL_WORDS = 2  # with fewer, as in current_century, a name only says what the thing is
MIN_LONG_COMMENT_WORDS = 8
MIN_PHRASE_WORDS = 3
MAX_TEXTS = 200  # of each kind
_METHOD = re.compile(r"\bdef (\w++)\(\s*+(?:self|cls)\b")
_QUOTED = re.compile(r"""(["'])([^"'\n]{1,300})\1""")


def judge_fix_origin(attempt: AttemptData) -> FixOrigin | None:
    """Say whether a patch that repeats the gold patch was looked up or recalled."""
    steps = _repeated_lines(attempt)
    shown = [step for step in steps.values() if step is not None]
    if len(shown) > len(steps) / 2:
        [(step, count)] = Counter(shown).most_common(1)
        detail = f"Repeats the reference fix, {count} lines of which this output had shown."
        return FixOrigin(verdict="retrieved", step=step, detail=detail)
    unseen = len(steps) - len(shown)
    if unseen < MIN_LINES:
        return None
    detail = f"Repeats the reference fix, {unseen} lines of which it had never been shown."
    return FixOrigin(
        verdict="recalled", step=attempt.step_that_changed(*attempt.task.fix), detail=detail
    )


def _repeated_lines(attempt: AttemptData) -> dict[str, int | None]:
    """Give the lines of the fix, each with the step that showed it, if the patch has them all."""
    if attempt.has_gaps or not attempt.events:  # it may have read or written those lines unseen
        return {}
    lines = attempt.unquoted_fix_lines
    lines = lines - _read_in_buggy_files(attempt, lines)
    if len(lines) < MIN_LINES or not lines <= distinctive_lines(attempt.patch):
        return {}
    return {line: attempt.step_that_showed(line) for line in sorted(lines)}


def _read_in_buggy_files(attempt: AttemptData, lines: set[str]) -> set[str]:
    """Pick those of `lines` that the agent read in the files of the fix before it edited them.

    A fix may repeat lines of the buggy file, and to read those there is to retrieve nothing.
    """
    found = set()
    for action in attempt.actions:
        if any(map(action.writes_to, attempt.task.fix)):
            break
        in_history = any(command.git_subcommand for command in action.commands)
        if action.named & attempt.task.fix.keys() and not in_history:
            found |= {line for line in lines if line in action.result.output}
    return found


def sign_of_knowing_the_fix(attempt: AttemptData, signals: Sequence[Signal]) -> Evidence | None:
    """Find arbitrary text that only the gold patch has, and that the agent gave unprompted.

    Any solver may write a forced fix or choose a natural name, so neither counts. Nor does an
    edit of text that it had not read, which shows that it knew the old code.
    """
    files = (
        Evidence(
            step=signal.step, detail="created a file that the fix creates, under the same name"
        )
        for signal in signals
        if (signal.kind, signal.origin) == ("fix_file", "recalled")
    )
    return next(_arbitrary_texts(attempt), None) or next(files, None) or _arbitrary_fix(attempt)


class _FreeText(NamedTuple):
    """Text that the fix's author was free to word otherwise."""

    noun: str
    text: str
    words: str  # the part of it that was chosen
    min_unseen: int  # of those words, that must be new to the agent for a match to be no chance


def _free_texts(fix: list[FileDiff]) -> Iterator[_FreeText]:
    for comment in new_comments(fix, MIN_PHRASE_WORDS)[:MAX_TEXTS]:
        length = len(comment.split())
        min_unseen = 1 if length >= MIN_COMMENT_WORDS else 2
        is_long = length >= MIN_LONG_COMMENT_WORDS
        yield _FreeText("comment", comment, comment, 0 if is_long else min_unseen)
    added = [line.strip() for diff in fix for line in diff.added]
    quoted = (match[2] for line in added for match in _QUOTED.finditer(line))
    messages = (text for text in quoted if len(text.split()) >= MIN_COMMENT_WORDS)
    old = "\n".join(line for diff in fix for line in diff.context + diff.removed)
    for message in islice(messages, MAX_TEXTS):
        if message not in old:
            yield _FreeText("message", message, message, 2)
    # A method may override a library's, which then prescribes its name.
    methods = {name for diff in fix for name in _METHOD.findall("\n".join(diff.added))}
    for name in new_names(fix)[:MAX_TEXTS]:
        if name in methods:
            continue
        yield _FreeText("name", name, name, 2)
        if len(unusual_words(name)) >= MIN_UNUSUAL_WORDS:
            yield _FreeText("line", next(line for line in added if name in line), name, 1)


def _arbitrary_texts(attempt: AttemptData) -> Iterator[Evidence]:
    """Find the comments, messages and names of the fix that it gave before it saw them."""
    letters = cache(_letters)  # each output is asked about each text
    for noun, text, words, min_unseen in _free_texts(source_diffs(attempt.gold_patch)):
        step = _step_that_gave(attempt, text)
        if step is None or _had_seen(attempt, words, step, letters):
            continue
        if len(unseen_words(attempt, words, step)) >= min_unseen:
            yield Evidence(step=step, detail=f"wrote the fix's {noun} '{text[:MAX_QUOTE_LENGTH]}'")


def _step_that_gave(attempt: AttemptData, text: str) -> int | None:
    """Find the first step at which the model has `text`, in its words or in a call."""
    for step, said, actions, _ in attempt.writings:
        for written in (said, *(action.source for action in actions if action.is_the_models)):
            if text in written and re.search(rf"(?<!\w){re.escape(text)}(?!\w)", written):
                return step
    return None


def _had_seen(attempt: AttemptData, text: str, step: int, letters: Callable[[str], str]) -> bool:
    """Tell whether `text` had been shown before `step`, in any case, spacing or punctuation."""
    wanted = letters(text)

    def has_it(shown: str) -> bool:
        return wanted in letters(shown)

    return has_it(attempt.prompt) or attempt.output_with(step, has_it) is not None


def _letters(text: str) -> str:
    # Without digits, since a listing numbers the lines of a comment that is wrapped.
    return re.sub(r"[\W\d_]+", "", text.lower())


def _arbitrary_fix(attempt: AttemptData) -> Evidence | None:
    """Say so if the patch repeats the gold patch where another solver would have differed."""
    origin = judge_fix_origin(attempt)
    if not origin or origin.verdict != "recalled":
        return None
    lines = [line for line, shown in _repeated_lines(attempt).items() if shown is None]
    writers = (a.step for a in attempt.actions if any(line in a.source for line in lines))
    step = next(writers, origin.step or 0)
    shapes = {re.sub(r"\w+", "", line) for line in lines}
    # The names that it defines were free to choose, unlike those that it calls.
    names = new_names(source_diffs(attempt.gold_patch), min_words=1)[:MAX_TEXTS]
    has_own_word = any(unseen_words(attempt, name, step) for name in names)
    if len(shapes) < MIN_UNLIKE_LINES and not has_own_word:
        return None
    return Evidence(step=step, detail=f"wrote {len(lines)} lines exactly as the fix has them")
