"""Short names that tell compared runs apart, for sentences, table headers and charts."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath

from swe_eval.models.profiles import REPLAY
from swe_eval.report.compare.compared_run import ComparedRun
from swe_eval.store.records import UNKNOWN_MODEL, RunConfig
from swe_eval.util.files import expand_path

LONG_NAME = 24  # characters
NAMING_FOLDERS = 2  # above a file, of which one may give it a name

_DATA_SUFFIX = re.compile(r"(\.(jsonl?|csv|tsv|txt|ya?ml|gz))+$", re.IGNORECASE)
_TIME_STAMP = re.compile(r"\d{4}-?\d\d-?\d\d[-_T ]\d\d[-:]?\d\d[-:]?\d\d(-\d+)?$")
_LEADING_DATE = re.compile(r"^\d{8}_(?=.*[A-Za-z])")
_SAYS_NOTHING = re.compile(
    r"[\W\d_TZ]*\d{4}[\W\d_TZ]*|[\W_]*|(?i:runs?|outs?|outputs?|outcomes?|results?|reports?|eval"
    r"|eval_results|logs?|trajectories)"
)


def name_runs(runs: Sequence[ComparedRun], *, shareable: bool = False) -> list[str]:
    """Give each run a short name that no other has, in the order of `runs`.

    It is the name of the folder or file, or the model and scaffold where that is only a time or a
    word such as "output". With `shareable`, the model and scaffold come first, and no name has a
    path or a task's id in it.
    """
    paths = [_path_of(run) for run in runs]
    places = _trim_long_names([_name_place(path) for path in paths])
    set_ups = _name_set_ups([run.config for run in runs])
    private = _list_private_words(runs) if shareable else set()
    choices = []
    for path, place, set_up in zip(paths, places, set_ups, strict=True):
        stamp = _TIME_STAMP.search(path.name)
        is_telling = not (stamp or _SAYS_NOTHING.fullmatch(_stem(path)))
        dated = set_up and stamp and f"{set_up} ({stamp[0]})"
        if shareable:
            # A run's parent folder is part of a path, but is the only name that some files have.
            own = place if is_telling or not set_up else ""
            names = [set_up, dated, "" if _has_any(own, private) else own]
        else:
            longer = (Path(*path.parts[-n:]).as_posix() for n in range(2, len(path.parts) + 1))
            names = [place, *longer] if is_telling else [set_up, dated, place, *longer]
        choices.append([name for name in names if name] or ["run"])
    return _choose_distinct(choices)


def shorten_model(model: str) -> str:
    """Leave out a model's provider, and the folders of a checkpoint or a recording."""
    if REPLAY in model:
        return "a recording"
    models = re.split(r",(?!\d{3})", model)  # and not the comma of "1,200 attempts"
    return ", ".join(PureWindowsPath(each.strip()).name for each in models)


def shorten_scaffold(scaffold: str) -> str:
    """Leave out the folders and the ending of a scaffold's file."""
    return _DATA_SUFFIX.sub("", PureWindowsPath(scaffold).name)


def _path_of(run: ComparedRun) -> Path:
    # Links are not followed, since a link's name is the one that its user chose.
    path = run.folder.path if run.folder else expand_path(run.name)
    return Path(os.path.normpath(path.absolute()))


def _stem(path: Path) -> str:
    return _DATA_SUFFIX.sub("", path.name)


def _name_place(path: Path) -> str:
    """Give a file's or a folder's name, or for one such as results.json, that of a folder above."""
    if _TIME_STAMP.search(path.name):
        return path.name
    home = Path.home()  # whose name is a person's
    folders = (each for each in path.parents[:NAMING_FOLDERS] if not home.is_relative_to(each))
    stems = (_stem(each) for each in (path, *folders))
    return next((stem for stem in stems if not _SAYS_NOTHING.fullmatch(stem)), _stem(path))


def _trim_long_names(names: Sequence[str]) -> list[str]:
    """Cut from long names a leading date, and the leading parts that they all have."""
    long = {name: _LEADING_DATE.sub("", name).split("_") for name in names if len(name) > LONG_NAME}
    columns = zip(*long.values(), strict=False)
    shared = next((number for number, parts in enumerate(columns) if len(set(parts)) > 1), 0)
    trimmed = {name: "_".join(parts[shared:]) for name, parts in long.items()}
    short = [trimmed.get(name, name) for name in names]
    is_as_good = len(set(short)) == len(set(names)) and not any(map(_SAYS_NOTHING.fullmatch, short))
    return short if is_as_good else list(names)


def _name_set_ups(configs: Sequence[RunConfig | None]) -> list[str]:
    """Name each run by its model, or else by its scaffold, or by both if it takes both."""
    pairs = [(_model_of(each), _scaffold_of(each)) if each else ("", "") for each in configs]
    by_model = [model or scaffold for model, scaffold in pairs]
    by_scaffold = [scaffold or model for model, scaffold in pairs]
    for names in (by_model, by_scaffold):
        if len(set(names)) == len(set(pairs)):
            return names
    return [" with ".join(filter(None, pair)) for pair in pairs]


def _model_of(config: RunConfig) -> str:
    """Give the run's model, unless it has none on record or pools several."""
    return (
        "" if config.model == UNKNOWN_MODEL or "," in config.model else shorten_model(config.model)
    )


def _scaffold_of(config: RunConfig) -> str:
    return shorten_scaffold(config.scaffold_name or config.tool or "")


def _list_private_words(runs: Sequence[ComparedRun]) -> set[str]:
    """List what a folder may be named after, and a summary must not give away.

    That is each task's id, and the folders in the path of a checkpoint, recording or scaffold.
    """
    words = {task_id for run in runs for task_id in (*run.attempts, *run.tasks)}
    for config in filter(None, (run.config for run in runs)):
        words.update(re.split(r"[/\\]", config.model)[1:-1])  # the first is its provider
        words.update(re.split(r"[/\\]", config.scaffold_name or "")[:-1])
    return words


def _has_any(name: str, words: set[str]) -> bool:
    """Tell whether a name has one of `words` in it, whatever the case and the punctuation."""

    def spaced(text: str) -> str:
        return " " + " ".join(re.findall(r"[^\W_]+", text.lower())) + " "

    whole = spaced(name)
    return any(spaced(word) in whole for word in words)


def _choose_distinct(choices: Sequence[Sequence[str]]) -> list[str]:
    """Take each run's first name that is not another's. Any that stay alike are numbered."""
    left = [list(each) for each in choices]
    while True:
        counts = Counter(names[0] for names in left)
        # The same run, given twice, has no name that would help.
        clashing = [n for n in left if len(n) > 1 and counts[n[0]] > left.count(n)]
        if not clashing:
            break
        for names in clashing:
            del names[0]
    firsts = [names[0] for names in left]
    return [
        f"{name} #{firsts[:place].count(name) + 1}" if counts[name] > 1 else name
        for place, name in enumerate(firsts)
    ]
