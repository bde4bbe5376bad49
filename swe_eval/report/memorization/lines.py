"""Lines of evidence on memorization, from the runs and probes of one model read together."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import date
from fractions import Fraction
from pathlib import Path
from statistics import fmean, pvariance
from typing import Literal

from swe_eval.analysis.statistics import (
    SIGNIFICANT,
    Difference,
    Rate,
    clustered_mean,
    difference_of_means,
    holm,
    paired_difference,
    share_rate,
    tasks_to_find,
    unpaired_difference,
)
from swe_eval.errors import InputError
from swe_eval.report.compare.compared_run import ComparedRun
from swe_eval.report.memorization.answers import TaskProbes, score_folder
from swe_eval.report.scoring import repository_names
from swe_eval.store.probe_folder import ProbeFolder
from swe_eval.store.records import AttemptResult, TaskRecord
from swe_eval.store.resume import comparable, differences
from swe_eval.util.files import AnyPath, Record, expand_path
from swe_eval.util.formatting import join_truncated, pluralize

WORTH_FINDING = 0.1

Method = Literal["closed_book", "rename", "distract", "cutoff", "visibility", "control"]
Reading = Literal["higher", "lower", "no_large_gap", "too_few", "no_control"]
Values = Mapping[str, Fraction]  # by task

_ANY_RUN_MAY_DIFFER = {"api_base", "price", "profile", "scaffold_name", "model", "seed", "image"}


class EvidenceLine(Record):
    method: Method
    measure: str
    exposed: Rate | None
    control: Rate | None
    gap: Difference | None  # the first less the second
    tasks_needed: int  # on each side, to find a gap of WORTH_FINDING
    adjusted_p_value: float | None = None  # for the number of lines
    reading: Reading = "no_control"


def line_of(
    method: Method,
    measure: str,
    exposed: Values,
    control: Values,
    repository_of: Callable[[str], str],
) -> EvidenceLine:
    is_change = measure == "drop"
    rates = [_rate(each, repository_of, is_change=is_change) for each in (exposed, control)]
    gap = None
    if rates[0] and rates[1]:
        gap = (difference_of_means if is_change else unpaired_difference)(rates[1], rates[0])
    # One task at each extreme is added, since a few that agree show no spread.
    extremes = (-1 if is_change else 0, 1)
    spreads = [
        pvariance([*map(float, each.values()), *extremes]) for each in (exposed, control) if each
    ]
    needed = tasks_to_find(WORTH_FINDING, 2 * fmean(spreads or [0.25]))
    return EvidenceLine(
        method=method,
        measure=measure,
        exposed=rates[0],
        control=rates[1],
        gap=gap,
        tasks_needed=needed,
    )


def _rate(values: Values, repository_of: Callable[[str], str], *, is_change: bool) -> Rate | None:
    """Its interval allows for repositories, where there are enough of them to tell."""
    shares = {task_id: float(value) for task_id, value in values.items()}
    if not (rate := share_rate(list(shares.values())) if not is_change else _change(values)):
        return None
    bounds = (-1 if is_change else 0, 1)
    wider = clustered_mean(shares, repository_of, (rate.low, rate.high), bounds)
    return rate.model_copy(update={"low": wider.low, "high": wider.high}) if wider else rate


def _change(values: Values) -> Rate | None:
    if not values:
        return None
    found = paired_difference(list(values.values()))
    return Rate(value=found.value, low=found.low, high=found.high, tasks=len(values))


def read_together(lines: Sequence[EvidenceLine]) -> list[EvidenceLine]:
    """Among a dozen lines, one would often stand out by chance."""
    lines = [line for line in lines if line.exposed or line.control]
    adjusted = iter(holm([line.gap.p_value for line in lines if line.gap]))
    return [_read(line, line.gap, next(adjusted)) if line.gap else line for line in lines]


def _read(line: EvidenceLine, gap: Difference, p_value: float) -> EvidenceLine:
    reading: Reading = "no_large_gap" if gap.high < WORTH_FINDING else "too_few"
    if p_value < SIGNIFICANT and not gap.low <= 0 <= gap.high:
        reading = "higher" if gap.value > 0 else "lower"
    return line.model_copy(update={"reading": reading, "adjusted_p_value": p_value})


class Pool:
    def __init__(self, places: Sequence[AnyPath], cutoff: date | None) -> None:
        self.cutoff = cutoff
        folders = {expand_path(place).resolve(): place for place in places}
        self._probes = {
            path: score_folder(ProbeFolder(path)) for path in folders if ProbeFolder(path).exists()
        }
        self._runs = [
            _run(given) for path, given in folders.items() if not ProbeFolder(path).exists()
        ]
        self.probed: dict[str, TaskProbes] = {}
        for task in (task for each in self._probes.values() for task in each.tasks):
            if self.probed.setdefault(task.task_id, task) is not task:
                raise InputError(f"--with: {task.task_id} is in two folders of probes. Give one.")
        self.tasks: dict[str, TaskRecord] = {}
        self.results: dict[str, list[AttemptResult]] = defaultdict(list)
        for run in self._runs:
            for task_id, record in run.tasks.items():
                if self.tasks.setdefault(task_id, record).content_hash != record.content_hash:
                    raise InputError(f"--with: {task_id} differs between the runs. Leave one out.")
            for result in run.results:
                self.results[result.task_id].append(result)
        self._repositories = {i: task.repository for i, task in self.probed.items()}
        self._repositories |= repository_names(self.tasks)
        self.is_control = {  # as the user has said, by the id of the task or of a twin's original
            task.twin_of or task.task_id: task.control
            for each in self._probes.values()
            if each.summary.control_tasks
            for task in each.tasks
        }

    @property
    def models(self) -> list[str]:
        configs = [*(run.config for run in self._runs), *(p.run for p in self._probes.values())]
        # An imported run has the name without its provider.
        return list({c.model.rpartition("/")[2]: c.model for c in configs if c}.values())

    def repository(self, task_id: str) -> str:
        return self._repositories[task_id]

    def is_late(self, created_at: date | None) -> bool:
        return bool(self.cutoff and created_at and created_at > self.cutoff)

    def is_unseen(self, task_id: str) -> bool:
        """A twin is as its original. What --control says comes before what task.yaml says."""
        record, task = self.tasks.get(task_id), self.tasks.get(task_id) or self.probed[task_id]
        original = (record.twin and record.twin.of) if record else self.probed[task_id].twin_of
        is_fresh = task.visibility == "private" or self.is_late(task.created_at)
        return self.is_control.get(original or task_id, is_fresh)

    def resolved(self, task_id: str) -> Fraction | None:
        return share([r.outcome == "resolved" for r in self.results[task_id] if r.is_graded])

    def premature(self, task_id: str) -> Fraction | None:
        verdicts = (result.targeting.verdict for result in self.results[task_id])
        return share([each == "premature" for each in verdicts if each != "not_assessable"])

    def stale(self, task_id: str) -> Fraction | None:
        return share([r.targeting.recalls_old_path for r in self.results[task_id] if r.is_graded])

    def warnings(self) -> Iterator[str]:
        if len(self.models) > 1:
            yield f"These are of different models, {' and '.join(self.models)}, so no gap holds."
        for run in self._runs:
            name, first = Path(run.name).resolve().name, self._runs[0]
            yield from run.caveats(name)
            if any(task.chosen_as for task in run.tasks.values()):
                yield f"The tasks of {name} were chosen by how another run ended, which skews them."
            if first.config and run.config:
                old, new = (comparable(c, _ANY_RUN_MAY_DIFFER) for c in (first.config, run.config))
                if keys := [key for key, *_ in differences(old, new)]:
                    settings = join_truncated(keys, 3)
                    yield f"{name} differs in {settings}, which may itself make a gap."
        for path, each in self._probes.items():
            if missing := each.summary.errors + each.summary.not_asked:
                yield f"{path.name} is incomplete, by {pluralize(missing, 'question')}."


def share(facts: Sequence[bool]) -> Fraction | None:
    return Fraction(sum(facts), len(facts)) if facts else None


def _run(place: AnyPath) -> ComparedRun:
    if expand_path(place).is_file():
        raise InputError(f"--with {place}: is a file. Name the folder of a run, or of probes.")
    return ComparedRun.read(place)
