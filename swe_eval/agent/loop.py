"""The agent loop: ask the model, run its calls, and record both, until something ends it."""

from dataclasses import dataclass

from swe_eval.agent.compaction import Compactor
from swe_eval.agent.conversation import in_view, to_messages
from swe_eval.agent.prompts import Prompts
from swe_eval.agent.supervisor import Supervisor
from swe_eval.agent.text_actions import calls_in
from swe_eval.agent.tools import Toolbox
from swe_eval.models.model import UNPARSABLE_CALL, Stopped
from swe_eval.trajectory.events import Notice, Reply, StopReason, ToolResult

_CAUSES = {
    "length": "The reply was cut off at the limit on output tokens.",
    "content_filter": "The provider refused to give the reply.",
    UNPARSABLE_CALL: "The server could not parse the reply's tool call.",
}


@dataclass(frozen=True)
class Loop:
    supervisor: Supervisor
    toolbox: Toolbox
    prompts: Prompts
    compactor: Compactor

    def run(self) -> None:
        """Go on from wherever the trajectory ends, until the model submits. Raises Stopped."""
        while True:
            self._execute_calls()
            if self.supervisor.tally.submitted:
                return
            self._answer_format_error()
            self.supervisor.require_allowance()
            self.compactor.compact_if_due()
            try:
                self._ask()
            except Stopped as stopped:
                overflowed = stopped.reason is StopReason.CONTEXT_OVERFLOW
                if not (overflowed and self.compactor.compact(overflowed=True)):
                    raise

    def _ask(self) -> None:
        supervisor, start = self.supervisor, self.supervisor.tally.start
        supervisor.ask(
            lambda: to_messages(in_view(supervisor.events)),
            [] if start.action_format == "text" else start.tools,
            supervisor.tally.size.tokens,
            self._with_calls,
        )

    def _with_calls(self, reply: Reply) -> Reply:
        start = self.supervisor.tally.start
        if start.action_format != "text" or reply.calls:
            return reply
        calls = calls_in(reply.text, start.tools, reply.step)
        if len(calls) != 1:  # a model that writes several has often imagined the first's output
            return reply
        return reply.model_copy(update={"calls": calls, "calls_are_in_text": True})

    def _execute_calls(self) -> None:
        """One result for each call, in order."""
        supervisor, tally = self.supervisor, self.supervisor.tally
        while tally.waiting:
            call, step = tally.waiting[0], supervisor.step
            if tally.submitted:
                output = "Not run: it came after submit."
                result = ToolResult(step=step, call_id=call.id, status="skipped", output=output)
            else:
                shell = supervisor.timed_shell()
                result = self.toolbox.execute(call, step, shell, supervisor.limits)
            supervisor.record(result)

    def _answer_format_error(self) -> None:
        supervisor, tally = self.supervisor, self.supervisor.tally
        cause = _CAUSES.get(tally.reply.finish_reason or "", "")
        if tally.reminder_is_due:
            if tally.start.action_format == "text":
                found = len(calls_in(tally.reply.text, tally.start.tools, 0))
                cause += f" It had {found} closed blocks that are named for a tool, and needs 1."
            text = f"{cause} {self.prompts.render('no_call_prompt')}".strip()
            supervisor.record(Notice(step=supervisor.step, text=text))
        if tally.unusable_replies >= supervisor.limits.format_errors:
            if tally.reply.finish_reason == "content_filter":  # which is no mistake of format
                raise Stopped(StopReason.CONVERSATION_REFUSED, cause.strip())
            detail = (
                f"{tally.unusable_replies} replies in a row had no usable call. {cause.strip()}"
            )
            raise Stopped(StopReason.FORMAT_ERRORS, detail.strip())
