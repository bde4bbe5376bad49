"""Sandboxes on an existing Ray cluster.

The agent loop stays here. So keys never travel, each step is in the run folder as it happens, and
one budget and one rate limit hold for all nodes.
"""

import io
import json
import logging
import os
import socket
import tarfile
import threading
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any, cast

import ray
from ray._private import ray_constants
from ray.exceptions import RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from swe_eval.errors import Cancelled, DiskFull, InfrastructureError, InputError, PullLimited
from swe_eval.options import SandboxConfig
from swe_eval.sandbox.caps import merge_missing_caps
from swe_eval.sandbox.pool import MachineLost, Materials, warn_once
from swe_eval.sandbox.provider import base_name, builds_base
from swe_eval.sandbox.providers import ray_node
from swe_eval.sandbox.providers.ray_node import NodeSetup, Parcel, Part, Survey, Wanted
from swe_eval.sandbox.workspace import Workspace
from swe_eval.tasks.task import Task
from swe_eval.util.option_names import is_command_line, option
from swe_eval.util.ownership import temporary_folder
from swe_eval.util.redaction import redact

log = logging.getLogger(__name__)

# What Ray sets aside. An agent's sandbox is mostly idle, and must leave room for a grader.
AGENT_CPUS, GRADER_CPUS = 0.1, 0.5
CALLS_AT_ONCE = 4  # a command, its interruption, and the stream's two directions
PATIENCE_SECONDS = 60
_JOB_VARIABLE = "RAY_JOB_CONFIG_JSON_ENV_VAR"
_WorkspaceHost: Any = ray.remote(ray_node.WorkspaceHost)


class Cluster:
    """A pool whose workspaces are Ray actors, each using the chosen provider on its own node."""

    def __init__(
        self,
        materials: Materials,
        config: SandboxConfig,
        address: str | None,
        cancel: threading.Event,
    ) -> None:
        """Raises InputError, naming the node, unless each is fit to work."""
        self._materials, self._cancel = materials, cancel
        self._config = config
        self._setup = NodeSetup(config, is_command_line())
        self._packing = threading.Semaphore(2)  # each holds a repository in memory
        self._connected_here = not ray.is_initialized()
        if self._connected_here:
            _connect(address or os.environ.get("RAY_ADDRESS") or "auto")
        try:
            _warn_of_earlier_upload()
            self.cpus = max(int(ray.cluster_resources().get("CPU", 0)), 1)
            surveys = self._check_nodes()
            self.isolated = all(survey.isolated for survey in surveys)
            self.missing_caps = merge_missing_caps(*(survey.missing_caps for survey in surveys))
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        if self._connected_here:
            ray.shutdown()

    def find_bases(self, tasks: Sequence[Task]) -> dict[str, str]:
        name = partial(base_name, config=self._config)
        kinds = list({name(task): task for task in tasks}.values())
        first: dict[str, tuple[str, str]] = {}
        for node, (*_, bases) in self._survey(ray_node.survey, self._setup, kinds).items():
            for task in (task for task in kinds if task.id in bases):
                other, base = first.setdefault(name(task), (node, bases[task.id]))
                if base != bases[task.id]:
                    raise InputError(
                        f"{name(task)} is {base} on node {other}, and {bases[task.id]} on node "
                        f"{node}. Give every node the same."
                    )
        return {task.id: first[name(task)][1] for task in tasks if name(task) in first}

    def require_some_base(self, tasks: Sequence[Task]) -> None:
        """Do nothing: each node pulls and builds for itself, when it has the need."""

    def require_space(self) -> None:
        """Do nothing: each node watches its own disks."""

    def has_one_base(self, task: Task) -> bool:
        return not builds_base(task, self._config)  # each node's build has a digest of its own

    def trim(self, cap_gb: float, busy: Collection[str], later: Collection[str]) -> None:
        for pending in _on_each_node(ray_node.trim, self._setup, cap_gb, busy, later).values():
            with suppress(InputError, DiskFull, Cancelled):
                self._get(pending, PATIENCE_SECONDS)

    @contextmanager
    def workspace(self, task: Task, *, grading: bool) -> Iterator[Workspace]:
        with ExitStack() as cleanup:
            host, node = self._start_host(GRADER_CPUS if grading else AGENT_CPUS, cleanup)
            workspace = _RemoteWorkspace(host, node, self._get)
            materials = self._materials
            parcel = Parcel(
                materials.commit(task),
                materials.private_folders,
                materials.check,
                materials.find_details,
            )
            while part := workspace.open(self._setup, task, parcel):
                log.info("%s: sending its %s to node %s", task.id, part, workspace.node)
                with self._packing:
                    parcel.parts[part] = self._pack(task, part)
            del parcel
            yield cast(Workspace, workspace)
            with suppress(MachineLost):  # its work is done
                self._get(host.close.remote())

    def _start_host(self, cpus: float, cleanup: ExitStack) -> tuple[Any, str]:
        """Start an actor, and give it with its node's address.

        Ray may choose a node that it does not yet know to be dead, so this keeps trying.
        """
        deadline = time.monotonic() + 2 * PATIENCE_SECONDS
        while True:
            host = _WorkspaceHost.options(
                num_cpus=cpus, scheduling_strategy="SPREAD", max_concurrency=CALLS_AT_ONCE
            ).remote()
            cleanup.callback(ray.kill, host)
            started = host.address.remote()
            while not self._is_ready(started, PATIENCE_SECONDS):
                log.warning("An attempt is waiting for room on the cluster; see 'ray status'.")
            try:
                return host, self._get(started)
            except MachineLost:
                if time.monotonic() > deadline:
                    raise
                self._cancel.wait(1)

    def _check_nodes(self) -> list[Survey]:
        """Check that every node has our code and can work. Gives what each says of itself."""
        if not (codes := self._survey(ray_node.fingerprint)):
            raise InputError("The Ray cluster has no node with a CPU. Add one with 'ray start'.")
        if other := [node for node, code in codes.items() if code != ray_node.fingerprint()]:
            raise InputError(f"Node {other[0]} has another swe-eval. Install the same one on it.")
        surveys = self._survey(ray_node.survey, self._setup, [])
        for node, survey in surveys.items():
            if survey.warning:
                warn_once(f"On node {node}: {survey.warning}")
        return list(surveys.values())

    def _survey(self, function: Callable[..., Any], *arguments: Any) -> dict[str, Any]:
        found = {}
        for node, pending in _on_each_node(function, *arguments).items():
            try:
                found[node] = self._get(pending, 2 * PATIENCE_SECONDS)
            except MachineLost as error:  # such as one that died just before we came
                log.warning("Node %s is left out. %s", node, error)
            except Exception as error:
                problem = str(error).strip().rpartition("\n")[2]
                if "No module named" in problem:
                    problem += ". Install swe-eval in the Python that runs Ray there."
                raise InputError(f"Node {node}: {problem}") from None
        return found

    def _pack(self, task: Task, part: Part) -> bytes:
        archive = io.BytesIO()
        if part == "context":
            self._materials.write_context(task, archive)
        else:
            with temporary_folder() as folder, tarfile.open(fileobj=archive, mode="w") as tar:
                self._materials.source(task).copy_to(folder)
                tar.add(folder, ".")
        return archive.getvalue()

    def _is_ready(self, pending: Any, seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while not ray.wait([pending], timeout=0.2)[0]:
            if self._cancel.is_set():
                raise Cancelled
            if time.monotonic() > deadline:
                return False
        return True

    def _get(self, pending: Any, seconds: float = float("inf")) -> Any:
        if self._cancel.is_set():
            raise Cancelled
        if not self._is_ready(pending, seconds):
            raise MachineLost(f"A node gave no answer within {seconds:g} s.")
        try:
            return ray.get(pending)
        except RayTaskError as error:
            ours = (InputError, InfrastructureError, DiskFull, PullLimited, Wanted)
            raise (error.cause if isinstance(error.cause, ours) else error) from None
        except RayError as error:
            raise MachineLost(f"A node or its worker was lost ({type(error).__name__}).") from None


class _RemoteWorkspace:
    """Stands in for a Workspace, and sends each call of a method to its actor."""

    def __init__(self, host: Any, node: str, get: Callable[[Any], Any]) -> None:
        self._host, self.node, self._get = host, node, get

    def open(self, setup: NodeSetup, task: Task, parcel: Parcel) -> Part | None:
        """Open the workspace, or give the part that the node needs before it can."""
        try:
            self._get(self._host.open.remote(setup, task, parcel))
        except Wanted as wanted:
            return cast(Part, wanted.args[0])
        except MachineLost:
            raise
        except (InfrastructureError, DiskFull, PullLimited) as error:
            raise type(error)(f"On node {self.node}: {error}") from None
        return None

    def leave(self) -> str | None:
        way_in = self._call("leave")
        return f"on node {self.node}, {way_in}" if way_in else None

    def __getattr__(self, method: str) -> Callable[..., Any]:
        return partial(self._call, method)

    def _call(self, method: str, *arguments: Any, **options: Any) -> Any:
        return self._get(self._host.call.remote(method, *arguments, **options))


def _connect(address: str) -> None:
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    try:
        _prevent_uploads()
        if address != "auto":  # Ray itself would go on trying for many minutes
            host, _, port = address.removeprefix("ray://").rpartition(":")
            socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
    except (OSError, ValueError, RuntimeError) as error:
        raise InputError(
            f"{option('executor', 'ray')}: cannot join a cluster at '{address}' "
            f"({redact(str(error))[:300]}). Start one with 'ray start --head', and check "
            f"{option('ray_address')} and Ray's token."
        ) from None


def _prevent_uploads() -> None:
    """Turn off all that makes Ray send the working folder, which may hold keys, as it connects.

    This is never undone, since Ray connects again by itself if a thread calls it after shutdown.
    """
    # The variable of this name is read only once, and Ray may have been imported before us.
    ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV = False
    for name in ("RAY_RUNTIME_ENV_HOOK", "RAY_RUNTIME_ENV"):
        if os.environ.pop(name, None):
            log.warning("%s is ignored, since it could send your files to the cluster.", name)
    if described := os.environ.get(_JOB_VARIABLE):
        # The rest stays, since a submitted job may need it to find swe-eval on the nodes.
        job = json.loads(described)
        settings = job.get("runtime_env") or {}
        if "://" not in str(settings.get("working_dir")):
            settings.pop("working_dir", None)
        if modules := settings.get("py_modules"):
            settings["py_modules"] = [module for module in modules if "://" in module]
        os.environ[_JOB_VARIABLE] = json.dumps(job)


def _warn_of_earlier_upload() -> None:
    """Say so if the caller's own ray.init, or 'ray job submit', has sent a folder."""
    if ray.get_runtime_context().runtime_env.get("working_dir"):
        log.warning(
            "This Ray job was started with a working_dir, so that folder is on the cluster, with "
            "any keys in it. Under 'uv run', set RAY_ENABLE_UV_RUN_RUNTIME_ENV=0 to prevent that."
        )


def _on_each_node(function: Callable[..., Any], *arguments: Any) -> dict[str, Any]:
    remote: Any = ray.remote(function)
    return {
        f"{node['NodeManagerAddress']}:{node['NodeManagerPort']}": remote.options(
            num_cpus=0,
            max_retries=0,
            scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=False),
        ).remote(*arguments)
        for node in ray.nodes()  # type: ignore[no-untyped-call]
        if node["Alive"] and node["Resources"].get("CPU")
    }
