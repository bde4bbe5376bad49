"""The repositories of a batch's tasks, checked before anything is spent."""

from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import IO

from swe_eval.errors import InputError
from swe_eval.grading.grader import (
    check_toolchain,
    find_details,
    require_gradable,
    warn_of_missing_capability,
)
from swe_eval.options import SandboxConfig
from swe_eval.patch.git_objects import require_git
from swe_eval.sandbox.base import BaseSandbox
from swe_eval.sandbox.mirrors import SubmoduleFinder
from swe_eval.sandbox.provider import require_usable_for
from swe_eval.sandbox.source import SourceCommit, find_source, list_repository_folders
from swe_eval.tasks.gold import GoldTree
from swe_eval.tasks.task import Task
from swe_eval.util.parallel import in_parallel
from swe_eval.util.stopping import StopSignal

CHECKS_AT_ONCE = 4


class Sources:
    """The materials of some tasks: each one's repository at its bug commit, and its gold tree."""

    def __init__(self, tasks: Sequence[Task], config: SandboxConfig, *private: Path) -> None:
        """Raises InputError if a repository, commit or patch is wrong or missing."""
        require_git()
        self.references: dict[str, GoldTree] = {}
        self.check: Callable[[Task, BaseSandbox], None] = check_toolchain
        self.find_details = find_details
        self._sources: dict[str, SourceCommit] = {}
        self._finder = SubmoduleFinder()
        for task in tasks:
            require_gradable(task)
            require_usable_for(task, config)
            warn_of_missing_capability(task, config.capabilities)
        own = [task for task in tasks if not task.image_tree]
        problems = dict(in_parallel(self._try_to_add, own, CHECKS_AT_ONCE, StopSignal()))
        if any(problems.values()):
            raise InputError("\n".join(filter(None, (problems[task.id] for task in own))))
        folders = {task.folder for task in tasks}
        folders |= {folder for task in own for folder in list_repository_folders(task)}
        self.private_folders: Sequence[Path] = [*private, *folders]

    def require_no_key(self, tasks: Sequence[Task], keys: Collection[str]) -> None:
        """Raise InputError if an agent would find one of `keys` in its task's repository."""

        def check(task: Task) -> None:
            if path := self._sources[task.id].find_secrets(keys):
                raise InputError(
                    f"{task.place}: repo: {path} has the model's key, now or in an earlier commit, "
                    "so the agent could read it. Revoke that key, and use one that is not in the "
                    "repository."
                )

        by_commit = {self.commit(task): task for task in tasks if keys and not task.image_tree}
        list(in_parallel(check, by_commit.values(), CHECKS_AT_ONCE, StopSignal()))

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

    def _try_to_add(self, task: Task) -> tuple[str, str | None]:
        try:
            self.add(task)
        except InputError as error:
            return task.id, str(error)
        return task.id, None
