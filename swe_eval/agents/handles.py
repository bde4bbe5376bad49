"""All that a plug-in is handed: its way to the sandbox, and an agent's way to the model."""

import base64
import hashlib
import json
import shlex
from collections.abc import Callable, Sequence
from posixpath import dirname
from typing import Any

from swe_eval.errors import ToolError
from swe_eval.models.messages import assistant_message
from swe_eval.sandbox.base import CommandResult, Shell
from swe_eval.trajectory.events import CommandLimits, Message, Operation, Reply
from swe_eval.util.files import MAX_TEXT_BYTES, MIB
from swe_eval.util.formatting import capped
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
        return self._operate(Operation(kind="run", command=_shell_text(command)))

    def read(self, path: str) -> str:
        """A file's text. Line endings, and bytes that are not UTF-8, survive a `write`."""
        file = _quoted(path := _shell_text(path))
        result = self._do("read", path, _reading(file))
        self._last_read = (path, base64.b64decode(_payload(result)))
        return self._last_read[1].decode(errors="surrogateescape")

    def write(self, path: str, text: str) -> None:
        """Create or overwrite a file, and make its folders."""
        file, new = _quoted(path := _shell_text(path)), text.encode(errors="surrogateescape")
        if len(new) > MAX_TEXT_BYTES:
            raise ToolError(f"{path}: would be larger than {MAX_TEXT_BYTES // MIB} MiB.")
        last, self._last_read = self._last_read, None
        if last and last[0] == path:
            command = _splicing(file, last[1], new)
        else:
            command = f"mkdir -p {_quoted(dirname(path) or '.')} && {_printing(new)} >{file}"
        self._do("write", path, command)

    def _do(self, kind: Any, path: str, command: str) -> CommandResult:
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
        """The next message. All are in OpenAI's chat format. Raises ContextOverflow."""
        # Only json takes lone surrogates, as in a file that was not UTF-8.
        text = json.dumps([messages, tools], ensure_ascii=False)
        sent, offered = json.loads(_storable(text))
        if not (sent and all(isinstance(message, dict) and "role" in message for message in sent)):
            raise TypeError("messages must be a list of dictionaries with a role and content")
        reply = self._ask(sent, [tool.get("function", tool) for tool in offered])
        answer = AssistantMessage({"content": None} | assistant_message(reply))
        answer.finish_reason = reply.finish_reason
        return answer


def perform(
    operation: Operation, shell: Shell, limits: CommandLimits
) -> tuple[CommandResult, Operation]:
    """What the plug-in gets, and what the trajectory keeps."""
    result = shell.run(
        operation.command, seconds=limits.command_seconds, max_output=_MAX_OUTPUT[operation.kind]
    )
    if operation.kind == "read" and result.exit_code == 0:
        output = f"SHA-256 {hashlib.sha256(_payload(result).encode()).hexdigest()[:16]}"
    else:
        output = with_ending(capped(result.output, limits.output_characters), result, limits)
    return result, operation.model_copy(update={"output": output, "exit_code": result.exit_code})


def with_ending(output: str, result: CommandResult, limits: CommandLimits) -> str:
    if result.exit_code is None:
        ending = f"[killed after {limits.command_seconds:g} seconds]"
    elif result.out_of_memory:
        ending = "[killed: out of memory]"
    else:
        ending = f"[exit code {result.exit_code}]"
    return output + ("\n" if output and not output.endswith("\n") else "") + ending


def _storable(text: str) -> str:
    return redact_api_keys(text).encode(errors="replace").decode()


def _shell_text(text: str) -> str:
    if "\0" in (text := _storable(str(text))):
        raise ToolError("A path cannot hold a NUL character.")
    return text


def _quoted(path: str) -> str:
    return shlex.quote(path if path.startswith("/") else f"./{path}")


def _reading(file: str) -> str:
    return (
        f"f={file}; [[ -d $f ]] && echo 'it is a folder' && exit 1\n"
        "[[ ! -f $f ]] && echo 'there is no such file' && exit 1\n"
        f"""(($(wc -c <"$f") > {MAX_TEXT_BYTES})) && echo 'it is too large' && exit 1\n"""
        """echo '<'; base64 <"$f" && echo '>'"""
    )


def _payload(result: CommandResult) -> str:
    """Without what the shell itself has said, as of a locale that it lacks."""
    return result.output.rpartition("<")[2].partition(">")[0]


def shared_start(old: Sequence[object], new: Sequence[object]) -> int:
    pairs = enumerate(zip(old, new, strict=False))
    return next((place for place, (a, b) in pairs if a != b), min(len(old), len(new)))


def _printing(content: bytes) -> str:
    return f"echo {base64.b64encode(content).decode()} | base64 -d"


def _splicing(file: str, old: bytes, new: bytes) -> str:
    """Carries only what changed, so that a trajectory does not grow by a file for each edit."""
    head = shared_start(old, new)
    tail = shared_start(old[head:][::-1], new[head:][::-1])
    before = f"head -c {head} {file}; " if head else ""  # BSD's head refuses 0
    middle, after = _printing(new[head : len(new) - tail]), f"tail -c {tail} {file}"
    return (
        f"(($(wc -c <{file}) == {len(old)})) || {{ echo 'it has changed'; exit 1; }}\n"
        f'new=$({{ {before}{middle}; {after}; }} | base64) && echo "$new" | base64 -d >{file}'
    )
