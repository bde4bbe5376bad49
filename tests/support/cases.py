"""Stored attempts written by hand, for analysis, which runs nothing."""

import json

from support import shop
from swe_eval.analysis.case import Case, TaskFacts
from swe_eval.trajectory.events import Reply, Start, Stop, ToolCall, ToolResult


def events_of(problem, steps):
    """A step is a command, (command, output), (command, output, status), or a list of those."""
    events = [Start(task_id="t", attempt=1, system_prompt="", task_prompt=problem, tools=[])]
    for number, step in enumerate(steps, 1):
        calls, results = [], []
        for given in step if isinstance(step, list) else [step]:
            command, output, code = (given, "", 0) if isinstance(given, str) else (*given, 0)[:3]
            calls.append(ToolCall(id="c", name="bash", arguments=json.dumps({"command": command})))
            results.append(
                ToolResult(step=number, call_id="c", status="ran", output=output, exit_code=code)
            )
        events += [Reply(step=number, calls=calls), *results]
    return [*events, Stop(step=len(steps), reason="submitted")]


def case(*steps, problem=shop.STATEMENT, fix=("shop/prices.py",), network=False, **more):
    task = TaskFacts(
        repo="../repos/shop",
        problem_statement=problem,
        fix=fix if isinstance(fix, dict) else dict.fromkeys(fix, "modified"),
        fail_to_pass=shop.TARGETS,
        agent_network=network,
    )
    return Case(task, events_of(problem, steps), more.pop("grade", None), **more)
