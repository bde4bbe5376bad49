"""Reading a SWE-bench test log, with the swebench package's own parsers and rules."""

import os
from collections.abc import Iterator
from contextlib import suppress
from importlib import metadata
from tempfile import NamedTemporaryFile
from typing import Any

from swe_eval.errors import InputError
from swe_eval.grading.official.results import Results, status_named
from swe_eval.grading.test_ids import listed_statuses
from swe_eval.tasks.benchmark import SweBench
from swe_eval.tasks.task import Task
from swe_eval.wording import suggestion

MAJOR_VERSION = "5"


def test_spec(task: Task, harness: SweBench) -> Any:
    """Raises InputError if swebench is missing, or has no parser for the task."""
    try:
        installed = metadata.version("swebench")
    except metadata.PackageNotFoundError:
        installed = "none"
    if installed.partition(".")[0] != MAJOR_VERSION:
        raise InputError(
            f"{task.id}: its logs are read by swebench {MAJOR_VERSION}, and the version here is "
            f"{installed}. Install it: pip install 'swe-eval[swebench]'"
        )
    os.environ.setdefault("PYTHON_DOTENV_DISABLED", "1")  # else the import reads a .env file
    from swebench.harness.log_parsers import PARSER_REGISTRY
    from swebench.harness.log_parsers.python import MAP_REPO_TO_PARSER_PY
    from swebench.harness.utils import make_test_spec

    usual = MAP_REPO_TO_PARSER_PY.get(task.spec.repo)
    parser = harness.log_parser or getattr(usual, "__name__", "")
    if parser not in PARSER_REGISTRY:
        remedy = suggestion(parser, PARSER_REGISTRY) or " Use a version 5 row, or upgrade swebench."
        raise InputError(f"{task.place}: log_parser: swebench has none named '{parser}'.{remedy}")
    row = harness.model_dump(include={"version", "eval_type"})
    row |= {"instance_id": task.id, "repo": task.spec.repo, "image": task.spec.image}
    row |= {"FAIL_TO_PASS": task.spec.fail_to_pass, "PASS_TO_PASS": task.spec.pass_to_pass}
    return make_test_spec(row | {"log_parser": parser, "eval_script": harness.eval_script or ""})


def judge_log(spec: Any, log: str) -> Results:
    from swebench.harness import grading
    from swebench.harness.constants import EvalType

    with NamedTemporaryFile("w", errors="replace") as file:
        file.write(log)
        file.flush()
        try:
            found, valid = grading.get_logs_eval(spec, file.name)
        except Exception as error:  # swebench too counts that as not resolved
            return Results("cut_short", log, f"{spec.log_parser} failed on the log: {error!r:.200}")
    if not valid:
        detail = (
            "SWE-bench rejects its log, which has no results or ones that its exit code belies."
        )
        return Results("cut_short", log, detail)
    expected = {"FAIL_TO_PASS": spec.FAIL_TO_PASS, "PASS_TO_PASS": spec.PASS_TO_PASS}
    report = grading.get_eval_tests_report(found, expected, eval_type=EvalType(spec.eval_type))
    reported = {test: status_named(status) for test, status in found.items()}
    tests = listed_statuses([*spec.FAIL_TO_PASS, *spec.PASS_TO_PASS], reported, {}, ())
    for test in (test for kind in expected for test in report[kind]["success"]):
        if tests[test] in ("missing", "error"):  # where only failures are listed
            tests[test] = "passed"
    failing = [test for kind in expected for test in report[kind]["failure"]]
    return Results("finished", log, reported=reported, tests=tests, failing=failing)


def failures_by_line(spec: Any, log: str) -> Iterator[str]:
    """Tests that some line reports as failed, whatever a later line says."""
    from swebench.harness.log_parsers import PARSER_REGISTRY

    for line in log.splitlines():
        if "FAIL" in line or "ERROR" in line or line.endswith((" F", " E")):
            with suppress(Exception):  # not every parser can do with one line
                found = PARSER_REGISTRY[spec.log_parser](line, spec)
                yield from (test for test in found if found[test] in ("FAILED", "ERROR"))
