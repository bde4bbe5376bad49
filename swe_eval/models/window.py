"""How much of a context window a conversation takes."""

from collections.abc import Iterable

from swe_eval.trajectory.events import Event, Notice, Reply, Start, ToolResult

CHARACTERS_PER_TOKEN = 4


class TokenCount:
    """The provider's count of the last request, and an estimate of what has come since."""

    def __init__(self) -> None:
        self._counted = self._characters = 0

    def add(self, events: Iterable[Event]) -> int:
        for event in events:
            if isinstance(event, Reply) and (usage := event.usage):
                prompt = usage.input + usage.cache_read + usage.cache_write
                if prompt > self._counted:  # a server that quietly truncates stops counting up
                    self._counted, self._characters = prompt, 0
            self._characters += _characters(event)
        return self._counted + self._characters // CHARACTERS_PER_TOKEN


def _characters(event: Event) -> int:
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
