"""Finding a model's key in .env, where the environment has none."""

import os
import shlex
from collections.abc import Sequence

from swe_eval.errors import InputError
from swe_eval.util.env_file import ENV_FILE, read_env_file, read_key
from swe_eval.util.option_names import option
from swe_eval.util.redaction import redact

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


def read_login(provider: str, key_variables: Sequence[str]) -> dict[str, str]:
    """Give litellm's arguments for what .env has of a provider's credentials."""
    arguments = dict.fromkeys(key_variables, "api_key") | _OTHER_LOGINS.get(provider, {})
    if any(map(os.environ.get, arguments)):  # half of one login and half of another is none
        return {}
    login: dict[str, str] = {}
    for variable, argument in arguments.items():
        if argument not in login and (value := read_key(variable)):
            login[argument] = value
    return login


def require_no_address_in_file(provider: str) -> None:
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
