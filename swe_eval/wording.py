"""Counts, lists and sums of money, as messages and reports write them."""

from collections.abc import Iterable, Mapping
from typing import Any


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def tallied(counts: Mapping[Any, int]) -> str:
    return ", ".join(f"{count} {name}" for name, count in counts.items() if count)


def listed(names: Iterable[str], most: int = 4) -> str:
    every = list(names)
    return ", ".join(every[:most]) + (f" and {len(every) - most} more" if every[most:] else "")


def dollars(cost: float | None) -> str:
    return "unknown" if cost is None else f"${cost:,.{4 if 0 < cost < 0.1 else 2}f}"
