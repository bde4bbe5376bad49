"""Finding task folders, choosing among them and reading them."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

from swe_eval.errors import InputError
from swe_eval.files import (
    BYTE_ORDER_MARK,
    MIB,
    parse_yaml,
    read_bytes,
    read_record,
    read_text,
    require_known_format,
    suggestion,
    validated,
)
from swe_eval.tasks.order import fair_order
from swe_eval.tasks.task import Task, TaskSpec, Validation

MAX_PATCH_BYTES = 128 * MIB
VALIDATION_FILE = "validation.json"
TASK_FILES = ("task.yaml", "problem_statement.md", "gold.patch", "test.patch")


def load_tasks(
    path: str | os.PathLike[str],
    *,
    ids: Sequence[str] = (),
    filter: str | None = None,
    limit: int | None = None,
    ids_file: str | os.PathLike[str] | None = None,
    sample: int | None = None,
    seed: int = 0,
) -> list[Task]:
    """Read a task folder, or a folder of them, in order of id.

    `ids` are ids or globs, and `filter` is a regular expression searched for in each id.
    `ids_file` has more of them, one a line. `sample` then draws that many across repositories.
    Raises InputError, listing what is wrong with every chosen task.
    """
    folders = _task_folders(Path(path).expanduser())
    tasks, problems = [], []
    patterns = dict.fromkeys([ids] if isinstance(ids, str) else ids, "")
    patterns |= _read_ids(Path(ids_file).expanduser()) if ids_file else {}
    if sample is not None and (sample < 1 or limit):
        raise InputError("--sample: give a number from 1, and leave out --limit.")
    for name in _choose(list(folders), patterns, filter)[:limit]:
        try:
            tasks.append(_read_task(folders[name]))
        except InputError as error:
            problems.append(str(error))
    if problems:
        raise InputError("\n".join(problems))
    if sample:
        drawn = fair_order([task for task in tasks if not task.is_invalid] or tasks, seed)[:sample]
        return sorted(drawn, key=lambda task: task.id)
    return tasks


def require_tasks(tasks: Sequence[Task]) -> None:
    if not isinstance(tasks, Sequence) or not all(isinstance(task, Task) for task in tasks):
        raise InputError("tasks: give the list that load_tasks returns.")
    if not tasks or len({task.id for task in tasks}) < len(tasks):
        raise InputError("tasks: give at least one, and each only once.")


def _task_folders(path: Path) -> dict[str, Path]:
    def is_task(folder: Path) -> bool:
        # Any one file counts, so that a task with no task.yaml is reported, not passed over.
        return any((folder / name).exists() for name in TASK_FILES)

    if not path.is_dir():
        raise InputError(f"{path}: not a folder. Name a task folder, or a folder of them.")
    if (path / "task.yaml").exists():
        folders = [path]
    else:
        folders = [f for f in sorted(path.iterdir()) if not f.name.startswith(".") and is_task(f)]
    if not folders and is_task(path):
        folders = [path]
    if not folders:
        raise InputError(f"{path}: holds no task. A task is a folder with {', '.join(TASK_FILES)}.")
    absolute = [Path(os.path.normpath(folder.absolute())) for folder in folders]
    return {folder.name: folder for folder in absolute}


def _read_ids(path: Path) -> dict[str, str]:
    """Each id or glob, with its place."""
    ids = {}
    for number, line in enumerate(read_text(path).splitlines(), 1):
        for word in re.findall(r"[^\s,;\"']+", line.partition("#")[0]):
            ids[word] = f"{path}, line {number}: "
    if not ids:  # which must not come to mean every task
        raise InputError(f"{path}: holds no id. Write one on each line.")
    return ids


def _choose(names: list[str], patterns: Mapping[str, str], regex: str | None) -> list[str]:
    known, wanted = set(names), set()
    for pattern, place in patterns.items():
        found = [pattern] if pattern in known else [n for n in names if fnmatchcase(n, pattern)]
        if not found:
            hint = suggestion(pattern, names) or " 'swe-eval tasks list' shows the ids."
            raise InputError(f"{place}No task has the id '{pattern[:200]}'.{hint}")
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


def _read_task(folder: Path) -> Task:
    if not re.fullmatch(r"[A-Za-z0-9._-]+", folder.name):
        raise InputError(f"{folder}: an id holds letters, digits, '.', '_' and '-'. Rename it.")
    spec_path, statement_path, gold_path, test_path = (folder / name for name in TASK_FILES)
    data = parse_yaml(read_text(spec_path), spec_path, scalars_as_text=True)
    if isinstance(data, dict) and str(data.get("format")).isdecimal():
        require_known_format(int(data["format"][:9]), spec_path)
    spec = validated(TaskSpec, data, spec_path)
    statement = read_text(statement_path).strip()
    if not statement:
        raise InputError(f"{statement_path}: is empty. Describe the bug in it.")
    task = Task(folder, spec, statement, read_patch(gold_path), read_patch(test_path))
    if (folder / VALIDATION_FILE).exists():
        validation = read_record(
            folder / VALIDATION_FILE, Validation, "Delete it, and validate again."
        )
        if validation.content_hash == task.content_hash:  # else it is about an earlier version
            return replace(task, validation=validation)
    return task


def read_patch(path: Path) -> bytes:
    patch = read_bytes(path, MAX_PATCH_BYTES).removeprefix(BYTE_ORDER_MARK)
    if b"\0" in patch[:16]:
        raise InputError(f"{path}: looks like UTF-16. Write it with 'git diff --output=FILE'.")
    return mend_patch(patch)


def mend_patch(patch: bytes) -> bytes:
    """Undo what editors do to a patch, and change nothing in one that git wrote."""
    # git ends its own header lines with LF, also for CRLF files, so CRLF there is a conversion.
    header = re.search(rb"^\+\+\+ [^\n]*\n", patch, re.MULTILINE)
    if header and header[0].endswith(b"\r\n"):
        patch = patch.replace(b"\r\n", b"\n")
    return patch + b"\n" if patch and not patch.endswith(b"\n") else patch
