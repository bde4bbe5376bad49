"""Another tool's actions as commands for our one shell tool."""

import posixpath
import re
import shlex
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from swe_eval.trajectory import apply_patch
from swe_eval.trajectory.calls import interpret_calls
from swe_eval.trajectory.code_mode import CODE_TOOL
from swe_eval.trajectory.events import Edit, Event, Reply, StopReason, ToolResult
from swe_eval.trajectory.log import replies, start_of, stop_of

SUBMIT_MARK = "(?:COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT|MINI_SWE_AGENT_FINAL_OUTPUT)"
_ONLY_SUBMITS = re.compile(
    rf"echo ['\"]?{SUBMIT_MARK}['\"]?( && (git add -A|git diff --cached|cat [\w./-]+))*"
)
_NO_PATCH_APPLIED = re.compile(r"apply_?patch( verification failed|: (command )?not found)")
# These are not understood, but to leave one out changes nothing in the tree.
_WEB_TOOLS = re.compile(r"browse\w*|web_?search\w*", re.IGNORECASE)
_ABOVE_ROOT = "/tmp/above-repository"
_END = 10**9  # a line number past the end of any file


class ShellTurn(NamedTuple):
    """What a model said in one step, and the commands that do what it did."""

    text: str
    commands: list[str]
    submits: bool = False


def as_turns(events: Sequence[Event]) -> tuple[list[ShellTurn], set[str]]:
    """Give the turns that executed something, and the tools that have no equivalent."""
    texts = {reply.step: reply.text for reply in replies(events)}
    turns: dict[int, ShellTurn] = {}
    commands, lost = as_commands(events)
    for command, result in commands:
        turns.setdefault(result.step, ShellTurn(texts[result.step], [])).commands.append(command)
    stop = stop_of(events)
    if stop and stop.reason is StopReason.SUBMITTED:
        said = next((e.text for e in reversed(events) if isinstance(e, Reply)), "")
        turns[stop.step] = turns.get(stop.step, ShellTurn(said, []))._replace(submits=True)
    return list(turns.values()), lost


def as_commands(events: Sequence[Event]) -> tuple[list[tuple[str, ToolResult]], set[str]]:
    """Give each executed call as a command, with its result, and the tools that have none."""
    calls = interpret_calls(events)
    edits = [(edit, result) for _, result, effect in calls if effect for edit in effect.edits]
    backups = iter(_plan_backups(edits))
    root = start.root if (start := start_of(events)) else ""
    commands = []
    lost = set()
    for call, result, effect in calls:
        if effect is None:
            changed_nothing = result.exit_code and call.name != CODE_TOOL  # which may fail midway
            if not (_WEB_TOOLS.fullmatch(call.name) or changed_nothing):
                lost.add(call.name)
        elif effect.kind == "patch":
            if result.exit_code:
                continue
            if patching := apply_patch.as_command(effect.text):
                commands.append((_in_folder(effect.folder, patching, root), result))
            else:
                lost.add(call.name)
        elif effect.kind == "run":
            command = effect.text
            if apply_patch.is_called_in(command) and not _NO_PATCH_APPLIED.search(result.output):
                command = apply_patch.with_function(command)
            if not _ONLY_SUBMITS.fullmatch(command.strip()):
                commands.append((_in_folder(effect.folder, command, root), result))
        elif effect.kind == "edit":
            command = "\n".join([_edit_in_shell(edit, next(backups)) for edit in effect.edits])
            if result.exit_code and effect.edits[0].command != "view":  # as by a linter
                command = "echo 'This edit failed in the recording.'; exit 1"
            commands.append((_in_folder(effect.folder, command, root), result))
    return commands, lost


def _in_folder(folder: str | None, command: str, root: str) -> str:
    if folder and folder != "/" and folder == posixpath.dirname(root):
        # No image has this folder, so another that holds a link to the repository stands in.
        link = shlex.quote(f"{_ABOVE_ROOT}/{posixpath.basename(root)}")
        command = f"ln -sfn {shlex.quote(root)} {link}\n{command}"
        return f"mkdir -p {_ABOVE_ROOT} && cd {_ABOVE_ROOT} || exit\n{command}"
    return f"cd {shlex.quote(folder)} || exit\n{command}" if folder else command


def replace_root(text: str, recorded_root: str | None, root: str) -> str:
    """Rewrite the repository's path in a text. OpenHands, for one, has it somewhere else."""
    if not recorded_root or recorded_root in (root, "/"):
        return text
    return re.sub(rf"(?:(?<=\\n)|(?<![\w./-])){re.escape(recorded_root)}(?![\w.-])", root, text)


def _plan_backups(edits: list[tuple[Edit, ToolResult]]) -> list[str | None]:
    """Name a file for the old text of each edit that is later undone, and for its undoing."""
    history: dict[str, list[int]] = defaultdict(list)
    backups: list[str | None] = [None] * len(edits)
    for number, (edit, result) in enumerate(edits):
        if edit.command == "view" or result.exit_code:
            continue
        if edit.command != "undo_edit":
            history[edit.path].append(number)
        elif history[edit.path]:
            undone = history[edit.path].pop()
            backups[number] = backups[undone] = f'"${{TMPDIR:-/tmp}}/undo{number}"'
    return backups


def _edit_in_shell(edit: Edit, backup: str | None) -> str:
    """Write an edit in bash and coreutils alone, since an image need have nothing else."""
    path, new = shlex.quote(edit.path), shlex.quote(edit.new_str or "")
    if edit.command == "view":
        view_range = edit.view_range or [1, -1]
        first = view_range[0]
        last = view_range[1] if len(view_range) > 1 else 1
        lines = f"cat -n {path} | head -n {last if last >= first else _END} | tail -n +{first}"
        return f"if [[ -d {path} ]]; then ls -dp {path}/* {path}/*/*; else {lines}; fi"
    if edit.command == "undo_edit":
        return f"cat {backup} >{path}" if backup else "exit 1"
    save = f"cat {path} >{backup}\n" if backup else ""
    if edit.command == "create":
        text = shlex.quote(edit.file_text or "")
        return f'{save}mkdir -p "$(dirname {path})" && printf %s {text} >{path}'
    if edit.command == "str_replace":
        slashes = "//" if edit.replace_all else "/"
        return (
            f"{save}LC_ALL=C old={shlex.quote(edit.old_str or '')} new={new}\n"
            f"IFS= read -rd '' text <{path}\n"
            '[[ $text == *"$old"* ]] || { echo "The text to replace is not there."; exit 1; }\n'
            f'text=${{text{slashes}"$old"/"$new"}}; printf %s "$text" >{path}'
        )
    kept = _END if edit.insert_line is None else edit.insert_line
    # The dots keep the newlines at the ends, which $( ) would drop.
    return (
        f"{save}before=$(head -n {kept} {path} && echo .) || exit; before=${{before%.}}\n"
        f"after=$(tail -n +{edit.resume_line or kept + 1} {path}; echo .)\n"
        "[[ ! $before || $before == *$'\\n' ]] || before+=$'\\n'\n"
        f"""printf '%s%s\\n%s' "$before" {new} "${{after%.}}" >{path}"""
    )
