"""Reading from an engine's `info` where it writes, and what it can cap."""

from pathlib import Path

import pytest

from swe_eval.sandbox.providers import docker_host
from swe_eval.sandbox.providers.docker_host import missing_caps, storage_folders

CLASSIC = {"DockerRootDir": "/data/docker", "DriverStatus": [["Backing Filesystem", "extfs"]]}
CONTAINERD = CLASSIC | {
    "DriverStatus": [["driver-type", "io.containerd.snapshotter.v1"]],
    "Containerd": {"Address": "/run/containerd/containerd.sock"},
}
ITS_OWN = {"Containerd": {"Address": "/var/run/docker/containerd/containerd.sock"}}


@pytest.mark.parametrize(
    ("info", "config", "folders"),
    [
        (CLASSIC, "", ["/data/docker"]),
        (CLASSIC | {"DriverStatus": None}, "", ["/data/docker"]),
        (CONTAINERD, '#root = "/x"', ["/var/lib/containerd", "/data/docker"]),
        (CONTAINERD, "no toml", ["/var/lib/containerd", "/data/docker"]),
        (CONTAINERD, 'root = "/big/containerd"', ["/big/containerd", "/data/docker"]),
        (CONTAINERD | ITS_OWN, 'root = "/big/containerd"', ["/data/docker"]),
        (CONTAINERD | {"SecurityOptions": ["name=rootless"]}, "", ["/data/docker"]),
    ],
)
def test_the_disk_that_is_watched_is_the_image_stores(tmp_path, monkeypatch, info, config, folders):
    (tmp_path / "config.toml").write_text(config)
    monkeypatch.setattr(docker_host, "CONTAINERD_CONFIG", tmp_path / "config.toml")
    assert storage_folders(info) == list(map(Path, folders))


def test_only_a_cap_that_docker_denies_having_is_left_out():
    info = {"CpuCfsQuota": False, "MemoryLimit": True}
    assert missing_caps(info, {}) == ["CPU"]
    assert missing_caps(info, {"Components": [{"Name": "Podman Engine"}]}) == []


def test_a_rootless_engine_under_cgroup_v1_has_no_caps_whatever_it_says():
    info = {"MemoryLimit": True, "SecurityOptions": ["name=rootless"], "CgroupVersion": "1"}
    podman = {"Components": [{"Name": "Podman Engine"}]}
    assert missing_caps(info, podman) == ["CPU", "memory", "processes"]
    assert missing_caps(info | {"CgroupVersion": "2"}, podman) == []
