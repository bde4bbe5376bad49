"""A probe that needs a sandbox."""

import pytest

import swe_eval
from support.provider import completion
from support.toy_probes import ShellProbe, installing


@pytest.mark.parametrize(("command", "result"), [("cat shop/pri*.py", "hit"), ("ls", "miss")])
def test_a_probe_makes_its_question_and_tries_the_answer_in_a_sandbox(
    docker_bench, provider, tmp_path, monkeypatch, command, result
):
    provider.otherwise = lambda _: completion(content=command, finish_reason="stop")
    with installing(tmp_path, monkeypatch, shell=ShellProbe):
        folder = swe_eval.probe(
            [docker_bench.task()],
            "openai/scripted",
            probes=["shell"],
            api_base=provider.url,
            output=tmp_path / "probes",
        )
        assert swe_eval.read_probes(folder).tasks[0].probes["shell"].result == result
    assert "def discount" in next(folder.glob("tasks/*/questions.json")).read_text()
