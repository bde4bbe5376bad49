"""All that analysis may look at in one stored attempt, and what its trajectory leaves unclear."""

import posixpath
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from swe_eval.analysis.actions import Action, read_actions, words_of
from swe_eval.analysis.findings import Proof
from swe_eval.analysis.lookups import leaking_steps
from swe_eval.analysis.mentions import installed_path, strip_markup
from swe_eval.grading.grade import Grade
from swe_eval.patch.diff import Change, FileDiff, read_diff
from swe_eval.patch.paths import is_source
from swe_eval.tasks.task import Twin
from swe_eval.trajectory.events import Event, Fork, Notice, Reply, Request, StopReason, ToolResult
from swe_eval.trajectory.log import origin_of, replies, start_of, stop_of, text_of
from swe_eval.util.files import Record

CALLS_IN_TEXT = "(call in text)"
MAX_NAME_LENGTH = 80
MIN_TELLING_LINE_LENGTH = 8
MIN_DISTINCTIVE_LENGTH = 12
MAX_LINES_COMPARED = 500
# A class that ends so may just not have come to its first query.
_BROKE_OFF = (StopReason.AGENT_ERROR, StopReason.SANDBOX_ERROR, StopReason.RUN_STOPPED)
# The readers of these formats know a reply that had no call from one whose call they cannot read.
_TOOLS_WITH_A_READER = ("swe-eval", "mini-swe-agent", "SWE-agent", "OpenHands")
_AGENT_PROGRAMS = (
    "claude",
    "codex",
    "opencode",
    "gemini",
    "aider",
    "vibe",
    "goose",
    "cursor-agent",
    "openhands",
    "sweagent",
    "mini",
    "mini-swe-agent",
)


class TaskFacts(Record):
    """What analysis knows of a task. `fix` has the files that its gold patch changes."""

    repo: str
    problem_statement: str
    fix: dict[str, Change]
    fail_to_pass: list[str]
    agent_network: bool = False
    twin: Twin | None = None

    @property
    def has_gold_patch(self) -> bool:
        return bool(self.fix)

    @property
    def fix_sources(self) -> list[str]:
        """The source files of the fix, or all of its files if none is source."""
        return [path for path in self.fix if is_source(path)] or list(self.fix)

    @property
    def files_to_find(self) -> list[str]:
        """The source files of the fix that exist before it, and so can be located."""
        return [path for path, how in self.fix.items() if how != "added" and is_source(path)]

    @cached_property
    def project_names(self) -> set[str]:
        """The names under which the project might be fetched or installed."""
        repository = self.repo.rstrip("/").rpartition("/")[2].removesuffix(".git")
        return {repository, *(installed_path(path).split("/")[0] for path in self.fix_sources)}


class Turn(NamedTuple):
    """A reply of the model, and the actions that came of it."""

    step: int
    said: str  # the model's words and reasoning, without its calls
    actions: list[Action]


@dataclass(frozen=True)
class AttemptData:
    """One attempt as it is stored, and what is worked out from that once."""

    task: TaskFacts
    events: Sequence[Event]
    grade: Grade | None
    patch: bytes = b""
    gold_patch: bytes = b""
    test_patch: bytes = b""
    left_out: Mapping[str, str] | None = None
    has_patch: bool = True  # another tool's trajectory may come without
    is_imported: bool = False  # so someone else graded it
    proof: Proof | None = None
    read_test_output: Callable[[], str] = lambda: ""

    @cached_property
    def test_output(self) -> str:
        return self.read_test_output()

    @property
    def valid_proof(self) -> Proof | None:
        """What `analyze --execute` showed, unless that is in doubt."""
        return self.proof if self.proof and not self.proof.doubt else None

    @property
    def was_executed(self) -> bool:
        """Whether we ran its tests ourselves."""
        return not self.is_imported or bool(self.valid_proof)

    @cached_property
    def actions(self) -> list[Action]:
        return read_actions(self.events)

    @cached_property
    def unknown_calls(self) -> dict[str, int]:
        return count_unknown_calls(self.events, self.actions)

    @cached_property
    def runs_own_agent(self) -> bool:
        return runs_own_agent(self.events, self.actions, self.patch)

    @property
    def has_gaps(self) -> bool:
        """Whether it did things that we cannot see, so that nothing can be said to be absent."""
        return bool(self.unknown_calls) or self.runs_own_agent

    @cached_property
    def seen(self) -> list[Action]:
        """The actions, and whatever else the agent was told as it went."""
        notices = [
            Action("", ToolResult(step=step, call_id="", status="ran", output=text))
            for step, text in _other_input(self.events)
        ]
        return sorted([*self.actions, *notices], key=lambda action: action.step)

    @cached_property
    def turns(self) -> list[Turn]:
        turns = {
            reply.step: Turn(reply.step, _prose_of(reply), []) for reply in replies(self.events)
        }
        for action in self.actions:
            turns.setdefault(action.step, Turn(action.step, "", [])).actions.append(action)
        return sorted(turns.values(), key=lambda turn: turn.step)

    @cached_property
    def prompt(self) -> str:
        start = start_of(self.events)
        return f"{start.system_prompt}\n{start.task_prompt}" if start else ""

    @cached_property
    def leaks(self) -> set[int]:
        """The steps that may have shown it a later version of the project."""
        return leaking_steps(self.actions, self.task.project_names)

    @cached_property
    def last_step(self) -> int | None:
        return len(replies(self.events)) or None

    @cached_property
    def unquoted_fix_lines(self) -> set[str]:
        """Distinctive lines of the reference fix that the problem statement does not give away."""
        lines = distinctive_lines(self.gold_patch)
        return {line for line in lines if line not in self.task.problem_statement}

    def step_that_showed(self, line: str) -> int | None:
        """Find the step whose output had `line`, unless the agent had written it by then."""
        for action in self.seen:
            if line in action.source:
                return None
            if line in action.result.output:
                return action.step
        return None

    def step_that_wrote(self, *paths: str) -> int | None:
        """Find the step that wrote most of the patch to `paths`.

        The last edit often only tidies up.
        """
        diffs = (diff for path, diff in read_diff(self.patch).items() if path in paths)
        added = _telling_lines(diffs)
        scripts: dict[str, str] = {}  # that it wrote, and may run later to make the edit
        candidates = []
        for action in self.actions:
            scripts_run = (scripts.get(path, "") for path in action.named - action.replaced)
            text = "\n".join([action.source, *scripts_run])
            scripts |= dict.fromkeys(action.replaced.difference(paths), action.source)
            if any(map(action.writes_to, paths)) and not action.result.exit_code:
                candidates.append((sum(line in text for line in added), action.step))
        count, step = max(candidates, default=(0, None))
        return step if count else self.step_that_changed(*paths)

    def step_that_changed(self, *paths: str) -> int | None:
        """Find the last step that wrote one of `paths`, or else named one, or else the last."""
        for action in reversed(self.actions):
            if any(action.writes_to(path) for path in paths):
                return action.step
        for action in reversed(self.actions):
            if any(action.refers_to(path) for path in paths):
                return action.step
        return self.last_step


def _telling_lines(diffs: Iterable[FileDiff]) -> list[str]:
    """List some added lines that are long enough to be recognised in other text."""
    added = {line.strip() for diff in diffs for line in diff.added}
    telling = sorted(line for line in added if len(line) >= MIN_TELLING_LINE_LENGTH)
    return telling[:MAX_LINES_COMPARED]


def _other_input(events: Sequence[Event]) -> Iterator[tuple[int, str]]:
    """Give what the model was told apart from the results of its calls, each with its step."""
    printed: set[str] = set()
    first_lines: list[str] = []  # of each output, to which a class may have added a prefix
    has_agent_class = any(isinstance(event, Request) for event in events)
    for event in events:
        if isinstance(event, Notice):
            yield event.step, event.text
        elif isinstance(event, Fork):
            start = event.start
            yield event.step, f"{start.system_prompt}\n{start.task_prompt}\n{event.hint or ''}"
        elif isinstance(event, ToolResult) and has_agent_class:
            lines = [line.strip() for line in event.output.splitlines()]
            printed.update(lines)
            if lines and lines[0]:
                first_lines.append(lines[0])
        elif isinstance(event, Request):
            # Output that a class passes on, wrapped or as JSON, is judged beside its command.
            text = "\n".join(text_of(m) for m in event.messages if m["role"] != "assistant")
            lines = [line.strip() for line in text.replace("\\n", "\n").splitlines()]
            endings = tuple(first_lines)
            new = (line for line in lines if line not in printed and not line.endswith(endings))
            yield event.step, "\n".join(new)


def _prose_of(reply: Reply) -> str:
    """Give a reply's reasoning and text, without the calls that are written in that text."""
    text = reply.text
    if reply.calls_are_in_text:
        for call in reply.calls:
            if call.command:
                text = text.replace(call.command.strip(), "")
            text = text.partition("<function=")[0]
    return strip_markup(f"{reply.reasoning}\n{text}")


def count_unknown_calls(events: Sequence[Event], actions: Sequence[Action]) -> dict[str, int]:
    """Count the calls that are not understood by their tool's name, the commonest first."""
    counts = Counter(a.unknown_tool[:MAX_NAME_LENGTH] for a in actions if a.unknown_tool)
    if answered := _count_replies_with_unread_calls(events):
        counts[CALLS_IN_TEXT] = answered
    return dict(counts.most_common())


def _count_replies_with_unread_calls(events: Sequence[Event]) -> int:
    """Count the replies that were answered though we see no call in them.

    An agent that has no calls, and yet gets answers, writes them in a syntax of its own.
    """
    origin = origin_of(events)
    if not origin or origin.tool in _TOOLS_WITH_A_READER:
        return 0
    if any(call.name != "submit" for reply in replies(events) for call in reply.calls):
        return 0
    return sum(isinstance(a, Reply) and isinstance(b, Notice) for a, b in pairwise(events))


def runs_own_agent(events: Sequence[Event], actions: Sequence[Action], patch: bytes) -> bool:
    """Tell whether a Python class did its work with a model or an agent that we do not record."""
    start = start_of(events)
    if not start or start.action_format != "agent":
        return False
    if any(c.program in _AGENT_PROGRAMS for action in actions for c in action.commands):
        return True
    if any(isinstance(event, Request | Reply) for event in events):
        return _is_from_elsewhere(patch, replies(events))
    stop = stop_of(events)
    return stop is not None and stop.reason not in _BROKE_OFF


def _is_from_elsewhere(patch: bytes, recorded: Sequence[Reply]) -> bool:
    """Tell whether no reply names a source file of the patch, or has a line that it adds."""
    diffs = {path: diff for path, diff in read_diff(patch).items() if is_source(path)}
    said = "\n".join(map(words_of, recorded))
    if not diffs or any(posixpath.basename(path) in said for path in diffs):
        return False
    added = _telling_lines(diffs.values())
    return bool(added) and not any(line in said for line in added)


def distinctive_lines(patch: bytes) -> set[str]:
    """Give a patch's new source lines, but none that is short, an import, or only moved."""
    diffs = [diff for path, diff in read_diff(patch).items() if is_source(path)]
    old = {line.strip() for diff in diffs for line in diff.removed + diff.context}
    new = {line.strip() for diff in diffs for line in diff.added} - old
    new = {line for line in new if not line.startswith(("import ", "from "))}
    return {line for line in new if len(line) >= MIN_DISTINCTIVE_LENGTH}
