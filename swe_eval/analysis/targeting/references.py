"""Where the agent names a file: in a call, in a script, or in its own words."""

import posixpath
import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from swe_eval.analysis.actions import Action
from swe_eval.analysis.activity import READERS
from swe_eval.analysis.case import Case
from swe_eval.analysis.mentions import ends_with, line_with, name_key, paths_in
from swe_eval.analysis.targeting.modules import Modules, stem_of
from swe_eval.analysis.targeting.shown import USUAL_NAMES
from swe_eval.tasks.diffs import changes_in
from swe_eval.tasks.paths import is_source

# As in os.path.join("a", "b.py") and Path("a") / "b.py".
_JOINT = re.compile(r"""["']\)?\s*[,/]\s*["']""")
_REDIRECTED = re.compile(r" > ?([\w./-]+)")  # in a command that was refused


class Reference(NamedTuple):
    step: int
    by: Literal["path", "module", "name"]
    line: str


def references_to(case: Case, target: str) -> Iterator[Reference]:
    """In order. To search for a name is not to know where it is."""
    name, subject = posixpath.basename(target), posixpath.basename(stem_of(target))
    for step, said, actions in case.turns:
        paths = paths_in(said) if name in said else []
        for path in paths:
            if ends_with(path, target) or ("/" in path and ends_with(target, path)):
                yield Reference(step, "path", line_with(path, said))
        for action in actions:
            if action.refers_to(target) or _joins(action, target):
                yield Reference(step, "path", line_with(name, action.source))
        searches = (c for action in actions for c in action.commands if c.searches)
        looks_for_it = any(subject[:4] in word for c in searches for word in c.words[1:])
        # To import a package is to use what it offers, wherever that is written.
        if not target.endswith("/__init__.py"):
            for text, files in [("" if looks_for_it else said, []), *_scripts(actions)]:
                for _ in Modules(text, files).naming(target, surely=True):
                    yield Reference(step, "module", line_with(subject, text))
        is_telling = name.startswith(subject) and name_key(subject) not in USUAL_NAMES
        if name in paths and is_telling and not looks_for_it:
            yield Reference(step, "name", line_with(name, said))


def other_paths(case: Case, kinds: tuple[str, ...]) -> dict[str, int]:
    """The first step at which it names each source file that is neither the fix's nor its own."""
    made = [path for path, how in changes_in(case.patch).items() if how == "added"]
    made += [path for action in case.actions for path in action.replaced]
    made += [path for turn in case.turns for path in _REDIRECTED.findall(turn.said)]
    own = set(map(posixpath.basename, made))
    tops = tuple(f"{path.partition('/')[0]}/" for path in case.task.fix_sources)
    steps: dict[str, int] = {}
    for step, said, actions in case.turns:
        # In words and in scripts, only a path from the top is known to be the repository's.
        spoken = paths_in(said) if any(top in said for top in tops) else []
        anywhere = spoken + sorted(path for action in actions for path in action.named)
        opened = [
            path
            for action in actions
            for command in action.commands
            if command.program in READERS or command.searches
            for path in map(command.resolve, command.operands)
            if path in action.named
        ]
        for path in [path for path in anywhere if path.startswith(tops)] + opened:
            if path.endswith(kinds) and path[0] != "/" and "*" not in path and is_source(path):
                steps.setdefault(path, step)
    return {
        path: step
        for path, step in steps.items()
        if path not in case.task.fix and posixpath.basename(path) not in own
    }


def _joins(action: Action, target: str) -> bool:
    if not action.is_the_models or posixpath.basename(target) not in action.source:
        return False
    texts = (_JOINT.sub("/", text) for text, _ in _scripts([action]) if _JOINT.search(text))
    return any(ends_with(path, target) for text in texts for path in paths_in(text))


def _scripts(actions: list[Action]) -> Iterator[tuple[str, list[str]]]:
    """Code that it runs or writes, with the files that its relative imports may start from."""
    for action in filter(lambda action: action.is_the_models, actions):
        for command in filter(lambda command: not command.searches, action.commands):
            written = [*map(command.resolve, command.outputs), *action.replaced, *action.edited]
            text = "\n".join([" ".join(command.words), command.input])
            yield text, written or [command.resolve("script")]
