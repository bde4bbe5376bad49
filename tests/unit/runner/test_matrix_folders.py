"""Which folder a pair gets in a matrix, and what is refused before anything is made."""

import pytest

import swe_eval
from swe_eval import InputError
from swe_eval.models.factory import create_limiters
from swe_eval.models.profiles import Profile
from swe_eval.runner.matrix import find_folders
from swe_eval.store.matrix_folder import MatrixFolder
from swe_eval.store.records import RunConfig
from swe_eval.store.run_folder import RunFolder
from swe_eval.util.stopping import StopSignal


def pair(model, scaffold="default", steps=250):
    settings = {"scaffold_name": scaffold, "scaffold": {"limits": {"steps": steps}}}
    return RunConfig(command="run", model=model, sandbox="local", isolated=True, **settings)


@pytest.fixture
def names(tmp_path):
    """Gives the pairs' folders, and stores their settings there as a run would."""

    def make(*pairs):
        matrix = MatrixFolder(tmp_path / "matrix")
        folders = find_folders(matrix, pairs)
        with matrix.writing():
            for folder, config in zip(folders, pairs, strict=True):
                folder.save_config(config)
        assert {folder.path.parent for folder in folders} == {matrix.path}
        return [folder.path.name for folder in folders]

    return make


def test_names_are_short_and_safe(names):
    assert names(
        pair("anthropic/claude-sonnet-5", "mine/Terse.yaml"),
        pair("ollama/qwen3:32b", "agents/a.py:Agent"),
        pair("replay:../old run/", "editor"),
        pair("openai/..", "日本.yaml"),
    ) == [
        "claude-sonnet-5--terse",
        "qwen3-32b--a-agent",
        "replay-old-run--editor",
        "model--scaffold",
    ]


def test_names_differ_also_where_case_is_ignored(names):
    assert names(pair("openai/m"), pair("azure/m"), pair("azure/M")) == [
        "openai-m--default",
        "azure-m--default",
        "azure-m--default-2",
    ]


def test_a_pair_keeps_its_folder_whatever_is_added_removed_or_reordered(names):
    first, second = pair("openai/m"), pair("azure/m")
    assert names(first) == ["m--default"]
    assert names(second) == ["azure-m--default"]
    assert names(second, pair("x/new"), first) == ["azure-m--default", "new--default", "m--default"]


def test_a_scaffold_is_known_again_if_it_was_edited_or_moved_but_not_both(names):
    assert names(pair("x/m", "a/s.yaml", steps=1)) == ["m--s"]
    assert names(pair("x/m", "./a/s", steps=2)) == ["m--s"]
    assert names(pair("x/m", "b/s.yaml", steps=2)) == ["m--s"]
    assert names(pair("x/m", "c/s.yaml", steps=3)) == ["x-m--c-s"]


def test_a_changed_copy_of_a_shipped_scaffold_is_another_scaffold(names):
    assert names(pair("m", "editor")) == ["m--editor"]
    assert names(pair("m", "editor.yaml", steps=9)) == ["m--editor-2"]


def test_a_pair_that_is_given_twice_is_refused(names):
    with pytest.raises(InputError, match="is given twice"):
        names(pair("x/m", "s.yaml"), pair("x/m", "./s.yaml"))


def test_a_single_run_joins_a_matrix_by_being_moved_into_it(names, tmp_path):
    RunFolder(tmp_path / "matrix").save_config(pair("x/m"))
    with pytest.raises(InputError, match=r"is one run.*mkdir"):
        names(pair("x/m"), pair("x/new"))
    (tmp_path / "matrix").rename(tmp_path / "first")
    (tmp_path / "matrix").mkdir()
    (tmp_path / "first").rename(tmp_path / "matrix/first")
    with pytest.raises(InputError, match="holds other files"):
        names(pair("x/other"), pair("x/new"))
    assert names(pair("x/m"), pair("x/new")) == ["first", "new--default"]


def test_another_tools_matrix_json_is_not_written_over(names, tmp_path):
    (file := tmp_path / "matrix/matrix.json").parent.mkdir()
    file.write_text('{"os": ["linux"]}')
    with pytest.raises(InputError, match="If it is your own, name another"):
        names(pair("x/m"))
    assert file.read_text() == '{"os": ["linux"]}'


def test_a_report_of_the_matrix_names_its_runs(names, tmp_path):
    names(pair("x/a"), pair("x/b"))
    with pytest.raises(InputError, match=r"holds 2 runs.*\n.*a--default\n.*b--default"):
        swe_eval.read_report(tmp_path / "matrix")


@pytest.mark.parametrize(
    ("models", "options", "message"),
    [
        (["openai/a", "openai/b"], {"price": "3,15"}, "is one model's price"),
        (["openai/a", "anthropic/b"], {"api_base": "http://127.0.0.1:1"}, "would get the keys"),
        (["openai/a", "anthropic/b"], {}, "OPENAI_API_KEY.*\n.*ANTHROPIC_API_KEY"),
        (["replay:shipped"], {"scaffolds": ["default", "edtior"]}, "Did you mean 'editor'"),
    ],
)
def test_every_pair_is_checked_before_anything_is_made(
    provider, tmp_path, models, options, message
):
    tasks, output = swe_eval.load_tasks("shipped", limit=1), tmp_path / "matrix"
    with pytest.raises(InputError, match=message):
        swe_eval.run_matrix(tasks, models, output=output, sandbox="local", **options)
    assert not output.exists()


def test_the_runs_of_one_model_share_its_limiter_and_its_trouble():
    profiles = [Profile(model=name) for name in ("x/a", "x/a", "x/b")]
    first, second, other = create_limiters(profiles, batch := StopSignal(), outage_minutes=1)
    assert first is second
    first.stop_signal.halt("Down.")
    assert not (other.stop_signal.reason or batch.reason)
    batch.halt("Spent.")
    assert (first.stop_signal.reason, other.stop_signal.reason) == ("Down.", "Spent.")
