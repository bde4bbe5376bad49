"""Running a task's before_tests, and undoing what they do to the tests.

A patch can make them run its own code, as through setup.py or a Makefile. That code runs after
the tests were put back and before the runner starts, so both are looked at again.
"""

import os
import posixpath
import re
import shlex
import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from swe_eval.grading.grade import MAX_MESSAGE_LENGTH
from swe_eval.grading.protection import Protection
from swe_eval.grading.runners.base import TestRun, last_words, new_folder
from swe_eval.patch.git_objects import PLAIN, SYMLINK, Entry, GitObjectStore, removals_first
from swe_eval.patch.paths import controls_runner, storable
from swe_eval.sandbox.base import BaseSandbox
from swe_eval.sandbox.capture import copy_out, install
from swe_eval.sandbox.scan import FileStamp, in_batches
from swe_eval.tasks.gold import GoldTree
from swe_eval.tasks.task import Spec
from swe_eval.util.files import MIB

MAX_OUTPUT_CHARACTERS = 100_000  # of each command

# As gcc and clang print one.
_COMPILE_ERROR = re.compile(r"^(?P<path>[^\s:]+):\d+:\d+: (fatal )?error: .*", re.MULTILINE)
# The installed files of a test runner, and those that its interpreter loads unasked.
_RUNNER_FILE = re.compile(
    r"/(site|dist)-packages/(_?pytest|pluggy|iniconfig)(/|\.py$)"
    r"|/lib(64)?/python[\d.]+/(?!(site|dist)-packages/).*\.(py|so)$"
    r"|/(site|dist)-packages/((site|user)customize\b|(?!.*editable|easy-install)[^/]*\.pth$)"
    r"|/node_modules/(@jest|jest(-[\w-]+)?|expect|mocha|chai|@?vitest)/"
    r"|/bin/(python[\d.]*|node|go|cargo|java|bash)$|/pyvenv\.cfg$|^/etc/ld\.so\.preload$"
)
# Grading takes these out of a patch, but it is a build's job to write them.
_INSTALLED = re.compile(
    r"(^|/)(node_modules|target/(classes|test-classes|debug|release))/|\.(egg|dist)-info/"
)
_MODULE = re.compile(r"\.(py|so)$")


@dataclass(frozen=True)
class BeforeTests:
    """A task's before_tests, for one patched tree that is installed in a sandbox."""

    spec: Spec
    trees: GitObjectStore
    reference: GoldTree
    protection: Protection
    tree: str
    changed: Collection[str]  # by the patch

    def run(self, sandbox: BaseSandbox, seconds: float) -> tuple[TestRun, list[str]]:
        """Run the commands. Gives how that went, and new files that do not belong in the runner."""
        started = time.monotonic()
        began = new_folder(sandbox)
        self._mark_as_newest(sandbox, began)
        before = sandbox.scan()
        run = self._execute(sandbox, started + seconds)
        sandbox.end_processes()  # what it left running could read the key of the results
        suspects = []
        if not run.build_failure:
            now = sandbox.scan()
            written = [path for path in now if now[path] != before.get(path)]
            self._put_tests_back(sandbox, written, now)
            new = [path for path in written if path not in self.trees.entries(self.tree)]
            new += _written_outside_tree(sandbox, began)
            run.intruder = next(filter(_is_part_of_runner, map(storable, new)), None)
            suspects = self.protection.find_suspects(new)
        run.seconds = time.monotonic() - started
        return run, suspects

    def _mark_as_newest(self, sandbox: BaseSandbox, began: str) -> None:
        """Touch the changed sources, and then the file `began`.

        Otherwise make could take an object file that came with the patch to be up to date.
        """
        known = self.trees.entries(self.tree)
        entries = [known[path] for path in (*self.changed, *self.reference.hidden) if path in known]
        entries = [entry for entry in entries if entry.mode != SYMLINK]
        contents = zip(entries, self.trees.contents(entries), strict=True)
        sources = (f"./{entry.path}" for entry, text in contents if b"\0" not in text)
        touch = in_batches('touch -c "$@"', sources)
        sandbox.chore(
            f"cd {shlex.quote(sandbox.root)} || exit; {touch}"
            # The pause outlasts one tick of the clock that files are stamped with.
            f"touch {shlex.quote(began)}; sleep 0.02; true"
        )

    def _execute(self, sandbox: BaseSandbox, deadline: float) -> TestRun:
        """Run the commands until one fails."""
        run = TestRun()
        for command in self.spec.before_tests:
            result = sandbox.run(
                self.spec.in_workdir(command),
                seconds=deadline - time.monotonic(),
                max_output=MAX_OUTPUT_CHARACTERS,
            )
            run.output += result.output
            run.timed_out, run.out_of_memory = result.exit_code is None, result.out_of_memory
            run.build_failure = describe_failure(result.exit_code, result.output, self.changed)
            if run.build_failure:
                run.output += f"\n{run.build_failure}\nThe command was: {command}\n"
                break
        return run

    def _put_tests_back(
        self, sandbox: BaseSandbox, written: Sequence[str], now: Mapping[str, FileStamp]
    ) -> None:
        """Undo the changes that grading would have undone in a patch, but for a build's output."""
        trees, known = self.trees, self.trees.entries(self.tree)
        written = [path for path in written if not _INSTALLED.search(path)]
        deleted = [Entry(path) for path in known if path not in now]
        if not (written or deleted):
            return
        # Only settings are judged by what they hold. For the rest, an empty file stands in.
        settings = {
            path: now[path].size
            for path in written
            if posixpath.basename(path) in self.protection.shared_files and now[path].size < MIB
        }
        stand_ins = trees.store((path, PLAIN, b"\n") for path in written if path not in settings)
        changes = [*deleted, *stand_ins, *copy_out(sandbox, trees, settings)]
        built = trees.edit(self.tree, removals_first(changes))
        _, reasons = self.protection.put_back(built, built, self.spec.protected)
        committed = trees.entries(trees.origin.tree) if trees.origin else known

        def is_undone(path: str) -> bool:
            if path in committed or path in self.reference.hidden or controls_runner(path):
                return True
            is_package = posixpath.basename(path).startswith("__init__.")
            return reasons[path] == "runner_control" and (is_package or not _MODULE.search(path))

        undone = [e for e in trees.changes(built, self.tree) if e.path in reasons]
        restored = trees.edit(built, removals_first(e for e in undone if is_undone(e.path)))
        install(sandbox, trees, built, restored)


def describe_failure(exit_code: int | None, output: str, changed: Collection[str]) -> str:
    """Say how a command of before_tests failed. It is empty if the command worked.

    A build with an optional part goes on when that does not compile, and leaves the old one in
    place. So an error in one of the `changed` files is a failure, whatever the exit code.
    """
    errors = list(_COMPILE_ERROR.finditer(output))
    if exit_code is None:
        return "before_tests ran out of time."
    if exit_code == 0:
        errors = [e for e in errors if any(_may_be_same_file(e["path"], p) for p in changed)]
        return f"before_tests failed: {errors[0][0][:MAX_MESSAGE_LENGTH]}" if errors else ""
    said = errors[0][0][:MAX_MESSAGE_LENGTH] if errors else last_words(output)
    return f"before_tests exited with {exit_code}: {said}".removesuffix(": ")


def _may_be_same_file(printed: str, path: str) -> bool:
    """Tell whether a compiler, in whichever folder it ran, may mean this path of the tree."""
    printed = "/" + posixpath.normpath(printed).lstrip("./")
    return printed.endswith(f"/{path}") or f"/{path}".endswith(printed)


def _is_part_of_runner(path: str) -> bool:
    return bool(_RUNNER_FILE.search(posixpath.join("/", path))) and not path.endswith(".pyc")


def _written_outside_tree(sandbox: BaseSandbox, began: str) -> list[str]:
    """List what was written outside the tree since the file `began`, and remove the bytecode.

    Python would trust that over the runner's source.
    """
    folders = shlex.join(folder for folder in sandbox.saved_folders if folder != sandbox.root)
    if not folders:
        return []
    root, mark = shlex.quote(sandbox.root), shlex.quote(began)
    listing = sandbox.chore(
        # A program can set the time of modification, but BusyBox knows no other.
        f"newer=-cnewer; find {mark} -cnewer {mark} || newer=-newer; "
        f"find {folders} -xdev -path {root} -prune -o ! -type d $newer {mark} "
        r"\( -name '*.pyc' -path '*/__pycache__/*' -exec rm -f {} + -o -print0 \); true"
    )
    return os.fsdecode(listing).split("\0")[:-1]
