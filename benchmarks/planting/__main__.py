"""Plants tasks in a small model, and sees whether the real commands find them.

Called again with the same folder, it goes on where it stopped.
"""

import socket
import subprocess
import sys
import time
from argparse import ArgumentParser
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path
from shutil import copytree, which

from benchmarks.planting import scores
from benchmarks.planting.design import HALVES, PLACEBO, Design
from benchmarks.planting.tasks import write_tasks
from benchmarks.processes import SWE_EVAL

SLOTS = 8
WHERE = ("--sandbox", "local")


def main() -> None:
    parser = ArgumentParser("python -m benchmarks.planting", description=__doc__)
    parser.add_argument("folder", type=Path, help="for the tasks, the models and the runs")
    parser.add_argument("--tasks", type=int, default=120, choices=range(8, 201, 8), metavar="N")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if not which("llama-server"):
        parser.error("llama-server is not on the PATH. Install llama.cpp.")
    design, folder = Design.draw(options.tasks, options.seed), options.folder.absolute()
    if not (folder / "tasks").exists():
        write_tasks(folder / "tasks", design.bugs)
        for half in HALVES:  # --control takes a whole folder
            for name in ("repos", *(bug.id for bug in design.half(half))):
                copytree(folder / "tasks" / name, folder / f"half-{half}" / name)
    if not (folder / f"{HALVES[-1]}.gguf").exists():
        with _timed("Training"):
            design.train(folder)
    sample = [f"--id={bug.id}" for bug in design.sample]
    disguise = ("tasks", "disguise", folder / "tasks", *sample, "--repeats", 1, *WHERE)
    with _timed("Disguising"):
        _swe_eval(folder, *disguise, "-o", folder / "twins", "-j", 3)
    with _timed("Measuring"), ThreadPoolExecutor() as pool:
        list(pool.map(lambda name: _serve_and_measure(folder, name, sample), (*HALVES, PLACEBO)))
    scores.print_tables(design, folder)


def _serve_and_measure(folder: Path, name: str, sample: list[str]) -> None:
    with _served(folder / f"{name}.gguf") as address:
        _measure(folder, name, address, sample)


def _measure(folder: Path, name: str, address: str, sample: list[str]) -> None:
    model = ("-m", f"openai/{name}", "--api-base", address, "-j", SLOTS)
    probe = ("probe", *model, "-c", "temperature=0", "-c", "max_tokens=110")
    run = ("run", *model, "-s", Path(__file__).with_name("scaffold.yaml"), *WHERE)
    probes, runs = ("-o", folder / f"{name}-probes"), ("-o", folder / f"{name}-run")
    if name == PLACEBO:
        _swe_eval(folder, *probe, folder / "tasks", *sample, *probes)
        _swe_eval(folder, *run, folder / "tasks", *sample, *runs)
        return
    control = folder / f"half-{next(half for half in HALVES if half != name)}"
    _swe_eval(folder, *probe, folder / f"half-{name}", "--control", control, *probes)
    _swe_eval(folder, *run, folder / "tasks", *runs)
    _swe_eval(folder, *probe, folder / "twins", "-o", folder / f"{name}-twin-probes")
    _swe_eval(folder, *run, folder / "twins", "-o", folder / f"{name}-twin-run")


def _swe_eval(folder: Path, *arguments: object) -> None:
    """A status of 1 leaves gaps, which the tables' denominators show."""
    with (folder / "commands.log").open("a") as log:
        status = subprocess.call([SWE_EVAL, *map(str, arguments)], stdout=log, stderr=log)
    if status > 1:
        sys.exit(f"swe-eval {arguments[0]} failed. See {log.name}.")


@contextmanager
def _timed(what: str) -> Iterator[None]:
    began = time.monotonic()
    yield
    print(f"{what} took {(time.monotonic() - began) / 60:.1f} minutes.", file=sys.stderr)


@contextmanager
def _served(model: Path) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = ["llama-server", "-m", model, "--host", "127.0.0.1", "--port", port, "--jinja"]
    command += ["--parallel", SLOTS, "--ctx-size", 512 * SLOTS, "--threads", 1, "--cache-ram", 0]
    with (
        model.with_suffix(".log").open("w") as log,
        subprocess.Popen(list(map(str, command)), stdout=log, stderr=log) as server,
    ):
        try:
            while not _is_ready(port):
                if server.poll() is not None:
                    sys.exit(f"llama-server ended. See {log.name}.")
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.terminate()


def _is_ready(port: int) -> bool:
    with suppress(OSError):
        (connection := HTTPConnection("127.0.0.1", port)).request("GET", "/health")
        return connection.getresponse().status == 200
    return False


if __name__ == "__main__":
    main()
