"""Finding the paths, modules and names that a text mentions, and the files that they stand for."""

import posixpath
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

from swe_eval.analysis.shell import resolve
from swe_eval.patch.diff import FileDiff

# A run of path characters, after the plain words before it. Those are most of any text, and are far
# quicker to pass over within one match than by one failed match each.
_NEXT_RUN = re.compile(r"(?:[\w*@+-]*+[^\w.*/\\@+-]++){0,1000}([\w.*/\\@+-]*)")
_EXTENSION = re.compile(r"\.[A-Za-z]\w{0,7}$")
COLOUR = re.compile(r"\x1b\[[\d;]*[mK]")
_STARRED = re.compile(r"(\*\*?)([\w./-]{1,300}\.\w+)\1")
_WORD = re.compile(r"[A-Z]+(?![a-z])\d*|[A-Z]?[a-z]+\d*|\d+")
_WORD_ENDING = re.compile(r"(at(ion|or)|ion|ing|[eo]r|ed)$")
_MIN_ROOT_LENGTH = 4
_SOURCE_ROOTS = ("src/", "lib/")
_NEAR = 50  # characters that are quoted on each side
_MAX_PATH = 500
_MAX_NAME_WORDS = 4
_MIN_TELLING_LINE_LENGTH = 8
_MAX_LINES_COMPARED = 500

SCRIPTS = (".js", ".jsx", ".mjs", ".cjs", ".ts", ".tsx", ".mts", ".cts")
_FROM_IMPORT = re.compile(
    r"from(?<!\wfrom)"  # as \bfrom, but a pattern that begins with letters is found far sooner
    r"[ \t]+([\w.]{1,200})[ \t]+import\b(?:[ \t]|\\\n)*(\([^()]{0,2000}|[\w, \t]{0,500})"
)
_PLAIN_IMPORT = re.compile(r"(?:\bimport| -m)[ \t]+([\w., \t]{1,200})")
_SPECIFIER = re.compile(r"\b(?:from|import|require|mock)[ (]{1,9}\\?['\"]([\w@~./-]{1,300})")
_GREP_PREFIX = re.compile(r"([\w./-]{1,300}\.[a-z]{2,3})[:-]")
_MAX_LINE = 1000


def paths_in(text: str) -> list[str]:
    """Find what looks like a file: path characters with an extension or a slash among them."""
    found = _NEXT_RUN.findall(text)
    runs = [run.replace("\\", "/").rstrip(".") for run in found if 0 < len(run) < _MAX_PATH]
    return [run for run in runs if "/" in run or _EXTENSION.search(run)]


def lines_with(text: str, *parts: str) -> str:
    """Keep the lines that have one of `parts`, so that a slow pattern has less to go through."""
    ends: dict[int, int] = {}  # of each such line, by its start
    for part in parts:
        end = -1
        while (at := text.find(part, end + 1)) >= 0:
            end = text.find("\n", at)
            end = len(text) if end < 0 else end
            ends[text.rfind("\n", 0, at) + 1] = end
    return "\n".join([text[start : ends[start]] for start in sorted(ends)])


def same_file(named: str, path: str) -> bool:
    """Tell whether a resolved name is `path`, also under some other absolute prefix."""
    return named == path or (named.startswith("/") and named.endswith(f"/{path}"))


def installed_path(path: str) -> str:
    """Give the path at which a file of the repository lies once installed."""
    return path.split("/", 1)[1] if path.startswith(_SOURCE_ROOTS) else path


def strip_markup(text: str) -> str:
    """Remove a terminal's colours, and Markdown's stars around a path."""
    text = COLOUR.sub("", text) if "\x1b" in text else text
    return _STARRED.sub(r"\2", text) if "*" in text else text


def telling_lines(diffs: Iterable[FileDiff]) -> list[str]:
    """List some added lines that are long enough to be recognised in other text."""
    added = {line.strip() for diff in diffs for line in diff.added}
    telling = sorted(line for line in added if len(line) >= _MIN_TELLING_LINE_LENGTH)
    return telling[:_MAX_LINES_COMPARED]


def _dotted_names_in(text: str) -> Iterator[str]:
    runs = (run.strip(".") for run in _NEXT_RUN.findall(text) if "/" not in run)
    return (run for run in runs if "." in run)


def ends_with(path: str, ending: str) -> bool:
    """Tell whether a path ends with these whole components."""
    return path == ending or path.endswith(f"/{ending}")


def line_with(part: str, text: str) -> str:
    """Quote the line of `text` that has `part`, shortened to what is near it."""
    part = part.partition("\n")[0]
    part = part if part in text else part.rpartition("/")[2]
    at = _find_at_word_start(part, text)
    start = text.rfind("\n", 0, at) + 1
    end = f"{text}\n".find("\n", at)
    before = text[max(start, at - _NEAR) : at]
    after = text[at : min(end, at + len(part) + _NEAR)]
    # Where the line goes on, it is cut between words.
    if at - _NEAR > start:
        before = "..." + before.partition(" ")[2] if " " in before else f"...{before}"
    if at + len(after) < end:
        after = (after.rpartition(" ")[0] if " " in after[len(part) :] else after) + "..."
    return " ".join(f"{before}{after}".split())


def _find_at_word_start(part: str, text: str) -> int:
    """Find `part` where it begins a word; failing that, anywhere; failing that, give 0."""
    if text.startswith(part):
        return 0
    marks = (text.find(mark + part) for mark in " \n`'\"")
    return min((mark + 1 for mark in marks if mark >= 0), default=max(text.find(part), 0))


@lru_cache(maxsize=65536)
def name_key(name: str) -> str:
    """Reduce a name to a key that RateLimiter, rate_limiter and 'rate limiters' share."""
    return _singular("".join(words_in(name)).lower())


def name_keys(text: str) -> set[str]:
    """Give the key of each word in `text`."""
    return set(map(name_key, words_in(text)))


def words_in(text: str) -> list[str]:
    """Split text into words, also within camelCase and snake_case."""
    return _WORD.findall(text)


def _singular(word: str) -> str:
    return re.sub(r"ies$", "y", word).removesuffix("s").removesuffix("e") or word


def phrase_for(name: str, text: str) -> str | None:
    """Find words in `text` that spell a name: in any case, joined or apart, plural or not."""
    key = name_key(name)
    words, letters = _words_and_letters(text)
    if key[:-1] not in letters:  # a quick test, without the letter that a plural may change
        return None
    for position, first in enumerate(words):
        if first[0][0].lower() != key[:1]:
            continue
        for last in words[position : position + _MAX_NAME_WORDS]:
            phrase = text[first.start() : last.end()]
            if name_key(phrase) == key:
                return phrase
    return None


@lru_cache(maxsize=2)  # one problem statement is asked about many names
def _words_and_letters(text: str) -> tuple[list[re.Match[str]], str]:
    words = list(_WORD.finditer(text))
    return words, "".join([word[0] for word in words]).lower()


def word_akin_to(name: str, text: str) -> str | None:
    """Find a word in `text` that has the root of a name, as 'validation' has that of validators.

    The name of an argument, as in `serialize=False`, is not what a text is about.
    """
    key = name_key(name)
    root = _WORD_ENDING.sub("", key)
    root = root if len(root) > _MIN_ROOT_LENGTH else key
    if len(root) < _MIN_ROOT_LENGTH:
        return None
    found = re.search(rf"(?<![a-z]){re.escape(root)}[a-z]*+(?!=)", text, re.IGNORECASE)
    return found[0] if found else None


def stem_of(path: str) -> str:
    """Give a file's path as an import writes it: for a package's own file, the folder's."""
    stem, extension = posixpath.splitext(path)
    folder, name = posixpath.split(stem)
    if extension == ".go":
        package_file = posixpath.basename(folder)
    else:
        package_file = "index" if extension in SCRIPTS else "__init__"
    return folder if folder and name == package_file else stem


def script_stem(path: str) -> str:
    """Give a script's stem, with or without its extension: TypeScript imports a.ts as a.js or a."""
    return stem_of(path if path.endswith(SCRIPTS) else f"{path}.js")


@dataclass(frozen=True)
class Modules:
    """The modules that a text names, each with the words that name it."""

    text: str
    files: Collection[str] = ()  # that a relative import may start from
    folder: str = "."  # that grep's paths start from
    _used: dict[str, bool] = field(default_factory=dict, compare=False)
    _modules_with: dict[str, list[tuple[str, str, bool]]] = field(
        default_factory=dict, compare=False
    )

    def naming(self, target: str, *, surely: bool = False) -> Iterator[str]:
        """Give each passage that names the file `target` as a module.

        What `from a import b` brings may be no module. With `surely`, it must be used as one.
        """
        stem = stem_of(target)
        name = posixpath.basename(stem)
        if name not in self.text:
            return
        if target.endswith(".py"):
            module = installed_path(stem).replace("/", ".")
            for found, written, is_sure in self._python_modules(name):
                if f"{found}.".startswith(f"{module}.") and (
                    is_sure or not surely or self._uses(name)
                ):
                    yield written
        elif target.endswith(SCRIPTS):
            yield from (
                written for found, written in self._script_modules if ends_with(found, stem)
            )

    def hinting_at(self, target: str) -> Iterator[str]:
        """Give each passage that has its last two parts, as under an alias or another root."""
        parts = stem_of(target).split("/")[-2:]
        if target.endswith(".py") and len(parts) == 2 and parts[1] in self.text:
            ending = f".{'.'.join(parts)}."
            modules = self._python_modules(parts[1])
            yield from (written for found, written, _ in modules if ending in f".{found}.")

    def importing_from_nearby(self, target: str) -> Iterator[str]:
        """Give each relative import of the name of `target`, from a file that is not known."""
        name = posixpath.basename(stem_of(target))
        if self.files or name not in self.text:
            return
        if target.endswith(".py"):
            for match in _FROM_IMPORT.finditer(self.text):
                modules = (
                    match[1].split(".") if match[1].strip(".") else re.findall(r"\w+", match[2])
                )
                if match[1][0] == "." and name in modules and not self._importing_files(match):
                    yield match[0].partition("\n")[0][:80].strip()
        elif target.endswith(SCRIPTS):
            for match in _SPECIFIER.finditer(self.text):
                is_it = match[1][0] == "." and ends_with(script_stem(match[1]), name)
                if is_it and not self._importing_files(match):
                    yield match[1]

    def _uses(self, name: str) -> bool:
        """Tell whether it takes an attribute of `name`."""
        if name not in self._used:
            pattern = rf"(?<![\w.]){re.escape(name)}\.\w"
            self._used[name] = bool(re.search(pattern, lines_with(self.text, f"{name}.")))
        return self._used[name]

    def _python_modules(self, part: str) -> list[tuple[str, str, bool]]:
        """List the dotted names with `part`: each with its words, and if it is surely a module."""
        if part not in self._modules_with:
            dotted = _dotted_names_in(lines_with(self.text, part))
            names = dict.fromkeys([*dotted, *self._plain_imports])
            found = [*((name, name, True) for name in names), *self._from_imports]
            self._modules_with[part] = [each for each in found if part in each[0]]
        return self._modules_with[part]

    @cached_property
    def _plain_imports(self) -> list[str]:
        lines = lines_with(_FROM_IMPORT.sub("", self.text), "import", " -m")
        return re.findall(r"[\w.]+", " ".join(_PLAIN_IMPORT.findall(lines)))

    @cached_property
    def _from_imports(self) -> list[tuple[str, str, bool]]:
        found = []
        for match in _FROM_IMPORT.finditer(self.text):
            package = match[1].lstrip(".")
            written = match[0].partition("\n")[0][:80].strip()
            packages = [package]
            if dots := len(match[1]) - len(package):
                starts = (installed_path(file).split("/") for file in self._importing_files(match))
                packages = [".".join([*start[:-dots], package]).strip(".") for start in starts]
            for resolved in packages:
                found.append((resolved, written, True))
                found += [(f"{resolved}.{n}", written, False) for n in re.findall(r"\w+", match[2])]
        return found

    @cached_property
    def _script_modules(self) -> list[tuple[str, str]]:
        """The stem of each imported script, and its specifier as it was written."""
        found = []
        for match in _SPECIFIER.finditer(self.text):
            for file in self._importing_files(match):
                path = posixpath.normpath(f"{posixpath.dirname(file) or '.'}/{match[1]}")
                found.append((script_stem(path), match[1]))
        return found

    def _importing_files(self, match: re.Match[str]) -> Collection[str]:
        """Name the files that an import may be in: the one in grep's prefix, or else `files`."""
        line = self.text[max(match.start() - _MAX_LINE, 0) : match.start()].rpartition("\n")[2]
        prefix = _GREP_PREFIX.match(line)
        return [resolve(self.folder, prefix[1])] if prefix else self.files


def go_package_in(target: str, text: str, *, is_prose: bool) -> str | None:
    """Find the words in `text` that name the Go package of `target`.

    Go imports a folder, so its package is as near as a name comes to a file.
    """
    folder = posixpath.dirname(target)
    if not target.endswith(".go") or not folder or posixpath.basename(folder) not in text:
        return None
    imported = rf'(?<=")[\w./-]{{1,200}}/{re.escape(folder)}(?=")'
    name = re.escape(posixpath.basename(folder))
    said = rf"\b{name}\.[A-Z(]\w*|\bpackage {name}\b|\b{name}`? package\b|/{name}\b(?![/.]\w)"
    found = re.search(f"{imported}|{said}" if is_prose else imported, text)
    return found[0] if found else None


def has_token(text: str, value: str) -> bool:
    """Tell whether a text has `value`, other than inside a longer word."""
    start = r"(?<!\w)" if value[:1].isalnum() else ""
    end = r"(?!\w)" if value[-1:].isalnum() else ""
    return value in text and bool(re.search(start + re.escape(value) + end, text))
