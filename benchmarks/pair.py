"""mini-swe-agent followed by swebench, through their own batch commands."""

import json
import os
import re
import shlex
import sys
from datetime import datetime
from pathlib import Path

from benchmarks import project
from benchmarks.endpoint import MODEL
from benchmarks.peers import Job, Seconds, install_once
from benchmarks.processes import call, timed
from benchmarks.results import require

CONSTRAINTS = Path(__file__).with_name("constraints.txt")
VENV = Path(__file__).with_name(".venv")
BIN = VENV / "bin"

TEST_SCRIPT = f"""cd /testbed
printf %s {shlex.quote(project.TEST_PATCH)} | git apply
echo '>>>>> Start Test Output'
python -m pytest -rA {project.TESTS}
echo '>>>>> End Test Output'
"""


def install() -> None:
    def fill() -> None:
        call(sys.executable, "-m", "venv", "--clear", VENV)
        call(BIN / "pip", "install", "-c", CONSTRAINTS, "mini-swe-agent", "swebench")

    install_once(VENV, CONSTRAINTS.read_text(), fill)
    call(BIN / "python", "-c", "import datasets, litellm, swebench")  # into the page cache


def run(job: Job) -> Seconds:
    folder, ids, image, endpoint, workers = job
    dataset = folder / "dataset/test.jsonl"
    dataset.parent.mkdir()
    dataset.write_text("".join(f"{json.dumps(_instance(name, image))}\n" for name in ids))
    env = os.environ | {
        "MSWEA_COST_TRACKING": "ignore_errors",  # a scripted model has no price
        "MSWEA_GLOBAL_CONFIG_DIR": str(folder / "settings"),
        "HF_HOME": str(folder / "datasets"),
    }
    drive = [BIN / "mini-extra", "swebench", "--subset", dataset.parent, "--split", "test"]
    drive += ["-m", MODEL, "-w", str(workers), "-o", "driven"]
    drive += ["-c", "swebench.yaml", "-c", f"model.model_kwargs.api_base={endpoint.url}"]
    driving = timed(call, *drive, cwd=folder, env=env)

    grade = [BIN / "swebench", "eval", dataset, "-p", "driven/preds.json", "-j", str(workers)]
    grading = timed(call, *grade, "--run-id", folder.name, cwd=folder, env=env)
    (report,) = folder.glob(f"*.{folder.name}.json")
    resolved = json.loads(report.read_text())["resolved_ids"]
    require(sorted(resolved) == sorted(ids), f"swebench resolved {len(resolved)} of {len(ids)}.")

    waits = [_wait_for_stop(log) for log in folder.glob("logs/**/run_instance.log")]
    require(len(waits) == len(ids), f"swebench left {len(waits)} logs for {len(ids)} tasks.")
    return Seconds(driving + grading, job.per_worker(waits), grading)


def _instance(name: str, image: str) -> dict[str, object]:
    return {
        "instance_id": name,
        "problem_statement": project.STATEMENT,
        "image_name": image,  # the two tools call it by different names
        "image": image,
        "repo": "bench/depot",
        "version": "1",
        "FAIL_TO_PASS": project.TARGET_TESTS,
        "PASS_TO_PASS": project.OTHER_TESTS,
        "log_parser": "parse_log_pytest",
        "eval_type": "pass_and_fail",
        "eval_script": TEST_SCRIPT,
    }


def _wait_for_stop(log: Path) -> float:
    stamps = re.findall(r"^(.+?) - INFO - .* to (?:stop|remove) container", log.read_text(), re.M)
    require(len(stamps) == 2, f"{log} does not say when its container was stopped.")
    asked, stopped = map(datetime.fromisoformat, stamps)
    return (stopped - asked).total_seconds()
