"""The gateway: the only way from an agent's program to its model.

It holds the key, keeps the attempt's limits, and records what the model saw and said. Everything
that reaches it is untrusted, since the agent's shell can call it too.
"""

import logging
import secrets
import threading
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Literal

from swe_eval.agents.program.clock import AttemptClock
from swe_eval.agents.program.exchange import GatewayAnswer, HttpConnection, HttpRequest
from swe_eval.agents.program.recorder import Conversation, Recorder, count_characters
from swe_eval.agents.supervisor import Supervisor
from swe_eval.errors import Cancelled
from swe_eval.models.base import CHARACTERS_PER_TOKEN, UNPARSABLE_CALL, ModelRequest, Stopped
from swe_eval.models.protocols.base import (
    WRONG_SHAPE,
    AgentRequest,
    Forwarded,
    ModelApi,
    parse_object,
    texts_of,
)
from swe_eval.models.protocols.translation import Translator
from swe_eval.models.responses import Meaning
from swe_eval.sandbox.tunnel import TunnelConnection
from swe_eval.trajectory.events import MAIN, ExtraRequest, Reply, StopReason
from swe_eval.util.formatting import join_truncated, truncate_middle
from swe_eval.util.stopping import Halted

log = logging.getLogger(__name__)

MAX_FAILURES = 5  # of one conversation in a row, which the agent has not overcome
MAX_TURNED_AWAY = 100  # requests from the shell that are recorded
_EXCERPT_CHARACTERS = 1000
_POLL_SECONDS = 0.2
# An agent may get past these by itself: by compacting, or by leaving out what was refused.
_REFUSALS = (StopReason.CONTEXT_OVERFLOW, StopReason.CONVERSATION_REFUSED)
_MENDABLE = (Meaning.FINAL, Meaning.MALFORMED_REQUEST, Meaning.STALE_THINKING, Meaning.BROKEN_OFF)
# Why an attempt ended, if the agent exits after a reply that finished in one of these ways.
_CUT_SHORT = {
    "content_filter": (StopReason.CONVERSATION_REFUSED, "The provider refused to go on."),
    "length": (StopReason.FORMAT_ERRORS, "The last reply was cut off at the limit on its tokens."),
}


@dataclass(eq=False)
class _Exchange:
    """One request for the model, from its arrival until it has been answered."""

    request: AgentRequest
    answer: GatewayAnswer
    kind: Literal["step", "summary", "side", "outside"]
    conversation: Conversation | None  # of a step or a summary

    @property
    def characters(self) -> int:
        return count_characters(self.request)


class Gateway:
    """Serves the requests of one attempt, from any number of threads."""

    def __init__(self, api: ModelApi, supervisor: Supervisor, model_name: str) -> None:
        self.key = f"swe-eval-{secrets.token_hex(16)}"  # which is worth nothing anywhere else
        self.clock = AttemptClock()
        self.ending: BaseException | None = None  # why the program has to be stopped
        self.failure: Stopped | None = None  # of its latest request, and the cause if it now ends
        self.was_asked_for_summary = False
        self._api = api
        self._supervisor = supervisor
        self._lock = supervisor.lock
        self._recorder = Recorder(supervisor)
        self._translator = Translator(model_name)
        self._program: int | None = None  # the id of its process
        self._under_way: set[_Exchange] = set()
        self._idle = threading.Condition(self._lock)
        self._counts = Counter[str]()  # of the requests that are no step, by kind
        self._is_closed = False

    def serve(self, connection: TunnelConnection) -> None:
        """Answer the requests of one connection."""
        http = HttpConnection(connection)
        try:
            for request in http.requests():
                self._route(request, http)
        except Exception as error:  # a bug of ours, or a full disk
            self.end(error)

    def end(self, cause: BaseException) -> None:
        """Answer no more requests. The first cause counts, and none once the program has exited."""
        with self._lock:
            if not self._is_closed:
                self.ending = self.ending or cause

    def has_open_calls(self) -> bool:
        """Tell whether the program has been given calls whose results it has not yet sent."""
        with self._lock:
            return self._recorder.has_open_calls()

    def keep_alive(self) -> None:
        for exchange in list(self._under_way):
            exchange.answer.keep_alive()

    def close(self, *, ran_out_of_time: bool, is_cancelled: Callable[[], bool]) -> None:
        """Finish the record. Requests under way are paid for, so it waits to learn their cost."""
        with self._lock:
            self._is_closed = True
            while self._under_way and not is_cancelled():
                self._idle.wait(_POLL_SECONDS)
            for exchange in list(self._under_way):
                self._abandon(exchange)
            self._recorder.close("timed_out" if ran_out_of_time else "ran")

    def _route(self, http_request: HttpRequest, http: HttpConnection) -> None:
        method, path, headers, body = http_request
        sender, api = http.connection.sender, self._api
        if method != "POST":  # such as a look at the list of models, which agents do without
            http.send_json(404, None if method == "HEAD" else api.write_error("No such page."))
            return
        # Where the sandbox shares the host's network, other users' processes can connect too.
        if not sender and not any(self.key in value for value in headers.values()):
            http.send_json(401, api.write_error("Send $GATEWAY_KEY as the key."))
            return
        with self._lock:
            if self._program is None and path.endswith(api.path):
                self._program = sender  # no command of the model's can have run before this
            is_outside = self._program not in (None, sender)
        if path.endswith("/count_tokens"):
            http.send_json(200, {"input_tokens": len(body) // CHARACTERS_PER_TOKEN})
        elif not path.endswith(api.path):
            problem = f"POST {path:.200} is not in the scaffold's protocol, which has {api.path}."
            # Once it has taken a step, this is something that it does without, such as telemetry.
            self._turn_away(http, 404, problem, is_outside, matters=self._supervisor.step == 0)
        else:
            try:
                request = api.read_request(parse_object(body), headers)
                if not request.messages:
                    raise ValueError("it has no messages")
            except WRONG_SHAPE as error:
                problem = f"POST {path:.200} cannot be read: {error!r:.200}."
                self._turn_away(http, 400, problem, is_outside, matters=True)
            else:
                if exchange := self._admit(request, GatewayAnswer(http, api, request), is_outside):
                    self._answer(exchange)

    def _turn_away(
        self, http: HttpConnection, status: int, problem: str, is_outside: bool, *, matters: bool
    ) -> None:
        with self._lock:
            if is_outside and self._counts["turned away"] < MAX_TURNED_AWAY and not self._is_closed:
                self._counts["turned away"] += 1
                self._record_extra(ExtraRequest(kind="outside", detail=f"Not sent on. {problem}"))
            elif matters and not is_outside:
                self.failure = Stopped(StopReason.AGENT_ERROR, f"The agent's {problem}")
        http.send_json(status, self._api.write_error(problem))

    def _admit(
        self, request: AgentRequest, answer: GatewayAnswer, is_outside: bool
    ) -> _Exchange | None:
        """Record what is new in a request, and let it through unless a limit has been reached."""
        with self._lock:
            if self.ending or self._is_closed:
                return None
            # An agent that is a shell script starts a new process for each request.
            if is_outside and not request.removed and self._recorder.goes_on_with_main(request):
                is_outside = False
            conversation = None if is_outside else self._recorder.take_in(request)
            exchange = _Exchange(request, answer, "outside" if is_outside else "side", conversation)
            if conversation:
                exchange.kind = "summary" if request.purpose == "summary" else "step"
                self.was_asked_for_summary |= exchange.kind == "summary"
                answer.is_held_back = conversation.has_lost_a_stream
            try:
                self._require_allowance(exchange)
            except Stopped as stopped:
                if is_outside:
                    self._record_aside(exchange, None)
                if exchange.kind != "side":
                    self.end(stopped)
                    return None
                refusal = str(stopped)
            else:
                self._counts["outside"] += is_outside
                self._under_way.add(exchange)
                self.clock.begin_request()
                for name in () if is_outside else request.removed:
                    _warn_of_removal(name)
                return exchange
        answer.refuse(refusal)
        return None

    def _require_allowance(self, exchange: _Exchange) -> None:
        supervisor = self._supervisor
        supervisor.require_money()
        # Requests from the shell use up steps, or an agent could go on working through them.
        supervisor.require_steps(self._counts["outside"] + self._count_steps_under_way())
        if self._counts[exchange.kind] >= supervisor.limits.steps:
            problem = f"Made as many {exchange.kind} requests as it may take steps."
            raise Stopped(StopReason.STEP_LIMIT, problem)

    def _count_steps_under_way(self) -> int:
        return sum(exchange.kind == "step" for exchange in self._under_way)

    def _answer(self, exchange: _Exchange) -> None:
        """Ask the model, and record what comes of it before the agent has all of that."""
        outcome: Reply | BaseException
        try:
            outcome = self._ask(exchange)
        except (Exception, Cancelled) as error:
            outcome = error
        with self._lock:
            if isinstance(outcome, Cancelled) or exchange not in self._under_way:
                self._abandon(exchange)
                return
            self._leave(exchange, outcome.seconds if isinstance(outcome, Reply) else 0)
            is_wanted = self._is_wanted(exchange)
            if isinstance(outcome, Reply):
                self._record_reply(exchange, outcome, is_wanted)
            else:
                self._record_failure(exchange, outcome, is_wanted)
        # An answer that is left unfinished closes its connection, and the agent asks again.
        if isinstance(outcome, Reply) and is_wanted:
            exchange.answer.finish(outcome)
        elif not self.ending and _meaning_of(outcome) is not Meaning.BROKEN_OFF:
            is_overflow = getattr(outcome, "reason", None) is StopReason.CONTEXT_OVERFLOW
            exchange.answer.refuse(str(outcome), is_overflow=is_overflow)

    def _is_wanted(self, exchange: _Exchange) -> bool:
        return exchange.answer.is_awaited and not (self.ending or self._is_closed)

    def _leave(self, exchange: _Exchange, answering_seconds: float) -> None:
        self._under_way.remove(exchange)
        self.clock.end_request(answering_seconds)
        self._idle.notify_all()

    def _abandon(self, exchange: _Exchange) -> None:
        if exchange in self._under_way:
            self._leave(exchange, 0)
            self._record_extra(ExtraRequest(kind="timed_out", detail="The run was stopped."))

    def _ask(self, exchange: _Exchange) -> Reply:
        """Get the model's reply, in the agent's terms. Raises Stopped, Halted or Cancelled."""
        supervisor, request, conversation = (
            self._supervisor,
            exchange.request,
            exchange.conversation,
        )
        with self._lock:
            step = supervisor.step + self._count_steps_under_way()
        question = ModelRequest(
            supervisor.state.start,
            step if exchange.kind == "step" else None,
            lambda: self._translator.to_chat(request),
            list(request.tools.values()),
            conversation.estimate_tokens(request) if conversation else 0,
            is_from_attempt=conversation is not None,
            has_allowance=lambda: self._is_wanted(exchange),
            forwarded=Forwarded(self._api, request, exchange.answer),
        )
        for _ in range(supervisor.limits.format_errors):
            reply = supervisor.consult(question)
            if exchange.answer.is_the_providers_own:
                return reply
            if not (problem := _find_problem(reply, exchange)):
                with self._lock:
                    return self._translator.to_agent(reply, request)
            self._record_extra(ExtraRequest(kind="failed", detail=problem, reply=reply))
            supervisor.require_money()
        raise Stopped(StopReason.FORMAT_ERRORS, f"{problem} That happened several times in a row.")

    def _record_reply(self, exchange: _Exchange, reply: Reply, is_wanted: bool) -> None:
        conversation = exchange.conversation
        if exchange.kind in ("side", "summary"):
            self._counts[exchange.kind] += 1
        if not conversation:
            self._record_aside(exchange, reply)
        elif not is_wanted:
            detail = "The reply came when the agent no longer waited for it."
            self._record_extra(ExtraRequest(kind="failed", detail=detail, reply=reply))
        elif exchange.kind == "summary":
            self._recorder.add_summary(conversation, exchange.request, reply)
        else:
            self._recorder.add_step(conversation, exchange.request, reply)
            conversation.failures = conversation.refused_characters = 0
            conversation.has_lost_a_stream = False
            if conversation.id == MAIN:
                cut_short = None if reply.calls else _CUT_SHORT.get(reply.finish_reason or "")
                self.failure = Stopped(*cut_short) if cut_short else None

    def _record_failure(self, exchange: _Exchange, error: BaseException, is_wanted: bool) -> None:
        """Note a failure that the agent may get past, or else end the attempt with it."""
        conversation = exchange.conversation
        if exchange.kind == "outside":
            self._record_aside(exchange, None)
        if not isinstance(error, Stopped):
            # If the run has halted, the agent meets that at its next step, and may need none.
            if conversation or not isinstance(error, Halted):
                self.end(error)
            return
        if not (conversation and is_wanted):
            return
        is_overflow = error.reason is StopReason.CONTEXT_OVERFLOW
        if is_overflow and self._supervisor.step == 0:
            problem = "The agent's first request does not fit the window. Use a larger one."
            self.end(Stopped(StopReason.MODEL_ERROR, f"{problem} {error}"))
        # Codex answers an overflow by dropping its oldest history, a little at a time.
        if not (is_overflow and exchange.characters < conversation.refused_characters):
            conversation.failures += 1
        conversation.refused_characters = exchange.characters
        conversation.has_lost_a_stream |= _meaning_of(error) is Meaning.BROKEN_OFF
        may_recover = error.reason in _REFUSALS or _meaning_of(error) in _MENDABLE
        if not may_recover or conversation.failures >= MAX_FAILURES:
            self.end(error)
        elif conversation.id == MAIN:
            self.failure = error

    def _record_aside(self, exchange: _Exchange, reply: Reply | None) -> None:
        """Record a request that is in no conversation."""
        request = exchange.request
        asked = truncate_middle("\n".join(texts_of(request.messages[-1])), _EXCERPT_CHARACTERS)
        detail = f"It asked: {asked}"
        if request.removed:
            detail = f"Removed from it: {join_truncated(request.removed):.300}. {detail}"
        kind = "outside" if exchange.kind == "outside" else "side"
        self._record_extra(ExtraRequest(kind=kind, detail=detail, reply=reply))

    def _record_extra(self, extra: ExtraRequest) -> None:
        with self._lock:
            self._supervisor.record(extra.model_copy(update={"step": self._supervisor.step}))


def _find_problem(reply: Reply, exchange: _Exchange) -> str | None:
    """Say why a translated reply is of no use. An agent would take it for the model's last word."""
    if reply.finish_reason == UNPARSABLE_CALL:
        return "The provider could not parse the model's tool call."
    if reply.finish_reason == "length" and not (reply.text or reply.calls):
        return "The model used up its tokens before it said anything."
    if exchange.kind == "summary" and not reply.text.strip():
        return "The model was asked for a summary, and wrote none."
    return None


def _meaning_of(outcome: object) -> Meaning | None:
    """Give the meaning of the provider's failure that caused an error, if one did."""
    return getattr(getattr(outcome, "__cause__", None), "meaning", None)


@cache
def _warn_of_removal(name: str) -> None:
    log.warning("The gateway removes %.200s from the agent's requests.", name)
