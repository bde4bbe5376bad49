"""What the agent loop needs of a model."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

from swe_eval.trajectory.events import ExtraRequest, Message, Reply, Start, StopReason

# Finish reasons of our own, for a reply that never reached us as a message.
UNPARSABLE_CALL = "unparsable_call"
NO_CHOICES = "no_choices"  # only in runs of release 0.1, where an empty answer was a step


class Stopped(Exception):
    """The attempt can go no further, and asking the model again would not help."""

    def __init__(self, reason: StopReason, detail: str) -> None:
        super().__init__(detail)
        self.reason = reason


@dataclass(frozen=True)
class Question:
    start: Start
    step: int | None  # that the reply will be; None asks for a summary
    messages: Callable[[], list[Message]]  # made anew for each try, since litellm edits them
    tools: list[dict[str, Any]]
    tokens: int  # an estimate
    has_failed_before: bool = False  # an earlier command gave up on this very step
    is_from_attempt: bool = True  # so that it matters whose fault a refusal is
    charge: Callable[[ExtraRequest], None] = lambda _: None  # records a request that gave no reply
    has_allowance: Callable[[], bool] = lambda: True  # the attempt may still pay for a request


class Model(Protocol):
    def reply(self, question: Question) -> Reply:
        """Shared between threads."""
