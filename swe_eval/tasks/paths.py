"""What a path in a repository is for, going by its name."""

import os
import re

_TEST = re.compile(
    r"(^|/)(tests|__tests__|testdata)/|^(test|testing|spec)/"
    r"|(^|/)(test_[^/]*|[^/]*_tests?|tests|conftest)\.py$|_test\.go$|\.(test|spec)\.[cm]?[jt]sx?$"
)
_PROSE = re.compile(
    r"^(docs?|changelog(\.d)?|changes|news(fragments)?|releasenotes)/|\.(md|rst|txt|adoc)$"
    r"|(^|/)(CHANGE(S|LOG)|NEWS|HISTORY|AUTHORS|CONTRIBUTORS|README|LICENSE|\.mailmap)$"
)


def is_test(path: str) -> bool:
    return bool(_TEST.search(path))


def is_source(path: str) -> bool:
    return not (is_test(path) or _PROSE.search(path))


def storable(path: str) -> str:
    """A path that JSON can hold, even if its name is not UTF-8."""
    return os.fsencode(path).decode(errors="backslashreplace")
