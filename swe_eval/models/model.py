"""What the agent loop needs of a model."""

from collections.abc import Sequence
from typing import Protocol

from swe_eval.trajectory.events import Event, Reply, StopReason

# Finish reasons of our own, for a reply that never reached us as a message.
NO_CHOICES = "no_choices"
UNPARSABLE_CALL = "unparsable_call"


class ModelStopped(Exception):
    """No reply will come, and asking again would not help."""

    def __init__(self, reason: StopReason, detail: str) -> None:
        super().__init__(detail)
        self.reason = reason


class Model(Protocol):
    def reply(self, events: Sequence[Event]) -> Reply:
        """The next reply in the conversation that `events` record. Shared between threads."""
