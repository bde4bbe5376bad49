"""Making room in a full context, by dropping old output or by having the model summarise."""

from collections.abc import Sequence

from swe_eval.agent.conversation import Said, in_view, with_calls_in_text
from swe_eval.agent.prompts import Prompts
from swe_eval.agent.scaffold import Context
from swe_eval.agent.supervisor import Supervisor
from swe_eval.models.model import Question, Stopped
from swe_eval.models.window import CHARACTERS_PER_TOKEN, characters
from swe_eval.sandbox.output import capped
from swe_eval.trajectory.events import (
    Compaction,
    Notice,
    Reply,
    Start,
    StopReason,
    ToolResult,
)

# Each compaction costs the provider's cache, so it aims to free much, and is not done for little.
AIM, WORTHWHILE = 0.5, 0.9
SUMMARY_TRIES = 5


class Compactor:
    def __init__(
        self, context: Context, supervisor: Supervisor, prompts: Prompts, window: int | None
    ) -> None:
        self._context, self._supervisor, self._prompts = context, supervisor, prompts
        self._window = window

    def compact_if_due(self) -> None:
        tokens = self._supervisor.tally.size.tokens
        if self._window and tokens > self._context.compact_at * self._window:
            self.compact(overflowed=False)

    def compact(self, *, overflowed: bool) -> bool:
        """Whether any room could be made."""
        if self._context.policy == "keep":
            return False
        supervisor = self._supervisor
        size, tokens = _size(in_view(supervisor.events)), supervisor.tally.size.tokens
        if not (compaction := self._plan(size, overflowed)):
            return False
        if self._context.policy == "summary":
            reply = self._summarise(compaction.through)
            # With no summary to be had, the output is dropped instead.
            written = {"reply": reply, "summary": (reply and reply.text.strip()) or None}
            compaction = compaction.model_copy(update=written)
        after = tokens * _size(in_view([*supervisor.events, compaction])) // size
        sizes = {"tokens_before": tokens, "tokens_after": after}
        supervisor.record(compaction.model_copy(update=sizes))
        return True

    def _plan(self, size: int, overflowed: bool) -> Compaction | None:
        events, step = self._supervisor.events, self._supervisor.step
        done = max((event.through for event in events if isinstance(event, Compaction)), default=0)
        summary = "-" if self._context.policy == "summary" else None
        plan, left = None, size
        for through in range(max(step - self._context.keep_steps, done + 1), step + 1):
            # The latest step is touched only when nothing else will do.
            if left <= AIM * size or (through == step and (left < size or not overflowed)):
                break
            plan = Compaction(step=step, through=through, summary=summary)
            left = _size(in_view([*events, plan]))
        return plan if left < size * (1 if overflowed else WORTHWHILE) else None

    def _summarise(self, through: int) -> Reply | None:
        """Asked in plain text with no tools, so that the model cannot answer with a call."""
        start, *said = in_view(self._supervisor.events)
        assert isinstance(start, Start)
        history = "\n\n".join(_told(e) for e in said if getattr(e, "step", 0) <= through)
        instruction, room = self._prompts.render("summary_prompt"), len(history)
        for _ in range(SUMMARY_TRIES):
            text = f"{start.task_prompt}\n\n<history>\n{capped(history, room)}\n</history>\n\n"
            try:
                return self._ask(start, text + instruction)
            except Stopped as stopped:
                if stopped.reason is not StopReason.CONTEXT_OVERFLOW:
                    raise
            room = room * 2 // 3
        return None

    def _ask(self, start: Start, text: str) -> Reply:
        tokens = len(text) // CHARACTERS_PER_TOKEN
        question = Question(start, None, lambda: [{"role": "user", "content": text}], [], tokens)
        return self._supervisor.consult(question)


def _size(said: Sequence[Said]) -> int:
    return sum(map(characters, said))


def _told(event: Said) -> str:
    match event:
        case Reply():
            return f"Step {event.step}:\n{with_calls_in_text(event)}"
        case ToolResult():
            return f"Output:\n{event.output}"
        case Notice():
            return event.text
    return ""
