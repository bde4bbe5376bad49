"""Running one of our reporters in a sandbox, and reading the results that it signs."""

import hashlib
import hmac
import json
import secrets
import shlex
from collections.abc import Mapping, Sequence

from swe_eval.grading.grade import TestException
from swe_eval.grading.runners.runner import SCRIPTS, TestRun, new_folder
from swe_eval.sandbox.sandbox import Sandbox


def run_reporter(
    sandbox: Sandbox,
    interpreter: str,
    scripts: Sequence[str],
    job: Mapping[str, object],
    seconds: float,
) -> TestRun:
    """The first script is the program. Each of its processes writes a file of its own."""
    folder, key = new_folder(sandbox), secrets.token_hex(16)
    results = f"{folder}/results"
    files = {name: (SCRIPTS / name).read_bytes() for name in scripts}
    files |= {"job": json.dumps({**job, "results": results, "key": key}).encode(), "results": b""}
    sandbox.write_files(folder, files)
    run, program = TestRun(), shlex.join([f"{folder}/{scripts[0]}", f"{folder}/job"])
    run.execute(sandbox, f"{interpreter} {program}", seconds)
    each = f"for f in {shlex.quote(results)}*"
    written = sandbox.chore(f"""{each}; do [[ -f $f ]] && cat "$f"; printf '\\0'; done""")
    for lines in written.split(b"\0"):
        read_results(lines, key, run)
    return run


def read_results(lines: bytes, key: str, run: TestRun) -> None:
    """Each line's signature covers the one before, so none can be added, changed or dropped."""
    expected = b""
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
                run.report(record["test"], record["status"])
            case "exception":
                run.exceptions.append(TestException(**record))
            case "intruder":
                run.intruder = record["path"]
            case "finished":
                run.finished = True
