"""Executing a trajectory's actions again, and checking that they leave the same files."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple, NoReturn

from swe_eval.agents.handles import perform
from swe_eval.agents.tools import run_bash
from swe_eval.errors import InfrastructureError
from swe_eval.sandbox.base import Shell
from swe_eval.trajectory.as_shell import as_commands, replace_root
from swe_eval.trajectory.events import (
    CommandLimits,
    Event,
    Fork,
    Operation,
    Restored,
    Start,
    ToolCall,
    ToolResult,
)
from swe_eval.trajectory.log import calls_with_results, has_foreign_tools, replies

# Durations, times, dates, addresses, temporary files, seeds, and the rules around a duration.
VOLATILE = re.compile(
    r"\b\d+(\.\d+)? ?(m?s|seconds)\b|\b\d\d?:\d\d(:\d\d([.,]\d+)?)?|\b\d{4}-\d\d-\d\d"
    r"|\b[A-Z][a-z]{2} +\d\d?(?= +\d\d:\d\d)|\b0x[0-9a-f]{6,}|\btmp\.?\w{8,10}\b"
    r"|(?i:seed)[:= ]+\d+|={3,}"
)

# Is given names and words. Gives the names that changed files have, and the words that they hold.
FileSearch = Callable[[Collection[str], Collection[str]], set[str]]

_NAME = re.compile(r"""[^\s/'"`()\[\]<>,;=]+""")
_WORD = re.compile(r"[A-Za-z0-9]{4,}")
_DECIMAL = re.compile(r"\b\d+\.\d+")


class Repeat(NamedTuple):
    """An operation as it was recorded, and as it went when it was executed again."""

    result: ToolResult  # as the trajectory has it
    then: Operation
    now: Operation
    wrapped: bool = False  # `then` is in another tool's words, and may lack an exit code

    @property
    def step(self) -> int:
        return self.result.step

    @property
    def exit_code_differs(self) -> bool:
        unknown = self.wrapped and self.then.exit_code is None
        return not unknown and self.then.exit_code != self.now.exit_code

    @property
    def output_differs(self) -> bool:
        then, now = (VOLATILE.sub("", done.output) for done in (self.then, self.now))
        if self.wrapped:
            # Claude Code has a grep and a find of its own, which leave "./" off their paths.
            said = (line.strip().removeprefix("./") for line in now.splitlines()[:-1])
            has_new_line = any(line not in then for line in said if "cut ...]" not in line)
            return self.exit_code_differs or has_new_line
        return self.exit_code_differs or then != now


def operations_of(call: ToolCall, result: ToolResult) -> list[Operation]:
    """List what a call did in the sandbox."""
    if result.operations is not None:
        return result.operations
    if call.command is None or result.status not in ("ran", "timed_out"):
        return []
    return [_as_operation(call.command, result)]


def repeat(
    events: Sequence[Event], shell: Shell, root: str, fallback: CommandLimits
) -> Iterator[Repeat]:
    """Execute each action of a trajectory again, under the limits that it had.

    They are `fallback` if the trajectory does not say.
    """
    start = events[0]
    assert isinstance(start, Start)
    if has_foreign_tools(events):
        for command, result in as_commands(events)[0]:
            then = _as_operation(replace_root(command, start.root, root), result)
            yield Repeat(result, then, _repeat_bash(then, shell, fallback), wrapped=True)
        return
    starts = [(0, start), *((e.step, e.start) for e in events if isinstance(e, Fork))]
    for call, result in calls_with_results(events):
        current = next((s for step, s in reversed(starts) if step < result.step), start)
        limits = current.limits or fallback
        for then in operations_of(call, result):
            is_bash = result.operations is None
            now = _repeat_bash(then, shell, limits) if is_bash else perform(then, shell, limits)[1]
            yield Repeat(result, then, now)


def _as_operation(command: str, result: ToolResult) -> Operation:
    return Operation(kind="run", command=command, output=result.output, exit_code=result.exit_code)


def _repeat_bash(then: Operation, shell: Shell, limits: CommandLimits) -> Operation:
    done = run_bash(then.command, shell, limits)
    return then.model_copy(update={name: done[name] for name in ("output", "exit_code")})


class Diverged(Exception):
    """The steps so far, executed again, do not lead to where they led."""

    def __init__(self, reason: str, kept: int) -> None:
        super().__init__(reason)
        self.kept = kept  # how many of the trajectory's events still hold


class News(NamedTuple):
    """What is in a command's output now, and was not when the model saw it."""

    names: set[str]  # anything that could be the name of a file or a folder
    words: set[str]  # those with a digit, such as a hash or a random number


class Restoration:
    """Is told of each repeated action, and raises Diverged at the first that matters.

    A difference matters if the exit code has changed, or if something new in the output is in a
    file that the attempt has written: the name of a temporary file, say, or a commit's hash.
    Steps that a fork copied from another run are only noted.
    """

    def __init__(self, events: Sequence[Event], search: FileSearch) -> None:
        self._events = events
        self._search = search
        self._places = {id(event): place for place, event in enumerate(events)}
        forks = [place for place, event in enumerate(events) if isinstance(event, Fork)]
        self._first_own = forks[-1] + 1 if forks else 1
        self._news: list[tuple[Repeat, News]] = []
        self._output_differs_at: int | None = None
        self._exit_code_differs_at: int | None = None

    def add(self, repeat: Repeat) -> None:
        """Compare a repeated action with its record. Raises Diverged."""
        news = news_in(repeat.then.output, repeat.now.output)
        if (repeat.output_differs or news.words) and self._output_differs_at is None:
            self._output_differs_at = repeat.step
        if repeat.exit_code_differs and self._exit_code_differs_at is None:
            self._exit_code_differs_at = repeat.step
        if self._places[id(repeat.result)] < self._first_own:
            return
        if repeat.exit_code_differs:
            reason = f"Step {repeat.step} ended differently when it was executed again."
            self.diverge(repeat.result, reason)
        if repeat.then.kind == "read" and repeat.output_differs:  # which is the file's digest
            self.diverge(repeat.result, _shows_other_files(repeat))
        if news.names or news.words:
            self._news.append((repeat, news))

    def finish(self) -> Restored:
        """Make the last check, and give the event that marks the attempt as restored."""
        self._check_news()
        return Restored(
            step=len(replies(self._events)),
            output_differs_at=self._output_differs_at,
            exit_code_differs_at=self._exit_code_differs_at,
        )

    def diverge(self, event: Event, reason: str) -> NoReturn:
        """Give up `event` and all after it, or more if an earlier step is the cause."""
        place = self._places[id(event)]
        if place < self._first_own:
            raise InfrastructureError(reason)
        self._check_news()
        raise Diverged(reason, place)

    def _check_news(self) -> None:
        """Raise Diverged if something new in an output is in the attempt's files."""
        if not self._news:
            return
        in_files = self._search(
            {name for _, news in self._news for name in news.names},
            {word for _, news in self._news for word in news.words},
        )
        for repeat, news in self._news:
            if (news.names | news.words) & in_files:
                raise Diverged(_shows_other_files(repeat), self._places[id(repeat.result)])


def _shows_other_files(repeat: Repeat) -> str:
    return f"Step {repeat.step} showed other files when it was executed again."


def news_in(then: str, now: str) -> News:
    """Find the names and the words that the output `now` has, and `then` did not."""
    return News(_names_in(now) - _names_in(then), _words_in(now) - _words_in(then))


def _names_in(output: str) -> set[str]:
    """Find what could be names of files.

    A time or a duration is left out only where it stands alone: draft.10:20:30 is a name.
    """
    names = {name.rstrip(":.") for name in _NAME.findall(output)}
    return {name for name in names if _without_times(name).strip(":.-")}


def _words_in(output: str) -> set[str]:
    return {word for word in _WORD.findall(_without_times(output)) if not word.isalpha()}


def _without_times(text: str) -> str:
    kept_names = VOLATILE.sub(lambda found: found[0] if found[0].startswith("tmp") else "", text)
    return _DECIMAL.sub("", kept_names)
