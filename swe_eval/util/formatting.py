"""Counts, lists, sums of money and long output, as messages and reports write them."""

import codecs
import difflib
import io
from collections.abc import Iterable, Mapping
from typing import Any


def pluralize(number: int, noun: str) -> str:
    """Write a count with its noun, as in '1 task' and '1,200 tasks'."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def format_counts(counts: Mapping[Any, int]) -> str:
    """Write counts as '3 syntax, 1 no_patch', without those that are zero."""
    return ", ".join(f"{count} {name}" for name, count in counts.items() if count)


def format_share(count: int, total: int) -> str:
    """Write a share in whole percent, but 0% only for none and 100% only for all."""
    text = f"{count / total:.0%}"
    return {"0%": "<1%", "100%": ">99%"}.get(text, text) if 0 < count < total else text


def join_truncated(names: Iterable[str], most: int = 4) -> str:
    """Join the first few names, and count the rest."""
    every = list(names)
    joined = ", ".join(every[:most])
    return f"{joined} and {len(every) - most} more" if len(every) > most else joined


def join_with_and(names: Iterable[str]) -> str:
    """Join names as 'a, b and c'."""
    *others, last = list(names) or [""]
    return f"{', '.join(others)} and {last}" if others else last


def capitalize(text: str) -> str:
    """Give text a capital letter and, unlike `str.capitalize`, leave the rest as it is."""
    return text[:1].upper() + text[1:]


def dollars(cost: float | None) -> str:
    """Write a cost, with more decimals if it is under ten cents."""
    if cost is None:
        return "unknown"
    decimals = 4 if 0 < cost < 0.1 else 2
    return f"${cost:,.{decimals}f}"


def duration(seconds: float) -> str:
    """Write a length of time roughly, as in '40 s' and '2 h 05 min'."""
    if seconds < 100:
        return f"{max(seconds, 1):.0f} s"
    hours, minutes = divmod(round(seconds / 60), 60)
    return f"{hours} h {minutes:02} min" if hours else f"{minutes} min"


def suggestion(word: str, known: Iterable[str]) -> str:
    """Write " Did you mean ...?" for the end of an error, or "" if nothing known is close."""
    nearest = difflib.get_close_matches(word, list(known), n=1)
    return f" Did you mean '{nearest[0]}'?" if nearest else ""


class CappedOutput:
    """Keeps the first and last characters of a stream, `limit` in all, and counts the rest."""

    def __init__(self, limit: int) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._head_limit = limit // 2
        self._tail_limit = limit - limit // 2
        self._head = io.StringIO(newline="")
        self._tail = io.StringIO(newline="")
        self._seen = 0

    def write(self, data: bytes, *, final: bool = False) -> None:
        text = self._decoder.decode(data, final)
        self._seen += len(text)
        room = self._head_limit - self._head.tell()
        self._head.write(text[:room])
        self._tail.write(text[room:])
        if self._tail.tell() > 2 * self._tail_limit:  # seldom, since the limit may be large
            kept = self._tail.getvalue()[-self._tail_limit :]
            self._tail = io.StringIO(newline="")
            self._tail.write(kept)

    def text(self) -> str:
        """End the stream, and give what was kept, with a note of how much was cut."""
        self.write(b"", final=True)
        head = self._head.getvalue()
        tail = self._tail.getvalue()[-self._tail_limit :]
        cut = self._seen - len(head) - len(tail)
        gap = f"\n[... {cut:,} characters cut ...]\n" if cut else ""
        return head + gap + tail


def truncate_middle(text: str, limit: int) -> str:
    """Cut the middle out of a text that has more than `limit` characters."""
    output = CappedOutput(limit)
    output.write(text.encode(errors="replace"))
    return output.text()
