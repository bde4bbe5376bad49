"""Yield and time of mining a real repository, and whether each task then grades as it should."""

import argparse
import json
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import swe_eval

MAX_RATIO = 1.5
# An empty patch is unresolved with no test run. This one changes nothing that matters, and is run.
NO_FIX = "diff --git a/none.txt b/none.txt\nnew file mode 100644\n--- /dev/null\n+++ b/none.txt\n"
NO_FIX += "@@ -0,0 +1 @@\n+none\n"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repo")
    parser.add_argument("output", type=Path, help="a new folder for the tasks")
    parser.add_argument("--limit", type=int, default=20)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--image")
    parser.add_argument("--setup", action="append")
    options = vars(parser.parse_args())

    started = time.monotonic()
    mined = swe_eval.mine(**options)
    minutes, tried = (time.monotonic() - started) / 60, [t for t in mined.timings if t.tests]
    print(f"{len(mined.tasks)} tasks of {len(mined.timings)} candidates, in {minutes:.1f} min")
    for drops in (*mined.dropped, *mined.set_aside):
        print(f"  {drops.count} {drops.reason}  {drops.example[:200]}")
    print(f"tests: {mined.tests}\nnotes: {mined.marks}")
    for part in ("build", "trial", "tests"):
        print(f"median {part}: {median(getattr(t, part) for t in tried):.1f} s")
    ratio = sum(t.trial for t in tried) / sum(t.tests for t in tried)
    each = sorted(t.trial / t.tests for t in tried)
    over = sum(one > MAX_RATIO for one in each)
    print(f"trial / tests: {ratio:.2f} in all; {each[0]:.2f} to {each[-1]:.2f}; {over} over")

    tasks = swe_eval.load_tasks(options["output"])
    with TemporaryDirectory() as name:
        given = Path(name, "no-fix.json")
        given.write_text(json.dumps([{"instance_id": t.id, "model_patch": NO_FIX} for t in tasks]))
        gold, no_fix = (
            swe_eval.read_report(
                swe_eval.grade(tasks, output=Path(name, run), workers=options["workers"], **how)
            ).summary
            for run, how in (("gold", {"gold": True}), ("no-fix", {"predictions": given}))
        )
    print(f"resolved: {gold.resolved} by the reference fix, {no_fix.resolved} by no fix")
    is_right = gold.resolved == len(tasks) and not (no_fix.resolved or no_fix.errors)
    return 0 if is_right and ratio <= MAX_RATIO else 1


if __name__ == "__main__":
    sys.exit(main())
