"""Counts, lists, sums of money and suggestions, as messages and reports write them."""

import difflib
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


def suggestion(word: str, known: Iterable[str]) -> str:
    nearest = difflib.get_close_matches(word, list(known), n=1)
    return f" Did you mean '{nearest[0]}'?" if nearest else ""
