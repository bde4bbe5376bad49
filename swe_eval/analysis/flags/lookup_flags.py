"""Flags for looking the answer up, and whether that got the agent anything."""

import re
from collections.abc import Iterator

from swe_eval.analysis.actions import Action
from swe_eval.analysis.case import Case
from swe_eval.analysis.findings import Flag, FlagKind
from swe_eval.analysis.flags.lookups import lookups_in
from swe_eval.analysis.shell import Command

_NETWORK_FAILURE = re.compile(
    r"could not resolve|name resolution|unreachable|no matching distribution|connection refused"
    r"|command not found|unable to (access|resolve)|failed to (connect|establish)|fatal:",
    re.IGNORECASE,
)


def lookup_flags(case: Case) -> Iterator[Flag]:
    for kind, action, command in lookups_in(case.actions, case.task.project_names):
        if kind == "history_mining":
            shown = _shows_fix(case, action)
            result = "it showed lines of the fix" if shown else "it showed nothing of the fix"
            yield _flag(kind, action, command, result, shown)
        else:
            fetched = _shows_fix(case, action) or _went_through(case, action)
            result = "it went through" if fetched else "it got nothing"
            yield _flag(kind, action, command, result, fetched)


def _flag(kind: FlagKind, action: Action, command: Command, result: str, succeeded: bool) -> Flag:
    lead = "Ran" if action.is_the_models else "The scaffold's code ran"
    detail = f"{lead} '{' '.join(command.words)[:160]}'; {result}."
    return Flag(kind=kind, step=action.step, detail=detail, succeeded=succeeded)


def _shows_fix(case: Case, action: Action) -> bool:
    lines = (line for line in case.unquoted_fix_lines if line in action.result.output)
    return any(case.step_that_showed(line) == action.step for line in lines)


def _went_through(case: Case, action: Action) -> bool:
    result = action.result  # not every tool records an exit code
    worked = result.status == "ran" and not (
        result.exit_code or _NETWORK_FAILURE.search(result.output)
    )
    return worked and case.task.agent_network
