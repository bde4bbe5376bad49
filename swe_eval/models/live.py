"""A live model: its rate limit, its retries, and whose fault it is when a request keeps failing."""

import logging
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from copy import deepcopy

import tenacity

from swe_eval.models.base import UNPARSABLE_CALL, ModelRequest, Stopped
from swe_eval.models.endpoint import Endpoint, RequestFailed
from swe_eval.models.messages import drop_thinking, thinking_digests
from swe_eval.models.responses import Meaning, is_busy, retry_after
from swe_eval.trajectory.events import ExtraRequest, Message, Reply, StopReason
from swe_eval.util.stopping import Halted, StopSignal

log = logging.getLogger(__name__)

MAX_PROBE_GAP_SECONDS = 60
MAX_SPACING_SECONDS = 10
_POLL_SECONDS = 0.2

MAX_WAIT_SECONDS = 900
RATE_LIMITS_PER_RETRY = 10
MAX_EMPTY_ANSWERS = 5  # to one request. Each may be paid for
MAX_UNANSWERED = 3  # attempts, before a provider that has never answered stops the run
MAX_REFUSED_AT_FIRST = 5  # attempts, before a provider that takes no second step stops the run
MOST_RESERVED = 9  # times the conversation, before max_tokens is blamed for an overflow
_BACKOFF = tenacity.wait_exponential(max=60) + tenacity.wait_random(0, 1)
_WAITED_OUT = (Meaning.PASSING, Meaning.RATE_LIMITED)
_RETRIED = (*_WAITED_OUT, Meaning.EMPTY)
_REFUSALS = (Meaning.FINAL, Meaning.EMPTY)
_CHECK: Message = {"role": "user", "content": "Say OK."}


class RateLimiter:
    def __init__(
        self, stop_signal: StopSignal, per_minute: float | None, outage_seconds: float
    ) -> None:
        self.outages = 0  # that are over
        self._stop_signal, self._outage_seconds = stop_signal, outage_seconds
        self._least_spacing = 60 / per_minute if per_minute else 0
        self._learned_spacing = 0.0  # grows with each rate limit, and shrinks with each answer
        self._next_turn = self._held_until = 0.0
        self._lock, self._queue, self._probing = (threading.Lock() for _ in range(3))

    def wait_for_turn(self) -> None:
        with self._queue:
            self._stop_signal.sleep(0)
            while (left := self._seconds_to_wait()) > 0:
                self._stop_signal.sleep(min(left, _POLL_SECONDS))
            self._next_turn = time.monotonic() + max(self._least_spacing, self._learned_spacing)

    def answered(self) -> None:
        with self._lock:
            self._learned_spacing *= 0.9 if self._learned_spacing > 0.01 else 0

    def hold(self, seconds: float) -> None:
        """A rate limit. Without spacing, all who waited would come back in the same instant."""
        with self._lock:
            now = time.monotonic()
            if now >= self._held_until:  # requests that were sent together count once
                self._learned_spacing = min(2 * self._learned_spacing or 0.1, MAX_SPACING_SECONDS)
            self._held_until = max(self._held_until, now + seconds)

    def ride_out(self, outages_before: int, probe: Callable[[], str | None]) -> bool:
        """After a request has used up its retries: whether an outage was why, and is now over.

        `probe` gives the provider's complaint about a trivial request, or None if it has none.
        """
        with self._probing:
            self._stop_signal.sleep(0)
            if self.outages > outages_before:
                return True
            if not (complaint := probe()):
                return False
            self._pause(probe, complaint)
            self.outages += 1
            return True

    def _pause(self, probe: Callable[[], str | None], complaint: str | None) -> None:
        began, gap = time.monotonic(), 1.0
        log.warning("Paused until the provider is back; sandboxes are kept. %.200s", complaint)
        self._stop_signal.paused = True
        try:
            while complaint:
                if (left := began + self._outage_seconds - time.monotonic()) <= 0:
                    minutes = f"{self._outage_seconds / 60:g} minutes (--outage-minutes)"
                    self._stop_signal.halt(f"The provider was down for {minutes}. {complaint:.300}")
                self._stop_signal.sleep(min(gap, max(left, 0)))
                complaint, gap = probe(), min(2 * gap, MAX_PROBE_GAP_SECONDS)
        finally:
            self._stop_signal.paused = False
        log.info("The provider is back, after %.0f s.", time.monotonic() - began)

    def _seconds_to_wait(self) -> float:
        if self._stop_signal.paused:
            return _POLL_SECONDS
        return max(self._next_turn, self._held_until) - time.monotonic()


class LiveModel:
    def __init__(
        self, endpoint: Endpoint, limiter: RateLimiter, stop_signal: StopSignal, retries: int
    ) -> None:
        self._endpoint, self._limiter, self._stop_signal, self._retries = (
            endpoint,
            limiter,
            stop_signal,
            retries,
        )
        self._has_answered = self._has_taken_history = False
        self._unanswered = self._refused = 0
        # By attempt: the thinking that the provider no longer takes back.
        self._stale_thinking = defaultdict[tuple[str, int], set[str]](set)

    def reply(self, question: ModelRequest) -> Reply:
        while True:
            outages = self._limiter.outages
            try:
                return self._retrying(question)(self._request, question)
            except RequestFailed as error:
                failed = error
            if failed.meaning is Meaning.UNPARSABLE_CALL:  # the model's own mistake, and a step
                said = {"finish_reason": UNPARSABLE_CALL, "raw": {"error": failed.detail}}
                return (failed.billed or Reply()).model_copy(update=said)
            if failed.meaning is Meaning.STALE_THINKING and self._give_up_thinking(question):
                continue
            # Until it has answered once, the address is more likely wrong than the provider down.
            was_outage = (
                failed.meaning in _RETRIED
                and self._has_answered
                and self._limiter.ride_out(outages, lambda: self._outage_complaint(question))
            )
            if not (was_outage and question.has_allowance()):
                raise self._ending(question, failed)

    def _request(self, question: ModelRequest) -> Reply:
        self._limiter.wait_for_turn()
        messages = question.messages()
        drop_thinking(messages, self._stale_thinking.get(_attempt_of(question), ()))
        try:
            reply = self._endpoint.ask(messages, question.tools)
        except RequestFailed as failed:
            if failed.meaning is not Meaning.UNPARSABLE_CALL:
                _charge_failure(question, failed)
            raise
        self._has_answered = True
        self._has_taken_history |= (question.step or 0) > 1
        self._limiter.answered()
        return reply

    def _give_up_thinking(self, question: ModelRequest) -> bool:
        """Stop sending the thinking so far, and say whether there was any left to drop.

        Claude binds a thinking signature to everything before it, which a compaction or a fork
        changes. What it thinks from here on is bound to the history without it, and is kept.
        """
        stale = self._stale_thinking[_attempt_of(question)]
        if newly_stale := thinking_digests(question.messages()) - stale:
            stale |= newly_stale
            log.info(
                "%s #%d goes on without its earlier thinking, which the provider no longer takes.",
                *_attempt_of(question),
            )
        return bool(newly_stale)

    def _ending(self, question: ModelRequest, failed: RequestFailed) -> Stopped | Halted:
        """Decide whose fault a request is that has failed for good."""
        meaning, detail = failed.meaning, failed.detail
        if meaning is Meaning.OVERFLOW:
            return self._overflow(question, detail)
        # A server error may pass by the time of a resume. One that is still there then will not.
        may_last = meaning is Meaning.PASSING and not is_busy(failed.error)
        is_refusal = meaning in _REFUSALS or (may_last and question.has_failed_before)
        if (is_refusal and question.is_from_attempt) or meaning is Meaning.FORBIDDEN:
            check_failure = self._failure_of_check(question)
            if check_failure is None:
                return self._refusal(question, detail)
            if check_failure.meaning in (Meaning.REJECTED, Meaning.FORBIDDEN):
                meaning, detail = Meaning.REJECTED, check_failure.detail
        if may_last:
            question.charge(ExtraRequest(kind="given_up", detail=detail))
        if meaning is Meaning.REJECTED:
            self._halt_as_rejected(detail)
            return Stopped(StopReason.PROVIDER_REJECTED, detail)
        self._unanswered += 1
        if not self._has_answered and self._unanswered >= MAX_UNANSWERED:
            self._stop_signal.halt(f"The provider has not answered a single request. {detail:.300}")
        return Stopped(StopReason.MODEL_ERROR, detail)

    def _overflow(self, question: ModelRequest, detail: str) -> Stopped | Halted:
        """Blame the settings, not the model, if they leave next to no room for a conversation."""
        reserved, is_first = self._endpoint.max_tokens or 0, question.step == 1
        has_system_prompt = question.messages()[0]["role"] == "system"
        if reserved <= question.tokens and not (is_first and (reserved or has_system_prompt)):
            return Stopped(StopReason.CONTEXT_OVERFLOW, detail)
        remedy = "Lower model_parameters.max_tokens, or give the server a larger window."
        check_failure = self._failure_of_check(question)
        if check_failure and check_failure.meaning is Meaning.OVERFLOW:
            reason = f"Even a two-word request does not fit the window. {remedy} {detail:.300}"
            self._stop_signal.halt(reason)
            return Halted(reason)
        if reserved > question.tokens * (1 if is_first else MOST_RESERVED) > 0:
            problem = f"max_tokens of {reserved:,} leaves no room for the conversation."
            return Stopped(StopReason.MODEL_ERROR, f"{problem} {remedy} {detail}")
        return Stopped(StopReason.CONTEXT_OVERFLOW, detail)

    def _refusal(self, question: ModelRequest, detail: str) -> Stopped:
        self._refused += 1
        if (
            question.is_from_attempt
            and not self._has_taken_history
            and self._refused >= MAX_REFUSED_AT_FIRST
        ):
            self._stop_signal.halt(
                f"The provider refused {self._refused} conversations and has let none past its "
                f"first step, so the settings are probably at fault. {detail:.300}"
            )
        return Stopped(StopReason.CONVERSATION_REFUSED, detail)

    def _halt_as_rejected(self, detail: str) -> None:
        self._stop_signal.halt(
            f"The provider rejected the key, the credit or the model's name. {detail:.300}"
        )

    def _outage_complaint(self, question: ModelRequest) -> str | None:
        """Give the provider's complaint if it is down for everyone."""
        try:
            self._check(question, [_CHECK])
        except RequestFailed as failed:
            if failed.meaning in (Meaning.REJECTED, Meaning.FORBIDDEN):
                self._halt_as_rejected(failed.detail)
                return failed.detail
            return failed.detail if failed.meaning in _RETRIED else None
        return None

    def _failure_of_check(self, question: ModelRequest) -> RequestFailed | None:
        """Send a request with the run's settings and nothing of the task. None if it works."""
        conversation = question.messages()
        messages = [each for each in conversation[:1] if each["role"] == "system"]
        # Some servers take a first request, and no conversation that has a tool call in it.
        if not self._has_taken_history and any(each["role"] == "tool" for each in conversation):
            messages += _turn_with_call(question)

        def check() -> None:
            self._limiter.wait_for_turn()
            self._check(question, [*messages, _CHECK])

        try:
            self._retrying(question)(check)
        except RequestFailed as failed:
            return failed
        return None

    def _check(self, question: ModelRequest, messages: list[Message]) -> None:
        """Send `messages` only to see that they are answered. Raises RequestFailed."""
        try:
            reply = self._endpoint.ask(deepcopy(messages), question.tools)
        except RequestFailed as failed:
            _charge_failure(question, failed)
            if failed.meaning is Meaning.UNPARSABLE_CALL:
                return
            raise
        if reply.usage or reply.cost_usd:
            billed = Reply(usage=reply.usage, cost_usd=reply.cost_usd)
            question.charge(ExtraRequest(kind="check", reply=billed))

    def _retrying(self, question: ModelRequest) -> tenacity.Retrying:
        used, empty = 0.0, 0

        def exhausted(state: tenacity.RetryCallState) -> bool:
            nonlocal used, empty
            meaning = _failure(state).meaning
            if not question.has_allowance():  # the failed requests were paid for
                return True
            if meaning is Meaning.EMPTY:
                empty += 1
                return empty >= MAX_EMPTY_ANSWERS
            # Being told to slow down is routine, and should seldom cost an attempt.
            routine = meaning is Meaning.RATE_LIMITED and self._has_answered
            used += 1 / RATE_LIMITS_PER_RETRY if routine else 1
            return used > self._retries

        def before_sleep(state: tenacity.RetryCallState) -> None:
            failed, seconds = _failure(state), state.upcoming_sleep
            if failed.meaning is Meaning.RATE_LIMITED:
                self._limiter.hold(seconds)
            log.warning("Asking the model again in %.0f s: %.200s", seconds, failed.detail)

        return tenacity.Retrying(
            retry=tenacity.retry_if_exception(lambda e: getattr(e, "meaning", None) in _RETRIED),
            wait=_seconds_to_wait,
            stop=exhausted,
            before_sleep=before_sleep,
            sleep=self._stop_signal.sleep,
            reraise=True,
        )


def _attempt_of(question: ModelRequest) -> tuple[str, int]:
    return question.start.task_id, question.start.attempt


def _turn_with_call(question: ModelRequest) -> list[Message]:
    """Make up a finished turn in which a tool was called, for a check."""
    function = {"name": question.tools[0]["name"] if question.tools else "bash", "arguments": "{}"}
    call = {"id": "check0001", "type": "function", "function": function}
    return [
        dict(_CHECK),
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call["id"], "content": "OK."},
        {"role": "assistant", "content": "OK."},
    ]


def _charge_failure(question: ModelRequest, failed: RequestFailed) -> None:
    if failed.billed:
        question.charge(ExtraRequest(kind="failed", detail=failed.detail, reply=failed.billed))
    elif failed.timed_out:
        question.charge(ExtraRequest(kind="timed_out", detail=failed.detail))


def _failure(state: tenacity.RetryCallState) -> RequestFailed:
    failed = state.outcome.exception() if state.outcome else None
    assert isinstance(failed, RequestFailed)
    return failed


def _seconds_to_wait(state: tenacity.RetryCallState) -> float:
    asked = retry_after(_failure(state).error)
    return min(asked, MAX_WAIT_SECONDS) if asked and asked > 0 else _BACKOFF(state)
