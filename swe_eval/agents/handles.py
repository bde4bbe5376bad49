"""All that a plug-in is handed: its way to the sandbox, and an agent's way to the model."""

import base64
import hashlib
import json
import shlex
from collections.abc import Callable, Sequence
from posixpath import dirname
from typing import Any, Literal

from swe_eval.errors import ToolError
from swe_eval.models.messages import assistant_message
from swe_eval.sandbox.base import CommandResult, Shell
from swe_eval.trajectory.events import CommandLimits, Message, Operation, Reply
from swe_eval.util.files import MAX_TEXT_BYTES, MIB
from swe_eval.util.formatting import truncate_middle
from swe_eval.util.redaction import redact_api_keys

_MAX_OUTPUT = {"run": 1_000_000, "read": 2 * MAX_TEXT_BYTES, "write": 1000}


class Sandbox:
    """The repository, as a tool or an agent sees it. Paths are relative to its root."""

    def __init__(self, operate: Callable[[Operation], CommandResult]) -> None:
        self._operate = operate
        self._last_read: tuple[str, bytes] | None = None

    def run(self, command: str) -> CommandResult:
        """Run bash source in a new shell. Gives `output`, and `exit_code` (None: out of time)."""
        self._last_read = None
        if not isinstance(command, str):
            raise TypeError("a command is one string of bash; shlex.join makes one of a list")
        if "\0" in command:  # most likely the model's, which a class cannot be expected to foresee
            return CommandResult("A command cannot hold a NUL character.", 2)
        return self._operate(Operation(kind="run", command=_clean_for_shell(command)))

    def read(self, path: str) -> str:
        """Read a file's text. Line endings, and bytes that are not UTF-8, survive a `write`."""
        path = _clean_for_shell(path)
        result = self._access("read", path, _read_command(_quote(path)))
        content = base64.b64decode(_extract_base64(result))
        self._last_read = (path, content)
        return content.decode(errors="surrogateescape")

    def write(self, path: str, text: str) -> None:
        """Create or overwrite a file, and make its folders."""
        path = _clean_for_shell(path)
        file = _quote(path)
        new = text.encode(errors="surrogateescape")
        if len(new) > MAX_TEXT_BYTES:
            raise ToolError(f"{path}: would be larger than {MAX_TEXT_BYTES // MIB} MiB.")
        read_path, old = self._last_read or (None, b"")
        self._last_read = None
        if read_path == path:
            command = _splice_command(file, old, new)
        else:
            command = f"mkdir -p {_quote(dirname(path) or '.')} && {_print_command(new)} >{file}"
        self._access("write", path, command)

    def _access(self, kind: Literal["read", "write"], path: str, command: str) -> CommandResult:
        """Run the command that reads or writes a file, and raise ToolError if it fails."""
        result = self._operate(Operation(kind=kind, path=path, command=command))
        if result.exit_code != 0:
            why = result.output.strip().rpartition(": ")[2] or "it took too long"
            raise ToolError(f"Cannot {kind} {path}: {why}.")
        return result


class AssistantMessage(dict[str, Any]):
    """The model's message, which can be sent back as it is."""

    finish_reason: str | None = None  # "length" if it was cut off


class Model:
    """The run's model. Each query is one step."""

    def __init__(self, ask: Callable[[list[Message], list[dict[str, Any]]], Reply]) -> None:
        self._ask = ask

    def query(
        self, messages: Sequence[Message], tools: Sequence[dict[str, Any]] = ()
    ) -> AssistantMessage:
        """Ask for the next message. All are in OpenAI's chat format. Raises ContextOverflow."""
        # Only json takes lone surrogates, as in a file that was not UTF-8.
        text = json.dumps([messages, tools], ensure_ascii=False)
        sent, offered = json.loads(_make_storable(text))
        if not (sent and all(isinstance(message, dict) and "role" in message for message in sent)):
            raise TypeError("messages must be a list of dictionaries with a role and content")
        reply = self._ask(sent, [tool.get("function", tool) for tool in offered])
        answer = AssistantMessage({"content": None} | assistant_message(reply))
        answer.finish_reason = reply.finish_reason
        return answer


def perform(
    operation: Operation, shell: Shell, limits: CommandLimits
) -> tuple[CommandResult, Operation]:
    """Run a plug-in's operation. Give what the plug-in gets, and what the trajectory keeps."""
    result = shell.run(
        operation.command, seconds=limits.command_seconds, max_output=_MAX_OUTPUT[operation.kind]
    )
    if operation.kind == "read" and result.exit_code == 0:
        output = f"SHA-256 {hashlib.sha256(_extract_base64(result).encode()).hexdigest()[:16]}"
    else:
        output = with_ending(
            truncate_middle(result.output, limits.output_characters), result, limits
        )
    return result, operation.model_copy(update={"output": output, "exit_code": result.exit_code})


def with_ending(output: str, result: CommandResult, limits: CommandLimits) -> str:
    """Add to a command's output the line that says how it ended."""
    if result.exit_code is None:
        ending = f"[killed after {limits.command_seconds:g} seconds]"
    elif result.out_of_memory:
        ending = "[killed: out of memory]"
    else:
        ending = f"[exit code {result.exit_code}]"
    if output and not output.endswith("\n"):
        output += "\n"
    return output + ending


def _make_storable(text: str) -> str:
    """Take the keys and the lone surrogates out of a text."""
    return redact_api_keys(text).encode(errors="replace").decode()


def _clean_for_shell(text: str) -> str:
    text = _make_storable(str(text))
    if "\0" in text:
        raise ToolError("A path cannot hold a NUL character.")
    return text


def _quote(path: str) -> str:
    return shlex.quote(path if path.startswith("/") else f"./{path}")


def _read_command(file: str) -> str:
    """Write the command that prints a file as base64, between < and >."""
    return (
        f"f={file}; [[ -d $f ]] && echo 'it is a folder' && exit 1\n"
        "[[ ! -f $f ]] && echo 'there is no such file' && exit 1\n"
        f"""(($(wc -c <"$f") > {MAX_TEXT_BYTES})) && echo 'it is too large' && exit 1\n"""
        """echo '<'; base64 <"$f" && echo '>'"""
    )


def _extract_base64(result: CommandResult) -> str:
    """Take a file's base64 from the output of the command that read it.

    The shell may have said something too, as of a locale that it lacks.
    """
    return result.output.rpartition("<")[2].partition(">")[0]


def common_prefix_length(old: Sequence[object], new: Sequence[object]) -> int:
    """Count the items with which both sequences begin."""
    pairs = enumerate(zip(old, new, strict=False))
    return next((place for place, (a, b) in pairs if a != b), min(len(old), len(new)))


def _print_command(content: bytes) -> str:
    return f"echo {base64.b64encode(content).decode()} | base64 -d"


def _splice_command(file: str, old: bytes, new: bytes) -> str:
    """Write the command that changes a file from `old` to `new`.

    It carries only what changed, so that a trajectory does not grow by a file for each edit.
    """
    head = common_prefix_length(old, new)
    tail = common_prefix_length(old[head:][::-1], new[head:][::-1])
    before = f"head -c {head} {file}; " if head else ""  # BSD's head refuses 0
    middle = _print_command(new[head : len(new) - tail])
    after = f"tail -c {tail} {file}"
    return (
        f"(($(wc -c <{file}) == {len(old)})) || {{ echo 'it has changed'; exit 1; }}\n"
        f'new=$({{ {before}{middle}; {after}; }} | base64) && echo "$new" | base64 -d >{file}'
    )
