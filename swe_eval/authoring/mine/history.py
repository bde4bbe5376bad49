"""Finding the commits that change both source and tests, and splitting each in two."""

import hashlib
import os
import re
import shutil
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, date, datetime
from functools import cache
from pathlib import Path

from git import GitCommandError

from swe_eval.authoring.mine.outcomes import Dropped, Reason
from swe_eval.errors import InputError
from swe_eval.options import MiningOptions
from swe_eval.patch.diff import read_diff
from swe_eval.patch.git_objects import (
    SUBMODULE,
    Entry,
    GitObjectStore,
    describe_git_error,
    open_trees,
    require_git,
    run_git,
)
from swe_eval.patch.paths import controls_other_runner, controls_runner, is_source, is_test
from swe_eval.sandbox.mirrors import fetch_everything, resolve_commit
from swe_eval.sandbox.source import find_git_dir
from swe_eval.tasks.formats.native import MAX_PATCH_BYTES
from swe_eval.tasks.task import is_url
from swe_eval.util.files import expand_path
from swe_eval.util.option_names import option
from swe_eval.util.redaction import redact

_TEST_FOLDER = re.compile(r"(.*/)?(test|testing|specs?|__mocks__)/")
_TEST_SUPPORT = re.compile(
    r"(^|/)_*(fixtures?|golden|snapshots|test[-_]?(utils?|helpers?))_*/(?!.*\.py$)|\.(snap|golden)$"
    r"|(^|/)(setupTests|(jest|vitest)\.setup|test-(utils|helpers))\.[cm]?[jt]sx?$"
)
_NOT_CODE = re.compile(
    r"(^|/)(\.|(setup\.(py|cfg)|pyproject\.toml|tox\.ini|package\.json|go\.mod|Makefile)$)"
    r"|\.lock$|-lock\.\w+$|\.min\.js$|\.map$|^(examples?|benchmarks?|vendor)/"
)
# A merge of a long-lived branch bundles unrelated work.
_UPDATE = re.compile(
    r"Merge ((remote-tracking )?branch '(\w+/)?(main|master|trunk|dev|develop|release.*)'"
    r"|(pull request #\d+ )?from (\S+/)?(develop|release)\b)"
)
_REVERT = re.compile(r'\A(Revert|Reapply) "|^This reverts commit ', re.MULTILINE)
# How many earlier commits to the same files a fix is compared with.
_LOOK_BACK = 20
_LOG_FORMAT = "--format=%x01%H %at %P%x00%B"
_LATEST_TIMESTAMP = 2**35  # a commit may claim any time, and Python's dates end


@dataclass(frozen=True)
class Repository:
    """The repository that is mined, and the commit at which mining starts."""

    place: str  # a folder, or a URL without its credentials
    git_dir: Path
    tip: str
    _reader: Path

    @property
    def name(self) -> str:
        """The name with which its tasks' ids begin."""
        last = re.split(r"[/:]", self.place.rstrip("/").removesuffix(".git").rstrip("/"))[-1]
        return re.sub(r"[^A-Za-z0-9._-]+", "-", last).strip(".-")[:100] or "task"

    @property
    def is_shallow(self) -> bool:
        return (self.git_dir / "shallow").exists()

    @property
    def how_to_deepen(self) -> str:
        return f"{self.place}: is a shallow clone. Run 'git fetch --unshallow' in it for the rest."

    def as_seen_from(self, folder: Path) -> str:
        """Give the `repo` for a task.yaml in `folder`."""
        return self.place if is_url(self.place) else os.path.relpath(self.place, folder.resolve())

    def git(self, *arguments: str) -> bytes:
        return run_git(self._reader, *arguments)

    def trees(self) -> GitObjectStore:
        """Open its trees. The store is new each time, since one remembers all that it lists."""
        return GitObjectStore(self._reader)


@contextmanager
def open_repository(given: str, branch: str) -> Iterator[Repository]:
    """Open a folder's repository, or fetch a URL's. Raises InputError if it cannot be mined."""
    require_git()
    if is_url(given):
        place = redact(given) if given.startswith("http") else given
        git_dir = fetch_everything(given)
        branch = "refs/wanted/HEAD" if branch == "HEAD" else branch
    else:
        folder = expand_path(given).resolve()
        place = str(folder)
        found = find_git_dir(folder)
        if not found:
            raise InputError(f"{given}: is not a git repository. Name its top folder, or a URL.")
        git_dir = found
    # A linked work tree has a HEAD of its own.
    own = Path(place, ".git") if Path(place, ".git").is_file() else git_dir
    tip = resolve_commit(own, branch)
    if not tip:
        raise InputError(
            f"{place}: has no commit at '{branch}'. Name a branch with {option('branch')}."
        )
    with open_trees(git_dir / "objects") as trees:
        repository = Repository(place, git_dir, tip, trees.git_dir)
        if repository.is_shallow:
            shutil.copy(git_dir / "shallow", trees.git_dir)
        try:
            if _lacks_objects(repository):
                raise InputError(
                    f"{place}: is a partial clone, and lacks old files. "
                    "Clone it again, without 'git clone --filter'."
                )
            yield repository
        except GitCommandError as error:
            raise InputError(f"{place}: cannot be read ({describe_git_error(error)}).") from None


def _lacks_objects(repository: Repository) -> bool:
    """Tell whether it is a partial clone in which files of the history are missing."""
    if not any(repository.git_dir.glob("objects/pack/*.promisor")):
        return False
    return bool(
        repository.git("rev-list", "--objects", "--missing=print", "--quiet", repository.tip)
    )


@dataclass(frozen=True)
class _Commit:
    hash: str
    parents: list[str]
    written: date
    message: str
    changes: list[Entry]  # against its first parent
    changes_submodule: bool

    @property
    def code(self) -> frozenset[str]:
        return frozenset(entry.path for entry in self.changes if _is_code(entry.path))


@dataclass(frozen=True)
class Candidate:
    """A commit that may give a task, split into its fix and its tests."""

    commit: str
    parent: str
    written: date  # for a merge, when its first commit was
    messages: list[str]  # its own, and then those of the commits that it merges
    gold_patch: bytes
    test_patch: bytes
    code: list[str]  # the files of the fix that are not prose or settings
    tests: list[str]
    lines: int


class History:
    """A branch's commits, newest first, and the count of those that are no candidates.

    A merge stands for its commits, unless it is no candidate itself.
    """

    def __init__(self, repository: Repository, options: MiningOptions) -> None:
        self._repository = repository
        self._options = options
        self.dropped: Counter[Reason] = Counter()
        self.walked = 0
        since = [f"--since={options.since}T00:00:00Z"] if options.since else []
        layout = (_LOG_FORMAT, "--raw", "-z", "--no-abbrev", "--no-renames")
        order = ("--date-order", "--diff-merges=first-parent")
        log = repository.git("log", *layout, *order, *since, repository.tip, "--")
        self.commits = {commit.hash: commit for commit in _parse_log(log)}
        self._main_line = set()  # the tip, and its first parents
        ancestor = self.commits.get(repository.tip)
        while ancestor:
            self._main_line.add(ancestor.hash)
            ancestor = self.commits.get(ancestor.parents[0]) if ancestor.parents else None
        self._changing: dict[frozenset[str], list[str]] = defaultdict(list)  # oldest first
        for commit in reversed(self.commits.values()):
            if len(commit.parents) == 1:
                self._changing[commit.code].append(commit.hash)
        self._hash_fix = cache(self._compute_fix_hash)

    def candidates(self) -> Iterator[Candidate]:
        """Yield the candidates, and count in `dropped` why each other commit is none."""
        merged: set[str] = set()
        fixes: set[bytes] = set()
        for commit in self.commits.values():
            self.walked += 1
            earlier = self._changing[commit.code]
            if len(commit.parents) == 1:
                earlier.pop()  # itself
            try:
                if commit.hash in merged:
                    raise Dropped(Reason.IN_MERGE)
                candidate, parts = self._make_candidate(commit)
                merged.update(parts)
                # The first landing is kept, since its date says when a model could have seen it.
                others = (other for other in earlier[-_LOOK_BACK:] if other not in parts)
                fix = self._hash_fix(commit.hash)
                if fix in fixes or fix in map(self._hash_fix, others):
                    raise Dropped(Reason.DUPLICATE)
                fixes.add(fix)
            except Dropped as dropped:
                self.dropped[dropped.reason] += 1
            except _TooOld:
                self.walked -= 1
            else:
                yield candidate

    def _make_candidate(self, commit: _Commit) -> tuple[Candidate, list[str]]:
        """Split a commit into a candidate, and list the commits that it merges. Raises Dropped."""
        options = self._options
        trees = self._repository.trees()
        is_merge = len(commit.parents) > 1
        merges_main_line = self._main_line.intersection(commit.parents[1:])
        if merges_main_line or (is_merge and _UPDATE.match(commit.message)):
            raise Dropped(Reason.UPDATE)
        tests, code = _split_paths(commit, trees)
        if not commit.parents:
            raise Dropped(Reason.ROOT)
        if _REVERT.search(commit.message):
            raise Dropped(Reason.REVERT)
        if len(code) > options.max_files:
            raise Dropped(Reason.TOO_LARGE)
        parent = commit.parents[0]
        parts = _merged_by(self._repository, commit)
        written = min([commit.written, *(when for when, _ in parts.values())])
        if options.since and written < options.since:
            raise _TooOld
        fixed = trees.edit(parent, [e for e in commit.changes if e.path not in tests])
        gold = trees.diff(parent, fixed)
        hidden = trees.diff(fixed, commit.hash)
        if max(len(gold), len(hidden)) > MAX_PATCH_BYTES:
            raise Dropped(Reason.TOO_LARGE)
        diffs = (diff for path, diff in read_diff(gold).items() if _is_code(path))
        lines = sum(len(diff.added) + len(diff.removed) for diff in diffs)
        if not options.min_lines <= lines <= options.max_lines:
            raise Dropped(Reason.TOO_LARGE if lines > options.max_lines else Reason.TOO_SMALL)
        messages = [commit.message, *(message for _, message in parts.values())]
        candidate = Candidate(
            commit.hash, parent, written, messages, gold, hidden, code, tests, lines
        )
        return candidate, list(parts)

    def _compute_fix_hash(self, commit: str) -> bytes:
        """Hash the lines of code that a commit changes.

        That is the same for a fix that was picked onto another branch, or landed again.
        """
        patch = self._repository.trees().diff(self.commits[commit].parents[0], commit)
        diffs = read_diff(patch).items()
        changed = [(path, diff.added, diff.removed) for path, diff in diffs if _is_code(path)]
        return hashlib.sha256(repr(changed).encode()).digest()


def _merged_by(repository: Repository, commit: _Commit) -> dict[str, tuple[date, str]]:
    """Give the date and the message of each commit that a merge brings in, by its hash."""
    if len(commit.parents) < 2:
        return {}
    span = f"{commit.parents[0]}..{commit.hash}"
    log = repository.git("log", _LOG_FORMAT, "-z", "--reverse", span)
    parts = (part for part in _parse_log(log) if part.hash != commit.hash)
    return {part.hash: (part.written, part.message) for part in parts}


def read_messages(repository: Repository, name: str) -> list[str]:
    """Give a commit's messages, as its candidate has them. Raises InputError if it is not there."""
    try:
        [commit] = _parse_log(repository.git("log", _LOG_FORMAT, "-z", "-1", name, "--"))
    except GitCommandError:
        raise InputError(f"{repository.place}: has no commit {name}.") from None
    return [commit.message, *(message for _, message in _merged_by(repository, commit).values())]


class _TooOld(Exception):
    """It was committed after --since, but written before."""


def _parse_log(log: bytes) -> Iterator[_Commit]:
    """Parse the output of git log in the format _LOG_FORMAT, with or without --raw."""
    for record in re.split(rb"(?:^|(?<=\0))\x01(?=[0-9a-f]{40} )", log)[1:]:
        header, message, *fields = record.split(b"\0")
        name, timestamp, *parents = header.decode().split(" ")
        when = datetime.fromtimestamp(min(int(timestamp or 0), _LATEST_TIMESTAMP), UTC).date()
        changes = []
        has_submodule = False
        for status, path in zip(fields[::2], fields[1::2], strict=False):
            old_mode, mode, _, blob, _ = status.decode().split()
            changes.append(Entry(os.fsdecode(path), mode, blob))
            if SUBMODULE in (old_mode.removeprefix(":"), mode):
                has_submodule = True
        changes.sort(key=lambda entry: entry.mode)  # removals first, to make way for the rest
        text = message.decode(errors="replace").replace("\r\n", "\n").strip()
        yield _Commit(name, list(filter(None, parents)), when, text, changes, has_submodule)


def _split_paths(commit: _Commit, trees: GitObjectStore) -> tuple[list[str], list[str]]:
    """Give the paths of a commit's hidden tests, and those of its fix's code. Raises Dropped."""
    paths = [entry.path for entry in commit.changes]
    matches = (_TEST_FOLDER.match(path) for path in paths if not is_test(path))
    folders = {match[0] for match in matches if match}
    folders = {folder for folder in folders if _holds_tests(folder, trees.entries(commit.hash))}
    tests = [path for path in paths if is_test(path) or path.startswith(tuple(folders))]
    tests += [path for path in paths if _TEST_SUPPORT.search(path) and path not in tests]
    if not tests:
        raise Dropped(Reason.NO_TESTS)
    if commit.changes_submodule:
        raise Dropped(Reason.SUBMODULE)
    tests += [p for p in paths if controls_runner(p) and p not in tests]
    code = [path for path in paths if _is_code(path) and path not in tests]
    if not code:
        raise Dropped(Reason.NO_SOURCE)
    return tests, code


def _holds_tests(folder: str, paths: Iterable[str]) -> bool:
    """Tell whether a folder that is named like one of tests really is one.

    Under a name such as test/, Python and Go also keep source that helps others to test.
    """
    inside = [path for path in paths if path.startswith(folder)]
    modules = [path for path in inside if path.endswith((".py", ".go"))]
    return not modules or any(path.endswith(".py") and is_test(path) for path in modules)


def _is_code(path: str) -> bool:
    return is_source(path) and not (_NOT_CODE.search(path) or controls_other_runner(path))
