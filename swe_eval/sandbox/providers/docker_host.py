"""What an engine says of its machine: where it writes, and which caps it can apply."""

import tomllib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from swe_eval.sandbox.caps import Cap
from swe_eval.util.formatting import join_truncated

CONTAINERD_CONFIG = Path("/etc/containerd/config.toml")
CONTAINERD_ROOT = Path("/var/lib/containerd")

# Each cap, by the key with which the engine's `info` says that it can apply it.
_CAPS: dict[str, Cap] = {"CpuCfsQuota": "CPU", "MemoryLimit": "memory", "PidsLimit": "processes"}


def storage_folders(info: Mapping[str, Any]) -> list[Path]:
    """List the folders that the engine writes to. The first holds images and sandboxes' files.

    With containerd's image store, the default since Docker 29, those are in containerd's folder,
    which Docker's `data-root` does not move.
    """
    own = Path(info["DockerRootDir"])
    status = {row[0]: row[-1] for row in info.get("DriverStatus") or () if row}
    if not status.get("driver-type", "").startswith("io.containerd.snapshotter"):
        return [own]
    address = (info.get("Containerd") or {}).get("Address", "")
    # A containerd that the engine started listens in its exec-root, and writes in its data-root.
    if "/docker/containerd/" in address or "/snap.docker/" in address or _is_rootless(info):
        return [own]
    return [_containerd_root(), own]


def _containerd_root() -> Path:
    """Find the folder of the system's containerd, which Docker's API does not give."""
    with suppress(OSError, ValueError):
        root = tomllib.loads(CONTAINERD_CONFIG.read_text()).get("root")
        if root and isinstance(root, str):
            return Path(root)
    return CONTAINERD_ROOT


def _is_rootless(info: Mapping[str, Any]) -> bool:
    return "name=rootless" in (info.get("SecurityOptions") or ())


def is_podman(version: Mapping[str, Any]) -> bool:
    return "Podman" in str(version.get("Components"))


def missing_caps(info: Mapping[str, Any], version: Mapping[str, Any]) -> list[Cap]:
    """List those of "CPU", "memory" and "processes" for which the engine has no controller."""
    if _is_rootless(info) and info.get("CgroupVersion") == "1":  # which delegates none
        return list(_CAPS.values())
    if is_podman(version):  # which may deny having a controller that it does use
        return []
    return [cap for key, cap in _CAPS.items() if info.get(key) is False]


def describe_missing_caps(caps: list[Cap]) -> str:
    """Say what sandboxes lack and how to mend it, or nothing if they lack nothing."""
    if not caps:
        return ""
    return (
        f"The engine cannot cap {join_truncated(caps)}, so sandboxes run without that, and one can "
        "slow down or starve the others. Rootless Docker needs cgroup v2, and systemd has to "
        "delegate the controllers cpu, memory and pids to your user."
    )
