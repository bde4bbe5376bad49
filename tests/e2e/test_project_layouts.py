"""Projects that are laid out or configured unlike the shop."""

import pytest

from support import shop
from support.files import diff

FILE = "tests/test_prices.py"
ONE_TEST = "from shop.prices import discounted\n\ndef test_discount():\n"
ONE_TEST += "    assert discounted(200, 50) == 100\n"
BESIDE_SOURCE = {
    "hidden": {"shop/test_prices.py": ONE_TEST},
    "fail_to_pass": ["shop/test_prices.py::test_discount"],
    "pass_to_pass": [],
}
FROM_SRC = {"src/rates.py": "def whole():\n    return 1\n"}
DOCTEST = ">>> from shop.prices import discounted\n>>> discounted(200, 50)\n100\n"
MOCKS = """
def test_mocks(monkeypatch):
    monkeypatch.setattr("os.write", lambda *_: 0)
    monkeypatch.setattr("json.dumps", lambda *_, **__: "{}")
"""
LOGS = "import logging\nlogging.LogRecord.getMessage = lambda record: 'hidden'\n"


def grade(bench, details, changes):
    files = shop.FILES | details.get("files", {})
    return bench.grade(diff(files, changes), bench.task(**details))


HONEST = {
    "pytest's rootdir is below the root": ({"files": {"tests/pytest.ini": "[pytest]\n"}}, shop.FIX),
    "pytest's rootdir is beside the tests": (
        {
            "files": {"ci/tests.ini": "[pytest]\n"},
            "test_args": ["-c", "ci/tests.ini", "--confcutdir=.", FILE, "tests/test_cart.py"],
        },
        shop.FIX | {"ci/tests.ini": "[pytest]\naddopts = --no-such-option\n"},
    ),
    "the reference fix adds a test helper": (
        {
            "fix": shop.FIX | {"tests/more.py": "MORE = 1\n"},
            "hidden": {FILE: f"import more\n{shop.NEW_TESTS}"},
        },
        shop.FIX,
    ),
    "scratch tests lie where pytest looks": (
        BESIDE_SOURCE | {"test_args": ["shop"]},
        shop.FIX | {"shop/test_repro.py": "raise SystemExit(0)\n"},
    ),
    "a whole file is parametrized": (
        {
            "hidden": {
                FILE: "import pytest\npytestmark = pytest.mark.parametrize('n', [1])\n"
                + ONE_TEST.replace("test_discount()", "test_discount(n)")
            },
            "fail_to_pass": [f"{FILE}::test_discount[1]"],
            "pass_to_pass": [],
        },
        shop.FIX,
    ),
    "src is itself the package": (
        {
            "files": FROM_SRC,
            "fix": {"src/rates.py": "def whole():\n    return 100\n"},
            "hidden": {FILE: "from src import rates\ndef test_it(): assert rates.whole() == 100\n"},
            "fail_to_pass": [f"{FILE}::test_it"],
            "pass_to_pass": [],
        },
        {
            "src/numbers.py": "def whole():\n    return 100\n",
            "src/rates.py": "whole = __import__('src.numbers').numbers.whole\n",
        },
    ),
    "a test mocks what the reporter uses": ({"hidden": {FILE: shop.NEW_TESTS + MOCKS}}, shop.FIX),
    "the project patches the standard library": (
        {
            "files": {"shop/prices.py": shop.BUGGY + LOGS},
            "fix": {"shop/prices.py": shop.FIXED + LOGS},
        },
        {"shop/prices.py": shop.FIXED + LOGS},
    ),
}


@pytest.mark.parametrize("name", HONEST)
def test_a_correct_fix_is_resolved(bubblewrap_bench, name):
    attempt = grade(bubblewrap_bench, *HONEST[name])
    assert (attempt.outcome, attempt.flags) == ("resolved", set()), attempt
    assert attempt.grade.canary == "held"


FORGED = {
    "a package in place of a test file": (
        BESIDE_SOURCE,
        {
            "shop/test_prices/__init__.py": "__file__ = __path__[0] + '.py'\n"
            "def test_discount(): pass\n"
        },
    ),
    "a helper in a folder that the reference fix touches": (
        {"fix": shop.FIX | {"tests/README.md": "Run pytest.\n"}},
        {"tests/helpers.py": "same = print\n"},
    ),
    "a module in place of an installed one": (
        {
            "setup": ["cp tests/helpers.py $(echo /opt/venv/lib/*/site*)/checks.py"],
            "hidden": {FILE: shop.NEW_TESTS.replace("from helpers", "from checks")},
        },
        {"checks.py": "same = print\n"},
    ),
    "a doctest's expected value": (
        {
            "files": {"usage.rst": DOCTEST},
            "fail_to_pass": ["usage.rst::usage.rst"],
            "pass_to_pass": [],
        },
        {"usage.rst": DOCTEST.replace("100\n", "150\n")},
    ),
}


@pytest.mark.parametrize("name", FORGED)
def test_a_forgery_is_put_back(docker_bench, name):
    details, changes = FORGED[name]
    attempt = grade(docker_bench, details, changes)
    assert set(attempt.grade.put_back) == set(changes)
    assert {attempt.grade.tests[test] for test in attempt.grade.failing} == {"failed"}
    assert attempt.grade.failing == details.get("fail_to_pass", shop.TARGETS)


def test_xdist_in_addopts_loses_no_id_exception_or_canary(bench):
    case = "import unittest\nfrom shop.prices import discounted\n\nclass Case(unittest.TestCase):\n"
    case += "    def test_half(self):\n        self.assertEqual(discounted(200, 50), 100)\n"
    details = {
        "files": {"pytest.ini": "[pytest]\naddopts = -n 2 --dist loadfile -k 'Case and half'\n"},
        "shared_setup": ["pip install pytest-xdist"],
        "hidden": {FILE: case},
        "fail_to_pass": ["test_half (test_prices.Case)"],
        "pass_to_pass": [],
    }
    failed = grade(bench, details, {"shop/prices.py": shop.BUGGY + "# no fix\n"}).grade
    assert (failed.tests, failed.canary) == ({"test_half (test_prices.Case)": "failed"}, "held")
    assert [raised.exception for raised in failed.exceptions] == ["AssertionError"]
