"""A sandbox that is a child process: bash, behind any program that confines it."""

import os
import pty
import shlex
import socket
import subprocess
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal

from swe_eval.sandbox.base import BaseSandbox
from swe_eval.sandbox.channel import Connection, SocketConnection

EXIT_SECONDS = 5


def attach(command: Sequence[str], variables: Mapping[str, str], has_terminal: bool) -> int:
    """Run `command` on this process's stdin and stdout, with only `variables`. Gives its status."""
    command = ["env", "-i", *map("=".join, variables.items()), *command]
    if not has_terminal:
        return subprocess.call(command, start_new_session=True)
    # A terminal of its own, since what the agent left could type into the user's.
    return os.waitstatus_to_exitcode(pty.spawn(command))


class ProcessSandbox(BaseSandbox):
    """Runs `bash` after the words of `wrapper`, with `variables` as its whole environment.

    `root` is the tree and `scratch` a writable folder outside it, as that bash sees them. With no
    wrapper, nothing is isolated. Use it in a `with` block.
    """

    def __init__(
        self,
        root: str,
        scratch: str,
        cancel: threading.Event,
        *,
        variables: Mapping[str, str],
        wrapper: Sequence[str] = (),
        cwd: Path = Path("/"),
    ) -> None:
        self.has_fixed_paths = self._is_wrapped = bool(wrapper)
        self._variables, self._wrapper = variables, wrapper
        self._socket, far_end = socket.socketpair()
        self._spare_socket, far_spare = socket.socketpair()
        with far_end, far_spare:
            spare = far_spare.fileno()
            self._process = subprocess.Popen(
                [*wrapper, "bash", "-s"],
                stdin=far_end.fileno(),
                stdout=far_end.fileno(),
                stderr=subprocess.STDOUT,
                pass_fds=[spare],
                cwd=cwd,
                env=variables,
                start_new_session=True,
            )
        super().__init__(SocketConnection(self._socket), cancel, root, scratch)
        self._channel.spare_descriptor = spare
        self.saved_folders = [root]

    def close(self) -> None:
        self._kill()
        self._socket.close()
        self._spare_socket.close()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(EXIT_SECONDS)
        self._process.kill()
        self._process.wait()

    def open_stream(self, command: str) -> Connection:
        # A second launch would get namespaces of its own, so the bash that is inside starts it.
        with self._watching():
            self._channel.evaluate(shlex.join(["serve", command]))
        return SocketConnection(self._spare_socket)

    def _kill(self) -> None:
        with suppress(OSError):  # its shell then ends all that it has started
            self._socket.shutdown(socket.SHUT_RDWR)

    def _second_wrapper(self) -> Sequence[str]:
        """Give the words that start another process among the files of the running sandbox."""
        return self._wrapper

    def _attach(self, command: list[str], has_terminal: bool) -> int:
        return attach([*self._second_wrapper(), *command], self._variables, has_terminal)

    def _cause_inside(self) -> Literal["other"] | None:
        try:
            was_signalled = self._process.wait(EXIT_SECONDS) < 0
        except subprocess.TimeoutExpired:
            return None
        # A wrapper is out of the agent's reach, so a signal to it came from outside.
        return None if was_signalled and self._is_wrapped else "other"
