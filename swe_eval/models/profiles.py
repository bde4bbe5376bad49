"""Model profiles: where a model is served and at what price, kept apart from scaffolds."""

import os
import re
from pathlib import Path
from typing import Annotated, Self

import platformdirs
from pydantic import BeforeValidator, Field, PositiveInt

from swe_eval.errors import InputError
from swe_eval.tasks.task import Text, matching
from swe_eval.trajectory.events import Usage
from swe_eval.util.env_file import WHERE_KEYS_GO, read_key
from swe_eval.util.files import (
    FORMAT_VERSION,
    AnyPath,
    Positive,
    Settings,
    expand_path,
    read_text,
    require_written_format,
    validate_fields,
)
from swe_eval.util.formatting import suggestion
from swe_eval.util.option_names import option
from swe_eval.util.redaction import keep_secret

REPLAY = "replay:"  # begins the name of a model that is a recording

DollarsPerMillion = Annotated[float, Field(ge=0, allow_inf_nan=False)]

_VARIABLE = re.compile(r"\$\{(\w+)\}")
_CREDENTIAL_HEADER = re.compile("auth|key|token|secret|cookie|password", re.IGNORECASE)


class Price(Settings):
    """US dollars for a million tokens."""

    input: DollarsPerMillion
    output: DollarsPerMillion
    cache_read: DollarsPerMillion
    cache_write: DollarsPerMillion

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read a price that was given as an option, such as "3,15"."""
        try:
            return cls.model_validate(cls.to_fields(text))
        except ValueError:
            raise InputError(
                f"{option('price')} '{text}': give dollars a million tokens as INPUT,OUTPUT or "
                "INPUT,OUTPUT,CACHE_READ,CACHE_WRITE, such as 3,15."
            ) from None

    @classmethod
    def to_fields(cls, value: object) -> object:
        """Convert a price as people write it to this class's fields.

        Cached tokens cost as input unless they are priced.
        """
        if isinstance(value, str):
            parts = value.split(",")
            if len(parts) in (2, 4):  # without and with the prices of cached tokens
                value = dict(zip(cls.model_fields, parts, strict=False))
        if value is not None and not isinstance(value, dict):
            raise ValueError("write dollars a million tokens as {input: 3, output: 15}")
        if not value:
            return None
        rates = {kind: str(rate).strip().removeprefix("$") for kind, rate in value.items()}
        return dict.fromkeys(("cache_read", "cache_write"), rates.get("input", "0")) | rates

    def of(self, usage: Usage) -> float:
        """Work out what `usage` costs, in dollars."""
        return float(sum(rate * getattr(usage, kind) for kind, rate in self)) / 1e6


def _check_variable_name(value: object) -> object:
    """Check that a value is the name of an environment variable.

    The error never quotes the value, which may be a key put where its variable's name belongs.
    """
    if value is not None and not re.fullmatch("[A-Z_][A-Z0-9_]*", str(value)):
        raise ValueError("give the name of the variable that holds the key, such as MY_API_KEY")
    return value


class Profile(Settings):
    """Where a model is served, how to log in there, and what it costs."""

    model: Text
    api_base: Text | None = None
    api_key_env: Annotated[str | None, BeforeValidator(_check_variable_name)] = None
    headers: dict[Annotated[str, matching(r"[\w-]+", "is not a header's name")], str] = {}
    reasoning_effort: Text | None = None
    price: Annotated[Price | None, BeforeValidator(Price.to_fields)] = None
    context_window: PositiveInt | None = None
    requests_per_minute: Positive | None = None

    def key(self) -> str | None:
        """Read the API key from the variable that the profile names."""
        return _read_secret(self.api_key_env, "api_key_env") if self.api_key_env else None

    def filled_headers(self) -> dict[str, str]:
        """Give the headers, with each ${VARIABLE} replaced by its value."""
        filled = {}
        for name, template in self.headers.items():
            value = _VARIABLE.sub(lambda found: _read_secret(found[1], "headers"), template).strip()
            if not (value.isascii() and value.isprintable()):
                raise InputError(f"The profile's header {name} is not one line of ASCII. Mend it.")
            if _CREDENTIAL_HEADER.search(name):
                keep_secret(value.rpartition(" ")[2], name)  # as in "Bearer ..."
            filled[name] = value
        return filled


class _Profiles(Settings):
    format: int = Field(FORMAT_VERSION, ge=FORMAT_VERSION, le=FORMAT_VERSION)
    models: dict[str, Profile]


def find_profile(name: str, file: AnyPath | None) -> Profile:
    """Look up the profile called `name`. If there is none, take `name` to be litellm's."""
    from swe_eval.util.yaml_text import parse_yaml  # late, since a report needs no YAML

    usual = Path(platformdirs.user_config_dir("swe-eval"), "models.yaml")
    path = expand_path(file or os.environ.get("SWE_EVAL_PROFILES") or usual)
    profiles: dict[str, Profile] = {}
    if path != usual or path.exists():
        data = parse_yaml(read_text(path), path, scalars_as_text=True)
        require_written_format(data, path)
        profiles = validate_fields(_Profiles, data, path).models
    if file and name not in profiles and "/" not in name:
        hint = suggestion(name, profiles) or f" It has: {', '.join(profiles) or 'none'}."
        raise InputError(f"{path}: models: has no profile '{name}'.{hint}")
    return profiles.get(name) or validate_fields(Profile, {"model": name}, option("model"))


def _read_secret(variable: str, field: str) -> str:
    """Read a variable that must be set, and keep its value out of all that is written."""
    if not (value := os.environ.get(variable, "").strip() or read_key(variable)):
        raise InputError(
            f"The profile's {field} needs {variable}, which is not set. Set it {WHERE_KEYS_GO}."
        )
    keep_secret(value, variable)
    return value
