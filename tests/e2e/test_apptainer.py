"""Apptainer's sandboxes, in what the contract does not cover: the host, layers and cleaning up."""

import os
import platform
import resource
import shlex
import signal
import socket
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

import swe_eval
from support import shop
from support.bench import SUBMIT, attempts_that_said, cli, started, wait_until
from support.files import write_tree
from support.machine import SLOW_FOR_ROOT
from support.workspace import output_of
from swe_eval import InputError
from swe_eval.errors import InfrastructureError
from swe_eval.sandbox import memory
from swe_eval.sandbox.base import OutOfMemory, SandboxBroken
from swe_eval.sandbox.program_files import ProgramFiles

pytestmark = SLOW_FOR_ROOT

KEYCTL = {"x86_64": 250, "aarch64": 219}
FILES = {
    "name": "files",
    "start": 'cd "$SERVICE_DATA" && echo served >note && exec python -m http.server 8123',
    "ready": ": </dev/tcp/127.0.0.1/8123",
}
READ = """python -c 'import urllib.request as r; print(r.urlopen("http://localhost:8123/note").read())'"""


def with_own_temporary_folder(bench):
    (folder := bench.new_path("tmp")).mkdir()
    return folder, os.environ | {"TMPDIR": str(folder)}


def test_nothing_of_the_host_is_mounted_or_inherited(apptainer_bench, monkeypatch, tmp_path):
    environment = apptainer_bench.environment()
    monkeypatch.chdir(tmp_path)
    for name in ("APPTAINER_BIND", "SINGULARITY_BINDPATH", "APPTAINERENV_MINE", "MINE"):
        monkeypatch.setenv(name, str(tmp_path))
    with environment.sandbox(network=False) as box:
        mounts = {line.split()[1] for line in output_of(box, "cat /proc/mounts").splitlines()}
        assert str(tmp_path) not in output_of(box, "cat /proc/*/environ")
        assert output_of(box, "echo $UID ~; ls -A /tmp") == "0 /root\n"
    # apptainer.conf comes with bind paths for /etc/hosts and /etc/localtime.
    expected = {"/", "/etc/resolv.conf", "/etc/hostname", "/sys/devices/system/cpu"}
    expected.add("/.singularity.d/stream")
    assert {path for path in mounts if not path.startswith(("/dev", "/proc"))} == expected


def test_root_in_the_sandbox_cannot_change_what_is_read_only(apptainer_bench, tmp_path):
    program = ProgramFiles.find(str(write_tree(tmp_path / 'a, "b": c', {"run": "ran\n"})))
    keyctl = f"print(__import__('ctypes').CDLL(None).syscall({KEYCTL[platform.machine()]}, 0, -3))"
    start = apptainer_bench.environment().sandbox_with_program(program, network=False, keep=False)
    with start as (box, path):
        path = shlex.quote(path)
        assert output_of(box, f"cat {path}/run") == "ran\n"
        assert "permission denied" in box.run(f"mount -o remount,bind,rw {path}", seconds=30).output
        assert box.run("test -w /proc/sys/kernel/core_pattern", seconds=30).exit_code == 1
        assert output_of(box, shlex.join(["python", "-c", keyctl])) == "-1\n"


def test_what_a_layer_removed_or_replaced_stays_so(apptainer_bench):
    task = apptainer_bench.task(
        shared_setup=["mkdir -p /old/deep /gone; touch /old/deep/fix /gone/fix; rm /etc/issue"],
        setup=["rm -r /old /gone; mkdir -p /old/deep; echo new >/old/deep/shut; chmod 0 /old/*/*"],
    )
    with apptainer_bench.environment(task).sandbox(network=False) as box:
        assert output_of(box, "cat /old/*/*; ls -d /old/*/* /gone /etc/issue 2>&- || true") == (
            "new\n/old/deep/shut\n"
        )
        assert output_of(box, "rm -r /old /var && mkdir /var && ls /var") == ""


@pytest.mark.slow
def test_the_network_is_the_hosts_if_the_task_turns_it_on(apptainer_bench):
    environment = apptainer_bench.environment()
    with socket.create_server(("127.0.0.1", 0)) as server, environment.sandbox(network=True) as box:
        output_of(box, f": </dev/tcp/127.0.0.1/{server.getsockname()[1]}")


@pytest.mark.slow
def test_a_sandbox_has_only_its_cores(apptainer_bench):
    with apptainer_bench.environment(apptainer_bench.task(cpus=1)).sandbox(network=False) as box:
        assert output_of(box, "nproc") == "1\n"


RESERVE = """import mmap, threading, time
untouched = mmap.mmap(-1, 2**30, flags=mmap.MAP_PRIVATE)
for _ in range(100):
    threading.Thread(target=time.sleep, args=[1]).start()
"""
FORK_FOUR = "import os, time; {before}; os.fork(); os.fork(); {after}; time.sleep(3)"
FILL = "held = b'x' * 100 * 2**20"


@pytest.mark.slow
def test_the_cap_is_on_the_memory_that_all_processes_use_together(apptainer_bench):
    environment = apptainer_bench.environment(apptainer_bench.task(memory_mb=256))
    with environment.sandbox(network=False) as box:
        for program in (RESERVE, FORK_FOUR.format(before=FILL, after="pass")):
            output_of(box, shlex.join(["python", "-c", program]))
        assert not box.newly_out_of_memory()
        apart = FORK_FOUR.format(before="pass", after=FILL)
        result = box.run(shlex.join(["python", "-c", apart]), seconds=30)
        assert result.out_of_memory or box.newly_out_of_memory()
        with pytest.raises(OutOfMemory, match="with files"):
            box.run("head -c 300M /dev/zero >/dev/shm/big; sleep 20", seconds=30)


@pytest.mark.slow
@pytest.mark.parametrize("victim", ["kill -9 $$", "sh -c 'kill -9 $$'; true"])
def test_a_job_that_runs_out_of_memory_fails_no_patch(apptainer_bench, monkeypatch, victim):
    environment, kills = apptainer_bench.environment(), []
    monkeypatch.setattr(memory, "count_kernel_kills", lambda: len(kills))
    with environment.grading_sandbox(network=False) as box:
        assert not box.run(victim, seconds=30).out_of_memory
        kills.append(victim)
        with pytest.raises(InfrastructureError, match="ran out of memory") as raised:
            box.run(victim, seconds=30)
    assert not isinstance(raised.value, SandboxBroken)


@pytest.mark.slow
def test_an_agent_goes_on_unless_the_kernel_killed_its_command(apptainer_bench, monkeypatch):
    environment, kills = apptainer_bench.environment(), []
    monkeypatch.setattr(memory, "count_kernel_kills", lambda: len(kills))
    with environment.sandbox(network=False) as box:
        kills.append("in another sandbox")
        assert box.run("false", seconds=30).exit_code == 1
        assert box.run("kill -9 $$", seconds=30).exit_code == 137
        kills.append("in this one")
        with pytest.raises(InfrastructureError, match="ran out of memory"):
            box.run("kill -9 $$", seconds=30)


@pytest.mark.slow
def test_a_sandbox_that_is_killed_from_outside_is_not_blamed(apptainer_bench):
    with apptainer_bench.environment().sandbox(network=False) as box:
        [first] = memory.children_of(box._process.pid)
        os.kill(first, signal.SIGKILL)
        with pytest.raises(InfrastructureError, match="lost from outside"):
            box.run("true", seconds=30)


@pytest.mark.slow
def test_devices_modes_and_limits_are_as_in_docker_whatever_the_users_are(apptainer_bench):
    environment = apptainer_bench.environment()
    with ExitStack() as stack:
        for kind, soft in ((resource.RLIMIT_NOFILE, 512), (resource.RLIMIT_STACK, 2**26)):
            stack.callback(resource.setrlimit, kind, before := resource.getrlimit(kind))
            resource.setrlimit(kind, (soft, before[1]))
        box = stack.enter_context(environment.sandbox(network=False))
        look = "stat -c %a /tmp /var/tmp; ulimit -s; echo $(($(ulimit -n) > 512)); echo >/dev/full"
        assert box.run(look, seconds=30).output.splitlines() == [
            *("1777", "1777", "8192", "1"),
            "bash: line 1: echo: write error: No space left on device",
        ]


@pytest.mark.slow
def test_setup_is_lent_a_secret_and_may_not_leave_it(apptainer_bench, monkeypatch):
    monkeypatch.setenv("SWE_EVAL_SETUP_SECRETS", "TOKEN")
    monkeypatch.setenv("TOKEN", "a-token-0123456789")
    task = apptainer_bench.task(setup=["echo $TOKEN >/etc/token"])
    with pytest.raises(InfrastructureError, match="left the secret of TOKEN in /etc/token"):
        apptainer_bench.environment(task)


@pytest.mark.slow
def test_a_service_runs_for_the_agent_and_for_a_shell(apptainer_bench):
    task = apptainer_bench.task(services=[FILES])
    attempt = apptainer_bench.run(READ, shop.FIX_COMMAND, task=task)
    assert "served" in attempt.outputs[0] and attempt.outcome == "resolved"
    assert "served" in cli("replay", attempt.path, "--shell", input=READ).stdout
    with pytest.raises(InputError, match="need a network of their own"):
        apptainer_bench.environment(apptainer_bench.task(services=[FILES], agent_network=True))


@pytest.mark.slow
def test_a_kept_sandbox_can_be_entered_until_it_is_cleaned(apptainer_bench, sole_cleaner):
    temporary, variables = with_own_temporary_folder(apptainer_bench)
    script = apptainer_bench.script("echo left >/tmp/note; rm tox.ini; chmod 0 /tmp", SUBMIT)
    run = ["run", apptainer_bench.write_task(), "-m", script, "-o", apptainer_bench.new_path("run")]
    said = cli(*run, "--keep", *apptainer_bench.flags(), env=variables).stderr
    [enter] = temporary.glob("*/enter")
    assert str(enter) in said and list(temporary.iterdir()) == [enter.parent]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with subprocess.Popen(enter, **pipes) as shell:
        shell.stdin.write("echo $(cat /tmp/note) *.ini $PWD\n")
        assert shell.stdout.readline() == "left *.ini /testbed\n"
        cli("clean", env=variables)
        assert enter.exists()
    cli("clean", env=variables)
    assert list(temporary.iterdir()) == []


def test_keeping_one_sandbox_changes_no_file_of_another(apptainer_bench, monkeypatch, tmp_path):
    environment = apptainer_bench.environment()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with environment.sandbox(network=False) as other:
        before = other.scan()
        with environment.sandbox(network=False, keep=True) as box:
            pass
        assert box.kept and other.scan() == before


def is_running(word):
    def has_word(path):
        try:
            return word.encode() in path.read_bytes()
        except OSError:
            return False

    return any(map(has_word, Path("/proc").glob("[0-9]*/cmdline")))


@pytest.mark.slow
def test_nothing_runs_or_stays_after_a_kill(apptainer_bench):
    temporary, variables = with_own_temporary_folder(apptainer_bench)
    seconds = f"600.{os.getpid()}"
    leave = f"mkdir -p /shut/in; chmod 0 /shut; setsid env -i sleep {seconds} & echo begun"
    script = apptainer_bench.script(leave, f"sleep {seconds}")
    run = apptainer_bench.new_path("run")
    arguments = ["run", apptainer_bench.write_task(), "-m", script, "-o", run]
    with started(*arguments, *apptainer_bench.flags(), env=variables) as process:
        wait_until(lambda: attempts_that_said(run, "tool_result") and is_running(seconds))
        assert list(temporary.glob("*-shared-*"))
        os.killpg(process.pid, signal.SIGKILL)
    wait_until(lambda: not is_running(seconds) and not list(temporary.iterdir()))


@pytest.mark.slow
def test_doctor_says_what_is_not_capped_and_which_image_is_here(apptainer_bench):
    apptainer_bench.environment()
    done = cli("doctor", apptainer_bench.tasks, *apptainer_bench.flags())
    assert ("no cap on processes" in done.stdout) == (os.getuid() == 0)
    assert done.returncode == 0 and "images: 1 of 1 are here" in done.stdout


def test_a_dockerfile_is_refused_with_the_remedy(apptainer_bench):
    folder = apptainer_bench.write_task(image=None, dockerfile="Dockerfile")
    (folder / "Dockerfile").write_text("FROM python:3.12\n")
    with pytest.raises(InputError, match=r"cannot build a Dockerfile\. Name an image"):
        apptainer_bench.run(task=swe_eval.load_tasks(folder)[0])
