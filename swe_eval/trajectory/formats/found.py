"""An attempt that was found in another tool's file: its trajectory, its score and its task."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from swe_eval.tasks.ids import make_id, repository_in_id
from swe_eval.trajectory.formats.transcript import Recorded

# With packed files, which are refused by name rather than passed over.
SUFFIX = re.compile(
    r"(\.(traj|trajectory|atif))?\.(json|jsonl|traj|eval|parquet|arrow)(\.gz)?$", re.IGNORECASE
)
NAMING_FOLDERS = 3  # above a file, of which one may be named after its task
# What a log or its folder is called whatever its task is.
_SAYS_NO_TASK = re.compile(
    r"(agent|trace|traj|trajectory|transcript|log|logs|output|stdout|stream|events|history|messages"
    r"|session|rollout|conversation|run|attempt|claude|claude-code|codex|opencode)?[-_]?\d*"
    r"(\.(txt|log))?|event-\d+-[\w-]+",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class OwnScore:
    """How the tool that recorded an attempt judged it."""

    resolved: bool | None  # None: the tool met an error, and `detail` says which
    detail: str = ""
    reward: float | None = None
    test_output: str = ""

    @classmethod
    def of_reward(cls, reward: float, test_output: str = "") -> "OwnScore":
        detail = f"Its reward is {reward:g}, and resolving takes 1." if 0 < reward < 1 else ""
        return cls(reward >= 1, detail, reward, test_output)


@dataclass(frozen=True)
class Found:
    """A trajectory, and where it was read. `place` is the file, with its line if it has many."""

    path: Path
    place: str
    recorded: Recorded
    score: OwnScore | None = None
    # Set for one of a file's rows or samples, which count separately even if they are alike.
    row: str | None = None
    other_names: tuple[str, ...] = ()  # of its task, the most telling first
    doubt: str | None = None  # what its file has that was not used, and why

    def names(self) -> list[str]:
        """List what its task may be called, the most likely first."""
        stem = stem_of(self.path)
        if declared := self.recorded.start.task_id:
            return [declared, stem, *self.other_names]
        folders = [folder.name for folder in self.path.absolute().parents[:NAMING_FOLDERS]]
        return [stem, *folders, *self.other_names]

    def task_among(self, ids: Collection[str]) -> str | None:
        return next((name for name in self.names() if name in ids), None)

    def own_task_id(self) -> str:
        """Make an id for its task, where there are no tasks to match it with."""
        names = self.names()
        choices = (
            self.recorded.start.task_id,
            *filter(repository_in_id, names),
            *self.other_names,
            *(name for name in names if not _SAYS_NO_TASK.fullmatch(name)),
        )
        return make_id(next(filter(None, choices), names[0]))


def stem_of(path: Path) -> str:
    """Give a log's name without the endings that say its format."""
    return SUFFIX.sub("", path.name)
