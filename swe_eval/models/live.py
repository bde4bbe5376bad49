"""A live model, called through litellm with the only retry layer on the way."""

import json
import logging
import os
import re
import threading
import time
import warnings
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, wait
from contextlib import suppress
from functools import cache
from typing import Any

import tenacity

from swe_eval.errors import Cancelled, InputError
from swe_eval.models.messages import to_messages, to_reply, to_usage
from swe_eval.models.model import NO_CHOICES, UNPARSABLE_CALL, ModelStopped
from swe_eval.models.price import Price
from swe_eval.models.provider_errors import Meaning, meaning_of, retry_after
from swe_eval.redaction import redact, redact_api_keys
from swe_eval.trajectory.events import Event, Reply, Start, StopReason, Usage

log = logging.getLogger(__name__)

MAX_WAIT_SECONDS = 900
_BACKOFF = tenacity.wait_exponential(max=60) + tenacity.wait_random(0, 1)
_STOP_REASONS = {
    Meaning.OVERFLOW: StopReason.CONTEXT_OVERFLOW,
    Meaning.REJECTED: StopReason.PROVIDER_REJECTED,
}


@cache
def _litellm() -> Any:
    """The import takes seconds and, left to itself, fetches files and reads a .env file."""
    os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")
    os.environ.setdefault("LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS", "True")
    os.environ.setdefault("LITELLM_MODE", "PRODUCTION")
    warnings.filterwarnings("ignore", module=r"pydantic\.")  # about litellm's own types
    import litellm

    litellm.suppress_debug_info = True
    logging.getLogger("LiteLLM").setLevel(logging.CRITICAL)  # it would print errors unredacted
    return litellm


def missing_keys(name: str) -> list[str]:
    """The variables, any one of which would give this model a key, if none is set."""
    try:
        provider = _litellm().get_llm_provider(name)[1]
    except Exception:
        raise InputError(
            f"--model: litellm does not know who serves '{name}'. Put the provider first, "
            f"as in 'anthropic/{name}', or 'openai/{name}' with --api-base."
        ) from None
    # Only keys: some providers find credentials in files, and have default addresses.
    missing = _litellm().validate_environment(name)["missing_keys"]
    keys = [variable for variable in missing if variable.endswith("_API_KEY")]
    usual = f"{provider.upper()}_API_KEY"
    return keys or ([usual] if os.environ.get(usual) == "" else [])


class LiveModel:
    def __init__(
        self,
        name: str,
        *,
        api_base: str | None,
        price: Price | None,
        parameters: Mapping[str, Any],
        request_seconds: float,
        retries: int,
        cancel: threading.Event,
    ) -> None:
        self._name, self._price, self._cancel = name, price, cancel
        self._request_seconds, self._retries = request_seconds, retries
        self._arguments = {**parameters, "model": name, "api_base": api_base}
        self._arguments |= {"timeout": request_seconds, "max_retries": 0, "num_retries": 0}
        if api_base and not re.match(r"https?://[^/]", api_base):
            raise InputError(f"--api-base '{redact(api_base)}': start it with http:// or https://.")
        if keys := missing_keys(name):
            if not api_base:
                raise InputError(f"'{name}' needs a key. Set {' or '.join(keys)}.")
            self._arguments["api_key"] = "none"  # a server of one's own seldom wants one

    def has_price(self) -> bool:
        with suppress(Exception):
            return bool(
                self._price or _litellm().get_model_info(self._name)["input_cost_per_token"]
            )
        return False

    def reply(self, events: Sequence[Event]) -> Reply:
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(lambda error: meaning_of(error) is Meaning.PASSING),
            wait=self._announced_wait,
            stop=tenacity.stop_after_attempt(self._retries + 1),
            sleep=self._sleep,
            reraise=True,
        )
        try:
            response, seconds = retrying(self._request, events)
        except Exception as error:
            if (meaning := meaning_of(error)) is Meaning.UNPARSABLE_CALL:
                return Reply(finish_reason=UNPARSABLE_CALL, raw={"error": self._describe(error)})
            reason = _STOP_REASONS.get(meaning, StopReason.MODEL_ERROR)
            raise ModelStopped(reason, self._describe(error)) from None
        return self._to_reply(response).model_copy(update={"seconds": seconds})

    def _request(self, events: Sequence[Event]) -> tuple[Any, float]:
        """In a thread that we can abandon: HTTP timeouts restart with every byte received."""
        start, future = events[0], Future[Any]()
        assert isinstance(start, Start)
        tools = [{"type": "function", "function": tool} for tool in start.tools]
        arguments = {**self._arguments, "messages": to_messages(events), "tools": tools}

        def call() -> None:
            try:
                future.set_result(_litellm().completion(**arguments))
            except Exception as error:
                future.set_exception(error)

        began = time.monotonic()
        threading.Thread(target=call, daemon=True).start()
        while wait([future], timeout=0.2).not_done:
            self._sleep(0)
            if time.monotonic() - began > self._request_seconds:
                raise TimeoutError(f"No reply within {self._request_seconds:g} s.")
        return future.result(), time.monotonic() - began

    def _announced_wait(self, state: tenacity.RetryCallState) -> float:
        error = state.outcome.exception() if state.outcome else None
        asked = retry_after(error)
        seconds = min(asked, MAX_WAIT_SECONDS) if asked and asked > 0 else _BACKOFF(state)
        if state.attempt_number <= self._retries:
            log.warning("Asking the model again in %.0f s: %.200s", seconds, self._describe(error))
        return seconds

    def _sleep(self, seconds: float) -> None:
        if self._cancel.wait(seconds):
            raise Cancelled

    def _to_reply(self, response: Any) -> Reply:
        # json, unlike orjson, accepts the lone surrogates that a cut-off reply can hold.
        text = json.dumps(response.model_dump(exclude_none=True), ensure_ascii=False, default=str)
        body = json.loads(redact_api_keys(text).encode(errors="replace"))
        choices = body.get("choices")
        reply = to_reply(choices[0]["message"]) if choices else Reply()
        usage = to_usage(body.get("usage", {}))
        return reply.model_copy(
            update={
                "finish_reason": choices[0].get("finish_reason") if choices else NO_CHOICES,
                "usage": usage,
                "cost_usd": self._cost(usage, body.get("usage", {}).get("cost"), response),
            }
        )

    def _cost(self, usage: Usage | None, billed: object, response: Any) -> float | None:
        if self._price and usage:
            return self._price.of(usage)
        if isinstance(billed, int | float):
            return float(billed)
        # litellm says 0 both for a price that it lacks and for usage that it was not told.
        return response._hidden_params.get("response_cost") or None

    def _describe(self, error: BaseException | None) -> str:
        text, address = str(error), self._arguments["api_base"]
        if address and re.search("Connection (error|refused)", text):  # litellm names no address
            text = f"Cannot connect to {address}. Check --api-base, and that the server is up."
        return redact(text)[:2000].encode(errors="replace").decode()
