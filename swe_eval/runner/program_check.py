"""Trying an agent's program in the tasks' images, before a run spends anything and for `doctor`."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, NamedTuple

from swe_eval.agents.assembly import AgentWithModel, LoadedScaffold
from swe_eval.errors import InfrastructureError, InputError, PullLimited, ScaffoldError
from swe_eval.models.base import ModelRequest, Stopped
from swe_eval.options import SandboxConfig
from swe_eval.runner.sources import Sources
from swe_eval.sandbox.environment import Environment
from swe_eval.sandbox.pool import Environments, WorkspacePool
from swe_eval.sandbox.provider import base_name, uses_images
from swe_eval.tasks.task import Task
from swe_eval.trajectory.events import Reply, ToolCall
from swe_eval.trajectory.log import TrajectoryLog, calls_with_results, start_of
from swe_eval.util.parallel import in_parallel
from swe_eval.util.stopping import StopSignal

if TYPE_CHECKING:
    from swe_eval.agents.program.agent import ProgramAgent

_COMMAND = '{"command": "echo shell-$((6 * 7))"}'
_OUTPUT = "shell-42"
_PASSED = "programs-that-run"  # in an environment's folder


class ProgramTrial(NamedTuple):
    """What came of running a program in one image."""

    image: str
    works: bool
    detail: str


def require_program_runs(
    program: "ProgramAgent",
    tasks: Sequence[Task],
    pool: WorkspacePool,
    sandboxes: SandboxConfig,
    workers: int,
    stop_signal: StopSignal,
) -> None:
    """Raise InputError if the program cannot run in one of the images that are here.

    An image that is pulled later is tried by its own attempt, before that asks the model anything.
    Every attempt makes that check, so an environment that has passed here is not tried again.
    """

    def find_problem(task: Task) -> str | None:
        try:
            # An environment that cannot be built is the error of its own attempts.
            with (
                suppress(InfrastructureError, PullLimited),
                pool.workspace(task, grading=False) as workspace,
            ):
                if not workspace.call(_has_passed, program.digest):
                    workspace.enter("none", 0, False, program.files)
                    program.check_installation(workspace)
                    workspace.call(_record_pass, program.digest)
        except ScaffoldError as error:
            return f"{task.id}, in {_name_image(task, sandboxes)}: {error}"
        return None

    chosen = _one_for_each_system(tasks, pool.find_bases(tasks))
    if problems := sorted(filter(None, in_parallel(find_problem, chosen, workers, stop_signal))):
        raise InputError("\n".join(problems))


def _has_passed(environment: Environment, digest: str) -> bool:
    return (environment.folder / _PASSED / digest).exists()


def _record_pass(environment: Environment, digest: str) -> None:
    """Note that a program runs in an environment. The note goes when that is built anew."""
    with suppress(OSError):  # it is then tried again next time
        (environment.folder / _PASSED).mkdir(exist_ok=True)
        (environment.folder / _PASSED / digest).touch()


def try_program(
    loaded: LoadedScaffold, tasks: Sequence[Task], sandboxes: SandboxConfig
) -> Iterator[ProgramTrial]:
    """Have a scripted model run one command through the program, in each image that is here."""
    assert loaded.program
    agent = AgentWithModel(loaded, loaded.scaffold, _ScriptedModel(), None, lambda *_: None)
    pool = Environments(Sources(tasks, sandboxes), sandboxes, StopSignal().cancel)
    with closing(pool):
        for task in _one_for_each_system(tasks, pool.find_bases(tasks)):
            image = _name_image(task, sandboxes)
            try:
                yield ProgramTrial(image, True, _run_one_command(agent, task, pool))
            except (Stopped, ScaffoldError, InfrastructureError) as error:
                yield ProgramTrial(image, False, str(error))


def _run_one_command(agent: AgentWithModel, task: Task, pool: WorkspacePool) -> str:
    with TemporaryDirectory() as folder, pool.workspace(task, grading=False) as workspace:
        trajectory = TrajectoryLog(Path(folder, "trajectory.jsonl"))
        trajectory.replace([agent.start(task, 1, [], False)])
        workspace.enter("none", 0, False, agent.program_files)
        agent.solve(task, [], workspace, trajectory, False)
    outputs = "".join(result.output for _, result in calls_with_results(trajectory.events))
    if _OUTPUT not in outputs:
        raise ScaffoldError(f"It asked the model, and its shell tool then gave: {outputs:.500}")
    start = start_of(trajectory.events)
    return f"{start and start.program_version} asked a scripted model, and ran its command"


class _ScriptedModel:
    """Runs one command, and submits."""

    def reply(self, request: ModelRequest) -> Reply:
        name, arguments = ("bash", _COMMAND) if request.step == 1 else ("submit", "{}")
        return Reply(calls=[ToolCall(id="call_1", name=name, arguments=arguments)])


def _one_for_each_system(tasks: Sequence[Task], bases: Mapping[str, str]) -> list[Task]:
    """Choose a task for each base that is here. A benchmark has one system for each repository."""
    here = (task for task in reversed(tasks) if task.id in bases and not task.is_invalid)
    return list(
        {task.spec.repo if task.image_tree else bases[task.id]: task for task in here}.values()
    )


def _name_image(task: Task, sandboxes: SandboxConfig) -> str:
    return (
        base_name(task, sandboxes)
        if uses_images(sandboxes)
        else f"the {sandboxes.provider} sandbox"
    )
