"""Applying a patch and running the tests as `swebench eval` does."""

import shlex
from collections.abc import Iterable
from functools import cached_property
from posixpath import dirname
from urllib.request import urlopen

from swe_eval.errors import InfrastructureError
from swe_eval.grading.official.results import MAX_LOG_CHARACTERS, Results
from swe_eval.grading.official.swe_bench_logs import failures_by_line, judge_log, test_spec
from swe_eval.redaction import redact
from swe_eval.sandbox.capture import MAX_FILE_BYTES
from swe_eval.sandbox.sandbox import CHORE_SECONDS, Sandbox
from swe_eval.tasks.benchmark import END_MARKER, START_MARKER, SweBench
from swe_eval.tasks.task import Task

_PATCH = "/tmp/patch.diff"


class SweBenchHarness:
    runs_unpatched = False

    def __init__(self, task: Task, harness: SweBench) -> None:
        self._task, self._harness, self._spec = task, harness, test_spec(task, harness)
        self._script: str = self._spec.eval_script
        self.installing, _, rest = self._script.partition(START_MARKER)
        self.test_command = rest.partition(END_MARKER)[0]

    def prepare(self, sandbox: Sandbox) -> None:
        """The image is used as it is."""

    def apply(self, sandbox: Sandbox, patch: bytes) -> str | None:
        from swebench.harness.run_evaluation import GIT_APPLY_CMDS

        sandbox.write_files("/tmp", {"patch.diff": patch})
        first, *others = (f"{command} {_PATCH}" for command in GIT_APPLY_CMDS)
        tries = [f"{{ git checkout -- . ; git clean -fd; {command}; }}" for command in others]
        later = " || ".join([*tries, f"git apply --check --reverse {_PATCH}"])
        result = sandbox.run(f"{first} || {{ {later}; }} &>/dev/null", seconds=CHORE_SECONDS)
        return None if result.exit_code == 0 else result.output

    def test(self, sandbox: Sandbox, seconds: float, first: str = "") -> Results:
        commands = [first] if first else []
        for number, path in enumerate(self._assets):
            folder, file = shlex.quote(dirname(path) or "."), shlex.quote(path)
            commands.append(f"mkdir -p -- {folder} && cp -- /image_assets/{number} {file}")
        start = self.installing.rfind("\n") + 1
        script = self._script[:start] + "".join(f"{c}\n" for c in commands) + self._script[start:]
        files = {f"image_assets/{n}": content for n, content in enumerate(self._assets.values())}
        sandbox.write_files("/", files | {"eval.sh": script.encode()})
        run = sandbox.run("/bin/bash /eval.sh", seconds=seconds, max_output=MAX_LOG_CHARACTERS)
        if run.exit_code is None:
            return Results("timed_out", run.output)
        return judge_log(self._spec, run.output)

    def failures_by_line(self, log: str) -> Iterable[str]:
        return failures_by_line(self._spec, log.partition(START_MARKER)[2])

    @cached_property
    def _assets(self) -> dict[str, bytes]:
        assets = self._harness.assets.items()
        return {path: self._fetch(a) if isinstance(a, str) else a for path, a in assets}

    def _fetch(self, url: str) -> bytes:
        """swebench goes on without the file, and the patch then fails through no fault of its."""
        try:
            if not url.startswith(("https://", "http://")):
                raise ValueError("it has no http or https address")
            with urlopen(url, timeout=60) as response:
                return bytes(response.read(MAX_FILE_BYTES))
        except (OSError, ValueError) as error:
            raise InfrastructureError(
                redact(f"{self._task.place}: image_assets: cannot fetch '{url}' ({error}).")
            ) from None
