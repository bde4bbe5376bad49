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
FIRST_SPACING_SECONDS = 0.1
NEGLIGIBLE_SPACING_SECONDS = 0.01
SPACING_DECAY = 0.9  # with each answer
_POLL_SECONDS = 0.2

MAX_WAIT_SECONDS = 900
RATE_LIMITS_PER_RETRY = 10
MAX_EMPTY_ANSWERS = 5  # to one request. Each may be paid for
MAX_UNANSWERED = 3  # attempts, before a provider that has never answered stops the run
MAX_REFUSED_AT_FIRST = 5  # attempts, before a provider that takes no second step stops the run
MAX_RESERVED_RATIO = 9  # times the conversation, before max_tokens is blamed for an overflow
_BACKOFF = tenacity.wait_exponential(max=60) + tenacity.wait_random(0, 1)
_WAITED_OUT = (Meaning.PASSING, Meaning.RATE_LIMITED)
_RETRIED = (*_WAITED_OUT, Meaning.EMPTY)
_REFUSALS = (Meaning.FINAL, Meaning.EMPTY)
_CHECK: Message = {"role": "user", "content": "Say OK."}


class RateLimiter:
    """Spaces out all the requests to one model, and holds them while its provider is down."""

    def __init__(
        self,
        stop_signal: StopSignal,
        per_minute: float | None,
        outage_seconds: float,
        prefix: str = "",
    ) -> None:
        """`prefix` begins the messages about the model, where there are several."""
        self.outages = 0  # that are over
        self.stop_signal = stop_signal  # of every run that asks the model
        self.prefix = prefix
        self._outage_seconds = outage_seconds
        self._least_spacing = 60 / per_minute if per_minute else 0
        self._learned_spacing = 0.0  # grows with each rate limit, and shrinks with each answer
        self._next_turn = self._held_until = 0.0
        self._lock = threading.Lock()
        self._queue = threading.Lock()  # held by the thread whose turn is next
        self._probing = threading.Lock()  # held by the thread that looks for an outage

    def wait_for_turn(self) -> None:
        """Block until this thread may send a request."""
        with self._queue:
            self.stop_signal.sleep(0)
            while (left := self._seconds_to_wait()) > 0:
                self.stop_signal.sleep(min(left, _POLL_SECONDS))
            self._next_turn = time.monotonic() + max(self._least_spacing, self._learned_spacing)

    def answered(self) -> None:
        """Note an answer, after which requests may follow each other a little sooner."""
        with self._lock:
            if self._learned_spacing > NEGLIGIBLE_SPACING_SECONDS:
                self._learned_spacing *= SPACING_DECAY
            else:
                self._learned_spacing = 0

    def hold(self, seconds: float) -> None:
        """Hold all requests for `seconds` after a rate limit, and space out later ones.

        Without spacing, all who waited would come back in the same instant.
        """
        with self._lock:
            now = time.monotonic()
            if now >= self._held_until:  # requests that were sent together count once
                wider = 2 * self._learned_spacing or FIRST_SPACING_SECONDS
                self._learned_spacing = min(wider, MAX_SPACING_SECONDS)
            self._held_until = max(self._held_until, now + seconds)

    def ride_out(self, outages_before: int, probe: Callable[[], str | None]) -> bool:
        """Wait for an outage to end, and tell whether there was one.

        It is called when a request has used up its retries. `probe` gives the provider's complaint
        about a trivial request, or None if it has none.
        """
        with self._probing:
            self.stop_signal.sleep(0)
            if self.outages > outages_before:
                return True
            if not (complaint := probe()):
                return False
            self._pause(probe, complaint)
            self.outages += 1
            return True

    def _pause(self, probe: Callable[[], str | None], complaint: str | None) -> None:
        """Hold all requests until `probe` has no complaint. Halt the run if that takes too long."""
        began = time.monotonic()
        gap = 1.0
        log.warning(
            "%sPaused until the provider is back; sandboxes are kept. %.200s",
            self.prefix,
            complaint,
        )
        self.stop_signal.set_paused(True)
        try:
            while complaint:
                if (left := began + self._outage_seconds - time.monotonic()) <= 0:
                    minutes = f"{self._outage_seconds / 60:g} minutes (--outage-minutes)"
                    self.stop_signal.halt(f"The provider was down for {minutes}. {complaint:.300}")
                self.stop_signal.sleep(min(gap, max(left, 0)))
                complaint = probe()
                gap = min(2 * gap, MAX_PROBE_GAP_SECONDS)
        finally:
            self.stop_signal.set_paused(False)
        log.info("%sThe provider is back, after %.0f s.", self.prefix, time.monotonic() - began)

    def _seconds_to_wait(self) -> float:
        if self.stop_signal.paused:
            return _POLL_SECONDS
        return max(self._next_turn, self._held_until) - time.monotonic()


class LiveModel:
    """A provider's model, with retries, and a verdict on whose fault a lasting failure is."""

    def __init__(
        self, endpoint: Endpoint, limiter: RateLimiter, stop_signal: StopSignal, retries: int
    ) -> None:
        from swe_eval.models.pass_through import PassThrough  # late, since httpx is slow to import

        self._endpoint = endpoint
        self._limiter = limiter
        self._stop_signal = stop_signal
        self._pass_through = PassThrough(endpoint, stop_signal.cancel)
        self._retries = retries
        self._has_answered = False
        self._has_taken_history = False  # it has answered a step after the first
        # Sets, since an agent's program may fail several times in one attempt.
        self._unanswered: set[object] = set()
        self._refused: set[object] = set()
        # By attempt: the thinking that the provider no longer takes back.
        self._stale_thinking = defaultdict[tuple[str, int], set[str]](set)

    def reply(self, request: ModelRequest) -> Reply:
        """Ask until there is a reply. Raises Stopped or Halted if there will be none.

        Either has the provider's last failure as its cause.
        """
        while True:
            outages = self._limiter.outages
            try:
                return self._build_retrier(request)(self._send, request)
            except RequestFailed as error:
                failed = error
            if failed.meaning is Meaning.UNPARSABLE_CALL:  # the model's own mistake, and a step
                said = {"finish_reason": UNPARSABLE_CALL, "raw": {"error": failed.detail}}
                return (failed.billed or Reply()).model_copy(update=said)
            if failed.meaning is Meaning.BROKEN_OFF:
                raise Stopped(StopReason.MODEL_ERROR, failed.detail) from failed
            if failed.meaning is Meaning.STALE_THINKING and self._give_up_thinking(request):
                continue
            # Until it has answered once, the address is more likely wrong than the provider down.
            was_outage = (
                failed.meaning in _RETRIED
                and self._has_answered
                and self._limiter.ride_out(outages, lambda: self._check_for_outage(request))
            )
            if not (was_outage and request.has_allowance()):
                raise self._assign_blame(request, failed) from failed

    def _send(self, request: ModelRequest) -> Reply:
        """Send a request once, and charge it if it fails."""
        self._limiter.wait_for_turn()
        self._stop_signal.sleep(0)  # this run may have stopped, while others ask the model on
        forwarded = request.forwarded

        def ask_as_chat() -> Reply:
            stale = self._stale_thinking.get(_attempt_of(request), ())
            if request.history and not stale:
                return self._endpoint.ask(request.history(), request.tools)
            messages = request.messages()
            drop_thinking(messages, stale)
            wishes = forwarded.request.parameters if forwarded else None
            return self._endpoint.ask(messages, request.tools, wishes)

        try:
            reply = self._pass_through.ask(forwarded, ask_as_chat)
        except RequestFailed as failed:
            if failed.meaning is not Meaning.UNPARSABLE_CALL:
                _charge_failure(request, failed)
            raise
        self._has_answered = True
        if request.step and request.step > 1:
            self._has_taken_history = True
        self._limiter.answered()
        return reply

    def _give_up_thinking(self, request: ModelRequest) -> bool:
        """Stop sending the thinking so far, and say whether there was any left to drop.

        Claude binds a thinking signature to everything before it, which a compaction or a fork
        changes. What it thinks from here on is bound to the history without it, and is kept.
        """
        stale = self._stale_thinking[_attempt_of(request)]
        if newly_stale := thinking_digests(request.messages()) - stale:
            stale |= newly_stale
            log.info(
                "%s #%d goes on without its earlier thinking, which the provider no longer takes.",
                *_attempt_of(request),
            )
        return bool(newly_stale)

    def _assign_blame(self, request: ModelRequest, failed: RequestFailed) -> Stopped | Halted:
        """Decide whose fault a request is that has failed for good."""
        meaning, detail = failed.meaning, failed.detail
        if meaning is Meaning.OVERFLOW:
            return self._blame_overflow(request, detail)
        # A server error may pass by the time of a resume. One that is still there then will not.
        may_last = meaning is Meaning.PASSING and not is_busy(failed.error)
        is_refusal = meaning in _REFUSALS or (may_last and request.has_failed_before)
        if (is_refusal and request.is_from_attempt) or meaning is Meaning.FORBIDDEN:
            check_failure = self._check_settings(request)
            if check_failure is None:
                return self._blame_refusal(request, detail)
            if check_failure.meaning in (Meaning.REJECTED, Meaning.FORBIDDEN):
                meaning, detail = Meaning.REJECTED, check_failure.detail
        if may_last:
            request.charge(ExtraRequest(kind="given_up", detail=detail))
        if meaning is Meaning.REJECTED:
            self._halt_as_rejected(detail)
            return Stopped(StopReason.PROVIDER_REJECTED, detail)
        self._unanswered.add(_failing_party(request))
        if not self._has_answered and len(self._unanswered) >= MAX_UNANSWERED:
            self._stop_signal.halt(f"The provider has not answered a single request. {detail:.300}")
        return Stopped(StopReason.MODEL_ERROR, detail)

    def _blame_overflow(self, request: ModelRequest, detail: str) -> Stopped | Halted:
        """Blame the settings, not the model, if they leave next to no room for a conversation."""
        reserved = self._endpoint.max_tokens or 0
        is_first = request.step == 1
        has_system_prompt = request.messages()[0]["role"] == "system"
        settings_fill_first_step = is_first and (reserved > 0 or has_system_prompt)
        if reserved <= request.tokens and not settings_fill_first_step:
            return Stopped(StopReason.CONTEXT_OVERFLOW, detail)
        remedy = "Lower model_parameters.max_tokens, or give the server a larger window."
        check_failure = self._check_settings(request)
        if check_failure and check_failure.meaning is Meaning.OVERFLOW:
            reason = f"Even a two-word request does not fit the window. {remedy} {detail:.300}"
            self._stop_signal.halt(reason)
            return Halted(reason)
        most_reserved = request.tokens if is_first else MAX_RESERVED_RATIO * request.tokens
        if request.tokens and reserved > most_reserved:
            problem = f"max_tokens of {reserved:,} leaves no room for the conversation."
            return Stopped(StopReason.MODEL_ERROR, f"{problem} {remedy} {detail}")
        return Stopped(StopReason.CONTEXT_OVERFLOW, detail)

    def _blame_refusal(self, request: ModelRequest, detail: str) -> Stopped:
        """End an attempt that the provider refuses, and halt the run if it refuses them all."""
        self._refused.add(_failing_party(request))
        if (
            request.is_from_attempt
            and not self._has_taken_history
            and len(self._refused) >= MAX_REFUSED_AT_FIRST
        ):
            self._stop_signal.halt(
                f"The provider refused {len(self._refused)} conversations and has let none past "
                f"its first step, so the settings are probably at fault. {detail:.300}"
            )
        return Stopped(StopReason.CONVERSATION_REFUSED, detail)

    def _halt_as_rejected(self, detail: str) -> None:
        self._limiter.stop_signal.halt(
            f"The provider rejected the key, the credit or the model's name. {detail:.300}"
        )

    def _check_for_outage(self, request: ModelRequest) -> str | None:
        """Give the provider's complaint if it is down for everyone."""
        try:
            self._check(request, [_CHECK], with_settings=False)
        except RequestFailed as failed:
            if failed.meaning in (Meaning.REJECTED, Meaning.FORBIDDEN):
                self._halt_as_rejected(failed.detail)
                return failed.detail
            return failed.detail if failed.meaning in _RETRIED else None
        return None

    def _check_settings(self, request: ModelRequest) -> RequestFailed | None:
        """Send a request with the run's settings and nothing of the task. None if it works."""
        conversation = request.messages()
        messages = [each for each in conversation[:1] if each["role"] == "system"]
        # Some servers take a first request, and no conversation that has a tool call in it.
        if not self._has_taken_history and any(each["role"] == "tool" for each in conversation):
            messages += _make_turn_with_call(request)

        def check() -> None:
            self._limiter.wait_for_turn()
            self._check(request, [*messages, _CHECK], with_settings=True)

        try:
            self._build_retrier(request)(check)
        except RequestFailed as failed:
            return failed
        return None

    def _check(
        self, request: ModelRequest, messages: list[Message], *, with_settings: bool
    ) -> None:
        """Send `messages` only to see that they are answered. Raises RequestFailed."""
        forwarded = request.forwarded
        check = (
            forwarded.as_check(_CHECK["content"], with_settings=with_settings)
            if forwarded
            else None
        )
        try:
            reply = self._pass_through.ask(
                check, lambda: self._endpoint.ask(deepcopy(messages), request.tools)
            )
        except RequestFailed as failed:
            _charge_failure(request, failed)
            if failed.meaning is Meaning.UNPARSABLE_CALL:
                return
            raise
        if reply.usage or reply.cost_usd:
            billed = Reply(usage=reply.usage, cost_usd=reply.cost_usd)
            request.charge(ExtraRequest(kind="check", reply=billed))

    def _build_retrier(self, request: ModelRequest) -> tenacity.Retrying:
        """Build the policy by which one request is sent again."""
        used = 0.0  # retries
        empty = 0  # answers

        def is_exhausted(state: tenacity.RetryCallState) -> bool:
            nonlocal used, empty
            meaning = _last_failure(state).meaning
            if not request.has_allowance():  # the failed requests were paid for
                return True
            if meaning is Meaning.EMPTY:
                empty += 1
                return empty >= MAX_EMPTY_ANSWERS
            # Being told to slow down is routine, and should seldom cost an attempt.
            routine = meaning is Meaning.RATE_LIMITED and self._has_answered
            used += 1 / RATE_LIMITS_PER_RETRY if routine else 1
            return used > self._retries

        def before_sleep(state: tenacity.RetryCallState) -> None:
            failed = _last_failure(state)
            seconds = state.upcoming_sleep
            if failed.meaning is Meaning.RATE_LIMITED:
                self._limiter.hold(seconds)
            prefix = self._limiter.prefix
            log.warning(
                "%sAsking the model again in %.0f s: %.200s", prefix, seconds, failed.detail
            )

        return tenacity.Retrying(
            retry=tenacity.retry_if_exception(lambda e: getattr(e, "meaning", None) in _RETRIED),
            wait=_seconds_to_wait,
            stop=is_exhausted,
            before_sleep=before_sleep,
            sleep=self._stop_signal.sleep,
            reraise=True,
        )


def _attempt_of(request: ModelRequest) -> tuple[str, int]:
    return request.start.task_id, request.start.attempt


def _failing_party(request: ModelRequest) -> object:
    """Identify what a failure is counted against: a program's attempt, or else the request."""
    return _attempt_of(request) if request.forwarded else object()


def _make_turn_with_call(request: ModelRequest) -> list[Message]:
    """Make up a finished turn in which a tool was called, for a check."""
    function = {"name": request.tools[0]["name"] if request.tools else "bash", "arguments": "{}"}
    call = {"id": "check0001", "type": "function", "function": function}
    return [
        dict(_CHECK),
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call["id"], "content": "OK."},
        {"role": "assistant", "content": "OK."},
    ]


def _charge_failure(request: ModelRequest, failed: RequestFailed) -> None:
    """Record a failed request that was billed, or may have been."""
    if failed.billed:
        request.charge(ExtraRequest(kind="failed", detail=failed.detail, reply=failed.billed))
    if failed.may_cost_more or (failed.timed_out and not failed.billed):
        request.charge(ExtraRequest(kind="timed_out", detail=failed.detail))


def _last_failure(state: tenacity.RetryCallState) -> RequestFailed:
    failed = state.outcome.exception() if state.outcome else None
    assert isinstance(failed, RequestFailed)
    return failed


def _seconds_to_wait(state: tenacity.RetryCallState) -> float:
    """Give the wait that the provider asked for, or else the next step of the backoff."""
    asked = retry_after(_last_failure(state).error)
    return min(asked, MAX_WAIT_SECONDS) if asked and asked > 0 else _BACKOFF(state)
