"""Keeping credentials out of what we print and store."""

import os
import re

_SECRET_NAME = re.compile(r"KEY|TOKEN|SECRET|PASSWORD")
_URL_CREDENTIALS = re.compile(r"(?<=://)[^/@\s]{1,500}@|(?<=[?&]key=)[^&\s'\"]+")


def redact(message: str) -> str:
    """An error message or an address, without URL credentials or this process's secrets."""
    for name, value in os.environ.items():
        if len(value) >= 6 and _SECRET_NAME.search(name):
            message = message.replace(value, f"[{name}]")
    return _URL_CREDENTIALS.sub("", message)


def redact_api_keys(text: str) -> str:
    """Narrower, for a model's own words: a placeholder key such as 'password' may be code."""
    for name, value in os.environ.items():
        if len(value) >= 12 and name.endswith("_API_KEY"):
            text = text.replace(value, f"[{name}]")
    return text
