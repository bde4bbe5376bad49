"""Finding the paths, modules and names that a text mentions, and the files that they stand for."""

import posixpath
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache

from swe_eval.analysis.shell import resolve

# Most runs are plain words, which are far quicker to pass over here than in Python.
_RUN_WITH_SEPARATOR = re.compile(r"(?<![\w.*/\\@+-])[\w*@+-]*+[./\\][\w.*/\\@+-]*")
_EXTENSION = re.compile(r"\.[A-Za-z]\w{0,7}$")
COLOUR = re.compile(r"\x1b\[[\d;]*[mK]")
_STARRED = re.compile(r"(\*\*?)([\w./-]{1,300}\.\w+)\1")
_WORD = re.compile(r"[A-Z]+(?![a-z])\d*|[A-Z]?[a-z]+\d*|\d+")
_SOURCE_ROOTS = ("src/", "lib/")
_NEAR = 50
_MAX_NAME_WORDS = 4

SCRIPTS = (".js", ".jsx", ".mjs", ".cjs", ".ts", ".tsx", ".mts", ".cts")
_FROM_IMPORT = re.compile(
    r"\bfrom[ \t]+([\w.]{1,200})[ \t]+import\b(?:[ \t]|\\\n)*(\([^()]{0,2000}|[\w, \t]{0,500})"
)
_PLAIN_IMPORT = re.compile(r"(?:\bimport| -m)[ \t]+([\w., \t]{1,200})")
_SPECIFIER = re.compile(r"\b(?:from|import|require|mock)[ (]{1,9}\\?['\"]([\w@~./-]{1,300})")
_GREP_PREFIX = re.compile(r"([\w./-]{1,300}\.[a-z]{2,3})[:-]")
_MAX_LINE = 1000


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


def stem_of(path: str) -> str:
    """Its path as an import writes it, which for a package's own file is the folder's."""
    stem, extension = posixpath.splitext(path)
    folder, name = posixpath.split(stem)
    own = "index" if extension in SCRIPTS else "__init__"
    is_own = name == (posixpath.basename(folder) if extension == ".go" else own)
    return folder if folder and is_own else stem


def script_stem(path: str) -> str:
    """TypeScript imports a.ts as a.js, or as a."""
    return stem_of(path if path.endswith(SCRIPTS) else f"{path}.js")


@dataclass(frozen=True)
class Modules:
    """Those that a text names. Each is found with the words that name it."""

    text: str
    files: Collection[str] = ()  # that a relative import may start from
    folder: str = "."  # that grep's paths start from

    def naming(self, target: str, *, surely: bool = False) -> Iterator[str]:
        """Unless it is used as one, what `from a import b` brings may be no module."""
        stem = stem_of(target)
        if (name := posixpath.basename(stem)) not in self.text:
            return
        if target.endswith(".py"):
            module = installed_path(stem).replace("/", ".")
            is_used = not surely or re.search(rf"(?<![\w.]){re.escape(name)}\.\w", self.text)
            for found, written, is_sure in self._python:
                if f"{found}.".startswith(f"{module}.") and (is_sure or is_used):
                    yield written
        elif target.endswith(SCRIPTS):
            yield from (written for found, written in self._scripts if ends_with(found, stem))

    def hinting_at(self, target: str) -> Iterator[str]:
        """By its last two parts, as under an alias or from another root."""
        parts = stem_of(target).split("/")[-2:]
        if target.endswith(".py") and parts[1:] and parts[1] in self.text:
            ending = f".{'.'.join(parts)}."
            yield from (written for found, written, _ in self._python if ending in f".{found}.")

    @cached_property
    def _python(self) -> list[tuple[str, str, bool]]:
        plain = " ".join(_PLAIN_IMPORT.findall(_FROM_IMPORT.sub("", self.text)))
        names = dict.fromkeys([*dotted_names_in(self.text), *re.findall(r"[\w.]+", plain)])
        found = [(name, name, True) for name in names]
        for match in _FROM_IMPORT.finditer(self.text):
            package, written = match[1].lstrip("."), match[0].partition("\n")[0][:80].strip()
            packages = [package]
            if dots := len(match[1]) - len(package):
                starts = (installed_path(file).split("/") for file in self._starts(match))
                packages = [".".join([*start[:-dots], package]).strip(".") for start in starts]
            for resolved in packages:
                found.append((resolved, written, True))
                found += [(f"{resolved}.{n}", written, False) for n in re.findall(r"\w+", match[2])]
        return found

    @cached_property
    def _scripts(self) -> list[tuple[str, str]]:
        return [
            (script_stem(posixpath.normpath(f"{posixpath.dirname(file) or '.'}/{m[1]}")), m[1])
            for m in _SPECIFIER.finditer(self.text)
            for file in self._starts(m)
        ]

    def _starts(self, match: re.Match[str]) -> Collection[str]:
        line = self.text[max(match.start() - _MAX_LINE, 0) : match.start()].rpartition("\n")[2]
        prefix = _GREP_PREFIX.match(line)
        return [resolve(self.folder, prefix[1])] if prefix else self.files


def go_package_in(target: str, text: str, *, is_prose: bool) -> str | None:
    """Go imports a folder, so its package is as near as a name comes to a file."""
    folder = posixpath.dirname(target)
    if not target.endswith(".go") or not folder or posixpath.basename(folder) not in text:
        return None
    imported = rf'(?<=")[\w./-]{{1,200}}/{re.escape(folder)}(?=")'
    name = re.escape(posixpath.basename(folder))
    said = rf"\b{name}\.[A-Z(]\w*|\bpackage {name}\b|\b{name}`? package\b|/{name}\b(?![/.]\w)"
    found = re.search(f"{imported}|{said}" if is_prose else imported, text)
    return found[0] if found else None
