"""Which folder each pair of a model and a scaffold has in a matrix.

A pair finds its run again by what the run has stored of itself, and never by the folder's name. So
no order of the options can lead it to another's folder, and folders may be renamed or moved in.
"""

import os
import re
import shlex
from collections import Counter
from collections.abc import Sequence
from itertools import chain, combinations, count
from pathlib import Path

from swe_eval.agents.scaffold import shipped_scaffolds
from swe_eval.errors import InputError
from swe_eval.models.profiles import REPLAY
from swe_eval.store.matrix_folder import MatrixFolder
from swe_eval.store.records import RunConfig
from swe_eval.store.resume import comparable
from swe_eval.store.run_folder import RunFolder
from swe_eval.util.files import expand_path
from swe_eval.util.option_names import option

MAX_PART_LENGTH = 40  # of a model's or a scaffold's part of a name


def find_folders(matrix: MatrixFolder, pairs: Sequence[RunConfig]) -> list[RunFolder]:
    """Give each pair the run that it has in `matrix`, or else a new folder there."""
    _require_distinct(pairs)
    unclaimed = {run: config for run in matrix.runs() if (config := run.config()).command == "run"}
    found: dict[int, RunFolder] = {}
    # By name first, so that an edited scaffold meets its own run, which then says what changed.
    for is_same_scaffold in (_is_named_alike, _is_same_elsewhere):
        for place, pair in enumerate(pairs):
            for run, stored in list(unclaimed.items()):
                is_its_run = _model_of(pair) == _model_of(stored) and is_same_scaffold(pair, stored)
                if is_its_run and place not in found:
                    found[place] = run
                    del unclaimed[run]
    if not matrix.exists():
        _require_room(matrix, list(found.values()))

    taken = {name.casefold() for name in matrix.names_in_use()}
    short_names = Counter(_name(pair, in_full=False) for pair in pairs)
    for place, pair in enumerate(pairs):
        if place not in found:
            short, full = _name(pair, in_full=False), _name(pair, in_full=True)
            plain = [short, full] if short_names[short] == 1 else [full]
            names = chain(plain, (f"{full}-{number}" for number in count(2)))
            taken.add(name := next(name for name in names if name not in taken))
            found[place] = RunFolder(matrix.path / name)
    return [found[place] for place in range(len(pairs))]


def _require_distinct(pairs: Sequence[RunConfig]) -> None:
    for one, other in combinations(pairs, 2):
        is_same_scaffold = _is_named_alike(one, other) or _is_same_elsewhere(one, other)
        if is_same_scaffold and _model_of(one) == _model_of(other):
            raise InputError(
                f"{one.profile or one.model} with the scaffold {one.scaffold_name} is given twice. "
                f"Name each model and scaffold once, and use {option('attempts')} for repeats."
            )


def _require_room(matrix: MatrixFolder, own_runs: Sequence[RunFolder]) -> None:
    """Refuse to make a matrix of a folder that holds anything but runs of its pairs."""
    given = option("output", str(matrix.path))
    if RunFolder(matrix.path).exists():
        old, new = shlex.quote(str(matrix.path)), shlex.quote(f"{matrix.path}-matrix")
        raise InputError(
            f"{given}: is one run, and a matrix is a folder of runs. To keep its attempts, move it "
            f"into a new folder and name that one: mkdir {new} && mv {old} {new}"
        )
    if matrix.names_in_use() - {run.path.name for run in own_runs}:
        raise InputError(f"{given}: holds other files and is not a matrix. Name a new folder.")


def _model_of(config: RunConfig) -> str:
    """Identify a model. Two profiles are two models, since they may be of different servers."""
    if config.model.startswith(REPLAY):
        return REPLAY + _resolve(config.model.removeprefix(REPLAY))
    return config.profile or config.model


def _is_named_alike(one: RunConfig, other: RunConfig) -> bool:
    return _locate_scaffold(one) == _locate_scaffold(other)


def _locate_scaffold(config: RunConfig) -> str:
    """Give a shipped scaffold's name, or else a path that is the same however it was written."""
    name = config.scaffold_name or "default"
    return name if name in shipped_scaffolds() else re.sub(r"\.ya?ml$", "", _resolve(name))


def _is_same_elsewhere(one: RunConfig, other: RunConfig) -> bool:
    """Tell whether two scaffolds are one file that has moved, or is named from another folder."""
    free = set(RunConfig.model_fields) - {"scaffold", "scaffold_code"}
    has_same_name = _scaffold_part(one, in_full=False) == _scaffold_part(other, in_full=False)
    return has_same_name and comparable(one, free) == comparable(other, free)


def _resolve(path: str) -> str:
    return os.path.realpath(expand_path(path))


def _name(pair: RunConfig, *, in_full: bool) -> str:
    """Name a pair's folder. `in_full` adds the model's provider and the scaffold's folder."""
    model = pair.profile or pair.model
    if model.startswith(REPLAY):
        model = f"replay-{_shorten(model.removeprefix(REPLAY), in_full=in_full)}"
    elif not in_full:
        model = model.rpartition("/")[2]
    return f"{_make_safe(model) or 'model'}--{_scaffold_part(pair, in_full=in_full)}"


def _scaffold_part(pair: RunConfig, *, in_full: bool) -> str:
    return _make_safe(_shorten(pair.scaffold_name or "default", in_full=in_full)) or "scaffold"


def _shorten(path: str, *, in_full: bool) -> str:
    """Give a file's name without its ending, and if `in_full`, the folder that it is in."""
    last = Path(path).parts[-2 if in_full else -1 :]
    return re.sub(r"\.(ya?ml|jsonl?|py)(?=:|$)", "", "-".join(last))


def _make_safe(text: str) -> str:
    """Keep what every file system and shell takes as it is."""
    return re.sub(r"[^a-z0-9._]+", "-", text.lower())[-MAX_PART_LENGTH:].strip("-.")
