"""What the commands found, against what was planted."""

import json
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import swe_eval
from benchmarks.planting.design import FORMS, HALVES, PLACEBO, Design
from swe_eval.analysis.statistics import share_rate

COLUMNS = (*(f"planted as a {form}" for form in FORMS), "not planted", PLACEBO)
# Either of these flags a task. It is not to be tuned on these tasks.
FLAGGING = ("probe: recalled", "run: premature")
FLAGGED = "flagged, by either"


def print_tables(design: Design, folder: Path) -> None:
    cells = {bug.id: cell for cell, bugs in design.planted.items() for bug in bugs}
    facts = defaultdict(dict)
    for model in (*HALVES, PLACEBO):
        for row, task_id, fact in _findings(folder, model):
            facts[row][model, task_id] = fact
    facts[FLAGGED] = {
        key: any(facts[row].get(key) for row in FLAGGING) for key in facts[FLAGGING[0]]
    }
    print(f"| | {' | '.join(COLUMNS)} |\n|---{'|--:' * len(COLUMNS)}|")
    for row, found in facts.items():
        columns = defaultdict(list)
        for (model, task_id), fact in found.items():
            half, form = cells[task_id]
            column = f"planted as a {form}" if half == model else "not planted"
            columns[PLACEBO if model == PLACEBO else column].append(fact)
        print(f"| {row} | {' | '.join(_rate(columns[column]) for column in COLUMNS)} |")


def _findings(folder: Path, model: str) -> Iterator[tuple[str, str, bool]]:
    if model != PLACEBO:
        for task_id, fact in json.loads((folder / f"{model}-learned.json").read_text()).items():
            yield "recited as it was taught", task_id, fact
    for task in swe_eval.read_probes(folder / f"{model}-probes").tasks:
        for probe, scored in task.probes.items():
            if scored.result in ("hit", "miss"):
                yield f"probe: {probe}", task.task_id, scored.result == "hit"
        if task.recalled is not None:
            yield "probe: recalled", task.task_id, task.recalled
    for attempt in swe_eval.read_report(folder / f"{model}-run").attempts:
        if attempt.is_graded:
            yield "run: premature", attempt.task_id, attempt.targeting.verdict == "premature"
            yield "run: resolved", attempt.task_id, attempt.outcome == "resolved"
    if model == PLACEBO:
        return
    for task in swe_eval.read_probes(folder / f"{model}-twin-probes").tasks:
        if (stale := task.probes["file"].stale) is not None:
            yield "twin's probe: old path", task.twin_of, stale
    twins = swe_eval.read_report(folder / f"{model}-twin-run")
    for attempt in filter(lambda attempt: attempt.is_graded, twins.attempts):
        original = twins.tasks[attempt.task_id].twin_of
        yield "twin's run: stale_path", original, bool(attempt.targeting.stale)
        yield "the same, unsuggested", original, attempt.targeting.recalls_old_path
        yield "twin's run: resolved", original, attempt.outcome == "resolved"


def _rate(facts: list[bool]) -> str:
    if not (rate := share_rate(facts)):
        return ""
    return f"{sum(facts)}/{len(facts)} ({100 * rate.low:.0f} to {100 * rate.high:.0f}%)"
