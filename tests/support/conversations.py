"""Trajectories of a scripted program with sub-agents, written event by event."""

import json
from dataclasses import replace

from support.cases import case
from swe_eval.trajectory.events import (
    MAIN,
    Notice,
    Reply,
    Start,
    Stop,
    SubAgent,
    ToolCall,
    ToolResult,
)


class Script:
    """Each method adds events. `by` is the conversation, and the main one if it is left out."""

    def __init__(self, problem="Too many requests get through."):
        self.problem = problem
        self.step = 0
        self._open_steps = {}
        self.events = [
            Start(
                task_id="t",
                attempt=1,
                system_prompt="",
                task_prompt=problem,
                tools=[],
                action_format="program",
                program_version="scripted 1.2",
            )
        ]

    def says(self, text="", *calls, by=MAIN):
        """A reply, whose calls are (tool, arguments)."""
        self.step += 1
        self._open_steps[by] = self.step
        made = [
            ToolCall(
                id="c", name=name, arguments=given if isinstance(given, str) else json.dumps(given)
            )
            for name, given in calls
        ]
        return self.add(Reply(step=self.step, conversation=by, text=text, calls=made))

    def gets(self, output, by=MAIN):
        step = self._open_steps[by]
        return self.add(
            ToolResult(step=step, conversation=by, call_id="c", status="ran", output=output)
        )

    def runs(self, command, output="", by=MAIN):
        return self.says("", ("Bash", {"command": command}), by=by).gets(output, by)

    def starts(self, name, prompt, by=MAIN, **fields):
        self.says("", ("Agent", {"prompt": prompt}), by=by)
        return self.begins(name, prompt, by, **fields)

    def begins(self, name, prompt, parent=MAIN, **fields):
        return self.add(
            SubAgent(step=self.step, conversation=name, parent=parent, prompt=prompt, **fields)
        )

    def reports(self, name, text, to=MAIN):
        return self.says(text, by=name).gets(text, to)

    def is_told(self, text, by=MAIN):
        return self.add(Notice(step=self.step, conversation=by, text=text))

    def add(self, event):
        self.events.append(event)
        return self

    def stops(self, reason="submitted", detail=""):
        return self.add(Stop(step=self.step, reason=reason, detail=detail))

    def attempt(self, **fields):
        if not isinstance(self.events[-1], Stop):
            self.stops()
        return replace(case(problem=self.problem, **fields), events=self.events)
