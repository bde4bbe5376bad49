import logging
import multiprocessing
import os
import subprocess
import sys
import threading

import pytest

from swe_eval.errors import InputError
from swe_eval.util.processes import in_processes

log = logging.getLogger("swe_eval.test")


@pytest.fixture
def alone(monkeypatch):
    """Other tests leave idle threads behind, beside which nothing would be forked."""
    monkeypatch.setattr(threading, "active_count", lambda: 1)


def pids_of_workers():
    with in_processes(lambda _: os.getpid(), range(20), 2) as pids:
        return set(pids)


def test_the_work_is_shared_among_other_processes(alone):
    assert len(pids_of_workers() - {os.getpid()}) == 2
    assert not multiprocessing.active_children()


def test_results_and_messages_keep_their_order_though_a_later_item_ends_first(alone, caplog):
    reader, writer = os.pipe()

    def work(number):
        if number == 0:
            os.read(reader, 1)
        elif number == 3:
            os.write(writer, b"!")
        log.warning("item %d", number)
        return -number

    with in_processes(work, range(100), 2) as results:
        assert list(results) == [-number for number in range(100)]
    assert caplog.messages == [f"item {number}" for number in range(100)]
    os.close(reader)
    os.close(writer)


def test_the_error_of_the_earliest_item_is_raised_after_the_results_before_it(alone):
    def work(number):
        if number >= 5:
            raise InputError(f"item {number}")
        return number

    seen = []
    with pytest.raises(InputError, match="item 5"), in_processes(work, range(50), 2) as results:
        seen.extend(results)
    assert seen == [0, 1, 2, 3, 4]
    assert not multiprocessing.active_children()


def test_nothing_is_forked_beside_another_thread():
    found = []
    thread = threading.Thread(target=lambda: found.append(pids_of_workers()))
    thread.start()
    thread.join()
    assert found == [{os.getpid()}]


def test_a_worker_of_the_callers_own_pool_does_the_work_itself(alone, monkeypatch):
    monkeypatch.setattr(multiprocessing.current_process(), "daemon", True)
    assert pids_of_workers() == {os.getpid()}


def test_the_work_is_done_here_if_the_system_allows_no_more_processes(alone, monkeypatch):
    def refuse():
        raise BlockingIOError

    monkeypatch.setattr(os, "fork", refuse)
    assert pids_of_workers() == {os.getpid()}


def test_a_script_with_no_main_guard_runs_once(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import atexit\n"
        "from swe_eval.util.processes import in_processes\n"
        "print('begun')\n"
        "atexit.register(print, 'ended')\n"
        "with in_processes(abs, [-1, -2, -3], 2) as results:\n"
        "    print(list(results))\n"
    )
    assert subprocess.check_output([sys.executable, script]) == b"begun\n[1, 2, 3]\nended\n"
