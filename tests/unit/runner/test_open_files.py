"""The limit on open files, in a process of its own since a hard limit cannot be raised again."""

import subprocess
import sys

SCRIPT = """
import os, resource
from swe_eval import InputError
from swe_eval.runner.open_files import allow_open_files

def try_with(soft, hard, attempts):
    resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
    try:
        allow_open_files(attempts)
        print(resource.getrlimit(resource.RLIMIT_NOFILE)[0])
    except InputError as error:
        print(error)

try_with(256, 1024, 4)
try_with(256, 1024, 32)
try_with(256, 1024, 200)
try_with(256, 1024, 256)
"""


def test_the_limit_is_raised_as_needed_and_too_many_attempts_are_refused():
    output = subprocess.check_output([sys.executable, "-c", SCRIPT], text=True)
    unchanged, raised, at_most, refused = output.splitlines()
    assert (unchanged, raised, at_most) == ("256", "576", "1024")
    assert "1,024 files open, which is enough for 240 attempts at once" in refused
