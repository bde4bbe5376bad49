"""Running a slice of a run again, and saying whether a change helped."""

import json

import pytest

import swe_eval
from support import shop
from support.bench import SUBMIT, use
from support.in_process import invoke
from support.provider import SUBMITS, bash, call, completion


def test_a_slice_is_run_and_compared_but_not_credited_with_its_own_selection(bench):
    def scripts(**steps):
        (folder := bench.new_path("scripted")).mkdir()
        for name, step in steps.items():
            (folder / f"{name}.yaml").write_text(json.dumps({"steps": [step, SUBMIT]}))
        return f"replay:{folder}"

    for name in "abcd":
        bench.write_task(name, repo=bench.task().spec.repo)
    fix, breaks = {"bash": shop.FIX_COMMAND}, {"bash": "echo '(' >>shop/cart.py"}
    old = scripts(a=fix, b=breaks, c={"bash": "ls"}, d={"bash": "ls"}, discount={"bash": "ls"})
    new = scripts(a={"bash": "ls"}, b=fix, c=fix, d=use("view", path="shop"))
    first, tasks = bench.run_all(old), swe_eval.load_tasks(bench.tasks, ids=list("abcd"))
    second = swe_eval.run(
        tasks, new, scaffold="editor", output=bench.new_path("run"), **bench.where
    )
    found = json.loads(invoke("compare", first, second, "--format", "json").stdout)
    assert (found["tasks"], found["difference"]["value"]) == (4, 0.25)
    assert [(flip["task_id"], flip["a"], flip["b"]) for flip in found["flipped"]] == [
        ("a", "resolved", "no_patch"),
        ("b", "syntax", "resolved"),
        ("c", "no_patch", "resolved"),
    ]
    assert found["b"]["behaviour"]["calls"] == {"bash": 3, "view": 1}
    assert found["verdict"].startswith("Too few tasks to tell")
    [left_out] = found["warnings"]
    assert left_out.startswith(f"{first.name} has results for 5 tasks, and {second.name} for 4")
    assert "scaffold.tools: [bash, submit] \u2192 [view," in invoke("compare", first, second).stdout

    chosen = ["--from", first, "--only", "no_patch", "--limit", 1, *bench.flags()]
    assert (
        "as no_patch in" in invoke("run", *chosen, "-m", new, "-o", bench.folder / "slice").stdout
    )
    assert [a.task_id for a in swe_eval.read_report(bench.folder / "slice").attempts] == ["c"]
    assert swe_eval.compare(first, bench.folder / "slice").verdict.startswith("No verdict")
    assert [t.id for t in swe_eval.tasks_from(first, only=["syntax,resolved"])] == ["a", "b"]
    for only, message in (("sintax", "Did you mean 'syntax'"), ("tool_use", "It has: 1 syntax")):
        with pytest.raises(swe_eval.InputError, match=message):
            swe_eval.tasks_from(first, only=only)


def test_a_task_has_as_many_attempts_in_each_run_and_a_retry_in_place_is_no_slice(bench):
    model = bench.script(SUBMIT)
    one, three = bench.run(model=model).path, bench.run(model=model, attempts=3).path
    swe_eval.run(swe_eval.tasks_from(one, only="no_patch"), model, output=one, **bench.where)
    found = swe_eval.compare(one, three)
    assert (found.a.attempts, found.b.attempts) == (1, 1) and "2 later attempts" in found.warnings[
        0
    ]
    assert found.verdict.startswith("Too few")
    board = swe_eval.leaderboard([one, three, three])
    assert [s.rank for s in board.standings] == [1] * 3 and "4 later attempts" in board.warnings[0]


def test_a_regression_is_explained_by_settings_and_behaviour(ask, provider):
    tested = [completion(bash(shop.FIX_COMMAND)), completion(bash("python -m pytest")), SUBMITS]
    before = ask(*(answer | {"model": "coder-0101"} for answer in tested))
    sloppy = [completion(content="Hm", finish_reason="length"), completion(call("shell")), SUBMITS]
    prompt = {"system_prompt": "Be brief."}
    after = ask(*(answer | {"model": "coder-0202"} for answer in sloppy), overrides=prompt)
    (after.path / "stopped.txt").write_text("The budget is spent.")
    lines = [
        " ".join(line.split())
        for line in invoke("compare", before.path, after.path).stdout.splitlines()
    ]
    for expected in (
        "served_models: [coder-0101] \u2192 [coder-0202]",
        "cut off replies 0.00 1.00",
        "replies rejected for their format 0 of 1 (0%) 1 of 1 (100%)",
        "test runs 1.00 0.00",
        f"{after.path.name} was cut short. The budget is spent.",
    ):
        assert expected in lines
    assert any(line.startswith("scaffold.system_prompt: 1 line added") for line in lines)
    assert "+Be brief." not in lines
    assert "+Be brief." in invoke("compare", before.path, after.path, "--format", "markdown").stdout
