"""What a search looks through, and who is taken to have said it."""

import json

import pytest

from support.conversations import Script
from support.searched import everyone_says_it
from swe_eval.report.search.passages import read_passages
from swe_eval.trajectory.events import Fork, Request, ToolCall, ToolResult


def said(script):
    return [(each.speaker, each.text) for each in read_passages(script.events)[1:]]


def test_each_text_has_its_step_its_speaker_and_its_sub_agent():
    passages = read_passages(everyone_says_it().events)
    assert [each[:3] for each in passages if "needle" in each.text] == [
        (0, "prompt", None),
        (1, "call", None),
        (1, "output", None),
        (2, "reasoning", None),
        (2, "model", None),
        (2, "harness", None),
        (4, "call", "sub-agent 1"),
    ]
    assert (4, "prompt", "sub-agent 1", "Look.") in passages


@pytest.mark.parametrize(
    ("name", "arguments", "text"),
    [
        ("bash", {"command": 'echo "a\\b"\nls é'}, 'echo "a\\b"\nls é'),
        ("shell", {"command": ["bash", "-lc", "echo 'a'"]}, "echo 'a'"),
        ("exec_command", {"cmd": "ls", "workdir": "/x"}, "exec_command workdir=/x\nls"),
        ("Grep", {"pattern": '"a\\.b', "-A": 3}, 'Grep pattern="a\\.b -A=3'),
        ("Edit", {"file_path": "f", "new_string": "import a"}, "Edit file_path=f\nimport a"),
        ("plan", {"items": [{"step": 'a "b"'}, {"step": "c\nd"}]}, 'plan step=a "b"\nc\nd'),
        ("exec", 'await tools.exec_command({cmd: "echo \\"a\\""})', 'echo "a"'),
        ("bash", '{"command": "cut sho', 'bash\n{"command": "cut sho'),
    ],
)
def test_a_call_is_searched_as_the_model_meant_it(name, arguments, text):
    assert said(Script().says("", (name, arguments))) == [("call", text)]


def test_the_description_of_a_command_is_the_models_words():
    call = ("Bash", {"command": "pytest", "description": "Run pytest"})
    assert said(Script().says("", call)) == [("model", "Run pytest"), ("call", "pytest")]


LS = ("bash", {"command": "ls -l\nls"})
EDIT = {"command": "insert", "path": "f", "new_str": "ls", "insert_line": 2, "resume_line": 5}


@pytest.mark.parametrize(
    ("written", "call"),
    [
        ("\n```bash\nls -l\nls\n```", LS),
        (" ```sh\r\n  ls -l\r\n  ls\r\n  ```", LS),
        ("\n<command>ls -l\nls</command>", LS),
        ("\n<function=bash>\n<parameter=command>ls -l\nls</parameter>\n</function>", LS),
        ('\n```view\n{"path": "ls"}\n```', ("view", {"path": "ls"})),
        ("\n```\nedit 3:4\nls\nend_of_edit\n```", ("editor", EDIT)),
    ],
)
def test_a_call_that_is_written_in_the_reply_is_found_once(written, call):
    prose = "I try ls -l\nls and\n```python\nls\n```\nthen:"
    (_, words), (speaker, action) = said(Script().says(prose + written, call))
    assert (words.strip(), speaker) == (prose, "call") and "ls" in action


def test_a_rejected_reply_is_all_the_models_and_the_answer_is_the_harnesss():
    text = "```bash\nls\n```\n```bash\npwd\n```"
    script = Script().says(text).is_told("One action.").says("", ("nothing", {}))
    script.add(ToolResult(step=2, call_id="c", status="malformed", output="No such tool."))
    assert said(script) == [
        ("model", text),
        ("harness", "One action."),
        ("call", "nothing"),
        ("harness", "No such tool."),
    ]


def test_what_a_class_or_a_fork_sends_again_is_not_found_again():
    script = Script("Fix it.")

    def sends(*texts):
        messages = [{"role": "user", "content": text} for text in texts]
        script.add(Request(step=script.step, kept=0, messages=messages))

    sends("Be brief.", "Fix it.")
    call = ToolCall(id="c", name="bash", arguments=json.dumps({"command": "ls"}))
    script.says("```bash\nls\n```")
    script.add(ToolResult(step=1, call_id="c", status="ran", output="a.py", call=call))
    sends("Be brief.", "Fix it.", "a.py", "Go on.")
    script.add(Fork(step=1, start=script.events[0], hint="Mind zero."))
    assert said(script) == [
        ("prompt", "Be brief."),
        ("call", "ls"),
        ("output", "a.py"),
        ("harness", "Go on."),
        ("harness", "Mind zero."),
    ]
