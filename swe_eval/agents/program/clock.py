"""A program's working time, which its time limit is measured in."""

import math
import threading
import time

from swe_eval.sandbox.channel import SUSPENDED_SECONDS


class AttemptClock:
    """Counts the time in which the program works or is being answered.

    Waiting for a rate limit, a retry or the end of an outage is not the agent's time. How much of
    a request was such waiting is known only at its end, so the clock stands still until then.
    """

    def __init__(self) -> None:
        self.seconds = 0.0
        self.silent_seconds = 0.0  # since the last request ended
        self._requests = 0  # under way
        self._read_at = time.monotonic()
        self._counted: list[tuple[float, float]] = []  # answers' spans, since it last stood idle
        self._lock = threading.RLock()

    def advance(self) -> None:
        """Bring both figures up to date. It has to be called several times a second."""
        with self._lock:
            now = time.monotonic()
            passed, self._read_at = now - self._read_at, now
            if not self._requests:
                self._counted.clear()
                if passed < SUSPENDED_SECONDS:  # else this whole machine stood still
                    self.seconds += passed
                    self.silent_seconds += passed

    def begin_request(self) -> None:
        with self._lock:
            self.advance()
            self._requests += 1
            self.silent_seconds = 0

    def end_request(self, answering_seconds: float) -> None:
        """Count the time that the answer took, but not again where another overlapped it."""
        with self._lock:
            self.advance()
            self._requests -= 1
            before = _covered_seconds(self._counted)
            self._counted.append((self._read_at - answering_seconds, self._read_at))
            self.seconds += _covered_seconds(self._counted) - before


def _covered_seconds(spans: list[tuple[float, float]]) -> float:
    """Measure the time that lies within any of the spans."""
    total, reached = 0.0, -math.inf
    for start, end in sorted(spans):
        total += max(end - max(start, reached), 0)
        reached = max(reached, end)
    return total
