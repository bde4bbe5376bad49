"""Running a plug-in so that it can neither hide nor outlast what ends an attempt."""

import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from swe_eval.agent.plugins import describe, located
from swe_eval.errors import ContextOverflow, ScaffoldError, ToolError

_POLL_SECONDS = 0.5
_CLEAN_UP_SECONDS = 1


class _Over(BaseException):
    """Unwinds a plug-in, past its `except Exception`."""


class Guard:
    def __init__(self, file: str, seconds: float) -> None:
        """`seconds` is how long the code in `file` may run between two calls to us."""
        self._file, self._seconds = file, seconds
        self._lock, self._over = threading.Lock(), threading.Event()
        self._idle_since = time.monotonic()
        self._ending: BaseException | None = None

    @contextmanager
    def serving(self) -> Iterator[None]:
        """Around our own work for the plug-in, which gets it one call at a time."""
        with self._lock:
            if self._over.is_set():
                raise _Over
            try:
                yield
            except ContextOverflow:
                raise
            except BaseException as error:
                self._ending = error
                self._over.set()
                raise _Over from None
            finally:
                self._idle_since = time.monotonic()

    def run(self, function: Callable[[], Any], passing: type[ToolError | ContextOverflow]) -> Any:
        """Raises what ended our work for it. Its own errors, but for `passing`, are its fault."""
        returned, raised = [], []

        def work() -> None:
            try:
                returned.append(function())
            except BaseException as error:
                raised.append(error)
            self._over.set()

        thread = threading.Thread(target=work, daemon=True)
        thread.start()
        while not self._over.wait(_POLL_SECONDS):
            if not self._lock.locked() and time.monotonic() - self._idle_since > self._seconds:
                self._over.set()
                frames = traceback.extract_stack(sys._current_frames().get(thread.ident or 0))
                problem = f"still running after {self._seconds:g} s (limits.request_seconds)."
                raise ScaffoldError(located(frames, self._file, problem))
        with self._lock:  # another thread of the plug-in's may be in mid-call
            ending = self._ending
        thread.join(_CLEAN_UP_SECONDS)
        if ending:
            raise ending
        if raised and isinstance(raised[0], passing):
            raise raised[0]
        if raised:
            raise ScaffoldError(describe(raised[0], self._file))
        return returned[0]
