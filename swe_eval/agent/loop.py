"""The agent loop: ask the model, run its calls, and record both, until something ends it."""

from dataclasses import dataclass

from swe_eval.agent.scaffold import Limits, Scaffold
from swe_eval.agent.tools import TOOLS, execute
from swe_eval.models.model import NO_CHOICES, UNPARSABLE_CALL, Model, ModelStopped
from swe_eval.models.window import TokenCount
from swe_eval.sandbox.sandbox import Shell
from swe_eval.tasks.task import Task
from swe_eval.trajectory.events import Notice, Reply, Start, StopReason, ToolResult
from swe_eval.trajectory.log import TrajectoryLog

_CAUSES = {
    "length": "The reply was cut off at the limit on output tokens.",
    UNPARSABLE_CALL: "The server could not parse the reply's tool call.",
}


@dataclass(frozen=True)
class Agent:
    scaffold: Scaffold
    model: Model
    context_window: int | None = None

    def start(
        self, task: Task, attempt: int, shown_tests: list[str], forbid_test_use: bool
    ) -> Start:
        problem_statement = task.problem_statement
        templates = [self.scaffold.task_prompt]
        if shown_tests:
            templates += [self.scaffold.shown_tests_prompt]
            templates += [self.scaffold.forbid_test_use_prompt] if forbid_test_use else []
        parts = [self.scaffold.render(part, problem_statement, shown_tests) for part in templates]
        return Start(
            task_id=task.id,
            attempt=attempt,
            system_prompt=self.scaffold.render(self.scaffold.system_prompt, problem_statement),
            task_prompt="\n\n".join(parts),
            tools=TOOLS,
            root=task.root,
        )

    def work(
        self, problem_statement: str, sandbox: Shell, log: TrajectoryLog
    ) -> tuple[StopReason, str]:
        """Go on from the Start in `log`. Gives the reason for stopping, and a detail."""
        limits = self.scaffold.limits
        reminder = self.scaffold.render(self.scaffold.no_call_prompt, problem_statement)
        cost = seconds = 0.0
        format_errors = empty_answers = 0
        size, measured = TokenCount(), 0
        for step in range(1, limits.steps + 1):
            tokens, measured = size.add(log.events[measured:]), len(log.events)
            if self.context_window and tokens > self.context_window:
                detail = f"About {tokens:,} tokens, in a window set to {self.context_window:,}."
                return StopReason.CONTEXT_OVERFLOW, detail
            try:
                reply = self.model.reply(log.events).model_copy(update={"step": step})
            except ModelStopped as stopped:
                return stopped.reason, str(stopped)
            log.append(reply)
            results, submitted = _execute_calls(reply, sandbox, limits, log)
            if submitted:
                return StopReason.SUBMITTED, ""

            cause = _CAUSES.get(reply.finish_reason or "", "")
            empty_answers = empty_answers + 1 if reply.finish_reason == NO_CHOICES else 0
            if any(result.status != "malformed" for result in results):
                format_errors = 0
            elif not empty_answers:  # an answer with no message is the provider's doing
                format_errors += 1
                if not results:
                    log.append(Notice(step=step, text=f"{cause} {reminder}".strip()))

            cost += reply.cost_usd or 0
            seconds += reply.seconds + sum(result.seconds for result in results)
            if empty_answers >= limits.format_errors:
                return StopReason.MODEL_ERROR, f"{empty_answers} answers in a row had no message."
            if format_errors >= limits.format_errors:
                detail = f"{format_errors} replies in a row had no usable call. {cause}"
                return StopReason.FORMAT_ERRORS, detail.strip()
            if limits.cost_usd and cost >= limits.cost_usd:
                return StopReason.COST_LIMIT, f"Spent ${cost:.2f} of ${limits.cost_usd:.2f}."
            if seconds >= limits.attempt_seconds:
                return StopReason.TIME_LIMIT, f"Used all of {limits.attempt_seconds:g} seconds."
        return StopReason.STEP_LIMIT, f"Used all of {limits.steps} steps."


def _execute_calls(
    reply: Reply, sandbox: Shell, limits: Limits, log: TrajectoryLog
) -> tuple[list[ToolResult], bool]:
    """One result for each call, in order, and whether one of them submitted."""
    results, submitted = [], False
    for call in reply.calls:
        if submitted:
            output = "Not run: it came after submit."
            result = ToolResult(step=reply.step, call_id=call.id, status="skipped", output=output)
        else:
            result = execute(call, reply.step, sandbox, limits)
            submitted = call.name == "submit" and result.status == "ran"
        log.append(result)
        results.append(result)
    return results, submitted
