"""`tasks list` and `tasks show`."""

from support.in_process import invoke


def test_tasks_can_be_listed_and_shown():
    listed = invoke("tasks", "list", "shipped", "-i", "rota-*").stdout
    assert listed.count("rota-") == 4 and "ledger" not in listed
    assert "fail_to_pass:" in invoke("tasks", "show", "shipped/ledger-split").stdout
