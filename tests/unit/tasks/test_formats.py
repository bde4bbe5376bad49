"""Task formats that an installed package adds."""

import io
import tarfile

import pytest

from support import shop
from support.in_process import invoke
from support.task_plugins import write_bug
from swe_eval import InputError, load_tasks
from swe_eval.sandbox.providers.docker_images import write_build_context


def test_a_format_is_unknown_until_it_is_installed(bench):
    with pytest.raises(InputError, match=r"No tasks in .*bugs\. Expected folders with task\.yaml"):
        load_tasks(write_bug(bench))


def test_an_installed_format_is_listed_and_shown(bench, task_plugins):
    write_bug(bench, "other")
    bugs = write_bug(bench)
    listed = invoke("tasks", "list", bugs, "-i", "disc*")
    assert listed.returncode == 0 and "discount" in listed.stdout and "other" not in listed.stdout
    assert shop.STATEMENT in invoke("tasks", "show", bugs).stdout


def test_the_built_in_formats_still_read_their_own(bench, task_plugins):
    assert [task.id for task in load_tasks(bench.write_task())] == ["discount"]


def test_an_option_that_a_format_does_not_read_is_refused(bench, task_plugins):
    with pytest.raises(InputError, match="has no use for `split`"):
        load_tasks(write_bug(bench), split="dev")
    assert "no use for --split" in invoke("tasks", "list", write_bug(bench), "--split", "a").stderr


def test_an_id_that_could_not_name_a_folder_is_refused(bench, task_plugins):
    with pytest.raises(InputError, match=r"its id is '\.\.'"):
        load_tasks(write_bug(bench, ".."))


def test_a_formats_files_stay_out_of_a_build(bench, task_plugins):
    bugs = write_bug(bench, image=None, dockerfile="Dockerfile")
    (bugs / "Dockerfile").write_text("FROM scratch\nCOPY . .\n")
    write_build_context(load_tasks(bugs)[0], context := io.BytesIO())
    context.seek(0)
    with tarfile.open(fileobj=context) as archive:
        assert archive.getnames() == ["Dockerfile"]
