"""Runs of a benchmark's tests, each in a fresh container, and whether they need the network."""

import shlex
from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace

from swe_eval.grading.gold_runs import GoldFinding, find_once
from swe_eval.grading.grade import ending_of
from swe_eval.grading.official.harnesses import Harness
from swe_eval.grading.official.results import Results
from swe_eval.grading.patches import install
from swe_eval.grading.runners.runner import new_folder
from swe_eval.sandbox.environment import Environment
from swe_eval.sandbox.sandbox import Sandbox, SandboxBroken
from swe_eval.sandbox.trees import Trees


class NetworkNeed(GoldFinding):
    """It is not conclusive if the gold patch fails with the network too."""

    is_needed: bool


@dataclass(frozen=True)
class OfficialRuns:
    environment: Environment
    harness: Harness
    trees: Trees
    network: bool = False

    def sandbox(self) -> AbstractContextManager[Sandbox]:
        return self.environment.published_sandbox(network=self.network)

    def test(self, sandbox: Sandbox, first: str = "") -> Results:
        """Run the benchmark's script. `first` runs once the hidden tests are in place."""
        environment = self.environment
        seconds = environment.task.spec.test_seconds * environment.time_multiplier
        try:
            return self.harness.test(sandbox, seconds, first)
        except SandboxBroken as error:
            return Results(ending_of(error), detail=str(error))

    def test_tree(self, tree: str) -> Results:
        with self.sandbox() as sandbox:
            return self.test_altered(sandbox, tree, {})

    def test_altered(self, sandbox: Sandbox, tree: str, files: Mapping[str, bytes]) -> Results:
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
