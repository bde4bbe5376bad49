"""A scripted model provider on loopback, for the real litellm to call."""

import json
import threading
import time
from collections import deque
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from uuid import uuid4

USAGE = {"prompt_tokens": 1000, "completion_tokens": 100, "total_tokens": 1100}
DRIP = "drip"  # accepts the request, and sends a byte now and then without ever finishing


@dataclass
class Refusal:
    status: int
    message: str
    headers: dict = field(default_factory=dict)
    fields: dict = field(default_factory=dict)  # of the error, beside its message


@dataclass
class Raw:
    """An answer with status 200, and headers of its own."""

    body: bytes
    headers: dict


@dataclass
class Stream:
    """Server-sent events. A function among them is called when its turn comes."""

    events: list


def call(name, arguments="{}", id="call_1"):
    return {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}


def bash(command, id="call_1"):
    return call("bash", json.dumps({"command": command}), id)


def completion(*calls, usage=USAGE, finish_reason="tool_calls", **message):
    message = {"role": "assistant", "content": None, "tool_calls": calls or None} | message
    choice = {"index": 0, "message": message, "finish_reason": finish_reason}
    return {"id": "1", "object": "chat.completion", "created": 1, "model": "scripted"} | {
        "choices": [choice],
        "usage": usage,
    }


SUBMITS = completion(call("submit"))


def anthropic_message(*content, **usage):
    return {
        **{"id": "1", "type": "message", "role": "assistant", "model": "claude-sonnet-4-5"},
        "content": content,
        "stop_reason": "tool_use",
        "usage": {"input_tokens": 10, "output_tokens": 20, **usage},
    }


def tool_use(name, **arguments):
    return {"type": "tool_use", "id": f"toolu_{name}", "name": name, "input": arguments}


def anthropic_stream(*blocks, tokens=1000, **usage):
    """A streamed message. A block that is a string is text."""
    usage = {"input_tokens": tokens, "output_tokens": 1, **usage}
    message = anthropic_message() | {"content": [], "stop_reason": None, "usage": usage}
    message["id"] = f"msg_{uuid4().hex}"  # Claude Code joins the messages that share one
    events = [{"type": "message_start", "message": message}]
    for index, block in enumerate(blocks):
        if isinstance(block, str):
            start, deltas = {"type": "text", "text": ""}, [{"type": "text_delta", "text": block}]
        else:
            start, written = block | {"input": {}}, json.dumps(block["input"])
            halves = written[:5], written[5:]
            deltas = [{"type": "input_json_delta", "partial_json": half} for half in halves]
        events.append({"type": "content_block_start", "index": index, "content_block": start})
        events += [{"type": "content_block_delta", "index": index, "delta": d} for d in deltas]
        events.append({"type": "content_block_stop", "index": index})
    ending = {"stop_reason": "end_turn" if isinstance(blocks[-1], str) else "tool_use"}
    events.append({"type": "message_delta", "delta": ending, "usage": {"output_tokens": 100}})
    return Stream([*events, {"type": "message_stop"}])


def responses_stream(*items, tokens=1000):
    """A streamed answer of the Responses API. An item that is a string is text."""
    events = [{"type": "response.created", "response": {"id": "1"}}]
    for item in items:
        if isinstance(item, str):
            content = [{"type": "output_text", "text": item}]
            item = {"type": "message", "role": "assistant", "content": content}
        events.append({"type": "response.output_item.done", "item": item})
    usage = {"input_tokens": tokens, "output_tokens": 100, "total_tokens": tokens + 100}
    return Stream(
        [*events, {"type": "response.completed", "response": {"id": "1", "usage": usage}}]
    )


def following(*commands):
    """Answers any number of conversations: each gets `commands` in order, and then submits."""

    def answer(request):
        step = sum(message["role"] == "assistant" for message in request["messages"])
        return completion(bash(commands[step])) if step < len(commands) else SUBMITS

    return answer


class Provider(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.answers, self.requests, self.times, self.headers = deque(), [], [], []
        self.paths = []
        self.otherwise = lambda request: Refusal(400, "Script is over.")
        self.closing = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def close(self):
        self.closing.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        server.requests.append(request)
        server.paths.append(self.path)
        server.times.append(time.monotonic())
        server.headers.append(self.headers)
        answer = server.answers.popleft() if server.answers else server.otherwise(request)
        if answer == DRIP:
            self._begin(200, {})
            while not server.closing.wait(0.1):
                self.wfile.write(b" ")
        elif isinstance(answer, Stream):
            self._begin(200, {"Content-Type": "text/event-stream"})
            for event in answer.events:
                if callable(event):
                    event()
                else:
                    self.wfile.write(
                        f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode()
                    )
        elif isinstance(answer, Refusal):
            self._begin(answer.status, answer.headers)
            error = {"message": answer.message, **answer.fields}
            self.wfile.write(json.dumps({"error": error}).encode())
        elif isinstance(answer, Raw):
            self._begin(200, answer.headers)
            self.wfile.write(answer.body)
        else:
            self._begin(200, {})
            self.wfile.write(answer if isinstance(answer, bytes) else json.dumps(answer).encode())

    def _begin(self, status, headers):
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", **headers}.items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *_):
        pass
