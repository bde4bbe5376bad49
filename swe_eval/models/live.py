"""A live model: the only retry layer on the way, and what to do when retrying has not helped."""

import logging

import tenacity

from swe_eval.brake import Brake
from swe_eval.models.endpoint import Endpoint
from swe_eval.models.gate import Gate
from swe_eval.models.model import UNPARSABLE_CALL, Question, Stopped
from swe_eval.models.provider_errors import Meaning, meaning_of, retry_after
from swe_eval.trajectory.events import Message, Reply, StopReason

log = logging.getLogger(__name__)

MAX_WAIT_SECONDS = 900
RATE_LIMITS_PER_RETRY = 10
MAX_UNANSWERED = 3  # attempts, before a provider that has never answered stops the run
_BACKOFF = tenacity.wait_exponential(max=60) + tenacity.wait_random(0, 1)
_RETRIED = (Meaning.PASSING, Meaning.RATE_LIMITED)


class LiveModel:
    def __init__(self, endpoint: Endpoint, gate: Gate, brake: Brake, retries: int) -> None:
        self._endpoint, self._gate, self._brake, self._retries = endpoint, gate, brake, retries
        self._has_answered = False
        self._unanswered = 0

    def reply(self, question: Question) -> Reply:
        while True:
            outages = self._gate.outages
            try:
                return self._retrying()(self._request, question)
            except _RequestFailed as failed:
                meaning, detail = failed.meaning, self._endpoint.describe(failed.error)
            if meaning is Meaning.UNPARSABLE_CALL:
                return Reply(finish_reason=UNPARSABLE_CALL, raw={"error": detail})
            # Until it has answered once, the address is more likely wrong than the provider down.
            worth_waiting = meaning in _RETRIED and self._has_answered
            if not (worth_waiting and self._gate.ride_out(outages, lambda: self._probe(question))):
                reason = self._stop_reason(meaning, detail)
                raise Stopped(reason, detail, dead_end=self._is_dead_end(question, meaning))

    def _is_dead_end(self, question: Question, meaning: Meaning) -> bool:
        """Paid steps are given up only if the fault is this conversation's, and seems to last."""
        lasts = meaning is Meaning.FINAL or (meaning is Meaning.PASSING and question.is_retried)
        if not lasts or question.step == 1:
            return False
        try:
            self._endpoint.ask(_trivial(), question.tools)
        except Exception:
            return False
        return True

    def _stop_reason(self, meaning: Meaning, detail: str) -> StopReason:
        if meaning is Meaning.OVERFLOW:
            return StopReason.CONTEXT_OVERFLOW
        if meaning is Meaning.REJECTED:
            self._halt_as_rejected(detail)
            return StopReason.PROVIDER_REJECTED
        self._unanswered += 1
        if not self._has_answered and self._unanswered >= MAX_UNANSWERED:
            self._brake.halt(f"The provider has not answered a single request. {detail:.300}")
        return StopReason.MODEL_ERROR

    def _halt_as_rejected(self, detail: str) -> None:
        self._brake.halt(
            f"The provider rejected the key, the credit or the model's name. {detail:.300}"
        )

    def _request(self, question: Question) -> Reply:
        self._gate.wait_for_turn()
        try:
            reply = self._endpoint.ask(question.messages(), question.tools)
        except Exception as error:
            raise _RequestFailed(error) from None
        self._has_answered = True
        self._gate.answered()
        return reply

    def _probe(self, question: Question) -> str | None:
        try:
            self._endpoint.ask(_trivial(), question.tools)
        except Exception as error:
            if (meaning := meaning_of(error)) is Meaning.REJECTED:
                self._halt_as_rejected(self._endpoint.describe(error))
            if meaning in (*_RETRIED, Meaning.REJECTED):
                return self._endpoint.describe(error)
        return None

    def _retrying(self) -> tenacity.Retrying:
        used = 0.0

        def exhausted(state: tenacity.RetryCallState) -> bool:
            nonlocal used
            # Being told to slow down is routine, and should seldom cost an attempt.
            routine = _failure(state).meaning is Meaning.RATE_LIMITED and self._has_answered
            used += 1 / RATE_LIMITS_PER_RETRY if routine else 1
            return used > self._retries

        return tenacity.Retrying(
            retry=tenacity.retry_if_exception(lambda e: getattr(e, "meaning", None) in _RETRIED),
            wait=_seconds_to_wait,
            stop=exhausted,
            before_sleep=self._announce,
            sleep=self._brake.sleep,
            reraise=True,
        )

    def _announce(self, state: tenacity.RetryCallState) -> None:
        failed, seconds = _failure(state), state.upcoming_sleep
        if failed.meaning is Meaning.RATE_LIMITED:
            self._gate.hold(seconds)
        detail = self._endpoint.describe(failed.error)
        log.warning("Asking the model again in %.0f s: %.200s", seconds, detail)


def _trivial() -> list[Message]:
    return [{"role": "user", "content": "Say OK."}]


class _RequestFailed(Exception):
    def __init__(self, error: Exception) -> None:
        self.error, self.meaning = error, meaning_of(error)


def _failure(state: tenacity.RetryCallState) -> _RequestFailed:
    failed = state.outcome.exception() if state.outcome else None
    assert isinstance(failed, _RequestFailed)
    return failed


def _seconds_to_wait(state: tenacity.RetryCallState) -> float:
    asked = retry_after(_failure(state).error)
    return min(asked, MAX_WAIT_SECONDS) if asked and asked > 0 else _BACKOFF(state)
