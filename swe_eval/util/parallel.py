"""The same work on many items, in threads or in processes that end when this one does.

The standard pools will not do. Their workers go on waiting for a parent that was killed, and
those that spawn also start a resource tracker, which ends only after its parent.
"""

import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from multiprocessing import get_context, parent_process
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from queue import Empty, SimpleQueue
from traceback import format_exc
from typing import Generic, TypeVar

from swe_eval.errors import InfrastructureError
from swe_eval.util.stopping import StopSignal, exit_at_once, unwinding_on_signals

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

_STOP_SIGNALS = {signal.SIGINT, signal.SIGTERM}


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


def in_processes(
    work: Callable[[_Item], None], items: Sequence[_Item], workers: int, on_done: Callable[[], None]
) -> None:
    """Do `work` on each item, and call `on_done` here after each. The first error ends it all."""
    # A fork would inherit the locks that other threads hold, and nobody to release them.
    if workers < 2 or threading.active_count() > 1:
        for item in items:
            work(item)
            on_done()
        return
    context, started = get_context("fork"), dict[Connection, BaseProcess]()
    with unwinding_on_signals():
        try:
            # Signals wait until each worker has its own handlers, and is on the list to be ended.
            blocked = signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)
            try:
                for first in range(workers):
                    reader, writer = context.Pipe(duplex=False)
                    with writer:
                        share = items[first::workers]
                        process = context.Process(target=_work, args=(work, share, writer))
                        process.start()
                    started[reader] = process
            finally:
                signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
            _follow(started, on_done)
        finally:
            for worker in started.values():
                worker.terminate()
            for reader, worker in started.items():
                worker.join()
                reader.close()


def _follow(started: dict[Connection, BaseProcess], on_done: Callable[[], None]) -> None:
    """Wait until all workers have ended, and raise the first error that one reports."""
    running = dict(started)
    while running:
        ready = wait(running)
        for reader in [each for each in running if each in ready]:
            try:
                error = reader.recv()
            except EOFError:
                (worker := running.pop(reader)).join()
                if worker.exitcode:
                    raise InfrastructureError(
                        f"A worker process ended with status {worker.exitcode}, perhaps for lack "
                        "of memory. Repeat the command."
                    ) from None
            else:
                if error:
                    raise error
                on_done()


def _work(work: Callable[[_Item], None], items: Sequence[_Item], parent: Connection) -> None:
    """Run in a worker: send None for each item that is done, or the error that stopped it."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # a terminal sends it to the parent too
    signal.signal(signal.SIGTERM, exit_at_once)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOP_SIGNALS)
    try:
        for item in items:
            work(item)
            parent.send(None)
    except Exception as error:
        error.add_note(f"In a worker process:\n{format_exc()}")
        parent.send(error)


def _exit_with_parent() -> None:
    parent = parent_process()
    assert parent
    parent.join()
    exit_at_once(signal.SIGTERM)
