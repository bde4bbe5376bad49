"""Unit tests start no sandbox, and so give the same result on a machine with none."""

import pytest

from support import bench
from swe_eval.sandbox.providers import bubblewrap
from swe_eval.sandbox.providers.docker import DockerProvider
from swe_eval.sandbox.providers.local import LocalSandbox

# These outlive a test, so they are set up before `no_sandbox` could stop them.
SHARED_SANDBOX_FIXTURES = {"engine", "varied_runs"}


def pytest_runtest_setup(item):
    if used := SHARED_SANDBOX_FIXTURES.intersection(item.fixturenames):
        pytest.fail(f"A unit test may not use {', '.join(sorted(used))}. Move it to tests/e2e.")


@pytest.fixture(autouse=True)
def no_sandbox(monkeypatch):
    """Fail a test that starts a sandbox, or the command in a process where this cannot see it."""
    refused = []

    def refusing(message):
        def refuse(*_, **__):
            refused.append(message)
            pytest.fail(message)

        return refuse

    sandbox = refusing("A unit test may not start a sandbox. Move it to tests/e2e.")
    process = refusing("A unit test calls the command with support.in_process.invoke.")
    monkeypatch.setattr(LocalSandbox, "__init__", sandbox)
    monkeypatch.setattr(DockerProvider, "__init__", sandbox)
    monkeypatch.setattr(bench, "command_line", process)
    monkeypatch.setattr(bubblewrap, "problem", lambda: None)
    yield
    assert not refused  # also if a worker's thread swallowed the failure
