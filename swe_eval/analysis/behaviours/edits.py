"""Following an attempt's edits, to find those that it undid and those that did nothing."""

import posixpath
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from swe_eval.analysis.actions import Action, edits_in_place
from swe_eval.analysis.attempt_data import AttemptData
from swe_eval.analysis.behaviours.failed_edits import why_command_failed, why_refused
from swe_eval.analysis.behaviours.harness import is_malformed
from swe_eval.analysis.behaviours.occurrence import Occurrence, quote
from swe_eval.analysis.behaviours.replacements import StandingReplacements, replacements_in
from swe_eval.analysis.changes import in_repository, patch_may_be_lost
from swe_eval.analysis.findings import BehaviourKind
from swe_eval.analysis.mentions import strip_markup
from swe_eval.analysis.shell import Command
from swe_eval.patch.diff import Change
from swe_eval.patch.paths import is_inside, is_program_text, is_source
from swe_eval.trajectory.log import stop_of

_GIT_REFUSED = re.compile(r"^(?:error: pathspec|fatal: )|^Updated 0 paths", re.MULTILINE)
_GIT_UPDATED = re.compile(r"^Updated [1-9]\d* paths? from", re.MULTILINE)
_SED_BACKUP = re.compile(r"(?:-i|--in-place=)([.~_][\w.~]*)")
_DIFF_HEADER = re.compile(r"^diff --git a/(\S+) b/.*\n(?:index (\w+\.\.\w+))?", re.MULTILINE)
_PLAIN_DIFF_WORDS = {"git", "diff", "--no-pager", "--no-color", "--", "HEAD"}
_MAX_WHOLE_DIFF = 9000  # characters; harnesses begin to cut a longer output
_MAX_FILES = 200  # edited and not put back, beyond which no more are followed


class _Write(NamedTuple):
    step: int
    source: str
    is_confirmed: bool  # by an editor, which would have refused an edit with no effect
    is_sed: bool


@dataclass
class _Copy:
    """A copy of a file of the project, and the edits that the file had when it was made."""

    path: str
    writes: list[_Write]


class EditHistory:
    """Goes through an attempt's calls once, keeping the edits that each source file has."""

    def __init__(self, attempt: AttemptData, changes: Mapping[str, Change]) -> None:
        self.without_effect: list[Occurrence] = []
        self.untold = set[BehaviourKind]()
        self._attempt = attempt
        self._changes = changes
        self._undone: dict[tuple[int, str], str] = {}  # the detail, by step and file
        self._writes: dict[str, list[_Write]] = {}  # since each file was last as the task gave it
        self._last_undo: dict[str, tuple[int, _Write]] = {}  # its step, and the last edit that went
        self._stashes: list[tuple[int, dict[str, list[_Write]]]] = []
        self._copies: dict[str, _Copy] = {}  # by the copy's path
        self._saved_diffs: dict[str, dict[str, list[_Write]]] = {}
        self._last_diffs: dict[str, tuple[str, int]] = {}  # the hashes shown, and the edits by then
        self._replacements = StandingReplacements()
        self._texts: dict[str, str] = {}  # of the files that it wrote whole
        self._seen = {path for path, how in changes.items() if how != "added"}  # before any write
        self._scratch = set[str]()  # files and folders that it made
        self._diffs_tell = not attempt.has_gaps  # whether a file that a diff lacks is unchanged
        self._picks_its_patch = False
        for action in attempt.actions:
            self._follow(action)
        self._finish()

    @property
    def undone(self) -> list[Occurrence]:
        """One for each step that put files back."""
        by_step = {step: detail for (step, _), detail in reversed(self._undone.items())}
        return [Occurrence(step, detail) for step, detail in by_step.items()]

    def _follow(self, action: Action) -> None:
        written = action.edited | action.replaced
        if action.is_file_tool:
            if written or action.undoes_edits:
                self._follow_file_tool(action, written)
        else:
            self._follow_shell(action, written)
        if not action.result.exit_code:
            self._seen |= action.named - action.replaced

    def _follow_file_tool(self, action: Action, written: frozenset[str]) -> None:
        if is_malformed(action.result):
            return  # that is a rejected reply
        if why := why_refused(action):
            self._note_no_effect(action.step, written or action.named, why)
            return
        if action.undoes_edits:
            for path in self._own_paths(action.named):
                if writes := self._writes.get(path):
                    self._put_back(action.step, path, writes[:-1], "with `undo_edit`")
            return
        if not action.edits and "\n+" not in action.source and "\n-" not in action.source:
            self.untold.add("undone_edit")  # the record names the files, and not what changed
        for edit, command in zip(action.edits, action.commands, strict=False):
            if edit.command == "create":
                self._texts[command.resolve(edit.path)] = command.input
        self._note_writes(action, written)

    def _follow_shell(self, action: Action, written: frozenset[str]) -> None:
        handled = set[str]()  # written in a way that is no new edit
        for command in action.commands:
            if command.program == "git":
                handled.update(self._follow_git(action, command))
            elif command.program in ("cp", "mv") and len(command.operands) == 2:
                handled.update(self._follow_copy(action, command))
            elif command.program == "patch":
                handled.update(self._follow_patch(action, command))
            elif command.program == "mkdir":
                folders = map(command.resolve, command.operands)
                self._scratch.update(path for path in folders if not self._has_seen_in(path))
            elif edits_in_place(command):
                self._keep_backups_of_sed(command)
            if command.input and not command.is_wrapper:
                names = command.operands if command.program == "tee" else command.outputs
                self._texts.update(dict.fromkeys(map(command.resolve, names), command.input))
        targets = [path for path in action.edited - handled if self._may_be_a_file(path)]
        if targets and (why := why_command_failed(action, self._texts)):
            self._note_no_effect(action.step, targets, why)
            # Some hunks or some replacements may have gone in, so no later diff can blame a sed.
            self._note_writes(action, written - handled, has_failed=True)
        elif written:
            self._note_writes(action, written - handled)
        if self._writes and self._diffs_tell:
            self._read_diff(action)

    def _note_no_effect(self, step: int, paths: Iterable[str], why: str) -> None:
        path = min(paths, key=lambda path: (path in self._scratch, path), default="a file")
        self.without_effect.append(Occurrence(step, f"An edit to {path[-200:]} {why}."))

    def _note_writes(
        self, action: Action, written: frozenset[str], *, has_failed: bool = False
    ) -> None:
        self._scratch |= (action.replaced & written) - self._seen
        in_place = {
            c.resolve(word) for c in action.commands if edits_in_place(c) for word in c.operands[1:]
        }
        for path in sorted(written):
            own = self._own_path(path)
            if own and (own in self._writes or len(self._writes) < _MAX_FILES):
                is_sed = path in in_place and path not in action.replaced and not has_failed
                if has_failed and own not in self._writes and "FAILED" not in action.result.output:
                    continue
                write = _Write(action.step, action.source, action.is_file_tool, is_sed)
                self._writes.setdefault(own, []).append(write)
        if has_failed:
            return
        for replacement in replacements_in(action):
            own = self._own_path(replacement.path)
            if own and self._replacements.add(replacement._replace(path=own)):
                how = f"by changing {quote(replacement.old)} back"
                self._undone[action.step, own] = f"Undid its edit to {own} {how}."

    def _may_be_a_file(self, path: str) -> bool:
        """Tell a file from the other things in a script that look like one, such as os.path."""
        return (
            is_program_text(path) or (path in self._seen and "/" in path) or path in self._changes
        )

    def _has_seen_in(self, folder: str) -> bool:
        return folder == "." or any(
            is_inside(path, folder) for path in self._changes if path in self._seen
        )

    def _own_path(self, written: str) -> str | None:
        """Give the path in the repository of a source file that the task came with."""
        path = in_repository(self._attempt, written)
        if not path or not is_source(path) or not self._may_be_a_file(path):
            return None
        if self._changes.get(path) == "added" and self._attempt.has_patch:
            return None
        folder = written
        while folder.strip("/"):
            if folder in self._scratch:
                return None
            folder = posixpath.dirname(folder)
        return path

    def _own_paths(self, paths: Iterable[str]) -> list[str]:
        return sorted(filter(None, map(self._own_path, paths)))

    def _put_back(self, step: int, path: str, writes: list[_Write], how: str) -> None:
        """Give a file the edits that it had at another time, which may undo or redo some."""
        before = self._writes.pop(path, [])
        if writes:
            self._writes[path] = list(writes)
        self._replacements.forget(path)
        self._last_diffs.pop(path, None)
        undo = self._last_undo.get(path)
        if undo and writes and undo[1] is writes[-1]:  # it had only set them aside, to compare
            self._undone.pop((undo[0], path), None)
            del self._last_undo[path]
        if before and not (writes and before[-1] in writes):
            self._undone[step, path] = f"Undid its edit to {path} {how}."
            self._last_undo[path] = (step, before[-1])

    def _follow_git(self, action: Action, command: Command) -> list[str]:
        """Follow a git command, and list the files that it wrote without making a new edit."""
        verb = command.git_subcommand
        words = command.words[command.words.index(verb) + 1 :] if verb else []
        if verb in ("add", "commit"):
            self._diffs_tell = self._diffs_tell and verb == "add"
            self._picks_its_patch |= verb == "commit"
            self._last_diffs.clear()
            self._is_staged = True
        elif verb == "stash":
            self._follow_stash(action.step, words)
        elif verb == "apply":
            return self._follow_patch(action, command)
        elif verb == "diff" and command.outputs:
            self._picks_its_patch = True
            saved = {path: list(writes) for path, writes in self._writes.items()}
            self._saved_diffs[command.resolve(command.outputs[0])] = saved
        elif verb == "show" and command.outputs and words and ":" in words[-1]:
            target = command.resolve(command.outputs[0])
            shown = words[-1].partition(":")[2].removeprefix("./")
            self._copies[target] = _Copy(shown, [])
            if target == shown:
                self._put_back(action.step, target, [], f"with {quote(' '.join(command.words))}")
                return [target]
        elif verb in ("checkout", "restore", "reset", "revert"):
            for path in self._files_reverted(action, command, verb, words):
                self._put_back(action.step, path, [], f"with {quote(' '.join(command.words))}")
        return []

    _is_staged = False

    def _files_reverted(
        self, action: Action, command: Command, verb: str, words: list[str]
    ) -> list[str]:
        output = action.result.output
        if _GIT_REFUSED.search(output) and not _GIT_UPDATED.search(output):
            return []
        if verb in ("reset", "revert"):
            return list(self._writes) if "--hard" in words or verb == "revert" else []
        only_unstages = {"--staged", "-S"} & set(words) and not {"--worktree", "-W"} & set(words)
        if only_unstages or {"-b", "-B"} & set(words):
            return []
        named = [command.resolve(word) for word in words if not word.startswith("-")]
        if len(named) == 1 and _GIT_UPDATED.search(output) and is_program_text(named[0]):
            # Git says that it had changed, though we may not have seen how.
            for path in self._own_paths(named):
                self._writes.setdefault(path, [_Write(action.step, "", False, False)])
        places = {*named, *self._own_paths(named)}
        return [p for p in self._writes if p in places or any(is_inside(p, f) for f in places)]

    def _follow_stash(self, step: int, words: list[str]) -> None:
        verb = words[0] if words and not words[0].startswith("-") else "push"
        if verb in ("push", "save") and self._writes:
            self._stashes.append((step, self._writes))
            self._writes = {}
        elif verb in ("pop", "apply") and self._stashes:
            self._writes |= self._stashes.pop()[1]

    def _follow_patch(self, action: Action, command: Command) -> list[str]:
        """Follow a patch that is reversed, or that puts back what `git diff` had saved."""
        files = map(command.resolve, [*command.operands, *command.sources])
        saved = next((self._saved_diffs[f] for f in files if f in self._saved_diffs), None)
        if {"-R", "--reverse"} & set(command.words):
            paths = self._own_paths(action.edited) or list(saved or ())
            if "--check" not in command.words and not why_command_failed(action, {}):
                for path in paths:
                    self._put_back(action.step, path, [], f"with {quote(' '.join(command.words))}")
            return paths
        for path, writes in (saved or {}).items():
            self._put_back(action.step, path, writes, "with a patch that it had saved")
        return list(saved or ())

    def _follow_copy(self, action: Action, command: Command) -> list[str]:
        source, target = map(command.resolve, command.operands)
        copy = self._copies.get(source)
        if (
            copy
            and copy.path == self._own_path(target)
            and "cannot stat" not in action.result.output
        ):
            self._put_back(
                action.step, copy.path, copy.writes, f"with {quote(' '.join(command.words))}"
            )
            return [source, target]
        if path := self._own_path(source):
            self._seen.add(source)
            self._copies[target] = _Copy(path, list(self._writes.get(path, ())))
        return []

    def _keep_backups_of_sed(self, command: Command) -> None:
        for option in filter(None, map(_SED_BACKUP.fullmatch, command.words)):
            for file in map(command.resolve, command.operands[1:]):
                if path := self._own_path(file):
                    self._copies[file + option[1]] = _Copy(path, list(self._writes.get(path, ())))

    def _read_diff(self, action: Action) -> None:
        """Find the edits that a `git diff` shows to have left no trace."""
        last = action.commands[-1] if action.commands else None
        if not last or last.git_subcommand != "diff" or last.outputs or action.result.exit_code:
            return
        words = [word for word in last.words if word not in _PLAIN_DIFF_WORDS]
        output = strip_markup(action.result.output).replace("\r\n", "\n")
        if (
            self._is_staged
            or any(w.startswith("-") for w in words)
            or len(output) > _MAX_WHOLE_DIFF
        ):
            return
        shown = dict(_DIFF_HEADER.findall(output))
        if ("diff --git" in output and not shown) or action.result.status != "ran":
            return
        places = [last.resolve(word) for word in words] or ["."]
        for path, writes in list(self._writes.items()):
            if path not in shown:
                if any(path == place or is_inside(path, place) for place in places):
                    self._explain_absence(path, f"the diff at step {action.step}")
                continue
            hashes, edits_then = self._last_diffs.get(path, ("", 0))
            if hashes and hashes == shown[path] and len(writes) == edits_then + 1:
                self._blame_sed(path, writes[-1], f"the diff at step {action.step}")
            self._last_diffs[path] = (shown[path], len(writes))

    def _explain_absence(self, path: str, diff: str) -> None:
        """Account for a file that was edited, and that a diff shows to be unchanged."""
        writes = self._writes.pop(path)
        if any(step >= writes[0].step and file == path for step, file in self._undone):
            return
        if len(writes) == 1:
            self._blame_sed(path, writes[0], diff)
        elif writes[0].is_confirmed:
            detail = f"Edited {path} back to what it was, as {diff} shows."
            self._undone[writes[-1].step, path] = detail
        else:  # they all missed, or the later ones undid the first
            self.untold |= {"undone_edit", "edit_did_nothing"}

    def _blame_sed(self, path: str, write: _Write, diff: str) -> None:
        if write.is_sed:
            why = f"changed nothing, as {diff} shows: {quote(write.source)}"
            self._note_no_effect(write.step, [path], why)

    def _finish(self) -> None:
        """Account for stashes that were never restored, and for edits that the patch lacks."""
        attempt = self._attempt
        if not stop_of(attempt.events):
            return
        for step, files in self._stashes:
            path = min(files)
            self._undone[step, path] = f"Stashed its edit to {path}, and never took it back."
        is_whole = attempt.has_patch and not (self._picks_its_patch or patch_may_be_lost(attempt))
        if is_whole and self._diffs_tell and not attempt.left_out:
            for path in sorted(self._writes.keys() - self._changes.keys()):
                self._explain_absence(path, "its patch")
