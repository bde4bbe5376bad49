"""Putting back, as the reference has it, whatever decides how a patch is tested."""

import re
import sys
from collections.abc import Collection
from pathlib import PurePosixPath

from swe_eval.grading.grade import PutBackReason
from swe_eval.grading.reference import Reference
from swe_eval.grading.shared_config import SHARED_FILES, with_reference_section
from swe_eval.sandbox.trees import ABSENT, SYMLINK, Entry, Trees
from swe_eval.tasks.paths import is_test, storable

_CONFIG_FILES = ("pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml")
_AUTOLOADED = ("conftest", "sitecustomize", "usercustomize")
_RUNNER_MODULES = {"pytest", "_pytest", "py", "pluggy", "iniconfig", *sys.stdlib_module_names}
_TEST_FOLDERS = ("tests", "test", "testing")
_IMPORTABLE = (".py", ".so", ".pyc")
_NAMES_RUNNER = re.compile(rb"pytest|pluggy|unittest")


def protect(
    trees: Trees, submitted: str, reference: Reference, graded_files: Collection[str]
) -> tuple[str, dict[str, PutBackReason]]:
    """The tree to test, and the paths in which it differs from `submitted`."""
    known, present = trees.entries(reference.tree), trees.entries(submitted)
    folders = _test_folders(graded_files, reference)
    packages = {str(parent) for path in known for parent in PurePosixPath(path).parents}
    # Where a new module would be found before an installed one of the same name.
    roots = {".", "src", "lib"} | {str(PurePosixPath(path).parent) for path in graded_files}
    roots -= {root for root in roots if f"{root}/__init__.py" in known}

    entries: list[Entry] = []
    reasons: dict[str, PutBackReason] = {}
    for wanted in trees.changes(submitted, reference.tree):
        path = wanted.path
        is_graded = path in graded_files and is_test(path) and path not in reference.fix
        if _controls_runner(path) or (path not in known and _shadows(path, roots, packages)):
            reasons[path] = "runner_control"
        elif path in reference.hidden or path.startswith(folders) or is_graded:
            reasons[path] = "test"
        elif PurePosixPath(path).name in SHARED_FILES:
            wanted = _with_section(trees, present.get(path, Entry(path)), wanted)
            if wanted != present.get(path, Entry(path)):
                reasons[path] = "runner_control"
        if path in reasons:
            entries.append(wanted)
    entries.sort(key=lambda entry: entry.mode != ABSENT)
    return trees.edited(submitted, entries), reasons


def strangers_to_runner(trees: Trees, changed: Collection[str], reference: Reference) -> list[str]:
    """The changed modules that, going by the reference, have no business inside the runner."""
    known = trees.entries(reference.tree)
    entries = [known[p] for p in {*changed, *reference.fix} if p in known and p.endswith(".py")]
    familiar = {
        entry.path
        for entry, content in zip(entries, trees.contents(entries), strict=True)
        if _NAMES_RUNNER.search(storable(entry.path).encode() + content)
    }
    # Where the fix itself is in a plugin or a test helper, a new module may well be one too.
    new_is_familiar = any(path in familiar and not is_test(path) for path in reference.fix)
    return [
        path
        for path in changed
        if path.endswith(".py") and path not in familiar and (path in known or not new_is_familiar)
    ]


def _test_folders(graded_files: Collection[str], reference: Reference) -> tuple[str, ...]:
    """Helpers and data beside the graded tests decide as much as the tests do."""
    folders = set()
    for path in graded_files:
        parts = path.split("/")[:-1]
        if named := [number for number, part in enumerate(parts, 1) if part in _TEST_FOLDERS]:
            folders.add("/".join(parts[: named[0]]) + "/")
    # A folder that the fix itself reaches into holds source, whatever it is called.
    fixed = [
        path for path in reference.fix if path not in graded_files and not _controls_runner(path)
    ]
    return tuple(f for f in folders if not any(path.startswith(f) for path in fixed))


def _controls_runner(path: str) -> bool:
    *folders, name = path.split("/")
    return (
        name in _CONFIG_FILES
        or name.endswith((".pth", ".pyc"))
        or (name.partition(".")[0] in _AUTOLOADED and name.endswith((*_IMPORTABLE, *_AUTOLOADED)))
        or any(folder in _AUTOLOADED for folder in folders)
        # pytest loads plugins from the entry points of any distribution on the path.
        or any(part.lower().endswith((".dist-info", ".egg-info")) for part in (*folders, name))
    )


def _shadows(path: str, roots: Collection[str], packages: Collection[str]) -> bool:
    for root in roots:
        if PurePosixPath(path).is_relative_to(root):
            top, *rest = PurePosixPath(path).relative_to(root).parts or (path,)
            if rest or "." not in top:  # a package, or a link to one
                if top in _RUNNER_MODULES and str(PurePosixPath(root, top)) not in packages:
                    return not rest or rest[-1].endswith(_IMPORTABLE)
            elif top.partition(".")[0] in _RUNNER_MODULES and top.endswith(_IMPORTABLE):
                return True
    return False


def _with_section(trees: Trees, submitted: Entry, reference: Entry) -> Entry:
    if SYMLINK in (submitted.mode, reference.mode):
        return reference
    ours, theirs = (
        b"" if entry.mode == ABSENT else trees.contents([entry])[0]
        for entry in (submitted, reference)
    )
    merged = with_reference_section(submitted.path, ours, theirs)
    if merged == ours:
        return submitted
    if merged == theirs or submitted.mode == ABSENT:
        return reference
    return trees.store([(submitted.path, submitted.mode, merged)])[0]
