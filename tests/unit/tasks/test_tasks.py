"""Reading tasks, as people really save them."""

import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from support import shop
from support.files import write_tree
from swe_eval import InputError, load_tasks
from swe_eval.util.files import MAX_TEXT_BYTES

SPEC = "repo: ../shop\nimage: python\nrunner: pytest\nfail_to_pass: [tests/a.py::test_a]\n"
REUSES_FOLDER = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


def write(folder, spec=SPEC):
    files = {"problem_statement.md": "It fails.", "gold.patch": "", "test.patch": ""}
    return write_tree(folder, files | {"task.yaml": spec})


def refusal(folder, **choice):
    with pytest.raises(InputError) as raised:
        load_tasks(folder, **choice)
    return str(raised.value)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("", "expected keys with values"),
        (SPEC + "setup: [a\n", "not valid YAML"),
        (SPEC + "\tsetup: []\n", "line 5: not valid YAML"),
        (SPEC + "image: other\n", "'image' is given twice"),
        (SPEC + "pass_to_pas: []\n", "pass_to_pas: unknown key. Did you mean 'pass_to_pass'?"),
        (SPEC + "setup: pip install .\n", "setup: must be a list"),
        (SPEC.replace("repo: ../shop\n", ""), "repo: is missing"),
        (SPEC.replace("[tests/a.py::test_a]", "[]"), "fail_to_pass: is empty"),
        (SPEC + "pass_to_pass: [tests/a.py::test_a]\n", "is in fail_to_pass too"),
        (SPEC + "base_commit: abc123; touch made\n", "base_commit: 'abc123; touch made' is not"),
        (SPEC + "env: {'A; ls': b}\n", "is not a variable's name"),
        (SPEC + "dockerfile: Dockerfile\n", "either 'image' or 'dockerfile'"),
        (SPEC + "created_at: 01/02/2026\n", "created_at: must be a date. Write it as YYYY-MM-DD"),
        (SPEC + "format: 2\n", "Upgrade swe-eval"),
        (SPEC + "env: " + "[" * 100_000, "nesting"),
        (SPEC + "env: " + "[" * 40 + "]" * 40, "32 levels of nesting"),
        (SPEC + "setup: &a [*a]", "32 levels of nesting"),
        (SPEC + "setup: [&a " + "x" * 10_000 + ", *a" * 1000 + "]", "aliases written out"),
        (SPEC + "setup: [&a [" + "x," * 500 + "]" + ", *a" * 500 + "]", "200,000 values"),
        (SPEC + "setup: [! test -e x]", "line 5: not valid YAML: '!' begins a tag"),
        (SPEC + "format: !!int 1", "'!' begins a tag"),
        (SPEC + "pass_to_pass: [\u201ctests/a.py::b\u201d]", "curly quote"),
        (SPEC.replace("image: ", "image:\xa0"), "no-break space"),
        (SPEC + "created_at: 20260102", "created_at: must be a date"),
        (SPEC + "#" * MAX_TEXT_BYTES, "limit of 8 MiB"),
        (SPEC.encode("utf-16-le"), "Save it as UTF-8"),
    ],
    ids=lambda value: value[-30:],
)
def test_a_broken_task_file_is_named_with_its_field(tmp_path, spec, message):
    found = refusal(write(tmp_path / "bug", spec))
    assert found.startswith(str(tmp_path / "bug/task.yaml")) and message in found


def test_every_broken_task_is_reported_at_once(tmp_path):
    (write(tmp_path / "a") / "test.patch").unlink()
    (write(tmp_path / "b") / "task.yaml").unlink()
    (write(tmp_path / "c") / "problem_statement.md").write_text(" \n")
    write(tmp_path / "d d")
    expected = ["a/test.patch: no such", "b/task.yaml: no such", "is empty", "Rename it"]
    lines = refusal(tmp_path).splitlines()
    assert all(text in line for text, line in zip(expected, lines, strict=True))


def test_files_saved_on_windows_give_the_same_task(bench):
    clean = bench.task()
    for path in clean.folder.iterdir():
        content = path.read_bytes().replace(b"\n", b"\r\n").removesuffix(b"\r\n")
        path.write_bytes(b"\xef\xbb\xbf" + content)
    assert load_tasks(clean.folder) == [clean]
    assert clean.problem_statement == shop.STATEMENT


@pytest.mark.parametrize("commit", ["0123456", "1234567", "12e4567", "1234e56"])
def test_a_commit_that_looks_like_a_number_stays_as_typed(tmp_path, commit):
    [task] = load_tasks(write(tmp_path / "bug", f"{SPEC}base_commit: {commit}\nsetup:\n"))
    assert (task.spec.base_commit, task.spec.setup) == (commit, [])


def test_choosing_tasks(tmp_path):
    for name in ("cart-1", "cart-2", "tax-1"):
        write(tmp_path / name)

    def chosen(**choice):
        return [task.id for task in load_tasks(tmp_path, **choice)]

    assert chosen(ids=["tax-1", "cart-*"], limit=2) == ["cart-1", "cart-2"]
    assert chosen(filter="1$") == ["cart-1", "tax-1"]
    assert "Did you mean 'tax-1'?" in refusal(tmp_path, ids=["cart-1", "tax1"])
    assert "not a regular expression" in refusal(tmp_path, filter="(")


@REUSES_FOLDER
@given(
    st.lists(st.text(st.characters(min_codepoint=1, max_codepoint=0xD7FF), min_size=1), min_size=1)
)
def test_any_test_id_is_read_whole(tmp_path, ids):
    spec = SPEC.replace("[tests/a.py::test_a]", json.dumps(ids))
    assert load_tasks(write(tmp_path / "bug", spec))[0].spec.fail_to_pass == ids


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=2), inner),
    max_leaves=4,
)


@REUSES_FOLDER
@given(st.sampled_from(["format", "setup", "env", "cpus", "created_at", "<<", "? [a]\n"]), VALUES)
def test_any_value_is_accepted_or_refused_by_name(tmp_path, key, value):
    try:
        [task] = load_tasks(write(tmp_path / "bug", f"{SPEC}{key}: {json.dumps(value)}\n"))
    except InputError as error:
        assert "task.yaml" in str(error)
    else:
        assert task.spec.fail_to_pass == ["tests/a.py::test_a"]
