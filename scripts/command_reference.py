"""Write the tables of docs/commands.md from the commands themselves."""

import inspect
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import typer

from swe_eval.cli.main import app

PAGE = Path(__file__).parents[1] / "docs/commands.md"
MARK = "<!-- 'make docs' writes the rest of this page. -->\n"


def page() -> str:
    parts, shared = [PAGE.read_text("utf-8").partition(MARK)[0] + MARK.strip()], {}
    for name, command in _commands(typer.main.get_command(app), "swe-eval"):
        own, links = {parameter.name: _row(parameter, command) for parameter in command.params}, []
        for group in getattr(command.callback, "groups", ()):
            same = _taken_as_they_are(group, command)
            shared.setdefault(group, {}).update({key: own.pop(key) for key in same})
            links.append(f"[{group.__doc__}](#{group.__doc__.lower().replace(' ', '-')})")
        text = inspect.cleandoc(command.help).partition("\n\nExample: ")[0]
        parts += [f"## `{name}`", _with_code(text), *_table(own.values())]
        parts += [f"Also: {', '.join(links)}."] * bool(links)
    parts.append("## Shared options")
    for group, rows in shared.items():
        parts += [f"### {group.__doc__}", *_table(rows[key] for key in _parameters(group))]
    return "\n\n".join(parts) + "\n"


def _commands(command: Any, name: str) -> Iterator[tuple[str, Any]]:
    if not hasattr(command, "commands"):
        yield name, command
    for word, inner in getattr(command, "commands", {}).items():
        yield from _commands(inner, f"{name} {word}")


def _parameters(function: Callable[..., None]) -> dict[str, inspect.Parameter]:
    return dict(inspect.signature(function).parameters)


def _taken_as_they_are(group: Callable[..., None], command: Any) -> list[str]:
    taken = _parameters(inspect.unwrap(command.callback))
    return [name for name, parameter in _parameters(group).items() if taken[name] == parameter]


def _row(parameter: Any, command: Any) -> str:
    usage = parameter.metavar
    if parameter.param_type_name == "option":
        usage = parameter.get_help_record(typer.Context(command))[0]
    usage = re.sub("[<>]", "", usage).replace("|", r"\|")
    is_stated = parameter.default is not None and parameter.default is not False
    notes = [f"By default `{parameter.default}`."] * is_stated + ["Required."] * parameter.required
    notes += [f"Or set `{parameter.envvar}`."] * bool(parameter.envvar)
    return f"| `{usage}` | {' '.join([_with_code(parameter.help), *notes])} |"


def _with_code(text: str) -> str:
    return re.sub(r"(?<![\w-])--?[a-z][a-z-]*", r"`\g<0>`", text)


def _table(rows: Any) -> list[str]:
    lines = list(rows)
    return ["\n".join(["| Takes | Meaning |", "|---|---|", *lines])] * bool(lines)


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
