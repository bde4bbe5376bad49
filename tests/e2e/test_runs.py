"""Batches: bad input, failures that are not the agent's, and resuming."""

import json
import shutil
from pathlib import Path

import pytest

import swe_eval
from support import shop
from support.bench import SUBMIT
from support.files import diff
from support.in_process import invoke
from support.provider import SUBMITS, Refusal, following
from support.refusals import refusal
from swe_eval import InputError
from swe_eval.store.run_folder import RunFolder

FIX = diff(shop.FILES, shop.FIX)


def test_an_unreachable_engine_is_one_message(bench, closed_port, monkeypatch):
    bench.write_task()
    monkeypatch.setenv("DOCKER_HOST", f"tcp://127.0.0.1:{closed_port}")
    [line] = refusal(bench).splitlines()
    assert "cannot be reached" in line and "--sandbox local" in line
    doctor = invoke("doctor")
    assert doctor.returncode == 1 and "FAILED engine: The Docker engine cannot" in doctor.stdout


def test_a_missing_image_is_one_message(docker_bench, closed_port):
    docker_bench.write_task(image=f"127.0.0.1:{closed_port}/missing:1")
    _pulling, line = refusal(docker_bench).splitlines()
    assert "task.yaml: image:" in line and "--image" in line
    assert "missing:1 is not here" in invoke("doctor", docker_bench.tasks).stdout


def test_a_failed_pull_or_setup_is_a_counted_error_and_the_others_finish(docker_bench, closed_port):
    docker_bench.write_task("a", image=f"127.0.0.1:{closed_port}/down:1")
    docker_bench.write_task("b", setup=["echo no such package; exit 7"])
    docker_bench.write_task("c")
    model, run = docker_bench.script(shop.FIX_COMMAND, SUBMIT), docker_bench.new_path("run")
    arguments = ["run", docker_bench.tasks, "-m", model, "-o", run, "-j", 2]
    done = invoke(*arguments)
    assert done.returncode == 1
    for text in ("1 of 1 graded attempt", "2 ended in error", "exited with 7:\nno such package"):
        assert text in done.stdout
    docker_bench.write_task("a")
    docker_bench.write_task("b")
    done = invoke(*arguments)
    assert done.returncode == 0 and "3 of 3 graded attempts" in done.stdout


def test_resuming_keeps_what_is_done_and_regrades_a_saved_patch(bench):
    task, model = bench.task(), bench.script("echo $RANDOM$RANDOM", shop.FIX_COMMAND, SUBMIT)
    run = bench.run(task=task, model=model, attempts=2).path
    trajectories = {path: path.read_bytes() for path in run.rglob("trajectory.jsonl")}
    for name in ("grade.json", "result.json"):
        (run / "attempts/discount/2" / name).unlink()
    assert swe_eval.read_report(run).summary.ungraded == 1
    assert bench.run(task=task, model=model, attempts=3, output=run).report.summary.resolved == 3
    assert [path.read_bytes() for path in trajectories] == list(trajectories.values())


def test_a_run_is_not_resumed_with_anything_that_would_change_its_meaning(bench):
    model = bench.script(SUBMIT)
    same = {"model": model, "output": bench.run(model=model).path}
    with pytest.raises(InputError, match=r"limits\.steps was 250, and is now 5"):
        bench.run(overrides={"limits.steps": 5}, **same)
    with pytest.raises(InputError, match="the task discount has changed"):
        bench.run(task=bench.task(statement="Another."), **same)
    script = Path(model.removeprefix("replay:"))
    assert bench.run(model=f"replay:{script.parent}/./{script.name}", output=same["output"]).grade
    script.write_text("steps: [bash: ls]")
    with pytest.raises(InputError, match="the recording of discount has changed"):
        bench.run(**same)
    with pytest.raises(InputError, match="holds other files"):
        bench.run(output=bench.tasks)


def test_resuming_does_only_what_each_attempt_lacks(bench, provider):
    for name in ("resolved", "unresolved", "errored", "absent"):
        bench.write_task(name, statement=f"The task is {name}.")
    fixes = following(shop.FIX_COMMAND)
    provider.otherwise = lambda asked: SUBMITS if "unresolved" in str(asked) else fixes(asked)
    run = bench.run_all("openai/scripted", api_base=provider.url, workers=2)
    shutil.rmtree(run / "attempts/absent")
    errored = RunFolder(run).attempt("errored", 1)
    (errored.path / "grade.json").unlink()
    errored.save_error("The Docker engine failed.")
    swe_eval.analyze(run)
    kept = {path: path.stat().st_mtime_ns for path in run.glob("attempts/*resolved/1/*")}
    provider.requests.clear()

    bench.run_all("openai/scripted", api_base=provider.url, output=run)
    summary = swe_eval.read_report(run).summary
    assert (summary.resolved, summary.unresolved, summary.errors) == (3, 1, 0)
    assert ["is absent" in str(request) for request in provider.requests] == [True, True]
    assert kept and kept == {path: path.stat().st_mtime_ns for path in kept}


def test_redo_repeats_what_a_change_outdates_and_loses_nothing(bench):
    bench.write_task("a")
    bench.write_task("b")
    model = bench.script(SUBMIT)
    run = bench.run_all(model)

    def set_aside():
        return sorted(path.parent.name for path in run.glob("attempts/*/*.discarded-*"))

    bench.write_task("a", statement="Another.")
    for _ in range(2):  # the same command again only resumes
        bench.run_all(model, output=run, redo=True)
        assert set_aside() == ["a"]
    [only_b] = swe_eval.load_tasks(bench.tasks, ids=["b"])
    report = bench.run(shop.FIX_COMMAND, task=only_b, output=run, redo=True).report
    assert set_aside() == ["a", "a", "b"]
    assert (report.summary.tasks, report.summary.resolved, report.summary.not_started) == (1, 1, 0)
    assert json.loads((run / "attempts/b/1.discarded-1/run.json").read_text())["model"] == model


def test_redo_grades_another_patch_in_place_of_the_stored_one(bench):
    task = bench.task()
    options = {"output": bench.grade(b"", task).path, **bench.where}
    with pytest.raises(InputError, match=r"another patch for discount.*redo=True"):
        swe_eval.grade([task], bench.predictions(discount=FIX), **options)
    run = swe_eval.grade([task], bench.predictions(discount=FIX), redo=True, **options)
    assert swe_eval.read_report(run).summary.resolved == 1


def test_a_run_that_got_no_reply_may_be_resumed_with_another_model(bench, provider):
    provider.answers += [Refusal(404, "No such model."), SUBMITS]
    same = {"api_base": provider.url, "output": bench.new_path("run")}
    assert bench.run(model="openai/misspelt", **same).outcome == "error"
    assert bench.run(model="openai/scripted", **same).outcome == "unresolved"


def test_the_same_patch_is_tested_once(bench):
    run = bench.run(model=bench.script(shop.FIX_COMMAND, SUBMIT), attempts=2, workers=1)
    grades = [json.loads(path.read_bytes()) for path in sorted(run.path.rglob("grade.json"))]
    assert [grade["copied_from"] for grade in grades] == [None, "discount #1"]
    assert run.report.summary.resolved == 2
