"""What an attempt changed, going by its calls, when no patch is on record."""

from swe_eval.analysis.actions import Action, edits_in_place
from swe_eval.analysis.activity import READERS, runs_tests
from swe_eval.analysis.case import Case
from swe_eval.analysis.shell import SHELLS, Command
from swe_eval.tasks.diffs import Change
from swe_eval.trajectory.queries import stop_of

_SCRATCH_FOLDERS = ("/tmp/", "/var/tmp/")
_READ_ONLY_PROGRAMS = (
    *READERS,
    *("ls", "tree", "cd", "pwd", "echo", "printf", "which", "true", "sort", "uniq", "cut", "tr"),
)
_READ_ONLY_GIT = ("status", "diff", "log", "show", "blame", "ls-files")
_FIND_ACTIONS = {"-exec", "-execdir", "-delete"}


def apparent_changes(case: Case) -> dict[str, Change]:
    """The files of the repository that the trajectory seems to have written."""
    changes: dict[str, Change] = {}
    for action in case.actions:
        if _failed_outright(action):
            continue
        for written in sorted(action.replaced | action.edited):
            if path := _in_repository(case, written):
                existed = written in action.edited or path in case.task.fix
                changes.setdefault(path, "modified" if existed else "added")
    return changes


def changes_are_known(case: Case) -> bool:
    """Whether the patch, or failing that the calls, say enough to classify the failure by.

    Calls can show an edit. They show that there was none only if nothing ran that could make one.
    """
    if case.has_patch:
        return True
    if case.has_gaps or not case.events:
        return False
    if "modified" in apparent_changes(case).values():
        return True
    return bool(stop_of(case.events)) and not any(map(_could_edit, case.actions))


def _in_repository(case: Case, path: str) -> str | None:
    if not path.startswith("/"):
        return path
    if path.startswith(_SCRATCH_FOLDERS) or "-packages/" in path:
        return None
    # Not every trajectory says where the repository is.
    return next((known for known in case.task.fix if path.endswith(f"/{known}")), None)


def _failed_outright(action: Action) -> bool:
    """In `sed -i ... && pytest`, the exit code may be that of the tests, and the edit stands."""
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
