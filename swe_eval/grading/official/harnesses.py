"""The benchmarks' harnesses, and running their tests in fresh containers."""

import logging
import re
import shlex
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cache
from typing import Protocol
from urllib.request import getproxies

from swe_eval.errors import InputError
from swe_eval.grading.grade import GoldFinding, ending_of, find_once
from swe_eval.grading.official.pro import ProHarness
from swe_eval.grading.official.results import Results
from swe_eval.grading.official.swe_bench import SweBenchHarness
from swe_eval.grading.runners.base import new_folder
from swe_eval.patch.git_objects import GitObjectStore
from swe_eval.sandbox.base import BaseSandbox, SandboxBroken
from swe_eval.sandbox.capture import install
from swe_eval.sandbox.environment import Environment
from swe_eval.tasks.formats.swe_bench import Pro, SweBench
from swe_eval.tasks.task import Task

log = logging.getLogger(__name__)


class Harness(Protocol):
    runs_unpatched: bool  # it goes on to the tests when a patch does not apply
    installing: str  # the shell source that installs the hidden tests
    test_command: str

    def prepare(self, sandbox: BaseSandbox) -> None: ...

    def apply(self, sandbox: BaseSandbox, patch: bytes) -> str | None:
        """None, or why the patch does not apply."""

    def test(self, sandbox: BaseSandbox, seconds: float, first: str = "") -> Results:
        """`first` is a command to run once the hidden tests are in place."""

    def failures_by_line(self, log: str) -> Iterable[str] | None:
        """None if the log cannot be read that way."""


def harness_of(task: Task) -> Harness:
    harness = task.grading
    if isinstance(harness, Pro):
        if harness.run_script is None:
            raise InputError(
                f"{task.place}: SWE-bench Pro keeps its test scripts apart from its rows. Clone "
                "scaleapi/SWE-bench_Pro-os from GitHub, and name the clone with --scripts."
            )
        return ProHarness(task, harness)
    assert isinstance(harness, SweBench)
    if harness.eval_script is None:
        raise InputError(
            f"{task.place}: is a classic row, with no eval_script, so it serves 'swe-eval import' "
            "but cannot be run. The version 5 rows are in the SWE-bench organisation's data sets "
            "on Hugging Face: give verified, lite, full or multilingual as TASKS."
        )
    return SweBenchHarness(task, harness)


def require_runnable(task: Task) -> None:
    harness = harness_of(task)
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


class NetworkNeed(GoldFinding):
    """It is not conclusive if the gold patch fails with the network too."""

    is_needed: bool


@dataclass(frozen=True)
class OfficialRuns:
    environment: Environment
    harness: Harness
    trees: GitObjectStore
    network: bool = False

    def sandbox(self) -> AbstractContextManager[BaseSandbox]:
        return self.environment.published_sandbox(network=self.network)

    def test(self, sandbox: BaseSandbox, first: str = "") -> Results:
        """Run the benchmark's script. `first` runs once the hidden tests are in place."""
        environment = self.environment
        seconds = environment.test_seconds
        try:
            return self.harness.test(sandbox, seconds, first)
        except SandboxBroken as error:
            return Results(ending_of(error), detail=str(error))

    def test_tree(self, tree: str) -> Results:
        with self.sandbox() as sandbox:
            return self.test_altered(sandbox, tree, {})

    def test_altered(self, sandbox: BaseSandbox, tree: str, files: Mapping[str, bytes]) -> Results:
        """Test `tree`, with `files` written over the hidden tests that the script installs."""
        self.harness.prepare(sandbox)
        install(sandbox, self.trees, self.environment.snapshot, tree)
        folder = new_folder(sandbox)
        if files:
            sandbox.write_files(folder, {str(n): text for n, text in enumerate(files.values())})
        places = (shlex.quote(f"{sandbox.root}/{path}") for path in files)
        return self.test(sandbox, "; ".join(f"cat {folder}/{n} >{p}" for n, p in enumerate(places)))

    def test_gold(self) -> Results:
        """Test the gold patch, applied as the benchmark applies any other."""
        with self.sandbox() as sandbox:
            self.harness.prepare(sandbox)
            self.harness.apply(sandbox, self.environment.task.gold_patch)
            return self.test(sandbox)

    def network_need(self) -> NetworkNeed:
        """Find out whether the gold patch passes only with the network."""
        offline, online = replace(self, network=False), replace(self, network=True)

        def find() -> NetworkNeed:
            if offline.test_gold().resolved:
                return NetworkNeed(is_needed=False, is_conclusive=True)
            if not online.test_gold().resolved:
                return NetworkNeed(is_needed=False, is_conclusive=False)
            # It has to fail twice, or a flaky test would open the network.
            return NetworkNeed(is_needed=not offline.test_gold().resolved, is_conclusive=True)

        return find_once(self.environment, NetworkNeed, find)
