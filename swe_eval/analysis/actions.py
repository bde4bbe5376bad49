"""What each of the agent's commands named and wrote, and what kind of work it was."""

import posixpath
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from posixpath import splitext
from typing import Literal, get_args

from swe_eval.analysis.mentions import paths_in, same_file
from swe_eval.analysis.shell import Command, parse
from swe_eval.patch.diff import changes_in
from swe_eval.patch.paths import ROOT
from swe_eval.trajectory.as_shell import SUBMIT_MARK
from swe_eval.trajectory.calls import Effect, interpret_calls
from swe_eval.trajectory.events import Edit, Event, Operation, Reply, ToolCall, ToolResult
from swe_eval.trajectory.log import replies, start_of

_BEFORE_A_VALUE = re.compile(
    r"-(i?name|i?path|i?wholename|i?regex|[egtmABC]|-include|-exclude|-glob|-type|-context)"
)
INTERPRETERS = re.compile(r"python[\d.]*|perl|ruby|node")
WRITES_A_FILE = re.compile(
    r"\.(?<!stdout\.)(?<!stderr\.)write(lines|_text|_bytes)?\(|writeFileSync|inplace\s*=\s*True"
)
_IN_PLACE = re.compile(r"-[0-9Ealnprsuwz]*i|--in-place")
PATCH_PROGRAMS = ("patch", "apply_patch", "applypatch")
# The headers of the patches that Codex and opencode write, which are not unified diffs.
_UPDATED_FILE = re.compile(r"^\*\*\* (?:Update|Delete) File: (\S+)", re.MULTILINE)
_ADDED_FILE = re.compile(r"^\*\*\* (?:Add File|Move to): (\S+)", re.MULTILINE)
_MAX_PATH = 500  # a longer word is no path, and patterns are slow on it
_ONLY_LOOKS = {"--check", "--dry-run", "--stat"}
_UNDOING = ("checkout", "restore", "stash", "reset", "revert")

# A step that does several things goes by the first of these.
Activity = Literal["edit", "test", "run", "search", "read", "other"]
_ACTIVITIES = get_args(Activity)

_TEST_RUNNER = re.compile(
    r"(.*/)?(py\.?test|tox|nox|nosetests|unittest|doctest|jest|mocha|vitest|rspec|phpunit|ctest"
    r"|run_?tests?(\.\w+)?|bin/test|tests/(.*/)?test_\w+\.py|ava|tap|gotestsum"
    r"|\S+\.(test|spec)\.[cm]?[jt]s)"
)
_HAS_TEST_COMMAND = re.compile(
    r"(.*/)?(go|cargo|npm|yarn|pnpm|bun|hatch|make|mvnw?|gradlew?|django(-admin)?|(manage|setup)\.py)"
)
_LAUNCHER = re.compile(
    r"python[\d.]*|node|bash|sh|npx|yarn|pnpm|uv|poetry|pipenv|conda|coverage|bundle|xvfb-run"
)
_OPTIONS_WITH_A_VALUE = ("-W", "-n", "-c", "-C", "--prefix", "workspace")
_ONLY_ASKS = {"--version", "--help", "-h", "--collect-only", "--co"}
_CHORES = re.compile(
    r"|cd|pwd|echo|printf|cat|tee|rm|mv|cp|mkdir|touch|chmod|git|export|source|true|sort|uniq|cut|tr"
    r"|which|sleep|test"
)
READERS = ("cat", "head", "tail", "sed", "nl", "less", "awk", "wc", "diff")
_NEVER_TEST = {*READERS, "cd", "ls", "grep", "find", "echo", "rm", "git", "mkdir"}


@dataclass(frozen=True)
class Action:
    """One executed call, in terms of shell commands and the paths that they touch."""

    source: str  # what the agent wrote
    result: ToolResult
    commands: Sequence[Command] = ()
    named: frozenset[str] = frozenset()  # paths, without those that were only searched for
    replaced: frozenset[str] = frozenset()  # written whole, moved or removed
    edited: frozenset[str] = frozenset()  # changed in place
    is_the_models: bool = True  # else, a plug-in wrote the commands
    edits: Sequence[Edit] = ()  # that an editor was told to make
    is_file_tool: bool = False  # an editor or a patch tool, which changes nothing if it fails
    is_waiting: bool = False  # for a command that an earlier call started
    is_message: bool = False  # to another agent, so that its source is prose
    unknown_tool: str | None = None  # the tool's name, if the call is not understood

    @property
    def step(self) -> int:
        return self.result.step

    @property
    def conversation(self) -> str:
        return self.result.conversation

    @property
    def old_text(self) -> str:
        """What an editor was told to replace."""
        return "\n".join(edit.old_str for edit in self.edits if edit.old_str)

    @cached_property
    def runs_tests(self) -> bool:
        return any(map(runs_tests, self.commands))

    @property
    def undoes_edits(self) -> bool:
        return any(command.git_subcommand in _UNDOING for command in self.commands)

    def refers_to(self, path: str) -> bool:
        return any(same_file(named, path) for named in self.named)

    def writes_to(self, path: str) -> bool:
        return any(same_file(written, path) for written in self.replaced | self.edited)


def read_actions(events: Sequence[Event]) -> list[Action]:
    """Work out what each executed call of a trajectory named and wrote."""
    actions = []
    scripts: dict[str, str] = {}  # files that the agent wrote, and may run or apply later
    start = start_of(events)
    root = start.root if start else ROOT
    reply_at = {reply.step: reply for reply in replies(events)}
    for call, result, effect in interpret_calls(events):
        if call.name == "submit":
            continue
        source, commands = _as_commands(call, effect, result.operations, root)
        named, replaced, edited = set[str](), set[str](), set[str]()
        for command in commands:
            named.update(_paths_named(command))
            replaced.update(map(command.resolve, _paths_replaced(command)))
            edited.update(map(command.resolve, _paths_edited(command, scripts)))
            for path in command.outputs:
                scripts[command.resolve(path)] = command.input or " ".join(command.operands)
        is_the_models = not result.call and result.operations is None
        if not is_the_models:
            # A path that Python code found for itself says nothing of what the model knew.
            if result.call:
                said = words_of(reply_at.get(result.step, Reply()))
                source += f"\n{said}"
            else:
                said = _argument_text(call)
            is_the_models = bool(call.command and call.command in said)
            named = {path for path in named if posixpath.basename(path) in said}
        kind = effect.kind if effect else None
        action = Action(
            source,
            result,
            commands,
            named=frozenset(named),
            replaced=frozenset(replaced),
            edited=frozenset(edited),
            is_the_models=is_the_models,
            edits=effect.edits if effect else (),
            is_file_tool=kind in ("edit", "patch"),
            is_message=kind == "delegate",
            is_waiting=kind == "wait",
            unknown_tool=None if effect else (call.name or "(no name)"),
        )
        actions.append(action)
    return actions


def _as_commands(
    call: ToolCall, effect: Effect | None, operations: list[Operation] | None, root: str
) -> tuple[str, list[Command]]:
    """Give what the agent wrote, and the commands that would have done the same."""
    if operations is not None and (not call.edit or call.edit.command == "view"):
        commands = [
            command for done in operations for command in _operation_as_commands(done, root)
        ]
        return _argument_text(call), commands
    if effect is None or effect.kind in ("wait", "nothing"):  # only its output tells anything
        return call.arguments, []
    folder = effect.folder or "."
    if effect.kind == "delegate":
        return effect.text, []
    if effect.kind == "patch":
        return effect.text, [Command(["apply_patch"], folder, effect.text, root=root)]
    if effect.kind == "edit":
        commands = [_edit_as_command(edit, folder, root) for edit in effect.edits]
        return "\n".join(f"{command.words[-1]}\n{command.input}" for command in commands), commands
    return effect.text, parse(effect.text, folder, root)


def _edit_as_command(edit: Edit, folder: str, root: str) -> Command:
    words = {
        "view": ["cat"],
        "create": ["tee"],
        "undo_edit": ["git", "restore"],
    }.get(edit.command, ["sed", "-i", ""])
    return Command([*words, edit.path], folder, edit.file_text or edit.new_str or "", root=root)


def _operation_as_commands(operation: Operation, root: str) -> list[Command]:
    if operation.path is None:
        return parse(operation.command, ".", root)
    program = "cat" if operation.kind == "read" else "tee"
    return [Command([program, operation.path], ".", root=root)]


def _argument_text(call: ToolCall) -> str:
    return "\n".join(map(str, (call.parsed_arguments() or {}).values()))


def words_of(reply: Reply) -> str:
    """Join all that the model wrote in a reply: its text, and the arguments of its calls."""
    return "\n".join([reply.text, *map(_argument_text, reply.calls)])


def _paths_named(command: Command) -> Iterator[str]:
    words = [*places_searched(command), command.input] if command.searches else command.own_text
    text = " ".join([*words, *command.outputs, *command.sources])
    for path in set(paths_in(text)):
        yield command.resolve(path)
        if path.startswith(("a/", "b/")):  # as in a diff
            yield command.resolve(path[2:])


def places_searched(command: Command) -> list[str]:
    """List where a search looks, without what it looks for.

    To search for a name is not to know where it is.
    """
    words = command.words[2:] if command.program == "git" else command.words[1:]
    kept = []
    pattern_due = command.program != "find" and "-e" not in words
    for previous, word in pairwise(["", *words]):
        if (word.startswith("-") and previous != "--") or _BEFORE_A_VALUE.fullmatch(previous):
            continue
        if pattern_due:
            pattern_due = False
        else:
            kept.append(word)
    return kept


def edits_in_place(command: Command) -> bool:
    return command.program in ("sed", "perl") and any(map(_IN_PLACE.match, command.words))


def _paths_replaced(command: Command) -> list[str]:
    """List the files that a command writes whole, moves or removes."""
    if command.program in PATCH_PROGRAMS:
        return command.outputs + _ADDED_FILE.findall("\n".join([command.input, *command.operands]))
    if command.program in ("tee", "touch", "mv", "rm"):
        return command.outputs + command.operands
    if command.program in ("cp", "ln"):
        return command.outputs + command.operands[-1:]
    return command.outputs


def _paths_edited(command: Command, scripts: dict[str, str]) -> list[str]:
    """List the files that a command changes in place, also through one of `scripts`."""
    if edits_in_place(command):
        return [word for word in command.operands[1:] if paths_in(word) == [word]]
    patches = command.program in PATCH_PROGRAMS or command.git_subcommand == "apply"
    may_edit = patches or INTERPRETERS.fullmatch(command.program)
    if not may_edit or _ONLY_LOOKS.intersection(command.words):
        return []
    earlier = [
        scripts.get(command.resolve(word), "") for word in command.operands if len(word) < _MAX_PATH
    ]
    text = "\n".join([command.input, *command.operands, *earlier])
    if patches:
        headers = [*changes_in(text.encode(errors="replace")), *_UPDATED_FILE.findall(text)]
        if not headers and command.program == "patch":
            return command.operands[:1]
        return headers
    if WRITES_A_FILE.search(text):
        return [path for path in paths_in(text) if f'"{path}"' in text or f"'{path}'" in text]
    return []


def activity_of(action: Action, kept: Collection[str]) -> Activity:
    """Say what kind of work an action was.

    `kept` are the files of the patch and of the fix. To write any other is scratch work.
    """
    if "FINAL_OUTPUT" in action.source and re.search(SUBMIT_MARK, action.source):
        return "other"
    if action.undoes_edits or ((action.edited or action.replaced) and _edits(action, kept)):
        return "edit"
    return foremost([_activity_of_command(command) for command in action.commands])


def _edits(action: Action, kept: Collection[str]) -> bool:
    suffixes = {splitext(path)[1] for path in kept}  # a script that writes data has edited nothing
    in_place = any(splitext(path)[1] in suffixes for path in action.edited)
    return in_place or any(map(action.writes_to, kept))


def foremost(activities: Collection[Activity]) -> Activity:
    """Pick the activity that stands for several."""
    return min(activities, key=_ACTIVITIES.index, default="other")


def runs_tests(command: Command) -> bool:
    """Tell whether a command starts a test runner, directly or through a launcher."""
    words = command.words
    if command.program in _NEVER_TEST:  # most commands, which are spared the patterns below
        return False
    # A wrapper's script is no file's name, though it may end like one. Its commands follow it.
    if not words or command.is_wrapper or _ONLY_ASKS.intersection(words):
        return False
    if _LAUNCHER.fullmatch(command.program) and not _starts_tests(words):
        if "-m" in words and "-c" not in words[: words.index("-m")]:
            return _starts_tests(words[words.index("-m") + 1 :])
        launched = [word for word in _launcher_operands(words) if word not in ("exec", "python")]
        if launched and launched[0].endswith(".py"):
            launched[0] = command.resolve(launched[0])
        return "--test" in words or _starts_tests(launched)
    return _starts_tests(words)


def _launcher_operands(words: list[str]) -> list[str]:
    """List the words after a program, without its options and its own subcommands."""
    return [
        word
        for before, word in pairwise(words)
        if not word.startswith("-")
        and before not in _OPTIONS_WITH_A_VALUE
        and word not in ("run", "workspace")
    ]


def _starts_tests(words: list[str]) -> bool:
    """Tell whether the first word is a test runner, or a build tool that is asked to test."""
    if not words:
        return False
    program = words[0][-_MAX_PATH:]
    if _TEST_RUNNER.fullmatch(program):
        return True
    if "check" in words and program != "make":  # for cargo and Django, it runs no test
        return False
    operands = _launcher_operands(words)
    asks_for_tests = operands and re.fullmatch(r"test(:.*)?|t|check", operands[0])
    return bool(asks_for_tests and _HAS_TEST_COMMAND.fullmatch(program))


def _activity_of_command(command: Command) -> Activity:
    program, git = command.program, command.git_subcommand
    if command.inline_script is not None:
        return "other"  # its own commands follow it, and say what it does
    if runs_tests(command):
        return "test"
    if program == "patch" or git == "apply":
        return "edit"
    if program in PATCH_PROGRAMS:  # it only adds scratch files, or else the action is an edit
        return "other"
    if command.searches or program in ("ls", "tree") or git == "ls-files":
        return "search"
    if (program in READERS and not command.outputs) or git in ("show", "diff", "log", "blame"):
        return "read"
    return "other" if program in READERS or _CHORES.fullmatch(program) else "run"
