"""A Ray cluster of two nodes, each in namespaces of its own and joined only to the other."""

import os
import secrets
import shlex
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

from support.bench import command_line, wait_until

HEAD, WORKER = "10.77.0.1", "10.77.0.2"
RAY = Path(sys.executable).with_name("ray")
_SETTINGS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": secrets.token_hex(),
    # So that a dead node is noticed in seconds.
    "RAY_health_check_period_ms": "1000",
    "RAY_health_check_timeout_ms": "3000",
    "RAY_health_check_failure_threshold": "3",
}


class Node:
    def __init__(self, cache):
        self.cache = cache
        namespaces = ["--net", "--mount", "--pid", "--fork", "--mount-proc", "--kill-child"]
        # It lasts as long as its input, so it cannot outlive the tests.
        self._holder = subprocess.Popen(["unshare", *namespaces, "cat"], stdin=subprocess.PIPE)
        children = Path(f"/proc/{self._holder.pid}/task/{self._holder.pid}/children")
        wait_until(children.read_text)
        self.pid = children.read_text().strip()
        wait_until(lambda: Path(f"/proc/{self.pid}/comm").read_text() == "cat\n")

    def inside(self, *command):
        return ["nsenter", "-t", self.pid, "--net", "--mount", "--pid", *map(str, command)]

    def run(self, script):
        environment = os.environ | _SETTINGS | {"SWE_EVAL_CACHE": str(self.cache)}
        with tempfile.TemporaryFile() as said:  # Ray's daemons would hold a pipe open
            command = self.inside("bash", "-ec", script)
            status = subprocess.call(command, env=environment, stdout=said, stderr=said)
            said.seek(0)
            assert status == 0, said.read().decode()

    def kill(self):
        """Every process at once, as when a machine loses power."""
        self._holder.kill()
        self._holder.communicate()


@contextmanager
def two_nodes(caches, unshared):
    """The worker sees an empty folder in place of `unshared`."""
    with tempfile.TemporaryDirectory(prefix="ray") as temporary, ExitStack() as stack:
        head, worker = Node(caches / "head"), Node(caches / "worker")
        stack.callback(head.kill)
        stack.callback(worker.kill)
        link = f"ip link add wire type veth peer name wire netns {worker.pid}"
        subprocess.run(["nsenter", "-t", head.pid, "--net", *link.split()], check=True)
        start = f"{shlex.quote(str(RAY))} start --disable-usage-stats --num-cpus 2"
        start += " --object-store-memory 100000000 --node-ip-address"
        for node, address in ((head, HEAD), (worker, WORKER)):
            node.run(f"ip link set lo up; ip addr add {address}/24 dev wire; ip link set wire up")
            node.run(f"ip addr add {address}/32 dev lo")  # the wire goes when either end does
            node.run(f"mount -t tmpfs own {temporary}; mount -t tmpfs own /dev/shm")
        worker.run(f"mount -t tmpfs empty {shlex.quote(str(unshared))}")
        head.run(f"{start} {HEAD} --head --include-dashboard false --temp-dir {temporary}")
        worker.run(f"{start} {WORKER} --address {HEAD}:6379")
        yield head, worker


def start_on(node, *arguments, **variables):
    command = command_line(*arguments, "--executor", "ray", "--ray-address", f"{HEAD}:6379")
    environment = os.environ | _SETTINGS | variables
    return subprocess.Popen(
        node.inside(*command),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        env=environment,
    )
