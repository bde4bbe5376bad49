"""A twin whose problem has one more sentence, which is true and beside the point."""

import posixpath
import random
import re
from collections.abc import Iterator

from swe_eval.analysis.mentions import name_key
from swe_eval.analysis.targeting.modules import stem_of
from swe_eval.authoring.disguising.twin import Draft, Original
from swe_eval.sandbox.trees import PLAIN
from swe_eval.tasks.diffs import changes_in
from swe_eval.tasks.paths import is_source

_OPENINGS = ("In case it matters,", "For what it is worth,", "While looking around, I saw that")


def distracted(original: Original, chance: random.Random) -> Iterator[Draft]:
    task = original.task
    sentence = f"{chance.choice(_OPENINGS)} {_fact(original, chance)}."
    yield Draft(f"{task.problem_statement}\n\n{sentence}", task.gold_patch, task.test_patch)


def _fact(original: Original, chance: random.Random) -> str:
    """About a file like the fix's, by its name alone: its folder might be a hint."""
    fix, entries = changes_in(original.task.gold_patch), original.trees.entries(original.tree)
    kinds = {posixpath.splitext(path)[1] for path in fix if is_source(path)}
    subjects = {name_key(part) for path in fix for part in posixpath.splitext(path)[0].split("/")}
    by_name: dict[str, list[str]] = {}
    for path in entries:
        by_name.setdefault(posixpath.basename(path), []).append(path)
    others = [
        entries[path]
        for name, (path, *namesakes) in by_name.items()
        if not namesakes
        and re.fullmatch(r"\w[\w.-]*", name, re.ASCII)
        and posixpath.splitext(name)[1] in kinds
        and is_source(path)
        and entries[path].mode == PLAIN
        and name_key(posixpath.basename(stem_of(path))) not in subjects
    ]
    if not others:
        return f"the number of files in the repository is {len(entries)}"
    entry = chance.choice(others)
    lines = len(original.trees.contents([entry])[0].splitlines())
    return f"`{posixpath.basename(entry.path)}` is {lines} line{'s' * (lines != 1)} long"
