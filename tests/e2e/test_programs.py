"""Agents that are programs: how their attempts end, and what can be done with them afterwards."""

import signal

import pytest

import swe_eval
from support import shop
from support.bench import SUBMIT, attempts_that_said, started, wait_until
from support.in_process import invoke
from support.programs import RUN, program_scaffold
from support.provider import Refusal, bash, completion
from swe_eval import InputError
from swe_eval.agents.program.agent import ProgramAgent


def test_any_program_is_graded_and_executed_again_but_not_forked(bench):
    model = bench.script(shop.FIX_COMMAND, SUBMIT, context_window=50)  # less than its prompt needs
    done = bench.run(model=model, scaffold=program_scaffold(bench))
    assert (done.outcome, done.result.stop_reason, done.result.steps) == (
        "resolved",
        "submitted",
        2,
    )
    assert done.events[0].program_version == "scripted 1.0"
    assert done.report.run.scaffold["program"]["files"] == "scripted_program.py"

    executed = invoke("replay", done.path, "discount", "--execute", "--unsafe")
    assert "The patch is the same" in executed.stdout, executed.stderr
    with pytest.raises(InputError, match="its agent is a program"):
        bench.run(fork=done.path)


def test_a_program_that_crashes_is_named_with_its_last_output_and_its_patch_is_graded(bench):
    scaffold = program_scaffold(bench, f"{RUN}; echo 'panic: it broke' >&2; exit 3")
    done = bench.run(shop.FIX_COMMAND, scaffold=scaffold)
    assert (done.outcome, done.result.stop_reason) == ("resolved", "agent_crashed")
    assert "status 3" in done.events[-1].detail and "panic: it broke" in done.events[-1].detail


@pytest.mark.parametrize(
    ("settings", "limit", "reason"),
    [({"silence_seconds": 3}, 600, "agent_hung"), ({}, 3, "time_limit")],
)
def test_a_program_that_never_ends_is_stopped(bench, settings, limit, reason):
    scaffold = program_scaffold(bench, **settings)
    done = bench.run("sleep 600", scaffold=scaffold, overrides={"limits.attempt_seconds": limit})
    assert (done.outcome, done.result.stop_reason) == ("unresolved", reason)
    assert "Running sleep 600" in done.events[-1].detail
    assert done.events[-2].status == "timed_out"


@pytest.mark.parametrize(("window", "reason"), [(None, "model_error"), (9000, "context_overflow")])
def test_an_overflow_is_the_programs_own_only_if_it_could_be_told_the_window(
    bench, ask, window, reason
):
    scaffold = program_scaffold(bench, variables={"WINDOW": "$CONTEXT_WINDOW"})
    overflow = Refusal(400, "This model's maximum context length is 9000 tokens.")
    done = ask(completion(bash("true")), overflow, scaffold=scaffold, max_context=window)
    assert done.result.stop_reason == reason


def test_a_program_that_asks_nothing_is_an_error_even_if_it_ends_well(bench):
    done = bench.run(scaffold=program_scaffold(bench, "echo 'Please log in.'"))
    assert (done.outcome, done.result.stop_reason) == ("error", "agent_error")
    assert "never got to its first step" in done.result.error and "log in" in done.result.error


def test_a_program_that_cannot_run_is_refused_before_anything_is_asked_or_written(bench, provider):
    other_machine = bench.folder / "agent"
    other_machine.write_bytes(b"\x7fELF\2\1\1" + bytes(9) + b"\2\0\xf3\0" + bytes(44))
    other_machine.chmod(0o755)
    scaffold = program_scaffold(bench, files=str(other_machine), version_command='"$PROGRAM"')
    with pytest.raises(
        InputError, match=r"agent cannot run in this sandbox, which is Linux.*format"
    ):
        bench.run(model="openai/scripted", api_base=provider.url, scaffold=scaffold)
    assert provider.requests == [] and not list(bench.folder.glob("*-run"))


def test_a_program_is_tried_before_a_run_until_it_has_passed_as_it_is(bench, monkeypatch):
    checks, check = [], ProgramAgent.check_installation
    monkeypatch.setattr(
        ProgramAgent, "check_installation", lambda *given: checks.append(1) or check(*given)
    )
    file = bench.folder / "agent"

    def count_checks(script, **settings):
        file.write_text(f"#!/bin/sh\n{script} # {bench.folder}\n")
        file.chmod(0o755)
        settings = {"files": str(file), "version_command": '"$PROGRAM"'} | settings
        checks.clear()
        bench.run(scaffold=program_scaffold(bench, "true", **settings))
        return len(checks)

    assert [count_checks("true"), count_checks("true")] == [2, 1]  # one is the attempt's own
    for script, settings in [("false", {}), ("false", {}), ("true", {"version_command": "false"})]:
        with pytest.raises(InputError, match="cannot run in this sandbox"):
            count_checks(script, **settings)


def test_doctor_tries_a_program_with_a_scripted_model(bubblewrap_bench):
    bench = bubblewrap_bench

    def doctor(**settings):
        scaffold = program_scaffold(bench, **settings)
        return invoke("doctor", bench.write_task(), "--sandbox", "local", "-s", scaffold)

    working, wrong = doctor(), doctor(protocol="anthropic-messages")
    assert "scripted 1.0 asked a scripted model, and ran its command" in working.stdout
    assert "is not in the scaffold's protocol" in " ".join(wrong.stdout.split())
    assert (working.returncode, wrong.returncode) == (0, 1)


def test_after_a_kill_finished_attempts_are_kept_and_all_that_was_spent_is_counted(bench, provider):
    fixes, ends = completion(bash(shop.FIX_COMMAND)), completion(content="Done.")
    provider.answers.extend([fixes, ends, completion(bash("sleep 600")), fixes, ends])
    run, scaffold = bench.new_path("run"), program_scaffold(bench)
    options = {"api_base": provider.url, "price": "1000,0", "attempts": 2, "workers": 1}
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    arguments = [bench.write_task(), "-m", "openai/scripted", "-s", scaffold, "-o", run]
    with started("run", *arguments, *flags, *bench.flags()) as process:
        wait_until(lambda: attempts_that_said(run, "sleep 600"))
        process.send_signal(signal.SIGKILL)
    bench.run_all("openai/scripted", scaffold=scaffold, output=run, **options)

    summary = swe_eval.read_report(run).summary
    assert (summary.resolved, len(provider.requests)) == (2, 5)
    assert (summary.cost_usd, summary.discarded_cost_usd) == (pytest.approx(4), pytest.approx(1))
