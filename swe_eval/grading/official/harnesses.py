"""What grading needs of a benchmark's harness, and whether a task has one that can run."""

import logging
import re
from collections.abc import Iterable
from functools import cache
from typing import Protocol
from urllib.request import getproxies

from swe_eval.errors import InputError
from swe_eval.grading.official.pro import ProHarness
from swe_eval.grading.official.results import Results
from swe_eval.grading.official.swe_bench import SweBenchHarness
from swe_eval.sandbox.machine import Machine
from swe_eval.sandbox.sandbox import Sandbox
from swe_eval.tasks.benchmark import Pro
from swe_eval.tasks.task import Task

log = logging.getLogger(__name__)


class Harness(Protocol):
    runs_unpatched: bool  # it goes on to the tests when a patch does not apply
    installing: str  # the shell source that installs the hidden tests
    test_command: str

    def prepare(self, sandbox: Sandbox) -> None: ...

    def apply(self, sandbox: Sandbox, patch: bytes) -> str | None:
        """None, or why the patch does not apply."""

    def test(self, sandbox: Sandbox, seconds: float, first: str = "") -> Results:
        """`first` is a command to run once the hidden tests are in place."""

    def failures_by_line(self, log: str) -> Iterable[str] | None:
        """None if the log cannot be read that way."""


def harness_of(task: Task) -> Harness:
    assert task.benchmark
    harness = task.benchmark.harness
    if isinstance(harness, Pro):
        if harness.run_script is None:
            raise InputError(
                f"{task.place}: SWE-bench Pro keeps its test scripts apart from its rows. Clone "
                "scaleapi/SWE-bench_Pro-os from GitHub, and name the clone with --scripts."
            )
        return ProHarness(task, harness)
    if harness.eval_script is None:
        raise InputError(
            f"{task.place}: is a classic row, with no eval_script, so it serves 'swe-eval import' "
            "but cannot be run. The version 5 rows are in the SWE-bench organisation's data sets "
            "on Hugging Face: give verified, lite, full or multilingual as TASKS."
        )
    return SweBenchHarness(task, harness)


def require_runnable(task: Task, machine: Machine) -> None:
    harness = harness_of(task)
    if machine.sandbox != "docker":
        raise InputError(f"{task.id}: runs in its official image, which needs --sandbox docker.")
    if not harness.runs_unpatched and re.search(r"(?i)chrome|karma", harness.test_command):
        _warn(
            "Some of these tasks test in a browser. swebench gives its containers SYS_ADMIN for "
            "that, and swe-eval does not"
        )
    if getproxies().keys() & {"http", "https"}:
        _warn("This machine has a proxy. Tests that need the network get none")


@cache
def _warn(difference: str) -> None:
    log.warning("%s: check with 'swe-eval grade --gold' that they pass without it.", difference)
