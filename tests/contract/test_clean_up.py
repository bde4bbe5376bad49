"""What a sandbox leaves behind when it is closed."""

import tempfile

from support.workspace import output_of

LEFT_OVER = "ls tox.ini left-over ~/left-over 2>/dev/null || true"


def test_a_closed_sandbox_leaves_nothing_for_the_next_or_on_the_host(each_bench, monkeypatch):
    environment = each_bench.environment()
    (scratch := each_bench.new_path("tmp")).mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    with environment.sandbox(network=False) as first:
        output_of(first, "rm tox.ini; touch left-over ~/left-over")
        assert output_of(first, LEFT_OVER).count("left-over") == 2
    with environment.sandbox(network=False) as second:
        assert output_of(second, LEFT_OVER) == "tox.ini\n"
    assert list(scratch.iterdir()) == []
