"""What running a task's tests shows to be wrong with it."""

from swe_eval.authoring.validate import check_task
from swe_eval.sandbox.environment import Environment
from swe_eval.tasks.audit import TaskFinding


def audit_by_execution(environment: Environment, repeats: int) -> list[TaskFinding]:
    """Test the environment's task with its gold patch and without, and list what is wrong."""
    return [
        TaskFinding(kind="invalid", verdict="broken", method="execution", detail=problem)
        for problem in check_task(environment, repeats).problems
    ]
