"""An attempt's parts as styled text. Nothing here is ever read as markup."""

import re
from collections.abc import Iterable
from typing import get_args

from rich.text import Text

from swe_eval.analysis.actions import foremost
from swe_eval.analysis.findings import SignalKind, TagKind
from swe_eval.report.attempt_view import MAX_CHARACTERS, AttemptView, Step, diff_lines
from swe_eval.report.findings import Finding
from swe_eval.report.terminal import style_text
from swe_eval.util.formatting import capped, dollars, pluralize

GREEN, RED, AMBER, GREY, PURPLE, BLUE = (
    "#3fbf97",
    "#f07a72",
    "#eba52d",
    "#8d97a8",
    "#c583f2",
    "#6f9bf5",
)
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
    **dict.fromkeys(get_args(TagKind), AMBER),
}
NARROW = 110  # columns
_BARS = "\u2581\u2582\u2583\u2584\u2585\u2586\u2587\u2588"
DIAGNOSIS, CONTACT = "\u25b2", "\u25c6"


def lines(parts: Iterable[Text]) -> Text:
    return Text("\n").join(parts)


def finding_text(finding: Finding, *, with_step: bool = True) -> Text:
    at = f" at step {finding.step}" if with_step and finding.step is not None else ""
    colour = _FINDINGS.get(finding.kind)
    style = f"bold {colour or OUTCOMES.get(finding.kind, RED)}"
    lead = f"{finding.kind}{at}: " if finding.kind else ""
    return Text.assemble(style_text(lead, style), style_text(finding.text))


def heading(view: AttemptView) -> Text:
    result = view.result
    facts = [f"attempt {result.attempt}", pluralize(result.steps, "step"), result.stop_reason]
    facts += [f"category {result.failure.basis}"] if result.failure else []
    facts += [dollars(result.cost_usd)] if result.cost_usd is not None else []
    title = Text.assemble(
        style_text(result.task_id, "bold"),
        (f"  {result.outcome}  ", f"bold {OUTCOMES[result.outcome]}"),
        (" \u00b7 ".join(map(str, filter(None, facts))), GREY),
    )
    return lines([title, finding_text(view.findings[0])])


def timeline(view: AttemptView, current: int, width: int) -> Text:
    """A column for each step, as tall as its context; past `width`, for every few."""
    steps = view.steps[1:]
    top = max([view.window or 0, 1, *(step.context for step in steps)])
    each, bars, marks = max(-(-len(steps) // max(width, 1)), 1), Text(), Text()
    wide = max(min(width // max(len(steps), 1), 3), 1)
    for group in (steps[first : first + each] for first in range(0, len(steps), each)):
        numbers = [step.number for step in group]
        activity = foremost([step.activity for step in group])
        height = max(step.context for step in group) * (len(_BARS) - 1) // top
        bars.append(
            _BARS[height] * wide, ACTIVITIES[activity] + " on #6b7280" * (current in numbers)
        )
        if view.diagnosis_step in numbers:
            marks.append(DIAGNOSIS.center(wide), RED)
        else:
            marks.append((CONTACT * any(step.contacts for step in group)).center(wide))
    return lines([bars, marks])


def step_label(view: AttemptView, step: Step) -> Text:
    is_diagnosis = step.number == view.diagnosis_step
    mark = (DIAGNOSIS, RED) if is_diagnosis else (CONTACT if step.contacts else " ", "")
    kind = (f"{step.activity if step.number else '':<7}", ACTIVITIES[step.activity])
    return Text.assemble((f"{step.number:>3} ", GREY), mark, " ", kind, style_text(step.title))


def step_text(view: AttemptView, step: Step, query: str) -> Text:
    title, reply = Text(f"Step {step.number}" if step.number else "The prompt", "bold"), step.reply
    if step.number:
        window = f" of {view.window:,}" if view.window else ""
        sizes = f"{'' if reply.usage else 'about '}{step.context:,}{window} tokens in"
        sizes += f", {reply.usage.output:,} out" if reply.usage else ""
        sizes += "" if reply.cost_usd is None else f", {dollars(reply.cost_usd)}"
        title = Text.assemble(title, (f"   {sizes}", GREY))
    parts = [lines([title, *(finding_text(each, with_step=False) for each in step.findings)])]
    said = [(reply.reasoning, f"italic {GREY}"), (step.thought, "")]
    for call in step.calls:
        said += [(call.text, f"bold {BLUE}"), (call.output, "#b4bcc9"), (call.problem, RED)]
    said += [(note, AMBER) for note in step.notes]
    parts += [
        style_text(capped(t.strip("\n"), MAX_CHARACTERS), style) for t, style in said if t.strip()
    ]
    text = Text("\n\n").join(parts)
    if query:
        text.highlight_regex(f"(?i){re.escape(query)}", f"bold black on {AMBER}")
    return text


def diff_text(patch: str | None) -> Text:
    if not patch:
        return Text("None is on record." if patch is None else "It is empty.", GREY)
    return lines(
        Text.assemble(
            (f"{line.number or '':>5} ", GREY), style_text(line.text, _DIFF.get(line.kind, ""))
        )
        for line in diff_lines(patch)
    )


def tests_text(view: AttemptView) -> Text:
    rows = [
        Text.assemble(
            (f"{status:<9}", GREEN if status == "passed" else RED),
            style_text(name),
            ("  target" * is_target, GREY),
        )
        for name, status, is_target in view.tests[:2000]
    ]
    passed = sum(status == "passed" for _, status, _ in view.tests)
    total = f"{passed} of {pluralize(len(view.tests), 'listed test')} pass.\n"
    count = Text(total if rows else "The results of single tests are not on record.", "bold")
    return lines([count, *rows, Text(), style_text(view.test_output, GREY)])


def findings_text(view: AttemptView) -> Text:
    contacts = (
        style_text(
            f"{CONTACT} {path} is "
            + ("never named." if step is None else f"first named at step {step}.")
        )
        for path, step in view.contacts.items()
    )
    error = [style_text(view.result.error, AMBER)] if view.result.error else []
    return Text("\n\n").join([*map(finding_text, view.findings), *error, lines(contacts)])
