"""A benchmark's rows, however they were saved."""

import csv
import hashlib
import io
import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

import swe_eval
from support import other_tools, shop
from support.bench import cli
from support.files import diff, write_tree
from support.official import classic_row, eval_script, write_rows
from swe_eval import InputError
from swe_eval.tasks.diffs import changes_in
from swe_eval.tasks.rows import decoded

ROWS = [
    classic_row(problem_statement='=1+1, "quoted";\r\n\r\nand é', eval_script=eval_script("abcd")),
    classic_row("shop__shop-2", eval_script=eval_script("abcd")),
]
AS_LISTS = [row | {"FAIL_TO_PASS": shop.TARGETS, "PASS_TO_PASS": shop.OTHERS} for row in ROWS]


def as_csv(rows, delimiter=","):
    writer = csv.DictWriter(text := io.StringIO(), list(rows[0]), delimiter=delimiter)
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def as_parquet(rows):
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), file := io.BytesIO())
    return file.getvalue()


def hashes(path, **options):
    return {task.id: task.content_hash for task in swe_eval.load_tasks(path, **options)}


@pytest.mark.parametrize(
    "files",
    [
        {"rows.json": json.dumps(AS_LISTS, indent=2)},
        {"rows.json": json.dumps({row["instance_id"]: row for row in ROWS})},
        {"ROWS.JSONL": "\ufeff\r\n" + "\r\n\r\n".join(map(json.dumps, ROWS[::-1]))},
        {"rows.csv": as_csv(ROWS)},
        {"rows.csv": as_csv(AS_LISTS)},
        {"rows.csv": as_csv(ROWS).encode("cp1252")},
        {"rows.csv": "Our tasks, March;;\r\n;;\r\n" + as_csv(ROWS, ";")},
        {"rows.tsv": as_csv(ROWS, "\t").encode("utf-16")},
        {"rows.json": "\n".join(map(json.dumps, ROWS))},
        {"rows.jsonl": json.dumps(ROWS, indent=2)},
        {"rows.jsonl": "\r\n".join(map(json.dumps, ROWS)).encode("utf-16")},
        {"rows.csv": "\ufeffsep=;\r\n" + as_csv(ROWS, ";") + ";;;\r\n\r\n"},
        {"rows.tsv": as_csv(ROWS, "\t").replace("\r\n", "\n").replace("\n", "\r\n")},
        {"rows.csv": as_csv([{f" {k.replace('_', ' ').title()}": r[k] for k in r} for r in ROWS])},
        {"rows.csv": as_csv(ROWS).replace(",2020-", ", 2020-").replace(',"[', ', "[')},
        {"rows.parquet": as_parquet(AS_LISTS)},
        {
            f"data/{n}-0000{i}.parquet": as_parquet([ROWS[i]])
            for n, i in (("test", 0), ("test", 1), ("dev", 0))
        },
    ],
    ids=lambda files: next(iter(files)),
)
def test_every_way_of_saving_rows_gives_the_same_tasks(tmp_path, files):
    folder = write_tree(tmp_path / "saved", files)
    path = folder / next(iter(files)) if len(files) == 1 else folder
    assert hashes(path) == hashes(write_rows(tmp_path / "clean.jsonl", *ROWS))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        (
            "r.csv",
            as_csv([classic_row(patch="x" * 32_767)]),
            "row 2: patch: has been cut at a spreadsheet's limit",
        ),
        ("r.csv", as_csv(ROWS)[:-900], "unexpected end of data"),
        ("r.csv", as_csv(ROWS) + "rest,of,a,cell", "row 4: has 4 cells under 11 columns"),
        ("r.jsonl", b'{"instance_id": "\xff"}', "is not UTF-8"),
        ("r.csv", "Our tasks\na,b\n", "must name the columns, .* begins with 'Our tasks'"),
        ("r.parquet", "version https://git-lfs", "git lfs pull"),
        ("r.jsonl", json.dumps(classic_row("../up")), "line 1: instance_id: '../up' is no id"),
        ("r.jsonl", json.dumps(classic_row(base_commit="a; rm x")), "base_commit: .* not a commit"),
        ("r.jsonl", json.dumps(classic_row(eval_script="pytest")), "eval_script: must print"),
        (
            "r.json",
            json.dumps([classic_row(), classic_row(version="2")]),
            "row 2: has the id .* Keep one",
        ),
        ("r.json", json.dumps([{"instance_id": "a", "image_name": "b"}]), "SWE-smith"),
        ("r.json", "[]", "holds no row"),
    ],
    ids=range(12),
)
def test_a_bad_row_is_refused_by_its_place(tmp_path, name, content, message):
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        swe_eval.load_tasks(write_tree(tmp_path, {name: content}) / name)


@pytest.mark.parametrize(
    "cell", ["[open({!r}, 'w')]", "[" * 10**5, "-" * 10**5 + "1", "test_a"], ids=range(4)
)
def test_no_cell_is_evaluated(tmp_path, cell):
    rows = write_rows(
        tmp_path / "r.jsonl", classic_row(FAIL_TO_PASS=cell.format(str(tmp_path / "ran")))
    )
    with pytest.raises(InputError, match="FAIL_TO_PASS: is neither JSON nor a Python literal"):
        swe_eval.load_tasks(rows)
    assert not (tmp_path / "ran").exists()


@given(st.lists(st.text()))
def test_a_list_of_tests_reads_the_same_as_json_and_as_python(tests):
    assert decoded(json.dumps(tests)) == decoded(repr(tests)) == tests


def test_the_files_of_a_patch_are_read_from_its_headers():
    before = {
        "a b.py": "1\n",
        "gone.py": "2\n",
        "old.py": "3\n" * 9,
        "é.bin": b"\0",
        "b/x": "-- a\n",
    }
    after = {
        "a b.py": "0\n",
        "gone.py": None,
        "old.py": None,
        "new.py": "3\n" * 9,
        "é.bin": b"\0\0",
    }
    patch = diff(before, after | {"empty b/x": "", "b/x": "++ b\n"})
    expected = dict.fromkeys(["a b.py", "é.bin", "b/x"], "modified")
    expected |= {"gone.py": "deleted", "old.py": "deleted", "new.py": "added", "empty b/x": "added"}
    assert changes_in(patch) == changes_in(patch.replace(b"\n", b"\r\n")) == expected


def test_a_row_with_no_target_test_is_invalid(tmp_path):
    [task] = swe_eval.load_tasks(write_rows(tmp_path / "r.jsonl", classic_row(FAIL_TO_PASS="[]")))
    assert task.is_invalid


PRO_V1 = classic_row(before_repo_set_cmd="true", selected_test_files_to_run="[]", version=None)
PRO_V2 = PRO_V1 | {"docker_image": "example/swe-bench_pro-v2:a", "version": "2.0.0", "hard": False}


@pytest.mark.parametrize("name", ["r.jsonl", "r.csv", "r.parquet"])
@pytest.mark.parametrize(
    "kept", [PRO_V2.keys(), ["docker_image"], ["version"], ["hard"]], ids=range(4)
)
def test_a_row_of_pro_v2_is_refused(tmp_path, name, kept):
    row = PRO_V1 | {key: PRO_V2[key] for key in kept}
    files = {"r.jsonl": json.dumps(row), "r.csv": as_csv([row]), "r.parquet": as_parquet([row])}
    with pytest.raises(InputError, match=f"{name}.*is a row of SWE-bench Pro V2.*name 'pro'"):
        swe_eval.load_tasks(write_tree(tmp_path, files) / name)


@pytest.mark.parametrize(
    ("row", "family"),
    [
        (PRO_V1, "swe-bench-pro"),
        (PRO_V1 | {"docker_image": "mirror/a", "version": "1.0.0", "hard": False}, "swe-bench-pro"),
        (classic_row(version="2.0", hard=True), "swe-bench"),
    ],
)
def test_other_rows_are_not_taken_for_pro_v2(tmp_path, row, family):
    [task] = swe_eval.load_tasks(write_rows(tmp_path / "r.jsonl", row))
    assert task.benchmark.family == family


PRO_FILES = {
    f"data/{name}/test-00000-of-00001.parquet": as_parquet([row])
    for name, row in {"default": PRO_V2, "hard": PRO_V2, "v1": PRO_V1}.items()
}


def test_a_copy_of_pro_gives_v1_and_says_so(tmp_path, caplog):
    folder = write_tree(tmp_path / "SWE-bench_Pro", PRO_FILES)
    assert hashes(folder) == hashes(write_rows(tmp_path / "v1.jsonl", PRO_V1))
    assert "Using SWE-bench Pro v1" in caplog.text
    with pytest.raises(InputError, match="is a row of SWE-bench Pro V2"):
        swe_eval.load_tasks(folder / "data")


class Hub(BaseHTTPRequestHandler):
    """The three requests by which huggingface_hub downloads a data set."""

    commit, name = "c0ffee" + "0" * 34, "SWE-bench/SWE-bench_Verified"
    files = {
        "data/test-00000-of-00001.parquet": as_parquet(ROWS),
        "data/dev-0.parquet": as_parquet(ROWS[:1]),
    }

    def do_GET(self):
        path, headers = self.path.partition("?")[0], {"X-Repo-Commit": self.commit}
        if self.name not in path:
            body, headers = b"", {"X-Error-Code": "RepoNotFound"}
        elif "/resolve/" in path:
            body = self.files[path.partition(f"{self.commit}/")[2]]
            headers["ETag"] = hashlib.sha1(body).hexdigest()
        elif "/tree/" in path:
            listed = [
                {"type": "file", "path": n, "size": len(c), "oid": hashlib.sha1(c).hexdigest()}
                for n, c in self.files.items()
            ]
            body = json.dumps(listed).encode()
        else:
            siblings = [{"rfilename": name} for name in self.files]
            body = json.dumps({"id": self.name, "sha": self.commit, "siblings": siblings}).encode()
        self.send_response(200 if body else 404)
        for header in (headers | {"Content-Length": str(len(body))}).items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body if self.command == "GET" else b"")

    do_HEAD = do_GET


def test_a_name_is_downloaded_once_and_its_revision_recorded(tmp_path):
    write_tree(tmp_path, {f"theirs/{other_tools.TASK}.json": json.dumps(other_tools.chat())})
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        env = {
            "HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}",
            "HF_HOME": str(tmp_path / "hf"),
        }
        where = {"env": os.environ | env | {"NO_PROXY": "127.0.0.1"}, "cwd": tmp_path}
        done = cli("import", "theirs", "--tasks", "verified", "-o", "run", **where)
        assert f"Tasks      {Hub.name}@c0ffee000000 (test)" in done.stdout, done.stderr
        assert "shop-2" not in cli("tasks", "list", Hub.name, "--split", "dev", **where).stdout
        assert "could not be had from" in cli("tasks", "list", "lite", **where).stderr
        hub.shutdown()
    assert "shop__shop-2" in cli("tasks", "list", f"verified@{Hub.commit}", **where).stdout
    assert "Did you mean 'verified'?" in cli("tasks", "list", "verifed", **where).stderr


@pytest.mark.parametrize(
    ("served", "part"),
    [(PRO_FILES, "v1, test"), ({"data/test-00000-of-00001.parquet": as_parquet([PRO_V1])}, "test")],
    ids=["with V2", "before V2"],
)
def test_pro_means_v1(tmp_path, served, part):
    class ProHub(Hub):
        name, files = "ScaleAI/SWE-bench_Pro", served

    write_tree(tmp_path, {f"theirs/{other_tools.TASK}.json": json.dumps(other_tools.chat())})
    with ThreadingHTTPServer(("127.0.0.1", 0), ProHub) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        env = {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "NO_PROXY": "127.0.0.1"}
        env["HF_HOME"] = str(tmp_path / "hf")
        done = cli(
            "import", "theirs", "--tasks", "pro", "-o", "run", env=os.environ | env, cwd=tmp_path
        )
        hub.shutdown()
    assert f"{ProHub.name}@c0ffee000000 ({part})" in done.stdout, done.stderr
    assert ("Using SWE-bench Pro v1" in done.stderr) == ("v1" in part)
    assert len(list(tmp_path.glob("hf/**/*.parquet"))) == 1
