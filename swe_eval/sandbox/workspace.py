"""The part of an attempt that happens where its sandboxes are.

Only plain data goes in and out, so the caller may be on another machine.
"""

from collections.abc import Callable, Collection
from contextlib import ExitStack

from swe_eval.errors import InfrastructureError
from swe_eval.grading.grade import Grade
from swe_eval.grading.grader import grade_patch
from swe_eval.sandbox.base import CommandResult, SandboxBroken
from swe_eval.sandbox.capture import TakenPatch, install, take_patch
from swe_eval.sandbox.checkpoint import Checkpoints
from swe_eval.sandbox.environment import Environment
from swe_eval.tasks.shown_tests import choose_shown
from swe_eval.tasks.task import ShowTests


class Workspace:
    def __init__(self, environment: Environment, require_space: Callable[[], None]) -> None:
        self._environment, self._require_space = environment, require_space
        self._open = ExitStack()

    def base(self) -> str:
        return self._environment.base

    def files(self) -> list[str]:
        with self._environment.trees() as trees:
            return list(trees.entries(self._environment.snapshot))

    def enter(self, show_tests: ShowTests, seed: int, keep: bool) -> list[str]:
        """Start the agent's sandbox. Gives the files of the tests that it is shown."""
        environment, task = self._environment, self._environment.task
        self._trees = self._open.enter_context(environment.trees())
        sandbox = environment.sandbox(network=task.spec.agent_network, keep=keep)
        self._box = self._open.enter_context(sandbox)
        chosen = choose_shown(task, self._trees, environment.snapshot, show_tests, seed)
        install(self._box, self._trees, environment.snapshot, chosen.tree)
        self._box.pin_tools()
        self._start, self._before = chosen.tree, self._box.scan()
        self._checkpoints = Checkpoints(self._box, self._before)
        return chosen.files

    def run(self, command: str, *, seconds: float, max_output: int) -> CommandResult:
        try:
            return self._box.run(command, seconds=seconds, max_output=max_output)
        except SandboxBroken:
            self._require_space()
            raise

    def save_checkpoint(self) -> bytes | None:
        """Pack the sandbox's files between two commands, also while the run stops."""
        if not self._box.outlast_cancelling():
            return None
        try:
            return self._checkpoints.save()
        except InfrastructureError:  # its steps are then executed again
            return None

    def restore_checkpoint(self, checkpoint: bytes) -> None:
        self._checkpoints.restore(checkpoint)

    def find_in_changed_files(self, names: Collection[str], words: Collection[str]) -> set[str]:
        return self._checkpoints.find_in_changed_files(names, words)

    def open_shell(self, prompt: str) -> int:
        return self._box.open_shell(prompt)

    def take_patch(self) -> TakenPatch:
        self._require_space()
        snapshot, gold = self._environment.snapshot, self._environment.task.gold_patch
        return take_patch(self._box, self._trees, snapshot, self._start, self._before, gold)

    def leave(self) -> str | None:
        """End the agent's sandbox. Gives the way into it, if it is kept."""
        self.close()
        return self._box.kept

    def grade(self, patch: bytes) -> tuple[Grade, str]:
        graded = grade_patch(self._environment, patch)
        self._require_space()  # tests that could not write have not failed
        return graded

    def close(self) -> None:
        self._open.close()
