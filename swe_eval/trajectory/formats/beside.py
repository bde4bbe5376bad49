"""The patch and the prompt that a script saved beside an agent's log, which has neither."""

import logging
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from swe_eval.errors import InputError
from swe_eval.patch.diff import changes_in
from swe_eval.trajectory.formats.detect import files_in, read_file
from swe_eval.trajectory.formats.found import stem_of
from swe_eval.trajectory.formats.transcript import Recorded
from swe_eval.util.files import MAX_JSON_BYTES, read_text, read_utf8

log = logging.getLogger(__name__)

# None of these is a usual name for a gold patch or for hidden tests.
PATCH_NAMES = tuple(
    f"{stem}.{ending}"
    for stem in ("patch", "model", "model_patch", "agent", "prediction", "output", "changes")
    for ending in ("diff", "patch")
)
PROMPT_NAMES = ("prompt.txt", "prompt.md", "instruction.txt", "instruction.md")
# After the log's own name.
_PATCH_ENDINGS = (".patch", ".diff", ".patch.diff")
_PROMPT_ENDINGS = (".prompt", ".prompt.txt", ".prompt.md")


class FilesBeside:
    """Finds the files that belong to logs, and remembers which folders have several logs."""

    def __init__(self) -> None:
        self._has_several_logs: dict[Path, bool] = {}

    def complete(self, recorded: Recorded, path: Path) -> Recorded:
        """Add the patch and the prompt to the only trajectory in `path`, where it lacks them."""
        if recorded.patch is None:
            patch = read_patch(self._files_of(path, _PATCH_ENDINGS, PATCH_NAMES))
            recorded = replace(recorded, patch=patch)
        if not recorded.start.task_prompt:
            prompts = self._files_of(path, _PROMPT_ENDINGS, PROMPT_NAMES)
            prompt = (_read_agreed(prompts, _read_prompt) or b"").decode()
            start = recorded.start.model_copy(update={"task_prompt": prompt})
            recorded = replace(recorded, start=start)
        return recorded

    def _files_of(self, path: Path, endings: Sequence[str], names: Sequence[str]) -> list[Path]:
        """List the files that are named after a log, or else those of a folder with only it."""
        folder = path.parent
        if own := existing(folder / f"{stem_of(path)}{ending}" for ending in endings):
            return own
        shared = existing(folder / name for name in names)
        if shared and folder not in self._has_several_logs:
            others = (file for file in files_in(folder) if file != path)
            self._has_several_logs[folder] = any(next(read_file(file), None) for file in others)
            if self._has_several_logs[folder]:
                log.warning(
                    "%s has several logs, so %s is used for none. Name it after its log: %s%s.",
                    *(folder, shared[0].name, stem_of(path), endings[0]),
                )
        return shared if shared and not self._has_several_logs[folder] else []


def existing(paths: Iterable[Path]) -> list[Path]:
    # Path.is_file raises on a name that is too long.
    return list(filter(os.path.isfile, paths))


def read_patch(paths: list[Path]) -> bytes | None:
    """Read the patch that some files agree on."""
    return _read_agreed(paths, _read_diff)


def _read_agreed(paths: list[Path], read: Callable[[Path], bytes]) -> bytes | None:
    try:
        contents = set(map(read, paths))
    except InputError as error:
        log.warning("Not used: %s", error)
        return None
    if len(contents) > 1:
        log.warning("Not used, since they differ: %s.", " and ".join(map(str, paths)))
    return contents.pop() if len(contents) == 1 else None


def _read_diff(path: Path) -> bytes:
    patch = read_utf8(path, MAX_JSON_BYTES)
    if patch.strip() and not changes_in(patch):
        raise InputError(f"{path}: is no patch. Save the output of 'git diff' there.")
    return patch if patch.strip() else b""


def _read_prompt(path: Path) -> bytes:
    return read_text(path).encode()
