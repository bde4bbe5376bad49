"""Splits of a run, and how the lines of evidence are read."""

import random
from fractions import Fraction

from swe_eval.report.memorization.lines import make_line, read_together


def drawn(chance, name, tasks, rate):
    return {f"{name}/{n}": Fraction(chance.random() < rate) for n in range(tasks)}


def line(exposed, control, measure="file"):
    return make_line("closed_book", measure, exposed, control, lambda task: task.split("/")[0])


def test_chance_alone_is_seldom_read_as_memory_however_many_lines_there_are():
    chance = random.Random(0)
    pages = [
        read_together(
            [line(drawn(chance, "a", 30, 0.4), drawn(chance, "b", 30, 0.4)) for _ in range(12)]
        )
        for _ in range(100)
    ]
    assert sum(any(each.reading in ("higher", "lower") for each in page) for page in pages) <= 5


def test_the_tasks_needed_find_a_gap_of_ten_points_about_four_times_in_five():
    chance = random.Random(0)
    needed = line(drawn(chance, "a", 500, 0.2), drawn(chance, "b", 500, 0.1)).tasks_needed
    found = [
        line(drawn(chance, "a", needed, 0.2), drawn(chance, "b", needed, 0.1)) for _ in range(200)
    ]
    assert 140 <= sum(each.gap.low > 0 for each in found) <= 180


def test_a_gap_that_one_repository_makes_is_not_read_as_memory():
    chance = random.Random(0)
    exposed = drawn(chance, "a", 40, 1) | drawn(chance, "b", 40, 0) | drawn(chance, "c", 40, 0)
    [found] = read_together([line(exposed, drawn(chance, "d", 120, 0.1))])
    assert found.gap.p_value < 0.001 and found.reading == "too_few"


def test_a_drop_that_unseen_tasks_share_is_no_gap():
    chance = random.Random(0)
    alike, more = (drawn(chance, "a", 400, rate) for rate in (0.15, 0.4))
    control = drawn(chance, "b", 400, 0.15)
    found = read_together([line(alike, control, "drop"), line(more, control, "drop")])
    assert [each.reading for each in found] == ["no_large_gap", "higher"]
