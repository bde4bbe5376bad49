"""One attempt, step by step, as the pages and the terminal browser both show it."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from swe_eval.analysis.actions import Activity, activity_of, foremost
from swe_eval.analysis.targeting.verdict import first_steps
from swe_eval.grading.grade import Grade
from swe_eval.models.base import TokenCount
from swe_eval.patch.diff import changes_in
from swe_eval.report.findings import Finding, findings_of
from swe_eval.report.replay import call_text, compacted, describe_extra_request, restored
from swe_eval.report.terminal import strip_colours
from swe_eval.store.records import AttemptResult, TaskRecord
from swe_eval.store.results import case_of, result_of
from swe_eval.store.run_folder import RunFolder
from swe_eval.trajectory.events import (
    Compaction,
    Event,
    ExtraRequest,
    Fork,
    Notice,
    Reply,
    Request,
    Restored,
    Start,
    Stop,
    ToolResult,
)
from swe_eval.trajectory.log import calls_with_results, start_of, text_of

MAX_CHARACTERS = 100_000  # that are shown of one output
MAX_TEST_OUTPUT = 60_000  # characters, from its end

MAX_LINES = 3000
_HUNK = re.compile(r"@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@")
_NOISE = ("index ", "--- ", "+++ ")


@dataclass
class Call:
    text: str
    output: str = ""
    trouble: str = ""  # how it went wrong, if it did


@dataclass
class Step:
    """Step 0 is the prompt, and whatever came before the first reply."""

    number: int
    reply: Reply = field(default_factory=Reply)
    thought: str = ""
    calls: list[Call] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # from the harness
    context: int = 0  # tokens sent for it; an estimate if the reply has no usage
    activity: Activity = "other"
    findings: list[Finding] = field(default_factory=list)
    contacts: list[str] = field(default_factory=list)  # files of the fix, first named here

    @property
    def title(self) -> str:
        text = self.calls[0].text if self.calls else self.thought
        return text.strip().partition("\n")[0][:200] if self.number else "The prompt"

    def texts(self) -> Iterator[str]:
        yield from (self.reply.reasoning, self.thought, *self.notes)
        for call in self.calls:
            yield from (call.text, call.output)


@dataclass(frozen=True)
class AttemptView:
    task: TaskRecord
    result: AttemptResult
    steps: list[Step]
    findings: list[Finding]
    contacts: dict[str, int | None]
    window: int | None
    patch: str | None
    reference: str | None  # None: the task has no gold patch
    grade: Grade | None
    test_output: str

    @property
    def trouble_step(self) -> int | None:
        return None if self.findings[0].kind == "resolved" else self.findings[0].step

    @property
    def tests(self) -> list[tuple[str, str, bool]]:
        """Each test's name and status, and whether it is a target; those that matter most first."""
        if not self.grade:
            return []
        targets, failing = set(self.task.fail_to_pass), set(self.grade.failing)
        rows = [(name, str(status), name in targets) for name, status in self.grade.tests.items()]
        return sorted(rows, key=lambda row: (row[0] not in failing, not row[2]))


def read_attempt_view(run: RunFolder, task: TaskRecord, number: int) -> AttemptView:
    attempt = run.attempt(task.id, number)
    case, result = case_of(run, task, attempt), result_of(run, task, attempt)
    steps, findings = read_steps(case.events), findings_of(result)
    # Other tools' patches hold scratch files, and to write one is no edit.
    changes = case.grade.changes if case.grade else changes_in(case.patch)
    kept = {*task.fix, *(path for path, change in changes.items() if change != "added")}
    activities, unknown = defaultdict(list), defaultdict(list)
    for action in case.actions:
        activities[action.step].append(activity_of(action, kept))
        if action.unknown_tool:
            unknown[action.step].append(action.unknown_tool)
    contacts = {} if case.has_gaps else first_steps(case)
    for step in steps:
        step.activity = foremost(activities[step.number])
        step.notes += [f"The call to {name} is not understood." for name in unknown[step.number]]
        step.findings = [finding for finding in findings if finding.step == step.number]
        step.contacts = [path for path, number in contacts.items() if number == step.number]
    start = start_of(case.events)
    return AttemptView(
        task=task,
        result=result,
        steps=steps,
        findings=findings,
        contacts=contacts,
        window=(start and start.context_window) or run.config().context_window,
        patch=case.patch.decode(errors="replace") if case.has_patch else None,
        reference=case.gold_patch.decode(errors="replace") or None,
        grade=case.grade,
        test_output=strip_colours(attempt.test_output()[-MAX_TEST_OUTPUT:]),
    )


def read_steps(events: Sequence[Event]) -> list[Step]:
    steps, size, answered = list[Step](), TokenCount(), 0
    calls = iter(calls_with_results(events))
    for event in events:
        match event:
            case Start():
                steps.append(
                    Step(0, thought=f"{event.system_prompt}\n\n{event.task_prompt}".strip())
                )
            case Reply():
                sent = event.usage.prompt if event.usage else size.tokens
                steps.append(Step(event.step, event, _thought(event), context=sent))
                steps[-1].calls = [
                    Call(call_text(call), trouble="no result") for call in event.calls
                ]
                answered = 0
            case ToolResult():
                done = Call(call_text(next(calls)[0]), strip_colours(event.output), _trouble(event))
                # What an agent's class ran stands in place of what the model asked of it.
                steps[-1].calls[answered : None if event.call else answered + 1] = [done]
                answered += 1
            case _:
                steps[-1].notes += _notes(event)
        size.add(event)
    return steps


def _thought(reply: Reply) -> str:
    """Without the fenced block that is shown as its call."""
    text, command = reply.text.strip(), reply.calls[0].command if reply.calls else None
    before, fence, block = text.rpartition("```bash\n")
    is_the_call = command and fence and block.removesuffix("```").strip() == command.strip()
    return before.strip() if is_the_call else text


def _trouble(result: ToolResult) -> str:
    if result.status != "ran" or result.refused:
        return "refused" if result.refused else result.status.replace("_", " ")
    return f"exit code {result.exit_code}" if result.exit_code else ""


def _notes(
    event: Notice | Request | Compaction | ExtraRequest | Fork | Restored | Stop,
) -> list[str]:
    match event:
        case Notice():
            return [event.text.strip()]
        case Request():
            told = (m for m in event.messages if m["role"] in ("system", "user"))
            return [f"Sent as {message['role']}: {text_of(message).strip()}" for message in told]
        case Compaction():
            return [f"{compacted(event)}\n{event.summary or ''}".strip()]
        case Fork():
            return [f"Forked here, with the hint: {event.hint}" if event.hint else "Forked here."]
        case ExtraRequest():
            return [describe_extra_request(event)]
        case Restored():
            return [restored(event)]
        case Stop():
            return [f"Stopped: {event.reason}. {event.detail}".strip()]


class DiffLine(NamedTuple):
    kind: Literal["file", "hunk", "added", "removed", "same", "note"]
    text: str
    number: int | None = None


def diff_lines(patch: str) -> list[DiffLine]:
    """New files come last, since they are often an agent's scratch work."""
    files = re.split(r"(?m)^(?=diff --git )", patch.replace("\r\n", "\n").removesuffix("\n") + "\n")
    files.sort(key=lambda file: file.partition("\n")[2].startswith("new file"))
    lines, every = list[DiffLine](), "".join(files).removesuffix("\n").split("\n")
    old = new = old_left = new_left = 0
    is_named = False
    for text in every[:MAX_LINES]:
        if (old_left > 0 or new_left > 0) and text[:1] in ("+", "-", " ", ""):
            in_old, in_new = not text.startswith("+"), not text.startswith("-")
            kind: Literal["added", "removed", "same"] = (
                "same" if in_old and in_new else "added" if in_new else "removed"
            )
            lines.append(DiffLine(kind, text, new if in_new else old))
            old, old_left = old + in_old, old_left - in_old
            new, new_left = new + in_new, new_left - in_new
        elif hunk := _HUNK.match(text):
            old, old_left, new, new_left = (int(number[:18]) for number in hunk.groups("1"))
            lines.append(DiffLine("hunk", text))
            is_named = False
        elif text.startswith("diff --git ") or (text.startswith("+++ ") and not is_named):
            lines.append(DiffLine("file", text.rpartition(" b/")[2].removeprefix("+++ ")))
            is_named, old_left, new_left = True, 0, 0
        elif not text.startswith(_NOISE):
            lines.append(DiffLine("note", text))
    if len(every) > MAX_LINES:
        lines.append(
            DiffLine("note", f"[{len(every) - MAX_LINES:,} more lines are in the run's folder]")
        )
    return lines
