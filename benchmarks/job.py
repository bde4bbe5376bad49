"""The same job done by swe-eval, and by mini-swe-agent followed by swebench."""

import sys
import time
from argparse import Namespace

from benchmarks import pair
from benchmarks.endpoint import MODEL, scripted_endpoint
from benchmarks.processes import SWE_EVAL, call, timed
from benchmarks.results import Row
from benchmarks.runs import require_resolved, trajectories
from benchmarks.workspace import Workspace


def measure(space: Workspace, options: Namespace) -> list[Row]:
    pair.install()
    call(sys.executable, "-c", "import litellm")  # into the page cache, as for the pair
    tasks, workers = space.tasks(options.tasks), options.workers
    ids = [task.name for task in tasks.iterdir()]

    # swe-eval goes first, since the pair can leave containers stopping in the background.
    run, graded = space.new_folder(), space.new_folder()
    with scripted_endpoint(options.steps) as endpoint:
        model = ["-m", MODEL, "--api-base", endpoint.url]
        start = time.time()
        whole = timed(call, SWE_EVAL, "run", tasks, *model, "-j", workers, "-o", run)
        endpoint.require_served(len(ids))
    require_resolved(run, len(ids))
    # A trajectory's last line is written when its agent has stopped and the patch is taken.
    driving = max(path.stat().st_mtime for path in trajectories(run)) - start
    grading = timed(call, SWE_EVAL, "grade", tasks, "-p", run, "-j", workers, "-o", graded)
    require_resolved(graded, len(ids))

    with scripted_endpoint(options.steps) as endpoint:
        theirs = pair.run(space.new_folder(), ids, space.image, endpoint, workers)
    total, waiting = theirs.driving + theirs.grading, theirs.stopping
    size = f"{len(ids)} tasks x {options.steps} steps, {workers} workers"
    return [
        _faster(f"whole job ({size})", total, whole, at_least=5),
        _faster("until the last agent stopped", theirs.driving, driving),
        _faster("grading alone", theirs.grading, grading),
        Row("the pair's wait for containers to stop", waiting, " s", "a worker, in grading"),
        _faster("whole job, without that wait", total - waiting, whole),
        _faster("grading alone, without that wait", theirs.grading - waiting, grading),
    ]


def _faster(what: str, theirs: float, ours: float, at_least: float | None = None) -> Row:
    detail = f"the pair {theirs:.1f} s, swe-eval {ours:.1f} s"
    return Row(what, theirs / ours, "x", detail, at_least=at_least)
