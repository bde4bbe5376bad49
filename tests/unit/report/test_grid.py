"""The grid of tasks by runs: who solves each task, and which failures can be won."""

import csv
import io
import json
import shutil

import pytest

import swe_eval
from support import audited
from support.audited import FLAW, IDS
from support.files import write_tree
from support.in_process import invoke
from swe_eval.report.compare.compared_run import ComparedRun
from swe_eval.report.document import Document, Grid
from swe_eval.report.grid.documents import comparison_grid_blocks, run_grid_blocks
from swe_eval.report.grid.reading import grid_of_comparison
from swe_eval.report.grid.sentences import describe_failures
from swe_eval.report.markdown import render_markdown
from swe_eval.report.scoring import ScoredAttempt
from swe_eval.store.run_folder import RunFolder

# The stored run fails these, of which the first is unfair and the second broken.
UNFAIR, BROKEN, SOUND = IDS[0], IDS[2], IDS[6]
OUTCOMES = {"+": "resolved", "-": "unresolved", "!": "error", "?": "ungraded", "_": "no_prediction"}


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    return audited.import_run(tmp_path_factory.mktemp("audited"))


@pytest.fixture
def run(stored, tmp_path):
    return shutil.copytree(stored, tmp_path / "run")


@pytest.fixture
def save(tmp_path):
    def save(name, data):
        return write_tree(tmp_path, {name: json.dumps(data)}) / name

    return save


def grid_of(*rows):
    """Make a grid from a row for each task, with a sign for each attempt, and "." for none."""
    runs = []
    for number, column in enumerate(zip(*map(str.split, rows), strict=True)):
        attempts = {
            f"t{task}": [
                ScoredAttempt(f"t{task}", attempt, OUTCOMES[sign], sign == "+")
                for attempt, sign in enumerate(signs, 1)
            ]
            for task, signs in enumerate(column)
            if signs != "."
        }
        runs.append(ComparedRun(f"r{number}", attempts))
    return grid_of_comparison({run.name: run for run in runs})


def states(grid, task_id):
    [task] = [task for task in grid.tasks if task.task_id == task_id]
    return [cell.state for cell in task.cells]


def as_text(blocks):
    return render_markdown(Document("T", blocks))


def groups_in(blocks):
    [grid] = [block for block in blocks if isinstance(block, Grid)]
    return {group.title: group for group in grid.groups}


def change_task(run, task_id):
    folder = RunFolder.open(run)
    update = {"content_hash": "another", "earlier_hash": None}
    folder.save_task_record(folder.tasks()[task_id].model_copy(update=update))
    return run


@pytest.mark.parametrize(
    ("rows", "sentence"),
    [
        (["- +", "- +", "- -", "+ -"], "the other run solves 2 and fails 1."),
        (
            ["- + +", "- + -", "- - -"],
            "both other runs solve 1, just one of them solves 1, and both fail 1.",
        ),
        (
            ["- + + + -", "- + + - -", "- - - - -"],
            "1 is solved by none of the four other runs, and 1 by three or more.",
        ),
        (
            ["- + + -", "- + - -", "- . ! ?"],
            "2 are solved by at least one of the three other runs, and 1 by two or more. "
            "On 1 of the 3, no other run has a verdict.",
        ),
        (  # one of one is most: the two that did not try it are not held against the task
            ["- + . !", "- + - .", "- - . ."],
            "1 is solved by none of the other runs that have a verdict on them, and 1 by most of "
            "those runs.",
        ),
    ],
)
def test_the_opening_sentence_fits_the_number_of_other_runs(rows, sentence):
    assert (
        describe_failures(grid_of(*rows), 0, "it") == f"Of the 3 tasks that it failed, {sentence}"
    )


def test_only_a_verdict_solves_or_fails_a_task():
    grid = grid_of("+ + !", "+ . +", "- ? -", "_ - +", "- ! .")
    assert [task.solved_by for task in grid.tasks] == ["all", "all", "none", "some", "not_compared"]
    assert [run.states["failed"] for run in grid.runs] == [2, 1, 1]
    assert [run.solved_alone for run in grid.runs] == [0, 0, 1]
    assert grid.runs[0].failures == {"most": 0, "few": 0, "none": 1, "not_compared": 1}
    text = as_text(comparison_grid_blocks(grid, {}))
    assert text.count("✗") == 1 + 4 and "an error or a missing attempt is no failure" in text
    assert "| ✗ | ? | ✗ |" in text  # an attempt that was made, and has no verdict
    assert "Which are suspect was not measured" in text


def test_several_attempts_are_counted_among_those_with_a_verdict():
    blocks = comparison_grid_blocks(grid_of("-++ --! !!"), {})
    [row] = groups_in(blocks)["Solved by some: can be won"].table.rows
    assert [cell.text for cell in row[1:4]] == ["✓ 2 of 3", "✗ 0 of 2*", "error"]
    assert "if any of its attempts does" in as_text(blocks)


def test_what_can_be_won_comes_first_and_big_groups_are_folded():
    grid = grid_of(*["+ + +"] * 20, "- - -", "- - +", *["- + +"] * 20)
    groups = groups_in(comparison_grid_blocks(grid, {}))
    assert [(title, len(each.table.rows), each.is_open) for title, each in groups.items()] == [
        ("Solved by some: can be won", 20, True),
        ("Solved by some: harder to win", 1, True),
        ("Solved by none", 1, True),
        ("Solved by all", 20, False),
    ]


def test_a_report_takes_outcomes_stores_nothing_and_keeps_suspects_in_their_groups(run, save):
    others = [save(f"{name}.json", {UNFAIR: False, BROKEN: True, SOUND: True}) for name in "ab"]
    before = {path: path.read_bytes() for path in run.rglob("*") if path.is_file()}
    report = swe_eval.read_report(run, others=[*others, others[0]])
    assert {path: path.read_bytes() for path in run.rglob("*") if path.is_file()} == before
    assert report.memorization is None and [each.name for each in report.grid.runs[1:]] == [
        "a",
        "b",
    ]
    assert report.grid.runs[0].failures == {"most": 2, "few": 0, "none": 1, "not_compared": 0}
    assert report.grid.runs[0].suspect_failures["most"] == 1
    assert states(report.grid, IDS[-1]) == ["not_attempted"] * 3

    groups = groups_in(run_grid_blocks(report, {(SOUND, 1): "sound.html"}))
    to_win = {row[0].text: row for row in groups["Solved by some: can be won"].table.rows}
    assert [cell.link for cell in to_win[SOUND][1:4]] == ["sound.html", None, None]
    assert to_win[BROKEN][-1].text.endswith("Suspect: broken.")
    assert groups["Suspect"].table.rows[0][-1].text == f"Broken: {FLAW}"

    table = invoke("report", run, "--with", others[0], "--format", "csv").stdout
    rows = {row["task_id"]: row for row in csv.DictReader(io.StringIO(table))}
    counts = [(rows[i]["other_runs_solving"], rows[i]["other_runs_graded"]) for i in IDS[:3]]
    assert counts == [("0", "1"), ("0", "0"), ("1", "1")]


def test_the_short_form_names_no_task_and_no_run(run, save):
    report = swe_eval.read_report(run, others=[save("secret.json", {"resolved": [SOUND]})])
    short = as_text(run_grid_blocks(report))
    assert "the other run solves 1 and fails 2" in short and "1 warning" in short
    assert not [word for word in ("shop", "secret", "voucher") if word in short]
    assert "secret lists only what it resolved" in as_text(run_grid_blocks(report, {}))


def test_a_run_has_no_grid_until_it_remembers_other_runs(run, save):
    report = swe_eval.read_report(run)
    assert report.grid is None and report.rows()[0]["other_runs_solving"] is None
    assert "Not measured" in (text := as_text(run_grid_blocks(report))) and "--with" in text
    first = save("first.json", {SOUND: True, UNFAIR: False})
    swe_eval.analyze(run, others=[first])
    grid = swe_eval.read_report(run).grid
    assert grid.runs[0] == swe_eval.read_report(run, others=[first]).grid.runs[0]
    assert (grid.runs[1].name, states(grid, BROKEN)) == ("first", ["failed", "no_verdict"])
    drawn = as_text(run_grid_blocks(swe_eval.read_report(run), {}))
    assert "| ✗ | · |" in drawn and "·: no verdict on record" in drawn and "| ? |" not in drawn
    named = swe_eval.read_report(run, others=[save("second.json", {SOUND: False})]).grid
    assert [each.name for each in named.runs[1:]] == ["second"]


def test_a_harnesss_error_is_no_failure_in_a_file_an_import_or_its_saved_reports(run, save):
    published = save("theirs.json", {"resolved_ids": [BROKEN], "error_ids": [SOUND]})
    listed = save(
        "list.json", {"resolved": [BROKEN], "no_logs": [SOUND], "no_generation": [UNFAIR]}
    )
    imported = swe_eval.import_run([], outcomes=published, output=run.parent / "imported")
    saved = [
        swe_eval.write_report(imported, output=run.parent / name) for name in ("r.json", "r.csv")
    ]
    grid = swe_eval.read_report(run, others=[published, listed, imported, *saved]).grid
    assert states(grid, SOUND) == ["failed", *["error"] * 5]
    assert states(grid, UNFAIR) == ["failed", *["not_attempted"] * 5]
    assert states(grid, BROKEN) == ["failed", *["solved"] * 5]


def test_a_folder_of_logs_gives_outcomes_too(run, tmp_path):
    files = {f"{SOUND}/report.json": '{"resolved": true}', f"{BROKEN}/test_output.txt": "cut"}
    grid = swe_eval.read_report(run, others=[write_tree(tmp_path / "theirs", files)]).grid
    assert [states(grid, i)[1] for i in (SOUND, BROKEN)] == ["solved", "no_verdict"]


def test_a_task_that_changed_is_not_mixed(run, stored):
    grid = swe_eval.read_report(stored, others=[change_task(run, SOUND)]).grid
    assert states(grid, SOUND) == ["failed", "changed"] and "another version" in grid.warnings[0]
    assert grid.runs[0].failures == {"most": 0, "few": 0, "none": 2, "not_compared": 1}
    compared = grid_of_comparison({"a": ComparedRun.read(stored), "b": ComparedRun.read(run)})
    assert [task.task_id for task in compared.tasks if task.changed] == [SOUND]
    assert [each.failures for each in compared.runs] == [grid.runs[0].failures] * 2


def test_another_run_of_the_tasks_brings_no_section_on_memorization_unless_one_is_asked(
    run, stored
):
    assert "Memorization" not in invoke("report", stored, "--with", run).stdout
    assert "Memorization" in invoke("report", stored, "--with", run, "--cutoff", "2025-01").stdout


def test_outcomes_of_other_tasks_and_a_missing_path_are_refused(run, save):
    for path, problem in {
        save("other.json", {"x__y-1": True}): "has no outcome of this run's tasks",
        save("list.json", {"resolved": ["x__y-1"]}): "has no outcome of this run's tasks",
        run / "nothing": "does not exist",
    }.items():
        with pytest.raises(swe_eval.InputError, match=problem):
            swe_eval.read_report(run, others=[path])


def test_a_comparison_has_the_grid_of_all_tasks_and_counts_alone_where_it_is_short(run, save):
    others = [save(f"{name}.json", {SOUND: True, UNFAIR: False, "extra-1": True}) for name in "ab"]
    for runs in ([run, others[0]], [run, *others]):
        grid = json.loads(invoke("compare", *runs, "--format", "json").stdout)["grid"]
        assert grid["runs"][0]["failures"] == {"most": 1, "few": 0, "none": 1, "not_compared": 1}
        assert "extra-1" in invoke("compare", *runs, "--format", "markdown").stdout
        shown = invoke("compare", *runs).stdout
        assert "Of the 3 tasks that" in shown and "extra-1" not in shown
        page = swe_eval.write_comparison(runs, output=run.parent / "s.html", summary_only=True)
        shared = page.read_text()
        assert "Of the 3 tasks that" in shared and "shop__" not in shared and FLAW not in shared


def test_a_cell_of_a_comparison_leads_to_the_attempts_side_by_side(stored, tmp_path):
    other = audited.import_run(tmp_path / "other", wins=[*audited.WINS, SOUND])
    page = swe_eval.write_comparison([stored, other], output=tmp_path / "c.html").read_text()
    link = f"c_files/{SOUND}/pair.html"
    assert f'<a href="{link}">✗</a>' in page and (tmp_path / link).exists()


def test_a_comparison_says_that_its_grid_has_the_attempts_that_pairing_leaves_out():
    assert "Every attempt counts here" in as_text(comparison_grid_blocks(grid_of("-+ +", "- -")))
    assert "Every attempt" not in as_text(comparison_grid_blocks(grid_of("-+ ++", "- -", "+ .")))


def test_a_task_to_win_has_the_category_that_an_analyst_gave(run, save):
    swe_eval.add_note(run, SOUND, category="context_overflow")
    report = swe_eval.read_report(run, others=[save("other.json", {SOUND: True})])
    assert "context overflow, as an analyst corrected it" in as_text(run_grid_blocks(report, {}))
