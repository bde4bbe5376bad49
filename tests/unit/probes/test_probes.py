"""Closed-book probes, put to a scripted model through the real litellm."""

import csv
import io

import pytest

import swe_eval
from support import shop
from support.files import diff
from support.in_process import invoke
from support.official import classic_row, write_rows
from support.provider import Refusal, completion
from swe_eval.analysis.attempt_data import TaskFacts
from swe_eval.patch.diff import changes_in
from swe_eval.probes.questions import questions_about
from swe_eval.probes.scoring import score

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
    return questions_about("shop-1", "shop", facts, gold.encode())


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
