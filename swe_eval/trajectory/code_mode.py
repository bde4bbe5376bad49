"""What a script in Codex's code mode did, from its source and from what the model saw of it.

Codex also prints the commands that it ran. The agent's shell can write to that output, so it is
not used.
"""

import re
import shlex
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from swe_eval.trajectory.effects import NOTHING, Effect, effect_of
from swe_eval.trajectory.events import ToolCall, ToolResult
from swe_eval.trajectory.script_calls import ScriptCall, find_calls

CODE_TOOL = "exec"
_RUNNING = re.compile(r"Script running with cell ID (\S+)")
_BROKE_OFF = re.compile(r"Script (failed|terminated|running)|aborted by user")
_NEVER_BEGAN = re.compile(r"Script error:\nSyntaxError: [^\n]*\s*\Z")  # with no place in a stack
_PATCH_FAILED = r"(apply_patch verification failed|patch rejected)"
# How a script prints the whole result of a command.
_EXIT_CODE = re.compile(r'^\{"chunk_id":[^\n]{0,100}?"exit_code":(-?\d{1,9})', re.MULTILINE)
_SESSION = re.compile(r'"session_id": ?(\d{1,9})')


class _Part(NamedTuple):
    effect: Effect | None
    exit_code: int | None = None


class CodeMode:
    """Interprets the scripts of one trajectory."""

    def __init__(
        self, pairs: Sequence[tuple[ToolCall, ToolResult]], shells: dict[str, Effect]
    ) -> None:
        self._shells = shells
        # The last news of each script that outlasted its call, by conversation and cell.
        self._endings = {
            (
                result.conversation,
                str((call.parsed_arguments() or {}).get("cell_id")),
            ): result.output
            for call, result in pairs
            if call.name == "wait"
        }

    def interpret(self, source: str, result: ToolResult) -> list[tuple[ToolResult, Effect | None]]:
        """Give what a script did, in order. A last effect of None stands for all that is unknown.

        Only one part has the output, since the model saw none of it until the script had ended.
        """
        ending = result.output
        if running := _RUNNING.match(ending):
            ending = self._endings.get((result.conversation, running[1]), ending)
        parts = _with_commands_joined(self._parts_of(source, ending)) or [_Part(NOTHING)]
        runs = [n for n, part in enumerate(parts) if part.effect and part.effect.kind == "run"]
        shown_with = runs[-1] if runs else len(parts) - 1
        output = result.output
        if '"output":' in output:  # where paths would be glued to the n of each line break
            output = output.replace("\\n", "\n")
        return [
            (
                result.model_copy(
                    update={
                        "status": "timed_out" if result.status == "timed_out" else "ran",
                        "output": output if number == shown_with else "",
                        "exit_code": part.exit_code,
                    }
                ),
                part.effect,
            )
            for number, part in enumerate(parts)
        ]

    def _parts_of(self, source: str, ending: str) -> list[_Part]:
        has_broken_off = bool(_BROKE_OFF.match(ending))
        if has_broken_off and _NEVER_BEGAN.search(ending):
            return [_Part(NOTHING, 1)]
        calls, is_complete = find_calls(source)
        if not (calls or ending.startswith("Script ")):  # perhaps another agent's tool of that name
            return [_Part(None)]
        parts: list[_Part] = []
        for call in calls:
            effect = self._effect_of(call)
            is_harmless = effect is not None and effect.kind in ("wait", "nothing")
            if not (effect and (call.is_certain or is_harmless)):
                is_complete = False
            elif call.is_certain or _Part(effect) not in parts[-1:]:
                parts.append(_Part(effect))
        patches = [n for n, (effect, _) in enumerate(parts) if effect and effect.kind == "patch"]
        if patches and re.search(_PATCH_FAILED, ending):
            if len(patches) > 1 or not is_complete:  # so it is not known which one failed
                return [*parts[: patches[0]], _Part(None)]
            parts[patches[0]] = parts[patches[0]]._replace(exit_code=1)
            if re.search(f"Script error:\n{_PATCH_FAILED}", ending):
                return parts[: patches[0] + 1]
            if patches[0] < len(parts) - 1:  # the error was caught, perhaps after skipping some
                return [*parts[: patches[0] + 1], _Part(None)]
        elif has_broken_off and calls and not (len(calls) == 1 and _RUNNING.match(ending)):
            return [_Part(None, 1)]  # it is not known how far it got
        if len(calls) == 1 and (effect := parts[0].effect if parts else None):
            parts = [self._with_printed_result(effect, ending) if not patches else parts[0]]
        return parts if is_complete else [*parts, _Part(None)]

    def _effect_of(self, call: ScriptCall) -> Effect | None:
        arguments = {"input": call.argument} if isinstance(call.argument, str) else call.argument
        if not isinstance(arguments, dict):
            return None
        return effect_of(call.name, arguments, self._shells)

    def _with_printed_result(self, effect: Effect, output: str) -> _Part:
        """Read the exit code of a script's only command, and note a shell that it left open."""
        if effect.kind != "run":
            return _Part(effect)
        if effect.opens_a_shell:
            self._shells |= dict.fromkeys(_SESSION.findall(output), effect)
        code = _EXIT_CODE.search(output)
        return _Part(effect, int(code[1]) if code else None)


def _with_commands_joined(parts: list[_Part]) -> list[_Part]:
    """Make one effect of commands that follow each other, so that it can have their output."""
    joined = []
    for is_run, group in groupby(parts, lambda p: p.effect is not None and p.effect.kind == "run"):
        same = list(group)
        if is_run and len(same) > 1:
            scripts = (_in_subshell(part.effect) for part in same if part.effect)
            same = [_Part(Effect("run", "\n".join(scripts)))]
        joined += same
    return joined


def _in_subshell(effect: Effect) -> str:
    enter = f"cd {shlex.quote(effect.folder)} || exit\n" if effect.folder else ""
    return f"(\n{enter}{effect.text}\n)"
