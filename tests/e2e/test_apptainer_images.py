"""Where Apptainer's images come from, and how they are removed. The registry is on loopback."""

import hashlib
import io
import json
import os
import shutil
import tarfile
import threading

import pytest

import swe_eval
from support import shop
from support.bench import SUBMIT, Bench
from support.files import write_tree
from support.harbor import write_harbor_task
from support.registry import LOGIN, TINY_LAYER, Registry
from support.workspace import output_of
from swe_eval.errors import PullLimited
from swe_eval.sandbox.providers.apptainer_host import Host
from swe_eval.sandbox.providers.apptainer_store import Archiver, image_of
from swe_eval.util.cache import cache_folder

pytestmark = pytest.mark.slow

ARCHITECTURE = {"x86_64": "amd64", "aarch64": "arm64"}.get(os.uname().machine)
needs_engine = pytest.mark.skipif(
    "SWE_EVAL_TEST_IMAGE" in os.environ, reason="its images are made by a Docker engine"
)


@pytest.fixture(scope="module")
def layer(apptainer_image, tmp_path_factory):
    bench = Bench(tmp_path_factory.mktemp("layer"), "apptainer", apptainer_image)
    with bench.environment().sandbox(network=False) as box:
        return box.chore(TINY_LAYER)


@pytest.fixture
def tasks(layer, tmp_path, monkeypatch):
    monkeypatch.setenv("SWE_EVAL_CACHE", str(tmp_path / "cache"))
    return Bench(tmp_path, "apptainer")


@pytest.fixture
def registry(layer):
    server = Registry(layer, ARCHITECTURE)
    yield server
    server.close()


def prepare(bench, **options):
    return swe_eval.prepare(swe_eval.load_tasks(bench.tasks), sandbox="apptainer", **options)


def docker_archive(path, layer, *variables):
    """What `docker save` writes, for an image of one layer."""
    settings = {"Env": ["PATH=/usr/bin", *variables]}
    digest = f"sha256:{hashlib.sha256(layer).hexdigest()}"
    config = {"os": "linux", "config": settings, "rootfs": {"type": "layers", "diff_ids": [digest]}}
    config["architecture"] = ARCHITECTURE
    manifest = [{"Config": "config.json", "RepoTags": ["tiny:1"], "Layers": ["layer.tar"]}]
    files = {"config.json": json.dumps(config).encode(), "layer.tar": layer}
    with tarfile.open(path, "w") as tar:
        for name, content in (files | {"manifest.json": json.dumps(manifest).encode()}).items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))


def test_an_image_is_pulled_once_from_the_mirror_with_the_users_login(
    registry, tasks, closed_port, monkeypatch
):
    registry.publish("cache/team/image")
    registry.wants_login, mirror = True, f"{registry.host}/cache"
    tasks.write_task(image=f"127.0.0.1:{closed_port}/team/image:1")
    assert "could not be pulled" in prepare(tasks, mirror=mirror)["discount"]
    logins = {"auths": {registry.host: {"auth": LOGIN}}}
    monkeypatch.setenv("APPTAINER_AUTH_FILE", tasks.file("logins.json", json.dumps(logins)))
    assert prepare(tasks, mirror=mirror) == {"discount": None}
    registry.asked.clear()
    assert swe_eval.read_report(tasks.run_all(tasks.script(SUBMIT))).summary.unresolved == 1
    assert registry.asked == []


def test_a_limit_on_pulls_is_no_error_of_the_task(registry, tasks):
    tasks.write_task(image=registry.publish("limited"))
    registry.limited = {"/v2/limited/"}
    with pytest.raises(PullLimited, match="'apptainer registry login' raises"):
        prepare(tasks, pull_wait_minutes=0)


def test_the_platform_chooses_among_an_images_builds(registry, tasks):
    tasks.write_task(image=registry.publish("both", architectures=["s390x"]))
    assert "could not be pulled" in prepare(tasks)["discount"]
    prepare(tasks, platform="linux/s390x")
    assert len(list(cache_folder().glob("apptainer/*.sif"))) == 1


def test_an_image_that_the_disk_cap_removed_is_the_same_when_pulled_again(registry, tasks):
    tasks.write_task(image=registry.publish("image"))
    same = {"model": tasks.script(SUBMIT), "output": tasks.new_path("run")}
    tasks.run_all(**same, disk_cap=0.000001)
    assert not [*cache_folder().glob("apptainer/*.sif"), *cache_folder().glob("environments/*/")]
    summary = swe_eval.read_report(tasks.run_all(**same, attempts=2)).summary
    assert (summary.unresolved, summary.errors) == (2, 0)
    removed = swe_eval.clean(images=True)
    assert removed.images == [f"{registry.host}/image:1"]
    assert not [*cache_folder().glob("apptainer/*"), *cache_folder().glob("environments/*/")]


def test_an_archive_and_its_sif_file_are_one_image_until_one_changes(tasks, layer):
    def start(image):
        environment = tasks.environment(tasks.task(image=image))
        with environment.sandbox(network=False) as box:
            return environment.base, output_of(box, "echo $WHICH")

    docker_archive(tasks.folder / "a:b.tar", layer, "WHICH=first")
    base, said = start("../../a:b.tar")
    assert said == "first\n"
    sif, folder = tasks.folder / "tiny.sif", tasks.folder / "tiny"
    shutil.copyfile(image_of(base).file, sif)
    Archiver(Host.find(), threading.Event()).unpack_sif(sif, folder)
    assert start(str(sif)) == (base, said) and start(str(folder))[1] == said
    docker_archive(tasks.folder / "a:b.tar", layer, "WHICH=second")
    assert start("../../a:b.tar")[1] == "second\n"


def test_a_sandbox_has_its_images_variables_as_they_are(tasks, layer):
    variables = {"ODD": """a "b" $HOME `id` \\n 'c'\nd""", "HOME": "/app", "PLAIN": "kept"}
    docker_archive(tasks.folder / "odd.tar", layer, *map("=".join, variables.items()))
    with tasks.environment(tasks.task(image="../../odd.tar")).sandbox(network=False) as box:
        assert {name: output_of(box, f'printf %s "${name}"') for name in variables} == variables


def test_what_is_no_image_is_neither_shown_to_a_sandbox_nor_run(tasks):
    ran = tasks.folder / "ran"
    recipe = tasks.file("recipe.sif", f"Bootstrap: scratch\n%setup\n  touch {ran}\n")
    problems = {
        str(write_tree(tasks.folder / "home", {"key": "mine"})): "is a folder, and no image",
        recipe: "did not convert",
        "missing.sif": "cannot be read (No such file or directory)",
        "library://team/image": "that is no name of an image",
    }
    for image, problem in problems.items():
        tasks.write_task(image=image)
        assert problem in prepare(tasks)["discount"]
    assert not ran.exists()


@needs_engine
def test_a_benchmarks_image_hides_its_later_history_and_grades(official, apptainer_bench):
    task = official.task(apptainer_bench)
    look = f"git cat-file -t {official.fix_commit}; git tag"
    attempt = apptainer_bench.run(look, shop.FIX_COMMAND, task=task)
    assert "could not get object info" in attempt.outputs[0] and "v2" not in attempt.outputs[0]
    assert (attempt.outcome, attempt.result.benchmark_outcome) == ("resolved", "resolved")
    assert apptainer_bench.run(task=task).outcome == "unresolved"


@needs_engine
@pytest.mark.parametrize("user", ["root", "nobody"])
def test_a_harbor_task_has_its_images_workdir_and_needs_root(engine, apptainer_bench, user):
    files = {"solution/solve.sh": f"#!/bin/bash\n{shop.FIX_COMMAND}\n", "solution/fix.patch": None}
    folder = write_harbor_task(
        apptainer_bench.new_path("task"),
        apptainer_bench.image,
        toml='[environment]\ndocker_image = "../image.tar"\n',
        build=f"USER {user}\n",
        files=files,
    )
    image, _ = engine.images.build(path=str(folder / "environment"), rm=True)
    (folder.parent / "image.tar").write_bytes(b"".join(image.save()))
    engine.images.remove(image.id, force=True)
    (folder / "environment/Dockerfile").unlink()
    shutil.rmtree(folder / "environment/tree")
    [task] = swe_eval.load_tasks(folder)
    if user == "root":
        assert apptainer_bench.run(shop.FIX_COMMAND, task=task).outcome == "resolved"
        assert apptainer_bench.run(task=task).outcome == "unresolved"
    else:
        [problem] = swe_eval.prepare([task], sandbox="apptainer").values()
        assert "needs its image's user (nobody)" in problem
