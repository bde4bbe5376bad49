"""Running and timing other processes."""

import multiprocessing
import shlex
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import median
from typing import Any, TypeVar

from benchmarks.results import require

T = TypeVar("T")

ROOT = Path(__file__).parent.parent
SWE_EVAL = Path(sys.executable).with_name("swe-eval")


def call(*command: object, **options: Any) -> str:
    words = [str(word) for word in command]
    done = subprocess.run(
        words, stdin=subprocess.DEVNULL, capture_output=True, text=True, **options
    )
    output = (done.stdout + done.stderr)[-3000:]
    require(done.returncode == 0, f"{shlex.join(words)} exited with {done.returncode}:\n{output}")
    return done.stdout


def timed(action: Callable[..., object], *arguments: object, **options: Any) -> float:
    start = time.perf_counter()
    action(*arguments, **options)
    return time.perf_counter() - start


def interleaved_medians(
    actions: Mapping[str, Callable[[], object]], rounds: int
) -> dict[str, float]:
    """Taking turns spreads the machine's other work over all. The first round only warms up."""
    times = [{name: timed(action) for name, action in actions.items()} for _ in range(rounds + 1)]
    return {name: median(turn[name] for turn in times[1:]) for name in actions}


def in_new_process(function: Callable[..., T], *arguments: object, **options: Any) -> T:
    """So that no measurement inherits another's imports, memory or descriptors."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments, **options).result()


def peak_megabytes() -> int:
    # Not getrusage, whose figure starts from that of the parent process.
    status = Path("/proc/self/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 // 10**6
