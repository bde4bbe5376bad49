"""Reading and writing task folders in swe-eval's own format."""

import os
import re
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml

from swe_eval.errors import InputError
from swe_eval.patch.diff import mend_patch
from swe_eval.tasks.task import Task, TaskSpec, Validation
from swe_eval.util.atomic_write import sole_writer
from swe_eval.util.files import (
    FORMAT_VERSION,
    MIB,
    read_record,
    read_text,
    read_utf8,
    require_written_format,
    validate_fields,
)
from swe_eval.util.yaml_text import parse_yaml

MAX_PATCH_BYTES = 128 * MIB
VALIDATION_FILE = "validation.json"
TASK_FILES = ("task.yaml", "problem_statement.md", "gold.patch", "test.patch")


def task_folders(path: Path) -> list[Path]:
    def is_task(folder: Path) -> bool:
        # Any one file counts, so that a task with no task.yaml is reported, not passed over.
        return any((folder / name).exists() for name in TASK_FILES)

    if (path / "task.yaml").exists():
        folders = [path]
    else:
        folders = [f for f in sorted(path.iterdir()) if not f.name.startswith(".") and is_task(f)]
    if not folders and is_task(path):
        folders = [path]
    return [Path(os.path.normpath(folder.absolute())) for folder in folders]


def read_task(folder: Path) -> Task:
    if not re.fullmatch(r"[A-Za-z0-9._-]+", folder.name):
        raise InputError(f"{folder}: an id holds letters, digits, '.', '_' and '-'. Rename it.")
    spec_path, statement_path, gold_path, test_path = (folder / name for name in TASK_FILES)
    data = parse_yaml(read_text(spec_path), spec_path, scalars_as_text=True)
    require_written_format(data, spec_path)
    spec = validate_fields(TaskSpec, data, spec_path)
    statement = read_text(statement_path).strip()
    if not statement:
        raise InputError(f"{statement_path}: is empty. Describe the bug in it.")
    task = make_folder_task(folder, spec, statement, read_patch(gold_path), read_patch(test_path))
    if (folder / VALIDATION_FILE).exists():
        validation = read_record(
            folder / VALIDATION_FILE, Validation, "Delete it, and validate again."
        )
        if validation.content_hash == task.content_hash:  # else it is about an earlier version
            return replace(task, validation=validation)
    return task


def make_folder_task(
    folder: Path, spec: TaskSpec, statement: str, gold_patch: bytes, test_patch: bytes
) -> Task:
    """Make the task whose files are, or will be, in `folder`."""
    return Task(
        id=folder.name,
        place=str(folder / "task.yaml"),
        folder=folder,
        spec=spec,
        problem_statement=statement,
        gold_patch=gold_patch,
        test_patch=test_patch,
        validation_path=folder / VALIDATION_FILE,
    )


def read_patch(path: Path) -> bytes:
    patch = mend_patch(read_utf8(path, MAX_PATCH_BYTES))
    if b"+++ " in patch and not re.search(rb"^\+\+\+ [^\r\n]*$", patch, re.MULTILINE):
        raise InputError(
            f"{path}: has colours, indents or line ends that git does not read. "
            "Write it with 'git diff --no-color --output=FILE'."
        )
    return patch


def filling(folder: Path) -> AbstractContextManager[None]:
    if folder.is_file() or (folder / TASK_FILES[0]).exists():
        raise InputError(f"{folder}: is a file or one task. Give -o a folder to put tasks in.")
    return sole_writer(folder)


def task_files(
    note: str, settings: dict[str, Any], statement: str, gold_patch: bytes, test_patch: bytes
) -> dict[str, bytes]:
    written = yaml.safe_dump({"format": FORMAT_VERSION} | settings, sort_keys=False, width=10**6)
    texts = (f"# {note}\n{written}", f"{statement}\n")
    return dict(zip(TASK_FILES, (*map(str.encode, texts), gold_patch, test_patch), strict=True))
