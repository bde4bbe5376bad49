"""A scripted OpenAI-compatible endpoint on loopback, in a process of its own."""

import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

import orjson

from benchmarks.processes import ROOT
from benchmarks.project import commands
from benchmarks.results import require

MODEL = "openai/scripted"
# The endpoint answers any name. litellm has rules for this one, and so is its only route.
LITELLM_MODEL = "openai/gpt-4.1"
# mini-swe-agent has no submit tool, and takes what follows this marker as the patch.
SUBMIT_BY_COMMAND = "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT && git diff"
# A crowd's replies have 2 kB of reasoning, so that its histories grow as long as real ones do.
REASONING = "The count of crates is rounded down somewhere, so I will read on. " * 30
HOLD_SECONDS = 540  # a request that waited much longer would be sent again


@dataclass(frozen=True)
class Endpoint:
    port: int
    steps: int

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}/v1"

    def counts(self) -> dict[str, int]:
        connection = HTTPConnection("127.0.0.1", self.port)
        connection.request("GET", "/")
        counts: dict[str, int] = orjson.loads(connection.getresponse().read())
        connection.close()
        return counts

    def require_served(self, attempts: int) -> None:
        served, expected = self.counts()["served"], attempts * self.steps
        require(served == expected, f"The endpoint served {served} requests, not {expected}.")


@contextmanager
def scripted_endpoint(steps: int, crowd: int = 0) -> Iterator[Endpoint]:
    """With a `crowd`, the first and the last step are answered once that many have asked."""
    command = [sys.executable, "-m", "benchmarks.endpoint", str(steps), str(crowd)]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, cwd=ROOT, stdin=pipe, stdout=pipe) as process:
        assert process.stdout
        yield Endpoint(int(process.stdout.readline()), steps)


class _Server(ThreadingHTTPServer):
    request_queue_size = 1024  # a crowd connects at once

    def __init__(self, steps: int, crowd: int) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.commands = [*commands(steps), SUBMIT_BY_COMMAND]
        self.reasoning = f" {REASONING}" if crowd else ""
        self.barriers = {step: threading.Barrier(crowd) for step in (0, steps - 1) if crowd}
        self.counts = {"served": 0, "held_together": 0, "largest_bytes": 0}
        self.lock = threading.Lock()

    def hold(self, step: int) -> None:
        """Wait for the rest of a crowd. Its last requests are counted if they all come in time."""
        if barrier := self.barriers.get(step):
            with suppress(threading.BrokenBarrierError):
                barrier.wait(HOLD_SECONDS)
                with self.lock:
                    self.counts["held_together"] += step == len(self.commands) - 1

    def completion(self, body: bytes) -> dict[str, Any]:
        request = orjson.loads(body)
        step = sum(message["role"] == "assistant" for message in request["messages"])
        self.hold(step)
        command = self.commands[step]
        function = {"name": "bash", "arguments": orjson.dumps({"command": command}).decode()}
        tools = {tool["function"]["name"] for tool in request["tools"]}
        if command == SUBMIT_BY_COMMAND and "submit" in tools:
            function = {"name": "submit", "arguments": "{}"}
        calls = [{"id": f"call_{step}", "type": "function", "function": function}]
        text = f"Step {step + 1}.{self.reasoning}"
        message = {"role": "assistant", "content": text, "tool_calls": calls}
        read = len(body) // 4
        return {
            "id": f"scripted-{step}",
            "object": "chat.completion",
            "created": 1,
            "model": request["model"],
            "choices": [{"index": 0, "message": message, "finish_reason": "tool_calls"}],
            "usage": {"prompt_tokens": read, "completion_tokens": 30, "total_tokens": read + 30},
        }


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = -1  # headers and body leave in one write

    def do_POST(self) -> None:
        server, counts = self.server, self.server.counts
        body = self.rfile.read(int(self.headers["Content-Length"]))
        reply = server.completion(body)
        with server.lock:
            counts["served"] += 1
            counts["largest_bytes"] = max(counts["largest_bytes"], len(body))
        self._send(reply)

    def do_GET(self) -> None:
        self._send(self.server.counts)

    def _send(self, answer: object) -> None:
        body = orjson.dumps(answer)
        self.send_response_only(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


if __name__ == "__main__":
    server = _Server(int(sys.argv[1]), int(sys.argv[2]))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print(server.server_port, flush=True)
    sys.stdin.read()  # ends with the benchmark, even if that is killed
