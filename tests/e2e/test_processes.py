"""Commands that are stopped leave no process and no scratch folder: report and import."""

import json
import os
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

import swe_eval
from support import other_tools
from support.bench import wait_until
from support.files import write_tree
from support.official import classic_row, write_rows

# The real command, after some lines that make a small run as slow as a large one.
COMMAND = """
import os, signal, time
from swe_eval.cli.main import main
from swe_eval.report.html import run_pages
from swe_eval.runner import import_run
from swe_eval.util import processes

def pause(*arguments):
    os.write(1, b"%d\\n" % os.getpid())
    time.sleep(600)

signal.signal(signal.SIGINT, signal.default_int_handler)
run_pages.STEPS_WORTH_A_PROCESS, os.cpu_count = 1, lambda: 2
processes.ITEMS_WORTH_A_PROCESS, os.sched_getaffinity = 1, lambda _: {{0, 1}}
{}
main()
"""
TASKS = [f"shop__shop-{number}" for number in (1, 2, 3)]


@contextmanager
def command(preparation, *arguments, **options):
    line = [sys.executable, "-c", COMMAND.format(preparation), *arguments]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(line, start_new_session=True, **pipes, **options) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def living_in_group(group):
    living = []
    for path in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            state, _, its_group = path.read_text().rpartition(")")[2].split()[:3]
            if state != "Z" and int(its_group) == group:
                living.append(path.parent.name)
    return living


@pytest.fixture
def inputs(tmp_path):
    files = {f"{task}.traj.json": json.dumps(other_tools.mini_1()) for task in TASKS}
    rows = write_rows(tmp_path / "rows.jsonl", *map(classic_row, TASKS))
    return write_tree(tmp_path / "theirs", files), rows


@pytest.fixture
def run(inputs, tmp_path):
    return swe_eval.import_run(inputs[0], swe_eval.load_tasks(inputs[1]), output=tmp_path / "run")


def test_workers_write_the_same_pages_as_one_process(run, tmp_path):
    def pages(folder):
        return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*.html")}

    with command("", "report", run, "--format", "html") as process:
        assert process.wait(60) == 0
    swe_eval.write_report(run, "html", tmp_path / "alone")
    assert pages(run / "report") == pages(tmp_path / "alone")
    assert len(pages(run / "report")) == len(TASKS) + 2  # with the overview and the search page


@pytest.mark.parametrize(
    ("send", "signals", "status"),
    [
        (os.killpg, [signal.SIGINT] * 2, 130),
        (os.kill, [signal.SIGTERM], 143),
        (os.kill, [signal.SIGKILL], -9),
    ],
)
def test_no_worker_outlives_a_report(run, send, signals, status):
    with command("run_pages.view_result = pause", "report", run, "--format", "html") as process:
        assert process.pid not in {int(process.stdout.readline()) for _ in range(2)}
        for number in signals:
            send(process.pid, number)
        assert process.wait(60) == status
        if status == -9:  # it cannot wait for its workers
            wait_until(lambda: not living_in_group(process.pid))
        assert not living_in_group(process.pid)
        assert process.stderr.read() == ""


def test_a_worker_that_is_killed_ends_the_report_with_one_message(run):
    with command("run_pages.view_result = pause", "report", run, "--format", "html") as process:
        os.kill(int(process.stdout.readline()), signal.SIGKILL)
        assert process.wait(60) == 1
        assert not living_in_group(process.pid)
        assert process.stderr.read().startswith("error: A worker process ended with status -9")


def test_the_error_of_a_worker_is_the_error_of_the_report(run):
    write_tree(run, {f"report/pages/{TASKS[1]}": "in the way of a folder"})
    with command("", "report", run, "--format", "html") as process:
        assert process.wait(60) == 2
        [line] = process.stderr.read().splitlines()
        assert f"{TASKS[1]}: cannot be written" in line


def test_workers_import_and_analyse_as_one_process_does(inputs, tmp_path):
    def stored(run):
        return {path.relative_to(run): path.read_bytes() for path in run.rglob("*.json*")}

    (theirs, rows), run, alone = inputs, tmp_path / "run", tmp_path / "alone"
    large = json.dumps(other_tools.mini_1()) + " " * 5_000_000  # which no worker is given
    write_tree(theirs, {f"{TASKS[1]}.traj.json": large, "cut.traj.json": "{"})
    swe_eval.import_run(theirs, swe_eval.load_tasks(rows), output=alone)
    with command("", "import", theirs, "--tasks", rows, "-o", run) as process:
        assert "cut.traj.json: not UTF-8 JSON" in process.communicate(timeout=60)[1]
    assert stored(run) == stored(alone)

    for path in run.rglob("result.json"):
        path.unlink()
    with command("", "report", run, "--format", "json") as process:
        attempts = json.loads(process.communicate(timeout=60)[0])["attempts"]
    assert attempts == swe_eval.read_report(alone).model_dump(mode="json")["attempts"]
    with command("", "analyze", run) as process:
        process.communicate(timeout=60)
    assert stored(run) == stored(alone)


def test_a_terminated_import_leaves_nothing_and_can_be_repeated(inputs, tmp_path):
    (theirs, rows), run, scratch = inputs, tmp_path / "run", write_tree(tmp_path / "tmp", {})
    arguments = ["import", theirs, "--tasks", rows, "-o", run]
    variables = os.environ | {"TMPDIR": str(scratch)}
    with command("import_run.work_out_result = pause", *arguments, env=variables) as process:
        assert process.stdout.readline() and any(scratch.iterdir())
        process.terminate()
        assert process.wait(60) == 143
        assert not living_in_group(process.pid)
    assert not any(scratch.iterdir())
    assert {path.name for path in run.rglob(".*")} <= {".lock"}
    swe_eval.import_run(theirs, swe_eval.load_tasks(rows), output=run)
    assert [attempt.steps for attempt in swe_eval.read_report(run).attempts] == [5] * len(TASKS)
