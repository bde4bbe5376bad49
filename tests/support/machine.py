"""What the tests need of this machine, and what they leave on it."""

import os
import shutil
from contextlib import suppress

import pytest
from docker.errors import APIError

from swe_eval import InputError
from swe_eval.sandbox.providers.docker_engine import connect
from swe_eval.sandbox.providers.docker_images import ENVIRONMENT_IMAGE
from swe_eval.sandbox.providers.docker_volumes import remove_programs

# Apptainer's users are not root. For root, e2e/test_apptainer_as_a_user.py runs these as another.
SLOW_FOR_ROOT = [pytest.mark.slow] if os.getuid() == 0 else []


def remove_cache(cache):
    with suppress(InputError):
        client = connect()
        remove_programs(client)
        # Newest first, since one environment can be the base of another.
        for folder in sorted(cache.glob("environments/*/"), key=os.path.getmtime, reverse=True):
            with suppress(APIError):
                client.images.remove(f"{ENVIRONMENT_IMAGE}:{folder.name}")
    shutil.rmtree(cache, ignore_errors=True)


def lacking(what):
    """CI sets the variable, so that a missing engine cannot pass for a green run."""
    if os.environ.get("SWE_EVAL_REQUIRE_SANDBOXES"):
        pytest.fail(what)
    pytest.skip(what)
