"""One attempt, step by step, as the pages, the terminal browser and `replay` show it."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, cast

from swe_eval.analysis.actions import Activity
from swe_eval.analysis.findings import Timeline
from swe_eval.analysis.timeline import make_timeline
from swe_eval.errors import InputError
from swe_eval.grading.grade import Grade
from swe_eval.report.diffs import MarkedLine, mark_tests
from swe_eval.report.findings import Finding, behaviour_marks, cause_among, findings_of
from swe_eval.report.notes import NoteView, view_notes
from swe_eval.report.steps import Note, Step, SubAgentView, read_steps
from swe_eval.report.terminal import strip_colours
from swe_eval.store.records import AttemptResult, TaskRecord
from swe_eval.store.results import read_attempt_data, result_of
from swe_eval.store.run_folder import RunFolder
from swe_eval.trajectory.events import Event
from swe_eval.trajectory.log import start_of
from swe_eval.util.formatting import pluralize
from swe_eval.util.option_names import option

MAX_CHARACTERS = 100_000  # that are shown of one output
MAX_TEST_OUTPUT = 60_000  # characters, from its end


class ListedTest(NamedTuple):
    name: str
    status: str
    is_target: bool


@dataclass(frozen=True)
class AttemptView:
    """All that is shown of one attempt."""

    task: TaskRecord
    result: AttemptResult
    events: Sequence[Event]
    steps: list[Step]
    findings: list[Finding]
    contacts: dict[str, int | None]  # the step that first named each file of the fix
    window: int | None  # in tokens
    patch: str | None
    gold_patch: str | None  # None: the task has no gold patch
    grade: Grade | None
    test_output: str
    test_patch: bytes
    program_version: str | None = None

    @cached_property
    def notes(self) -> list[NoteView]:
        """What analysts have said of it."""
        return view_notes(self.result)

    def note_command(self, run_name: str) -> str:
        """Write the command that adds a note to it, for the directory that holds its run."""
        # With ./ in front, no name is taken for an option or a home directory.
        words = ["swe-eval", "note", f"./{run_name}", self.task.id]
        if self.result.attempt > 1:
            words += ["--attempt", str(self.result.attempt)]
        return shlex.join([*words, "Your note"])

    def notes_at(self, step: int) -> list[NoteView]:
        return [note for note in self.notes if note.step == step]

    @property
    def peak_context(self) -> int:
        """The most tokens that were sent for a step."""
        return max((step.context for step in self.steps), default=0)

    @property
    def has_estimated_context(self) -> bool:
        return not all(step.reply.usage for step in self.steps[1:])

    @property
    def has_compaction(self) -> bool:
        return any(step.has_compaction for step in self.steps[1:])

    @cached_property
    def sub_agents(self) -> list[SubAgentView]:
        """The sub-agents that made a step."""
        return list({s.sub_agent.name: s.sub_agent for s in self.steps if s.sub_agent}.values())

    @property
    def diagnosis_step(self) -> int | None:
        """The step at which it went wrong, if it did."""
        cause = cause_among(self.findings)
        return None if cause.kind == "resolved" else cause.step

    @property
    def tests(self) -> list[ListedTest]:
        """The hidden tests, with those that fail first, and then those of the test patch."""
        if not self.grade:
            return []
        targets, failing = set(self.task.fail_to_pass), set(self.grade.failing)
        tests = [
            ListedTest(name, str(status), name in targets)
            for name, status in self.grade.tests.items()
        ]
        shown = self.test_places
        return sorted(
            tests, key=lambda t: (t.name not in failing, t.name not in shown, not t.is_target)
        )

    @property
    def grade_origin(self) -> str | None:
        return describe_grade_origin(self.grade)

    @property
    def failing(self) -> list[str]:
        """The hidden tests that are on record as failing."""
        return self.grade.failing if self.grade else []

    @property
    def test_mark(self) -> str:
        """What the marked tests are: those that fail, or if none is known to, the targets."""
        return "failing" if self.failing else "target"

    @cached_property
    def test_lines(self) -> list[MarkedLine]:
        """The lines of the test patch."""
        return mark_tests(self.test_patch, self.failing or self.task.fail_to_pass)

    @cached_property
    def test_places(self) -> dict[str, int]:
        """The position in `test_lines` of each test that is marked there."""
        return {test: n for n, (_, tests) in enumerate(self.test_lines) for test in tests}

    @property
    def marked_tests(self) -> list[str]:
        """The failing tests, or else the targets, with those that the test patch has first."""
        tests = self.failing or self.task.fail_to_pass
        return sorted(tests, key=lambda test: test not in self.test_places)


def read_attempt_view(run: RunFolder, task: TaskRecord, number: int) -> AttemptView:
    """Read an attempt, and mark each step with its activity and findings."""
    return view_result(run, task, result_of(run, task, run.attempt(task.id, number)))


def view_result(run: RunFolder, task: TaskRecord, result: AttemptResult) -> AttemptView:
    """Do as `read_attempt_view` does, for an attempt whose result has been read."""
    attempt = run.attempt(task.id, result.attempt)
    data = read_attempt_data(run, task, attempt)
    steps = read_steps(data.events)
    findings = findings_of(result)
    timeline = result.timeline
    # An attempt that is still running may have made more steps since its result was worked out.
    if not timeline or len(timeline.activities.split()) != len(steps[1:]):
        timeline = make_timeline(data)
    _mark_steps(steps, timeline, [*findings, *behaviour_marks(result)])
    start = start_of(data.events)
    return AttemptView(
        task=task,
        result=result,
        events=data.events,
        steps=steps,
        findings=findings,
        contacts=timeline.first_named,
        window=(start and start.context_window) or run.config().context_window,
        patch=data.patch.decode(errors="replace") if data.has_patch else None,
        gold_patch=data.gold_patch.decode(errors="replace") or None,
        grade=data.grade,
        test_output=strip_colours(attempt.test_output()[-MAX_TEST_OUTPUT:]),
        test_patch=data.test_patch,
        program_version=start.program_version if start else None,
    )


def _mark_steps(steps: Sequence[Step], timeline: Timeline, findings: Sequence[Finding]) -> None:
    """Give each step its activity, its findings, and the files of the fix that it first names."""
    activities = cast(list[Activity], timeline.activities.split())
    for step, activity in zip(steps[1:], activities, strict=False):
        step.activity = activity
    by_number: dict[int | None, Step] = {step.number: step for step in steps}
    for number, names in timeline.unknown_tools.items():
        if number in by_number:
            by_number[number].notes += [Note(f"The call to {n} is not understood.") for n in names]
    for finding in findings:
        if finding.step in by_number:
            by_number[finding.step].findings.append(finding)
    for path, first in timeline.first_named.items():
        if first in by_number:
            by_number[first].contacts.append(path)


def describe_grade_origin(grade: Grade | None) -> str | None:
    """Say for which other attempt the tests were run, if the grade is a copy."""
    if not (grade and grade.copied_from):
        return None
    return f"These results are copied from {grade.copied_from}, whose identical patch was tested."


def check_step(result: AttemptResult, step: int) -> None:
    """Raise if the attempt has no such step."""
    if step > result.steps:
        raise InputError(f"{option('step')}: this attempt has {pluralize(result.steps, 'step')}.")
