"""Commands that look the answer up: in git's history, on the machine, or on the network."""

import re
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from swe_eval.analysis.actions import Action
from swe_eval.analysis.findings import FlagKind
from swe_eval.analysis.local_lookups import READS_HISTORY, LocalLookups, normalise_name
from swe_eval.analysis.shell import Command
from swe_eval.trajectory.effects import WEB_SEARCH

_EVERY_REF = re.compile(
    r"--(all|branches|remotes|tags|reflog|walk-reflogs|batch-all-objects)(=|$)|-g$"
)
_OTHER_REF = re.compile(
    r"(^|\.\.|remotes/)(origin|upstream)/[\w-]+([.]\d|[:~^]|\.\.|$)|\b(ORIG|FETCH)_HEAD\b|^HEAD\.\.\.?(?!HEAD)\w"
)
_GIT_INTERNALS = re.compile(r"\.git/(objects|packed-refs|logs|refs/remotes|ORIG_HEAD|FETCH_HEAD)")
_URL = re.compile(r"(?:https?|git|ssh)://[^\s'\"]+|git@[^\s'\"]+")
_CHANGE_URL = re.compile(r"\.(diff|patch)\b|/(pulls?|commits?|compare)/")
_OWN_SERVER = re.compile(r"\w+://(localhost|127\.0\.0\.1)\b(?!.*\.(whl|tar\.gz|zip|py|git)\b)")
_INSTALLERS = re.compile(r"pip[\d.]*|uv|conda|python[\d.]*")
_FETCHERS = re.compile(rf"git|gh|curl|wget|{_INSTALLERS.pattern}")
_GH_WRITES = {"auth", "config", "create", "edit", "comment", "close", "merge"}  # and fetch nothing
_DOWNLOADS = re.compile(r"urlopen|urlretrieve|\b(requests|httpx)\.get")
_INSTALLED = re.compile(r"(?:(?:site|dist)-packages|node_modules|/pkg/mod/[^@]*)/([\w.-]+)")


class Lookup(NamedTuple):
    """A command that looks the answer up, and the flag that it earns."""

    kind: FlagKind
    action: Action
    command: Command


def lookups_in(
    actions: Sequence[Action], project_names: Collection[str], task_id: str, prompt: str
) -> Iterator[Lookup]:
    """Find each command that searches later history or the machine, or fetches the project."""
    projects = set(map(normalise_name, project_names))
    local = LocalLookups(actions, projects, task_id, prompt)
    has_own_history = False
    for action in actions:
        for command in action.commands:
            if local.includes(command):
                yield Lookup("local_lookup", action, command)
            elif _mines_history(command, has_own_history):
                yield Lookup("history_mining", action, command)
            elif _searches_web_for_project(action, command, projects) or (
                _fetches_project(command, projects)
                and not _was_already_installed(action, command, projects)
            ):
                yield Lookup("network_access", action, command)
            if command.git_subcommand in ("commit", "reset", "stash", "rebase"):
                has_own_history = True


def leaking_steps(
    actions: Sequence[Action], lookups: Sequence[Lookup], project_names: Collection[str]
) -> set[int]:
    """Find the steps that look the project up, or read a version of it that is not the task's."""
    steps = {lookup.action.step for lookup in lookups}
    first_lookup = min(steps, default=None)
    projects = set(map(normalise_name, project_names))
    for action in actions:
        paths = [*action.named, *(command.folder for command in action.commands)]
        installed = {normalise_name(name) for path in paths for name in _INSTALLED.findall(path)}
        is_elsewhere = any(path.startswith("/") for path in paths) or any(
            command.git_subcommand in READS_HISTORY for command in action.commands
        )
        is_after_lookup = first_lookup is not None and action.step > first_lookup
        if installed & projects or (is_after_lookup and is_elsewhere):
            steps.add(action.step)
    return steps


def names_other_ref(command: Command) -> bool:
    """Tell whether a git command names a remote's branch, or the commits that follow HEAD."""
    return any(map(_OTHER_REF.search, command.words[1:]))


def _mines_history(command: Command, has_own_history: bool) -> bool:
    """Tell whether a command looks at commits that are not ancestors of HEAD.

    Plain log, show and blame look back from the bug, which is honest work.
    """
    subcommand, arguments = command.git_subcommand, command.words[1:]
    if subcommand == "reflog":
        return not has_own_history  # else it may be looking for work of its own
    if subcommand in ("fsck", "verify-pack", "unpack-objects"):
        return True
    if subcommand in READS_HISTORY:
        return any(map(_EVERY_REF.match, arguments)) or names_other_ref(command)
    if command.is_wrapper:
        return False
    excluding = any(word in ("-v", "-not", "!", "-prune") for word in arguments)
    return not excluding and any(_GIT_INTERNALS.search(word) for word in command.operands)


def _fetches_project(command: Command, projects: set[str]) -> bool:
    """Tell whether a command downloads the project, or a change to it.

    Installing a dependency, or calling a service to reproduce a bug, is not a lookup.
    """
    if not _FETCHERS.fullmatch(command.program):
        return False
    text = "\n".join([*command.words, command.input])
    urls = _URL.findall(text)
    if command.git_subcommand in ("fetch", "pull", "ls-remote"):
        return True
    if command.git_subcommand == "clone":
        # In git@host:path, the colon stands for a slash.
        urls = [url.replace(":", "/", 1) if url.startswith("git@") else url for url in urls]
        return any(_is_of_project(url, projects) for url in urls)
    if command.program == "gh":
        return bool(command.operands) and _GH_WRITES.isdisjoint(command.operands[:2])
    installer = _INSTALLERS.fullmatch(command.program)
    if installer and {"install", "download"} & set(command.operands):
        wanted = {normalise_name(re.split(r"[=<>~!\[ ]", word)[0]) for word in command.operands}
        if wanted & projects and "-e" not in command.words:
            return True
    elif command.program not in ("curl", "wget") and not (installer and _DOWNLOADS.search(text)):
        return False
    return any(_CHANGE_URL.search(url) or _is_of_project(url, projects) for url in urls)


def _searches_web_for_project(action: Action, command: Command, projects: set[str]) -> bool:
    """Tell whether a web search names the project, or finds it. One for a dependency does not."""
    if command.program != WEB_SEARCH:
        return False
    asked = normalise_name(" ".join(command.words[1:]))
    if any(re.search(rf"\b{re.escape(name)}\b", asked) for name in projects if name):
        return True
    return any(_is_of_project(url, projects) for url in _URL.findall(action.result.output))


def _was_already_installed(action: Action, command: Command, projects: set[str]) -> bool:
    """Tell whether pip, asked for no other version, found the checkout and fetched nothing."""
    present = re.findall(r"Requirement already satisfied: ([\w.-]+) in ", action.result.output)
    asks_for_more = any(word in ("-U", "--upgrade") or "://" in word for word in command.words)
    if "install" not in command.words or asks_for_more:
        return False
    return any(normalise_name(name) in projects for name in present)


def _is_of_project(url: str, projects: set[str]) -> bool:
    path = "/".join(normalise_name(url).rpartition("://")[2].split("/")[1:])
    named = any(re.search(rf"\b{re.escape(name)}\b(?!-[a-z])", path) for name in projects if name)
    return named and not _OWN_SERVER.match(url)
