"""Sending an agent's request on in the agent's own API, to a provider that has that API.

Nothing is translated, so the agent keeps all that it was built for: its thinking, its cache marks
and its free-form tools. The answer is streamed back as it arrives.
"""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import httpx
import orjson

from swe_eval.errors import Cancelled
from swe_eval.models.base import CHARACTERS_PER_TOKEN
from swe_eval.models.connections import Connections, release
from swe_eval.models.endpoint import MAX_ERROR_CHARACTERS, Endpoint, RequestFailed
from swe_eval.models.protocols.anthropic import AnthropicMessages
from swe_eval.models.protocols.base import (
    WRONG_SHAPE,
    AgentRequest,
    Forwarded,
    Json,
    PassedApi,
    Recipient,
    parse_object,
    read_server_events,
    server_event,
)
from swe_eval.models.protocols.openai_responses import OpenAIResponses
from swe_eval.models.responses import Meaning, meaning_of
from swe_eval.trajectory.events import Reply
from swe_eval.util.files import MIB
from swe_eval.util.redaction import api_key_redactor, redact_api_keys

MAX_ANSWER_BYTES = 256 * MIB
_NO_SUCH_PATH = (404, 405)
# For an error in mid-stream, which has no status.
_STATUSES = {
    "overloaded_error": 529,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
    "invalid_request_error": 400,
    "invalid_prompt": 400,
    "context_length_exceeded": 400,
}


class ProviderError(Exception):
    """The provider's refusal, with the attributes that litellm's errors have."""

    def __init__(self, message: str, status: int, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(f"The provider answered with status {status}: {message}")
        self.status_code = status
        self.litellm_response_headers = headers


class PassThrough:
    """Sends agents' requests to one endpoint: as they are if it has their API, else translated."""

    def __init__(self, endpoint: Endpoint, cancel: threading.Event) -> None:
        self._endpoint = endpoint
        self._seconds = endpoint.seconds
        self._cancel = cancel
        self._connections = Connections(endpoint.seconds)
        self._passes: dict[str, bool] = {}  # by the API's path, once the provider has answered

    def ask(self, forwarded: Forwarded | None, translate: Callable[[], Reply]) -> Reply:
        """Send a request once, by the route that this provider has. Raises RequestFailed.

        `translate` sends it as chat messages, the only route if nothing is `forwarded`.
        """
        if not forwarded:
            return translate()
        api, endpoint = forwarded.api, self._endpoint
        if isinstance(api, AnthropicMessages) and endpoint.provider == "anthropic":
            return self._send(api, forwarded)
        if not (isinstance(api, OpenAIResponses) and endpoint.provider == "openai"):
            return translate()

        def ask_by(passes: bool) -> Reply:
            reply = self._send(api, forwarded) if passes else translate()
            self._passes[api.path] = passes
            return reply

        if api.path in self._passes:
            return ask_by(self._passes[api.path])
        # A server that imitates OpenAI may have either API. With both, chat is the more complete.
        likely = endpoint.is_openais_own()
        try:
            return ask_by(likely)
        except RequestFailed as failed:
            if getattr(failed.error, "status_code", None) not in _NO_SUCH_PATH:
                raise
            return ask_by(not likely)

    def _send(self, api: PassedApi, forwarded: Forwarded) -> Reply:
        began = time.monotonic()
        stream = _Stream(api, forwarded.recipient)
        try:
            with self._post(api, forwarded.request) as response:
                if "text/event-stream" in response.headers.get("content-type", ""):
                    answer = stream.read(self._chunks(response, stream))
                else:
                    whole = b"".join(self._chunks(response, stream)).decode(errors="replace")
                    answer = stream.take_whole(parse_object(redact_api_keys(whole)))
            reply = api.read_answer(answer)
        except (httpx.HTTPError, TimeoutError, ProviderError, *WRONG_SHAPE) as error:
            raise self._to_failure(error, stream) from None
        billed = self._endpoint.listing.bill(answer)
        seconds = time.monotonic() - began
        paid = {"usage": billed.usage, "cost_usd": billed.cost_usd, "seconds": seconds}
        return reply.model_copy(update=paid)

    @contextmanager
    def _post(self, api: PassedApi, request: AgentRequest) -> Iterator[httpx.Response]:
        endpoint = self._endpoint
        body = api.with_settings(request.body, endpoint.bare_name, endpoint.parameters)
        body |= endpoint.parameters.get("extra_body") or {}
        url, login = endpoint.address_of_own_api()
        headers = httpx.Headers({"content-type": "application/json"})
        if isinstance(api, AnthropicMessages):
            headers["anthropic-version"] = "2023-06-01"
        headers.update(request.headers)
        for name, value in login.items():
            both = name.lower() == "anthropic-beta" and name in headers
            headers[name] = f"{headers[name]},{value}" if both else value
        with (
            self._connections.client() as client,
            client.stream("POST", url, content=orjson.dumps(body), headers=headers) as answer,
        ):
            if not answer.is_success:
                said = next(answer.iter_text(MAX_ERROR_CHARACTERS), "")
                raise ProviderError(said, answer.status_code, answer.headers)
            yield answer
        release(answer)

    def _chunks(self, response: httpx.Response, stream: "_Stream") -> Iterator[bytes]:
        """Read the body. HTTP's timeout would restart with every byte, even a ping's."""
        size = 0
        for chunk in response.iter_bytes():
            if self._cancel.is_set():
                raise Cancelled
            if time.monotonic() - stream.advanced_at > self._seconds:
                raise TimeoutError(f"The reply has not advanced in {self._seconds:g} s.")
            if (size := size + len(chunk)) > MAX_ANSWER_BYTES:
                raise ValueError("it is too long")
            yield chunk

    def _to_failure(self, error: Exception, stream: "_Stream") -> RequestFailed:
        if isinstance(error, httpx.TimeoutException):
            error = TimeoutError(f"No reply within {self._seconds:g} s.")
        if isinstance(error, ProviderError | TimeoutError):
            meaning, detail = meaning_of(error), self._endpoint.describe(error)
        elif isinstance(error, httpx.ConnectError):
            meaning, detail = Meaning.PASSING, self._endpoint.describe(f"Connection error: {error}")
        else:
            meaning = Meaning.PASSING
            detail = self._endpoint.describe(
                f"The provider's answer was cut off or garbled: {error}"
            )
        billed = Reply()
        with suppress(*WRONG_SHAPE):
            billed = self._endpoint.listing.bill(stream.estimate_usage())
        if stream.has_begun:  # only the agent can now ask again
            meaning = Meaning.BROKEN_OFF
        failed = RequestFailed(error, detail, meaning, billed if billed.usage else None)
        failed.may_cost_more = stream.has_content
        return failed


class _Stream:
    """One answer on its way to the agent.

    Events are held back until the reply's content begins, so that an early failure can be retried.
    """

    def __init__(self, api: PassedApi, recipient: Recipient | None) -> None:
        self.has_content = False
        self.has_begun = False  # the agent has part of it
        self.advanced_at = time.monotonic()
        self._api = api
        self._recipient = recipient
        self._events: list[Json] = []
        self._whole: Json | None = None

    def so_far(self) -> Json:
        return self._whole or self._api.collect(self._events)

    def estimate_usage(self) -> Json:
        """Give the usage of an answer that failed. Its output is counted only at its end."""
        answer = self.so_far()
        usage = answer.get("usage") or {}
        if usage and self.has_content and answer.get("content"):
            received = len(orjson.dumps(answer["content"])) // CHARACTERS_PER_TOKEN
            usage = usage | {"output_tokens": max(usage.get("output_tokens", 0), received)}
        return {"usage": usage}

    def take_whole(self, answer: Json) -> Json:
        """Take an answer that was not streamed."""
        self._whole = answer
        _raise_any_error(answer)
        self._api.read_answer(answer)  # which raises if it is none
        if self._recipient:
            self._recipient.complete(answer)
        return answer

    def read(self, chunks: Iterator[bytes]) -> Json:
        """Pass the events on as they come, and give the whole answer."""
        unsent, redact = bytearray(), api_key_redactor()
        for data in read_server_events(chunks):
            if not data:  # the end of a chunk
                if (
                    self.has_content
                    and unsent
                    and self._recipient
                    and not self._recipient.is_held_back
                ):
                    self.has_begun = True
                    self._recipient.forward(bytes(unsent))
                    unsent.clear()
                continue
            event = parse_object(redact(data.decode(errors="replace")))
            self._events.append(event)
            _raise_any_error(event)
            unsent += server_event(event)
            self.has_content = self.has_content or self._api.is_content(event)
            if event.get("type") not in ("ping", "keepalive"):
                self.advanced_at = time.monotonic()
            if self._api.is_last(event):
                answer = self.so_far()
                self._api.read_answer(answer)  # which raises if it is none
                if self._recipient:
                    self._recipient.complete(bytes(unsent))
                with suppress(httpx.HTTPError, TimeoutError):
                    deque(chunks, maxlen=0)  # to its end, or the connection could not be reused
                return answer
        raise ValueError("the stream ended before the reply did")


def _raise_any_error(event: Json) -> None:
    error: Any = event.get("error") or (event.get("response") or {}).get("error")
    if not error and event.get("type") in ("error", "response.failed"):
        error = event
    if error:
        kinds = (error.get("code"), error.get("type")) if isinstance(error, dict) else ()
        status = next((_STATUSES[kind] for kind in map(str, kinds) if kind in _STATUSES), 500)
        raise ProviderError(orjson.dumps(error).decode(), status)
