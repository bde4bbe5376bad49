"""Modules, names and packages that the hidden tests import, and that only the gold patch has."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from swe_eval.analysis.audit.needed_names import defined_name, name_need
from swe_eval.analysis.audit.parsed_task import Need, ParsedTask
from swe_eval.analysis.audit.patched_code import CodeLine, Passage, PatchedFile

_WORD = re.compile(r"[A-Za-z_]\w*+")
_PYTHON_IMPORT = re.compile(r"\s*+(?:from ([\w.]++) import |import ([\w.]++))")
_SCRIPT_IMPORT = re.compile(r"\b(?:from|import|require\()$")
_MANIFEST = re.compile(
    r"setup\.(py|cfg)|pyproject\.toml|.*requirements.*\.txt|package\.json|go\.mod"
)
_PACKAGE = re.compile(r"[@\w][\w./-]*+")
# At the start of a line or of a string, and followed by no other word than a version.
_REQUIREMENT = re.compile(r"""(?m)(?:^[ \t]*+(?:require )?|["'])([@\w][\w./-]*+)(?! [a-uw-z])""")
_SOURCE_ROOTS = ("src", "lib")
_MAX_MODULE_DEPTH = 12


class _Import(NamedTuple):
    module: str  # with slashes
    name: str | None  # None: the module itself
    line: CodeLine


def find_needed_imports(task: ParsedTask) -> Iterator[Need]:
    """Find the test patch's imports that fail without the gold patch."""
    imports = [each for file in task.test_code for each in _added_imports(file)]
    if imports:
        yield from _find_dependencies(task, imports)
        yield from _find_in_project(task, imports)


def _added_imports(file: PatchedFile) -> Iterator[_Import]:
    folder = posixpath.dirname(file.path)
    if file.language == "python":
        every = (each for passage in file.passages for each in _python_imports(passage, folder))
        yield from (each for each in every if each.line.is_added)
        return
    for literal in file.added_literals:
        module = literal.value
        is_go_import = file.language == "go" and not literal.after and "/" in module
        if is_go_import or _SCRIPT_IMPORT.search(literal.before):
            if module.startswith("."):
                module = posixpath.normpath(posixpath.join(folder, module))
            yield _Import(module, None, literal.lines[0])


def _python_imports(passage: Passage, folder: str) -> Iterator[_Import]:
    module = None  # of the `from` statement that is being read
    in_brackets = False
    for line in passage.lines:
        names = line.code
        if found := _PYTHON_IMPORT.match(line.code):
            dotted = found[1] or found[2]
            path = dotted.lstrip(".").replace(".", "/")
            if dots := len(dotted) - len(dotted.lstrip(".")):
                path = posixpath.normpath(posixpath.join(folder, "../" * (dots - 1), path))
            yield _Import(path, None, line)
            module, names = path if found[1] else None, line.code[found.end() :]
            in_brackets = "(" in names
        if module is None:
            continue
        for item in names.split(","):
            if name := _WORD.search(item):
                yield _Import(module, name[0], line)
        if ")" in names or not (in_brackets or names.rstrip().endswith("\\")):
            module = None


def _module_names(path: str) -> set[str]:
    """List the names, with slashes, by which a file may be imported."""
    stem = posixpath.splitext(path)[0]
    names = {path, stem}
    parts = re.sub(r"/(__init__|index)$", "", stem).split("/")[-_MAX_MODULE_DEPTH:]
    for start in range(len(parts)):
        # A name of one word is more often the standard library's than that of a nested file.
        if start == 0 or parts[start + 1 :] or parts[start - 1] in _SOURCE_ROOTS:
            names.add("/".join(parts[start:]))
    return names


def _find_in_project(task: ParsedTask, imports: list[_Import]) -> Iterator[Need]:
    """Find imports of a module that the gold patch creates, or of a name that it adds to one."""
    files: dict[str, list[PatchedFile]] = defaultdict(list)
    for file in task.source_code:
        for module in _module_names(file.path):
            files[module].append(file)
    new_names = {file.path: _new_top_level_names(file) for file in task.source_code}
    for module, name, line in imports:
        whole = f"{module}/{name}" if name else module
        last = posixpath.splitext(posixpath.basename(whole))[0]
        created = next((file for file in files[whole] if file.is_new), None)
        is_added = any(name in new_names[file.path] for file in files[module])
        if task.mentions(last) or not (created or is_added):
            continue
        if (tests := task.tests.importing(line)) is None:
            continue
        if created:
            shown = whole.replace("/", ".") if created.language == "python" else created.path
            yield Need("needs_name", shown, f"a new module, `{shown}`", line, tests, "sure")
        elif name and not any(name in file.old_words for file in task.test_code):
            yield name_need(name, line, tests, "sure", None)


def _new_top_level_names(file: PatchedFile) -> set[str]:
    """Give the names that a file first defines or imports on an added line, at its top level."""
    names = {defined_name(line, file.language) for line in file.added if not line.indent}
    if file.language == "python":
        names |= {each.name for each in _added_imports(file)}
    return {name for name in names if name and name not in file.old_words}


def _find_dependencies(task: ParsedTask, imports: list[_Import]) -> Iterator[Need]:
    """Find imports of a package that the gold patch adds to the project's requirements."""
    packages: set[str] = set()
    for file in task.gold_files:
        if _MANIFEST.fullmatch(posixpath.basename(file.path)):
            added = _REQUIREMENT.findall("\n".join(line.text for line in file.added).lower())
            packages |= set(added) - set(_PACKAGE.findall(file.old_text.lower()))
    # A manifest also lists the project's own packages.
    packages -= {x for file in task.gold_files + task.test_files for x in file.path.split("/")}
    for module, name, line in imports if packages else ():
        parts = module.lower().split("/")[:_MAX_MODULE_DEPTH]
        prefixes = ("/".join(parts[: count + 1]) for count in range(len(parts)))
        spellings = (x for prefix in prefixes for x in (prefix, prefix.replace("_", "-")))
        package = next((each for each in spellings if each in packages), None)
        if name or not package or package in task.old_words:
            continue
        short_name = re.sub(r"/v\d+$", "", package).rpartition("/")[2]
        if not task.mentions(short_name) and (tests := task.tests.importing(line)) is not None:
            what = f"the package `{package}`"
            yield Need("needs_dependency", package, what, line, tests, "sure", package)
