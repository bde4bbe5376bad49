"""Days of the week by name, kept apart from the locale so a plan reads the same everywhere."""

from datetime import date

NAMES = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")


def parse_weekdays(text: str) -> frozenset[int]:
    """Read `mon,wed`, `mon-fri` or a range over the weekend such as `fri-mon`."""
    days: set[int] = set()
    for item in text.split(","):
        first, dash, last = item.partition("-")
        start = _number(first)
        extra = (_number(last) - start) % 7 if dash else 0
        days.update((start + step) % 7 for step in range(extra + 1))
    return frozenset(days)


def label(day: date) -> str:
    return f"{NAMES[day.weekday()].title()} {day}"


def _number(name: str) -> int:
    key = name.strip().lower()
    if key not in NAMES:
        raise ValueError(f"{name!r} is not one of {', '.join(NAMES)}")
    return NAMES.index(key)
