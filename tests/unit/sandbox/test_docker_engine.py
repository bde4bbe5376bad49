"""Finding the Docker engine, and reading its frames."""

import hashlib
import json
import os

import pytest

from swe_eval import InputError
from swe_eval.sandbox.providers import docker_engine
from swe_eval.sandbox.providers.docker import _Frames


def test_output_survives_however_the_engine_splits_or_joins_its_frames():
    class Wire:
        def __init__(self, pieces):
            self.recv, self.settimeout = lambda size: next(pieces, b""), lambda seconds: None

    frames = (b"one", b"", b"two" * 50)
    stream = b"".join(b"\1\0\0\0" + len(frame).to_bytes(4) + frame for frame in frames)
    for size in (1, 7, 8, 11, len(stream)):
        connection = _Frames(Wire(stream[i : i + size] for i in range(0, len(stream), size)))
        assert b"".join(iter(connection.receive, b"")) == b"".join(frames)


@pytest.mark.parametrize(
    ("current", "variables", "said"),
    [
        ("first", {}, r"first.sock \(the Docker context 'first'\)"),
        ("first", {"DOCKER_CONTEXT": "second"}, "second.sock"),
        (None, {"DOCKER_CONTEXT": "second"}, "second.sock"),
        ("first", {"DOCKER_CONTEXT": "second", "DOCKER_HOST": "unix://{}/own.sock"}, "own.sock"),
        ("first", {"DOCKER_CONTEXT": "", "DOCKER_HOST": ""}, "first.sock"),
        ("first", {"DOCKER_CONTEXT": "misspelt"}, "context 'misspelt' cannot be read"),
        ("removed", {}, "context 'removed' cannot be read"),
        (None, {"DOCKER_HOST": "tpc://{}"}, "Invalid bind address"),
    ],
)
def test_the_engine_is_the_one_that_the_docker_command_would_use(
    tmp_path, monkeypatch, current, variables, said
):
    for name in ("first", "second"):
        folder = tmp_path / "contexts/meta" / hashlib.sha256(name.encode()).hexdigest()
        folder.mkdir(parents=True)
        endpoint = {"Host": f"unix://{tmp_path}/{name}.sock", "SkipTLSVerify": False}
        context = {"Name": name, "Metadata": {}, "Endpoints": {"docker": endpoint}}
        (folder / "meta.json").write_text(json.dumps(context))
    if current:  # 'docker context create' alone writes no config.json
        (tmp_path / "config.json").write_text(json.dumps({"currentContext": current}))
    for name in [name for name in os.environ if name.startswith("DOCKER_")]:
        monkeypatch.delenv(name)
    for name, value in (variables | {"DOCKER_CONFIG": "{}"}).items():
        monkeypatch.setenv(name, value.format(tmp_path))
    with pytest.raises(InputError, match=said):
        docker_engine.connect()
