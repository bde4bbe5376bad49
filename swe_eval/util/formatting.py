"""Counts, lists, sums of money and long output, as messages and reports write them."""

import codecs
import difflib
import io
from collections.abc import Iterable, Mapping
from typing import Any


def pluralize(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def format_counts(counts: Mapping[Any, int]) -> str:
    return ", ".join(f"{count} {name}" for name, count in counts.items() if count)


def join_truncated(names: Iterable[str], most: int = 4) -> str:
    every = list(names)
    return ", ".join(every[:most]) + (f" and {len(every) - most} more" if len(every) > most else "")


def dollars(cost: float | None) -> str:
    return "unknown" if cost is None else f"${cost:,.{4 if 0 < cost < 0.1 else 2}f}"


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{max(seconds, 1):.0f} s"
    hours, minutes = divmod(round(seconds / 60), 60)
    return f"{hours} h {minutes:02} min" if hours else f"{minutes} min"


def suggestion(word: str, known: Iterable[str]) -> str:
    nearest = difflib.get_close_matches(word, list(known), n=1)
    return f" Did you mean '{nearest[0]}'?" if nearest else ""


class CappedOutput:
    """Keeps the first and last characters of a stream, `limit` in all, and counts the rest."""

    def __init__(self, limit: int) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._head_limit = limit // 2
        self._tail_limit = limit - limit // 2
        self._head, self._tail = io.StringIO(newline=""), io.StringIO(newline="")
        self._seen = 0

    def write(self, data: bytes, *, final: bool = False) -> None:
        text = self._decoder.decode(data, final)
        self._seen += len(text)
        room = self._head_limit - self._head.tell()
        self._head.write(text[:room])
        self._tail.write(text[room:])
        if self._tail.tell() > 2 * self._tail_limit:  # seldom, since the limit may be large
            kept, self._tail = self._tail.getvalue()[-self._tail_limit :], io.StringIO(newline="")
            self._tail.write(kept)

    def text(self) -> str:
        self.write(b"", final=True)
        head, tail = self._head.getvalue(), self._tail.getvalue()[-self._tail_limit :]
        cut = self._seen - len(head) - len(tail)
        gap = f"\n[... {cut:,} characters cut ...]\n" if cut else ""
        return head + gap + tail


def capped(text: str, limit: int) -> str:
    output = CappedOutput(limit)
    output.write(text.encode(errors="replace"))
    return output.text()
