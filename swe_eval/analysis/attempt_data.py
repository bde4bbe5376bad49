"""All that analysis may look at in one stored attempt, and what its trajectory leaves unclear."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from swe_eval.analysis.actions import Action, read_actions
from swe_eval.analysis.gaps import count_unknown_calls, runs_own_agent
from swe_eval.analysis.handoffs import Viewpoint
from swe_eval.analysis.history import History
from swe_eval.analysis.lookups import Lookup, leaking_steps, lookups_in
from swe_eval.analysis.mentions import strip_markup, telling_lines
from swe_eval.analysis.proof import OtherTests, Proof
from swe_eval.analysis.task_facts import TaskFacts
from swe_eval.grading.grade import Grade
from swe_eval.patch.diff import read_diff
from swe_eval.patch.paths import ROOT, is_source
from swe_eval.trajectory.conversations import SubAgents
from swe_eval.trajectory.events import MAIN, Event, Reply, ToolCall, ToolResult
from swe_eval.trajectory.log import replies, start_of
from swe_eval.trajectory.outputs import calls_with_rejections

MIN_DISTINCTIVE_LENGTH = 12
_IMPORTS = ("import ", "from ")


class Turn(NamedTuple):
    """A reply of the model, and the actions that came of it."""

    step: int
    said: str  # the model's words and reasoning, without its calls
    actions: list[Action]
    viewpoint: Viewpoint  # from which it was written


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
    other_tests: OtherTests | None = None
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
    def history(self) -> History:
        return History(self.events, read_actions(self.events), self.sub_agents)

    @property
    def actions(self) -> list[Action]:
        """The executed calls of every conversation, in the order of their steps."""
        return self.history.actions

    @cached_property
    def calls(self) -> list[tuple[ToolCall, ToolResult]]:
        """Every call with its result, also those that were rejected."""
        return calls_with_rejections(self.events)

    @cached_property
    def sub_agents(self) -> SubAgents:
        return SubAgents(self.events)

    def sub_agent_at(self, step: int) -> str | None:
        """Name the sub-agent whose step this is, or give None for the main agent."""
        return self.sub_agents.name_of(self.history.viewpoint_of(step).conversation)

    @cached_property
    def unknown_calls(self) -> dict[str, int]:
        return count_unknown_calls(self.events, self.actions, self.patch)

    @cached_property
    def runs_own_agent(self) -> bool:
        return runs_own_agent(self.events, self.actions, self.patch)

    @property
    def has_gaps(self) -> bool:
        """Whether it did things that we cannot see, so that nothing can be said to be absent."""
        return bool(self.unknown_calls) or self.runs_own_agent

    @cached_property
    def turns(self) -> list[Turn]:
        """The replies of every conversation."""
        said = {reply.step: _prose_of(reply) for reply in replies(self.events)}
        done = defaultdict[int, list[Action]](list)
        for action in self.actions:
            done[action.step].append(action)
        return [
            Turn(step, said.get(step, ""), done[step], self.history.viewpoint_of(step))
            for step in sorted({*said, *done})
        ]

    @cached_property
    def main_turns(self) -> list[Turn]:
        return [turn for turn in self.turns if turn.viewpoint.conversation == MAIN]

    @cached_property
    def writings(self) -> list[Turn]:
        """All that the model wrote: its replies, its words to other agents, and its summaries."""
        start = start_of(self.events)
        root = start.root if start else ROOT
        statements = [
            Turn(step, strip_markup(text).replace(f"{root}/", ""), [], author)
            for text, author, step in self.history.statements
        ]
        return sorted([*self.turns, *statements], key=lambda turn: turn.viewpoint.position)

    @cached_property
    def prompt(self) -> str:
        start = start_of(self.events)
        return f"{start.system_prompt}\n{start.task_prompt}" if start else ""

    @cached_property
    def lookups(self) -> list[Lookup]:
        start = start_of(self.events)
        task_id = start.task_id if start else ""
        return list(lookups_in(self.actions, self.task.project_names, task_id, self.prompt))

    @cached_property
    def leaks(self) -> set[int]:
        """The steps that may have shown it a later version of the project."""
        return leaking_steps(self.actions, self.lookups, self.task.project_names)

    @cached_property
    def last_step(self) -> int | None:
        """The main agent's last step. One in the background may have gone on after it."""
        return (self.main_turns[-1].step or None) if self.main_turns else None

    @cached_property
    def unquoted_fix_lines(self) -> set[str]:
        """Distinctive lines of the reference fix that the problem statement does not give away."""
        lines = distinctive_lines(self.gold_patch)
        return {line for line in lines if line not in self.task.problem_statement}

    def output_with(self, step: int, has_it: Callable[[str], bool]) -> Action | None:
        """Find the first output with some text that had reached the author of `step`.

        Another conversation's output counts if a handoff passed that text on.
        """
        view = self.history.view(self.history.viewpoint_of(step), follow=has_it)
        return next((action for action in view.outputs if has_it(action.result.output)), None)

    def step_that_showed(self, line: str) -> int | None:
        """Find the step whose output had shown `line` to the agent that first wrote it."""
        written = next((action for action in self.actions if line in action.source), None)
        if written:
            shown = self.output_with(written.step, lambda text: line in text)
        else:
            shown = next((a for a in self.history.outputs if line in a.result.output), None)
        return shown.step if shown else None

    def is_news(self, line: str, action: Action) -> bool:
        """Tell whether `action` first showed `line` to its conversation, before any wrote it."""
        for earlier in self.history.outputs:
            if line in earlier.source:
                return False
            if earlier.conversation == action.conversation and line in earlier.result.output:
                return earlier.step == action.step
        return False

    def step_that_wrote(self, *paths: str, line: str | None = None) -> int | None:
        """Find the step at which the patch to `paths` began, or that wrote its `line`.

        That is the first edit of which some code stays. Later ones mostly mend or extend it.
        """
        diffs = (diff for path, diff in read_diff(self.patch).items() if path in paths)
        added = [text for text in telling_lines(diffs) if not text.startswith(_IMPORTS)]
        scripts: dict[str, str] = {}  # that it wrote, and may run later to make the edit
        edits: list[tuple[int, str]] = []
        for action in self.actions:
            scripts_run = (scripts.get(path, "") for path in action.named - action.replaced)
            text = "\n".join([action.source, *scripts_run])
            scripts |= dict.fromkeys(action.replaced.difference(paths), action.source)
            if any(map(action.writes_to, paths)) and not action.result.exit_code:
                edits.append((action.step, text))
        for wanted in ([line] if line else [], added):
            for step, text in edits:
                if any(each in text for each in wanted):
                    return step
        return edits[0][0] if edits else self.step_that_changed(*paths)

    def step_that_changed(self, *paths: str) -> int | None:
        """Find the last step that wrote one of `paths`, or else named one, or else the last."""
        for action in reversed(self.actions):
            if any(action.writes_to(path) for path in paths):
                return action.step
        for action in reversed(self.actions):
            if any(action.refers_to(path) for path in paths):
                return action.step
        return self.last_step


def _prose_of(reply: Reply) -> str:
    """Give a reply's reasoning and text, without the calls that are written in that text."""
    text = reply.text
    if reply.calls_are_in_text:
        for call in reply.calls:
            if call.command:
                text = text.replace(call.command.strip(), "")
            text = text.partition("<function=")[0]
    return strip_markup(f"{reply.reasoning}\n{text}")


def distinctive_lines(patch: bytes) -> set[str]:
    """Give a patch's new source lines, but none that is short, an import, or only moved."""
    diffs = [diff for path, diff in read_diff(patch).items() if is_source(path)]
    old = {line.strip() for diff in diffs for line in diff.removed + diff.context}
    new = {line.strip() for diff in diffs for line in diff.added} - old
    new = {line for line in new if not line.startswith(_IMPORTS)}
    return {line for line in new if len(line) >= MIN_DISTINCTIVE_LENGTH}
