"""Telling the source files that a task came with from those that the agent made for itself."""

from collections.abc import Iterable, Iterator, Mapping

from swe_eval.analysis.actions import READERS, Action, edits_in_place
from swe_eval.analysis.attempt_data import AttemptData
from swe_eval.analysis.changes import in_repository
from swe_eval.patch.diff import Change
from swe_eval.patch.paths import is_program_text, is_source

_MAX_PATH = 500  # a longer word is no path


class SourceFiles:
    """Learns from each call in turn which files were there before the agent wrote to them."""

    def __init__(self, attempt: AttemptData, changes: Mapping[str, Change]) -> None:
        self._attempt = attempt
        known = {**attempt.task.fix, **(changes if attempt.has_patch else {})}
        self._known = {path for path, how in known.items() if how != "added"}
        self._existing = set(self._known)
        self._folders = {folder for path in self._existing for folder in _with_folders(path)}
        self._scratch = {path for path, how in known.items() if how == "added"}  # and folders

    def learn(self, action: Action) -> None:
        """Note what a call read, and what it made without having read it."""
        for command in action.commands:
            if command.program == "mkdir":
                self._scratch |= set(map(command.resolve, command.operands)) - self._folders
            elif command.program in ("cp", "mv") and len(command.operands) == 2:
                outputs = {c.resolve(path) for c in action.commands for path in c.outputs}
                self._note_read({command.resolve(command.operands[0])} - outputs)
        if not (action.edited or action.replaced):
            reads = any(c.program in READERS or c.searches for c in action.commands)
            if reads and not action.result.exit_code:
                self._note_read(action.named)
            return
        # A script may write a new file, where an editor, a patch or sed needs one that is there.
        needs_the_file = action.is_file_tool or any(
            edits_in_place(c)
            or c.program in ("patch", "apply_patch")
            or c.git_subcommand == "apply"
            for c in action.commands
        )
        made = action.replaced if needs_the_file else action.replaced | action.edited
        if not (action.is_file_tool and action.result.exit_code):
            self._scratch |= {path for path in made if self._inside(path) not in self._existing}

    def _note_read(self, paths: Iterable[str]) -> None:
        self._existing.update(self._inside(path) for path in paths if path not in self._scratch)

    def note_tracked(self, path: str) -> None:
        """Take a file to be the task's own, since git has restored it."""
        self._scratch.discard(path)
        self._existing.add(path)

    def path_of(self, written: str) -> str | None:
        """Give the path in the repository of one of these files, or None for anything else."""
        path = self.path_of_any(written)
        return path if path and is_source(path) else None

    def path_of_any(self, written: str) -> str | None:
        """Give the path of any file that the task came with, be it source or a test."""
        if written in self._scratch or len(written) > _MAX_PATH:
            return None
        path = in_repository(self._attempt, written)
        if not path or not self._scratch.isdisjoint(_with_folders(written)):
            return None
        # Much that looks like a file in a script, such as text/plain, is none.
        return path if is_program_text(path) or path in self._known else None

    def among(self, written: Iterable[str]) -> list[str]:
        return sorted(filter(None, map(self.path_of, written)))

    def _inside(self, path: str) -> str:
        return in_repository(self._attempt, path) or path


def _with_folders(path: str) -> Iterator[str]:
    while path:
        yield path
        path = path.rpartition("/")[0]
