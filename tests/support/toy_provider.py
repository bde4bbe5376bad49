"""A sandbox provider as another package would write it: copies of a folder, mounted at /tmp."""

import os
import shutil
import sys
from contextlib import contextmanager
from tempfile import TemporaryDirectory

from swe_eval.sandbox.process import ProcessSandbox
from swe_eval.sandbox.provider import SandboxProvider

PYTHON = os.path.realpath(sys.executable)
VARIABLES = {"PATH": f"/tmp/venv/bin:{os.defpath}", "HOME": "/tmp"}


class CopyProvider(SandboxProvider):
    def find_base(self, task):
        return PYTHON

    def has(self, folder):
        return (folder / "files").is_dir()

    @contextmanager
    def build(self, folder, base, task, layer):
        with self._open_copy(layer, network=True) as (sandbox, files):
            if not layer:
                sandbox.run(f"{PYTHON} -m venv /tmp/venv", seconds=300)
            yield sandbox
            shutil.copytree(files, folder / "files", symlinks=True)

    @contextmanager
    def start(self, folder, task, network, keep):
        with self._open_copy(folder, network) as (sandbox, _):
            yield sandbox

    @contextmanager
    def _open_copy(self, saved, network):
        with TemporaryDirectory() as files:
            if saved:
                shutil.copytree(saved / "files", files, symlinks=True, dirs_exist_ok=True)
            wrapper = ["bwrap", "--ro-bind", "/", "/", "--dev", "/dev", "--bind", files, "/tmp"]
            if not network:
                wrapper.append("--unshare-net")
            with ProcessSandbox(
                "/tmp/tree", "/tmp", self.context.cancel, variables=VARIABLES, wrapper=wrapper
            ) as sandbox:
                yield sandbox, files
