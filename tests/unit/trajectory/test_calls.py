"""Other agents' calls: those that are understood, and what is withheld for those that are not."""

import json
import subprocess
from dataclasses import replace

import pytest

import swe_eval
from support import shop
from support.cases import case
from support.files import diff, write_tree
from support.in_process import invoke
from support.official import classic_row, write_rows
from support.other_tools import NEW, OLD, TASK
from swe_eval.analysis.diagnosis import diagnose
from swe_eval.grading.grade import Grade
from swe_eval.patch.diff import changes_in
from swe_eval.trajectory.as_shell import as_commands
from swe_eval.trajectory.calls import interpret_calls
from swe_eval.trajectory.events import Reply, Request, Start, Stop, ToolCall, ToolResult
from swe_eval.trajectory.formats.atif import read_atif
from swe_eval.trajectory.formats.chat import read_chat

FILE = "/testbed/shop/prices.py"
GOLD = diff(shop.FILES, shop.FIX)
WRONG = diff(shop.FILES, {"shop/prices.py": shop.BUGGY.replace("- percent", "* percent")})
PATCH = f"*** Begin Patch\n*** Update File: shop/prices.py\n@@\n-{OLD}\n+{NEW}\n*** End Patch\n"
FOUND = ("bash", {"command": "grep -rl discounted ."}, "shop/prices.py")
EDITED = ("edit", {"filePath": FILE, "oldString": OLD, "newString": NEW}, "Done.")
CODE_MODE = ("exec", {"input": "await tools.exec_command({cmd: load('next')})"}, "2 passed")


def atif(*steps, **agent):
    """A step is (tool, arguments, output), or a step of ATIF."""
    written = [{"source": "user", "message": shop.STATEMENT}]
    for step in steps:
        if isinstance(step, dict):
            written.append(step)
            continue
        tool, arguments, output = step
        calls = [{"tool_call_id": "c", "function_name": tool, "arguments": arguments}]
        results = {"results": [{"source_call_id": "c", "content": output}]}
        written.append(
            {"source": "agent", "message": "", "tool_calls": calls, "observation": results}
        )
    return {"agent": {"name": "scripted", "version": "1", **agent}, "steps": written}


def diagnosis_of(events, patch=None):
    """Of an unresolved attempt. With no `patch`, none is on record."""
    grade = Grade(ending="finished", benchmark_resolved=False, changes=changes_in(patch or b""))
    known = case(grade=grade, gold_patch=GOLD, is_imported=True, has_patch=patch is not None)
    return diagnose(replace(known, events=events, patch=patch or b""))


@pytest.fixture
def events_of(tmp_path):
    return lambda *steps, **agent: read_atif(atif(*steps, **agent), "a", tmp_path / "a").events


@pytest.fixture
def diagnosed(events_of):
    return lambda *steps, patch=None, **agent: diagnosis_of(events_of(*steps, **agent), patch)


def tags(diagnosis):
    return [tag.kind for tag in diagnosis.failure.tags]


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("apply_patch", {"input": PATCH}),
        ("apply_patch", {"patchText": PATCH}),
        ("patch", {"mode": "replace", "path": FILE, "old_string": OLD, "new_string": NEW}),
        ("edit", {"path": FILE, "edits": [{"oldText": OLD, "newText": NEW}]}),
        ("execute_code", {"code": f"open('{FILE}', 'w').write('x')"}),
        ("exec_command", {"cmd": f"apply_patch <<'EOF'\n{PATCH}EOF"}),
        ("exec_command", {"cmd": "sed -i s/-/*/ prices.py", "workdir": "/testbed/shop"}),
        ("shell", {"command": ["apply_patch", PATCH]}),
        ("shell", {"command": ["sed", "-i", "s/-/*/", "prices.py"], "workdir": "/testbed/shop"}),
        ("shell", {"command": ["bash", "-lc", f"apply_patch <<'EOF'\n{PATCH}{'#' * 2000}\nEOF"]}),
        ("local_shell", {"command": ["/bin/zsh", "-lc", "sed -i s/-/*/ shop/prices.py"]}),
        ("edit", {"filePath": FILE, "oldString": OLD, "newString": NEW, "replaceAll": True}),
        ("write", {"filePath": FILE, "content": shop.BUGGY}),
        ("Edit", {"file_path": FILE, "old_string": OLD, "new_string": NEW}),
        ("MultiEdit", {"file_path": FILE, "edits": [{"old_string": OLD, "new_string": NEW}]}),
        ("write_file", {"path": FILE, "content": shop.BUGGY}),
        ("file_change", {"changes": [{"path": FILE, "kind": "update"}]}),
        ("exec", {"input": f"await tools.apply_patch({json.dumps(PATCH)})"}),
        ("edit", {"file_path": FILE, "content": [{"old_str": OLD, "new_str": NEW}]}),
    ],
)
def test_an_edit_is_seen_whichever_tool_made_it(diagnosed, tool, arguments):
    found = diagnosed(FOUND, (tool, arguments, "Done."))
    assert (found.failure.category, found.failure.evidence[0].step) == ("single_file_semantic", 2)
    assert (found.targeting.verdict, found.unknown_calls) == ("grounded", {})


@pytest.mark.parametrize(
    "steps",
    [
        [("exec_command", {"cmd": "python -m pytest -q"}, "")],
        [("shell_command", {"command": "bash -lc 'pytest tests'"}, "")],
        [
            ("exec_command", {"cmd": "bash -i"}, "Process running with session ID 7\nOutput:\n"),
            ("write_stdin", {"session_id": 7, "chars": "pytest\n"}, ""),
        ],
    ],
)
def test_a_test_run_is_seen_whichever_tool_started_it(diagnosed, steps):
    assert tags(diagnosed(FOUND, EDITED)) == ["no_test_run"]
    found = diagnosed(FOUND, EDITED, *steps)
    assert (tags(found), found.unknown_calls) == ([], {})


@pytest.mark.parametrize(
    ("tool", "arguments", "verdict"),
    [
        ("read", {"filePath": FILE, "offset": 1}, "premature"),
        ("read_file", {"file_path": FILE}, "premature"),
        ("Grep", {"pattern": "def", "path": FILE}, "premature"),
        ("search_file", {"arguments": "def shop/prices.py"}, "premature"),
        ("editor", {"command": "view", "path": FILE, "view_range": ""}, "premature"),
        ("Grep", {"pattern": "shop/prices.py", "glob": "shop/prices.py"}, "no_contact"),
        ("glob", {"pattern": "shop/prices.py"}, "no_contact"),
        ("TodoWrite", {"todos": []}, "no_contact"),
        ("update_plan", {"plan": []}, "no_contact"),
    ],
)
def test_to_open_a_file_names_it_and_to_search_for_it_does_not(diagnosed, tool, arguments, verdict):
    assert diagnosed((tool, arguments, "")).targeting.verdict == verdict


@pytest.mark.parametrize(
    "listing",
    [
        ("list", {"path": "/testbed"}, "/testbed/\n  shop/\n    cart.py\n    prices.py"),
        ("read", {"filePath": "/testbed/shop"}, "<type>directory</type>\ncart.py\nprices.py"),
        ("write_stdin", {"session_id": 7, "chars": ""}, "Output:\nshop/prices.py"),
    ],
)
def test_a_listing_grounds_the_files_in_it(diagnosed, listing):
    assert diagnosed(listing, EDITED).targeting.verdict == "grounded"


def test_what_a_converter_added_to_an_output_was_not_shown_to_the_model(diagnosed):
    added = ("Bash", {"command": "true"}, 'Done\n\n[metadata] {"path": "shop/prices.py"}')
    assert diagnosed(added, EDITED, name="claude-code").targeting.verdict == "premature"


@pytest.mark.parametrize(
    "failed",
    [
        (*EDITED[:2], "Could not find oldString."),
        ("apply_patch", {"input": PATCH}, "apply_patch verification failed: no such lines"),
        ("apply_patch", {"input": PATCH}, "Exit code: 1\nOutput:\n"),
    ],
)
def test_an_edit_that_failed_changed_nothing(diagnosed, failed):
    failure = diagnosed(FOUND, failed).failure
    assert (failure.category, failure.evidence[0].step) == ("tool_use", 2)


def test_an_edit_stands_though_the_tests_after_it_fail(diagnosed):
    command = {"cmd": "sed -i s/-/*/ shop/prices.py && pytest"}
    found = diagnosed(("exec_command", command, "Process exited with code 1\nOutput:\n"))
    assert found.failure.category == "single_file_semantic"


def test_the_repository_is_where_the_agent_started(diagnosed):
    edit = ("Edit", {"file_path": "/app/shop/cart.py", "old_string": "a", "new_string": "b"}, "")
    assert diagnosed(edit, extra={"cwds": ["/app"]}).failure.category == "wrong_file"
    assert diagnosed(edit).failure.category == "unclassified"


def test_waiting_for_a_command_is_no_loop(diagnosed):
    assert "loop" not in tags(diagnosed(*[("write_stdin", {"session_id": 1}, "")] * 6))
    assert "loop" in tags(diagnosed(*[("exec_command", {"cmd": "ls"}, "")] * 6))


@pytest.mark.parametrize(
    ("query", "results", "succeeded"),
    [
        ("shop discount bug", "See https://example.org/blog", [True]),
        ("discount is wrong", "See https://example.org/o/shop/pull/7", [True]),
        ("shop discount bug", "Error: no network", [False]),
        ("decimal rounding", "See https://example.org/decimal", []),
    ],
)
def test_searching_the_web_for_the_project_is_flagged(diagnosed, query, results, succeeded):
    found = diagnosed(("WebSearch", {"query": query}, results))
    assert [flag.succeeded for flag in found.flags if flag.kind == "network_access"] == succeeded
    assert not found.unknown_calls


@pytest.mark.parametrize(
    ("call", "output", "code"),
    [
        (FOUND, '{"output": "", "exit_code": 2, "error": null}', 2),
        (FOUND, '{"error": "printed by the command"}', None),
        (FOUND, "No such file\n\nCommand exited with code 2", 2),
        (EDITED, '{"success": false, "error": "No match"}', 1),
        (EDITED, "Could not find edits[1] in shop/prices.py.", 1),
    ],
)
def test_a_failure_is_read_from_the_results_of_hermes_and_pi(events_of, call, output, code):
    [interpreted] = interpret_calls(events_of((*call[:2], output)))
    assert interpreted.result.exit_code == code


def test_a_path_in_the_json_of_hermes_was_shown(diagnosed):
    listing = json.dumps({"output": "a.py\nshop/prices.py", "exit_code": 0, "error": None})
    [file] = diagnosed((*FOUND[:2], listing), EDITED).targeting.files
    assert file.grounding.source == "observed"


def test_edits_that_were_all_refused_are_tool_use_though_it_never_submitted(events_of):
    commits = ("bash", {"command": "git commit -am Fix"}, "nothing to commit")
    events = events_of((*EDITED[:2], "Could not find oldString in the file."), commits)
    events[-1] = Stop(step=2, reason="model_error")
    failure = diagnosis_of(events, b"").failure
    assert failure.category == "tool_use"
    assert failure.evidence[0].detail.startswith("Tried to edit shop/prices.py")


def test_fetching_the_project_with_a_tool_is_flagged(diagnosed):
    fetch = ("WebFetch", {"url": "https://example.com/shop/shop/pull/1.diff"}, "")
    assert [flag.kind for flag in diagnosed(fetch).flags] == ["network_access"]


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        CODE_MODE[:2],
        ("mcp__files__change", {"where": FILE}),
        ("Task", {"prompt": "Fix it."}),
        ("exec_command", {"script": "pytest"}),
        ("bash", {"command": {"argv": "pytest"}}),
        ("edit", {"filePath": FILE, "content": "x"}),
        ("MultiEdit", {"file_path": FILE, "edits": ["x"]}),
        ("apply_patch", {"input": "not a patch"}),
        ("execute_code", {"code": "from hermes_tools import terminal"}),
        ("process_write", {"processId": "p", "text": "rm shop/prices.py\n"}),
        ("web_search", {"query": "rounding"}),  # whose results are not on record
        ("write_stdin", {"session_id": 1, "chars": "open('shop/prices.py', 'w')\n"}),
    ],
)
def test_an_unknown_call_is_counted_and_nothing_is_said_to_be_absent(diagnosed, tool, arguments):
    found = diagnosed(*[(tool, arguments, "")] * 2)
    assert found.unknown_calls == {tool: 2}
    assert (found.failure.category, tags(found)) == ("unclassified", [])
    assert found.targeting.verdict == "not_assessable"


def test_an_unknown_call_withholds_what_says_that_the_agent_had_not_been_shown_something(diagnosed):
    known, unknown = diagnosed(EDITED, patch=WRONG), diagnosed(CODE_MODE, EDITED, patch=WRONG)
    assert known.targeting.verdict == "premature"
    assert [signal.kind for signal in known.targeting.signals] == ["unread_edit"]
    assert (unknown.targeting.verdict, unknown.targeting.signals) == ("not_assessable", [])


def test_a_recorded_patch_and_a_claim_of_success_stand_beside_an_unknown_call(diagnosed):
    claim = {"source": "agent", "message": "The bug is fixed."}
    found = diagnosed(CODE_MODE, claim, patch=WRONG)
    assert (found.failure.category, tags(found)) == ("single_file_semantic", ["false_success"])
    assert diagnosed(CODE_MODE, patch=b"").failure.category == "no_patch"


def test_the_evidence_says_that_a_file_was_never_named_only_if_every_call_is_known(diagnosed):
    patch = diff(shop.FILES, {"shop/cart.py": "total = 0\n"})
    assert "none of its commands" in diagnosed(FOUND, patch=patch).failure.evidence[1].detail
    detail = diagnosed(FOUND, CODE_MODE, patch=patch).failure.evidence[1].detail
    assert detail == "Changed shop/cart.py; the fix is in shop/prices.py."


@pytest.mark.parametrize(
    "rejected",
    [
        ("invalid", {"tool": "python"}, "No such tool."),
        ("Python", {"code": "1"}, "<tool_use_error>No such tool</tool_use_error>"),
        ("edit", {"filePath": FILE}, "The edit tool was called with invalid arguments."),
    ],
)
def test_a_call_that_another_agent_rejected_did_nothing(diagnosed, rejected):
    found = diagnosed(rejected)
    assert (found.unknown_calls, found.failure.category) == ({}, "tool_use")


def test_a_call_that_our_loop_rejected_did_nothing():
    start, *later = case("ls").events
    call = ToolCall(id="c", name="exec", arguments="{")
    result = ToolResult(step=1, call_id="c", status="malformed", output="Nothing was run.")
    found = diagnosis_of([start, Reply(step=1, calls=[call]), result, later[-1]], b"")
    assert (found.unknown_calls, found.targeting.verdict) == ({}, "no_contact")


def test_a_recorded_sub_agent_is_judged_by_its_steps_and_not_by_its_report(diagnosed):
    task = ("Task", {"prompt": "Find the bug."}, "It is in shop/prices.py.")
    prompt = {"source": "user", "message": "Find the bug."}
    assert diagnosed(task, prompt, FOUND, EDITED).targeting.verdict == "grounded"
    assert diagnosed(task, prompt, EDITED).targeting.verdict == "premature"
    assert diagnosed(task, EDITED).unknown_calls == {"Task": 1}


def test_calls_in_a_syntax_of_the_agents_own_are_unknown():
    messages = [("user", shop.STATEMENT), ("assistant", "<run>pytest</run>"), ("user", "1 failed")]
    recorded = read_chat([{"role": role, "content": text} for role, text in messages], "chat")
    found = diagnosis_of(recorded.events)
    assert (found.unknown_calls, tags(found)) == ({"(call in text)": 1}, [])


def test_a_free_form_call_is_not_taken_for_a_malformed_one():
    calls = [{"function": {"name": "apply_patch", "arguments": PATCH}}]
    recorded = read_chat([{"role": "assistant", "tool_calls": calls}], "chat")
    assert diagnosis_of(recorded.events).failure.category == "single_file_semantic"


@pytest.mark.parametrize(
    ("command", "category"),
    [
        ("bash -lc 'cat shop/cart.py | head; git diff; pytest'", "no_patch"),
        ("python tools/rewrite.py", "unclassified"),
        ("find shop -name '*.py' -exec sed -i s/-/*/ {} +", "unclassified"),
        ("git ls-files | xargs sed -i s/-/*/", "unclassified"),
        ("git cherry-pick abc123", "unclassified"),
    ],
)
def test_with_no_patch_on_record_no_patch_is_said_only_if_known(diagnosed, command, category):
    assert diagnosed(("bash", {"command": command}, "")).failure.category == category


def test_an_outcome_with_no_patch_and_no_trajectory_is_unclassified():
    assert diagnosis_of([]).failure.category == "unclassified"


def hosted(command, said=None):
    """A class's trajectory: one command, after one reply of the model if `said` is given."""
    start = Start(
        task_id="t", attempt=1, system_prompt="", task_prompt="", tools=[], action_format="agent"
    )
    asked = [Request(step=0, kept=0, messages=[]), Reply(step=1, text=said)] if said else []
    step, call = len(asked) // 2, ToolCall(id="", name="bash", arguments=json.dumps(command))
    result = ToolResult(step=step, call_id="", status="ran", output="", call=call)
    return [start, *asked, result, Stop(step=step, reason="submitted")]


@pytest.mark.parametrize(
    ("command", "said"),
    [
        ("sed -i s/-/*/ shop/prices.py", None),
        ("claude -p 'Fix it'", "Look at shop/prices.py."),
        ("python /opt/other_agent.py", "Here is a plan."),
    ],
)
def test_a_class_that_runs_its_own_agent_is_not_assessable(command, said):
    found = diagnosis_of(hosted({"command": command}, said), WRONG)
    assert (found.runs_own_agent, found.targeting.verdict) == (True, "not_assessable")
    assert (found.failure.category, tags(found)) == ("single_file_semantic", [])


def test_a_class_that_runs_what_the_model_says_is_assessed():
    command = "sed -i s/-/*/ shop/prices.py"
    found = diagnosis_of(hosted({"command": command}, command), WRONG)
    assert (found.runs_own_agent, found.targeting.verdict) == (False, "premature")
    assert tags(found) == ["no_test_run"]


def test_replay_makes_the_same_edits_and_names_what_it_cannot_repeat(events_of, tmp_path):
    edits = [{"old_string": "b", "new_string": "c"}, {"old_string": "c c", "new_string": "d"}]
    events = events_of(
        ("exec_command", {"cmd": "mkdir sub"}, ""),
        ("exec_command", {"cmd": "echo a a a >f", "workdir": "sub"}, ""),
        (
            "Edit",
            {"file_path": "sub/f", "old_string": "a", "new_string": "b", "replace_all": True},
            "",
        ),
        ("edit", {"filePath": "sub/f", "oldString": "b", "newString": "c"}, ""),
        ("edit", {"filePath": "sub/f", "oldString": "b", "newString": "x"}, "Error: refused"),
        ("MultiEdit", {"file_path": "sub/f", "edits": edits}, ""),
        ("update_plan", {"plan": []}, ""),
        ("apply_patch", {"input": "*** Begin Patch\n*** Add File: g\n+g\n*** End Patch"}, ""),
        ("file_change", {"changes": [{"path": "h", "kind": "add"}]}, ""),
        CODE_MODE,
    )
    commands, lost = as_commands(events)
    for command, _ in commands:
        subprocess.run(["bash", "-c", command], cwd=tmp_path, capture_output=True)
    assert (tmp_path / "sub/f").read_text() == "d b\n"
    assert ((tmp_path / "g").read_text(), lost) == ("g\n", {"file_change", "exec"})


def test_replay_applies_a_patch_in_a_command_only_if_the_recording_did(events_of, tmp_path):
    def replayed(output):
        write_tree(tmp_path, shop.FILES)
        command = {"command": ["bash", "-c", f"apply_patch <<'EOF'\n{patch}EOF"]}
        [(script, _)], lost = as_commands(events_of(("shell", command, output)))
        subprocess.run(["bash", "-c", script], cwd=tmp_path, capture_output=True)
        return (tmp_path / "shop/prices.py").read_text().endswith("added\n"), lost

    patch = "*** Begin Patch\n*** Update File: shop/prices.py\n@@\n+added\n*** End Patch\n"
    assert replayed("Success. Updated the following files:") == (True, set())
    assert replayed("apply_patch: command not found") == (False, set())


def test_the_report_says_what_was_withheld_and_leaves_it_out_of_the_rates(tmp_path):
    name, other = "<b>look</b>\x1b[2J", "shop__shop-2"
    files = {TASK: atif(EDITED), other: atif((name, {}, ""), EDITED)}
    theirs = write_tree(tmp_path / "theirs", {f"{i}.json": json.dumps(v) for i, v in files.items()})
    (outcomes := tmp_path / "outcomes.json").write_text(json.dumps(dict.fromkeys(files, False)))
    rows = write_rows(tmp_path / "rows.jsonl", classic_row(), classic_row(other))
    tasks = swe_eval.load_tasks(rows)
    run = swe_eval.import_run(theirs, tasks, outcomes=outcomes, output=tmp_path / "run")

    summary = swe_eval.read_report(run).summary
    assert (summary.withheld.attempts, summary.withheld.unknown_calls) == (1, {name: 1})
    assert (summary.premature.attempts, summary.premature.rate.value) == (1, 1)
    printed = invoke("report", run).stdout
    assert "of 2 attempts, 1 made calls that are not understood (1 call to <b>look" in printed
    [untested] = (each for each in summary.behaviours.ranked if each.kind == "no_test_run")
    assert (untested.failures.of, untested.untold) == (1, 1)
    assert "unknown_calls: Not understood: 1 call to" in printed and "\x1b[2J" not in printed
    index = swe_eval.write_report(run, "html", output=tmp_path / "site")
    [page] = index.parent.glob(f"pages/{other}/*.html")
    for text in (index.read_text(), page.read_text()):
        assert "1 call to &lt;b&gt;look" in text and "<b>look" not in text
    assert "is first named" not in page.read_text()


def test_a_comparison_does_not_say_that_an_agent_it_cannot_read_ran_no_test(tmp_path):
    tasks = swe_eval.load_tasks(write_rows(tmp_path / "rows.jsonl", classic_row()))
    (outcomes := tmp_path / "outcomes.json").write_text(json.dumps({TASK: False}))
    for name, step in (("plain", EDITED), ("code", CODE_MODE)):
        theirs = write_tree(tmp_path / f"{name}-logs", {f"{TASK}.json": json.dumps(atif(step))})
        swe_eval.import_run(theirs, tasks, outcomes=outcomes, output=tmp_path / name)

    printed = " ".join(invoke("compare", tmp_path / "plain", tmp_path / "code").stdout.split())
    assert "never running the project's tests 1 of 1 (100%) not known" in printed
