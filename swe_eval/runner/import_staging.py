"""Matching another tool's trajectories, patches and outcomes with each other, and with tasks."""

import hashlib
import logging
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from swe_eval.errors import InputError
from swe_eval.patch.diff import changes_in, mend_patch
from swe_eval.store.outcomes import Published, find_trials
from swe_eval.store.run_folder import AttemptFolder, RunFolder
from swe_eval.tasks.task import Task
from swe_eval.trajectory.events import ImportedFrom
from swe_eval.trajectory.formats.detect import KNOWN, Found, candidate_files, read_file
from swe_eval.trajectory.formats.transcript import Recorded
from swe_eval.trajectory.log import as_line, start_of
from swe_eval.util.atomic_write import write_atomically
from swe_eval.util.formatting import join_truncated, pluralize
from swe_eval.util.option_names import option

log = logging.getLogger(__name__)

_NEVER_TRAJECTORIES = ("report.json", "result.json", "config.json", "ctrf.json", "lock.json")


class ImportStaging:
    """The attempts of an import, gathered in a scratch run before any is stored."""

    def __init__(self, scratch: RunFolder, tasks: Mapping[str, Task], *, one_each: bool) -> None:
        self._scratch, self._tasks, self._one_each = scratch, tasks, one_each
        self.attempts: dict[str, list[AttemptFolder]] = defaultdict(list)
        self.origins: set[ImportedFrom] = set()
        self.skipped: dict[str, str] = {}
        self.unmatched: set[str] = set()
        self._digests: dict[str, set[bytes]] = defaultdict(set)  # of each task's trajectories
        self._first_places: dict[str, str] = {}  # of each task's first attempt
        self._trials: dict[Path, AttemptFolder] = {}  # by the folder of a Harbor trial
        self._unknown_files: list[Path] = []

    def read(self, path: Path, *, with_rewards: bool) -> None:
        """Read the trajectories under `path`, and the Harbor trials that they belong to."""
        has_found_any = with_rewards and self._add_trials(path)
        unknown_files = []
        for file in candidate_files(path):
            found = None
            for found in read_file(file):
                has_found_any = True
                if isinstance(found, InputError):
                    self._skip(file, str(found))
                elif task_id := found.task_among(self._tasks):
                    self._add(task_id, found, self._trials.get(file.parent.parent.resolve()))
                else:
                    self.unmatched.add(found.names()[0])
            if found is None and file == path:
                for_patches = f"For patches, use {option('predictions')}."
                self._skip(file, f"{file}: is no trajectory of {KNOWN}. {for_patches}")
            elif found is None and file.name not in _NEVER_TRAJECTORIES:
                unknown_files.append(file)
        self._sort_out(unknown_files)
        if path.is_dir() and not has_found_any and not self.skipped:
            self._skip(path, f"{path}: holds no trajectory of {KNOWN}.")

    def _sort_out(self, unknown_files: Sequence[Path]) -> None:
        """Count a file in an unknown format as unread if its task or trial has no trajectory."""
        for file in unknown_files:
            names = (file.name.partition(".")[0], file.parent.name)
            trial = self._trials.get(file.parent.parent.resolve())
            if any(name in self._tasks and not self._digests.get(name) for name in names) or (
                trial and file.parent.name == "agent" and not trial.trajectory_path.exists()
            ):
                self._skip(file, f"{file}: is no trajectory of {KNOWN}.")
            else:
                self._unknown_files.append(file)

    def _add_trials(self, path: Path) -> bool:
        """Make an attempt of each Harbor trial under `path`, and say whether there are any.

        They are numbered before their trajectories are read, or the crashed ones would come last
        and be the ones that a comparison leaves out.
        """
        has_any = False
        for trial in find_trials(path):
            if isinstance(trial, InputError):
                self.skipped[str(trial).partition(": ")[0]] = str(trial).partition("\n")[0]
                continue
            has_any = True
            folder = trial.folder.resolve()
            if trial.task_id not in self._tasks:
                self.unmatched.add(trial.task_id)
            elif folder not in self._trials:
                attempt = self._trials[folder] = self._new_attempt(trial.task_id, str(trial.folder))
                if trial.grade:
                    attempt.save_grade(trial.grade)
        return has_any

    def take_up(self, run: RunFolder) -> None:
        """Take in what an earlier import brought, for outcomes or patches that come later."""
        for task_id in sorted(run.tasks().keys() & self._tasks.keys()):
            for old in run.attempts(task_id):
                attempt = self._new_attempt(task_id, str(old.path))
                events, patch = old.events(), old.patch()
                if start := start_of(events):
                    recorded = Recorded(start, events[1:], patch)
                    self._add(task_id, Found(old.path, str(old.path), recorded), attempt)
                elif patch is not None:
                    attempt.save_patch(patch, {})

    def add_patches(self, given: Mapping[str, bytes], published: Published) -> None:
        """Give each attempt its patch. A patch or a verdict with no trajectory is an attempt."""
        lacking = sorted(self._tasks.keys() - self.attempts.keys())
        added = [i for i in lacking if i in given or published.has_verdict(i)]
        for task_id in added:
            self._new_attempt(task_id, "the patches or outcomes")
        if self.origins:
            _warn(added, "there is a patch or an outcome, which counts, but no trajectory")
        differing = []
        for task_id, (attempt, *_) in self.attempts.items():
            offered = (given.get(task_id), attempt.patch(), published.patch(task_id))
            if patches := [patch for patch in offered if patch is not None]:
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
            if graded := published.grade(task_id, self._tasks[task_id], patch := attempt.patch()):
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

    def warn_of_unknown_files(self, other_inputs: Collection[Path]) -> None:
        """Name the files that were passed over, if they may be the missing trajectories."""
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
        if self.unmatched and not (self.origins or self._trials):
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

    def _add(self, task_id: str, found: Found, attempt: AttemptFolder | None = None) -> None:
        """Store a trajectory in `attempt` if that has none yet, and else in a new one."""
        recorded, digests = found.recorded, self._digests[task_id]
        later = b"".join(map(as_line, recorded.later))
        content = hashlib.sha256(later + (recorded.patch or b"")).digest()
        if not attempt or attempt.task_id != task_id or attempt.trajectory_path.exists():
            if content in digests:  # a copy
                return
            attempt = self._new_attempt(task_id, found.place)
        digests.add(content)
        start = recorded.start.model_copy(update={"task_id": task_id, "attempt": attempt.number})
        write_atomically(attempt.trajectory_path, as_line(start) + later)
        if recorded.patch is not None:
            attempt.save_patch(recorded.patch, {})
        if start.origin:
            self.origins.add(ImportedFrom(tool=start.origin.tool, model=start.origin.model))

    def _new_attempt(self, task_id: str, place: str) -> AttemptFolder:
        if self.attempts[task_id] and self._one_each:
            raise InputError(
                f"{task_id} is in both {self._first_places[task_id]} and {place}, and an "
                "outcome or a prediction can be of only one. Import each run by itself."
            )
        self._first_places.setdefault(task_id, place)
        attempt = self._scratch.attempt(task_id, len(self.attempts[task_id]) + 1)
        attempt.path.mkdir(parents=True)
        self.attempts[task_id].append(attempt)
        return attempt


def _warn(task_ids: Sequence[str], problem: str) -> None:
    if task_ids:
        log.warning(
            "For %s, %s: %s",
            pluralize(len(task_ids), "task"),
            problem,
            join_truncated(task_ids, 10),
        )
