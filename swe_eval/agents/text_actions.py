"""Tool calls as fenced blocks of a reply, for models that have no calls of their own."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from swe_eval.trajectory.events import ToolCall

_OPENING = re.compile(r"( *)(`{3,}) *+([\w.+-]*) *")
_HERE_DOCUMENT = re.compile(r"(?<!<)<<-? *['\"\\]?([A-Za-z_]\w*)")
# Some templates put the opening tag in the prompt.
_THINKING = re.compile(r"\A(\s*<think>.*?</think>|.*?^</think>)", re.DOTALL | re.MULTILINE)
_SHELLS = ("sh", "shell")


def calls_in(text: str, tools: Sequence[dict[str, Any]], step: int) -> list[ToolCall]:
    """One for each closed block that is named for a tool."""
    known, calls = {tool["name"]: tool for tool in tools}, list[ToolCall]()
    lacking = []
    for name, body in _blocks(_THINKING.sub("", text, count=1)):
        name = "bash" if name in _SHELLS and name not in known else name
        if name in ("bash", "") and body.strip() == "submit":
            name = "submit"
        if name in known:
            arguments = _arguments(body, known[name])
            calls.append(ToolCall(id=f"call_{step}", name=name, arguments=arguments))
        elif name == "bash":  # it is told that there is none, as a native call would be
            lacking.append(ToolCall(id=f"call_{step}", name=name, arguments="{}"))
    return calls or lacking[:1]


def as_block(call: ToolCall) -> str:
    body = call.arguments.removeprefix("{}") if call.command is None else call.command
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", body))])
    return f"{fence}{call.name}\n{body}\n{fence}" if body else f"{fence}{call.name}\n{fence}"


def usage(tool: Mapping[str, Any]) -> str:
    """A block that shows a model how to call `tool`."""
    properties = tool["parameters"]["properties"]
    described = {
        name: f"<{field.get('type', name)}: {name}"
        + (", optional" if name not in tool["parameters"].get("required", ()) else "")
        + (f". {field['description']}" if "description" in field else "")
        + (f". One of {field['enum']}" if "enum" in field else "")
        + ">"
        for name, field in properties.items()
    }
    body = "{" + ", ".join(f'"{name}": {text}' for name, text in described.items()) + "}\n"
    if len(properties) == 1 and (name := _sole_text(tool)):
        body = f"<{name}>\n"
    return f"```{tool['name']}\n{body if properties else ''}```"


def _sole_text(tool: Mapping[str, Any]) -> str | None:
    """The parameter that a block's plain text stands for."""
    parameters = tool["parameters"]
    required = parameters.get("required") or list(parameters["properties"])
    if len(required) == 1 and parameters["properties"][required[0]].get("type") == "string":
        return str(required[0])
    return None


def _arguments(body: str, tool: Mapping[str, Any]) -> str:
    if not (properties := tool["parameters"]["properties"]) or not body.strip():
        return "{}"
    given = ToolCall(id="", name="", arguments=body).parsed_arguments()
    if (name := _sole_text(tool)) and not (given and given.keys() & properties.keys()):
        return json.dumps({name: body}, ensure_ascii=False)
    return body


def _blocks(text: str) -> Iterator[tuple[str, str]]:
    lines = text.replace("\r\n", "\n").split("\n")
    last_place = {line.strip(): number for number, line in enumerate(lines)}
    opening, body, terminator = None, list[str](), None
    for number, line in enumerate(lines):
        if not opening:
            # Models often open the fence at the end of a sentence.
            begins = 0 if line.lstrip().startswith("`") else max(line.find("```"), 0)
            opening, body = _OPENING.fullmatch(line.rstrip(), begins), []
            continue
        indent, fence, name = opening.groups()
        if not terminator and line.strip().startswith(fence) and not line.strip().strip("`"):
            yield name, "\n".join(body)
            opening = None
            continue
        body.append(line.removeprefix(indent))
        # A fence in a here-document is the file's, as when a README is written.
        if terminator:
            terminator = None if line.strip() == terminator else terminator
        elif (found := _HERE_DOCUMENT.search(line)) and last_place.get(found[1], 0) > number:
            terminator = found[1]
