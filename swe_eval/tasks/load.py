"""Finding the tasks that TASKS names, choosing among them, and putting them in order."""

import random
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path

from swe_eval.errors import InputError
from swe_eval.tasks.formats.datasets import is_swebench_folder, open_dataset
from swe_eval.tasks.formats.native import read_task, task_folders
from swe_eval.tasks.task import Task, TaskSource
from swe_eval.util.files import AnyPath, expand_path, read_text
from swe_eval.util.formatting import suggestion

MAX_PROBLEMS = 20
MAX_GLOB = 1000  # characters


def load_tasks(
    path: AnyPath,
    *,
    ids: Sequence[str] = (),
    filter: str | None = None,
    limit: int | None = None,
    ids_file: AnyPath | None = None,
    sample: int | None = None,
    seed: int = 0,
    split: str | None = None,
    scripts: AnyPath | None = None,
) -> list[Task]:
    """Read task folders, a file of a benchmark's rows or a named benchmark, in order of id.

    `ids` are ids or globs, and `filter` is a regular expression searched for in each id.
    `ids_file` has more of them, one a line. `sample` then draws that many across repositories.
    `split` is a benchmark's, and `scripts` is the folder of SWE-bench Pro's run scripts.
    Raises InputError, listing what is wrong with every chosen task.
    """
    readers = find_tasks(TaskSource.of(path, split, scripts))
    return choose_tasks(readers, ids, filter, limit, ids_file, sample, seed)


def find_tasks(source: TaskSource) -> dict[str, Callable[[], Task]]:
    """By id, each to be read only if it is chosen."""
    scripts, lasting = Path(source.scripts) if source.scripts else None, source.make_absolute()

    def read(reader: Callable[[], Task]) -> Task:
        return replace(reader(), source=lasting)

    readers = _find(Path(source.path), source.split, scripts)
    return {task_id: partial(read, reader) for task_id, reader in readers.items()}


def choose_tasks(
    readers: Mapping[str, Callable[[], Task]],
    ids: Sequence[str] = (),
    filter: str | None = None,
    limit: int | None = None,
    ids_file: AnyPath | None = None,
    sample: int | None = None,
    seed: int = 0,
    among: str = "",
) -> list[Task]:
    tasks, problems = [], []
    patterns = dict.fromkeys([ids] if isinstance(ids, str) else ids, "")
    patterns |= _read_ids(expand_path(ids_file)) if ids_file else {}
    if sample is not None and (sample < 1 or limit):
        raise InputError("--sample: give a number from 1, and leave out --limit.")
    for name in _choose(sorted(readers), patterns, filter, among)[:limit]:
        try:
            tasks.append(readers[name]())
        except InputError as error:
            problems.append(str(error))
    if problems:
        more = [f"And {len(problems) - MAX_PROBLEMS} more tasks."] * (len(problems) > MAX_PROBLEMS)
        raise InputError("\n".join(problems[:MAX_PROBLEMS] + more))
    if sample:
        drawn = fair_order([task for task in tasks if not task.is_invalid] or tasks, seed)[:sample]
        return sorted(drawn, key=lambda task: task.id)
    return tasks


def choose_ids(known: Iterable[str], patterns: Sequence[str], among: str) -> list[str]:
    return (
        _choose(sorted(known), dict.fromkeys(patterns, ""), None, among) if patterns else [*known]
    )


def require_tasks(tasks: Sequence[Task]) -> None:
    if not isinstance(tasks, Sequence) or not all(isinstance(task, Task) for task in tasks):
        raise InputError("tasks: give the list that load_tasks returns.")
    if not tasks or len({task.id for task in tasks}) < len(tasks):
        raise InputError("tasks: give at least one, and each only once.")


def _find(path: Path, split: str | None, scripts: Path | None) -> Mapping[str, Callable[[], Task]]:
    folders = task_folders(path) if path.is_dir() else []
    if not folders or any(map(is_swebench_folder, folders)):
        return open_dataset(path, split, scripts)
    if split or scripts:
        raise InputError(f"{path}: is no benchmark, so it has no use for --split or --scripts.")
    return {folder.name: partial(read_task, folder) for folder in folders}


def _read_ids(path: Path) -> dict[str, str]:
    """Each id or glob, with its place."""
    ids = {}
    for number, line in enumerate(read_text(path).splitlines(), 1):
        for word in re.findall(r"[^\s,;\"']+", line.partition("#")[0]):
            ids[word] = f"{path}, line {number}: "
    ids.pop("instance_id", None)  # the heading of a column that was saved by itself
    if not ids:  # which must not come to mean every task
        raise InputError(f"{path}: holds no id. Write one on each line.")
    return ids


def _choose(
    names: list[str], patterns: Mapping[str, str], regex: str | None, among: str
) -> list[str]:
    known, wanted = set(names), set()
    for pattern, place in patterns.items():
        if len(pattern) > MAX_GLOB:
            raise InputError(f"{place}'{pattern[:80]}...' is too long for an id. Shorten it.")
        found = [pattern] if pattern in known else [n for n in names if fnmatchcase(n, pattern)]
        if not found:
            hint = suggestion(pattern, names) or " 'swe-eval tasks list' shows the ids."
            none = f"No task {among}".strip()
            raise InputError(f"{place}{none} has the id '{pattern[:200]}'.{hint}")
        wanted.update(found)
    if patterns:
        names = [name for name in names if name in wanted]
    try:
        names = [name for name in names if re.search(regex or "", name)]
    except re.error as error:
        raise InputError(f"--filter '{regex}' is not a regular expression: {error}.") from None
    if not names:
        raise InputError(f"--filter '{regex}' matches no task. Widen it.")
    return names


def fair_order(tasks: Iterable[Task], seed: int) -> list[Task]:
    """Each repository's tasks are shuffled, and spread evenly from a random offset."""
    repositories = defaultdict(list)
    for task in sorted(tasks, key=lambda task: task.id):
        repositories[task.repository_folder or task.spec.repo].append(task)
    chance, placed = random.Random(seed), []
    for members in repositories.values():
        chance.shuffle(members)
        offset = chance.random()
        placed += [((rank + offset) / len(members), task) for rank, task in enumerate(members)]
    return [task for _, task in sorted(placed, key=lambda pair: pair[0])]
