"""Choosing which modules to rename, and to what."""

import keyword
import posixpath
import random
import re
import sys
from collections.abc import Iterable
from functools import cached_property

from swe_eval.analysis.mentions import phrase_for
from swe_eval.authoring.disguising.identifiers import Identifiers
from swe_eval.authoring.disguising.names import module_names
from swe_eval.authoring.disguising.project import CODE, Project, module_of
from swe_eval.authoring.disguising.rewriting import IMPORTS_BY_NAME, Renaming, any_word
from swe_eval.tasks.paths import is_source, is_test

MAX_NAMESAKES = 3
_FOUND_BY_TOOLS = re.compile(
    r"(^|/)(__\w+__|setup|conftest|conf|manage|noxfile|tasks|_?version|versioneer)$"
)
_FOUND_BY_DJANGO = re.compile(
    r"(^|/)(models|admin|apps|urls|settings|formats|[aw]sgi|management|templatetags|migrations)$"
    r"|/(management/commands|templatetags|migrations)(/\w+)?$"
)
_AS_CODE = re.compile(r"\b(?:def|class|as|import|for) +(\w+)|\b(\w+)(?= *=|[,:()\[\]]|\.\w)")


class Chooser:
    def __init__(self, buggy: Project, fixed: Project, fix: Iterable[str], problem: str) -> None:
        """`fixed` has the hidden tests too. `fix` is the files that the fix changes."""
        self._buggy, self._fixed, self._problem = buggy, fixed, problem
        removed = (text for path, text in buggy.code.items() if fixed.code.get(path) != text)
        self._all_code = "\n".join([*fixed.code.values(), *removed])
        self._paths = "\n".join({*buggy.files, *fixed.files})
        self._identifiers = Identifiers(fixed, self._all_code, self._paths)
        self._has_django = "from django" in self._all_code
        self.targets = [path for path in fix if path in buggy.files and self._can_rename(path)]

    def choose(self, chance: random.Random, decoys: int, *, identifiers: bool) -> Renaming:
        wanted = [posixpath.basename(module_of(path)) for path in self.targets]
        olds = list(dict.fromkeys([*wanted, *self._decoys(chance, decoys, wanted)]))
        modules: dict[str, str] = {}
        for old in olds:
            fitting = (name for name in module_names(old, chance) if self._fits(name, old))
            if new := next((name for name in fitting if name not in modules.values()), None):
                modules[old] = new
        # A test that kept its name would give the old one away.
        for old, new in list(modules.items()):
            for style in ("test_{}", "{}_test", "{}_tests"):
                test, renamed = style.format(old.lstrip("_")), style.format(new.lstrip("_"))
                if test in self._fixed.named and renamed not in self._fixed.named:
                    modules[test] = renamed
        project = self._buggy
        files = (project.sources[module] for old in olds for module in project.named[old])
        defined = [
            name for path in files if identifiers for name in project.parsed(path).definitions
        ]
        names = self._identifiers.choose(defined, modules.values(), chance)
        return Renaming(modules, names, frozenset(filter(self._is_unmistakable, modules)))

    def _can_rename(self, path: str) -> bool:
        name = posixpath.basename(module := module_of(path))
        if _FOUND_BY_TOOLS.search(module) or (self._has_django and _FOUND_BY_DJANGO.search(module)):
            return False
        return path.endswith(CODE) and is_source(path) and name.isascii() and name.isidentifier()

    def _decoys(self, chance: random.Random, count: int, wanted: list[str]) -> list[str]:
        """If the fix's files alone had new names, someone who knew the project would spot them."""
        project, targets = self._buggy, set(map(module_of, self.targets))
        homes = {*map(posixpath.dirname, targets), *targets}
        tops = {project.dotted(module).partition(".")[0] for module in targets}
        among_packages = {
            posixpath.dirname(m) for m in targets & project.packages
        } & project.packages
        near, far = [], list[str]()
        for name, modules in project.named.items():
            if name in wanted or name in self._loaded_by_name or modules[MAX_NAMESAKES:]:
                continue
            packages = project.packages.intersection(modules)
            if any(posixpath.dirname(package) not in among_packages for package in packages):
                continue
            if not all(self._can_rename(project.sources[module]) for module in modules):
                continue
            if homes.intersection(map(posixpath.dirname, modules)):
                near.append(name)
            elif any(project.dotted(module).partition(".")[0] in tops for module in modules):
                far.append(name)
        chance.shuffle(near)
        chance.shuffle(far)
        ordered = [*near[: -(-count // 2)], *far[: count // 2], *near, *far]
        return list(dict.fromkeys(ordered))[:count]

    @cached_property
    def _loaded_by_name(self) -> set[str]:
        """In a project that imports by name, any word in quotes may be such a name."""
        own = "\n".join(text for path, text in self._fixed.code.items() if not is_test(path))
        return set(re.findall(r"""["'](\w+)["']""", own)) if IMPORTS_BY_NAME.search(own) else set()

    @cached_property
    def _used(self) -> set[str]:
        return {"".join(found) for found in set(_AS_CODE.findall(self._all_code))}

    def _fits(self, name: str, old: str) -> bool:
        if keyword.iskeyword(name) or name in sys.stdlib_module_names or name in self._used:
            return False
        if phrase_for(name, self._problem) and not phrase_for(old, self._problem):
            return False  # it would make the twin easier
        return not re.search(rf"(?:^|/){name}(?:\.pyi?$|/)", self._paths, re.MULTILINE)

    def _is_unmistakable(self, name: str) -> bool:
        project, word = self._fixed, any_word([name])
        is_top = any(project.dotted(module) == name for module in project.named.get(name, ()))
        if "_" not in name.strip("_") and not is_top:
            return False
        for path in (path for path, text in project.code.items() if name in text):
            for found in word.finditer(project.code[path]):
                node = project.parsed(path).at(*found.span())
                if node.type == "identifier" and not project.meaning(node, path):
                    return False
        return True
