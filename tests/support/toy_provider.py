"""A sandbox provider as another package would write it: plain copies of a folder."""

import os
import shutil
import sys
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from swe_eval.sandbox.process import ProcessSandbox
from swe_eval.sandbox.provider import SandboxProvider


class CopyProvider(SandboxProvider):
    def find_base(self, task):
        return sys.executable

    def has(self, folder):
        return (folder / "tree").is_dir()

    @contextmanager
    def build(self, folder, base, task, layer):
        with self.start(layer, task, network=True, keep=False) as sandbox:
            yield sandbox
            shutil.copytree(sandbox.root, folder / "tree", symlinks=True)

    @contextmanager
    def start(self, folder, task, network, keep):
        with TemporaryDirectory() as scratch:
            tree = Path(scratch, "tree")
            if folder:
                shutil.copytree(folder / "tree", tree, symlinks=True)
            path = f"{Path(sys.executable).parent}:{os.defpath}"
            variables = {"PATH": path, "HOME": scratch}
            with ProcessSandbox(
                str(tree), scratch, self.context.cancel, variables=variables
            ) as box:
                yield box
