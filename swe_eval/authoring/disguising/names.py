"""New names that mean much the same as the old, since nonsense would make a twin harder."""

import random
import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import Path

from swe_eval.analysis.mentions import words_in

_ROLES = ("ops", "impl", "logic", "support", "routines", "internals")
_ENDINGS = ("tools", "utils", "helpers", "base")  # that are run together with any word
MAX_DEFINITIONS = 2  # in a module that may be named after one


@cache
def _table(*, is_careful: bool) -> dict[str, list[str]]:
    lines = Path(__file__).with_name("synonyms.txt").read_text("ascii").splitlines()[1:]
    rows = (row for row in map(str.split, lines) if not (is_careful and row[0].endswith("?")))
    table = {word.rstrip("?"): others for word, *others in rows}
    return {_plural(word): list(map(_plural, others)) for word, others in table.items()} | table


def _plural(word: str) -> str:
    if word.endswith(("s", "x", "ch", "sh")):
        return word if word.endswith("s") and not word.endswith(("ss", "us")) else f"{word}es"
    return re.sub(r"(?<=[^aeiou])y$", "ie", word) + "s"


def identifier_names(old: str, chance: random.Random) -> list[str]:
    return _rewordings(old, lambda word: _table(is_careful=True).get(word, []), chance)


def module_names(old: str, defined: Sequence[str], chance: random.Random) -> Iterator[str]:
    """The best first: a rewording, then what the module is there for, then the old with a role."""
    public = [name for name in defined if name[0] != "_" and not name.endswith("Error")]
    subjects = ["_".join(words_in(name)).lower() for name in public]
    fresh = _rewordings(old, _for_module, chance) + subjects * (len(public) <= MAX_DEFINITIONS)
    fresh = [name for name in fresh if old.strip("_") not in name]
    roles = chance.sample(_ROLES, len(_ROLES))
    yield from fresh
    yield from (f"{name}_{role}" for name in [*fresh, old] for role in roles)


def _rewordings(
    name: str, synonyms: Callable[[str], list[str]], chance: random.Random
) -> list[str]:
    """With one word replaced, in the same style."""
    found = []
    for word in re.finditer(r"[A-Z]?[a-z]+", name):
        for other in synonyms(word[0].lower()):
            styled = other.capitalize() if word[0].istitle() else other
            found.append(name[: word.start()] + styled + name[word.end() :])
    return [new for new in chance.sample(found, len(found)) if name not in new]


def _for_module(word: str) -> list[str]:
    table = _table(is_careful=False)
    cuts = ((word[:at], word[at:]) for at in range(1, len(word)))
    return table.get(word) or [
        f"{head}_{other}"
        for head, tail in cuts
        if tail in _ENDINGS or (head in table and tail in table)
        for other in table[tail]
    ]
