"""The same work on many items, in threads or in processes that end when this one does.

The standard pools will not do. Their workers go on waiting for a parent that was killed, and
those that spawn also start a resource tracker, which ends only after its parent.
"""

import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from multiprocessing import get_context, parent_process
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from traceback import format_exc
from typing import TypeVar

from swe_eval.errors import InfrastructureError
from swe_eval.util.stopping import exit_at_once, unwinding_on_signals

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

_STOP_SIGNALS = {signal.SIGINT, signal.SIGTERM}


def in_parallel(
    work: Callable[[_Item], _Result], items: Sequence[_Item], workers: int, cancel: threading.Event
) -> Iterator[_Result]:
    """Results as they come. On Ctrl-C the workers are told to stop, and clean up first."""
    with ThreadPoolExecutor(workers) as pool:
        try:
            for future in as_completed([pool.submit(work, item) for item in items]):
                yield future.result()
        except BaseException:
            cancel.set()
            pool.shutdown(cancel_futures=True)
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
