"""Finding the paths, modules and names that a piece of text mentions."""

import posixpath
import re
from collections.abc import Iterator

# Most runs are plain words, which are far quicker to pass over here than in Python.
_RUN_WITH_SEPARATOR = re.compile(r"(?<![\w.*/\\@+-])[\w*@+-]*+[./\\][\w.*/\\@+-]*")
_EXTENSION = re.compile(r"\.[A-Za-z]\w{0,7}$")
_FROM_IMPORT = re.compile(
    r"\bfrom[ \t]+([\w.]{1,200})[ \t]+import[ \t]+(\([^()]{0,2000}|[\w, \t]{1,500})"
)
_WORD = re.compile(r"[A-Z]+(?![a-z])\d*|[A-Z]?[a-z]+\d*|\d+")
_SOURCE_ROOTS = ("src/", "lib/")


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


def module_of(path: str) -> str | None:
    if not path.endswith(".py"):
        return None
    return installed_path(path).removesuffix(".py").removesuffix("/__init__").replace("/", ".")


def modules_in(text: str, files_read: list[str]) -> Iterator[tuple[str, str]]:
    """Dotted names, each with the text it came from. Relative imports start from `files_read`."""
    for run in _RUN_WITH_SEPARATOR.findall(text):
        if "." in run and "/" not in run:
            yield run.strip("."), run
    for match in _FROM_IMPORT.finditer(text):
        package = match[1].lstrip(".")
        packages = [package]
        if dots := len(match[1]) - len(package):
            folders = (posixpath.dirname(installed_path(file)).split("/") for file in files_read)
            starts = (folder[: len(folder) - dots + 1] for folder in folders)
            packages = [".".join([*start, package]).strip(".") for start in starts]
        for name in re.findall(r"\w+", match[2]):
            for resolved in packages:
                yield f"{resolved}.{name}", f"from {match[1]} import {name}"


def name_key(name: str) -> str:
    """The same for RateLimiter, rate_limiter, ratelimiter and 'rate limiters'."""
    return _singular("".join(words_in(name)).lower())


def words_in(text: str) -> list[str]:
    return _WORD.findall(text)


def _singular(word: str) -> str:
    return re.sub(r"ies$", "y", word).removesuffix("s").removesuffix("e") or word
