"""The HTML pages, opened from disk in real Chromium."""

import json

import pytest
from playwright.sync_api import expect

import swe_eval
from support import audited
from support.conversations import Script
from support.in_process import invoke
from support.searched import make_run
from support.varied import HOSTILE, SHOWN
from swe_eval.analysis.answers import Answer
from swe_eval.analysis.findings import Behaviour
from swe_eval.report.terminal import escape_controls
from swe_eval.trajectory.events import Compaction, Reply, Usage


@pytest.fixture
def page(browser):
    """Fails the test on a script's error, a refusal by the page's policy, or any fetch."""
    with browser.new_context(offline=True) as context:
        opened, trouble = context.new_page(), []
        opened.on("pageerror", lambda error: trouble.append(error))
        opened.on("console", lambda message: trouble.append(message.text))
        opened.on("request", lambda r: r.is_navigation_request() or trouble.append(r.url))
        yield opened
    assert trouble == []


@pytest.fixture
def overview(varied_runs, tmp_path):
    """Written under an awkward name, and then moved, as when it is sent to a colleague."""
    done = invoke("report", varied_runs.first, "-o", tmp_path / "made/my #1.html")
    assert done.stdout == f"{tmp_path}/made/my #1.html\n"
    return ((tmp_path / "made").rename(tmp_path / "sent") / "my #1.html").as_uri()


def tasks_listed(page):
    return page.locator("#rows tbody td:first-child")


def test_two_clicks_lead_from_a_bar_to_the_step_and_keys_lead_on_from_there(page, overview):
    page.goto(overview)
    expect(page.locator("#denominator")).to_have_text("2 of 4 graded attempts, over 4 tasks")
    expect(page.locator("#outcomes")).to_contain_text("ungraded 1")
    page.locator("a.bar", has_text="syntax").click()
    expect(tasks_listed(page)).to_have_text(["broken"])
    page.get_by_role("link", name="line 7 no longer compiles").click()
    step = page.locator(".step:target")
    expect(step).to_be_in_viewport()
    expect(step).to_contain_text("echo 'def (' >>shop/prices.py")

    page.keyboard.press("h")
    expect(step).to_have_id("step-2")
    expect(step.get_by_text("299")).to_be_hidden()
    page.keyboard.press("o")
    expect(step.get_by_text("299")).to_be_visible()
    page.keyboard.press("e")
    expect(step).to_have_id("step-3")
    kinds = page.locator(".timeline i:not(.context)").evaluate_all("x => x.map(i => i.className)")
    assert kinds == ["search", "run", "edit", "test", "other"]
    expect(page.locator(".window")).to_have_text("window of 4,000")
    expect(page.locator(".contacts")).to_contain_text("shop/prices.py is first named at step 3")
    expect(page.locator("#patch .added code").first).to_have_text("+def (")
    page.locator("#up").click()
    expect(tasks_listed(page)).to_have_count(5)


def test_every_bar_leads_to_as_many_attempts_as_it_shows_and_filters_work_by_keyboard(
    page, overview
):
    page.goto(overview)
    bars = page.locator("a.bar, .histogram a, .tally a").all()
    assert len(bars) > 12
    for bar in bars:
        shown = int(bar.locator("b").text_content() or 0)
        bar.dispatch_event("click")
        expect(page.locator("#count")).to_have_text(f"{shown} of 5")
    page.get_by_role("link", name="private").click()
    expect(tasks_listed(page)).to_have_text(["honest"])
    page.get_by_role("button", name="visibility: private").press("Enter")
    page.keyboard.press("/")
    page.keyboard.type("HO")
    expect(tasks_listed(page)).to_have_text(["broken", "honest", "hostile", "recalled"])
    page.get_by_label("outcome", exact=True).select_option("unresolved")
    page.get_by_role("button", name="steps").press("Enter")
    expect(tasks_listed(page)).to_have_text(["hostile", "broken"])
    page.reload()
    expect(tasks_listed(page)).to_have_count(2)


CONTRAST = """(selector) => {
  const light = (colour) => colour.match(/\\d+/g).slice(0, 3).map((c) => (c / 255) ** 2.2)
    .reduce((sum, c, n) => sum + c * [0.2126, 0.7152, 0.0722][n], 0.05);
  const text = light(getComputedStyle(document.querySelector(selector)).color);
  return text / light(getComputedStyle(document.body).backgroundColor);
}"""


def test_text_stays_text_and_is_legible_in_light_and_dark(page, overview):
    page.goto(overview)
    page.get_by_role("link", name="<img src=x>[b].py").click()
    expect(page.locator("#step-1 .thought")).to_have_text(SHOWN)
    expect(page.locator("#step-1 .output")).to_contain_text("<b>[/red]")
    assert page.evaluate("[window.hacked, document.images.length]") == [None, 0]
    for selector in ("h1", ".quiet", "#up"):
        assert page.evaluate(CONTRAST, selector) < 1 / 4.5
    page.emulate_media(color_scheme="dark")
    for selector in ("h1", ".quiet", "#up"):
        assert page.evaluate(CONTRAST, selector) > 4.5
    page.goto(overview)
    page.get_by_role("link", name="killed").click()
    expect(page.locator("#step-2")).to_contain_text("no result")


def test_a_page_alone_draws_sub_agents_notes_and_long_texts(page, tmp_path):
    signs = "<!--<script>" + "".join(map(chr, [*range(0xA1), *range(0x2020, 0x2070)])) + "\r\n."
    script = Script().starts("helper", "Find <it>.").runs("cat signs", signs, by="helper")
    script.reports("helper", "Found.").runs("cat faces", "a" + "😀" * 1000)
    script.add(Compaction(step=4, through=1, summary="It asked."))
    script.add(Reply(step=5, reasoning="Hm.", usage=Usage(input=1200, output=3), cost_usd=0.5))
    run = make_run(tmp_path / "run", {"task": ("unresolved", script)})
    run.joinpath("attempts/task/1/result.json").unlink()
    swe_eval.add_note(run, "task", HOSTILE, step=2)
    swe_eval.write_report(run, "html")
    page.goto((run / "report/pages/task/1.html").rename(tmp_path / "alone.html").as_uri())

    expect(page.locator(".step.delegated.depth-1 h3 .badge")).to_have_text(["sub-agent 1"] * 2)
    expect(page.locator(".handoff pre")).to_have_text(["Find <it>.", "Found."])
    expect(page.locator("#step-2 .analyst .said")).to_have_text(SHOWN)
    assert page.locator("#step-2 .output pre").text_content() == escape_controls(signs)
    assert page.locator("#step-4 .output pre").all_text_contents() == ["a" + "😀" * 999, "😀"]
    expect(page.locator("#step-1 h3")).to_contain_text("compacted after step 4")
    expect(page.locator("#step-5 h3 small")).to_have_text("1,200 in · 3 out · $0.50")
    expect(page.locator("#step-5 details")).to_have_text("ReasoningHm.")
    page.locator(".starts a").click()
    expect(page.locator(".step:target")).to_have_id("step-2")
    page.locator(".timeline .compacts").click()
    expect(page.locator(".step:target .compaction pre")).to_have_text("It asked.")


def test_a_text_with_windows_line_ends_is_folded_between_its_lines(page, tmp_path):
    script = Script().runs("cat lines", "a\r\n" * 12)
    run = make_run(tmp_path / "run", {"task": ("unresolved", script)})
    swe_eval.write_report(run, "html")
    page.goto((run / "report/pages/task/1.html").as_uri())
    parts = page.locator("#step-1 .output pre").all_text_contents()
    assert [part.split("\n") for part in parts] == [["a"] * 8, ["a"] * 4]


def test_a_flipped_task_shows_both_attempts_side_by_side(page, varied_runs, tmp_path):
    page.goto(swe_eval.write_comparison(varied_runs, output=tmp_path / "both.html").as_uri())
    expect(
        page.locator(".warning", has_text=f"{varied_runs.first.name} is incomplete")
    ).to_contain_text("1 ungraded")
    page.get_by_role("link", name="broken").first.click()
    left, right = (page.locator(f"#{side}-step-2") for side in "AB")
    expect(left).to_contain_text("seq 300")
    expect(right).to_contain_text("sed -i")
    assert left.bounding_box()["x"] + left.bounding_box()["width"] < right.bounding_box()["x"]
    expect(page.get_by_text("first differ at step 2")).to_be_visible()

    page.set_viewport_size({"width": 400, "height": 800})
    page.get_by_role("link", name="Comparison").click()
    page.locator(".links a").first.click()
    expect(page.locator("#real")).to_be_in_viewport()
    assert page.locator(".headline > .card").last.bounding_box()["width"] > 300


def test_a_summary_is_one_small_file_with_no_code_task_or_path(varied_runs, tmp_path):
    assert (
        invoke("report", varied_runs.first, "--summary-only", "-o", tmp_path / "s.html").returncode
        == 0
    )
    [file] = tmp_path.iterdir()
    text = file.read_text()
    assert len(text) < 40_000 and "2 of 4 graded attempts" in text and "history mining" in text
    private = ("prices", "def (", "git log", "hostile", "voucher", str(varied_runs.first.parent))
    assert [word for word in private if word in text] == []


def test_blame_and_verdict_lead_to_the_quoted_line_and_the_hidden_test(page, tmp_path):
    run = audited.import_run(tmp_path, flaw=HOSTILE, quoted=HOSTILE)
    page.goto(swe_eval.write_report(run, "html").as_uri())
    expect(page.locator("#sound-rate")).to_contain_text("50.0% on the 4 sound tasks")
    expect(page.locator("#unsound td:last-child").first).to_have_text(SHOWN)
    page.locator("a.bar:has(i.task)").click()
    expect(tasks_listed(page)).to_have_text(["shop__shop-1 unfair", "shop__shop-3 broken"])
    page.get_by_label("verdict", exact=True).select_option("unfair")
    page.get_by_role("link", name=audited.TASKS_FAULT).click()
    expect(page.locator(".lead")).to_contain_text(audited.TASKS_FAULT)
    expect(page.locator("#audit .quote pre")).to_have_text(SHOWN)
    page.get_by_role("link", name="test_small_discount").click()
    expect(page.locator(".marked:target")).to_contain_text("def test_small_discount")
    expect(page.locator(".marked:target")).to_be_in_viewport()
    assert page.evaluate("[window.hacked, document.images.length]") == [None, 0]


def test_each_answer_leads_to_the_attempts_that_it_counts_and_on_to_their_steps(page, tmp_path):
    run = audited.import_run(tmp_path)
    timeout = Behaviour(kind="timeout", count=2, steps=[1, 2], detail=HOSTILE)
    unfair, weak, *_, failed, _ = audited.IDS
    for task_id in (unfair, weak, failed):
        audited.change_result(run, task_id, behaviours=[timeout], untold_behaviours=[])
    answer = Answer(question=HOSTILE, model="scripted", answer="yes", step=1, reason=HOSTILE)
    audited.change_result(run, weak, answers=[answer])
    swe_eval.add_note(run, failed, HOSTILE)
    page.goto(swe_eval.write_report(run, "html").as_uri())

    page.get_by_role("link", name="What to fix").click()
    expect(page.locator("#fix h2")).to_be_in_viewport()
    row = page.locator(".behaviours tr", has_text="timed out")
    expect(row).to_contain_text("6 times in 3 attempts")
    row.locator(".share a").first.click()
    expect(tasks_listed(page)).to_have_text([failed])  # the unfair task's failure is left out
    expect(page.locator("#rows .behaviour")).to_contain_text(SHOWN)
    page.locator("#rows .behaviour").get_by_role("link", name="2", exact=True).click()
    expect(page.locator(".step:target .finding").last).to_contain_text("Again, as at step 1.")

    page.locator("#up").click()
    page.locator("#real .legend a", has_text="weak tests").click()
    expect(tasks_listed(page)).to_have_text([f"{weak} weak"])
    page.locator(".behaviours a", has_text="Yes to").click()
    expect(page.locator("#rows td.asked")).to_have_text(["yes, step 1"])
    page.locator("#own").get_by_role("link", name="1 attempt").click()
    expect(tasks_listed(page)).to_have_text([failed])
    assert page.evaluate("[window.hacked, document.images.length]") == [None, 0]

    summary = swe_eval.write_report(run, output=tmp_path / "s.html", summary_only=True).read_text()
    assert "6 times in 3 attempts" in summary
    assert [word for word in ("hacked", "shop__shop", "Yes to") if word in summary] == []


def test_the_names_of_runs_and_tasks_stay_in_view_as_the_grid_scrolls(page, tmp_path):
    files = [tmp_path / f"a-run-with-a-long-name-{number}.json" for number in range(6)]
    for number, file in enumerate(files):
        file.write_text(json.dumps({f"task-{task}": task % 6 != number for task in range(60)}))
    page.set_viewport_size({"width": 400, "height": 800})
    page.goto(swe_eval.write_comparison(files, output=tmp_path / "grid.html").as_uri())
    verdict = page.get_by_text("cannot tell").first.bounding_box()
    assert verdict["x"] + verdict["width"] < 400  # or the table would read as a firm ranking
    box = page.get_by_role("region", name="can be won")
    box.evaluate("box => { box.scrollIntoView(); box.scrollTo(200, box.scrollHeight) }")
    expect(box.get_by_role("columnheader", name="name-4")).to_be_in_viewport()
    expect(box.get_by_role("rowheader").last).to_be_in_viewport(ratio=0.9)
    assert page.evaluate("document.documentElement.scrollWidth") == 400
