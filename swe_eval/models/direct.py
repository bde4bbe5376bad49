"""Sending a plain request without litellm, and handing it any outcome that is not plain."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from typing import Any

import httpx
import orjson

from swe_eval.models.connections import Connections, release
from swe_eval.models.history import History
from swe_eval.models.litellm_setup import load_litellm
from swe_eval.models.plain_chat import PlainRoute
from swe_eval.trajectory.events import Message

Outcome = httpx.Response | Exception


class DirectClient:
    """Posts requests to one model."""

    def __init__(self, route: PlainRoute, provider: str, seconds: float) -> None:
        self._route = route
        self._url = httpx.URL(route.url)
        self._provider = provider
        keeps_cookies = provider == "openai"  # litellm's client for the others refuses them
        self._connections = Connections(seconds, as_litellm=True, keeps_cookies=keeps_cookies)

    def write_body(
        self, messages: list[Message] | History, tools: list[dict[str, Any]]
    ) -> bytes | None:
        """Write a request. None if its messages or tools are not plain."""
        with suppress(orjson.JSONEncodeError):  # as for a lone surrogate
            if not isinstance(messages, History):
                messages = History([tool.get("name") for tool in tools], messages)
            if messages.is_plain:
                return self._route.write_body(messages.json, tools)
        return None

    def post(self, body: bytes) -> Outcome:
        """Send a request, and give its response or what went wrong."""
        try:
            with self._connections.client() as client:
                response = client.post(self._url, content=body, headers=self._route.headers)
        except Exception as error:
            return error
        release(response)
        return response

    @contextmanager
    def replaying(self, outcome: Outcome) -> Iterator[Any]:
        """Give a client for litellm, whose first request is not sent and meets with `outcome`.

        So an error is worded, and an odd answer is read, just as if litellm had asked. Where it
        then mends the request and asks again, that one is sent.
        """
        unused = [outcome]

        def answer(request: httpx.Request) -> httpx.Response:
            if not unused:
                with self._connections.client() as client:
                    return client.send(request)
            if isinstance(first := unused.pop(), Exception):
                raise first
            return first

        with httpx.Client(transport=httpx.MockTransport(answer)) as client:
            litellm = load_litellm()
            if self._provider == "openai":
                key = self._route.headers["authorization"].removeprefix("Bearer ")
                address = self._route.url.removesuffix("/chat/completions")
                sdk = import_module("openai")  # which comes with litellm
                yield sdk.OpenAI(api_key=key, base_url=address, http_client=client)
            else:
                yield litellm.llms.custom_httpx.http_handler.HTTPHandler(client=client)
