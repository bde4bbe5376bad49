"""What all the requests of a run pass through, so that workers slow down and pause together."""

import logging
import threading
import time
from collections.abc import Callable

from swe_eval.brake import Brake

log = logging.getLogger(__name__)

MAX_PROBE_GAP_SECONDS = 60
MAX_SPACING_SECONDS = 10
_POLL_SECONDS = 0.2


class Gate:
    def __init__(self, brake: Brake, per_minute: float | None, outage_seconds: float) -> None:
        self.outages = 0  # that are over
        self._brake, self._outage_seconds = brake, outage_seconds
        self._least_spacing = 60 / per_minute if per_minute else 0
        self._learned_spacing = 0.0  # grows with each rate limit, and shrinks with each answer
        self._next_turn = self._held_until = 0.0
        self._lock, self._queue, self._probing = (threading.Lock() for _ in range(3))

    def wait_for_turn(self) -> None:
        with self._queue:
            self._brake.sleep(0)
            while (left := self._seconds_to_wait()) > 0:
                self._brake.sleep(min(left, _POLL_SECONDS))
            self._next_turn = time.monotonic() + max(self._least_spacing, self._learned_spacing)

    def answered(self) -> None:
        with self._lock:
            self._learned_spacing *= 0.9 if self._learned_spacing > 0.01 else 0

    def hold(self, seconds: float) -> None:
        """A rate limit. Without spacing, all who waited would come back in the same instant."""
        with self._lock:
            now = time.monotonic()
            if now >= self._held_until:  # requests that were sent together count once
                self._learned_spacing = min(2 * self._learned_spacing or 0.1, MAX_SPACING_SECONDS)
            self._held_until = max(self._held_until, now + seconds)

    def ride_out(self, outages_before: int, probe: Callable[[], str | None]) -> bool:
        """After a request has used up its retries: whether an outage was why, and is now over.

        `probe` gives the provider's complaint about a trivial request, or None if it has none.
        """
        with self._probing:
            self._brake.sleep(0)
            if self.outages > outages_before:
                return True
            if not (complaint := probe()):
                return False
            self._pause(probe, complaint)
            self.outages += 1
            return True

    def _pause(self, probe: Callable[[], str | None], complaint: str | None) -> None:
        began, gap = time.monotonic(), 1.0
        log.warning("Paused until the provider is back; sandboxes are kept. %.200s", complaint)
        self._brake.paused = True
        try:
            while complaint:
                if (left := began + self._outage_seconds - time.monotonic()) <= 0:
                    minutes = f"{self._outage_seconds / 60:g} minutes (--outage-minutes)"
                    self._brake.halt(f"The provider was down for {minutes}. {complaint:.300}")
                self._brake.sleep(min(gap, max(left, 0)))
                complaint, gap = probe(), min(2 * gap, MAX_PROBE_GAP_SECONDS)
        finally:
            self._brake.paused = False
        log.info("The provider is back, after %.0f s.", time.monotonic() - began)

    def _seconds_to_wait(self) -> float:
        if self._brake.paused:
            return _POLL_SECONDS
        return max(self._next_turn, self._held_until) - time.monotonic()
