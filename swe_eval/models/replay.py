"""A model that answers with recorded replies, while the tools run for real."""

import hashlib
import re
from collections.abc import Sequence
from pathlib import Path

from swe_eval.models.model import ModelStopped
from swe_eval.models.recordings import Recordings
from swe_eval.models.window import TokenCount
from swe_eval.trajectory.events import Event, Reply, Start, StopReason


class ReplayModel:
    def __init__(self, path: Path, attempts: Sequence[tuple[str, int]]) -> None:
        """Raises InputError now if one of `attempts` has no readable recording."""
        self._recordings = Recordings(path, {task_id for task_id, _ in attempts})
        for task_id, attempt in attempts:
            self._recordings.find(task_id, attempt)

    def content_hash(self, task_id: str) -> str:
        """Of the first attempt's recording, which is the one that every run has."""
        recording = self._recordings.find(task_id, 1)
        said = "".join(reply.model_dump_json(exclude_defaults=True) for reply in recording.replies)
        return hashlib.sha256(f"{recording.context_window}{said}".encode()).hexdigest()

    def reply(self, events: Sequence[Event]) -> Reply:
        start, given = events[0], getattr(events[-1], "step", 0)
        assert isinstance(start, Start)
        recording = self._recordings.find(start.task_id, start.attempt)
        if window := recording.context_window:
            tokens = TokenCount().add(events)
            if tokens > window:
                detail = f"About {tokens:,} tokens, in a scripted window of {window:,}."
                raise ModelStopped(StopReason.CONTEXT_OVERFLOW, detail)
        if given == len(recording.replies):
            raise ModelStopped(StopReason.REPLAY_EXHAUSTED, f"The recording has {given} steps.")
        return _moved(recording.replies[given], recording.root, start.root)


def _moved(reply: Reply, recorded: str | None, actual: str) -> Reply:
    """OpenHands, for one, has the repository somewhere else."""
    if not recorded or recorded in (actual, "/"):
        return reply
    root = re.compile(rf"(?:(?<=\\n)|(?<![\w./-])){re.escape(recorded)}(?![\w.-])")
    calls = [c.model_copy(update={"arguments": root.sub(actual, c.arguments)}) for c in reply.calls]
    return reply.model_copy(update={"calls": calls})
