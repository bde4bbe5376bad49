"""Reading scaffolds, and what is said of their mistakes."""

import re

import pytest

from swe_eval import InputError
from swe_eval.agents.assembly import load_scaffold
from swe_eval.util.registry import installed


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_file_is_laid_over_what_it_extends_and_overrides_over_both(bench):
    (bench.folder / "team").mkdir()
    bench.file("team/tools.py", 'def hello():\n    """Greet."""')
    bench.file("team/base.yaml", "tools: [view, tools.py:hello]\nlimits: {steps: 9, retries: 1}")
    bench.file("mine.yaml", "extends: team/base\nlimits: {steps: 8}\ncontext:\n  # policy: summary")
    loaded = load_scaffold("mine", {"limits.command_seconds": 7})
    limits = loaded.scaffold.limits
    assert (limits.steps, limits.retries, limits.command_seconds) == (8, 1, 7)
    assert limits.format_errors == 5 and loaded.scaffold.context.policy == "keep"
    assert loaded.stored()["tools"] == ["view", "tools.py:hello", "submit"]
    assert [tool["name"] for tool in loaded.agent.tools] == ["view", "hello", "submit"]


def test_a_nested_value_can_be_changed_replaced_or_unset(bench):
    bench.file("mine.yaml", "model_parameters: {seed: 1, thinking: {type: enabled, budget: 9}}")
    for key, value, expected in (
        ("thinking.budget", 5, {"type": "enabled", "budget": 5}),
        ("thinking", {"type": "disabled"}, {"type": "disabled"}),
        ("thinking", None, None),
    ):
        scaffold = load_scaffold("mine", {f"model_parameters.{key}": value}).scaffold
        assert scaffold.model_parameters == {"seed": 1, "thinking": expected}


def test_a_key_among_an_agents_options_is_refused():
    with pytest.raises(InputError, match="'API_KEY' would be stored"):
        load_scaffold("a.py:A", {"agent_options.model.API_KEY": "sk-dummy"})


def test_a_file_from_windows_is_the_same_scaffold(bench):
    text = "task_prompt: |\n  Fix \u00e9:\n  {{ problem_statement }}\ntools: [bash]\n"
    (bench.folder / "a.yaml").write_bytes(text.encode())
    (bench.folder / "b.yaml").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert load_scaffold("a", {}).stored() == load_scaffold("b", {}).stored()


@pytest.mark.parametrize(
    ("key", "message"),
    [
        ("limits.step", "Did you mean 'steps'"),
        ("max_steps", "Did you mean 'limits.steps'"),
        ("limit.steps", "Did you mean 'limits'"),
        ("temperature", "Did you mean 'model_parameters.temperature'"),
        ("model_parameters.temprature", "Write it as 'temperature'"),
        ("limits.steps.most", "'steps' is one value"),
        ("agent_options.tries", "there is no agent"),
    ],
)
def test_an_unknown_key_is_refused_with_the_nearest(key, message):
    with pytest.raises(InputError, match=f"^`overrides`: .*{message}"):
        load_scaffold("default", {key: 1})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("limits:\n  steps: 3\n  retrys: 2", "line 3: limits.retrys: unknown key. Did you mean"),
        (
            "\ntask_prompt: |\n  One.\n  {{ problem }}",
            "line 4: task_prompt: 'problem' is undefined",
        ),
        ("system_prompt: |\n  One.\n  Two.\n  {% iff %}", "line 4: system_prompt: .*unknown tag"),
        ("\nno_call_prompt: '{{ 1 / 0 }}'", "line 2: no_call_prompt: division by zero"),
        ("task_prompt: '{{ limits.step }}'", "line 1: task_prompt: limits has no .* mean 'steps'"),
        ("task_prompt: Fix it.", "line 1: task_prompt: never shows the problem"),
        ("tools:\n- bash\n- veiw", "line 3: tools: nothing is called 'veiw'. Did you mean 'view'"),
        ("tools: [bash, bash]", "line 1: tools: there is already a tool 'bash'"),
        ("tools: [lost.py:f]", "line 1: tools: there is no file .*lost.py"),
        ("tools: [lost.module:f]", "line 1: tools: there is no module 'lost.module'"),
        ("extends: edtor", "line 1: extends: there is no scaffold 'edtor'. Did you mean 'editor'"),
        ("extends: mine.yaml", "line 1: extends: leads in a circle"),
        ("agent: a.py:A\ntools: [view]", "line 2: tools: would be ignored"),
    ],
)
def test_a_mistake_in_the_yaml_is_named_by_file_and_line(bench, text, message):
    bench.file("middle.yaml", "extends: mine.yaml")
    (bench.folder / "mine.yaml").write_text(text)
    with pytest.raises(InputError, match=f"^mine.yaml, {message}"):
        load_scaffold("middle", {})


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ('def f(path):\n    """Doc."""', "gives 'path' no type"),
        ("def f(path: str): ...", "has no docstring"),
        ('def f(*paths: str):\n    """Doc."""', "cannot take '*paths: str' by name"),
        ('async def f():\n    """Doc."""', "is no plain function"),
        ('def f(file: io.StringIO):\n    """Doc."""', "gives 'file' a type that JSON cannot"),
        ('def f(path: "Path"):\n    """Doc."""', "has a type that is not imported"),
        ("def f(:", "SyntaxError"),
        ("import nowhere_to_be_found", "ModuleNotFoundError"),
        ("raise SystemExit(3)", "SystemExit: 3"),
    ],
)
def test_a_tool_that_cannot_be_one_is_named_by_file_and_line(bench, source, message):
    file = bench.file("tools.py", f"import io\n\n{source}")
    with pytest.raises(InputError, match=f"^{re.escape(file)}, line 3: .*{re.escape(message)}"):
        load_scaffold("default", {"tools": ["tools.py:f"]})


def test_a_class_that_is_no_agent_is_named_by_file_and_line(bench):
    bench.file(
        "a.py", "class A:\n    def run(self, p, s, m): ...\nclass B:\n    def run(self): ..."
    )
    with pytest.raises(InputError, match=r"a\.py, line 3: B is no agent"):
        load_scaffold("a.py:B", {})
    with pytest.raises(InputError, match=r"a\.py, line 1: A and agent_options .*'tries'"):
        load_scaffold("a.py:A", {"agent_options.tries": 2})


def test_plug_ins_are_found_by_module_and_by_entry_point(bench, monkeypatch, request):
    source = 'def greet():\n    """Hi."""\nclass Bot:\n    def run(self, p, s, m): ...'
    bench.file("installed_plugins.py", source)
    (bench.folder / "plugins-1.dist-info").mkdir()
    bench.file("plugins-1.dist-info/METADATA", "Name: plugins\nVersion: 1")
    points = "[swe_eval.tools]\nhi = installed_plugins:greet\n"
    points += "[swe_eval.agents]\nbot = installed_plugins:Bot"
    bench.file("plugins-1.dist-info/entry_points.txt", points)
    monkeypatch.syspath_prepend(bench.folder)
    installed.cache_clear()
    request.addfinalizer(installed.cache_clear)
    for name in ("hi", "installed_plugins:greet"):
        assert load_scaffold("default", {"tools": [name]}).agent.tools[0]["name"] == "greet"
    for name in ("bot", "installed_plugins:Bot"):
        assert load_scaffold(name, {}).agent.plugins[name].name == "Bot"
