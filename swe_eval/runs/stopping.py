"""How Ctrl-C and SIGTERM end a process, so that it leaves nothing behind."""

import atexit
import os
import signal
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from types import FrameType
from typing import NoReturn

from swe_eval.runs.batch.signals import forwarding_signals
from swe_eval.unfinished import remove_own


def exit_at_once(number: int, frame: FrameType | None = None) -> NoReturn:
    """End the process for a signal, waiting for no thread, but leaving no unfinished file."""
    remove_own()
    os._exit(128 + number)


@contextmanager
def handling_signals() -> Iterator[None]:
    """Around a whole program: Ctrl-C unwinds it, and a second one or SIGTERM ends it at once."""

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
