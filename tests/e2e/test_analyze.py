"""`analyze --execute` and `--judge`, with scripted agents and a scripted judge."""

import json
import shutil

import pytest

import swe_eval
from support import shop
from support.bench import SUBMIT, Attempted
from support.files import diff
from support.in_process import invoke
from support.provider import SUBMITS, Refusal, bash, completion
from swe_eval import InputError

CART = shop.FILES["shop/cart.py"]
# The tests need prices.py and cart.py. They do not need __init__.py, nor what only it imports.
FIX = shop.FIX | {
    "shop/cart.py": f"{CART}VOUCHERS = True\n",
    "shop/__init__.py": "from shop import _about\n",
    "shop/_about.py": "NAME = 'shop'\n",
}
USES_CART = "\n\ndef test_cart():\n    from shop.cart import VOUCHERS\n"
WRONG_FIX = "sed -i.bak 's/price - percent/price * percent/' shop/prices.py; rm shop/*.bak"


def proved(attempt, **options):
    assert swe_eval.analyze(attempt.path, execute=True, **options) == []
    return Attempted(attempt.path)


def test_execution_tells_a_missed_file_from_wrong_logic(bench, ask):
    hidden = {"tests/test_prices.py": shop.NEW_TESTS + USES_CART}
    targets = [*shop.TARGETS, "tests/test_prices.py::test_cart"]
    task = bench.task(fix=FIX, hidden=hidden, fail_to_pass=targets)
    edits = [completion(bash(shop.FIX_COMMAND)), SUBMITS, completion(bash(WRONG_FIX)), SUBMITS]
    run = ask(*edits, task=task, attempts=2)
    before = [(a.failure.kind, a.failure.basis) for a in run.report.attempts]
    assert before == [("missed_file", "inferred")] * 2

    run = proved(run, unsafe=True, workers=2)
    after = [(a.failure.kind, a.failure.basis) for a in run.report.attempts]
    assert after == [("missed_file", "executed"), ("wrong_logic", "executed")]
    assert run.folder.proof().needed == ["shop/cart.py", "shop/prices.py"]
    assert "with the fix's shop/cart.py added to its patch: resolved." in run.evidence
    assert "It lacks `VOUCHERS = True` at shop/cart.py:6." in run.evidence


def test_execution_shows_one_needed_file_and_a_fix_that_was_broken_again(bubblewrap_bench):
    steps = ["ls", shop.FIX_COMMAND, "echo '(' >>shop/prices.py", "git checkout shop", WRONG_FIX]
    attempt = bubblewrap_bench.run(
        *steps, task=bubblewrap_bench.task(fix=shop.FIX | {"shop/cart.py": f"{CART}X = 1\n"})
    )
    assert attempt.category == "multi_file_semantic"
    attempt = proved(attempt)
    failure = attempt.result.failure
    assert (failure.category, failure.basis) == ("single_file_semantic", "executed")
    assert (failure.tags[0].kind, failure.tags[0].step) == ("solved_then_broken", 3)
    assert "from step 2, resolved; from step 3, shop/prices.py does not compile" in attempt.evidence

    # The proof is stored, so that neither the tasks nor an engine are needed again.
    bubblewrap_bench.tasks.rename(bubblewrap_bench.new_path("moved"))
    assert proved(attempt).result == attempt.result


def test_syntax_is_dated_by_execution_where_the_commands_hide_it(bench):
    hidden = "python -c \"open('shop/pri' + 'ces.py', 'a').write('(')\""
    attempt = bench.run(hidden, "echo >>shop/prices.py")
    assert attempt.result.failure.evidence[0].step == 2
    assert proved(attempt, unsafe=True).result.failure.evidence[0].step == 1


def test_a_published_failure_that_passes_here_proves_nothing(bench):
    task, outcomes = bench.task(), bench.file("outcomes.json", '{"discount": false}')
    predictions = bench.predictions(discount=task.gold_patch)
    run = swe_eval.import_run(
        [], [task], outcomes=outcomes, predictions=predictions, output=bench.new_path("run")
    )
    done = invoke("analyze", run, "--execute", *bench.flags())
    assert (done.returncode, "its patch passes here" in done.stderr) == (1, True)
    attempt = Attempted(run)
    assert (attempt.outcome, attempt.result.failure.basis) == ("unresolved", "inferred")
    assert attempt.folder.proof().doubt_kind == "patch_passes"

    (task.folder / "problem_statement.md").write_text("Another problem.")
    with pytest.raises(InputError, match="has changed since"):
        swe_eval.analyze(run, execute=True, **bench.where)


def test_an_imported_failure_gains_a_log_and_an_old_proof_its_hunks(bench):
    task, outcomes = bench.task(), bench.file("outcomes.json", '{"discount": false}')
    wrong = diff(shop.FILES, {"shop/prices.py": shop.BUGGY.replace("price - ", "price * ")})
    predictions, output = bench.predictions(discount=wrong), bench.new_path("run")
    run = swe_eval.import_run([], [task], outcomes=outcomes, predictions=predictions, output=output)
    folder = Attempted(run).folder
    old_proof = {"format": 1, "base": "python", "steps": 0, "needed": ["shop/prices.py"]}
    (folder.path / "proof.json").write_text(json.dumps(old_proof))
    attempt = proved(Attempted(run), **bench.where)
    assert "assert 50000 == 1500" in folder.test_output()
    assert "// 100` in place of its own change in discounted (shop/prices.py:2)" in attempt.evidence


def says(text):
    return completion(content=text, finish_reason="stop")


def test_a_judges_opinion_is_paid_for_once_and_stands_beside_ours(bench, provider):
    attempt = bench.run(WRONG_FIX)
    judge = {"judge": "openai/scripted", "api_base": provider.url, "price": "1000,0"}
    answer = '```json\n{"reason": "It multiplies.", "category": "Wrong solution"}\n```'
    provider.answers.extend([Refusal(400, "No."), says("Hard to say.")])
    provider.answers.extend([says("") | {"choices": []}, says(answer)])  # billed, though empty
    assert "gave no answer" in swe_eval.analyze(attempt.path, **judge)[0]
    assert "named no category" in swe_eval.analyze(attempt.path, **judge)[0]
    assert [swe_eval.analyze(attempt.path, **judge) for _ in range(2)] == [[], []]
    swe_eval.analyze(attempt.path)

    judged, asked = Attempted(attempt.path), json.dumps(provider.requests)
    assert (len(provider.requests), judged.result.failure) == (4, attempt.result.failure)
    assert judged.report.summary.opinions["openai/scripted"].model_dump() == {
        "categories": {"wrong_solution": 1},
        "cost_usd": 3,
    }
    assert judged.report.summary.cost_usd is None
    assert "price * percent" in asked and "test_discount" in asked
    assert "// 100" not in asked.replace("120 // 100", "") and "single_file" not in asked


def test_the_judge_keeps_to_its_budget(bench, provider):
    run = bench.run(model=bench.script(SUBMIT), attempts=3).path
    provider.otherwise = lambda _: says('{"category": "other"}')
    judge = {"judge": "openai/scripted", "api_base": provider.url, "price": "1000,0"}
    assert len(swe_eval.analyze(run, budget=2, **judge)) == 1
    assert len(provider.requests) == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"budget": 1}, "`budget` goes with judge="),
        ({"sandbox": "local"}, "`sandbox` goes with execute=True"),
        ({"judge": "replay:x"}, "a recording cannot answer"),
        ({"execute": True, "ids": ["nothing"]}, "has the id 'nothing'"),
    ],
)
def test_options_that_cannot_work_are_refused(varied_runs, tmp_path, options, message):
    run = shutil.copytree(varied_runs[0], tmp_path / "run")
    with pytest.raises(InputError, match=message):
        swe_eval.analyze(run, **options)
