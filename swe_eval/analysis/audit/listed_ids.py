"""Listed test ids that no run can report, so that every patch fails the task."""

import re
from collections import defaultdict
from collections.abc import Iterator

from swe_eval.analysis.audit.parsed_task import ParsedTask
from swe_eval.analysis.audit.patched_code import PatchedFile
from swe_eval.tasks.audit import Quote, TaskFinding
from swe_eval.util.formatting import pluralize

MIN_COMPUTED_CASES = 20

# An id that is cut at a space is not among these: SWE-bench's parsers cut the log's in that way.
_PYTEST_ID = re.compile(r"([^\s:]+\.py)::(\w+)(?:::(\w+))?(?:\[|$)")
_ADDRESS = re.compile(r"\bat 0x[0-9a-f]{8,}")
_MAKES_NAMES = re.compile(r"import \*|\b(?:globals|locals|vars|exec|setattr)\(|\bmetaclass\b")


def find_impossible_ids(task: ParsedTask) -> Iterator[TaskFinding]:
    """Give one finding for each reason that some listed tests cannot exist."""
    listed = task.tests.fail_to_pass + task.tests.pass_to_pass
    by_reason = defaultdict(list)
    for test_id, reason in [*_find_undefined(task, listed), *_find_unrepeatable(listed)]:
        by_reason[reason].append(test_id)
    for reason, ids in by_reason.items():
        others = f" The same holds for {pluralize(len(ids) - 1, 'more test')}." if ids[1:] else ""
        yield TaskFinding(
            kind="impossible_test_id",
            verdict="broken",
            method="text",
            detail=f"The task requires the test `{ids[0]}` to pass, but {reason}.{others}",
            quote=Quote(source="test list", text=ids[0]),
            tests=ids,
        )


def _find_undefined(task: ParsedTask, listed: list[str]) -> Iterator[tuple[str, str]]:
    """Find ids of a file that the test patch deletes, or that is known whole and lacks them."""
    gone = {part.path for part in task.test_parts if part.change == "deleted"}
    gone -= {part.path for part in task.test_parts if part.change != "deleted"}
    files = {x.path: _DefinedTests(x) for x in task.test_code if x.is_whole and x.path not in gone}
    for test_id in listed if gone or files else ():
        if not (found := _PYTEST_ID.match(test_id)):
            continue
        path, outer, inner = found.groups()
        if path in gone:
            yield test_id, f"the test patch deletes {path}"
        elif path in files and files[path].lacks(outer, inner):
            yield test_id, f"{path} defines no such test"


class _DefinedTests:
    """The names in a whole file of Python tests."""

    def __init__(self, file: PatchedFile) -> None:
        text = "\n".join(line.text for line in file.lines)
        self._makes_names = bool(_MAKES_NAMES.search(text))
        self._words = set(re.findall(r"\w+", text))
        # A base class or a decorator may give a class tests that its body does not have.
        self._plain_classes = set(re.findall(r"\n\nclass (\w+):", text))
        self._has_decorators = "@" in text.replace("@pytest.", "")

    def lacks(self, outer: str, inner: str | None) -> bool:
        """Tell whether it surely has no such function, class or method."""
        if self._makes_names or self._has_decorators or not outer.lower().startswith("test"):
            return False  # a plugin may add items, such as "::flake8"
        if outer not in self._words:
            return True
        return bool(inner) and inner not in self._words and outer in self._plain_classes


def _find_unrepeatable(listed: list[str]) -> Iterator[tuple[str, str]]:
    """Find ids that held only in the run from which the list was made."""
    for test_id in listed:
        if " at 0x" in test_id and _ADDRESS.search(test_id):
            yield test_id, "its id has a memory address, which differs from run to run"
    if not any(test_id.endswith("[]") for test_id in listed):
        return
    families = defaultdict(list)
    for test_id in listed:
        name, _, case = test_id.partition("[")
        families[name].append(case.removesuffix("]"))
    # An empty string that is written out as a case keeps its empty id, and is common. A long
    # family in sorted order, in a list that is not sorted, is computed from objects instead.
    if list(families) == sorted(families):
        return
    for name, cases in families.items():
        if len(cases) >= MIN_COMPUTED_CASES and cases[0] == "" and cases == sorted(set(cases)):
            reason = (
                f"its id is empty, among {len(cases)} that seem to be computed from objects. "
                "Older versions of pytest give such a case a number, and never report this id"
            )
            yield f"{name}[]", reason
