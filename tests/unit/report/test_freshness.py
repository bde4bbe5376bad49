"""Writing a run's pages again: only what is outdated, and all of that."""

import os
import shutil
from unittest import mock

import pytest

import swe_eval
from support.conversations import Script
from support.searched import make_run
from swe_eval.report import writing
from swe_eval.report.html import freshness, run_pages

TASKS = ["one", "two"]


@pytest.fixture
def run(tmp_path, monkeypatch):
    """A run whose pages are written."""
    monkeypatch.setattr(freshness, "SETTLING_SECONDS", 0)
    attempts = {name: ("unresolved", Script().runs("ls", "before").stops()) for name in TASKS}
    run = make_run(tmp_path / "run", attempts)
    swe_eval.write_report(run, "html")
    return run


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("[!.]*") if p.is_file()}


def rewritten(run, **options):
    """Write the pages again, check them against new ones, and name the attempts that it wrote."""
    with mock.patch.object(run_pages, "view_result", wraps=run_pages.view_result) as viewed:
        swe_eval.write_report(run, "html", **options)
    anew = run.parent / "anew"
    shutil.rmtree(anew, ignore_errors=True)
    swe_eval.write_report(run, "html", anew, **options)
    assert contents(run / "report") == contents(anew)
    return [task.id for (_, task, _), _ in viewed.call_args_list]


def edit(path, old, new):
    """Change a file in place, and put its time back, as some tools do."""
    status, text = path.stat(), path.read_text()
    assert old in text
    while path.stat().st_ctime_ns == status.st_ctime_ns:  # the clock of files moves in ticks
        path.write_text(text.replace(old, new))
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def test_with_nothing_changed_the_run_is_not_even_read(run, monkeypatch):
    monkeypatch.delattr(writing, "read_report")
    assert swe_eval.write_report(run, "html") == run / "report/index.html"


@pytest.mark.parametrize(
    ("file", "old", "new", "outdated"),
    [
        ("attempts/two/1/trajectory.jsonl", "before", "latest", ["two"]),
        ("attempts/two/1/result.json", '"unresolved"', '"resolved"  ', ["two"]),
        ("tasks/one/task.json", '"problem_statement": "', '"problem_statement":"A', ["one"]),
        ("run.json", '"seed": 0', '"seed": 1', TASKS),
        ("report/pages/one/1.html", "swe-eval</title>", "????????</title>", ["one"]),
        ("report/pages/one/1.search.js", "addPiece", "????????", ["one"]),
        ("report/pages/search.html", "Search", "??????", []),
        ("report/index.html", "resolved", "????????", []),
        ("report/pages/.@written.json", "{", "?", TASKS),
    ],
)
def test_a_changed_or_damaged_file_renews_the_pages_that_depend_on_it(
    run, file, old, new, outdated
):
    edit(run / file, old, new)
    assert rewritten(run) == outdated


def test_files_that_come_and_go_renew_their_pages(run):
    swe_eval.add_note(run, "one", "Look here.")
    assert rewritten(run) == ["one"]
    (run / "attempts/one/1/notes.json").unlink()
    (run / "report/pages/two/1.html").unlink()
    assert rewritten(run) == TASKS
    (run / "stopped.txt").write_text("The budget ran out.")
    assert rewritten(run) == []
    shutil.rmtree(run / "attempts/two")
    assert rewritten(run) == [] and not (run / "report/pages/two").exists()


def test_a_task_may_be_named_like_a_folder_of_pythons(run):
    other = make_run(run.with_name("other"), {"__pycache__": ("unresolved", None)})
    swe_eval.write_report(other, "html")
    swe_eval.add_note(other, "__pycache__", "Look here.")
    assert rewritten(other) == ["__pycache__"]


def test_another_release_or_another_name_of_the_run_renews_every_page(run, monkeypatch):
    monkeypatch.setattr(freshness, "_digest_own_code", lambda: "another")
    assert rewritten(run) == TASKS
    assert rewritten(run.rename(run.with_name("renamed"))) == TASKS


def test_an_edited_template_is_another_release(tmp_path, monkeypatch):
    monkeypatch.setattr(freshness, "SETTLING_SECONDS", -1)
    monkeypatch.setattr(swe_eval, "__file__", str(tmp_path / "__init__.py"))
    template = tmp_path / "report/html/templates/steps.js"
    template.parent.mkdir(parents=True)
    template.write_text("old")
    digest = freshness._digest_own_code.__wrapped__
    before = digest()
    (compiled := tmp_path / "report/__pycache__").mkdir()
    (compiled / "steps.pyc").touch()
    assert digest() == before
    edit(template, "old", "new")
    assert digest() != before


def test_an_overview_that_draws_on_other_runs_is_never_kept(run, tmp_path):
    (outcomes := tmp_path / "other.json").write_text('{"one": true, "two": false}')
    assert rewritten(run, others=[outcomes]) == []
    edit(outcomes, "false", "true ")
    assert rewritten(run, others=[outcomes]) == []
    assert rewritten(run) == []


def test_a_file_that_has_just_changed_is_not_trusted_to_keep_still(run, monkeypatch):
    monkeypatch.setattr(freshness, "SETTLING_SECONDS", 3600)
    assert rewritten(run) == rewritten(run) == TASKS


def test_an_attempt_that_changes_while_its_page_is_written_gets_another(run, monkeypatch):
    trajectory, write_piece = run / "attempts/two/1/trajectory.jsonl", run_pages.write_search_piece

    def write_and_change(*arguments):
        write_piece(*arguments)
        edit(trajectory, "second", "latest")

    edit(trajectory, "before", "second")
    with monkeypatch.context() as patch:
        patch.setattr(run_pages, "write_search_piece", write_and_change)
        swe_eval.write_report(run, "html")
    assert rewritten(run) == ["two"]


def test_a_write_that_is_cut_short_leaves_no_outdated_page(run, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    edit(run / "attempts/two/1/trajectory.jsonl", "before", "latest")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(run_pages, "view_result", interrupt)
        swe_eval.write_report(run, "html")
    assert not list(run.glob("report/pages/two/*"))
    assert rewritten(run) == ["two"]


def test_a_name_that_no_page_can_link_to_is_refused(run):
    with pytest.raises(swe_eval.InputError, match="Use a UTF-8 name"):
        swe_eval.write_report(run, "html", run.parent / os.fsdecode(b"caf\xe9.html"))
