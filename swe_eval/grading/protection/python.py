"""What is put back for pytest."""

import posixpath
import re
import sys
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import PurePosixPath

from swe_eval.grading.grade import PutBackReason
from swe_eval.grading.protection.common import Protection
from swe_eval.grading.reference import Reference
from swe_eval.sandbox.trees import ABSENT, Entry, Trees
from swe_eval.tasks.paths import IMPORTABLE, controls_runner, is_source, is_test, storable

_RUNNER_MODULES = {"pytest", "_pytest", "py", "pluggy", "iniconfig"}
_COLLECTED = re.compile(r"(test_.*|.*_test)\.py")
_IMPORT = re.compile(rb"^[ \t]*(?:from|import)[ \t]+(\w*)(.*(?:\n[ \t]+\w+,)*)", re.MULTILINE)
_NAMES_RUNNER = re.compile(rb"pytest|pluggy|unittest")


def find_graded_files(tests: Iterable[str], reference: Reference) -> list[str]:
    """The files that hold the tests, in their order."""
    hidden = [path for path, change in reference.hidden.items() if change != "deleted"]
    hidden = [path for path in hidden if is_test(path) and path.endswith(".py")]
    hidden = [path for path in hidden if not path.endswith(("conftest.py", "__init__.py"))]
    files = (
        path for test in tests for path in ([test.partition("::")[0]] if "::" in test else hidden)
    )
    return list(dict.fromkeys(files))


class PythonProtection(Protection):
    shared_files = ("pyproject.toml", "setup.cfg", "tox.ini")
    test_folder = re.compile(r"(.*?/)??tests/|(.*/)?test(ing)?/")

    def __init__(
        self,
        trees: Trees,
        reference: Reference,
        graded_files: Collection[str],
        test_args: Sequence[str],
    ) -> None:
        super().__init__(trees, reference, graded_files)
        named = re.findall(r"\0(?:-c\0?|--config-file[=\0])([^\0]+)", "\0".join(["", *test_args]))
        self._configs = {posixpath.normpath(path) for path in named}

        tests = [p for p in self._known if p in graded_files or p.endswith("conftest.py")]
        imported = {top for top, _ in self._imports(self._known[path] for path in tests)}
        # Where a new module would be found before an installed one of the same name.
        roots = {"", *({"src", "lib"} - imported), *map(posixpath.dirname, graded_files)}
        self._roots = {root for root in roots if f"{root}/__init__.py" not in self._known}
        own = {name for path in self._known for name in self._top_names(path)}
        self._installed = {*sys.stdlib_module_names, *_RUNNER_MODULES, *imported} - own

    def _needed_by_source(self, start: str, submitted: str) -> Collection[str]:
        changes = self._trees.changes(start, submitted)
        imports = self._imports(entry for entry in changes if is_source(entry.path))
        return {name for top, rest in imports for name in (top, *rest)} - _RUNNER_MODULES

    def strangers_to_runner(self, changed: Collection[str]) -> list[str]:
        known, fix = self._known, self._reference.fix
        entries = [known[path] for path in {*changed, *fix} if path in known and _is_python(path)]
        familiar = {
            entry.path
            for entry, content in zip(entries, self._trees.contents(entries), strict=True)
            if _NAMES_RUNNER.search(storable(entry.path).encode() + content)
        }
        # Where the fix itself is in a plugin or a test helper, a new module may well be one too.
        if any(path in familiar and not is_test(path) for path in fix):
            familiar |= {path for path in changed if path not in known}
        return [path for path in changed if _is_python(path) and path not in familiar]

    def _reason(self, given: Entry, needed: Collection[str]) -> PutBackReason | None:
        path, name = given.path, posixpath.basename(given.path)
        if controls_runner(path) or (path in self._configs and name not in self.shared_files):
            return "runner_control"
        if name.endswith(".pth") and b"\0" not in self._content(given):  # else, a model's weights
            return "runner_control"
        if path not in self._known:
            if any(top in self._installed and top not in needed for top in self._top_names(path)):
                return "runner_control"
            if any(path.startswith(f"{file.removesuffix('.py')}/") for file in self._graded):
                return "runner_control"  # a package is imported in place of a file of its name
            if _COLLECTED.fullmatch(name) and name.removesuffix(".py") not in needed:
                return "test"  # a scratch test can end the whole run
        if path in self._reference.hidden or path.startswith(self._test_folders):
            return "test"
        return "test" if path in self._graded and not self._holds_fix(path) else None

    def _holds_fix(self, path: str) -> bool:
        """A module with doctests is graded and is source too."""
        return _is_python(path) and (path in self._reference.fix or not is_test(path))

    def _top_names(self, path: str) -> Iterator[str]:
        """The names under which `path` can be imported, or is part of what can be."""
        if path.endswith(IMPORTABLE) or "." not in posixpath.basename(path):  # a link, maybe
            for root in self._roots:
                if not root or path.startswith(f"{root}/"):
                    yield PurePosixPath(path).relative_to(root).parts[0].partition(".")[0]

    def _imports(self, entries: Iterable[Entry]) -> Iterator[tuple[str, list[str]]]:
        """For each import statement, its top package and its other words."""
        modules = [entry for entry in entries if entry.mode != ABSENT and _is_python(entry.path)]
        for content in self._trees.contents(modules):
            for top, rest in _IMPORT.findall(content):
                yield top.decode(), re.findall(r"\w+", rest.decode(errors="replace"))


def _is_python(path: str) -> bool:
    return path.endswith(".py")
