"""What each call of a trajectory did, whichever agent's tool it was made to.

Calls are stored as their agent made them and are interpreted here, each time they are read. So a
stored run gains from a tool that is learnt later.
"""

import posixpath
import re
import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from swe_eval.trajectory.code_mode import CODE_TOOL, CodeMode
from swe_eval.trajectory.conversations import SubAgents
from swe_eval.trajectory.effects import (
    FREE_FORM_TOOLS,
    NOTHING,
    STARTS_A_SUB_AGENT,
    WEB_SEARCH,
    Arguments,
    Effect,
    effect_of,
)
from swe_eval.trajectory.events import EDITOR, MAIN, Event, Notice, ToolCall, ToolResult
from swe_eval.trajectory.formats import harbor_claude
from swe_eval.trajectory.log import calls_with_results, has_foreign_tools, origin_of, start_of
from swe_eval.trajectory.outputs import EXIT_CODE, REJECTED, with_exit_code

__all__ = ["Effect", "InterpretedCall", "interpret_calls"]


class InterpretedCall(NamedTuple):
    """An executed call, its result, and what it did."""

    call: ToolCall
    result: ToolResult  # with the exit code, where only the output told it
    effect: Effect | None  # None: the call is not understood


_Pair = tuple[ToolCall, ToolResult]

_HEADER_LENGTH = 300  # of an output, before what the command printed
_LISTING_HEADER_LENGTH = 1000
_IN_BACKGROUND = re.compile(r"Command\b.{0,100}\bbackground")
_STILL_RUNNING = re.compile(r"^Process running with session ID (\d+)$", re.MULTILINE)
_FORKED_SKILL = "(forked execution)"  # Claude Code ran it in a sub-agent
_FOLDER_WAS_RESET = "Shell cwd was reset to "
_MAX_FOLLOWED_LENGTH = 10_000  # of a command, in which `cd` is looked for


def interpret_calls(events: Sequence[Event]) -> list[InterpretedCall]:
    """Say what each executed call did. One that its agent's loop rejected is left out.

    A script in Codex's code mode may give several entries, of which one has its output. The effect
    of a plug-in's call is its `operations`, which the caller has to read.
    """
    is_foreign = has_foreign_tools(events)
    pairs = calls_with_results(events)
    origin = origin_of(events)
    if origin and origin.tool == harbor_claude.TOOL:
        pairs = _without_harbors_additions(pairs)
    if start := start_of(events):
        pairs = list(_with_folders_of_claudes_shell(pairs, start.root))
    shells: dict[str, Effect] = {}  # that are still open, by Codex's session id
    code_mode = CodeMode(pairs, shells)
    interpreted = []
    for call, result in pairs:
        arguments = call.parsed_arguments()
        if arguments is None and is_foreign and call.name in FREE_FORM_TOOLS:
            arguments = {"input": call.arguments}
        elif result.status not in ("ran", "timed_out"):
            continue
        source = (arguments or {}).get("input")
        if is_foreign and call.name == CODE_TOOL and isinstance(source, str):
            parts = code_mode.interpret(source, result)
        else:
            parts = [(result, _effect_of(call, arguments or {}, result, shells))]
            if _is_search_without_results(*parts[0]):  # so what it showed is not known
                parts.append((result, None))
        for part, effect in parts:
            if effect and effect.opens_a_shell:
                shells |= dict.fromkeys(
                    _STILL_RUNNING.findall(part.output[:_HEADER_LENGTH]), effect
                )
            shown = with_exit_code(part, effect) if is_foreign else part
            if _succeeded_in_claudes_shell(call, arguments or {}, shown):
                shown = shown.model_copy(update={"exit_code": 0})
            interpreted.append(InterpretedCall(call, shown, effect))
    return [
        each._replace(effect=NOTHING) if not each.effect and _was_rejected(each) else each
        for each in _without_unrecorded_sub_agents(interpreted, events)
    ]


def _effect_of(
    call: ToolCall, arguments: Arguments, result: ToolResult, shells: dict[str, Effect]
) -> Effect | None:
    """Interpret one call, or give None if it is not understood."""
    name, head = call.name.lower(), result.output[:_LISTING_HEADER_LENGTH]
    if edit := call.edit:
        return Effect("edit", edits=[edit], folder=call.folder)
    if result.operations is not None:
        return NOTHING
    effect = effect_of(name, arguments, shells)
    if not effect or (name == "skill" and _FORKED_SKILL in head):
        return None
    if name == "read" and "<type>directory</type>" in head:
        effect = Effect("search", shlex.join(["ls", effect.edits[0].path]))
    if effect.folder:
        return replace(effect, folder=posixpath.join(call.folder or "", effect.folder))
    return replace(effect, folder=call.folder)


def _is_search_without_results(result: ToolResult, effect: Effect | None) -> bool:
    """Tell a web search whose results went to the model and not to the log, as with Codex."""
    is_search = effect and effect.kind == "fetch" and effect.text.startswith(WEB_SEARCH)
    return bool(is_search) and not result.output.strip()


def _without_unrecorded_sub_agents(
    calls: list[InterpretedCall], events: Sequence[Event]
) -> Iterator[InterpretedCall]:
    """Take a call to a sub-agent for unknown, unless that agent's conversation is on record."""
    sub_agents = SubAgents(events).by_conversation.values()
    by_step = Counter(agent.call.step for agent in sub_agents if agent.call)
    # These were started in some other way, as from a script.
    by_parent = Counter(agent.opening.parent for agent in sub_agents if not agent.call)
    notices = {event.text.strip() for event in events if isinstance(event, Notice)}
    for each in calls:
        _, result, effect = each
        if not effect or effect.kind != "delegate" or (sub_agents and not _starts_one(each.call)):
            yield each
        elif _was_rejected(each):
            yield each._replace(effect=NOTHING)
        elif by_step[result.step]:
            by_step[result.step] -= 1
            yield each
        elif by_parent[result.conversation]:
            by_parent[result.conversation] -= 1
            yield each
        elif not sub_agents and effect.text.strip() in notices:
            # The sub-agent's steps follow in the same conversation, as in runs that release 0.1
            # imported. Its report is stored ahead of them, where it would seem to have shown the
            # sub-agent all that it found.
            yield each._replace(result=result.model_copy(update={"output": ""}))
        else:
            yield each._replace(effect=None)


def _starts_one(call: ToolCall) -> bool:
    """Tell a call that starts a sub-agent from one that writes to an earlier one."""
    if call.name == CODE_TOOL:
        return "spawn_agent" in call.arguments
    resumes = (call.parsed_arguments() or {}).get("resume")
    return call.name.lower() in STARTS_A_SUB_AGENT and not resumes


def _succeeded_in_claudes_shell(call: ToolCall, arguments: Arguments, result: ToolResult) -> bool:
    """Tell whether a command went through. Claude Code gives an exit code only for a failure."""
    has_ended = not (arguments.get("run_in_background") or _IN_BACKGROUND.match(result.output))
    return call.name == "Bash" and result.status == "ran" and result.exit_code is None and has_ended


def _was_rejected(interpreted: InterpretedCall) -> bool:
    call, result, _ = interpreted
    editor_failed = call.name == EDITOR and bool(result.exit_code)
    return editor_failed or bool(REJECTED.match(result.output))


def _without_harbors_additions(pairs: list[_Pair]) -> list[_Pair]:
    """Take off what Harbor added to outputs, which runs that release 0.1 imported still have."""
    if not any(harbor_claude.was_converted(result.output) for _, result in pairs):
        return pairs
    cleaned = []
    for call, result in pairs:
        code = result.exit_code or (1 if harbor_claude.has_failed(result.output) else None)
        shown = {"output": harbor_claude.without_additions(result.output)}
        cleaned.append((call, result.model_copy(update=shown | {"exit_code": code})))
    return cleaned


def _with_folders_of_claudes_shell(pairs: list[_Pair], root: str) -> Iterator[_Pair]:
    """Give each call the folder that it ran in, which only Claude Code's session logs record.

    Its shell stays where a command that succeeded left it, unless that is outside the project. A
    sub-agent's always goes back.
    """
    if any(call.folder for call, _ in pairs):
        yield from pairs
        return
    folder = root
    for call, result in pairs:
        if result.conversation != MAIN:
            yield call, result
            continue
        yield (call if folder == root else call.model_copy(update={"folder": folder})), result
        arguments = call.parsed_arguments() if call.name == "Bash" else None
        if not arguments or arguments.get("run_in_background"):
            continue
        if not (result.exit_code or EXIT_CODE.match(result.output)):
            folder = _folder_after(str(arguments.get("command")), folder)
        if _FOLDER_WAS_RESET in result.output or not f"{folder}/".startswith(f"{root}/"):
            folder = root


def _folder_after(command: str, folder: str) -> str:
    """Follow a command's `cd`s, up to its first here-document, and apart from those in brackets."""
    if "cd " not in command:
        return folder
    source = command[:_MAX_FOLLOWED_LENGTH].partition("<<")[0]
    lexer = shlex.shlex(source, posix=True, punctuation_chars="();|&\n")
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t", True, ""
    previous, depth = folder, 0
    words: list[str] = []  # of the simple command so far
    with suppress(ValueError):  # a quote is not closed
        for word in lexer:
            if word and not word.strip("();|&\n"):
                depth += word.count("(") - word.count(")")
                words = []
                continue
            if words == ["cd"] and not depth and "$" not in word:
                target = previous if word == "-" else word.replace("~", "/~", 1)
                previous, folder = folder, posixpath.normpath(posixpath.join(folder, target))
            words.append(word)
    return folder
