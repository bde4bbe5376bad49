"""The terminal browser, driven through Textual's pilot."""

import asyncio
import functools
import shutil
from concurrent.futures import ThreadPoolExecutor

from support import audited
from support.bench import on_a_terminal
from support.varied import HOSTILE, SHOWN
from swe_eval.report.browser import app, attempt
from swe_eval.report.browser.app import Browser
from swe_eval.store.run_folder import RunFolder


def piloted(test):
    """In a thread, since Playwright may hold this one's event loop."""

    @functools.wraps(test)
    def run(**fixtures):
        with ThreadPoolExecutor() as pool:
            pool.submit(asyncio.run, test(**fixtures)).result()

    return run


async def on_screen(pilot, *keys):
    await pilot.press(*keys)
    await pilot.pause()  # or a worker that the last key starts may not be there to wait for
    await pilot.app.workers.wait_for_complete()
    await pilot.pause()
    return "\n".join(strip.text for strip in pilot.app.screen._compositor.render_strips())


def browsing(run, *where):
    return Browser(RunFolder.open(run), *where).run_test(size=(170, 30))


def listed(pilot):
    return [result.task_id for result in pilot.app.screen.shown]


@piloted
async def test_filters_narrow_the_list_and_one_key_opens_the_evidence(varied_runs):
    async with browsing(varied_runs.first) as pilot:
        screen = await on_screen(pilot)
        assert "2 of 4 graded attempts" in screen and "Unfinished 1 ungraded" in screen
        for keys, expected in (
            ("oo", ["broken", "hostile"]),
            ("t", ["recalled"]),
            ("f", ["recalled"]),
        ):
            await pilot.press("escape", *keys)
            assert listed(pilot) == expected
        screen = await on_screen(pilot, "escape", "c", "e")
        assert "Step 3" in screen and "syntax: shop/prices.py, line 7" in screen
        assert "Step 2" in await on_screen(pilot, "h")
        await on_screen(pilot, "j", "j", "k")
        assert pilot.app.screen.query_one("#step").parent.scroll_y == 3
        assert "Step 4" in await on_screen(pilot, "l", "l")
        patches = (await on_screen(pilot, "2")).splitlines()
        assert any("Its patch" in line and "The reference fix" in line for line in patches)
        assert all(text in "".join(patches) for text in ("+def (", "price * percent"))
        assert "0 of 4 listed tests pass" in await on_screen(pilot, "3")
        assert "Step 3" in await on_screen(pilot, "e")
        await pilot.press("escape")
        assert listed(pilot) == ["broken"]


@piloted
async def test_search_goes_across_the_run_and_within_an_attempt(varied_runs):
    async with browsing(varied_runs.first) as pilot:
        assert "step 2: echo needle" in await on_screen(pilot, "slash", *"NEEDLE", "enter")
        assert listed(pilot) == ["broken", "killed"]
        assert "Step 2" in await on_screen(pilot, "enter")
        screen = await on_screen(pilot, "slash", *"288", "enter")
        assert "289" in screen and "Step 2" not in screen  # it has scrolled to the match
        await pilot.press("slash", *"prices.py", "enter")
        steps = [pilot.app.screen.step]
        for key in "nnN":
            await pilot.press(key)
            steps.append(pilot.app.screen.step)
        assert steps == [3, 4, 1, 4]


@piloted
async def test_text_stays_text(varied_runs):
    async with browsing(varied_runs.first, "hostile") as pilot:
        screen = await on_screen(pilot)
        assert SHOWN in screen and "<b>[/red]" in screen and "\x1b" not in screen
        assert "Changed <img src=x>[b].py" in screen
        await pilot.press("escape")
        assert "with '[/red]'" in await on_screen(pilot, "slash", *"[/red]", "enter")
        assert listed(pilot) == ["hostile"]


@piloted
async def test_a_run_that_is_still_going_is_followed(varied_runs, tmp_path, monkeypatch):
    for module in (attempt, app):
        monkeypatch.setattr(module, "REFRESH_SECONDS", 0.1)
    run = shutil.copytree(varied_runs.first, tmp_path / "run")

    async def until(text):
        async with asyncio.timeout(60):
            while text not in await on_screen(pilot):
                await asyncio.sleep(0.05)

    async with browsing(run, "killed", 1, 2) as pilot:
        assert "no result" in await on_screen(pilot)
        shutil.copy(run / "attempts/broken/1/trajectory.jsonl", run / "attempts/killed/1")
        await until("Step 5")
        shutil.copy(run / "attempts/broken/1/grade.json", run / "attempts/killed/1")
        await pilot.press("escape")
        await until("2 of 5 graded attempts")


def test_replay_opens_it_on_a_terminal(varied_runs):
    size, listed = {"TERM": "xterm", "COLUMNS": "120", "LINES": "30"}, b"5 of 5 attempts"
    status, shown = on_a_terminal("replay", varied_runs.first, once=listed, typed=b"q", **size)
    assert status == 0 and b"\x1b[?1049h" in shown and listed in shown


@piloted
async def test_blame_and_verdict_are_filters_and_an_attempt_has_its_audit_and_tests(tmp_path):
    async with browsing(audited.import_run(tmp_path, quoted=HOSTILE)) as pilot:
        assert "Sound 2 of 4 attempts" in await on_screen(pilot, "b", "b")
        assert listed(pilot) == ["shop__shop-1", "shop__shop-3"]
        assert f"blame_task: {audited.TASKS_FAULT}" in await on_screen(pilot, "v", "v", "v")
        assert listed(pilot) == ["shop__shop-1"]
        assert "def test_small_discount():  ◀ target" in await on_screen(pilot, "enter", "3")
        screen = await on_screen(pilot, "4")
        assert "The task is unfair" in screen and SHOWN in screen


@piloted
async def test_a_key_adds_a_note_at_the_step_in_view(varied_runs, tmp_path):
    run = shutil.copytree(varied_runs.second, tmp_path / "run")
    async with browsing(run, "honest", 1, 2) as pilot:
        assert "A note on step 2" in await on_screen(pilot, "a")
        screen = await on_screen(pilot, *"q[/]", "enter")
        assert "Analyst's note 1 at step 2" in screen and screen.count("q[/]") == 2
        await on_screen(pilot, "a", "x", "escape")
        assert "✎ · no_patch" in await on_screen(pilot, "escape")
    notes = RunFolder(run).attempt("honest", 1).notes()
    assert [(note.step, note.text) for note in notes] == [(2, "q[/]")]
