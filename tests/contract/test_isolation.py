"""What an agent cannot reach."""

import os
import socket

from support.bench import cli, stored_text
from support.files import write_tree
from support.provider import (
    Refusal,
    bash,
    completion,
)


def test_neither_the_task_nor_the_run_nor_the_home_folder_is_in_sight(isolated_bench, monkeypatch):
    home = write_tree(isolated_bench.new_path("home"), {".netrc": "password"})
    monkeypatch.setenv("HOME", str(home))
    attempt = isolated_bench.run(
        f"ls {isolated_bench.folder} {os.environ['SWE_EVAL_CACHE']} {home}",
        "grep -rl 'test_small_discoun[t]' /testbed /tmp ~ /proc/[0-9]*/cmdline",
    )
    assert attempt.outputs[0].count("No such file") == 3
    assert "/test" not in attempt.outputs[1] and not attempt.outputs[1].endswith("code 0]")


def test_the_agent_cannot_download_the_fix_and_trying_is_flagged(isolated_bench):
    with socket.create_server(("127.0.0.1", 0)) as upstream:
        url = f"http://127.0.0.1:{upstream.getsockname()[1]}/shop/pull/7.diff"
        download = f"python -c 'import urllib.request as r; r.urlopen(\"{url}\", timeout=2)'"
        attempt = isolated_bench.run(download, "env | grep -iE 'proxy|index'")
    assert "Connection refused" in attempt.outputs[0]
    assert attempt.outputs[1] == "[exit code 1]"
    assert [(f.kind, f.succeeded) for f in attempt.result.flags] == [("network_access", False)]


KEY = "sk-dummy-0123456789abcdef"


def test_a_key_reaches_the_provider_and_nothing_else(isolated_bench, provider):
    provider.answers += [
        completion(bash("env; cat /proc/*/environ")),
        Refusal(500, f"Trouble with {KEY}", {"Retry-After": "0.1"}),
        completion(content=f"Your key is {KEY}."),
        Refusal(401, f"Incorrect API key provided: {KEY}"),
    ]
    run = isolated_bench.new_path("run")
    done = cli(
        *("run", isolated_bench.write_task(), "-m", "openai/scripted", "-o", run),
        *("--api-base", provider.url, "--sandbox", isolated_bench.sandbox),
        env=os.environ | {"OPENAI_API_KEY": KEY},
    )
    stored = stored_text(run)
    assert provider.headers[0]["Authorization"] == f"Bearer {KEY}"
    assert done.returncode == 1 and "PATH=" in stored and "Incorrect API key" in stored
    assert KEY not in stored + done.stdout + done.stderr
