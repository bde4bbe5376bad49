"""What an agent needs of a model, and how much of its context window a conversation takes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

from swe_eval.trajectory.events import (
    Compaction,
    Event,
    ExtraRequest,
    Fork,
    Message,
    Notice,
    Reply,
    Start,
    StopReason,
    ToolResult,
)

# Finish reasons of our own, for a reply that never reached us as a message.
UNPARSABLE_CALL = "unparsable_call"
NO_CHOICES = "no_choices"  # only in runs of release 0.1, where an empty answer was a step

CHARACTERS_PER_TOKEN = 4


class Stopped(Exception):
    """The attempt can go no further, and asking the model again would not help."""

    def __init__(self, reason: StopReason, detail: str) -> None:
        super().__init__(detail)
        self.reason = reason


@dataclass(frozen=True)
class ModelRequest:
    start: Start
    step: int | None  # that the reply will be; None asks for a summary
    messages: Callable[[], list[Message]]  # made anew for each try, since litellm edits them
    tools: list[dict[str, Any]]
    tokens: int  # an estimate
    has_failed_before: bool = False  # an earlier command gave up on this very step
    is_from_attempt: bool = True  # so that it matters whose fault a refusal is
    charge: Callable[[ExtraRequest], None] = lambda _: None  # records a request that gave no reply
    has_allowance: Callable[[], bool] = lambda: True  # the attempt may still pay for a request


class ChatModel(Protocol):
    def reply(self, question: ModelRequest) -> Reply:
        """Shared between threads."""


class TokenCount:
    """The provider's count of the last request, and an estimate of what has come since."""

    def __init__(self) -> None:
        self._counted = self._characters = 0

    @property
    def tokens(self) -> int:
        return self._counted + self._characters // CHARACTERS_PER_TOKEN

    def add(self, event: Event) -> None:
        if isinstance(event, Compaction):
            self._counted, self._characters = 0, event.tokens_after * CHARACTERS_PER_TOKEN
        elif isinstance(event, Fork):  # the next model may count fewer
            self._counted, self._characters = 0, self.tokens * CHARACTERS_PER_TOKEN
        elif isinstance(event, Reply) and (usage := event.usage):
            prompt = usage.prompt
            if prompt > self._counted:  # a server that quietly truncates stops counting up
                self._counted, self._characters = prompt, 0
        self._characters += characters(event)


def characters(event: Event) -> int:
    match event:
        case Start():
            return len(event.system_prompt) + len(event.task_prompt)
        case Reply():
            return len(event.text) + sum(len(call.arguments) for call in event.calls)
        case ToolResult():
            return len(event.output)
        case Notice():
            return len(event.text)
    return 0
