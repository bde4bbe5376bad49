"""A problem statement that gives the fix away, points at its place, or says next to nothing."""

import re
from collections.abc import Iterator, Mapping
from keyword import iskeyword

from swe_eval.analysis.audit.parsed_task import ParsedTask
from swe_eval.analysis.targeting.shown import Shown
from swe_eval.patch.paths import is_source
from swe_eval.tasks.audit import Quote, TaskFinding, TaskVerdict

MIN_WORDS = 10
MIN_FRAGMENT_LENGTH = 4
MAX_FRAGMENT_LENGTH = 200
MIN_LINE_LENGTH = 12  # of a line of code that is distinctive, without its spaces
MAX_NAMES_SEARCHED = 20
MAX_TEXTS_COMPARED = 500

_CODE_NAME = re.compile(r"\b(?:_?[A-Za-z]\w*_[A-Za-z]\w*|_[a-z]\w+|[a-z]+[A-Z]\w+)\b")
_SEEN_BY_USERS = re.compile(r"test|spec|\.(md|rst)$")
# A traceback shows the code that has the bug, even where the gold patch has a line like it.
_TRACEBACK_FRAME = re.compile(r'(?m)", line \d+, in [\w<>]+\s*\n.*|^(?:-+>| ) *+\d++ .*')
_DECLARATION = re.compile(r"\s*(?:import|from|def|async def|class|func|function|export|@)\b")


def _finding(kind: str, verdict: TaskVerdict, detail: str, quote: Quote | None) -> TaskFinding:
    return TaskFinding(kind=kind, verdict=verdict, method="text", detail=detail, quote=quote)


def find_too_short(task: ParsedTask) -> Iterator[TaskFinding]:
    """Note a statement that has few words, apart from its links."""
    text = re.sub(r"https?://\S+", "", task.statement.lower())
    count = len(set(re.findall(r"[a-z_]{2,}|[^\W -~]", text)))
    if count < MIN_WORDS:
        detail = (
            f"The problem statement has fewer than {MIN_WORDS} different words, "
            "which may be too few to say what is wrong."
        )
        yield _finding("too_short", "ok", detail, task.quote_statement(""))


def find_fix_in_statement(task: ParsedTask) -> Iterator[TaskFinding]:
    """Find most of the gold patch's new code in the statement, or else a fragment of it."""
    new_lines = _distinctive_lines(task)
    statement = _squeeze(_TRACEBACK_FRAME.sub("", task.statement))
    quoted = [line for line in new_lines[:MAX_TEXTS_COMPARED] if line in statement]
    if 2 * sum(map(len, quoted)) > sum(map(len, new_lines)):
        share = "all" if len(quoted) == len(new_lines) else "most"
        detail = (
            f"The problem statement gives the fix away: it has {share} of the new code "
            "in the gold patch."
        )
        longest = max(quoted, key=len)
        shown = next((x for x in task.statement.split("\n") if longest in _squeeze(x)), None)
        yield _finding(
            "gives_fix_away", "weak", detail, task.quote_statement(shown) if shown else None
        )
    elif fragment := _find_fragment(task):
        detail = f"The problem statement quotes `{fragment}`, which is code that the fix adds."
        yield _finding("quotes_fix", "ok", detail, task.quote_statement(f"`{fragment}"))


def _squeeze(code: str) -> str:
    """Take out what differs between two writings of the same code."""
    return "".join(code.split()).replace("'", '"')


def _distinctive_lines(task: ParsedTask) -> list[str]:
    """List the gold patch's lines of new logic, without their spaces.

    A signature or a message in the statement says what is wanted, and not how to do it.
    """
    old = {_squeeze(line) for line in task.old_text.split("\n")}
    old |= {_squeeze(line.text) for file in task.test_files for line in file.added}
    lines = []
    for file in task.source_code:
        removed = _squeeze("\n".join(file.removed))
        # A hunk can lie inside a docstring, with no quotes in sight.
        hunks = file.passages if file.language == "python" and not file.is_whole else []
        prose = {
            x for hunk in hunks if any(_is_prose(x.code) for x in hunk.lines) for x in hunk.lines
        }
        for line in file.added[:MAX_TEXTS_COMPARED]:
            if line in prose or not re.search(r"\w", line.code) or _DECLARATION.match(line.code):
                continue
            has_comment = '"' not in line.code
            text = _squeeze(line.code if has_comment else line.text)
            if len(text) >= MIN_LINE_LENGTH and text not in old and text not in removed:
                lines.append(text)
    return list(dict.fromkeys(lines))


def _is_prose(code: str) -> bool:
    """Tell whether a line has three words in a row that are no keywords, as code never has."""
    is_word = [word.isalpha() and not iskeyword(word) for word in code.split()]
    return any(all(is_word[start : start + 3]) for start in range(len(is_word) - 2))


def _find_fragment(task: ParsedTask) -> str | None:
    """Find code in backticks that only the fix writes. A name alone is no code."""
    added = (line for file in task.source_code for line in file.added if line.code.strip(' "'))
    new = "\n".join(line.text for line in added if not _DECLARATION.match(line.code))
    tests = "\n".join(line.text for file in task.test_files for line in file.added)
    for span in re.findall(r"`([^`\n]+)`", task.statement)[:MAX_TEXTS_COMPARED]:
        code: str = span.removesuffix("()")
        is_code = MIN_FRAGMENT_LENGTH <= len(code) <= MAX_FRAGMENT_LENGTH and re.search(
            r"\w.*[ (\[=]|[(\[].*\w", code
        )
        if is_code and code in new and code not in task.old_text and code not in tests:
            return code
    return None


def find_named_file(task: ParsedTask) -> Iterator[TaskFinding]:
    """Note a statement that names a file which the gold patch changes."""
    statement = Shown(task.statement)
    for part in task.gold_parts:
        # A package's own name is in most reports, and says nothing of where to look.
        if part.change == "added" or re.fullmatch(r"(src/)?\w+/__init__\.py", part.path):
            continue
        if part.path and is_source(part.path) and (words := statement.naming(part.path)):
            detail = f"The problem statement names {part.path}, a file that the gold patch changes."
            yield _finding("names_file", "ok", detail, task.quote_statement(words))
            return


def names_near_fix(task: ParsedTask) -> list[str]:
    """List the statement's names that are at the place of the fix, and not in the hidden tests."""
    hunks = [hunk for part in task.gold_parts if is_source(part.path) for hunk in part.hunks]
    near = (x for hunk in hunks for x in (hunk.heading, *(text for _, text in hunk.lines)))
    names = _code_names("\n".join(near)) & _code_names(task.statement)
    names -= _code_names("\n".join(line.text for file in task.test_files for line in file.lines))
    return sorted(names)[:MAX_NAMES_SEARCHED]


def _code_names(text: str) -> set[str]:
    return {
        word
        for word in set(re.findall(r"\w+", text))
        if len(word) < 100 and _CODE_NAME.fullmatch(word)
    }


def find_internal_name(task: ParsedTask, files: Mapping[str, set[str]]) -> Iterator[TaskFinding]:
    """Note a name that no test or document uses. `files` has the old files with each name.

    No user would know such a name, and one grep finds it.
    """
    for name, paths in files.items():
        if not any(map(_SEEN_BY_USERS.search, paths)):
            detail = (
                f"The problem statement has `{name}`, a name from the place of the fix "
                "that no test or document uses."
            )
            yield _finding("names_internals", "ok", detail, task.quote_statement(name))
            return
