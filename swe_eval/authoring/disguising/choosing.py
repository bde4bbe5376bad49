"""Choosing what to rename, and to what."""

import keyword
import posixpath
import random
import re
import sys
from collections.abc import Iterator, Sequence
from functools import cached_property

from swe_eval.analysis.mentions import words_in
from swe_eval.authoring.disguising.names import identifier_names, module_names
from swe_eval.authoring.disguising.project import CODE, Project, module_of
from swe_eval.authoring.disguising.python_file import text_of
from swe_eval.authoring.disguising.rewriting import Renaming, any_name, is_text
from swe_eval.tasks.paths import is_source, is_test

MAX_IDENTIFIERS = 30
MAX_NAMESAKES = 3
# Tools look for these by name.
_FIXED_NAME = re.compile(r"__\w+__|setup|conftest|conf|manage|noxfile|tasks|_?version|versioneer")
_AS_CODE = re.compile(r"\b(?:def|class|as|import|for) +(\w+)|\b(\w+)(?= *=|[,:()\[\]]|\.\w)")
_IMPORTS_BY_NAME = re.compile("import_module|__import__|pkgutil|LazyLoader|lazy_loader")
# As in getattr(module, "parse_" + kind) and f"{kind}_parser".
_NAME_PIECE = re.compile(r"""["'](\w+_)(?:["'{]|%s)|(?:["'}]|%s)(_\w+)["']""")


def can_be_renamed(path: str) -> bool:
    name = posixpath.basename(module_of(path))
    is_plain = name.isascii() and name.isidentifier()
    return path.endswith(CODE) and is_plain and not _FIXED_NAME.fullmatch(name)


class Chooser:
    def __init__(self, buggy: Project, fixed: Project, targets: Sequence[str]) -> None:
        """`fixed` has the hidden tests too. `targets` are the files that have to be renamed."""
        self._buggy, self._fixed, self._targets = buggy, fixed, targets
        changed = [text for path, text in buggy.files.items() if fixed.files.get(path) != text]
        self._code = {
            path: text.decode("latin-1")
            for path, text in fixed.files.items()
            if path.endswith(CODE)
        }
        self._all_code = "\n".join([*self._code.values(), *(t.decode("latin-1") for t in changed)])
        self._paths = "\n".join({*buggy.files, *fixed.files})
        self._binaries = b"\0".join(text for text in fixed.files.values() if not is_text(text))

    def choose(self, chance: random.Random, decoys: int, *, identifiers: bool) -> Renaming:
        wanted = [posixpath.basename(module_of(path)) for path in self._targets]
        olds = list(dict.fromkeys([*wanted, *self._decoys(chance, decoys, wanted)]))
        modules: dict[str, str] = {}
        for old in olds:
            names = module_names(old, self._defined_in(old), chance)
            if new := next(
                (n for n in names if self._is_free(n) and n not in modules.values()), None
            ):
                modules[old] = new
        # A test that kept its name would give the old one away.
        for old, new in list(modules.items()):
            for style in ("test_{}", "{}_test", "{}_tests"):
                test, renamed = style.format(old.lstrip("_")), style.format(new.lstrip("_"))
                if test in self._fixed.named and renamed not in self._fixed.named:
                    modules[test] = renamed
        names_of = self._identifiers(olds, modules, chance) if identifiers else {}
        return Renaming(modules, names_of, frozenset(filter(self._is_unmistakable, modules)))

    def _decoys(self, chance: random.Random, count: int, wanted: list[str]) -> list[str]:
        """If the fix's files alone had new names, someone who knew the project would spot them."""
        project = self._buggy
        homes = {posixpath.dirname(module_of(path)) for path in self._targets}
        homes |= {module_of(path) for path in self._targets}
        tops = tuple(f"{'/'.join(self._top(home))}/".lstrip("/") for home in homes if home)
        loaders = "\n".join(
            text
            for p, text in self._code.items()
            if not is_test(p) and _IMPORTS_BY_NAME.search(text)
        )
        near, far = [], list[str]()
        for name, modules in project.named.items():
            paths = [project.sources[module] for module in modules]
            if name in wanted or project.packages.intersection(modules) or paths[MAX_NAMESAKES:]:
                continue
            if not all(is_source(path) and can_be_renamed(path) for path in paths):
                continue
            if any(f"{quote}{name}{quote}" in loaders for quote in "'\""):
                continue
            if any(posixpath.dirname(path) in homes for path in paths):
                near.append(name)
            elif any(path.startswith(tops) for path in paths):
                far.append(name)
        chance.shuffle(near)
        chance.shuffle(far)
        ordered = [*near[: -(-count // 2)], *far[: count // 2], *near, *far]
        return list(dict.fromkeys(ordered))[:count]

    def _top(self, folder: str) -> list[str]:
        root = self._buggy.root_of(f"{folder}/any.py")
        return folder.split("/")[: len(root.split("/")) + 1 if root else 1]

    def _defined_in(self, name: str) -> list[str]:
        project = self._buggy
        files = (project.parsed(project.sources[module]) for module in project.named[name])
        return [defined for file in files for defined in file.definitions]

    @cached_property
    def _used(self) -> set[str]:
        return {"".join(found) for found in set(_AS_CODE.findall(self._all_code))}

    def _is_free(self, name: str) -> bool:
        is_pythons = keyword.iskeyword(name) or name in sys.stdlib_module_names
        is_a_file = re.search(rf"(?:^|/){name}(?:\.pyi?$|/)", self._paths, re.MULTILINE)
        return name.isidentifier() and not (is_pythons or name in self._used or is_a_file)

    def _is_unmistakable(self, name: str) -> bool:
        code = self._all_code
        uses = (
            f"def {name}(",
            f"class {name}",
            f"{name}=",
            f"{name} =",
            f"{name}(",
            f"self.{name}",
        )
        return "_" in name.strip("_") and not any(use in code for use in uses)

    def _identifiers(
        self, olds: list[str], modules: dict[str, str], chance: random.Random
    ) -> dict[str, str]:
        """Only names of several words, since one word is also prose and other people's names."""
        defined = list(dict.fromkeys(name for old in olds for name in self._defined_in(old)))
        chosen: dict[str, str] = {}
        for old in chance.sample(defined, len(defined)):
            if len(chosen) < MAX_IDENTIFIERS and old.isascii() and words_in(old)[1:]:
                taken = [*chosen, *chosen.values(), *modules.values()]
                new = next(
                    (n for n in identifier_names(old, chance) if n not in self._vocabulary), None
                )
                overlaps = (a in b or b in a for a in taken for b in (old, new or ""))
                if new and not any(overlaps) and self._is_only_ours(old):
                    chosen[old] = new
        return chosen

    @cached_property
    def _vocabulary(self) -> str:
        """Each word of the code, after what it is an attribute of, one on each line."""
        words = re.findall(r"\w+", self._all_code)
        owned = re.findall(r"(?<!\w)(?=(\w*\.\w+))", self._all_code)
        return "\n".join(["", *{*words, *owned}, ""])

    def _is_only_ours(self, name: str) -> bool:
        """Not if another library, an object of unknown type or a built string may use it."""
        if name.startswith("__") or name in self._paths or name.encode() in self._binaries:
            return False
        if name != name.lower() and name.lower() in self._vocabulary:
            return False
        if any(name.startswith(a) if a else name.endswith(b) for a, b in self._pieces):
            return False
        pattern, words = any_name([name]), self._vocabulary
        for found in pattern.finditer(words):
            owner, dot, _ = words[
                words.rfind("\n", 0, found.start()) + 1 : found.start()
            ].partition(".")
            if dot and owner not in self._fixed.named:
                return False
        users = [path for path, text in self._code.items() if name in text]
        return not any(map(pattern.search, self._foreign_names(users)))

    @cached_property
    def _pieces(self) -> set[tuple[str, str]]:
        return {(a, b) for a, b in _NAME_PIECE.findall(self._all_code) if (a + b).strip("_")}

    def _foreign_names(self, paths: list[str]) -> Iterator[str]:
        for path in paths:
            for node, imported in self._fixed.parsed(path).imports:
                if imported and not self._fixed.find(imported.module, path):
                    yield f"{imported.module} {imported.name} {text_of(node)}"
