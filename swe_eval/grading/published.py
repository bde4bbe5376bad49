"""Verdicts that someone else reached: a map of ids, SWE-bench's reports, or its logs."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from swe_eval.errors import InputError
from swe_eval.files import (
    MAX_JSON_BYTES,
    Many,
    Record,
    parse_json,
    read_bytes,
    read_json,
    read_lines,
    validated,
)
from swe_eval.grading.grade import Grade, TestStatus
from swe_eval.grading.official.swe_bench_logs import judge_log, test_spec
from swe_eval.tasks.benchmark import END_MARKER, START_MARKER, SweBench
from swe_eval.tasks.diffs import changes_in
from swe_eval.tasks.task import Task

_FORMS = (
    "Give {id: true or false}, a SWE-bench run report or results.json, or a folder of its logs."
)
_LOG_FILES = ("report.json", "test_output.txt", "run_instance.log")
_NO_VERDICT = "Its harness reached no verdict, which a leaderboard counts as unresolved."


class _Split(Record):
    success: Many[str] = []
    failure: Many[str] = []


class _Report(Record):
    resolved: bool
    patch_successfully_applied: bool = True
    tests_status: dict[str, _Split] | None = None


class _RunReport(Record):
    resolved_ids: Many[str]
    unresolved_ids: Many[str] = []
    empty_patch_ids: Many[str] = []
    error_ids: Many[str] = []


class _Results(Record):
    """A leaderboard submission's results.json."""

    resolved: Many[str]
    no_logs: Many[str] = []


def _verdict(resolved: bool, detail: str = "") -> Grade:
    return Grade(ending="finished", detail=detail, benchmark_resolved=resolved)


@dataclass
class Published:
    grades: dict[str, Grade] = field(default_factory=dict)
    folders: dict[str, Path] = field(default_factory=dict)  # of logs
    lists_only_resolved: bool = False
    skipped: dict[str, str] = field(default_factory=dict)

    @property
    def ids(self) -> set[str]:
        return self.grades.keys() | self.folders.keys()

    def patch(self, task_id: str) -> bytes | None:
        return self._read(task_id, "patch.diff")

    def grade(self, task: Task, patch: bytes | None) -> tuple[Grade, str] | None:
        """The grade, and the output of the tests."""
        log = (self._read(task.id, "test_output.txt") or b"").decode(errors="replace")
        grade = self.grades.get(task.id) or self._without_report(task, log)
        # SWE-bench keeps no logs of an empty patch.
        if not grade and (self.lists_only_resolved or (self.folders and patch == b"")):
            grade = _verdict(False)
        if not grade:
            return None
        return grade.model_copy(update={"changes": changes_in(patch or b"")}), log

    def _read(self, task_id: str, name: str) -> bytes | None:
        folder = self.folders.get(task_id)
        return (
            read_bytes(folder / name, MAX_JSON_BYTES)
            if folder and (folder / name).exists()
            else None
        )

    def _without_report(self, task: Task, log: str) -> Grade | None:
        """SWE-bench writes none for a patch that does not apply, or after a timeout."""
        steps = (self._read(task.id, "run_instance.log") or b"").decode(errors="replace")
        if refusal := re.search(r">>>>> Patch Apply Failed:?\s*((?:.+\n){0,3})", steps):
            detail = "; ".join(refusal[1].splitlines())[:300].rstrip(".")
            update = {"ending": "does_not_apply", "detail": detail}
            return _verdict(False).model_copy(update=update)
        if re.search(r"Timeout error: \d+ seconds exceeded\.\s*$", log[-100:]):
            return _verdict(False).model_copy(update={"ending": "timed_out"})
        if not log or not task.benchmark or not isinstance(task.benchmark.harness, SweBench):
            return _verdict(False, _NO_VERDICT) if steps else None
        if START_MARKER not in log:  # from before there were markers, when all of it was read
            log = f"{START_MARKER}\n{log}\n{END_MARKER}"
        return judge_log(test_spec(task, task.benchmark.harness), log).grade()


def read_published(path: Path, task_ids: Collection[str]) -> Published:
    if path.is_dir():
        return _read_logs(path, task_ids)
    published = Published()
    if path.suffix.lower() == ".jsonl":
        parts = [(place, parse_json(line, place, _FORMS)) for place, line in read_lines(path)]
    else:
        parts = [(str(path), read_json(path, _FORMS))]
    for place, data in parts:
        if isinstance(data, dict) and isinstance(data.get("resolved"), list):
            published = replace(published, lists_only_resolved=True)
        for task_id, grade in _grades_in(data, place):
            if published.grades.setdefault(task_id, grade).resolved != grade.resolved:
                raise InputError(f"{place}: gives {task_id} both outcomes. Keep one.")
    if not published.grades and not published.lists_only_resolved:
        raise InputError(f"{path}: holds no outcome. {_FORMS}")
    return published


def _grades_in(data: Any, place: str) -> Iterator[tuple[str, Grade]]:
    match data:
        case {"resolved_ids": _}:
            run = validated(_RunReport, data, place)
            yield from ((i, _verdict(True)) for i in run.resolved_ids)
            yield from ((i, _verdict(False)) for i in run.unresolved_ids + run.empty_patch_ids)
            yield from ((i, _verdict(False, _NO_VERDICT)) for i in run.error_ids)
        case {"resolved": list()}:
            results = validated(_Results, data, place)
            yield from ((i, _verdict(True)) for i in results.resolved)
            yield from ((i, _verdict(False, _NO_VERDICT)) for i in results.no_logs)
        case {"instance_id": str(task_id), "resolved": _}:
            yield task_id, _of_report(data, place)
        case [dict(), *_]:
            for number, item in enumerate(data, 1):
                yield from _grades_in(item, f"{place}, outcome {number}")
        case dict():
            for task_id, value in data.items():
                if isinstance(value, dict) and "resolved" in value:
                    yield task_id, _of_report(value, f"{place}: {task_id}")
                elif value in (True, False):
                    yield task_id, _verdict(bool(value))
                elif value is not None:
                    raise InputError(f"{place}: {task_id[:200]}: is not true or false. {_FORMS}")
        case _:
            raise InputError(f"{place}: holds no outcome. {_FORMS}")


def _of_report(data: Any, place: object) -> Grade:
    report = validated(_Report, data, place)
    splits = [s for kind, s in (report.tests_status or {}).items() if kind.endswith("_TO_PASS")]
    failing = [test for split in splits for test in split.failure]
    tests: dict[str, TestStatus] = {test: "passed" for split in splits for test in split.success}
    tests |= dict.fromkeys(failing, "failed")
    found: dict[str, object] = {"tests": tests, "failing": failing}
    # Whatever its name says, this field tells whether the log was valid.
    if not (report.patch_successfully_applied or report.resolved or tests):
        found |= {"ending": "cut_short", "detail": "Its harness found no valid results in the log."}
    return _verdict(report.resolved).model_copy(update=found)


def _read_logs(path: Path, task_ids: Collection[str]) -> Published:
    published = Published()
    for folder in sorted({file.parent for name in _LOG_FILES for file in path.rglob(name)}):
        task_id = folder.resolve().name
        if task_id not in task_ids and task_id.partition(".")[0] in task_ids:
            task_id = task_id.partition(".")[0]
        if (first := published.folders.setdefault(task_id, folder)) != folder:
            raise InputError(
                f"--outcomes: {task_id} has logs in both {first} and {folder}. "
                "Name the folder of one run and one model."
            )
        if (file := folder / "report.json").exists():
            try:
                data = read_json(file, "Use a whole copy, saved as UTF-8.")
                report = data.get(task_id, data) if isinstance(data, dict) else data
                published.grades[task_id] = _of_report(report, file)
            except InputError as error:
                published.skipped[str(file)] = str(error)
                del published.folders[task_id]
    if not published.folders:
        none = f"--outcomes {path}: holds no {' or '.join(_LOG_FILES)}. {_FORMS}"
        raise InputError(next(iter(published.skipped.values()), none))
    return published
