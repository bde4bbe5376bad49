"""A price that the user states, for models that litellm's list lacks or has wrong."""

from typing import Annotated, Self

from pydantic import Field

from swe_eval.errors import InputError
from swe_eval.files import Settings
from swe_eval.trajectory.events import Usage

Rate = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class Price(Settings):
    """US dollars for a million tokens."""

    input: Rate
    output: Rate
    cache_read: Rate
    cache_write: Rate

    @classmethod
    def parse(cls, text: str) -> Self:
        try:
            return cls.model_validate(cls.written(text))
        except ValueError:
            raise InputError(
                f"--price '{text}': give dollars a million tokens as INPUT,OUTPUT or "
                "INPUT,OUTPUT,CACHE_READ,CACHE_WRITE, such as 3,15."
            ) from None

    @classmethod
    def written(cls, value: object) -> object:
        """From a price as people write it. Cached tokens cost as input unless they are priced."""
        if isinstance(value, str) and len(parts := value.split(",")) in (2, 4):
            value = dict(zip(cls.model_fields, parts, strict=False))
        if value is not None and not isinstance(value, dict):
            raise ValueError("write dollars a million tokens as {input: 3, output: 15}")
        if not value:
            return None
        rates = {kind: str(rate).strip().removeprefix("$") for kind, rate in value.items()}
        return dict.fromkeys(("cache_read", "cache_write"), rates.get("input", "0")) | rates

    def of(self, usage: Usage) -> float:
        return float(sum(rate * getattr(usage, kind) for kind, rate in self)) / 1e6
