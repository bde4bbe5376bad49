"""What the languages share in altering tests: the result, and edits to a parsed file."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from tree_sitter import Node

from swe_eval.grading.canary import new_token

# Both are replaced for each run, so that a patch can foresee neither.
OUR_NAME = "_swe_eval_altered_"
RUN_SETTINGS = "@swe-eval-run@"
FAILURE_MESSAGE = "altered to fail: "


@dataclass
class AlteredTests:
    """Files of tests that were rewritten so that the target tests have to fail."""

    files: dict[str, bytes] = field(default_factory=dict)
    tests: list[str] = field(default_factory=list)  # that were found, and now have to fail
    # Only Python's tests leave notes: of each comparison, and of each function that ran to its end.
    comparisons: list[str] = field(default_factory=list)  # PATH:LINE, by the number in a note
    functions: dict[str, str] = field(default_factory=dict)  # by the id of a listed test
    # In other languages, one of these is in the log of a test that failed by our doing.
    messages: dict[str, list[str]] = field(default_factory=dict)

    def files_for_run(self, notes_path: str, *, gold: bool = False) -> dict[str, bytes]:
        """Give the files as one run gets them, with a new name for our code."""
        name = f"_{new_token()}".encode()
        run = ascii((notes_path, gold)).encode()
        return {
            file: content.replace(OUR_NAME.encode(), name).replace(RUN_SETTINGS.encode(), run)
            for file, content in self.files.items()
        }


class Edits:
    """Changes to a file, each at a place in the original."""

    def __init__(self, content: bytes) -> None:
        self._content = content + b"\n"  # as it was parsed
        self._edits: list[tuple[int, int, str]] = []

    def __bool__(self) -> bool:
        return bool(self._edits)

    def insert(self, place: int, text: str) -> None:
        """Insert `text` at a byte offset, after anything that was inserted there before."""
        self._edits.append((place, place, text))

    def replace(self, node: Node, text: str) -> None:
        self._edits.append((node.start_byte, node.end_byte, text))

    def pass_through(self, node: Node, call: str) -> None:
        """Make an expression the last argument of `call`, which lacks its closing bracket."""
        self.insert(node.start_byte, call)
        self._edits.insert(0, (node.end_byte, node.end_byte, ")"))

    def apply(self) -> bytes:
        """Give the content with all the changes made."""
        pieces = []
        done = 0
        for start, end, text in sorted(self._edits, key=lambda edit: edit[:2]):
            pieces += [self._content[done:start], text.encode()]
            done = end
        return b"".join([*pieces, self._content[done:]])


def text_of(node: Node | None) -> str:
    """Give a node's source text, which is empty for no node."""
    return (node.text or b"").decode(errors="replace") if node else ""


def code_in(node: Node | None) -> list[Node]:
    """List the named children of a node, without its comments."""
    return [child for child in node.named_children if not child.is_extra] if node else []


def descendants(root: Node, *not_inside: str) -> Iterator[Node]:
    """Walk the nodes under `root`, parents first, without entering those of the given types."""
    waiting = root.named_children[::-1]
    while waiting:
        node = waiting.pop()
        yield node
        if node.type not in not_inside:
            waiting += node.named_children[::-1]
