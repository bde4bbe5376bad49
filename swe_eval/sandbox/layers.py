"""Layers: a base and a task's shared_setup, which many commits' environments are built upon."""

import hashlib
import logging
import re
import shutil
from collections.abc import Mapping
from pathlib import Path

from filelock import FileLock

from swe_eval.sandbox.attributes import as_checked_out
from swe_eval.sandbox.cache import environment_named_by
from swe_eval.sandbox.sandbox import Backend
from swe_eval.sandbox.setup import run_setup
from swe_eval.sandbox.source import Source
from swe_eval.sandbox.trees import SYMLINK
from swe_eval.tasks.task import Task

log = logging.getLogger(__name__)

_OWN_VERSIONS = {"package.json": 1, "package-lock.json": 2}  # how often each states it


def layer_for(
    task: Task, source: Source, backend: Backend, base: str, seconds: float
) -> Path | None:
    """Built if need be. It sees the task's shared_files and nothing else of any commit."""
    spec = task.spec
    if not (spec.shared_setup or backend.is_slow_to_start):
        return None
    files = _shared_files(task, source) if spec.shared_setup else {}
    steps = spec.model_dump(include={"shared_setup", "setup_network", "env"})
    digests = {path: _digest(path, content) for path, content in files.items()}
    folder = environment_named_by("layer", base, spec.shared_setup and steps, digests)
    with FileLock(folder.with_suffix(".lock")):
        if not backend.has(folder):
            if spec.shared_setup:
                log.info("%s: running shared_setup, once for all that share it", task.id)
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            with backend.build(folder, base, task, None) as sandbox:
                sandbox.write_files(sandbox.root, files)
                run_setup(task, "shared_setup", sandbox, seconds)
    return folder


def _shared_files(task: Task, source: Source) -> Mapping[str, bytes]:
    with source.open() as (trees, tree):
        known = trees.entries(tree)
        entries = [known[p] for p in task.spec.shared_files if p in known]
        entries = as_checked_out(trees, tree, [e for e in entries if e.mode != SYMLINK])
        return dict(zip((entry.path for entry in entries), trees.contents(entries), strict=True))


def _digest(path: str, content: bytes) -> str:
    """A release changes the project's own version, and none of its dependencies."""
    if count := _OWN_VERSIONS.get(path):
        content = re.sub(rb'"version": *"[^"]*"', b"", content, count=count)
    return hashlib.sha256(content).hexdigest()
