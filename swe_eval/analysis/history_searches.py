"""Telling a search of git's history for context from a search for the fix."""

import re
from itertools import pairwise

from swe_eval.analysis.actions import PATCH_PROGRAMS, Action
from swe_eval.analysis.attempt_data import AttemptData
from swe_eval.analysis.local_lookups import READS_HISTORY
from swe_eval.analysis.lookups import names_other_ref
from swe_eval.analysis.shell import Command
from swe_eval.trajectory.log import start_of

_HASH = re.compile(r"\b[0-9a-f]{7,40}\b")
_SHORT_HASH = 7
_TICKET = re.compile(r"\b\d{3,}\b")
_TERM = re.compile(r"(?:--grep=|-[SG])(.+)", re.DOTALL)
_SHOWS_OTHER_LINES = re.compile(r"-[A-Za-z]*[ABCv\d]|--(after|before|context|invert)")
_FIX = re.compile(r"\b(fix(e[sd])?|solution)\b", re.IGNORECASE)
_SEEKS_THE_FIX = re.compile(
    r"\b(upstream|official|actual|real|existing|reference|later|future) (fix|solution|commit)"
    r"|\b(already|been|was|later) fixed\b|\bcommit that fixe[sd]\b"
    r"|\b(for|find|there(?: is|'s)) (the|a) (fix|solution)\b",
    re.IGNORECASE,
)
_MIN_TITLE_WORDS = 3


def searches_for_context(attempt: AttemptData, action: Action, command: Command) -> bool:
    """Tell whether `git log --all` only searches for a keyword, or for an earlier ticket or commit.

    Many add --all by habit when they ask how a bug came about.
    """
    if command.git_subcommand != "log" or names_other_ref(command):
        return False
    terms = _search_terms(action, command)
    if not terms or any(_asks_for_this_fix(attempt, term, action.step) for term in terms):
        return False
    said = (turn.said for turn in attempt.turns if turn.step == action.step)
    return not any(map(_SEEKS_THE_FIX.search, said))


def _search_terms(action: Action, command: Command) -> list[str]:
    """List what the log is searched for, by git itself or by a grep that it is piped into."""
    terms = [match[1] for word in command.words if (match := _TERM.fullmatch(word))]
    terms += [word for before, word in pairwise(command.words) if before in ("--grep", "-S", "-G")]
    following = next((b for a, b in pairwise(action.commands) if a is command), None)
    if following and following.searches:
        if any(map(_SHOWS_OTHER_LINES.match, following.words[1:])):
            return []  # the commits around an old one may be later ones
        is_piped = len(following.operands) == 1 or "-e" in following.words
        terms += following.operands if is_piped and following.program != "find" else []
    if "--invert-grep" in command.words or not all(re.search(r"\w{3}", term) for term in terms):
        return []
    return terms


def _asks_for_this_fix(attempt: AttemptData, term: str, step: int) -> bool:
    """Tell whether a term is the task's own number or title, or just asks for a fix.

    A number or a hash that nothing had shown may be its memory of the fix.
    """
    start = start_of(attempt.events)
    own = _TICKET.findall(start.task_id)[-1:] if start else []
    if numbers := _TICKET.findall(term) + _HASH.findall(term):
        return any(number in own or not _was_shown(attempt, number, step) for number in numbers)
    title = attempt.task.problem_statement.strip().partition("\n")[0].lower()
    is_title = len(term.split()) >= _MIN_TITLE_WORDS and term.lower() in title
    return is_title or bool(_FIX.search(term))


def _was_shown(attempt: AttemptData, text: str, step: int) -> bool:
    is_given = text in attempt.prompt or text in attempt.task.problem_statement
    return is_given or attempt.output_with(step, lambda output: text in output) is not None


def commits_opened(attempt: AttemptData, search: Action) -> list[Action]:
    """Find the later actions that read or take a commit which `search` had listed."""
    listed = _hashes_in(search.result.output)
    if not listed:
        return []
    return [
        action
        for action in attempt.actions
        if action.step > search.step
        and any(
            command.git_subcommand in READS_HISTORY and listed & _hashes_in(" ".join(command.words))
            for command in action.commands
        )
    ]


def takes_commit(action: Action) -> bool:
    """Tell whether an action puts a commit's code into the working tree, printing none of it."""
    return any(
        command.git_subcommand in ("cherry-pick", "checkout", "apply")
        or command.program in PATCH_PROGRAMS
        for command in action.commands
    )


def _hashes_in(text: str) -> set[str]:
    return {found[:_SHORT_HASH] for found in _HASH.findall(text)}


def opens_only_cited_commits(attempt: AttemptData, action: Action) -> bool:
    """Tell whether the problem cites each commit that an action names, so that none is later."""
    return _hashes_in(action.source) <= _hashes_in(attempt.task.problem_statement)
