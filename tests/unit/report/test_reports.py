"""Rendering reports."""

from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.files import diff, write_tree
from support.in_process import invoke
from swe_eval.analysis.actions import runs_tests
from swe_eval.analysis.shell import parse
from swe_eval.report.diffs import diff_lines
from swe_eval.report.scoring import repository_names


def test_a_newer_format_or_no_run_at_all_is_refused(tmp_path):
    assert "is not a run" in invoke("report", tmp_path).stderr
    done = invoke("report", write_tree(tmp_path, {"run.json": '{"format": 2}'}))
    assert done.returncode == 2 and "Upgrade swe-eval" in done.stderr


LINES = st.lists(st.sampled_from(["a\n", "b\n", "\n", "-- a/x\n", "++ b/x\n", "@@ -1 +1 @@\n"]))


@given(LINES, LINES)
@settings(max_examples=30)
def test_each_line_of_a_diff_has_its_number_in_the_file(old, new):
    shown = (
        diff_lines(diff({"f": "".join(old)}, {"f": "".join(new)}).decode()) if old != new else []
    )
    for line in shown[1:]:
        if line.kind != "hunk":
            assert line.text[1:] + "\n" == (old if line.kind == "removed" else new)[line.number - 1]
    kinds = [line.kind for line in shown]
    assert kinds.count("added") - kinds.count("removed") == len(new) - len(old)


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        *((c, True) for c in ("pytest -x", "cd a && python3 -m pytest", "bin/test sympy/a.py")),
        *(
            (c, True)
            for c in ("python tests/runtests.py a", "go test ./...", "npx jest", "npm test")
        ),
        *((c, True) for c in ("python -W ignore -m pytest -c a.cfg", "coverage run -m pytest")),
        *(
            (c, True)
            for c in ("conda run -n a pytest", "npm run test:unit", "python setup.py test")
        ),
        *((c, False) for c in ("pytest --version", "python test_scratch.py", "python -c pytest")),
        *((c, False) for c in ("cat test_a.py", "test -f a", "python a.py", "pip install pytest")),
        *((c, False) for c in ("python -m pip install pytest", "grep -r pytest .", "go build")),
    ],
)
def test_what_counts_as_running_the_tests(command, expected):
    assert any(map(runs_tests, parse(command))) == expected


def test_repositories_are_named_without_hosts_or_folders_and_are_not_merged():
    repos = [
        "file:///home/al/shop",
        "git@git.corp:shop.git",
        "https://h.example/org/a.git/",
        "../x/a",
    ]
    tasks = {repo: SimpleNamespace(repo=repo, family=None, is_known=True) for repo in repos}
    assert list(repository_names(tasks).values()) == ["shop", "shop (2)", "org/a", "a"]
