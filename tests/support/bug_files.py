"""A toy task format, as a newcomer would write it: one NAME.bug.toml file for each task."""

import tomllib
from functools import partial
from pathlib import Path

from swe_eval import InputError
from swe_eval.tasks.formats import TaskFormat
from swe_eval.tasks.task import Task, TaskSpec
from swe_eval.util.files import Settings, read_text, validate_fields


class BugFiles(TaskFormat):
    private_files = ("*.bug.toml",)

    def recognizes(self, path):
        return any(path.glob("*.bug.toml"))

    def find_tasks(self, source):
        files = Path(source.path).absolute().glob("*.bug.toml")
        return {file.name.removesuffix(".bug.toml"): partial(read_bug, file) for file in files}


class Bug(Settings):
    problem: str
    tests: str
    fix: str | None = None
    settings: TaskSpec


def read_bug(file):
    try:
        bug = validate_fields(Bug, tomllib.loads(read_text(file)), file)
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{file}: {error}") from None
    return Task(
        id=file.name.removesuffix(".bug.toml"),
        place=str(file),
        folder=file.parent,
        spec=bug.settings,
        problem_statement=bug.problem,
        test_patch=bug.tests.encode(),
        gold_patch=bug.fix.encode() if bug.fix else None,
        validation_path=file.with_suffix(".validation.json"),
    )
