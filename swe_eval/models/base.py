"""What an agent needs of a model, and how much of its context window a conversation takes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

from swe_eval.models.history import History
from swe_eval.models.protocols.base import Forwarded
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
    """One request to a model, with the callbacks by which its attempt pays for it."""

    start: Start
    step: int | None  # that the reply will be; None asks for a summary
    messages: Callable[[], list[Message]]  # made anew for each try, since litellm edits them
    tools: list[dict[str, Any]]
    tokens: int  # an estimate
    has_failed_before: bool = False  # an earlier command gave up on this very step
    history: Callable[[], History] | None = None  # the same messages, already serialized
    is_from_attempt: bool = True  # so that it matters whose fault a refusal is
    charge: Callable[[ExtraRequest], None] = lambda _: None  # records a request that gave no reply
    has_allowance: Callable[[], bool] = lambda: True  # the attempt may still pay for a request
    forwarded: Forwarded | None = (
        None  # an agent's own request, of which `messages` are a translation
    )


class ChatModel(Protocol):
    """What an agent asks: a live model, or a recording."""

    def reply(self, request: ModelRequest) -> Reply:
        """Answer a request, or raise Stopped. Several threads may call it at once."""


class TokenCount:
    """The provider's count of the last request, and an estimate of what has come since."""

    def __init__(self) -> None:
        self._counted = 0  # tokens
        self._characters = 0  # since they were counted

    @property
    def tokens(self) -> int:
        return self._counted + self._characters // CHARACTERS_PER_TOKEN

    def add(self, event: Event) -> None:
        """Take an event of the trajectory into the count."""
        if isinstance(event, Compaction):
            self.restart(estimated=event.tokens_after)
        elif isinstance(event, Fork):  # the next model may count fewer
            self.restart(estimated=self.tokens)
        # A server that quietly truncates stops counting up.
        elif isinstance(event, Reply) and event.usage and event.usage.prompt > self._counted:
            self.restart(counted=event.usage.prompt)
        self._characters += count_characters(event)

    def restart(self, *, counted: int = 0, estimated: int = 0) -> None:
        """Count on from so many tokens, as the provider counted them or as we estimate."""
        self._counted = counted
        self._characters = estimated * CHARACTERS_PER_TOKEN


def count_characters(event: Event) -> int:
    """Count the characters that an event adds to the conversation."""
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
