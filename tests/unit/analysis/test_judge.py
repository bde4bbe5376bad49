"""Reading a judge's answer."""

import pytest

from swe_eval.analysis.opinion import read_answer


@pytest.mark.parametrize(
    ("text", "category"),
    [
        ('Is it {"category": "other"}? No: {"category": "tool_error"}', "tool_error"),
        ('{"reason": "It wrote {\\"a\\": 1}.", "category": "syntax_error"}', "syntax_error"),
        ('{"category": "other"} It wrote {a}.', "other"),
        ('{"category": "bad luck"}', None),
        ('{"category": ["other"', None),
    ],
)
def test_a_judges_answer_is_read_or_refused(text, category):
    assert read_answer(text)[0] == category
