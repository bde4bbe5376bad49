"""Resuming, forking and executing again: all restore an attempt from its recorded actions."""

import re
import shutil
import threading

import pytest

import swe_eval
from support import shop
from support.bench import (
    Attempted,
    attempts_that_said,
    started,
    wait_until,
)
from support.in_process import invoke
from support.provider import (
    SUBMITS,
    Refusal,
    anthropic_message,
    bash,
    completion,
    following,
    tool_use,
)
from support.restoring import COUNTING, DOLLAR_A_STEP, stopped_after, with_draft
from swe_eval import InputError

CART = shop.FILES["shop/cart.py"]


def test_a_batch_killed_in_mid_command_buys_no_step_again(bench, provider):
    slow = "echo 2 >>count; sleep 2"
    provider.otherwise = following(COUNTING[0], slow, shop.FIX_COMMAND)
    run, model = bench.new_path("run"), ["-m", "openai/scripted", "--api-base", provider.url]
    with started("run", bench.write_task(), *model, "-o", run, *bench.flags()):
        wait_until(lambda: attempts_that_said(run, "sleep 2"))
    with (run / "attempts/discount/1/trajectory.jsonl").open("a") as file:
        file.write('{"type": "tool_res')
    attempt = bench.run(model="openai/scripted", api_base=provider.url, output=run)
    assert (attempt.outcome, attempt.result.steps, len(provider.requests)) == ("resolved", 4, 4)
    assert b"@@ -0,0 +1,2 @@\n+1\n+2\n" in attempt.patch


def test_sigterm_while_the_model_thinks_keeps_them_too(docker_bench, provider):
    stopped = threading.Event()

    def thinking(request):
        if len(provider.requests) == 4:
            stopped.wait(120)
        return with_draft(request)

    provider.otherwise = thinking
    run, model = docker_bench.new_path("run"), ["-m", "openai/scripted", "--api-base", provider.url]
    with started("run", docker_bench.write_task(), *model, "-o", run) as process:
        wait_until(lambda: len(provider.requests) == 4)
        process.terminate()
        assert process.wait() == 143
    stopped.set()
    attempt = docker_bench.run(model="openai/scripted", api_base=provider.url, output=run)
    assert (attempt.outcome, attempt.result.dropped_steps) == ("resolved", 0)
    assert len(provider.requests) == 7


def test_with_no_saved_files_it_is_cut_back_to_the_step_that_named_a_file(
    bubblewrap_bench, provider
):
    options = stopped_after(4, bubblewrap_bench, provider, with_draft)
    (options["output"] / "attempts/discount/1/checkpoint.gz").write_bytes(b"damaged")
    attempt = bubblewrap_bench.run(**options)
    assert (attempt.outcome, attempt.result.steps, len(provider.requests)) == ("resolved", 6, 8)
    summary = attempt.report.summary
    assert (attempt.result.dropped_steps, summary.cut_back, summary.started_over) == (2, 1, 0)
    assert (summary.cost_usd, summary.discarded_cost_usd) == (6, 2)
    assert (
        "2 later steps dropped. Step 2 showed other files" in invoke("replay", attempt.path).stdout
    )


def test_a_background_job_comes_back_and_a_commit_costs_only_the_later_steps(
    docker_bench, provider
):
    def agent(request):
        outputs = [m["content"] for m in request["messages"] if m["role"] == "tool"]
        steps = [
            "sleep 600 &",
            shop.FIX_COMMAND,
            "git commit -qam $RANDOM$RANDOM; git rev-parse --short HEAD",
            f"git show --stat {outputs[2].split()[0] if outputs[2:] else ''}",
            "pgrep -c sleep",
        ]
        return completion(bash(steps[len(outputs)])) if steps[len(outputs) :] else SUBMITS

    attempt = docker_bench.run(**stopped_after(4, docker_bench, provider, agent))
    assert (attempt.outcome, attempt.result.dropped_steps) == ("resolved", 1)
    assert all(output.endswith("[exit code 0]") for output in attempt.outputs[:5])
    assert len(provider.requests) == 7


def test_a_folder_that_takes_the_place_of_another_is_saved(bubblewrap_bench, provider):
    task = bubblewrap_bench.task(files={"next/prices.py": shop.FIXED, "next/cart.py": CART})
    provider.otherwise = following("rm -r shop; mv next shop")
    same = {"model": "openai/scripted", "api_base": provider.url, "price": DOLLAR_A_STEP}
    run = bubblewrap_bench.run(task=task, budget=1, **same).path
    attempt = bubblewrap_bench.run(task=task, output=run, **same)
    assert attempt.outcome == "resolved" and "that were saved" in invoke("replay", run).stdout


def test_a_fork_has_the_tree_and_the_history_of_its_step_and_pays_only_for_the_rest(ask, provider):
    first = ask(*(completion(bash(command)) for command in COUNTING), SUBMITS, price=DOLLAR_A_STEP)
    provider.otherwise = following("", "", shop.FIX_COMMAND)
    fork = ask(fork=first.path, at=2, hint="See shop/prices.py.", price=DOLLAR_A_STEP, attempts=2)
    assert [(a.outcome, a.steps, a.cost_usd) for a in fork.report.attempts] == [
        ("resolved", 4, 2)
    ] * 2
    assert b"+1\n+2\ndiff" in fork.patch and fork.result.targeting.verdict == "grounded"
    hint = {"role": "user", "content": "See shop/prices.py."}
    assert provider.requests[4]["messages"] == [*provider.requests[2]["messages"], hint]
    assert "after step 2, with the hint: See shop" in invoke("report", fork.path).stdout
    compared = swe_eval.compare(first.path, fork.path)
    assert "with the hint: See" in compared.warnings[-1]
    assert [(change.key, change.a) for change in compared.settings] == [("fork", None)]


def test_a_fork_may_change_the_model_and_the_action_format(ask, provider):
    thinking = {"type": "thinking", "thinking": "Hm.", "signature": "c2lnbmVk"}
    steps = anthropic_message(thinking, tool_use("bash", command="echo hi"))
    kept = {"limits.cost_usd": 9, "model_parameters.temperature": 0.25}
    submits = anthropic_message(tool_use("submit"))
    first = ask(steps, submits, model="anthropic/claude-sonnet-4-5", overrides=kept)
    text = ask(
        completion(content="```bash\necho ho\n```"),
        completion(content="```submit\n```"),
        fork=first.path,
        scaffold="text",
    )
    assert provider.requests[2]["messages"][2:] == [
        {"role": "assistant", "content": "```bash\necho hi\n```"},
        {"role": "user", "content": "hi\n[exit code 0]"},
    ]
    again = ask(SUBMITS, fork=text.path, scaffold="editor")
    roles = [message["role"] for message in provider.requests[4]["messages"]]
    assert roles == ["system", "user", *["assistant", "tool"] * 2]
    assert (again.result.steps, again.result.forked.step) == (3, 2)
    assert again.report.run.scaffold["limits"]["cost_usd"] == 9
    assert provider.requests[4]["temperature"] == 0.25
    assert "c2lnbmVk" not in str(provider.requests[2:])


def test_a_fork_needs_only_the_run_and_says_where_restoring_went_differently(bench):
    first = bench.run("echo $RANDOM$RANDOM", "ls", shop.FIX_COMMAND)
    path = first.folder.trajectory_path
    path.write_text(re.sub(r'("step":2,.*"exit_code"):0', r"\1:1", path.read_text()))
    done = invoke("run", "--fork", first.path, "--at", 2, "--unsafe", "-o", bench.folder / "fork")
    fork = Attempted(bench.folder / "fork")
    assert (fork.outcome, fork.report.run.sandbox) == ("resolved", "local")
    assert dict(fork.result.forked) == {
        "step": 2,
        "output_differs_at": 1,
        "exit_code_differs_at": 2,
    }
    assert "Step 2 ended differently when it was restored" in done.stdout
    assert "--- step 3" in done.stderr and "--- step 2" not in done.stderr


def test_a_fork_that_cannot_be_made_is_refused_before_any_work(bench):
    run = bench.run("ls", "ls").path
    for options, message in (
        ({"at": 3}, "gone on from is 2. Lower `at`"),
        ({"attempt": 2}, "has no attempt 2"),
        ({"overrides": {"limits.steps": 2}}, "Raise 'limits.steps' in `overrides`"),
        ({"overrides": {"limits.attempt_seconds": 1e-6}}, "Raise 'limits.attempt_seconds'"),
        ({"output": run}, "is the run that is forked"),
        ({"show_tests": "all"}, "a fork has the tests"),
        ({"fork": None, "hint": "Hm."}, "go with `fork`"),
        ({"task": bench.task(statement="Another.", repo=bench.task().spec.repo)}, "has changed"),
    ):
        with pytest.raises(InputError, match=message):
            bench.run(**{"fork": run} | options)
    assert list(bench.folder.glob("*-run")) == [run]


def test_a_forked_run_does_not_choose_where_a_key_is_sent(ask, bench):
    with pytest.raises(InputError, match="name the address again"):
        swe_eval.run([bench.task()], fork=ask(SUBMITS).path, unsafe=True)


def test_executing_again_shows_the_first_step_that_differs_and_ignores_the_clock(bench):
    noise = "date '+%F %T.%N'; mktemp; python -c 'print(object())'"
    run = bench.run(noise, "echo $RANDOM$RANDOM; echo same", "echo $RANDOM$RANDOM >file").path
    done = invoke("replay", run, "discount", "--execute", "--unsafe")
    assert done.returncode == 1 and "step 2 is the first whose output differs" in done.stdout
    assert "\n same\n" in done.stdout and "The patch differs" in done.stdout
    shutil.move(bench.tasks, bench.folder / "moved")
    with pytest.raises(InputError, match="which is gone"):
        swe_eval.execute_again(run, "discount", unsafe=True)
    early = invoke(
        "replay", run, "--execute", "--step", 1, "--tasks", bench.folder / "moved", "--unsafe"
    )
    assert early.returncode == 0 and "were ignored in 1 of them" in early.stdout


def test_a_hint_waits_for_the_result_of_a_call_that_was_left_open(ask, provider):
    first = ask(completion(bash("ls")), SUBMITS)
    path = first.folder.trajectory_path
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:2]))
    ask(SUBMITS, fork=first.path, hint="Hm.")
    assert [m["role"] for m in provider.requests[-1]["messages"][2:]] == [
        "assistant",
        "tool",
        "user",
    ]


@pytest.mark.parametrize("others_answered", [True, False])
def test_a_provider_that_fails_twice_on_one_conversation_alone_has_refused_it(
    ask, bench, provider, others_answered
):
    down = Refusal(500, "Down.")

    def answer(request):
        is_check = request["messages"][-1]["content"] == "Say OK."
        return SUBMITS if others_answered and is_check else down

    provider.otherwise = answer
    same = {"output": bench.new_path("run"), "overrides": {"limits.retries": 0}}
    provider.answers += [completion(bash("ls")), down, SUBMITS]
    assert ask(**same).outcome == "error"
    result = ask(**same).result
    assert result.stop_reason == ("conversation_refused" if others_answered else "model_error")
    assert result.steps == 1
