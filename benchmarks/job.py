"""The same job done by swe-eval, by mini-swe-agent followed by swebench, and by Harbor."""

import sys
import time
from argparse import Namespace
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from benchmarks import harbor, pair
from benchmarks.endpoint import LITELLM_MODEL, MODEL, scripted_endpoint
from benchmarks.peers import Job, Seconds
from benchmarks.processes import SWE_EVAL, call, timed
from benchmarks.results import Row
from benchmarks.runs import last_agent_stopped_at, require_resolved
from benchmarks.workspace import Workspace


class Peer(NamedTuple):
    name: str
    install: Callable[[], None]
    run: Callable[[Job], Seconds]
    target: float  # how many times as fast swe-eval is to be


# The pair goes last, since it can leave containers stopping in the background.
PEERS = {
    "harbor": Peer("Harbor", harbor.install, harbor.run, 8),
    "pair": Peer("the pair", pair.install, pair.run, 7),
}


class _OurSeconds(NamedTuple):
    whole: float
    through_litellm: float  # the whole job again, with a model that litellm has to ask
    driving: float
    grading: float  # by a command of its own


def measure(space: Workspace, options: Namespace) -> list[Row]:
    peers = [peer for key, peer in PEERS.items() if key in options.peers]
    for peer in peers:
        peer.install()
    call(sys.executable, "-c", "import litellm")  # into the page cache, as for the peers
    tasks, workers = space.tasks(options.tasks), options.workers
    ids = [task.name for task in tasks.iterdir()]

    def run_with(model: str, run: Path) -> float:
        with scripted_endpoint(options.steps) as endpoint:
            flags = ["-m", model, "--api-base", endpoint.url, "-j", workers, "-o", run]
            seconds = timed(call, SWE_EVAL, "run", tasks, *flags)
            endpoint.require_served(len(ids))
        require_resolved(run, len(ids))
        return seconds

    run, graded = space.new_folder(), space.new_folder()
    through_litellm = run_with(LITELLM_MODEL, space.new_folder())
    start = time.time()
    whole = run_with(MODEL, run)
    driving = last_agent_stopped_at(run) - start
    grading = timed(call, SWE_EVAL, "grade", tasks, "-p", run, "-j", workers, "-o", graded)
    require_resolved(graded, len(ids))

    size = f"{len(ids)} tasks x {options.steps} steps, {workers} workers"
    rows = [
        Row("swe-eval: whole job", whole, " s", size),
        Row("swe-eval: whole job, through litellm", through_litellm, " s"),
        Row("swe-eval: until the last agent stopped", driving, " s"),
        Row("swe-eval: grading alone", grading, " s"),
    ]
    for peer in peers:
        with scripted_endpoint(options.steps) as endpoint:
            theirs = peer.run(Job(space.new_folder(), ids, space.image, endpoint, workers))
            endpoint.require_served(len(ids))
        rows += _compare(peer, theirs, _OurSeconds(whole, through_litellm, driving, grading))
    return rows


def _compare(peer: Peer, theirs: Seconds, ours: _OurSeconds) -> Iterator[Row]:
    def faster(what: str, slow: float, fast: float, at_least: float | None = None) -> Row:
        detail = f"{slow:.1f} s against {fast:.1f} s"
        return Row(f"{peer.name}: {what}", slow / fast, "x", detail, at_least=at_least)

    yield faster("whole job", theirs.whole, ours.whole, peer.target)
    yield faster("whole job, with ours through litellm", theirs.whole, ours.through_litellm)
    yield Row(f"{peer.name}: its wait for containers to stop", theirs.stopping, " s", "a worker")
    yield faster("whole job, without that wait", theirs.whole - theirs.stopping, ours.whole)
    if theirs.grading is not None:
        yield faster("until the last agent stopped", theirs.whole - theirs.grading, ours.driving)
        yield faster("grading alone", theirs.grading, ours.grading)
        working = theirs.grading - theirs.stopping
        yield faster("grading alone, without that wait", working, ours.grading)
