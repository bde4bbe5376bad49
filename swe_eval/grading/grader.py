"""Grading one patch: apply it on the host, protect the tests, and run them in a fresh sandbox."""

from swe_eval.grading.exam import Exam
from swe_eval.grading.grade import Grade
from swe_eval.grading.official.grader import grade_officially
from swe_eval.grading.patches import apply_submission, install
from swe_eval.grading.reference import Reference, changes_between
from swe_eval.grading.syntax import new_syntax_errors
from swe_eval.sandbox.environment import Environment
from swe_eval.sandbox.sandbox import OutOfMemory, SandboxBroken
from swe_eval.sandbox.trees import PatchError
from swe_eval.tasks.paths import storable


def grade_patch(
    environment: Environment, patch: bytes, *, even_if_empty: bool = False
) -> tuple[Grade, str]:
    """The grade, and the output of the tests."""
    task, snapshot = environment.task, environment.snapshot
    if task.benchmark:
        return grade_officially(environment, patch, even_if_empty=even_if_empty)
    with environment.trees() as trees:
        reference = Reference.of(task, trees, snapshot)
        try:
            submitted = apply_submission(trees, snapshot, patch)
        except PatchError as error:
            return Grade(ending="does_not_apply", detail=storable(str(error))), ""
        if not (even_if_empty or changes_between(trees, snapshot, submitted)):
            return Grade(ending="empty_patch"), ""

        exam = Exam.of(task, trees, reference, snapshot, submitted)
        with environment.sandbox(network=task.spec.grading_network) as sandbox:
            install(sandbox, trees, snapshot, exam.tree)
            try:
                run = exam.run(sandbox, task.spec.test_seconds * environment.time_multiplier)
            except SandboxBroken as error:
                starved = isinstance(error, OutOfMemory)
                grade = Grade(ending="out_of_memory" if starved else "cut_short", detail=str(error))
                return exam.completed(grade), ""
            grade = exam.judge(run)
            if not grade.resolved:  # only a failure needs explaining
                errors = new_syntax_errors(sandbox, trees, snapshot, exam.tree, exam.kept)
                grade = grade.model_copy(update={"syntax_errors": errors})
    return grade, run.output
