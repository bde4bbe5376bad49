"""Whether a patch is the gold patch, in all that a test can notice."""

import re
import sys
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from swe_eval.patch.diff import DiffPart, changes_in, parse_diff
from swe_eval.patch.paths import (
    PACKAGING,
    controls_other_runner,
    controls_runner,
    is_script,
    is_source,
    is_test,
)

_SLASH_COMMENTS = (".go", ".java", ".kt", ".rs", ".c", ".h", ".cc", ".cpp", ".cs", ".scala")
_TRIPLE_QUOTE = re.compile("\"\"\"|'''")
_REQUIREMENT = re.compile(r"""\s*+(["'][^"']*+["'],? *+)++$""")  # a line of a list in setup.py
_ONE_TUPLE = re.compile(r"((?<![\w)\]])\([^,()]*+,)\n[ \t]*+\)")
_WRAP = re.compile(r",\n[ \t]*+(?=[)\]])|(,)?\n[ \t]*+")  # with a comma that is left over
_MAX_SHIFT = 20  # lines, by which comments and blank lines may move a change


class _Change(NamedTuple):
    """One added or removed line of code."""

    sign: str
    text: str
    below: str  # the nearest unchanged line of code above it
    number: int  # in the old file


def has_same_code(patch: bytes, gold_patch: bytes) -> bool:
    """Tell whether two patches make the same changes to the code, at the same places.

    Comments, blank lines, line wrapping, documentation, tests and scratch files do not count.
    """
    gold = {part.path: part for part in parse_diff(gold_patch) if _is_code(part.path)}
    packages = {path.partition("/")[0].removesuffix(".py") for path in gold}
    own = {
        part.path: part
        for part in parse_diff(patch)
        if part.path in gold or _can_matter(part, packages)
    }
    return bool(gold) and all(_are_same(own.get(p), gold.get(p)) for p in own.keys() | gold.keys())


def other_test_changes(patch: bytes, test_patch: bytes) -> list[str]:
    """List the existing files of tests that a patch changes, and no hidden one replaces."""
    hidden = changes_in(test_patch)
    changed = (path for path, how in changes_in(patch).items() if how != "added")
    return [path for path in changed if is_test(path) and path not in hidden]


def _is_code(path: str) -> bool:
    # Outside the documentation, a text file may be a template or a list of requirements.
    name = path.removesuffix(".txt")
    return bool(path) and is_source(name.removesuffix(".md") if "/" in path else name)


def _can_matter(part: DiffPart, packages: set[str]) -> bool:
    """Tell whether a change to a file that the gold patch leaves alone can affect the tests."""
    if controls_runner(part.path) or controls_other_runner(part.path):
        return True
    if part.change == "added" and not part.renamed_from:
        if part.path.endswith(_SLASH_COMMENTS):  # which is compiled with its neighbours
            return True
        module = part.path.partition("/")[0].removesuffix(".py")
        return _is_code(part.path) and (module in packages or module in sys.stdlib_module_names)
    # Other tools' patches include how SWE-bench's setup pinned requirements and set up tox.
    if part.path == "setup.py":
        return not all(_REQUIREMENT.match(change.text) for change in _changes(part))
    return _is_code(part.path) and part.path not in PACKAGING


def _are_same(one: DiffPart | None, other: DiffPart | None) -> bool:
    if not (one and other):
        only = one or other
        return bool(only and only.change == "modified" and only.hunks and not any(_changes(only)))
    if one.changes != other.changes or not (one.is_well_formed and other.is_well_formed):
        return False
    if not (one.hunks and other.hunks):  # a binary file, or a change of mode
        return one.source == other.source
    ours, theirs = _unwrap(_changes(one)), _unwrap(_changes(other))
    return len(ours) == len(theirs) and all(
        (a.sign, a.text, a.below) == (b.sign, b.text, b.below)
        and abs(a.number - b.number) <= _MAX_SHIFT
        for a, b in zip(ours, theirs, strict=True)
    )


def _unwrap(changes: Iterable[_Change]) -> list[_Change]:
    """Join each added line that ends in a comma or an opening bracket with the one after it."""
    groups: list[list[_Change]] = []
    for change in changes:
        last = groups[-1][-1] if groups else None
        is_next = last and last.sign == change.sign == "+" and last.number == change.number
        if last and is_next and last.text.endswith((",", "(", "[")):
            groups[-1].append(change)
        else:
            groups.append([change])
    joined = (_ONE_TUPLE.sub(r"\1)", "\n".join(each.text for each in group)) for group in groups)
    texts = (_WRAP.sub(lambda found: ", " if found[1] else "", text) for text in joined)
    return [group[0]._replace(text=text) for group, text in zip(groups, texts, strict=True)]


def _changes(part: DiffPart) -> Iterator[_Change]:
    for hunk in part.hunks:
        below, number = "", hunk.start
        quotes = [len(_TRIPLE_QUOTE.findall(text)) for _, text in hunk.lines]
        before, after = 0, sum(quotes)
        for (sign, text), own in zip(hunk.lines, quotes, strict=True):
            may_be_in_string = before % 2 == 1 and after > 0
            if may_be_in_string or not _is_blank_or_comment(part.path, text):
                if sign == " ":
                    below = text.rstrip()
                else:
                    yield _Change(sign, text.rstrip(), below, number)
            before, after = before + own, after - own
            if sign != "+":
                number += 1


def _is_blank_or_comment(path: str, line: str) -> bool:
    text = line.strip()
    if path.endswith((".py", ".pyi", ".pyx", ".rb")):
        return not text or text.startswith("#")
    if path.endswith(_SLASH_COMMENTS) or is_script(path):
        return not text or (text.startswith("//") and not text.startswith("//go:"))
    return False
