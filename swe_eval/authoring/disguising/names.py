"""New names that mean much the same as the old, since nonsense would make a twin harder."""

import random
import re
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

_ROLES = ("ops", "impl", "logic", "support", "routines", "internals")
_ENDINGS = ("tools", "utils", "helpers", "base")  # that are run together with any word
_SUFFIX = re.compile(r"(?<=\w{3})(ing|ations?|ions?|ers?|ors?|ed|es|s|e)$")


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


def module_names(old: str, chance: random.Random) -> Iterator[str]:
    """The best first: a rewording, its words in another order, a shortening. None holds `old`."""
    first, *rest = old.strip("_").split("_")
    whole = _rewordings(old, _for_module, chance) + ["_".join([*rest, first])] * bool(rest)
    root = _SUFFIX.sub("", first)
    short = old.replace(first, root if root != first else first[: -(-2 * len(first) // 3)], 1)
    roles = chance.sample(_ROLES, len(_ROLES))
    names = [*whole, *(f"{name}_{role}" for name in [*whole, short] for role in roles), *roles]
    return (name for name in names if old not in name and name.isidentifier())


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
