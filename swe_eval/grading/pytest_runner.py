"""Running pytest in a sandbox, and reading its structured results."""

import hashlib
import hmac
import json
import secrets
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from swe_eval.errors import InfrastructureError
from swe_eval.grading.grade import TestException, TestStatus
from swe_eval.grading.test_ids import worst
from swe_eval.sandbox.sandbox import Sandbox

MAX_OUTPUT_CHARACTERS = 1_000_000
PYTHON = '"$(command -v python || command -v python3)"'
SCRIPTS = Path(__file__).with_name("in_sandbox")
# One broken file or early failure must not keep the other tests from reporting.
_OPTIONS = ("--continue-on-collection-errors", "--maxfail=0", "--tb=short", "--color=no")


@dataclass
class TestRun:
    output: str = ""
    timed_out: bool = False
    out_of_memory: bool = False
    finished: bool = False
    altered: bool = False  # a line of the results was not written by our reporter
    intruder: str | None = None  # a file of the patch whose code got into the runner
    statuses: dict[str, TestStatus] = field(default_factory=dict)
    aliases: dict[str, list[str]] = field(default_factory=dict)  # of each collected test
    exceptions: list[TestException] = field(default_factory=list)


def check_toolchain(sandbox: Sandbox) -> None:
    result = sandbox.run(f"cd / && {PYTHON} -c 'import pytest'", seconds=120, max_output=500)
    if result.exit_code != 0:
        reason = result.output.strip().rpartition("\n")[2]
        raise InfrastructureError(
            "After setup, 'python' is missing or cannot import pytest. "
            f"Add 'pip install pytest' to the task's setup, or use another image. ({reason})"
        )


def run_pytest(
    sandbox: Sandbox, arguments: Sequence[str], canary: str, suspects: Sequence[str], seconds: float
) -> TestRun:
    folder, key = f"{sandbox.scratch}/{secrets.token_hex(8)}", secrets.token_hex(16)
    results = f"{folder}/results"
    job = {"arguments": [*arguments, *_OPTIONS], "results": results, "key": key}
    job |= {"canary": canary, "suspects": suspects}
    script = (SCRIPTS / "run_pytest.py").read_bytes()
    sandbox.write_files(folder, {"run.py": script, "job": json.dumps(job).encode(), "results": b""})
    result = sandbox.run(
        f"{PYTHON} {shlex.join([f'{folder}/run.py', f'{folder}/job'])}",
        seconds=seconds,
        max_output=MAX_OUTPUT_CHARACTERS,
    )
    sandbox.end_processes()
    place = shlex.quote(results)
    run = read_results(sandbox.chore(f"[[ -f {place} ]] || exit 0; cat {place}"), key)
    run.output, run.timed_out = result.output, result.exit_code is None
    run.out_of_memory = result.out_of_memory
    return run


def read_results(lines: bytes, key: str) -> TestRun:
    """Each line's signature covers the one before, so none can be added, changed or dropped."""
    run, expected = TestRun(), b""
    for signed in lines.split(b"\n")[:-1]:
        signature, _, line = signed.partition(b" ")
        expected = hmac.new(key.encode(), expected + line, hashlib.sha256).hexdigest().encode()
        if signature != expected:
            run.altered = True
            break
        # Twice, to be rid of lone surrogates, which a test's message may hold.
        record = json.loads(
            json.dumps(json.loads(line), ensure_ascii=False).encode(errors="replace")
        )
        match record.pop("kind"):
            case "collected":
                run.aliases[record["test"]] = record["aliases"]
            case "status":
                earlier = run.statuses.get(record["test"], "passed")
                run.statuses[record["test"]] = worst([earlier, record["status"]])
            case "exception":
                run.exceptions.append(TestException(**record))
            case "intruder":
                run.intruder = record["path"]
            case "finished":
                run.finished = True
    return run
