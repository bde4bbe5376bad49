"""The pages and the terminal browser at 500 and 5,000 attempts of 250 steps. It needs Chromium."""

import asyncio
import json
import os
import shutil
import sys
import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from playwright.sync_api import Page, sync_playwright

import swe_eval
from benchmarks.processes import SWE_EVAL, call, interleaved_medians
from benchmarks.results import Invalid, Row, print_table, require

SIZES, STEPS, ROUNDS = (500, 5000), 250, 5
TASK = Path(__file__).parents[1] / "tasks/ledger-split"
COMMANDS = ("grep -rn Money ledger", "cat ledger/sharing/allocation.py", "ls -R ledger", "git diff")


def scripted_run(scratch: Path) -> Path:
    steps = [{"say": "I will look.", "bash": COMMANDS[n % 4]} for n in range(STEPS - 1)]
    (script := scratch / "agent.yaml").write_text(json.dumps({"steps": [*steps, {"submit": True}]}))
    options = {"sandbox": "local", "unsafe": True, "output": scratch / "one"}
    return swe_eval.run(swe_eval.load_tasks(TASK), f"replay:{script}", **options)


def multiplied(one: Path, size: int) -> Path:
    """Each copy is a task of its own. Files that do not name it are hard links."""
    run = one.with_name(f"run-{size}")
    run.mkdir()
    shutil.copy(one / "run.json", run)
    for name in (f"task-{number:04}" for number in range(size)):
        for part, record in (("tasks", "task.json"), ("attempts", "1/result.json")):
            copy = shutil.copytree(one / part / TASK.name, run / part / name, copy_function=os.link)
            text = (copy / record).read_text().replace(TASK.name, name)
            (copy / record).unlink()
            (copy / record).write_text(text)
    return run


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


def browse(run: Path) -> None:
    from swe_eval.report.browser.app import Browser
    from swe_eval.store.run_folder import RunFolder

    async def open_evidence() -> None:
        async with Browser(RunFolder.open(run)).run_test() as pilot:
            await pilot.press("e")
            require(pilot.app.screen.step == STEPS, "The evidence did not open.")

    asyncio.run(open_evidence())


def measure(scratch: Path) -> list[Row]:
    one = scripted_run(scratch)
    runs, timings = [multiplied(one, size) for size in SIZES], {}
    for run in runs:
        began = time.monotonic()
        call(SWE_EVAL, "report", run, "--format", "html")
        timings.setdefault("writing the pages", []).append(time.monotonic() - began)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        actions = {"opening the overview": open_overview, "the same, and a bar": filter_it}
        for name, action in (actions | {"opening step 240 of an attempt": open_step}).items():
            both = {run.name: partial(action, page, run) for run in runs}
            timings[name] = list(interleaved_medians(both, ROUNDS).values())
    both = {run.name: partial(browse, run) for run in runs}
    timings["terminal: opening the run and a step"] = list(interleaved_medians(both, 3).values())
    return [Row(what, b / a, "x", f"{a:.2f} s to {b:.2f} s") for what, (a, b) in timings.items()]


if __name__ == "__main__":
    with TemporaryDirectory(prefix="swe-eval-bench-") as folder:
        try:
            print_table("pages, at ten times the attempts", measure(Path(folder)))
        except Invalid as problem:
            sys.exit(str(problem))
