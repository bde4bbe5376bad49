"""A patch as lines to be shown, each with its kind and its number."""

import re
from typing import Literal, NamedTuple

MAX_LINES = 3000
_HUNK = re.compile(r"@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@")
_NOISE = ("index ", "--- ", "+++ ")


class Line(NamedTuple):
    kind: Literal["file", "hunk", "added", "removed", "same", "note"]
    text: str
    number: int | None = None


def diff_lines(patch: str) -> list[Line]:
    """New files come last, since they are often an agent's scratch work."""
    files = re.split(r"(?m)^(?=diff --git )", patch.replace("\r\n", "\n").removesuffix("\n") + "\n")
    files.sort(key=lambda file: file.partition("\n")[2].startswith("new file"))
    lines, every = list[Line](), "".join(files).removesuffix("\n").split("\n")
    old = new = old_left = new_left = 0
    is_named = False
    for text in every[:MAX_LINES]:
        if (old_left > 0 or new_left > 0) and text[:1] in ("+", "-", " ", ""):
            in_old, in_new = not text.startswith("+"), not text.startswith("-")
            kind: Literal["added", "removed", "same"] = (
                "same" if in_old and in_new else "added" if in_new else "removed"
            )
            lines.append(Line(kind, text, new if in_new else old))
            old, old_left = old + in_old, old_left - in_old
            new, new_left = new + in_new, new_left - in_new
        elif hunk := _HUNK.match(text):
            old, old_left, new, new_left = (int(number[:18]) for number in hunk.groups("1"))
            lines.append(Line("hunk", text))
            is_named = False
        elif text.startswith("diff --git ") or (text.startswith("+++ ") and not is_named):
            lines.append(Line("file", text.rpartition(" b/")[2].removeprefix("+++ ")))
            is_named, old_left, new_left = True, 0, 0
        elif not text.startswith(_NOISE):
            lines.append(Line("note", text))
    if len(every) > MAX_LINES:
        lines.append(
            Line("note", f"[{len(every) - MAX_LINES:,} more lines are in the run's folder]")
        )
    return lines
