"""The `grade` command."""

from functools import partial

from swe_eval.cli.flags import FailUnder, Tasks, load_chosen, with_flags
from swe_eval.cli.report import parse_rate
from swe_eval.cli.run import finish_batch
from swe_eval.options import BatchOptions, GradeOptions, SandboxConfig, TaskChoice


@with_flags
def grade(
    *,
    tasks: Tasks,
    options: GradeOptions,
    batch: BatchOptions,
    fail_under: FailUnder = None,
    choice: TaskChoice,
    sandboxes: SandboxConfig,
) -> None:
    """Grade and diagnose patches that already exist.

    Example: swe-eval grade tasks -p preds.jsonl -o trajectories/graded
    """
    from swe_eval.runner.grade import grade_patches

    least_rate = parse_rate(fail_under)
    work = partial(grade_patches, load_chosen(tasks, choice), options, sandboxes, batch)
    finish_batch(lambda observer: [work(observer)], batch, least_rate)
