"""`tasks mine` from end to end, on made-up histories."""

import json
from datetime import date

import pytest

import swe_eval
from support import shop
from support.files import commit
from support.in_process import invoke
from support.polyglot import GO, PROJECTS
from support.provider import completion
from swe_eval import InputError
from swe_eval.authoring.mine import trial

OTHER_TESTS = """
import datetime, os, pytest

def test_alternates():
    os.mkdir("ran") if not os.path.exists("ran") else (os.rmdir("ran"), 1 / 0)

@pytest.mark.parametrize("day", [str(datetime.datetime.utcnow().date())])
def test_today(day): pass

@pytest.mark.parametrize("year", [datetime.date.today().year + 1])
def test_next_year(year): pass

def test_always_fails(): assert 0
"""
ONLY_FLAKY = "import os, shop.rate\n\ndef test_once(): os.mkdir('ran')\n"
SPINS = "def test_spin():\n    import shop.spin\n"
RATE = {
    "shop/rate.py": "RATE = 20\n",
    "tests/test_rate.py": "from shop.rate import RATE\n\ndef test_rate(): assert RATE == 20\n",
}
GO_TEST_OF_DATA = """package prices
import ("fmt"; "os"; "testing")
func TestData(t *testing.T) {
    if want, _ := os.ReadFile("testdata/want"); fmt.Sprint(Discounted(200, 50)) != string(want) {
        t.Fail()
    }
}
"""


def everything_in(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.fixture
def repo(tmp_path):
    hangs = "import time\nwhile True: time.sleep(1)\n"
    commit(tmp_path / "shop", shop.FILES | {"shop/spin.py": hangs})
    hidden = {"tests/test_prices.py": shop.NEW_TESTS + OTHER_TESTS}
    written = {"GIT_AUTHOR_DATE": "2024-03-04T12:00:00Z"}
    commit(tmp_path / "shop", shop.FIX | hidden, "Divide by 100 in prices.py (#12)", **written)
    return tmp_path / "shop"


@pytest.fixture
def mine(bench, repo):
    ready = {"setup": [], "shared_setup": shop.SHARED_SETUP, "repeats": 2}
    return lambda **options: swe_eval.mine(repo, bench.tasks, **bench.where | ready | options)


def test_only_sound_tasks_are_written_and_a_second_call_goes_on(bench, repo, mine, monkeypatch):
    monkeypatch.setattr(trial, "PATIENCE_SECONDS", 0)
    commit(repo, {"shop/rate.py": "x = 1\n", "tests/test_rate.py": ONLY_FLAKY})
    commit(repo, {"shop/cart.py": "# tidied\n", "tests/test_cart.py": "def test_a(): pass\n"})
    commit(repo, {"shop/spin.py": "pass\n", "tests/test_spin.py": SPINS})
    untouched = everything_in(repo)
    mined = mine(workers=2, limit=1, test_seconds=8)
    assert {each.reason: each.count for each in mined.dropped} == {
        "the tests hang without the fix": 1,
        "no test goes from failing to passing": 1,
        "every target test is flaky": 1,
    }
    assert everything_in(repo) == untouched

    [task] = swe_eval.load_tasks(bench.tasks)
    assert (task.spec.fail_to_pass, task.spec.pass_to_pass) == (shop.TARGETS, shop.OTHERS)
    assert (task.spec.created_at, task.spec.visibility) == (date(2024, 3, 4), "private")
    assert "discounted(price, 25)  # should equal 1500; now it is 1975" in task.problem_statement
    assert "marks" not in (task.folder / "task.yaml").read_text()
    assert bench.validate(task).valid
    broken = shop.FIX | {"shop/cart.py": "def total(items):\n    return 0\n"}
    assert bench.grade(broken, task).grade.failing == ["tests/test_cart.py::test_total"]

    (task.folder / "problem_statement.md").write_text("In better words.")
    again = mine(test_seconds=8)
    assert (again.tasks, again.timings, len(again.dropped)) == ([task.id], [], 3)
    assert swe_eval.load_tasks(bench.tasks)[0].problem_statement == "In better words."


@pytest.mark.slow
@pytest.mark.parametrize("all_tests", [False, True])
def test_files_that_hang_or_cannot_be_loaded_are_left_out_of_the_suite(
    bench, repo, mine, all_tests
):
    bad = {"tests/test_spin.py": "import shop.spin\n", "tests/test_gone.py": "import gone\n"}
    commit(repo, bad | {"tests/test_exit.py": "import os\ndef test_exit(): os._exit(0)\n"})
    commit(repo, RATE)
    mined = mine(limit=1, suite_seconds=12, all_tests=all_tests, test_seconds=24)
    [task] = swe_eval.load_tasks(bench.tasks)
    assert {*shop.TARGETS, *shop.OTHERS} == set(task.spec.pass_to_pass)
    [said] = mined.tests
    assert "the whole suite but for 3 files" in said and "test_spin.py" in said
    assert f"# The tests are {said}." in (task.folder / "task.yaml").read_text()


@pytest.mark.slow
def test_a_suite_that_is_too_slow_is_waited_for_once(bench, repo, mine):
    slow = "import time\ndef test_slow(): time.sleep(60)\n"
    commit(repo, {f"tests/test_slow_{number}.py": slow for number in range(5)})
    commit(repo, RATE)
    commit(
        repo, {path.replace("rate", "fee"): x.replace("rate", "fee") for path, x in RATE.items()}
    )
    mined = mine(limit=2, workers=1, suite_seconds=6)
    why = "only the commit's test files, since the whole suite takes over 6 seconds"
    assert mined.tests == {why: 2}
    assert mined.timings[0].tests > mined.timings[1].tests + 6


def test_a_model_writes_from_the_symptoms_where_no_issue_does(bench, repo, mine, provider):
    tests = {"tests/test_rate.py": "from shop.rate import *\n\ndef test_rate(): assert RATE\n"}
    commit(repo, {"shop/rate.py": "RATE = 'in the fix alone'\n"} | tests, "Its cause; see #13")
    issues = bench.file("issues.json", json.dumps([{"number": 12, "title": shop.STATEMENT}]))
    provider.answers.append(completion(content="There is no RATE.", finish_reason="stop"))
    model = {"model": "openai/scripted", "api_base": provider.url, "price": "1000,0"}
    mined = mine(issues=issues, suite_seconds=0, **model)
    statements = {task.problem_statement for task in swe_eval.load_tasks(bench.tasks)}
    [written] = statements - {shop.STATEMENT}
    assert written.startswith("There is no RATE.") and "`shop.rate`" in written
    assert mined.cost_usd == 1
    assert mined.tests == {"only the commit's test files, since that was asked for": 2}
    asked = str(provider.requests)
    assert "No module named" in asked and "in the fix" not in asked and "cause;" not in asked


@pytest.mark.parametrize(
    ("setup", "cause"), [(["echo no such package; exit 7"], "no such package"), ([], "pytest")]
)
def test_a_setup_that_keeps_failing_stops_the_command_with_its_cause(repo, mine, setup, cause):
    for name in "abc":
        commit(repo, {f"shop/{name}.py": "1", f"tests/test_{name}.py": ""})
    with pytest.raises(InputError, match=rf"(?s)first 3 .*{cause}.*Give a `setup`"):
        mine(setup=setup, shared_setup=[], env={"PYTHONHOME": "/nowhere"})


@pytest.mark.slow
def test_commits_share_dependencies_and_see_nothing_later(docker_bench, repo, monkeypatch):
    monkeypatch.setenv("SWE_EVAL_SETUP_SECRETS", "INDEX_LOGIN")
    monkeypatch.setenv("INDEX_LOGIN", "hunter2hunter2")
    later = "def rate():\n    return 'a line of a later fix'\n"
    tests = "from shop.rate import rate\n\ndef test_rate(): rate()\n"
    commit(repo, {"shop/rate.py": later, "tests/test_rate.py": tests})
    # As when a dependency brings a newer release of the project along.
    copy = f"mkdir -p /opt/shop; echo {later.split(':')[1].strip()!r} >/opt/shop/rate.py"
    shared = f"[[ $INDEX_LOGIN == hunter* ]] && ls -A >/saw && cat tox.ini >/dev/null; {copy}"
    options = ["--image", docker_bench.image, "--setup", "", "--shared-setup", shared]
    done = invoke("tasks", "mine", repo, "-o", docker_bench.tasks, "--repeats", 2, *options)
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("running shared_setup") == 1
    assert "1  the image holds a copy of the fix" in done.stdout and "1 task in" in done.stdout

    [task] = swe_eval.load_tasks(docker_bench.tasks)
    look = "cat /saw; ls shop/rate.py; git log --all --oneline | wc -l; echo $INDEX_LOGIN."
    attempt = docker_bench.run(look, shop.FIX_COMMAND, task=task)
    assert attempt.outcome == "resolved"
    assert attempt.outputs[0].startswith("tox.ini\nls: cannot access")
    assert "\n1\n.\n" in attempt.outputs[0]
    stored = [p.read_bytes() for p in docker_bench.folder.rglob("*") if p.is_file()]
    assert not any(b"hunter2" in content for content in stored)


def test_a_secret_that_setup_leaves_in_a_file_keeps_the_image_from_being_saved(
    docker_bench, monkeypatch
):
    monkeypatch.setenv("NPM_CONFIG_REGISTRY", "http://me:hunter2@127.0.0.1:1/")
    task = docker_bench.task(setup=["echo $NPM_CONFIG_REGISTRY >~/.npmrc"])
    error = docker_bench.run(task=task).result.error
    assert "left the secret of NPM_CONFIG_REGISTRY in /root/.npmrc" in error


def test_a_long_output_gives_away_no_part_of_a_secret(bench, monkeypatch):
    monkeypatch.setenv("PIP_EXTRA_INDEX_URL", "http://deploy:hunter2hunter2@127.0.0.1:1/")
    chatter = "printf %980s | tr ' ' x; echo $PIP_EXTRA_INDEX_URL; seq 2000; exit 1"
    error = bench.run(task=bench.task(setup=[chatter])).result.error
    assert "characters cut" in error and "hunter" not in error


@pytest.mark.slow
def test_a_go_commit_that_changes_only_test_data_runs_every_package(polyglot_bench, tmp_path):
    files = {"prices/a_test.go": GO_TEST_OF_DATA, "prices/testdata/want": "150"}
    commit(tmp_path / "shop", GO.files | files)
    commit(tmp_path / "shop", GO.fix | {"prices/testdata/want": "100"})
    options = {"image": polyglot_bench.image, "setup": [], "repeats": 2}
    swe_eval.mine(tmp_path / "shop", polyglot_bench.tasks, **options)
    [task] = swe_eval.load_tasks(polyglot_bench.tasks)
    assert task.spec.fail_to_pass == ["prices/a_test.go::TestData"]
    assert task.spec.pass_to_pass == ["cart_test.go::ExampleTotal"]


@pytest.mark.slow
@pytest.mark.parametrize("runner", ["go", "node", "junit"])
def test_other_runners_get_the_whole_suite_and_a_statement(polyglot_bench, tmp_path, runner):
    project = PROJECTS[runner]
    start = 'const { it } = require("node:test");\n' if runner == "node" else ""
    other = {} if runner == "go" else {"test/other.test.js": f'{start}it("Total", () => {{}});\n'}
    commit(tmp_path / "shop", project.files | other)
    commit(tmp_path / "shop", project.fix | project.hidden)
    how = {"runner": runner, "test_command": project.spec.get("test_command"), "repeats": 2}
    options = {"image": polyglot_bench.image, "setup": []} | how
    mined = swe_eval.mine(tmp_path / "shop", polyglot_bench.tasks, **options)
    [task] = swe_eval.load_tasks(polyglot_bench.tasks)
    assert mined.tests == {"the whole suite": 1}
    assert any(test.endswith("Total") for test in task.spec.pass_to_pass)
    assert "iscounted(price, 25)" in task.problem_statement
    assert "Now it fails" in task.problem_statement and "takes 25%" not in task.problem_statement
    assert polyglot_bench.grade(task.gold_patch, task).outcome == "resolved"
