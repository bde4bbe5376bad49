"""Where a batch's sandboxes are: on this machine, or on a cluster."""

import threading
from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager
from importlib.util import find_spec
from typing import Protocol

from swe_eval.errors import InfrastructureError, InputError
from swe_eval.runs.batch.options import BatchOptions
from swe_eval.runs.machines.environments import Environments
from swe_eval.runs.machines.sources import Sources
from swe_eval.runs.machines.station import Station
from swe_eval.tasks.task import Task


class MachineLost(InfrastructureError):
    """The station's machine has gone, and another may do the same work."""


class Executor(Protocol):
    isolated: bool
    cpus: int

    def find_bases(self, tasks: Sequence[Task]) -> dict[str, str]: ...
    def require_some_base(self, tasks: Sequence[Task]) -> None: ...
    def station(self, task: Task, *, grading: bool) -> AbstractContextManager[Station]: ...
    def require_space(self) -> None: ...
    def trim(self, busy: Collection[str], later: Collection[str]) -> None: ...
    def close(self) -> None: ...


def open_executor(sources: Sources, options: BatchOptions, cancel: threading.Event) -> Executor:
    if options.executor == "local":
        return Environments(sources, options, cancel, options.workers + (options.graders or 0))
    if not find_spec("ray"):
        raise InputError("--executor ray needs Ray. Install it: pip install 'swe-eval[ray]'")
    from swe_eval.runs.machines.cluster import Cluster

    return Cluster(sources, options, cancel)
