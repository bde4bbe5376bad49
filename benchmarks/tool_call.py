"""A command in a Docker sandbox, against the same command in a bare subprocess."""

import subprocess
import threading
from argparse import Namespace
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import swe_eval
from benchmarks.processes import in_new_process, interleaved_medians
from benchmarks.results import Row, require
from benchmarks.workspace import Workspace

COMMANDS = {"true": "", "echo $((6 * 7)) | cat": "42"}  # and what each prints


def measure(space: Workspace, options: Namespace) -> list[Row]:
    tasks = space.tasks()
    return [in_new_process(_compare, tasks, command, 30 * options.rounds) for command in COMMANDS]


def _open_sandbox(tasks: Path) -> AbstractContextManager[Any]:
    """Open a sandbox through swe-eval's private modules, since its API has no such function."""
    from swe_eval.options import SandboxConfig
    from swe_eval.runner.sources import Sources
    from swe_eval.sandbox.pool import Environments

    (task,) = swe_eval.load_tasks(tasks)
    environments = Environments(
        Sources([task], SandboxConfig()), SandboxConfig(), threading.Event()
    )
    return environments.of(task).sandbox(network=False)


def _compare(tasks: Path, command: str, rounds: int) -> Row:
    def bare() -> None:
        subprocess.run(["bash", "-c", command], capture_output=True, check=True)

    def sandboxed() -> None:
        result = sandbox.run(command, seconds=60)
        right = (result.exit_code, result.output.strip()) == (0, COMMANDS[command])
        require(right, f"'{command}' gave {result}.")

    with _open_sandbox(tasks) as sandbox:
        ours, base = interleaved_medians({"ours": sandboxed, "bare": bare}, rounds).values()
    detail = f"{ours * 1000:.2f} ms, bare {base * 1000:.2f} ms"
    return Row(command, ours / base, "x", detail, at_most=2)
