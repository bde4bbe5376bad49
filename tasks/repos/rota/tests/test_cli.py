import pytest

from rota.cli import main

PLAN = """
[[duty]]
name = "Support"
hours = "09:00-17:30"
starts = 2026-03-02
people = ["ann", "bob"]
"""


@pytest.fixture
def run(tmp_path, capsys):
    path = tmp_path / "team.toml"
    path.write_text(PLAN)

    def run(*args):
        assert main([str(path), *args]) == 0
        return capsys.readouterr().out

    return run


def test_who(run):
    assert run("who", "2026-03-03T10:30") == "Support: bob\n"


def test_agenda(run):
    expected = "Mon 2026-03-02\n  09:00-17:30    Support  ann\n"
    assert run("agenda", "2026-03-01", "2026-03-02") == expected


def test_hours(run):
    assert run("hours", "2026-03-02", "2026-03-04") == "person,hours\nann,17.00\nbob,8.50\n"


def test_missing_plan(tmp_path, capsys):
    assert main([str(tmp_path / "none.toml"), "who", "2026-03-03T10:30"]) == 1
    assert "none.toml" in capsys.readouterr().err
