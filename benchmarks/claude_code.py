"""An attempt by the real Claude Code, against the same program run bare on the same replies."""

import json
import os
import shlex
import shutil
import time
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from typing import NamedTuple

import swe_eval
from benchmarks import claude_server, project
from benchmarks.processes import SWE_EVAL, call, in_new_process, timed
from benchmarks.results import Row, require
from benchmarks.runs import last_agent_stopped_at, require_resolved
from benchmarks.workspace import Workspace, environments_of

MODEL = "claude-sonnet-4-5"
SCAFFOLD = "claude-code"


class Attempt(NamedTuple):
    seconds: float
    agent_seconds: float  # the part until the agent had stopped, and its patch was taken
    requests: list[str]
    patch: str


def measure(space: Workspace, options: Namespace) -> list[Row]:
    commands = project.commands(options.steps)
    return in_new_process(_compare, space, space.tasks(), commands, options.rounds // 2 + 1)


def _compare(space: Workspace, tasks: Path, commands: list[str], rounds: int) -> list[Row]:
    os.environ["ANTHROPIC_API_KEY"] = "scripted"
    sides = [
        partial(_run_bare, space, tasks, commands),
        partial(_run_ours, space, commands, partial(_call_function, tasks)),
        partial(_run_ours, space, commands, partial(_call_command, tasks)),
    ]
    # The first round pays for the imports, and fills the program's volume.
    turns = [[side() for side in sides] for _ in range(rounds + 1)][1:]
    for bare, *ours in turns:
        for attempt in ours:
            _require_same_work(bare, attempt, len(commands) + 1)

    bare, whole, command = (median(a.seconds for a in side) for side in zip(*turns, strict=True))
    agent = median(ours.agent_seconds for _, ours, _ in turns)
    detail = f"{whole:.2f} s, bare {bare:.2f} s, for {len(commands) + 1} steps"
    return [
        Row("added to an attempt", whole - bare, " s", detail, at_most=3),
        Row("  by the checks, sandbox, gateway and patch", agent - bare, " s"),
        Row("  by grading, diagnosis and the report", whole - agent, " s"),
        Row("swe-eval's start-up, once for a run", command - whole, " s", "not counted above"),
    ]


def _call_function(tasks: Path, url: str, output: Path) -> None:
    model, loaded = f"anthropic/{MODEL}", swe_eval.load_tasks(tasks)
    swe_eval.run(loaded, model, scaffold=SCAFFOLD, api_base=url, output=output)


def _call_command(tasks: Path, url: str, output: Path) -> None:
    model = ["-m", f"anthropic/{MODEL}", "--api-base", url]
    call(SWE_EVAL, "run", tasks, "-s", SCAFFOLD, *model, "-o", output)


def _run_ours(space: Workspace, commands: list[str], run: Callable[[str, Path], None]) -> Attempt:
    output = space.new_folder()
    with claude_server.serving(commands) as server:
        start = time.time()
        seconds = timed(run, server.url, output)
    require_resolved(output, 1)
    [patch] = output.glob("attempts/*/1/patch.diff")
    agent_seconds = last_agent_stopped_at(output) - start
    return Attempt(seconds, agent_seconds, server.requests, patch.read_text())


def _run_bare(space: Workspace, tasks: Path, commands: list[str]) -> Attempt:
    """Time the program alone. The start and the end of its container are not counted."""
    from swe_eval.agents.assembly import load_scaffold
    from swe_eval.sandbox.providers.docker_images import ENVIRONMENT_IMAGE

    loaded, folder = load_scaffold(SCAFFOLD, {}), space.new_folder()
    program = loaded.scaffold.program
    prompt = loaded.scaffold.task_prompt.replace("{{ problem_statement }}", project.STATEMENT)
    script = [
        f"PROGRAM=/opt/claude AGENT_HOME=/tmp/swe-eval-agent MODEL={MODEL} GATEWAY_KEY=scripted",
        *(f'export {name}="{value}"' for name, value in program.variables.items()),
        f"exec < <(printf %s {shlex.quote(prompt.strip())})",
        program.command,
    ]
    files = {"script": "\n".join(script), "commands.json": json.dumps(commands)}
    project.write_files(folder, files)
    shutil.copy(claude_server.__file__, folder / "server.py")

    (task,) = swe_eval.load_tasks(tasks)
    image = f"{ENVIRONMENT_IMAGE}:{environments_of(task).of(task).folder.name}"
    mounts = ["-v", f"{folder}:/bench", "-v", f"{loaded.program.files.path()}:/opt/claude:ro"]
    container = ["--rm", "--network=none", "--workdir=/testbed", "--entrypoint=python", *mounts]
    call("docker", "run", *container, image, "/bench/server.py", "/bench")
    result = json.loads((folder / "bare.json").read_text())
    return Attempt(agent_seconds=result["seconds"], **result)


def _require_same_work(bare: Attempt, ours: Attempt, steps: int) -> None:
    counts = len(bare.requests), len(ours.requests)
    require(counts == (steps, steps), f"Each side should make {steps} requests, not {counts}.")
    for number, both in enumerate(zip(bare.requests, ours.requests, strict=True), 1):
        first, second = map(_comparable, both)
        differing = [key for key in first | second if first.get(key) != second.get(key)]
        require(not differing, f"Request {number} differs from the bare one in {differing}.")
    fixes = [_changed_lines(attempt.patch) for attempt in (bare, ours)]
    require(fixes[0] and fixes[0] == fixes[1], f"The two sides made different fixes: {fixes}.")


def _comparable(request: str) -> dict[str, object]:
    """Read a request, without the id that the program makes up for each session."""
    return json.loads(request, object_hook=_with_lines_sorted) | {"metadata": None}


def _with_lines_sorted(block: dict) -> dict:
    """The program's own grep gives the files in any order."""
    if block.get("type") == "tool_result" and isinstance(block["content"], str):
        return block | {"content": sorted(block["content"].splitlines())}
    return block


def _changed_lines(patch: str) -> list[str]:
    return [line for line in patch.splitlines() if line.startswith(("+", "-"))]
