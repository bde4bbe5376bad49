"""Many attempts at once, waiting on a slow model: the runner's memory, and what it leaks.

The endpoint is as slow as the slowest attempt. It holds every first request until all have come,
and then every last one, so that all the histories are at their longest at the same moment.
"""

import gc
import os
import resource
from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from functools import partial
from pathlib import Path

import swe_eval
from benchmarks.endpoint import LITELLM_MODEL, Endpoint, scripted_endpoint
from benchmarks.processes import in_new_process, peak_megabytes
from benchmarks.results import Row, require
from benchmarks.runs import require_resolved
from benchmarks.workspace import Workspace, containers

COUNT_EVERY_SECONDS = 2
USUAL_OPEN_FILES = 1024  # the limit that most systems give a process


def measure(space: Workspace, options: Namespace) -> list[Row]:
    tasks, size = space.tasks(), options.crowd
    with scripted_endpoint(2) as quick, scripted_endpoint(options.steps, size) as slow:
        rows = in_new_process(_run_crowd, space, tasks, size, quick, slow)
        slow.require_served(size)
        counts = slow.counts()
    held, detail = counts["held_together"], f"of up to {counts['largest_bytes'] // 1000} kB"
    return [Row("last requests in flight at once", held, detail=detail, at_least=size), *rows]


def _run_crowd(
    space: Workspace, tasks: Path, size: int, quick: Endpoint, slow: Endpoint
) -> list[Row]:
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (USUAL_OPEN_FILES, hard))
    # Of the two routes to a model, litellm's takes more memory.
    run = partial(swe_eval.run, swe_eval.load_tasks(tasks), LITELLM_MODEL)
    ports, ours = {quick.port, slow.port}, f"label=swe-eval.runner-pid={os.getpid()}"
    # What is opened once and kept for the life of the process is not a leak.
    require_resolved(run(api_base=quick.url, output=space.new_folder()), 1)
    before, _ = _descriptors(ports)

    output, seen = space.new_folder(), 0
    with ThreadPoolExecutor(1) as pool:
        crowd = pool.submit(run, api_base=slow.url, attempts=size, workers=size, output=output)
        while not wait([crowd], timeout=COUNT_EVERY_SECONDS).done:
            seen = max(seen, len(containers(ours)))
        crowd.result()
    # Counted while the runner lives, since its exit would take its containers along.
    left = len(containers(ours))
    after, pooled = _descriptors(ports)
    require(seen, "No container had the runner's label, so leaked ones cannot be counted.")
    require_resolved(output, size)
    detail = f"{before} before, {after} after, apart from {pooled} kept alive to the endpoint"
    return [
        Row("peak resident memory", peak_megabytes(), " MB", at_most=1000),
        Row("containers left", left, detail=f"{seen} seen at once", at_most=0),
        Row("descriptors leaked", after - before, detail=detail, at_most=0),
    ]


def _descriptors(ports: set[int]) -> tuple[int, int]:
    """How many are open, apart from connections to these ports; and how many of those."""
    gc.collect()
    table = [line.split() for line in Path("/proc/self/net/tcp").read_text().splitlines()[1:]]
    sockets = {f"socket:[{row[9]}]" for row in table if int(row[2].split(":")[1], 16) in ports}
    targets = []
    for link in Path("/proc/self/fd").iterdir():
        with suppress(FileNotFoundError):  # the listing's own
            targets.append(str(link.readlink()))
    pooled = sum(target in sockets for target in targets)
    return len(targets) - pooled, pooled
