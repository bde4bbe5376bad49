"""The real Claude Code and Codex, in containers with no network, against a scripted provider."""

import json
import re
from importlib import metadata

import pytest

import swe_eval
from support.bench import Attempted, stored_text
from support.machine import lacking
from support.provider import Refusal, anthropic_stream, responses_stream, tool_use
from swe_eval.trajectory.events import Compaction, ExtraRequest, Reply, SubAgent
from swe_eval.util.files import shipped_path

KEY = "sk-the-real-key-0123456789"
SCRIPT_IS_OVER = Refusal(401, "The script has no more answers of this kind.")
SUMMARY = "<summary>\nSo far, so good.\n</summary>"
TOO_FULL = 990_000  # tokens, at which Codex compacts
# Shows whether the task's Python is found, and whether a key or a network is.
LOOK = f"""python -c 'import pytest' && echo pytest is here
grep -ls {KEY[:-1]}[9] /proc/*/environ
echo networks: $(grep -o '[a-z0-9]*:' /proc/net/dev | tr -d :); echo end"""
ASK_GATEWAY = """python - <<'END'
import glob, json, re, urllib.request
texts = [open(f).read() for f in ["/proc/self/environ", *glob.glob("/tmp/swe-eval-agent/*.toml")]]
address = re.search(r"http://127.0.0.1:\\d+", " ".join(texts))[0]
question = [{"role": "user", "content": "Search for the fix."}]
body = {"%s": question, "tools": [{"type": "web_search", "name": "web_search"}]}
urllib.request.urlopen(address + "/v1/%s", json.dumps(body).encode()).read()
END"""


@pytest.fixture
def task():
    [task] = swe_eval.load_tasks(shipped_path("tasks") / "ledger-split")
    return task


@pytest.fixture(params=["docker", pytest.param("apptainer", marks=pytest.mark.slow)])
def sandboxes(request):
    return {
        "sandbox": request.param,
        "image": request.getfixturevalue(f"{request.param}_bench").image,
    }


@pytest.fixture
def attempt(task, sandboxes, provider, tmp_path, monkeypatch):
    def run(scaffold, package, model, script):
        """`script` has the answers for each kind of request, in order."""
        try:
            metadata.version(package)
        except metadata.PackageNotFoundError:
            lacking(f"needs {package}: run 'make install'")
        monkeypatch.setenv(f"{model.partition('/')[0].upper()}_API_KEY", KEY)
        answers = sum(not isinstance(each, Refusal) for kind in script.values() for each in kind)
        provider.otherwise = lambda request: (script[kind_of(request)] or [SCRIPT_IS_OVER]).pop(0)
        options = sandboxes | {"api_base": provider.url, "output": tmp_path / "run"}
        done = Attempted(swe_eval.run([task], model, scaffold=scaffold, **options))

        assert (done.outcome, done.result.stop_reason) == ("resolved", "submitted"), done
        assert not any(script.values())
        [sub_agent] = (event for event in done.events if isinstance(event, SubAgent))
        replies = [event for event in done.events if isinstance(event, Reply)]
        assert [r.text for r in replies if r.conversation == sub_agent.conversation] == [
            "Found it."
        ]
        assert "Find allocate" in sub_agent.prompt
        assert [e.summary for e in done.events if isinstance(e, Compaction)] == [SUMMARY]
        assert [e.kind for e in done.events if isinstance(e, ExtraRequest)] == ["outside"]
        assert done.flags == {"outside_request"}
        assert "pytest is here\nnetworks: lo\n" in done.outputs[0]
        assert done.result.tokens.output == 100 * answers
        assert done.result.cost_usd > 0
        assert list(done.result.unknown_calls) == ["(a model, from its shell)"]
        assert KEY not in stored_text(done.path)
        assert "web_search" not in str([request.get("tools") for request in provider.requests])
        return done

    return run


def kind_of(request):
    history = request.get("messages") or request["input"]
    told = json.dumps([message for message in history if message.get("role") == "user"])
    if "Search for the fix." in told and len(history) == 1:
        return "shell"
    if re.search("detailed summary|handoff summary", json.dumps(history[-2:])):
        return "summary"
    is_sub_agent = "Find allocate" in told or "Find allocate" in json.dumps(history[-1])
    return "sub-agent" if is_sub_agent else "main"


def apply(task):
    return f"git apply <<'END'\n{task.gold_patch.decode()}END"


def test_claude_code_resolves_a_shipped_task_with_a_sub_agent_and_a_summary(attempt, task):
    def use(number, tool, **arguments):
        return tool_use(tool, **arguments) | {"id": f"toolu_{number}"}

    delegated = {"description": "Look", "prompt": "Find allocate", "run_in_background": False}
    script = {
        "main": [
            anthropic_stream(use(1, "Bash", command=LOOK)),
            anthropic_stream(use(2, "Agent", **delegated)),
            anthropic_stream(use(3, "Bash", command=ASK_GATEWAY % ("messages", "messages"))),
            Refusal(400, "prompt is too long: 201000 tokens > 200000 maximum"),
            anthropic_stream(use(4, "Bash", command=apply(task))),
            anthropic_stream("Done."),
        ],
        "sub-agent": [anthropic_stream("Found it.")],
        "summary": [anthropic_stream(SUMMARY)],
        "shell": [anthropic_stream("I cannot search.")],
    }
    done = attempt("claude-code", "claude-agent-sdk", "anthropic/claude-sonnet-4-5", script)
    assert "Claude Code" in done.events[0].program_version


def test_codex_resolves_a_shipped_task_in_code_mode_with_a_sub_agent_and_a_summary(attempt, task):
    def run(number, command):
        script = f"text((await tools.exec_command({json.dumps({'cmd': command})})).output)"
        return {
            "type": "custom_tool_call",
            "call_id": f"c{number}",
            "name": "exec",
            "input": script,
        }

    def collaborate(name, **arguments):
        call = {"type": "function_call", "namespace": "collaboration", "call_id": name}
        return call | {"name": name, "arguments": json.dumps(arguments)}

    script = {
        "main": [
            responses_stream(run(1, LOOK)),
            responses_stream(collaborate("spawn_agent", message="Find allocate", task_name="look")),
            responses_stream(run(2, ASK_GATEWAY % ("input", "responses"))),
            responses_stream(run(3, "sleep 1"), tokens=TOO_FULL),
            responses_stream(run(4, apply(task))),
            responses_stream("Done."),
        ],
        "sub-agent": [responses_stream("Found it.")],
        "summary": [responses_stream(SUMMARY)],
        "shell": [responses_stream("I cannot search.")],
    }
    done = attempt("codex", "openai-codex-cli-bin", "openai/gpt-6-sol", script)
    assert done.events[0].program_version.startswith("codex-cli")
