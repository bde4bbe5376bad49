"""Finding the paths, modules and names that a piece of text mentions."""

import re
from collections.abc import Iterator
from functools import lru_cache

# Most runs are plain words, which are far quicker to pass over here than in Python.
_RUN_WITH_SEPARATOR = re.compile(r"(?<![\w.*/\\@+-])[\w*@+-]*+[./\\][\w.*/\\@+-]*")
_EXTENSION = re.compile(r"\.[A-Za-z]\w{0,7}$")
COLOUR = re.compile(r"\x1b\[[\d;]*[mK]")
_STARRED = re.compile(r"(\*\*?)([\w./-]{1,300}\.\w+)\1")
_WORD = re.compile(r"[A-Z]+(?![a-z])\d*|[A-Z]?[a-z]+\d*|\d+")
_SOURCE_ROOTS = ("src/", "lib/")
_NEAR = 50
_MAX_NAME_WORDS = 4


def paths_in(text: str) -> list[str]:
    """What looks like a file: a run of path characters with an extension or a slash in it."""
    found = _RUN_WITH_SEPARATOR.findall(text)
    runs = (run.replace("\\", "/").rstrip(".") for run in found if len(run) < 500)
    return [run for run in runs if "/" in run or _EXTENSION.search(run)]


def same_file(named: str, path: str) -> bool:
    """Whether a resolved name is `path`, also when reached by some other absolute prefix."""
    return named == path or (named.startswith("/") and named.endswith(f"/{path}"))


def installed_path(path: str) -> str:
    """Where a file of the repository lies once installed."""
    return path.split("/", 1)[1] if path.startswith(_SOURCE_ROOTS) else path


def plain(text: str) -> str:
    """Without a terminal's colours, or Markdown's stars around a path."""
    text = COLOUR.sub("", text) if "\x1b" in text else text
    return _STARRED.sub(r"\2", text) if "*" in text else text


def dotted_names_in(text: str) -> Iterator[str]:
    runs = (run.strip(".") for run in _RUN_WITH_SEPARATOR.findall(text) if "/" not in run)
    return (run for run in runs if "." in run)


def ends_with(path: str, ending: str) -> bool:
    """By whole components."""
    return path == ending or path.endswith(f"/{ending}")


def line_with(part: str, text: str) -> str:
    """The line of `text` that has it, shortened to what is near it."""
    part = part.partition("\n")[0]
    part = part if part in text else part.rpartition("/")[2]
    alone = (at for mark in " \n`'\"" if (at := text.find(mark + part) + 1))
    at = 0 if text.startswith(part) else min(alone, default=max(text.find(part), 0))
    start, end = text.rfind("\n", 0, at) + 1, f"{text}\n".find("\n", at)
    before, after = text[max(start, at - _NEAR) : at], text[at : min(end, at + len(part) + _NEAR)]
    if at - _NEAR > start:
        before = "..." + before.partition(" ")[2] if " " in before else f"...{before}"
    if at + len(after) < end:
        after = (after.rpartition(" ")[0] if " " in after[len(part) :] else after) + "..."
    return " ".join(f"{before}{after}".split())


@lru_cache(maxsize=65536)
def name_key(name: str) -> str:
    """The same for RateLimiter, rate_limiter, ratelimiter and 'rate limiters'."""
    return _singular("".join(words_in(name)).lower())


def words_in(text: str) -> list[str]:
    return _WORD.findall(text)


def _singular(word: str) -> str:
    return re.sub(r"ies$", "y", word).removesuffix("s").removesuffix("e") or word


def phrase_for(name: str, text: str) -> str | None:
    """The words of `text` that spell the name, in any case, joined or apart, plural or not."""
    subject, words = name_key(name), list(_WORD.finditer(text))
    for first in (n for n, word in enumerate(words) if word[0][0].lower() == subject[:1]):
        for last in words[first : first + _MAX_NAME_WORDS]:
            if name_key(phrase := text[words[first].start() : last.end()]) == subject:
                return phrase
    return None
