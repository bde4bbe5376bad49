"""What a benchmark's row needs before it can be graded."""

import pytest

import swe_eval
from support.official import classic_row, eval_script, write_rows
from swe_eval import InputError


@pytest.mark.parametrize(
    ("more", "options", "message"),
    [
        ({}, {}, "is a classic row.*version 5 rows are.*verified"),
        ({"eval_script": eval_script("abcd"), "log_parser": "parse_log_pytst"}, {}, "Did you mean"),
        (
            {"eval_script": eval_script("abcd"), "log_parser": "parse_log_pytest"},
            {"sandbox": "local"},
            "needs sandbox='docker'",
        ),
        (
            {"before_repo_set_cmd": "true", "selected_test_files_to_run": "[]"},
            {},
            "name the clone with `scripts`",
        ),
    ],
)
def test_a_row_that_cannot_run_says_what_it_lacks(tmp_path, more, options, message):
    tasks = swe_eval.load_tasks(write_rows(tmp_path / "rows.jsonl", classic_row(**more)))
    with pytest.raises(InputError, match=message):
        swe_eval.grade(tasks, gold=True, output=tmp_path / "run", **options)
    assert not (tmp_path / "run").exists()
