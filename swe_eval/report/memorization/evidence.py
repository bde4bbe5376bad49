"""Each line that the runs and probes at hand allow."""

from __future__ import annotations

import calendar
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import date
from fractions import Fraction
from functools import partial
from typing import TYPE_CHECKING, get_args

from swe_eval.errors import InputError
from swe_eval.report.memorization.answers import Probes, TaskProbes, load_probes_of, score_folder
from swe_eval.report.memorization.lines import EvidenceLine, Method, line_of, read_together
from swe_eval.store.probe_folder import ProbeFolder
from swe_eval.store.records import TaskRecord
from swe_eval.tasks.task import Disguise
from swe_eval.util.files import AnyPath, Record
from swe_eval.util.formatting import pluralize

if TYPE_CHECKING:
    from swe_eval.report.memorization.lines import Pool

Measured = Iterable[tuple[str, bool, Fraction | bool | None]]  # a task, if it is a control, a value


class Memorization(Record):
    models: list[str]
    cutoff: date | None
    lines: list[EvidenceLine]
    warnings: list[str]


class ProbeReport(Probes):
    memorization: Memorization


def read_probes(
    run: AnyPath, *, cutoff: date | str | None = None, others: Sequence[AnyPath] = ()
) -> ProbeReport:
    """What `report --format json` prints for a folder that `probe` wrote. It may be unfinished."""
    probes = score_folder(ProbeFolder.open(run))
    return ProbeReport(**dict(probes), memorization=weigh([run, *others], cutoff))


def weigh(places: Sequence[AnyPath], cutoff: date | str | None) -> Memorization:
    from swe_eval.report.memorization.lines import Pool  # slow, and a plain report needs none

    pool = Pool(places, _last_day(str(cutoff)) if cutoff else None)
    return Memorization(
        models=pool.models,
        cutoff=pool.cutoff,
        lines=read_together([*_closed_book(pool), *_twins(pool), *_splits(pool)]),
        warnings=[*pool.warnings(), *_left_out(pool)],
    )


def _last_day(text: str) -> date:
    """Cutoffs are mostly published as months."""
    with suppress(ValueError):
        if found := re.fullmatch(r"(\d{4})-(\d\d?)(?:-(\d\d?))?", text.strip()):
            year, month = int(found[1]), int(found[2])
            return date(year, month, int(found[3] or calendar.monthrange(year, month)[1]))
    raise InputError(
        f"--cutoff '{text[:40]}': write it as YYYY-MM-DD, or YYYY-MM for a month's end."
    )


def _line(pool: Pool, method: Method, measure: str, measured: Measured) -> EvidenceLine:
    sides: tuple[dict[str, Fraction], dict[str, Fraction]] = ({}, {})
    for task_id, is_control, value in measured:
        if value is not None:
            sides[is_control][task_id] = Fraction(value)
    return line_of(method, measure, *sides, pool.repository)


def _closed_book(pool: Pool) -> Iterator[EvidenceLine]:
    def line(
        method: Method, measure: str, value: Callable[[TaskProbes], Fraction | bool | None]
    ) -> EvidenceLine:
        measured = (
            (i, pool.is_unseen(i), value(task))
            for i, task in pool.probed.items()
            if bool(task.twin_of) == (method == "rename")
        )
        return _line(pool, method, measure, measured)

    for name, probe in load_probes_of(pool.probed.values()).items():
        if probe.evidence != "none":
            yield line("closed_book", name, partial(TaskProbes.hit_share, probe=name))
    yield line("closed_book", "recalled", lambda task: task.recalled)
    yield line("rename", "stale_answer", lambda task: task.stale)


def _original(pool: Pool, task: TaskRecord) -> TaskRecord | None:
    found = pool.tasks.get(task.twin.of) if task.twin else None
    return found if found and task.twin and found.content_hash == task.twin.content_hash else None


def _twins(pool: Pool) -> Iterator[EvidenceLine]:
    for how in get_args(Disguise):
        drops, stale = [], []
        for task in (t for t in pool.tasks.values() if t.twin and t.twin.how == how):
            original = _original(pool, task)
            is_unseen = pool.is_unseen(task.id)
            stale.append((task.id, is_unseen, pool.stale(task.id)))
            before, after = pool.resolved(original.id) if original else None, pool.resolved(task.id)
            if before is not None and after is not None:
                drops.append((task.id, is_unseen, before - after))
        yield _line(pool, how, "drop", drops)
        if how == "rename":
            yield _line(pool, how, "stale_path", stale)


def _splits(pool: Pool) -> Iterator[EvidenceLine]:
    plain = [task for task in pool.tasks.values() if not task.twin]
    splits: dict[Method, dict[str, bool]] = {
        "cutoff": {t.id: pool.is_late(t.created_at) for t in plain if pool.cutoff and t.created_at},
        "visibility": {t.id: t.visibility == "private" for t in plain if t.visibility},
        "control": {t.id: pool.is_control[t.id] for t in plain if t.id in pool.is_control},
    }
    if splits["control"] == splits["visibility"]:  # the same line twice would look like two
        del splits["control"]
    for method, sides in splits.items():
        for measure, value in (("resolved", pool.resolved), ("premature", pool.premature)):
            yield _line(pool, method, measure, ((i, side, value(i)) for i, side in sides.items()))


def _left_out(pool: Pool) -> Iterator[str]:
    tasks = list(pool.tasks.values())
    if alone := sum(bool(task.twin) and not _original(pool, task) for task in tasks):
        yield (
            f"The drop leaves out {pluralize(alone, 'twin')}, as no run here has the original that "
            "each was made from. Add it with --with."
        )
    found = (result.targeting for results in pool.results.values() for result in results)
    if excused := sum(each.was_led_to_old_path for each in found):
        yield (
            f"Not counted as opening an old path, since a name may have suggested it: "
            f"{pluralize(excused, 'attempt')}. Their stale_path flags say which name."
        )
    plain = [task for task in tasks if pool.cutoff and not task.twin]
    if undated := sum(not task.created_at for task in plain):
        yield f"The split by date leaves out {pluralize(undated, 'task')} with no created_at."
    probed = (task for i, task in pool.probed.items() if pool.cutoff and i not in pool.is_control)
    if undated := sum(not (task.created_at or task.twin_of or task.visibility) for task in probed):
        yield f"Probed with no created_at, and taken to be seen: {pluralize(undated, 'task')}."
    early = (task for task in plain if task.created_at and not pool.is_late(task.created_at))
    if private := sum(task.visibility == "private" for task in early):
        count = pluralize(private, "task")
        yield f"Before the cutoff, but private and so not likely seen: {count}."
