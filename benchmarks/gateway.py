"""What the gateway adds to a request, and what an agent's program adds to an attempt."""

import multiprocessing
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import orjson

import swe_eval
from benchmarks.processes import SWE_EVAL, call, in_new_process, interleaved_medians
from benchmarks.results import Row, require
from benchmarks.workspace import Workspace, environments_of

CLIENT = Path(__file__).with_name("gateway_client.py")
ROUTES = {
    "Messages, passed on": ("anthropic-messages", "anthropic/claude-sonnet-4-5"),
    "Responses, passed on": ("openai-responses", "openai/gpt-5"),
    "Messages, translated": ("anthropic-messages", "openai/scripted"),
    "chat, translated": ("openai-chat", "openai/scripted"),
}
WORDS = ["word "] * 50  # each is an event of a stream


def measure(space: Workspace, options: Namespace) -> list[Row]:
    tasks = space.tasks()
    with _scripted_provider() as url:
        rows = [_time_requests(space, tasks, url, route, options.steps) for route in ROUTES]
    agents = ("claude-code", "codex")
    return rows + [in_new_process(_time_set_up, tasks, name, options.rounds) for name in agents]


def _time_requests(space: Workspace, tasks: Path, url: str, route: str, steps: int) -> Row:
    protocol, model = ROUTES[route]
    folder = space.new_folder()
    program = {
        "files": str(CLIENT),
        "protocol": protocol,
        "command": f'python "$PROGRAM" "$GATEWAY_URL" {protocol} {steps} median.txt',
        "version_command": "true",
    }
    (folder / "client.yaml").write_bytes(orjson.dumps({"program": program}))
    flags = ["-s", folder / "client.yaml", "--api-base", f"{url}/v1", "-o", folder / "run"]
    call(SWE_EVAL, "run", tasks, "-m", model, "--no-stream", *flags)
    [attempt] = swe_eval.read_report(folder / "run").attempts
    require(attempt.steps == steps, f"{route}: it took {attempt.steps} steps. {attempt.error}")
    [patch] = folder.glob("run/attempts/*/1/patch.diff")
    through_gateway = 1000 * float(patch.read_text().split()[-1])

    call(sys.executable, CLIENT, url, protocol, steps, folder / "median.txt")
    direct = 1000 * float((folder / "median.txt").read_text())
    detail = f"{through_gateway:.1f} ms, direct {direct:.1f} ms"
    return Row(f"Added to a request: {route}", through_gateway - direct, " ms", detail, at_most=20)


def _time_set_up(tasks: Path, name: str, rounds: int) -> Row:
    """Time a sandbox with the program in it and seen to run, beside one without."""
    from swe_eval.agents.assembly import load_scaffold

    (task,) = swe_eval.load_tasks(tasks)
    program = load_scaffold(name, {}).program
    pool = environments_of(task)

    def enter(with_program: bool) -> None:
        with pool.workspace(task, grading=False) as workspace:
            workspace.enter("none", 0, False, program.files if with_program else None)
            if with_program:
                program.check_installation(workspace)

    with closing(pool):
        enter(with_program=True)  # which fills its volume
        both = {"with": partial(enter, True), "without": partial(enter, False)}
        with_it, without = interleaved_medians(both, rounds).values()
    detail = f"{with_it:.2f} s, without {without:.2f} s"
    return Row(f"Added to an attempt: {name}", with_it - without, " s", detail, at_most=2)


@contextmanager
def _scripted_provider() -> Iterator[str]:
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        process = multiprocessing.get_context("fork").Process(target=server.serve_forever)
        process.start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            process.kill()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = -1  # headers and body leave in one write

    def do_POST(self) -> None:
        tokens = len(self.rfile.read(int(self.headers["Content-Length"]))) // 4
        if self.path.endswith("/completions"):
            kind, body = "application/json", orjson.dumps(_completion(tokens))
        else:
            events = _message(tokens) if self.path.endswith("/messages") else _response(tokens)
            kind = "text/event-stream"
            body = b"".join(b"data: %s\n\n" % orjson.dumps(event) for event in events)
        self.send_response_only(200)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


def _completion(tokens: int) -> dict:
    message = {"role": "assistant", "content": "".join(WORDS)}
    return {
        "id": "1",
        "model": "scripted",
        "choices": [{"index": 0, "message": message, "finish_reason": "stop"}],
        "usage": {"prompt_tokens": tokens, "completion_tokens": len(WORDS)},
    }


def _message(tokens: int) -> Iterator[dict]:
    yield {"type": "message_start", "message": {"usage": {"input_tokens": tokens}}}
    yield {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}}
    for word in WORDS:
        yield {"type": "content_block_delta", "index": 0, "delta": {"text": word}}
    yield {"type": "message_delta", "usage": {"output_tokens": len(WORDS)}}
    yield {"type": "message_stop"}


def _response(tokens: int) -> Iterator[dict]:
    for word in WORDS:
        yield {"type": "response.output_text.delta", "delta": word}
    content = [{"type": "output_text", "text": "".join(WORDS)}]
    yield {"type": "response.output_item.done", "item": {"type": "message", "content": content}}
    usage = {"input_tokens": tokens, "output_tokens": len(WORDS)}
    yield {"type": "response.completed", "response": {"usage": usage}}
