"""Converting files between the form that git stores and the form that .gitattributes asks for.

Trees and patches are in git's form, and a sandbox has what `git checkout` would write. The two
differ only under `eol=crlf`, `ident` and `working-tree-encoding`, and git does the converting. It
runs no filter, since it reads no config that could define one.
"""

import os
import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from git import GitCommandError

from swe_eval.patch.git_objects import (
    EXECUTABLE,
    PLAIN,
    Entry,
    GitObjectStore,
    create_repository,
    run_git,
)
from swe_eval.util.ownership import temporary_folder

_CONVERTING = re.compile(rb"\s(eol=crlf|ident|working-tree-encoding=\S+)(\s|$)")
_FILES = (PLAIN, EXECUTABLE)


def is_attributes_file(path: str) -> bool:
    return posixpath.basename(path) == ".gitattributes"


def converts_files(trees: GitObjectStore, entries: Iterable[Entry]) -> bool:
    """Tell whether a .gitattributes among `entries` changes what a checkout writes."""
    return any(map(_CONVERTING.search, trees.contents(_find_rule_files(entries))))


def as_checked_out(trees: GitObjectStore, tree: str, entries: Sequence[Entry]) -> list[Entry]:
    """Give `entries` with the content that a checkout of `tree` would write."""
    written: dict[str, Entry] = {}
    for scratch in _scratch_repositories(trees, tree, entries):
        files = [scratch.files[name] for name in scratch.converted]
        scratch.stage(files)
        names = _join_with_nuls(scratch.converted)
        listing = scratch.git("checkout-index", "--temp", "-z", "--stdin", stdin=names)
        contents = ((scratch.folder / line.partition("\t")[0]).read_bytes() for line in listing)
        stored = trees.store((e.path, e.mode, c) for e, c in zip(files, contents, strict=True))
        written |= {entry.path: entry for entry in stored}
    return [written.get(entry.path, entry) for entry in entries]


def as_committed(
    trees: GitObjectStore, old: str, new: str, entries: Sequence[Entry]
) -> list[Entry]:
    """Give `entries` of the tree `new` as `git add` would store them on top of the tree `old`.

    A file that git refuses, such as one that is not in its declared encoding, keeps its bytes.
    """
    stored = {}
    for scratch in _scratch_repositories(trees, new, entries):
        # Where CRLF was committed, normalizing it would put every line into the patch.
        known = trees.entries(old)
        paths = (scratch.prefix + n for n, found in scratch.converted.items() if found == {"eol"})
        earlier = [known[path] for path in paths if path in known]
        contents = zip(earlier, trees.contents(earlier), strict=True)
        kept = {entry.path for entry, content in contents if b"\r\n" in content}
        names = [name for name in scratch.converted if scratch.prefix + name not in kept]
        for name, blob in scratch.add(names).items():
            stored[scratch.prefix + name] = blob
    return [entry._replace(blob=stored.get(entry.path, entry.blob)) for entry in entries]


def check_out_converted(git_dir: Path, folder: Path) -> None:
    """Check out HEAD under the repository's own attributes, and leave `git status` clean."""
    tree = str(folder)
    overrides = git_dir / "info/attributes"
    overrides.write_text("* -filter\n")
    run_git(git_dir, "read-tree", "--reset", "-u", "HEAD", GIT_WORK_TREE=tree)
    # A file that was committed against its attributes, as with CRLF under `text`, would look
    # modified. A new index knows no file's time, so git compares them all.
    with temporary_folder() as scratch:
        index = str(scratch / "index")
        run_git(git_dir, "read-tree", "HEAD", GIT_INDEX_FILE=index)
        compare = ("diff", "--name-only", "-z", "--ignore-submodules")
        modified = run_git(git_dir, *compare, GIT_WORK_TREE=tree, GIT_INDEX_FILE=index)
    with overrides.open("ab") as file:
        for path in modified.split(b"\0")[:-1]:
            pattern = re.sub(rb"[^\w./-]", b"?", path)  # which needs no quoting
            file.write(b"/%b -text -ident -working-tree-encoding\n" % pattern)


@dataclass
class _Scratch:
    """A repository in which the attributes of the project, or of one submodule, take effect."""

    trees: GitObjectStore
    git_dir: Path
    folder: Path
    prefix: str  # of the submodule's paths in the whole tree
    files: dict[str, Entry]  # by their names here
    converted: dict[str, set[str]]  # the attributes of those that have one that converts

    def git(self, *arguments: str, stdin: bytes = b"") -> list[str]:
        """Run git here, and split its output at the NULs."""
        output = run_git(
            self.git_dir,
            *arguments,
            stdin=stdin,
            GIT_WORK_TREE=str(self.folder),
            GIT_OBJECT_DIRECTORY=str(self.trees.git_dir / "objects"),
        )
        return os.fsdecode(output).split("\0")[:-1]

    def stage(self, entries: Iterable[Entry]) -> None:
        """Put entries of the whole tree into the index."""
        lines = (f"{e.mode} {e.blob}\t{e.path.removeprefix(self.prefix)}" for e in entries)
        self.git("update-index", "-z", "--index-info", stdin=_join_with_nuls(lines))

    def find_converted(self) -> None:
        """Fill in `converted`, by the .gitattributes files that are staged."""
        asked = ("eol", "ident", "working-tree-encoding")
        names = _join_with_nuls(self.files)
        fields = self.git("check-attr", "--cached", "-z", "--stdin", *asked, stdin=names)
        for name, attribute, value in zip(fields[::3], fields[1::3], fields[2::3], strict=True):
            has_value = value not in ("unspecified", "unset", "set")
            is_encoding = attribute == "working-tree-encoding" and has_value
            if is_encoding or (attribute, value) in (("eol", "crlf"), ("ident", "set")):
                self.converted.setdefault(name, set()).add(attribute)

    def add(self, names: Sequence[str]) -> dict[str, str]:
        """Give the blob that git makes of each file that it accepts."""
        contents = self.trees.contents([self.files[name] for name in names])
        for name, content in zip(names, contents, strict=True):
            with suppress(OSError):  # a name that is too long here
                (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
                (self.folder / name).write_bytes(content)
        add = ("update-index", "--add", "-z", "--stdin")
        try:
            self.git(*add, stdin=_join_with_nuls(names))
        except GitCommandError:  # git gives up at the first that it refuses
            for name in names:
                with suppress(GitCommandError):
                    self.git(*add, stdin=_join_with_nuls([name]))
        rows = (line.partition("\t") for line in self.git("ls-files", "--stage", "-z"))
        blobs = {name: details.split()[1] for details, _, name in rows}
        return {name: blobs[name] for name in names if name in blobs}


def _scratch_repositories(
    trees: GitObjectStore, tree: str, entries: Sequence[Entry]
) -> Iterator[_Scratch]:
    """Yield one for each repository in `tree` that converts any of `entries`."""
    files = {entry.path: entry for entry in entries if entry.mode in _FILES}
    if not files:
        return
    rules = _find_rule_files(trees.entries(tree).values())
    for prefix, paths in trees.by_repository(files).items():
        own = [rule for rule in rules if trees.repository_of(rule.path) == prefix]
        if not converts_files(trees, own):
            continue
        with temporary_folder() as folder:
            create_repository(folder / "git")
            (folder / "git/info/attributes").unlink()
            (folder / "tree").mkdir()
            named = {path.removeprefix(prefix): files[path] for path in paths}
            scratch = _Scratch(trees, folder / "git", folder / "tree", prefix, named, {})
            scratch.stage(own)
            scratch.find_converted()
            if scratch.converted:
                yield scratch


def _find_rule_files(entries: Iterable[Entry]) -> list[Entry]:
    return [entry for entry in entries if is_attributes_file(entry.path) and entry.mode in _FILES]


def _join_with_nuls(lines: Iterable[str]) -> bytes:
    return os.fsencode("".join(f"{line}\0" for line in lines))
