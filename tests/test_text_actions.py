"""Tool calls written as fenced blocks."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support import shop
from support.provider import completion
from swe_eval.agent.assembly import load_scaffold
from swe_eval.agent.text_actions import as_block, calls_in
from swe_eval.trajectory.events import ToolCall

TOOLS = load_scaffold("editor", {}).toolbox.schemas
README = "cat >README <<'END'\n```\ncode\n```\nEND"


def found(text):
    return [(call.name, call.parsed_arguments()) for call in calls_in(text, TOOLS, 1)]


@pytest.mark.parametrize(
    ("text", "command"),
    [
        ("Look.\n```bash\nls\n```", "ls"),
        ("Look: ```sh\r\nls\r\n```\r\n", "ls"),
        ("1. Look.\n   ```bash\n   ls\n   ```", "ls"),
        ("```python\nx = 1\n```\n```bash\nls\n```", "ls"),
        ("<think>```bash\nrm -r .\n```</think>\n```bash\nls\n```", "ls"),
        ("```bash\necho '</think>'\n```", "echo '</think>'"),
        (f"```bash\n{README}\n```", README),
        ("```bash\necho $((1 << 2))\n```\n2", "echo $((1 << 2))"),
        ('```bash\n{"command": "ls"}\n```', "ls"),
        ("```bash\nrm -r cut/off", None),
        ("Use ```bash ls``` here.", None),
    ],
)
def test_the_command_in_a_reply(text, command):
    assert found(text) == ([("bash", {"command": command})] if command else [])


def test_other_tools_take_json_or_their_one_text():
    text = '```view\na.py\n```\n```view\n{"path": "a", "lines": 2}\n```\n```submit\n```'
    expected = [("view", {"path": "a.py"}), ("view", {"path": "a", "lines": 2}), ("submit", {})]
    assert found(text) == expected


PIECES = ["```", "````", "```bash", "`", "\n", "\n\n", "  ", "ls", "<<E", "E", "{}", "\u2028"]


@given(st.lists(st.sampled_from(PIECES)).map("".join))
def test_any_command_survives_being_written_as_a_block(body):
    call = ToolCall(id="", name="bash", arguments=json.dumps({"command": f"x{body}"}))
    assert found(f"Some prose.\n\n{as_block(call)}") == [("bash", {"command": f"x{body}"})]


def test_a_model_with_no_tool_calling_is_sent_none_and_resolves_a_task(ask, provider):
    fix = f"```bash\n{shop.FIX_COMMAND}\n```"
    replies = ["Hm.", "```bash\ntouch a\n```\n```bash\ntouch b\n```", fix, "```submit\n```"]
    answers = (completion(content=text, finish_reason="stop") for text in replies)
    attempt = ask(*answers, scaffold="text", overrides={"model_parameters.tool_choice": "auto"})
    assert attempt.outcome == "resolved" and attempt.patch.count(b"diff --git") == 1
    request = provider.requests[-1]
    assert not request.keys() & {"tools", "tool_choice"} and "tool_call" not in str(request)
    system, *turns = request["messages"]
    assert "```bash\n<command>\n```" in system["content"]
    assert [turn["role"] for turn in turns] == ["user", *["assistant", "user"] * 3]
    assert "It had 2 closed blocks" in turns[4]["content"]
    assert [turn["content"] for turn in turns[5:]] == [fix, "[exit code 0]"]


def test_real_replies_give_the_commands_that_their_own_tool_ran(corpus):
    from swe_eval.trajectory.formats.files import read_file
    from swe_eval.trajectory.queries import replies

    paths = sorted((corpus / "trajectories/mini-swe-agent/gemini-3-pro-verified").rglob("*.json"))
    said = [r for path in paths for f in read_file(path) for r in replies(f.recorded.events)]
    ran = [reply for reply in said if reply.calls and reply.calls[0].command]
    ours = ([call.command.strip() for call in calls_in(r.text, TOOLS, 1)] for r in ran)
    same = sum(our == [r.calls[0].command.strip()] for our, r in zip(ours, ran, strict=True))
    assert len(ran) > 10_000 and same / len(ran) > 0.995
