"""Each behaviour, and what only looks like it. All the attempts are scripted."""

import json
from dataclasses import replace

import pytest

from support.cases import Says, case
from swe_eval.analysis.diagnosis import diagnose
from swe_eval.store.outcomes import make_grade
from swe_eval.trajectory.events import (
    ImportedFrom,
    Notice,
    Operation,
    Reply,
    Request,
    Stop,
    SubAgent,
    ToolCall,
    ToolResult,
    Usage,
)
from swe_eval.util.formatting import truncate_middle

FILE, OTHER = "shop/prices.py", "shop/cart.py"
SED = f"sed -i 's/floor/round/' {FILE}"
SED_OTHER = f"sed -i 's/floor/round/' {OTHER}"


def patch_of(path):
    header = f"diff --git a/{path} b/{path}\nindex 111..222\n--- a/{path}\n+++ b/{path}\n"
    return f"{header}@@ -1 +1 @@\n-a\n+b\n"


def adding(path):
    return f"--- /dev/null\n+++ b/{path}\n@@ -0,0 +1 @@\n+a\n"


PATCH = patch_of(FILE)


def attempt(*steps, patch=PATCH, tool=None, version=None, **more):
    made = case(*steps, patch=patch.encode(), **more)
    if tool:
        origin = ImportedFrom(tool=tool, version=version)
        made.events[0] = made.events[0].model_copy(update={"origin": origin})
    return made


def of_events(*events, stop="submitted", tool=None, version=None, **start):
    made = attempt(tool=tool, version=version)
    last = max(event.step for event in events)
    first = made.events[0].model_copy(update=start)
    return replace(made, events=[first, *events, Stop(step=last, reason=stop)])


def call(step, output="", name="bash", status="ran", conversation="", exit_code=None, **arguments):
    made = ToolCall(id="c", name=name, arguments=json.dumps(arguments or {"command": "ls"}))
    where = {"step": step, "conversation": conversation}
    result = ToolResult(call_id="c", status=status, output=output, exit_code=exit_code, **where)
    return Reply(calls=[made], **where), result


def found(made, kind):
    return next((each for each in diagnose(made).behaviours if each.kind == kind), None)


def steps_of(made, kind):
    behaviour = found(made, kind)
    return behaviour.steps if behaviour else []


def editing(old, new, path=FILE):
    return {"command": "str_replace", "path": path, "old_str": old, "new_str": new}


def test_behaviours_are_the_same_whatever_the_outcome_and_give_a_failure_its_tags():
    steps = [*["cat a.py"] * 25, SED, f"git checkout {FILE}", [Says("The bug is fixed."), SED]]
    grades = [
        make_grade(each).model_copy(update={"changes": {FILE: "modified"}}) for each in (0, 1)
    ]
    failed, resolved, ungraded = (diagnose(attempt(*steps, grade=g)) for g in (*grades, None))
    assert failed.behaviours == resolved.behaviours == ungraded.behaviours
    assert [(each.kind, each.steps[0]) for each in resolved.behaviours] == [
        ("undone_edit", 27),
        ("loop", 1),
        ("endless_reading", 1),
        ("no_test_run", 28),
        ("claimed_success", 28),
    ]
    kinds = [tag.kind for tag in failed.failure.tags]
    assert kinds == ["loop", "endless_reading", "no_test_run", "false_success"]
    assert resolved.untold_behaviours == []


def test_an_attempt_with_no_steps_has_no_behaviours_on_record():
    assert diagnose(attempt()).behaviours is None


def test_our_loop_rejects_replies_with_no_call_and_malformed_calls():
    made = of_events(
        Reply(step=1, text="Let me think."),
        Notice(step=1, text="Make a call."),
        *call(2, "Nothing was run: there is no tool 'ls'.", status="malformed"),
        Reply(step=3, finish_reason="content_filter"),
        *call(4, "Format error:\nsays a file"),
        Reply(step=5, text="Hm."),
        stop="format_errors",
    )
    behaviour = found(made, "rejected_reply")
    assert (behaviour.count, behaviour.steps) == (3, [1, 2, 5])
    assert behaviour.detail == "A reply had no usable call, and was answered with `Make a call.`."


NUDGE = "Please continue working on the task on whatever approach you think is suitable."
SAYS = Reply(step=1, text="Done.")


@pytest.mark.parametrize(
    ("tool", "events", "steps"),
    [
        ("mini-swe-agent", [SAYS, Notice(step=1, text="A template of one's own.")], [1]),
        ("mini_swe_agent_2", [*call(1), Notice(step=1, text="Tool call error:\n\nx")], [1]),
        ("SWE-agent", [SAYS, Reply(step=2, text="Exit due to cost limit")], [1]),
        ("SWE-agent", call(1, "OBSERVATION:\nusage: str_replace_editor [-h]"), [1]),
        ("OpenHands", [Reply(step=1), Notice(step=1, text="Anything at all.")], [1]),
        ("OpenHands", call(1, "ERROR:\nParameter `old_str` is required for command"), [1]),
        ("OpenHands", [SAYS, Notice(step=1, text=NUDGE), *call(2)], [1]),
        ("OpenHands", [SAYS, Notice(step=1, text=NUDGE), *call(2, name="submit")], []),
        ("OpenHands", [SAYS, Notice(step=1, text=NUDGE), Reply(step=2, text="Still done.")], []),
        ("claude-code", call(1, "<tool_use_error>InputValidationError: Edit failed"), [1]),
        ("claude-code", call(1, "<tool_use_error>File does not exist."), []),
        ("claude-code", [SAYS], []),
        ("claude-code", [SAYS, Notice(step=1, text="Now add a test."), *call(2)], []),
        (
            "claude-code",
            [*call(1), SubAgent(step=1, conversation="s"), Reply(step=2, conversation="s")],
            [],
        ),
        ("opencode", call(1, "The arguments are invalid", name="invalid"), [1]),
        ("Inspect", call(1, "Found 1 validation errors parsing tool input arguments:"), [1]),
    ],
)
def test_other_tools_reject_replies_in_their_own_ways(tool, events, steps):
    assert steps_of(of_events(*events, tool=tool), "rejected_reply") == steps


@pytest.mark.parametrize(
    ("output", "is_timeout"),
    [
        ("Exit code 143\nCommand timed out after 2m 0s", True),
        ("Exit code: 124\nWall time: 10 seconds\nOutput:\ncommand timed out after 10000 ms", True),
        ("...\n[The command has no new output after 30 seconds. You may wait longer.]", True),
        ("OBSERVATION:\nThe command 'x' was cancelled because it took more than 60 seconds.", True),
        ("The last command <command>x</command> timed out and has been killed.", True),
        ("bash tool terminated command after exceeding timeout 120000 ms", True),
        ("requests.ReadTimeout: Read timed out. (read timeout=1)", False),
        ('log.py:3:    warn("Command timed out after 5 seconds")', False),
    ],
)
def test_a_timeout_is_read_from_the_harnesss_words(output, is_timeout):
    assert bool(found(attempt(("make", output, None), tool="any"), "timeout")) == is_timeout


def test_timeouts_of_our_loop_of_a_plug_in_and_of_the_agents_own_limit():
    killed = Operation(kind="run", command="make", output="[killed after 60 seconds]")
    reply, result = call(2, "It failed.", name="build", target="all")
    made = of_events(
        *call(1, status="timed_out", command="sleep 99"),
        reply,
        result.model_copy(update={"operations": [killed]}),
        *call(3, exit_code=124, command="timeout 5 pytest"),
        *call(4, exit_code=124, command="./exits-with-124"),
        *call(5, "Command timed out after 5 seconds", command="cat old.log"),
    )
    assert steps_of(made, "timeout") == [1, 2, 3]
    assert found(made, "timeout").detail == "A command timed out: `sleep 99`."


def test_waiting_again_for_a_slow_command_is_the_same_timeout():
    waits = call(2, name="send_keys", status="timed_out", keys="C-c")
    made = of_events(*call(1, status="timed_out"), *waits, tool="OpenHands")
    assert found(made, "timeout").count == 1


@pytest.mark.parametrize(
    "output",
    [
        truncate_middle("line\n" * 1000, 100),
        "</output_head>\n<elided_chars>\n523 characters elided\n</elided_chars>",
        '{\n  "output_tail": "x",\n  "elided_chars": 523,\n}',
        "  351\tx = <response clipped><NOTE>To save on context only part is shown.</NOTE>",
        "<NOTE>This file is too large to display entirely. Showing abbreviated version.</NOTE>",
        "a<response clipped><NOTE>Due to the max output limit, part is shown.</NOTE>b",
        "a\n[... Observation truncated due to length ...]\nb",
        "a\n\n... [4021 characters truncated] ...\n\nb",
        "<persisted-output>\nOutput too large (45.2KB). Full output saved to: /tmp/x",
        "a.py\n(Results are truncated. Consider using a more specific path or pattern.)",
        "Total output lines: 900\n\na…2100 tokens truncated…b",
        "a\n\n...3000 bytes truncated...\n\n",
        "Here is a truncated version:\n<START_TOOL_OUTPUT>\na",
    ],
)
def test_cut_output_in_each_tools_words(output):
    assert steps_of(attempt("ls", ("cat big", output)), "cut_output") == [2]


@pytest.mark.parametrize(
    "step",
    [
        ("pytest | head -5", "a\nb\nc\nd\ne"),
        ("pytest", "E  ...Full output truncated (12 lines hidden), use '-vv' to show"),
        ("cat query.py", 'data[-1] = "...(remaining elements truncated)..."'),
        ("cat mini.yaml", "  <elided_chars>\n  {{ elided_chars }} characters elided"),
        ("cat tool.py", 'CUT = "<response clipped><NOTE>To save on context only part.</NOTE>"'),
        ("grep -r cut .", "a.log:[... 12 characters cut ...]"),
        ("view", "(Showing lines 1-50 of 900. Use offset=51 to continue.)"),
    ],
)
def test_output_that_the_harness_did_not_cut(step):
    assert not found(attempt(step), "cut_output")


def test_a_class_is_judged_by_what_it_sent_the_model():
    cut = truncate_middle("line\n" * 1000, 100)

    def steps(told):
        ran = ToolCall(id="", name="bash", arguments='{"command": "cat big"}')
        made = of_events(
            Request(step=0, kept=0, messages=[{"role": "user", "content": "Fix it."}]),
            Reply(step=1, text=f"cat big {FILE}"),
            ToolResult(step=1, call_id="", call=ran, status="ran", output=cut, exit_code=0),
            Request(step=1, kept=1, messages=[{"role": "user", "content": told}]),
            Reply(step=2, text="Done."),
            action_format="agent",
        )
        assert diagnose(made).untold_behaviours == ["rejected_reply", "cut_output"]
        return steps_of(made, "cut_output"), steps_of(made, "rejected_reply")

    assert steps("line\n" * 1000) == ([], [])
    assert steps(cut) == ([1], [])
    assert steps("Format error:\n\nOne action, please.") == ([], [1])


def crash(path, error):
    return f'Traceback (most recent call last):\n  File "/testbed/{path}", line 3, in x\n{error}\n'


STAND_IN = "ERROR: nope (unittest.loader._FailedTest)\n" + crash(
    "x.py", "ModuleNotFoundError: nope"
)


@pytest.mark.parametrize(
    ("command", "output", "reason"),
    [
        ("pytest", "bash: line 1: pytest: command not found", "could not be started"),
        ("python -m pytest | tail", "python: No module named pytest", "could not be started"),
        ("npm test", 'npm error Missing script: "test"', "could not be started"),
        ("./runtests.py -k a", "runtests.py: error: unrecognized arguments: -k", "its arguments"),
        ("pytest t.py", "ERROR: file or directory not found: t.py", "were not found"),
        ("./runtests.py nope", f"{STAND_IN}\nRan 1 test in 0.0s\nFAILED (errors=1)", "be loaded"),
        ("pytest", crash("x.py", "django.core.exceptions.ImproperlyConfigured: x"), "configured"),
        ("pytest -k nope", "collected 9 items / 9 deselected / 0 selected", "none was collected"),
        ("python -m unittest", "\nRan 0 tests in 0.000s\n\nOK", "none was collected"),
        ("go test -run No ./...", "ok  \tshop\t0.01s [no tests to run]", "none was collected"),
        ("cd nope && pytest", "bash: line 1: cd: nope: No such file or directory", "be started"),
        ("pytest", "ERROR collecting t.py\nE   OSError: x\n5 skipped, 1 error in 1s", "be loaded"),
        ("python -m unittest", crash("lib/unittest/loader.py", "TypeError: x"), "be loaded"),
        ("touch manage.py; ./manage.py test", crash("manage.py", "OSError: x"), "be loaded"),
        ("python tests/test_prices.py", "[exit code 0]", "printed nothing"),
    ],
)
def test_a_test_command_that_ran_no_test(command, output, reason):
    behaviour = found(attempt(SED, (command, output)), "broken_test_command")
    assert behaviour.steps == [2] and reason in behaviour.detail


@pytest.mark.parametrize(
    ("command", "output"),
    [
        ("pytest", crash("x.py", "ModuleNotFoundError: x") + "== 1 failed in 0.1s =="),
        ("./runtests.py a nope", f"{STAND_IN}\nRan 40 tests in 1.0s\nFAILED (errors=1)"),
        ("pytest -k a | head -3", "collected 9 items / 8 deselected / 1 selected"),
        ("pytest || python -m pytest", "pytest: command not found\n3 passed in 0.1s"),
        ("cargo test", "running 2 tests\ntest result: ok. 2 passed\nrunning 0 tests"),
        ("go test ./...", "?   \tshop/cmd\t[no test files]\nok  \tshop\t0.01s"),
        ("python repro.py", "ModuleNotFoundError: No module named 'pytest'"),
        ("python tests/test_prices.py > log", "[exit code 0]"),
        # Its own edit stopped the tests, and the command showed it that.
        ("pytest", f"ERROR collecting t.py\n{FILE}:1: in <module>\nE   ModuleNotFoundError: x"),
        ("pytest t.py::a", "ERROR collecting t.py\nE   ImportError: x\nERROR: not found: t.py::a"),
        ("./runtests.py", crash(OTHER, "AttributeError: no attribute 'floor'")),
    ],
)
def test_tests_that_ran_or_that_its_own_edit_stopped_are_no_broken_command(command, output):
    assert not found(attempt(SED, (command, output)), "broken_test_command")


def test_a_shells_script_that_ends_in_a_test_file_is_no_test_run():
    assert found(attempt("bash -lc 'head shop/tests/test_prices.py'"), "no_test_run")
    assert not found(attempt("bash -lc 'python shop/tests/test_prices.py'"), "no_test_run")


def codex_patch(old, new):
    body = f"*** Update File: {FILE}\n@@\n def f():\n-{old}\n+{new}"
    return f"apply_patch <<'END'\n*** Begin Patch\n{body}\n*** End Patch\nEND"


@pytest.mark.parametrize(
    "steps",
    [
        [SED, f"git checkout -- {FILE}"],
        [SED, "cd shop && git restore ."],
        [SED, "git reset --hard"],
        [SED, f"git show HEAD:{FILE} > {FILE}"],
        [SED, "git stash"],
        [SED, "git diff > my.diff", "git apply -R my.diff"],
        ["python fix.py", (f"git checkout {OTHER}", "Updated 1 path from the index")],
        [editing("a", "b"), {"command": "undo_edit", "path": FILE}],
        [editing("x\na", "x\nb"), editing("b\ny", "a\ny")],
        [editing("x", "x\nnew"), editing("x\nnew", "x")],
        [SED, f"sed -i 's/round/floor/' {FILE}"],
        [codex_patch("a", "b"), codex_patch("b", "a")],
        [f"cp {FILE} /tmp/kept", SED, f"cp /tmp/kept {FILE}"],
        [f"sed -i.bak s/a/b/ {FILE}", f"mv {FILE}.bak {FILE}"],
        [f"sed -i '3i print(1)' {OTHER}", f"sed -i '/print/d' {OTHER}"],
    ],
)
def test_an_undone_edit(steps):
    made = attempt(*steps)
    assert steps_of(made, "undone_edit") == [len(steps)]
    assert not found(made, "edit_did_nothing")


@pytest.mark.parametrize(
    "steps",
    [
        [SED, "git stash", "pytest", "git stash pop"],
        [SED, "git stash && pytest; git stash pop"],
        [SED, f"cp {FILE} /tmp/mine", f"git checkout {FILE}", "pytest", f"cp /tmp/mine {FILE}"],
        [SED, "git diff > /tmp/d", "git checkout .", "pytest", "git apply /tmp/d"],
        [SED, f"git checkout {OTHER}"],
        [SED, f"git restore --staged {FILE}", f"git reset {FILE}", "git checkout -b fix"],
        [SED, (f"git checkout {FILE}", "fatal: not a git repository", 128)],
        [SED, f"sed s/a/b/ {FILE} > /tmp/new", f"mv /tmp/new {FILE}"],
        ["sed -i s/a/b/ tests/test_prices.py", "git checkout tests/test_prices.py"],
        ["echo 1 > repro.py", editing("1", "2", "repro.py"), editing("2", "1", "repro.py")],
        ["echo 1 > repro.py", "sed -i s/1/2/ repro.py", "rm repro.py"],
        [editing("x\nmoved", "x"), editing("y", "y\nmoved")],
        [editing("a", "b"), (editing("b", "a"), "No replacement was performed", 1)],
    ],
)
def test_what_is_no_undone_edit(steps):
    assert not found(attempt(*steps), "undone_edit")


SCRIPT = f"""python - <<'END'
text = open("{FILE}").read()
if "floor" not in text:
    print("Pattern not found")
open("{FILE}", "w").write(text.replace("floor", "round"))
import shop
END"""


def script_crash(line):
    return f'Traceback (most recent call last):\n  File "<stdin>", line {line}\nValueError: x'


@pytest.mark.parametrize(
    ("steps", "words"),
    [
        ([(editing("a", "b"), "Nothing was changed: that text is not there.", 1)], "was refused"),
        ([editing("a", "a")], "with itself"),
        ([(f"git apply <<'END'\n{PATCH}END", "error: patch does not apply", 1)], "did not apply"),
        ([(codex_patch("a", "b"), "apply_patch: command not found", 127)], "did not apply"),
        ([(SED, "sed: -e expression #1, char 3: unknown command", 1)], "failed"),
        ([(SCRIPT, "Pattern not found")], "found nothing to replace: `Pattern not found`"),
        ([(SCRIPT, script_crash(1), 1)], "crashed before it wrote"),
        ([(SCRIPT.replace(FILE, "tests/test_prices.py"), "Pattern not found")], "found nothing"),
        ([SED, ("git diff", "")], "as the diff at step 3 shows"),
        ([SED_OTHER, SED], "as its patch shows"),
    ],
)
def test_an_edit_that_did_nothing(steps, words):
    behaviour = found(attempt("cat tests/test_prices.py", *steps), "edit_did_nothing")
    assert (behaviour.count, behaviour.steps) == (1, [2]) and words in behaviour.detail


def test_a_sed_between_two_equal_diffs_did_nothing():
    diff = ("git diff", PATCH)
    assert steps_of(attempt(editing("a", "b"), diff, SED, diff), "edit_did_nothing") == [3]
    changed = ("git diff", PATCH.replace("222", "333"))
    assert not found(attempt(editing("a", "b"), diff, SED, changed), "edit_did_nothing")


@pytest.mark.parametrize(
    "steps",
    [
        [({"command": "view", "path": "nope.py"}, "The path does not exist", 1)],
        [(editing("a", "b"), "ERROR:\nParameter `new_str` is required", 1)],  # a rejected reply
        [(f"{SED} && pytest", "ERROR: file or directory not found: t.py", 4)],
        [(SCRIPT, "No module named x: could not find it")],
        [(SCRIPT, script_crash(5), 1)],
        [SED, ("git diff", PATCH)],
        [SED, (f"git diff {OTHER}", "")],
        [SED, ("git diff --stat", " 1 file changed")],
        [SED, ("git diff | grep x", "")],
        [SED, "git add -A", ("git diff", "")],
        [SED_OTHER, "git commit -am fix", SED],
        [SED_OTHER, SED, f"git diff {FILE} > patch.txt"],
        ["mkdir demo", "django-admin startapp app demo", "sed -i s/a/b/ demo/models.py"],
    ],
)
def test_what_is_no_edit_that_did_nothing(steps):
    assert not found(attempt(*steps), "edit_did_nothing")


ADDED = adding("repro.py")


@pytest.mark.parametrize(
    ("given", "is_found", "is_untold"),
    [
        ({"patch": ""}, True, False),
        ({"patch": patch_of("tests/test_prices.py") + patch_of("README.md")}, True, False),
        ({"patch": ADDED}, True, False),
        ({"patch": patch_of("tox.ini"), "tool": "SWE-agent"}, True, False),  # by SWE-bench's setup
        ({"patch": adding("settings.py") + adding("test_repro.py")}, True, False),
        ({}, False, False),
        ({"patch": adding("shop/new.py")}, False, False),
        ({"patch": patch_of("docs/a.rst"), "fix": ["docs/a.rst"]}, False, False),
        ({"patch": "", "stop": "step_limit"}, False, False),
        ({"patch": "", "stop": "unknown"}, False, True),
        ({"patch": "", "has_patch": False}, False, True),
        ({"patch": ADDED, "fix": []}, False, True),
    ],
)
def test_submitting_with_no_change(given, is_found, is_untold):
    made = attempt("python repro.py", "pytest test_repro.py", **given)
    assert bool(found(made, "no_change")) == is_found
    assert ("no_change" in diagnose(made).untold_behaviours) == is_untold


PAID = Reply(step=2, usage=Usage(input=1))
HEADERS_ONLY = call(1, name="file_change", changes=[{"path": FILE, "kind": "update"}])


@pytest.mark.parametrize(
    ("events", "given", "untold"),
    [
        (call(1), {"tool": "claude-code"}, []),
        (call(1), {"action_format": "program", "program_version": "2.1 (Claude Code)"}, []),
        (call(1), {"tool": "SWE-agent", "version": "1.1.0"}, []),
        (call(1), {"tool": "SWE-agent", "version": "0.7.0"}, ["rejected_reply"]),
        (call(1, "OBSERVATION:\nx"), {"tool": "a list of messages"}, ["rejected_reply"]),
        (call(1), {"tool": "new-agent"}, ["rejected_reply", "timeout", "cut_output"]),
        ([*call(1), PAID], {"tool": "codex"}, []),
        (
            HEADERS_ONLY,
            {"tool": "codex"},
            ["rejected_reply", "cut_output", "undone_edit", "edit_did_nothing"],
        ),
    ],
)
def test_what_a_record_cannot_rule_out(events, given, untold):
    assert diagnose(of_events(*events, **given)).untold_behaviours == untold


def test_a_call_that_is_not_understood_leaves_a_kind_untold_even_if_it_was_seen():
    made = of_events(*call(1, name="mystery"), *call(2, status="timed_out"), tool="claude-code")
    diagnosis = diagnose(made)
    assert [each.kind for each in diagnosis.behaviours] == ["timeout"]
    assert {"timeout", "undone_edit", "no_test_run"} <= set(diagnosis.untold_behaviours)
    assert "no_change" not in diagnosis.untold_behaviours


def test_silent_edits_that_leave_a_file_as_it_was_may_have_missed_or_been_undone():
    diagnosis = diagnose(attempt(SED_OTHER, f"sed -i s/x/y/ {OTHER}", SED, "pytest"))
    assert diagnosis.behaviours == []
    assert diagnosis.untold_behaviours == ["undone_edit", "edit_did_nothing"]
