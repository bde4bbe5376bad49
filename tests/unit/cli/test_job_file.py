"""`run --job FILE`: what reaches the runner, and what is refused."""

from dataclasses import fields
from types import SimpleNamespace

import pytest
import typer

from support.in_process import invoke
from swe_eval.cli.main import app

JOB = """\
tasks: shipped
ids: [ledger-split, rota-accents]
models: [openai/a, replay:recorded]
scaffold: [default, mine, agent.py:Agent]
output: out
budget: 12.5
cost-limit: 2
max_steps: 40
workers: 3
keep: yes
stream: false
config:
  limits: {retries: 1}
  model_parameters.temperature: 0.5
  task_prompt: "Fix: {{ problem_statement }}"
"""


@pytest.fixture
def run_job(tmp_path, monkeypatch):
    """Runs a job from the folder above its file. Gives what the runner got, or else the error."""
    (folder := tmp_path / "jobs").mkdir()
    (folder / "mine.yaml").touch()
    (folder / "recorded").mkdir()
    received = []
    monkeypatch.setattr("swe_eval.runner.run.run_agents", lambda *given: received.extend(given))

    def run(text, *words, encoding="utf-8"):
        (folder / "job.yaml").write_text(text, encoding)
        received.clear()
        done = invoke("run", "--job", "jobs/job.yaml", "--dry-run", *words, cwd=tmp_path)
        if done.returncode:
            assert done.returncode == 2
            return done.stderr
        tasks, options, overrides, *groups, _ = received
        values = {f.name: getattr(g, f.name) for g in (options, *groups) for f in fields(g)}
        return SimpleNamespace(ids=[task.id for task in tasks], overrides=overrides, **values)

    return run


def test_a_job_gives_the_options_with_paths_from_its_own_folder(run_job, tmp_path):
    job = run_job(JOB)
    assert job.ids == ["ledger-split", "rota-accents"]
    assert job.model == ["openai/a", f"replay:{tmp_path}/jobs/recorded"]
    assert job.scaffold == ["default", "jobs/mine", f"{tmp_path}/jobs/agent.py:Agent"]
    assert (str(job.output), job.budget, job.workers) == ("jobs/out", 12.5, 3)
    assert (job.keep, job.stream) == (True, False)
    assert job.overrides == {
        "limits.retries": 1,
        "limits.steps": 40,
        "limits.cost_usd": 2,
        "model_parameters.temperature": 0.5,
        "task_prompt": "Fix: {{ problem_statement }}",
    }
    assert run_job(JOB.replace("\n", "\r\n"), encoding="utf-16") == job


def test_the_command_line_replaces_an_option_and_adds_to_the_overrides(run_job):
    job = run_job(JOB, "-m", "openai/b", "-o", "here", "-c", "limits.steps=7", "--stream")
    assert (job.model, str(job.output), job.stream) == (["openai/b"], "here", True)
    assert (job.overrides["limits.steps"], job.overrides["limits.retries"]) == (7, 1)


def test_a_file_that_is_only_in_the_current_folder_is_not_taken(run_job, tmp_path):
    (tmp_path / "other.yaml").touch()
    assert run_job("tasks: shipped\nscaffold: other").scaffold == ["jobs/other"]


def test_every_option_of_run_is_a_key(run_job):
    for parameter in typer.main.get_command(app).commands["run"].params:
        if (key := parameter.opts[-1].lstrip("-")) != "job":
            said = run_job(f"{key}: [[]]")
            assert f"job.yaml: {key}: " in said and "unknown key" not in said


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("budgte: 5", "budgte: unknown key. Did you mean 'budget'?"),
        ("budget: $5", "budget: is '$5'. Write a number with no unit"),
        ("budget:", "budget: has no value"),
        ("budget: 0", "budget: Input should be greater than 0"),
        ("workers: 2.5", "workers: is '2.5'. Write a whole number"),
        ("max-steps: 0", "max-steps: is '0'. Write at least 1"),
        ("executor: k8s", "executor: is 'k8s'. Write one of local, ray"),
        ("output: [a, b]", "output: takes one value, and has 2"),
        ("model: a\nmodels: [b]", "models: is the same option as 'model'"),
        ("job: another.yaml", "job: unknown key"),
        ("redo: yes", "redo: would discard paid attempts at every resume"),
    ],
)
def test_a_wrong_line_is_refused_with_its_file_and_key(run_job, line, message):
    assert run_job(f"tasks: shipped\n{line}").startswith(f"error: jobs/job.yaml: {message}")


def test_the_price_of_the_files_model_is_not_charged_for_another(run_job):
    job = "tasks: shipped\nmodel: openai/a\nprice: [3, 15]"
    assert run_job(job).price == "3,15"
    assert "price: is that of the file's model" in run_job(job, "-m", "openai/b")


def test_another_models_key_is_not_sent_to_the_files_server(run_job):
    job = "tasks: shipped\nmodel: openai/a\napi-base: http://127.0.0.1:1"
    assert "api-base: is that of the file's model" in run_job(job, "-m", "anthropic/b")
    assert run_job(job, "-m", "openai/a").api_base == "http://127.0.0.1:1"
