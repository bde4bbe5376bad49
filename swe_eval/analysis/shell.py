"""Shell source as a flat list of simple commands, parsed with bash's grammar and never run."""

import posixpath
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache, cached_property, lru_cache

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from swe_eval.tasks.paths import ROOT

_WRAPPERS = ("sudo", "env", "time", "timeout", "nohup", "nice", "command", "exec", "xargs")
_SHELLS = ("bash", "sh")
_QUOTING = re.compile(r"[\s'\"\\]")
MAX_NESTED_SHELLS = 3


@dataclass
class Command:
    words: list[str]
    folder: str  # relative to the repository's root, or absolute if outside it
    input: str = ""  # a here-document
    outputs: list[str] = field(default_factory=list)  # what > and >> name
    root: str = ROOT

    @cached_property
    def program(self) -> str:
        return posixpath.basename(self.words[0]) if self.words else ""

    @cached_property
    def operands(self) -> list[str]:
        return [word for word in self.words[1:] if not word.startswith("-")]

    @property
    def git_subcommand(self) -> str | None:
        if self.program != "git":
            return None
        pairs = zip(self.words, self.words[1:], strict=False)
        return next((w for before, w in pairs if w[:1] != "-" and before not in ("-C", "-c")), None)

    def resolve(self, path: str) -> str:
        return resolve(self.folder, path, self.root)


@lru_cache(maxsize=4096)
def resolve(folder: str, path: str, root: str = ROOT) -> str:
    full = posixpath.normpath(posixpath.join(root, folder, path))
    # OpenHands names a folder of its own, and the image's is still there.
    return "." if full in (root, ROOT) else full.removeprefix(f"{root}/").removeprefix(f"{ROOT}/")


def parse(source: str, folder: str = ".", root: str = ROOT, depth: int = 0) -> list[Command]:
    """In source order, following `cd`. Both sides of a condition are taken to have run."""
    commands: list[Command] = []
    for node in _walk(Parser(_bash()).parse(source.encode(errors="replace")).root_node):
        if node.type == "command":
            parts = node.children_by_field_name("name") + node.children_by_field_name("argument")
            commands.append(Command(_unwrapped([_word(part) for part in parts]), folder, root=root))
            if commands[-1].program in ("cd", "pushd") and commands[-1].operands:
                folder = commands[-1].resolve(commands[-1].operands[0])
        elif node.type == "file_redirect" and any(
            c.type in (">", ">>", "&>") for c in node.children
        ):
            if not commands:
                commands.append(Command([], folder, root=root))
            commands[-1].outputs += map(_word, node.children_by_field_name("destination")[:1])
        elif node.type == "heredoc_redirect" and commands:
            bodies = [child for child in node.children if child.type == "heredoc_body"]
            commands[-1].input += "".join(map(_text, bodies))
    return [part for command in commands for part in _with_nested(command, depth)]


def _with_nested(command: Command, depth: int) -> list[Command]:
    if command.program not in _SHELLS or depth == MAX_NESTED_SHELLS:
        return [command]
    inline = any(re.fullmatch(r"-\w*c", word) for word in command.words) and command.operands
    source = inline[0] if inline else command.input
    return [command, *parse(source, command.folder, command.root, depth + 1)]


@cache
def _bash() -> Language:
    return Language(tree_sitter_bash.language())


def _walk(root: Node) -> Iterator[Node]:
    pending = [root]
    while pending:
        node = pending.pop()
        yield node
        pending.extend(reversed(node.named_children))


def _text(node: Node) -> str:
    return (node.text or b"").decode(errors="replace")


def _word(node: Node) -> str:
    text = _text(node)
    if node.type in ("raw_string", "string"):
        return text[1:-1].replace('\\"', '"') if node.type == "string" else text[1:-1]
    try:
        # shlex is slow, and a long word is no path or option.
        return " ".join(shlex.split(text)) if len(text) < 1000 and _QUOTING.search(text) else text
    except ValueError:
        return text


def _unwrapped(words: list[str]) -> list[str]:
    """`timeout 60 env A=1 pytest` runs pytest."""
    if not words or words[0] not in _WRAPPERS or words[:2] == ["command", "-v"]:
        return words
    for number, word in enumerate(words):
        if word not in _WRAPPERS and not re.match(r"-|\d|\w+=|\{\}", word):
            return words[number:]
    return words
