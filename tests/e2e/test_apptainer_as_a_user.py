"""Apptainer's tests once more, as its users are: not root, and with no way to a Docker engine."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from support.files import PROJECT
from support.machine import lacking
from swe_eval.sandbox.providers.apptainer_store import image_of

NOBODY = {"user": 65534, "group": 65534, "extra_groups": []}
PYTEST = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "-k", "apptainer"]
FILES = [
    "tests/contract",
    *(f"tests/e2e/test_{name}.py" for name in ("apptainer", "apptainer_images", "real_agents")),
]


@pytest.mark.skipif(os.getuid() != 0, reason="only root can be another user, and only root has to")
@pytest.mark.parametrize("tier", ["not slow", pytest.param("slow", marks=pytest.mark.slow)])
def test_a_user_who_is_not_root_passes_the_contract(apptainer_bench, tier):
    reach = ["test", "-x", os.path.realpath(sys.executable), "-a", "-r", __file__]
    if subprocess.call(reach, **NOBODY) != 0:
        lacking("needs a Python and a checkout that every user can read")
    with tempfile.TemporaryDirectory() as home:
        image = Path(home, "ready.sif")
        shutil.copyfile(image_of(apptainer_bench.environment().base).file, image)
        for path in (home, image):
            os.chown(path, NOBODY["user"], NOBODY["group"])
        variables = {k: v for k, v in os.environ.items() if not k.startswith(("PYTEST", "XDG"))}
        variables |= {"HOME": home, "TMPDIR": home, "USER": "nobody", "LOGNAME": "nobody"}
        variables |= {"SWE_EVAL_TEST_IMAGE": str(image), "SWE_EVAL_REQUIRE_SANDBOXES": "1"}
        variables |= {"HYPOTHESIS_STORAGE_DIRECTORY": f"{home}/hypothesis"}
        command = [*PYTEST, "-m", tier, *FILES]
        done = subprocess.run(
            command, cwd=PROJECT, env=variables, capture_output=True, text=True, **NOBODY
        )
    assert done.returncode == 0, done.stdout + done.stderr
