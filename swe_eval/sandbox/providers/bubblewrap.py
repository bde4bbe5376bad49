"""The bubblewrap command line that isolates a local sandbox."""

import shutil
import subprocess
import sys
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from swe_eval.util.env_file import ENV_FILE

_SYSTEM = (
    *("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64"),
    *("/etc/alternatives", "/etc/ld.so.cache", "/etc/passwd", "/etc/group", "/etc/nsswitch.conf"),
    *("/etc/hosts", "/etc/resolv.conf", "/etc/ssl/certs", "/etc/pki/tls/certs"),
    *("/etc/pki/ca-trust", "/etc/mime.types", "/etc/services", "/etc/protocols"),
)


def command(*, network: bool, hidden: Iterable[Path] = ()) -> list[str]:
    """Give the words that show the system's programs and our Python, read-only, and no more."""
    words = ["bwrap", "--unshare-all", "--as-pid-1", "--die-with-parent", "--cap-drop", "ALL"]
    words += ["--share-net"] if network else []
    words += ["--proc", "/proc", "--dev", "/dev", "--chdir", "/"]
    python = Path(sys.base_prefix)
    shown = {*map(Path, _SYSTEM), python, python.resolve()}
    # Debian's Java does not start without these. Maven's settings.xml may hold passwords.
    shown |= {*Path("/etc").glob("java-*"), Path("/etc/maven/m2.conf"), Path("/etc/maven/logging")}
    for path in sorted(shown):
        words += ["--ro-bind-try", str(path), str(path)]
    # Tasks can lie inside what is shown, as the shipped ones do after a system-wide install.
    secret = {path.resolve() for path in hidden if path.is_dir()}
    for path in sorted(secret):
        if shown.intersection(path.parents) and not secret.intersection(path.parents):
            words += ["--tmpfs", str(path)]
    keys = ENV_FILE.resolve()  # as in /usr/src/app
    if (
        keys.is_file()
        and shown.intersection(keys.parents)
        and not secret.intersection(keys.parents)
    ):
        words += ["--ro-bind", "/dev/null", str(keys)]
    return words


@cache
def problem() -> str | None:
    """Say why bubblewrap cannot be used here, with the remedy. None if it can."""
    if not shutil.which("bwrap"):
        return "bubblewrap is not installed. On Linux, install the 'bubblewrap' package"
    trial = subprocess.run([*command(network=False), "true"], capture_output=True, text=True)
    if trial.returncode != 0:
        return f"bubblewrap fails here ({trial.stderr.strip()}). Allow unprivileged user namespaces"
    return None
