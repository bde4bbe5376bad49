"""Reading what `go test -json` prints."""

import re
from bisect import bisect_left
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field

from pydantic import ValidationError

from swe_eval.files import Record
from swe_eval.grading.grade import TestException, TestStatus
from swe_eval.grading.test_ids import worst

_STATUSES: dict[str, TestStatus] = {"pass": "passed", "fail": "failed", "skip": "skipped"}
_UNBUILT = re.compile(r"FAIL\s+(\S+) \[(build|setup) failed\]")
_COMPILER = re.compile(r"^(\S+\.go):\d+:\d+: (.*)", re.MULTILINE)
_PANIC = re.compile(r"^(panic|fatal error): (.*?)( \[recovered.*)?$", re.MULTILINE)
_COMPLAINT = re.compile(r"^(?:\n|[^\S\n]+)\S+\.go:\d+: *\n?\s*(.*)", re.MULTILINE)


class _Event(Record):
    Action: str
    Package: str = ""
    Test: str = ""
    Output: str = ""


@dataclass
class PackageRun:
    statuses: dict[str, TestStatus] = field(default_factory=dict)
    # A problem with no test is the package's. A path is absolute, or from the module's folder.
    problems: list[TestException] = field(default_factory=list)
    crashed: bool = False  # its process never reached its last line


def read_events(printed: bytes, root: str) -> tuple[str, dict[str, PackageRun]]:
    """The log as a person would read it, and each package by its import path."""
    events: dict[str, list[_Event]] = defaultdict(list)
    lines: list[str] = []
    for line in printed.decode(errors="replace").split("\n"):
        event = _Event(Action="output", Output=f"{line}\n")  # as a build's errors are, before 1.24
        with suppress(ValidationError):
            event = _Event.model_validate_json(line)
        unbuilt = _UNBUILT.match(event.Output)
        if package := event.Package or (unbuilt and unbuilt[1]):
            events[package].append(event)
        if event.Output.strip():
            lines.append(event.Output)
    log = "".join(lines)
    errors = list(_COMPILER.finditer(log))
    return log, {
        name: _read_package(name, each, log, errors, root) for name, each in events.items()
    }


def _read_package(
    name: str, events: list[_Event], log: str, errors: list[re.Match[str]], root: str
) -> PackageRun:
    found, said = PackageRun(crashed=True), defaultdict(list)
    running: dict[str, None] = {}
    for event in events:
        said[event.Test].append(event.Output)
        if not event.Test:
            found.crashed &= event.Output not in ("PASS\n", "FAIL\n")
        elif event.Action in ("run", "cont"):
            running[event.Test] = None
        elif event.Action in ("pause", *_STATUSES):
            running.pop(event.Test, None)
        if event.Test and (status := _STATUSES.get(event.Action)):
            found.statuses[event.Test] = worst([found.statuses.get(event.Test, status), status])
    if found.crashed:  # by an exit, or a panic in another goroutine
        found.statuses |= dict.fromkeys(running, "error")
    for test, status in found.statuses.items():
        if status in ("failed", "error"):
            found.problems.append(_problem(test, "".join(said[test]), root))
    whole = "".join(said[""])
    if _UNBUILT.search(whole):
        after = bisect_left(errors, log.find(f"# {name}"), key=re.Match.start)
        error = errors[after % len(errors)] if errors else None  # its own, else the first
        path, message = error.groups() if error else (None, log[:9999].strip().partition("\n")[0])
        problem = TestException(test="", exception="BuildError", message=message[:300], path=path)
        found.problems.append(problem)
    elif found.crashed and not found.statuses:
        found.problems.append(_problem("", whole, root))
    return found


def _problem(test: str, output: str, root: str) -> TestException:
    if panic := _PANIC.search(output):
        frame = re.search(rf"^\t({re.escape(root)}/\S+\.go):\d+", output[panic.end() :], re.M)
        path = frame and frame[1]
        return TestException(test=test, exception="panic", message=panic[2][:300], path=path)
    complaint = _COMPLAINT.search(output)
    message = complaint[1][:300] if complaint else ""
    return TestException(test=test, exception="FAIL", message=message, path=None)
