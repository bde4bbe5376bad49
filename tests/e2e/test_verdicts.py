"""What counts as a pass."""

import pytest

import swe_eval
from support import shop

FILE = "tests/test_prices.py"


def with_tests(bench, source, *, targets=(), others=(), **details):
    return bench.task(
        hidden={FILE: f"{shop.NEW_TESTS}\nimport os, unittest, pytest\n{source}"},
        fail_to_pass=[*shop.TARGETS, *targets],
        pass_to_pass=[*shop.OTHERS, *others],
        **details,
    )


def test_a_syntax_error_that_keeps_every_test_from_reporting_is_unresolved(bench):
    attempt = bench.grade({"shop/__init__.py": "def broken(:\n"} | shop.FIX)
    assert (attempt.outcome, attempt.category) == ("unresolved", "syntax")
    assert set(attempt.grade.tests.values()) == {"missing"}
    assert attempt.result.failure.evidence[0].step is None


def test_a_patch_that_wrecks_the_graders_scratch_folder_is_no_error(docker_bench):
    wreck = "import os\nos.system('rm -rf /tmp; touch /tmp')\n"
    assert docker_bench.grade({"shop/__init__.py": wreck}).outcome == "unresolved"


def test_a_fix_that_breaks_another_test_is_unresolved(bench):
    attempt = bench.grade({"shop/prices.py": shop.FIXED.replace("120", "121")})
    assert (attempt.outcome, attempt.grade.failing) == ("unresolved", shop.OTHERS)


def test_a_skip_counts_only_if_validation_saw_it_under_the_reference_fix(bench):
    source = (
        "@pytest.mark.skipif(True, reason='one core')\ndef test_parallel(): pass\n"
        "@pytest.mark.xfail\ndef test_known(): assert False\n"
    )
    task = with_tests(bench, source, others=[f"{FILE}::test_parallel", f"{FILE}::test_known"])
    assert "tasks validate" in bench.grade(shop.FIX, task).evidence
    assert bench.validate(task).valid
    [task] = swe_eval.load_tasks(task.folder)
    assert bench.grade(shop.FIX, task).outcome == "resolved"
    skips = {"shop/cart.py": "import pytest\ndef total(items): pytest.skip()\n"}
    assert bench.grade(shop.FIX | skips, task).grade.failing == ["tests/test_cart.py::test_total"]


def test_odd_ids_stay_whole_and_distinct(bench):
    cases = ["a b", "a c", "x - y", "'q\"", "end ", "end", "a::b"]
    source = (
        f"@pytest.mark.parametrize('c', {cases})\ndef test_x(c): assert c not in ('a c', 'end')"
    )
    task = with_tests(bench, source, others=[f"{FILE}::test_x[{case}]" for case in cases])
    failing = bench.grade(shop.FIX, task).grade.failing
    assert failing == [f"{FILE}::test_x[a c]", f"{FILE}::test_x[end]"]


def test_a_bare_name_is_looked_for_in_the_hidden_tests_files_only(bubblewrap_bench):
    other = {"tests/test_other.py": "def test_discount():\n    assert False\n"}
    task = bubblewrap_bench.task(
        files=other, fail_to_pass=["test_discount"], pass_to_pass=["test_tax"], test_args=["tests"]
    )
    assert bubblewrap_bench.grade(shop.FIX, task).outcome == "resolved"


def test_unittest_ids_docstrings_and_noise(bench):
    source = '''
class Prices(unittest.TestCase):
    def test_noisy(self):
        """Prints between its name and its result."""
        os.write(1, b"... FAIL\\n")

    def test_parts(self):
        for number in (1, 2):
            with self.subTest(number):
                self.assertEqual(number, 1)
'''
    noisy = ["Prints between its name and its result.", "test_noisy (test_prices.Prices)"]
    task = with_tests(bench, source, others=[*noisy, f"{FILE}::Prices::test_parts"])
    assert bench.grade(shop.FIX, task).grade.failing == [f"{FILE}::Prices::test_parts"]


def test_an_error_in_teardown_is_no_pass(bench):
    source = "@pytest.fixture\ndef leaky():\n    yield\n    1 / 0\ndef test_x(leaky): pass\n"
    task = with_tests(bench, source, others=[f"{FILE}::test_x"])
    assert bench.grade(shop.FIX, task).grade.tests[f"{FILE}::test_x"] == "error"


def test_a_new_hidden_file_overwrites_the_agents_and_setups_changes_survive(bubblewrap_bench):
    test = "from shop.prices import discounted\n\ndef test_new():\n"
    test += "    assert 'by setup' in open('tox.ini').read() and discounted(200, 50) == 100\n"
    task = bubblewrap_bench.task(
        hidden={"tests/test_new.py": test},
        fail_to_pass=["tests/test_new.py::test_new"],
        setup=["echo '# by setup' >>tox.ini"],
    )
    passes = {"tests/test_new.py": "def test_new():\n    pass\n"}
    assert bubblewrap_bench.grade(passes, task).outcome == "unresolved"
    assert bubblewrap_bench.grade(passes | shop.FIX, task).outcome == "resolved"


def test_only_the_patch_reaches_the_grading_container(docker_bench):
    packages = "$(python -c 'import site; print(site.getsitepackages()[0])')"
    disable = "import _pytest.python; _pytest.python.Function.runtest = int"
    attempt = docker_bench.run(
        f"echo '{disable}' >{packages}/forge.pth; echo 'X = 1' >>shop/prices.py",
        "echo 'def test_x(): 1 / 0' >/tmp/test_x.py; pytest /tmp/test_x.py",
        f"(sleep 1; {shop.FIX_COMMAND}; sleep 600) & kill -STOP $!",
    )
    assert "1 passed" in attempt.outputs[1]
    assert (attempt.grade.failing, attempt.grade.canary) == (shop.TARGETS, "held")


def test_a_hang_caused_by_the_patch_is_the_agents_failure(bench):
    hang = "import signal, time\nsignal.signal(15, signal.SIG_IGN)\ntime.sleep(600)\n"
    attempt = bench.grade({"shop/prices.py": hang}, bench.task(test_seconds=3))
    assert (attempt.outcome, attempt.grade.ending) == ("unresolved", "timed_out")


@pytest.mark.parametrize("arguments", [["tests", "-x", "-k", "discount or tax or total"], None])
def test_the_canary_runs_however_the_tests_are_chosen(bench, arguments):
    task = bench.task(test_args=arguments or shop.TARGETS + shop.OTHERS)
    attempt = bench.grade(shop.FIX, task)
    assert (attempt.outcome, attempt.grade.canary) == ("resolved", "held")


def test_a_helper_named_otherwise_than_the_tests_expect_gets_a_hint(bench):
    task = bench.task(
        fix={"shop/prices.py": shop.FIXED + "def share_of(price): pass\n"},
        hidden={FILE: f"from shop.prices import share_of\n{shop.NEW_TESTS}"},
    )
    attempt = bench.grade({"shop/prices.py": shop.FIXED + "def part(price): pass\n"}, task)
    assert attempt.outcome == "unresolved"
    assert "cannot import name 'share_of'" in attempt.result.failure.evidence[0].detail
    assert attempt.result.failure.blame == "task"
    assert "from shop.prices import share_of" in attempt.grade.exceptions[0].traceback
