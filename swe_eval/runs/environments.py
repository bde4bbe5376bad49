"""The environments of a batch: checked before anything is spent, and built when first wanted."""

import logging
import shutil
import threading
from collections.abc import Sequence
from pathlib import Path

from swe_eval.errors import InfrastructureError, InputError
from swe_eval.files import shipped
from swe_eval.grading.pytest_runner import check_toolchain
from swe_eval.grading.reference import Reference
from swe_eval.sandbox.environment import Environment, environment_key, find_or_build
from swe_eval.sandbox.sandbox import Backend, SandboxKind
from swe_eval.sandbox.source import Source, cache_folder, find_source, repository_folder
from swe_eval.sandbox.trees import open_trees
from swe_eval.tasks.task import Task

log = logging.getLogger(__name__)


class Environments:
    def __init__(
        self,
        tasks: Sequence[Task],
        sandbox: SandboxKind,
        *,
        image: str | None,
        unsafe: bool,
        workers: int,
        cancel: threading.Event,
        hidden: Sequence[Path] = (),
    ) -> None:
        """Raises InputError if a repository, commit, patch, engine or image is wrong or missing."""
        if not shutil.which("git"):
            raise InputError("git is not on the PATH. Install git 2.32 or later.")
        self.cancel = cancel
        self.sources: dict[str, Source] = {}
        self.references: dict[str, Reference] = {}
        self.bases: dict[str, str] = {}
        self._failures: dict[str, InfrastructureError] = {}  # by task id or environment key
        self._locks: dict[str, threading.Lock] = {}
        self._check_tasks(tasks)
        self.backend = self._open_backend(tasks, sandbox, image, unsafe, workers, hidden)
        self._find_bases(tasks, image)

    def of(self, task: Task) -> Environment:
        if task.id in self._failures:
            raise InfrastructureError(self._failures[task.id])
        source, base = self.sources[task.id], self.bases[task.id]
        key = environment_key(task, source, base)
        with self._locks.setdefault(key, threading.Lock()):
            if key in self._failures:  # a setup that failed is not run again for every attempt
                raise InfrastructureError(self._failures[key])
            try:
                environment = find_or_build(task, source, self.backend, base, check_toolchain)
            except InfrastructureError as error:
                self._failures[key] = error
                raise
        with environment.trees() as trees:  # setup may have changed a file that a patch needs
            Reference.of(task, trees, environment.snapshot)
        return environment

    def _check_tasks(self, tasks: Sequence[Task]) -> None:
        problems = []
        for task in tasks:
            try:
                source = self.sources[task.id] = find_source(task)
                with open_trees(source.objects) as trees:
                    self.references[task.id] = Reference.of(task, trees, source.commit)
            except InputError as error:
                problems.append(str(error))
        if problems:
            raise InputError("\n".join(problems))

    def _open_backend(
        self,
        tasks: Sequence[Task],
        sandbox: SandboxKind,
        image: str | None,
        unsafe: bool,
        workers: int,
        hidden: Sequence[Path],
    ) -> Backend:
        if sandbox == "docker":
            from swe_eval.sandbox.docker import DockerBackend

            return DockerBackend(image, self.cancel, workers)
        if sandbox != "local":
            raise InputError(f"--sandbox: there is no '{sandbox}'. Use docker or local.")
        from swe_eval.sandbox.local import LocalBackend

        secret = {*hidden, Path.home(), cache_folder(), shipped("tasks"), shipped("trajectories")}
        secret |= {
            path for task in tasks for path in (task.folder, repository_folder(task)) if path
        }
        return LocalBackend(unsafe, list(secret), self.cancel)

    def _find_bases(self, tasks: Sequence[Task], image: str | None) -> None:
        found: dict[str, str | InfrastructureError] = {}
        for task in tasks:
            name = (
                image or task.spec.image or str((task.folder / str(task.spec.dockerfile)).resolve())
            )
            if name not in found:
                try:
                    found[name] = self.backend.base(task)
                except InfrastructureError as error:
                    found[name] = error
            if isinstance(base := found[name], str):
                self.bases[task.id] = base
            else:
                self._failures[task.id] = base
        if not self.bases:
            raise InputError(next(iter(self._failures.values())))
        for failure in found.values():
            if not isinstance(failure, str):
                log.warning("%s Its tasks will end in errors, and the others will run.", failure)
