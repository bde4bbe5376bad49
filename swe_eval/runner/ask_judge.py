"""Getting one answer from a judge: the request, its parts if it is long, and one second try."""

import hashlib
import logging
import re
from collections.abc import Callable

import orjson

from swe_eval.analysis.numbered_steps import NumberedSteps
from swe_eval.analysis.question import Reading, read_reply, write_complaint, write_request
from swe_eval.errors import InfrastructureError
from swe_eval.models.base import Stopped
from swe_eval.models.endpoint import Endpoint
from swe_eval.models.factory import REQUEST_SECONDS, OneShotModel
from swe_eval.store.attempt_folder import AttemptFolder
from swe_eval.trajectory.events import ExtraRequest, Message, Reply, StopReason
from swe_eval.util.stopping import StopSignal

log = logging.getLogger(__name__)

CHARACTERS_PER_TOKEN = 3.7  # as measured on requests about real trajectories
TOKENS_PER_REPLY = 200  # a guess. A model that reasons takes more
_SAFE_CHARACTERS_PER_TOKEN = 3
_ROOM_FOR_REPLY = 0.2  # of the window
_ROOM_FOR_COMPLAINT = 1_000  # characters
_LEAST_PART = 2_000  # characters of steps
_SHRINKING = 0.6  # of a request that was too long
# A server that drops part of a prompt keeps a window's worth. A smaller count is no such sign.
_LEAST_WINDOW = 2_000


class _TooLong(Exception):
    """The judge did not read all of a request."""


class Judge:
    """A model that answers questions about trajectories. Several threads may use it at once."""

    def __init__(self, model: OneShotModel, stop_signal: StopSignal) -> None:
        self.name = model.name
        self.costs = model.model.costs
        self._model = model
        self._endpoint = Endpoint(
            model.profile, model.parameters, REQUEST_SECONDS, stop_signal.cancel
        )
        self.window = model.profile.context_window or self._endpoint.listing.window()
        self._max_characters = _characters_in(self.window) if self.window else None  # a request
        self._has_said_so = False

    def digest(self, question: str, steps: NumberedSteps) -> str:
        """Digest a question, with the model and the settings that the judge's name stands for.

        The problem's wording is left out: it changes when an imported run is given its tasks.
        """
        sent = [self._model.profile.model, self._model.parameters, question, bool(steps.problem)]
        return hashlib.sha256(orjson.dumps(sent)).hexdigest()[:16]

    def estimate_cost(self, tokens: int, requests: int) -> float | None:
        """Estimate what requests with so many tokens in all cost. None if there is no price."""
        # Priced as requests of the mean size, since some models charge more for a long one.
        usage = {"prompt_tokens": tokens // requests, "completion_tokens": TOKENS_PER_REPLY}
        each = self._endpoint.listing.bill({"usage": usage}).cost_usd
        return None if each is None else each * requests

    def answer(
        self,
        question: str,
        steps: NumberedSteps,
        attempt: AttemptFolder,
        on_paid: Callable[[Reply], None],
    ) -> Reading:
        """Ask a question, and check the reply. Raises InfrastructureError if none comes.

        A trajectory that does not fit is read in order, with the judge's notes carried from part
        to part. Answers about the parts could not be added up: "first" and "never" span them.
        """
        unread, notes = steps.passages, ""
        complaint: list[Message] = []
        while True:
            part, rest = unread, unread[:0]
            if self._max_characters is not None:
                frame = count_characters(write_request(steps, question, [], notes=notes))
                room = self._max_characters - frame - _ROOM_FOR_COMPLAINT
                part, rest = steps.divide(unread, room)
                if rest and room < _LEAST_PART:
                    what = "the problem and its notes" if notes else "the problem"
                    reason = f"The judge's window has no room for the steps beside {what}."
                    return Reading(None, reason, "not_all_seen")
            messages = write_request(steps, question, part, notes=notes, is_last=not rest)
            try:
                text = self._send(messages if rest else messages + complaint, attempt, on_paid)
            except _TooLong:
                continue
            if rest:
                unread, notes = rest, text.strip()
                if not notes:
                    reason = f"The judge took no notes on the steps up to {part[-1].step}."
                    return Reading(None, reason, "not_all_seen")
                continue
            reading = read_reply(text, steps)
            if complaint or not reading.complaint:
                return reading
            complaint = write_complaint(text, reading)

    def _send(
        self, messages: list[Message], attempt: AttemptFolder, on_paid: Callable[[Reply], None]
    ) -> str:
        def charge(extra: ExtraRequest) -> None:
            if extra.reply:
                on_paid(extra.reply)

        shorter = int(_SHRINKING * count_characters(messages))
        try:
            reply = self._model.ask(messages, attempt.task_id, attempt.number, charge)
        except InfrastructureError as error:
            cause = error.__cause__
            if not (isinstance(cause, Stopped) and cause.reason is StopReason.CONTEXT_OVERFLOW):
                raise
            self._shrink(shorter, "refused a request as too long")
            raise _TooLong from None
        on_paid(reply)
        # Some servers, such as Ollama, drop what does not fit and answer all the same.
        counted = reply.usage.prompt if reply.usage else 0
        if _LEAST_WINDOW <= counted < _least_tokens(messages):
            what = f"read only {counted:,} tokens of a longer request"
            self._shrink(min(_characters_in(counted), shorter), what)
            raise _TooLong
        return reply.text

    def _shrink(self, characters: int, what: str) -> None:
        self._max_characters = min(characters, self._max_characters or characters)
        if not self._has_said_so:
            self._has_said_so = True
            log.warning(
                "%s %s, so long trajectories are read in parts. To spare such requests, give "
                "context_window in its profile.",
                self.name,
                what,
            )


def count_characters(messages: list[Message]) -> int:
    return sum(len(message["content"]) for message in messages)


def _characters_in(window: int) -> int:
    return int(window * (1 - _ROOM_FOR_REPLY) * _SAFE_CHARACTERS_PER_TOKEN)


def _least_tokens(messages: list[Message]) -> int:
    """Count the words of a request, each of which takes at least one token."""
    return sum(len(re.findall(r"\w+", message["content"])) for message in messages)
