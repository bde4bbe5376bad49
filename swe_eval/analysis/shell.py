"""Shell source as a flat list of simple commands, parsed with bash's grammar and never run."""

import posixpath
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache, lru_cache
from itertools import pairwise

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from swe_eval.patch.paths import ROOT

_WRAPPERS = ("sudo", "env", "time", "timeout", "nohup", "nice", "command", "exec", "xargs")
_SEARCHERS = ("find", "grep", "egrep", "fgrep", "rg", "ag", "fd")
SHELLS = ("bash", "sh", "zsh")
_VARIABLE = re.compile(r"\$(?:(\w+)|\{(\w+)\})")
_BRACES = re.compile(r"([\w./-]*)\{([\w./-]*(?:,[\w./-]*)+)\}([\w./-]*)")
_MAX_WORD = 1000  # a longer one is no path or option
_PLAIN_WORD = re.compile(r"[\w./=:,+-]+")
_QUOTING = re.compile(r"[\s'\"\\]")
MAX_NESTED_SHELLS = 3
MAX_PIPES = 1000
_CHUNK = 1024  # bytes that the parser is given at a time
_SPARE_READS = 16_000  # that it may make, beyond one for each byte


@dataclass
class Command:
    """A simple command, with its words expanded and its redirections."""

    words: list[str]
    folder: str  # relative to the repository's root, or absolute if outside it
    input: str = ""  # a here-document
    outputs: list[str] = field(default_factory=list)  # what > and >> name
    root: str = ROOT
    sources: list[str] = field(default_factory=list)  # what < names
    is_wrapper: bool = False  # a shell whose script is listed after it, as commands of their own

    # These follow from its words, and nearly every rule asks for them.
    program: str = field(init=False)
    operands: list[str] = field(init=False)
    git_subcommand: str | None = field(init=False)
    searches: bool = field(init=False)

    def __post_init__(self) -> None:
        self.program = self.words[0].rpartition("/")[2] if self.words else ""
        self.operands = [word for word in self.words[1:] if not word.startswith("-")]
        self.git_subcommand = _subcommand_of_git(self.words) if self.program == "git" else None
        self.searches = self.program in _SEARCHERS or self.git_subcommand == "grep"

    @property
    def inline_script(self) -> str | None:
        """What a shell is given to run, after -c or in a here-document."""
        if self.program not in SHELLS:
            return None
        if self.operands and any(re.fullmatch(r"-\w*c", word) for word in self.words):
            return self.operands[0]
        return self.input or None

    @property
    def own_text(self) -> list[str]:
        """Its words and its input, without a script whose commands speak for themselves."""
        script = self.inline_script if self.is_wrapper else None
        return [text for text in (*self.words, self.input) if text != script]

    def resolve(self, path: str) -> str:
        return resolve(self.folder, path, self.root)


def _subcommand_of_git(words: list[str]) -> str | None:
    for before, word in pairwise(words):
        if not word.startswith("-") and before not in ("-C", "-c"):
            return word
    return None


@lru_cache(maxsize=4096)
def resolve(folder: str, path: str, root: str = ROOT) -> str:
    """Give a path relative to the repository's root, or absolute if it is outside."""
    full = posixpath.normpath(posixpath.join(root, folder, path))
    # OpenHands names a folder of its own, and the image's is still there.
    if full in (root, ROOT):
        return "."
    return full.removeprefix(f"{root}/").removeprefix(f"{ROOT}/")


def parse(source: str, folder: str = ".", root: str = ROOT, depth: int = 0) -> list[Command]:
    """List the commands of a script in source order, following `cd` and variables.

    Both sides of a condition are taken to run.
    """
    commands = _ScriptReader(source, folder, root).read()
    return [part for command in commands for part in _with_nested(command, depth)]


class _ScriptReader:
    """Goes through a script once, keeping track of its folder and its variables."""

    def __init__(self, source: str, folder: str, root: str) -> None:
        self._source = source.encode(errors="replace")
        self._root = root
        self._folder = folder
        self._previous_folder = folder
        self._variables: dict[str, str] = {}
        self._commands: list[Command] = []

    def read(self) -> list[Command]:
        subshells: list[tuple[int, str]] = []  # where each ends, and the folder to go back to
        for node in _walk(_parse_tree(self._source)):
            while subshells and node.start_byte >= subshells[-1][0]:
                _, self._folder = subshells.pop()
            kind = node.type
            if kind in ("subshell", "command_substitution"):
                subshells.append((node.end_byte, self._folder))
            elif kind == "variable_assignment":
                value = " ".join(self._words(node, "value"))
                self._variables["".join(self._words(node, "name"))] = value[:_MAX_WORD]
            elif kind == "for_statement":  # its words may name files
                self._add_command(["true", *self._words(node, "value")])
            elif kind == "command":
                words = _strip_wrappers(self._words(node, "name", "argument"))
                self._follow_folder(self._add_command(words))
            elif kind == "file_redirect":
                self._add_redirect(node)
            elif kind == "heredoc_redirect" and self._commands:
                bodies = [child for child in node.children if child.type == "heredoc_body"]
                self._commands[-1].input += "".join(map(self._text, bodies))
        return self._commands

    def _add_command(self, words: list[str]) -> Command:
        command = Command(words, self._folder, root=self._root)
        self._commands.append(command)
        return command

    def _follow_folder(self, command: Command) -> None:
        if command.words in (["cd", "-"], ["popd"]):
            self._folder, self._previous_folder = self._previous_folder, self._folder
        elif command.program in ("cd", "pushd") and command.operands:
            self._previous_folder = self._folder
            self._folder = command.resolve(command.operands[0])
        elif command.words[:2] == ["git", "-C"] and command.operands:
            command.folder = command.resolve(command.operands[0])

    def _add_redirect(self, node: Node) -> None:
        signs = {child.type for child in node.children}
        if signs.isdisjoint({">", ">>", "&>", "<"}):
            return
        command = self._commands[-1] if self._commands else self._add_command([])
        destination = self._words(node, "destination")
        if destination and not destination[0].startswith("/dev/"):
            files = command.sources if "<" in signs else command.outputs
            files.append(destination[0])

    def _text(self, node: Node) -> str:
        return self._source[node.start_byte : node.end_byte].decode(errors="replace")

    def _words(self, node: Node, *fields: str) -> list[str]:
        """Expand the words in some fields of a node."""
        words = []
        for name in fields:
            for part in node.children_by_field_name(name):
                text = self._text(part)
                if _PLAIN_WORD.fullmatch(text):  # as most are
                    words.append(text)
                else:
                    self._variables["PWD"] = posixpath.join(self._root, self._folder)
                    words += _expand(part, text, self._variables, self._root)
        return words


def _expand(node: Node, text: str, variables: dict[str, str], root: str) -> list[str]:
    """Unquote a word, and expand its variables and braces as far as they are known."""
    word = _unquote(node, text)
    if len(word) > _MAX_WORD or "'" in text:
        return [word]
    if "$" in word:
        word = word.replace("$(pwd)", "$PWD").replace("$(git rev-parse --show-toplevel)", root)
        word = _VARIABLE.sub(lambda name: variables.get(name[1] or name[2], name[0]), word)
        word = re.sub(r"^\$\{?(\w+)\}?/", r"/\1/", word)  # some folder that we cannot know
    braces = _BRACES.fullmatch(text) if "{" in text else None
    if braces:
        return [braces[1] + choice + braces[3] for choice in braces[2].split(",")]
    return [word]


def _with_nested(command: Command, depth: int) -> list[Command]:
    """List a command, and after it those of the script that it hands to a shell."""
    source = command.inline_script
    if source is None or depth == MAX_NESTED_SHELLS:
        return [command]
    command.is_wrapper = True
    return [command, *parse(source, command.folder, command.root, depth + 1)]


@cache
def _bash() -> Language:
    return Language(tree_sitter_bash.language())


def _parse_tree(source: bytes) -> Node:
    """Parse with bash's grammar, in bounded time.

    After a syntax error, the grammar can take quadratic time and memory, in two ways.
    """
    # It keeps every reading of a long pipeline. A list has the same commands.
    *early, late = source.split(b"|", MAX_PIPES)
    source = b"|".join([*early, late.replace(b"|", b";")])
    # It scans to the end again and again, so the source ends once it has been read too often.
    reads_left = _SPARE_READS + len(source)

    def read(offset: int, _: object) -> bytes:
        nonlocal reads_left
        reads_left -= 1
        return source[offset : offset + _CHUNK] if reads_left >= 0 else b""

    return Parser(_bash()).parse(read).root_node


def _walk(root: Node) -> Iterator[Node]:
    pending = [root]
    while pending:
        node = pending.pop()
        yield node
        pending += node.named_children[::-1]


def _unquote(node: Node, text: str) -> str:
    if node.type == "raw_string":
        return text[1:-1]
    if node.type == "string":
        return text[1:-1].replace('\\"', '"')
    if node.type == "concatenation" and len(text) >= _MAX_WORD:
        # A long script with quotes in it, as `bash -c` is given one, is many strings in a row.
        data = text.encode()
        pieces = []
        for part in node.children:
            piece = data[part.start_byte - node.start_byte : part.end_byte - node.start_byte]
            pieces.append(_unquote(part, piece.decode(errors="replace")))
        return "".join(pieces)
    if len(text) >= _MAX_WORD or not _QUOTING.search(text):  # shlex is slow
        return text
    try:
        return " ".join(shlex.split(text))
    except ValueError:
        return text


def _strip_wrappers(words: list[str]) -> list[str]:
    """Drop the programs that only start another: `timeout 60 env A=1 pytest` runs pytest."""
    if not words or words[0] not in _WRAPPERS or words[:2] == ["command", "-v"]:
        return words
    for number, word in enumerate(words):
        if word not in _WRAPPERS and not re.match(r"-|\d|\w+=|\{\}", word):
            return words[number:]
    return words
