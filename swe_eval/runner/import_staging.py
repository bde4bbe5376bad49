"""Matching another tool's trajectories, patches and outcomes with each other, and with tasks."""

import hashlib
import logging
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from tempfile import mkdtemp

from swe_eval.errors import InputError
from swe_eval.patch.diff import changes_in, mend_patch
from swe_eval.runner.import_reading import Encoded, FoundLines, read_trial, reading_files
from swe_eval.runner.import_tasks import TaskMatcher
from swe_eval.store.attempt_folder import AttemptFolder
from swe_eval.store.outcomes import Published, make_grade
from swe_eval.store.records import Reported
from swe_eval.store.run_folder import RunFolder
from swe_eval.trajectory.events import ImportedFrom
from swe_eval.trajectory.formats.agent_logs import NamedPaths
from swe_eval.trajectory.formats.beside import FilesBeside
from swe_eval.trajectory.formats.detect import KNOWN, candidate_files
from swe_eval.trajectory.formats.found import Found, OwnScore
from swe_eval.trajectory.formats.harbor import Trial, find_trials
from swe_eval.trajectory.formats.transcript import Recorded
from swe_eval.trajectory.log import as_line, start_of
from swe_eval.util.atomic_write import write_atomically
from swe_eval.util.formatting import join_truncated, pluralize
from swe_eval.util.option_names import option
from swe_eval.util.processes import in_processes, workers_for

log = logging.getLogger(__name__)

_NEVER_TRAJECTORIES = ("report.json", "result.json", "config.json", "ctrf.json", "lock.json")


class ImportStaging:
    """The attempts of an import, gathered in a scratch folder before any is stored."""

    def __init__(
        self, scratch: Path, tasks: TaskMatcher, *, one_each: bool, with_own_outcomes: bool
    ) -> None:
        """If `with_own_outcomes`, an attempt gets the outcome that its own file gives it."""
        self._scratch, self._tasks = scratch, tasks
        self._one_each, self._with_own_outcomes = one_each, with_own_outcomes
        self.attempts: dict[str, list[AttemptFolder]] = defaultdict(list)
        self.origins: set[ImportedFrom] = set()
        self.skipped: dict[str, str] = {}
        self.unmatched: set[str] = set()
        self._digests: dict[str, set[bytes]] = defaultdict(set)  # of each task's trajectories
        self._first_places: dict[str, str] = {}  # of each task's first attempt
        self._trials: set[object] = set()  # the identity of each Harbor trial that was added
        self._beside = FilesBeside()
        self._doubts: dict[str, list[str]] = defaultdict(list)  # the tasks that each is about
        self._unknown_files: list[Path] = []

    def read(self, paths: Sequence[Path]) -> None:
        """Read the Harbor trials under `paths`, and the trajectories that belong to none."""
        named = NamedPaths(paths)
        for path in paths:
            self._read_path(path, named)

    def _read_path(self, path: Path, named: NamedPaths) -> None:
        trials, problems = find_trials(path)
        for place, problem in problems.items():
            self._skip(place, str(problem))
        self._add_trials(trials, path)
        taken = {*problems, *(trial.folder for trial in trials)}
        has_found_any = bool(trials)
        unknown_files = []
        files = [f for f in candidate_files(path, named) if taken.isdisjoint((f, *f.parents))]
        with reading_files(files) as contents_of_each:
            for file, contents in zip(files, contents_of_each, strict=True):
                if self._add_file(file, contents):
                    has_found_any = True
                elif file == path:
                    for_patches = f"For patches, use {option('predictions')}."
                    self._skip(file, f"{file}: is no trajectory of {KNOWN}. {for_patches}")
                elif file.name not in _NEVER_TRAJECTORIES:
                    unknown_files.append(file)
        self._sort_out(unknown_files)
        if path.is_dir() and not has_found_any and not self.skipped:
            self._skip(path, f"{path}: holds no trajectory of {KNOWN}.")

    def _add_file(self, file: Path, contents: Iterator[FoundLines | InputError]) -> bool:
        """Add the trajectories in a file, and say whether it has any, readable or not."""
        first_two = list(islice(contents, 2))
        for each in chain(first_two, contents):
            if isinstance(each, InputError):
                self._skip(file, str(each))
                continue
            found, later = each
            if len(first_two) == 1:
                found = replace(found, recorded=self._beside.complete(found.recorded, file))
            if task_id := self._tasks.match(found):
                self._add_found(task_id, found, later)
            else:
                self.unmatched.add(found.own_task_id())
        return bool(first_two)

    def _sort_out(self, unknown_files: Sequence[Path]) -> None:
        """Count a file in an unknown format as unread if its task has no trajectory."""
        for file in unknown_files:
            names = (file.name.partition(".")[0], file.parent.name)
            if any(self._tasks.is_expected(n) and not self._digests.get(n) for n in names):
                self._skip(file, f"{file}: is no trajectory of {KNOWN}.")
            else:
                self._unknown_files.append(file)

    def _add_trials(self, trials: Sequence[Trial], named: Path) -> None:
        """Add each Harbor trial that is of a chosen task, and is no copy."""
        chosen = []
        for trial in trials:
            task_id = self._tasks.match_name(trial.task_name)
            task_id = task_id or self._tasks.match_name(trial.task_folder_name)
            if not task_id:
                self.unmatched.add(trial.task_name)
            elif trial.identity not in self._trials:
                self._trials.add(trial.identity)
                chosen.append((task_id, trial))
        workers = workers_for(len(chosen))
        with in_processes(lambda each: read_trial(each[1], named), chosen, workers) as read:
            for (task_id, trial), (recorded, problems) in zip(chosen, read, strict=True):
                self._add_trial(task_id, trial, recorded, problems)

    def _add_trial(
        self, task_id: str, trial: Trial, recorded: Encoded | None, problems: list[InputError]
    ) -> None:
        """Make an attempt of a Harbor trial, even if it has no trajectory."""
        attempt = self._new_attempt(task_id, str(trial.folder))
        score = None
        try:
            score = trial.score() if self._with_own_outcomes else None
        except InputError as error:
            problems.append(error)
        for problem in problems:
            self._skip(trial.folder, str(problem))
        if (patch := trial.patch()) is not None:
            attempt.save_patch(patch, {})
        if recorded:
            self._digests[task_id].add(_digest_of(recorded, None))
            _save_trajectory(attempt, recorded)
        origin, ending = trial.origin(), trial.ending()
        logs = recorded.start.origin if recorded else None
        self.origins.add(ImportedFrom(tool=origin.tool, model=(logs or origin).model))
        stop_reason = ending[0] if ending else None
        reported = Reported(stop_reason=stop_reason, cost_usd=origin.cost_usd, tokens=origin.usage)
        _save_score(attempt, score, reported)

    def take_up(self, run: RunFolder) -> None:
        """Take in what an earlier import brought, for later tasks, outcomes or patches."""
        for task_id in sorted(filter(self._tasks.match_name, run.tasks())):
            for old in run.attempts(task_id):
                attempt = self._new_attempt(task_id, str(old.path))
                events, patch = old.events(), old.patch()
                if start := start_of(events):
                    self._add_trajectory(attempt, Encoded.of(Recorded(start, events[1:], patch)))
                elif patch is not None:
                    attempt.save_patch(patch, {})

    def add_patches(self, given: Mapping[str, bytes], published: Published) -> None:
        """Give each attempt its patch. A patch or a verdict with no trajectory is an attempt."""
        lacking = sorted(self._tasks.coverable(given, published) - self.attempts.keys())
        added = [i for i in lacking if i in given or published.has_verdict(i)]
        for task_id in added:
            self._new_attempt(task_id, "the patches or outcomes")
        if self.origins:
            _warn(added, "there is a patch or an outcome, which counts, but no trajectory")
        differing = []
        for task_id, (attempt, *_) in self.attempts.items():
            staged = attempt.patch()
            offered = (given.get(task_id), staged, published.patch(task_id))
            if patches := [patch for patch in offered if patch is not None]:
                if patches[0] != staged:
                    attempt.save_patch(patches[0], {})
                if reward := attempt.grade():
                    changes = {"changes": changes_in(patches[0])}
                    attempt.save_grade(reward.model_copy(update=changes))
            elif task_id in published.empty_patches:
                attempt.save_patch(b"", {})
            if len({mend_patch(patch).strip() for patch in patches}) > 1:
                differing.append(task_id)
        _warn(
            differing,
            "the trajectory, the predictions and the logs do not hold the same patch, so they may "
            "be of different runs",
        )

    def add_outcomes(self, published: Published) -> None:
        """Give each attempt its published verdict, and warn of those that cannot be right."""
        impossible, unreadable = [], []
        for task_id, (attempt, *_) in self.attempts.items():
            patch = attempt.patch()
            if graded := published.grade(task_id, self._tasks.get(task_id), patch):
                grade, test_output = graded
                attempt.save_grade(grade, test_output)
                if grade.resolved and patch == b"":
                    impossible.append(task_id)
                silent = set(grade.tests.values()) <= {"missing"}
                if test_output and silent and task_id not in published.grades:
                    unreadable.append(task_id)
        _warn(impossible, "an empty patch is given as resolved, so check whose outcomes these are")
        _warn(
            unreadable,
            "there is no report.json, and no result in the log, which counts as unresolved. "
            "Check that the logs are whole",
        )

    def warn(self, other_inputs: Collection[Path]) -> None:
        """Say what was not used, and which files passed over may be the missing trajectories."""
        for doubt, task_ids in self._doubts.items():
            _warn(list(dict.fromkeys(task_ids)), doubt)
        inputs = {path.resolve() for path in other_inputs}
        files = [str(file) for file in self._unknown_files if file.resolve() not in inputs]
        attempts = (attempt for own in self.attempts.values() for attempt in own)
        if files and not all(attempt.trajectory_path.exists() for attempt in attempts):
            log.warning(
                "Some attempts have no trajectory, and these files are in no known format: %s",
                join_truncated(files, 5),
            )

    def require_some(self, unmatched: Collection[str]) -> None:
        """Refuse an import that would be empty. `unmatched` are ids of patches and outcomes."""
        if self.unmatched and not self.origins:
            names = join_truncated(sorted(self.unmatched), 5)
            raise InputError(
                f"No trajectory is of a chosen task. They are of {names}. "
                f"Check {option('tasks')} and {option('ids')}; a file that names no task must be "
                "named after it."
            )
        if self.attempts:
            return
        if self.skipped:
            raise InputError("\n".join(list(self.skipped.values())[:5]))
        if unmatched:
            raise InputError(
                f"No patch or outcome is of a chosen task. They are of "
                f"{join_truncated(sorted(unmatched), 5)}. "
                f"Check {option('tasks')} and {option('ids')}."
            )
        raise InputError(
            "There is nothing to import. Name trajectories, patches with "
            f"{option('predictions')}, or {option('outcomes')}."
        )

    def _skip(self, file: Path, problem: str) -> None:
        named = str(file) if problem.startswith(str(file)) else ""  # or one that is read with it
        place, _, _ = problem.removeprefix(named).partition(": ")
        self.skipped[f"{named}{place}"] = problem.partition("\n")[0]

    def _add_found(self, task_id: str, found: Found, later: bytes) -> None:
        """Make an attempt of a trajectory, unless it is a copy."""
        recorded = Encoded(found.recorded.start, later, found.recorded.patch)
        digest = _digest_of(recorded, found.row)
        if digest in self._digests[task_id]:
            return
        self._digests[task_id].add(digest)
        attempt = self._new_attempt(task_id, found.place)
        self._add_trajectory(attempt, recorded)
        if self._with_own_outcomes:
            _save_score(attempt, found.score, Reported())
        if found.doubt:
            self._doubts[found.doubt].append(task_id)

    def _add_trajectory(self, attempt: AttemptFolder, recorded: Encoded) -> None:
        _save_trajectory(attempt, recorded)
        if origin := recorded.start.origin:
            self.origins.add(ImportedFrom(tool=origin.tool, model=origin.model))

    def _new_attempt(self, task_id: str, place: str) -> AttemptFolder:
        if self.attempts[task_id] and self._one_each:
            raise InputError(
                f"{task_id} is in both {self._first_places[task_id]} and {place}, and an "
                "outcome or a prediction can be of only one. Import each run by itself."
            )
        self._first_places.setdefault(task_id, place)
        path = Path(mkdtemp(dir=self._scratch))
        attempt = AttemptFolder(path, task_id, len(self.attempts[task_id]) + 1)
        self.attempts[task_id].append(attempt)
        return attempt


def _digest_of(recorded: Encoded, row: str | None) -> bytes:
    """Give what a trajectory has in common with its copies alone."""
    parts = [recorded.later, recorded.patch or b"", (row or "").encode()]
    return hashlib.sha256(b"".join(parts)).digest()


def _save_trajectory(attempt: AttemptFolder, recorded: Encoded) -> None:
    numbered = {"task_id": attempt.task_id, "attempt": attempt.number}
    start = as_line(recorded.start.model_copy(update=numbered))
    write_atomically(attempt.trajectory_path, start + recorded.later)
    if recorded.patch is not None:
        attempt.save_patch(recorded.patch, {})


def _save_score(attempt: AttemptFolder, score: OwnScore | None, reported: Reported) -> None:
    """Store the outcome that an attempt's own tool gave it, and what else that `reported`."""
    if score and score.resolved is None:
        attempt.save_error(score.detail)
    elif score:
        changes = {"changes": changes_in(attempt.patch() or b"")}
        grade = make_grade(bool(score.resolved), score.detail).model_copy(update=changes)
        attempt.save_grade(grade, score.test_output)
        reported = reported.model_copy(update={"reward": score.reward})
    if reported != Reported():
        attempt.save_reported(reported)


def _warn(task_ids: Sequence[str], problem: str) -> None:
    if task_ids:
        log.warning(
            "For %s, %s: %s",
            pluralize(len(task_ids), "task"),
            problem,
            join_truncated(task_ids, 10),
        )
