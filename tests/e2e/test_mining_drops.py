"""The reason that mining gives when a commit's test is no target."""

import pytest

import swe_eval
from support import shop
from support.files import commit

REFUSED = "raise OSError('connection to server at localhost, port 5432: Connection refused')"
PASSES = "import pytest\n\ndef test_old(): pass\n\n"
CASES = {
    "no test goes from failing to passing": (f"{PASSES}# A comment\n", ""),
    "the commit's test is skipped": (
        PASSES + "@pytest.mark.skip(reason='needs a GPU')\ndef test_new(): pass",
        "tests/test_it.py::test_new is skipped: needs a GPU",
    ),
    "the commit's test is expected to fail": (
        PASSES + "@pytest.mark.xfail(reason='not yet')\ndef test_new(): 1 / 0",
        "test_new is marked as expected to fail: not yet",
    ),
    "the commit's test fails with the fix too": (
        PASSES + "def test_new(): 1 / 0",
        "test_new fails: ZeroDivisionError: division by zero",
    ),
    "the commit's test is not collected": (
        PASSES + "class Checks:\n    def test_new(self): pass",
        "leaves out test_new of tests/test_it.py",
    ),
    "the tests cannot connect to a server": (
        PASSES + f"def test_new(): {REFUSED}",
        "Connection refused. Add --service postgresql",
    ),
}


@pytest.fixture
def drops(bench, tmp_path):
    def drops(*versions, **options):
        commit(tmp_path / "shop", shop.FILES | {"tests/test_it.py": PASSES})
        for number, tests in enumerate(versions):
            commit(tmp_path / "shop", {"shop/it.py": f"x = {number}\n", "tests/test_it.py": tests})
        ready = {"setup": [], "shared_setup": shop.SHARED_SETUP, "repeats": 2}
        mined = swe_eval.mine(tmp_path / "shop", bench.tasks, **bench.where | ready | options)
        return {each.reason: each.example for each in mined.dropped}

    return drops


def test_each_drop_says_what_became_of_the_commits_test(drops):
    found = drops(*(tests for tests, _ in CASES.values()))
    assert found.keys() == CASES.keys()
    for reason, (_, said) in CASES.items():
        assert said in found[reason]
    assert not found["no test goes from failing to passing"]  # such as that the canary fails


def test_a_file_that_skips_itself_says_why(drops):
    found = drops("import pytest\npytest.importorskip('no_such_module')\ndef test_new(): pass")
    assert "could not import 'no_such_module'" in found["the commit's test is skipped"]


def test_a_rebuild_that_fails_is_quoted(drops):
    found = drops(PASSES + "def test_new(): pass", before_tests=["echo no compiler; exit 2"])
    assert found["before_tests fails with the fix"].endswith("exited with 2: no compiler")
