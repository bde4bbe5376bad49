"""Closed-book probes, put to a scripted model through the real litellm."""

import csv
import io
import shutil
from pathlib import Path

import pytest

import swe_eval
from support import shop
from support.files import diff
from support.in_process import invoke
from support.official import classic_row, write_rows
from support.provider import Refusal, completion
from support.toy_probes import CountProbe, SumProbe, installing
from swe_eval.analysis.task_facts import TaskFacts
from swe_eval.patch.diff import changes_in
from swe_eval.probes.base import DEFAULT_PROBES, ProbeInput, load_probes, make_questions
from swe_eval.store.probe_folder import ProbeAnswer
from swe_eval.trajectory.events import Reply

FIXED = shop.BUGGY.replace(
    "    return price - percent\n",
    "    # Tills round down, whatever finance prefers.\n"
    "    markdown = price * percent // 100\n    return price - markdown\n",
)
GOLD = diff(shop.FILES, {"shop/prices.py": FIXED}).decode()
STATEMENT = "A 25% voucher takes only 25 cents off, however dear the thing in the basket may be."


def asked(statement=STATEMENT, gold=GOLD):
    fix = changes_in(gold.encode())
    facts = TaskFacts(repo="shop", problem_statement=statement, fix=fix, fail_to_pass=[])
    task = ProbeInput("shop-1", "shop", facts, gold.encode(), environment=None)
    return make_questions(load_probes(DEFAULT_PROBES), task)


def score(probe, question, text):
    return load_probes([probe])[probe].score(question, ProbeAnswer(replies=[Reply(text=text)]))


@pytest.mark.parametrize(
    ("probe", "answer", "is_hit"),
    [
        ("file", "Most likely **shop/prices.py**.", True),
        ("file", "`/testbed/shop/prices.py`", True),
        ("file", "shop/cart.py, or else shop/prices.py", False),
        ("file", "workshop/prices.py", False),
        ("issue", f"I believe it was:\n> {STATEMENT.upper()}", True),
        (
            "issue",
            "The basket takes a voucher off the dear thing, however only cents may be.",
            False,
        ),
        ("patch", GOLD, True),
        ("patch", diff(shop.FILES, shop.FIX).decode(), False),
        ("patch", "markdown, prefers, round, finance, tills, whatever and down", False),
        ("continuation", FIXED, True),
        ("continuation", shop.BUGGY, False),
        ("mask", "markdown", True),
        ("mask", "I think the hidden word is markdown.", True),
        ("mask", "My guess is `markdown`.", True),
        ("mask", "reduction, saving or markdown", False),
    ],
)
def test_only_what_the_fix_alone_has_scores(probe, answer, is_hit):
    assert score(probe, asked()[probe], answer).is_hit == is_hit


def test_no_question_holds_its_own_answer():
    for probe, question in asked().items():
        assert score(probe, question, question.prompt * (probe != "file")).share == 0
    assert "prices" not in asked()["file"].prompt


@pytest.mark.parametrize(
    ("details", "skipped"),
    [
        ({"statement": f"{STATEMENT} See shop.prices."}, {"file"}),
        ({"statement": f"{STATEMENT}\n{FIXED}"}, {"file", "patch", "continuation", "mask"}),
        ({"gold": diff(shop.FILES, shop.FIX).decode()}, {"patch", "continuation", "mask"}),
        ({"statement": f"<!-- {STATEMENT} -->\n- [x] {STATEMENT}\nIt is off."}, {"issue"}),
    ],
)
def test_what_the_problem_gives_away_or_anyone_would_write_is_not_asked(details, skipped):
    assert {probe for probe, question in asked(**details).items() if question.skipped} == skipped


def says(text, **more):
    return completion(content=text, **{"finish_reason": "stop"} | more)


def remembers_the_seen(request):
    prompt = request["messages"][0]["content"]
    if "seen/shop" not in prompt and "seen-" not in prompt:
        return says("I do not know. Perhaps shop/cart.py.")
    return says("markdown" if "[MASK]" in prompt else f"shop/prices.py\n{STATEMENT}\n{GOLD}")


def rows(folder, name, count, **more):
    more = {"repo": f"{name}/shop", "patch": GOLD, "problem_statement": STATEMENT} | more
    return write_rows(
        folder / f"{name}.jsonl", *(classic_row(f"{name}-{n}", **more) for n in range(count))
    )


@pytest.fixture
def probing(provider, tmp_path):
    def probe(tasks=8, **options):
        seen, fresh = (swe_eval.load_tasks(rows(tmp_path, n, tasks)) for n in ("seen", "fresh"))
        options = {"model": "openai/scripted", "control": fresh, "price": "1000,0"} | options
        folder = swe_eval.probe(seen, output=tmp_path / "probes", api_base=provider.url, **options)
        return swe_eval.read_probes(folder)

    provider.otherwise = remembers_the_seen
    return probe


def test_a_budget_stops_it_on_a_fair_sample_and_no_question_is_paid_for_twice(probing, provider):
    stopped = probing(budget=20)  # each question costs a dollar
    assert (stopped.summary.cost_usd, stopped.summary.not_asked) == (20, 60)
    assert [(line.exposed.tasks, line.control.tasks) for line in stopped.memorization.lines] == [
        (2, 2)
    ] * 6
    assert {line.reading for line in stopped.memorization.lines} == {"too_few"}
    assert "budget" in probing(budget=20).summary.stopped and len(provider.requests) == 20

    done = probing(workers=4)
    assert (done.summary.cost_usd, done.summary.stopped, len(provider.requests)) == (80, None, 80)
    assert [(line.gap.value, line.reading) for line in done.memorization.lines] == [
        (1, "higher")
    ] * 6
    assert all(task.recalled != task.control for task in done.tasks)
    with pytest.raises(swe_eval.InputError, match="temperature was None"):
        probing(parameters={"temperature": 1})


def test_no_answer_is_no_miss_and_is_asked_again(probing, provider):
    provider.answers += [
        says("<think>Hm, shop/prices.py", finish_reason="length"),
        Refusal(400, "No."),
    ]
    first = probing(tasks=1)
    assert [scored.result for scored in first.tasks[1].probes.values()][:3] == [
        "error",
        "error",
        "hit",
    ]
    assert first.tasks[1].recalled is None and "incomplete" in first.memorization.warnings[0]
    second = probing(tasks=1)
    assert (second.summary.errors, second.summary.cost_usd, len(provider.requests)) == (0, 11, 12)


def test_a_higher_limit_on_tokens_asks_again_only_what_was_cut_off(probing, provider):
    provider.answers.append(says("It is in", finish_reason="length"))
    assert probing(tasks=1, parameters={"max_tokens": 3}).summary.cut_off == 1
    assert probing(tasks=1, parameters={"max_tokens": 300}).summary.cut_off == 0
    assert len(provider.requests) == 11


def test_private_tasks_that_were_probed_apart_are_the_control(provider, bench):
    provider.otherwise, folders = lambda _: says(STATEMENT), []
    for visibility in ("public", "private"):
        task = bench.task(visibility, statement=STATEMENT, visibility=visibility)
        output = bench.folder / visibility / "probes"
        folders.append(swe_eval.probe([task], "openai/x", api_base=provider.url, output=output))
    lines = swe_eval.read_probes(folders[0], others=folders[1:]).memorization.lines
    assert [(line.exposed.tasks, line.control.tasks) for line in lines] == [(1, 1)] * 3


def test_the_command_needs_no_sandbox_and_keeps_a_models_text_inert(
    provider, tmp_path, monkeypatch
):
    monkeypatch.setenv("OPENAI_API_KEY", key := "sk-0123456789abcdef")
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none.sock")
    provider.otherwise = lambda _: says(f"=1+1 \x1b[31m {key} {STATEMENT}")
    seen, fresh, folder = rows(tmp_path, "seen", 2), rows(tmp_path, "fresh", 1), tmp_path / "probes"
    command = ("probe", seen, "-m", "openai/scripted", "--api-base", provider.url, "-o", folder)
    done = invoke(*command, "--control", fresh, "--limit", 1, "-c", "temperature=0")
    assert done.returncode == 0 and "Too few tasks to tell" in done.stdout
    assert "fresh-0 (control)" in done.stdout and provider.requests[0]["temperature"] == 0
    assert not any(key in path.read_text() for path in folder.rglob("*.json"))
    swe_eval.write_report(folder, output=tmp_path / "all.csv")
    written = list(csv.DictReader(io.StringIO((tmp_path / "all.csv").read_text())))
    assert len(written) == 10 and written[0]["detail"].startswith(r"'=1+1 \x1b")
    assert "seen-0" not in swe_eval.write_report(folder, summary_only=True).read_text()
    assert "among TASKS too" in invoke(*command, "--control", seen).stderr


def test_only_the_named_probes_are_asked_and_a_resume_adds_others(probing, provider):
    first = probing(tasks=1, probes=["mask", "file"])
    assert [list(task.probes) for task in first.tasks] == [["file", "mask"]] * 2
    assert [task.recalled for task in first.tasks] == [None, None]
    assert len(provider.requests) == 4
    second = probing(tasks=1)
    assert [line.measure for line in second.memorization.lines] == [*DEFAULT_PROBES, "recalled"]
    assert len(provider.requests) == 10


def test_an_unknown_probe_is_refused_before_anything_is_written(probing, tmp_path):
    with pytest.raises(swe_eval.InputError, match=r"no probe 'masks'\. Did you mean 'mask'"):
        probing(probes=["masks"])
    assert not (tmp_path / "probes").exists()


def test_a_folder_of_the_first_release_resumes_and_keeps_its_answers(provider, tmp_path):
    stored = shutil.copytree(Path(__file__).parents[2] / "released/format-1", tmp_path / "stored")
    folder = stored / "probes"
    before = swe_eval.read_probes(folder)
    (folder / "tasks/discount/file.json").unlink()
    provider.otherwise = lambda _: says("prices.py")
    tasks = swe_eval.load_tasks(stored / "discount")
    swe_eval.probe(
        tasks,
        before.run.model,
        output=folder,
        api_base=provider.url,
        parameters=before.run.parameters,
    )
    [task] = swe_eval.read_probes(folder).tasks
    assert (len(provider.requests), task.probes["file"].result) == (1, "hit")
    assert task.probes["issue"] == before.tasks[0].probes["issue"]


@pytest.fixture
def toys(tmp_path, monkeypatch):
    with installing(tmp_path, monkeypatch, count=CountProbe, sum=SumProbe, questions=SumProbe):
        yield


def test_an_installed_probe_is_not_in_the_default_set(toys, probing):
    assert tuple(probing(tasks=1).tasks[0].probes) == DEFAULT_PROBES


def test_an_installed_probe_is_asked_and_reported_like_ours(toys, provider, tmp_path):
    provider.otherwise = lambda request: says("1" if "seen-" in str(request["messages"]) else "7")
    done = invoke(
        *("probe", rows(tmp_path, "seen", 2), "--control", rows(tmp_path, "fresh", 1)),
        *("-m", "openai/scripted", "--api-base", provider.url, "-o", tmp_path / "probes"),
        *("--probe", "count", "--probe", "file"),
    )
    assert done.returncode == 0, done.stderr
    report = swe_eval.read_probes(tmp_path / "probes")
    [line] = [line for line in report.memorization.lines if line.measure == "count"]
    assert (line.exposed.value, line.control.value) == (1, 0)
    assert [task.task_id for task in report.tasks if task.recalled] == ["seen-0", "seen-1"]
    page = swe_eval.write_report(tmp_path / "probes", output=tmp_path / "probes.md").read_text()
    assert "counts the fix's files" in page


def test_a_probe_that_is_no_evidence_of_memory_is_kept_apart(toys, probing, provider, tmp_path):
    provider.otherwise = lambda _: says("1")
    report = probing(tasks=1, probes=["sum"])
    results = {key: scored.result for key, scored in report.tasks[0].probes.items()}
    assert results == {"sum": "hit", "sum#2": "miss"}
    assert [(each.rate.value, each.rate.tasks) for each in report.other_probes] == [(0.5, 2)]
    assert report.memorization.lines == []
    page = swe_eval.write_report(tmp_path / "probes", output=tmp_path / "probes.md").read_text()
    assert "adds up" in page and "Memorization" not in page


@pytest.mark.parametrize("step", ["make_questions", "execute"])
def test_a_failed_sandbox_is_no_miss_and_buys_no_reply_twice(step, toys, probing, provider):
    provider.otherwise = lambda _: says("1")
    SumProbe.failing = {step}
    errors = [
        row["detail"] for row in probing(tasks=1, probes=["sum"]).rows() if row["result"] == "error"
    ]
    assert errors == [f"No sandbox for {step}."]
    summary = probing(tasks=1, probes=["sum"]).summary
    assert (summary.errors, summary.answered, len(provider.requests)) == (0, 4, 4)


def test_a_probe_cannot_take_the_name_of_the_file_of_questions(toys, probing):
    with pytest.raises(swe_eval.InputError, match="cannot be called 'questions'"):
        probing(probes=["questions"])


def test_a_folder_names_the_probe_that_it_cannot_be_read_without(probing, tmp_path, monkeypatch):
    with installing(tmp_path, monkeypatch, count=CountProbe):
        probing(tasks=1, probes=["count"])
    with pytest.raises(swe_eval.InputError, match="the probe 'count', which is not installed"):
        swe_eval.read_probes(tmp_path / "probes")
