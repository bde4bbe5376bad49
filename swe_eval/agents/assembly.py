"""From a scaffold's name to an agent that is ready to work."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from swe_eval import __version__
from swe_eval.agents import editor
from swe_eval.agents.loop import Compactor, Loop
from swe_eval.agents.plugins import AGENTS, TOOLS, Plugin, load_plugin, without_folder
from swe_eval.agents.prompts import Prompts, check_templates
from swe_eval.agents.python_class import PythonClassAgent, check_class
from swe_eval.agents.replay import Restoration, repeat
from swe_eval.agents.scaffold import FilePosition, Scaffold, resolve
from swe_eval.agents.supervisor import Supervisor
from swe_eval.agents.tools import NATIVE, Function, Toolbox
from swe_eval.errors import InputError
from swe_eval.models.base import ChatModel
from swe_eval.sandbox.workspace import Workspace
from swe_eval.tasks.task import Task
from swe_eval.trajectory.events import Restored, Start
from swe_eval.trajectory.log import TrajectoryLog


@dataclass(frozen=True)
class Loaded:
    scaffold: Scaffold
    places: Mapping[str, FilePosition]
    toolbox: Toolbox
    agent: Plugin | None
    code: dict[str, str]  # the digest of each plug-in's module

    def stored(self) -> dict[str, Any]:
        values = self.scaffold.in_effect()
        if self.scaffold.agent:
            return values | {"agent": without_folder(self.scaffold.agent)}
        tools = [*map(without_folder, self.scaffold.tools), "submit"]
        return values | {"tools": list(dict.fromkeys(tools))}


def load_scaffold(
    source: str | Mapping[str, Any],
    overrides: Mapping[str, Any],
    *,
    under: Mapping[str, Any] | None = None,
    shows_tests: bool = False,
) -> Loaded:
    """Raises InputError, with the file and the line, for all that can be seen to be wrong."""
    (scaffold, places), agent = resolve(source, overrides, under), None
    if scaffold.agent:
        agent = load_plugin(scaffold.agent, AGENTS, places["agent"])
        check_class(agent, scaffold.agent_options)
        toolbox, plugins = Toolbox({}), {scaffold.agent: agent}
    else:
        toolbox, plugins = _load_tools(scaffold, places)
    check_templates(scaffold, places, toolbox.schemas, shows_tests)
    code = {without_folder(reference): plugin.digest for reference, plugin in plugins.items()}
    return Loaded(scaffold, places, toolbox, agent, code)


def _load_tools(
    scaffold: Scaffold, places: Mapping[str, FilePosition]
) -> tuple[Toolbox, dict[str, Plugin]]:
    ours = editor.editor_tools(scaffold.check_syntax)
    tools, plugins = dict[str, Function | None](), {}
    for number, name in enumerate(scaffold.tools):
        place, tool = f"{places.get(f'tools.{number}', places['tools'])}: tools", None
        if name in ours:
            tool = Function(Plugin(name, ours[name], editor.__file__, ""))
        elif name not in NATIVE:
            plugin = plugins[name] = load_plugin(name, TOOLS, place, [*NATIVE, *ours])
            name, tool = plugin.name, Function(plugin)
        if name in tools or (tool and name == "submit"):
            raise InputError(f"{place}: there is already a tool '{name}'. Rename or remove one.")
        tools[name] = tool
    return Toolbox(tools | {"submit": None}), plugins


@dataclass(frozen=True)
class Agent:
    loaded: Loaded
    scaffold: Scaffold  # with its time limits as this machine has them
    model: ChatModel
    window: int | None  # at which we end the attempt ourselves
    model_window: Callable[[str, int], int | None]  # at which the model will, by task and attempt

    def start(self, task: Task, attempt: int, shown: Sequence[str], forbid_use: bool) -> Start:
        scaffold, prompts = self.scaffold, self._prompts(task, shown)
        system = ["system_prompt", *["text_actions_prompt"] * (scaffold.action_format == "text")]
        about_tests = ["shown_tests_prompt", *["forbid_test_use_prompt"] * forbid_use]
        return Start(
            task_id=task.id,
            attempt=attempt,
            system_prompt="" if scaffold.agent else prompts.render(*system),
            task_prompt=prompts.render("task_prompt", *(about_tests if shown else ())),
            tools=self.loaded.toolbox.schemas,
            root=task.root,
            action_format="agent" if scaffold.agent else scaffold.action_format,
            limits=scaffold.limits.of_commands(),
            context_window=self.window or self.model_window(task.id, attempt),
            version=f"swe-eval {__version__}",
        )

    @property
    def can_use_checkpoint(self) -> bool:
        """A class has state of its own, which comes back only as its commands run again."""
        return not self.loaded.agent

    def solve(
        self,
        task: Task,
        shown: Sequence[str],
        workspace: Workspace,
        log: TrajectoryLog,
        has_files: bool,
    ) -> None:
        """Go on from the steps in `log` until the agent submits. Raises Stopped or Diverged.

        Unless the sandbox `has_files` as those steps left them, they are executed again.
        """
        scaffold, prompts = self.scaffold, self._prompts(task, shown)
        supervisor = Supervisor(log, self.model, workspace, scaffold.limits, self.window)
        restoration = Restoration(log.events, workspace.find_in_changed_files)
        if self.loaded.agent:
            PythonClassAgent(
                self.loaded.agent, scaffold.agent_options, supervisor, restoration
            ).run()
            return
        if has_files:
            supervisor.record(Restored(step=supervisor.step, from_checkpoint=True))
        elif supervisor.step:
            for repeated in repeat(log.events, workspace, task.root, scaffold.limits.of_commands()):
                restoration.add(repeated)
            supervisor.record(restoration.finish())
        window = self.window or self.model_window(task.id, supervisor.state.start.attempt)
        compactor = Compactor(scaffold.context, supervisor, prompts, window)
        Loop(supervisor, self.loaded.toolbox, prompts, compactor).run()

    def _prompts(self, task: Task, shown: Sequence[str]) -> Prompts:
        tools = self.loaded.toolbox.schemas
        return Prompts(self.scaffold, self.loaded.places, tools, task.problem_statement, shown)
