"""The record of a task that is about to be run or graded."""

from swe_eval.errors import InputError
from swe_eval.grading.shown_tests import choose_shown
from swe_eval.runs.machines.sources import Sources
from swe_eval.runs.stored.records import RunConfig, TaskRecord
from swe_eval.runs.stored.registration import task_record
from swe_eval.tasks.paths import storable
from swe_eval.tasks.task import Task


def describe_task(task: Task, sources: Sources, config: RunConfig, attempts: int) -> TaskRecord:
    record = task_record(task, attempts)
    shown = task.spec.fail_to_pass if config.show_tests == "all" else []
    if task.benchmark:
        if config.show_tests == "half":
            raise InputError("--show-tests: a benchmark's tests cannot be halved. Use all or none.")
        return record.model_copy(update={"shown_targets": shown})
    if config.show_tests == "half" and task.spec.runner != "pytest":
        raise InputError(
            f"--show-tests: only pytest's tests can be halved, and {task.id} has the runner "
            f"'{task.spec.runner}'. Use all or none."
        )
    source = sources.source(task)
    if config.show_tests == "half":
        with source.open() as (trees, tree):
            shown = choose_shown(task, trees, tree, "half", config.seed).targets
    fix = {storable(path): change for path, change in sources.references[task.id].fix.items()}
    return record.model_copy(update={"commit": source.commit, "fix": fix, "shown_targets": shown})
