"""A twin in which modules and identifiers have other names."""

import random
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from swe_eval.authoring.disguising.choosing import Chooser
from swe_eval.authoring.disguising.project import CODE, Project, module_of
from swe_eval.authoring.disguising.rewriting import Renaming, Rewriter
from swe_eval.authoring.disguising.twin import Draft, Dropped, Original
from swe_eval.grading.reference import Reference
from swe_eval.sandbox.trees import ABSENT, Entry, Trees
from swe_eval.tasks.paths import storable

# How many other modules are renamed, and whether identifiers are. Each is a second chance.
BOLDNESS = ((20, True), (4, False))
_COMMANDS = {"shared_setup", "setup", "env", "test_args", "test_command"}
_PATHS_AND_IDS = {"shared_files", "test_results", "protected", "fail_to_pass", "pass_to_pass"}


def renamed(original: Original, chance: random.Random) -> Iterator[Draft | Dropped]:
    """The boldest first."""
    task, trees, start = original.task, original.trees, original.tree
    reference = Reference.of(task, trees, start)
    stages = [start, reference.fixed, reference.tree]
    projects = list(map(Project, _contents(trees, stages)))
    chooser = Chooser(projects[0], projects[-1], reference.fix, task.problem_statement)
    if not chooser.targets:
        raise Dropped("The fix changes no Python module that can be renamed. Try --how distract.")
    for decoys, identifiers in BOLDNESS:
        renaming = chooser.choose(chance, decoys, identifiers=identifiers)
        try:
            yield _draft(original, stages, projects, renaming, chooser.targets)
        except Dropped as dropped:
            yield dropped


def _contents(trees: Trees, stages: list[str]) -> Iterator[dict[str, bytes]]:
    files: dict[str, bytes] = {}
    for earlier, tree in zip([None, *stages], stages, strict=False):
        changed = trees.changes(earlier, tree) if earlier else list(trees.entries(tree).values())
        present = [entry for entry in changed if entry.mode != ABSENT]
        gone = {entry.path for entry in changed}
        files = {path: content for path, content in files.items() if path not in gone}
        files |= dict(zip((e.path for e in present), trees.contents(present), strict=True))
        yield files


def _draft(
    original: Original,
    stages: list[str],
    projects: list[Project],
    renaming: Renaming,
    targets: list[str],
) -> Draft:
    task, trees = original.task, original.trees
    rewriters = [Rewriter(project, renaming) for project in projects]
    old_names = _old_names(projects[0], renaming)
    done: dict[tuple[str, bytes], tuple[str, bytes]] = {}
    twins = []
    for tree, project, rewriter in zip(stages, projects, rewriters, strict=True):
        changed = []
        for path, content in project.files.items():
            if (path, content) not in done:
                new = done[path, content] = rewriter.path(path), rewriter.content(path, content)
                _require_none(old_names, f"{new[0]}\n{new[1].decode('latin-1')}", storable(path))
            if done[path, content] != (path, content):
                changed.append((path, *done[path, content]))
        if len({done[each][0] for each in project.files.items()}) < len(project.files):
            raise Dropped("Two files would get the same name. Try another --seed.")
        modes = trees.entries(tree)
        stored = trees.store((new, modes[old].mode, content) for old, new, content in changed)
        twins.append(trees.edited(tree, [*(Entry(old) for old, *_ in changed), *stored]))
    moved = {path: done[path, content][0] for path, content in projects[0].files.items()}
    if kept := [path for path in targets if moved[path] == path]:
        raise Dropped(f"No free name was found for {kept[0]}. Try another --seed.")
    statement = rewriters[-1].text(task.problem_statement)
    _require_none(old_names, statement, "the problem statement")
    paths = {storable(a): storable(b) for a, b in moved.items() if a != b and a.endswith(CODE)}
    return Draft(
        problem_statement=statement,
        gold_patch=trees.diff(*twins[:2]),
        test_patch=trees.diff(*twins[1:]),
        tree=twins[0],
        settings=_rewritten(task.spec.model_dump(include=_COMMANDS), rewriters[-1].setting)
        | _rewritten(task.spec.model_dump(include=_PATHS_AND_IDS), rewriters[-1].text),
        paths=paths,
        names=renaming.identifiers,
        hidden=[p for p in paths if projects[0].is_hidden(module_of(p))],
        rewrite=rewriters[-1].text,
    )


def _rewritten(value: Any, rewrite: Callable[[str], str]) -> Any:
    if isinstance(value, Mapping):
        return {key: _rewritten(each, rewrite) for key, each in value.items()}
    if isinstance(value, list):
        return [_rewritten(each, rewrite) for each in value]
    return value and rewrite(value)


def _old_names(project: Project, renaming: Renaming) -> list[re.Pattern[str]]:
    """Made apart from the rewriting, so that it catches what that has missed."""
    forms = []
    for name in renaming.modules:
        for module in project.named.get(name, ()):
            dotted = project.dotted(module)
            forms.append(project.sources[module].removeprefix(f"{project.root_of(module)}/"))
            if "." not in dotted:
                forms.append(f"from {name} import")
            elif not project.is_hidden(module):
                forms.append(dotted)
    modules = re.compile(rf"(?:{'|'.join(map(re.escape, forms))})\b", re.ASCII)
    return [modules, renaming.old_identifiers]


def _require_none(old_names: list[re.Pattern[str]], text: str, place: str) -> None:
    for found in (found for pattern in old_names for found in pattern.finditer(text)):
        # In text, a letter before it makes another name. In a pickle it is an instruction.
        before = text[max(found.start() - 2, 0) : found.start()]
        if "\0" in text or before == "\\n" or not re.fullmatch(r"\w", before[-1:]):
            raise Dropped(f"The old name {found[0]} cannot be removed from {place}.")
