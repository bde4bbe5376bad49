"""How Python, JavaScript, TypeScript and Go refer to a file without writing its path."""

import posixpath
import re
from collections.abc import Collection, Iterator

from swe_eval.analysis.mentions import dotted_names_in, ends_with, installed_path, paths_in

_SCRIPTS = (".js", ".jsx", ".mjs", ".cjs", ".ts", ".tsx", ".mts", ".cts")
_FROM_IMPORT = re.compile(
    r"\bfrom[ \t]+([\w.]{1,200})[ \t]+import[ \t]+(\([^()]{0,2000}|[\w, \t]{1,500})"
)
_PLAIN_IMPORT = re.compile(r"(?:^|[\"';\t] *|  |-m )(?:import |(?<=-m ))(\w+)(?![\w.])", re.M)
_SPECIFIER = re.compile(
    r"^(?:([\w./-]{1,300}):)?.{0,300}?"
    r"\b(?:from|import|require|mock)[ (]+\\?['\"]([\w@~./-]{1,300})",
    re.MULTILINE,
)


def stem_of(path: str) -> str:
    """Its path as an import writes it, which for a package's own file is the folder's."""
    stem, extension = posixpath.splitext(path)
    return re.sub("/index$" if extension in _SCRIPTS else "/__init__$", "", stem)


def imports_of(target: str, text: str, files: Collection[str]) -> Iterator[str]:
    """Where `text` names the module in full. Relative imports start from one of `files`."""
    stem = stem_of(target)
    if posixpath.basename(stem) not in text:
        return
    if target.endswith(".py"):
        module = installed_path(stem).replace("/", ".")
        for name, written in _python_names(text, files):
            if f"{name}.".startswith(f"{module}."):
                yield written
    elif target.endswith(_SCRIPTS):
        for file, specifier in _SPECIFIER.findall(text):  # grep puts the file first
            folders = {posixpath.dirname(start) for start in ([file] if file else files)}
            paths = (posixpath.normpath(posixpath.join(f, specifier)) for f in folders)
            if any(ends_with(_script_stem(path), stem) for path in paths):
                yield specifier


def hints_of(target: str, text: str) -> Iterator[str]:
    """Where it names the module in part, by an alias, without its ending, or as it is built."""
    parts = installed_path(stem_of(target)).split("/")
    if parts[-1] not in text:
        return
    for line in (line for line in text.splitlines() if parts[-1] in line):
        if target.endswith(".py") and parts[1:]:
            names = dotted_names_in(line)
            yield from (name for name in names if f".{'.'.join(parts[-2:])}." in f".{name}.")
        for path in paths_in(line):
            stem = _script_stem(path) if target.endswith(_SCRIPTS) else path
            if "/" in stem and ends_with(stem, "/".join(parts)):
                yield path


def go_package_in(target: str, text: str, *, is_prose: bool) -> str | None:
    """Go imports a folder, so its package is as near as a name comes to a file."""
    folder = posixpath.dirname(target)
    if not target.endswith(".go") or not folder:
        return None
    imported = rf'(?<=")[\w./-]{{1,200}}/{re.escape(folder)}(?=")'
    name = re.escape(posixpath.basename(folder))
    said = rf"\b{name}\.[A-Z(]\w*|\bpackage {name}\b|\b{name}`? package\b|/{name}\b(?![/.]\w)"
    found = re.search(f"{imported}|{said}" if is_prose else imported, text)
    return found[0] if found else None


def _script_stem(path: str) -> str:
    """TypeScript imports a.ts as a.js, or as a."""
    return stem_of(path if path.endswith(_SCRIPTS) else f"{path}.js")


def _python_names(text: str, files: Collection[str]) -> Iterator[tuple[str, str]]:
    yield from ((name, name) for name in dotted_names_in(text))
    yield from ((name, name) for name in _PLAIN_IMPORT.findall(text))
    for match in _FROM_IMPORT.finditer(text):
        package = match[1].lstrip(".")
        packages = [package]
        if dots := len(match[1]) - len(package):
            line = text[max(text.rfind("\n", 0, match.start()), 0) : match.start()]
            starts = [path.removeprefix("./") for path in paths_in(line)[:1]] or files
            folders = (posixpath.dirname(installed_path(file)).split("/") for file in starts)
            packages = [".".join([*f[: len(f) - dots + 1], package]).strip(".") for f in folders]
        for name in re.findall(r"\w+", match[2]):
            yield from ((f"{resolved}.{name}", match[0][:80]) for resolved in packages)
