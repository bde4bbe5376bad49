"""The pages and the terminal browser at 500 and 5,000 attempts of 250 steps. It needs Chromium."""

import argparse
import asyncio
import json
import shutil
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import orjson
from playwright.sync_api import Page, sync_playwright

import swe_eval
from benchmarks.processes import SWE_EVAL, call, interleaved_medians, timed
from benchmarks.results import Invalid, Row, print_table, require
from swe_eval.report.html.freshness import SETTLING_SECONDS

SIZES, STEPS, ROUNDS = (500, 5000), 250, 5
TASK = Path(__file__).parents[1] / "tasks/ledger-split"
COMMANDS = ("grep -rn Money ledger", "cat ledger/sharing/allocation.py", "ls -R ledger", "git diff")
NOTE = "A note of the benchmark."
# Times the yardstick. It stands for 14.5 s on the two cores of docs/speed.md.
FIRST_TARGET = 2.0


def scripted_run(scratch: Path) -> Path:
    steps = [{"say": "I will look.", "bash": COMMANDS[n % 4]} for n in range(STEPS - 1)]
    (script := scratch / "agent.yaml").write_text(json.dumps({"steps": [*steps, {"submit": True}]}))
    options = {"sandbox": "local", "unsafe": True, "output": scratch / "one"}
    return swe_eval.run(swe_eval.load_tasks(TASK), f"replay:{script}", **options)


def multiplied(one: Path, size: int) -> Path:
    """Make a run of `size` tasks, each a copy in which the project has a name of its own.

    So their commands, outputs and patches differ, and no work on one can be used for another.
    """
    run = one.with_name(f"run-{size}")
    run.mkdir()
    shutil.copy(one / "run.json", run)
    files = {path: path.read_text() for path in one.glob(f"*/{TASK.name}/**/*") if path.is_file()}
    for number in range(size):
        name = f"task-{number:04}"
        for path, text in files.items():
            copy = run / str(path.relative_to(one)).replace(TASK.name, name)
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_text(text.replace(TASK.name, name).replace("ledger", f"p{number:05}"))
    return run


def parse_trajectories(run: Path) -> None:
    """The yardstick: read each trajectory and parse its lines, on one core."""
    for path in run.glob("attempts/*/*/trajectory.jsonl"):
        for line in path.read_bytes().splitlines():
            orjson.loads(line)


def write_pages(run: Path) -> None:
    call(SWE_EVAL, "report", run, "--format", "html")


def time_first_writing(run: Path) -> tuple[float, float]:
    """Give the seconds until the overview is there, and until the command has ended."""
    began = time.perf_counter()
    with ThreadPoolExecutor(1) as pool:
        writing = pool.submit(write_pages, run)
        while not ((run / "report/index.html").exists() or writing.done()):
            time.sleep(0.02)
        overview = time.perf_counter() - began
        writing.result()
    return overview, time.perf_counter() - began


def measure_writing(run: Path, size: int) -> list[Row]:
    time.sleep(SETTLING_SECONDS)  # pages are always written again for files that are newer
    parsing = timed(parse_trajectories, run)
    overview, whole = time_first_writing(run)
    require(len(list(run.glob("report/pages/*/1.html"))) == size, "Some pages are missing.")
    unchanged = median(timed(write_pages, run) for _ in range(ROUNDS))
    swe_eval.add_note(run, "task-0003", NOTE)
    one_changed = timed(write_pages, run)
    require(NOTE in (run / "report/pages/task-0003/1.html").read_text(), "A page is outdated.")
    timings = [
        ("until the overview can be opened", overview, FIRST_TARGET),
        ("until every page is written", whole, FIRST_TARGET),
        ("again, with nothing changed", unchanged, FIRST_TARGET / 10),
        ("again, with one attempt changed", one_changed, None),
    ]
    has_targets = size >= SIZES[-1]  # in a small run, starting Python takes most of the time
    return [
        Row(
            what,
            took / parsing,
            "x",
            f"{took:.2f} s / {parsing:.2f} s",
            most if has_targets else None,
        )
        for what, took, most in timings
    ]


def open_overview(page: Page, run: Path) -> None:
    page.goto("about:blank")
    page.goto((run / "report/index.html").as_uri())
    require(page.locator("#rows tbody tr").count() == 200, "The overview lists no attempts.")


def filter_it(page: Page, run: Path) -> None:
    open_overview(page, run)
    page.locator("a.bar").first.click()
    page.wait_for_url("**#category=*")


def open_step(page: Page, run: Path) -> None:
    page.goto("about:blank")
    page.goto(f"{(run / 'report/pages/task-0007/1.html').as_uri()}#step-240")
    require(page.locator("#step-240 .call").is_visible(), "The step is not shown.")


def search_steps(page: Page, run: Path) -> None:
    page.goto("about:blank")
    page.goto(f"{(run / 'report/pages/search.html').as_uri()}#q=def+allocate")
    page.locator("#counts").wait_for(timeout=0)
    require(page.locator("#cautions p").count() == 0, "Some attempts were not searched.")
    require(page.locator(".hit").count(), "The search found nothing.")


def browse(run: Path) -> None:
    from swe_eval.report.browser.app import Browser
    from swe_eval.store.run_folder import RunFolder

    async def open_evidence() -> None:
        async with Browser(RunFolder.open(run)).run_test() as pilot:
            await pilot.press("e")
            require(pilot.app.screen.step == STEPS, "The evidence did not open.")

    asyncio.run(open_evidence())


def measure_reading(runs: Sequence[Path]) -> list[Row]:
    timings = {}
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        actions = {"opening the overview": open_overview, "the same, and a bar": filter_it}
        for name, action in (actions | {"opening step 240 of an attempt": open_step}).items():
            both = {run.name: partial(action, page, run) for run in runs}
            timings[name] = list(interleaved_medians(both, ROUNDS).values())
        timings["a search of every step"] = [timed(search_steps, page, run) for run in runs]
    both = {run.name: partial(browse, run) for run in runs}
    timings["terminal: opening the run and a step"] = list(interleaved_medians(both, 3).values())
    return [Row(what, b / a, "x", f"{a:.2f} s to {b:.2f} s") for what, (a, b) in timings.items()]


def measure(scratch: Path, sizes: Sequence[int]) -> None:
    one = scripted_run(scratch)
    runs = [multiplied(one, size) for size in sizes]
    for run, size in zip(runs, sizes, strict=True):
        print_table(
            f"writing {size:,} attempts' pages, against parsing", measure_writing(run, size)
        )
    print_table(f"reading {sizes[1]:,} attempts, against {sizes[0]:,}", measure_reading(runs))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs=2, type=int, default=SIZES, help="each 200 or more")
    with TemporaryDirectory(prefix="swe-eval-bench-") as folder:
        try:
            measure(Path(folder), parser.parse_args().sizes)
        except Invalid as problem:
            sys.exit(str(problem))
