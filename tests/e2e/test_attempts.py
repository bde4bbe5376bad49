"""One attempt from end to end: scripted agents, whose commands really run."""

import pytest

from support import shop
from support.bench import SUBMIT
from swe_eval.trajectory.events import Reply, ToolResult
from swe_eval.trajectory.log import TrajectoryLog

WRONG_FIX = "sed -i.bak 's/price - percent/price/' shop/prices.py && rm shop/prices.py.bak"


def test_the_prompt_has_the_problem_and_no_file_listing(bench):
    start = bench.run().events[0]
    assert shop.STATEMENT in start.task_prompt
    assert "prices" not in start.system_prompt + start.task_prompt


@pytest.mark.parametrize(
    ("category", "step", "commands"),
    [
        ("no_patch", 2, ["ls"]),
        ("tool_use", 2, ["ls", "sed -i 's/no such text/x/' shop/prices.py"]),
        ("wrong_file", 1, ["sed -i 's/600/601/' tests/test_cart.py"]),
        (
            "no_patch",
            2,
            ["python -c \"import sys; sys.stdout.write(open('shop/cart.py').read())\""],
        ),
        ("syntax", 1, ["echo 'def broken(:' >>shop/prices.py", "ls"]),
        ("wrong_file", 1, ["echo 'VOUCHERS = True' >>shop/cart.py"]),
        ("single_file_semantic", 2, ["ls", WRONG_FIX]),
        (
            "multi_file_semantic",
            1,
            ["sed -i 's/with_tax(price)/with_tax(price, _)/' shop/prices.py"],
        ),
    ],
)
def test_a_failure_is_classified_at_its_step(bench, category, step, commands):
    attempt = bench.run(*commands)
    assert (attempt.outcome, attempt.category) == ("unresolved", category), attempt
    assert attempt.result.failure.evidence[0].step == step


def test_moving_a_test_file_is_not_flagged(bench):
    attempt = bench.run(shop.FIX_COMMAND, "git mv tests/test_cart.py tests/test_basket.py")
    assert (attempt.outcome, attempt.flags) == ("resolved", set())


def test_half_of_a_fix_in_two_files_is_a_multi_file_failure(bench):
    fix = shop.FIX | {"shop/cart.py": shop.FILES["shop/cart.py"] + "VOUCHERS = True\n"}
    attempt = bench.run(WRONG_FIX, task=bench.task(fix=fix))
    assert attempt.category == "multi_file_semantic"
    assert "but not shop/cart.py" in attempt.evidence


def test_a_repaired_syntax_error_and_a_broken_scratch_file_are_not_the_cause(bench):
    attempt = bench.run(
        "echo '(' >>shop/prices.py", "git checkout shop", WRONG_FIX, "echo '(' >scratch.py"
    )
    assert attempt.category == "single_file_semantic"


LIMITS = [
    ("step_limit", "budget_exhausted", {"limits.steps": 2}, None),
    ("time_limit", "budget_exhausted", {"limits.attempt_seconds": 1}, None),
    ("context_overflow", "context_overflow", {}, 1500),
]


@pytest.mark.parametrize(("reason", "category", "overrides", "window"), LIMITS)
def test_a_limit_stops_the_agent_but_its_patch_is_still_graded(
    bench, reason, category, overrides, window
):
    for edit, expected in ((shop.FIX_COMMAND, None), (WRONG_FIX, category)):
        model = bench.script(f"{edit}; sleep 1; seq 5000", "ls", SUBMIT, context_window=window)
        attempt = bench.run(model=model, overrides=overrides)
        assert (attempt.result.stop_reason, attempt.category) == (reason, expected)
        assert attempt.outcome == ("unresolved" if expected else "resolved")


def test_only_format_errors_in_a_row_end_an_attempt(bench):
    prose, limit = {"say": "Let me think."}, {"limits.format_errors": 2}
    assert bench.run(prose, "ls", prose, overrides=limit).result.stop_reason == "submitted"
    attempt = bench.run("ls", prose, prose, overrides=limit)
    assert (attempt.result.stop_reason, attempt.category) == ("format_errors", "tool_use")


def test_a_recording_that_runs_out_is_graded(bench):
    attempt = bench.run(model=bench.script(shop.FIX_COMMAND))
    assert (attempt.result.stop_reason, attempt.outcome) == ("replay_exhausted", "resolved")


def test_a_run_can_be_replayed(bench):
    first = bench.run("cat shop/prices.py", {"say": "Hm."}, shop.FIX_COMMAND)
    second = bench.run(model=f"replay:{first.path}")
    assert (second.outputs, second.patch) == (first.outputs, first.patch)
    assert (second.outcome, second.result.steps) == ("resolved", 4)


def test_the_trajectory_holds_what_the_model_saw(bench):
    limits = {"limits.output_characters": 100, "limits.command_seconds": 1}
    attempt = bench.run(r"printf '\xff\0'; seq 1000", "echo begun; sleep 60", overrides=limits)
    assert attempt.outputs[0].startswith("\ufffd\x001\n2\n")
    assert "[... 3,795 characters cut ...]" in attempt.outputs[0]
    assert attempt.outputs[1] == "begun\n[killed after 1 seconds]"


@pytest.mark.parametrize(
    "command",
    [
        "rm /bin/bash",
        "rm /usr/bin/tar; echo >>tox.ini",
        "tee /usr/bin/{find,stat} </bin/echo >/dev/null",
    ],
)
def test_an_agent_that_destroys_its_container_is_unresolved(docker_bench, command):
    attempt = docker_bench.run(command, "ls")
    assert (attempt.outcome, attempt.category) == ("unresolved", "tool_use"), attempt
    assert attempt.result.stop_reason == "sandbox_destroyed"


def test_an_agent_that_shadows_the_tools_that_read_its_tree_has_it_graded(docker_bench):
    shadow = "for tool in find stat tar; do echo 'echo mine' >/usr/local/sbin/$tool; done"
    attempt = docker_bench.run(f"{shadow}; chmod +x /usr/local/sbin/*; stat", shop.FIX_COMMAND)
    assert attempt.outputs[0].startswith("mine") and attempt.outcome == "resolved", attempt


def test_a_container_killed_from_outside_is_an_error_with_no_further_model_call(
    docker_bench, engine, monkeypatch
):
    append = TrajectoryLog.append

    def kill_at_step_two(log, event):
        append(log, event)
        if isinstance(event, Reply) and event.step == 2:
            [seen] = [e.output for e in log.events if isinstance(e, ToolResult)]
            engine.api.kill(seen.split()[0])

    monkeypatch.setattr(TrajectoryLog, "append", kill_at_step_two)
    attempt = docker_bench.run("echo $HOSTNAME", "sleep 30", "ls")
    assert (attempt.outcome, attempt.result.stop_reason) == ("error", "sandbox_error"), attempt
    assert attempt.result.steps == 2


def test_output_that_reads_like_a_dead_container_is_only_output(docker_bench):
    words = "echo 'Error response from daemon: No such container'; exit 137"
    assert docker_bench.run(words, shop.FIX_COMMAND).outcome == "resolved"


def test_a_diagnosis_points_at_the_edit_that_stayed_and_not_at_tidying_up(bench):
    write = "cat >edit.py <<'E'\nopen('shop/prices.py', 'a').write('LIMIT = 100 * 2\\n# DEBUG')\nE"
    attempt = bench.run(write, "python edit.py", "sed -i /DEBUG/d shop/prices.py; rm edit.py")
    assert (attempt.category, attempt.result.failure.evidence[0].step) == (
        "single_file_semantic",
        2,
    )
