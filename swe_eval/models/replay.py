"""A model that answers with recorded replies, while the tools run for real."""

import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path

from swe_eval.models.as_shell import moved
from swe_eval.models.model import Question, Stopped
from swe_eval.models.recordings import Recordings
from swe_eval.trajectory.events import Reply, StopReason


class ReplayModel:
    def __init__(
        self, path: Path, attempts: Sequence[tuple[str, int]], originals: Mapping[str, str]
    ) -> None:
        """Raises InputError now if one of `attempts` has no readable recording."""
        self._recordings = Recordings(path, {task_id for task_id, _ in attempts}, originals)
        for task_id, attempt in attempts:
            self._recordings.find(task_id, attempt)

    def content_hash(self, task_id: str) -> str:
        """Of the first attempt's recording, which is the one that every run has."""
        recording = self._recordings.find(task_id, 1)
        said = "".join(reply.model_dump_json(exclude_defaults=True) for reply in recording.replies)
        return hashlib.sha256(f"{recording.context_window}{said}".encode()).hexdigest()

    def window(self, task_id: str, attempt: int) -> int | None:
        return self._recordings.find(task_id, attempt).context_window

    def reply(self, question: Question) -> Reply:
        start = question.start
        recording = self._recordings.find(start.task_id, start.attempt)
        if question.step is None:
            return Reply(text="(A recording cannot write a summary.)")
        if (window := recording.context_window) and question.tokens > window:
            detail = f"About {question.tokens:,} tokens, in a scripted window of {window:,}."
            raise Stopped(StopReason.CONTEXT_OVERFLOW, detail)
        if question.step > (steps := len(recording.replies)):
            raise Stopped(StopReason.REPLAY_EXHAUSTED, f"The recording has {steps} steps.")
        reply = recording.replies[question.step - 1]
        calls = [
            call.model_copy(update={"arguments": moved(call.arguments, recording.root, start.root)})
            for call in reply.calls
        ]
        return reply.model_copy(update={"calls": calls})
