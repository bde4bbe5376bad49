"""Weighing the evidence on memorization: each line that the runs and probes at hand allow."""

import calendar
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import date
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import NamedTuple, get_args

from swe_eval.errors import InputError
from swe_eval.report.compare.compared_run import ComparedRun
from swe_eval.report.memorization.answers import Probes, TaskProbes, load_probes_of, score_folder
from swe_eval.report.memorization.lines import EvidenceLine, Method, make_line, read_together
from swe_eval.report.scoring import repository_names
from swe_eval.store.probe_folder import ProbeFolder
from swe_eval.store.records import AttemptResult, TaskRecord
from swe_eval.store.resume import comparable, differences
from swe_eval.tasks.task import Disguise
from swe_eval.util.files import AnyPath, Record, expand_path
from swe_eval.util.formatting import join_truncated, pluralize
from swe_eval.util.option_names import option

_ANY_RUN_MAY_DIFFER = {"api_base", "price", "profile", "scaffold_name", "model", "seed", "image"}
_DATE_OR_MONTH = re.compile(r"(?P<year>\d{4})-(?P<month>\d\d?)(?:-(?P<day>\d\d?))?")


class _Measurement(NamedTuple):
    task_id: str
    is_control: bool
    value: Fraction | bool | None  # None: it was not measured on this task


class Memorization(Record):
    """The lines of evidence on one model, and what weakens them."""

    models: list[str]
    cutoff: date | None
    lines: list[EvidenceLine]
    warnings: list[str]
    # Of each task that its model in the first run was probed on: whether a passage came back.
    recalled: dict[str, bool] = {}
    # False: there is no cutoff, and --with named only other runs of the same tasks.
    asked_for: bool = True

    @property
    def is_worth_showing(self) -> bool:
        """Tell whether it was asked for, or has found a gap to measure all the same."""
        return self.asked_for or (len(self.models) == 1 and any(line.gap for line in self.lines))


class ProbeReport(Probes):
    """A scored folder of probes, with the evidence on memorization that it gives."""

    memorization: Memorization


def read_probes(
    run: AnyPath, *, cutoff: date | str | None = None, others: Sequence[AnyPath] = ()
) -> ProbeReport:
    """Read a folder that `probe` wrote, finished or not, as `report --format json` prints it."""
    probes = score_folder(ProbeFolder.open(run))
    return ProbeReport(**dict(probes), memorization=weigh([run, *others], cutoff))


def weigh(folders: Sequence[AnyPath], cutoff: date | str | None) -> Memorization:
    """Gather the evidence on memorization from one model's runs and probes."""
    results = _ModelResults(folders, _parse_cutoff(str(cutoff)) if cutoff else None)
    return Memorization(
        models=results.models,
        cutoff=results.cutoff,
        lines=read_together(
            [*_closed_book_lines(results), *_twin_lines(results), *_split_lines(results)]
        ),
        warnings=[*results.warnings(), *_warn_of_left_out(results)],
        recalled=results.recalled_by_first_model(),
    )


def _parse_cutoff(text: str) -> date:
    """Read a date, or a month as its last day, since cutoffs are mostly published as months."""
    if written := _DATE_OR_MONTH.fullmatch(text.strip()):
        year, month = int(written["year"]), int(written["month"])
        with suppress(ValueError):
            _, last_day = calendar.monthrange(year, month)
            return date(year, month, int(written["day"] or last_day))
    raise InputError(
        f"{option('cutoff')} '{text[:40]}': write it as YYYY-MM-DD, or YYYY-MM for a month's end."
    )


class _ModelResults:
    """The runs and probes of one model, read together, by task."""

    def __init__(self, folders: Sequence[AnyPath], cutoff: date | None) -> None:
        self.cutoff = cutoff
        self.probed: dict[str, TaskProbes] = {}
        self.tasks: dict[str, TaskRecord] = {}
        self.attempts: dict[str, list[AttemptResult]] = defaultdict(list)
        # As the user has said, by the id of the task or of a twin's original.
        self.is_control: dict[str, bool] = {}
        self.early_controls = 0  # that were public by the cutoff, and so are no controls
        self._probes: dict[Path, Probes] = {}
        self._runs: list[ComparedRun] = []
        for path, given in {expand_path(each).resolve(): each for each in folders}.items():
            if ProbeFolder(path).exists():
                self._add_probes(path)
            else:
                self._add_run(given)
        self._repositories = {task_id: task.repository for task_id, task in self.probed.items()}
        self._repositories |= repository_names(self.tasks)

    def _add_probes(self, path: Path) -> None:
        probes = score_folder(ProbeFolder(path))
        self._probes[path] = probes
        for task in probes.tasks:
            if task.task_id in self.probed:
                raise InputError(
                    f"{option('others')}: {task.task_id} is in two folders of probes. Give one."
                )
            self.probed[task.task_id] = task
            if probes.summary.control_tasks:
                is_early = task.control and self._was_public_by_cutoff(task)
                self.early_controls += is_early
                self.is_control[task.twin_of or task.task_id] = task.control and not is_early

    def _was_public_by_cutoff(self, task: TaskProbes) -> bool:
        is_dated = self.cutoff and task.created_at and task.visibility == "public"
        return bool(is_dated) and not self.is_late(task.created_at)

    def _add_run(self, folder: AnyPath) -> None:
        if expand_path(folder).is_file():
            raise InputError(
                f"{option('others', str(folder))}: is a file. "
                "Name the folder of a run, or of probes."
            )
        run = ComparedRun.read(folder)
        self._runs.append(run)
        for task_id, record in run.tasks.items():
            if task_id not in self.tasks or not self.tasks[task_id].is_known:
                self.tasks[task_id] = record
            elif record.is_known and not self.tasks[task_id].has_same_content(record):
                raise InputError(
                    f"{option('others')}: {task_id} differs between the runs. Leave one out."
                )
        for result in run.results:
            self.attempts[result.task_id].append(result)

    @property
    def models(self) -> list[str]:
        configs = [*(run.config for run in self._runs), *(p.run for p in self._probes.values())]
        return list({_bare_name(c.model): c.model for c in configs if c}.values())

    def recalled_by_first_model(self) -> dict[str, bool]:
        """Say which tasks the first run's model recalled, of those that it was probed on."""
        models = _model_by_task(self._runs[0]) if self._runs else {}
        return {
            task.task_id: task.recalled
            for probes in self._probes.values()
            for task in probes.tasks
            if task.recalled is not None
            and models.get(task.task_id) == _bare_name(probes.run.model)
        }

    def repository(self, task_id: str) -> str:
        return self._repositories[task_id]

    def is_late(self, created_at: date | None) -> bool:
        """Tell whether a task was created after the cutoff."""
        return bool(self.cutoff and created_at and created_at > self.cutoff)

    def is_unseen(self, task_id: str) -> bool:
        """Tell whether a task is a control, which the model cannot have seen.

        A twin counts as its original. What --control says comes before a task's visibility.
        """
        task = self.tasks.get(task_id) or self.probed[task_id]
        if isinstance(task, TaskProbes):
            original = task.twin_of
        else:
            original = task.twin.of if task.twin else None
        is_fresh = task.visibility == "private" or self.is_late(task.created_at)
        return self.is_control.get(original or task_id, is_fresh)

    def resolved(self, task_id: str) -> Fraction | None:
        """Give the share of a task's graded attempts that resolved it."""
        return _share_of([r.outcome == "resolved" for r in self.attempts[task_id] if r.is_graded])

    def premature(self, task_id: str) -> Fraction | None:
        """Give the share of a task's assessed attempts whose targeting was premature."""
        verdicts = (result.targeting.verdict for result in self.attempts[task_id])
        return _share_of([each == "premature" for each in verdicts if each != "not_assessable"])

    def stale(self, task_id: str) -> Fraction | None:
        """Give the share of a twin's graded attempts that asked for an old path."""
        return _share_of(
            [r.targeting.recalls_old_path for r in self.attempts[task_id] if r.is_graded]
        )

    def warnings(self) -> Iterator[str]:
        """Say what makes the runs and probes unfit to be read together."""
        if len(self.models) > 1:
            yield f"These are of different models, {' and '.join(self.models)}, so no gap holds."
        for run in self._runs:
            first = self._runs[0]
            name = Path(run.name).resolve().name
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


def _bare_name(model: str) -> str:
    """Give a model's name without its provider, as an imported run has it."""
    return model.rpartition("/")[2]


def _model_by_task(run: ComparedRun) -> dict[str, str]:
    """Give the bare name of the model at each task that one model alone attempted.

    An import may pool several models.
    """
    pooled = run.config.model.split(", ") if run.config else []
    models = defaultdict(set)
    for result in run.results:
        models[result.task_id].update([result.model] if result.model in pooled else pooled)
    return {task_id: _bare_name(own.pop()) for task_id, own in models.items() if len(own) == 1}


def _share_of(facts: Sequence[bool]) -> Fraction | None:
    return Fraction(sum(facts), len(facts)) if facts else None


def _line_from(
    results: _ModelResults, method: Method, measure: str, measurements: Iterable[_Measurement]
) -> EvidenceLine:
    exposed: dict[str, Fraction] = {}
    control: dict[str, Fraction] = {}
    for task_id, is_control, value in measurements:
        if value is not None:
            side = control if is_control else exposed
            side[task_id] = Fraction(value)
    return make_line(method, measure, exposed, control, results.repository)


def _closed_book_lines(results: _ModelResults) -> Iterator[EvidenceLine]:
    """Give a line for each probe of memory, and one for twins that drew their old paths."""

    def measure(
        tasks: Iterable[TaskProbes], value_of: Callable[[TaskProbes], Fraction | bool | None]
    ) -> list[_Measurement]:
        return [_Measurement(t.task_id, results.is_unseen(t.task_id), value_of(t)) for t in tasks]

    originals = [task for task in results.probed.values() if not task.twin_of]
    twins = [task for task in results.probed.values() if task.twin_of]
    for name, probe in load_probes_of(results.probed.values()).items():
        if probe.evidence != "none":
            hits = measure(originals, partial(TaskProbes.hit_share, probe=name))
            yield _line_from(results, "closed_book", name, hits)
    yield _line_from(results, "closed_book", "recalled", measure(originals, lambda t: t.recalled))
    yield _line_from(results, "rename", "stale_answer", measure(twins, lambda t: t.stale))


def _original_of(results: _ModelResults, task: TaskRecord) -> TaskRecord | None:
    """Find the task that a twin was made from, if some run has it unchanged."""
    if not task.twin:
        return None
    original = results.tasks.get(task.twin.of)
    return original if original and original.content_hash == task.twin.content_hash else None


def _twin_lines(results: _ModelResults) -> Iterator[EvidenceLine]:
    """Give the drop for each kind of disguise, and how often an old path was opened."""
    for how in get_args(Disguise):
        twins = [task for task in results.tasks.values() if task.twin and task.twin.how == how]
        drops, stale = [], []
        for twin in twins:
            is_unseen = results.is_unseen(twin.id)
            stale.append(_Measurement(twin.id, is_unseen, results.stale(twin.id)))
            original = _original_of(results, twin)
            before = results.resolved(original.id) if original else None
            after = results.resolved(twin.id)
            if before is not None and after is not None:
                drops.append(_Measurement(twin.id, is_unseen, before - after))
        yield _line_from(results, how, "drop", drops)
        if how == "rename":
            yield _line_from(results, how, "stale_path", stale)


def _split_lines(results: _ModelResults) -> Iterator[EvidenceLine]:
    """Split the tasks by date, by visibility and by --control, and compare the two sides."""
    tasks = [task for task in results.tasks.values() if not task.twin]
    dated = [task for task in tasks if results.cutoff and task.created_at]
    splits: dict[Method, dict[str, bool]] = {  # whether each task is on the control's side
        "cutoff": {task.id: results.is_late(task.created_at) for task in dated},
        "visibility": {task.id: task.visibility == "private" for task in tasks if task.visibility},
        "control": {t.id: results.is_control[t.id] for t in tasks if t.id in results.is_control},
    }
    if splits["control"] == splits["visibility"]:  # the same line twice would look like two
        del splits["control"]
    for method, sides in splits.items():
        for measure, value_of in (("resolved", results.resolved), ("premature", results.premature)):
            values = [_Measurement(i, is_control, value_of(i)) for i, is_control in sides.items()]
            yield _line_from(results, method, measure, values)


def _warn_of_left_out(results: _ModelResults) -> Iterator[str]:
    twins = [task for task in results.tasks.values() if task.twin]
    if alone := sum(not _original_of(results, twin) for twin in twins):
        yield (
            f"The drop leaves out {pluralize(alone, 'twin')}, as no run here has the original that "
            "each was made from. Add it with --with."
        )
    attempts = (attempt for own in results.attempts.values() for attempt in own)
    if excused := sum(attempt.targeting.was_led_to_old_path for attempt in attempts):
        yield (
            f"Not counted as opening an old path, since a name may have suggested it: "
            f"{pluralize(excused, 'attempt')}. Their stale_path flags say which name."
        )
    if not results.cutoff:
        return
    if results.early_controls:
        count = pluralize(results.early_controls, "task")
        yield f"Probed as a control, but public by the cutoff and so taken to be seen: {count}."
    tasks = [task for task in results.tasks.values() if not task.twin]
    if undated := sum(not task.created_at for task in tasks):
        yield f"The split by date leaves out {pluralize(undated, 'task')} with no created_at."
    probed = (task for i, task in results.probed.items() if i not in results.is_control)
    if undated := sum(not (task.created_at or task.twin_of or task.visibility) for task in probed):
        yield f"Probed with no created_at, and taken to be seen: {pluralize(undated, 'task')}."
    early = (task for task in tasks if task.created_at and not results.is_late(task.created_at))
    if private := sum(task.visibility == "private" for task in early):
        count = pluralize(private, "task")
        yield f"Before the cutoff, but private and so not likely seen: {count}."
