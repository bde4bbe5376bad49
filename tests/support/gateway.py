"""A real gateway and relay with no sandbox, to which the test's own process is the agent."""

import json
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager

import httpx

from swe_eval.agents.program.agent import APIS
from swe_eval.agents.program.gateway import Gateway
from swe_eval.agents.scaffold import resolve
from swe_eval.agents.supervisor import Supervisor
from swe_eval.models.cost import Budget, CostTracker
from swe_eval.models.factory import create_model
from swe_eval.models.live import RateLimiter
from swe_eval.models.profiles import Profile
from swe_eval.sandbox.channel import SocketConnection
from swe_eval.sandbox.tunnel import RELAYS, Tunnel, relay_files
from swe_eval.trajectory.events import Start
from swe_eval.trajectory.log import TrajectoryLog, read_trajectory
from swe_eval.util.stopping import StopSignal

PATHS = {
    "anthropic-messages": "/v1/messages?beta=true",
    "openai-responses": "/v1/responses",
    "openai-chat": "/v1/chat/completions",
}
# Usage: PORT PATH BODY. It stands for a command in the agent's shell.
POST = """
import socket, sys
port, path, body = sys.argv[1:]
server = socket.create_connection(("127.0.0.1", int(port)))
head = f"POST {path} HTTP/1.1\\r\\nhost: x\\r\\nconnection: close\\r\\ncontent-length: {len(body)}"
server.sendall(f"{head}\\r\\n\\r\\n{body}".encode())
print(server.makefile().read())
"""


class ChildStream:
    """A stream to a child process, as a Workspace has one to its sandbox."""

    def open_stream(self, command):
        self._socket, far_end = socket.socketpair()
        with far_end:
            self.process = subprocess.Popen(["bash", "-c", command], stdin=far_end, stdout=far_end)
        self._connection = SocketConnection(self._socket)
        self.send = self._connection.send

    def receive(self):
        try:
            return self._connection.receive()
        except TimeoutError:
            return None

    def close(self):
        self.process.kill()
        self.process.wait()
        self._socket.close()


@contextmanager
def open_tunnel(folder, serve, relay="relay.pl"):
    """Gives the tunnel, its stream and its port."""
    (folder / relay).write_bytes(relay_files()[relay])
    stream = ChildStream()
    tunnel = Tunnel(stream, serve)
    port = tunnel.open(f"{RELAYS[relay]} {folder / relay}")
    try:
        yield tunnel, stream, port
    finally:
        tunnel.close()
        stream.close()


class GatewayRig(ExitStack):
    def __init__(self, folder, url, protocol, model, *, budget=None, window=None, **settings):
        super().__init__()
        overrides = {name.replace("__", "."): value for name, value in settings.items()}
        scaffold = resolve("default", overrides).scaffold
        self.stop_signal = StopSignal()
        self.costs = CostTracker(self.stop_signal, Budget(self.stop_signal, budget))
        live, _ = create_model(
            Profile(model=model, api_base=url),
            scaffold.model_parameters,
            self.costs,
            RateLimiter(self.stop_signal, None, outage_seconds=60),
            self.stop_signal,
            retries=scaffold.limits.retries,
            request_seconds=scaffold.limits.request_seconds,
        )
        self._log = TrajectoryLog(folder / "trajectory.jsonl")
        start = Start(task_id="t", attempt=1, system_prompt="", task_prompt="", tools=[])
        self._log.append(start.model_copy(update={"action_format": "program"}))
        supervisor = Supervisor(self._log, live, None, scaffold.limits, window)
        self.gateway = Gateway(APIS[protocol], supervisor, model)
        *_, self.port = self.enter_context(open_tunnel(folder, self.gateway.serve))
        # httpx's own five seconds are too few on a busy machine.
        client = httpx.Client(
            base_url=f"http://127.0.0.1:{self.port}", trust_env=False, verify=False, timeout=120
        )
        self.client = self.enter_context(client)
        self.path = PATHS[protocol]

    def post(self, body, **headers):
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        return self.client.post(self.path, json=body, headers=headers)

    def post_from_shell(self, body, path=None):
        arguments = [str(self.port), path or self.path, json.dumps(body)]
        command = [sys.executable, "-I", "-S", "-c", POST, *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout

    def events(self, *kinds):
        """What is stored so far: all of it, or the events of some classes."""
        events = read_trajectory(self._log.path)
        return [event for event in events if not kinds or isinstance(event, kinds)]
