"""An attempt's parts as styled text. Nothing here is ever read as markup."""

import math
import re
from collections.abc import Iterable, Iterator
from typing import get_args

from rich.text import Text

from swe_eval.analysis.actions import foremost
from swe_eval.analysis.findings import SignalKind, TagKind
from swe_eval.patch.diff import DiffLine
from swe_eval.report.attempt_view import MAX_CHARACTERS, AttemptView
from swe_eval.report.diffs import diff_lines
from swe_eval.report.document import shorten
from swe_eval.report.findings import Finding
from swe_eval.report.notes import NoteView
from swe_eval.report.soundness import audit_lines, describe_audit
from swe_eval.report.steps import Note, Step
from swe_eval.report.terminal import style_text
from swe_eval.util.formatting import dollars, pluralize, truncate_middle

GREEN = "#3fbf97"
RED = "#f07a72"
AMBER = "#eba52d"
GREY = "#8d97a8"
LIGHT_GREY = "#b4bcc9"
DARK_GREY = "#6b7280"
PURPLE = "#c583f2"
BLUE = "#6f9bf5"
TEAL = "#4cc9c0"  # of sub-agents
PINK = "#f08fc0"  # of analysts' notes
OUTCOMES = {"resolved": GREEN, "unresolved": RED, "error": AMBER, "ungraded": GREY}
ACTIVITIES = {
    "search": "#45b8d6",
    "read": BLUE,
    "edit": AMBER,
    "run": "#9a8cf0",
    "test": GREEN,
    "other": GREY,
}
_DIFF = {"added": GREEN, "removed": RED, "hunk": GREY, "note": GREY, "file": "bold underline"}
_FINDINGS = {
    **dict.fromkeys(("grounded", "no_contact", "wrong_guess", "second_opinion"), GREY),
    **dict.fromkeys(("premature", "fix_origin", *get_args(SignalKind)), PURPLE),
    **dict.fromkeys((*get_args(TagKind), "blame_task", "blame_environment"), AMBER),
    **dict.fromkeys(("blame_unknown", "other_tests", "question"), GREY),
}
NARROW = 110  # columns
MAX_LISTED_TESTS = 2000
MAX_BAR_WIDTH = 3
_BARS = "▁▂▃▄▅▆▇█"
DIAGNOSIS_MARK = "▲"
CONTACT_MARK = "◆"
COMPACTION_MARK = "≡"
SUB_AGENT_MARK = "─"
NOTE_MARK = "✎"
MAX_HEADING_NOTE = 160  # characters
_NOTES = {"notice": AMBER, "handoff": TEAL, "compaction": PURPLE}


def join_lines(parts: Iterable[Text]) -> Text:
    return Text("\n").join(parts)


def finding_text(finding: Finding, *, with_step: bool = True) -> Text:
    at = f" at step {finding.step}" if with_step and finding.step is not None else ""
    colour = _FINDINGS.get(finding.kind) or OUTCOMES.get(finding.kind, RED)
    lead = f"{finding.kind}{at}: " if finding.kind else ""
    return Text.assemble(style_text(lead, f"bold {colour}"), style_text(finding.text))


def note_text(note: NoteView) -> Text:
    heading, *body = note.lines()
    return join_lines([style_text(heading, f"bold {PINK}"), *map(style_text, body)])


def heading_text(view: AttemptView) -> Text:
    result = view.result
    facts = [f"attempt {result.attempt}", pluralize(result.steps, "step")]
    if view.sub_agents:
        facts.append(pluralize(len(view.sub_agents), "sub-agent"))
    if view.program_version:
        facts.append(view.program_version)
    if result.stop_reason:
        facts.append(result.stop_reason)
    if result.failure:
        facts.append(f"category {result.failure.basis}")
    if view.task.audit and view.task.audit.flaws:
        facts.append(f"{view.task.audit.verdict} task")
    if result.cost_usd is not None:
        facts.append(dollars(result.cost_usd))
    title = Text.assemble(
        style_text(result.task_id, "bold"),
        (f"  {result.outcome}  ", f"bold {OUTCOMES[result.outcome]}"),
        style_text(" · ".join(facts), GREY),
    )
    lines = [title, finding_text(view.findings[0])]
    if view.notes:  # the latest, since the tab of findings has them all
        more = f" (and {len(view.notes) - 1} more in Findings)" if view.notes[1:] else ""
        lines.insert(1, style_text(shorten(str(view.notes[-1]), MAX_HEADING_NOTE) + more, PINK))
    return join_lines(lines)


def timeline_text(view: AttemptView, current: int, width: int) -> Text:
    """Draw a bar for each step, as tall as its context, or for every few if `width` is short."""
    steps = view.steps[1:]
    tallest = max([view.window or 0, 1, *(step.context for step in steps)])
    steps_per_bar = max(math.ceil(len(steps) / max(width, 1)), 1)
    bar_width = max(min(width // max(len(steps), 1), MAX_BAR_WIDTH), 1)
    bars, marks = Text(), Text()
    for first in range(0, len(steps), steps_per_bar):
        group = steps[first : first + steps_per_bar]
        numbers = [step.number for step in group]
        height = max(step.context for step in group) * (len(_BARS) - 1) // tallest
        style = ACTIVITIES[foremost([step.activity for step in group])]
        if current in numbers:
            style += f" on {DARK_GREY}"
        bars.append(_BARS[height] * bar_width, style)
        if view.diagnosis_step in numbers:
            marks.append(DIAGNOSIS_MARK.center(bar_width), RED)
        elif any(step.contacts for step in group):
            marks.append(CONTACT_MARK.center(bar_width))
        elif any(step.has_compaction for step in group):
            marks.append(COMPACTION_MARK.center(bar_width), PURPLE)
        elif all(step.sub_agent for step in group):
            marks.append(SUB_AGENT_MARK * bar_width, TEAL)
        else:
            marks.append(" " * bar_width)
    return join_lines([bars, marks])


def step_label(view: AttemptView, step: Step) -> Text:
    """Draw a step's line in the list of steps."""
    if view.notes_at(step.number):
        mark = Text(NOTE_MARK, PINK)
    elif step.number == view.diagnosis_step:
        mark = Text(DIAGNOSIS_MARK, RED)
    elif step.contacts:
        mark = Text(CONTACT_MARK)
    else:
        mark = Text(COMPACTION_MARK if step.has_compaction else " ", PURPLE)
    whose = f"└{step.sub_agent.number} " if step.sub_agent else ""
    kind = (f"{step.activity if step.number else '':<7}", ACTIVITIES[step.activity])
    return Text.assemble(
        (f"{step.number:>3} ", GREY), mark, " ", (whose, TEAL), kind, style_text(step.title)
    )


def step_text(view: AttemptView, step: Step, query: str) -> Text:
    """Draw a whole step, with each match of `query` highlighted."""
    title = Text("The prompt", "bold")
    if step.number:
        whose = f"  {step.sub_agent.name}" if step.sub_agent else ""
        usage = f"   {_describe_usage(view, step)}"
        title = Text.assemble(
            (f"Step {step.number}", "bold"), (whose, f"bold {TEAL}"), (usage, GREY)
        )
    parts = [join_lines([title, *(finding_text(each, with_step=False) for each in step.findings)])]
    parts += map(note_text, view.notes_at(step.number))
    said = [*_styled_notes(step.briefing), (step.reply.reasoning, f"italic {GREY}")]
    if step.sub_agent and step.is_report:
        said.append((f"{step.sub_agent.name.capitalize()} reported", f"bold {TEAL}"))
    said.append((step.thought, ""))
    for call in step.calls:
        said.append((call.text, f"bold {BLUE}"))
        if call.starts:
            said.append((f"This starts {call.starts.name}: {call.starts.span}.", f"bold {TEAL}"))
        said += [(call.output, LIGHT_GREY), (call.problem, RED)]
    said += _styled_notes(step.notes)
    parts += [
        style_text(truncate_middle(t.strip("\n"), MAX_CHARACTERS), style)
        for t, style in said
        if t.strip()
    ]
    text = Text("\n\n").join(parts)
    if query:
        text.highlight_regex(f"(?i){re.escape(query)}", f"bold black on {AMBER}")
    return text


def _styled_notes(notes: list[Note]) -> Iterator[tuple[str, str]]:
    for note in notes:
        colour = _NOTES[note.kind]
        yield note.title, f"bold {colour}"
        yield note.text, LIGHT_GREY if note.title else colour


def _describe_usage(view: AttemptView, step: Step) -> str:
    usage, cost = step.reply.usage, step.reply.cost_usd
    window = f" of {view.window:,}" if view.window else ""
    text = f"{step.context:,}{window} tokens in"
    text = f"{text}, {usage.output:,} out" if usage else f"about {text}"
    text = text if cost is None else f"{text}, {dollars(cost)}"
    return f"{text}; compacted after step {step.compacted_after}" if step.compacted_after else text


def diff_text(patch: str | None) -> Text:
    if not patch:
        return Text("None is on record." if patch is None else "It is empty.", GREY)
    return join_lines(map(_diff_line_text, diff_lines(patch)))


def _diff_line_text(line: DiffLine) -> Text:
    number = (f"{line.number or '':>5} ", GREY)
    return Text.assemble(number, style_text(line.text, _DIFF.get(line.kind, "")))


def hidden_tests_text(view: AttemptView) -> Text:
    """Draw the test patch, with a mark where each failing or target test begins."""
    if not view.test_lines:
        return diff_text(None)
    mark = Text(f"  ◀ {view.test_mark}", f"bold {RED if view.failing else AMBER}")
    return join_lines(
        _diff_line_text(line) + mark if tests else _diff_line_text(line)
        for line, tests in view.test_lines
    )


def tests_text(view: AttemptView) -> Text:
    rows = [
        Text.assemble(
            (f"{status:<9}", GREEN if status == "passed" else RED),
            style_text(name),
            ("  target" if is_target else "", GREY),
        )
        for name, status, is_target in view.tests[:MAX_LISTED_TESTS]
    ]
    passed = sum(test.status == "passed" for test in view.tests)
    total = f"{passed} of {pluralize(len(view.tests), 'listed test')} pass.\n"
    count = Text(total if rows else "The results of single tests are not on record.", "bold")
    origin = [style_text(view.grade_origin, GREY)] if view.grade_origin else []
    return join_lines([*origin, count, *rows, Text(), style_text(view.test_output, GREY)])


def findings_text(view: AttemptView) -> Text:
    contacts = []
    for path, step in view.contacts.items():
        when = "never named" if step is None else f"first named at step {step}"
        contacts.append(style_text(f"{CONTACT_MARK} {path} is {when}."))
    error = [style_text(view.result.error, AMBER)] if view.result.error else []
    findings = [*map(note_text, view.notes), *map(finding_text, view.findings)]
    return Text("\n\n").join([*findings, *error, _audit_text(view), join_lines(contacts)])


def _audit_text(view: AttemptView) -> Text:
    audit = view.task.audit
    heading = Text(describe_audit(audit), GREY)
    if audit and audit.flaws:
        heading = Text(f"The task is {audit.verdict}. ", f"bold {AMBER}") + heading
    return join_lines([heading, *map(style_text, audit_lines(audit))])
