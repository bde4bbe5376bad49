"""`swe-eval search`: its hits, its counts, its formats and its exit status."""

import csv
import io
import json
import subprocess

import pytest

import swe_eval
from support.bench import command_line
from support.in_process import invoke
from support.searched import everyone_says_it, make_run
from support.varied import SHOWN
from swe_eval.report.search.documents import quote_line


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return make_run(tmp_path_factory.mktemp("searched") / "run")


def rows_of(text):
    return [" ".join(line.split()) for line in text.splitlines()]


def test_hits_are_followed_by_counts_that_leave_out_an_attempt_with_no_trajectory(run):
    done = invoke("search", run, "needle", "--by", "call,output")
    assert done.returncode == 0
    assert [row for row in rows_of(done.stdout) if row.strip("─")] == [
        'every #1 step 1 call resolved grep "needle\\b" .',
        "every #1 step 1 output resolved the needle",
        "every #1 step 4 call (sub-agent 1) resolved echo needle",
        "long #1 step 1 output unresolved needle",  # in the part that its page cuts
        "4 hits in 2 of 3 attempts.",
        "outcome attempts with a hit share hits not searched",
        "resolved 1 of 1 100.0% 3 0",
        "unresolved 1 of 2 50.0% 1 1",
        "Attempts with a hit, by speaker: call 1, output 2.",
        "Not searched: 1 attempt with no trajectory (lost #1).",
    ]


@pytest.mark.parametrize(
    ("pattern", "options", "counts"),
    [
        ("needle", {}, (8, 2, 3)),
        ("needle", {"ignore_case": True}, (9, 3, 3)),
        ("needle", {"by": ["prompt", "harness"]}, (2, 1, 3)),
        ("needle", {"outcome": "unresolved"}, (1, 1, 2)),
        ("needle", {"ids": ["lo*", "odd"]}, (1, 1, 2)),
        ("needle?", {"fixed_strings": True}, (1, 1, 3)),
        ("^needle$", {}, (1, 1, 3)),
        (r"above\sthe", {}, (0, 0, 3)),
        ("^bold$|٣$", {}, (2, 1, 3)),
    ],
)
def test_options_choose_what_matches_and_what_is_counted(run, pattern, options, counts):
    found = swe_eval.search(run, pattern, **options)
    assert (found.total.hits, found.total.with_hit, found.total.searched) == counts
    assert len(found.hits) == counts[0]
    counted = swe_eval.search(run, pattern, count=True, **options)
    assert counted == found.model_copy(update={"hits": None})


def test_each_format_has_the_hits_and_keeps_text_as_text(run, tmp_path):
    invoke("search", run, "e n", "--by", "output", "-C", 1, "-o", tmp_path / "a.json")
    [hit] = json.loads((tmp_path / "a.json").read_text())["hits"]
    assert (hit["before"], hit["line"], hit["after"]) == (["above"], "the needle", ["below"])
    assert (hit["start"], hit["end"]) == (2, 5)
    assert "    above\n  > the needle\n    below\n" in invoke("search", run, "e n", "-C1").stdout

    done = invoke("search", run, "SUM", "--format", "csv")
    [row] = csv.DictReader(io.StringIO(done.stdout))
    assert (row["match"], row["line"]) == ("SUM", "'=SUM(A1)")
    assert "Not searched: 1 attempt" in done.stderr
    counts = invoke("search", run, "SUM", "--format", "csv", "--count").stdout
    assert "unresolved,1,2,1,1" in counts.splitlines()

    assert SHOWN in invoke("search", run, "hacked").stdout
    assert r"\<script\>" in invoke("search", run, "hacked", "--format", "markdown").stdout


def test_a_long_line_is_cut_around_its_match():
    assert quote_line("x" * 99 + "AB" + "y" * 99, 99, 101, 11) == ("…xxx", "AB", "yyyyy…")
    assert quote_line("  x" * 9 + "AB", 27, 29, 6) == ("…x  x", "AB", "")


def test_no_hit_is_status_1_and_says_what_may_be_the_cause(run):
    done = invoke("search", run, "f(x)", "--by", "reasoning")
    assert done.returncode == 1
    assert "The reasoning is not on record in 2 of 3 attempts." in done.stdout
    assert "For plain text, add --fixed-strings." in done.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["f("], "is not a regular expression: missing ), unterminated subpattern"),
        (["[[:digit:]]"], "have no [:digit:]"),
        ([""], "The pattern is empty"),
        (["caf\udce9", "--format", "json"], "has bytes that are not UTF-8"),
        (["a\nb", "-F"], "has a line break"),
        (["a", "--by", "user"], "--by user: choose among prompt, model,"),
        (["a", "--outcome", "failed"], "choose among resolved,"),
        (["a", "-i", "evry"], "Did you mean 'every'?"),
        (["-i", "needle"], "To ignore case, write --ignore-case"),
        (["needle", "-i"], "To ignore case, write --ignore-case"),
        (["-i", "-C", "2", "needle"], "To ignore case, write --ignore-case"),
        (["a", "-o", "run.json"], "is what is being read"),
        (["a", "-o", "hits.html"], "writes pages that can be searched"),
        (["a", "-o", "no/such.csv"], "cannot be written"),
        (["a", "-i", "lost"], "No attempt was searched."),
    ],
)
def test_what_cannot_be_searched_is_status_2(run, arguments, message):
    done = invoke("search", run, *arguments, cwd=run)
    assert done.returncode == 2 and message in done.stdout + done.stderr


def test_pages_written_into_an_old_folder_keep_nothing_of_other_attempts(tmp_path):
    failure = ("unresolved", everyone_says_it())
    old = make_run(tmp_path / "old", dict.fromkeys(("both", "gone", "mine"), failure))
    swe_eval.write_report(old, "html", output=tmp_path / "site")
    pages = tmp_path / "site/pages"
    (pages / "mine/2.html").write_text("The user's own.")
    swe_eval.write_report(
        make_run(tmp_path / "new", {"both": failure}), "html", output=pages.parent
    )
    left = " ".join(sorted(str(path.relative_to(pages)) for path in pages.rglob("*")))
    assert left == ".@written.json both both/1.html both/1.search.js mine mine/2.html search.html"


def test_a_damaged_attempt_is_not_searched_and_the_others_are(tmp_path):
    run = make_run(tmp_path / "run")
    (run / "attempts/every/1/trajectory.jsonl").write_text("needle\n")
    done = invoke("search", run, "needle", "--format", "json")
    found = json.loads(done.stdout)
    assert done.returncode == 2 and "every #1 is not searched" in done.stderr
    assert found["total"] == {"with_hit": 1, "searched": 2, "not_searched": 2, "hits": 1}
    assert "not a swe-eval event" in found["not_searched"][0]["error"]


def test_a_reader_that_leaves_early_ends_it_quietly(run):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*command_line(), "search", run, "hay"], **pipes) as process:
        assert b"hay" in process.stdout.readline()
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)
