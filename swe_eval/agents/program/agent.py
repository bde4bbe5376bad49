"""Running an agent's program in the sandbox until it ends, and saying why it did."""

import hashlib
import os
import re
import shlex
import threading
from collections.abc import Mapping
from functools import cached_property
from string import Template
from typing import Any, NamedTuple

from swe_eval.agents.base import Assignment
from swe_eval.agents.plugins import Plugin
from swe_eval.agents.program.gateway import Gateway
from swe_eval.agents.scaffold import FilePosition, Scaffold
from swe_eval.errors import Cancelled, InfrastructureError, InputError, ScaffoldError
from swe_eval.models.base import Stopped
from swe_eval.models.protocols.anthropic import AnthropicMessages
from swe_eval.models.protocols.base import ModelApi
from swe_eval.models.protocols.openai_chat import OpenAIChat
from swe_eval.models.protocols.openai_responses import OpenAIResponses
from swe_eval.sandbox.base import CommandResult
from swe_eval.sandbox.program_files import ProgramFiles, locate
from swe_eval.sandbox.tunnel import Tunnel, find_relay, relay_files
from swe_eval.sandbox.workspace import Workspace
from swe_eval.trajectory.events import StopReason
from swe_eval.util.option_names import option

APIS: dict[str, ModelApi] = {
    "anthropic-messages": AnthropicMessages(),
    "openai-responses": OpenAIResponses(),
    "openai-chat": OpenAIChat(),
}
START_SECONDS = 120  # for its version, and then for its first request
LAST_OUTPUT_CHARACTERS = 2000
# Claude Code and Codex assume at least this of a model. They know better about their makers' own.
ASSUMED_WINDOW = 200_000
_POLL_SECONDS = 0.1
_NOT_EXECUTABLE_STATUS = 126
_OTHER_SYSTEM = re.compile(
    r"format error|cannot execute|not found|No such file|GLIBC|Error (loading|relocating)"
)
_NO_PROXY = ("NO_PROXY", "no_proxy")
_OUT_OF_TIME = (StopReason.TIME_LIMIT, StopReason.AGENT_HUNG)
_OWN_DOING = (*_OUT_OF_TIME, StopReason.AGENT_CRASHED, StopReason.AGENT_ERROR)
_NO_LIMIT_SECONDS = 1e9  # the gateway keeps the time
_DESCRIBE_SYSTEM = "uname -sm; ls /lib/ld-musl-* &>/dev/null && echo 'with musl in place of glibc'"


class Installation(NamedTuple):
    """A program that has been seen to run in a sandbox."""

    version: str
    placeholders: dict[str, str]  # the paths there
    relay_command: str


class ProgramAgent:
    """An agent that is a program, whose only way out of the sandbox is the gateway."""

    can_use_checkpoint = False

    def __init__(self, scaffold: Scaffold, places: Mapping[str, FilePosition]) -> None:
        assert scaffold.program
        self.tools: list[dict[str, Any]] = []  # it offers its own with each request
        self.plugins: Mapping[str, Plugin] = {}
        self._settings = scaffold.program
        self._attempt_seconds = scaffold.limits.attempt_seconds
        self._place = places.get("program.files") or places["program"]

    @cached_property
    def files(self) -> ProgramFiles:
        """Its files on this machine. Raises InputError if they are not here."""
        try:
            files = ProgramFiles.find(self._settings.files)
        except InputError as error:
            raise InputError(f"{self._place}: program.files: {error}") from None
        executable = locate(files.source) / self._settings.executable
        if files.is_folder and not os.path.lexists(executable):
            raise InputError(f"{self._place}: program.executable: there is no {executable}.")
        return files

    @property
    def digest(self) -> str:
        """A hash of its files and its settings, which together decide whether it can run."""
        text = self.files.digest + self._settings.model_dump_json()
        return hashlib.sha256(text.encode()).hexdigest()

    def check_installation(self, workspace: Workspace) -> Installation:
        """See that the program runs in a sandbox. Raises ScaffoldError if it does not."""
        home = workspace.make_scratch_folder("swe-eval-agent", relay_files())
        program = workspace.program_path()
        if self.files.is_folder and self._settings.executable:
            program += f"/{self._settings.executable}"
        placeholders = {"PROGRAM": program, "AGENT_HOME": home}

        def run(command: str) -> CommandResult:
            return workspace.run(command, seconds=START_SECONDS, max_output=LAST_OUTPUT_CHARACTERS)

        version = run(_with_placeholders(placeholders, self._settings.version_command))
        if version.exit_code != 0:
            system = " ".join(run(_DESCRIBE_SYSTEM).output.split())
            raise ScaffoldError(
                f"{self.files.name} cannot run in this sandbox, which is {system}. "
                f"{_suggest_remedy(version)} Its output: {version.output.strip()}"
            )
        relay = run(find_relay(home))
        if relay.exit_code != 0:
            raise ScaffoldError(
                "This sandbox has neither perl nor python3, and the agent reaches its model "
                "through one of them. Add either to the image."
            )
        last_line = version.output.strip().rpartition("\n")[2]  # warnings come first
        return Installation(last_line, placeholders, relay.output.strip())

    def solve(self, assignment: Assignment) -> None:
        workspace, supervisor = assignment.workspace, assignment.supervisor
        installation = self.check_installation(workspace)
        start = supervisor.state.start.model_copy(update={"program_version": installation.version})
        supervisor.replace_start(start)
        prompt = start.task_prompt.encode()
        workspace.make_scratch_folder("swe-eval-agent", {"prompt.txt": prompt})

        gateway = Gateway(APIS[self._settings.protocol], supervisor, assignment.model_name or "")
        tunnel = Tunnel(workspace, gateway.serve)
        has_exited = threading.Event()
        watcher = threading.Thread(
            target=self._watch, args=(assignment, gateway, tunnel, has_exited), daemon=True
        )
        try:
            port = tunnel.open(installation.relay_command)
            watcher.start()
            script = self._write_script(assignment, installation, port, gateway.key)
            result = workspace.run(
                script, seconds=_NO_LIMIT_SECONDS, max_output=2 * LAST_OUTPUT_CHARACTERS
            )
        finally:
            has_exited.set()
            if watcher.is_alive():
                watcher.join()
            tunnel.close()
            is_late = getattr(gateway.ending, "reason", None) in _OUT_OF_TIME
            gateway.close(ran_out_of_time=is_late, is_cancelled=assignment.cancel.is_set)
        cause = _explain_ending(result, gateway, supervisor.step)
        overflowed = getattr(cause, "reason", None) is StopReason.CONTEXT_OVERFLOW
        if overflowed and not gateway.was_asked_for_summary and self._lacked_window(assignment):
            raise Stopped(
                StopReason.MODEL_ERROR,
                "The agent overflowed without compacting, since the model's window is unknown and "
                f"it could not be told. Give {option('max_context')}. {cause}",
            )
        if cause:
            raise cause

    def _lacked_window(self, assignment: Assignment) -> bool:
        """Tell whether the scaffold passes on a live model's window, and there was none to pass."""
        texts = [self._settings.command, *self._settings.variables.values()]
        wants_it = any("CONTEXT_WINDOW" in text for text in texts)
        return wants_it and bool(assignment.model_name) and not assignment.context_window

    def _write_script(
        self, assignment: Assignment, installation: Installation, port: int, key: str
    ) -> str:
        window = assignment.context_window
        is_news = window and (assignment.supervisor.window or window < ASSUMED_WINDOW)
        placeholders = installation.placeholders | {
            "GATEWAY_URL": f"http://127.0.0.1:{port}",
            "GATEWAY_KEY": key,
            "MODEL": assignment.model_name or "recording",
            "CONTEXT_WINDOW": str(window) if is_news else "",
        }
        # An image's proxy must not get the requests for the gateway.
        lines = [f'export {name}="127.0.0.1${{{name}:+,${name}}}"' for name in _NO_PROXY]
        for name, template in self._settings.variables.items():
            if value := Template(template).safe_substitute(placeholders):
                lines.append(f"export {name}={shlex.quote(value)}")
        lines += ['exec <"$AGENT_HOME/prompt.txt"', self._settings.command]
        return _with_placeholders(placeholders, "\n".join(lines))

    def _watch(
        self, assignment: Assignment, gateway: Gateway, tunnel: Tunnel, has_exited: threading.Event
    ) -> None:
        """Stop the program once the gateway has ended, it is out of time, or it hangs."""
        supervisor, clock = assignment.supervisor, gateway.clock
        time_limit = supervisor.limits.attempt_seconds
        slowdown = time_limit / self._attempt_seconds  # of this machine
        silence_limit = self._settings.silence_seconds * slowdown
        start_limit = min(silence_limit, START_SECONDS * slowdown)
        try:
            while not has_exited.wait(_POLL_SECONDS):
                clock.advance()
                gateway.keep_alive()
                silent = clock.silent_seconds
                if silent >= (silence_limit if supervisor.step else start_limit):
                    gateway.end(_hung(silent))
                elif clock.seconds >= time_limit:
                    # If a command is running, it is that which is slow.
                    is_stuck = silent > time_limit / 2 and not gateway.has_open_calls()
                    used_up = Stopped(StopReason.TIME_LIMIT, f"Used all of {time_limit:g} seconds.")
                    gateway.end(_hung(silent) if is_stuck else used_up)
                elif tunnel.error:
                    gateway.end(tunnel.error)
                elif tunnel.has_ended:
                    problem = "The relay to the gateway was ended from inside the sandbox."
                    gateway.end(Stopped(StopReason.AGENT_CRASHED, problem))
                if gateway.ending:
                    assignment.workspace.interrupt()
        except (InfrastructureError, Cancelled):  # which the command is about to meet too
            return


def _with_placeholders(placeholders: Mapping[str, str], command: str) -> str:
    """Set shell variables before a command, unexported so that the agent's commands lack them."""
    return "".join(f"{k}={shlex.quote(v)}\n" for k, v in placeholders.items()) + command


def _suggest_remedy(version: CommandResult) -> str:
    """Say what to do about a program that failed when it was asked for its version."""
    if version.exit_code == _NOT_EXECUTABLE_STATUS and "Permission denied" in version.output:
        return "Make it executable, with chmod +x."
    if version.exit_code == _NOT_EXECUTABLE_STATUS and "Is a directory" in version.output:
        return "Set program.executable to the file that is to be run."
    if _OTHER_SYSTEM.search(version.output):
        return (
            "Use an image with the architecture, the C library and any interpreter that it was "
            "made for, or set program.files to a build for this one."
        )
    return "If it has no such option as --version, set program.version_command."


def _hung(silent_seconds: float) -> Stopped:
    problem = f"The agent neither ended nor asked the model for {silent_seconds:.0f} seconds."
    return Stopped(StopReason.AGENT_HUNG, problem)


def _explain_ending(result: CommandResult, gateway: Gateway, steps: int) -> BaseException | None:
    """Say why the program stopped, or give None if it has finished its work."""
    cause = gateway.ending or gateway.failure
    if cause is None:
        if result.exit_code == 0 and steps:
            return None
        if result.out_of_memory and steps:
            return Stopped(StopReason.OUT_OF_MEMORY, "The agent was killed for lack of memory.")
        memory = ", for lack of memory" if result.out_of_memory else ""
        problem = f"The agent ended with status {result.exit_code}{memory}."
        cause = Stopped(StopReason.AGENT_CRASHED, problem)
    if isinstance(cause, Stopped) and cause.reason is StopReason.CONVERSATION_REFUSED and not steps:
        problem = "The provider refuses the agent's first request. It may not suit this model."
        return Stopped(StopReason.MODEL_ERROR, f"{problem} {cause}")
    if not (isinstance(cause, Stopped) and cause.reason in _OWN_DOING):
        return cause
    output = result.output.strip()[-LAST_OUTPUT_CHARACTERS:]
    detail = f"{cause} Its last output:\n{output}" if output else f"{cause} It printed nothing."
    if not steps:
        return Stopped(StopReason.AGENT_ERROR, f"The agent never got to its first step. {detail}")
    return Stopped(cause.reason, detail)
