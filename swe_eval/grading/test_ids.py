"""Matching the ids that a task lists with the ones that a test run reported."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import get_args

from swe_eval.grading.grade import TestStatus

_BEST_FIRST: tuple[TestStatus, ...] = get_args(TestStatus)


def worst(statuses: Iterable[TestStatus]) -> TestStatus:
    return max(statuses, key=_BEST_FIRST.index, default="missing")


def listed_statuses(
    listed: Iterable[str],
    reported: Mapping[str, TestStatus],
    aliases: Mapping[str, Sequence[str]],
    hidden_files: Collection[str],
) -> dict[str, TestStatus]:
    """Each listed test's status. Where an id fits several tests, the worst one counts."""
    by_name: dict[str, list[TestStatus]] = defaultdict(list)
    for test, status in reported.items():
        file, _, rest = test.partition("::")
        names = {test, *aliases.get(test, ())}
        if file in hidden_files:  # a bare name, as SymPy's runner prints it
            function, bracket, parameters = rest.partition("[")
            names.add(function.rpartition("::")[2] + bracket + parameters)
        for name in names:
            by_name[name].append(status)

    def status_of(name: str) -> TestStatus:
        if name not in by_name and name.count("[") > name.count("]"):  # cut at a space
            return worst(s for full in by_name if full.startswith(name) for s in by_name[full])
        return worst(by_name.get(name, ()))

    return {name: status_of(name) for name in listed}
