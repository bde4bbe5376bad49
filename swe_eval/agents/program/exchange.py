"""HTTP with a process in the sandbox: reading its requests, and sending each its answer."""

import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import h11
import orjson

from swe_eval.models.protocols.base import AgentRequest, Json, ModelApi
from swe_eval.sandbox.tunnel import TunnelConnection
from swe_eval.trajectory.events import Reply
from swe_eval.util.files import MIB

MAX_REQUEST_BYTES = 64 * MIB
KEEP_ALIVE_SECONDS = 15


class HttpRequest(NamedTuple):
    method: str
    path: str
    headers: dict[str, str]  # by their names in lower case
    body: bytes


class HttpConnection:
    """The server's side of one connection."""

    def __init__(self, connection: TunnelConnection) -> None:
        self.connection = connection
        self._http = h11.Connection(h11.SERVER)

    def requests(self) -> Iterator[HttpRequest]:
        """Give each request, once the one before has been answered in full."""
        with suppress(h11.RemoteProtocolError):
            while request := self._read_request():
                yield request
                if self._http.our_state is not h11.DONE:
                    return
                self._http.start_next_cycle()

    def send_json(self, status: int, body: Json | None) -> None:
        data = b"" if body is None else orjson.dumps(body)
        headers = [("content-type", "application/json"), ("content-length", str(len(data)))]
        self._send(h11.Response(status_code=status, headers=headers), data, ends=True)

    def send_events(self, events: bytes, *, ends: bool = False) -> None:
        """Send part of a stream, which begins with the first."""
        headers = [("content-type", "text/event-stream")]
        head = None if self.is_streaming else h11.Response(status_code=200, headers=headers)
        self._send(head, events, ends)

    @property
    def is_streaming(self) -> bool:
        return self._http.our_state is h11.SEND_BODY

    def _send(self, head: h11.Response | None, data: bytes, ends: bool) -> None:
        parts = [head, h11.Data(data) if data else None, h11.EndOfMessage() if ends else None]
        self.connection.send(b"".join(self._http.send(part) or b"" for part in parts if part))

    def _read_request(self) -> HttpRequest | None:
        head, body = None, bytearray()
        while True:
            event = self._http.next_event()
            if event is h11.NEED_DATA:
                if self._http.they_are_waiting_for_100_continue:  # as curl does
                    go_on = h11.InformationalResponse(status_code=100, headers=[])
                    self.connection.send(self._http.send(go_on) or b"")
                self._http.receive_data(self.connection.receive())
            elif isinstance(event, h11.Request):
                head = event
            elif isinstance(event, h11.Data):
                body += event.data
                if len(body) > MAX_REQUEST_BYTES:
                    problem = f"A request may have {MAX_REQUEST_BYTES // MIB} MiB."
                    self.send_json(413, {"error": {"message": problem}})
                    return None
            elif isinstance(event, h11.EndOfMessage) and head:
                headers = {k.decode(): v.decode("ascii", "ignore") for k, v in head.headers}
                path = head.target.decode().partition("?")[0].rstrip("/")
                return HttpRequest(head.method.decode(), path, headers, bytes(body))
            else:
                return None


class GatewayAnswer:
    """The answer to one request for a model, which may be streamed as the provider sends it."""

    def __init__(self, http: HttpConnection, api: ModelApi, request: AgentRequest) -> None:
        self.is_held_back = False  # until it is whole, so that the gateway can retry any failure
        self._http = http
        self._api = api
        self._request = request
        self._rest: bytes | Json | None = None
        self._sent_at = time.monotonic()
        self._is_over = False
        self._lock = threading.Lock()

    @property
    def is_awaited(self) -> bool:
        return self._http.connection.is_open

    @property
    def is_the_providers_own(self) -> bool:
        """Whether the request was passed on, so that the agent gets the answer as it came."""
        return self._rest is not None

    def forward(self, events: bytes) -> None:
        with self._lock:
            if self._request.is_streamed and not self._is_over:
                self._http.send_events(events)
                self._sent_at = time.monotonic()

    def complete(self, rest: bytes | Json) -> None:
        self._rest = rest

    def keep_alive(self) -> None:
        """Show a waiting agent that its request is not lost, as during an outage."""
        if time.monotonic() - self._sent_at > KEEP_ALIVE_SECONDS:
            self.forward(self._api.keep_alive())

    def finish(self, reply: Reply) -> None:
        """Send what is left of the provider's own answer, or else write one for `reply`."""
        rest, is_streamed = self._rest, self._request.is_streamed
        if not (is_streamed and isinstance(rest, bytes)):
            answer = (
                rest if isinstance(rest, dict) else self._api.write_answer(reply, self._request)
            )
            rest = self._api.write_stream(answer) if is_streamed else answer
        with self._lock:
            self._is_over = True
            if isinstance(rest, bytes):
                self._http.send_events(rest, ends=True)
            else:
                self._http.send_json(200, rest)

    def refuse(self, message: str, *, is_overflow: bool = False) -> None:
        error = self._api.write_error(message, is_overflow=is_overflow)
        with self._lock:
            self._is_over = True
            if self._http.is_streaming:
                self._http.send_events(self._api.write_stream_error(error), ends=True)
            else:
                self._http.send_json(400, error)
