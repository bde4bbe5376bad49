"""The commands about scaffolds."""

import re
import shlex
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from swe_eval.cli.flags import Overrides, parse_overrides
from swe_eval.errors import InputError
from swe_eval.options import SCAFFOLD_HELP

app = typer.Typer(
    help="List, show and start scaffolds.", no_args_is_help=True, rich_markup_mode=None
)


@app.command("list")
def list_scaffolds() -> None:
    """List scaffolds: shipped, installed and in this folder."""
    from swe_eval.agents.plugins import AGENT_GROUP, TOOL_GROUP, without_folder
    from swe_eval.agents.scaffold import local_scaffolds, resolve, shipped_scaffolds
    from swe_eval.report.document import Cell, make_table
    from swe_eval.report.terminal import open_console, print_blocks, say
    from swe_eval.util.registry import installed

    rows: list[list[object]] = []
    for name in (*shipped_scaffolds(), *map(str, local_scaffolds()), *installed(AGENT_GROUP)):
        try:
            scaffold = resolve(name, {}).scaffold
        except InputError as error:
            rows.append([name, "", Cell(str(error), "bad")])
            continue
        tools = ", ".join(tool.rpartition(":")[2] for tool in scaffold.tools)
        acts = f"the agent {without_folder(scaffold.agent)}" if scaffold.agent else tools
        if scaffold.program:
            acts = "its program's own"
        rows.append([Cell(name, "strong"), acts, scaffold.description])
    console = open_console()
    print_blocks(console, [make_table(["scaffold", "tools", "description"], rows)])
    if tools_of_packages := installed(TOOL_GROUP):
        say(console, f"\nInstalled tools: {', '.join(tools_of_packages)}")


@app.command()
def show(
    scaffold: Annotated[str, Argument(metavar="SCAFFOLD", help=SCAFFOLD_HELP)] = "default",
    config: Overrides = None,
) -> None:
    """Check a scaffold, and print it resolved, with its tools."""
    from swe_eval.agents.assembly import load_scaffold
    from swe_eval.report.terminal import open_console, say
    from swe_eval.util.yaml_text import as_yaml

    loaded = load_scaffold(scaffold, parse_overrides(config), shows_tests=True)
    console = open_console()
    say(console, as_yaml(loaded.scaffold.in_effect()).rstrip("\n"))
    if schemas := loaded.agent.tools:
        lines = ["The model is told:", *as_yaml(schemas).splitlines()]
        say(console, "\n" + "\n".join(f"# {line}".rstrip() for line in lines), "dim")


@app.command()
def new(
    name: Annotated[str, Argument(metavar="NAME", help="Writes NAME.yaml and NAME.py.")],
    agent: Annotated[bool, Option("--agent", help="A whole agent, not a tool.")] = False,
) -> None:
    """Write a scaffold to start from, with a tool or an agent."""
    from swe_eval.agents.scaffold import shipped_scaffolds
    from swe_eval.util.files import expand_path, read_text, shipped_path

    stem = expand_path(name.removesuffix(".yaml"))
    if not re.fullmatch(r"\w[\w-]*", stem.name) or stem.name in shipped_scaffolds():
        raise InputError(
            f"'{name}' cannot be a scaffold's name. Use letters, digits, '_' and '-', and none "
            f"of: {', '.join(shipped_scaffolds())}."
        )
    starter = shipped_path("scaffolds") / "starters" / ("agent" if agent else "tool")
    paths = [stem.with_suffix(ending) for ending in (".yaml", ".py")]
    for path in filter(Path.exists, paths):
        raise InputError(f"{path}: already exists, and is left as it is. Choose another name.")
    stem.parent.mkdir(parents=True, exist_ok=True)
    for path in paths:
        text = read_text(starter.with_suffix(path.suffix))
        path.write_text(text.replace(f"{starter.name}.py", paths[1].name), encoding="utf-8")
    typer.echo(f"Wrote {paths[0]} and {paths[1]}. Try it on one task:")
    typer.echo(f"  swe-eval run TASKS -i ID -m MODEL -s {shlex.quote(str(paths[0]))}")
