"""The same work on many items, a few at a time."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import TypeVar

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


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
