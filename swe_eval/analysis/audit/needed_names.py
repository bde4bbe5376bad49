"""Names that the hidden tests use, and that only the gold patch has."""

import posixpath
import re
from collections.abc import Iterator
from typing import NamedTuple

from swe_eval.analysis.audit.parsed_task import Need, ParsedTask
from swe_eval.analysis.audit.patched_code import CodeLine, Language, PatchedFile

_WORD = re.compile(r"[A-Za-z_]\w*+")
_USE = re.compile(r"(\.)?\b([A-Za-z_]\w*+)( ?=(?!=))?")
_DEFINITIONS: dict[Language, re.Pattern[str]] = {
    "python": re.compile(
        r"\s*+(?:async )?(?:def|class) (\w++)|(\w++) *+(?::[^=]++)?=(?!=)"
        r"|\s++(?:self|cls)\.(\w++) *+(?::[^=]++)?=(?!=)| {4}([A-Z_]{4,}+) *+="
    ),
    "go": re.compile(
        r"func (?:\([^()]*+\) )?(\w++)|(?:type|var|const) (\w++)"
        r"|\t(\w++) ++(?:= |[\w*\[][\w.*\[\]{}]*+(?: ++=| *+\"? *+$))|\t([A-Z]\w++)\(.*\) [\w(*\[]"
    ),
    "script": re.compile(
        r"(?:export )?(?:default )?(?:abstract |async )?"
        r"(?:function\*?|class|const|let|var|type|interface|enum) (\w++)"
        r"|\s*+(?:module\.exports|exports|this|[A-Z]\w*+(?:\.prototype)?)\.(\w++) *+=(?!=)"
        r"|\s++(?:(?:public|static|async|get) )*+(\w++)\([^()]*+\)(?::[^{]++| )\{$"
    ),
}
_KEYWORDS = {"if", "for", "while", "switch", "catch", "function", "constructor", "return", "defer"}
_LOCAL = re.compile(
    r"\s*+(?:async )?(?:def|class|func|function|const|let|var|type|for) (\w++)"
    r"|\s*+(?:self\.|cls\.)?(\w++)(?:, \w++)*+ *+(?::=|= )|.*\bas (\w++)"
)
_PYTHON_IMPORT = re.compile(r"\s*+(?:from ([\w.]++) import |import ([\w.]++))")
_SCRIPT_IMPORT = re.compile(r"\bfrom \"|\brequire\(\"|^import \"")
_FUNCTION = re.compile(r"\s*+(?:async )?def (\w++)\(")
_PARAMETER = re.compile(r"(?:^|[(,])\s*+(\w++)\s*+(?=[,:=)]|$)")
_MOCK = re.compile(r"\b(?:patch(?:\.object)?|setattr|spyOn|stub|spy)\(")
_MANIFEST = re.compile(
    r"(^|/)(setup\.(py|cfg)|pyproject\.toml|[\w-]*requirements[\w-]*\.txt|package\.json|go\.mod)$"
)
_PACKAGE = re.compile(r"[@\w][\w./-]*+")


class _Definition(NamedTuple):
    file: PatchedFile
    line: CodeLine


class _Import(NamedTuple):
    module: str  # with slashes
    name: str | None  # None: the module itself
    line: CodeLine


def find_needed_names(task: ParsedTask) -> Iterator[Need]:
    """Find the modules, names, arguments and packages that the tests take from the gold patch."""
    imports = [each for file in task.test_code for each in _imports_of(file)]
    yield from _find_dependencies(task, imports)
    yield from _find_imported(task, imports)
    yield from _find_mocked(task)
    yield from _find_used(task)
    yield from _find_arguments(task)


def defined_name(line: CodeLine, language: Language) -> str | None:
    """Give the function, class, constant or attribute that a line defines for other code."""
    found = _DEFINITIONS[language].match(line.code.rstrip())
    name = found[found.lastindex or 0] if found else None
    return None if name in _KEYWORDS else name


def _name_need(
    name: str, line: CodeLine, tests: list[str], is_sure: bool, search: str | None
) -> Need:
    if name.startswith("_"):
        what = f"the private name `{name}`"
        return Need("needs_private_hook", name, what, line, tests, is_sure, search)
    return Need("needs_name", name, f"the name `{name}`", line, tests, is_sure, search)


def _imports_of(file: PatchedFile) -> Iterator[_Import]:
    """List what a test file's added lines import."""
    folder = posixpath.dirname(file.path)
    if file.language == "python":
        yield from (each for each in _python_imports(file, folder) if each.line.is_added)
        return
    for literal in file.added_literals:
        line = literal.lines[0]
        is_go_import = file.language == "go" and not literal.after and "/" in literal.value
        if is_go_import or _SCRIPT_IMPORT.search(line.code):
            module = literal.value
            if module.startswith("."):
                module = posixpath.normpath(posixpath.join(folder, module))
            yield _Import(module, None, line)


def _python_imports(file: PatchedFile, folder: str) -> Iterator[_Import]:
    for passage in file.passages:
        module = None  # of the `from` statement that is still open
        for line in passage.lines:
            names = line.code
            if found := _PYTHON_IMPORT.match(line.code):
                dotted = found[1] or found[2]
                path = dotted.lstrip(".").replace(".", "/")
                if dots := len(dotted) - len(dotted.lstrip(".")):
                    path = posixpath.normpath(posixpath.join(folder, "../" * (dots - 1), path))
                yield _Import(path, None, line)
                module, names = path if found[1] else None, line.code[found.end() :]
            if module is None:
                continue
            for item in names.split(","):
                if name := _WORD.search(item):
                    yield _Import(module, name[0], line)
            is_open = "(" in names or names.rstrip().endswith("\\") or not found
            if ")" in names or not is_open or not (line.indent or found or not names.strip()):
                module = None


def _is_module(file: PatchedFile, module: str) -> bool:
    """Tell whether a module's name, with slashes, may stand for a file."""
    stem = posixpath.splitext(file.path)[0]
    names = {file.path, stem, re.sub(r"/(__init__|index)$", "", stem)}
    # A name of one word is more often the standard library's than that of a nested file.
    roots = ("", "src/", "lib/")
    return any(
        name.endswith(f"/{module}")
        if "/" in module and name != module
        else any(name == root + module for root in roots)
        for name in names
    )


def _find_imported(task: ParsedTask, imports: list[_Import]) -> Iterator[Need]:
    """Find imports of a module that the gold patch creates, or of a name that it adds to one."""
    defined = {file.path: _top_level_names(file) for file in task.source_code}
    modules = {each.module for each in imports}
    modules |= {f"{each.module}/{each.name}" for each in imports if each.name}
    files_of = {x: [file for file in task.source_code if _is_module(file, x)] for x in modules}
    for module, name, line in imports:
        whole = f"{module}/{name}" if name else module
        for file in files_of[whole]:
            last = posixpath.splitext(posixpath.basename(whole))[0]
            is_missing = file.is_new and not task.mentions(last)
            if is_missing and (tests := task.tests.importing(line)) is not None:
                shown = whole.replace("/", ".") if file.language == "python" else file.path
                yield Need("needs_name", shown, f"the new module `{shown}`", line, tests, True)
        if not name or task.mentions(name):
            continue
        for file in files_of[module]:
            is_missing = name in defined[file.path] and name not in file.old_words
            if is_missing and (tests := task.tests.importing(line)) is not None:
                was_imported = any(name in each.old_words for each in task.test_code)
                if not was_imported or file.is_new:
                    yield _name_need(name, line, tests, True, None)


def _top_level_names(file: PatchedFile) -> set[str]:
    """Give the names that a file's added lines define or import at its top level."""
    names = {defined_name(line, file.language) for line in file.added if not line.indent}
    if file.language == "python":
        names |= {each.name for each in _python_imports(file, "") if each.line.is_added}
    return {name for name in names if name}


def _find_used(task: ParsedTask) -> Iterator[Need]:
    """Find uses of what the gold patch defines, where the tests define no such name."""
    definitions = {
        name: _Definition(file, line)
        for file in reversed(task.source_code)
        for line in file.added
        if (name := defined_name(line, file.language))
        and not (name in task.old_words or name.endswith("__") or task.mentions(name))
    }
    for file in task.test_code if definitions else ():
        own = {x[x.lastindex or 0] for line in file.lines if (x := _LOCAL.match(line.code))}
        for line in file.added:
            for dot, name, equals in _USE.findall(line.code):
                if name not in definitions or name in own or (equals and not dot):
                    continue
                source, definition = definitions[name]
                is_member = definition.indent > 0 and file.language != "go"
                if source.language != file.language or (is_member and not dot):
                    continue
                if (tests := task.tests.depending_on(line)) is not None:
                    # A method may only override one that a base class has had all along.
                    is_sure = _is_compound(name) and (not is_member or name.startswith("_"))
                    yield _name_need(name, line, tests, is_sure, name)


def _is_compound(name: str) -> bool:
    """Tell whether a name has several words, and so is unlikely to be some other thing's."""
    return bool(re.search(r"[a-zA-Z]_[a-zA-Z]|[a-z][A-Z]|^_", name))


def _find_mocked(task: ParsedTask) -> Iterator[Need]:
    """Find mocks of something that a module has only once the gold patch imports or adds it."""
    new_words = {
        file.path: {word for line in file.added for word in _WORD.findall(line.code)}
        - file.old_words
        for file in task.source_code
    }
    used_by_fix = {word for words in new_words.values() for word in words}
    for file in task.test_code:
        for literal in file.added_literals:
            line, parts = literal.lines[0], literal.value.split(".")
            if not (_MOCK.search(literal.before) and all(map(str.isidentifier, parts))):
                continue
            name = parts[-1]
            if name not in used_by_fix or task.mentions(name) or name in file.old_words:
                continue
            if (tests := task.tests.depending_on(line)) is None:
                continue
            is_sure = any(
                name in _top_level_names(source) or (source.is_whole and len(parts) > 1)
                for source in task.source_code
                if name in new_words[source.path]
            )
            what = f"the code to use `{literal.value}` (they replace it with a mock)"
            yield Need("needs_private_hook", name, what, line, tests, is_sure)


def _find_arguments(task: ParsedTask) -> Iterator[Need]:
    """Find keyword arguments that the gold patch adds to a function, and the tests pass."""
    functions = {
        name: function
        for file in task.source_code
        if file.language == "python"
        for name, function in _added_parameters(file)
        if not (name in task.old_words or task.mentions(name))
    }
    for file in task.test_code if functions else ():
        called = {word for line in file.lines for word in _WORD.findall(line.code)}
        for line in file.added:
            for dot, name, equals in _USE.findall(line.code):
                if dot or equals != "=" or name not in functions:
                    continue
                if (tests := task.tests.depending_on(line)) is not None:
                    function, is_new_function = functions[name]
                    # A new method may take the arguments of the one that it overrides.
                    is_sure = not is_new_function or (function in called and function[0] != "_")
                    what = f"a keyword argument named `{name}`"
                    yield Need("needs_argument", name, what, line, tests, is_sure)


def _added_parameters(file: PatchedFile) -> Iterator[tuple[str, tuple[str, bool]]]:
    """Yield each parameter on an added line, with its function and whether that is new."""
    old_functions = set(re.findall(r"\bdef (\w+)", file.old_text))
    for passage in file.passages:
        function, depth = "", 0
        for line in passage.lines:
            if found := _FUNCTION.match(line.code):
                function, depth = found[1], 0
            elif depth <= 0:
                continue
            depth += line.code.count("(") - line.code.count(")")
            if line.is_added:
                for name in _PARAMETER.findall(line.code):
                    yield name, (function, function not in old_functions)


def _find_dependencies(task: ParsedTask, imports: list[_Import]) -> Iterator[Need]:
    """Find imports of a package that the gold patch adds to the project's requirements."""
    packages: set[str] = set()
    for file in task.gold_files:
        if _MANIFEST.search(file.path):
            added = _PACKAGE.findall("\n".join(line.text for line in file.added).lower())
            packages |= set(added) - set(_PACKAGE.findall(file.old_text.lower()))
    for module, name, line in imports if packages else ():
        parts = module.lower().split("/")[:4]
        prefixes = ("/".join(parts[: count + 1]) for count in range(len(parts)))
        spellings = (x for prefix in prefixes for x in (prefix, prefix.replace("_", "-")))
        package = next((each for each in spellings if each in packages), None)
        if name or not package or _is_own_package(task, package):
            continue
        last = re.sub(r"/v\d+$", "", package).rpartition("/")[2]
        if package in task.statement.lower() or task.mentions(last) or package in task.old_text:
            continue
        if (tests := task.tests.importing(line)) is not None:
            what = f"the package `{package}`"
            yield Need("needs_dependency", package, what, line, tests, True, package)


def _is_own_package(task: ParsedTask, package: str) -> bool:
    return any(package in file.path.split("/") for file in task.gold_files + task.test_files)
