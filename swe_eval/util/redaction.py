"""Keeping credentials out of what we print and store."""

import os
import re

_SECRET_NAME = re.compile(r"KEY|TOKEN|SECRET|PASSWORD")
_URL_CREDENTIALS = re.compile(r"(?<=://)[^/@\s]{1,500}@|(?<=[?&]key=)[^&\s'\"]+")
_declared: dict[str, str] = {}


def keep_secret(value: str, name: str) -> None:
    """Have `value` treated as a key, whatever it is called."""
    _declared[value] = name


def redact(message: str) -> str:
    """An error message or an address, without URL credentials or this process's secrets."""
    named = {os.environ[name]: name for name in os.environ if _SECRET_NAME.search(name)}
    return _URL_CREDENTIALS.sub("", _without(message, named | _declared, shortest=6))


def redact_api_keys(text: str) -> str:
    """Narrower, for a model's own words: a placeholder key such as 'password' may be code."""
    named = {os.environ[name]: name for name in os.environ if name.endswith("_API_KEY")}
    return _without(text, named | _declared, shortest=12)


def _without(text: str, secrets: dict[str, str], shortest: int) -> str:
    for value, name in secrets.items():
        if len(value) >= shortest:
            text = text.replace(value, f"[{name}]")
    return text
