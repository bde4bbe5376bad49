"""What each of the agent's commands named and wrote, and what kind of work it was."""

import posixpath
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from posixpath import splitext
from typing import Literal, get_args

from swe_eval.analysis.mentions import paths_in, same_file
from swe_eval.analysis.shell import Command, parse, resolve
from swe_eval.patch.diff import changes_in
from swe_eval.patch.paths import ROOT
from swe_eval.trajectory.as_shell import SUBMIT_MARK
from swe_eval.trajectory.calls import Effect, interpret_calls
from swe_eval.trajectory.events import Edit, Event, Operation, Reply, ToolCall, ToolResult
from swe_eval.trajectory.log import replies, start_of

_BEFORE_A_VALUE = re.compile(
    r"-(i?name|i?path|i?wholename|i?regex|[egtmABC]|-include|-exclude|-glob|-type|-context)"
)
_INTERPRETERS = re.compile(r"python[\d.]*|perl|ruby|node")
_WRITES_A_FILE = re.compile(
    r"\.(?<!stdout\.)(?<!stderr\.)write(lines|_text|_bytes)?\(|writeFileSync|inplace\s*=\s*True"
)
_IN_PLACE = re.compile(r"-[0-9Ealnprsuwz]*i|--in-place")
PATCH_PROGRAMS = ("patch", "apply_patch", "applypatch")
# The headers of the patches that Codex and opencode write, which are not unified diffs.
_UPDATED_FILE = re.compile(r"^\*\*\* (?:Update|Delete) File: (\S+)", re.MULTILINE)
_ADDED_FILE = re.compile(r"^\*\*\* (?:Add File|Move to): (\S+)", re.MULTILINE)
_UNDOING = ("checkout", "restore", "stash", "reset", "revert")

# A step that does several things goes by the first of these.
Activity = Literal["edit", "test", "run", "search", "read", "other"]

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
_ONLY_ASKS = {"--version", "--help", "--collect-only", "--co"}
_CHORES = re.compile(
    r"|cd|pwd|echo|printf|cat|tee|rm|mv|cp|mkdir|touch|chmod|git|export|source|true|sort|uniq|cut|tr"
    r"|which|sleep|test"
)
READERS = ("cat", "head", "tail", "sed", "nl", "less", "awk", "wc", "diff")


@dataclass(frozen=True)
class Action:
    source: str
    result: ToolResult
    commands: Sequence[Command] = ()
    named: frozenset[str] = frozenset()  # paths, without those that were only searched for
    replaced: frozenset[str] = frozenset()  # written whole, moved or removed
    edited: frozenset[str] = frozenset()  # changed in place
    is_the_models: bool = True  # else, a plug-in wrote the commands
    old_text: str = ""  # that an editor was told to replace
    is_file_tool: bool = False  # an editor or a patch tool, which changes nothing if it fails
    is_waiting: bool = False  # for a command that an earlier call started
    unknown_tool: str | None = None  # the tool's name, if the call is not understood

    @property
    def step(self) -> int:
        return self.result.step

    @property
    def undoes_edits(self) -> bool:
        return any(command.git_subcommand in _UNDOING for command in self.commands)

    def refers_to(self, path: str) -> bool:
        return any(same_file(named, path) for named in self.named)

    def writes_to(self, path: str) -> bool:
        return any(same_file(written, path) for written in self.replaced | self.edited)


def read_actions(events: Sequence[Event]) -> list[Action]:
    actions = []
    scripts: dict[str, str] = {}  # files that the agent wrote, and may run or apply later
    root = start.root if (start := start_of(events)) else ROOT
    written = {reply.step: reply for reply in replies(events)}
    for call, result, effect in interpret_calls(events):
        if call.name == "submit":
            continue
        source, commands = _as_commands(call, effect, result.operations, root)
        named, replaced, edited = set[str](), set[str](), set[str]()
        for command in commands:
            named.update(_named(command))
            replaced.update(map(command.resolve, _replaced(command)))
            edited.update(map(command.resolve, _edited(command, scripts)))
            content = command.input or " ".join(command.operands)
            scripts.update({command.resolve(path): content for path in command.outputs})
        is_the_models = not result.call and result.operations is None
        if not is_the_models:
            # A path that Python code found for itself says nothing of what the model knew.
            reply = written.get(result.step, Reply())
            said = words_of(reply) if result.call else _values(call)
            is_the_models = bool(call.command and call.command in said)
            source += f"\n{said}" if result.call else ""
            named = {path for path in named if posixpath.basename(path) in said}
        kind, edits = (effect.kind, effect.edits) if effect else (None, ())
        if kind == "delegate":
            named.update(resolve(".", path, root) for path in paths_in(source))
        action = Action(
            source,
            result,
            commands,
            named=frozenset(named),
            replaced=frozenset(replaced),
            edited=frozenset(edited),
            is_the_models=is_the_models,
            old_text="\n".join(edit.old_str for edit in edits if edit.old_str),
            is_file_tool=kind in ("edit", "patch"),
            is_waiting=kind == "wait",
            unknown_tool=None if effect else call.name or "(no name)",
        )
        actions.append(action)
    return actions


def _as_commands(
    call: ToolCall, effect: Effect | None, operations: list[Operation] | None, root: str
) -> tuple[str, list[Command]]:
    """What the agent wrote, and the commands that would have done the same."""
    if operations is not None and (not call.edit or call.edit.command == "view"):
        commands = [command for done in operations for command in _of_operation(done, root)]
        return _values(call), commands
    if effect is None or effect.kind in ("wait", "nothing"):  # only its output tells anything
        return call.arguments, []
    folder = effect.folder or "."
    if effect.kind == "delegate":
        return effect.text, []
    if effect.kind == "patch":
        return effect.text, [Command(["apply_patch"], folder, effect.text, root=root)]
    if effect.kind == "edit":
        commands = [_of_edit(edit, folder, root) for edit in effect.edits]
        return "\n".join(f"{command.words[-1]}\n{command.input}" for command in commands), commands
    return effect.text, parse(effect.text, folder, root)


def _of_edit(edit: Edit, folder: str, root: str) -> Command:
    words = {
        "view": ["cat"],
        "create": ["tee"],
        "undo_edit": ["git", "restore"],
    }.get(edit.command, ["sed", "-i", ""])
    return Command([*words, edit.path], folder, edit.file_text or edit.new_str or "", root=root)


def _of_operation(operation: Operation, root: str) -> list[Command]:
    if operation.path is None:
        return parse(operation.command, ".", root)
    program = "cat" if operation.kind == "read" else "tee"
    return [Command([program, operation.path], ".", root=root)]


def _values(call: ToolCall) -> str:
    return "\n".join(map(str, (call.parsed_arguments() or {}).values()))


def words_of(reply: Reply) -> str:
    """All that the model wrote in a reply: its text, and the arguments of its calls."""
    return "\n".join([reply.text, *map(_values, reply.calls)])


def _named(command: Command) -> Iterator[str]:
    words = _without_patterns(command) if command.searches else command.words
    for path in set(
        paths_in(" ".join([*words, *command.outputs, *command.sources, command.input]))
    ):
        yield command.resolve(path)
        if path.startswith(("a/", "b/")):  # as in a diff
            yield command.resolve(path[2:])


def _without_patterns(command: Command) -> list[str]:
    """To search for a name is not to know where it is."""
    words = command.words[2:] if command.program == "git" else command.words[1:]
    kept, pattern_due = [], command.program != "find" and "-e" not in words
    for previous, word in zip(["", *words], words, strict=False):
        if (word.startswith("-") and previous != "--") or _BEFORE_A_VALUE.fullmatch(previous):
            continue
        if pattern_due:
            pattern_due = False
        else:
            kept.append(word)
    return kept


def edits_in_place(command: Command) -> bool:
    return command.program in ("sed", "perl") and any(map(_IN_PLACE.match, command.words))


def _replaced(command: Command) -> list[str]:
    if command.program in PATCH_PROGRAMS:
        return command.outputs + _ADDED_FILE.findall("\n".join([command.input, *command.operands]))
    if command.program in ("tee", "touch", "mv", "rm"):
        return command.outputs + command.operands
    return command.outputs + (command.operands[-1:] if command.program in ("cp", "ln") else [])


def _edited(command: Command, scripts: dict[str, str]) -> list[str]:
    if edits_in_place(command):
        return [word for word in command.operands[1:] if paths_in(word) == [word]]
    patches = command.program in PATCH_PROGRAMS or command.git_subcommand == "apply"
    only_looks = {"--check", "--dry-run", "--stat"} & set(command.words)
    if only_looks or not (patches or _INTERPRETERS.fullmatch(command.program)):
        return []
    earlier = [
        scripts.get(command.resolve(word), "") for word in command.operands if len(word) < 500
    ]
    text = "\n".join([command.input, *command.operands, *earlier])
    if patches:
        headers = [*changes_in(text.encode(errors="replace")), *_UPDATED_FILE.findall(text)]
        return headers or command.operands[:1] * (command.program == "patch")
    if _WRITES_A_FILE.search(text):
        return [path for path in paths_in(text) if f'"{path}"' in text or f"'{path}'" in text]
    return []


def activity_of(action: Action, kept: Collection[str]) -> Activity:
    """`kept` are the files of the patch and of the fix. To write any other is scratch work."""
    if re.search(SUBMIT_MARK, action.source):
        return "other"
    kinds = {splitext(path)[1] for path in kept}  # a script that writes data has edited nothing
    in_place = any(splitext(path)[1] in kinds for path in action.edited)
    if in_place or action.undoes_edits or any(map(action.writes_to, kept)):
        return "edit"
    return foremost([_of_command(command) for command in action.commands])


def foremost(activities: Collection[Activity]) -> Activity:
    return min(activities, key=get_args(Activity).index, default="other")


def runs_tests(command: Command) -> bool:
    words = command.words
    if not words or _ONLY_ASKS.intersection(words):
        return False
    if _LAUNCHER.fullmatch(command.program) and not _starts_tests(words):
        if "-m" in words and "-c" not in words[: words.index("-m")]:
            return _starts_tests(words[words.index("-m") + 1 :])
        launched = [word for word in _operands(words) if word not in ("exec", "python")]
        launched[:1] = [
            command.resolve(word) for word in launched[:1] if word.endswith(".py")
        ] or launched[:1]
        return "--test" in words or _starts_tests(launched)
    return _starts_tests(words)


def _operands(words: list[str]) -> list[str]:
    kept = (
        w for before, w in pairwise(words) if w[:1] != "-" and before not in _OPTIONS_WITH_A_VALUE
    )
    return [word for word in kept if word not in ("run", "workspace")]


def _starts_tests(words: list[str]) -> bool:
    program = words[0][-500:] if words else ""  # the patterns are slow on a longer one
    has_target = any(re.fullmatch(r"test(:.*)?|t|check", word) for word in _operands(words)[:1])
    has_target &= "check" not in words or program == "make"
    return bool(
        _TEST_RUNNER.fullmatch(program) or (has_target and _HAS_TEST_COMMAND.fullmatch(program))
    )


def _of_command(command: Command) -> Activity:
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
