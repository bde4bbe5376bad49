"""Sandboxes that are containers."""

import os
import struct
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Any

import docker
from docker.errors import DockerException, ImageNotFound
from docker.types import LogConfig

from swe_eval.errors import InfrastructureError, InputError
from swe_eval.redaction import redact
from swe_eval.sandbox.channel import SocketConnection
from swe_eval.sandbox.images import ENGINE_ERRORS, image_digest, network_mode
from swe_eval.sandbox.sandbox import ROOT, FileStamp, Sandbox
from swe_eval.tasks.task import Task

LABEL = "swe-eval.runner-pid"
ENVIRONMENT_IMAGE = "swe-eval-environment"
API_SECONDS = 600  # saving a large environment is one slow call

# find is not in coreutils. Batches keep stat's arguments under the kernel's limit.
_SCAN = f"""cd {ROOT} || exit 0
LC_ALL=C; shopt -s globstar dotglob nullglob; all=(**)
for ((i = 0; i < ${{#all[@]}}; i += 400)); do
  stat --printf '%f %s %i:%.9Z %n\\0' -- "${{all[@]:i:400}}" || exit
done"""


def connect(workers: int = 1) -> docker.DockerClient:
    try:
        return docker.from_env(timeout=API_SECONDS, max_pool_size=2 * workers + 8)
    except DockerException as error:
        where = redact(os.environ.get("DOCKER_HOST", "its default address"))
        if "Permission denied" in str(error):
            remedy = "Add your user to the 'docker' group"
        else:
            remedy = "Start it or correct DOCKER_HOST"
        raise InputError(
            f"The Docker engine cannot be reached at {where}. {remedy}, or use --sandbox local."
        ) from None


class DockerBackend:
    isolated = True

    def __init__(self, image: str | None, cancel: threading.Event, workers: int = 1) -> None:
        self._client = connect(workers)
        self._image = image
        self._cancel = cancel
        self._cpus: int = self._client.info()["NCPU"]

    def base(self, task: Task) -> str:
        return image_digest(self._client, task, self._image)

    def has(self, folder: Path) -> bool:
        with _engine(), suppress(ImageNotFound):
            return bool(self._client.images.get(f"{ENVIRONMENT_IMAGE}:{folder.name}"))
        return False

    @contextmanager
    def build(self, folder: Path, base: str, network: bool) -> Iterator[Sandbox]:
        with self._container(base, network_mode=network_mode(network)) as box:
            # The image's own tree may hold later commits, so none of it is kept.
            owner = box.chore("echo $UID:$GROUPS").decode().strip()
            reset = ["bash", "-c", f"rm -rf {ROOT} && mkdir {ROOT} && chown {owner} {ROOT}"]
            with _engine():
                status, output = self._client.containers.get(box.id).exec_run(reset, user="0")
            if status != 0:
                raise InfrastructureError(f"Could not empty {ROOT} in the image: {output!r}")
            yield box
            with _engine():
                self._client.api.commit(box.id, ENVIRONMENT_IMAGE, folder.name)

    def start(self, folder: Path, task: Task, network: bool) -> "DockerSandbox":
        return self._container(
            f"{ENVIRONMENT_IMAGE}:{folder.name}",
            network_mode=network_mode(network),
            nano_cpus=int(min(task.spec.cpus, self._cpus) * 1e9),
            mem_limit=f"{task.spec.memory_mb}m",
            memswap_limit=f"{task.spec.memory_mb}m",
            pids_limit=task.spec.processes,
            security_opt=["no-new-privileges"],
        )

    def _container(self, image: str, **host_config: Any) -> "DockerSandbox":
        api = self._client.api
        with _engine():
            # Open stdin without `detach` is closed when we disconnect. bash then exits and the
            # engine removes the container, even if this process was killed outright.
            container = api.create_container(
                image,
                entrypoint=["bash", "-s"],
                command=[],
                stdin_open=True,
                working_dir="/",
                labels={LABEL: str(os.getpid())},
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
        return DockerSandbox(self._client, container, _Frames(attached), self._cancel)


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


class DockerSandbox(Sandbox):
    def __init__(
        self, client: docker.DockerClient, id: str, frames: _Frames, cancel: threading.Event
    ) -> None:
        super().__init__(frames, cancel, ROOT, "/tmp")
        self.id = id
        self._client = client
        self._frames = frames

    def close(self) -> None:
        _remove(self._client, self.id)
        self._frames.close()

    def scan(self) -> dict[str, FileStamp]:
        files = {}
        for entry in self.chore(_SCAN).split(b"\0")[:-1]:
            mode, size, version, path = os.fsdecode(entry).split(" ", 3)
            if int(mode, 16) & 0o170000 in (0o100000, 0o120000):
                files[path] = FileStamp(int(size), version)
        return files

    def _ended_from_inside(self) -> bool:
        # The container may be gone already, but the engine's events tell how it ended.
        with suppress(*ENGINE_ERRORS):
            self._client.api.wait(self.id, timeout=5, condition="removed")
        try:
            now = datetime.fromisoformat(self._client.info()["SystemTime"]).timestamp()
            query: dict[str, Any] = {"since": 1, "until": f"{now:.6f}", "decode": True}
            with closing(self._client.events(filters={"container": self.id}, **query)) as stream:
                events = {event["Action"]: event["Actor"]["Attributes"] for event in stream}
        except ENGINE_ERRORS:
            return False
        if "die" not in events or "kill" in events:
            return False
        # Nothing inside can send process 1 a SIGKILL, except by using up the memory.
        return "oom" in events or events["die"].get("exitCode") != "137"


def _remove(client: docker.DockerClient, container: str) -> None:
    # If this fails, the container is gone or goes by itself once its stdin closes.
    with suppress(*ENGINE_ERRORS):
        client.api.remove_container(container, force=True, v=True)


@contextmanager
def _engine() -> Iterator[None]:
    try:
        yield
    except ENGINE_ERRORS as error:
        reason = getattr(error, "explanation", None) or error
        raise InfrastructureError(f"The Docker engine failed: {redact(str(reason))}") from None
