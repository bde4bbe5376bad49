"""Sandboxes that are containers."""

import os
import re
import shlex
import shutil
import struct
import subprocess
import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from datetime import datetime
from http import HTTPStatus
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any, Literal

import docker
from docker.errors import APIError, ImageNotFound
from docker.types import LogConfig

from swe_eval.errors import InfrastructureError, InputError
from swe_eval.patch.paths import ROOT
from swe_eval.sandbox.base import BaseSandbox
from swe_eval.sandbox.channel import ChannelClosed, Connection, SocketConnection
from swe_eval.sandbox.disk import GB, capping_disk
from swe_eval.sandbox.program_files import MOUNT_POINT, ProgramFiles
from swe_eval.sandbox.provider import ImageProvider, ProviderContext
from swe_eval.sandbox.providers.docker_engine import (
    ENGINE_ERRORS,
    connect,
    engine_call,
    network_mode,
)
from swe_eval.sandbox.providers.docker_host import (
    describe_missing_caps,
    missing_caps,
    storage_folders,
)
from swe_eval.sandbox.providers.docker_images import (
    BASE_LABEL,
    CACHE_LABEL,
    ENVIRONMENT_IMAGE,
    Images,
    ImageStore,
)
from swe_eval.sandbox.providers.docker_layer import WritableLayer
from swe_eval.sandbox.providers.docker_volumes import mount_program
from swe_eval.tasks.task import Task
from swe_eval.util import ownership
from swe_eval.util.cache import cache_folder
from swe_eval.util.option_names import option

EXIT_SECONDS = 2
REMOVAL_SECONDS = 120  # for a container that has written very many files
# Under cgroup v2, and under v1.
_MEMORY_EVENTS = "cat /sys/fs/cgroup/{memory.events,memory/memory.oom_control}; true"
_WRITE_HOSTS = (
    "[[ -s /etc/hosts ]] || "
    r"printf '127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n' >/etc/hosts"
)


class DockerProvider(ImageProvider):
    """Keeps each environment as an image."""

    isolated = True
    grants_capabilities = True

    def __init__(self, context: ProviderContext) -> None:
        super().__init__(context)
        self._client = connect(context.workers)
        # Looking for a proxy and a login at each request is a third of its cost, and a Unix socket
        # has use for neither.
        self._client.api.trust_env = self._client.api.base_url != "http+docker://localhost"
        self._granted = context.config.capabilities or None
        self._users: dict[str, str | None] = {}  # by image, whose name says what it is built on
        self._images = Images(self._client, context.config, context.cancel)
        with engine_call():
            info = self._client.info()
            self.missing_caps = missing_caps(info, self._client.version())
        self.cpus = info["NCPU"]
        self.disks = storage_folders(info)
        self.warning = describe_missing_caps(self.missing_caps)

    def find_base(self, task: Task) -> str | None:
        name = self.context.config.image or task.spec.image
        with engine_call():
            return self._images.find(name) if name else None

    def fetch_base(self, task: Task, write_context: Callable[[Task, IO[bytes]], None]) -> str:
        if name := self.context.config.image:
            return self._images.pull(name, option("image"))
        if name := task.spec.image:
            return self._images.pull(name, f"{task.place}: image")
        with TemporaryFile() as context:
            write_context(task, context)
            context.seek(0)
            return self._images.build(task, context)

    def trim(self, cap_gb: float, busy: Collection[str], later: Collection[str]) -> None:
        with engine_call():
            ImageStore(self._client).trim(cap_gb * GB, busy, later)

    def close(self) -> None:
        self._client.close()

    def can_run_services(self, *, network: bool) -> bool:
        return network_mode(network).partition(":")[0] not in ("host", "container")

    def has(self, folder: Path) -> bool:
        with engine_call(), suppress(ImageNotFound):
            return bool(self._client.images.get(f"{ENVIRONMENT_IMAGE}:{folder.name}"))
        return False

    def remove(self, folder: Path) -> None:
        with engine_call():
            ImageStore(self._client).remove_environment(folder.name)

    @contextmanager
    def build(
        self, folder: Path, base: str, task: Task, layer: Path | None
    ) -> Iterator[BaseSandbox]:
        network = task.spec.setup_network and not task.image_tree
        image = f"{ENVIRONMENT_IMAGE}:{layer.name}" if layer else base
        labels = {CACHE_LABEL: str(cache_folder()), BASE_LABEL: base}  # which the image inherits
        with self._container(image, task, labels, network_mode=network_mode(network)) as box:
            if not (task.image_tree or layer):
                self._empty_tree(box)
            yield box
            # A container that the user starts from the image must not inherit an owner.
            # They are given as changes, since Podman ignores `conf`.
            changes: Any = [f'LABEL {name}=""' for name in ownership.labels()]
            with engine_call():
                self._client.api.commit(box.id, ENVIRONMENT_IMAGE, folder.name, changes=changes)

    def _empty_tree(self, box: "DockerSandbox") -> None:
        """Remove the image's own tree, which may hold later commits."""
        user = box.chore("echo $UID:$GROUPS").decode().strip()
        reset = ["bash", "-c", f"rm -rf {ROOT} && mkdir {ROOT} && chown {user} {ROOT}"]
        with engine_call():
            status, output = self._client.containers.get(box.id).exec_run(reset, user="0")
        if status != 0:
            raise InfrastructureError(f"Could not empty {ROOT} in the image: {output!r}")

    def start(
        self, folder: Path, task: Task, network: bool, keep: bool
    ) -> AbstractContextManager[BaseSandbox]:
        return self._start(folder, task, network, keep)

    def start_for_grading(
        self, folder: Path, task: Task, network: bool
    ) -> AbstractContextManager[BaseSandbox]:
        return self._start(folder, task, network, keep=False, cap_add=self._granted)

    @contextmanager
    def start_with_program(
        self, folder: Path, task: Task, network: bool, keep: bool, program: ProgramFiles
    ) -> Iterator[tuple[BaseSandbox, str]]:
        with engine_call():
            mount = mount_program(self._client, program, f"{ENVIRONMENT_IMAGE}:{folder.name}")
        with self._start(folder, task, network, keep, mounts=[mount]) as box:
            yield box, f"{MOUNT_POINT}/{program.name}"

    @contextmanager
    def _start(
        self, folder: Path, task: Task, network: bool, keep: bool, **host_config: Any
    ) -> Iterator[BaseSandbox]:
        image = f"{ENVIRONMENT_IMAGE}:{folder.name}"
        if image not in self._users:
            with engine_call():
                self._users[image] = self._client.images.get(image).attrs["Config"].get("User")
        # Setting up an empty network is a third of a container's cost. All that we need of it
        # is /etc/hosts, which root can write for itself.
        bare = not network and self._users[image] in (None, "", "0")
        settings = self._limits(task, network) | host_config
        with self._container(image, task, keep=keep, network_disabled=bare, **settings) as box:
            if bare:
                box.chore(_WRITE_HOSTS)
            with capping_disk(box, self.disks[0], task.spec.disk_mb):
                yield box

    @contextmanager
    def start_base(self, base: str, task: Task, network: bool) -> Iterator[BaseSandbox]:
        with (
            self._container(
                base, task, cap_add=self._granted, **self._limits(task, network)
            ) as box,
            capping_disk(box, self.disks[0], task.spec.disk_mb),
        ):
            yield box

    def _limits(self, task: Task, network: bool) -> dict[str, Any]:
        limits: dict[str, Any] = {
            "network_mode": network_mode(network),
            "security_opt": ["no-new-privileges"],
        }
        if "CPU" not in self.missing_caps:
            limits["nano_cpus"] = int(min(task.spec.cpus, self.cpus) * 1e9)
        if "memory" not in self.missing_caps:
            limits["mem_limit"] = limits["memswap_limit"] = f"{task.spec.memory_mb}m"
        if "processes" not in self.missing_caps:
            limits["pids_limit"] = task.spec.processes
        return limits

    @contextmanager
    def _container(
        self,
        image: str,
        task: Task,
        labels: dict[str, str] | None = None,
        keep: bool = False,
        network_disabled: bool = False,
        **host_config: Any,
    ) -> Iterator["DockerSandbox"]:
        api = self._client.api
        # A benchmark's harness runs as root. Harbor keeps the image's user and working directory.
        keeps_image_defaults = bool(task.image_tree and task.image_tree.search)
        # The reaper is for a container that was made and not yet started. After that, stdin
        # closes when we go: bash exits, and the engine removes the container.
        with ownership.reaped():
            with engine_call():
                container = api.create_container(
                    image,
                    entrypoint=["bash", "-s"],
                    command=[],
                    stdin_open=True,
                    detach=keep,  # leaves stdin open when we disconnect
                    user="0" if task.image_tree and not keeps_image_defaults else None,
                    working_dir=None if keeps_image_defaults else "/",
                    network_disabled=network_disabled,
                    labels=ownership.labels()
                    | {ownership.KEPT_LABEL: "yes" if keep else ""}
                    | (labels or {}),
                    healthcheck={"test": ["NONE"]},
                    use_config_proxy=False,  # a proxy's address can hold a password
                    host_config=api.create_host_config(
                        auto_remove=True, log_config=LogConfig(type="none"), **host_config
                    ),
                )["Id"]
                try:
                    streams = {"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1}
                    attached = api.attach_socket(container, streams)
                    api.start(container)
                except BaseException:
                    _remove(self._client, container)
                    raise
            frames = _Frames(attached)
            cancel = self.context.cancel
            with DockerSandbox(self._client, container, frames, cancel, task.root) as box:
                if keep:
                    box.kept = f"docker exec -it -w {task.root} {container[:12]} bash"
                yield box


class _Frames(SocketConnection):
    """The engine's attach stream, in which each piece of output has an 8-byte header."""

    def __init__(self, attached: Any) -> None:
        # Over a Unix socket or plain TCP, docker-py returns a file that wraps the socket.
        super().__init__(getattr(attached, "_sock", attached))
        self._attached = attached
        self._pending = b""

    def receive(self) -> bytes:
        while True:
            if len(self._pending) >= 8:
                end = 8 + struct.unpack_from(">L", self._pending, 4)[0]
                if len(self._pending) >= end:
                    frame, self._pending = self._pending[8:end], self._pending[end:]
                    if frame:
                        return frame
                    continue
            if not (data := super().receive()):
                return b""
            self._pending += data

    def close(self) -> None:
        self._attached._response.close()
        self.socket.close()


class DockerSandbox(BaseSandbox):
    """A container whose first process is the channel's bash."""

    def __init__(
        self,
        client: docker.DockerClient,
        id: str,
        frames: _Frames,
        cancel: threading.Event,
        root: str,
    ) -> None:
        super().__init__(frames, cancel, root, "/tmp")
        self.id = id
        self._client = client
        self._frames = frames
        self._stream: _Frames | None = None
        self._memory_kills = 0

    def close(self) -> None:
        if self.kept:
            with suppress(InfrastructureError, ChannelClosed):
                self.end_processes()
                self._channel.evaluate("exec sleep infinity")  # Podman ends the input when we go
        elif self._channel.was_cancelled or not self._exit():
            _remove(self._client, self.id)
        self._frames.close()
        if self._stream:
            self._stream.close()

    def _exit(self) -> bool:
        """End the container from inside, which costs the engine less than a kill does.

        Gives False if it has not gone at once, as a paused one will not.
        """
        try:
            self._channel.evaluate("exit")
            self._client.api.wait(self.id, timeout=EXIT_SECONDS, condition="removed")
        except (ChannelClosed, *ENGINE_ERRORS):
            return False
        return True

    def open_stream(self, command: str) -> Connection:
        script = f"exec 2>/dev/null; {self._entering}; {command}"
        with engine_call():
            started = self._client.api.exec_create(
                self.id, ["bash", "-c", script], stdin=True, stderr=False
            )
            self._stream = _Frames(self._client.api.exec_start(started["Id"], socket=True))
        return self._stream

    def _writable_layer(self) -> WritableLayer | None:
        with suppress(*ENGINE_ERRORS):
            return WritableLayer.of(self._client.api.inspect_container(self.id))
        return None

    def written_folders(self, tops: list[str]) -> list[str] | None:
        if not (layer := self._writable_layer()):
            return None
        # The layer knows the tree only by a path with no link in it.
        root = os.fsdecode(self.chore(f"cd {shlex.quote(self.root)} && pwd -P; true"))
        return layer.written_folders(self.root, tops) if root == f"{self.root}\n" else None

    def written_bytes(self) -> int:
        # The layer is read first, since the engine would walk the whole image to measure it.
        layer = self._writable_layer()
        size = layer.size() if layer else None
        if size is not None:
            return size
        with suppress(*ENGINE_ERRORS, IndexError):  # it may have gone
            found = self._client.api.containers(size=True, filters={"id": self.id})
            return int(found[0].get("SizeRw") or 0)
        return 0

    def is_paused(self) -> bool:
        with suppress(*ENGINE_ERRORS):
            return bool(self._client.api.inspect_container(self.id)["State"]["Paused"])
        return False

    def _kill(self) -> None:
        _remove(self._client, self.id)

    def _attach(self, command: list[str], has_terminal: bool) -> int:
        if not (client := shutil.which("docker")):
            raise InputError(
                "A shell needs the 'docker' command. "
                f"Install it, or add {option('sandbox', 'local')}."
            )
        return subprocess.call([client, "exec", "-it" if has_terminal else "-i", self.id, *command])

    def newly_out_of_memory(self) -> bool:
        earlier = self._memory_kills
        counted = re.search(rb"oom_kill (\d+)", self.chore(_MEMORY_EVENTS))
        self._memory_kills = int(counted[1]) if counted else 0
        return self._memory_kills > earlier

    def _cause_inside(self) -> Literal["memory", "other"] | None:
        # The container may be gone already, but the engine's events tell how it ended.
        with suppress(*ENGINE_ERRORS):
            self._client.api.wait(self.id, timeout=5, condition="removed")
        try:
            now = datetime.fromisoformat(self._client.info()["SystemTime"]).timestamp()
            query: dict[str, Any] = {"since": 1, "until": f"{now:.6f}", "decode": True}
            with closing(self._client.events(filters={"container": self.id}, **query)) as stream:
                events = {event["Action"]: event["Actor"]["Attributes"] for event in stream}
        except ENGINE_ERRORS:
            return None
        if "die" not in events or "kill" in events:
            return None
        if events["die"].get("exitCode") != "137":
            return "other"
        # Nothing inside can send process 1 a SIGKILL, except by using up the memory.
        return "memory" if "oom" in events else None


def _remove(client: docker.DockerClient, container: str) -> None:
    # If this fails, the container is gone or goes by itself once its stdin closes.
    with suppress(*ENGINE_ERRORS):
        try:
            client.api.remove_container(container, force=True, v=True)
        except APIError as error:
            # The engine is removing it already. Until that is done, its image cannot be removed.
            if error.status_code == HTTPStatus.CONFLICT:
                client.api.wait(container, timeout=REMOVAL_SECONDS, condition="removed")
