"""Finding, reading and naming the runs that a comparison is of."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from swe_eval.errors import InputError
from swe_eval.report.compare.compared_run import ComparedRun, make_comparable
from swe_eval.report.compare.names import name_runs
from swe_eval.store.run_folder import RunFolder, list_runs_in
from swe_eval.util.files import AnyPath, expand_path

_PAGE_SUFFIXES = (".html", ".htm", ".md")
# What a folder of runs holds beside them: a matrix's own files, and comparisons that were saved.
_STEMS_BESIDE_RUNS = ("matrix", "comparison", "leaderboard")


@dataclass(frozen=True)
class Lineup:
    """The runs that are compared, by their short names, in the order in which they were given."""

    runs: dict[str, ComparedRun]
    warnings: list[str]  # of runs that were left out
    shareable: bool  # nothing that is said of them may have a path, a hint or a task's id

    def caveats(self) -> list[str]:
        """Give the warnings on each run's rate. One that many runs all have is given once."""
        unnamed = [list(run.caveats("Each run", self.shareable)) for run in self.runs.values()]
        common = [text for text in unnamed[0] if all(text in texts for texts in unnamed)]
        if len(self.runs) <= 2:
            common = []
        return common + [
            named
            for (name, run), texts in zip(self.runs.items(), unnamed, strict=True)
            for named, text in zip(run.caveats(name, self.shareable), texts, strict=True)
            if text not in common
        ]


def read_lineup(paths: Sequence[AnyPath], unpaired: bool, shareable: bool = False) -> Lineup:
    """Read runs, saved reports and files of outcomes.

    A run of ours that has graded nothing, as when a matrix is stopped, is left out if two remain.
    """
    every = [ComparedRun.read(path) for path in paths]
    runs = dict(zip(name_runs(every, shareable=shareable), every, strict=True))
    idle = [
        name
        for name, run in runs.items()
        if run.config and run.config.command == "run" and not run.graded
    ]
    if len(runs) - len(idle) >= 2:
        runs = {name: run for name, run in runs.items() if name not in idle}
    comparable = make_comparable(list(runs.values()), unpaired)
    warnings = [f"Left out, as it has no graded attempt: {name}." for name in idle]
    return Lineup(dict(zip(runs, comparable, strict=True)), warnings, shareable)


def find_runs(paths: Sequence[AnyPath]) -> list[AnyPath]:
    """Put the runs in a folder in its place, and leave out pages and the like that lie beside runs.

    Raises InputError unless that leaves at least two.
    """
    beside = {place.parent for place in map(expand_path, paths) if RunFolder(place).exists()}
    runs: list[AnyPath] = []
    for path in paths:
        place = expand_path(path)
        if RunFolder(place).exists():
            runs.append(path)
        elif place.is_dir() and (inside := list_runs_in(place)):
            runs += [Path(path, run.path.name) for run in inside]
        elif not _is_by_product(place, is_beside_a_run=place.parent in beside):
            runs.append(path)
    if len(runs) == 1:
        only, files = expand_path(runs[0]), Path(runs[0], "*.json")
        if not RunFolder(only).exists() and any(only.glob(files.name)):
            raise InputError(f"{runs[0]}: holds no runs. To compare its files, name them: {files}")
    if len(runs) < 2:
        found = f"Nothing to compare {runs[0]} with." if runs else "Nothing to compare."
        raise InputError(
            f"{found} Name at least two runs or files of outcomes, or a folder that holds two runs."
        )
    return runs


def _is_by_product(place: Path, is_beside_a_run: bool) -> bool:
    if place.is_dir():
        return place.name.endswith("_files") or (is_beside_a_run and place.name == "pages")
    is_ours = is_beside_a_run and place.stem in _STEMS_BESIDE_RUNS
    return place.is_file() and (is_ours or place.suffix.lower() in _PAGE_SUFFIXES)
