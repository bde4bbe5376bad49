"""The cap on what a sandbox writes."""

from types import SimpleNamespace

import pytest

from swe_eval.errors import InfrastructureError
from swe_eval.sandbox import disk
from swe_eval.sandbox.base import OutOfDisk
from swe_eval.util.files import MIB


@pytest.mark.parametrize(
    ("free", "written", "error"),
    [(10**6, 99, None), (10**6, 100, OutOfDisk), (120, 59, None), (120, 60, InfrastructureError)],
)
def test_a_small_disk_is_not_the_agents_fault(monkeypatch, tmp_path, free, written, error):
    aborted = []
    box = SimpleNamespace(written_bytes=lambda: written * MIB, abort=aborted.append)
    monkeypatch.setattr(disk, "_free_bytes", lambda _: free * MIB)
    watch = disk.DiskWatch(box, tmp_path, cap_mb=100)
    monkeypatch.setattr(disk, "_free_bytes", lambda _: (free - written) * MIB)
    watch.check()
    assert [type(each) for each in aborted] == [error] * bool(error)
