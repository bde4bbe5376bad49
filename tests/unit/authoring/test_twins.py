"""Disguising a task, and telling recall of its old names."""

import json
from dataclasses import replace
from random import Random

import pytest

import swe_eval
from support import shop
from support.cases import case
from swe_eval.analysis.diagnosis import diagnose
from swe_eval.authoring.disguise.renaming import draft_renamed
from swe_eval.authoring.disguise.twin import Original
from swe_eval.patch.git_objects import open_trees
from swe_eval.sandbox.source import find_source
from swe_eval.tasks.task import Twin


def test_a_test_that_is_named_like_a_module_keeps_its_id_and_the_seed_decides_the_rest(bench):
    files = {"tests/test_cart.py": "def test_prices():\n    pass\n"}
    task = bench.task(files=files, pass_to_pass=["tests/test_cart.py::test_prices"])
    source = find_source(task)
    with open_trees(source.objects) as trees:
        original = Original(task, trees, source.commit)
        first, again, other = (next(draft_renamed(original, Random(seed))) for seed in (0, 0, 1))
    assert first.settings["pass_to_pass"] == [f"{first.paths['tests/test_cart.py']}::test_prices"]
    assert first.tree == again.tree != other.tree


def test_an_old_path_that_is_much_like_the_new_one_just_shown_is_no_recall():
    paths = {"shop/rounding.py": "shop/round_ops.py", "shop/prices.py": "shop/costs.py"}
    twin = Twin(of="discount", content_hash="", repo="shop", how="rename", paths=paths)
    plain = case(("ls shop", "round_ops.py\ncosts.py"), "cat shop/rounding.py shop/prices.py")
    found = diagnose(replace(plain, task=plain.task.model_copy(update={"twin": twin}))).targeting
    assert [c.path for c in found.stale if c.is_unexplained] == ["shop/prices.py"]


def test_files_of_outcomes_with_no_task_in_common_are_not_taken_for_twins(tmp_path):
    for name in "ab":
        (tmp_path / f"{name}.json").write_text(json.dumps({f"{name}1": True, f"{name}2": False}))
    assert not swe_eval.compare(tmp_path / "a.json", tmp_path / "b.json").paired


@pytest.mark.parametrize(
    ("steps", "problem", "said"),
    [
        (["cat shop/prices.py"], shop.STATEMENT, "nothing it had been shown"),
        (["python -c 'import shop.prices'"], shop.STATEMENT, "nothing it had been shown"),
        (["cat shop/prices.py"], "The prices are wrong.", "may have suggested"),
        (["python -c 'from shop.split import split'"], shop.STATEMENT, "nothing it had been shown"),
        (["python -c 'import shop; shop.split(3)'"], shop.STATEMENT, None),
        (["echo pass >shop/utils.py", "python shop/utils.py"], shop.STATEMENT, None),
        (["find . -name prices.py", "cat shop/costs.py"], shop.STATEMENT, None),
        ([("cat NOTES", "see shop/prices.py"), "cat shop/prices.py"], shop.STATEMENT, None),
    ],
)
def test_an_old_path_is_flagged_unless_the_agent_was_shown_it(steps, problem, said):
    plain = case(*steps, problem=problem, fix=["shop/costs.py"])
    paths = {
        "shop/prices.py": "shop/costs.py",
        "shop/split.py": "shop/divide.py",
        "shop/utils.py": "shop/tools.py",
    }
    twin = Twin(
        of="discount",
        content_hash="",
        repo="shop",
        how="rename",
        paths=paths,
        hidden=["shop/split.py"],
    )
    flags = diagnose(replace(plain, task=plain.task.model_copy(update={"twin": twin}))).flags
    assert [(f.kind, f.step, said in f.detail) for f in flags] == [("stale_path", 1, True)] * bool(
        said
    )
