import random

import pytest

from swe_eval.analysis.mentions import lines_with, paths_in


def test_lines_with_keeps_each_line_that_has_a_part_once_and_in_order():
    choose = random.Random(0).choices
    for _ in range(300):
        text = "".join(choose(["a", "b", "c", "\n"], k=12))
        wanted = [line for line in text.split("\n") if "ab" in line or "c" in line]
        assert lines_with(text, "c", "ab") == "\n".join(wanted)


@pytest.mark.parametrize("words", [0, 999, 1000, 1001, 5000])
def test_a_path_is_found_after_any_number_of_plain_words(words):
    assert paths_in("word " * words + "shop/cart.py, and so on.") == ["shop/cart.py"]
