"""A scripted server of Anthropic's Messages API, which has Claude Code run a list of commands.

It serves from the host and from inside a container alike, so it needs nothing but Python.
As a script, it times a bare run in a container. Usage: FOLDER, which has `commands.json` and the
`script` that starts the program, and gets `bare.json`.
"""

import json
import os
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path


class Server(ThreadingHTTPServer):
    """Answers the first requests with a command each, and any later one with a last word."""

    def __init__(self, commands: list[str]) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.commands = commands
        self.requests: list[str] = []

    def answer(self, request: str) -> Iterator[dict]:
        step = len(self.requests)
        self.requests.append(request)
        usage = {"input_tokens": len(request) // 4, "output_tokens": 1}
        message = {"id": f"msg_{step}", "type": "message", "role": "assistant", "content": []}
        yield {"type": "message_start", "message": message | {"usage": usage}}
        has_command = step < len(self.commands)
        words = ["Let", " me", " look", " further."] if has_command else ["Done."]
        text = [{"type": "text_delta", "text": word} for word in words]
        yield from _block(0, {"type": "text", "text": ""}, text)
        if has_command:
            call = {"type": "tool_use", "id": f"toolu_{step}", "name": "Bash", "input": {}}
            arguments = json.dumps({"command": self.commands[step]})
            yield from _block(1, call, [{"type": "input_json_delta", "partial_json": arguments}])
        ending = {"stop_reason": "tool_use" if has_command else "end_turn"}
        yield {"type": "message_delta", "delta": ending, "usage": {"output_tokens": 30}}
        yield {"type": "message_stop"}


@contextmanager
def serving(commands: list[str]) -> Iterator[Server]:
    with Server(commands) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def _block(index: int, start: dict, deltas: list[dict]) -> Iterator[dict]:
    yield {"type": "content_block_start", "index": index, "content_block": start}
    for delta in deltas:
        yield {"type": "content_block_delta", "index": index, "delta": delta}
    yield {"type": "content_block_stop", "index": index}


class _Handler(BaseHTTPRequestHandler):
    server: Server
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = -1  # headers and body leave in one write

    def do_POST(self) -> None:
        events = self.server.answer(self.rfile.read(int(self.headers["Content-Length"])).decode())
        body = "".join(f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in events).encode()
        self.send_response_only(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


def run_bare(folder: Path) -> None:
    with serving(json.loads((folder / "commands.json").read_text())) as server:
        env = {**os.environ, "GATEWAY_URL": server.url}
        began = time.perf_counter()
        subprocess.run(["bash", folder / "script"], env=env, check=True)
        seconds = time.perf_counter() - began
    patch = subprocess.check_output(["git", "diff"], text=True)
    result = {"seconds": seconds, "requests": server.requests, "patch": patch}
    (folder / "bare.json").write_text(json.dumps(result))


if __name__ == "__main__":
    run_bare(Path(sys.argv[1]))
