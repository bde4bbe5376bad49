"""The runs and probes of one model, read together."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import date
from fractions import Fraction
from pathlib import Path

from swe_eval.errors import InputError
from swe_eval.files import AnyPath, expanded
from swe_eval.probes.folder import ProbeFolder
from swe_eval.report.comparing.entrant import Entrant
from swe_eval.report.groups import repository_names
from swe_eval.report.memorization.answers import TaskProbes, score_folder
from swe_eval.runs.stored.records import AttemptResult, TaskRecord
from swe_eval.runs.stored.registration import comparable, differences
from swe_eval.wording import counted, listed

_ANY_RUN_MAY_DIFFER = {"api_base", "price", "profile", "scaffold_name", "model", "seed", "image"}


class Pool:
    def __init__(self, places: Sequence[AnyPath], cutoff: date | None) -> None:
        self.cutoff = cutoff
        folders = {expanded(place).resolve(): place for place in places}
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
                    yield f"{name} differs in {listed(keys, 3)}, which may itself make a gap."
        for path, each in self._probes.items():
            if missing := each.summary.errors + each.summary.not_asked:
                yield f"{path.name} is incomplete, by {counted(missing, 'question')}."


def share(facts: Sequence[bool]) -> Fraction | None:
    return Fraction(sum(facts), len(facts)) if facts else None


def _run(place: AnyPath) -> Entrant:
    if expanded(place).is_file():
        raise InputError(f"--with {place}: is a file. Name the folder of a run, or of probes.")
    return Entrant.read(place)
