"""What mining and disguising leave behind for a resume."""

import json

import pytest

from swe_eval import InputError
from swe_eval.authoring.ledger import Ledger, staging


def test_a_drop_is_found_by_the_next_command_until_it_is_taken_back(tmp_path):
    path = tmp_path / "no_twin.json"
    for task_id in ("first", "second"):
        Ledger(path, str).record(task_id, "It is prose.")
    assert Ledger(path, str).find("first") == "It is prose."
    Ledger(path, str).record("first", None)
    assert json.loads(path.read_text()) == {"format": 1, "dropped": {"second": "It is prose."}}


def test_a_damaged_ledger_is_refused_with_the_remedy(tmp_path):
    (tmp_path / "no_twin.json").write_text('{"dropped": {"first": []}}')
    with pytest.raises(InputError, match=r"no_twin\.json.*Delete it"):
        Ledger(tmp_path / "no_twin.json", str)


def test_staging_neither_shows_nor_leaves_a_task_that_was_not_finished(tmp_path):
    (tmp_path / ".discount").mkdir()
    (tmp_path / ".discount/gold.patch").write_text("from a command that was killed")
    with pytest.raises(KeyboardInterrupt), staging(tmp_path / "discount") as place:
        assert list(place.iterdir()) == []
        (place / "task.yaml").write_text("repo: shop")
        raise KeyboardInterrupt
    assert list(tmp_path.iterdir()) == []
