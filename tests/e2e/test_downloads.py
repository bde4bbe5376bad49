"""Downloading a benchmark by name, from a hub on loopback."""

import hashlib
import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from support import other_tools
from support.bench import cli
from support.files import write_tree
from support.rows import PRO_FILES, PRO_V1, ROWS, as_parquet


class Hub(BaseHTTPRequestHandler):
    """The three requests by which huggingface_hub downloads a data set."""

    commit, name = "c0ffee" + "0" * 34, "SWE-bench/SWE-bench_Verified"
    files = {
        "data/test-00000-of-00001.parquet": as_parquet(ROWS),
        "data/dev-0.parquet": as_parquet(ROWS[:1]),
    }

    def do_GET(self):
        path, headers = self.path.partition("?")[0], {"X-Repo-Commit": self.commit}
        if self.name not in path:
            body, headers = b"", {"X-Error-Code": "RepoNotFound"}
        elif "/resolve/" in path:
            body = self.files[path.partition(f"{self.commit}/")[2]]
            headers["ETag"] = hashlib.sha1(body).hexdigest()
        elif "/tree/" in path:
            listed = [
                {"type": "file", "path": n, "size": len(c), "oid": hashlib.sha1(c).hexdigest()}
                for n, c in self.files.items()
            ]
            body = json.dumps(listed).encode()
        else:
            siblings = [{"rfilename": name} for name in self.files]
            body = json.dumps({"id": self.name, "sha": self.commit, "siblings": siblings}).encode()
        self.send_response(200 if body else 404)
        for header in (headers | {"Content-Length": str(len(body))}).items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body if self.command == "GET" else b"")

    do_HEAD = do_GET


def test_a_name_is_downloaded_once_and_its_revision_recorded(tmp_path):
    write_tree(tmp_path, {f"theirs/{other_tools.TASK}.json": json.dumps(other_tools.chat())})
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        env = {
            "HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}",
            "HF_HOME": str(tmp_path / "hf"),
        }
        where = {"env": os.environ | env | {"NO_PROXY": "127.0.0.1"}, "cwd": tmp_path}
        done = cli("import", "theirs", "--tasks", "verified", "-o", "run", **where)
        assert f"Tasks      {Hub.name}@c0ffee000000 (test)" in done.stdout, done.stderr
        assert "shop-2" not in cli("tasks", "list", Hub.name, "--split", "dev", **where).stdout
        assert "could not be had from" in cli("tasks", "list", "lite", **where).stderr
        hub.shutdown()
    assert "shop__shop-2" in cli("tasks", "list", f"verified@{Hub.commit}", **where).stdout
    assert "Did you mean 'verified'?" in cli("tasks", "list", "verifed", **where).stderr


@pytest.mark.parametrize(
    ("served", "part"),
    [(PRO_FILES, "v1, test"), ({"data/test-00000-of-00001.parquet": as_parquet([PRO_V1])}, "test")],
    ids=["with V2", "before V2"],
)
def test_pro_means_v1(tmp_path, served, part):
    class ProHub(Hub):
        name, files = "ScaleAI/SWE-bench_Pro", served

    write_tree(tmp_path, {f"theirs/{other_tools.TASK}.json": json.dumps(other_tools.chat())})
    with ThreadingHTTPServer(("127.0.0.1", 0), ProHub) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        env = {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "NO_PROXY": "127.0.0.1"}
        env["HF_HOME"] = str(tmp_path / "hf")
        done = cli(
            "import", "theirs", "--tasks", "pro", "-o", "run", env=os.environ | env, cwd=tmp_path
        )
        hub.shutdown()
    assert f"{ProHub.name}@c0ffee000000 ({part})" in done.stdout, done.stderr
    assert ("Using SWE-bench Pro v1" in done.stderr) == ("v1" in part)
    assert len(list(tmp_path.glob("hf/**/*.parquet"))) == 1
