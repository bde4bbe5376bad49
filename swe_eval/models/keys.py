"""Finding who serves a model, and its key: in its profile, in the environment or in .env."""

import os
import re
import shlex
from collections.abc import Sequence
from typing import Any

from swe_eval.errors import InputError
from swe_eval.models.litellm_setup import load_litellm
from swe_eval.models.plain_chat import plain_provider
from swe_eval.models.profiles import Profile
from swe_eval.util.env_file import ENV_FILE, MIN_KEY_LENGTH, WHERE_KEYS_GO, read_env_file, read_key
from swe_eval.util.option_names import option
from swe_eval.util.redaction import redact

_AZURE_KEYS = ("AZURE_API_KEY", "AZURE_OPENAI_API_KEY")
# Other variables that litellm takes a key from, and that its own check overlooks.
_OTHER_CREDENTIALS = {
    "azure": ("AZURE_OPENAI_API_KEY", "AZURE_AD_TOKEN", "AZURE_CLIENT_ID", "AZURE_USERNAME")
}
# The credentials that are no API key, by provider, with litellm's argument for each.
_OTHER_LOGINS = {
    "azure": {"AZURE_OPENAI_API_KEY": "api_key", "AZURE_AD_TOKEN": "azure_ad_token"},
    "bedrock": {
        "AWS_BEARER_TOKEN_BEDROCK": "api_key",
        "AWS_ACCESS_KEY_ID": "aws_access_key_id",
        "AWS_SECRET_ACCESS_KEY": "aws_secret_access_key",
        "AWS_SESSION_TOKEN": "aws_session_token",
    },
}


def connection_arguments(profile: Profile) -> dict[str, Any]:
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


def provider_of(name: str) -> str:
    """Find who serves a model, by litellm's name for them."""
    try:
        return plain_provider(name) or str(load_litellm().get_llm_provider(name)[1])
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
            _check_environment(name)["keys_in_environment"]
            or any(map(os.environ.get, _OTHER_CREDENTIALS.get(provider, ())))
        )
        login = {} if is_exported else _read_login(provider, [*missing, usual])
        is_from_file = bool(login)
    if is_from_file and not profile.api_base:
        _require_no_address_in_file(provider)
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
    missing = _check_environment(name)["missing_keys"]
    keys = [variable for variable in missing if variable.endswith("_API_KEY")]
    # It lists a key that is set if any other variable of that provider is not.
    if any(map(os.environ.get, [*keys, *_OTHER_CREDENTIALS.get(provider, ())])):
        return []
    usual = f"{provider.upper()}_API_KEY"
    return keys or ([usual] if os.environ.get(usual) == "" else [])


def _check_environment(name: str) -> dict[str, Any]:
    """Say, as litellm does, whether the environment has a model's variables and which it lacks."""
    if not (provider := plain_provider(name)):
        return dict(load_litellm().validate_environment(name))
    variable = f"{provider.upper()}_API_KEY"
    is_ready = provider == "hosted_vllm" or variable in os.environ
    return {"keys_in_environment": is_ready, "missing_keys": [] if is_ready else [variable]}


def _read_login(provider: str, key_variables: Sequence[str]) -> dict[str, str]:
    """Give litellm's arguments for what .env has of a provider's credentials."""
    arguments = dict.fromkeys(key_variables, "api_key") | _OTHER_LOGINS.get(provider, {})
    if any(map(os.environ.get, arguments)):  # half of one login and half of another is none
        return {}
    login: dict[str, str] = {}
    for variable, argument in arguments.items():
        if argument not in login and (value := read_key(variable)):
            login[argument] = value
    return login


def _require_no_address_in_file(provider: str) -> None:
    """Refuse a key from .env that the file means for another server than it would be sent to."""
    names = [f"{provider.upper()}_{ending}" for ending in ("API_BASE", "BASE_URL")]
    in_file = {name: address for name, address in read_env_file().items() if name in names}
    exported = {address.rstrip("/") for name in names if (address := os.environ.get(name))}
    if in_file and exported.isdisjoint(address.rstrip("/") for address in in_file.values()):
        name, address = next(iter(in_file.items()))
        raise InputError(
            f"{ENV_FILE.absolute()}: {name}: only keys are read from this file, so its key would "
            "go to another server than it names. If you trust that address, give it with "
            f"{option('api_base')}, in a profile, or by:\n"
            f"  export {name}={shlex.quote(redact(address))}"
        )
