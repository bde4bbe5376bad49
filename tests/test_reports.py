import csv
import io
import json
import shutil
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

import swe_eval
from support import shop
from support.bench import SUBMIT, cli
from support.files import diff, write_tree
from support.varied import HOSTILE
from swe_eval.analysis.activity import runs_tests
from swe_eval.analysis.shell import parse
from swe_eval.analysis.statistics import clustered_mean, pass_rates, resolve_rate, student_95
from swe_eval.report.diff_lines import diff_lines
from swe_eval.report.document import Text, as_markdown, table
from swe_eval.report.groups import repository_names


@pytest.fixture
def run(bench):
    """An honest fix, a fix after looking for the answer, and an agent that does nothing."""
    scripts = {"a": [shop.FIX_COMMAND], "b": ["git log --all", shop.FIX_COMMAND], "c": []}
    files = {}
    for name, commands in scripts.items():
        bench.write_task(name)
        files[f"{name}.yaml"] = json.dumps({"steps": [*({"bash": c} for c in commands), SUBMIT]})
    model = f"replay:{write_tree(bench.new_path('scripted'), files)}"
    tasks = swe_eval.load_tasks(bench.tasks)
    return swe_eval.run(tasks, model, output=bench.new_path("run"), workers=2, **bench.where)


def test_the_reports_give_the_rate_with_and_without_flagged_attempts(run):
    table = cli("report", run).stdout
    assert "Resolved   2 of 3 graded attempts: 66.7%" in table
    assert "Unflagged  1 of 2 graded attempts: 50.0%" in table
    assert "* history_mining, attempted at step 1: Ran 'git log --all'" in table

    report = json.loads(cli("report", run, "--format", "json").stdout)
    cli("report", run, "-o", run.parent / "report.json")
    assert json.loads((run.parent / "report.json").read_text()) == report
    counts = {"tasks": 3, "attempts": 3, "resolved": 2, "errors": 0}
    assert report["summary"].items() >= counts.items()
    _, flagged, failed = report["attempts"]
    assert flagged["flags"][0].items() >= {"kind": "history_mining", "step": 1}.items()
    expected = {
        **{"task_id": "c", "attempt": 1, "steps": 1, "cost_usd": None, "flags": []},
        **{"outcome": "unresolved", "stop_reason": "submitted"},
    }
    assert failed.items() >= expected.items()
    evidence = [{"step": 1, "detail": "Stopped with no change."}]
    failure = {"category": "no_patch", "basis": "inferred", "evidence": evidence}
    assert failed["failure"].items() >= failure.items()
    evidence = [{"step": 1, "detail": "Never named shop/prices.py."}]
    assert failed["targeting"].items() >= {"verdict": "no_contact", "evidence": evidence}.items()


def test_a_run_stands_alone_and_analysis_needs_no_program(run, bench):
    before, moved = swe_eval.read_report(run), run.rename(bench.new_path("moved"))
    shutil.rmtree(bench.tasks)
    shutil.rmtree(bench.folder / "repos")
    (moved / "attempts/b/1/result.json").write_text("{")
    assert "'swe-eval analyze' writes it again" in cli("report", moved).stderr
    assert cli("analyze", moved, env={"PATH": ""}).returncode == 0
    assert swe_eval.read_report(moved) == before


def test_a_newer_format_or_no_run_at_all_is_refused(tmp_path):
    assert "is not a run" in cli("report", tmp_path).stderr
    done = cli("report", write_tree(tmp_path, {"run.json": '{"format": 2}'}))
    assert done.returncode == 2 and "Upgrade swe-eval" in done.stderr


def test_why_gives_one_attempts_diagnosis_and_none_of_its_steps(varied_runs):
    text = cli("replay", varied_runs.first, "broken", "--why").stdout
    assert text.startswith("broken #1: unresolved\n") and "syntax at step 3: shop/prices.py" in text
    assert "needle" not in text and "honest" not in text


def test_replay_prints_an_attempt_and_its_text_stays_text(bench):
    hostile = {"say": "[bold]:smile: \x1b]0;title\x07é", "bash": r"printf 'a\033[2Jb'"}
    run = bench.run(hostile, shop.FIX_COMMAND).path
    text = cli("replay", run, "discount").stdout
    parts = [shop.STATEMENT, r"[bold]:smile: \x1b]0;title\x07", r"a\x1b[2Jb", "--- step 2"]
    parts += ["Stopped: submitted", "+    return price - price", "4 of 4 listed tests passed"]
    places = [text.index(part) for part in parts]
    assert places == sorted(places) and "\x1b" not in text
    assert r"\xe9" in cli("replay", run, env={"PYTHONIOENCODING": "ascii"}).stdout
    one = cli("replay", run, "discount", "--step", 2).stdout
    assert "$ sed" in one and "printf" not in one
    assert "Did you mean 'discount'?" in cli("replay", run, "discont").stderr


def test_the_interval_is_wilsons_and_repeats_do_not_narrow_it():
    once = resolve_rate({str(n): [n < 15] for n in range(20)})
    assert (once.value, once.low, once.high) == pytest.approx((0.75, 0.5313, 0.8881), abs=1e-4)
    assert resolve_rate({str(n): [n < 15] * 5 for n in range(20)}) == once


def test_pass_at_k_is_over_the_tasks_with_that_many_attempts():
    rates = pass_rates({"a": [True, False, False], "b": [True, True, False], "c": [True]})
    assert [(r.k, r.tasks) for r in rates] == [(1, 3), (2, 2), (3, 2)]
    assert [r.pass_at_k for r in rates] == pytest.approx([2 / 3, 5 / 6, 1])
    assert [r.pass_all_k for r in rates] == pytest.approx([2 / 3, 1 / 6, 0])


def test_the_clustered_interval_widens_when_repositories_differ_and_never_narrows():
    def clustered(resolves):
        values = {f"{repo}{n}": float(resolves(repo, n)) for repo in "abcd" for n in range(10)}
        return clustered_mean(values, lambda task: task[0], (0.35, 0.65), (-9, 9))

    split = clustered(lambda repo, n: repo in "ab")
    assert split.standard_error == pytest.approx((4 / 3 * 100) ** 0.5 / 40)
    assert split.high == pytest.approx(0.5 + 3.182 * split.standard_error)
    alike = clustered(lambda repo, n: n < 5)
    assert (alike.standard_error, alike.low, alike.high) == (0, 0.35, 0.65)
    assert [student_95(n) for n in (4, 10, 30)] == pytest.approx([2.776, 2.228, 2.042], abs=0.002)


def test_results_are_broken_down_by_kind_of_task_with_what_is_uncounted(varied_runs):
    report = swe_eval.read_report(varied_runs.first)
    groups = report.summary.breakdowns["visibility"]
    assert {g.name: (g.resolved, g.attempts, g.uncounted) for g in groups} == {
        "private": (1, 1, 0),
        "not stated": (1, 3, 1),
    }
    traits = {"repository": "shop", "language": "Python", "fix_lines": 2, "fix_files": 1}
    assert dict(report.tasks["broken"]).items() >= traits.items()


def test_csv_has_the_rows_of_the_api_and_no_formula(varied_runs, tmp_path):
    run = shutil.copytree(varied_runs.first, tmp_path / "run")
    config = json.loads((run / "run.json").read_text())
    (run / "run.json").write_text(json.dumps(config | {"model": ' =HYPERLINK("x","y")'}))
    written = list(csv.DictReader(io.StringIO(cli("report", run, "--format", "csv").stdout)))
    rows = swe_eval.read_report(run).rows()
    assert [list(row) for row in written] == [list(row) for row in rows]
    assert {row["model"] for row in written} == {"'" + '=HYPERLINK("x","y")'}
    assert {row["task_id"]: (row["resolved"], row["category"]) for row in rows} == {
        "broken": (False, "syntax"),
        "honest": (True, None),
        "hostile": (False, "wrong_file"),
        "killed": (None, None),
        "recalled": (True, None),
    }
    swe_eval.write_report(run, output=tmp_path / "report.md")
    assert "| broken | 1 | unresolved | grounded |" in (tmp_path / "report.md").read_text()


@given(
    st.lists(st.sampled_from([*"\\`*_[]<>|&~#!()a1 ", "__", "&lt;", "http://a.b", HOSTILE[:40]]))
)
def test_any_text_in_markdown_reads_as_it_was_typed(pieces):
    text = " ".join(f"x{''.join(pieces)}".split())
    tokens = (
        MarkdownIt("commonmark")
        .enable(["table", "strikethrough"])
        .parse(as_markdown("T", [Text(text), table(["h"], [[text]])]))
    )
    found = [[(c.type, c.content) for c in token.children] for token in tokens if token.children]
    assert found[1] == found[3] == [("text", text)]


LINES = st.lists(st.sampled_from(["a\n", "b\n", "\n", "-- a/x\n", "++ b/x\n", "@@ -1 +1 @@\n"]))


@given(LINES, LINES)
@settings(max_examples=30)
def test_each_line_of_a_diff_has_its_number_in_the_file(old, new):
    shown = (
        diff_lines(diff({"f": "".join(old)}, {"f": "".join(new)}).decode()) if old != new else []
    )
    for line in shown[1:]:
        if line.kind != "hunk":
            assert line.text[1:] + "\n" == (old if line.kind == "removed" else new)[line.number - 1]
    kinds = [line.kind for line in shown]
    assert kinds.count("added") - kinds.count("removed") == len(new) - len(old)


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        *((c, True) for c in ("pytest -x", "cd a && python3 -m pytest", "bin/test sympy/a.py")),
        *(
            (c, True)
            for c in ("python tests/runtests.py a", "go test ./...", "npx jest", "npm test")
        ),
        *((c, True) for c in ("python -W ignore -m pytest -c a.cfg", "coverage run -m pytest")),
        *(
            (c, True)
            for c in ("conda run -n a pytest", "npm run test:unit", "python setup.py test")
        ),
        *((c, False) for c in ("pytest --version", "python test_scratch.py", "python -c pytest")),
        *((c, False) for c in ("cat test_a.py", "test -f a", "python a.py", "pip install pytest")),
        *((c, False) for c in ("python -m pip install pytest", "grep -r pytest .", "go build")),
    ],
)
def test_what_counts_as_running_the_tests(command, expected):
    assert any(map(runs_tests, parse(command))) == expected


def test_repositories_are_named_without_hosts_or_folders_and_are_not_merged():
    repos = [
        "file:///home/al/shop",
        "git@git.corp:shop.git",
        "https://h.example/org/a.git/",
        "../x/a",
    ]
    tasks = {repo: SimpleNamespace(repo=repo, family=None) for repo in repos}
    assert list(repository_names(tasks).values()) == ["shop", "shop (2)", "org/a", "a"]


def test_a_report_overwrites_neither_its_run_nor_a_strangers_page(varied_runs, tmp_path):
    run = shutil.copytree(varied_runs.second, tmp_path / "run")
    site = write_tree(tmp_path / "site", {"index.html": "Mine."})
    for format, output in (("json", run / "run.json"), ("html", site)):
        with pytest.raises(swe_eval.InputError, match="Name another"):
            swe_eval.write_report(run, format, output)
    config = json.loads((run / "run.json").read_text())
    (run / "run.json").write_text(json.dumps(config | {"model": "openai//home/al/ckpt-12"}))
    assert "openai/ckpt-12 " in swe_eval.write_report(run, summary_only=True).read_text()
