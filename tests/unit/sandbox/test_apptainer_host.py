"""Refusing a machine that Apptainer's sandboxes cannot use, and naming an image by its path."""

import os
import threading
from pathlib import Path

import pytest

from support.files import Executable, write_tree
from swe_eval import InputError
from swe_eval.errors import Cancelled, DiskFull
from swe_eval.options import SandboxConfig, locate_image
from swe_eval.sandbox.providers import apptainer_host
from swe_eval.sandbox.providers.apptainer_host import Host, run_tool

NEW = "echo apptainer version 1.4.5-1.el9"


@pytest.mark.parametrize(
    ("programs", "problem"),
    [
        ({"apptainer": "echo apptainer version 1.3.6"}, "1.3.6, and 1.4 is needed"),
        ({"apptainer": NEW, "unshare": "exit 1"}, "cannot be cut off from the network"),
        ({"apptainer": NEW, "unshare": 'test "$5" = true'}, "Set TMPDIR to a folder on this"),
    ],
)
def test_a_machine_that_cannot_isolate_is_refused(tmp_path, monkeypatch, programs, problem):
    scripts = {name: Executable(f"#!/bin/sh\n{text}".encode()) for name, text in programs.items()}
    monkeypatch.setenv("PATH", f"{write_tree(tmp_path, scripts)}:{os.environ['PATH']}")
    apptainer_host._require_overlays.cache_clear()
    with pytest.raises(InputError, match=problem):
        Host.find()


def test_a_tool_is_ended_by_cancelling_and_a_full_quota_stops_the_run():
    (cancel := threading.Event()).set()
    with pytest.raises(Cancelled):
        run_tool(["sleep", "600"], cancel)
    with pytest.raises(DiskFull, match="SWE_EVAL_CACHE"):
        run_tool(["sh", "-c", "echo 'tar: Disk quota exceeded' >&2; exit 2"])


def test_only_a_name_that_is_a_path_is_made_absolute(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert SandboxConfig(image="images/base.sif").image == f"{tmp_path}/images/base.sif"
    assert locate_image("../base", Path("/tasks/one")) == "/tasks/base"
    for name in ("python:3.12", "team/image", "team/image:1.tar", "docker://team/image.sif"):
        assert locate_image(name, Path("/tasks")) == name
