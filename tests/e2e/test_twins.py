"""Disguising tasks, running on the twins, and what the reports make of that."""

import json
import re

import pytest

import swe_eval
from support import shop
from support.bench import SUBMIT
from support.files import commit, git
from support.in_process import invoke

FIX_WHEREVER = (
    "f=$(grep -rl 'price - percent' shop --include='*.py'); "
    "sed -i.bak 's|price - percent|price - price * percent // 100|' $f && rm $f.bak"
)


def test_a_twin_has_no_old_name_and_an_agent_that_remembers_one_is_found_out(bench):
    repo = bench.folder / "repos/shop"
    commit(repo, shop.FILES, "Add shop/prices.py")
    git(repo, "tag", "v1.2")
    statement = f"{shop.STATEMENT} It began with with_tax."
    head = commit(repo, {"README.md": "See `shop.prices`.\n"})
    bench.write_task(repo=str(repo), base_commit=head, statement=statement, visibility="public")
    twins, before, after = (bench.folder / name for name in ("my twins", "before", "after"))
    command = ("tasks", "disguise", bench.tasks, "-o", twins, "--repeats", 1, *bench.flags())
    done = invoke(*command)
    assert (done.returncode, "1 twin of 1 task" in done.stdout) == (0, True), done.stdout

    [twin] = swe_eval.load_tasks(twins)
    new = twin.spec.twin.paths["shop/prices.py"]
    history = git(twin.folder / "repo.git", "log", "--all", "--patch", "--decorate")
    told = [history, twin.gold_patch, twin.test_patch, repr(twin.listed_tests).encode()]
    assert not re.search(
        rb"prices|\bcart\b|with_tax", b"".join(told) + twin.problem_statement.encode()
    )
    assert new.encode() in twin.gold_patch and b"tag: v1.2" in history
    assert "another --seed" in invoke(*command, "--seed", 1).stderr

    bench.run_all(bench.script(shop.FIX_COMMAND, SUBMIT), output=before)
    attempt = bench.run(task=twin, model=f"replay:{before}", output=after)
    assert (attempt.outcome, attempt.flags) == ("unresolved", {"stale_path"})
    searching = bench.run(FIX_WHEREVER, task=twin)
    assert (searching.outcome, searching.flags) == ("resolved", set())

    for runs, side in (((before, after), "B"), ((after, before), "A")):
        drop = swe_eval.compare(*runs).drop
        assert (drop.twins, drop.difference.value, drop.stale_attempts) == (side, 1, 1)
    page = swe_eval.write_comparison([before, after], output=bench.folder / "pair.html")
    assert "The drop is 100.0 points" in page.read_text()
    report = json.loads(invoke("report", before, "--with", after, "--format", "json").stdout)
    lines = {line["measure"]: line for line in report["memorization"]["lines"]}
    assert lines["drop"]["exposed"]["value"] == lines["stale_path"]["exposed"]["value"] == 1
    assert "replays a recording" in report["memorization"]["warnings"][-1]
    assert lines["drop"]["reading"] == "no_control"


def test_a_task_that_gives_no_valid_twin_is_dropped_with_the_reason(bench):
    by_name = (
        "import importlib\n\n\ndef test_total():\n    importlib.import_module('shop.pri' 'ces')\n"
    )
    bench.write_task("dynamic", files={"tests/test_cart.py": by_name})
    bench.write_task("pickled", files={"data/saved.pickle": b"\0cshop.prices\n"})
    bench.write_task("prose", fix={"data/spaced.txt": "other\n"})
    output = bench.folder / "twins"
    results = swe_eval.disguise(swe_eval.load_tasks(bench.tasks), output, repeats=1, **bench.where)
    dynamic, pickled, prose = (each.dropped for each in results)
    assert "::test_total failed" in dynamic
    assert pickled == "The old name shop.prices cannot be removed from data/saved.pickle."
    assert "--how distract" in prose
    assert sorted(path.name for path in output.iterdir()) == [".lock", "no_twin.json"]
    assert json.loads((output / "no_twin.json").read_text())["dropped"]["prose-renamed"] == prose


def test_the_added_sentence_is_true_and_about_another_file(bench):
    task, output = bench.task(), bench.folder / "twins"
    swe_eval.disguise([task], output, how="distract", repeats=1, **bench.where)
    [twin] = swe_eval.load_tasks(output)
    added = twin.problem_statement.removeprefix(f"{shop.STATEMENT}\n\n")
    assert added.endswith(f" `cart.py` is {shop.FILES['shop/cart.py'].count(chr(10))} lines long.")
    assert (twin.id, twin.gold_patch) == ("discount-distracted", task.gold_patch)
    with pytest.raises(swe_eval.InputError, match="is a twin already"):
        swe_eval.disguise([twin], output)


@pytest.mark.slow
def test_a_twin_of_a_benchmarks_row_is_laid_over_its_image(official, docker_bench):
    output = docker_bench.folder / "twins"
    [result] = swe_eval.disguise([official.task(docker_bench)], output, repeats=1)
    assert result.twin_id == "shop__shop-1-renamed", result
    look = "git log --all --stat; find . -name '*prices*'; grep -rl prices .; cat made/output.txt"
    attempt = docker_bench.run(look, FIX_WHEREVER, task=swe_eval.load_tasks(output)[0])
    assert attempt.outcome == "resolved"
    assert "prices" not in attempt.outputs[0] and "Initial commit" in attempt.outputs[0]
    assert "\n*\n" in attempt.outputs[0]  # which the image's setup made
