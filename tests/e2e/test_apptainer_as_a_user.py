"""Apptainer's tests once more, as its users are: not root, and with no way to a Docker engine."""

import os
import shlex
import shutil
import stat
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from support.files import PROJECT
from swe_eval.sandbox.providers.apptainer_store import image_of

NOBODY = 65534
PYTEST = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "-k", "apptainer"]
FILES = [
    "tests/contract",
    *(f"tests/e2e/test_{name}.py" for name in ("apptainer", "apptainer_images", "real_agents")),
]


def as_nobody(spare):
    """The words that run a command as nobody, in the checkout.

    That or Python may lie in a closed folder, such as /root. In a mount namespace of the command's
    own, such a folder is replaced by an open one that holds nothing else.
    """
    needed = [*PROJECT.glob("*/"), PROJECT / "pyproject.toml", sys.prefix, sys.base_prefix]
    closed = {
        path: shut[-1]
        for path in (Path(each).resolve() for each in needed)
        if (shut := [parent for parent in path.parents if not parent.stat().st_mode & stat.S_IXOTH])
    }
    aside, back = [], []
    for number, path in enumerate(sorted(closed)):
        make = ["mkdir", "-p"] if path.is_dir() else ["install", "-D", "/dev/null"]
        aside += [[*make, spare / str(number)], ["mount", "--bind", path, spare / str(number)]]
        back += [[*make, path], ["mount", "--bind", spare / str(number), path]]
    covers = [["mount", "-t", "tmpfs", "open", folder] for folder in set(closed.values())]
    steps = [shlex.join(map(str, step)) for step in (*aside, *covers, *back, ["cd", PROJECT])]
    user = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
    return ["unshare", "--mount", "sh", "-ec", "; ".join([*steps, 'exec "$@"']), "sh", *user]


@pytest.mark.skipif(os.getuid() != 0, reason="only root can be another user, and only root has to")
@pytest.mark.parametrize("tier", ["not slow", pytest.param("slow", marks=pytest.mark.slow)])
def test_a_user_who_is_not_root_passes_the_contract(apptainer_bench, tmp_path, tier):
    with tempfile.TemporaryDirectory() as home:
        image = Path(home, "ready.sif")
        shutil.copyfile(image_of(apptainer_bench.environment().base).file, image)
        for path in (home, image):
            os.chown(path, NOBODY, NOBODY)
        variables = {k: v for k, v in os.environ.items() if not k.startswith(("PYTEST", "XDG"))}
        variables |= {"HOME": home, "TMPDIR": home, "USER": "nobody", "LOGNAME": "nobody"}
        variables |= {"SWE_EVAL_TEST_IMAGE": str(image), "SWE_EVAL_REQUIRE_SANDBOXES": "1"}
        variables |= {"HYPOTHESIS_STORAGE_DIRECTORY": f"{home}/hypothesis"}
        command = [*as_nobody(tmp_path), *PYTEST, "-m", tier, *FILES]
        done = subprocess.run(command, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
