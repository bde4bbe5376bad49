"""Several models and scaffolds in one command, against a scripted provider."""

import json
import os
import re
import signal
import threading

import pytest
import yaml

import swe_eval
from support.bench import stored_text
from support.in_process import invoke
from support.provider import SUBMITS, Refusal

KEY = "sk-from-the-file-0123456789"
PRICES = {"dear": "3000,0", "cheap": "1000,0", "new": "1000,0"}  # $3 and $1 for a reply
FAILS_UNTIL_MENDED = """
import os

class Agent:
    def run(self, problem, sandbox, model):
        assert os.path.exists({mended!r}), "The agent is broken."
"""


@pytest.fixture
def matrix(bench, provider):
    """Runs the command on three tasks. Each attempt is one reply, and leaves no patch to test."""
    first = bench.task("t1", statement="Task-1")
    for number in (2, 3):
        bench.write_task(f"t{number}", statement=f"Task-{number}", repo=first.spec.repo)
    models = {
        name: {"model": f"openai/{name}", "api_base": provider.url, "price": price}
        for name, price in PRICES.items()
    }
    bench.file("models.yaml", yaml.safe_dump({"models": models}))
    bench.file(".env", f"OPENAI_API_KEY={KEY}")
    provider.otherwise = lambda request: SUBMITS

    def run(*words, output="out"):
        provider.requests.clear()
        shared = ["--profiles", "models.yaml", "-c", "limits.retries=0", *bench.flags()]
        return invoke("run", "tasks", *words, "-o", output, *shared, cwd=bench.folder)

    return run


def asked(provider):
    """List each request as its model and its task's number."""
    found = ((r["model"], re.search(r"Task-(\d)", json.dumps(r))) for r in provider.requests)
    return [(model, task[1]) for model, task in found if task]


def graded(bench):
    runs = sorted(path.parent for path in bench.folder.glob("out/*/run.json"))
    return {run.name: len(list(run.glob("attempts/*/1/grade.json"))) for run in runs}


def test_a_budget_leaves_the_runs_in_step_and_a_resume_evens_them_up(matrix, bench, provider):
    done = matrix("-m", "dear", "-m", "cheap", "--budget", "7.5")
    assert done.returncode == 1 and "has $3.50 left" in done.stderr
    first_task = asked(provider)[0][1]
    assert asked(provider) == [("dear", first_task), ("cheap", first_task)]
    assert graded(bench) == {"cheap--default": 1, "dear--default": 1}
    assert "out/comparison.html" in done.stdout
    assert "dear--default" in (bench.folder / "out/comparison.html").read_text()

    # What the dear model has spent still counts, so $8 buys the new model two tasks and not three.
    done = matrix("-m", "cheap", "-m", "new", "--budget", "8")
    assert "left alone: dear--default. The $3.00 spent there counts" in done.stderr
    second_task = asked(provider)[1][1]
    assert asked(provider) == [("new", first_task), ("cheap", second_task), ("new", second_task)]
    assert graded(bench) == {"cheap--default": 2, "dear--default": 1, "new--default": 2}
    assert provider.headers[0]["Authorization"] == f"Bearer {KEY}"
    assert KEY not in stored_text(bench.folder / "out")

    plan = matrix("-m", "dear", "--cost-limit", "4", "--redo", "--dry-run").stdout
    assert "dear--default (resumed)" in plan and "$12.00 more" in plan
    assert "2 done" in matrix("-m", "new", "--dry-run", output="out/new--default").stdout

    refused = matrix("-m", "cheap", "-s", "editor", "-s", "default", "--max-steps", "9")
    assert "cheap--default: cannot be resumed" in refused.stderr
    assert not provider.requests and not (bench.folder / "out/cheap--editor").exists()

    # One run that goes on alone outdates the comparison, and writes none.
    pages = [bench.folder / "out" / n for n in ("comparison.html", "comparison_files/run-1.html")]
    assert all(page.exists() for page in pages)
    assert matrix("-m", "new").returncode == 0
    assert not any(page.exists() for page in pages)


def test_the_money_that_is_kept_for_a_retry_is_spent_on_it(matrix, bench, provider):
    bench.file("flaky.py", FAILS_UNTIL_MENDED.format(mended=str(bench.folder / "mended")))
    pairs = ["-m", "cheap", "-s", "default", "-s", "flaky.py:Agent", "--budget", "2.5"]
    assert "agent is broken" in matrix(*pairs).stderr
    assert graded(bench) == {"cheap--default": 1, "cheap--flaky-agent": 0}
    bench.file("mended", "")
    matrix(*pairs)
    assert graded(bench) == {"cheap--default": 1, "cheap--flaky-agent": 1}


def test_a_rejected_key_stops_its_own_runs_alone(matrix, bench, provider):
    provider.otherwise = lambda r: Refusal(401, "Bad key.") if r["model"] == "dear" else SUBMITS
    done = matrix("-m", "dear", "-m", "cheap", "--limit", "2", "--fail-under", "0")
    assert graded(bench) == {"cheap--default": 2, "dear--default": 0}
    assert "dear--default: Stopped, and the others go on" in done.stderr
    assert "nothing to compare yet" in done.stdout and done.returncode == 1
    assert re.findall(r"--fail-under: (\S+):", done.stderr) == ["dear--default"]
    assert not swe_eval.read_report(bench.folder / "out/cheap--default").summary.stopped


def test_an_outage_holds_no_worker_that_another_model_could_use(matrix, bench, provider):
    def answer(request):
        served = [model for model, _ in asked(provider)]
        is_down = "cheap" in served and served.count("cheap") < 3
        return Refusal(503, "Down.") if is_down and request["model"] == "dear" else SUBMITS

    provider.otherwise = answer
    done = matrix("-m", "dear", "-m", "cheap", "-j", "1", "--outage-minutes", "1")
    assert "openai/dear: Paused" in done.stderr and done.returncode == 0
    assert graded(bench) == {"cheap--default": 3, "dear--default": 3}


def test_ctrl_c_takes_every_run_through_the_task_that_has_begun(matrix, bench, provider):
    interrupted = threading.Event()

    def answer(request):
        if not interrupted.is_set():
            interrupted.set()
            os.kill(os.getpid(), signal.SIGINT)
        return SUBMITS

    provider.otherwise = answer
    earlier = signal.signal(
        signal.SIGINT, signal.default_int_handler
    )  # a background job ignores it
    try:
        done = matrix("-m", "cheap", "-s", "default", "-s", "editor")
    finally:
        signal.signal(signal.SIGINT, earlier)
    assert done.returncode == 130 and "and 1 more so that every run has" in done.stderr
    assert graded(bench) == {"cheap--default": 1, "cheap--editor": 1}
