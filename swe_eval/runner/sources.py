"""The repositories of a batch's tasks, checked before anything is spent."""

import threading
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Protocol

from swe_eval.errors import InputError
from swe_eval.grading.grader import require_gradable
from swe_eval.patch.git_objects import require_git
from swe_eval.sandbox.config import SandboxConfig
from swe_eval.sandbox.mirrors import SubmoduleFinder
from swe_eval.sandbox.source import SourceCommit, find_source
from swe_eval.tasks.gold import GoldTree
from swe_eval.tasks.task import Task
from swe_eval.util.parallel import in_parallel

CHECKS_AT_ONCE = 4


class Materials(Protocol):
    """What an environment is built from. On a cluster's node, it has to be sent for."""

    private_folders: Sequence[Path]  # which a local sandbox must not see

    def commit(self, task: Task) -> str: ...
    def source(self, task: Task) -> SourceCommit: ...
    def write_context(self, task: Task, context: IO[bytes]) -> None: ...


class Sources:
    def __init__(self, tasks: Sequence[Task], machine: SandboxConfig, *private: Path) -> None:
        """Raises InputError if a repository, commit or patch is wrong or missing."""
        require_git()
        self.references: dict[str, GoldTree] = {}
        self._sources: dict[str, SourceCommit] = {}
        self._finder = SubmoduleFinder()
        for task in tasks:
            require_gradable(task)
            if task.image_tree and machine.sandbox != "docker":
                raise InputError(
                    f"{task.id}: runs in its official image, which needs --sandbox docker."
                )
        own = [task for task in tasks if not task.image_tree]
        problems = dict(in_parallel(self._check, own, CHECKS_AT_ONCE, threading.Event()))
        if any(problems.values()):
            raise InputError("\n".join(filter(None, (problems[task.id] for task in own))))
        folders = {path for task in tasks for path in (task.folder, task.repository_folder) if path}
        self.private_folders: Sequence[Path] = [*private, *folders]

    def commit(self, task: Task) -> str:
        return str(task.spec.base_commit) if task.image_tree else self._sources[task.id].commit

    def source(self, task: Task) -> SourceCommit:
        return self._sources[task.id]

    def write_context(self, task: Task, context: IO[bytes]) -> None:
        from swe_eval.sandbox.providers.docker_images import write_build_context

        write_build_context(task, context)

    def add(self, task: Task) -> None:
        if not task.image_tree:
            source = self._sources[task.id] = find_source(task, self._finder)
            with source.open() as (trees, tree):
                self.references[task.id] = GoldTree.of(task, trees, tree)

    def _check(self, task: Task) -> tuple[str, str | None]:
        try:
            self.add(task)
        except InputError as error:
            return task.id, str(error)
        return task.id, None
