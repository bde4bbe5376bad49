"""Harbor with its default settings and the least agent that it can run, through `harbor run`."""

import json
import os
import shlex
import shutil
from datetime import datetime
from pathlib import Path

from benchmarks import project
from benchmarks.endpoint import MODEL
from benchmarks.peers import Job, Seconds, install_once
from benchmarks.processes import ROOT, call, timed
from benchmarks.results import require

CONSTRAINTS = Path(__file__).with_name("constraints-harbor.txt")
CONDA_PACKAGES = ["python=3.12.15", "pip=26.2.1", "docker-compose=5.5.1"]
PREFIX = Path(__file__).with_name(".harbor")
BIN = PREFIX / "bin"

TEST_SCRIPT = f"""#!/bin/bash
printf %s {shlex.quote(project.TEST_PATCH)} | git apply
python -m pytest -rA {shlex.join(project.TARGET_TESTS + project.OTHER_TESTS)}
echo $(($? == 0)) >/logs/verifier/reward.txt
"""


def install() -> None:
    def fill() -> None:
        require(
            shutil.which("micromamba"),
            "Harbor needs Python 3.12 and docker-compose, which come from conda-forge. "
            "Install micromamba, or leave Harbor out with '--peers pair'.",
        )
        channel = ["--override-channels", "--channel", "conda-forge"]
        call("micromamba", "create", "--yes", "--prefix", PREFIX, *channel, *CONDA_PACKAGES)
        call(BIN / "python", "-m", "pip", "install", "-c", CONSTRAINTS, "harbor")

    install_once(PREFIX, f"{CONDA_PACKAGES}\n{CONSTRAINTS.read_text()}", fill)
    # Into the page cache.
    call(BIN / "python", "-c", "import harbor.cli.main, harbor.job, litellm")
    call(BIN / "docker-compose", "version")


def run(job: Job) -> Seconds:
    for name in job.task_ids:
        _write_task(job.folder / "tasks" / name, job.image)
    env = os.environ | {
        "DOCKER_CONFIG": str(_write_docker_config(job.folder / "docker")),
        # The private settings lack the user's context, which says where the engine is.
        "DOCKER_HOST": call(
            "docker", "context", "inspect", "--format", "{{.Endpoints.docker.Host}}"
        ).strip(),
        "ENDPOINT_URL": job.endpoint.url,
        "HARBOR_TELEMETRY": "0",
        "PYTHONPATH": str(ROOT),
    }
    command = [BIN / "harbor", "run", "--path", "tasks", "--jobs-dir", "jobs", "--model", MODEL]
    command += ["--agent", "benchmarks.harbor_agent:LeastAgent", "--n-concurrent", str(job.workers)]
    whole = timed(call, *command, cwd=job.folder, env=env)

    trials = [json.loads(path.read_text()) for path in job.folder.glob("jobs/*/*/result.json")]
    resolved = [trial["task_name"] for trial in trials if _is_resolved(trial)]
    errors = [trial["exception_info"] for trial in trials if trial["exception_info"]]
    require(
        sorted(resolved) == sorted(job.task_ids) and not errors,
        f"Harbor resolved {len(resolved)} of {len(job.task_ids)}: {errors[:1]}",
    )
    return Seconds(whole, job.per_worker([_wait_for_stop(trial) for trial in trials]))


def _write_task(folder: Path, image: str) -> None:
    files = {
        "instruction.md": project.STATEMENT,
        "task.toml": f'[environment]\ndocker_image = "{image}"\nworkdir = "/testbed"\n',
        "tests/test.sh": TEST_SCRIPT,
    }
    project.write_files(folder, files)


def _write_docker_config(folder: Path) -> Path:
    """Make settings for Docker's client in which `docker compose` is the one that we installed."""
    (folder / "cli-plugins").mkdir(parents=True)
    (folder / "cli-plugins/docker-compose").symlink_to(BIN / "docker-compose")
    return folder


def _is_resolved(trial: dict) -> bool:
    return (trial["verifier_result"] or {}).get("rewards") == {"reward": 1}


def _wait_for_stop(trial: dict) -> float:
    """Measure all that follows the tests. A little of it is work, which is in Harbor's favour."""
    tested, ended = map(
        datetime.fromisoformat, (trial["verifier"]["finished_at"], trial["finished_at"])
    )
    return (ended - tested).total_seconds()
