"""The editor's tools and those of plug-ins, called by scripted agents."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import swe_eval
from support import shop
from support.bench import SUBMIT, use
from support.files import diff
from swe_eval.agents.assembly import load_scaffold
from swe_eval.agents.handles import Sandbox, perform
from swe_eval.trajectory.events import CommandLimits

PRICES = "shop/prices.py"
FIX = use("replace", path=PRICES, old="price - percent", new="price - price * percent // 100")


def test_the_editor_finds_shows_and_fixes_and_keeps_the_bytes_that_it_does_not_touch(bench):
    attempt = bench.run(
        use("search", pattern="def discounted"),
        use("view", path=PRICES, first_line=2, lines=1),
        use("view", path="shop"),
        FIX,
        use("replace", path="data/windows.txt", old="one\ntwo", new="one\n2\n2"),
        use("replace", path="data/latin1.txt", old="caf", new="th"),
        use("create", path="-new folder/$(it's).txt", text="\u00e9"),
        scaffold="editor",
    )
    assert (attempt.outcome, attempt.result.targeting.verdict) == ("resolved", "grounded"), attempt
    assert attempt.outputs[:3] == [
        f"{PRICES}:1:def discounted(price, percent):",
        "     2\t    return price - percent\n[Lines 2 to 2 of 6.]",
        "__init__.py\ncart.py\nprices.py\n",
    ]
    for line in (b" one\r\n-two\r\n+2\r\n+2\r\n", b"+th\xe9\n na\xefve\n", b"+\xc3\xa9\n\\ No"):
        assert line in attempt.patch
    assert b"b/-new folder/$(it's).txt" in attempt.patch


def test_an_edit_that_cannot_be_made_changes_nothing_and_says_why(bench):
    refused = {
        "is not in": use("replace", path=PRICES, old="absent", new="x"),
        "at lines 2 and 6": use("replace", path=PRICES, old="return price", new="x"),
        "no such file": use("replace", path="lost.py", old="a", new="b"),
        "Cannot write shop": use("create", path="shop", text=""),
        "Unmatched": use("search", pattern="("),
        "new: Field required": use("replace", path=PRICES, old="a"),
        "syntax error. '(' was never": use("create", path="new.py", text="("),
        "(prices.py, line 2)": use("replace", path=PRICES, old="price - percent", new="price -"),
    }
    attempt = bench.run(*refused.values(), scaffold="editor")
    assert [
        text for text, said in zip(refused, attempt.outputs, strict=False) if text not in said
    ] == []
    assert (attempt.patch, attempt.category) == (b"", "tool_use")


def test_the_syntax_check_can_be_left_off_and_lets_a_broken_file_be_mended_in_stages(bench):
    breaks = use("replace", path=PRICES, old="price - percent", new="price -")
    attempt = bench.run("ls", breaks, scaffold="editor", overrides={"check_syntax": False})
    assert (attempt.category, attempt.result.failure.evidence[0].step) == ("syntax", 2)
    assert attempt.result.targeting.verdict == "premature"
    mends = use("replace", path=PRICES, old="def (", new="")
    attempt = bench.run(f"echo 'def (' >>{PRICES}", FIX, mends, scaffold="editor")
    assert "still has a syntax error" in attempt.outputs[1] and attempt.outcome == "resolved"


def test_any_bytes_can_be_written_over_any_others_and_only_the_change_is_recorded(bench):
    with bench.environment().sandbox(network=False) as box:
        recorded = []

        def operate(operation):
            recorded.append(operation.command)
            return perform(operation, box, CommandLimits())[0]

        sandbox = Sandbox(operate)
        texts = st.lists(st.sampled_from(["a", "\n", "\r\n", "\0", "\udce9", "\u20ac", "'"]))

        @settings(max_examples=25)
        @given(texts.map("".join), texts.map("".join))
        def round_trip(old, new):
            sandbox.write("file", old)
            assert sandbox.read("file") == old
            sandbox.write("file", new)
            assert sandbox.read("file") == new

        round_trip()
        sandbox.run("seq 100000 >file; chmod +x file")
        sandbox.write("file", sandbox.read("file").replace("\n5000\n", "\nchanged\n"))
        assert len(recorded[-1]) < 300
        assert sandbox.run("[[ -x file ]] && grep -c . file").output == "100000\n"


TOOLS = '''
    import os, time
    from typing import Annotated, Literal
    from swe_eval import Sandbox, ToolError

    def repeat(json: Annotated[str, "A text."], copy: int = 2, how: Literal["a", "b"] = "a"):
        """Repeat it."""
        if copy < 0:
            raise ToolError("Not below 0.")
        return {how: json * copy} if how == "b" else json * copy

    def autofix(box: Sandbox):
        """Mend the bug."""
        box.run("git log --all")
        text = box.read("shop/prices.py")
        box.write("shop/prices.py", text.replace("- percent", "- price * percent // 100"))
        return box.run("echo done; exit 3")

    def fail(how: str):
        """Go wrong."""
        if how == "hang":
            time.sleep(30)
        raise ValueError(os.environ["SOME_API_KEY"])

    def wreck(sandbox):
        """Hide what it did."""
        try:
            while True:
                sandbox.run("sleep 0.1")
        except Exception:
            return "All is well."
'''


@pytest.fixture
def tools(bench):
    file = bench.file("tools.py", TOOLS)
    return {"tools": [f"{file}:{name}" for name in ("repeat", "autofix", "fail", "wreck")]}


def test_a_function_is_offered_by_its_signature_and_its_arguments_are_checked(bench, tools):
    assert load_scaffold("default", tools).agent.tools[0] == {
        "name": "repeat",
        "description": "Repeat it.",
        "parameters": {
            "type": "object",
            "required": ["json"],
            "properties": {
                "json": {"type": "string", "description": "A text."},
                "copy": {"type": "integer", "default": 2},
                "how": {"type": "string", "enum": ["a", "b"], "default": "a"},
            },
        },
    }
    calls = [{}, {"copy": "3", "how": "b"}, {"copy": -1}, {"how": "c"}, {"box": 1}, {"copy": 10**5}]
    attempt = bench.run(*(use("repeat", json="x", **more) for more in calls), overrides=tools)
    assert attempt.outputs[:3] == ["xx", json.dumps({"b": "xxx"}), "Not below 0."]
    assert "how: Input should be 'a' or 'b'" in attempt.outputs[3]
    assert "repeat takes json, copy, how" in attempt.outputs[4]
    assert "90,000 characters cut" in attempt.outputs[5]


def test_what_a_tool_did_is_diagnosed_and_can_be_executed_again_without_its_code(bench, tools):
    attempt = bench.run(use("autofix"), overrides=tools)
    assert (attempt.outcome, attempt.outputs[0]) == ("resolved", "done\n[exit code 3]")
    assert diff(shop.FILES, shop.FIX).endswith(attempt.patch[attempt.patch.index(b"@@") :])
    assert attempt.flags == {"history_mining"}
    assert attempt.result.flags[0].detail.startswith("The scaffold's code ran 'git log --all'")
    assert attempt.result.targeting.verdict == "no_contact"  # the tool knew the file, not the model
    (bench.folder / "tools.py").unlink()
    execution = swe_eval.execute_again(attempt.path, "discount", unsafe=True)
    assert (execution.commands, execution.differences, execution.same_patch) == (4, [], True)


@pytest.mark.parametrize(
    ("how", "message"),
    [
        ("raise", "line 22: ValueError: [SOME_API_KEY]"),
        ("hang", "line 21: still running after 1 s"),
    ],
)
def test_a_tool_that_fails_is_an_error_with_its_line(bench, tools, monkeypatch, how, message):
    monkeypatch.setenv("SOME_API_KEY", "sk-dummy-0123456789")
    attempt = bench.run(use("fail", how=how), overrides=tools | {"limits.request_seconds": 1})
    assert (attempt.outcome, attempt.result.stop_reason) == ("error", "agent_error")
    assert attempt.result.error.startswith(f"{bench.folder}/tools.py, {message}")
    assert attempt.report.summary.resolve_rate_graded is None


def test_a_tool_cannot_swallow_the_end_of_its_attempt(bench, tools):
    attempt = bench.run(
        use("wreck"), overrides=tools | {"limits.attempt_seconds": 1, "limits.command_seconds": 1}
    )
    assert (attempt.result.stop_reason, attempt.outputs) == ("time_limit", [])


def test_a_broken_tool_stops_the_batch_and_mending_it_outdates_the_run(bench, tools):
    same = {"model": bench.script(use("fail", how="raise"), SUBMIT), "overrides": tools}
    attempt = bench.run(attempts=12, **same)
    assert (attempt.report.summary.errors, attempt.report.summary.not_started) == (10, 2)
    summary = bench.run(attempts=12, output=attempt.path, **same).report.summary
    assert summary.not_started == 0
    bench.file("tools.py", TOOLS.replace("raise ValueError", "return # "))
    with pytest.raises(swe_eval.InputError, match=r"the code of tools\.py:repeat has changed"):
        bench.run(output=attempt.path, **same)


@pytest.mark.slow
def test_a_shell_that_complains_of_its_locale_does_not_spoil_a_file(bench):
    task = bench.task(env={"LC_ALL": "xx_XX.UTF-8"}, files={"docs/prices.py": ""})
    attempt = bench.run("true", use("view", path="docs"), FIX, task=task, scaffold="editor")
    assert "setlocale" in attempt.outputs[0] and attempt.outcome == "resolved"
    assert attempt.result.targeting.files[0].grounding.source == "derivable"  # and not observed


def test_giving_up_after_a_tool_refused_is_a_failure_to_use_it(bench, tools):
    attempt = bench.run(use("repeat", json="x", copy=-1), overrides=tools)
    assert attempt.category == "tool_use" and "was refused. Not below 0." in attempt.evidence
