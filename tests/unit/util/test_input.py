"""Files as other programs save them, files past the limits, and what fuzzing has found."""

import json
import os
import random
from pathlib import Path

import pyarrow.parquet
import pytest

from support import other_tools
from support.files import PROJECT, write_tree
from support.official import GOLD, classic_row
from swe_eval import InputError, load_tasks
from swe_eval.agents.scaffold import resolve
from swe_eval.analysis.shell import parse
from swe_eval.authoring.mine.issues import Issues
from swe_eval.grading.runners.go import read_events
from swe_eval.patch.diff import mend_patch, read_diff
from swe_eval.store.outcomes import read_published
from swe_eval.store.predictions import read_predictions
from swe_eval.tasks.formats.native import read_patch
from swe_eval.trajectory.formats.detect import read_file
from swe_eval.trajectory.log import as_line
from swe_eval.util import tables
from swe_eval.util.files import read_bytes, read_json
from swe_eval.util.yaml_text import as_yaml, parse_yaml

TASKS = PROJECT / "tasks"


def trajectory(path):
    for found in read_file(path):
        if isinstance(found, InputError):
            raise found
        b"".join(map(as_line, found.recorded.events))


def tasks(path):
    return [task.content_hash for task in load_tasks(path)]


def outcomes(path):
    return {name: grade.resolved for name, grade in read_published(path, []).grades.items()}


def scaffold(path):
    return resolve(str(path), {}).scaffold


def chosen(path):
    return [task.id for task in load_tasks(TASKS, ids_file=path)]


def row(**cells):
    return json.dumps(classic_row(**cells))


REFUSED = [
    (tasks, "r.json", row(FAIL_TO_PASS="['a' 'b'\n 'c']"), "FAIL_TO_PASS: has no commas"),
    (tasks, "r.json", row(FAIL_TO_PASS="['\\ud800']"), "FAIL_TO_PASS.0"),
    (tasks, "r.json", row(FAIL_TO_PASS=[""]), "fail_to_pass.0: '' is empty"),
    (tasks, "r.json", row(created_at="43560.5"), "created_at: must be a date"),
    (tasks, "r.json", row(created_at="4/5/2019 10:00"), "created_at: must be a date"),
    (tasks, "r.json", row(version=float("nan")), "at 'NaN"),
    (tasks, "r.json", row().encode("utf-16-le"), "UTF-16 with no byte-order mark"),
    (tasks, "r.json", "[" * 201 + "]" * 201, "limit of 200 levels"),
    (tasks, "r.json", "[" * 5000 + "]" * 5000, "limit of 200 levels"),
    (tasks, "r.csv", "instance_id,test_patch\na,#NAME?", "row 2: test_patch: is #NAME?"),
    (Issues, "i.csv", 'number,title\n"1,234",a', "row 2: '1,234' is no number or key"),
    (Issues, "i.csv", "number,title\n1,a\n1,b", "row 3: is a second issue 1"),
    (read_patch, "p", GOLD.replace("\n", "\r"), "line ends that git does not read"),
    (read_patch, "p", "\x1b[1m" + GOLD.replace("\n", "\n\x1b[1m"), "--no-color"),
    (chosen, "ids", "a*" * 1000, "too long for an id"),
    (scaffold, "s.yaml", "extends: ~nobody-here/a", "there is no scaffold"),
    (scaffold, "s.yaml", "extends: " + "a" * 300, "there is no scaffold"),
    (scaffold, "s.yaml", 'tools: ["a\\0.py:b"]', "names no file"),
    (scaffold, "s.yaml", "limits: {steps: 1:30}", "limits.steps"),
    (trajectory, "t.json", '[{"role": "critic", "content": "a"}]', "messages.0.role"),
    (trajectory, "t.json", '[{"role": "user"}, {"content": "a"}]', "has no role"),
]


@pytest.mark.parametrize(("read", "name", "content", "message"), REFUSED, ids=range(len(REFUSED)))
def test_a_refusal_names_the_file_and_the_cause(tmp_path, read, name, content, message):
    with pytest.raises(InputError) as raised:
        read(write_tree(tmp_path, {name: content}) / name)
    assert str(raised.value).startswith(str(tmp_path / name)) and message in str(raised.value)


def test_what_a_data_frame_saves_is_read(tmp_path):
    files = {
        "ids.csv": "instance_id\r\nrota-cover\r\n",
        "o.json": '[{"instance_id": "a", "resolved": true}, {"instance_id": "b", "resolved": 0}]',
    }
    write_tree(tmp_path, files)
    assert chosen(tmp_path / "ids.csv") == ["rota-cover"]
    assert outcomes(tmp_path / "o.json") == {"a": True, "b": False}


def test_a_scaffolds_numbers_are_read_as_people_mean_them(tmp_path):
    text = """
      limits: {steps: 010}
      model_parameters: {min_p: 1e-3, temperature: "0.5", a: 0123456, b: 1234e56, c: 2026-01-02}
    """
    read = scaffold(write_tree(tmp_path, {"s.yaml": text}) / "s.yaml")
    assert read.limits.steps == 10
    assert [*read.model_parameters.values()] == [0.001, 0.5, "0123456", "1234e56", "2026-01-02"]


def test_an_override_that_is_not_utf_8_is_refused():
    with pytest.raises(InputError, match=r"system_prompt.*is not UTF-8"):
        resolve("default", {"system_prompt": os.fsdecode(b"caf\xe9")})


def test_many_profiles_may_share_settings():
    text = "x: {a: &a {k: 1}, b: &b {<<: *a, k: 2}}\n"
    text += "".join(f"m{number}: {{<<: *b}}\n" for number in range(100))
    assert parse_yaml(text, "")["m99"] == {"k": 2}


def test_a_rename_saved_on_windows_is_mended():
    patch = b"diff --git a/a b/b\nsimilarity index 100%\nrename from a\nrename to b\n"
    assert mend_patch(patch.replace(b"\n", b"\r\n")) == patch


def test_a_line_number_that_python_cannot_read_is_a_malformed_hunk():
    assert read_diff(b"--- a/a\n+++ b/a\n@@ -" + b"9" * 5000 + b" +1 @@\n") == {}


def test_a_pipe_is_read_up_to_the_limit_and_a_device_not_at_all(tmp_path):
    def piped(limit):
        reader, writer = os.pipe()
        with os.fdopen(reader), os.fdopen(writer, "wb", 0) as file:
            file.write(b"12345")
            if limit >= 5:  # else it never ends
                file.close()
            return read_bytes(Path(f"/dev/fd/{reader}"), limit)

    assert piped(5) == b"12345"
    with pytest.raises(InputError, match="larger than the limit"):
        piped(4)
    os.mkfifo(tmp_path / "fifo")
    for path in (Path("/dev/null"), tmp_path / "fifo"):
        with pytest.raises(InputError, match="is a device, or a pipe with nothing in it"):
            read_json(path, "")


@pytest.mark.parametrize(
    "column",
    [["x" * 10**4] * 200, [["x" * 10**4] * 200], [{"a": "x" * 10**4}] * 200, [[None] * 10**5]],
    ids=["rows", "list", "struct", "nulls"],
)
def test_a_small_parquet_file_that_unpacks_past_the_limit_is_refused(tmp_path, monkeypatch, column):
    monkeypatch.setattr(tables, "MAX_UNPACKED_BYTES", 10**6)
    pyarrow.parquet.write_table(pyarrow.table({"a": column}), path := tmp_path / "r.parquet")
    assert path.stat().st_size < 10**5
    with pytest.raises(InputError, match="unpacks to more than the limit"):
        next(tables.read_rows(path))


def test_an_endless_line_of_csv_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("swe_eval.util.files.MAX_CSV_CHARACTERS", 100)
    with pytest.raises(InputError, match="line 2: longer than the limit"):
        tasks(write_tree(tmp_path, {"r.csv": "instance_id\n" + "," * 200}) / "r.csv")


def test_a_long_here_document_is_parsed_whole():
    body = "| a | $b | $c $d $e |\n" * 500
    commands = parse(f"cat > a.md <<E\n{body * 10}E\nls | wc")
    assert [command.program for command in commands] == ["cat", "ls", "wc"]
    assert commands[0].input == body * 10


def test_shell_source_that_has_to_be_scanned_again_and_again_is_cut_short():
    commands = parse("cd a\n" + ")" * 20_000 + "\nls b")
    assert [command.program for command in commands] == ["cd"]


def test_a_pipeline_past_the_limit_keeps_its_commands():
    assert len(parse("cat a|" * 1500 + "ls")) == 1501


def test_a_go_package_that_fails_to_build_gets_its_own_error_or_else_the_first():
    log = "# a\na.go:1:1: x\n# b\nb.go:1:1: y\n" + "".join(
        f"FAIL {p} [build failed]\n" for p in "abc"
    )
    packages = read_events(log.encode(), "/testbed")[1]
    assert [package.problems[0].path for package in packages.values()] == ["a.go", "b.go", "a.go"]


ODD = [None, True, -1, 2**64 - 1, 1e308, "", "\0", "a" * 300, "9" * 30, "{", [], {}, [[]], [{}]]
ODD += [[{"content": 1}], "['\\ud800']", '{"command":' + "[" * 300 + "]" * 300 + "}"]
ODD += [f"<returncode>{'9' * 30}</returncode> finished with exit code {'9' * 30}"]
SAMPLES = {name: (trajectory, data) for name, (_, data, _) in other_tools.SAVED.items()} | {
    "rows": (tasks, [classic_row()]),
    "predictions": (read_predictions, [{"instance_id": "a", "model_patch": GOLD}]),
    "outcomes": (outcomes, {"a": {"resolved": True, "tests_status": {"A": {"success": ["a"]}}}}),
    "issues": (Issues, [{"number": 1, "title": "a", "body": "b", "labels": [{"name": "c"}]}]),
}


def slots(data):
    if isinstance(data, dict | list):
        for key in data if isinstance(data, dict) else range(len(data)):
            yield data, key
            yield from slots(data[key])


@pytest.mark.parametrize("name", SAMPLES)
def test_any_value_anywhere_is_read_or_refused(tmp_path, name):
    (read, sample), chance, refused = SAMPLES[name], random.Random(0), 0
    for _ in range(60):
        data = json.loads(json.dumps(sample))
        for inside, key in chance.sample(list(slots(data)), 2):
            inside[key] = chance.choice(ODD)
        (tmp_path / "a.json").write_text(json.dumps(data))
        try:
            read(tmp_path / "a.json")
        except InputError as error:
            assert "a.json" in str(error)
            refused += 1
    assert 0 < refused < 60


@pytest.mark.parametrize("value", ["\u201cFix\u201d it", "1e-3", "010", "a\xa0", 2**63 - 1, 1e-7])
def test_a_printed_value_reads_back_the_same(value):
    assert parse_yaml(as_yaml({"key": value}), "") == {"key": value}
