import gc
import os
import shutil
import socket
import tempfile
from collections import Counter
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import settings

from support import shop, varied
from support.bench import Bench
from support.files import PROJECT
from support.machine import lacking, remove_cache
from support.official import build_images
from support.polyglot import POLYGLOT_IMAGE
from support.provider import Provider
from swe_eval import InputError
from swe_eval.sandbox.providers import bubblewrap
from swe_eval.sandbox.providers.apptainer_host import Host
from swe_eval.sandbox.providers.docker_engine import connect
from swe_eval.sandbox.providers.docker_images import BASE_IMAGE, ENVIRONMENT_IMAGE, has_image

# For their fixtures.
pytest_plugins = [
    "support.checkouts",
    "support.importing",
    "support.profiles",
    "support.task_plugins",
]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_configure(config):
    gc.set_threshold(50_000)  # a worker that holds litellm and Ray spends long in each collection
    if not hasattr(config, "workerinput"):  # workers inherit the cache, and so build once
        cache = os.environ["SWE_EVAL_CACHE"] = tempfile.mkdtemp(prefix="swe-eval-tests-")
        config.add_cleanup(lambda: remove_cache(Path(cache)))


def pytest_terminal_summary(terminalreporter):
    reasons = Counter(report.longrepr[2] for report in terminalreporter.stats.get("skipped", ()))
    for reason, count in reasons.most_common():
        terminalreporter.write_line(f"{reason} ({count} tests)")


@pytest.fixture(scope="session")
def engine():
    try:
        client = connect()
    except InputError:
        lacking("needs a Docker engine")
    if not has_image(client, BASE_IMAGE):
        lacking(f"needs the image {BASE_IMAGE}: run 'make base-image'")
    return client


@pytest.fixture(scope="session")
def ready_image(engine, tmp_path_factory):
    """The base image with pytest in it, so that further environments download nothing."""
    bench = Bench(tmp_path_factory.mktemp("image"), image=BASE_IMAGE)
    slim = (PROJECT / "tests/support/slim_image.sh").read_text()
    environment = bench.environment(bench.task(setup=[*shop.SPEC["setup"], slim]))
    return f"{ENVIRONMENT_IMAGE}:{environment.folder.name}"


@pytest.fixture(scope="session")
def official(engine, ready_image, tmp_path_factory):
    with build_images(
        engine, Bench(tmp_path_factory.mktemp("official"), image=ready_image)
    ) as made:
        yield made


@pytest.fixture
def polyglot_bench(engine, tmp_path):
    if not has_image(engine, POLYGLOT_IMAGE):
        lacking(f"needs the image {POLYGLOT_IMAGE}: run 'make polyglot-image'")
    return Bench(tmp_path, image=POLYGLOT_IMAGE)


@pytest.fixture
def docker_bench(ready_image, tmp_path):
    return Bench(tmp_path, image=ready_image)


@pytest.fixture(scope="session")
def apptainer_image(request):
    """The ready image, from the engine or, for a user who has none, from a file."""
    try:
        Host.find()
    except InputError as error:
        lacking(str(error))
    return os.environ.get("SWE_EVAL_TEST_IMAGE") or request.getfixturevalue("ready_image")


@pytest.fixture
def apptainer_bench(apptainer_image, tmp_path):
    return Bench(tmp_path, "apptainer", apptainer_image)


@pytest.fixture
def bubblewrap_bench(tmp_path):
    if problem := bubblewrap.problem():
        lacking(problem)
    return Bench(tmp_path, "local")


@pytest.fixture
def unisolated_bench(tmp_path, monkeypatch):
    monkeypatch.setattr(bubblewrap, "problem", lambda: "bubblewrap is not installed")
    return Bench(tmp_path, "local", unsafe=True)


@pytest.fixture
def bench(tmp_path):
    """Local, and isolated where it can be: tests that use this run on every machine."""
    return Bench(tmp_path, "local", unsafe=True)


@pytest.fixture
def sole_cleaner(tmp_path_factory):
    """`clean` takes every kept container of the engine, so tests of it go one at a time."""
    with FileLock(tmp_path_factory.getbasetemp().parent / "cleaning.lock"):
        yield


@pytest.fixture
def closed_port():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        lacking("needs Chromium")
    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=program)
        yield launched
        launched.close()


@pytest.fixture
def corpus():
    if not (folder := os.environ.get("SWE_EVAL_CORPUS")):
        pytest.skip("needs real runs: set SWE_EVAL_CORPUS")
    return Path(folder)


@pytest.fixture
def provider(monkeypatch, tmp_path):
    if Path(".env").is_file():  # a developer's own, whose keys no test may find
        monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.endswith("_API_KEY")]:
        monkeypatch.delenv(name)
    server = Provider()
    yield server
    server.close()


@pytest.fixture
def ask(bench, provider):
    def attempt(*answers, model="openai/scripted", **options):
        provider.answers.extend(answers)
        return bench.run(model=model, api_base=provider.url, **options)

    return attempt


@pytest.fixture(scope="session")
def varied_runs(tmp_path_factory):
    return varied.made_once(Path(os.environ["SWE_EVAL_CACHE"], "varied"))
