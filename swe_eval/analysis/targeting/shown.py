"""One text that the agent was shown, and the ways in which it may name or suggest a file."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

from swe_eval.analysis.mentions import (
    SCRIPTS,
    Modules,
    ends_with,
    installed_path,
    lines_with,
    name_key,
    name_keys,
    paths_in,
    script_stem,
    stem_of,
)
from swe_eval.analysis.shell import resolve
from swe_eval.patch.paths import is_test

if TYPE_CHECKING:  # it is slow to import, and the audit of a task's text needs none
    from swe_eval.analysis.actions import Action

# As part of a longer name, such as ModelBase, or said alone, these point at no file.
USUAL_NAMES = name_keys("base core common main utils types")
_PACKAGE_FILE = re.compile(r"__init__\.py|index\.\w+")
_TEST_NAME = re.compile(r"test_(\w+)|(\w+)_test|([\w-]+)\.(?:test|spec)")
_NAME = re.compile(r"(?<![\w-])[\w-]++\.(?:test|spec)\b|\w+(?:\.(?=[A-Za-z]))?")
_COMPLAINT = re.compile("no such|not exist|not found|no match", re.IGNORECASE)

_MAX_IMPORTING_FILES = 20


@dataclass(frozen=True)
class Shown:
    """A text that the agent was shown: a prompt or a report, or the output of an action."""

    text: str
    action: "Action | None" = None  # None: it is prose, such as the prompt
    _namings_found: dict[str, str | None] = field(default_factory=dict, compare=False)
    _paths_found: dict[str, dict[str, None]] = field(default_factory=dict, compare=False)

    @property
    def step(self) -> int:
        return self.action.step if self.action else 0

    def naming(self, target: str) -> str | None:
        """Find its words for the file `target`, as a path or as a module."""
        if target not in self._namings_found:  # each sub-agent may ask for it again
            may_have_it = posixpath.basename(stem_of(target)) in self.text or "__init__" in target
            found = self._namings(target) if may_have_it else ()
            self._namings_found[target] = next((t for t in found if not self.echoes(t)), None)
        return self._namings_found[target]

    def suggesting(self, name: str) -> Iterator[tuple[str, bool]]:
        """Find names in code that are like a file's, each with whether it is that of its test."""
        key = name_key(name)
        if key[:-1] in self._letters:  # a quick test, without the letter that a plural may change
            found = self._names.get(key, ())
            yield from (each for each in found if not self.echoes(each[0]))

    def joining(self, folder: str, name: str) -> str | None:
        """Find a name in code that has both a folder's name and a file's, as AxesBase has."""
        keys = {name_key(folder), name_key(name)}
        if len(keys) == 1 or not all(key[:-1] in self._letters for key in keys):
            return None
        for text in self._words:
            is_class_or_test = text.lstrip("_")[:1].isupper() or _TEST_NAME.fullmatch(text)
            if is_class_or_test and keys <= name_keys(text) and not self.echoes(text):
                return text
        return None

    def testing(self, name: str) -> str | None:
        """Find the path of a test in a folder that has a file's name, as tests/jobs/test_run.py."""
        if f"/{name}/" not in self.text:
            return None
        paths = (path for paths in self._paths.values() for path in paths)
        tests = (p for p in paths if ends_with(posixpath.dirname(p), name) and is_test(p))
        return next((path for path in tests if not self.echoes(path)), None)

    def counterpart_of(self, target: str) -> str | None:
        """Find a file of the same name in a folder beside the target's, as for another backend."""
        above, name = posixpath.dirname(posixpath.dirname(target)), posixpath.basename(target)
        if "/" not in installed_path(above) or _PACKAGE_FILE.fullmatch(name):
            return None  # the packages at the top of a project are not alike
        beside = (
            p
            for p in self._paths_called(name)
            if _is_path_of(posixpath.dirname(posixpath.dirname(p)), above, whole=True)
        )
        return next((path for path in beside if not self.echoes(path)), None)

    def has_folder(self, folder: str) -> bool:
        """Tell whether it shows that a folder exists."""
        action = self.action
        above, _, name = installed_path(folder).rpartition("/")
        parent = above.rpartition("/")[2]
        reached = action.named if action and not action.result.exit_code else ()
        if any(f"{path}/".startswith(f"{folder}/") for path in reached):
            return True
        pattern = rf"{re.escape(parent)}([/\\.]| import ){re.escape(name)}\b"
        if name not in self.text:
            return False
        is_imported = any(self._modules.naming(f"{folder}/__init__.py"))
        return bool(is_imported or re.search(pattern, self.text) or self._lists(folder))

    def count_like(self, target: str) -> int:
        """Count the paths in it that have the extension of `target`."""
        kind = posixpath.splitext(target)[1]
        return len({path for path in paths_in(lines_with(self.text, kind)) if path.endswith(kind)})

    def echoes(self, text: str) -> bool:
        """Tell whether `text` is here only because the agent typed it.

        An error that repeats the agent's own guess shows it nothing, nor does a terminal's echo.
        """
        action = self.action
        if not action:
            return False
        if text not in action.source and not any(ends_with(text, path) for path in action.named):
            return False
        typed = {line.strip() for line in action.source.splitlines()}
        lines = (line.strip() for line in self.text.splitlines() if text in line)
        return all(
            line != text and (action.result.exit_code or line in typed or _COMPLAINT.search(line))
            for line in lines
        )

    def _namings(self, target: str) -> Iterator[str]:
        name = posixpath.basename(target)
        paths = self._paths_called(name)
        yield from (
            path for path in paths if "/" in path.removeprefix("./") and _is_path_of(path, target)
        )
        is_bare = name in paths or f"./{name}" in paths
        if is_bare and (self._lists(target) if self.action else not _PACKAGE_FILE.fullmatch(name)):
            yield name
        yield from self._modules.naming(target)
        yield from self._modules.hinting_at(target)
        if not self.action:  # as good as a bare file name
            yield from self._modules.importing_from_nearby(target)
        # Without its ending, as in a link, or with another, as it is built.
        stem = stem_of(target)
        endings = []
        if target.endswith(SCRIPTS):
            endings = ["", *SCRIPTS]
        elif target.endswith(".py"):
            endings = [""]
        for ending in endings:
            last = posixpath.basename(stem) + ending
            if f"/{last}" not in self.text:
                continue
            for path in self._paths_called(last):
                if (
                    "/" in path
                    and path[0] != "."
                    and _is_path_of(script_stem(path), stem, whole=True)
                ):
                    yield path

    def _paths_called(self, name: str) -> dict[str, None]:
        """Give the paths in it whose last part is `name`, in order."""
        if name not in self._paths_found:
            paths = paths_in(lines_with(self.text, name))
            self._paths_found[name] = {p: None for p in paths if p.rpartition("/")[2] == name}
        return self._paths_found[name]

    def _lists(self, path: str) -> bool:
        """Tell whether a bare name here is `path`, going by the folder of the command."""
        folder, name = posixpath.split(path)
        if not self.action or name not in self._listed:
            return False
        # A drawn tree, or the output of a tool that is no shell, does not say where it starts.
        is_tree = any(command.program == "tree" for command in self.action.commands)
        if not self.action.commands or is_tree or re.search("── |\\|-- |`-- ", self.text):
            return posixpath.basename(folder) in self.text or not self.action.commands
        return any(ends_with(resolve(listed, name), path) for listed in self._listed[name])

    @cached_property
    def _listed(self) -> dict[str, set[str]]:
        """The folders that each bare name may be in."""
        commands = self.action.commands if self.action else ()
        listers = [command for command in commands if command.program in ("ls", "dir")]
        folders = {c.resolve(operand) for c in listers for operand in c.operands or ["."]}
        folders = folders or {command.folder for command in commands}
        listed = defaultdict[str, set[str]](set)
        for line in self.text.splitlines():
            header = re.fullmatch(r"(\S+):\s*", line) if listers else None  # of ls -R
            if header:
                folders = {command.resolve(header[1]) for command in listers}
            else:
                for name in re.findall(r"(?:^|[\s'\"])(?:\./)?([\w.-]+)(?![\w.-]|/\w)", line):
                    listed[name] |= folders
        return listed

    @cached_property
    def _paths(self) -> dict[str, dict[str, None]]:
        """The paths in it, in order, by their last part."""
        paths = defaultdict[str, dict[str, None]](dict)
        for path in paths_in(self.text):
            paths[posixpath.basename(path)][path] = None
        return paths

    @cached_property
    def _modules(self) -> Modules:
        action = self.action
        if not action or not action.commands:
            return Modules(self.text)
        return Modules(
            self.text, sorted(action.named)[:_MAX_IMPORTING_FILES], action.commands[-1].folder
        )

    @cached_property
    def _letters(self) -> str:
        return self.text.lower().replace("_", "").replace("-", "")

    @cached_property
    def _words(self) -> dict[str, None]:
        return dict.fromkeys(re.findall(r"\w+", self.text))

    @cached_property
    def _names(self) -> dict[str, list[tuple[str, bool]]]:
        """The names in code, by their key, each with whether it is that of a test file.

        Only names in code count: among thousands of lines, any plain word turns up.
        """
        names = defaultdict(list)
        for found in dict.fromkeys(_NAME.findall(self.text)):
            text = found.removesuffix(".")
            if test := _TEST_NAME.fullmatch(text):
                names[name_key("".join(test.groups("")))].append((text, "." in found))
            elif text != found or "_" in text or not text.islower():
                is_class = text.lstrip("_")[:1].isupper() and not text.isupper()
                parts = name_keys(text) - USUAL_NAMES if is_class else ()
                for key in {name_key(text), *parts}:
                    names[key].append((text, False))
        return names


def _is_path_of(path: str, target: str, *, whole: bool = False) -> bool:
    """Tell whether `path` is `target` with more before it, or unless `whole` with less.

    A stack trace or a link has a longer one.
    """
    if not whole and ends_with(target, re.sub(r"^\.+/", "", path)):
        return True
    installed = installed_path(target)
    if not ends_with(path, installed):
        return False
    # A file at the top has namesakes in any folder.
    is_copy = re.match(r"/(?!.*node_modules)|(dist|build|lib|src|@|[ab])/[^/]+$", path)
    return "/" in installed or bool(is_copy) or ("/" in target and ends_with(path, target))
