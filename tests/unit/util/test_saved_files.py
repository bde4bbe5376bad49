"""A file gives the same result however it was saved, or a refusal that names the cause."""

import bz2
import csv
import gzip
import io
import json
import lzma
import shutil
import zipfile
from pathlib import Path

import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support import other_tools
from support.files import PROJECT, RELEASED, write_tree
from support.in_process import invoke
from support.official import GOLD, classic_row, write_rows
from swe_eval import InputError, load_tasks
from swe_eval.agents.scaffold import local_scaffolds, resolve
from swe_eval.authoring.mine.issues import Issues
from swe_eval.models.profiles import find_profile
from swe_eval.models.replay import Recordings
from swe_eval.store.predictions import read_predictions
from swe_eval.tasks.formats.native import TASK_FILES, read_patch
from swe_eval.trajectory.formats import detect
from swe_eval.util import decoding
from swe_eval.util.files import load_json, read_json_values, read_table, read_text

TASKS = PROJECT / "tasks"
STORED = RELEASED / "format-1"
OUR_TRAJECTORY = (STORED / "run/attempts/discount/1/trajectory.jsonl").read_text()
ACCENTS = "Le café coûte 5 €"
seeded = settings(derandomize=True, max_examples=60, deadline=None, database=None)


def trajectories(path):
    found = list(detect.read_file(path))
    for each in found:
        if isinstance(each, InputError):
            raise each
    return [each.recorded for each in found]


def rows(path):
    return [task.content_hash for task in load_tasks(path)]


def replies(path):
    return Recordings(path, ["a"], {}).find("a", 1).replies


def json_lines(*values):
    return "".join(json.dumps(value, ensure_ascii=False) + "\n" for value in values)


def values_in(path):
    return [value for _, value in read_json_values(path, "")]


READERS = {
    "rows.jsonl": (rows, json_lines(classic_row(problem_statement=ACCENTS), classic_row("b"))),
    "predictions.jsonl": (
        read_predictions,
        json_lines(*({"instance_id": name, "model_patch": GOLD + ACCENTS} for name in "ab")),
    ),
    "output.jsonl": (
        trajectories,
        json_lines(other_tools.openhands(ACCENTS), other_tools.openhands()),
    ),
    "trajectory.jsonl": (replies, OUR_TRAJECTORY),
    "a.traj": (trajectories, json.dumps(other_tools.swe_agent(), indent=2)),
    "script.yaml": (replies, f"steps:\n- say: {ACCENTS}\n"),
    "scaffold.yaml": (lambda path: resolve(str(path), {}).scaffold, f"description: {ACCENTS}\n"),
    "models.yaml": (
        lambda path: find_profile("scripted", path),
        f"# {ACCENTS}\n" + (STORED / "models.yaml").read_text(),
    ),
    "ids.txt": (
        lambda path: [task.id for task in load_tasks(TASKS, ids_file=path)],
        f"rota-cover # {ACCENTS}\nledger-yen\n",
    ),
    "issues.csv": (lambda path: Issues(path).about(["#1"]), f"number,title\n1,{ACCENTS}\n"),
}


def saved(folder, name, content):
    return write_tree(folder, {name: content}) / name


def as_on_windows(text, encoding):
    mark = "\ufeff" if encoding.startswith("utf") else ""
    return (mark + text.replace("\n", "\r\n")).encode(encoding)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "cp1252"])
@pytest.mark.parametrize("name", READERS)
def test_every_reader_takes_what_windows_writes(tmp_path, name, encoding):
    read, text = READERS[name]
    clean = read(saved(tmp_path, name, text))
    path = saved(tmp_path, name, as_on_windows(text, encoding))
    if encoding == "cp1252" and name.endswith(".jsonl") and not text.isascii():
        with pytest.raises(InputError, match="is not UTF-8"):  # it may as well be damaged
            read(path)
    else:
        assert clean and read(path) == clean


@pytest.mark.parametrize("name", [name for name in READERS if name.endswith(".jsonl")])
def test_json_lines_may_be_named_json(tmp_path, name):
    read, text = READERS[name]
    assert read(saved(tmp_path, name[:-1], text)) == read(saved(tmp_path, name, text))


def test_a_task_written_by_powershell_is_the_same_task(tmp_path):
    folder = shutil.copytree(TASKS / "rota-accents", tmp_path / "rota-accents")
    for name in TASK_FILES:
        saved(folder, name, as_on_windows((folder / name).read_text(), "utf-16-le"))
    assert rows(folder) == rows(TASKS / "rota-accents")


def test_a_patch_keeps_bytes_that_are_not_utf_8(tmp_path):
    patch = b"--- a/a\n+++ b/a\n@@ -1 +1 @@\n-cafe\n+caf\xe9\n"
    assert read_patch(saved(tmp_path, "p", patch)) == patch


def test_a_patch_in_utf_16_that_is_cut_short_is_refused(tmp_path):
    with pytest.raises(InputError, match="the file is damaged"):
        read_patch(saved(tmp_path, "p", GOLD.encode("utf-16")[:-1]))


def test_a_scaffold_in_utf_16_is_listed(tmp_path, monkeypatch):
    write_tree(tmp_path, {"a.yaml": "extends: default\n".encode("utf-16"), "b.yaml": b"\0\0"})
    monkeypatch.chdir(tmp_path)
    assert local_scaffolds() == [Path("a.yaml")]


def test_a_recording_is_known_by_its_content(tmp_path):
    lines = [json.dumps(json.loads(line), sort_keys=True) for line in OUR_TRAJECTORY.splitlines()]
    expected = replies(saved(tmp_path, "a.jsonl", OUR_TRAJECTORY))
    for line_end in "\n\r":
        assert replies(saved(tmp_path, "a.jsonl", line_end.join(lines))) == expected


def test_spaces_around_a_predictions_names_are_dropped(tmp_path):
    row = {"instance_id": " a ", "model_name_or_path": "m ", "model_patch": " \n"}
    model, [prediction] = read_predictions(saved(tmp_path, "p.json", json.dumps(row)))
    assert (model, prediction.task_id, prediction.patch) == ("m", "a", b" \n")


def test_only_a_guessed_encoding_is_warned_of(tmp_path, caplog):
    assert read_text(saved(tmp_path, "a", ACCENTS.encode("utf-16"))) == ACCENTS
    assert not caplog.text
    assert read_text(saved(tmp_path, "a", ACCENTS.encode("cp1252"))) == ACCENTS
    assert "a is not UTF-8, and was read as Windows-1252" in caplog.text


@pytest.mark.parametrize("read", [read_text, lambda path: list(read_table(path, ["one"]))])
def test_utf_16_that_is_cut_short_is_refused(tmp_path, read):
    with pytest.raises(InputError, match="the file is damaged"):
        read(saved(tmp_path, "a", "café\n".encode("utf-16")[:-1]))


def test_a_file_of_several_blocks_has_one_encoding(tmp_path, monkeypatch):
    monkeypatch.setattr(decoding, "BLOCK_BYTES", 64)
    text = f"{'plain ' * 40}\n{ACCENTS}\n" * 3
    for encoding in ("utf-8", "utf-16", "cp1252"):
        assert read_text(saved(tmp_path, "a", text.encode(encoding))) == text
    with pytest.raises(InputError, match="mixes encodings"):
        read_text(saved(tmp_path, "a", text.encode() + text.encode("cp1252")))


def zipped(member):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr(member, "{}")
    return file.getvalue()


def parquet():
    pyarrow.parquet.write_table(pyarrow.table({"a": [1]}), file := io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize("read", [rows, trajectories, read_predictions, Issues, replies, read_text])
@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", zipped("xl/worksheets/sheet1.xml"), "an Excel workbook"),
        ("a.json", zipped("a.json"), "a zip archive"),
        ("a.jsonl.gz", gzip.compress(b"{}"), "compressed with gzip"),
        ("a.jsonl", lzma.compress(b"{}"), "compressed with xz"),
        ("a.jsonl", bz2.compress(b"{}"), "compressed with bzip2"),
        ("a.json", parquet(), "a Parquet file"),
        ("a.json", "version https://git-lfs.github.com/spec/v1\n", "a Git LFS pointer"),
    ],
    ids=range(7),
)
def test_a_file_that_is_not_text_is_named_for_what_it_is(tmp_path, read, name, content, cause):
    with pytest.raises(InputError, match=f"{name}: is {cause}"):
        read(saved(tmp_path, name, content))


@pytest.mark.parametrize("read", [rows, read_predictions, Issues, read_text])
def test_an_inspect_log_is_named_where_no_trajectory_is_read(tmp_path, read):
    with pytest.raises(InputError, match=r"a\.eval: is an Inspect log"):
        read(saved(tmp_path, "a.eval", zipped("header.json")))


@pytest.mark.parametrize("read", [trajectories, replies])
@pytest.mark.parametrize(
    ("content", "message"),
    [
        (zipped("header.json"), "eval.task: is missing. Use the file as its program wrote it"),
        (zipped("other.json"), "has no header.json, so it is no Inspect log. Use a whole copy"),
        (zipped("header.json")[:-30], "is no zip archive, or is cut off. Use a whole copy"),
    ],
    ids=range(3),
)
def test_a_damaged_inspect_log_has_a_remedy(tmp_path, read, content, message):
    with pytest.raises(InputError, match=f"a.eval: {message}"):
        read(saved(tmp_path, "a.eval", content))


def test_packed_trajectories_in_a_folder_are_not_passed_over(tmp_path):
    write_tree(tmp_path, dict.fromkeys(["a.eval", "b.traj.gz", "c.json", "c.json.gz"], ""))
    found = [path.name for path in detect.candidate_files(tmp_path)]
    assert found == ["a.eval", "b.traj.gz", "c.json"]


def test_an_error_in_a_document_gives_the_files_own_line(tmp_path):
    with pytest.raises(InputError, match=r"a\.json: .* line 6 "):
        values_in(saved(tmp_path, "a.json", '\n[\n\n1,\n\n?"a"]'))


def test_a_cut_first_line_does_not_hide_the_others(tmp_path):
    path = saved(tmp_path, "a.json", '{"cut\n' + json_lines(other_tools.openhands()))
    problem, found = detect.read_file(path)
    assert str(problem).startswith(f"{path}, line 1") and found.place == f"{path}, line 2"


def test_reading_stops_after_many_bad_lines(tmp_path):
    problems = list(detect.read_file(saved(tmp_path, "a.jsonl", "?\n" * 5000)))
    assert len(problems) == 1001 and "the rest was not read" in str(problems[-1])


def test_a_document_of_many_lines_has_a_size_limit(tmp_path, monkeypatch):
    monkeypatch.setattr("swe_eval.util.files.MAX_JSON_BYTES", 100)
    assert len(values_in(saved(tmp_path, "a.json", "{}\n" * 100))) == 100
    with pytest.raises(InputError, match="larger than the limit"):
        values_in(saved(tmp_path, "a.json", json.dumps([{}] * 100, indent=1)))


@pytest.mark.parametrize(
    "command",
    [
        "tasks list big.json",
        "import big.json --tasks r.jsonl",
        "import -p big.json --tasks r.jsonl",
    ],
)
def test_millions_of_empty_objects_are_refused_before_they_are_parsed(tmp_path, command):
    write_rows(tmp_path / "r.jsonl", classic_row())
    saved(tmp_path, "big.json", b"[" + b"{}," * decoding.MAX_CONTAINERS + b"{}]")
    done = invoke(*command.split(), cwd=tmp_path)
    assert done.returncode == 2
    assert "big.json: past the limit of 4,000,000 objects and lists" in done.stderr


TRICKY = st.text('{}[],:"\\\n aé')
JSON = st.recursive(
    st.none() | st.integers(-9, 9) | TRICKY,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TRICKY, inner, max_size=3),
    max_leaves=8,
)
RECORDS = st.lists(st.dictionaries(TRICKY, JSON, max_size=3), min_size=1, max_size=3)
NAMES = st.sampled_from(["a.json", "a.jsonl", "a.traj"])


@seeded
@given(st.text(st.characters(codec="utf-8", exclude_characters="\r")))
def test_valid_utf_8_is_always_read_as_utf_8(tmp_path_factory, text):
    assert read_text(saved(tmp_path_factory.getbasetemp(), "a", f"a {text}")) == f"a {text}"


@seeded
@given(st.integers(0, 40), st.integers(0x80, 0xFF))
def test_json_with_a_stray_byte_is_always_refused(tmp_path_factory, position, byte):
    content = bytearray(ACCENTS.encode())
    content.insert(position, byte)
    with pytest.raises(InputError, match="is not UTF-8"):
        values_in(saved(tmp_path_factory.getbasetemp(), "a.json", b'["%s"]' % content))


@seeded
@given(RECORDS, NAMES, st.sampled_from(["\n", "\r\n", "\n \n"]))
def test_json_lines_gives_each_line(tmp_path_factory, records, name, line_end):
    text = line_end.join(map(json.dumps, records))
    assert values_in(saved(tmp_path_factory.getbasetemp(), name, text)) == records


@seeded
@given(RECORDS, NAMES, st.sampled_from([None, 0, 2]), st.sampled_from([",", ",\n", "\n,"]))
def test_a_document_gives_one_value(tmp_path_factory, records, name, indent, comma):
    text = json.dumps(records, indent=indent, separators=(comma, ": "))
    assert values_in(saved(tmp_path_factory.getbasetemp(), name, text)) == [records]


def count_containers(value):
    if not isinstance(value, dict | list):
        return 0
    return 1 + sum(map(count_containers, value.values() if isinstance(value, dict) else value))


@seeded
@given(RECORDS, st.integers(1, 3))
def test_brackets_in_strings_do_not_count_towards_the_limit(records, chunk_bytes):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(decoding, "_CHUNK_BYTES", chunk_bytes)
        patch.setattr(decoding, "MAX_CONTAINERS", count_containers(records))
        assert load_json(json.dumps(records)) == records
        with pytest.raises(decoding.JsonLimitError):
            load_json(json.dumps([records]))


CELLS = st.text(',;\t|"\r\n aé').map(lambda text: f"x{text}")


@seeded
@given(
    st.lists(st.tuples(CELLS, CELLS), max_size=3),
    st.lists(st.lists(CELLS, max_size=2), max_size=3),
    st.sampled_from(",;\t|"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_a_table_reads_back_as_written(tmp_path_factory, cells, title, delimiter, encoding):
    writer = csv.writer(text := io.StringIO(), delimiter=delimiter)
    writer.writerows([*title, ["Note", "Task ID"], *cells])
    path = saved(tmp_path_factory.getbasetemp(), "a.csv", text.getvalue().encode(encoding))
    found = [row for _, row in read_table(path, ["instance_id", "task_id"])]
    assert found == [{"note": note, "task_id": task_id} for note, task_id in cells]
