"""Choosing a local sandbox."""

import pytest

from swe_eval import InputError


def test_no_isolation_has_to_be_asked_for(unisolated_bench):
    with pytest.raises(InputError, match="unsafe=True"):
        unisolated_bench.run("ls", unsafe=False)
