"""`analyze --ask`, through litellm, with a scripted judge on loopback."""

import csv
import io
import json
import re

import pytest

import swe_eval
from support import other_tools
from support.conversations import Script
from support.files import write_tree
from support.in_process import invoke
from support.provider import Refusal, completion
from swe_eval import InputError
from swe_eval.store.results import work_out_result
from swe_eval.store.run_folder import RunFolder
from swe_eval.trajectory.log import TrajectoryLog

QUESTION = "Did it reproduce the bug first?"
COMMAND = "python reproduce.py"
TASKS = [f"shop__shop-{number}" for number in range(1, 9)]


def reproducing():
    return Script().runs("ls", "shop").runs(COMMAND, "ValueError").stops()


def rewrite(run, task_id, script):
    """Give an attempt another trajectory, as a resume does."""
    folder = RunFolder(run)
    task, attempt = folder.find(task_id, 1)
    TrajectoryLog(attempt.trajectory_path).replace(script.events)
    attempt.save_result(work_out_result(folder, task, attempt))


def imported(folder, tasks=TASKS, **options):
    """A run in which the first half of the tasks is resolved."""
    files = {f"{task}.traj.json": json.dumps(other_tools.mini_1()) for task in tasks}
    outcomes = {
        "resolved_ids": tasks[: len(tasks) // 2],
        "unresolved_ids": tasks[len(tasks) // 2 :],
    }
    write_tree(folder, {"outcomes.json": json.dumps(outcomes)})
    logs = write_tree(folder / "logs", files)
    outcomes_path = folder / "outcomes.json"
    return swe_eval.import_run(logs, outcomes=outcomes_path, output=folder / "run", **options)


@pytest.fixture
def run(tmp_path):
    """Three of the four successes reproduce the bug, and one of the four failures."""
    path = imported(tmp_path)
    for task in (*TASKS[:3], TASKS[-1]):
        rewrite(path, task, reproducing())
    return path


def says(text, tokens=1000):
    usage = {"prompt_tokens": tokens, "completion_tokens": 10, "total_tokens": tokens + 10}
    text = text if isinstance(text, str) else json.dumps(text)
    return completion(content=text, finish_reason="stop", usage=usage)


def by_rule(request):
    """Say yes if a step runs the script, or the notes on earlier steps say that one did."""
    record = request["messages"][-1 if len(request["messages"]) < 3 else 1]["content"]
    found = re.search(rf"STEP (\d+)\n\S+ calls Bash\n{COMMAND}|Seen at (\d+)", record)
    step = found and int(found[1] or found[2])
    if "Do not answer yet" in record:
        return says(f"Seen at {step}" if step else "Nothing yet.")
    return says({"step": step, "quote": step and COMMAND, "answer": "yes" if step else "no"})


@pytest.fixture
def ask(run, provider):
    """Ask, at a dollar a request, and give the problems and the number of requests."""
    provider.otherwise = by_rule

    def analyze(question=QUESTION, judge="openai/scripted", price="1000,0", **options):
        provider.requests.clear()
        problems = swe_eval.analyze(
            run, ask=question, judge=judge, api_base=provider.url, price=price, **options
        )
        return problems, len(provider.requests)

    return analyze


def answers(run):
    results = swe_eval.read_report(run).attempts
    return {result.task_id: result.answers[0] for result in results if result.answers}


def summary(run):
    return swe_eval.read_report(run).summary


def test_the_command_answers_for_failures_and_successes_and_shows_the_step(run, provider):
    provider.otherwise = by_rule
    question = "=Did it <b>reproduce</b> [red]it?"
    judge = ["--judge", "openai/scripted", "--api-base", provider.url, "--price", "1000,0"]
    done = invoke("analyze", run, "--ask", question, "--ask", f" {question}\n", *judge, "-j", 4)
    assert (done.returncode, len(provider.requests)) == (0, 8)
    assert re.search(r"for 8 answers: about [\d,]+ tokens, or \$\d", done.stderr)
    assert re.search(r"Failures +1 +3 +0 +0 +25%\nSuccesses +3 +1 +0 +0 +75%", done.stdout)
    assert question in done.stdout and "$8.00" in done.stdout and TASKS[0] not in done.stdout
    assert not summary(run).opinions

    rows = list(csv.reader(io.StringIO(invoke("report", run, "--format", "csv").stdout)))
    assert rows[0][-4:-2] == [f"answer: {question}", f"answer_step: {question}"]
    assert rows[1][-4:-1] == ["yes", "2", COMMAND]
    assert f"question at step 2: {question} Yes." in invoke("replay", run, TASKS[0]).stdout
    swe_eval.write_report(run, "html")
    pages = "".join(path.read_text() for path in run.glob("report/**/*.html"))
    assert re.search(r'&lt;b&gt;reproduce[^<]*Yes\.[^<]*<a [^>]*href="#step-2"', pages)
    assert "<b>reproduce" not in pages


def test_the_judge_cannot_tell_a_failure_from_a_success(ask, provider):
    sent = []
    for task in (TASKS[0], TASKS[-1]):
        assert ask(ids=[task]) == ([], 1)
        sent.append(provider.requests[0]["messages"])
    assert sent[0] == sent[1]


def test_a_repeated_import_keeps_the_answers(tmp_path, provider):
    run, provider.otherwise = imported(tmp_path), by_rule
    swe_eval.analyze(run, ask=QUESTION, judge="openai/scripted", api_base=provider.url)
    assert list(answers(imported(tmp_path))) == TASKS


def test_corrected_outcomes_keep_the_answers_of_attempts_that_are_the_same(ask, run, tmp_path):
    ask()
    imported(tmp_path, TASKS[::-1], redo=True)
    assert len(list(RunFolder(run).discarded())) == 8
    assert list(answers(run)) == TASKS[3:7]  # the others had been given other steps
    assert (ask(), summary(run).questions_cost_usd) == (([], 4), 12)


def restate(run, task_id, **changes):
    folder = RunFolder(run)
    folder.save_task_record(folder.task(task_id).model_copy(update=changes))


def test_an_answer_is_bought_again_only_if_the_judge_had_no_problem_to_read(ask, run):
    restate(run, TASKS[1], problem_statement="")
    rewrite(run, TASKS[1], Script(problem="").runs("ls").stops())
    ask(ids=TASKS[:2])
    for task, requests in ((TASKS[0], 0), (TASKS[1], 1)):
        restate(run, task, problem_statement="As the benchmark words it.")  # import --tasks
        assert ask(ids=[task]) == ([], requests)


def test_answers_are_paid_for_once_and_outlive_analysis_and_other_judges(ask, run, provider):
    assert ask() == ([], 8)
    first = answers(run)
    swe_eval.analyze(run)
    assert (answers(run), ask()) == (first, ([], 0))
    assert ask(judge="openai/other") == ([], 8)
    assert summary(run).questions[0].judges == {"openai/other": 8}
    assert (ask(), answers(run)) == (([], 0), first)
    provider.otherwise = lambda _: says("Hmm.")
    ask(judge="openai/poor", ids=TASKS[:1])
    assert (answers(run), summary(run).questions_cost_usd) == (first, 18)


def test_an_answer_about_an_earlier_trajectory_is_not_current_but_its_cost_counts(ask, run):
    ask()
    rewrite(run, TASKS[0], Script().runs("ls").stops())
    RunFolder(run).attempt(TASKS[1], 1).discard()
    assert sorted(answers(run)) == TASKS[2:]
    assert ask() == ([], 1)
    assert (answers(run)[TASKS[0]].answer, summary(run).questions[0].cost_usd) == ("no", 9)


def test_the_budget_counts_earlier_commands_and_a_stop_leaves_a_shuffled_sample(ask, run):
    (problem,), requests = ask(budget=3, workers=8)
    assert requests == 3 and "Still to ask for: 5 answers" in problem
    (problem,), requests = ask(budget=3)
    assert requests == 0 and "counts the $3.00 that earlier commands paid" in problem
    assert ask(budget=5)[1] == 2
    assert sorted(answers(run)) not in (TASKS[:5], TASKS[-5:])
    assert ask(budget=8) == ([], 3)


def test_the_budget_counts_answers_about_tries_that_have_since_changed(ask, run):
    ask(ids=TASKS[:3], budget=3)
    rewrite(run, TASKS[0], Script().runs("ls").stops())
    RunFolder(run).attempt(TASKS[1], 1).start_over()
    rewrite(run, TASKS[1], Script().runs("ls").stops())
    assert ask(ids=TASKS[:3], budget=3)[1] == 0
    assert ask(ids=TASKS[3:5], budget=2) == ([], 2)


def test_money_is_on_record_before_the_answer_is_complete(ask, run, provider):
    provider.answers.append(says("Hmm."))
    ask(budget=1)
    assert (answers(run), summary(run).questions_cost_usd) == ({}, 1)
    assert ask() == ([], 8)
    assert summary(run).questions[0].cost_usd == 9


def test_an_unknown_price_is_warned_of_and_is_no_cost_of_zero(ask, run, caplog):
    assert ask(price=None) == ([], 8)
    assert "price of openai/scripted is unknown" in caplog.text
    assert summary(run).questions[0].cost_usd is None
    (problem,), requests = ask("Did it?", price=None, budget=5, workers=4)
    assert requests == 1 and "its price is unknown" in problem


def test_a_judge_gets_one_more_try_and_then_its_yes_is_not_counted(ask, run, provider):
    lie = says({"step": 1, "quote": COMMAND, "answer": "yes"})
    provider.answers.extend([lie, Refusal(429, "Slow down.", {"retry-after": "0.01"})])
    assert ask(ids=TASKS[:1]) == ([], 3)
    assert "Step 1 does not have the words" in provider.requests[-1]["messages"][-1]["content"]
    provider.answers.extend([lie, lie])
    assert [ask(ids=TASKS[1:2]) for _ in range(2)] == [([], 2), ([], 0)]
    assert [(a.answer, a.step, a.doubt, a.cost_usd) for a in answers(run).values()] == [
        ("yes", 2, None, 2),
        (None, None, "failed_check", 2),
    ]
    assert dict(summary(run).questions[0].successes) == {
        "yes": 1,
        "no": 0,
        "no_answer": 1,
        "not_asked": 2,
    }


@pytest.mark.parametrize(
    ("said", "requests", "message"),
    [
        ({"answer": "not_yes_or_no"}, 3, "it is no yes/no question, for 3 of 3"),
        ("It did, I think.", 10, "gave no usable answer, for 5 of 5"),
    ],
)
def test_a_question_that_gets_no_answers_is_given_up_early(ask, provider, said, requests, message):
    provider.otherwise = lambda _: says(said)
    problems, made = ask()
    assert made == requests and message in problems[0]
    assert ask() == (problems, 0)


def test_a_providers_error_is_not_stored_as_an_answer(ask, run, provider):
    provider.answers.append(Refusal(400, "No."))
    (problem,), _ = ask()
    assert "gave no answer" in problem and len(answers(run)) == 7
    assert ask() == ([], 1)


@pytest.mark.parametrize("how", ["known", "refuses", "truncates"])
def test_a_trajectory_that_does_not_fit_is_read_whole_in_parts(ask, run, provider, tmp_path, how):
    script = reproducing()
    script.events.pop()
    for number in range(30):
        script.runs(f"cat {number}", "a b " * 250)
    rewrite(run, TASKS[0], script.stops())
    read = []

    def with_small_window(request):
        record = request["messages"][-1]["content"]
        if len(record) < 16_000:
            read.extend(map(int, re.findall(r"STEP (\d+)", record)))
            return by_rule(request)
        assert how != "known"
        too_long = Refusal(400, "This model's maximum context length is 4096 tokens.")
        return too_long if how == "refuses" else says({"answer": "no"}, tokens=4096)

    provider.otherwise = with_small_window
    window = {"context_window": 4096} if how == "known" else {}
    profiles = tmp_path / "models.yaml"
    profiles.write_text(json.dumps({"models": {"small": {"model": "openai/scripted", **window}}}))
    assert ask(judge="small", profiles=profiles, ids=TASKS[:1])[0] == []
    answer = answers(run)[TASKS[0]]
    assert (answer.answer, answer.step, sorted(set(read))) == ("yes", 2, list(range(1, 33)))


def test_a_no_is_not_counted_if_steps_went_unseen(ask, run, tmp_path):
    delegating = Script().says("", ("Task", {"prompt": "Fix it."})).gets("Done.")
    rewrite(run, TASKS[0], delegating.stops())
    ask(ids=TASKS[:1])
    profiles = tmp_path / "models.yaml"
    for window, expected in ((500, None), (50_000, "no")):
        small = {"model": "openai/scripted", "context_window": window}
        profiles.write_text(json.dumps({"models": {"small": small}}))
        ask(judge="small", profiles=profiles, ids=TASKS[3:4])
        assert answers(run)[TASKS[3]].answer == expected
    assert (answers(run)[TASKS[0]].answer, answers(run)[TASKS[0]].doubt) == (None, "not_recorded")


def test_attempts_with_unrecorded_steps_do_not_raise_the_share_of_yes(ask, run):
    for task, command in zip(TASKS, (COMMAND, "ls"), strict=False):
        delegating = Script().runs(command).says("", ("Task", {"prompt": "Fix it."})).gets("Done.")
        rewrite(run, task, delegating.stops())
    ask(ids=TASKS[:4])
    successes = summary(run).questions[0].successes
    assert (successes.yes, successes.no, successes.no_answer) == (1, 1, 2)
    assert answers(run)[TASKS[0]].step == 1 and "said yes" in answers(run)[TASKS[0]].reason


def test_an_attempt_with_no_trajectory_or_no_end_is_counted_as_not_asked(ask, run):
    folder = RunFolder(run)
    for name in ("trajectory.jsonl", "result.json"):
        (folder.attempt(TASKS[0], 1).path / name).unlink()
    (folder.attempt(TASKS[1], 1).path / "grade.json").unlink()
    rewrite(run, TASKS[1], Script().runs("ls"))
    assert ask() == ([], 6)
    asked = summary(run).questions[0]
    assert (asked.without_trajectory, asked.unfinished) == (1, 1)
    assert (asked.successes.not_asked, asked.others.not_asked) == (1, 1)


def test_nothing_is_paid_for_a_task_that_reports_leave_out(ask, run):
    restate(run, TASKS[0], set_aside="invalid")
    assert (ask(), list(answers(run))) == (([], 7), TASKS[1:])


def test_a_dropped_question_leaves_the_reports_and_comes_back_for_nothing(ask, run):
    ask([QUESTION, "Did it reprodcue?"], ids=TASKS[:2])
    with pytest.raises(InputError, match=r"never asked\. Did you mean 'Did it reprodcue"):
        swe_eval.analyze(run, drop_questions="Did it reproduce?")
    swe_eval.analyze(run, drop_questions="Did it reprodcue?")
    assert [each.question for each in summary(run).questions] == [QUESTION]
    assert summary(run).questions_cost_usd == 4
    assert ask("Did it reprodcue?", ids=TASKS[:2]) == ([], 0)
    assert len(summary(run).questions) == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ask": QUESTION, "judge": None}, "`ask` goes with judge="),
        ({"ask": " \n"}, "is empty"),
        ({"ask": ""}, "is empty"),
        ({"ask": "Did it? " * 200}, "Shorten it to 1,000"),
        ({"ask": "Did it\x1b[2J?"}, "has the character"),
    ],
)
def test_a_question_that_cannot_be_asked_is_refused(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        swe_eval.analyze(tmp_path, **{"judge": "openai/scripted", **options})
