"""An attempt's steps as data in its page, which steps.js draws when the page is opened.

A template takes twenty times as long to write them, and most pages are never opened.
"""

from collections.abc import Sequence
from typing import Any

import orjson
from markupsafe import Markup

from swe_eval.report.attempt_view import MAX_CHARACTERS
from swe_eval.report.steps import CallView, Note, Step
from swe_eval.util.formatting import dollars, truncate_middle

_MAX_COUNT = 2**53  # that JavaScript holds exactly. Another tool's log may give any number


def encode_steps(steps: Sequence[Step]) -> Markup:
    """Write steps as JSON in which no text can end the script element that holds it."""
    encoded = orjson.dumps([_describe_step(step) for step in steps])
    return Markup(encoded.replace(b"<", b"\\u003c").decode())


def cut_to_fit(text: str) -> str:
    """Cut the middle out of a text that is too long for a page."""
    return truncate_middle(text, MAX_CHARACTERS) if len(text) > MAX_CHARACTERS else text


def _describe_step(step: Step) -> dict[str, Any]:
    """Give what is shown of a step, without the keys for what it does not have."""
    reply, before = step.reply, step.briefing
    data = {
        "number": step.number,
        "title": step.title,
        "activity": step.activity,
        "context": min(step.context, _MAX_COUNT),
        "calls": [_describe_call(call) for call in step.calls],
    }
    if reply.reasoning:
        before = [*before, Note(reply.reasoning.strip(), "Reasoning")]
    if sub_agent := step.sub_agent:
        data["subAgent"] = {"name": sub_agent.name, "depth": sub_agent.depth}
    if sub_agent and step.is_report:
        before = [*before, Note(step.thought, f"{sub_agent.name.capitalize()} reported", "handoff")]
    else:
        data["thought"] = cut_to_fit(step.thought)
    if usage := reply.usage:
        cost = "" if reply.cost_usd is None else f" · {dollars(reply.cost_usd)}"
        data["usage"] = f"{usage.prompt:,} in · {usage.output:,} out{cost}"
    if step.compacted_after:
        data["compactedAfter"] = step.compacted_after
    if step.contacts:
        data["isContact"] = True
    if step.findings:
        data["findings"] = [{"kind": each.kind, "text": each.text} for each in step.findings]
    if before:
        data["before"] = [_describe_note(note) for note in before]
    if step.notes:
        data["after"] = [_describe_note(note) for note in step.notes]
    return data


def _describe_call(call: CallView) -> dict[str, Any]:
    data: dict[str, Any] = {"text": cut_to_fit(call.text), "output": cut_to_fit(call.output)}
    if call.problem:
        data["problem"] = call.problem
    if started := call.starts:
        first = started.steps[0] if started.steps else None
        data["starts"] = {"name": started.name, "span": started.span, "step": first}
    return data


def _describe_note(note: Note) -> dict[str, str]:
    # A notice with a title is drawn closed, so its length costs nothing until it is opened.
    is_closed = note.title and note.kind == "notice"
    text = note.text if is_closed else cut_to_fit(note.text)
    return {"text": text, "title": note.title, "kind": note.kind}
