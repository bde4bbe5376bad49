"""The `program` section of a scaffold, and the files that it names."""

import tarfile
import tomllib
from io import BytesIO

import pytest
import yaml

from support.files import PROJECT, write_tree
from swe_eval import InputError
from swe_eval.agents.assembly import load_scaffold
from swe_eval.agents.scaffold import resolve
from swe_eval.sandbox.program_files import ProgramFiles

KEY = "sk-the-real-key-0123456789"
PROGRAM = {"files": "agent", "protocol": "openai-chat", "command": "run"}


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    write_tree(tmp_path / "agent", {"run": "echo"})

    def load_file(overrides=None, **settings):
        (tmp_path / "mine.yaml").write_text(yaml.safe_dump({"program": PROGRAM} | settings))
        return load_scaffold(str(tmp_path / "mine.yaml"), overrides or {})

    return load_file


@pytest.mark.parametrize("name", ["claude-code", "codex"])
def test_a_shipped_scaffold_its_extra_and_the_constraints_pin_one_version(name):
    pin = resolve(name, {}).scaffold.program.files.partition(":")[0]
    project = tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]
    assert project["optional-dependencies"][name] == [pin]
    assert pin in (PROJECT / "constraints.txt").read_text().split()


def test_extending_one_keeps_its_other_variables_and_finds_files_beside_the_scaffold(
    load, tmp_path
):
    loaded = load(extends="claude-code", program={"files": "agent", "variables": {"MORE": 1}})
    variables = loaded.scaffold.program.variables
    assert (variables["MORE"], variables["ANTHROPIC_API_KEY"]) == ("1", "$GATEWAY_KEY")
    assert loaded.program.files.path() == tmp_path / "agent"
    assert str(tmp_path) not in repr(loaded.stored())


def test_a_run_records_a_digest_that_follows_the_programs_content(load, tmp_path):
    before = load().code
    write_tree(tmp_path / "agent", {"__pycache__/run.pyc": "x", "run": "echo"})
    assert load().code == before
    (tmp_path / "agent/run").write_text("exit")
    assert load().code.keys() == before.keys() and load().code != before
    before = load().code
    (tmp_path / "agent/run").chmod(0o755)
    assert load().code != before


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"program.variables.TOKEN": "ghp_0123456789abcdef"}, "TOKEN would take a key"),
        ({"program.variables.A": "$OPENAI_API_KEY"}, "nothing is taken from this machine"),
        ({"program.variables.A B": "1"}, "no variable's name"),
        ({"program.command": f"run --key {KEY}"}, "holds a key"),
        ({"program.protocol": "grpc"}, "openai-responses"),
        ({"limits.command_seconds": 5}, "limits.command_seconds: would be ignored"),
        ({"tools": ["view"]}, "tools: would be ignored"),
        ({"agent": "mine.py:Mine"}, "agent: would be ignored"),
        ({"program.files": "/no/such/agent"}, "program.files: /no/such/agent: no such file"),
        ({"program.executable": "bin/run"}, "program.executable: there is no"),
        ({"program.files": "no-such-agent==1.0:bin"}, "pip install 'no-such-agent==1.0'"),
        ({"program.files": "pytest==0.1:pytest"}, r"pytest \S+ is installed, and .* for 0.1"),
    ],
)
def test_a_mistake_is_refused_with_its_remedy_and_no_key(load, overrides, message):
    with pytest.raises(InputError, match=message) as raised:
        load(overrides).stored()
    assert KEY not in str(raised.value)


@pytest.mark.parametrize("files", [{".env": "A=1"}, {"etc/settings.toml": f"key = '{KEY}'"}])
def test_files_that_hold_a_key_are_refused(load, tmp_path, files):
    write_tree(tmp_path / "agent", files)
    with pytest.raises(InputError, match="may hold a key"):
        load().stored()


def test_a_folder_that_holds_the_tasks_is_refused(load, tmp_path):
    files = load().program.files
    files.require_apart_from([tmp_path])
    with pytest.raises(InputError, match="which the agent must not see"):
        files.require_apart_from([tmp_path / "agent/tasks"])


def test_an_image_with_another_user_can_run_a_program_that_only_its_owner_could(tmp_path):
    (tmp_path / "run").touch(0o700)
    ProgramFiles.find(str(tmp_path / "run")).write_archive(archive := BytesIO())
    with tarfile.open(fileobj=archive) as tar:
        assert [(member.name, member.mode) for member in tar] == [("run", 0o755)]
