"""Reading the turns of a mini-swe-agent trajectory, in its formats 1 and 1.1."""

import re
from typing import Any

from swe_eval.files import Record

_FENCED_COMMAND = re.compile(r"```bash\s*\n(.*?)\n```", re.DOTALL)
_SUBMIT_MARK = "(?:COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT|MINI_SWE_AGENT_FINAL_OUTPUT)"
_ONLY_SUBMITS = re.compile(
    rf"echo ['\"]?{_SUBMIT_MARK}['\"]?( && (git add -A|git diff --cached|cat [\w./-]+))*"
)


class _Action(Record):
    command: str


class _Extra(Record):
    actions: list[_Action] | None = None


class _Message(Record):
    role: str | None = None  # absent from Responses API items
    content: str | list[dict[str, Any]] | None = None
    extra: _Extra | None = None

    @property
    def text(self) -> str:
        if isinstance(self.content, list):
            return "".join(str(part.get("text", "")) for part in self.content)
        return self.content or ""


class _Info(Record):
    exit_status: str | None = None


class Turn(Record):
    text: str
    commands: list[str]
    submits: bool = False


class MiniTrajectory(Record):
    trajectory_format: str = "mini-swe-agent-1"  # the oldest files have no marker
    messages: list[_Message]
    info: _Info

    def executed_turns(self) -> list[Turn]:
        turns = [
            Turn(text=message.text, commands=commands)
            for message in self.messages
            if (commands := self._commands(message))
        ]
        if turns and self.info.exit_status == "Submitted":
            # A submitting command may do real work too, such as removing scratch files.
            work = [c for c in turns[-1].commands if not _ONLY_SUBMITS.fullmatch(c.strip())]
            turns[-1] = Turn(text=turns[-1].text, commands=work, submits=True)
        return turns

    def _commands(self, message: _Message) -> list[str]:
        if message.extra and message.extra.actions is not None:
            return [action.command for action in message.extra.actions]
        if message.role != "assistant" or self.trajectory_format != "mini-swe-agent-1":
            return []
        blocks = _FENCED_COMMAND.findall(message.text)
        return [blocks[0].strip()] if len(blocks) == 1 else []
