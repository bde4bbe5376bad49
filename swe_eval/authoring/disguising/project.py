"""A Python project's modules, and which of them a name in its code stands for.

A module is known by its path with no ending, which for a package is its folder.
"""

import posixpath
from collections import defaultdict
from collections.abc import Mapping
from functools import cached_property

from tree_sitter import Node

from swe_eval.authoring.disguising.python_file import Binding, PythonFile, text_of

CODE = (".py", ".pyi")
_IMPORTS = ("import_statement", "import_from_statement")


def module_of(path: str) -> str:
    return posixpath.splitext(path)[0].removesuffix("/__init__")


class Project:
    def __init__(self, files: Mapping[str, bytes]) -> None:
        self.files = files
        code = sorted((path for path in files if path.endswith(CODE)), reverse=True)
        self.sources = {module_of(path): path for path in code}  # a stub only if it is alone
        self.packages = {m for m, path in self.sources.items() if "/__init__." in path}
        self.modules = set(self.sources)
        for module in self.sources:
            while module := posixpath.dirname(module):
                self.modules.add(module)
        self._roots = list(
            dict.fromkeys(["", "src", "lib", *map(self.root_of, sorted(self.packages))])
        )
        self._parsed: dict[str, PythonFile] = {}

    @cached_property
    def named(self) -> dict[str, list[str]]:
        """Modules and packages by their last name."""
        named = defaultdict(list)
        for module in sorted(self.sources):
            named[posixpath.basename(module)].append(module)
        return dict(named)

    @cached_property
    def code(self) -> dict[str, str]:
        """Latin-1 keeps every byte, and so also the parser's offsets."""
        return {p: text.decode("latin-1") for p, text in self.files.items() if p.endswith(CODE)}

    def parsed(self, path: str) -> PythonFile:
        if path not in self._parsed:
            self._parsed[path] = PythonFile(self.files[path])
        return self._parsed[path]

    def root_of(self, path: str) -> str:
        """The folder that is on sys.path for it."""
        while (path := posixpath.dirname(path)) in self.packages:
            pass
        return path

    def dotted(self, module: str) -> str:
        return module.removeprefix(f"{self.root_of(module)}/").replace("/", ".")

    def find(self, written: str, importer: str = "") -> str | None:
        """As an import statement in the file `importer` writes it."""
        relative = written.lstrip(".").replace(".", "/")
        roots = [self.root_of(importer), *self._roots]
        if dots := len(written) - len(relative):
            roots = ["/".join(importer.split("/")[:-dots])]
        places = (posixpath.join(root, relative).rstrip("/") for root in roots)
        return next((place for place in places if place in self.modules), None)

    def member(
        self, module: str | None, name: str, seen: frozenset[str] = frozenset()
    ) -> str | None:
        """The module that `module.name` is, unless a function of that name hides it."""
        if module is None:
            return None
        if (key := f"{module}:{name}") not in seen and (path := self.sources.get(module)):
            if bindings := self.parsed(path).at_top(name):
                return self._bound(bindings, path, seen | {key})
            if (owner := self._by_star(module, name, set())) and owner != module:
                return self.member(owner, name, seen | {key})
        return f"{module}/{name}" if f"{module}/{name}" in self.modules else None

    def is_hidden(self, module: str) -> bool:
        folder, name = posixpath.split(module)
        return folder in self.packages and self.member(folder, name) != module

    def offers(self, module: str, name: str) -> bool:
        return f"{module}/{name}" in self.modules or bool(self._by_star(module, name, set()))

    def meaning(self, node: Node, path: str) -> str | None:
        """The module that an identifier, or an attribute of one, stands for."""
        parent = node.parent
        if node.type == "attribute":
            owner, name = (node.child_by_field_name(field) for field in ("object", "attribute"))
            return self.member(owner and self.meaning(owner, path), text_of(name))
        if node.type != "identifier" or not parent:
            return None
        if parent.type == "attribute" and node == parent.child_by_field_name("attribute"):
            return self.meaning(parent, path)
        if parent.type == "keyword_argument" and node == parent.child_by_field_name("name"):
            return None
        if parent.type == "dotted_name":
            return self._in_dotted_name(node, parent, path)
        return self._variable(node, path)

    def _variable(self, node: Node, path: str) -> str | None:
        if bindings := self.parsed(path).bindings_of(node):
            return self._bound(bindings, path, frozenset())
        return self.member(module_of(path), text_of(node))

    def _in_dotted_name(self, node: Node, dotted: Node, path: str) -> str | None:
        parts = [part for part in dotted.named_children if part.start_byte <= node.start_byte]
        item = dotted
        if dotted.parent and dotted.parent.type in ("aliased_import", "relative_import"):
            item = dotted.parent
        if not item.parent or item.parent.type not in _IMPORTS:  # a pattern in a match statement
            module = self._variable(parts[0], path)
            for part in parts[1:]:
                module = self.member(module, text_of(part))
            return module
        origin = item.parent.child_by_field_name("module_name")
        if origin and origin != item:
            return self.member(self.find(text_of(origin), path), text_of(node))
        dots = text_of(item).removesuffix(text_of(dotted)) if item.type == "relative_import" else ""
        return self.find(dots + ".".join(map(text_of, parts)), path)

    def _bound(self, bindings: list[Binding], path: str, seen: frozenset[str]) -> str | None:
        """Of several, such as an import and a fallback for it, one that is a module decides."""
        for imported in filter(None, (binding.imported for binding in bindings)):
            module = self.find(imported.module, path)
            if found := self.member(module, imported.name, seen) if imported.name else module:
                return found
        return None

    def _by_star(self, module: str, name: str, seen: set[str]) -> str | None:
        """The module that binds `name`: this one, or one that it imports everything from."""
        if module in seen or not (path := self.sources.get(module)):
            return None
        seen.add(module)
        if (file := self.parsed(path)).at_top(name):
            return module
        origins = (self.find(b.imported.module, path) for b in file.at_top("*") if b.imported)
        return next(filter(None, (self._by_star(o, name, seen) for o in origins if o)), None)
