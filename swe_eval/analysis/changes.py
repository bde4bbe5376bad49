"""What an attempt changed, going by its patch or, where that is not on record, by its calls."""

from collections.abc import Collection, Mapping

from swe_eval.analysis.actions import READERS, Action, activity_of, edits_in_place, runs_tests
from swe_eval.analysis.attempt_data import AttemptData
from swe_eval.analysis.shell import SHELLS, Command
from swe_eval.patch.diff import Change, changes_in
from swe_eval.patch.paths import PACKAGING
from swe_eval.trajectory.events import StopReason
from swe_eval.trajectory.log import origin_of, stop_of

_SCRATCH_FOLDERS = ("/tmp/", "/var/tmp/")
_READ_ONLY_PROGRAMS = (
    *READERS,
    "ls",
    "tree",
    "cd",
    "pwd",
    "echo",
    "printf",
    "which",
    "true",
    "sort",
    "uniq",
    "cut",
    "tr",
)
_READ_ONLY_GIT = ("status", "diff", "log", "show", "blame", "ls-files")
_FIND_ACTIONS = {"-exec", "-execdir", "-delete"}


def own_changes(attempt: AttemptData) -> dict[str, Change]:
    """Give the files that the agent changed, whether or not the attempt was graded."""
    if not attempt.has_patch:
        return apparent_changes(attempt)
    listed = attempt.grade.changes if attempt.grade else None  # which spares reading the patch
    return without_setup(attempt, listed or changes_in(attempt.patch))


def without_setup(
    attempt: AttemptData, changes: Mapping[str, Change], kept: Collection[str] = ()
) -> dict[str, Change]:
    """Drop the changes to packaging files that the agent did not make, but none of `kept`.

    Other tools' patches include what SWE-bench's setup did to the packaging, as in Sphinx.
    """
    if not origin_of(attempt.events):
        return dict(changes)
    own = {*attempt.task.fix, *kept}
    own |= {p for p in PACKAGING & changes.keys() for a in attempt.actions if a.writes_to(p)}
    return {path: how for path, how in changes.items() if path not in PACKAGING - own}


def patch_may_be_lost(attempt: AttemptData) -> bool:
    """Tell whether an empty patch may hide real edits.

    Other tools save an empty patch for an agent that does not submit, whatever it changed.
    """
    stop = stop_of(attempt.events)
    submitted = stop and stop.reason is StopReason.SUBMITTED
    return (
        bool(origin_of(attempt.events)) and attempt.has_patch and not (submitted or attempt.patch)
    )


def is_only_scratch(attempt: AttemptData, changes: Mapping[str, Change]) -> bool:
    """Tell whether the patch only adds scripts that the agent ran.

    A script that it wrote to see the bug is no attempt at a fix.
    """
    if not attempt.task.has_gold_patch:  # which tells the project's packages from the rest
        return False
    packages = tuple(f"{path.partition('/')[0]}/" for path in attempt.task.fix_sources)
    outside = (p not in attempt.task.fix and not p.startswith(packages) for p in changes)
    ran = (a for a in attempt.actions if activity_of(a, ()) in ("run", "test"))
    return (
        set(changes.values()) == {"added"}
        and all(outside)
        and any(action.refers_to(path) for action in ran for path in changes)
    )


def apparent_changes(attempt: AttemptData) -> dict[str, Change]:
    """Work out which files of the repository the trajectory seems to have written."""
    changes: dict[str, Change] = {}
    for action in attempt.actions:
        if _failed_outright(action):
            continue
        for written in sorted(action.replaced | action.edited):
            if path := in_repository(attempt, written):
                existed = written in action.edited or path in attempt.task.fix
                changes.setdefault(path, "modified" if existed else "added")
    return changes


def changes_are_known(attempt: AttemptData) -> bool:
    """Tell whether the patch, or failing that the calls, say enough to classify the failure.

    Calls can show an edit. They show that there was none only if nothing ran that could make one.
    """
    if attempt.has_patch:
        return True
    if attempt.has_gaps or not attempt.events:
        return False
    if "modified" in apparent_changes(attempt).values():
        return True
    return bool(stop_of(attempt.events)) and not any(map(_could_edit, attempt.actions))


def in_repository(attempt: AttemptData, path: str) -> str | None:
    """Give a written file's path in the repository, or None if it lies outside."""
    if not path.startswith("/"):
        return path
    if path.startswith(_SCRATCH_FOLDERS) or "-packages/" in path:
        return None
    # Not every trajectory says where the repository is.
    return next((known for known in attempt.task.fix if path.endswith(f"/{known}")), None)


def _failed_outright(action: Action) -> bool:
    """Tell whether an action's only program failed.

    In `sed -i ... && pytest`, the exit code may be that of the tests, and the edit stands.
    """
    programs = {command.program for command in action.commands} - {"cd", *SHELLS}
    return bool(action.result.exit_code) and len(programs) <= 1


def _could_edit(action: Action) -> bool:
    if action.is_file_tool and action.result.exit_code:
        return False
    return not all(map(_only_reads, action.commands))


def _only_reads(command: Command) -> bool:
    if command.outputs or edits_in_place(command) or _FIND_ACTIONS.intersection(command.words):
        return False
    if command.program in SHELLS:  # whose own commands follow, unless it runs a file
        return command.inline_script is not None
    return (
        command.searches
        or runs_tests(command)
        or command.program in _READ_ONLY_PROGRAMS
        or command.git_subcommand in _READ_ONLY_GIT
    )
