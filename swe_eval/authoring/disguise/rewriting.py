"""Carrying out a renaming: in code by what each name means, and in text by what is beside it."""

import posixpath
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache

from tree_sitter import Node

from swe_eval.authoring.disguise.project import CODE, PythonProject, is_in_all, module_of, text_of

IMPORTS_BY_NAME = re.compile("import_module|__import__|pkgutil|LazyLoader|lazy_loader")
_NEAR = 400
_PACKAGING = re.compile(r"setup\.(py|cfg)|pyproject\.toml|tox\.ini")
_DOTTED_BEFORE = re.compile(r"(?<!\w)(?:\w+\\?\.)+\Z")
_FOLDER_BEFORE = re.compile(r"(?<![\w.-])([\w.-]*\w)(?:/|\\+)\Z")
_IMPORT_BEFORE = re.compile(r"(?:\b(?:from|import)|module::|:mod:|(?<!\S)-m)[ `~]+[\w.]*\Z")
_NAMES_BEFORE = re.compile(r"\bfrom +([\w.]+) +import(?: *\([\w\s,.]*| [\w, ]*)(?<! as )\Z")
_AFTER = re.compile(r"(?:\\?\.(\w+))|(?:(?:/|\\+)(\w+))|(`* module\b)|")


def any_word(words: Iterable[str]) -> re.Pattern[str]:
    """In a string, one may begin after the letter of an escaped newline."""
    return re.compile(rf"(?:\b|(?<=\\n))(?:{'|'.join(words) or '(?!)'})\b", re.ASCII)


def any_name(names: Iterable[str]) -> re.Pattern[str]:
    """Also within a longer one, as in test_split_evenly or TestRateTable."""
    each = (
        name if name[0].isupper() else rf"{name}(?:(?<![A-Za-z0-9]{name})|(?<=\\n{name}))"
        for name in names
    )
    return re.compile(f"(?:{'|'.join(each) or '(?!)'})(?![a-z])")


def is_text(content: bytes) -> bool:
    return b"\0" not in content


@dataclass(frozen=True)
class Renaming:
    """New by old. Modules that share a name get one new name, so a bare file name is clear."""

    modules: dict[str, str]
    identifiers: dict[str, str]
    unmistakable: frozenset[str] = frozenset()  # modules whose names the code gives to nothing else

    @cached_property
    def old_modules(self) -> re.Pattern[str]:
        return any_word(self.modules)

    @cached_property
    def old_identifiers(self) -> re.Pattern[str]:
        return any_name(self.identifiers)


class Rewriter:
    def __init__(self, project: PythonProject, renaming: Renaming) -> None:
        self._project, self._renaming = project, renaming
        self._neighbours = {tuple(f"/{module}".split("/")[-2:]) for module in project.modules}

    def path(self, path: str) -> str:
        parts, new = path.split("/"), self._renaming.modules
        for depth, part in enumerate(path.split("/"), 1):
            stem, ending = posixpath.splitext(part)
            is_package = "/".join(path.split("/")[:depth]) in self._project.packages
            if stem in new and (ending in CODE or is_package):
                parts[depth - 1] = new[stem] + ending
            else:  # such as docs/shop.prices.rst
                parts[depth - 1] = self.text(part)
        return "/".join(parts)

    def text(self, text: str) -> str:
        return self._replaced(text, lambda found: self._is_in_text(found, ""))

    def setting(self, text: str) -> str:
        """A command or an argument, in which a bare name is the package's, as in --cov=shop."""
        return self._replaced(text, lambda found: self._is_in_text(found, "tox.ini"))

    def content(self, path: str, content: bytes) -> bytes:
        if not is_text(content):
            return content
        decide = self._is_in_code if path.endswith(CODE) else self._is_in_text
        text = self._replaced(content.decode("latin-1"), lambda found: decide(found, path))
        return text.encode("latin-1")

    def _replaced(self, text: str, is_module: Callable[[re.Match[str]], bool]) -> str:
        new = self._renaming
        text = new.old_modules.sub(lambda m: new.modules[m[0]] if is_module(m) else m[0], text)
        return new.old_identifiers.sub(lambda m: new.identifiers[m[0]], text)

    def _is_in_code(self, found: re.Match[str], path: str) -> bool:
        project, name = self._project, found[0]
        node = project.parsed(path).at(*found.span())
        if node.type == "identifier":
            return node.byte_range == found.span() and self._is(project.meaning(node, path), name)
        if node.type == "string_content" and node.text == f".{name}".encode():
            return project.find(f".{name}", path) is not None
        if node.type == "string_content" and node.text == name.encode():
            return self._is_alone_in_quotes(node, path) or self._is_in_text(found, path)
        return self._is_in_text(found, path)

    def _is_alone_in_quotes(self, node: Node, path: str) -> bool:
        project, name, string = self._project, text_of(node), node.parent or node
        owner, is_argument = None, bool(string.parent and string.parent.type == "argument_list")
        if is_in_all(node):
            owner = module_of(path)
        elif is_argument and string.prev_named_sibling:
            owner = project.meaning(string.prev_named_sibling, path)  # as for getattr
        elif IMPORTS_BY_NAME.search(project.code[path]):
            owner = posixpath.dirname(path)
        is_project = is_argument and name in self._renaming.unmistakable  # as for version("shop")
        return is_project or self._is(project.member(owner, name), name)

    def _is(self, module: str | None, name: str) -> bool:
        return module in self._project.named.get(name, ())

    def _is_in_text(self, found: re.Match[str], path: str) -> bool:
        project, name, text = self._project, found[0], found.string
        before = text[max(found.start() - _NEAR, 0) : found.start()].replace("\\n", "\n")
        after = _AFTER.match(text, found.end())
        assert after
        attribute, child, is_called_module = after.groups()
        modules = project.named.get(name, [])
        tops = [module for module in modules if project.dotted(module) == name]
        is_imported = bool(_IMPORT_BEFORE.search(before))
        if dotted := _DOTTED_BEFORE.search(before):
            owners = re.findall(r"\w+", dotted[0])
            return self._follows(owners, name, attribute, is_imported)
        if name in self._renaming.unmistakable and "_" in name.strip("_"):
            return True
        if (name, child) in self._neighbours or child == "__init__":
            return True
        if folder := _FOLDER_BEFORE.search(before):
            is_ours = (folder[1], name) in self._neighbours or (tops and attribute)
            return bool(is_ours) and attribute in (None, "py", "pyi", "pyc")
        if project.packages.intersection(tops) and text.startswith("/", found.end()):
            return True
        if attribute:
            is_offered = any(project.offers(module, attribute) for module in modules)
            is_taken = not is_imported and _is_bound_in(text, name, may_import=bool(tops))
            return attribute in ("py", "pyi") or (is_offered and not is_taken)
        if names := _NAMES_BEFORE.search(before):
            return self._is(project.member(project.find(names[1], path), name), name)
        if before.endswith("."):
            return is_imported
        return bool(is_called_module or (tops and (is_imported or _PACKAGING.fullmatch(path))))

    def _follows(self, owners: list[str], name: str, attribute: str | None, imported: bool) -> bool:
        """Whether `owners` lead to the module, as in shop.prices.total or prices.rules."""
        project = self._project
        for start in range(len(owners)):  # a file's own path may come first, as in a test's id
            for head in project.named.get(owners[start], ()):
                module: str | None = head
                for part in owners[start + 1 :]:
                    below = f"{module}/{part}"
                    module = below if below in project.modules else project.member(module, part)
                if self._is(project.member(module, name), name):
                    return True
                hidden = f"{module}/{name}"  # behind a function of its name
                if self._is(hidden, name) and (imported or project.offers(hidden, attribute or "")):
                    return True
        return (owners[-1], name) in self._neighbours and owners[-1] not in project.named


@lru_cache(maxsize=64)
def _is_bound_in(text: str, name: str, *, may_import: bool) -> bool:
    """Whether an example gives the name to an object of its own, or to another library."""
    made = rf"^(?:>>> |In \[\d+\]: )?{name} = [\w.]+\("
    imported = rf"^[> \t]*import [\w, ]*\b{name}\b(?!\.)"
    return bool(re.search(made if may_import else f"{made}|{imported}", text, re.MULTILINE))
