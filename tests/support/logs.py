"""Real logs of test runners, made on the host from a few files."""

import subprocess
import sys

from support.files import write_tree

PYTEST = [sys.executable, "-m", "pytest", "--disable-plugin-autoload", "-p", "no:cacheprovider"]
UNITTEST = [sys.executable, "-m", "unittest"]


def log_of(command, files, folder):
    done = subprocess.run(command, cwd=write_tree(folder, files), capture_output=True, text=True)
    return (done.stdout + done.stderr).replace(str(folder.resolve()), "/testbed")
