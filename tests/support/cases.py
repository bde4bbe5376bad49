"""Stored attempts written by hand, for analysis, which runs nothing."""

import json

from support import shop
from swe_eval.analysis.attempt_data import AttemptData
from swe_eval.analysis.task_facts import TaskFacts
from swe_eval.trajectory.events import Reply, Start, Stop, ToolCall, ToolResult


class Says(str):
    """The model's reasoning in a step."""


def events_of(problem, steps, stop="submitted"):
    """A step is a call, (call, output), (call, output, status), or a list of those.

    A call is a command, or the arguments of the editor.
    """
    events = [Start(task_id="t", attempt=1, system_prompt="", task_prompt=problem, tools=[])]
    for number, step in enumerate(steps, 1):
        calls, results, parts = [], [], step if isinstance(step, list) else [step]
        for given in (part for part in parts if not isinstance(part, Says)):
            command, output, code = (*given, 0)[:3] if isinstance(given, tuple) else (given, "", 0)
            is_edit = isinstance(command, dict)
            arguments = json.dumps(command if is_edit else {"command": command})
            calls.append(
                ToolCall(id="c", name="editor" if is_edit else "bash", arguments=arguments)
            )
            results.append(
                ToolResult(step=number, call_id="c", status="ran", output=output, exit_code=code)
            )
        said = " ".join(part for part in parts if isinstance(part, Says))
        events += [Reply(step=number, calls=calls, reasoning=said), *results]
    return [*events, Stop(step=len(steps), reason=stop)]


def case(*steps, problem=shop.STATEMENT, fix=("shop/prices.py",), network=False, **more):
    task = TaskFacts(
        repo="../repos/shop",
        problem_statement=problem,
        fix=fix if isinstance(fix, dict) else dict.fromkeys(fix, "modified"),
        fail_to_pass=shop.TARGETS,
        agent_network=network,
    )
    events = events_of(problem, steps, more.pop("stop", "submitted"))
    return AttemptData(task, events, more.pop("grade", None), **more)
