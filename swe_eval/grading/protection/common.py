"""What is put back in every language, and how."""

import posixpath
import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator
from fnmatch import fnmatchcase

from swe_eval.grading.grade import PutBackReason
from swe_eval.grading.protection.shared_config import with_reference_section
from swe_eval.grading.reference import Reference
from swe_eval.sandbox.trees import ABSENT, SYMLINK, Entry, Trees
from swe_eval.tasks.paths import is_source


class Protection(ABC):
    shared_files: tuple[str, ...]  # which configure the runner, and other things too
    test_folder: re.Pattern[str]

    def __init__(self, trees: Trees, reference: Reference, graded_files: Collection[str]) -> None:
        self._trees, self._reference, self._graded = trees, reference, graded_files
        self._known = trees.entries(reference.tree)
        self._test_folders = tuple(set(self._folders_of_tests()))

    def put_back(
        self, start: str, submitted: str, patterns: Collection[str] = ()
    ) -> tuple[str, dict[str, PutBackReason]]:
        """The tree to test, and the paths in which it differs from `submitted`.

        `patterns` are the task's own, for more paths that control its tests.
        """
        trees, present = self._trees, self._trees.entries(submitted)
        needed = self._needed_by_source(start, submitted)
        entries: list[Entry] = []
        reasons: dict[str, PutBackReason] = {}
        for wanted in trees.changes(submitted, self._reference.tree):
            path, given = wanted.path, present.get(wanted.path, Entry(wanted.path))
            reason = self._reason(given, needed)
            if not reason and any(fnmatchcase(path, pattern) for pattern in patterns):
                reason = "runner_control"
            if not reason and posixpath.basename(path) in self.shared_files:
                wanted = self._with_section(given, wanted)
                reason = "runner_control" if wanted != given else None
            if reason:
                reasons[path] = reason
                entries.append(wanted)
        entries.sort(key=lambda entry: entry.mode != ABSENT)
        return trees.edited(submitted, entries), reasons

    @abstractmethod
    def strangers_to_runner(self, changed: Collection[str]) -> list[str]:
        """The changed modules that, going by the reference, have no business inside the runner."""

    @abstractmethod
    def _reason(self, given: Entry, needed: Collection[str]) -> PutBackReason | None: ...

    def _needed_by_source(self, start: str, submitted: str) -> Collection[str]:
        """Names that the patch's source imports. Such a module is source itself."""
        return ()

    def _folders_of_tests(self) -> Iterator[str]:
        """Helpers and data beside the graded tests decide as much as the tests do."""
        fixed = [path for path in self._reference.fix if is_source(path)] or self._reference.fix
        for path in self._graded:
            found = self.test_folder.match(path)
            # A folder that the fix itself is in holds source, whatever it is called.
            if found and not any(source.startswith(found[0]) for source in fixed):
                yield found[0]

    def _content(self, entry: Entry) -> bytes:
        return b"" if entry.mode == ABSENT else self._trees.contents([entry])[0]

    def _with_section(self, submitted: Entry, reference: Entry) -> Entry:
        if SYMLINK in (submitted.mode, reference.mode):
            return reference
        ours, theirs = self._content(submitted), self._content(reference)
        merged = with_reference_section(submitted.path, ours, theirs)
        if merged == ours:
            return submitted
        if merged == theirs or submitted.mode == ABSENT:
            return reference
        return self._trees.store([(submitted.path, submitted.mode, merged)])[0]
