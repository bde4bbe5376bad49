"""Doing one stage of one attempt, so that whatever goes wrong ends up in the right place."""

import errno
import logging
import traceback

from swe_eval.errors import DiskFull, InfrastructureError, InputError
from swe_eval.redaction import redact
from swe_eval.runs.attempt import Stages
from swe_eval.runs.batch.backlog import Job
from swe_eval.runs.machines.executor import MachineLost
from swe_eval.runs.stored.folder import AttemptFolder
from swe_eval.runs.stored.records import AttemptResult
from swe_eval.tasks.task import Task

log = logging.getLogger(__name__)

MACHINES_TO_TRY = 4


def do_stage(stages: Stages, job: Job, *, grading: bool) -> AttemptResult | None:
    """The attempt's result, or None if it is now ready for grading."""
    attempt = stages.run.attempt(job.task.id, job.number)
    try:
        if _on_some_machine(stages, job.task, attempt, grading):
            return None
    except (InfrastructureError, InputError) as error:
        stages.executor.require_space()  # which may be the true cause
        attempt.save_error(str(error))
    except DiskFull:
        raise
    except Exception as error:  # a bug of ours must not take the other attempts with it
        if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
            raise DiskFull(f"A disk is full ({error}). Make room on it.") from None
        attempt.save_error(redact(f"swe-eval itself failed.\n{traceback.format_exc()}"))
    return stages.diagnose(job.task, attempt)


def _on_some_machine(
    stages: Stages, task: Task, attempt: AttemptFolder, grading: bool
) -> bool | None:
    stage = stages.grade if grading else stages.make_patch
    for _ in range(MACHINES_TO_TRY - 1):
        try:
            return stage(task, attempt)
        except MachineLost as error:
            if not grading and attempt.agent_has_finished():
                return True
            log.warning("%s #%d moves to another node. %s", task.id, attempt.number, error)
    return stage(task, attempt)
