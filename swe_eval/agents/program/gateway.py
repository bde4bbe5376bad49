"""The gateway: the only way from an agent's program to its model.

It holds the key, keeps the attempt's limits, and records what the model saw and said. Everything
that reaches it is untrusted, since the agent's shell can call it too.
"""

import logging
import secrets
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from swe_eval.agents.program.clock import AttemptClock
from swe_eval.agents.program.exchange import Answer, HttpConnection, HttpRequest
from swe_eval.agents.program.recorder import Conversation, Recorder, count_characters
from swe_eval.agents.supervisor import Supervisor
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

log = logging.getLogger(__name__)

MAX_FAILURES = 5  # of one conversation in a row, which the agent has not overcome
MAX_TURNED_AWAY = 100  # requests that are recorded
_EXCERPT_CHARACTERS = 1000
# An agent may get past these by itself: by compacting, or by leaving out what was refused.
_REFUSALS = (StopReason.CONTEXT_OVERFLOW, StopReason.CONVERSATION_REFUSED)
_MENDABLE = (Meaning.MALFORMED_REQUEST, Meaning.STALE_THINKING)


class Gateway:
    """Serves the requests of one attempt, from any number of threads."""

    def __init__(self, api: ModelApi, supervisor: Supervisor) -> None:
        self.key = f"swe-eval-{secrets.token_hex(16)}"  # which is worth nothing anywhere else
        self.clock = AttemptClock()
        self.ending: Exception | None = None  # why the program has to be stopped
        self.failure: Stopped | None = None  # of its latest request, and the cause if it now ends
        self._api = api
        self._supervisor = supervisor
        self._lock = supervisor.lock
        self._recorder = Recorder(supervisor)
        self._translator = Translator()
        self._program: int | None = None  # the id of its process
        self._under_way: dict[Answer, bool] = {}  # each with whether it counts as a step
        self._idle = threading.Condition(self._lock)
        self._outside_requests = self._turned_away = 0
        self._failures = Counter[str]()  # in a row, by conversation
        self._is_closed = False

    def serve(self, connection: TunnelConnection) -> None:
        """Answer the requests of one connection."""
        http = HttpConnection(connection)
        try:
            for request in http.requests():
                self._route(request, http)
        except Exception as error:  # the run stops, or it is a bug of ours
            self.end(error)

    def end(self, cause: Exception) -> None:
        """Answer no more requests. The first cause is the one that counts."""
        with self._lock:
            self.ending = self.ending or cause

    def has_open_calls(self) -> bool:
        """Tell whether the program has been given calls whose results it has not yet sent."""
        with self._lock:
            return self._recorder.has_open_calls()

    def keep_alive(self) -> None:
        for answer in list(self._under_way):
            answer.keep_alive()

    def close(self, *, waits: bool, ran_out_of_time: bool) -> None:
        """Finish the record. Requests under way are paid for, so it `waits` to learn their cost."""
        with self._lock:
            self._is_closed = True
            while waits and self._under_way:
                self._idle.wait()
            for _ in self._under_way:
                self._record_extra(ExtraRequest(kind="timed_out", detail="The run was stopped."))
            self._under_way.clear()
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
            # No command of the model's can have run before the first request.
            self._program = sender if self._program is None else self._program
        is_outside = sender != self._program
        if path.endswith("/count_tokens"):
            http.send_json(200, {"input_tokens": len(body) // CHARACTERS_PER_TOKEN})
        elif not path.endswith(api.path):
            problem = f"POST {path:.200} is not in the scaffold's protocol, which has {api.path}."
            self._turn_away(http, 404, problem, is_outside)
        else:
            try:
                request = api.read_request(parse_object(body), headers)
                if not request.messages:
                    raise ValueError("it has no messages")
            except WRONG_SHAPE as error:
                problem = f"POST {path:.200} cannot be read: {error!r:.200}."
                self._turn_away(http, 400, problem, is_outside)
            else:
                self._answer(request, Answer(http, api, request), is_outside)

    def _turn_away(self, http: HttpConnection, status: int, problem: str, is_outside: bool) -> None:
        with self._lock:
            self._turned_away += 1
            if not is_outside:
                self.failure = Stopped(StopReason.AGENT_ERROR, f"The agent's {problem}")
            elif self._turned_away <= MAX_TURNED_AWAY and not self._is_closed:
                self._record_extra(ExtraRequest(kind="outside", detail=f"Not sent on. {problem}"))
        http.send_json(status, self._api.write_error(problem))

    def _answer(self, request: AgentRequest, answer: Answer, is_outside: bool) -> None:
        with self._lock:
            if self.ending or self._is_closed:
                answer.break_off()
                return
            conversation = None if is_outside else self._recorder.take_in(request)
            is_step = conversation is not None and request.purpose != "summary"
            # Requests from the shell use up steps, or an agent could go on working through them.
            taken = self._outside_requests + sum(self._under_way.values())
            try:
                self._supervisor.require_money()
                self._supervisor.require_steps(taken)
            except Stopped as stopped:
                if is_outside:
                    self._record_extra(_describe_aside(request, is_outside, None))
                self.end(stopped)
                answer.break_off()
                return
            step = self._supervisor.step + sum(self._under_way.values()) + 1 if is_step else None
            self._outside_requests += is_outside
            self._under_way[answer] = is_step
            self.clock.begin_request()
        if request.removed and not is_outside and self._supervisor.step == 0:
            log.warning("Removed from the agent's request: %s.", join_truncated(request.removed))

        with self._waiting_for(answer) as waited:
            try:
                reply = self._ask(request, answer, conversation, step)
            except Stopped as stopped:
                self._handle_failure(stopped, request, answer, conversation, is_outside)
                return
            waited.append(reply.seconds)
            is_delivered = self._record(reply, request, answer, conversation, is_outside)
        if is_delivered:
            answer.finish(reply)
        else:
            answer.break_off()

    @contextmanager
    def _waiting_for(self, answer: Answer) -> Iterator[list[float]]:
        answered_seconds: list[float] = []
        try:
            yield answered_seconds
        except Exception as error:
            self.end(error)  # before `close` can return
            raise
        finally:
            with self._lock:
                self._under_way.pop(answer, None)
                self.clock.end_request(sum(answered_seconds))
                self._idle.notify_all()

    def _ask(
        self,
        request: AgentRequest,
        answer: Answer,
        conversation: Conversation | None,
        step: int | None,
    ) -> Reply:
        """Get the model's reply, in the agent's terms. Raises Stopped or Halted."""
        supervisor = self._supervisor
        question = ModelRequest(
            supervisor.state.start,
            step,
            lambda: self._translator.to_chat(request),
            list(request.tools.values()),
            count_characters(request) // CHARACTERS_PER_TOKEN,
            is_from_attempt=conversation is not None,
            has_allowance=lambda: not (self.ending or self._is_closed) and answer.is_awaited,
            forwarded=Forwarded(self._api, request, answer),
        )
        if conversation:
            question = replace(question, tokens=conversation.estimate_tokens(request))
        for _ in range(supervisor.limits.format_errors):
            reply = supervisor.consult(question)
            if reply.finish_reason != UNPARSABLE_CALL:
                with self._lock:
                    return self._translator.to_agent(reply, request)
            # An agent would take an empty reply for the model's last word.
            detail = "The provider could not parse the model's tool call."
            self._record_extra(ExtraRequest(kind="failed", detail=detail, reply=reply))
            supervisor.require_money()
        raise Stopped(StopReason.FORMAT_ERRORS, f"{detail} It did so several times in a row.")

    def _record(
        self,
        reply: Reply,
        request: AgentRequest,
        answer: Answer,
        conversation: Conversation | None,
        is_outside: bool,
    ) -> bool:
        """Record a reply before the agent has all of it, and say whether it is to get it."""
        with self._lock:
            if answer not in self._under_way:  # the run was stopped, and did not wait
                return False
            is_wanted = answer.is_awaited and not (self.ending or self._is_closed)
            if not conversation:
                self._record_extra(_describe_aside(request, is_outside, reply))
            elif not is_wanted:
                detail = "The reply came when the agent no longer waited for it."
                self._record_extra(ExtraRequest(kind="failed", detail=detail, reply=reply))
            elif request.purpose == "summary":
                self._recorder.add_summary(conversation, request, reply)
            else:
                self._recorder.add_step(conversation, request, reply)
                self._under_way[answer] = False  # it is now among the steps
                del self._failures[conversation.id]
                if conversation.id == MAIN:
                    self.failure = None
            return is_wanted

    def _handle_failure(
        self,
        stopped: Stopped,
        request: AgentRequest,
        answer: Answer,
        conversation: Conversation | None,
        is_outside: bool,
    ) -> None:
        """Tell the agent of a failure that it may get past, or else end the attempt with it."""
        meaning = getattr(stopped.__cause__, "meaning", None)
        was_cut_off = meaning is Meaning.BROKEN_OFF
        is_overflow = stopped.reason is StopReason.CONTEXT_OVERFLOW
        with self._lock:
            if is_outside:
                self._record_extra(_describe_aside(request, is_outside, None))
            elif is_overflow and self._supervisor.step == 0:
                problem = "The agent's first request does not fit the window. Use a larger one."
                self.end(Stopped(StopReason.MODEL_ERROR, f"{problem} {stopped}"))
            elif conversation and answer.is_awaited and not self._is_closed:
                self._failures[conversation.id] += 1
                may_recover = was_cut_off or stopped.reason in _REFUSALS or meaning in _MENDABLE
                if not may_recover or self._failures[conversation.id] >= MAX_FAILURES:
                    self.end(stopped)
                elif conversation.id == MAIN:
                    self.failure = stopped
        if was_cut_off or self.ending:
            answer.break_off()
        else:
            answer.refuse(str(stopped), is_overflow=is_overflow)

    def _record_extra(self, extra: ExtraRequest) -> None:
        with self._lock:
            self._supervisor.record(extra.model_copy(update={"step": self._supervisor.step}))


def _describe_aside(request: AgentRequest, is_outside: bool, reply: Reply | None) -> ExtraRequest:
    """Make the record of a request that is in no conversation."""
    asked = truncate_middle("\n".join(texts_of(request.messages[-1])), _EXCERPT_CHARACTERS)
    removed = (
        f"Removed from it: {join_truncated(request.removed):.300}. " if request.removed else ""
    )
    kind = "outside" if is_outside else "side"
    return ExtraRequest(kind=kind, detail=f"{removed}It asked: {asked}", reply=reply)
