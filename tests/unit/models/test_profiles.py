"""Model profiles."""

import pytest

from support.profiles import KEY
from swe_eval import InputError
from swe_eval.models.profiles import find_profile


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("house:", "home:", "has no profile 'house'"),
        ("context_window", "context_windo", "house.context_windo: unknown key. Did you mean"),
        ("HOUSE_PASS", KEY, "api_key_env: give the name of the variable"),
        ("api_key_env: HOUSE_PASS", f"api_key: {KEY}", "Did you mean 'api_key_env'"),
        ("HOUSE_PASS", "UNSET", "needs UNSET, which is not set"),
        ("input: 3, ", "", "price.input: is missing"),
        ("{input: 3, output: 15}", "3", "price: write dollars a million tokens"),
        ("120", "0", "requests_per_minute: Input should be greater than 0"),
    ],
)
def test_a_wrong_profile_is_refused_without_repeating_a_key(profiles, old, new, message):
    profiles.write_text(profiles.read_text().replace(old, new))
    with pytest.raises(InputError, match=message) as raised:
        find_profile("house", profiles).key()
    assert KEY not in str(raised.value)
