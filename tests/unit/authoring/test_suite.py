"""Finding the files that keep a whole suite from finishing."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from swe_eval.authoring.mine.suite import Attempted, Coverage, TooSlow, find_unusable_files

FILES = [f"test_{number}.py" for number in range(100)]
SOME = st.sets(st.sampled_from(FILES), max_size=3)


@given(hanging=SOME, crashing=SOME)
def test_exactly_the_files_that_hang_or_crash_are_found(hanging, crashing):
    def attempt(files, seconds):
        hangs = not hanging.isdisjoint(files)
        return Attempted(not hangs and crashing.isdisjoint(files), hangs)

    found = find_unusable_files(FILES, attempt, 120)
    assert found == dict.fromkeys(crashing, False) | dict.fromkeys(hanging, True)


def test_a_suite_in_which_everything_is_slow_is_given_up_early():
    tried = []
    with pytest.raises(TooSlow):
        find_unusable_files(FILES, lambda x, _: tried.append(x) or Attempted(False, True), 120)
    assert len(tried) == 4


def test_no_file_is_blamed_if_every_run_ends_at_once():
    assert find_unusable_files(FILES, lambda *_: Attempted(False, False), 120) == {}


def test_a_file_name_cannot_end_the_comment_that_lists_it():
    assert "\n" not in str(Coverage(left_out=["a\nrepo: elsewhere"]))
