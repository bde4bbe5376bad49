"""Turning Ctrl-C and SIGTERM into messages, so that neither lands in the middle of a write."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def forwarding_signals(receive: Callable[[signal.Signals], None]) -> Iterator[None]:
    """Leaves alone a signal that is ignored, and does nothing outside the main thread."""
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
