"""A scripted agent's program that times its requests. Usage: URL PROTOCOL STEPS FILE.

It runs in a sandbox and on the host alike, so it needs nothing but Python. Like Codex, it opens a
connection for each request; like Claude Code's, its first one has about 75 kB.
"""

import json
import sys
import time
from http.client import HTTPConnection
from pathlib import Path
from statistics import median

PATHS = {
    "anthropic-messages": "/v1/messages",
    "openai-responses": "/v1/responses",
    "openai-chat": "/v1/chat/completions",
}
PROSE = "The quick brown fox jumps over the lazy dog. " * 45  # 2 kB


def main(url: str, protocol: str, steps: str, file: str) -> None:
    history = [{"role": "user", "content": PROSE * 37}]
    field = "input" if protocol == "openai-responses" else "messages"
    seconds = []
    for step in range(int(steps)):
        body = json.dumps({"model": "m", "stream": True, "max_tokens": 100, field: history})
        began = time.perf_counter()
        connection = HTTPConnection(url.removeprefix("http://"))
        connection.request("POST", PATHS[protocol], body.encode())
        answer = connection.getresponse().read()
        seconds.append(time.perf_counter() - began)
        connection.close()
        if b"word" not in answer:
            sys.exit(f"The answer was {answer[:500]!r}")
        history += [{"role": "assistant", "content": "word " * 50}]
        history += [{"role": "user", "content": f"{step} {PROSE}"}]
    Path(file).write_text(f"{median(seconds)}\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
