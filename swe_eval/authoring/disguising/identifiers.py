"""Choosing the functions and classes that can safely be renamed wherever their names occur."""

import random
import re
from collections.abc import Iterable
from functools import cached_property

from swe_eval.analysis.mentions import words_in
from swe_eval.authoring.disguising.names import identifier_names
from swe_eval.authoring.disguising.project import Project
from swe_eval.authoring.disguising.python_file import is_in_all, text_of
from swe_eval.authoring.disguising.rewriting import any_name, is_text

MAX_IDENTIFIERS = 30
# As in getattr(module, "parse_" + kind) and f"{kind}_parser".
_NAME_PIECE = re.compile(r"""["'](\w+_)(?:["'{]|%s)|(?:["'}]|%s)(_\w+)["']""")


class Identifiers:
    def __init__(self, project: Project, all_code: str, all_paths: str) -> None:
        self._project, self._all_code, self._paths = project, all_code, all_paths

    def choose(
        self, defined: Iterable[str], taken: Iterable[str], chance: random.Random
    ) -> dict[str, str]:
        """Only names of several words, since one word is also prose and other people's names."""
        olds = [name for name in dict.fromkeys(defined) if name.isascii() and words_in(name)[1:]]
        chosen, names = dict[str, str](), list(taken)
        for old in chance.sample(olds, len(olds)):
            new = next((n for n in identifier_names(old, chance) if n not in self._words), None)
            if not new or any(a in b or b in a for a in names for b in (old, new)):
                continue
            if self._is_only_ours(old):
                chosen[old] = new
                names += [old, new]
            if len(chosen) == MAX_IDENTIFIERS:
                break
        return chosen

    @cached_property
    def _words(self) -> str:
        """Each word of the code, and each again after what it is an attribute of, one on a line."""
        words = re.findall(r"\w+", self._all_code)
        owned = re.findall(r"(?<!\w)(?=(\w*\.\w+))", self._all_code)
        return "\n".join(["", *{*words, *owned}, ""])

    @cached_property
    def _pieces(self) -> set[tuple[str, str]]:
        return {(a, b) for a, b in _NAME_PIECE.findall(self._all_code) if (a + b).strip("_")}

    @cached_property
    def _binaries(self) -> bytes:
        return b"\0".join(each for each in self._project.files.values() if not is_text(each))

    def _is_only_ours(self, name: str) -> bool:
        """Not if another library, an object of unknown type or a built string may use it."""
        if name.startswith("__") or name in self._paths or name.encode() in self._binaries:
            return False
        if name != name.lower() and name.lower() in self._words:
            return False
        if any(
            name.startswith(start) if start else name.endswith(end) for start, end in self._pieces
        ):
            return False
        pattern = any_name([name])
        for found in pattern.finditer(self._words):
            line = self._words[self._words.rfind("\n", 0, found.start()) + 1 : found.start()]
            if "." in line and line.partition(".")[0] not in self._project.named:
                return False
        users = (path for path, text in self._project.code.items() if name in text)
        return not any(self._has_other_use(path, pattern) for path in users)

    def _has_other_use(self, path: str, pattern: re.Pattern[str]) -> bool:
        file, text = self._project.parsed(path), self._project.code[path]
        for node, imported in file.imports:
            is_foreign = imported and not self._project.find(imported.module, path)
            if is_foreign and pattern.search(f"{imported} {text_of(node)}"):
                return True
        for found in pattern.finditer(text):
            node = file.at(*found.span())
            parent, word = node.parent or node, text_of(node)
            if node.type == "string_content" and word.isidentifier() and not is_in_all(node):
                return True  # perhaps a key in someone else's data
            if parent.type == "keyword_argument" and node == parent.child_by_field_name("name"):
                return True
            is_defined = parent.type == "function_definition" and not word.startswith("test")
            if is_defined and word not in file.definitions:  # a method may override another's
                return True
        return False
