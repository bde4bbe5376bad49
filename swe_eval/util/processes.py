"""The same work on many items, in forked processes that end when this one does.

The standard pools will not do. Their workers go on waiting for a parent that was killed, and
those that spawn also start a resource tracker, and run the caller's script again.
"""

import gc
import logging
import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from logging.handlers import QueueHandler
from multiprocessing import current_process, get_context, parent_process
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from queue import SimpleQueue
from traceback import format_exc
from typing import Any, NamedTuple, TypeVar

from swe_eval.errors import InfrastructureError
from swe_eval.util.stopping import exit_at_once, unwinding_on_signals

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

ITEMS_WORTH_A_PROCESS = 8
MAX_WORKERS = 8  # each takes some 30 MB of its own, and an import is to stay under 500 MB
_QUEUED = 3  # items that a worker is given at once, so that it need not wait for this process
_AHEAD = 16  # results for each worker, that may be held until a slower item's has come
_STOP_SIGNALS = {signal.SIGINT, signal.SIGTERM}


def workers_for(items: int) -> int:
    """Say how many processes pay for so many items, each of which takes some milliseconds."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, MAX_WORKERS, items // ITEMS_WORTH_A_PROCESS)


def map_on_every_core(work: Callable[[_Item], _Result], items: Sequence[_Item]) -> list[_Result]:
    """List what `work` gives for each item, using other processes if there are enough items."""
    with in_processes(work, items, workers_for(len(items))) as results:
        return list(results)


@contextmanager
def in_processes(
    work: Callable[[_Item], _Result], items: Sequence[_Item], workers: int
) -> Iterator[Iterator[_Result]]:
    """Do `work` on each item, and give the results in the items' order, as `map` does.

    What it logs or raises arrives here with the result, but what it changes in memory may not.
    Where forking is not safe, this process does all the work.
    """
    # A fork would inherit the locks that other threads hold, and nobody to release them.
    if workers < 2 or threading.active_count() > 1 or current_process().daemon:
        yield map(work, items)
        return
    started: list[_Worker] = []
    with unwinding_on_signals():
        try:
            # Signals wait until each worker has its own handlers, and is on the list to be ended.
            blocked = signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)
            try:
                with suppress(OSError):  # the system allows no more processes
                    while len(started) < workers:
                        started.append(_start_worker(lambda number: work(items[number])))
            finally:
                signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
            yield _hand_out(len(items), started) if started else map(work, items)
        finally:
            for worker in started:
                worker.process.terminate()
            for worker in started:
                worker.process.join()
                worker.pipe.close()


class _Outcome(NamedTuple):
    """What came of one item."""

    number: int
    result: Any
    error: Exception | None
    logged: list[logging.LogRecord]


@dataclass
class _Worker:
    """A process that is sent the numbers of items, and sends back their outcomes."""

    process: BaseProcess
    pipe: Connection
    pending: int = 0

    def give(self, number: int) -> None:
        self.pending += 1
        with suppress(ConnectionError):  # `receive` says that it has ended
            self.pipe.send(number)

    def receive(self) -> _Outcome:
        try:
            outcome: _Outcome = self.pipe.recv()
        except (EOFError, OSError):
            self.process.join()
            raise InfrastructureError(
                f"A worker process ended with status {self.process.exitcode}, perhaps for lack "
                "of memory. Repeat the command."
            ) from None
        self.pending -= 1
        return outcome


def _start_worker(work: Callable[[int], object]) -> _Worker:
    context = get_context("fork")
    ours, theirs = context.Pipe()
    with theirs:
        process = context.Process(target=_serve, args=(work, theirs))
        process.start()
    return _Worker(process, ours)


def _hand_out(count: int, workers: Sequence[_Worker]) -> Iterator[Any]:
    """Give each item to the worker that has the least to do, and yield the results in order."""
    arrived: dict[int, _Outcome] = {}
    given = 0
    for due in range(count):
        while due not in arrived:
            while given < min(count, due + _AHEAD * len(workers)):
                idlest = min(workers, key=lambda worker: worker.pending)
                if idlest.pending == _QUEUED:
                    break
                idlest.give(given)
                given += 1
            ready = wait([worker.pipe for worker in workers])
            outcomes = (worker.receive() for worker in workers if worker.pipe in ready)
            arrived |= {outcome.number: outcome for outcome in outcomes}
        outcome = arrived.pop(due)
        for record in outcome.logged:
            logging.getLogger(record.name).handle(record)
        if outcome.error:
            raise outcome.error
        yield outcome.result


def _serve(work: Callable[[int], object], parent: Connection) -> None:
    """Run in a worker: answer each item's number with its outcome, until the process is ended."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # a terminal sends it to the parent too
    signal.signal(signal.SIGTERM, exit_at_once)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOP_SIGNALS)
    gc.freeze()  # else a collection would copy all the memory that it shares with its parent
    records = SimpleQueue[logging.LogRecord]()
    log = logging.getLogger("swe_eval")
    log.handlers, log.propagate = [QueueHandler(records)], False
    with suppress(EOFError, ConnectionError):  # the parent was killed
        while True:
            number, result, error = parent.recv(), None, None
            try:
                result = work(number)
            except Exception as raised:
                raised.add_note(f"In a worker process:\n{format_exc()}")
                error = raised
            logged = [records.get() for _ in range(records.qsize())]
            parent.send(_Outcome(number, result, error, logged))


def _exit_with_parent() -> None:
    parent = parent_process()
    assert parent
    parent.join()
    exit_at_once(signal.SIGTERM)
