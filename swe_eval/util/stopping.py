"""Stopping a run from any of its threads, or by Ctrl-C and SIGTERM, and leaving nothing behind."""

import atexit
import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from types import FrameType
from typing import NoReturn

from swe_eval.errors import Cancelled
from swe_eval.util.atomic_write import remove_own


class Halted(Exception):
    """The run may ask its model nothing more. Never the fault of the attempt that meets it."""


class StopSignal:
    """Tells all the threads of a job to stop, and why."""

    def __init__(self) -> None:
        self.reason: str | None = None
        self.paused = False  # while the provider is down
        self.cancel = threading.Event()  # set when even commands and tests have to end
        self._halted = threading.Event()
        self._branches: list[StopSignal] = []

    def branch(self) -> "StopSignal":
        """Make the signal for a part of the job, which stops and pauses with it, or by itself."""
        branch = StopSignal()
        branch.cancel = self.cancel
        self._branches.append(branch)
        return branch

    def halt(self, reason: str, *, at_once: bool = False) -> None:
        """Allow no more model calls. Patches that exist are still graded, unless `at_once`."""
        self.reason = self.reason or reason
        if at_once:
            self.cancel.set()
        self._halted.set()
        for branch in self._branches:
            branch.halt(reason)

    def set_paused(self, paused: bool) -> None:
        self.paused = paused
        for branch in self._branches:
            branch.set_paused(paused)

    def sleep(self, seconds: float) -> None:
        """Wait before a model call. Raises Halted or Cancelled if the job stops meanwhile."""
        if self._halted.wait(seconds):
            raise Cancelled if self.cancel.is_set() else Halted(self.reason)


@contextmanager
def forwarding_signals(receive: Callable[[signal.Signals], None]) -> Iterator[None]:
    """Hand Ctrl-C and SIGTERM to `receive` during the block.

    A signal that is ignored stays so, and outside the main thread this does nothing.
    """
    earlier = {}
    if threading.current_thread() is threading.main_thread():
        for number in (signal.SIGINT, signal.SIGTERM):
            if signal.getsignal(number) not in (signal.SIG_IGN, None):
                earlier[number] = signal.signal(number, lambda n, _: receive(signal.Signals(n)))
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


def exit_at_once(number: int, frame: FrameType | None = None) -> NoReturn:
    """End the process for a signal, waiting for no thread, but leaving no unfinished file."""
    remove_own()
    os._exit(128 + number)


@contextmanager
def handling_signals() -> Iterator[None]:
    """Let Ctrl-C unwind the whole program, and a second one or SIGTERM end it at once."""

    def interrupt(number: int, frame: FrameType | None) -> None:
        _handle(signal.SIGINT, exit_at_once)
        raise KeyboardInterrupt

    _handle(signal.SIGINT, interrupt)
    _handle(signal.SIGTERM, exit_at_once)
    # Python drops its handlers as it shuts down, and a late Ctrl-C would change the exit status.
    atexit.register(signal.signal, signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        _handle(signal.SIGINT, exit_at_once)  # an exception would now be printed


def unwinding_on_signals() -> AbstractContextManager[None]:
    """Raise the first Ctrl-C or SIGTERM in the block, and let no later one cut its cleanup off."""
    is_unwinding = False

    def unwind(number: signal.Signals) -> None:
        nonlocal is_unwinding
        if not is_unwinding:
            is_unwinding = True
            raise KeyboardInterrupt if number is signal.SIGINT else SystemExit(128 + number)

    return forwarding_signals(unwind)


def _handle(number: signal.Signals, handler: Callable[[int, FrameType | None], None]) -> None:
    if signal.getsignal(number) is not signal.SIG_IGN:  # as in a shell's background job
        signal.signal(number, handler)
