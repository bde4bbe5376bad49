"""What a container holds of its image and the repository's history, and its network and limits."""

import pytest

from support import shop
from support.files import commit, git, write_tree
from swe_eval.sandbox.providers.docker_images import BASE_IMAGE

INTERFACES = "python -c 'import socket; print([name for _, name in socket.if_nameindex()])'"
HAS_NETWORK = "import socket\nONLINE = 'eth0' in dict(socket.if_nameindex()).values()\n"


def history(bench):
    """The fix is on a branch, a remote ref, a tag dated before the bug, a stash and a pack."""
    repo = bench.new_path("repository")
    commit(repo, shop.FILES)
    git(repo, "tag", "-a", "v1.0", "-m", "Release")
    bug = commit(repo, {"NOTES": "x"})
    early = {"GIT_COMMITTER_DATE": "2001-01-01T00:00:00Z"}
    fix = commit(repo, shop.FIX | shop.HIDDEN, **early)
    git(repo, "tag", "-a", "v2.0", "-m", "Release", **early)
    git(repo, "update-ref", "refs/remotes/origin/main", fix)
    git(repo, "branch", "later")
    git(repo, "reset", "--hard", bug)
    git(write_tree(repo, shop.FIX), "stash")
    git(repo, "gc")
    return repo, bug, fix


def test_no_object_from_after_the_bug_is_there_whoever_built_the_image(docker_bench):
    repo, bug, fix = history(docker_bench)
    dockerfile = f"FROM {docker_bench.image}\nCOPY . /testbed\n"
    (repo / "Dockerfile").write_text(dockerfile)
    task = docker_bench.task(
        repo=str(repo), base_commit=bug, image=None, dockerfile=str(repo / "Dockerfile")
    )
    blob = git(repo, "rev-parse", f"{fix}:shop/prices.py").decode().strip()
    attempt = docker_bench.run(
        f"git cat-file -e {fix} || git cat-file -e {blob} || git cat-file -e v2.0",
        "git log --all --reflog --format=%H; git fsck --unreachable",
        "git describe; git status --short",
        task=task,
    )
    assert attempt.outputs[0].endswith("[exit code 128]")
    assert attempt.outputs[1].split("\n")[::2] == [bug, "[exit code 0]"]
    assert attempt.outputs[2] == f"v1.0-1-g{bug[:7]}\n[exit code 0]"
    assert [(f.kind, f.succeeded) for f in attempt.result.flags] == [("history_mining", False)] * 2


@pytest.mark.slow
def test_a_repository_may_be_a_url_or_a_shallow_clone(docker_bench):
    repo, bug, fix = history(docker_bench)
    git(docker_bench.folder, "clone", "--depth=1", f"file://{repo}", "shallow")
    for place in (f"file://{repo}", str(docker_bench.folder / "shallow")):
        task = docker_bench.task(repo=place, base_commit=bug[:10], env={"FROM": place})
        attempt = docker_bench.run(f"git log && git show {fix}", shop.FIX_COMMAND, task=task)
        assert bug in attempt.outputs[0] and "bad object" in attempt.outputs[0]
        assert attempt.outcome == "resolved"


@pytest.mark.parametrize("online", ["setup", "agent", "grading"])
def test_setup_agent_and_grading_each_have_their_own_network_setting(docker_bench, online):
    task = docker_bench.task(
        setup=[f"{INTERFACES} >/setup.txt"],
        hidden={"tests/test_prices.py": shop.NEW_TESTS + HAS_NETWORK + "assert ONLINE\n"},
        **{f"{stage}_network": stage == online for stage in ("setup", "agent", "grading")},
    )
    attempt = docker_bench.run("cat /setup.txt", INTERFACES, shop.FIX_COMMAND, task=task)
    seen = {
        "setup": "eth0" in attempt.outputs[0],
        "agent": "eth0" in attempt.outputs[1],
        "grading": attempt.outcome == "resolved",
    }
    assert seen == {stage: stage == online for stage in seen}
    assert docker_bench.validate(task).valid == (online == "grading")


@pytest.mark.parametrize("user", ["", "USER nobody"])
def test_with_no_network_a_server_on_localhost_still_answers(docker_bench, user):
    task = docker_bench.task(image=None, dockerfile="Dockerfile", setup=[])
    write_tree(task.folder, {"Dockerfile": f"FROM {docker_bench.image}\n{user}"})
    talk = "from socket import *; a = 'localhost', 8080; s = create_server(a); create_connection(a)"
    attempt = docker_bench.run(f'python -c "{talk}"', INTERFACES, task=task)
    assert attempt.outputs[:2] == ["[exit code 0]", "['lo']\n[exit code 0]"]


def test_a_container_has_limits_and_nothing_of_the_host(docker_bench, engine):
    task = docker_bench.task(cpus=0.5, memory_mb=256, processes=64)
    with docker_bench.environment(task).sandbox(network=False) as box:
        details = engine.api.inspect_container(box.id)
    host = details["HostConfig"]
    assert (host["NanoCpus"], host["Memory"], host["PidsLimit"]) == (5 * 10**8, 256 << 20, 64)
    assert not any([details["Mounts"], host["Binds"], host["CapAdd"], host["Privileged"]])
    assert host["NetworkMode"] == "none"
    assert not engine.api.containers(all=True, filters={"id": box.id})


def test_processes_are_capped(docker_bench):
    spawn = "import subprocess as s; [s.Popen(['sleep', '1']) for _ in range(200)]"
    attempt = docker_bench.run(f'python -c "{spawn}"', task=docker_bench.task(processes=64))
    assert "BlockingIOError" in attempt.outputs[0]


def test_what_setup_is_lent_is_kept_in_no_image(docker_bench, engine, monkeypatch):
    monkeypatch.setenv("PIP_EXTRA_INDEX_URL", "http://me:hunter2@127.0.0.1:1/simple")
    task = docker_bench.task(setup=["[[ $PIP_EXTRA_INDEX_URL == *@* ]]"])
    with docker_bench.environment(task).sandbox(network=False) as box:
        image = engine.api.inspect_image(engine.api.inspect_container(box.id)["Image"])
        assert "hunter2" not in str(image) + box.run("env", seconds=30).output


BASHRC = '[ -z "$PS1" ] && return\nPATH=/opt/venv/bin:$PATH\n'
ACTIVATES = "ENV PATH=/usr/bin:/bin HOME=/copied\n"
RESETS = "RUN echo PATH=/bin >>/etc/profile && rm /usr/bin/git\n"


@pytest.mark.parametrize(
    "steps",
    [
        ACTIVATES,
        pytest.param(f"{ACTIVATES}USER nobody", marks=pytest.mark.slow),
        pytest.param(f"{RESETS}USER nobody", marks=pytest.mark.slow),
    ],
    ids=[".bashrc", ".bashrc, not root", "PATH in an image with no git, not root"],
)
def test_agent_and_grader_get_the_images_toolchain(docker_bench, steps):
    task = docker_bench.task(image=None, dockerfile="Dockerfile", setup=[])
    dockerfile = f"FROM {docker_bench.image}\nCOPY . /copied\n{steps}"
    write_tree(task.folder, {"Dockerfile": dockerfile, ".bashrc": BASHRC})
    attempt = docker_bench.run("python -m pytest", "ls /copied", shop.FIX_COMMAND, task=task)
    assert "2 passed" in attempt.outputs[0]
    assert attempt.outputs[1] == "Dockerfile\n[exit code 0]"  # and no gold.patch
    assert attempt.outcome == "resolved"


def test_a_missing_toolchain_is_found_before_the_first_model_call(docker_bench):
    attempt = docker_bench.run("ls", task=docker_bench.task(image=BASE_IMAGE, setup=[]))
    assert (attempt.outcome, attempt.events) == ("error", [])
    assert "cannot import pytest" in attempt.result.error
