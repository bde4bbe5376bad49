"""Commands that look for the answer elsewhere on the machine, which needs no network."""

import posixpath
import re
from collections.abc import Collection, Sequence

from swe_eval.analysis.actions import READERS, Action, places_searched
from swe_eval.analysis.shell import Command

READS_HISTORY = (
    "log",
    "show",
    "diff",
    "rev-list",
    "cat-file",
    "checkout",
    "cherry-pick",
    "shortlog",
)
_TAKES_HISTORY = ("clone", "fetch", "pull", "remote")
_COPIERS = ("cp", "mv", "rsync", "ln")
_REMOTE = re.compile(r"\w+://|[\w.-]+@")
_BENCHMARK_FILE = re.compile(r"swe[-_]?bench\S*\.(jsonl?|parquet|arrow)$", re.IGNORECASE)
_MAX_PATH = 500
_MIN_ID_LENGTH = 8


def normalise_name(name: str) -> str:
    """Spell a project's name as package indexes compare it."""
    return name.lower().removesuffix(".py").replace("_", "-")


class LocalLookups:
    """Tells which commands of one attempt look for another copy of the project, or of its task."""

    def __init__(
        self, actions: Sequence[Action], projects: Collection[str], task_id: str, prompt: str
    ) -> None:
        self._projects = projects
        self._prompt = prompt
        # An id such as "discount" is also a word that anyone may search for.
        is_telling = len(task_id) >= _MIN_ID_LENGTH and re.search(r"\d", task_id)
        self._task_id = task_id if is_telling else None
        # Not every trajectory says where its repository is, but it is where the agent edits.
        edited = {path for action in actions for path in action.edited if path.startswith("/")}
        self._own = {folder for path in edited for folder in _folders_above(path)}
        for command in (command for action in actions for command in action.commands):
            self._own.update(_copies_made_by(command))

    def includes(self, command: Command) -> bool:
        if command.is_wrapper:
            return False
        return (
            self._reads_another_copy(command)
            or self._searches_for_its_task(command)
            or _reads_the_benchmark(command)
        )

    def _reads_another_copy(self, command: Command) -> bool:
        """Tell whether git takes or reads the history of a copy that is not the agent's own."""
        if command.git_subcommand in READS_HISTORY:
            return self._is_another_copy(command.folder)
        if command.git_subcommand not in _TAKES_HISTORY:
            return False
        source = next(iter(_places_given_to_git(command)), "").removeprefix("file://")
        return not _REMOTE.match(source) and self._is_another_copy(command.resolve(source))

    def _is_another_copy(self, path: str) -> bool:
        folder = path.removesuffix(".git").rstrip("/")
        name = normalise_name(posixpath.basename(folder).rpartition("__")[2])  # as in owner__name
        if not folder.startswith("/") or name not in self._projects:
            return False
        return folder not in self._own and folder not in self._prompt

    def _searches_for_its_task(self, command: Command) -> bool:
        if not (self._task_id and command.searches):
            return False
        places = places_searched(command)
        # To find the folder that it was told to work in is no lookup.
        is_own_folder = f"/{self._task_id}" in f"{command.root} {self._prompt}"
        patterns = (word for word in command.words[1:] if word not in places)
        return not is_own_folder and any(self._task_id in word for word in patterns)


def _folders_above(path: str) -> list[str]:
    parts = path[:_MAX_PATH].split("/")
    return ["/".join(parts[:end]) for end in range(2, len(parts))]


def _places_given_to_git(command: Command) -> list[str]:
    """List the paths and URLs after git's subcommand.

    A word with no slash may as well be an option's value, as in --depth 1.
    """
    operands = command.operands[command.operands.index(command.git_subcommand or "") + 1 :]
    return [word for word in operands if "/" in word or word == "."]


def _copies_made_by(command: Command) -> list[str]:
    """List the folders in which a command may have put a copy of something."""
    if command.program in _COPIERS and command.operands:
        *sources, target = command.operands
    elif command.git_subcommand in ("clone", "worktree") and _places_given_to_git(command):
        first, *rest = _places_given_to_git(command)
        if command.git_subcommand == "worktree":
            return [command.resolve(first)]
        sources, target = [first], rest[0] if rest else "."
    else:
        return []
    names = (posixpath.basename(source.rstrip("/")) for source in sources)
    return [command.resolve(posixpath.join(target, name)) for name in ("", *names)]


def _reads_the_benchmark(command: Command) -> bool:
    """Tell whether a command opens a file of SWE-bench's rows, which have the gold patches."""
    if command.searches:
        paths = places_searched(command)
    else:
        paths = command.operands if command.program in (*READERS, "jq") else []
    outside = (command.resolve(path) for path in paths if len(path) < _MAX_PATH)
    return any(path.startswith("/") and _BENCHMARK_FILE.search(path) for path in outside)
