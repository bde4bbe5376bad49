"""How a batch is scheduled, and what it shows on the way."""

import logging
import os
import pty
import re
import shlex
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

import swe_eval
from support import audited, shop
from support.bench import SUBMIT, Attempted, command_line
from support.files import diff
from support.in_process import invoke
from support.provider import SUBMITS, following
from swe_eval.store.audits import save_audit


def test_first_attempts_come_first_in_an_order_that_the_seed_decides(bench, provider):
    for name in "abcde":
        bench.write_task(name, statement=f"Task-{name}", repo=bench.task().spec.repo)
    provider.otherwise = lambda request: SUBMITS
    tasks = swe_eval.load_tasks(bench.tasks, ids=list("abcde"))

    def order(seed, attempts):
        provider.requests.clear()
        options = {"api_base": provider.url, "output": bench.new_path("run"), **bench.where}
        swe_eval.run(tasks, "openai/scripted", seed=seed, attempts=attempts, **options)
        return "".join(re.findall(r"Task-(\w)", str(provider.requests)))

    first = order(0, 1)
    assert sorted(first) == list("abcde") != list(first)
    assert order(0, 2) == first * 2 and order(1, 1) != first


def test_grading_overlaps_the_agents_and_keeps_to_its_own_limit(unisolated_bench):
    bench, marks = unisolated_bench, unisolated_bench.folder / "marks"
    marks.mkdir()
    # Each test run notes its start and its end. The last agent waits for a test run to begin.
    noting = f"import time\nnote = open('{marks}/tests', 'a', 1).write\n"
    noting += "note('<\\n'); time.sleep(0.5); note('>\\n')\n"
    bench.write_task()
    # No two patches are alike, or only one would be tested.
    adds_noting = f"echo {shlex.quote(noting)}'#' $RANDOM$RANDOM >>shop/prices.py"
    is_last = f"! (mkdir {marks}/1 || mkdir {marks}/2 || mkdir {marks}/3)"
    wait = f"if {is_last}; then until [ -e {marks}/tests ]; do sleep 0.1; done; fi"
    model = bench.script(f"{wait}; {shop.FIX_COMMAND}", adds_noting, SUBMIT)
    moments, observer = [], swe_eval.Observer()
    observer.on_progress = lambda progress: moments.append(progress.attempts)
    run = bench.run_all(model, attempts=4, workers=4, graders=1, observer=observer)
    assert swe_eval.read_report(run).summary.resolved == 4
    assert (marks / "tests").read_text().split() == ["<", ">"] * 8  # each pass is checked
    assert any(moment.running and moment.grading for moment in moments)


def test_an_environment_is_built_once_however_many_workers_want_it(docker_bench, caplog):
    caplog.set_level(logging.INFO, "swe_eval")
    docker_bench.write_task(setup=[f"echo {docker_bench.folder} $RANDOM$RANDOM >/built"])
    run = docker_bench.run_all(docker_bench.script("cat /built", SUBMIT), attempts=4, workers=4)
    seen = [re.search(r'"output":"(.*?)"', p.read_text())[1] for p in run.rglob("*.jsonl")]
    assert len(seen) == 4 and len(set(seen)) == 1
    assert caplog.text.count("building its environment") == 1


def test_tasks_that_start_together_see_nothing_of_each_other(docker_bench, engine, provider):
    for name in "ab":
        folder = docker_bench.write_task(
            name, image=None, dockerfile="Dockerfile", statement=name * 9
        )
        (folder / "Dockerfile").write_text(f"FROM {docker_bench.image}\nENV WHO={name}\n")
    agents = {True: following("echo $WHO >who"), False: following("echo $WHO >who", "ls")}
    provider.otherwise = lambda request: agents["a" * 9 in str(request)](request)
    run = docker_bench.run_all("openai/scripted", api_base=provider.url, price="1000,0", workers=2)
    assert [attempt.cost_usd for attempt in swe_eval.read_report(run).attempts] == [2, 3]
    for name in "ab":
        assert (run / f"attempts/{name}/1/patch.diff").read_text().endswith(f"\n+{name}\n")


def test_progress_is_plain_lines_without_a_terminal(bench, provider, caplog):
    caplog.set_level(logging.INFO, "swe_eval")
    bench.write_task()
    provider.otherwise = following("sleep 0.5")
    bench.run_all("openai/scripted", api_base=provider.url, price="1000,0", attempts=3)
    first, _, last = (line for line in caplog.messages if line.startswith("["))
    assert first.startswith("[1/3] discount #1: unresolved (no_patch) | 1 running")
    assert re.search(r"0 errors, \$[2-4]\.00 of about \$6\.00, about \d+ s left$", first)
    assert last.endswith("| 0 running, 0 grading, 0 resolved, 0 errors, $6.00")


def test_progress_is_redrawn_in_place_on_a_terminal(bench):
    model, (screen, terminal) = bench.script("sleep 1", SUBMIT), pty.openpty()
    arguments = ["run", bench.write_task(), "-m", model, "-k", 2, "-o", bench.new_path("run")]
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "100"}
    command = command_line(*arguments, *bench.flags())
    with subprocess.Popen(command, stderr=terminal, stdout=subprocess.PIPE, env=environment) as run:
        os.close(terminal)
        shown = b""
        with suppress(OSError), os.fdopen(screen, "rb", 0) as output:
            while chunk := output.read(4096):
                shown += chunk
        assert b"\x1b" not in run.stdout.read()
    for text in (b"0/2 done", b"1 running", b"[1/2] discount #1", b"\x1b[2K"):
        assert text in shown
    assert shown.rfind(b"\x1b[?25h") > shown.rfind(b"\x1b[?25l")  # the cursor is back


def test_a_dry_run_shows_what_is_left_and_does_none_of_it(docker_bench, closed_port):
    model = docker_bench.script(SUBMIT)
    run = docker_bench.run(task=docker_bench.task("a"), model=model).path
    docker_bench.write_task("b", image=f"127.0.0.1:{closed_port}/later:1")
    stored = {path: path.stat().st_mtime_ns for path in run.rglob("*")}
    done = invoke("run", docker_bench.tasks, "-m", model, "-o", run, "-k", 2, "--dry-run")
    lines = [" ".join(line.split()) for line in done.stdout.splitlines()]
    assert (done.returncode, done.stderr) == (0, "")
    assert lines[0] == "run b #1" and sorted(lines[1:3]) == ["run a #2", "run b #2"]
    assert lines[3] == f"pull 127.0.0.1:{closed_port}/later:1"
    assert stored == {path: path.stat().st_mtime_ns for path in run.rglob("*")}
    fresh = docker_bench.new_path("run")
    assert (
        "grade  a #1"
        in invoke("grade", docker_bench.tasks, "--gold", "-o", fresh, "--dry-run").stdout
    )
    assert not fresh.exists()


def test_the_gate_counts_a_missing_prediction_as_unresolved(bench):
    bench.write_task("a")
    bench.write_task("b")
    fix, run = diff(shop.FILES, shop.FIX), bench.new_path("run")

    def gate(rate, **patches):
        predictions = bench.predictions(**patches).rename(bench.folder / "same.jsonl")
        arguments = ["-p", predictions, "-o", run, "--fail-under", rate]
        return invoke("grade", bench.tasks, *arguments, *bench.flags())

    one_missing = gate("0.6", a=fix)
    assert one_missing.returncode == 1 and "50% is under 60%" in one_missing.stderr
    assert gate("50%", a=fix, b=b"").returncode == 0
    under = invoke("report", run, "--fail-under", "0.51")
    assert under.returncode == 1 and "50% is under 51%" in under.stderr


def test_the_multiplier_lengthens_the_time_limits(bench):
    task = bench.task(test_seconds=0.05)
    slow = {"task": task, "overrides": {"limits.command_seconds": 0.05}}
    hurried = bench.run(shop.FIX_COMMAND, "sleep 0.5", **slow)
    assert "killed after" in hurried.outputs[1] and hurried.outcome == "unresolved"
    patient = bench.run(shop.FIX_COMMAND, "sleep 0.5", time_multiplier=1000, **slow)
    assert patient.outputs[1] == "[exit code 0]" and patient.outcome == "resolved"
    assert "after 50 seconds" in patient.events[0].system_prompt


def test_a_nearly_full_disk_stops_the_run_before_anything_is_spent(bench):
    model, run = bench.script(SUBMIT), bench.new_path("run")
    arguments = ["run", bench.write_task(), "-m", model, "-o", run, *bench.flags()]
    done = invoke(*arguments, "--min-free-disk", 10**9)
    assert done.returncode == 1 and "is nearly full" in done.stdout
    assert swe_eval.read_report(run).summary.not_started == 1
    assert invoke(*arguments).returncode == 0 and Attempted(run).report.summary.stopped is None


@pytest.mark.skipif(sys.platform != "linux" or os.geteuid(), reason="needs root, to mount a disk")
def test_a_disk_that_fills_stops_the_run_at_once_and_blames_no_model(unisolated_bench):
    bench, disk = unisolated_bench, Path(unisolated_bench.folder, "disk")
    disk.mkdir()
    model = bench.script(f"head -c 3900000 /dev/zero >{disk}/filler; sleep 600", SUBMIT)
    limits = ["-c", "limits.command_seconds=900", "--min-free-disk", 0.001]
    run = command_line("run", bench.write_task(), "-m", model, "-o", disk / "run", *limits)
    mount = ["sh", "-c", f'mount -t tmpfs -o size=4m small {disk} && PATH=$0 exec "$@"']
    without_bubblewrap = bench.folder / "bin"
    without_bubblewrap.mkdir()
    (without_bubblewrap / "bwrap").symlink_to("/bin/false")
    path = f"{without_bubblewrap}:{os.environ['PATH']}"
    command = ["unshare", "--mount", *mount, path, *run, "-k", "3", *bench.flags()]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode == 1 and "is nearly full" in done.stderr, done.stderr
    assert "0 of 0 graded" in done.stdout and "1 ungraded, 2 not started" in done.stdout


def test_a_run_and_a_dry_run_say_which_tasks_are_not_sound_and_still_count_them(bench):
    bench.write_task("a")
    task = bench.task("b")
    save_audit(task, audited.make_audit(task.content_hash, "broken", method="execution"))
    tasks, model, plans = swe_eval.load_tasks(bench.tasks), bench.script(SUBMIT), []
    observer = swe_eval.Observer()
    observer.on_plan = plans.append
    swe_eval.run(tasks, model, dry_run=True, observer=observer, **bench.where)
    said, _, *listed = plans[0].splitlines()
    assert said.startswith("Not sound, but still counted: 1 broken of 2 tasks. 'swe-eval tasks")
    assert sorted(listed[:2]) == ["run    a #1", "run    b #1  (broken)"]
    done = invoke("grade", bench.tasks, "--gold", "-o", bench.new_path("run"), *bench.flags())
    assert done.stderr.startswith(f"warning: {said}\n")
    assert "Resolved   2 of 2" in done.stdout and "Sound      1 of 1" in done.stdout
