"""Stopping a run from any of its threads."""

import threading

from swe_eval.errors import Cancelled


class Halted(Exception):
    """The run may ask its model nothing more. Never the fault of the attempt that meets it."""


class Brake:
    def __init__(self) -> None:
        self.reason: str | None = None
        self.paused = False  # while the provider is down
        self.cancel = threading.Event()  # set when even commands and tests have to end
        self._halted = threading.Event()

    def halt(self, reason: str, *, at_once: bool = False) -> None:
        """No more model calls. Patches that exist are still graded, unless `at_once`."""
        self.reason = self.reason or reason
        if at_once:
            self.cancel.set()
        self._halted.set()

    def sleep(self, seconds: float) -> None:
        """A wait for the model's sake, which a halt cuts short."""
        if self._halted.wait(seconds):
            raise Cancelled if self.cancel.is_set() else Halted(self.reason)
