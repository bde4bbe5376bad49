"""Importing other tools' files into a run."""

import json

import pytest

import swe_eval
from support import other_tools
from support.bench import Attempted
from support.files import write_tree
from support.official import classic_row, write_rows
from support.other_tools import TASK

OTHER = "shop__shop-2"
MINI = {f"{TASK}.traj.json": other_tools.mini_1()}


class Importer:
    def __init__(self, bench):
        self.bench = bench
        self.rows = write_rows(bench.new_path("rows.jsonl"), classic_row(), classic_row(OTHER))

    def save(self, files):
        texts = {n: v if isinstance(v, str | bytes) else json.dumps(v) for n, v in files.items()}
        return write_tree(self.bench.new_path("theirs"), texts)

    def __call__(self, files, outcomes=None, **options):
        if outcomes is not None:
            options["outcomes"] = self.save({"o.json": outcomes}) / "o.json"
        options.setdefault("output", self.bench.new_path("run"))
        paths = self.save(files) if files else []
        options.setdefault("tasks", swe_eval.load_tasks(self.rows))
        return Attempted(swe_eval.import_run(paths, **options))


@pytest.fixture
def bring(bench):
    return Importer(bench)
