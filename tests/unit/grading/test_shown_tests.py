"""Options for showing tests that cannot work."""

import pytest

from swe_eval import InputError


def test_forbidding_needs_tests_to_forbid(bench):
    with pytest.raises(InputError, match="show_tests='half'"):
        bench.run(forbid_test_use=True)
