"""Write the tables of docs/commands.md from the commands themselves."""

import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import typer

from swe_eval.cli.flags import groups_of, parameters_of
from swe_eval.cli.main import app

PAGE = Path(__file__).parents[1] / "docs/commands.md"
MARK = "<!-- 'make docs' writes the rest of this page. -->\n"


def page() -> str:
    """Give the page: its opening as it is, and then a table for each command and shared group."""
    parts = [PAGE.read_text("utf-8").partition(MARK)[0] + MARK.strip()]
    shared: dict[str, list[str]] = {}
    for name, command in _commands(typer.main.get_command(app), "swe-eval"):
        rows = {parameter.name: _row(parameter, command) for parameter in command.params}
        titled = [g for g in groups_of(inspect.unwrap(command.callback)).values() if g.title]
        in_groups = set()
        for group in titled:
            names = [parameter.name for parameter in parameters_of(group)]
            shared.setdefault(group.title, [rows[name] for name in names])
            in_groups.update(names)
        text = inspect.cleandoc(command.help).partition("\n\nExample: ")[0]
        own = [row for name, row in rows.items() if name not in in_groups]
        parts += [f"## `{name}`", _with_code(text), *_table(own)]
        if titled:
            parts.append(f"Also: {', '.join(_link(group.title) for group in titled)}.")
    parts.append("## Shared options")
    for title, rows in shared.items():
        parts += [f"### {title}", *_table(rows)]
    return "\n\n".join(parts) + "\n"


def _link(title: str) -> str:
    return f"[{title}](#{re.sub('[^a-z ]', '', title.lower()).replace(' ', '-')})"


def _commands(command: Any, name: str) -> Iterator[tuple[str, Any]]:
    if not hasattr(command, "commands"):
        yield name, command
    for word, inner in getattr(command, "commands", {}).items():
        yield from _commands(inner, f"{name} {word}")


def _row(parameter: Any, command: Any) -> str:
    usage = parameter.metavar
    if parameter.param_type_name == "option":
        usage = parameter.get_help_record(typer.Context(command))[0]
    usage = re.sub("[<>]", "", usage).replace("|", r"\|")
    is_stated = parameter.default is not None and parameter.default is not False
    notes = [f"By default `{parameter.default}`."] if is_stated else []
    if parameter.required:
        notes.append("Required.")
    if parameter.envvar:
        notes.append(f"Or set `{parameter.envvar}`.")
    return f"| `{usage}` | {' '.join([_with_code(parameter.help), *notes])} |"


def _with_code(text: str) -> str:
    return re.sub(r"(?<![\w-])--?[a-z][a-z-]*", r"`\g<0>`", text)


def _table(rows: Any) -> list[str]:
    lines = list(rows)
    return ["\n".join(["| Takes | Meaning |", "|---|---|", *lines])] if lines else []


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
