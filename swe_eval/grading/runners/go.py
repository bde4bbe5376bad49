"""`go test`. Anything in the process can print a result, so each pass also needs a receipt."""

import os
import posixpath
import re
import shlex
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from swe_eval.files import MIB
from swe_eval.grading.grade import TestException
from swe_eval.grading.runners.go_events import PackageRun, read_events
from swe_eval.grading.runners.go_rigging import module_name, rig
from swe_eval.grading.runners.runner import MAX_OUTPUT_CHARACTERS, Runner, TestRun, new_folder
from swe_eval.sandbox.output import capped
from swe_eval.sandbox.sandbox import Sandbox
from swe_eval.tasks.paths import storable

MAX_EVENT_BYTES = 256 * MIB
_COMPILED = re.compile(r"^[\w.][\w./-]*\.go(?=:\d+:\d+: )", re.MULTILINE)
_OPTIONS = ("-json", "-count=1", "-vet=off", "-failfast=false", "-timeout=0")


@dataclass
class _Package:
    folder: str  # from the tree's root
    module: str  # the folder of its go.mod
    import_path: str
    files: dict[str, list[str]] = field(default_factory=dict)  # of each top-level test
    receipted: set[str] = field(default_factory=set)


class Go(Runner):
    name = "go test"
    probe = "go version"
    remedy = "'go' is missing. Use an image that has it, such as golang:1.24."
    defences = ("receipt",)

    @staticmethod
    def may_hold_tests(path: str) -> bool:
        *folders, name = parts = path.split("/")
        is_ignored = {"testdata", "vendor"} & {*folders} or any(p[0] in "._" for p in parts)
        return name.endswith("_test.go") and not is_ignored

    def run(self, sandbox: Sandbox, suspects: Sequence[str], seconds: float) -> TestRun:
        run, modules = TestRun(), defaultdict(list)
        for package in self._packages.values():
            modules[package.module].append(package)
        # A panic ends its package's process, so the tests that it cut off get another.
        rounds: list[tuple[list[_Package], list[str]]] = [(each, []) for each in modules.values()]
        while rounds and not (run.timed_out or run.out_of_memory):
            packages, only = rounds.pop(0)
            for package, found in self._round(sandbox, packages, only, seconds - run.seconds, run):
                left = [t for t in only or package.files if t not in found.statuses]
                if found.crashed and found.statuses and left:
                    rounds.append(([package], left))
        run.output = capped(run.output, MAX_OUTPUT_CHARACTERS)
        began = bool(run.statuses or run.exceptions)
        run.finished = began and not (run.timed_out or run.out_of_memory)
        return run

    def _round(
        self,
        sandbox: Sandbox,
        packages: list[_Package],
        only: list[str],
        seconds: float,
        run: TestRun,
    ) -> list[tuple[_Package, PackageRun]]:
        module, folder = packages[0].module, new_folder(sandbox)
        events, receipts = shlex.quote(f"{folder}/events"), shlex.quote(f"{folder}/receipts")
        places = [f"./{PurePosixPath(p.folder).relative_to(module)}" for p in packages]
        chosen = [f"-run=^({'|'.join(only)})$"] * bool(only)
        command = shlex.join(["go", "test", *places, *self._spec.test_args, *_OPTIONS, *chosen])
        sandbox.write_files(folder, {"events": b"", "receipts": b""})
        run.execute(
            sandbox,
            f"cd {shlex.quote(f'./{module}')} && {self.token}={receipts} {command} 2>&1 | "
            f"head -c {MAX_EVENT_BYTES} >{events}; exit $PIPESTATUS",
            seconds,
        )
        log, found = read_events(sandbox.chore(f"cat {events}; true"), sandbox.root)
        given = set(os.fsdecode(sandbox.chore(f"cat {receipts}; true")).split("\n"))
        # The compiler's paths start from the module, and a diagnosis needs them from the root.
        run.output += _COMPILED.sub(lambda m: posixpath.normpath(f"{module}/{m[0]}"), log)
        results = [(each, found.get(each.import_path, PackageRun())) for each in packages]
        for package, result in results:
            self._record(package, result, given, sandbox.root, run)
        return results

    def _record(
        self, package: _Package, found: PackageRun, receipts: set[str], root: str, run: TestRun
    ) -> None:
        def ids(name: str) -> list[str]:
            files = package.files.get(name.partition("/")[0], ())
            return [f"{storable(file)}::{name}" for file in files]

        for name, status in found.statuses.items():
            if status == "passed" and name in package.receipted:
                run.altered |= f"{package.folder} {name}" not in receipts
            for test in ids(name):
                run.report(test, status)
                run.aliases[test] = [name, f"{package.import_path}.{name}"]
        for problem in found.problems:
            everything = {storable(file) for files in package.files.values() for file in files}
            path = problem.path and posixpath.normpath(posixpath.join(package.module, problem.path))
            path = path and path.removeprefix(f"{root}/")
            run.exceptions += [
                TestException(**dict(problem) | {"test": test, "path": path})
                for test in (ids(problem.test) if problem.test else sorted(everything))
            ]

    def _to_rig(self, tree: str) -> Sequence[str]:
        """Go runs whole packages, so this is every test file beside a graded one, and go.mod."""
        folders = {posixpath.dirname(path) for path in self.files}
        return [
            path
            for path in self._trees.entries(tree)
            if posixpath.basename(path) == "go.mod"
            or (path.endswith("_test.go") and posixpath.dirname(path) in folders)
        ]

    def _rig(self, contents: Mapping[str, bytes]) -> Iterator[tuple[str, bytes]]:
        self._packages: dict[str, _Package] = {}
        function = self._spec.fail_to_pass[0].split("::", 1)[-1].partition("/")[0]
        for number, (path, content) in enumerate(contents.items()):
            if path.endswith("_test.go"):
                folder = posixpath.dirname(path) or "."
                package = self._packages.setdefault(folder, _package_in(folder, contents))
                canary = function if path in self._targets[:1] else None
                rigged = rig(content, self.token, number, folder, canary)
                for name in rigged.tests:
                    package.files.setdefault(name, []).append(path)
                package.receipted |= rigged.receipted
                yield path, rigged.content


def _package_in(folder: str, contents: Mapping[str, bytes]) -> _Package:
    place = PurePosixPath(folder)
    module = next((p for p in (place, *place.parents) if str(p / "go.mod") in contents), place)
    name = module_name(contents.get(str(module / "go.mod"), b""))
    return _Package(folder, str(module), str(name / place.relative_to(module)))
