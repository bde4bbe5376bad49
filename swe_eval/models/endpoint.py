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
from http import HTTPStatus
from typing import Any

from swe_eval.errors import Cancelled, InputError
from swe_eval.models.keys import read_login, require_no_address_in_file
from swe_eval.models.messages import in_original_order, mend_calls, note_order, to_reply
from swe_eval.models.profiles import Profile
from swe_eval.models.responses import (
    ErrorAnswer,
    Meaning,
    RawResponse,
    billed_cost,
    error_in,
    find_answer,
    hour_long_cache_tokens,
    meaning_of,
    message_in,
    router_fee,
    usage_in,
)
from swe_eval.trajectory.events import Message, Reply, Usage
from swe_eval.util.env_file import MIN_KEY_LENGTH, WHERE_KEYS_GO
from swe_eval.util.option_names import option
from swe_eval.util.redaction import redact, redact_api_keys

log = logging.getLogger(__name__)

# What Anthropic's own client assumes of a request that is not streamed: 128,000 tokens an hour.
CLAUDE_TOKENS_PER_SECOND = 128_000 / 3600
LEAST_DEFAULT_MAX_TOKENS = 4096
MAX_ERROR_CHARACTERS = 2000
_POLL_SECONDS = 0.2
_AZURE_KEYS = ("AZURE_API_KEY", "AZURE_OPENAI_API_KEY")
# Other variables that litellm takes a key from, and that its own check overlooks.
_OTHER_CREDENTIALS = {
    "azure": ("AZURE_OPENAI_API_KEY", "AZURE_AD_TOKEN", "AZURE_CLIENT_ID", "AZURE_USERNAME")
}
# Claude caches only up to a mark. The others that cache do so unasked.
_CACHE_MARKS = [{"location": "message", "role": "system"}, {"location": "message", "index": -1}]
_ONLY_WITH_TOOLS = ("tool_choice", "parallel_tool_calls")
_CHECKED_PARAMETERS = (
    *("temperature", "top_p", "reasoning_effort", "thinking", "max_tokens"),
    *("drop_params", "additional_drop_params", "allowed_openai_params"),
)


def keep_litellm_offline() -> None:
    """Set the variables that keep litellm off the network when it is imported.

    Left to itself, its import fetches files and reads a .env file.
    """
    os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")
    os.environ.setdefault("LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS", "True")
    # In its other mode it loads all of a .env, with any address or proxy in it.
    os.environ["LITELLM_MODE"] = "PRODUCTION"


@cache
def _litellm() -> Any:
    """Import litellm and silence it, on first use, since the import takes seconds."""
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


def provider_of(name: str) -> str:
    """Find who serves a model, by litellm's name for them."""
    try:
        return str(_litellm().get_llm_provider(name)[1])
    except Exception:
        raise InputError(
            f"{option('model')}: '{name}' is no profile, and litellm does not know who serves it. "
            f"Put the provider first, as in 'anthropic/{name}', or 'openai/{name}' with "
            f"{option('api_base')}."
        ) from None


def find_login(profile: Profile) -> dict[str, str]:
    """Give litellm's arguments for a model's key. None are needed if the environment has it.

    Raises InputError if there is no key for a provider that wants one.
    """
    name = profile.model
    provider, missing = provider_of(name), _missing_keys(name)
    if key := profile.key():
        login = {"api_key": key}
        is_from_file = key != os.environ.get(str(profile.api_key_env), "").strip()
    else:
        usual = f"{provider.upper()}_API_KEY"
        is_exported = not missing and (
            _litellm().validate_environment(name)["keys_in_environment"]
            or any(map(os.environ.get, _OTHER_CREDENTIALS.get(provider, ())))
        )
        login = {} if is_exported else read_login(provider, [*missing, usual])
        is_from_file = bool(login)
    if is_from_file and not profile.api_base:
        require_no_address_in_file(provider)
    if missing and not login:
        if not profile.api_base:
            raise InputError(f"'{name}' needs a key. Set {' or '.join(missing)} {WHERE_KEYS_GO}.")
        return {"api_key": "none"}  # a server of one's own seldom wants one
    return login


def list_keys(profile: Profile) -> list[str]:
    """List the keys that a model is asked with, without placeholders such as 'none'."""
    usual = os.environ.get(f"{provider_of(profile.model).upper()}_API_KEY", "").strip()
    return [key for key in find_login(profile).values() or [usual] if len(key) >= MIN_KEY_LENGTH]


def _missing_keys(name: str) -> list[str]:
    """List the variables of which one would give this model a key. Empty if one is exported."""
    provider = provider_of(name)
    # Only keys: some providers find credentials in files, and have default addresses.
    missing = _litellm().validate_environment(name)["missing_keys"]
    keys = [variable for variable in missing if variable.endswith("_API_KEY")]
    # It lists a key that is set if any other variable of that provider is not.
    if any(map(os.environ.get, [*keys, *_OTHER_CREDENTIALS.get(provider, ())])):
        return []
    usual = f"{provider.upper()}_API_KEY"
    return keys or ([usual] if os.environ.get(usual) == "" else [])


def _takes_cache_marks(name: str) -> bool:
    """Tell whether the model caches a prompt only up to marks that we set."""
    model, provider = _litellm().get_llm_provider(name)[:2]
    if "claude" not in model.lower():
        return False
    if provider in ("bedrock", "vertex_ai", "azure_ai"):  # which refuse them for older models
        return bool(_litellm().utils.supports_prompt_caching(name))
    return provider in ("anthropic", "openrouter")


@cache
def _reasons(name: str) -> bool:
    return bool(_litellm().supports_reasoning(name))


def _make_storable(value: object) -> Any:
    """Copy a JSON value without the keys, or the lone surrogates, that it may hold."""
    # json, unlike orjson, accepts the lone surrogates that a cut-off reply can hold.
    text = json.dumps(value, ensure_ascii=False, default=str)
    return json.loads(redact_api_keys(text).encode(errors="replace"))


def _connection_arguments(profile: Profile) -> dict[str, Any]:
    """Give litellm's arguments for a profile's address, key and headers."""
    name = profile.model
    if profile.api_base and not re.match(r"https?://[^/]", profile.api_base):
        raise InputError(
            f"{option('api_base')} '{redact(profile.api_base)}': start it with http:// or https://."
        )
    login = find_login(profile)
    arguments = {"api_base": profile.api_base, "extra_headers": profile.filled_headers(), **login}
    if name.startswith("azure/") and not (login or any(map(os.environ.get, _AZURE_KEYS))):
        arguments["azure_ad_token"] = os.environ.get("AZURE_AD_TOKEN")  # which litellm overlooks
    return {argument: value for argument, value in arguments.items() if value}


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
        self._profile = profile
        self.seconds = seconds
        self._cancel = cancel
        name = profile.model
        self.parameters = parameters
        self._arguments = {**parameters, **_connection_arguments(profile)}
        self.provider: str = _litellm().get_llm_provider(name)[1]
        self.bare_name: str = _litellm().get_llm_provider(name)[0].removeprefix("responses/")
        self._arguments |= {"model": name, "timeout": seconds, "max_retries": 0, "num_retries": 0}
        if "reasoning_effort" in parameters and profile.api_base:
            # litellm refuses it for a model that it does not list, and the server may take it.
            allowed = [*parameters.get("allowed_openai_params", ()), "reasoning_effort"]
            if "reasoning_effort" not in (_litellm().get_supported_openai_params(name) or ()):
                self._arguments["allowed_openai_params"] = allowed
        self.max_tokens: int | None = parameters.get("max_completion_tokens") or parameters.get(
            "max_tokens"
        )
        self._fit_replies_to_deadline(self._check_parameters())
        self.marks_cache = caching and _takes_cache_marks(name)
        if self.marks_cache:
            self._arguments.setdefault("cache_control_injection_points", _CACHE_MARKS)

    def _check_parameters(self) -> dict[str, Any]:
        """Refuse now what litellm would refuse in every request, and give what it would send."""
        litellm = _litellm()
        model, provider = litellm.get_llm_provider(self._profile.model)[:2]
        given = {key: self._arguments[key] for key in _CHECKED_PARAMETERS if key in self._arguments}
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
        with suppress(Exception):  # litellm asks little of a model that it does not list
            if _litellm().get_model_info(name)["max_output_tokens"] > fitting:
                self._arguments["max_tokens"] = fitting

    def listed_window(self) -> int | None:
        """Look up the model's context window in litellm's list."""
        with suppress(Exception):
            return int(_litellm().get_model_info(self._profile.model)["max_input_tokens"])
        return None

    def has_price(self) -> bool:
        """Tell whether the profile or litellm's list says what the model costs."""
        with suppress(Exception):
            return bool(
                self._profile.price
                or _litellm().get_model_info(self._profile.model)["input_cost_per_token"]
            )
        return False

    def is_openais_own(self) -> bool:
        """Tell whether the model is one of OpenAI's, or is named as having its Responses API."""
        is_listed = (
            _litellm().model_cost.get(self.bare_name, {}).get("litellm_provider") == "openai"
        )
        is_at_openai = self.address_of_own_api()[0].startswith("https://api.openai.com/")
        return is_listed or is_at_openai or "responses/" in self._profile.model

    def address_of_own_api(self) -> tuple[str, dict[str, str]]:
        """Give the address of Anthropic's Messages or OpenAI's Responses, and the login for it."""
        base, key = self._arguments.get("api_base"), self._arguments.get("api_key")
        if self.provider == "anthropic":
            anthropic = _litellm().llms.anthropic.common_utils.AnthropicModelInfo
            base = anthropic.get_api_base(base).rstrip("/").removesuffix("/v1/messages")
            url = f"{base.removesuffix('/v1')}/v1/messages"
            login = anthropic.get_auth_header(key, base, allow_workload_identity=True) or {}
        else:
            url = _litellm().OpenAIResponsesAPIConfig().get_complete_url(base, {})
            login = {"authorization": f"Bearer {key or os.environ.get('OPENAI_API_KEY')}"}
        return url, {**login, **self._arguments.get("extra_headers", {})}

    def ask(
        self,
        messages: list[Message],
        tools: list[dict[str, Any]],
        wishes: Mapping[str, Any] | None = None,
    ) -> Reply:
        """Send one request, and give its reply. Raises RequestFailed.

        `wishes` are an agent's own parameters. Ours win, and any that the model lacks is dropped.
        """
        mend_calls(messages, [tool.get("name") for tool in tools])
        arguments = self._grant(wishes) if wishes else {}
        arguments |= {**self._arguments, "messages": list(in_original_order(messages))}
        if tools:
            arguments["tools"] = [{"type": "function", "function": tool} for tool in tools]
        else:  # providers refuse these where there is no tool
            arguments = {k: v for k, v in arguments.items() if k not in _ONLY_WITH_TOOLS}
        logged: list[object] = []  # litellm shows the provider's own answer only to a logger
        arguments["logger_fn"] = lambda call: logged.append(call.get("original_response"))

        began = time.monotonic()
        response = error = None
        try:
            response = self._complete(arguments)
        except Cancelled:
            raise
        except Exception as raised:
            error = raised
        reply = self._read(response, error, find_answer(logged, error))
        return reply.model_copy(update={"seconds": time.monotonic() - began})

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

    def _complete(self, arguments: dict[str, Any]) -> Any:
        """Call litellm in a thread that we can abandon: HTTP timeouts restart with every byte."""
        future = Future[Any]()

        def call() -> None:
            try:
                future.set_result(_litellm().completion(**arguments))
            except Exception as error:
                future.set_exception(error)

        began = time.monotonic()
        threading.Thread(target=call, daemon=True).start()
        while wait([future], timeout=_POLL_SECONDS).not_done:
            if self._cancel.is_set():
                raise Cancelled
            if time.monotonic() - began > self.seconds:
                raise TimeoutError(f"No reply within {self.seconds:g} s.")
        return future.result()

    def _read(self, response: Any, error: Exception | None, answer: RawResponse) -> Reply:
        """Make a reply of litellm's response or, where it has none, of the provider's answer."""
        parsed = response.model_dump(exclude_none=True) if response else {}
        billed = self.bill(parsed if usage_in(parsed) else answer.body or parsed, response)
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
        message, reasoning, finish = _make_storable(found)
        model = _make_storable((parsed or answer.body).get("model"))
        return to_reply(message).model_copy(
            update={
                "reasoning": reasoning,
                "finish_reason": finish and str(finish),
                "model": model and str(model),
                "usage": billed.usage,
                "cost_usd": billed.cost_usd,
            }
        )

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

    def bill(self, answer: dict[str, Any], response: Any = None) -> Reply:
        """Work out an answer's tokens and cost: by the user's price, as billed, or as listed."""
        usage = usage_in(answer)
        return Reply(usage=usage, cost_usd=self._find_cost(usage, answer, response))

    def _find_cost(
        self, usage: Usage | None, answer: dict[str, Any], response: Any
    ) -> float | None:
        if self._profile.price and usage:
            return self._profile.price.of(usage)
        if (billed := billed_cost(answer)) is not None:
            return billed
        if (fee := router_fee(answer)) is not None:
            listed = self._listed_cost(usage) if usage else None
            return listed + fee if listed else None
        # litellm's own figure knows more of a provider's charges, and ours more of its tokens.
        # It says 0 both for a price that it lacks and for usage that it was not told.
        stated: float | None = response._hidden_params.get("response_cost") if response else None
        if not usage or (stated and usage.output == response.usage.completion_tokens):
            return stated or None
        listed = self._listed_cost(usage)
        return listed + self._hour_long_cache_surcharge(answer) if listed else stated or None

    def _hour_long_cache_surcharge(self, answer: dict[str, Any]) -> float:
        if tokens := hour_long_cache_tokens(answer):
            with suppress(Exception):  # a price that litellm does not list
                prices = _litellm().get_model_info(self._profile.model)
                usual = "cache_creation_input_token_cost"
                return float(tokens * (prices[f"{usual}_above_1hr"] - prices[usual]))
        return 0

    def _listed_cost(self, usage: Usage) -> float | None:
        """Work out a cost from litellm's list of prices."""
        with suppress(Exception):  # a model that litellm does not list
            costs = _litellm().cost_per_token(
                self._profile.model,
                prompt_tokens=usage.prompt,
                completion_tokens=usage.output,
                cache_read_input_tokens=usage.cache_read,
                cache_creation_input_tokens=usage.cache_write,
            )
            return float(sum(costs))
        return None
