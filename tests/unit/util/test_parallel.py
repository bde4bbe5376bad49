"""Worker threads, and the progress that is counted from them."""

import logging
import threading

import pytest

from swe_eval.util.parallel import in_parallel
from swe_eval.util.progress import Observer, ProgressCounter
from swe_eval.util.stopping import StopSignal


def test_as_many_run_at_once_as_there_are_workers_and_no_more():
    together, lock, running, most = threading.Barrier(3, timeout=30), threading.Lock(), [], []

    def work(item):
        with lock:
            running.append(item)
            most.append(len(running))
        together.wait()
        with lock:
            running.remove(item)
        return item * 2

    assert sorted(in_parallel(work, range(9), 3, StopSignal())) == list(range(0, 18, 2))
    assert max(most) == 3


def test_items_are_taken_only_while_there_is_room_and_unwanted_ones_are_passed_over():
    items, kept = iter(range(100)), []
    for result in in_parallel(
        lambda item: item,
        items,
        8,
        StopSignal(),
        has_room=lambda running: len(kept) + running < 3,
        is_wanted=lambda item: item % 2,
    ):
        kept.append(result)
    assert sorted(kept) == [1, 3, 5] and next(items) == 6


def test_an_error_stops_the_others_which_clean_up_before_it_is_raised():
    stop_signal, cleaned = StopSignal(), []

    def work(item):
        if item == "bad":
            raise ValueError(item)
        cleaned.append((item, stop_signal.cancel.wait(30)))

    with pytest.raises(ValueError, match="bad"):
        list(in_parallel(work, ["slow", "bad", "never"], 2, stop_signal))
    assert cleaned == [("slow", True)]


def test_progress_goes_to_the_logger_unless_an_observer_takes_it(caplog):
    caplog.set_level(logging.INFO, "swe_eval")
    counter = ProgressCounter(Observer(), total=3, done=1)
    counter.advance("a is ready", spent=0.5)
    assert caplog.messages == ["[2/3] a is ready | $0.50"]
