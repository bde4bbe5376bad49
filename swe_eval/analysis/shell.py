"""Shell source as a flat list of simple commands, parsed with bash's grammar and never run."""

import posixpath
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache, cached_property, lru_cache

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from swe_eval.patch.paths import ROOT

_WRAPPERS = ("sudo", "env", "time", "timeout", "nohup", "nice", "command", "exec", "xargs")
_SEARCHERS = ("find", "grep", "egrep", "fgrep", "rg", "ag", "fd")
SHELLS = ("bash", "sh", "zsh")
_VARIABLE = re.compile(r"\$(?:(\w+)|\{(\w+)\})")
_BRACES = re.compile(r"([\w./-]*)\{([\w./-]*(?:,[\w./-]*)+)\}([\w./-]*)")
_MAX_WORD = 1000  # a longer one is no path or option
_QUOTING = re.compile(r"[\s'\"\\]")
MAX_NESTED_SHELLS = 3
MAX_PIPES = 1000
_CHUNK = 1024


@dataclass
class Command:
    words: list[str]
    folder: str  # relative to the repository's root, or absolute if outside it
    input: str = ""  # a here-document
    outputs: list[str] = field(default_factory=list)  # what > and >> name
    root: str = ROOT
    sources: list[str] = field(default_factory=list)  # what < names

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

    @property
    def searches(self) -> bool:
        return self.program in _SEARCHERS or self.git_subcommand == "grep"

    @property
    def inline_script(self) -> str | None:
        """What a shell is given to run, after -c or in a here-document."""
        if self.program not in SHELLS:
            return None
        if self.operands and any(re.fullmatch(r"-\w*c", word) for word in self.words):
            return self.operands[0]
        return self.input or None

    def resolve(self, path: str) -> str:
        return resolve(self.folder, path, self.root)


@lru_cache(maxsize=4096)
def resolve(folder: str, path: str, root: str = ROOT) -> str:
    full = posixpath.normpath(posixpath.join(root, folder, path))
    # OpenHands names a folder of its own, and the image's is still there.
    return "." if full in (root, ROOT) else full.removeprefix(f"{root}/").removeprefix(f"{ROOT}/")


def parse(source: str, folder: str = ".", root: str = ROOT, depth: int = 0) -> list[Command]:
    """In source order, following `cd` and variables. Both sides of a condition are taken to run."""
    commands: list[Command] = []
    variables, earlier = dict[str, str](), folder
    subshells: list[tuple[int, str]] = []  # where each ends, and the folder to go back to
    data = source.encode(errors="replace")

    def text(node: Node) -> str:
        return data[node.start_byte : node.end_byte].decode(errors="replace")

    def words(node: Node, *fields: str) -> list[str]:
        parts = (part for name in fields for part in node.children_by_field_name(name))
        variables["PWD"] = f"{root}/{folder}" if folder[0] != "/" else folder
        return [word for part in parts for word in _expanded(part, text(part), variables, root)]

    for node in _walk(_tree(data)):
        while subshells and node.start_byte >= subshells[-1][0]:
            folder = subshells.pop()[1]
        if node.type in ("subshell", "command_substitution"):
            subshells.append((node.end_byte, folder))
        elif node.type == "variable_assignment":
            value = " ".join(words(node, "value"))
            variables["".join(words(node, "name"))] = value[:_MAX_WORD]
        elif node.type == "for_statement":
            commands.append(Command(["true", *words(node, "value")], folder, root=root))
        elif node.type == "command":
            commands.append(Command(_unwrapped(words(node, "name", "argument")), folder, root=root))
            command = commands[-1]
            if command.words in (["cd", "-"], ["popd"]):
                folder, earlier = earlier, folder
            elif command.program in ("cd", "pushd") and command.operands:
                folder, earlier = command.resolve(command.operands[0]), folder
            elif command.words[:2] == ["git", "-C"] and command.operands:
                command.folder = command.resolve(command.operands[0])
        elif node.type == "file_redirect" and (
            signs := {child.type for child in node.children} & {">", ">>", "&>", "<"}
        ):
            if not commands:
                commands.append(Command([], folder, root=root))
            files = commands[-1].sources if "<" in signs else commands[-1].outputs
            files += [w for w in words(node, "destination")[:1] if not w.startswith("/dev/")]
        elif node.type == "heredoc_redirect" and commands:
            bodies = [child for child in node.children if child.type == "heredoc_body"]
            commands[-1].input += "".join(map(text, bodies))
    return [part for command in commands for part in _with_nested(command, depth)]


def _expanded(node: Node, text: str, variables: dict[str, str], root: str) -> list[str]:
    word = _word(node, text)
    if len(word) > _MAX_WORD or "'" in text:
        return [word]
    if "$" in word:
        word = word.replace("$(pwd)", "$PWD").replace("$(git rev-parse --show-toplevel)", root)
        word = _VARIABLE.sub(lambda name: variables.get(name[1] or name[2], name[0]), word)
        word = re.sub(r"^\$\{?(\w+)\}?/", r"/\1/", word)  # some folder that we cannot know
    if "{" in text and (braces := _BRACES.fullmatch(text)):
        return [braces[1] + choice + braces[3] for choice in braces[2].split(",")]
    return [word]


def _with_nested(command: Command, depth: int) -> list[Command]:
    source = command.inline_script
    if source is None or depth == MAX_NESTED_SHELLS:
        return [command]
    return [command, *parse(source, command.folder, command.root, depth + 1)]


@cache
def _bash() -> Language:
    return Language(tree_sitter_bash.language())


def _tree(source: bytes) -> Node:
    """After a syntax error, the grammar can take quadratic time and memory, in two ways."""
    # It keeps every reading of a long pipeline. A list has the same commands.
    *early, late = source.split(b"|", MAX_PIPES)
    source = b"|".join([*early, late.replace(b"|", b";")])
    # It scans to the end again and again, so the source ends once it has been read too often.
    allowance = iter(range(16_000 + len(source), 0, -1))

    def read(offset: int, _: object) -> bytes:
        return source[offset : offset + _CHUNK] if next(allowance, 0) else b""

    return Parser(_bash()).parse(read).root_node


def _walk(root: Node) -> Iterator[Node]:
    pending = [root]
    while pending:
        node = pending.pop()
        yield node
        pending.extend(reversed(node.named_children))


def _word(node: Node, text: str) -> str:
    if node.type in ("raw_string", "string"):
        return text[1:-1].replace('\\"', '"') if node.type == "string" else text[1:-1]
    if node.type == "concatenation" and len(text) >= _MAX_WORD:
        # A long script with quotes in it, as `bash -c` is given one, is many strings in a row.
        data, start = text.encode(), node.start_byte
        return "".join(
            _word(
                part,
                data[part.start_byte - start : part.end_byte - start].decode("utf-8", "replace"),
            )
            for part in node.children
        )
    try:
        is_quoted = len(text) < _MAX_WORD and _QUOTING.search(text)  # shlex is slow
        return " ".join(shlex.split(text)) if is_quoted else text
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
