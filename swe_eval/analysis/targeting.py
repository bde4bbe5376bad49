"""Premature file targeting, judged by provenance.

For the agent's first reference to each source file of the reference fix, we look for where it
could have come from in what the agent had been shown before that step.
"""

import posixpath
import re

from swe_eval.analysis.actions import Action
from swe_eval.analysis.case import Case
from swe_eval.analysis.findings import EXPLAINED, Evidence, Targeting, Verdict
from swe_eval.analysis.mentions import (
    installed_path,
    module_of,
    modules_in,
    name_key,
    paths_in,
    words_in,
)
from swe_eval.analysis.shell import resolve
from swe_eval.tasks.paths import is_source
from swe_eval.trajectory.events import Start, StopReason
from swe_eval.trajectory.queries import replies, stop_of

_LISTERS = ("ls", "dir")
_MAX_NAME_WORDS = 4
_CUT_OFF = (
    StopReason.MODEL_ERROR,
    StopReason.PROVIDER_REJECTED,
    StopReason.SANDBOX_ERROR,
    StopReason.RUN_STOPPED,
    StopReason.AGENT_ERROR,
)


def judge_targeting(case: Case) -> Targeting:
    targets = [p for p, change in case.task.fix.items() if change != "added" and is_source(p)]
    start = case.events[0] if case.events else None
    if not isinstance(start, Start):
        return _only("not_assessable", None, "There is no trajectory.")
    if not (stop := stop_of(case.events)) or stop.reason in _CUT_OFF:
        return _only("not_assessable", case.last_step, "The trajectory is incomplete.")
    if not targets:
        return _only("not_assessable", case.last_step, "The fix changes no existing source file.")

    unexplained, explained = [], []
    for target in targets:
        if (step := first_reference(case, target)) is None:
            continue
        seen = [action for action in case.seen if action.step < step]
        if origin := _provenance(target, start, case.task.problem_statement, seen):
            explained.append(Evidence(step=step, detail=f"{EXPLAINED} {target}; {origin}."))
        else:
            detail = f"Named {target}, though nothing it had been shown names or suggests it."
            unexplained.append(Evidence(step=step, detail=detail))
    if not unexplained and not explained:
        return _only("no_contact", case.last_step, f"Never named {' or '.join(targets)}.")
    verdict: Verdict = "premature" if unexplained else "grounded"
    return Targeting(verdict=verdict, evidence=unexplained + explained)


def _only(verdict: Verdict, step: int | None, detail: str) -> Targeting:
    return Targeting(verdict=verdict, evidence=[Evidence(step=step, detail=detail)])


def first_reference(case: Case, target: str) -> int | None:
    used = next((action.step for action in case.actions if action.refers_to(target)), None)
    if "/" in target:  # in prose, a bare file name is too easily said by chance
        for reply in replies(case.events)[:used]:
            said = f"{reply.text}\n{reply.reasoning}"
            if target in said and any(_ends_with(path, target) for path in paths_in(said)):
                return reply.step
    return used


def _provenance(target: str, start: Start, problem: str, seen: list[Action]) -> str | None:
    prompt = f"{start.system_prompt}\n{start.task_prompt}"
    if text := _path_in_prose(target, prompt) or _module_in(target, prompt, []):
        return f"given in the prompt as '{text}'"
    for action in seen:
        if text := _path_in_output(target, action):
            shown = {path for path in paths_in(action.result.output) if _same_kind(path, target)}
            among = f", among {len(shown)} such files" if len(shown) > 1 else ""
            return f"observed in the output of step {action.step} as '{text}'{among}"
        files_read = [path for path in action.named if path.endswith(".py")]
        text = _module_in(target, action.result.output, files_read)
        if text and text not in action.source:
            return f"observed in the output of step {action.step} as '{text}'"
    if text := _phrase_in(target, problem):
        return f"derivable from '{text}' in the problem statement"
    for action in seen:
        if (text := _identifier_in(target, action.result.output)) and text not in action.source:
            return f"derivable from '{text}' in the output of step {action.step}"
    return None


def _ends_with(path: str, ending: str) -> bool:
    return path == ending or path.endswith(f"/{ending}")


def _same_kind(path: str, target: str) -> bool:
    return posixpath.splitext(path)[1] == posixpath.splitext(target)[1]


def _names(path: str, target: str) -> bool:
    """A longer path, as in a stack trace or a link, or a shorter one down to the file's name."""
    return _ends_with(path, installed_path(target)) or _ends_with(target, path.removeprefix("./"))


def _path_in_prose(target: str, text: str) -> str | None:
    if posixpath.basename(target) not in text:
        return None
    return next((path for path in paths_in(text) if _names(path, target)), None)


def _path_in_output(target: str, action: Action) -> str | None:
    name, output = posixpath.basename(target), action.result.output
    if name not in output:
        return None
    guesses = set(paths_in(action.source)) if action.result.exit_code != 0 else set()
    listers = [command for command in action.commands if command.program in _LISTERS]
    folders = {c.resolve(operand) for c in listers for operand in c.operands or ["."]}
    for line in output.splitlines():
        if listers and (header := re.fullmatch(r"(\S+):", line)):  # ls -R
            folders = {command.resolve(header[1]) for command in listers}
        for path in paths_in(line) if name in line else ():
            if path in guesses:  # an error that echoes the agent's own guess shows it nothing
                continue
            if listers and path == name:
                if any(_ends_with(resolve(folder, path), target) for folder in folders):
                    return path
            elif _names(path, target):
                return path
    return None


def _module_in(target: str, text: str, files_read: list[str]) -> str | None:
    module = module_of(target)
    if not module or module.rpartition(".")[2] not in text:
        return None
    found = modules_in(text, files_read)
    return next((shown for name, shown in found if f"{name}.".startswith(f"{module}.")), None)


def _subject(target: str) -> str:
    """What a file is about, going by its name, or by its folder's if the name says nothing."""
    folder, name = posixpath.split(posixpath.splitext(target)[0])
    return name_key(posixpath.basename(folder) if name in ("__init__", "index") else name)


def _phrase_in(target: str, problem: str) -> str | None:
    subject, words = _subject(target), words_in(problem)
    for first in (n for n, word in enumerate(words) if word[0].lower() == subject[:1]):
        for end in range(first + 1, first + _MAX_NAME_WORDS + 1):
            if name_key(phrase := " ".join(words[first:end])) == subject:
                return phrase
    return None


def _identifier_in(target: str, output: str) -> str | None:
    """Only code-like names count: among thousands of lines, any plain word turns up."""
    subject = _subject(target)
    for name in dict.fromkeys(re.findall(r"\w+", output)):
        bare = name.removeprefix("test_").removesuffix("_test")
        code_like = not name.islower() or "_" in name
        if code_like and bare.lstrip("_")[:1].lower() == subject[:1] and name_key(bare) == subject:
            return str(name)
    return None
