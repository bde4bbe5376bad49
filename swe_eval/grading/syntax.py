"""Which changed files no longer compile, by the task's own Python."""

import json
import secrets
import shlex
from collections.abc import Mapping
from contextlib import suppress

from swe_eval.grading.grade import SyntaxProblem
from swe_eval.grading.pytest_runner import PYTHON, SCRIPTS
from swe_eval.sandbox.sandbox import Sandbox


def new_syntax_errors(
    sandbox: Sandbox, versions: Mapping[str, tuple[bytes, bytes]]
) -> list[SyntaxProblem]:
    """`versions` gives each file's content before and after the patch."""
    if not versions:
        return []
    contents = [content for pair in versions.values() for content in pair]
    files = {str(number): content for number, content in enumerate(contents)}
    folder = f"{sandbox.scratch}/{secrets.token_hex(8)}"
    sandbox.write_files(folder, {"check.py": (SCRIPTS / "check_syntax.py").read_bytes(), **files})
    command = f"cd {shlex.quote(folder)} && {PYTHON} check.py {' '.join(files)}"
    output = sandbox.run(command, seconds=120, max_output=10_000_000).output
    with suppress(ValueError):  # the patch may have broken Python itself
        found = json.loads(output.rpartition("\n")[2])
        return [
            SyntaxProblem(path=path, line=after[0], message=after[1])
            for path, before, after in zip(versions, found[::2], found[1::2], strict=True)
            if after and not before
        ]
    return []
