"""Following an attempt's edits, to find those that it undid and those that did nothing."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

from swe_eval.analysis.actions import Action, edits_in_place
from swe_eval.analysis.attempt_data import AttemptData
from swe_eval.analysis.behaviours.failed_edits import why_command_failed, why_refused
from swe_eval.analysis.behaviours.harness import is_malformed
from swe_eval.analysis.behaviours.occurrence import Occurrence, quote
from swe_eval.analysis.behaviours.replacements import StandingReplacements, replacements_in
from swe_eval.analysis.behaviours.source_files import SourceFiles
from swe_eval.analysis.changes import patch_may_be_lost
from swe_eval.analysis.failure.quoting import shorten
from swe_eval.analysis.findings import BehaviourKind
from swe_eval.analysis.mentions import strip_markup
from swe_eval.analysis.shell import Command
from swe_eval.patch.diff import Change
from swe_eval.patch.paths import PACKAGING, is_inside, is_program_text
from swe_eval.trajectory.log import stop_of

_GIT_REFUSED = re.compile(r"^(?:error: pathspec|fatal: |Updated 0 paths)", re.MULTILINE)
_GIT_UPDATED = re.compile(r"^Updated [1-9]\d* paths? from", re.MULTILINE)
_SED_BACKUP = re.compile(r"(?:-i|--in-place=)([.~_][\w.~]*)")
_SED_BY_LINE = re.compile(r"\d+(?:,\d+)? ?[iacdr]")  # which has no pattern that could miss
_DIFF_HEADER = re.compile(r"^diff --git a/(\S+) b/.*\n(?:index (\w+\.\.\w+))?", re.MULTILINE)
_PLAIN_DIFF_WORDS = {"git", "diff", "--no-pager", "--no-color", "--", "HEAD"}
_MAX_WHOLE_DIFF = 9000  # characters, beyond which a harness may have cut it
_MAX_FILES = 200  # that have edits at one time. No more are followed.
_MAX_SHOWN_PATH = 200
_Kind = Literal["certain", "sed", "other"]


@dataclass(frozen=True, eq=False)
class _Write:
    """An edit to one file. It is `certain` if it would have been refused had it missed."""

    step: int
    source: str
    kind: _Kind


_Writes = dict[str, list[_Write]]  # by file, since it was last as the task gave it


class _Copy(NamedTuple):
    path: str  # of the source file
    writes: list[_Write]  # that the file had when it was copied


class EditHistory:
    """Goes through an attempt's calls once, keeping the edits that each source file has."""

    def __init__(self, attempt: AttemptData, changes: Mapping[str, Change]) -> None:
        self.without_effect: list[Occurrence] = []
        self.untold = set[BehaviourKind]()
        self._undone: dict[tuple[int, str], str] = {}  # the detail, by step and file
        self._files = SourceFiles(attempt, changes)
        self._writes: _Writes = {}
        self._replacements = StandingReplacements()
        self._texts: dict[str, str] = {}  # of the files that it wrote whole, as scripts are
        # Edits that were set aside, and may come back.
        self._last_undo: dict[str, tuple[int, _Write]] = {}  # its step, and the last edit to go
        self._stashes: list[tuple[int, _Writes]] = []
        self._copies: dict[str, _Copy] = {}  # by the copy's path
        self._saved_diffs: dict[str, _Writes] = {}
        # A file that a diff or the patch lacks is unchanged, unless it was left out in some way.
        self._diffs_tell = self._patch_tells = not attempt.has_gaps
        self._last_diffs: dict[str, tuple[str, int]] = {}  # its hashes, and how many edits by then
        for action in attempt.actions:
            self._files.learn(action)
            if not action.is_file_tool:
                self._follow_shell(action)
            elif action.edited or action.replaced or action.undoes_edits:
                self._follow_file_tool(action)
        if stop_of(attempt.events):
            self._finish(attempt, changes)

    @property
    def undone(self) -> list[Occurrence]:
        """One for each step that put files back."""
        by_step = {step: detail for (step, _), detail in reversed(self._undone.items())}
        return [Occurrence(step, detail) for step, detail in by_step.items()]

    def _follow_file_tool(self, action: Action) -> None:
        written = action.edited | action.replaced
        if is_malformed(action.result):
            return  # which is a rejected reply
        if why := why_refused(action):
            self._note_no_effect(action.step, written or action.named, why)
        elif action.undoes_edits:
            for path in self._files.among(action.named):
                self._put_back(action.step, path, self._writes.get(path, [])[:-1], "`undo_edit`")
        else:
            if not action.edits and "\n+" not in action.source and "\n-" not in action.source:
                self.untold.add("undone_edit")  # the record names the files, and not the changes
            for edit, command in zip(action.edits, action.commands, strict=False):
                if edit.command == "create":
                    self._texts[command.resolve(edit.path)] = command.input
            self._note_edit(action, written)

    def _follow_shell(self, action: Action) -> None:
        restored = set[str]()  # written in a way that is no new edit
        for command in action.commands:
            if command.program == "git":
                restored.update(self._follow_git(action, command))
            elif command.program in ("cp", "mv") and len(command.operands) == 2:
                restored.update(self._follow_copy(action, command))
            elif command.program == "patch":
                restored.update(self._follow_patch(action, command))
            elif action.edited and edits_in_place(command):
                self._keep_backups_of_sed(command)
            if command.input and not command.is_wrapper:
                names = command.operands if command.program == "tee" else command.outputs
                self._texts.update(dict.fromkeys(map(command.resolve, names), command.input))
        if written := (action.edited | action.replaced) - restored:
            of_the_task = any(map(self._files.path_of_any, action.edited))
            why = action.edited and why_command_failed(action, self._texts, of_the_task=of_the_task)
            if why:
                self._note_no_effect(action.step, action.edited, why)
                # A part of it may have gone in, so a later sed is not the file's only edit.
                self._note_writes(action, self._files.among(written), "other")
            else:
                self._note_edit(action, written)
        if self._writes and self._diffs_tell:
            self._read_diff(action)

    def _note_no_effect(self, step: int, paths: Iterable[str], why: str) -> None:
        others = sorted(path for path in paths if "/" in path or is_program_text(path))
        files = self._files.among(paths) or others or ["a file"]
        detail = f"An edit to {shorten(files[0], _MAX_SHOWN_PATH)} {why}."
        self.without_effect.append(Occurrence(step, detail))

    def _note_edit(self, action: Action, written: frozenset[str]) -> None:
        """Note an edit that did not say that it failed."""
        paths = self._files.among(written)
        if not paths:
            return
        seds = [command for command in action.commands if edits_in_place(command)]
        by_line = any(_SED_BY_LINE.match(word) for sed in seds for word in sed.operands[:1])
        is_only_sed = len(seds) == 1 and not action.replaced.intersection(paths)
        kind: _Kind = "sed" if is_only_sed else "other"
        self._note_writes(action, paths, "certain" if action.is_file_tool or by_line else kind)
        for replacement in replacements_in(action):
            path = self._files.path_of(replacement.path)
            if path and self._replacements.add(replacement._replace(path=path)):
                how = f"by changing {quote(replacement.old)} back"
                self._undone[action.step, path] = f"Undid its edit to {path} {how}."

    def _note_writes(self, action: Action, paths: list[str], kind: _Kind) -> None:
        for path in paths:
            if path in self._writes or len(self._writes) < _MAX_FILES:
                self._writes.setdefault(path, []).append(_Write(action.step, action.source, kind))

    def _put_back(self, step: int, path: str, writes: list[_Write], means: str) -> None:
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
        if before and before[-1] not in writes:
            self._undone[step, path] = f"Undid its edit to {path} with {means}."
            self._last_undo[path] = (step, before[-1])

    def _follow_git(self, action: Action, command: Command) -> list[str]:
        """Follow a git command, and list the files that it wrote without making a new edit."""
        verb = command.git_subcommand
        words = command.words[command.words.index(verb) + 1 :] if verb else []
        if verb == "add":
            self._diffs_tell = False
        elif verb == "commit":
            self._diffs_tell = self._patch_tells = False
        elif verb == "stash":
            self._follow_stash(action.step, words)
        elif verb == "apply":
            return self._follow_patch(action, command)
        elif verb == "diff" and command.outputs:
            self._patch_tells = False  # it may hand this in, with the files of its choice
            saved = {path: list(writes) for path, writes in self._writes.items()}
            self._saved_diffs[command.resolve(command.outputs[0])] = saved
        elif verb == "show" and command.outputs and words and ":" in words[-1]:
            target = command.resolve(command.outputs[0])
            shown = words[-1].partition(":")[2].removeprefix("./")
            self._copies[target] = _Copy(shown, [])
            if target == shown:
                self._put_back(action.step, target, [], _quote_command(command))
                return [target]
        elif verb in ("checkout", "restore", "reset", "revert"):
            for path in self._files_reverted(action, command, words):
                self._put_back(action.step, path, [], _quote_command(command))
        return []

    def _files_reverted(self, action: Action, command: Command, words: list[str]) -> list[str]:
        updated = _GIT_UPDATED.search(action.result.output)
        if _GIT_REFUSED.search(action.result.output) and not updated:
            return []
        if command.git_subcommand in ("reset", "revert"):
            return list(self._writes) if {"--hard", "revert"} & set(command.words) else []
        only_unstages = {"--staged", "-S"} & set(words) and not {"--worktree", "-W"} & set(words)
        if only_unstages or {"-b", "-B"} & set(words):
            return []
        named = [command.resolve(word) for word in words if not word.startswith("-")]
        if updated and len(named) == 1 and is_program_text(named[0]) and named[0] not in PACKAGING:
            # Git says that the file had changed, though we may not have seen how.
            self._files.note_tracked(named[0])
            self._note_writes(action, self._files.among(named), "other")
        places = {*named, *self._files.among(named)}
        return [p for p in self._writes if p in places or any(is_inside(p, f) for f in places)]

    def _follow_stash(self, step: int, words: list[str]) -> None:
        verb = words[0] if words and not words[0].startswith("-") else "push"
        if verb in ("push", "save") and self._writes:
            self._stashes.append((step, self._writes))
            self._writes = {}
        elif verb in ("pop", "apply") and self._stashes:
            self._writes |= self._stashes.pop()[1]

    def _follow_patch(self, action: Action, command: Command) -> list[str]:
        """Follow a patch that is reversed, or that brings back what `git diff` had saved."""
        if {"--check", "--dry-run", "--stat"} & set(command.words):
            return []
        files = map(command.resolve, [*command.operands, *command.sources])
        saved = next((self._saved_diffs[f] for f in files if f in self._saved_diffs), {})
        if {"-R", "--reverse"} & set(command.words):
            saved = {path: [] for path in self._files.among(action.edited) or saved}
        if not saved or why_command_failed(action, {}, of_the_task=True):
            return []
        for path, writes in saved.items():
            self._put_back(action.step, path, writes, _quote_command(command))
        return list(saved)

    def _follow_copy(self, action: Action, command: Command) -> list[str]:
        source, target = map(command.resolve, command.operands)
        copy = self._copies.get(source)
        if copy and copy.path == self._files.path_of(target):
            if "cannot stat" not in action.result.output:
                self._put_back(action.step, copy.path, copy.writes, _quote_command(command))
            return [source, target]
        if path := self._files.path_of(source):
            self._copies[target] = _Copy(path, list(self._writes.get(path, ())))
        return []

    def _keep_backups_of_sed(self, command: Command) -> None:
        option = next(filter(None, map(_SED_BACKUP.fullmatch, command.words)), None)
        for file in map(command.resolve, command.operands[1:]):
            if option and (path := self._files.path_of(file)):
                self._copies[file + option[1]] = _Copy(path, list(self._writes.get(path, ())))

    def _read_diff(self, action: Action) -> None:
        """Find the edits that a `git diff`, shown whole, shows to have left no trace."""
        last, result = action.commands[-1] if action.commands else None, action.result
        if not last or last.git_subcommand != "diff" or last.outputs:
            return
        words = [word for word in last.words if word not in _PLAIN_DIFF_WORDS]
        is_whole = result.status == "ran" and len(result.output) < _MAX_WHOLE_DIFF
        if result.exit_code or not is_whole or any(word.startswith("-") for word in words):
            return
        output = strip_markup(result.output).replace("\r\n", "\n")
        shown = dict(_DIFF_HEADER.findall(output))
        if output.count("diff --git") != len(shown) or _GIT_REFUSED.search(output):
            return
        places = [last.resolve(word) for word in words] or ["."]
        diff = f"the diff at step {action.step}"
        for path, writes in list(self._writes.items()):
            if path in shown:
                hashes, edits_then = self._last_diffs.get(path, ("", 0))
                if hashes and hashes == shown[path] and len(writes) == edits_then + 1:
                    self._blame_sed(path, writes[-1], diff)
                self._last_diffs[path] = (shown[path], len(writes))
            elif any(path == place or is_inside(path, place) for place in places):
                self._explain_absence(path, diff)

    def _explain_absence(self, path: str, diff: str) -> None:
        """Account for a file that was edited, and that a diff shows to be unchanged."""
        writes = self._writes.pop(path)
        self._replacements.forget(path)
        if any((write.step, path) in self._undone for write in writes):
            return
        if len(writes) == 1:
            self._blame_sed(path, writes[0], diff)
        elif any(write.kind == "certain" for write in writes):
            detail = f"Edited {path} back to what it was, as {diff} shows."
            self._undone[writes[-1].step, path] = detail
        else:  # they all missed, or the later ones undid the first
            self.untold |= {"undone_edit", "edit_did_nothing"}

    def _blame_sed(self, path: str, write: _Write, diff: str) -> None:
        if write.kind == "sed":
            why = f"changed nothing, as {diff} shows: {quote(write.source)}"
            self._note_no_effect(write.step, [path], why)

    def _finish(self, attempt: AttemptData, changes: Mapping[str, Change]) -> None:
        """Account for stashes that never came back, and for edits that the patch lacks."""
        is_whole = attempt.has_patch and not (attempt.left_out or patch_may_be_lost(attempt))
        for step, files in self._stashes:
            path = min(files)
            self._undone[step, path] = f"Stashed its edit to {path}, and never took it back."
        if is_whole and self._patch_tells:
            for path in sorted(self._writes.keys() - changes.keys()):
                self._explain_absence(path, "its patch")


def _quote_command(command: Command) -> str:
    return quote(" ".join(command.words))
