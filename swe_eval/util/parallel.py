"""The same work on many items, in threads that cannot keep this process alive."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from queue import Empty, SimpleQueue
from typing import Generic, TypeVar

from swe_eval.util.stopping import StopSignal

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


@dataclass(frozen=True)
class Finished(Generic[_Item, _Result]):
    """An item whose work has ended."""

    item: _Item
    outcome: _Result | BaseException  # what the work returned, or what it raised
    seconds: float


class WorkerThreads(Generic[_Item, _Result]):
    """Does `work` on each item in a thread of its own. Only one thread may start and wait."""

    def __init__(self, work: Callable[[_Item], _Result]) -> None:
        self.running: list[_Item] = []
        self._work = work
        self._threads: list[threading.Thread] = []
        self._finished = SimpleQueue[Finished[_Item, _Result] | None]()

    def start(self, item: _Item) -> None:
        # A daemon, so that a thread which is stuck in a call cannot keep the process alive.
        thread = threading.Thread(target=self._run, args=(item,), daemon=True)
        thread.start()
        self._threads = [*(each for each in self._threads if each.is_alive()), thread]
        self.running.append(item)

    def wait(self, seconds: float | None = None) -> Finished[_Item, _Result] | None:
        """Give the next item that ends, or None if time runs out or `wake` is called first."""
        try:
            finished = self._finished.get(timeout=seconds)
        except Empty:
            return None
        if finished:
            self.running.remove(finished.item)
        return finished

    def join(self) -> None:
        """Wait until all the work has ended, whatever comes of it."""
        for thread in self._threads:
            thread.join()

    def wake(self) -> None:
        """Cut a wait short. It may be called from a signal handler."""
        self._finished.put(None)

    def _run(self, item: _Item) -> None:
        began = time.monotonic()
        outcome: _Result | BaseException
        try:
            outcome = self._work(item)
        except BaseException as error:
            outcome = error
        self._finished.put(Finished(item, outcome, time.monotonic() - began))


def in_parallel(
    work: Callable[[_Item], _Result],
    items: Iterable[_Item],
    workers: int,
    stop_signal: StopSignal,
    *,
    has_room: Callable[[int], bool] = lambda running: True,
    is_wanted: Callable[[_Item], bool] = lambda item: True,
) -> Iterator[_Result]:
    """Do `work` on up to `workers` items at once, and yield the results as they come.

    The next item is taken only while `has_room`, which is told how many are running. One that is
    not wanted when its turn comes is passed over. On an error or Ctrl-C, the workers are told to
    stop, and clean up before it is raised.
    """
    threads, waiting = WorkerThreads(work), iter(items)
    try:
        while True:
            while len(threads.running) < workers and has_room(len(threads.running)):
                try:
                    item = next(waiting)
                except StopIteration:
                    break
                if is_wanted(item):
                    threads.start(item)
            if not threads.running:
                return
            finished = threads.wait()
            assert finished
            if isinstance(finished.outcome, BaseException):
                raise finished.outcome
            yield finished.outcome
    except BaseException:
        stop_signal.halt("It was stopped.", at_once=True)
        threads.join()
        raise
