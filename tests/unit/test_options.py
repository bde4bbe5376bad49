"""The groups of options, and how the API and the commands take them."""

import ast
import dataclasses
import inspect
import re
from datetime import date
from pathlib import Path

import pytest

import swe_eval
from support.files import RELEASED
from support.in_process import invoke
from swe_eval import InputError, api, options
from swe_eval.cli import analyze, audit, export_tasks, grade, mine, probe, run, tasks
from swe_eval.cli.flags import groups_of
from swe_eval.options import BatchOptions, MiningOptions, ModelOptions, SandboxConfig, TaskChoice
from swe_eval.runner.reopen import inherit_sandboxes
from swe_eval.sandbox.provider import require_registry
from swe_eval.store.records import RunConfig

# Each function of the API, with its command and the function that both call.
TWINS = [
    (api.run, run.run, "runner.run.run_agents"),
    (api.grade, grade.grade, "runner.grade.grade_patches"),
    (api.analyze, analyze.analyze, "runner.analyze.analyze_run"),
    (api.probe, probe.probe, "probes.probe.probe_model"),
    (api.prepare, tasks.prepare, "runner.cache.prepare_tasks"),
    (api.validate, tasks.validate, "authoring.validate.validate_tasks"),
    (api.audit, audit.audit, "authoring.audit.audit.audit_tasks"),
    (api.disguise, tasks.disguise, "authoring.disguise.disguise.disguise_tasks"),
    (api.export_tasks, export_tasks.export_tasks, "authoring.export.export.export_tasks"),
    (api.mine, mine.mine, "authoring.mine.mine.mine_tasks"),
]


class Untouched:
    """A value that shows where an argument went."""

    def __init__(self, name):
        self.name = name

    def __iter__(self):
        yield self

    def __fspath__(self):
        return self.name


@pytest.mark.parametrize(("function", "command", "worker"), TWINS, ids=[t[2] for t in TWINS])
def test_each_flag_of_a_group_is_a_keyword_that_reaches_the_same_field(
    function, command, worker, monkeypatch
):
    groups = set(groups_of(inspect.unwrap(command)).values()) - {TaskChoice}
    received = []

    def receive(*arguments, **_):
        received.extend(arguments)
        return [None]

    monkeypatch.setattr(f"swe_eval.{worker}", receive)
    monkeypatch.setattr(options.OptionGroup, "__post_init__", lambda self: None)
    names = inspect.signature(function).parameters.keys() - {"observer"}
    function(**{name: Untouched(name) for name in names})
    made = [each for each in received if isinstance(each, options.OptionGroup)]
    assert {type(each) for each in made} == groups
    for group in made:
        for field in dataclasses.fields(group):
            value = getattr(group, field.name)
            value = value[0] if isinstance(value, list) else value
            assert getattr(value, "name", value) == field.name


def test_run_matrix_takes_what_run_does_and_passes_it_on_alike(monkeypatch):
    calls = []
    monkeypatch.setattr(
        "swe_eval.runner.run.run_agents", lambda *given, **_: calls.append(given[:-1]) or [None]
    )
    monkeypatch.setattr(options.OptionGroup, "__post_init__", lambda self: None)
    one, many = (dict(inspect.signature(f).parameters) for f in (api.run, api.run_matrix))
    del one["model"], one["scaffold"], many["models"], many["scaffolds"]
    assert one == many
    shared = {name: Untouched(name) for name in one.keys() - {"observer"}}
    api.run(model="m", scaffold="s", **shared)
    api.run_matrix(models=["m"], scaffolds=["s"], **shared)
    assert calls[0] == calls[1]


def test_no_public_function_hides_its_arguments():
    for name in swe_eval.__all__:
        if inspect.isfunction(function := getattr(swe_eval, name)):
            for parameter in inspect.signature(function).parameters.values():
                assert parameter.kind is not parameter.VAR_KEYWORD, name
                assert parameter.annotation is not parameter.empty, name


def test_a_misspelt_keyword_is_refused_with_the_right_one():
    with pytest.raises(InputError, match=r"budgte: unknown key. Did you mean 'budget'\?"):
        swe_eval.run([], "replay:shipped", budgte=5)


def test_none_means_the_default_and_text_is_converted():
    mining = MiningOptions(workers=None, shared_setup=None, since="2026-01-31", issues="a.json")
    assert (mining.workers, mining.shared_setup) == (2, [])
    assert (mining.since, mining.issues) == (date(2026, 1, 31), Path("a.json"))


@pytest.mark.parametrize("budget", [0, -1, float("nan"), float("inf"), "much"])
def test_a_budget_must_be_a_positive_number(budget):
    with pytest.raises(InputError, match=r"^`budget`: Input should be"):
        ModelOptions(budget=budget)


def test_a_wrong_mirror_is_refused_without_its_login_and_only_where_images_are_used(monkeypatch):
    monkeypatch.setenv("SWE_EVAL_MIRROR", mirror := "https://me:hunter22@mirror.example")
    assert invoke("replay", RELEASED / "format-1/run", "--why").returncode == 0
    with pytest.raises(InputError, match="is not a registry") as refusal:
        require_registry(mirror)
    assert "hunter22" not in str(refusal.value)


def test_an_error_names_the_option_as_its_reader_gave_it():
    with pytest.raises(InputError, match=r"^`ray_address` would be ignored. Add executor='ray'"):
        BatchOptions(ray_address="head:6379")
    refused = invoke("run", "shipped", "-m", "replay:shipped", "--ray-address", "head:6379")
    assert refused.stderr == "error: --ray-address would be ignored. Add --executor ray.\n"


def test_no_message_of_the_library_has_a_flag_written_into_it():
    flag = re.compile(r"(?<![\w-])(--[a-z][a-z-]+|-[cijkmops])(?![\w=-])")
    quoted_command = re.compile(r"'(swe-eval|docker|ray|git|gh|pip|make) [^']*'|swe-eval \w+ .*")
    package, found = Path(swe_eval.__file__).parent, []
    for path in package.rglob("*.py"):
        if path.parent.name == "cli":
            continue
        for node in ast.walk(ast.parse(path.read_text())):
            is_log = isinstance(node, ast.Call) and ast.unparse(node.func).startswith("log.")
            # Why a twin was dropped is stored, and so names flags to every reader.
            is_error = isinstance(node, ast.Raise) and "NoTwin(" not in ast.unparse(node)
            if is_log or is_error:
                parts = [part.value for part in ast.walk(node) if isinstance(part, ast.Constant)]
                text = " ".join(part for part in parts if isinstance(part, str))
                if flag.search(quoted_command.sub("", text)):
                    found.append(f"{path.relative_to(package)}:{node.lineno}")
    assert not found, "Name these options with option():\n" + "\n".join(found)


def test_a_stored_runs_sandbox_settings_fill_in_what_is_not_given():
    stored = {"sandbox": "docker", "image": "old", "platform": "linux/arm64", "time_multiplier": 3}
    earlier = RunConfig(command="run", model="m", isolated=True, **stored)
    assert inherit_sandboxes(earlier, SandboxConfig()) == SandboxConfig(**stored)
    changed = inherit_sandboxes(earlier, SandboxConfig(sandbox="local", time_multiplier=1))
    assert (changed.provider, changed.image, changed.slowdown) == ("local", None, 1)
