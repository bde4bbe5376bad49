"""What programs can depend on: the API's names and parameters, and the commands' options."""

import inspect

import typer

import swe_eval
from swe_eval.cli.main import app


def interface():
    lines = set()
    for name in swe_eval.__all__:
        lines.add(name)
        if inspect.isfunction(value := getattr(swe_eval, name)):
            for place, (key, given) in enumerate(inspect.signature(value).parameters.items(), 1):
                if given.kind is not given.VAR_KEYWORD:
                    where = "by name" if given.kind is given.KEYWORD_ONLY else f"at {place}"
                    lines.add(f"{name}({key}) {where}")
    return lines | set(_options(typer.main.get_command(app), "swe-eval"))


def _options(command, name):
    yield name
    for parameter in command.params:
        words = (*parameter.opts, *parameter.secondary_opts)
        yield from (f"{name} {word}" for word in words if word.startswith("-"))
    for word, inner in getattr(command, "commands", {}).items():
        yield from _options(inner, f"{name} {word}")
