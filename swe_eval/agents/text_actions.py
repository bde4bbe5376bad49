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
    """Find the calls in a reply: one for each closed block that is named for a tool."""
    known = {tool["name"]: tool for tool in tools}
    calls = []
    lacking = []
    for name, body in _find_blocks(_THINKING.sub("", text, count=1)):
        if name in _SHELLS and name not in known:
            name = "bash"
        if name in ("bash", "") and body.strip() == "submit":
            name = "submit"
        if name in known:
            arguments = _read_arguments(body, known[name])
            calls.append(ToolCall(id=f"call_{step}", name=name, arguments=arguments))
        elif name == "bash":  # it is told that there is none, as a native call would be
            lacking.append(ToolCall(id=f"call_{step}", name=name, arguments="{}"))
    return calls or lacking[:1]


def as_block(call: ToolCall) -> str:
    """Write a call as the fenced block that would make it."""
    body = call.arguments.removeprefix("{}") if call.command is None else call.command
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", body))])
    return f"{fence}{call.name}\n{body}\n{fence}" if body else f"{fence}{call.name}\n{fence}"


def describe_usage(tool: Mapping[str, Any]) -> str:
    """Write a block that shows a model how to call `tool`."""
    properties = tool["parameters"]["properties"]
    text_parameter = _find_text_parameter(tool)
    if not properties:
        body = ""
    elif len(properties) == 1 and text_parameter:
        body = f"<{text_parameter}>\n"
    else:
        fields = ", ".join(f'"{name}": <{_describe_parameter(tool, name)}>' for name in properties)
        body = f"{{{fields}}}\n"
    return f"```{tool['name']}\n{body}```"


def _describe_parameter(tool: Mapping[str, Any], name: str) -> str:
    field = tool["parameters"]["properties"][name]
    text = f"{field.get('type', name)}: {name}"
    if name not in tool["parameters"].get("required", ()):
        text += ", optional"
    if "description" in field:
        text += f". {field['description']}"
    if "enum" in field:
        text += f". One of {field['enum']}"
    return text


def _find_text_parameter(tool: Mapping[str, Any]) -> str | None:
    """Name the parameter that a block's plain text stands for, if the tool has one."""
    parameters = tool["parameters"]
    required = parameters.get("required") or list(parameters["properties"])
    if len(required) == 1 and parameters["properties"][required[0]].get("type") == "string":
        return str(required[0])
    return None


def _read_arguments(body: str, tool: Mapping[str, Any]) -> str:
    """Convert a block's body to the JSON arguments of a call."""
    properties = tool["parameters"]["properties"]
    if not properties or not body.strip():
        return "{}"
    given = ToolCall(id="", name="", arguments=body).parsed_arguments()
    names_a_parameter = given and given.keys() & properties.keys()
    name = _find_text_parameter(tool)
    if name and not names_a_parameter:
        return json.dumps({name: body}, ensure_ascii=False)
    return body


def _find_blocks(text: str) -> Iterator[tuple[str, str]]:
    """Yield the name and the body of each closed fenced block."""
    lines = text.replace("\r\n", "\n").split("\n")
    last_place = {line.strip(): number for number, line in enumerate(lines)}
    opening = None  # of the block that the line is in
    terminator = None  # of the here-document that the line is in
    body: list[str] = []
    for number, line in enumerate(lines):
        if not opening:
            # Models often open the fence at the end of a sentence.
            begins = 0 if line.lstrip().startswith("`") else max(line.find("```"), 0)
            opening = _OPENING.fullmatch(line.rstrip(), begins)
            body = []
            continue
        indent, fence, name = opening.groups()
        if not terminator and line.strip().startswith(fence) and not line.strip().strip("`"):
            yield name, "\n".join(body)
            opening = None
            continue
        body.append(line.removeprefix(indent))
        # A fence in a here-document is the file's, as when a README is written.
        if terminator:
            if line.strip() == terminator:
                terminator = None
            continue
        found = _HERE_DOCUMENT.search(line)
        if found and last_place.get(found[1], 0) > number:
            terminator = found[1]
