"""Applying a patch and running the tests as SWE-bench Pro's harness does."""

import re
import shlex

from pydantic import ValidationError

from swe_eval.grading.grade import TestStatus
from swe_eval.grading.official.results import MAX_LOG_CHARACTERS, Results, status_named
from swe_eval.patch.diff import sections
from swe_eval.sandbox.base import CHORE_SECONDS, BaseSandbox
from swe_eval.tasks.formats.swe_bench import Pro
from swe_eval.tasks.task import Task
from swe_eval.util.files import Record

_PLACE = "/workspace"
_BINARY = re.compile(rb"^(Binary files .* differ|GIT binary patch)$", re.MULTILINE)


class _Test(Record):
    name: str
    status: str


class _Output(Record):
    tests: list[_Test]


class ProHarness:
    runs_unpatched = True

    def __init__(self, task: Task, harness: Pro) -> None:
        self._task, self._harness = task, harness
        self.installing = harness.check_out_tests
        self.test_command = (harness.run_script or b"").decode(errors="replace")

    def prepare(self, sandbox: BaseSandbox) -> None:
        commit = self._task.spec.base_commit
        sandbox.run(f"git reset --hard {commit}; git checkout {commit}", seconds=CHORE_SECONDS)

    def apply(self, sandbox: BaseSandbox, patch: bytes) -> str | None:
        text = b"".join(section for section in sections(patch) if not _BINARY.search(section))
        sandbox.write_files(_PLACE, {"patch.diff": text})
        result = sandbox.run(f"git apply -v {_PLACE}/patch.diff", seconds=CHORE_SECONDS)
        return None if result.exit_code == 0 else result.output

    def test(self, sandbox: BaseSandbox, seconds: float, first: str = "") -> Results:
        harness, logs = self._harness, f"{_PLACE}/stdout.log {_PLACE}/stderr.log"
        # Pro's harness leaves the list unquoted, so a space in it starts another argument.
        files = shlex.join(",".join(harness.test_files).split())
        lines = [
            *harness.exports,
            f"cd {sandbox.root}",
            harness.check_out_tests,
            first,
            f"bash {_PLACE}/run_script.sh {files} >{_PLACE}/stdout.log 2>{_PLACE}/stderr.log",
            f"python {_PLACE}/parser.py {logs} {_PLACE}/output.json",
        ]
        scripts = {"run_script.sh": harness.run_script or b"", "parser.py": harness.parser or b""}
        sandbox.write_files(_PLACE, scripts | {"entryscript.sh": "\n".join(lines).encode()})
        run = sandbox.run(f"bash {_PLACE}/entryscript.sh", seconds=seconds)
        sandbox.end_processes()
        shown = sandbox.run(f"cat {logs}", seconds=CHORE_SECONDS, max_output=MAX_LOG_CHARACTERS)
        log = run.output + shown.output
        if run.exit_code is None:
            return Results("timed_out", log)
        try:
            output = _Output.model_validate_json(sandbox.chore(f"cat {_PLACE}/output.json; true"))
        except ValidationError:
            said = run.output.strip().rpartition("\n")[2][:300]
            return Results("cut_short", log, f"Its parser.py wrote no results. {said}")
        reported: dict[str, TestStatus] = {}
        for test in output.tests:
            if reported.get(test.name) != "passed":  # one pass is enough, in Pro
                reported[test.name] = status_named(test.status)
        tests = {test: reported.get(test, "missing") for test in self._task.listed_tests}
        failing = [test for test, status in tests.items() if status != "passed"]
        return Results("finished", log, reported=reported, tests=tests, failing=failing)

    def failures_by_line(self, log: str) -> None:
        """Its parser runs in the container, and its tests are rerun when they fail."""
