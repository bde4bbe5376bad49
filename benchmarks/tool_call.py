"""A command in a Docker sandbox, against what it costs to start bash inside that container."""

import shlex
import subprocess
from argparse import Namespace
from contextlib import suppress
from pathlib import Path
from statistics import median

import swe_eval
from benchmarks.processes import in_new_process, timed
from benchmarks.results import Row, require
from benchmarks.workspace import Workspace, environments_of

COMMANDS = {"true": "", "echo $((6 * 7)) | cat": "42"}  # and what each prints
# Runs in the container. For each line that it reads, it starts bash and prints how long that took.
TIMER = """
import shutil, subprocess, sys, time
bash = shutil.which("bash")
for command in sys.stdin:
    began = time.perf_counter()
    subprocess.run([bash, "-c", command], stdin=subprocess.DEVNULL, capture_output=True, check=True)
    print(time.perf_counter() - began, flush=True)
"""


def measure(space: Workspace, options: Namespace) -> list[Row]:
    tasks, rounds = space.tasks(), 30 * options.rounds
    return [row for command in COMMANDS for row in in_new_process(_compare, tasks, command, rounds)]


def _compare(tasks: Path, command: str, rounds: int) -> list[Row]:
    def through_swe_eval() -> None:
        result = sandbox.run(command, seconds=60)
        right = (result.exit_code, result.output.strip()) == (0, COMMANDS[command])
        require(right, f"'{command}' gave {result}.")

    def time_inside() -> float:
        timer.send(f"{command}\n".encode())
        line = b""
        while not line.endswith(b"\n"):
            with suppress(TimeoutError):
                piece = timer.receive()
                require(piece, f"'{command}' could not be timed inside the container.")
                line += piece
        return float(line)

    def on_host() -> None:
        subprocess.run(["bash", "-c", command], capture_output=True, check=True)

    (task,) = swe_eval.load_tasks(tasks)
    environment = environments_of(task).of(task)
    # The timer has a twin of the sandbox, since a process left running makes commands slower.
    with environment.sandbox(network=False) as sandbox, environment.sandbox(network=False) as twin:
        timer = twin.open_stream(f"exec python -c {shlex.quote(TIMER)}")
        # Taking turns spreads the machine's other work over all. The first round only warms up.
        turns = [
            (timed(through_swe_eval), time_inside(), timed(on_host)) for _ in range(rounds + 1)
        ]
    ours, inside, host = (1000 * median(times) for times in zip(*turns[1:], strict=True))
    detail = f"{ours:.2f} ms against {inside:.2f} ms"
    return [
        Row(f"{command}, against bash in the container", ours / inside, "x", detail),
        Row("  against bash on the host", ours / host, "x", f"which takes {host:.2f} ms"),
    ]
