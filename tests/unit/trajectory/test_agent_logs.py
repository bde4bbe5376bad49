"""Reading the output and the session logs of Claude Code, Codex and opencode."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.agent_logs import (
    SESSION,
    answered,
    call,
    claude_output,
    claude_session,
    message,
    outline,
    output,
    read_events,
    rollout,
    said,
    told,
    write_log,
)
from swe_eval.errors import InputError
from swe_eval.models.replay import Recordings
from swe_eval.trajectory.calls import interpret_calls
from swe_eval.trajectory.formats.agent_logs import NamedPaths
from swe_eval.trajectory.formats.detect import candidate_files, read_file
from swe_eval.trajectory.log import calls_with_results, replies, stop_of, total_cost, total_usage

LS = ("a", "Bash", {"command": "ls"})
DELEGATES = ("t", "Agent", {"prompt": "Find it."})
WORK = [said("1", LS), answered("a", "x.py"), said("2", "Done.", stop_reason="end_turn")]


@pytest.fixture
def read(tmp_path):
    return lambda events: read_events(write_log(tmp_path / "log.jsonl", events))


def reason(events):
    stop = stop_of(events)
    return stop and stop.reason


def test_claudes_message_is_one_step_whose_tokens_count_once_and_whose_results_are_in_order(read):
    events = read(
        claude_output(
            said("1", "Look.", (10, 1)),
            said("1", LS, (10, 5)),
            said("1", ("b", "Bash", {"command": "false"}), (10, 7)),
            answered("b", "Exit code 3", is_error=True),
            said("1", ("c", "Bash", {"command": "pwd"}), (10, 9)),
            answered("c", "/app"),
            answered("a", "x.py"),
            cwd="/app",
        )
    )
    pairs = [(c.parsed_arguments(), r.output, r.exit_code) for c, r in calls_with_results(events)]
    assert pairs == [
        ({"command": "ls"}, "x.py", None),
        ({"command": "false"}, "Exit code 3", 3),
        ({"command": "pwd"}, "/app", None),
    ]
    assert (len(replies(events)), total_usage(events).input, total_usage(events).output) == (
        1,
        10,
        9,
    )
    assert (events[0].root, events[0].origin.version, events[0].origin.model) == (
        "/app",
        "2.1",
        "m",
    )


def test_a_server_that_repeats_a_message_id_still_gives_a_step_for_each_reply(read):
    events = read(claude_output(said("1", LS), answered("a", ""), said("1", "Done.", (30, 1))))
    assert len(replies(events)) == 2


def test_claudes_totals_are_those_of_all_its_models(read):
    by_model = {
        "claude-big": {"inputTokens": 50, "cacheReadInputTokens": 7},
        "claude-small": {"inputTokens": 5},
    }
    events = read(claude_output(*WORK, total_cost_usd=0.25, modelUsage=by_model))
    assert (total_cost(events), total_usage(events).prompt) == (0.25, 62)


@pytest.mark.parametrize(
    ("result", "expected"),
    [
        ({"is_error": False}, "submitted"),
        ({"subtype": "error_max_turns"}, "step_limit"),
        ({"subtype": "error_max_budget_usd"}, "cost_limit"),
        ({"subtype": "error_during_execution"}, "agent_crashed"),
        ({"is_error": True, "result": "Prompt is too long"}, "context_overflow"),
        ({"is_error": True, "result": "API Error: 401"}, "provider_rejected"),
        ({"is_error": True, "result": "API Error: 529"}, "model_error"),
        ({}, None),
    ],
)
def test_claudes_result_gives_the_stop_reason(read, result, expected):
    assert reason(read(claude_output(*WORK, **result))) == expected


def test_a_result_that_more_work_follows_is_neither_the_ending_nor_the_cost(read):
    events = read(
        [*claude_output(*WORK, total_cost_usd=1), said("3", LS) | {"session_id": SESSION}]
    )
    assert (reason(events), total_cost(events)) == (None, None)


def test_a_sub_agent_in_the_output_has_its_own_conversation_and_its_report_comes_after(read):
    within = {"parent_tool_use_id": "t"}
    events = read(
        claude_output(
            said("1", DELEGATES),
            told("Find it.", **within),
            said("2", LS, **within),
            answered("a", "x.py", **within),
            answered("t", "In x.py."),
        )
    )
    assert outline(events) == [
        *("reply 1", "sub_agent 1 t", "reply 2 t", "tool_result 2 t", "tool_result 1")
    ]
    assert events[2].prompt == "Find it."
    assert [each.effect.kind for each in interpret_calls(events)] == ["run", "delegate"]


@pytest.mark.parametrize("folder", [f"{SESSION}/subagents", "."])
def test_a_session_is_one_attempt_with_its_sub_agents_and_its_compaction(tmp_path, folder):
    boundary = {"type": "system", "subtype": "compact_boundary"}
    shown = {"type": "attachment", "attachment": {"type": "x"}, "rendered": [{"content": "Note"}]}
    private = {"type": "attachment", "attachment": {"type": "hook_success", "stdout": "secret"}}
    main = claude_session(
        (0, told("Fix it.")),
        (1, said("1", DELEGATES)),
        (5, answered("t", "In x.py.", toolUseResult={"file": "secret"})),
        *enumerate([private, boundary, shown, told("So far."), WORK[2]], 6),
    )
    sub = claude_session((2, told("Find it.")), (3, WORK[0]), (4, WORK[1]), agent="s")
    session = write_log(tmp_path / f"{SESSION}.jsonl", main)
    own = write_log(tmp_path / folder / "agent-s.jsonl", sub)

    assert list(candidate_files(tmp_path)) == [session]
    events = read_events(session)
    assert outline(events)[1:] == [
        *("sub_agent 1 s", "reply 2 s", "tool_result 2 s", "tool_result 1"),
        *("compaction 2", "notice 2", "reply 3", "stop 3"),
    ]
    assert (events[0].task_prompt, events[0].root, reason(events)) == (
        "Fix it.",
        "/app",
        "submitted",
    )
    assert (events[6].summary, events[6].through) == ("So far.", 1)
    assert "secret" not in str(events) and total_cost(events) is None
    [refusal] = read_file(own)
    assert "is the log of a sub-agent" in str(refusal)


def test_output_is_completed_by_the_sessions_log_that_was_saved_with_it(tmp_path):
    rows = enumerate([told("Fix it."), *WORK])
    write_log(tmp_path / f"home/projects/-app/{SESSION}.jsonl", claude_session(*rows))
    printed = claude_output(*WORK, subtype="error_max_turns", total_cost_usd=2)
    events = read_events(write_log(tmp_path / "out.jsonl", printed))
    assert list(candidate_files(tmp_path)) == [tmp_path / "out.jsonl"]
    assert (events[0].task_prompt, reason(events), total_cost(events)) == (
        "Fix it.",
        "step_limit",
        2,
    )


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_log_is_read_with_warnings_between_its_lines_and_half_an_emoji(tmp_path, encoding):
    events = claude_output(said("1", LS), answered("a", "\ud83d \\ud83d 😀"), is_error=False)
    first, *others = map(json.dumps, events)
    path = tmp_path / "claude-code.txt"
    path.write_text("\r\n".join(["Warning", "{", "}", first, "Another", *others]), encoding)
    assert read_events(path)[2].output == "\ufffd \\ud83d 😀"


def test_a_damaged_line_and_a_second_session_are_refused(tmp_path):
    lines = list(map(json.dumps, claude_output(*WORK)))
    (path := tmp_path / "a.jsonl").write_text("\n".join([lines[0], lines[1][:30], *lines[2:]]))
    assert "a.jsonl, line 2: not UTF-8 JSON" in str(next(read_file(path)))
    path.write_text("\n".join([*lines, lines[0].replace(SESSION, "other")]))
    assert "holds 2 sessions" in str(next(read_file(path)))


def test_replay_runs_each_of_claudes_commands_where_its_shell_was(tmp_path):
    commands = [
        ("cd a && false", True),
        ("cd b && (cd c)", False),
        ("cd /tmp", False),
        ("ls", False),
    ]
    rows = [
        row
        for n, (command, fails) in enumerate(commands)
        for row in (said(str(n), ("a", "Bash", {"command": command})), answered("a", "", fails))
    ]
    write_log(tmp_path / "task/trace.jsonl", claude_output(*rows, cwd="/app", is_error=False))
    recording = Recordings(tmp_path, ["task"], {}).find("task", 1)
    assert recording.root == "/app"
    assert [reply.calls[0].command for reply in recording.replies] == [
        *("cd a && false", "cd b && (cd c)", "cd /app/b || exit\ncd /tmp", "ls")
    ]


def item(phase, number, kind, **fields):
    return {"type": f"item.{phase}", "item": {"id": str(number), "type": kind, **fields}}


CODEX_OUTPUT = [
    {"type": "thread.started", "thread_id": SESSION},
    {"type": "turn.started"},
    item("completed", 0, "reasoning", text="Look."),
    item("started", 1, "command_execution", command="/bin/bash -lc 'cat src/x.py'"),
    item("completed", 1, "command_execution", aggregated_output="x = 1", exit_code=0),
    {"type": "error", "message": "Reconnecting"},
    item("completed", 2, "file_change", changes=[{"path": "/app/src/x.py", "kind": "update"}]),
    item("completed", 3, "agent_message", text="Done."),
    {
        "type": "turn.completed",
        "usage": {"input_tokens": 90, "cached_input_tokens": 60, "output_tokens": 5},
    },
]


def test_codexs_output_gives_steps_tokens_and_the_root_and_no_cost(read):
    events = read(CODEX_OUTPUT)
    assert [(each.result.step, each.effect.text) for each in interpret_calls(events)] == [
        (1, "cat src/x.py"),
        (2, "*** Update File: /app/src/x.py"),
    ]
    usage = total_usage(events)
    assert (usage.input, usage.cache_read, usage.output, total_cost(events)) == (30, 60, 5, None)
    assert (events[0].root, reason(events), len(replies(events))) == ("/app", "submitted", 3)


def test_codexs_failed_turn_gives_its_reason(read):
    failed = {
        "type": "turn.failed",
        "error": {"message": "It ran out of room in the context window."},
    }
    assert reason(read([*CODEX_OUTPUT[:-1], failed])) == "context_overflow"


def counted(at, total, last):
    info = {
        "total_token_usage": {"input_tokens": total},
        "last_token_usage": {"input_tokens": last},
    }
    return at, "event_msg", {"type": "token_count", "info": info}


PARENT = [
    (0, "event_msg", {"type": "task_started"}),
    (0, "turn_context", {"model": "m"}),
    message(0, "user", "Fix it."),
    call(1, "a", "spawn_agent", {"message": "Find it."}),
    counted(1, 10, 10),
    counted(1, 10, 10),
    output(3, "a", "{}"),
    message(6, "assistant", "So far."),
    counted(6, 30, 20),
    (6, "compacted", {"message": "A summary follows. So far."}),
    message(7, "assistant", "Done."),
    counted(7, 70, 40),
    (8, "event_msg", {"type": "task_complete"}),
]


@pytest.mark.parametrize("marked", [{"subagent_history_start_ordinal": 6}, {}])
def test_a_rollout_takes_in_its_sub_agents_without_the_history_that_they_copied(tmp_path, marked):
    own = [message(2, "user", "Find it."), call(4, "b", "exec_command", {"cmd": "ls"})]
    own += [counted(4, 110, 100), output(5, "b", "x.py")]
    copied = [(2, *row[1:]) for row in PARENT[:5]]
    header = {"parent_thread_id": "p", "forked_from_id": "p", **marked}
    child = rollout("c", *copied, *own, start=2, **header)
    parent = write_log(tmp_path / "2026/01/31/rollout-p.jsonl", rollout("p", *PARENT))
    write_log(tmp_path / "2026/02/01/rollout-c.jsonl", child)

    assert list(candidate_files(tmp_path)) == [parent]
    events = read_events(parent)
    assert outline(events) == [
        *("reply 1", "sub_agent 1 c", "tool_result 1", "reply 2 c", "tool_result 2 c"),
        *("compaction 2", "reply 3", "stop 3"),
    ]
    assert (events[2].prompt, events[2].inherits_history) == ("Find it.", True)
    assert (events[6].reply.usage.input, total_usage(events).input) == (20, 170)
    assert (events[0].origin.model, events[0].root, total_cost(events)) == ("m", "/app", None)
    assert all(each.effect for each in interpret_calls(events))


def test_codexs_output_and_its_rollout_are_one_attempt(tmp_path):
    day = tmp_path / "home/sessions/2026/01/31"
    write_log(day / f"rollout-1-{SESSION}.jsonl", rollout(SESSION, *PARENT))
    printed = write_log(tmp_path / "out.jsonl", CODEX_OUTPUT)
    assert list(candidate_files(tmp_path)) == [printed]
    assert read_events(printed)[0].task_prompt == "Fix it."


@pytest.mark.parametrize("home", ["home", "agent", ".codex"])
def test_a_log_is_left_to_its_output_only_if_that_is_imported_too(tmp_path, home):
    sessions = tmp_path / home / "sessions"
    log = write_log(sessions / f"2026/01/31/rollout-1-{SESSION}.jsonl", rollout(SESSION, *PARENT))
    printed = write_log(tmp_path / "out.jsonl", CODEX_OUTPUT)
    write_log(sessions.with_name("codex.txt"), CODEX_OUTPUT)  # as in a trial of Harbor's
    assert list(candidate_files(sessions)) == [log]
    assert list(candidate_files(sessions, NamedPaths([printed, sessions]))) == []


def test_a_sub_agents_log_is_refused_aloud_if_its_parents_is_not_imported(tmp_path):
    write_log(tmp_path / "2026/01/31/rollout-p.jsonl", rollout("p", *PARENT))
    write_log(tmp_path / "2026/02/01/rollout-c.jsonl", rollout("c", parent_thread_id="p"))
    [child] = candidate_files(tmp_path / "2026/02")
    [refusal] = read_file(child)
    assert "sub-agent" in str(refusal)


def test_without_its_sub_agents_rollout_the_call_is_not_understood(read):
    [spawning] = interpret_calls(read(rollout("p", *PARENT)))
    assert spawning.effect is None


def test_a_rollout_whose_turn_failed_or_was_interrupted_did_not_submit(read):
    failed = (8, "event_msg", {"type": "task_complete", "error": {"message": "status 500"}})
    assert reason(read(rollout("p", *PARENT[:7], failed))) == "model_error"
    assert (
        reason(read(rollout("p", *PARENT[:-1], (8, "event_msg", {"type": "turn_aborted"})))) is None
    )


def part(kind, message_id, **fields):
    return {"type": kind, "sessionID": "s", "part": {"messageID": message_id, **fields}}


def step(message_id, *parts, reason="stop", cost=0.5):
    tokens = {"total": 18, "input": 10, "output": 2, "reasoning": 1, "cache": {"read": 5}}
    return [
        part("step_start", message_id),
        *(part(kind, message_id, **fields) for kind, fields in parts),
        part("step_finish", message_id, reason=reason, tokens=tokens, cost=cost),
    ]


READ = {"status": "completed", "input": {"filePath": "/app/src/x.py"}, "title": "src/x.py"}
REFUSED = {"status": "error", "input": {"filePath": "y", "content": ""}, "error": "No."}
OPENCODE = [
    *step(
        "1",
        ("tool_use", {"tool": "read", "state": READ}),
        ("tool_use", {"tool": "write", "state": REFUSED}),
        reason="tool-calls",
    ),
    {"type": "error", "sessionID": "s", "error": {"name": "ContextOverflowError"}},
    *step("2", ("text", {"text": "So far."})),
    part("text", "3", text="Go on."),
    *step("4", ("text", {"text": "Done."})),
]


def test_opencodes_summary_is_paid_for_and_is_no_step(read):
    events = read(OPENCODE)
    assert outline(events)[3:] == ["compaction 1", "notice 1", "reply 2", "stop 2"]
    assert [each.result.exit_code for each in interpret_calls(events)] == [None, 1]
    assert (total_cost(events), total_usage(events).prompt, total_usage(events).output) == (
        1.5,
        45,
        9,
    )
    assert (events[0].root, reason(events)) == ("/app", "submitted")


def test_opencodes_last_error_is_its_ending_and_a_price_of_zero_is_unknown(read):
    assert reason(read(OPENCODE[:5])) == "context_overflow"
    assert total_cost(read(step("1", ("text", {"text": "Done."}), cost=0))) is None


LOGS = [
    claude_output(*WORK, is_error=False),
    claude_session(*enumerate([told("Fix it."), *WORK])),
    CODEX_OUTPUT,
    rollout("p", *PARENT),
    OPENCODE[:4] + OPENCODE[-3:],
]


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.sampled_from(LOGS), st.floats(0.3, 0.99))
def test_a_log_that_is_cut_anywhere_has_broken_off(tmp_path_factory, log, share):
    path = write_log(tmp_path_factory.mktemp("cut") / "log.jsonl", log)
    assert reason(read_events(path)) == "submitted"
    whole = path.read_bytes()
    path.write_bytes(whole[: int(len(whole) * share)])
    assert reason(read_events(path)) is None


def replaced(value, choose, other):
    """Put `other` in the place of one value somewhere inside `value`."""
    keys = list(value) if isinstance(value, dict) else range(len(value))
    copy, key = value.copy(), choose(st.sampled_from(keys))
    goes_deeper = value[key] and isinstance(value[key], dict | list) and choose(st.integers(0, 5))
    copy[key] = replaced(value[key], choose, other) if goes_deeper else other
    return copy


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    st.sampled_from(LOGS), st.sampled_from([None, 7, "", [], [None], {}, {"type": []}]), st.data()
)
def test_a_wrong_value_gives_an_error_or_steps_in_order(tmp_path_factory, log, other, data):
    path = write_log(tmp_path_factory.mktemp("odd") / "log.jsonl", replaced(log, data.draw, other))
    for found in read_file(path):
        if isinstance(found, InputError):
            assert str(found).startswith(str(path))
        else:
            events = found.recorded.events
            assert [reply.step for reply in replies(events)] == [
                *range(1, len(replies(events)) + 1)
            ]
            assert len(interpret_calls(events)) == sum(len(r.calls) for r in replies(events))
