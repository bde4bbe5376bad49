"""The evidence on memorization as a document's blocks."""

from collections.abc import Iterator, Sequence

from swe_eval.analysis.statistics import Rate
from swe_eval.probes.base import PROBES
from swe_eval.report.document import Block, Cell, Heading, Paragraph, Table, make_table
from swe_eval.report.memorization.answers import ProbeRate, ScoredAnswer, TaskProbes, load_probes_of
from swe_eval.report.memorization.evidence import Memorization, ProbeReport
from swe_eval.report.memorization.lines import WORTH_FINDING, EvidenceLine, Method, Reading
from swe_eval.store.probe_folder import probe_of
from swe_eval.util.formatting import dollars, format_counts, pluralize

MAX_ERROR_LENGTH = 300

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
_OF_LAYOUT = ("premature", "stale_path", "stale_answer")
_READINGS: dict[Reading, Cell] = {
    "higher": Cell("higher", "bad"),
    "lower": Cell("lower"),
    "no_large_gap": Cell(f"under {_POINTS}", "good"),
    "too_few": Cell("cannot tell", "warning"),
    "no_control": Cell("one side only", "quiet"),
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
        "On renamed twins, asking for an old path that nothing suggests is a strong sign that "
        "the repository's layout is remembered, which is less than remembering its fixes. "
        "Renaming makes any task a little harder, so only the gap between the two "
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


def memorization_blocks(memorization: Memorization) -> Iterator[Block]:
    """Give the verdict, the lines of evidence behind it, and what each can show."""
    if not memorization.is_worth_showing:
        return
    lines = memorization.lines
    methods = dict.fromkeys(line.method for line in lines)
    yield Heading("Memorization")
    yield Paragraph(_verdict(lines), "strong")
    yield from (Paragraph(warning, "warning") for warning in memorization.warnings)
    if lines:
        yield _evidence_table(lines)
        cutoff = f" The cutoff is {memorization.cutoff}." if memorization.cutoff else ""
        yield Paragraph(
            f"Gaps are in points. 'Tasks needed' is how many each side takes to find a gap of "
            f"{_POINTS} four times in five. Readings allow for the number of lines.{cutoff}",
            "quiet",
        )
        yield Heading("What this does and does not show")
        yield from map(Paragraph, dict.fromkeys(_MEANINGS[method] for method in methods))
    if missing := [text for method, text in _MISSING.items() if method not in methods]:
        yield Paragraph(f"Not measured here: {'; '.join(missing)}.", "quiet")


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
        verdict = (
            f"Memory or easier tasks: {found}, but only in splits, which either would explain."
        )
        if any(line.measure not in ("resolved", "premature") for line in higher):
            verdict = f"Signs of memory: {found}."
        if all(line.measure in _OF_LAYOUT for line in higher):
            verdict += " That is knowledge of the repositories' layout, and not of their fixes."
        return verdict
    if unsure := [line for line in compared if line.reading == "too_few"]:
        needed = max(line.tasks_needed for line in unsure)
        return (
            f"Too few tasks to tell: no gap is more than chance, but {len(unsure)} {among} could "
            f"hide one of {_POINTS}. To settle that takes {needed:,} "
            "tasks on each side, and more if they come from few repositories."
        )
    return f"No sign of memory: no line is likely {_POINTS} above its control. That is no proof."


def _evidence_table(lines: Sequence[EvidenceLine]) -> Table:
    figures = ["may have seen", "control", "gap", "95% interval"]
    headers = ["evidence", "the model", *figures, "reading", "tasks needed"]
    ordered = sorted(lines, key=lambda line: list(_METHODS).index(line.method))
    return make_table(headers, map(_evidence_row, ordered), numeric=[*figures, "tasks needed"])


def _evidence_row(line: EvidenceLine) -> list[object]:
    points, interval = "", Cell("")
    if gap := line.gap:
        points = f"{100 * gap.value:+.0f}"
        interval = Cell(f"{100 * gap.low:+.0f} to {100 * gap.high:+.0f}", gap=gap)
    return [
        _METHODS[line.method],
        _describe_measure(line),
        _format_rate(line.exposed, is_drop=line.measure == "drop"),
        _format_rate(line.control, is_drop=line.measure == "drop"),
        points,
        interval,
        _READINGS[line.reading],
        f"{line.tasks_needed:,}",
    ]


def _describe_measure(line: EvidenceLine) -> str:
    if line.method == "closed_book" and line.measure != "recalled":
        return PROBES.load(line.measure)().measure
    return _MEASURES[line.measure]


def _format_rate(rate: Rate | None, *, is_drop: bool = False) -> str:
    if not rate:
        return "no task"
    unit = " points on" if is_drop else "% of"
    return f"{100 * rate.value:.0f}{unit} {rate.tasks:,}"


def probe_blocks(report: ProbeReport, *, max_tasks: int | None = None) -> Iterator[Block]:
    """Give what was asked, the evidence, and the tasks that the model recalled.

    With a `max_tasks` of 0, no task is named and no error is quoted.
    """
    yield from _question_blocks(report, quote_error=max_tasks != 0)
    probes = load_probes_of(report.tasks)
    of_memory = {name for name, probe in probes.items() if probe.evidence != "none"}
    if of_memory or report.memorization.lines:
        yield from memorization_blocks(report.memorization)
    recalled = [task for task in report.tasks if task.recalled or task.stale]
    if shown := recalled[:max_tasks]:
        every_key = dict.fromkeys(key for task in shown for key in task.probes)
        keys = [key for key in every_key if probe_of(key) in of_memory]
        rows = (_recalled_row(task, keys) for task in shown)
        yield Heading("Recalled tasks")
        yield make_table(["task", *keys], rows, numeric=keys)
        if len(shown) < len(recalled):
            yield Paragraph(f"{len(recalled) - len(shown)} more are in the other formats.", "quiet")
    if report.other_probes:
        numeric = ["hits", "95% interval"]
        rows = (_other_probe_row(probe) for probe in report.other_probes)
        yield Heading("Other probes")
        yield make_table(["probe", "the model", *numeric], rows, numeric)
        yield Paragraph("These are no evidence of memory.", "quiet")


def _question_blocks(report: ProbeReport, quote_error: bool) -> Iterator[Block]:
    summary = report.summary
    tasks = pluralize(summary.tasks, "task")
    if summary.control_tasks:
        tasks += f" and {pluralize(summary.control_tasks, 'control task')}"
    counts = {"answered": summary.answered, "failed": summary.errors, "unasked": summary.not_asked}
    yield Paragraph(
        f"{report.run.model}, on {tasks}. "
        f"Questions: {format_counts(counts) or 'none'}. Cost: {dollars(summary.cost_usd)}."
    )
    for reason, count in summary.skipped.items():
        yield Paragraph(f"{count:,} skipped, as {reason}.", "quiet")
    if count := summary.cut_off:
        yield Paragraph(f"Cut off by max_tokens, and counted as misses: {count}.", "warning")
    if summary.stopped:
        yield Paragraph(f"Stopped. {summary.stopped}", "warning")
    answers = (answer for task in report.tasks for answer in task.probes.values())
    if errors := [answer.detail for answer in answers if answer.result == "error"]:
        example = f" The first: {errors[0][:MAX_ERROR_LENGTH]}" if quote_error else ""
        yield Paragraph(f"The same command asks the failed ones again.{example}", "warning")


def _recalled_row(task: TaskProbes, keys: Sequence[str]) -> list[str]:
    name = f"{task.task_id} (control)" if task.control else task.task_id
    return [name, *(_format_answer(task.probes.get(key)) for key in keys)]


def _format_answer(answer: ScoredAnswer | None) -> str:
    if not answer or answer.share is None:
        return ""
    return "old path" if answer.stale else f"{answer.share:.0%}"


def _other_probe_row(probe: ProbeRate) -> list[str]:
    rate = probe.rate
    interval = f"{100 * rate.low:.0f} to {100 * rate.high:.0f}%" if rate else ""
    return [probe.probe, probe.measure, _format_rate(rate), interval]
