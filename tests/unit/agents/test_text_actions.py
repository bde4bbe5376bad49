"""Tool calls written as fenced blocks."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from swe_eval.agents.assembly import load_scaffold
from swe_eval.agents.text_actions import as_block, calls_in
from swe_eval.trajectory.events import ToolCall

TOOLS = load_scaffold("editor", {}).agent.tools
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
