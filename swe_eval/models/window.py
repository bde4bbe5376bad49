"""How much of a context window a conversation takes."""

from swe_eval.trajectory.events import Compaction, Event, Fork, Notice, Reply, Start, ToolResult

CHARACTERS_PER_TOKEN = 4


class TokenCount:
    """The provider's count of the last request, and an estimate of what has come since."""

    def __init__(self) -> None:
        self._counted = self._characters = 0

    @property
    def tokens(self) -> int:
        return self._counted + self._characters // CHARACTERS_PER_TOKEN

    def add(self, event: Event) -> None:
        if isinstance(event, Compaction):
            self._counted, self._characters = 0, event.tokens_after * CHARACTERS_PER_TOKEN
        elif isinstance(event, Fork):  # the next model may count fewer
            self._counted, self._characters = 0, self.tokens * CHARACTERS_PER_TOKEN
        elif isinstance(event, Reply) and (usage := event.usage):
            prompt = usage.prompt
            if prompt > self._counted:  # a server that quietly truncates stops counting up
                self._counted, self._characters = prompt, 0
        self._characters += characters(event)


def characters(event: Event) -> int:
    match event:
        case Start():
            return len(event.system_prompt) + len(event.task_prompt)
        case Reply():
            return len(event.text) + sum(len(call.arguments) for call in event.calls)
        case ToolResult():
            return len(event.output)
        case Notice():
            return len(event.text)
    return 0
