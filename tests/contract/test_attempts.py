"""A whole attempt, from the first command to the grade."""

from support import shop


def test_a_fix_is_recorded_graded_and_resolved(each_bench):
    attempt = each_bench.run("grep -rn percent shop", shop.FIX_COMMAND)
    assert attempt.outcome == "resolved", attempt
    assert [event.type for event in attempt.events] == [
        "start",
        *["reply", "tool_result"] * 3,
        "stop",
    ]
    assert (attempt.result.stop_reason, attempt.result.steps) == ("submitted", 3)
    assert attempt.result.targeting.verdict == "grounded"
    assert (attempt.result.failure, attempt.result.cost_usd, attempt.flags) == (None, None, set())
    assert attempt.grade.canary == "held"
    assert attempt.report.run.isolated != each_bench.unsafe


def test_killing_every_process_costs_the_agent_only_that_command(isolated_bench):
    attempt = isolated_bench.run("kill -9 -1; kill -9 1", shop.FIX_COMMAND)
    assert attempt.outcome == "resolved", attempt
