"""Keeping credentials out of what we print and store."""

import os
import re
from collections.abc import Callable
from functools import partial

_SECRET_NAME = re.compile(r"KEY|TOKEN|SECRET|PASSWORD")
_URL_CREDENTIALS = re.compile(r"(?<=://)[^/\s]+@|(?<=[?&]key=)[^&\s'\"]+")
_PASSWORD = re.compile(r"\A(\w+://[^/:]*):[^/]*@")
_declared: dict[str, str] = {}


def is_secret_name(variable: str) -> bool:
    return bool(_SECRET_NAME.search(variable))


def keep_secret(value: str, name: str) -> None:
    """Have `value` treated as a key, whatever it is called."""
    _declared[value] = name


def redact(message: str) -> str:
    """Take URL credentials and this process's secrets out of an error message or an address."""
    named = {os.environ[name]: name for name in os.environ if is_secret_name(name)}
    return _URL_CREDENTIALS.sub("", _replace_secrets(message, named | _declared, shortest=6))


def redact_git_url(url: str) -> str:
    """Take the credentials out of a git URL. ssh needs its user's name, which is no secret."""
    return redact(url) if url.startswith("http") else _PASSWORD.sub(r"\1@", url)


def redact_api_keys(text: str) -> str:
    """Take only API keys out of a model's own words, where a short one may well be code."""
    return api_key_redactor()(text)


def api_key_redactor() -> Callable[[str], str]:
    """Give `redact_api_keys` for use on many texts, with the keys looked up only once."""
    named = {os.environ[name]: name for name in os.environ if name.endswith("_API_KEY")}
    return partial(_replace_secrets, secrets=named | _declared, shortest=12)


def _replace_secrets(text: str, secrets: dict[str, str], shortest: int) -> str:
    for value, name in secrets.items():
        if len(value) >= shortest:
            text = text.replace(value, f"[{name}]")
    return text
