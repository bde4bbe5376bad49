"""Starting a task's services in a sandbox."""

from swe_eval.errors import InfrastructureError, InputError
from swe_eval.sandbox.base import BaseSandbox
from swe_eval.sandbox.provider import SandboxProvider
from swe_eval.tasks.services import START_SECONDS, start_script
from swe_eval.tasks.task import Task
from swe_eval.util.option_names import option


class ServiceFailed(InfrastructureError):
    """A service did not start, which is never held against an agent."""

    def __init__(self, task: Task, problem: str) -> None:
        super().__init__(
            f"{task.place}: services: {problem}\nInstall it in the image or in shared_setup, "
            "or correct its 'start' and 'ready'."
        )
        self.problem = problem


def require_own_loopback(task: Task, provider: SandboxProvider) -> None:
    """Raise InputError if the task's services would listen on the host's own ports.

    Sandboxes would then share one server, which could even be the user's own.
    """
    spec = task.spec
    if not spec.services:
        return
    if not provider.can_run_services(network=False):
        raise InputError(
            f"{task.place}: services: need a sandbox with a network of its own. "
            f"Use {option('sandbox', 'docker')}, {option('sandbox', 'apptainer')}, or "
            f"{option('sandbox', 'local')} with bubblewrap."
        )
    if (spec.agent_network or spec.grading_network) and not provider.can_run_services(network=True):
        raise InputError(
            f"{task.place}: services: need a network of their own, and here agent_network and "
            "grading_network mean the host's. Turn them off, or use Docker's default network."
        )


def start_services(sandbox: BaseSandbox, task: Task) -> None:
    """End every process, and start the task's services with no data. Raises ServiceFailed.

    They then outlast `end_processes`.
    """
    services = task.spec.services
    if not services:
        return
    sandbox.end_processes(spared_too=True)
    script = task.spec.in_workdir(start_script(services))
    # The script keeps its own time, so that it can say which service is late.
    result = sandbox.run(script, seconds=3 * START_SECONDS * len(services), max_output=3000)
    if result.exit_code != 0:
        raise ServiceFailed(task, result.output.strip() or "they did not start.")
    sandbox.spare_running_processes()
