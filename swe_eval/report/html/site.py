"""Writing the pages: which there are, their charts, and filling in the templates."""

import base64
import hashlib
import logging
import math
import re
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from statistics import fmean, median
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from swe_eval.errors import InputError
from swe_eval.report.attempt_view import MAX_CHARACTERS, AttemptView, diff_lines, read_story
from swe_eval.report.compare.compare import Comparison
from swe_eval.report.compare.documents import comparison_blocks, leaderboard_blocks
from swe_eval.report.compare.leaderboard import Leaderboard
from swe_eval.report.findings import MEANINGS, findings_of
from swe_eval.report.memorization.documents import memorization_blocks, probe_blocks
from swe_eval.report.memorization.evidence import Memorization, ProbeReport
from swe_eval.report.report import Report
from swe_eval.report.scoring import DIMENSIONS
from swe_eval.report.summary import (
    LineKey,
    describe_failures_without_kind,
    doubts_about_successes,
    premature_lines,
    shareable_lines,
    summary_lines,
)
from swe_eval.report.terminal import inert
from swe_eval.store.records import AttemptResult, TaskRecord, known_cost_of
from swe_eval.store.run_folder import RunFolder
from swe_eval.util.atomic_write import write_atomically
from swe_eval.util.formatting import capped, dollars, pluralize
from swe_eval.util.parallel import in_processes

log = logging.getLogger(__name__)

STEPS_WORTH_A_PROCESS = 10_000
_FOLDERS = re.compile(
    r"(?:(?<=/)/|(?<![\w@/.-])[/~.]|\w:\\)[^,]*[/\\](?=[^/\\])"
)  # of a checkpoint
_CHARTED = {
    LineKey.MODEL,
    LineKey.RESOLVED,
    LineKey.GRADED,
    LineKey.CLUSTERED,
    LineKey.PASS_AT_K,
    LineKey.FAILURES,
    LineKey.FAILURE_KINDS,
    LineKey.FAILURE_TAGS,
    LineKey.TARGETING,
    LineKey.PREMATURE,
    LineKey.PREMATURE_RESOLVED,
    LineKey.GUESSES,
    LineKey.SIGNALS,
    LineKey.FLAGS,
    LineKey.COST,
}

BINS = 10

_TEMPLATES = Path(__file__).with_name("templates")
OPEN_LINES, OPEN_CHARACTERS = 8, 1000


def write_run_pages(run: RunFolder, report: Report, output: Path, workers: int) -> Path:
    index, folder = _places(output)
    made, tasks, name = histograms(report), run.tasks(), run.path.resolve().name
    attempts = [(tasks[result.task_id], result.attempt) for result in report.attempts]
    workers = min(workers, sum(result.steps for result in report.attempts) // STEPS_WORTH_A_PROCESS)
    _write_attempts(partial(_write_attempt, run, folder, index.name, name), attempts, workers)
    return write_page(
        index,
        "overview.html",
        **_overview(report),
        name=name,
        model=report.run.model,
        notes=[line for line in summary_lines(report) if line.key not in _CHARTED],
        histograms=made,
        blocks=memorization_blocks(report.memorization) if report.memorization else (),
        rows=attempt_rows(report, made, folder.name),
    )


def write_summary_page(report: Report, output: Path) -> Path:
    run = report.run
    return write_page(
        _places(output, "summary.html")[0],
        "overview.html",
        **_overview(report),
        name="Summary",
        model="a recording" if "replay:" in run.model else _FOLDERS.sub("", run.model),
        notes=list(shareable_lines(report)),
        histograms=histograms(report),
        rows=None,
        blocks=memorization_blocks(_to_send(report.memorization)) if report.memorization else (),
    )


def write_probe_page(report: ProbeReport, output: Path, summary_only: bool) -> Path:
    if summary_only:
        stopped = report.summary.stopped and "Not every question was asked."
        unnamed = {
            "run": report.run.model_copy(update={"model": _FOLDERS.sub("", report.run.model)}),
            "summary": report.summary.model_copy(update={"stopped": stopped}),
            "memorization": _to_send(report.memorization),
        }
        report = report.model_copy(update=unnamed)
    index = _places(output, "summary.html" if summary_only else "index.html")[0]
    blocks = probe_blocks(report, most_tasks=0 if summary_only else None)
    return write_page(index, "document.html", title="Probes", rates=[], blocks=blocks)


def _to_send(found: Memorization) -> Memorization:
    """Its warnings may name tasks, paths and hints."""
    count = pluralize(len(found.warnings), "warning")
    warnings = [f"The full report has {count} on these figures."] * bool(found.warnings)
    return found.model_copy(update={"warnings": warnings})


def write_comparison_pages(result: Comparison | Leaderboard, output: Path) -> Path:
    index, folder = _places(output)
    if isinstance(result, Leaderboard):
        rates = [(each.name, each.resolve_rate) for each in result.standings]
        blocks = leaderboard_blocks(result)
        return write_page(index, "document.html", title="Leaderboard", rates=rates, blocks=blocks)
    links, sides = {}, (result.a, result.b)
    if flips := [flip for flip in result.flipped if flip.attempt_a and flip.attempt_b]:
        runs = [RunFolder.open(side.run) for side in sides]
        stored = [run.tasks() for run in runs]
        tasks = [{t.twin.of: t for t in each.values() if t.twin} | each for each in stored]
        for flip in flips:
            numbers = (flip.attempt_a or 1, flip.attempt_b or 1)
            a, b = (read_story(runs[n], tasks[n][flip.task_id], numbers[n]) for n in (0, 1))
            page = folder / flip.task_id / "pair.html"
            columns = [("A", result.a.run, a), ("B", result.b.run, b)]
            write_page(page, "pair.html", columns=columns, parting=_parting(a, b), index=index.name)
            links[flip.task_id] = quote(page.relative_to(index.parent).as_posix())
    rates = [("A", result.a.resolve_rate), ("B", result.b.resolve_rate)]
    blocks = comparison_blocks(result, links=links)
    return write_page(index, "document.html", title="Comparison", rates=rates, blocks=blocks)


def _places(output: Path, first: str = "index.html") -> tuple[Path, Path]:
    """The first page, and the folder of the others."""
    if output.suffix.lower() in (".html", ".htm"):
        return output, output.with_name(f"{output.stem}_files")
    if (index := output / first).exists() and b"swe-eval</title>" not in index.read_bytes():
        raise InputError(f"{index}: is not swe-eval's, and is left as it is. Name another with -o.")
    return index, output / "pages"


def _overview(report: Report) -> dict[str, object]:
    scored = report.scored_attempts()
    return {
        "summary": report.summary,
        "attempts_in_rate": sum(attempt.resolved is not None for attempt in scored),
        "no_prediction": sum(attempt.outcome == "no_prediction" for attempt in scored),
        "dimensions": DIMENSIONS,
        "premature_lines": list(premature_lines(report.summary)),
        "without_kind": describe_failures_without_kind(report.summary),
        "clustered": report.summary.resolve_rate_clustered,
        "known_cost": known_cost_of(report.attempts),
    }


def _write_attempts(
    write: partial[None], attempts: Sequence[tuple[TaskRecord, int]], workers: int
) -> None:
    done, told = 0, time.monotonic()

    def tell_progress() -> None:
        nonlocal done, told
        done += 1
        if time.monotonic() - told > 10:
            log.info("[%d/%d] pages are written", done, len(attempts))
            told = time.monotonic()

    in_processes(write, attempts, workers, tell_progress)


def _write_attempt(
    run: RunFolder, folder: Path, index: str, name: str, attempt: tuple[TaskRecord, int]
) -> None:
    task, number = attempt
    story = read_story(run, task, number)
    write_page(
        folder / task.id / f"{number}.html", "attempt.html", story=story, index=index, name=name
    )


def _parting(a: AttemptView, b: AttemptView) -> int | None:
    """The first step at which the two did different things."""
    for one, other in zip(a.steps[1:], b.steps[1:], strict=False):
        if [call.text for call in one.calls] != [call.text for call in other.calls]:
            return one.number
    return None


class Bin(NamedTuple):
    label: str
    start: str
    outcomes: Counter[str]


@dataclass(frozen=True)
class Histogram:
    bins: list[Bin]
    labels: dict[tuple[str, int], str]  # of each attempt's bin
    mean: float
    median: float

    @property
    def tallest(self) -> int:
        return max(each.outcomes.total() for each in self.bins)


def histograms(report: Report) -> dict[str, Histogram]:
    stepped = [result for result in report.attempts if result.steps]
    priced = [result for result in stepped if result.cost_usd is not None]
    made = {"steps": _histogram(stepped, lambda r: r.steps, "{:.0f}".format, 1)} if stepped else {}
    if any(result.cost_usd for result in priced):
        made["cost"] = _histogram(priced, lambda r: r.cost_usd or 0, "${:.4g}".format, 0.0001)
    return made


def _histogram(
    results: Sequence[AttemptResult],
    value_of: Callable[[AttemptResult], float],
    written: Callable[[float], str],
    finest: float,
) -> Histogram:
    values = sorted(map(value_of, results))
    rough = max(values[int(0.97 * len(values))] / BINS, finest)  # a few outliers share the last bin
    unit = 10 ** math.floor(math.log10(rough))
    width = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= rough)
    last = min(int(values[-1] / width + 1e-9), BINS)
    bins, labels = [], {}
    for number in range(last + 1):
        start, end = written(number * width), written((number + 1) * width)
        label = f"{start} or more" if number == BINS else f"{start} to under {end}"
        bins.append(Bin(label, start + "+" * (number == BINS), Counter()))
    for result in results:
        own = bins[min(int(value_of(result) / width + 1e-9), last)]
        own.outcomes[result.outcome] += 1
        labels[result.task_id, result.attempt] = own.label
    return Histogram(bins, labels, fmean(values), median(values))


def attempt_rows(report: Report, made: dict[str, Histogram], folder: str) -> list[dict[str, Any]]:
    rows, repeated = [], any(result.attempt > 1 for result in report.attempts)
    for result in report.attempts:
        finding, traits = findings_of(result)[0], report.tasks[result.task_id]
        key = (result.task_id, result.attempt)
        rows.append(
            {
                "name": inert(result.task_id) + f" #{result.attempt}" * repeated,
                "page": quote(f"{folder}/{result.task_id}/{result.attempt}.html"),
                "outcome": result.outcome,
                "category": result.failure.category if result.failure else "",
                "kind": result.failure and result.failure.kind,
                "tag": [tag.kind for tag in result.failure.tags] if result.failure else [],
                "targeting": result.targeting.verdict,
                "flag": sorted({flag.kind for flag in result.flags}),
                "step_count": result.steps,
                "cost_usd": result.cost_usd,
                "dollars": "" if result.cost_usd is None else dollars(result.cost_usd),
                "diagnosis": inert(finding.text[:300]),
                "step": finding.step,
                **{dimension: getattr(traits, dimension) for dimension in DIMENSIONS},
                **{name: histogram.labels.get(key, "") for name, histogram in made.items()},
            }
        )
    return rows


def write_page(path: Path, template: str, **values: Any) -> Path:
    write_atomically(path, _environment().get_template(template).render(values).encode())
    return path


def _folded(text: str) -> tuple[str, str]:
    """What is shown at once, and what is folded away."""
    text = (capped(text, MAX_CHARACTERS) if len(text) > MAX_CHARACTERS else text).strip("\n")
    lines = text.split("\n", OPEN_LINES + 3)
    head = "\n".join(lines[:OPEN_LINES] if len(lines) > OPEN_LINES + 3 else lines)[:OPEN_CHARACTERS]
    return head, text[len(head) :].removeprefix("\n")


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=lambda value: inert(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    style, script = ((_TEMPLATES / name).read_text("utf-8") for name in ("page.css", "page.js"))
    environment.globals |= {
        "style": Markup(style),
        "script": Markup(script),
        "script_digest": base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        "meanings": MEANINGS,
        "counted": pluralize,
        "doubts_about_successes": doubts_about_successes,
        "choosing": lambda filters: f"#{urlencode(filters)}",
    }
    environment.filters |= {
        "dollars": dollars,
        "folded": _folded,
        "diff_lines": diff_lines,
        "percent": lambda share, digits=1: f"{share:.{digits}%}",
        "thousands": "{:,}".format,
        "words": lambda name: name.replace("_", " "),
        "kind": lambda block: type(block).__name__,
    }
    return environment
