"""Whole agents as classes, the real mini-swe-agent among them."""

import os
import subprocess
import sys

import pytest
from harbor.models.trajectories import Trajectory

import swe_eval
from support import shop
from support.files import write_tree
from support.in_process import invoke
from support.provider import Refusal, bash, completion, following
from swe_eval.trajectory.events import Request
from swe_eval.util.files import shipped_path

STARTER = str(shipped_path("scaffolds") / "starters/agent.yaml")
MINI = str(shipped_path("scaffolds") / "examples/mini.yaml")
HELLO = "[{'role': 'user', 'content': problem}]"


@pytest.fixture
def agent(bench):
    def write(*lines):
        head = "import swe_eval\nclass A:\n  def run(self, problem, sandbox, model):\n"
        return bench.file("agent.py", head + "".join(f"    {line}\n" for line in lines)) + ":A"

    return write


def test_a_class_is_given_the_problem_alone_and_all_that_it_does_is_recorded(ask, agent, provider):
    scaffold = agent(
        "assert [n for n in (*dir(sandbox), *dir(model)) if n[0] != '_'] == "
        "['read', 'run', 'write', 'query']",
        "assert 'test_discount' not in sandbox.run('cat tests/*.py').output",
        f"messages = {HELLO}",
        "messages += [model.query(messages), {'role': 'user', 'content': 'And?'}]",
        "sandbox.write('shop/prices.py', model.query(messages)['content'])",
    )
    answers = completion(content="In shop/prices.py."), completion(content=shop.FIXED)
    attempt = ask(*answers, scaffold=scaffold, price="1000,0")
    assert (attempt.outcome, attempt.result.steps, attempt.result.cost_usd) == ("resolved", 2, 2)
    assert provider.requests[0]["messages"] == [{"role": "user", "content": shop.STATEMENT}]
    first, second = (event for event in attempt.events if isinstance(event, Request))
    assert first.messages[: second.kept] + second.messages == provider.requests[1]["messages"]
    assert second.kept == 1 and attempt.result.targeting.verdict == "grounded"
    assert "$ cat tests/*.py" in invoke("replay", attempt.path).stdout
    swe_eval.export(attempt.path, "atif", folder := attempt.path.parent / "atif")
    steps = Trajectory.model_validate_json(next(folder.rglob("*.json")).read_text()).steps
    assert [c.function_name for step in steps for c in step.tool_calls or ()] == ["bash", "write"]


@pytest.mark.parametrize(
    ("call", "limit", "reason"),
    [
        (f"model.query({HELLO})", {"limits.steps": 3}, "step_limit"),
        (f"model.query({HELLO})", {"limits.cost_usd": 2.5}, "cost_limit"),
        ("sandbox.run('sleep 0.3')", {"limits.attempt_seconds": 1}, "time_limit"),
    ],
)
def test_limits_hold_whatever_the_class_catches(ask, agent, provider, call, limit, reason):
    provider.otherwise = lambda request: completion(content="More.")
    loop = ["for _ in range(50):", f"  try: {call}", "  except BaseException: pass"]
    attempt = ask(scaffold=agent(*loop), overrides=limit, price="1000,0")
    assert (attempt.result.stop_reason, attempt.category) == (reason, "budget_exhausted")
    assert len(provider.requests) == 3 * ("query" in call)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("{}['key']", "line 4: KeyError: 'key'"),
        ("model.query('Hello')", "line 4: TypeError: messages must be"),
        ("sandbox.read('lost')", "line 4: ToolError: Cannot read lost"),
        ("sandbox.run(['ls'])", "line 4: TypeError: a command is one string"),
        ("raise SystemExit", "line 4: SystemExit"),
        ("return 'diff --git'", "line 2: A.run returned a str"),
    ],
)
def test_a_class_that_fails_is_an_error_with_its_line(bench, agent, line, message):
    attempt = bench.run(scaffold=agent(line))
    assert (attempt.outcome, attempt.category) == ("error", None)
    assert f"agent.py, {message}" in attempt.result.error


def test_a_class_may_recover_from_an_overflow_but_not_hide_one(ask, agent):
    query, too_long = f"model.query({HELLO})", Refusal(400, "prompt is too long")
    recovers = agent(f"try: {query}", f"except swe_eval.ContextOverflow: {query}")
    assert ask(too_long, completion(content="Hi"), scaffold=recovers).category == "no_patch"
    hides = agent(f"try: {query}", "except Exception: pass")
    assert ask(too_long, scaffold=hides).category == "context_overflow"


def test_a_class_is_resumed_and_forked_without_buying_a_step_again(ask, bench, provider):
    provider.otherwise = following("echo x >>notes", "ls", shop.FIX_COMMAND)
    same = {"scaffold": STARTER, "price": "1000,0", "output": bench.new_path("run")}
    assert ask(budget=2, **same).outcome == "ungraded"
    attempt = ask(**same)
    assert (attempt.outcome, attempt.result.cost_usd, len(provider.requests)) == ("resolved", 4, 4)
    assert attempt.patch.count(b"+x\n") == 1
    fork = ask(fork=attempt.path, at=2, hint="Go on.", scaffold=STARTER, price="1000,0")
    assert (fork.patch, fork.result.cost_usd, len(provider.requests)) == (attempt.patch, 2, 6)
    *before, hint, _, _ = provider.requests[5]["messages"]
    assert before == provider.requests[2]["messages"] and hint["content"] == "Go on."
    with pytest.raises(swe_eval.InputError, match="Name it again"):
        ask(fork=attempt.path)


def test_a_class_that_does_not_repeat_itself_is_cut_back(ask, agent, bench, provider):
    provider.otherwise = lambda request: completion(content="Hi")
    query = f"model.query({HELLO})"
    scaffold = agent("import time", "sandbox.run(f': {time.time()}')", query, query)
    same = {"scaffold": scaffold, "price": "1000,0", "output": bench.new_path("run")}
    ask(budget=1, **same)
    summary = ask(**same).report.summary
    assert (summary.unresolved, summary.cost_usd, summary.discarded_cost_usd) == (1, 2, 1)


ON_ITS_OWN = """
import sys
from minisweagent.agents.default import DefaultAgent
from minisweagent.config import get_config_from_spec
from minisweagent.environments.local import LocalEnvironment
from minisweagent.models.litellm_model import LitellmModel
config = get_config_from_spec("mini")
config["model"]["model_kwargs"] |= {"api_base": sys.argv[1], "api_key": "none"}
model = LitellmModel(model_name="openai/scripted", cost_tracking="ignore_errors", **config["model"])
DefaultAgent(model, LocalEnvironment(), **config["agent"]).run(sys.argv[2])
"""


@pytest.mark.slow
def test_mini_swe_agent_sends_the_model_what_it_does_on_its_own(ask, bench, provider, monkeypatch):
    monkeypatch.setenv("MSWEA_GLOBAL_CONFIG_DIR", str(bench.folder / "mini"))
    commands = ["grep -n percent shop/*.py", "seq 5000; exit 3", shop.FIX_COMMAND]
    commands += ["echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"]
    answers = [completion(content="No call.")]
    answers += [completion(bash(command, f"call_{n}")) for n, command in enumerate(commands)]
    attempt = ask(*answers, scaffold=MINI)
    assert (attempt.outcome, attempt.result.stop_reason) == ("resolved", "submitted"), attempt
    assert attempt.result.targeting.verdict == "grounded"
    provider.answers += answers
    subprocess.run(
        [sys.executable, "-c", ON_ITS_OWN, provider.url, shop.STATEMENT],
        cwd=write_tree(bench.folder / "own", shop.FILES),
        env=os.environ | {"LITELLM_LOCAL_MODEL_COST_MAP": "True"},
        check=True,
    )

    def sent(request):
        keys = ("role", "content", "tool_calls", "tool_call_id")
        messages = [[message.get(key) for key in keys] for message in request["messages"]]
        return messages, request["tools"]

    assert list(map(sent, provider.requests[:5])) == list(map(sent, provider.requests[5:]))


@pytest.mark.parametrize("scaffold", ["default", STARTER, MINI])
def test_targeting_is_judged_alike_whoever_runs_the_loop(bench, monkeypatch, scaffold):
    monkeypatch.setenv("MSWEA_GLOBAL_CONFIG_DIR", str(bench.folder / "mini"))
    task = bench.task(files={"docs/prices.py": ""})
    attempt = bench.run("ls docs", "echo \0", "cat shop/prices.py", task=task, scaffold=scaffold)
    [contact] = attempt.result.targeting.files  # the listing showed only a namesake
    assert (attempt.outcome, contact.grounding.source) == ("unresolved", "derivable")


def test_a_class_that_recovered_from_an_overflow_is_resumed_and_forked(ask, agent, bench, provider):
    query = f"model.query({HELLO})"
    recovers = [f"try: {query}", f"except swe_eval.ContextOverflow: sandbox.run('ls'); {query}"]
    scaffold = agent(*recovers, query, "return 'gave_up'")
    provider.otherwise = lambda request: completion(content="Hi")
    same = {"scaffold": scaffold, "price": "1000,0"}
    run = ask(Refusal(400, "prompt is too long"), budget=1, **same).path
    assert (ask(output=run, **same).result.stop_reason, len(provider.requests)) == ("gave_up", 3)
    assert ask(fork=run, **same).result.cost_usd == 1
