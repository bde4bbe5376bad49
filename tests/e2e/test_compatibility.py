"""What release 0.1 stored and offered. Only add to released/: a failure is a broken promise."""

import json
import re
import shutil

import pytest

import swe_eval
from support.bench import cli
from support.files import RELEASED
from support.interface import interface
from swe_eval.agents.assembly import load_scaffold
from swe_eval.models.profiles import find_profile
from swe_eval.store.run_folder import RunFolder

READERS = {
    "run/run.json": lambda at: swe_eval.read_report(at / "run"),
    "run/attempts/discount/1/trajectory.jsonl": lambda at: swe_eval.analyze(at / "run"),
    "run/attempts/discount/1/proof.json": lambda at: swe_eval.analyze(at / "run"),
    "probes/probes.json": lambda at: swe_eval.read_probes(at / "probes"),
    "discount/task.yaml": lambda at: swe_eval.load_tasks(at / "discount"),
    "scaffold.yaml": lambda at: load_scaffold(str(at / "scaffold.yaml"), {}),
    "models.yaml": lambda at: find_profile("scripted", at / "models.yaml"),
}


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(RELEASED / "format-1", tmp_path / "format-1")


def limited_to(old, new):
    """`new`, without the fields that it has gained since `old`."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {key: limited_to(old[key], new[key]) for key in old if key in new}
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return list(map(limited_to, old, new))
    return pytest.approx(new) if isinstance(new, float) else new


def assert_whole(text, record):
    old = json.loads(text)
    assert old == limited_to(old, record.model_dump(mode="json"))


def test_no_released_name_parameter_or_option_is_gone():
    assert set((RELEASED / "interface.txt").read_text().splitlines()) - interface() == set()


def test_a_stored_task_is_still_the_one_that_its_run_was_made_on(stored):
    [task] = swe_eval.load_tasks(stored / "discount")
    assert task.spec.fail_to_pass == ["test_prices.py::test_tenth"]
    assert task.content_hash == RunFolder.open(stored / "run").tasks()["discount"].content_hash


def test_a_stored_scaffold_and_profile_keep_their_values(stored):
    assert READERS["scaffold.yaml"](stored).scaffold.limits.steps == 10
    assert READERS["models.yaml"](stored).price.output == 15


def test_stored_runs_and_probes_give_the_reports_that_they_gave(stored):
    assert_whole((stored / "run.report.json").read_text(), swe_eval.read_report(stored / "run"))
    probes = swe_eval.read_probes(stored / "probes")
    assert_whole((stored / "probes.report.json").read_text(), probes)


@pytest.mark.parametrize(
    ("name", "endings"),
    [
        ("run", ["single_file_semantic", "resolved"]),
        ("forked", ["resolved"]),
        ("imported", ["no_patch"]),
    ],
)
def test_a_stored_run_opens_whole_and_can_be_analysed_again(stored, name, endings):
    run = RunFolder.open(stored / name)
    assert_whole((run.path / "run.json").read_text(), run.config())
    assert_whole((run.path / "tasks/discount/task.json").read_text(), run.tasks()["discount"])
    for attempt in run.attempts("discount"):
        lines = attempt.trajectory_path.read_text().splitlines()
        for line, event in zip(lines, attempt.events(), strict=True):
            assert_whole(line, event)
        for kind in ("grade", "result", "proof"):
            if (path := attempt.path / f"{kind}.json").exists():
                assert_whole(path.read_text(), getattr(attempt, kind)())
    swe_eval.analyze(run.path)
    results = swe_eval.read_report(run.path).attempts
    assert [r.failure.category if r.failure else r.outcome for r in results] == endings
    assert "discount" in swe_eval.write_report(run.path, "html").read_text()


@pytest.mark.parametrize("file", READERS)
def test_a_newer_format_is_refused_with_the_file_and_the_remedy(stored, file):
    path = stored / file
    path.write_text(re.sub(r'(format"?: ?)1', r"\g<1>2", path.read_text(), count=1))
    with pytest.raises(swe_eval.InputError, match=r"has format 2.*Upgrade swe-eval") as refusal:
        READERS[file](stored)
    assert str(path) in str(refusal.value)


def test_the_command_gives_the_version_that_the_api_does():
    assert cli("--version").stdout == f"swe-eval {swe_eval.__version__}\n"
