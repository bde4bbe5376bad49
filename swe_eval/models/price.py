"""A price that the user states, for models that litellm's list lacks or has wrong."""

import math
from typing import Self

from swe_eval.errors import InputError
from swe_eval.files import Record
from swe_eval.trajectory.events import Usage


class Price(Record):
    """US dollars for a million tokens."""

    input: float
    output: float
    cache_read: float
    cache_write: float

    @classmethod
    def parse(cls, text: str) -> Self:
        try:
            rates = [float(part.strip().removeprefix("$")) for part in text.split(",")]
        except ValueError:
            rates = []
        if len(rates) not in (2, 4) or not all(0 <= rate < math.inf for rate in rates):
            raise InputError(
                f"--price '{text}': give dollars a million tokens as INPUT,OUTPUT or "
                "INPUT,OUTPUT,CACHE_READ,CACHE_WRITE, such as 3,15."
            )
        read, write = rates[2:] or (rates[0], rates[0])
        return cls(input=rates[0], output=rates[1], cache_read=read, cache_write=write)

    def of(self, usage: Usage) -> float:
        return float(sum(rate * getattr(usage, kind) for kind, rate in self)) / 1e6
