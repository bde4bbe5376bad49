"""A folder that a command fills with tasks, and the files of each."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import yaml

from swe_eval.errors import InputError
from swe_eval.files import FORMAT_VERSION, sole_writer
from swe_eval.tasks.folders import TASK_FILES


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
