"""Which attempts share a grade, and which have their own tests run."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from support.files import diff
from swe_eval.grading.grade import Grade
from swe_eval.runner.shared_grades import SharedGrades
from swe_eval.store.run_folder import RunFolder

GOLD = diff({"a.py": "x = 1\n"}, {"a.py": "x = 2\n"})
PASS = Grade(ending="finished", tests={"t": "passed"}, pass_check="held")
FAILURE = Grade(ending="finished", tests={"t": "failed"}, failing=["t"])


class Grading:
    def __init__(self, folder, grade):
        self.run, self.shared, self.given, self.tested = (
            RunFolder(folder),
            SharedGrades(),
            grade,
            [],
        )

    def __call__(self, number, patch=b"fix", task="bug", base="image", ignored=b""):
        attempt = self.run.attempt(task, number)
        attempt.save_patch(patch, {}, ignored)

        def test():
            self.tested.append(number)
            return self.given, "what the tests printed"

        self.shared.save_grade(attempt, f"{task} #{number}", base, GOLD, test)
        return attempt


@pytest.mark.parametrize("given", [PASS, FAILURE])
def test_the_same_patch_gets_a_copy_of_the_grade_and_the_output(tmp_path, given):
    grade = Grading(tmp_path, given)
    first, second = grade(1), grade(2)
    assert grade.tested == [1]
    assert first.grade() == given
    assert second.grade() == given.model_copy(update={"copied_from": "bug #1"})
    assert second.test_output() == "what the tests printed"


def test_attempts_that_end_together_are_tested_once(tmp_path):
    grade = Grading(tmp_path, PASS)
    with ThreadPoolExecutor(8) as threads:
        attempts = list(threads.map(grade, range(1, 9)))
    assert len(grade.tested) == 1
    assert all(attempt.grade().resolved for attempt in attempts)


@pytest.mark.parametrize(
    "difference", [{"patch": b"fix\n"}, {"task": "other"}, {"base": "other"}, {"ignored": b"new"}]
)
def test_any_difference_is_tested(tmp_path, difference):
    grade = Grading(tmp_path, PASS)
    grade(1, **difference)
    assert grade(2).grade().copied_from is None
    assert grade.tested == [1, 2]


@pytest.mark.parametrize(
    "given",
    [
        Grade(ending="timed_out"),
        Grade(ending="out_of_memory"),
        FAILURE.model_copy(update={"network": True}),
        PASS.model_copy(update={"pass_check": "not_repeated"}),
        PASS.model_copy(update={"pass_check": "inconclusive"}),
    ],
)
def test_a_grade_that_may_be_chance_is_not_copied(tmp_path, given):
    grade = Grading(tmp_path, given)
    grade(1)
    grade(2)
    assert grade.tested == [1, 2]


@pytest.mark.parametrize(("given", "tested"), [(FAILURE, [1, 2]), (PASS, [1])])
def test_a_failure_of_the_gold_patchs_code_is_not_copied(tmp_path, given, tested):
    """Audits and blame would take the copies for more evidence that the task is broken."""
    grade = Grading(tmp_path, given)
    patch = diff({"a.py": "x = 1\n"}, {"a.py": "# Why\nx = 2\n"})
    grade(1, patch)
    grade(2, patch)
    assert grade.tested == tested
