"""New files that .gitignore covers, and binary stubs: neither may cost a right fix its pass."""

import json

import swe_eval
from support import shop
from support.bench import Attempted
from support.files import diff, write_tree
from support.workspace import bare_task, work
from swe_eval.patch.diff import changes_in
from swe_eval.sandbox import capture
from swe_eval.store import results


def test_which_ignored_files_are_in_the_patch_and_which_are_stored_beside_it(bench, monkeypatch):
    monkeypatch.setattr(capture, "MAX_IGNORED_BYTES", 100)
    files = {".gitignore": "*.json\n*.csv\n"}
    gold = diff(files, {"gold.json": "1\n", "data.egg-info/PKG-INFO": "1\n"})
    repo = write_tree(bench.new_path("repo"), files)
    environment = bench.environment(bare_task(bench, repo, gold=gold, setup=["touch made.json"]))

    _, taken = work(
        environment,
        "mkdir data.egg-info __pycache__; seq 99 >large.json; "
        "for f in {gold,staged,committed,other,made}.json lifted.csv hidden.txt __pycache__/a "
        "data.egg-info/PKG-INFO; do echo 2 >$f; done; "
        "git add -f committed.json; git commit -qm More; git add -f staged.json made.json __py*; "
        r"printf '*.json\n*.txt\n' >.gitignore",
    )
    assert set(changes_in(taken.patch)) == {
        *(".gitignore", "gold.json", "data.egg-info/PKG-INFO"),
        *("staged.json", "committed.json", "lifted.csv", "hidden.txt"),
    }
    assert taken.left_out == dict.fromkeys(["other.json", "large.json", "made.json"], "ignored")
    assert changes_in(taken.left_out_patch) == {"other.json": "added"}

    for damage in ("rm -rf .git", "echo junk >.git/index", "rm .git/index; mkfifo .git/index"):
        _, taken = work(environment, f"echo 2 >gold.json; echo 2 >other.json; {damage}")
        assert (list(changes_in(taken.patch)), list(taken.left_out)) == (
            ["gold.json"],
            ["other.json"],
        )


def test_a_fix_that_needs_an_ignored_file_is_resolved_and_replays_to_the_same_patch(bench):
    attempt = bench.run(
        "mkdir generated; echo 'WHOLE = 100' >generated/rates.py",
        "sed -i.log 's|price - percent|price - price * percent // WHOLE|' shop/prices.py",
        "echo 'from generated.rates import WHOLE' >>shop/prices.py",
    )
    assert (attempt.outcome, attempt.result.left_out) == ("resolved", {}), attempt
    assert changes_in(attempt.patch)["generated/rates.py"] == "added"
    assert swe_eval.execute_again(attempt.path, "discount", **bench.where).same_patch


def test_a_result_counts_the_files_that_it_has_no_room_to_list(bench, monkeypatch):
    monkeypatch.setattr(results, "MAX_LEFT_OUT", 2)
    monkeypatch.setattr(capture, "MAX_FILE_BYTES", 10_000)
    attempt = bench.run(shop.FIX_COMMAND, "touch {a,b,c}.log; seq 9999 >large")
    assert attempt.result.left_out == {"large": "too_large", "a.log": "ignored"}
    assert attempt.result.more_left_out == 2
    stored = json.loads(next(attempt.path.glob("attempts/*/1/left_out.json")).read_text())
    assert set(stored["files"]) == {"large", "a.log", "b.log", "c.log"}


def test_a_prediction_with_a_stub_is_resolved_and_the_file_is_listed(bench):
    stub = b"diff --git a/plot.png b/plot.png\nnew file mode 100644\nindex 0000000..20b5be9\n"
    stub += b"Binary files /dev/null and b/plot.png differ\n"
    task, patch = bench.task(), stub + diff(shop.FILES, shop.FIX)
    predictions, output = bench.predictions(discount=patch), bench.new_path("run")
    for _ in range(2):  # the second time, it finds its own patch there
        attempt = Attempted(swe_eval.grade([task], predictions, output=output, **bench.where))
    assert (attempt.outcome, attempt.patch) == ("resolved", patch)
    assert attempt.result.left_out == {"plot.png": "binary_stub"}
