"""One request to a provider, with no retries and a deadline of our own.

It goes through litellm, unless it is so plain that litellm would only pass it on.
"""

import json
import logging
import os
import re
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future, wait
from functools import cache, cached_property, partial
from http import HTTPStatus
from typing import TYPE_CHECKING, Any, TypeVar

from swe_eval.errors import Cancelled, InputError
from swe_eval.models.base import CHARACTERS_PER_TOKEN
from swe_eval.models.history import History
from swe_eval.models.keys import connection_arguments, provider_of
from swe_eval.models.listing import Listing
from swe_eval.models.litellm_setup import (
    RequestCollector,
    keep_litellm_offline,
    load_litellm,
    may_be_listed,
)
from swe_eval.models.messages import in_original_order, mend_calls, note_order, to_reply
from swe_eval.models.plain_chat import ONLY_WITH_TOOLS, find_route, read_plain_answer
from swe_eval.models.profiles import Profile
from swe_eval.models.responses import (
    ErrorAnswer,
    Meaning,
    RawResponse,
    billed_cost,
    error_in,
    find_answer,
    meaning_of,
    message_in,
    usage_in,
)
from swe_eval.trajectory.events import Message, Reply
from swe_eval.util.redaction import redact, redact_api_keys

if TYPE_CHECKING:
    from swe_eval.models.direct import Outcome

log = logging.getLogger(__name__)

T = TypeVar("T")

# What Anthropic's own client assumes of a request that is not streamed: 128,000 tokens an hour.
CLAUDE_TOKENS_PER_SECOND = 128_000 / 3600
LEAST_DEFAULT_MAX_TOKENS = 4096
MAX_ERROR_CHARACTERS = 2000
_POLL_SECONDS = 0.5  # each waiting request wakes so often, to see if the job was cancelled
# Claude caches only up to a mark. The others that cache do so unasked.
_CACHE_MARKS = [{"location": "message", "role": "system"}, {"location": "message", "index": -1}]
_PROXY_COST = "x-litellm-response-cost"  # the header in which a LiteLLM proxy gives its charge
_CHECKED_PARAMETERS = (
    *("temperature", "top_p", "reasoning_effort", "thinking", "max_tokens"),
    *("drop_params", "additional_drop_params", "allowed_openai_params"),
)


def _takes_cache_marks(name: str) -> bool:
    """Tell whether the model caches a prompt only up to marks that we set."""
    if "claude" not in name.lower():
        return False
    provider = provider_of(name)
    if provider in ("bedrock", "vertex_ai", "azure_ai"):  # which refuse them for older models
        return bool(load_litellm().utils.supports_prompt_caching(name))
    return provider in ("anthropic", "openrouter")


def _mark_cache(messages: list[Message]) -> None:
    """Set the marks of `_CACHE_MARKS` in the built-in agent's messages, which have no others.

    Asked to set them, litellm copies the conversation and searches it several times.
    """
    for message in messages[0], messages[-1]:
        if message is messages[-1] or message["role"] == "system":
            message["cache_control"] = {"type": "ephemeral"}


@cache
def _reasons(name: str) -> bool:
    return bool(load_litellm().supports_reasoning(name))


def _make_storable(value: object) -> Any:
    """Copy a JSON value without the keys, or the lone surrogates, that it may hold."""
    # json, unlike orjson, accepts the lone surrogates that a cut-off reply can hold.
    text = json.dumps(value, ensure_ascii=False, default=str)
    return json.loads(redact_api_keys(text).encode(errors="replace"))


def _build_reply(
    message: Message, reasoning: str, finish: object, model: object, billed: Reply
) -> Reply:
    message, reasoning, finish, model = _make_storable([message, reasoning, finish, model])
    return to_reply(message).model_copy(
        update={
            "reasoning": reasoning,
            "finish_reason": finish and str(finish),
            "model": model and str(model),
            "usage": billed.usage,
            "cost_usd": billed.cost_usd,
        }
    )


class RequestFailed(Exception):
    """A request gave no reply. `billed` has its tokens and cost, if the provider reported any."""

    def __init__(
        self, error: Exception, detail: str, meaning: Meaning, billed: Reply | None = None
    ) -> None:
        super().__init__(detail)
        self.error = error
        self.detail = detail
        self.meaning = meaning
        self.billed = billed
        self.may_cost_more = False  # it was a stream, and broke off before its tokens were counted

    @property
    def timed_out(self) -> bool:
        return isinstance(self.error, TimeoutError) or type(self.error).__name__ == "Timeout"


class Endpoint:
    """One model at one address, with the parameters that every request to it carries."""

    def __init__(
        self,
        profile: Profile,
        parameters: Mapping[str, Any],
        seconds: float,
        cancel: threading.Event,
        caching: bool = False,
    ) -> None:
        from swe_eval.models.direct import DirectClient  # late, since httpx is slow to import

        keep_litellm_offline()  # now, since it may be imported when other threads read variables
        self._profile = profile
        self.seconds = seconds
        self._cancel = cancel
        name = profile.model
        self.parameters = parameters
        self._arguments = {**parameters, **connection_arguments(profile)}
        self._arguments |= {"model": name, "timeout": seconds, "max_retries": 0, "num_retries": 0}
        self._collector = RequestCollector()
        self.provider = provider_of(name)
        self.max_tokens: int | None = parameters.get("max_completion_tokens") or parameters.get(
            "max_tokens"
        )
        route = find_route(profile, parameters, self._arguments.get("api_key"))
        self._direct = DirectClient(route, self.provider, seconds) if route else None
        self.bare_name: str = (
            route.fields["model"]
            if route
            else load_litellm().get_llm_provider(name)[0].removeprefix("responses/")
        )
        may_exist = not route or may_be_listed(self.provider, self.bare_name)
        self.listing = Listing(profile, may_exist=may_exist)
        if self.listing.may_exist:
            self._fit_replies_to_deadline(self._check_parameters())
        self.marks_cache = caching and _takes_cache_marks(name)

    @cached_property
    def _allowances(self) -> dict[str, Any]:
        """Give the arguments that have litellm send a parameter that it would refuse."""
        if "reasoning_effort" in self.parameters and self._profile.api_base:
            # litellm refuses it for a model that it does not list, and the server may take it.
            supported = load_litellm().get_supported_openai_params(self._profile.model) or ()
            if "reasoning_effort" not in supported:
                allowed = self.parameters.get("allowed_openai_params", ())
                return {"allowed_openai_params": [*allowed, "reasoning_effort"]}
        return {}

    def _check_parameters(self) -> dict[str, Any]:
        """Refuse now what litellm would refuse in every request, and give what it would send."""
        litellm = load_litellm()
        model, provider = litellm.get_llm_provider(self._profile.model)[:2]
        arguments = self._arguments | self._allowances
        given = {key: arguments[key] for key in _CHECKED_PARAMETERS if key in arguments}
        try:
            return dict(litellm.get_optional_params(model, custom_llm_provider=provider, **given))
        except litellm.UnsupportedParamsError as error:
            problem = str(error).partition(": ")[2].partition("To drop")[0].strip()
            raise InputError(
                f"model_parameters: {problem} Remove the parameter, or add drop_params: true "
                "beside it, and litellm leaves out what this model does not take."
            ) from None
        except (litellm.BadRequestError, ValueError) as error:
            problem = str(error).removeprefix("litellm.BadRequestError: ")
            raise InputError(f"model_parameters: {problem}") from None

    def _fit_replies_to_deadline(self, sent: Mapping[str, Any]) -> None:
        """Ask Claude for no longer a reply than can arrive in time.

        litellm asks for the model's maximum. A reply that outlasts the deadline is paid for,
        is never seen, and is bought again.
        """
        name = self._profile.model
        if "claude" not in name.lower():
            return
        fitting = max(int(self.seconds * CLAUDE_TOKENS_PER_SECOND), LEAST_DEFAULT_MAX_TOKENS)
        if asked := self.max_tokens or sent.get("max_tokens") or sent.get("maxTokens"):
            if asked > fitting:
                log.warning(
                    "A reply of %d tokens can take %.0f s, and would be abandoned after %g s. "
                    "Raise limits.request_seconds, or lower max_tokens.",
                    asked,
                    asked / CLAUDE_TOKENS_PER_SECOND,
                    self.seconds,
                )
            return
        # litellm asks little of a model that it does not list.
        if (self.listing.entry.get("max_output_tokens") or 0) > fitting:
            self._arguments["max_tokens"] = fitting

    def is_openais_own(self) -> bool:
        """Tell whether the model is one of OpenAI's, or is named as having its Responses API."""
        is_listed = (
            load_litellm().model_cost.get(self.bare_name, {}).get("litellm_provider") == "openai"
        )
        is_at_openai = self.address_of_own_api()[0].startswith("https://api.openai.com/")
        return is_listed or is_at_openai or "responses/" in self._profile.model

    def address_of_own_api(self) -> tuple[str, dict[str, str]]:
        """Give the address of Anthropic's Messages or OpenAI's Responses, and the login for it."""
        base, key = self._arguments.get("api_base"), self._arguments.get("api_key")
        if self.provider == "anthropic":
            anthropic = load_litellm().llms.anthropic.common_utils.AnthropicModelInfo
            base = anthropic.get_api_base(base).rstrip("/").removesuffix("/v1/messages")
            url = f"{base.removesuffix('/v1')}/v1/messages"
            login = anthropic.get_auth_header(key, base, allow_workload_identity=True) or {}
        else:
            url = load_litellm().OpenAIResponsesAPIConfig().get_complete_url(base, {})
            login = {"authorization": f"Bearer {key or os.environ.get('OPENAI_API_KEY')}"}
        return url, {**login, **self._arguments.get("extra_headers", {})}

    def ask(
        self,
        messages: list[Message] | History,
        tools: list[dict[str, Any]],
        wishes: Mapping[str, Any] | None = None,
    ) -> Reply:
        """Send one request, and give its reply. Raises RequestFailed.

        `wishes` are an agent's own parameters. Ours win, and any that the model lacks is dropped.
        """
        direct = self._direct
        body = direct.write_body(messages, tools) if direct and not wishes else None
        if not (direct and body):
            return self._ask_litellm(self._write_arguments(messages, tools, wishes))
        began = time.monotonic()
        try:
            outcome = self._within_deadline(partial(direct.post, body))
        except TimeoutError as error:
            raise self._to_failure(error, RawResponse(), Reply()) from None
        seconds = time.monotonic() - began
        if reply := self._read_plain(outcome):
            return reply.model_copy(update={"seconds": seconds})
        with direct.replaying(outcome) as client:
            reply = self._ask_litellm(self._write_arguments(messages, tools) | {"client": client})
        return reply.model_copy(update={"seconds": seconds + reply.seconds})

    def _read_plain(self, outcome: "Outcome") -> Reply | None:
        """Make a reply of a response. None if it takes litellm to read it, or to price it."""
        if isinstance(outcome, Exception) or outcome.status_code != HTTPStatus.OK:
            return None
        try:
            answer = json.loads(outcome.content.decode())  # JSON is UTF-8, whatever a header says
        except (ValueError, RecursionError):
            return None
        if not (found := read_plain_answer(answer)) or error_in(answer):
            return None
        has_cost = (self._profile.price and usage_in(answer)) or billed_cost(answer) is not None
        if not has_cost and (
            self.listing.may_exist
            or may_be_listed(self.provider, answer["model"])
            or _PROXY_COST in outcome.headers
        ):
            return None
        message, finish = found
        reasoning = message.get("reasoning_content", "")
        return _build_reply(message, reasoning, finish, answer["model"], self.listing.bill(answer))

    def _write_arguments(
        self,
        messages: list[Message] | History,
        tools: list[dict[str, Any]],
        wishes: Mapping[str, Any] | None = None,
    ) -> dict[str, Any]:
        """Give litellm's arguments for a request."""
        arguments = self._grant(wishes) if wishes else {}
        arguments |= self._arguments | self._allowances
        wants_marks = self.marks_cache and "cache_control_injection_points" not in arguments
        if isinstance(messages, History):
            messages = messages.to_list()
            if wants_marks:
                _mark_cache(messages)
        else:
            mend_calls(messages, [tool.get("name") for tool in tools])
            if wants_marks:
                arguments["cache_control_injection_points"] = _CACHE_MARKS
        arguments["messages"] = list(in_original_order(messages))
        if not tools:  # providers refuse these where there is no tool
            return {k: v for k, v in arguments.items() if k not in ONLY_WITH_TOOLS}
        return arguments | {"tools": [{"type": "function", "function": tool} for tool in tools]}

    def _ask_litellm(self, arguments: dict[str, Any]) -> Reply:
        logged: list[object] = []  # litellm shows the provider's own answer only to a logger
        arguments["logger_fn"] = lambda call: logged.append(call.get("original_response"))
        complete = partial(load_litellm().completion, **arguments)

        began = time.monotonic()
        response = error = None
        try:
            response = self._within_deadline(complete)
        except Cancelled:
            raise
        except Exception as raised:
            error = raised
        try:
            reply = self._read(response, error, find_answer(logged, error))
        except RequestFailed:  # which reports no tokens
            self._collector.count_failure(len(str(arguments["messages"])) // CHARACTERS_PER_TOKEN)
            raise
        seconds = time.monotonic() - began
        self._collector.count(reply.usage.prompt if reply.usage else 0)
        return reply.model_copy(update={"seconds": seconds})

    def _grant(self, wishes: Mapping[str, Any]) -> dict[str, Any]:
        """Give the arguments for those of an agent's parameters that suit this model."""
        granted = {**wishes, "drop_params": True}
        effort = granted.pop("reasoning_effort", None)
        if effort and _reasons(self._profile.model):
            granted["reasoning_effort"] = "high" if effort in ("xhigh", "max") else effort
        if self.max_tokens:
            granted.pop("max_tokens", None)
            granted.pop("max_completion_tokens", None)
        return granted

    def _within_deadline(self, send: Callable[[], T]) -> T:
        """Call `send` in a thread that we can abandon: HTTP timeouts restart with every byte."""
        future = Future[T]()

        def call() -> None:
            try:
                future.set_result(send())
            except Exception as error:
                future.set_exception(error)

        deadline = time.monotonic() + self.seconds
        threading.Thread(target=call, daemon=True).start()
        while wait([future], timeout=min(_POLL_SECONDS, deadline - time.monotonic())).not_done:
            if self._cancel.is_set():
                raise Cancelled
            if time.monotonic() >= deadline:
                raise TimeoutError(f"No reply within {self.seconds:g} s.")
        return future.result()

    def _read(self, response: Any, error: Exception | None, answer: RawResponse) -> Reply:
        """Make a reply of litellm's response or, where it has none, of the provider's answer."""
        parsed = response.model_dump(exclude_none=True) if response else {}
        billed = self.listing.bill(parsed if usage_in(parsed) else answer.body or parsed, response)
        if reported := error_in(answer.body):
            raise self._to_failure(reported, answer, billed)
        found = None
        if choices := parsed.get("choices"):
            message = choices[0]["message"]
            note_order(message, answer.body)
            found = message, message.get("reasoning_content", ""), choices[0].get("finish_reason")
        elif not (error and meaning_of(error) is Meaning.UNPARSABLE_CALL):
            found = message_in(answer.body)
        if not found:
            raise self._to_failure(error, answer, billed)
        return _build_reply(*found, (parsed or answer.body).get("model"), billed)

    def _to_failure(
        self, error: Exception | None, answer: RawResponse, billed: Reply
    ) -> RequestFailed:
        meaning, detail = self._explain(error, answer, billed)
        is_billed = billed.usage or billed.cost_usd
        return RequestFailed(
            error or Exception(detail), detail, meaning, billed if is_billed else None
        )

    def _explain(
        self, error: Exception | None, answer: RawResponse, billed: Reply
    ) -> tuple[Meaning, str]:
        """Say what a failure means. If litellm cannot read an answer, it makes up a status."""
        meaning = meaning_of(error) if error else Meaning.EMPTY
        if answer.is_too_deep:
            return Meaning.UNPARSABLE_CALL, "The reply's tool call is nested too deep."
        if answer.is_garbled:
            return Meaning.PASSING, "The provider's answer was cut off, or was not JSON."
        if isinstance(error, ErrorAnswer):
            # A router passes on one provider's refusal this way, and may next choose another.
            return Meaning.EMPTY if meaning is Meaning.FINAL else meaning, self.describe(error)
        has_answered = not error or billed.usage or answer.body.keys() & {"choices", "candidates"}
        if has_answered and meaning is not Meaning.UNPARSABLE_CALL:
            return Meaning.EMPTY, "The provider's answer had no message that could be read."
        return meaning, self.describe(error)

    def describe(self, error: Exception | str | None) -> str:
        """Word an error for the user, short and with no secret in it."""
        text = str(error)
        address = self._profile.api_base
        if address and re.search("Connection (error|refused)", text):  # litellm names no address
            text = f"Cannot connect to {address}. Check --api-base, and that the server is up."
        elif address and getattr(error, "status_code", None) == HTTPStatus.NOT_FOUND:
            text = f"Check the address {address} too, as many end in /v1. {text}"
        return redact(text)[:MAX_ERROR_CHARACTERS].encode(errors="replace").decode()
