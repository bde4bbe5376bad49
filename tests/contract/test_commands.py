"""Commands: their shells, output, timeouts and background jobs."""

import pytest

STUBBORN = "trap '' TERM; echo $$ >pids; (trap '' TERM; exec sleep 600) & echo $! >>pids"
# A killed process may stay a zombie for a moment.
ALIVE = (
    "sleep 0.3; for pid in $(<pids); do "
    "kill -0 $pid && ! grep -q zombie /proc/$pid/status && echo alive; done 2>/dev/null; true"
)


@pytest.fixture
def box(each_bench):
    with each_bench.environment().sandbox(network=False) as sandbox:
        yield sandbox


def run(box, command, seconds=30, **options):
    return box.run(command, seconds=seconds, **options)


def test_each_command_gets_a_new_shell_at_the_root(box):
    first = run(box, "cd shop; export LEFT=over; echo out; echo err >&2; exit 3")
    assert (first.output, first.exit_code) == ("out\nerr\n", 3)
    assert run(box, 'echo "$PWD[$LEFT]"').output == f"{box.root}[]\n"


def test_a_command_that_ignores_sigterm_is_killed_with_its_child(box):
    result = run(box, f"{STUBBORN}; echo begun; wait", seconds=2)
    assert (result.output, result.exit_code) == ("begun\n", None)
    assert len(run(box, "cat pids").output.split()) == 2
    assert run(box, ALIVE).output == ""


def test_a_child_that_leaves_its_process_group_is_killed_too(isolated_bench):
    with isolated_bench.environment().sandbox(network=False) as box:
        run(box, "setsid bash -c 'echo $$ >pids; exec sleep 600' & wait", seconds=2)
        assert run(box, f"wc -l <pids; {ALIVE}").output == "1\n"


def test_a_background_job_holds_nothing_up_and_ends_with_the_task(box):
    result = run(box, "sleep 600 & echo $! >pids; echo hi")
    assert (result.output, result.exit_code) == ("hi\n", 0)
    assert run(box, ALIVE).output == "alive\n"
    box.end_processes()
    assert run(box, ALIVE).output == ""


def test_a_background_job_does_not_write_into_the_next_output(box):
    run(box, "(while sleep 0.02; do echo noise && touch wrote; done) &")
    # The second wait covers a write that began and ended during this command.
    await_write = "rm -f wrote; until [ -e wrote ]; do sleep 0.02; done"
    assert run(box, f"{await_write}; {await_write}; echo quiet").output == "quiet\n"


def test_a_background_job_outlives_the_call_whose_output_it_had(box):
    run(box, "(sleep 0.3; seq 100000 && echo survived >left) &")
    assert run(box, "until [ -e left ]; do sleep 0.1; done; cat left").output == "survived\n"


@pytest.mark.parametrize("command", ["kill -9 $PPID", "kill -9 -1", "kill -STOP -1; sleep 9"])
def test_a_command_that_attacks_the_channel_spares_the_next(isolated_bench, command):
    with isolated_bench.environment().sandbox(network=False) as box:
        assert run(box, command, seconds=5).exit_code == (None if "STOP" in command else 137)
        assert run(box, "echo next").output == "next\n"


def test_nothing_waits_for_a_person(box):
    assert run(box, "git log").exit_code == 0
    assert run(box, "echo >>tox.ini; git commit -a").exit_code == 1
    assert "EOFError" in run(box, "python -c 'input()'").output
    assert run(box, "[ -t 0 ] || [ -t 1 ] || echo no terminal").output == "no terminal\n"


def test_endless_output_keeps_its_head_and_tail(box):
    result = run(box, "echo first; yes", seconds=1, max_output=200)
    head, cut, tail = result.output.partition(" characters cut ...]\n")
    assert result.exit_code is None
    assert head.startswith("first\ny\n") and cut and set(tail) == {"y", "\n"}
    assert len(result.output) < 260
    assert run(box, "echo next").output == "next\n"


def test_odd_bytes_are_decoded_once(box):
    output = run(box, r"printf 'a\xffb\0c\xc3'; sleep 0.3; printf '\xa9'").output
    assert output == "a\ufffdb\0cé"


def test_a_command_can_carry_a_large_file(box):
    content = "a line with 'quotes', $dollars and `ticks`\n" * 8000
    assert run(box, f"cat >large.txt <<'END'\n{content}END").exit_code == 0
    assert run(box, "cat large.txt", max_output=10**6).output == content


@pytest.mark.parametrize("command", ["echo 'unclosed", "kill -9 $$", "kill 0", "exec >&- 2>&-"])
def test_a_command_that_breaks_its_own_shell_spares_the_next(box, command):
    run(box, command)
    assert run(box, "echo next").output == "next\n"
