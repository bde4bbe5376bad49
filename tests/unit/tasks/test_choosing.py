"""Which tasks a command takes, and in what order."""

from collections import Counter
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

import swe_eval
from support.bench import Bench
from support.in_process import invoke
from swe_eval import InputError
from swe_eval.tasks.load import fair_order

SIZES = {"big": 12, "middle": 6, "small": 2}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    bench = Bench(tmp_path_factory.mktemp("choosing"))
    for repo, size in SIZES.items():
        for number in range(size):
            bench.write_task(f"{repo}-{number}", repo=f"../../{repo}")
    return bench.tasks


def ids(folder, **choice):
    return [task.id for task in swe_eval.load_tasks(folder, **choice)]


def test_a_sample_gives_each_repository_its_share_and_grows_by_adding(folder):
    half = ids(folder, sample=10)
    assert Counter(name.partition("-")[0] for name in half) == {"big": 6, "middle": 3, "small": 1}
    assert set(ids(folder, sample=4)) < set(half) < set(ids(folder, sample=99))
    assert half == ids(folder, sample=10) != ids(folder, sample=10, seed=1)
    listed = invoke("tasks", "list", folder, "--sample", 10).stdout.splitlines()[2:]
    assert [line.split()[0] for line in listed] == half


def test_every_task_is_about_as_likely_to_be_drawn(folder):
    tasks = swe_eval.load_tasks(folder)
    drawn = Counter(task.id for seed in range(600) for task in fair_order(tasks, seed)[:5])
    assert len(drawn) == 20 and all(110 < count < 190 for count in drawn.values())


@given(st.lists(st.integers(1, 30), min_size=1, max_size=4), st.integers(0, 99), st.data())
def test_any_beginning_of_the_order_is_close_to_proportional(folder, sizes, seed, data):
    [model] = swe_eval.load_tasks(folder, limit=1)
    specs = [model.spec.model_copy(update={"repo": f"file:///{n}"}) for n in range(len(sizes))]
    tasks = [
        replace(model, folder=folder / f"{repo}-{n}", spec=specs[repo])
        for repo, size in enumerate(sizes)
        for n in range(size)
    ]
    order, length = fair_order(tasks, seed), data.draw(st.integers(0, len(tasks)))
    assert sorted(task.id for task in order) == sorted(task.id for task in tasks)
    counts = Counter(task.spec.repo for task in order[:length])
    for spec, size in zip(specs, sizes, strict=True):
        share = size / len(tasks)
        assert abs(counts[spec.repo] - length * share) <= 1 + len(sizes) * share


@pytest.mark.parametrize(
    "text",
    [
        "big-1\nsmall-*\n",
        "\ufeff# tonight\r\n big-1 \r\n\r\nsmall-*  # all of them\r\nbig-1",
        '"big-1",\n"small-0", "small-1"\n',
    ],
)
def test_ids_come_from_a_file_as_people_save_it(folder, tmp_path, text):
    (tmp_path / "ids").write_bytes(text.encode())
    assert ids(folder, ids_file=tmp_path / "ids") == ["big-1", "small-0", "small-1"]


@pytest.mark.parametrize(
    ("text", "message"),
    [("# none\n", "holds no id"), ("big-1\nsmal-1\n", "ids, line 2: No task.*mean 'small-1'")],
)
def test_a_file_of_ids_that_is_empty_or_wrong_is_refused(folder, tmp_path, text, message):
    (tmp_path / "ids").write_text(text)
    with pytest.raises(InputError, match=message):
        ids(folder, ids_file=tmp_path / "ids")
