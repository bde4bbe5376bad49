"""One request to a provider through litellm, with no retries and a deadline of our own."""

import gc
import json
import logging
import os
import re
import threading
import time
import warnings
from collections.abc import Mapping
from concurrent.futures import Future, wait
from contextlib import suppress
from functools import cache
from typing import Any

from swe_eval.errors import Cancelled, InputError
from swe_eval.models.messages import in_original_order, note_order, to_reply, to_usage
from swe_eval.models.model import NO_CHOICES
from swe_eval.models.profiles import Profile
from swe_eval.redaction import redact, redact_api_keys
from swe_eval.trajectory.events import Message, Reply, Usage

# Claude caches only up to a mark. The others that cache do so unasked.
_CACHE_MARKS = [{"location": "message", "role": "system"}, {"location": "message", "index": -1}]
_ONLY_WITH_TOOLS = ("tool_choice", "parallel_tool_calls")


def keep_litellm_offline() -> None:
    """Left to itself, its import fetches files and reads a .env file."""
    os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")
    os.environ.setdefault("LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS", "True")
    os.environ.setdefault("LITELLM_MODE", "PRODUCTION")


@cache
def _litellm() -> Any:
    """The import takes seconds."""
    keep_litellm_offline()
    warnings.filterwarnings("ignore", module=r"pydantic\.")  # about litellm's own types
    # A third of the import, and a pause in every later collection, is walking what it defines.
    collecting = gc.isenabled()
    gc.disable()
    try:
        import litellm
    finally:
        gc.freeze()
        if collecting:
            gc.enable()

    litellm.suppress_debug_info = True
    logging.getLogger("LiteLLM").setLevel(logging.CRITICAL)  # it would print errors unredacted
    return litellm


def missing_keys(name: str) -> list[str]:
    """The variables, any one of which would give this model a key, if none is set."""
    try:
        provider = _litellm().get_llm_provider(name)[1]
    except Exception:
        raise InputError(
            f"--model: '{name}' is no profile, and litellm does not know who serves it. Put the "
            f"provider first, as in 'anthropic/{name}', or 'openai/{name}' with --api-base."
        ) from None
    # Only keys: some providers find credentials in files, and have default addresses.
    missing = _litellm().validate_environment(name)["missing_keys"]
    keys = [variable for variable in missing if variable.endswith("_API_KEY")]
    usual = f"{provider.upper()}_API_KEY"
    return keys or ([usual] if os.environ.get(usual) == "" else [])


def _takes_cache_marks(name: str) -> bool:
    model, provider = _litellm().get_llm_provider(name)[:2]
    if "claude" not in model.lower():
        return False
    if provider in ("bedrock", "vertex_ai", "azure_ai"):  # which refuse them for older models
        return bool(_litellm().utils.supports_prompt_caching(name))
    return provider in ("anthropic", "openrouter")


class Endpoint:
    def __init__(
        self,
        profile: Profile,
        parameters: Mapping[str, Any],
        seconds: float,
        cancel: threading.Event,
        caching: bool = False,
    ) -> None:
        self._profile, self._seconds, self._cancel = profile, seconds, cancel
        name, api_base = profile.model, profile.api_base
        if api_base and not re.match(r"https?://[^/]", api_base):
            raise InputError(f"--api-base '{redact(api_base)}': start it with http:// or https://.")
        key, headers, missing = profile.key(), profile.filled_headers(), missing_keys(name)
        if missing and not key:
            if not api_base:
                raise InputError(f"'{name}' needs a key. Set {' or '.join(missing)}.")
            key = "none"  # a server of one's own seldom wants one
        given = {"api_base": api_base, "api_key": key, "extra_headers": headers}
        self._arguments = {**parameters, **{k: value for k, value in given.items() if value}}
        self._arguments |= {"model": name, "timeout": seconds, "max_retries": 0, "num_retries": 0}
        if "reasoning_effort" in parameters and api_base:
            # litellm refuses it for a model that it does not list, and the server may take it.
            allowed = [*parameters.get("allowed_openai_params", ()), "reasoning_effort"]
            if "reasoning_effort" not in (_litellm().get_supported_openai_params(name) or ()):
                self._arguments["allowed_openai_params"] = allowed
        self.marks_cache = caching and _takes_cache_marks(name)
        if self.marks_cache:
            self._arguments.setdefault("cache_control_injection_points", _CACHE_MARKS)

    def listed_window(self) -> int | None:
        with suppress(Exception):
            return int(_litellm().get_model_info(self._profile.model)["max_input_tokens"])
        return None

    def has_price(self) -> bool:
        with suppress(Exception):
            return bool(
                self._profile.price
                or _litellm().get_model_info(self._profile.model)["input_cost_per_token"]
            )
        return False

    def ask(self, messages: list[Message], tools: list[dict[str, Any]]) -> Reply:
        """In a thread that we can abandon: HTTP timeouts restart with every byte received."""
        future = Future[Any]()
        exchange: dict[str, Any] = {}  # litellm shows the provider's own answer only to a logger
        arguments = {**self._arguments, "messages": list(in_original_order(messages))}
        if tools:
            arguments["tools"] = [{"type": "function", "function": tool} for tool in tools]
        else:  # providers refuse these where there is no tool
            arguments = {k: v for k, v in arguments.items() if k not in _ONLY_WITH_TOOLS}

        def call() -> None:
            try:
                future.set_result(_litellm().completion(**arguments, logger_fn=exchange.update))
            except Exception as error:
                future.set_exception(error)

        began = time.monotonic()
        threading.Thread(target=call, daemon=True).start()
        while wait([future], timeout=0.2).not_done:
            if self._cancel.is_set():
                raise Cancelled
            if time.monotonic() - began > self._seconds:
                raise TimeoutError(f"No reply within {self._seconds:g} s.")
        response, seconds = future.result(), time.monotonic() - began
        return self._to_reply(response, exchange.get("original_response", ""), seconds)

    def describe(self, error: BaseException | None) -> str:
        text, address = str(error), self._profile.api_base
        if address and re.search("Connection (error|refused)", text):  # litellm names no address
            text = f"Cannot connect to {address}. Check --api-base, and that the server is up."
        return redact(text)[:2000].encode(errors="replace").decode()

    def _to_reply(self, response: Any, original: str, seconds: float) -> Reply:
        dumped = response.model_dump(exclude_none=True)
        for choice in dumped.get("choices", ()):
            note_order(choice["message"], original)
        # json, unlike orjson, accepts the lone surrogates that a cut-off reply can hold.
        text = json.dumps(dumped, ensure_ascii=False, default=str)
        body = json.loads(redact_api_keys(text).encode(errors="replace"))
        choices = body.get("choices")
        reply = to_reply(choices[0]["message"]) if choices else Reply()
        usage = to_usage(body.get("usage", {}))
        return reply.model_copy(
            update={
                "finish_reason": choices[0].get("finish_reason") if choices else NO_CHOICES,
                "model": body.get("model"),
                "usage": usage,
                "cost_usd": self._cost(usage, body.get("usage", {}).get("cost"), response),
                "seconds": seconds,
            }
        )

    def _cost(self, usage: Usage | None, billed: object, response: Any) -> float | None:
        if self._profile.price and usage:
            return self._profile.price.of(usage)
        if isinstance(billed, int | float):
            return float(billed)
        # litellm says 0 both for a price that it lacks and for usage that it was not told.
        return response._hidden_params.get("response_cost") or None
