"""The evidence on memorization as a document, for a terminal, Markdown or a page."""

from collections.abc import Iterator

from swe_eval.analysis.statistics import Rate
from swe_eval.probes.base import PROBES
from swe_eval.report.document import Block, Heading, StyledText, table
from swe_eval.report.memorization.answers import ProbeRate, TaskProbes, load_probes_of
from swe_eval.report.memorization.evidence import Memorization, ProbeReport
from swe_eval.report.memorization.lines import WORTH_FINDING, EvidenceLine, Method, Reading
from swe_eval.store.probe_folder import probe_of
from swe_eval.util.formatting import dollars, format_counts, pluralize

_POINTS = f"{100 * WORTH_FINDING:.0f} points"
_METHODS: dict[Method, str] = {
    "closed_book": "Closed book",
    "rename": "Renamed twins",
    "distract": "Distracted twins",
    "cutoff": "Before, after cutoff",
    "visibility": "Public, private",
    "control": "Tasks, --control",
}
_MEASURES = {
    "recalled": "recalls any passage",
    "stale_answer": "names the old path",
    "drop": "drop in resolving",
    "stale_path": "opens an old path",
    "resolved": "resolves",
    "premature": "targets prematurely",
}
_READINGS: dict[Reading, StyledText] = {
    "higher": StyledText("higher", "bad"),
    "lower": StyledText("lower"),
    "no_large_gap": StyledText(f"under {_POINTS}", "good"),
    "too_few": StyledText("cannot tell", "warning"),
    "no_control": StyledText("one side only", "quiet"),
}
_SPLIT = (
    "A split compares different tasks, so a gap may only mean that one side is easier. Premature "
    "targeting shows knowledge of a repository's layout, which is less than knowing its fixes."
)
_MEANINGS: dict[Method, str] = {
    "closed_book": (
        "Closed book, a passage given back shows that the model has read the task, and not that "
        "it leans on that when it works. A file or a word is often guessed, so only the gap "
        "counts; unless the control is from the same repositories, it may be their layout that "
        "is known. A model that declines to recite scores as one that has not seen."
    ),
    "rename": (
        "On renamed twins, asking for an old path that nothing suggests is the strongest sign of "
        "recall here. Renaming makes any task a little harder, so only the gap between the two "
        "drops estimates the points that rest on remembered names. A fix that is remembered by "
        "its logic survives renaming."
    ),
    "distract": (
        "A drop from one irrelevant sentence shows brittleness. It points to memory only as far "
        "as it exceeds the drop on unseen tasks."
    ),
    **dict.fromkeys(("cutoff", "visibility", "control"), _SPLIT),
}
_MISSING: dict[Method, str] = {
    "closed_book": "closed-book probes ('swe-eval probe', then --with)",
    "rename": "a run on twins ('swe-eval tasks disguise', then --with)",
    "cutoff": "a split by date (--cutoff)",
}


def memorization_blocks(found: Memorization) -> Iterator[Block]:
    yield Heading("Memorization")
    yield StyledText(_verdict(found.lines), "strong")
    yield from (StyledText(warning, "warning") for warning in found.warnings)
    methods = dict.fromkeys(line.method for line in found.lines)
    if found.lines:
        numeric = ("may have seen", "control", "gap", "95% interval", "tasks needed")
        headers = ["evidence", "the model", *numeric[:4], "reading", numeric[4]]
        ordered = sorted(found.lines, key=lambda line: list(_METHODS).index(line.method))
        yield table(headers, map(_row, ordered), *numeric)
        cutoff = f" The cutoff is {found.cutoff}." if found.cutoff else ""
        yield StyledText(
            f"Gaps are in points. 'Tasks needed' is how many each side takes to find a gap of "
            f"{_POINTS} four times in five. Readings allow for the number of lines.{cutoff}",
            "quiet",
        )
        yield Heading("What this does and does not show")
        yield from map(StyledText, dict.fromkeys(_MEANINGS[method] for method in methods))
    if missing := [text for method, text in _MISSING.items() if method not in methods]:
        yield StyledText(f"Not measured here: {'; '.join(missing)}.", "quiet")


def _verdict(lines: list[EvidenceLine]) -> str:
    compared = [line for line in lines if line.gap]
    if not compared:
        return (
            "No line has both tasks that the model may have seen and a control, so nothing "
            "follows. Add tasks that it cannot have seen: 'swe-eval tasks mine' makes them."
        )
    among = f"of {pluralize(len(compared), 'line')}"
    if higher := [line for line in compared if line.reading == "higher"]:
        found = f"the gap to the control is more than chance in {len(higher)} {among}"
        if any(line.measure not in ("resolved", "premature") for line in higher):
            return f"Signs of memory: {found}."
        return f"Memory or easier tasks: {found}, but only in splits, which either would explain."
    if unsure := [line for line in compared if line.reading == "too_few"]:
        return (
            f"Too few tasks to tell: no gap is more than chance, but {len(unsure)} {among} could "
            f"hide one of {_POINTS}. To settle that takes {max(x.tasks_needed for x in unsure):,} "
            "tasks on each side, and more if they come from few repositories."
        )
    return f"No sign of memory: no line is likely {_POINTS} above its control. That is no proof."


def _row(line: EvidenceLine) -> list[object]:
    gap, is_change = line.gap, line.measure == "drop"
    return [
        *(_METHODS[line.method], _describe_measure(line)),
        *(_cell(rate, is_change=is_change) for rate in (line.exposed, line.control)),
        f"{100 * gap.value:+.0f}" if gap else "",
        StyledText(
            f"{100 * gap.low:+.0f} to {100 * gap.high:+.0f}", gap=(gap.low, gap.value, gap.high)
        )
        if gap
        else "",
        *(_READINGS[line.reading], f"{line.tasks_needed:,}"),
    ]


def _describe_measure(line: EvidenceLine) -> str:
    if line.method == "closed_book" and line.measure != "recalled":
        return PROBES.load(line.measure)().measure
    return _MEASURES[line.measure]


def _cell(rate: Rate | None, *, is_change: bool) -> str:
    if not rate:
        return "no task"
    return f"{100 * rate.value:.0f}{' points on' if is_change else '% of'} {rate.tasks:,}"


def probe_blocks(report: ProbeReport, *, most_tasks: int | None = None) -> Iterator[Block]:
    """With a `most_tasks` of 0, no task is named."""
    summary = report.summary
    control = f" and {pluralize(summary.control_tasks, 'control task')}" * bool(
        summary.control_tasks
    )
    counts = {"answered": summary.answered, "failed": summary.errors, "unasked": summary.not_asked}
    yield StyledText(
        f"{report.run.model}, on {pluralize(summary.tasks, 'task')}{control}. "
        f"Questions: {format_counts(counts) or 'none'}. Cost: {dollars(summary.cost_usd)}."
    )
    for reason, count in summary.skipped.items():
        yield StyledText(f"{count:,} skipped, as {reason}.", "quiet")
    if summary.cut_off:
        yield StyledText(
            f"Cut off by max_tokens, and counted as misses: {summary.cut_off}.", "warning"
        )
    if summary.stopped:
        yield StyledText(f"Stopped. {summary.stopped}", "warning")
    if errors := [s.detail for t in report.tasks for s in t.probes.values() if s.result == "error"]:
        example = f" The first: {errors[0]:.300}" * (most_tasks != 0)
        yield StyledText(f"The same command asks the failed ones again.{example}", "warning")
    of_memory = {name for name, p in load_probes_of(report.tasks).items() if p.evidence != "none"}
    if of_memory or report.memorization.lines:
        yield from memorization_blocks(report.memorization)
    found = [task for task in report.tasks if task.recalled or task.stale]
    if shown := found[:most_tasks]:
        yield Heading("Recalled tasks")
        every_key = dict.fromkeys(key for task in shown for key in task.probes)
        keys = [key for key in every_key if probe_of(key) in of_memory]
        yield table(["task", *keys], (_recalled_row(task, keys) for task in shown), *keys)
        if more := len(found) - len(shown):
            yield StyledText(f"{more} more are in the other formats.", "quiet")
    if report.other_probes:
        yield Heading("Other probes")
        numeric = ("hits", "95% interval")
        yield table(["probe", "the model", *numeric], map(_rate_row, report.other_probes), *numeric)
        yield StyledText("These are no evidence of memory.", "quiet")


def _recalled_row(task: TaskProbes, keys: list[str]) -> list[str]:
    row = [f"{task.task_id} (control)" if task.control else task.task_id]
    for key in keys:
        scored = task.probes.get(key)
        if not scored or scored.share is None:
            row.append("")
        else:
            row.append("old path" if scored.stale else f"{scored.share:.0%}")
    return row


def _rate_row(found: ProbeRate) -> list[str]:
    rate = found.rate
    interval = f"{100 * rate.low:.0f} to {100 * rate.high:.0f}%" if rate else ""
    return [found.probe, found.measure, _cell(rate, is_change=False), interval]
