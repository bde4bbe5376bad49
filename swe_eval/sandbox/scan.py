"""The scripts that list a sandbox's files, and the readers of what they print.

GNU find is fastest. An image may have BusyBox's find or none, and then bash and stat do the same.
Both take time in proportion to the number of files.
"""

import os
import re
import shlex
import stat
from collections.abc import Collection, Iterable
from typing import NamedTuple

BATCH = 400  # paths for one command, since the kernel limits the size of its arguments
NANOSECONDS = 10**9

_FIND_WORKS = "find . -maxdepth 0 -printf 'found\\0'"
_PRINT_FILES = r"\( -type f -o -type l \) -printf '%s %i %C@ %p\0'"
_STAT = "TZ=UTC0 stat -c '%f %s %i %Z %z' --"
_STAT_LINE = re.compile(r"([0-9a-f]+) (\d+) (\d+) (\d+) \S+ [\d:]+(?:\.(\d{9}))?.*")
# BusyBox's stat cannot end a name with a NUL, so the names follow the lines that describe them.
_WALK = f"""shopt -s dotglob nullglob; files=()
describe() {{
  ((${{#files[@]}})) || return 0
  {_STAT} "${{files[@]}}" || exit
  printf '\\0'; printf '%s\\0' "${{files[@]}}"; files=()
}}
walk() {{
  local path
  for path in "$1"/*; do
    if [[ -d $path && ! -L $path ]]; then enter_folder "$path"; else files+=("$path"); fi
    ((${{#files[@]}} < {BATCH})) || describe
  done
}}
"""


class FileStamp(NamedTuple):
    """What differs after any write, chmod or rename of a file."""

    size: int
    inode: int
    changed: int  # its ctime in nanoseconds, which no program can set


class Scope(NamedTuple):
    """The files to list: by default all of the tree's. Folders are relative to its root."""

    skipped: Collection[str] = ()  # not those anywhere under these folders
    only_in: Collection[str] = ()  # just those that lie directly in these


def in_batches(command: str, paths: Iterable[str]) -> str:
    """Write a script that runs `command` on some of the paths at a time, which it has as "$@".

    Slicing an array in bash would take quadratic time.
    """
    paths = list(paths)
    calls = (f"each {shlex.join(paths[n : n + BATCH])}\n" for n in range(0, len(paths), BATCH))
    return f"each() {{ {command}; }}\n{''.join(calls)}"


def find_script(scope: Scope) -> str:
    """Write the scan that needs GNU find. If that fails, so does `read_found`."""
    find = 'find "$@" -ignore_readdir_race'
    if scope.only_in:
        command = f"{find} -mindepth 1 -maxdepth 1 {_PRINT_FILES} || exit 0"
    else:
        patterns = (re.sub(r"[][*?\\]", r"\\\g<0>", f"./{folder}") for folder in scope.skipped)
        is_skipped = "".join(f" -o -path {shlex.quote(pattern)}" for pattern in patterns)
        command = rf"{find} -type d \( -false{is_skipped} \) -prune -o {_PRINT_FILES} || exit 0"
    return f"{_FIND_WORKS} || exit 0\n{in_batches(command, _starts(scope))}printf all"


def read_found(output: bytes) -> dict[str, FileStamp]:
    """Read what `find_script` printed. Raises ValueError unless that is the whole list."""
    first, *rows, last = os.fsdecode(output).split("\0")
    if (first, last) != ("found", "all"):
        raise ValueError("find did not list all files")
    files = {}
    for row in rows:
        size, inode, time, path = row.split(" ", 3)
        seconds, fraction = time.split(".")
        changed = int(seconds) * NANOSECONDS + int(fraction[:9])
        files[path.removeprefix("./")] = FileStamp(int(size), int(inode), changed)
    return files


def stat_script(scope: Scope) -> str:
    """Write the scan that needs only bash and stat."""
    skipped = "|".join(shlex.quote(f"./{folder}") for folder in scope.skipped) or "''"
    enter = ":" if scope.only_in else f'case $1 in {skipped}) ;; *) walk "$1" ;; esac'
    walks = in_batches('for folder; do walk "$folder"; done', _starts(scope))
    return f"{_WALK}enter_folder() {{ {enter}; }}\n{walks}describe"


def read_stats(output: bytes) -> dict[str, FileStamp]:
    """Read what `stat_script` printed. Raises ValueError."""
    lines, paths = [], []
    for part in os.fsdecode(output).split("\0"):
        if part.startswith("./"):
            paths.append(part[2:])
        else:
            lines += part.splitlines()
    described = zip(paths, map(_read_stat_line, lines), strict=True)
    return {path: stamp for path, (is_file, stamp) in described if is_file}


def clock_script(scratch: str) -> str:
    """Write a script that tells the time by which files are stamped, and outlasts its tick."""
    file = shlex.quote(f"{scratch}/.swe-eval-clock")
    return f": >{file} && {_STAT} {file} && rm {file} && sleep 0.02 || echo failed"


def read_clock(output: bytes) -> int | None:
    """Read what `clock_script` printed. Gives None if it failed, or told only whole seconds."""
    try:
        _, stamp = _read_stat_line(os.fsdecode(output).strip())
    except ValueError:
        return None
    return stamp.changed if stamp.changed % NANOSECONDS else None


def _starts(scope: Scope) -> list[str]:
    return [f"./{folder}" for folder in scope.only_in] or ["."]


def _read_stat_line(line: str) -> tuple[bool, FileStamp]:
    """Give whether the line describes a file or a link, and its stamp."""
    if not (match := _STAT_LINE.fullmatch(line)):
        raise ValueError("stat did not describe a file")
    mode, size, inode, seconds, fraction = match.groups("0")
    is_file = stat.S_IFMT(int(mode, 16)) in (stat.S_IFREG, stat.S_IFLNK)
    return is_file, FileStamp(int(size), int(inode), int(seconds) * NANOSECONDS + int(fraction))
