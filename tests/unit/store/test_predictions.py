"""Reading files of predictions."""

import json

import pytest

from support import shop
from support.files import diff
from swe_eval import InputError
from swe_eval.store.predictions import read_predictions

FIX = diff(shop.FILES, shop.FIX)
ROW = {"instance_id": "discount", "model_name_or_path": "m", "model_patch": FIX.decode()}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("p.jsonl", f"\ufeff{json.dumps(ROW)}\r\n\r\n"),
        ("p.json", json.dumps([ROW], indent=2)),
        ("p.json", json.dumps({"discount": ROW})),
    ],
    ids=["lines from Windows", "list", "by id"],
)
def test_each_shape_of_predictions_file(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    model, [prediction] = read_predictions(tmp_path / name)
    assert (model, prediction.task_id, prediction.patch) == ("m", "discount", FIX)


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ('{"instance_id": "a", "mod', "line 2: not UTF-8 JSON"),
        ('{"instance_id": "a", "diff": ""}', "line 2: model_patch: is missing"),
        ('{"instance_id": "discount", "model_patch": ""}', "line 2: is a second prediction"),
    ],
)
def test_a_broken_prediction_is_named_by_its_line(tmp_path, second, message):
    (tmp_path / "p.jsonl").write_text(f"{json.dumps(ROW)}\n{second}")
    with pytest.raises(InputError, match=message):
        read_predictions(tmp_path / "p.jsonl")
