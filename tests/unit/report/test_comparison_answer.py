"""What a comparison says first: names, the answer, cost and time, and what a summary hides."""

import csv
import html
import io
import json
import re
import shlex
import shutil
from itertools import combinations

import pytest

import swe_eval
from support import audited
from support.audited import IDS
from support.in_process import invoke
from support.varied import HOSTILE, SHOWN
from swe_eval.analysis.statistics import share_rate
from swe_eval.report.compare.compared_run import ComparedRun
from swe_eval.report.compare.names import name_runs
from swe_eval.report.document import CostPoint
from swe_eval.report.html import comparison_site
from swe_eval.report.html.cost_chart import lay_out_cost_chart
from swe_eval.store.records import ForkedFrom
from swe_eval.store.run_folder import RunFolder
from swe_eval.tasks.task import Dataset

TASKS = IDS[:-1]  # seven, each with a scripted attempt


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    path = audited.import_run(tmp_path_factory.mktemp("template"), wins=TASKS, verdicts={})
    shutil.rmtree(path / "tasks" / IDS[-1])
    return path


@pytest.fixture
def make_run(template, tmp_path):
    """Copy a scripted run. It resolves its first `wins` tasks, and None is a cost not on record."""

    def make(name, wins=4, costs=(1,) * 7, seconds=60, **settings):
        run = RunFolder(shutil.copytree(template, tmp_path / name))
        run.save_config(run.config().model_copy(update=settings))
        for number, (task_id, cost) in enumerate(zip(TASKS, costs, strict=True)):
            outcome = "resolved" if number < wins else "unresolved"
            spent = {"cost_usd": cost, "known_cost_usd": cost or 0, "seconds": seconds}
            audited.change_result(run.path, task_id, outcome=outcome, **spent)
        return run.path

    return make


def outcomes(path, wins, tasks):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({f"t{n}": n in wins for n in range(tasks)}))
    return path


def names(*paths, shareable=False):
    return name_runs([ComparedRun.read(path) for path in paths], shareable=shareable)


def text_of(page):
    body = page.read_text().partition("<body")[2].partition("<script")[0]
    return html.unescape(re.sub(r"<[^>]*>", " ", body))


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (["old.json", "new.json"], ["old", "new"]),
        (["codex/outcomes.json", "claude/out/results.json"], ["codex", "claude"]),
        (["x/gpt.json", "y/gpt.json", "z.json"], ["x/gpt.json", "y/gpt.json", "z"]),
        (["same.json", "same.json"], ["same #1", "same #2"]),
        (
            ["20260217_mini-v2.0.0_opus-4.json", "20260301_mini-v2.0.0_flash-3.json"],
            ["opus-4", "flash-3"],
        ),
    ],
)
def test_files_get_short_names_that_tell_them_apart(tmp_path, files, expected):
    assert names(*(outcomes(tmp_path / file, [0], 2) for file in files)) == expected


def test_a_folder_that_is_named_for_a_time_gives_way_to_the_model_and_scaffold(make_run):
    first = make_run("m-20260101-101010", model="openai/small", scaffold_name="default")
    again = make_run("m-20260102-101010", model="openai/small", scaffold_name="default")
    model = make_run("20260103", model="large", scaffold_name="default")
    scaffold = make_run("output", model="openai/small", scaffold_name="mine/editor.yaml")
    assert names(first, model) == ["small", "large"]
    assert names(first, scaffold) == ["default", "editor"]
    assert names(model, scaffold, first)[:2] == ["large with default", "small with editor"]
    assert names(first, again) == ["small (20260101-101010)", "small (20260102-101010)"]


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (
            {"wins": 1},
            {"wins": 7, "costs": [14] * 7},
            "new resolves more than old, by 85.7 points (100.0% against 14.3% of 7 tasks), which "
            "is more than chance. old is cheaper per attempt. It cost $7.00 per resolved task, "
            "against $14.00 for new, a gap that may be chance.",
        ),
        (
            {"wins": 5, "costs": [9] * 7},
            {},
            "old resolved 14.3 points more than new (71.4% against 57.1%), but 7 tasks are too few "
            "to tell that from chance. new is cheaper: $1.75 per resolved task, against $12.60 for "
            "old.",
        ),
        (
            {},
            {"costs": [0.1, 2, 0.1, 2, 0.1, 2, 0.1]},
            "old and new each resolved 57.1%, but 7 tasks are too few to show that they are "
            "equally good. new was cheaper here, which may be chance: $1.60 per resolved task, "
            "against $1.75 for old.",
        ),
        (
            {},
            {"costs": [0.4, *[None] * 6]},
            "good. new costs at least $0.10 per resolved task; old costs $1.75 per resolved task.",
        ),
        ({}, {"costs": [None] * 7}, "$1.75 per resolved task. No cost is on record for new."),
        ({}, {"wins": 0}, "$1.75 per resolved task; new resolved none, at $1.00 per attempt."),
    ],
    ids=["clear", "cheaper", "tied", "a lower bound", "unknown", "none resolved"],
)
def test_it_opens_with_the_answer(make_run, old, new, expected):
    runs = make_run("old", **old), make_run("new", **new)
    assert " ".join(invoke("compare", *runs).stdout.splitlines()[:2]).endswith(expected)


def test_a_leaderboard_names_the_cheapest_of_those_that_may_be_the_best(make_run):
    runs = [make_run("best", 7, [3] * 7), make_run("near", 6), make_run("poor", 0, [0.01] * 7)]
    assert swe_eval.leaderboard(runs).answer.endswith(
        "clearly ahead of poor. Of those that may be the best, near is cheaper: $1.17 per "
        "resolved task, against $3.00 for best."
    )


def test_an_open_question_says_how_many_more_tasks_would_settle_it(tmp_path):
    old = outcomes(tmp_path / "old.json", range(45), 68)
    new = outcomes(tmp_path / "new.json", range(2, 52), 68)
    weak = outcomes(tmp_path / "weak.json", range(5), 68)
    printed = invoke("compare", old, new).stdout
    assert "To settle new against old, run both on about 150 more tasks (218 in all)" in printed
    assert "if the true gap is the 7.4 points seen here" in printed
    assert "No number of tasks can show that" in invoke("compare", old, old).stdout
    assert swe_eval.compare(weak, new).to_settle is None
    board = swe_eval.leaderboard([weak, old, new])
    assert "too few to tell new from old; it is clearly ahead of weak." in board.answer
    assert board.to_settle.pairs == 3 and board.to_settle.tasks > 218


def test_cost_and_time_are_on_the_shared_tasks_and_never_zero_for_unknown(make_run, tmp_path):
    whole = make_run("whole", costs=[1, 1, 1, 1, 2, 50, 50])
    (published := tmp_path / "theirs.json").write_text(json.dumps(dict.fromkeys(TASKS[:5], True)))
    untimed = make_run("untimed", seconds=None)
    printed = invoke("compare", whole, published, untimed, "--format", "csv").stdout
    rows = {row["name"]: row for row in csv.DictReader(io.StringIO(printed))}
    assert float(rows["whole"]["cost_usd_per_resolved_task"]) == pytest.approx(6 / 4)
    assert float(rows["whole"]["seconds_per_resolved_task"]) == pytest.approx(5 * 60 / 4)
    assert rows["theirs"]["cost_usd_per_attempt"] == rows["untimed"]["seconds_per_attempt"] == ""


@pytest.mark.parametrize("format", ["json", "csv"])
def test_a_saved_report_keeps_its_cost_and_time(make_run, tmp_path, format):
    run = make_run("live", costs=[1, 2, 3, 4, 5, 6, None])
    found = swe_eval.compare(run, swe_eval.write_report(run, format, tmp_path / f"saved.{format}"))
    assert (found.b.cost_usd, found.b.seconds) == (found.a.cost_usd, found.a.seconds)
    assert (found.b.cost_usd.per_attempt, found.b.cost_usd.is_lower_bound) == (3, True)


def test_no_format_calls_a_run_a_or_b_and_a_name_stays_text(make_run, tmp_path):
    hostile = HOSTILE.replace("/", "")
    runs = make_run("old"), make_run(hostile, wins=6)
    page = swe_eval.write_comparison(runs, output=tmp_path / "c.html")
    pair = tmp_path / "c_files" / TASKS[4] / "pair.html"
    shown = [text_of(page), text_of(pair)]
    shown += [invoke("compare", *runs, "--format", each).stdout for each in ("table", "markdown")]
    for text in (*shown, invoke("compare", "--help").stdout):
        assert not re.search(r"\bB\b|\bin A\b|\bA('s| is|\s*\|| {2})|\x1b\]", text)
    for each in (page, pair):
        assert SHOWN.replace("/", "") in text_of(each) and "<img" not in each.read_text()


@pytest.mark.parametrize("count", [2, 3])
def test_a_summary_is_one_page_with_no_task_prompt_hint_or_path(make_run, tmp_path, count):
    fork = ForkedFrom(run="/home/secret/first", attempt=1, at=2, hint="A secret hint")
    runs = [
        make_run(
            "secret-ckpt--mine",
            model="openai//home/secret/ckpt",
            api_base="http://secret.example",
            scaffold_name="/home/secret/mine.yaml",
            scaffold={"system_prompt": "A secret prompt"},
            fork=fork,
        ),
        make_run(
            f"{TASKS[0]}-again",
            wins=6,
            model="openai//home/other/ckpt",
            scaffold_name="mine.yaml",
            scaffold={"system_prompt": "Another"},
        ),
        make_run("third", model="replay:/home/secret/recordings"),
    ][:count]
    RunFolder(runs[0]).save_stopped("Cannot write /home/secret/x.")
    whole = text_of(swe_eval.write_comparison(runs, output=tmp_path / "whole.html"))
    assert all(each in whole for each in ("secret hint", "secret prompt", "secret.example"))
    assert invoke("compare", *runs, "--summary-only", "-o", tmp_path / "sent").returncode == 0
    [page] = (tmp_path / "sent").iterdir()
    text = text_of(page)
    assert "#1 was cut short." in text and "at least $1.75" in text and "Cost per attempt" in text
    private = ("secret", "shop__", "/home", tmp_path.name)
    assert [each for each in private if each in page.read_text()] == []
    assert "makes a page" in invoke("compare", *runs, "--summary-only", "--format", "csv").stderr


def test_a_summary_does_not_say_where_the_tasks_were_chosen_from(make_run, tmp_path):
    first, retry = make_run("first"), RunFolder(make_run("retry"))
    for task in retry.tasks().values():
        retry.save_task_record(task.model_copy(update={"chosen_as": "failed in /home/secret"}))
    page = swe_eval.write_comparison([first, retry.path], "html", tmp_path, summary_only=True)
    assert "No verdict: the tasks of retry" in text_of(page) and "secret" not in text_of(page)


def test_a_folder_of_files_gets_the_pattern_that_names_them(tmp_path):
    outcomes(tmp_path / "old.json", [0], 2)
    with pytest.raises(swe_eval.InputError, match=r"name them: .*/\*\.json"):
        swe_eval.write_comparison([tmp_path])


def test_a_folder_stands_for_its_runs_and_the_pages_beside_them_are_passed_over(make_run, tmp_path):
    folder = make_run("all/new", wins=6).parent
    assert "Name at least two" in invoke("compare", folder).stderr
    make_run("all/old")
    page = swe_eval.write_comparison([folder], output=folder / "comparison.html")
    (folder / "matrix.json").write_text("{}")
    matched = sorted(folder.iterdir())
    assert len(matched) == 5 and invoke("compare", *matched, "-o", page).returncode == 0
    assert "<h1>new against old</h1>" in page.read_text()

    shutil.rmtree(make_run("all/idle", command="run") / "attempts")
    shutil.rmtree(make_run("all/slow", command="run") / "attempts" / TASKS[-1])
    board = swe_eval.leaderboard([folder])
    assert [each.name for each in board.standings] == ["new", "old", "slow"] and board.tasks == 6
    assert "Left out, as it has no graded attempt: idle." in board.warnings
    assert board.answer.endswith("slow is unfinished, so this may change.")


@pytest.mark.parametrize("width", [860, 340])
@pytest.mark.parametrize(
    "costs",
    [[0.5] * 12, [0.01 * 1.7**n for n in range(10)] + [None] * 2, [0, *[None] * 11]],
    ids=["alike", "far apart", "unknown"],
)
def test_the_labels_of_twelve_runs_are_in_the_chart_and_cover_nothing(width, costs):
    points = [
        CostPoint(f"a-long-models-name-{n}--scaffold", share_rate([1] * (30 + n % 3) + [0] * 20), c)
        for n, c in enumerate(costs)
    ]
    chart = lay_out_cost_chart(points, width)
    labels = [mark.label_box for mark in chart.marks]
    assert not any(one.overlaps(other) for one, other in combinations(labels, 2))
    assert not any(label.overlaps(mark.point_box) for label in labels for mark in chart.marks)
    assert all(box.left >= 0 and box.right <= width for box in labels)
    in_band = [bool(chart.band and mark.x > chart.band.left) for mark in chart.marks]
    assert in_band == [cost is None for cost in costs]


def test_a_gap_that_no_benchmark_could_settle_is_not_planned_for(tmp_path):
    old = outcomes(tmp_path / "old.json", range(60), 100)
    new = outcomes(tmp_path / "new.json", range(10, 71), 100)
    printed = invoke("compare", old, new).stdout
    assert "If the true gap is the 1.0 points seen here, new and old are too close to" in printed
    assert "A wider gap is not ruled out" in printed  # the interval reaches 10 points
    assert "run both" not in printed


def change_tasks(run, task_ids, **fields):
    folder = RunFolder(run)
    tasks = folder.tasks()
    for task_id in task_ids:
        folder.save_task_record(tasks[task_id].model_copy(update=fields))


def test_a_leaderboard_leads_to_attempts_side_by_side_and_to_each_runs_answers(
    make_run, tmp_path, monkeypatch
):
    (published := tmp_path / "theirs.json").write_text(json.dumps(dict.fromkeys(TASKS, True)))
    runs = [published, make_run("it's low", wins=4), make_run("mid", wins=5), make_run("top", 6)]
    index, files = tmp_path / "c.html", tmp_path / "c_files"

    def write(runs):
        page = swe_eval.write_comparison(runs, output=index).read_text()
        linked = {tmp_path / each for each in re.findall(r'href="([^"#]+)', page)}
        assert linked == set(files.rglob("*.html"))
        return sorted(each.relative_to(files).as_posix() for each in linked)

    # Only a file solves the last task, so there is no success to show beside its failures.
    pairs = [f"{TASKS[4]}/pair-2.html", f"{TASKS[5]}/pair-2.html", f"{TASKS[5]}/pair-3.html"]
    assert write(runs) == ["run-2.html", "run-3.html", "run-4.html", *pairs]
    assert f'<a href="c_files/{pairs[2]}">✗</a>' in index.read_text()
    assert re.findall(r"The patch of (\w+)", text_of(files / pairs[2])) == ["mid", "top"]
    assert '<a href="c_files/run-3.html#fix">mid</a>' in index.read_text()
    summary = (files / "run-2.html").read_text()
    assert all(each in summary for each in ('id="real"', 'id="fix"', 'href="../c.html"'))
    assert f"swe-eval report {shlex.quote(str(runs[1]))} --format html" in html.unescape(summary)
    assert "Of the 3 tasks that this run failed" in summary

    monkeypatch.setattr(comparison_site, "MAX_PAIR_PAGES", 1)
    assert write(runs)[3:] == pairs[:2]  # each task keeps one
    assert write(runs[:2]) == ["run-2.html"]


def test_it_says_what_was_tested_and_names_only_a_public_benchmark(make_run, tmp_path):
    pooled = make_run("pooled", model="vendor/large, vendor/small")
    for task_id in TASKS:
        model = "vendor/large" if task_id == TASKS[0] else "vendor/small"
        audited.change_result(pooled, task_id, model=model)
    runs = [pooled, make_run("nameless", model="unknown")]
    change_tasks(pooled, TASKS[:5], repo="/home/secret/shop", family=None)
    change_tasks(pooled, TASKS[5:], repo="https://secret.example/acme/till.git")

    def summary(dataset):
        change_tasks(pooled, TASKS, dataset=Dataset(name=dataset))
        return text_of(swe_eval.write_comparison(runs, "html", tmp_path, summary_only=True))

    text = summary("SWE-bench/SWE-bench_Verified")
    assert "The tasks are from shop (5) and acme/till (2). All are in SWE-bench Verified." in text
    assert "small (6 attempts), large (1 attempt)" in text and "not on record" in text
    for private in ("/home/secret/SWE-bench/SWE-bench_Verified", "secret/SWE-bugs"):
        assert not re.search("secret|SWE-b", summary(private))


@pytest.mark.parametrize("count", [2, 3])
def test_tasks_that_are_not_shared_are_no_warning_and_invalid_ones_are_told_apart(
    make_run, tmp_path, count
):
    runs = [make_run(name) for name in ("part", "whole", "also")[:count]]
    shutil.rmtree(runs[0] / "attempts" / TASKS[0])
    change_tasks(runs[0], TASKS[:1], set_aside="no_prediction", not_submitted="by_option")
    page = swe_eval.write_comparison(runs, output=tmp_path / "c.html").read_text()
    assert "results for 7 tasks, and part for 6, so they are compared on the 6 that" in page
    assert "Tasks that part did not submit are left out" in page
    assert "invalid" not in page and '<p class="warning">' not in page
    change_tasks(runs[0], TASKS[:1], set_aside="invalid", not_submitted=None)
    printed = invoke("compare", *runs).stdout
    assert "1 invalid task is left out." in printed and "did not submit" not in printed


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        ({"seconds": 300}, "other took about 5 times as long as quick: 8.8 min per resolved task"),
        ({"seconds": 100}, ""),
        ({"seconds": None}, ""),
        ({"wins": 1}, ""),  # it only resolves fewer
    ],
)
def test_the_answer_mentions_a_wide_gap_in_time(make_run, other, expected):
    answer = swe_eval.compare(make_run("quick"), make_run("other", **other)).answer
    assert expected in answer and ("as long as" in answer) == bool(expected)


def test_a_leaderboard_names_all_that_tie_and_is_bold_only_on_the_rates(make_run, tmp_path):
    runs = [make_run("x"), make_run("y", seconds=600), make_run("z", seconds=1200)]
    page = swe_eval.write_comparison(runs, output=tmp_path / "c.html").read_text()
    assert (
        '<p class="strong">x, y and z share the highest rate, 57.1%. But 7 tasks are too few to '
        "tell x from y or z.</p>"
    ) in page
    assert "x was much faster: 1.8 min per resolved task, against 17.5 min for y and 35.0" in page
    assert 'data-label="cost per attempt">$1.00<' in page and ">cannot tell<" in page


def test_on_a_phone_the_labels_of_a_few_runs_cross_no_bar():
    runs = [("codex", 50, None), ("gemini-3-pro-preview", 47, 0.43), ("claude-code", 45, 0.26)]
    points = [CostPoint(name, share_rate([1] * n + [0] * (68 - n)), cost) for name, n, cost in runs]
    marks = lay_out_cost_chart(points, 340).marks
    assert not any(one.label_box.overlaps(other.bar_box) for one in marks for other in marks)
