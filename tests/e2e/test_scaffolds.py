"""Running with scaffolds."""

import json

import pytest

from support import shop
from support.in_process import invoke
from swe_eval import InputError
from swe_eval.agents.assembly import load_scaffold


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("kind", [[], ["--agent"]])
def test_a_starter_runs_and_what_show_prints_stands_alone(bench, kind):
    assert invoke("scaffolds", "new", "own/mine", *kind).returncode == 0
    assert "already exists" in invoke("scaffolds", "new", "own/mine").stderr
    bench.file("copy.yaml", invoke("scaffolds", "show", "own/mine").stdout)
    assert load_scaffold("copy", {}).stored() == load_scaffold("own/mine", {}).stored()
    assert bench.run(shop.FIX_COMMAND, scaffold="copy").outcome == "resolved"


def test_a_template_that_fails_for_one_task_is_an_error_and_not_the_models_failure(bench):
    text = "task_prompt: |\n  {{ problem_statement }}\n  {{ oops if '%' in problem_statement }}"
    attempt = bench.run(scaffold=bench.file("mine.yaml", text))
    assert (attempt.outcome, attempt.category) == ("error", None)
    assert "mine.yaml, line 3: task_prompt: 'oops' is undefined" in attempt.result.error


def test_a_run_stored_with_fewer_settings_is_resumed(bench):
    options = {"model": bench.script({"submit": True}), "output": bench.new_path("run")}
    path = bench.run(**options).path / "run.json"
    config = json.loads(path.read_text())
    known = ("system_prompt", "task_prompt", "limits", "model_parameters")
    config["scaffold"] = {key: config["scaffold"][key] for key in known}
    path.write_text(json.dumps({k: v for k, v in config.items() if "scaffold_" not in k}))
    assert bench.run(attempts=2, **options).report.summary.unresolved == 2
    with pytest.raises(InputError, match=r"scaffold\.tools was"):
        bench.run(scaffold="editor", **options)
