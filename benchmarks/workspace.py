"""A temporary folder, cache and image for the measurements, all removed afterwards."""

import os
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import TYPE_CHECKING
from uuid import uuid4

from benchmarks import project
from benchmarks.processes import ROOT, SWE_EVAL, call
from benchmarks.results import require

if TYPE_CHECKING:
    from swe_eval.sandbox.pool import Environments
    from swe_eval.tasks.task import Task

BASE_IMAGE = "swe-eval-base"

# For every child. The key is a dummy, and no library is to fetch a list that it also bundles.
VARIABLES = {
    "OPENAI_API_KEY": "scripted",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "HF_HUB_OFFLINE": "1",
    "HF_DATASETS_OFFLINE": "1",
}


@dataclass(frozen=True)
class Workspace:
    folder: Path
    repository: Path
    image: str  # has pytest, and the repository at /testbed

    def new_folder(self) -> Path:
        return Path(mkdtemp(dir=self.folder))

    def tasks(
        self, count: int = 1, repository: Path | None = None, setup: Sequence[str] = ()
    ) -> Path:
        """Tasks whose environments are built already."""
        folder = self.new_folder()
        project.write_tasks(folder, repository or self.repository, self.image, count, setup)
        call(SWE_EVAL, "grade", folder, "--gold", "-j", 2, "-o", self.new_folder())
        return folder


@contextmanager
def open_workspace() -> Iterator[Workspace]:
    # Checked first, since Docker would look for a missing image in a registry.
    require(call("docker", "images", "-q", BASE_IMAGE), f"No {BASE_IMAGE}: run 'make base-image'.")
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="swe-eval-bench-")))
        direct = f"127.0.0.1,{os.environ.get('no_proxy') or os.environ.get('NO_PROXY', '')}"
        os.environ.update(VARIABLES, SWE_EVAL_CACHE=str(folder / "cache"), no_proxy=direct)
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed program has its bytecode
        repository = project.write_repository(folder / "depot", project.FILES)
        image = _build_image(folder, repository)
        stack.callback(_remove_images, image, folder / "cache")
        yield Workspace(folder, repository, image)


def environments_of(task: "Task") -> "Environments":
    """Reach a task's sandboxes through swe-eval's private modules, since its API has no way."""
    from swe_eval.options import SandboxConfig
    from swe_eval.runner.sources import Sources
    from swe_eval.sandbox.pool import Environments

    return Environments(Sources([task], SandboxConfig()), SandboxConfig(), threading.Event())


def containers(condition: str) -> list[str]:
    return call("docker", "ps", "--all", "--quiet", "--filter", condition).split()


def _build_image(folder: Path, repository: Path) -> str:
    """The wheels are fetched by the host, so that the container needs no network."""
    download = [sys.executable, "-m", "pip", "download", "--only-binary=:all:"]
    call(*download, "-c", ROOT / "constraints.txt", "-d", folder / "wheels", "pytest")
    image = f"swe-eval-bench:{uuid4().hex[:12]}"
    setup = "pip install --no-index -f /wheels pytest && chown -R 0:0 /testbed"
    container = call("docker", "create", "--network=none", BASE_IMAGE, "bash", "-c", setup).strip()
    try:
        call("docker", "cp", folder / "wheels", f"{container}:/wheels")
        call("docker", "cp", repository, f"{container}:/testbed")
        call("docker", "start", "--attach", container)
        call("docker", "commit", "--change", 'CMD ["bash"]', container, image)
    finally:
        call("docker", "rm", "--force", container)
    return image


def _remove_images(image: str, cache: Path) -> None:
    # Only we know this image, and an environment's tag depends on its cache's path.
    environments = [f"swe-eval-environment:{path.name}" for path in cache.glob("environments/*/")]
    if left := containers(f"ancestor={image}"):
        subprocess.run(["docker", "rm", "--force", *left], stdout=subprocess.DEVNULL)
    subprocess.run(["docker", "image", "rm", *environments, image], stdout=subprocess.DEVNULL)
    if programs := call("docker", "volume", "ls", "-qf", f"label=swe-eval.cache={cache}").split():
        subprocess.run(["docker", "volume", "rm", *programs], stdout=subprocess.DEVNULL)
