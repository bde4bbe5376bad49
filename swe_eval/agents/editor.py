"""The editor's tools. They are written as any plug-in's are."""

import functools
import posixpath
import shlex
from collections.abc import Callable
from typing import Annotated

from swe_eval.agents.handles import Sandbox
from swe_eval.errors import ToolError

VIEW_LINES = 200
VIEW_CHARACTERS = 9000
SEARCH_MATCHES = 100
MATCH_CHARACTERS = 200
CONTEXT_LINES = 3
_MARGIN = 8  # characters that a line's number and its newline take

_COMPILE = """import sys
try: compile(open(sys.argv[1], "rb").read(), sys.argv[1], "exec", dont_inherit=True)
except (SyntaxError, ValueError) as error: sys.exit(str(error))"""
# By the task's own toolchain, which knows its version of the language.
_CHECKS = {
    ".py": f'"$(command -v python || echo python3)" -W ignore -c {shlex.quote(_COMPILE)}',
    ".sh": "bash -n",
    ".go": "gofmt -l -e",
}

FilePath = Annotated[str, "Relative to the repository's root."]


def view(
    sandbox: Sandbox,
    path: FilePath,
    first_line: int = 1,
    lines: Annotated[int, f"How many, up to {VIEW_LINES}."] = VIEW_LINES,
) -> str:
    """Show a part of a file with line numbers, or list a folder."""
    try:
        text = sandbox.read(path)
    except ToolError:
        listing = sandbox.run(f"ls -Ap -- {shlex.quote(path or '.')}/")
        if listing.exit_code != 0:
            raise
        return listing.output
    if "\0" in text:
        raise ToolError(f"{path} is not a text file.")
    return _number_lines(text, max(first_line, 1), min(max(lines, 1), VIEW_LINES))


def search(
    sandbox: Sandbox,
    pattern: Annotated[str, "An extended regular expression, as for grep -E."],
    path: Annotated[str, "A file or a folder."] = ".",
) -> str:
    """Find the lines that match a pattern, with their files and numbers."""
    grep = ["grep", "-rnHIE", "--exclude-dir=.git", "-e", pattern, "--", path or "."]
    result = sandbox.run(shlex.join(grep))
    if result.exit_code not in (0, 1) and "\n" not in result.output.strip():
        raise ToolError(result.output or "The search took too long. Name a smaller folder.")
    matches = sorted(result.output.splitlines(), key=lambda line: line.partition(":")[0])
    shown = [line.removeprefix("./")[:MATCH_CHARACTERS] for line in matches[:SEARCH_MATCHES]]
    if len(matches) > SEARCH_MATCHES:
        shown.append("[There are more. Narrow the pattern or the path.]")
    return "\n".join(shown) or "No line matches."


def create(sandbox: Sandbox, path: FilePath, text: str) -> str:
    """Write a new file, or overwrite a whole one."""
    sandbox.write(path, text)
    return f"Wrote {path}."


def replace(
    sandbox: Sandbox,
    path: FilePath,
    old: Annotated[str, "Text that occurs exactly once, with its indentation."],
    new: str,
) -> str:
    """Replace one exact piece of a file's text."""
    text = sandbox.read(path)
    if "\r\n" in text and (text.count("\r\n") == text.count("\n") or old not in text):
        old, new = (part.replace("\r\n", "\n").replace("\n", "\r\n") for part in (old, new))
    if not old or old == new:
        raise ToolError("Nothing was changed: 'old' is empty, or the same as 'new'.")
    start = text.find(old)
    if start < 0:
        raise ToolError(f"Nothing was changed: that text is not in {path}. Check its whitespace.")
    line = text.count("\n", 0, start) + 1
    second = text.find(old, start + 1)
    if second >= 0:
        second_line = text.count("\n", 0, second) + 1
        lines = f"{line} and {second_line}"
        raise ToolError(f"Nothing was changed: that text is at lines {lines}. Include more of it.")
    text = text.replace(old, new)
    sandbox.write(path, text)
    first = max(line - CONTEXT_LINES, 1)
    count = line - first + new.count("\n") + 1 + CONTEXT_LINES
    return f"Changed {path}:\n{_number_lines(text, first, count)}"


def _with_syntax_check(edit: Callable[..., str]) -> Callable[..., str]:
    """Wrap the tool `edit`, so that it is undone if it breaks a file that was sound."""

    @functools.wraps(edit)
    def checked(sandbox: Sandbox, path: str, **more: str) -> str:
        if not (check := _CHECKS.get(posixpath.splitext(path)[1])):
            return edit(sandbox, path, **more)
        file = shlex.quote(posixpath.join(".", path))
        try:
            before = sandbox.read(path)
        except ToolError:
            before = None
        was_sound = before is None or sandbox.run(f"{check} {file}").exit_code == 0
        answer = edit(sandbox, path, **more)
        result = sandbox.run(f"{check} {file}")
        if result.exit_code not in (1, 2):  # sound, or there is nothing to check it with
            return answer
        if not was_sound:
            return f"{answer}\nIt still has a syntax error: {result.output.strip()}"
        if before is None:
            sandbox.run(f"rm {file}")
        else:
            sandbox.read(path)  # so that only the difference is recorded
            sandbox.write(path, before)
        raise ToolError(f"Nothing was changed: it would be a syntax error. {result.output.strip()}")

    return checked


def editor_tools(check_syntax: bool) -> dict[str, Callable[..., str]]:
    """Give the editor's tools by name."""
    edits = (_with_syntax_check(edit) if check_syntax else edit for edit in (create, replace))
    tools: list[Callable[..., str]] = [view, search, *edits]
    return {tool.__name__: tool for tool in tools}


def _number_lines(text: str, first: int, count: int) -> str:
    """Show `count` lines of `text` from the line `first`, with their numbers."""
    lines = text.removesuffix("\n").split("\n") if text else []
    shown: list[str] = []
    size = 0
    for number, line in enumerate(lines[first - 1 : first - 1 + count], first):
        if shown:  # the first line is shown however long it is
            size += len(line) + _MARGIN
            if size > VIEW_CHARACTERS:
                break
        shown.append(f"{number:6}\t" + line.removesuffix("\r"))
    if not shown:
        return f"[The file has {len(lines)} lines.]"
    return "\n".join([*shown, f"[Lines {first} to {first + len(shown) - 1} of {len(lines)}.]"])
