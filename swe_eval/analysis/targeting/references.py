"""Where the agent names a file: in a call, in a script, or in its own words."""

import posixpath
import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from swe_eval.analysis.actions import Action
from swe_eval.analysis.case import Case
from swe_eval.analysis.mentions import ends_with, line_with, paths_in
from swe_eval.analysis.targeting.modules import imports_of, stem_of
from swe_eval.tasks.paths import is_source

# As in os.path.join("a", "b.py") and Path("a") / "b.py".
_JOINT = re.compile(r"""["']\)?\s*[,/]\s*["']""")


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
        if _is_named_by_its_module(target):
            for text, files in [(said, []), *_scripts(actions)]:
                for _ in imports_of(target, text, files):
                    yield Reference(step, "module", line_with(subject, text))
        if name in paths and not any(name in action.source for action in actions):
            yield Reference(step, "name", line_with(name, said))


def other_paths(case: Case, kinds: tuple[str, ...]) -> dict[str, int]:
    """The first step at which it names each source file that is neither the fix's nor its own."""
    own = {posixpath.basename(path) for action in case.actions for path in action.replaced}
    tops = {path.partition("/")[0] for path in case.task.fix_sources}
    written = {path.partition("/")[0] for action in case.actions for path in action.replaced}
    made = tuple(f"{folder}/" for folder in written - tops if folder)  # as for a trial project
    steps: dict[str, int] = {}
    for step, said, actions in case.turns:
        # Its words are not relative to any folder, so only a path from the top is a whole one.
        spoken = [path for path in paths_in(said) if path.partition("/")[0] in tops]
        for path in spoken + sorted(path for action in actions for path in action.named):
            if path.endswith(kinds) and path[0] != "/" and "*" not in path and is_source(path):
                steps.setdefault(path, step)
    return {
        path: step
        for path, step in steps.items()
        if path not in case.task.fix
        and ("/" in path or any("/" not in target for target in case.task.targets))
        and not (posixpath.basename(path) in own or path.startswith(made))
    }


def _is_named_by_its_module(target: str) -> bool:
    """To import a package is to use what it offers, wherever that is written."""
    return not target.endswith("/__init__.py")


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
