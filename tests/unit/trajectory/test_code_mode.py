"""Codex's code mode: what can be known of a script from its source, and what cannot."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from swe_eval.trajectory.as_shell import as_commands
from swe_eval.trajectory.calls import interpret_calls
from swe_eval.trajectory.events import Reply, Start, ToolCall, ToolResult
from swe_eval.trajectory.script_calls import find_calls

COMPLETED = "Script completed\nWall time 0.1 seconds\nOutput:\n"
FAILED = "Script failed\nWall time 0.1 seconds\nOutput:\nScript error:\n"
PATCH = "*** Begin Patch\n*** Add File: a\n+b\n*** End Patch"
RUN = "await tools.exec_command"
MIXED = f"{RUN}({{cmd: 'a'}}); await tools.apply_patch(`{PATCH}`); {RUN}({{cmd: 'b'}})"


def events_of(*calls):
    prompts = {"system_prompt": "", "task_prompt": "", "tools": []}
    events = [Start(task_id="t", attempt=1, action_format="program", **prompts)]
    for step, (name, arguments, output) in enumerate(calls, 1):
        events.append(Reply(step=step, calls=[ToolCall(id="c", name=name, arguments=arguments)]))
        events.append(ToolResult(step=step, call_id="c", status="ran", output=output))
    return events


def kinds(source, output=COMPLETED, *later):
    calls = interpret_calls(events_of(("exec", source, output), *later))
    return [(each.effect and each.effect.kind, each.result.exit_code) for each in calls]


@pytest.mark.parametrize(
    ("source", "commands"),
    [
        ("// @exec: {}\nconst r = RUN({cmd: 'a', yield_time_ms: 1e3}); text(r.output)", ["a"]),
        (
            "const f = 'x.py', n = 2; RUN({cmd: `head -${n + 1} ${f}` + ' | wc'})",
            ["head -3 x.py | wc"],
        ),
        ("const cmd = ['a', 'b'].join('\\n'); RUN({...{cmd}, 'tty': true})", ["a\nb"]),
        (
            "RUN({cmd: String.raw`grep '\\d'`}); RUN({cmd: '\\x41\\u{42}\\''})",
            ["grep '\\d'", "AB'"],
        ),
        (
            "for (const [cmd] of [['a'], ['b']]) { const r = RUN({cmd}); if (r) text(r) }",
            ["a", "b"],
        ),
        ("await Promise.all(['a', 'b'].map(cmd => tools.exec_command({cmd})))", ["a", "b"]),
        ("await go('a'); async function go(cmd) { return RUN({cmd}) }", ["a"]),
        (
            "let c = 'a'; c += 'b'; { const c = 'z' } try { RUN({cmd: c}) } catch { text(c) }",
            ["ab"],
        ),
        ("text('tools.exec_command({cmd: 1})') // tools.x()", []),
    ],
)
def test_commands_are_followed_through_constants_loops_and_functions(source, commands):
    calls, is_complete = find_calls(source.replace("RUN", RUN))
    assert [call.argument["cmd"] for call in calls] == commands
    assert is_complete and all(call.is_certain for call in calls)


@pytest.mark.parametrize(
    "source",
    [
        "const r = load('r'); RUN({cmd: `cat ${r.output}`})",
        "RUN({cmd: 'a', workdir: load('d')})",
        "RUN({cmd: 'a', ...load('more')})",
        "RUN({cmd: 'a', [load('key')]: 'b'})",
        "if (load('x')) RUN({cmd: 'a'})",
        "load('x') && RUN({cmd: 'a'})",
        "if (load('x')) exit(); RUN({cmd: 'a'})",
        "while (load('x')) RUN({cmd: 'a'})",
        "for (const cmd of ['a', 'b']) { if (load('x')) break; RUN({cmd}) }",
        "let cmd = 'a'; if (load('x')) cmd = 'b'; RUN({cmd})",
        "var cmd = 'a'; if (load('x')) { var cmd = 'b' } RUN({cmd})",
        "let cmd = 'a'; load('x').forEach(() => { cmd = 'b' }); RUN({cmd})",
        "const a = {cmd: 'a'}, b = a; b.cmd = 'b'; RUN(a)",
        "const a = {cmd: 'a'}; Object.assign(a, load('x')); RUN(a)",
        "const all = ['a', 'b']; all.pop(); for (const cmd of all) RUN({cmd})",
        "const {exec_command: go} = tools; await go({cmd: 'a'})",
        "await tools[load('name')]({cmd: 'a'})",
        "await globalThis.tools.exec_command({cmd: 'a'})",
        "eval(load('code'))",
        "tools.exec_command({cmd: 'a'})",
        "await tools.mcp__files__write({})",
        "const f = () => f(); f(); RUN({cmd: 'a'})",
        "let s = 'ab';" + "s += s;" * 60 + "RUN({cmd: s})",
        "RUN({cmd: 'a'",
    ],
)
def test_what_cannot_be_known_from_the_source_is_not_understood(source):
    assert kinds(source.replace("RUN", RUN)) == [(None, None)]


def test_the_known_calls_of_a_script_count_beside_an_unknown_one():
    assert kinds(f"{RUN}({{cmd: 'a'}}); {RUN}(load('x'))") == [("run", None), (None, None)]


def test_waiting_for_a_command_in_a_loop_hides_nothing():
    polling = "while (r.session_id) r = await tools.write_stdin({session_id: r.session_id})"
    assert kinds(f"let r = {RUN}({{cmd: 'a'}}); {polling}") == [("run", None), ("wait", None)]


def test_a_script_that_failed_did_only_what_came_before_the_failure():
    assert kinds(MIXED) == [("run", None), ("patch", None), ("run", None)]
    assert kinds(MIXED, f"{FAILED}apply_patch verification failed") == [("run", None), ("patch", 1)]
    assert kinds("const = ;", f"{FAILED}SyntaxError: Unexpected token") == [("nothing", 1)]
    assert kinds(MIXED, f"{FAILED}TypeError: no\n    at main.mjs:1:1") == [(None, 1)]
    assert as_commands(events_of(("exec", MIXED, f"{FAILED}TypeError"))) == ([], {"exec"})


def test_a_script_that_outlasts_its_call_is_judged_by_how_it_ended():
    running, wait = "Script running with cell ID 6\n", ("wait", '{"cell_id": "6"}')
    assert len(kinds(MIXED, running, (*wait, COMPLETED))) == 4
    assert kinds(MIXED, running, (*wait, "Script terminated"))[0] == (None, 1)


def test_each_command_keeps_its_folder_and_the_output_is_shown_once():
    source = f"{RUN}({{cmd: 'a', workdir: 'x'}}); {MIXED}"
    calls = interpret_calls(events_of(("exec", source, COMPLETED)))
    assert calls[0].effect.text == "(\ncd x || exit\na\n)\n(\na\n)"
    assert [each.result.output for each in calls] == ["", "", COMPLETED]


def test_a_printed_result_gives_its_exit_code():
    printed = COMPLETED + '{"chunk_id":"1","exit_code":3,"output":""}'
    assert kinds(f"text({RUN}({{cmd: 'a'}}))", printed) == [("run", 3)]


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.text(), st.booleans())
def test_any_text_comes_back_from_a_literal(text, is_ascii):
    literal = json.dumps(text, ensure_ascii=is_ascii)
    calls, _ = find_calls(f"{RUN}({{cmd: {literal}}})")
    assert [call.argument for call in calls] == [{"cmd": text}]


PIECES = (
    "x = [ ] ( ) { } , ; . ... => `${x}` 'a' 1 if for of const let return await delete new x.map"
)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(PIECES.split()), max_size=8))
def test_a_call_after_any_code_is_found_or_the_script_is_not_understood(pieces):
    calls, is_complete = find_calls(f"{' '.join(pieces)};\n{RUN}({{cmd: 'a'}})")
    assert not is_complete or [call.argument for call in calls] == [{"cmd": "a"}]
