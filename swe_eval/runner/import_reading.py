"""Reading an import's files on every core, into the form in which they are stored."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from swe_eval.errors import InputError
from swe_eval.trajectory.events import Start
from swe_eval.trajectory.formats.detect import NOT_TEXT, read_file
from swe_eval.trajectory.formats.found import Found
from swe_eval.trajectory.formats.harbor import Trial
from swe_eval.trajectory.formats.transcript import Recorded
from swe_eval.trajectory.log import as_line
from swe_eval.util.files import MIB
from swe_eval.util.processes import in_processes, workers_for

# A worker sends all of a file at once, so a larger one is read here, one trajectory at a time.
_MAX_SMALL_BYTES = 4 * MIB


class Encoded(NamedTuple):
    """A trajectory whose events after the first are lines of our log, which are quick to send."""

    start: Start
    later: bytes
    patch: bytes | None

    @classmethod
    def of(cls, recorded: Recorded) -> "Encoded":
        return cls(recorded.start, b"".join(map(as_line, recorded.later)), recorded.patch)


class FoundLines(NamedTuple):
    """A trajectory that was found in a file. Its events after the first are only in `later`."""

    found: Found
    later: bytes


@contextmanager
def reading_files(files: Sequence[Path]) -> Iterator[Iterator[Iterator[FoundLines | InputError]]]:
    """Give, for each file in turn, its trajectories and the errors in it."""
    small = dict.fromkeys(filter(_is_small, files))
    workers = workers_for(len(small))
    with in_processes(lambda file: list(_read_lines(file)), list(small), workers) as contents:
        yield (iter(next(contents)) if file in small else _read_lines(file) for file in files)


def _is_small(file: Path) -> bool:
    """Tell whether all that a file holds fits in memory easily. A packed file's may not."""
    with suppress(OSError):
        is_plain = file.is_file() and file.suffix.lower() not in NOT_TEXT
        return is_plain and file.stat().st_size <= _MAX_SMALL_BYTES
    return False


def _read_lines(file: Path) -> Iterator[FoundLines | InputError]:
    for found in read_file(file):
        if isinstance(found, InputError):
            yield found
        else:
            bare = replace(found, recorded=replace(found.recorded, later=[]))
            yield FoundLines(bare, Encoded.of(found.recorded).later)


def read_trial(trial: Trial, preferred: Path) -> tuple[Encoded | None, list[InputError]]:
    """Read a Harbor trial's trajectory, with an error for each log that could not be read."""
    recorded, problems = trial.read_trajectory(preferred)
    return Encoded.of(recorded) if recorded else None, problems
