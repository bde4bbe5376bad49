"""Running a task's setup with what the host lends it, and making sure that none of that stays."""

import shlex
import time
from collections.abc import Mapping, Sequence

from swe_eval.errors import InfrastructureError
from swe_eval.redaction import redact
from swe_eval.sandbox.output import capped
from swe_eval.sandbox.sandbox import Sandbox
from swe_eval.sandbox.variables import FIXED, lent_secrets, network_variables, profile_variables
from swe_eval.tasks.task import Task


class SetupFailed(InfrastructureError):
    """The task's own commands are the cause, and not the engine."""

    def __init__(self, message: object, problem: str = "") -> None:
        super().__init__(message)
        self.problem = problem or str(message)  # without the task's place


def run_setup(task: Task, field: str, sandbox: Sandbox, seconds: float) -> None:
    """`field` is the key of task.yaml that holds the commands."""
    commands: Sequence[str] = getattr(task.spec, field)
    deadline, secrets = time.monotonic() + seconds, lent_secrets() if commands else {}
    began = shlex.quote(f"{sandbox.scratch}/setup-began")
    if secrets:
        sandbox.chore(f"touch {began}; sleep 1")  # some file systems count in whole seconds

    def failed(problem: str) -> SetupFailed:
        problem = redact(f"{field}: {problem}")
        return SetupFailed(f"{task.spec_path}: {problem}", problem)

    with network_variables(sandbox) as network:
        for command in commands:
            sandbox.set_variables(profile_variables(sandbox) | FIXED | network | task.spec.env)
            result = sandbox.run(command, seconds=deadline - time.monotonic(), max_output=10**6)
            if result.exit_code != 0:
                late = result.exit_code is None
                ending = "outlasted setup_seconds" if late else f"exited with {result.exit_code}"
                said = capped(redact(result.output), 2000)  # a cut secret would not be known again
                raise failed(f"'{command}' {ending}:\n{said.strip()}")
    if secrets and (problem := _left_behind(sandbox, secrets, began)):
        raise failed(problem)


def _left_behind(sandbox: Sandbox, secrets: Mapping[str, str], began: str) -> str | None:
    if not sandbox.chore("type find grep >/dev/null && echo yes; true"):
        return "the image lacks find or grep, which make sure that no secret stays. Add them."
    sandbox.end_processes()
    newer = f"find {shlex.join(sandbox.saved_folders)} -xdev -type f -newer {began}"
    for value, name in secrets.items():
        search = f"{newer} -exec grep -lF -e {shlex.quote(value)} {{}} +; true"
        if found := sandbox.chore(search).decode(errors="replace").splitlines():
            return (
                f"left the secret of {name} in {', '.join(found[:3])}, where an agent could read "
                "it. End the commands with one that removes the file."
            )
    sandbox.chore(f"rm -f {began}")
    return None
