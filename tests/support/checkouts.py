"""Repositories with attributes and submodules, and what real git checks out of them."""

import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from support.files import commit, git

RULES = "*.bat eol=crlf\n*.c ident\n*.txt working-tree-encoding=UTF-16LE\n*.md text filter=x\n"
CONVERTED = {
    ".gitattributes": RULES,
    "run.bat": b"one\r\ntwo\r\nthree\r\n",
    "main.c": "$Id$\none\n",
    "wide.txt": "one\ntwo\n".encode("utf-16-le"),
    "plain.dat": b"one\r\ntwo\n",
}


def files_in(folder):
    paths = (path for path in folder.rglob("*") if path.is_file() and ".git" not in path.parts)
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths}


def cloned(bench, repo):
    folder = bench.new_path("clone")
    git(bench.folder, "-c", "protocol.file.allow=always", "clone", "--recursive", repo, folder)
    return folder


def checked_out(bench, source):
    source.check_out(folder := bench.new_path("checkout"))
    return folder


def pin(repo, path, commit_id, url, files=None, more=""):
    """Commit a submodule without checking it out."""
    modules = f'[submodule "{path}"]\npath = {path}\nurl = {url}\n{more}'
    (repo / path).mkdir(parents=True, exist_ok=True)
    commit(repo, {".gitmodules": modules, **(files or {})})
    git(repo, "update-index", "--add", "--cacheinfo", f"160000,{commit_id},{path}")
    git(repo, "commit", "--allow-empty", "-m", "Pin")
    return git(repo, "rev-parse", "HEAD").decode().strip()


@pytest.fixture
def nested(bench):
    """Give the commits of top, which holds lib, which holds leaf, and a later commit of lib."""
    leaf = commit(bench.folder / "leaf", {"leaf.py": "1\n"})
    lib = pin(bench.folder / "lib", "leaf", leaf, "../leaf", {"lib.py": "1\n", "gone.py": "1\n"})
    rules = {".gitignore": "*.json\n", ".gitattributes": "*.py eol=crlf\n"}
    top = pin(bench.folder / "top", "vendor/lib", lib, "../lib", rules)
    return top, commit(bench.folder / "lib", {"lib.py": "2\n", "gone.py": None})


@pytest.fixture
def served(bench):
    class Quiet(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            pass

    def publish(*names):
        for name in names:
            git(bench.folder, "clone", "--bare", name, f"served/{name}")
            git(bench.folder / "served" / name, "update-server-info")
        return f"http://me:hunter2@127.0.0.1:{server.server_port}"

    handler = partial(Quiet, directory=bench.folder / "served")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield publish
        server.shutdown()
