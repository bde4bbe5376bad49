"""What every sandbox provider must do. Each test here runs once for each provider."""

import pytest

from support.machine import SLOW_FOR_ROOT

# Each provider has a fixture NAME_bench in tests/conftest.py, which skips where it cannot run.
ISOLATING_PROVIDERS = [
    "docker",
    "bubblewrap",
    pytest.param("apptainer", marks=SLOW_FOR_ROOT),
]


@pytest.fixture(params=[*ISOLATING_PROVIDERS, "unisolated"])
def each_bench(request):
    return request.getfixturevalue(f"{request.param}_bench")


@pytest.fixture(params=ISOLATING_PROVIDERS)
def isolated_bench(request):
    """For what a local sandbox under --unsafe does not promise."""
    return request.getfixturevalue(f"{request.param}_bench")
