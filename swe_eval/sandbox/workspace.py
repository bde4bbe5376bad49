"""The part of an attempt that happens where its sandboxes are.

Only plain data goes in and out, so the caller may be on another machine.
"""

from collections.abc import Callable, Collection, Mapping
from contextlib import ExitStack
from typing import Concatenate, ParamSpec, TypeVar

from swe_eval.errors import InfrastructureError
from swe_eval.patch.git_objects import GitObjectStore
from swe_eval.sandbox.base import CHORE_SECONDS, BaseSandbox, CommandResult, SandboxBroken
from swe_eval.sandbox.capture import TakenPatch, added_by, install, take_patch
from swe_eval.sandbox.changes import TreeWatch
from swe_eval.sandbox.checkpoint import Checkpoints
from swe_eval.sandbox.environment import Environment
from swe_eval.sandbox.image_tree import restart_history
from swe_eval.sandbox.program_files import ProgramFiles
from swe_eval.sandbox.services import start_services
from swe_eval.tasks.details import TaskDetails, details_of
from swe_eval.tasks.shown_tests import choose_shown
from swe_eval.tasks.task import ShowTests

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


class Workspace:
    """One task's environment, and the agent's sandbox from `enter` until `leave`."""

    def __init__(self, environment: Environment, require_space: Callable[[], None]) -> None:
        self._environment, self._require_space = environment, require_space
        self._open = ExitStack()

    def base(self) -> str:
        """Identify what the environment is built on."""
        return self._environment.base

    def details(self) -> TaskDetails:
        """Give what was found by running a task that has scripts in place of patches."""
        return details_of(self._environment.task)

    def files(self) -> list[str]:
        """List the files of the tree as setup left it."""
        with self._environment.trees() as trees:
            return list(trees.entries(self._environment.snapshot))

    def enter(
        self, show_tests: ShowTests, seed: int, keep: bool, program: ProgramFiles | None = None
    ) -> list[str]:
        """Start the agent's sandbox. Gives the files of the tests that it is shown."""
        environment, task = self._environment, self._environment.task
        self._trees = self._open.enter_context(environment.trees())
        network = task.spec.agent_network
        if program:
            started = environment.sandbox_with_program(program, network=network, keep=keep)
            self._sandbox, self._program_path = self._open.enter_context(started)
        else:
            sandbox = environment.sandbox(network=network, keep=keep)
            self._sandbox = self._open.enter_context(sandbox)
        if task.image_tree and task.image_tree.hides_history:
            restart_history(self._sandbox, CHORE_SECONDS)
        chosen = choose_shown(task, self._trees, environment.snapshot, show_tests, seed)
        install(self._sandbox, self._trees, environment.snapshot, chosen.tree)
        start_services(self._sandbox, task)
        self._sandbox.pin_tools()
        self._start = chosen.tree
        self._watch = watch_tree(environment, self._sandbox, self._trees, chosen.tree)
        self._checkpoints = Checkpoints(self._sandbox, self._watch)
        return chosen.files

    def run(self, command: str, *, seconds: float, max_output: int) -> CommandResult:
        try:
            return self._sandbox.run(command, seconds=seconds, max_output=max_output)
        except SandboxBroken:
            self._require_space()
            raise

    def interrupt(self) -> None:
        """End the command that `run` is busy with, from another thread, as if its time were up."""
        self._sandbox.interrupt()

    def program_path(self) -> str:
        """Say where the sandbox has the program that it was entered with."""
        return self._program_path

    def make_scratch_folder(self, name: str, files: Mapping[str, bytes]) -> str:
        """Make a folder with these files outside the tree, and give its path."""
        folder = f"{self._sandbox.scratch}/{name}"
        self._sandbox.write_files(folder, files)
        return folder

    def open_stream(self, command: str) -> None:
        """Start a command that `send` and `receive` talk to, also while `run` is busy."""
        self._stream = self._sandbox.open_stream(command)

    def send(self, data: bytes) -> None:
        self._stream.send(data)

    def receive(self) -> bytes | None:
        """Read from the stream: some bytes, b"" at its end, or None after a moment of silence."""
        try:
            return self._stream.receive()
        except TimeoutError:
            return None

    def save_checkpoint(self) -> bytes | None:
        """Pack the sandbox's files between two commands, also while the run stops."""
        if self._environment.task.spec.services:  # their state is not all in files
            return None
        if not self._sandbox.outlast_cancelling():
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
        return self._sandbox.open_shell(prompt)

    def take_patch(self) -> TakenPatch:
        """Copy out the files that changed, and diff them against the snapshot on the host."""
        self._require_space()
        snapshot, gold = self._environment.snapshot, self._environment.task.gold_patch
        return take_patch(self._sandbox, self._trees, snapshot, self._start, self._watch, gold)

    def leave(self) -> str | None:
        """End the agent's sandbox. Gives the way into it, if it is kept."""
        self.close()
        return self._sandbox.kept

    def call(
        self,
        function: Callable[Concatenate[Environment, _Arguments], _Result],
        /,
        *arguments: _Arguments.args,
        **options: _Arguments.kwargs,
    ) -> _Result:
        """Call a module's function with the environment, on the machine where that is."""
        result = function(self._environment, *arguments, **options)
        self._require_space()  # tests that could not write have not failed
        return result

    def close(self) -> None:
        self._open.close()


def watch_tree(
    environment: Environment, sandbox: BaseSandbox, trees: GitObjectStore, start: str
) -> TreeWatch:
    """Begin to watch a fresh sandbox, in which the tree `start` is installed."""
    task = environment.task
    if task.spec.services:  # starting them may have added files to any folder
        return TreeWatch(sandbox)
    shown = trees.statuses(environment.snapshot, start)
    return TreeWatch(sandbox, environment.folder, [*shown, *added_by(task.gold_patch)])
