"""Undoing a patch's changes to what controls a benchmark's tests, and no others."""

import posixpath
import re
from collections.abc import Collection

from swe_eval.grading.grade import PutBackReason
from swe_eval.grading.official.harnesses import Harness
from swe_eval.grading.protection.python import PythonProtection
from swe_eval.grading.reference import Reference, changes_between
from swe_eval.sandbox.trees import ABSENT, Entry, Trees

# Of the runners that Protection does not know.
_RUNNER_CONFIG = re.compile(
    r"(^|/)((jest|vitest|karma|cypress|playwright)[.-](conf|config|setup)[^/]*|\.mocharc[^/]*"
    r"|mocha\.opts|\.rspec|phpunit\.xml(\.dist)?)$"
)
_PROGRAM = re.compile(
    r"(?:^|[;&|])[ \t]*(?:\w+=\S* +)*(?:(?:python[\d.]*|node|bash|sh) +(?:-m +)?)?([\w./-]+)",
    re.MULTILINE,
)


def put_back_controls(
    trees: Trees,
    snapshot: str,
    submitted: str,
    reference: Reference,
    graded_files: Collection[str],
    harness: Harness,
) -> tuple[str, dict[str, PutBackReason]]:
    """The tree to hand to the harness, and the paths in which it differs from `submitted`."""
    protected, reasons = PythonProtection(trees, reference, graded_files, []).put_back(
        snapshot, submitted
    )
    programs = set(map(posixpath.normpath, _PROGRAM.findall(harness.test_command)))
    programs |= {"tox.ini"} if "tox" in programs else set()
    entries: list[Entry] = []
    put_back: dict[str, PutBackReason] = {}
    for path, change in changes_between(trees, snapshot, submitted).items():
        reason, tree = reasons.get(path), protected
        if path in reference.hidden:
            if change != "added" and path in harness.installing:
                continue  # the script itself replaces it
            reason, tree = "test", snapshot  # so that the script's own patch applies
        elif path not in reference.fix and (path in programs or _RUNNER_CONFIG.search(path)):
            reason, tree = "runner_control", snapshot
        elif path.endswith("_test.go"):  # it is compiled with the hidden tests
            reason, tree = "test", reference.tree
        elif reason == "test" and change == "added" and "/" not in path:
            continue  # the script names its tests, so a scratch one at the top is not run
        if reason and trees.entries(tree).get(path) != trees.entries(submitted).get(path):
            entries.append(trees.entries(tree).get(path, Entry(path)))
            put_back[path] = reason
    entries.sort(key=lambda entry: entry.mode != ABSENT)
    return trees.edited(submitted, entries), put_back
