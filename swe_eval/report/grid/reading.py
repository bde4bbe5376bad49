"""Filling in the grid of tasks by runs: from a comparison, from --with, or from a run's audits."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from swe_eval.errors import InputError
from swe_eval.report.compare.compared_run import ComparedRun, is_same_task
from swe_eval.report.compare.names import name_runs
from swe_eval.report.grid.grid import CellState, GridCell, GridTask, TaskGrid, make_grid, make_task
from swe_eval.report.scoring import ScoredOutcome
from swe_eval.report.soundness import (
    UNSOUND,
    VERDICT_MEANINGS,
    Soundness,
    describe_flaws,
    pool_soundness,
)
from swe_eval.store.other_runs import are_related
from swe_eval.store.outcomes import read_published
from swe_eval.store.probe_folder import ProbeFolder
from swe_eval.store.run_folder import RunFolder
from swe_eval.tasks.audit import OtherRun
from swe_eval.util.files import AnyPath, expand_path
from swe_eval.util.formatting import pluralize
from swe_eval.util.option_names import option

log = logging.getLogger(__name__)

_NOT_ATTEMPTED = GridCell(state="not_attempted")
_NO_VERDICT = GridCell(state="no_verdict")
_CHANGED = GridCell(state="changed")


def grid_of_comparison(named_runs: Mapping[str, ComparedRun]) -> TaskGrid:
    """Make the grid of every task that any of the runs covers."""
    names, runs = list(named_runs), list(named_runs.values())
    columns = [_cells_of(run) for run in runs]
    tasks = []
    for task_id in sorted({task_id for column in columns for task_id in column}):
        cells = [column.get(task_id, _NOT_ATTEMPTED) for column in columns]
        # A run that never tried its own version of the task mixes nothing in.
        graded = [run for run, cell in zip(runs, cells, strict=True) if cell.has_verdict]
        changed = not _have_same_task(task_id, graded)
        tasks.append(make_task(task_id, cells, *_find_flaw(task_id, runs), changed=changed))
    # The comparison has its own warnings on each run.
    return make_grid(names, tasks, [])


def grid_of_run(run: ComparedRun, peers: Mapping[Path, ComparedRun]) -> TaskGrid | None:
    """Make the grid of a run's tasks, with its `peers` or else with the runs that it remembers."""
    if peers:
        names = name_runs([run, *peers.values()])
        columns = [_cells_beside(run, peer) for peer in peers.values()]
        warnings = list(_warn_of_peers(names[1:], peers.values(), columns))
    else:
        remembered = _remembered_cells(run)
        # Only the last parts of their paths are on record, which are in no folder here.
        names = name_runs([run, *(ComparedRun(f"/{name}", {}) for name in remembered)])
        columns = list(remembered.values())
        warnings = []
    if not columns:
        return None
    # An audit keeps only verdicts, so it cannot tell an error from no attempt.
    absent = _NOT_ATTEMPTED if peers else _NO_VERDICT
    tasks: list[GridTask] = []
    for task_id, own in sorted(_cells_of(run).items()):
        cells = [own, *(column.get(task_id, absent) for column in columns)]
        tasks.append(make_task(task_id, cells, *_find_flaw(task_id, [run])))
    return make_grid(names, tasks, warnings)


def read_peers(run: ComparedRun, others: Sequence[AnyPath]) -> dict[Path, ComparedRun]:
    """Read those of `others` that are other runs of the same tasks, or their outcomes.

    Raises InputError for outcomes of other tasks. A run of other tasks may be twins or controls,
    and is passed over, as are probes.
    """
    peers = {}
    for path, given in {expand_path(each).resolve(): each for each in others}.items():
        if not path.exists():
            raise InputError(
                f"{option('others', str(given))}: does not exist. "
                "Name a run, a file of outcomes or a folder of probes."
            )
        if ProbeFolder(path).exists() or _is_run_itself(run, path):
            continue
        if path.is_dir() and not RunFolder(path).exists():
            logs = read_published(path, run.tasks, given_as="others")
            for problem in logs.skipped.values():
                log.warning("%s", problem)
            peer = ComparedRun.of_published(str(given), logs)
        else:
            peer = ComparedRun.read(given)
        if peer.lists_only_resolved and are_related(set(peer.attempts), run.tasks):
            peer = peer.failing_the_rest_of(run.tasks)
        if run.tasks.keys() & (peer.attempts.keys() | peer.tasks.keys()):
            peers[path] = peer
        elif not peer.folder:
            raise InputError(
                f"{option('others', str(given))}: has no outcome of this run's tasks, such as "
                f"{min(run.tasks, default='')}. Name outcomes of the same tasks."
            )
        elif not _may_show_memorization(run, peer):
            log.warning(
                "%s has none of this run's tasks, so it cannot show which can be won.", given
            )
    return peers


def _may_show_memorization(run: ComparedRun, other: ComparedRun) -> bool:
    """Tell whether a run of other tasks looks like this one's twins, originals or controls."""
    models = {each.config.model.rpartition("/")[2] for each in (run, other) if each.config}
    return len(models) == 1 or any(t.twin for each in (run, other) for t in each.tasks.values())


def has_changed_tasks(run: ComparedRun, peer: ComparedRun) -> bool:
    return not all(_have_same_task(task_id, [run, peer]) for task_id in run.tasks)


def _is_run_itself(run: ComparedRun, path: Path) -> bool:
    """Tell whether a resolved path names this run, by its folder or by its run.json."""
    folder = path.parent if path.name == "run.json" else path
    return run.folder is not None and run.folder.path.resolve() == folder


def _cells_of(run: ComparedRun) -> dict[str, GridCell]:
    """Give a cell for each task that a run covers."""
    outcomes: dict[str, dict[int, ScoredOutcome]] = defaultdict(dict)
    for task_id, attempts in run.attempts.items():
        for each in attempts:
            is_error = (each.task_id, each.attempt) in run.harness_errors
            outcomes[task_id][each.attempt] = "error" if is_error else each.outcome
    # What has begun and is in no rate yet has no verdict, which is not the same as no attempt.
    for result in run.results:
        if not result.is_graded:
            outcomes[run.compared_as(result)].setdefault(result.attempt, result.outcome)
    planned = [task_id for task_id, task in run.tasks.items() if not task.not_submitted]
    return {
        task_id: _make_cell(outcomes[task_id], has_pages=run.folder is not None)
        for task_id in {*outcomes, *planned}
    }


def _make_cell(outcomes: Mapping[int, ScoredOutcome], has_pages: bool) -> GridCell:
    """Sum up a run's attempts at one task, which `outcomes` gives by their numbers."""
    states: dict[ScoredOutcome, CellState] = {  # the first that any attempt has decides
        "resolved": "solved",
        "unresolved": "failed",
        "error": "error",
        "ungraded": "no_verdict",
    }
    every = list(outcomes.values())
    for outcome, state in states.items():
        if outcome in every:
            first = min(number for number, each in outcomes.items() if each == outcome)
            return GridCell(
                state=state,
                resolved=every.count("resolved"),
                graded=every.count("resolved") + every.count("unresolved"),
                ungraded=every.count("error") + every.count("ungraded"),
                attempt=first if has_pages else None,
            )
    return _NOT_ATTEMPTED


def _cells_beside(run: ComparedRun, peer: ComparedRun) -> dict[str, GridCell]:
    """Give a peer's cells for a run's tasks, without its verdicts on other versions of them."""
    cells = {task_id: cell for task_id, cell in _cells_of(peer).items() if task_id in run.tasks}
    for task_id, cell in cells.items():
        if cell.has_verdict and not _have_same_task(task_id, [run, peer]):
            cells[task_id] = _CHANGED
    return cells


def _have_same_task(task_id: str, runs: Iterable[ComparedRun]) -> bool:
    return is_same_task(task_id, [run.tasks[task_id] for run in runs if task_id in run.tasks])


def _remembered_cells(run: ComparedRun) -> dict[str, dict[str, GridCell]]:
    """Give the cells of the runs that `analyze --with` named, by run and then by task.

    Those that `tasks audit --with` named are left out, since this very run may be among them.
    """
    columns: dict[str, dict[str, GridCell]] = defaultdict(dict)
    for task_id, task in run.tasks.items():
        if task.audit and task.audit.has_own_runs:
            for other in task.audit.other_runs:
                columns[other.name][task_id] = _remembered_cell(other)
    return columns


def _remembered_cell(other: OtherRun) -> GridCell:
    state: CellState = "solved" if other.resolved else "failed"
    return GridCell(state=state, resolved=other.resolved, graded=other.attempts)


def _find_flaw(task_id: str, runs: Sequence[ComparedRun]) -> tuple[Soundness, str]:
    """Give the worst verdict that the runs' audits have on a task, and the reason for it."""
    verdict = pool_soundness(run.verdict_on(task_id) for run in runs)
    if verdict not in UNSOUND:
        return verdict, ""
    for run in runs:
        audit = run.tasks[task_id].audit if task_id in run.tasks else None
        if audit and audit.verdict == verdict:
            return verdict, describe_flaws(audit.flaws)
    return verdict, f"{VERDICT_MEANINGS[verdict]}."  # a saved report is read for its verdicts alone


def _warn_of_peers(
    names: Sequence[str], peers: Iterable[ComparedRun], columns: Sequence[Mapping[str, GridCell]]
) -> Iterator[str]:
    for name, peer, column in zip(names, peers, columns, strict=True):
        if peer.lists_only_resolved:
            yield f"{name} lists only what it resolved, so it is taken to have failed the rest."
        if (fork := peer.config and peer.config.fork) and (fork.hint or fork.follows_a_hint):
            yield f"{name} was given a hint, so it may solve what this run could not."
        if changed := sum(cell.state == "changed" for cell in column.values()):
            yield f"Not counted, as {name} had another version: {pluralize(changed, 'task')}."
