"""What an agent must do, and the table of agents."""

import threading
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from swe_eval.agents.plugins import AGENT_GROUP, Plugin
from swe_eval.agents.prompts import Prompts
from swe_eval.agents.replay import Restoration
from swe_eval.agents.scaffold import BUILT_IN_LOOP, PROGRAM, FilePosition, Scaffold
from swe_eval.agents.supervisor import Supervisor
from swe_eval.sandbox.workspace import Workspace
from swe_eval.tasks.task import Task
from swe_eval.util.registry import Registry

# By the name that a scaffold gives as its `agent`. Any other name is a user's class, in a file or
# in the entry-point group, which python_class.ClassAgent runs.
AGENTS: Registry[type["Agent"]] = Registry(
    "agent",
    AGENT_GROUP,
    {
        BUILT_IN_LOOP: "swe_eval.agents.loop:LoopAgent",
        PROGRAM: "swe_eval.agents.program.agent:ProgramAgent",
    },
)


@dataclass(frozen=True)
class Assignment:
    """One attempt, as its agent gets it."""

    task: Task
    workspace: Workspace  # whose sandbox has been started
    supervisor: Supervisor  # asks the model and runs commands, recording and limiting both
    prompts: Prompts
    restoration: Restoration  # checks the steps of an earlier try as they are executed again
    files_are_restored: bool  # from a checkpoint, so that those steps need not be executed
    context_window: int | None
    model_name: str | None  # without its provider. None: the replies are recorded ones
    cancel: threading.Event  # set when even requests under way have to be given up


class Agent(Protocol):
    """A way of working on a task. One object serves all of a run's attempts, in many threads."""

    tools: list[dict[str, Any]]  # the schemas that the model is offered from the start
    plugins: Mapping[str, Plugin]  # the user's code that it runs, by the scaffold's name for each
    can_use_checkpoint: bool  # False if it has state that only executing its steps brings back

    def __init__(self, scaffold: Scaffold, places: Mapping[str, FilePosition]) -> None:
        """Check the scaffold. `places` says where each key was written, for an InputError."""

    def solve(self, assignment: Assignment) -> None:
        """Go on from the supervisor's steps, and return to submit. Raises Stopped or Diverged."""
