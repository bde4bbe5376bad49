"""Writing mined statements again. None of it may start a sandbox."""

import json

import pytest

import swe_eval
from support import shop
from support.in_process import invoke
from support.mined import mine_untried
from support.provider import completion
from swe_eval import InputError
from swe_eval.authoring.mine.symptoms import Symptom

WRONG = dict.fromkeys(shop.TARGETS, Symptom(exception="AssertionError", message="assert 7 == 8"))
MESSAGE = "Divide by 100 in prices.py (#12)"
ISSUE = "A voucher for 25% takes only 25 cents off the price of my order, and not a quarter."
REPORT = "Vouchers should take their share off a price, but they take only a few cents."


@pytest.fixture
def folder(tmp_path):
    return mine_untried(tmp_path, shop.FILES, shop.FIX | shop.HIDDEN, WRONG, MESSAGE).task.folder


@pytest.fixture
def again(tmp_path):
    return lambda **more: swe_eval.mine(tmp_path / "shop", tmp_path / "tasks", **more)


def export(tmp_path, text=ISSUE):
    (tmp_path / "issues.json").write_text(json.dumps([{"number": 12, "title": text}]))
    return tmp_path / "issues.json"


def statement(folder):
    return (folder / "problem_statement.md").read_text().strip()


def scripted(provider, *answers):
    provider.answers += [completion(content=each, finish_reason="stop") for each in answers]
    return {"model": "openai/scripted", "api_base": provider.url, "price": "1000,0"}


def test_a_stronger_source_replaces_a_weaker_one_and_is_paid_for_once(
    tmp_path, folder, again, provider
):
    model = scripted(provider, REPORT)
    assert again().rewritten == {}
    assert again(**model).rewritten == {"written again from a model": 1}
    asked = str(provider.requests)
    assert statement(folder) == REPORT and "7 == 8" in asked and "Divide" not in asked
    assert again(**model).rewritten == {}
    assert again(issues=export(tmp_path)).rewritten == {"written again from an issue": 1}
    assert (again(**model).rewritten, statement(folder), len(provider.requests)) == ({}, ISSUE, 1)
    assert again(rewrite=True).rewritten == {"written again from the symptoms": 1}
    assert "discounted(400, 10)" in statement(folder)


@pytest.mark.parametrize("rewrite", [False, True])
def test_an_edited_statement_is_never_replaced(tmp_path, folder, again, rewrite):
    (folder / "problem_statement.md").write_text("In my own words.")
    mined = again(issues=export(tmp_path), rewrite=rewrite)
    assert (mined.rewritten, mined.tasks) == ({"left alone, since you edited it": 1}, [folder.name])
    assert statement(folder) == "In my own words."


def test_an_issue_that_gives_the_fix_away_replaces_nothing(tmp_path, folder, again):
    before = statement(folder)
    mined = again(issues=export(tmp_path, "Write return price - price * percent // 100"))
    assert mined.rewritten == {"left alone, since a new one from an issue gives the fix away": 1}
    assert statement(folder) == before


def test_an_issue_gets_the_names_that_it_lacks(tmp_path, again):
    tests = "from shop.rates import tax_rate\n\ndef test_rate(): assert tax_rate()\n"
    changes = {"shop/rates.py": "def tax_rate():\n    return 20\n", "tests/test_rate.py": tests}
    targets = {"tests/test_rate.py::test_rate": Symptom()}
    folder = mine_untried(tmp_path, shop.FILES, changes, targets, "Closes #12").task.folder
    again(issues=export(tmp_path))
    assert statement(folder).startswith(ISSUE)
    assert "`tax_rate()`, to be imported from `shop.rates`" in statement(folder)


def test_an_english_word_in_an_issue_hides_no_new_name(tmp_path, again):
    files = shop.FILES | {"shop/bag.py": "class Bag:\n    size = 0\n"}
    changes = {
        "shop/bag.py": files["shop/bag.py"] + "    def remove(self, name): pass\n",
        "tests/test_bag.py": "from shop.bag import Bag\ndef test_it(): Bag().remove('hat')\n",
    }
    targets = {"tests/test_bag.py::test_it": Symptom()}
    folder = mine_untried(tmp_path, files, changes, targets, "Closes #12").task.folder
    again(issues=export(tmp_path, "Customers want to remove things, and have to start over."))
    assert statement(folder).startswith("Customers") and "`Bag.remove(name)`" in statement(folder)


def test_an_edited_task_that_is_still_set_aside_is_told_how_to_come_back(tmp_path, folder, again):
    (folder / "problem_statement.md").write_text(REPORT)
    (folder.parent / ".set-aside").mkdir()
    folder.rename(folder.parent / ".set-aside" / folder.name)
    [aside] = again().set_aside
    assert aside.example == folder.name and "move its folder up" in aside.remedy


def test_a_function_that_flaked_is_remembered_and_warned_of(folder, again, caplog):
    record = json.loads((folder / "mining.json").read_text())
    function = shop.TARGETS[0].partition("[")[0]
    (folder / "mining.json").write_text(json.dumps(record | {"flaky": [function]}))
    again()
    assert f"{folder.name} lists {function!r}, which flaked" in caplog.text


def test_a_task_that_was_set_aside_is_counted_and_can_come_back(tmp_path, again):
    many = "".join(f"def test_{n}(): assert discounted({n}00, 1) == {n * 99}\n" for n in range(20))
    targets = {f"tests/test_prices.py::test_{n}": Symptom() for n in range(20)}
    changes = shop.FIX | {"tests/test_prices.py": shop.OLD_TESTS + many}
    mine_untried(tmp_path, shop.FILES, changes, targets, MESSAGE)
    done = invoke("tasks", "mine", tmp_path / "shop", "-o", tmp_path / "tasks")
    assert done.returncode == 1 and "1  the tests are too much to show as examples" in done.stdout
    done = invoke(
        "tasks", "mine", tmp_path / "shop", "-o", tmp_path / "tasks", "--issues", export(tmp_path)
    )
    assert done.returncode == 0 and "1  brought back, written from an issue" in done.stdout
    assert "swe-eval tasks audit" in done.stdout
    [task] = swe_eval.load_tasks(tmp_path / "tasks")
    assert (task.problem_statement, task.repository_folder) == (ISSUE, tmp_path / "shop")
    assert "mining.json" in task.private_files


def test_a_note_sets_a_task_aside_only_while_that_is_asked_for(tmp_path, again):
    tests = {"tests/test_a.py": "import shop.prices\ndef test_a(): shop.prices.discounted(1, 2)\n"}
    targets = {"tests/test_a.py::test_a": Symptom()}
    mine_untried(tmp_path, shop.FILES, shop.FIX | tests, targets, unmarked=True)
    assert [each.reason for each in again(unmarked=True).set_aside] == ["the statement is marked"]
    mined = again()
    assert (len(mined.tasks), mined.marks) == (1, {"names_file": 1})
    (tmp_path / "tasks" / mined.tasks[0] / "problem_statement.md").write_text(REPORT)
    assert again().marks == {}


def as_release_01(folder, source, text):
    (folder / "mining.json").unlink()
    first, _, *rest = (folder / "task.yaml").read_text().splitlines(keepends=True)
    heading = f"{first.strip()} The statement is from {source}.\n"
    (folder / "task.yaml").write_text("".join([heading, *rest, "marks:\n- names_file\ncpus: 3\n"]))
    (folder / "problem_statement.md").write_text(f"{text}\n")


def test_a_task_of_the_first_release_gets_a_statement_from_its_tests(folder, again):
    as_release_01(folder, "the commit message", "Divide by 100 in prices.py")
    assert again().rewritten == {}
    assert again(rewrite=True).rewritten == {"written again from the symptoms": 1}
    settings = (folder / "task.yaml").read_text()
    assert "discounted(price, 25)  # should equal 1500" in statement(folder)
    assert "cpus: 3" in settings and "marks" not in settings and "message" not in settings


def test_an_old_statement_that_may_be_edited_is_not_lost(tmp_path, folder, again):
    as_release_01(folder, "a model", "Perhaps my words.")
    issues = export(tmp_path)
    assert again(issues=issues).rewritten == {"left alone, since you may have edited it": 1}
    again(issues=issues, rewrite=True)
    assert statement(folder) == ISSUE
    assert (folder / "problem_statement.earlier.md").read_text() == "Perhaps my words.\n"


def test_rewriting_needs_tasks_and_readable_records(tmp_path, folder, again):
    with pytest.raises(InputError, match="has no task that was mined from shop"):
        swe_eval.mine(tmp_path / "shop", tmp_path / "nothing", rewrite=True)
    (folder / "mining.json").write_text("{")
    with pytest.raises(InputError, match=r"mining\.json.*Delete it"):
        again(rewrite=True)
