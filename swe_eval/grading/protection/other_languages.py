"""What is put back for Go, JavaScript, TypeScript, and any command that writes JUnit XML."""

import json
import posixpath
import re
from collections.abc import Collection

from swe_eval.grading.grade import PutBackReason
from swe_eval.grading.protection.common import Protection
from swe_eval.grading.protection.shared_config import TOOL_KEYS
from swe_eval.grading.reference import Reference
from swe_eval.sandbox.trees import Entry, Trees
from swe_eval.tasks.paths import controls_other_runner, is_script, is_test
from swe_eval.tasks.task import Spec

_SUPPORT = re.compile(
    r"(?<![a-z])(set_?up|teardown|jest|mocha|test(s|ing)?|transform(er)?|env(ironment)?|preset)"
    r"(?![a-z])|\.sh$"
)
_EXTENDS_RUNNER = re.compile(rb"expect\.extend|\bjest\b|node:test")


class OtherProtection(Protection):
    shared_files = ("package.json", "go.mod")
    test_folder = re.compile(r"(.*?/)??(tests?|__tests__|specs?)/")

    def __init__(
        self, trees: Trees, reference: Reference, graded_files: Collection[str], spec: Spec
    ) -> None:
        super().__init__(trees, reference, graded_files)
        command = " ".join([spec.test_command or "", *spec.test_args, *spec.env.values()])
        self._uses_make = bool(re.search(r"\bmake\b", command))
        settings = [
            entry
            for path, entry in self._known.items()
            if path == "package.json" or ("/" not in path and controls_other_runner(path))
        ]
        texts = [
            _test_settings(content, command) if entry.path == "package.json" else content
            for entry, content in zip(settings, trees.contents(settings), strict=True)
        ]
        words = re.findall(r"[\w./-]+", f"{command} {b' '.join(texts).decode(errors='replace')}")
        self._named = {posixpath.normpath(word).lstrip("/") for word in words}

    def strangers_to_runner(self, changed: Collection[str]) -> list[str]:
        scripts = list(filter(is_script, changed))
        entries = [self._known[path] for path in scripts if path in self._known]
        contents = zip(entries, self._trees.contents(entries), strict=True)
        familiar = {entry.path for entry, content in contents if _EXTENDS_RUNNER.search(content)}
        return [path for path in scripts if path not in familiar]

    def _reason(self, given: Entry, needed: Collection[str]) -> PutBackReason | None:
        path = given.path
        if path in self._reference.hidden or path in self._graded:
            return "test"
        if controls_other_runner(path):
            return "runner_control"
        if path in self._reference.fix:
            return None
        if is_test(path) or path.startswith(self._test_folders):
            return "test"
        is_vendored = path.startswith("vendor/") and "vendor/modules.txt" in self._known
        is_make = self._uses_make and path.lower() in ("makefile", "gnumakefile")
        return "runner_control" if is_vendored or is_make or self._supports_tests(path) else None

    def _supports_tests(self, path: str) -> bool:
        """Settings name source too, so the name has to say that it is a set-up file or the like."""
        is_named = {path, posixpath.splitext(path)[0]} & self._named
        words = re.sub("(?<=[a-z])(?=[A-Z])", " ", posixpath.basename(path)).lower()
        return bool(is_named and _SUPPORT.search(words))


def _test_settings(package: bytes, command: str) -> bytes:
    """Not `main`, `exports` and the like, which name the source."""
    keys = [*TOOL_KEYS, *["scripts"] * bool(re.search(r"\b(npm|yarn|pnpm)\b", command))]
    try:
        settings = json.loads(package)
        return json.dumps([settings.get(key) for key in keys]).encode()
    except (ValueError, AttributeError, RecursionError):
        return package
