"""Saving a sandbox's files, and opening a shell in a restored one."""

from support.bench import (
    SUBMIT,
    on_a_terminal,
)
from support.restoring import COUNTING, stopped_after, with_draft


def test_a_run_that_stops_in_order_keeps_the_sandboxs_files(isolated_bench, provider):
    attempt = isolated_bench.run(**stopped_after(4, isolated_bench, provider, with_draft))
    assert (attempt.outcome, attempt.result.steps, len(provider.requests)) == ("resolved", 6, 6)
    assert attempt.grade.changes == {
        "shop/prices.py": "modified",
        **{f"data/{name}.txt": "deleted" for name in ("latin1", "spaced", "windows")},
        **{f"moved/{name}.txt": "added" for name in ("latin1", "windows")},
    }
    assert not list(attempt.folder.path.glob("checkpoint*"))


def test_a_shell_opens_in_the_tree_as_it_was(each_bench):
    task = each_bench.task(env={"WHO": "the task"})
    run = each_bench.run(model=each_bench.script(*COUNTING, "rm count", SUBMIT), task=task).path
    arguments = ["replay", run, "--shell", "--step", 2, *each_bench.flags()]
    typed = b'echo "[$(echo $(cat count) $WHO $HOST_ONLY)]"; exit 7\n'
    status, shown = on_a_terminal(
        *arguments, once=b"[discount, step 2]", typed=typed, HOST_ONLY="a key"
    )
    assert (status, b"[1 2 the task]" in shown) == (7, True), shown
