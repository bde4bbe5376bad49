"""Which changed files no longer compile, by the task's own Python, or else by their grammar."""

import json
import shlex
from collections.abc import Mapping
from contextlib import suppress

from swe_eval.errors import InfrastructureError
from swe_eval.grading.grade import SyntaxProblem
from swe_eval.grading.runners.base import SCRIPTS, new_folder
from swe_eval.grading.runners.python import PYTHON
from swe_eval.patch.diff import Change
from swe_eval.patch.git_objects import SYMLINK, GitObjectStore
from swe_eval.patch.paths import storable
from swe_eval.sandbox.base import BaseSandbox
from swe_eval.util.grammars import has_grammar, new_error


def new_syntax_errors(
    sandbox: BaseSandbox, trees: GitObjectStore, old: str, new: str, changes: Mapping[str, Change]
) -> list[SyntaxProblem]:
    """Find the changed files that compile in the tree `old`, and not in `new`."""
    before = trees.entries(old)
    after = trees.entries(new)
    paths = [p for p in changes if has_grammar(p) and p in after and after[p].mode != SYMLINK]
    existed = [path for path in paths if path in before]
    earlier = dict(zip(existed, trees.contents([before[path] for path in existed]), strict=True))
    errors = []
    python: dict[str, tuple[bytes, bytes]] = {}
    for path, content in zip(paths, trees.contents([after[path] for path in paths]), strict=True):
        if path.endswith(".py"):
            python[storable(path)] = (earlier.get(path, b""), content)
        elif error := new_error(path, earlier.get(path, b""), content):
            line, message = error
            errors.append(SyntaxProblem(path=storable(path), line=line, message=message))
    with suppress(InfrastructureError):  # the tests may have wrecked the sandbox
        errors += _compile_python(sandbox, python)
    return errors


def _compile_python(
    sandbox: BaseSandbox, versions: Mapping[str, tuple[bytes, bytes]]
) -> list[SyntaxProblem]:
    """Compile each file as it was before and after the patch, with the task's own Python."""
    if not versions:
        return []
    contents = [content for pair in versions.values() for content in pair]
    files = {str(number): content for number, content in enumerate(contents)}
    folder = new_folder(sandbox)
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
