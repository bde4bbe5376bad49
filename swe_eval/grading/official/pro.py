"""Applying a patch and running the tests as SWE-bench Pro's harness does."""

import shlex
from collections.abc import Collection, Sequence

from pydantic import ValidationError

from swe_eval.grading.grade import MAX_MESSAGE_LENGTH, TestStatus
from swe_eval.grading.official.harness import MAX_LOG_CHARACTERS, Results, read_status
from swe_eval.patch.diff import parse_diff, sections
from swe_eval.sandbox.base import CHORE_SECONDS, BaseSandbox
from swe_eval.tasks.formats.swe_bench import Pro
from swe_eval.tasks.task import Task
from swe_eval.util.files import Record

_FOLDER = "/workspace"


class _Test(Record):
    name: str
    status: str


class _Output(Record):
    tests: list[_Test]


def _is_binary(section: bytes) -> bool:
    """Tell whether Pro's harness would drop this section of a patch."""
    return any(part.binary for part in parse_diff(section))


class ProHarness:
    """SWE-bench Pro's harness, which has a run script and a parser for each task."""

    runs_unpatched = True

    def __init__(self, task: Task, grading: Pro) -> None:
        self._task = task
        self._grading = grading
        self.install_script = grading.check_out_tests
        self.test_command = (grading.run_script or b"").decode(errors="replace")

    def prepare(self, sandbox: BaseSandbox) -> None:
        commit = self._task.spec.base_commit
        sandbox.run(f"git reset --hard {commit}; git checkout {commit}", seconds=CHORE_SECONDS)

    def apply(self, sandbox: BaseSandbox, patch: bytes) -> str | None:
        text = b"".join(section for section in sections(patch) if not _is_binary(section))
        sandbox.write_files(_FOLDER, {"patch.diff": text})
        result = sandbox.run(f"git apply -v {_FOLDER}/patch.diff", seconds=CHORE_SECONDS)
        return None if result.exit_code == 0 else result.output

    def test(self, sandbox: BaseSandbox, seconds: float, first: str = "") -> Results:
        grading = self._grading
        logs = f"{_FOLDER}/stdout.log {_FOLDER}/stderr.log"
        # Pro's harness leaves the list unquoted, so a space in it starts another argument.
        files = shlex.join(",".join(grading.test_files).split())
        lines = [
            *grading.exports,
            f"cd {sandbox.root}",
            grading.check_out_tests,
            first,
            f"bash {_FOLDER}/run_script.sh {files} >{_FOLDER}/stdout.log 2>{_FOLDER}/stderr.log",
            f"python {_FOLDER}/parser.py {logs} {_FOLDER}/output.json",
        ]
        scripts = {"run_script.sh": grading.run_script or b"", "parser.py": grading.parser or b""}
        sandbox.write_files(_FOLDER, scripts | {"entryscript.sh": "\n".join(lines).encode()})
        run = sandbox.run(f"bash {_FOLDER}/entryscript.sh", seconds=seconds)
        sandbox.end_processes()
        shown = sandbox.run(f"cat {logs}", seconds=CHORE_SECONDS, max_output=MAX_LOG_CHARACTERS)
        log = run.output + shown.output
        if run.exit_code is None:
            return Results("timed_out", log)
        try:
            output = _Output.model_validate_json(sandbox.chore(f"cat {_FOLDER}/output.json; true"))
        except ValidationError:
            said = run.output.strip().rpartition("\n")[2][:MAX_MESSAGE_LENGTH]
            return Results("cut_short", log, f"Its parser.py wrote no results. {said}")
        reported: dict[str, TestStatus] = {}
        for test in output.tests:
            if reported.get(test.name) != "passed":  # one pass is enough, in Pro
                reported[test.name] = read_status(test.status)
        tests = {test: reported.get(test, "missing") for test in self._task.listed_tests}
        failing = [test for test, status in tests.items() if status != "passed"]
        return Results("finished", log, reported=reported, tests=tests, failing=failing)

    def failures_by_line(self, log: str) -> None:
        """Give None: its parser runs in the container, and it reruns tests that fail."""

    def aimed_at(self, files: Sequence[str], paths: Collection[str]) -> "ProHarness | None":
        if not any(name in paths for name in self._grading.test_files):  # as Go's name tests
            return None
        return ProHarness(self._task, self._grading.model_copy(update={"test_files": list(files)}))
