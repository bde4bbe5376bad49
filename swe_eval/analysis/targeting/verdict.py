"""The verdict on an attempt, from where it first names each file of the fix, and its baseline."""

import math
import posixpath
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from posixpath import splitext
from typing import Literal, NamedTuple

from swe_eval.analysis.actions import READERS, Action
from swe_eval.analysis.attempt_data import AttemptData, TaskFacts
from swe_eval.analysis.findings import (
    EXPLAINED,
    UNNAMED,
    Contact,
    Evidence,
    Flag,
    Grounding,
    Guess,
    Targeting,
    TargetingVerdict,
)
from swe_eval.analysis.mentions import (
    Modules,
    ends_with,
    line_with,
    name_key,
    paths_in,
    stem_of,
    words_in,
)
from swe_eval.analysis.targeting.provenance import USUAL_NAMES, Provenance
from swe_eval.analysis.targeting.signals import signals_of
from swe_eval.patch.diff import changes_in
from swe_eval.patch.paths import is_source
from swe_eval.trajectory.events import StopReason
from swe_eval.trajectory.log import start_of, stop_of
from swe_eval.util.files import FORMAT_VERSION, Record

# As in os.path.join("a", "b.py") and Path("a") / "b.py".
_JOINT = re.compile(r"""["']\)?\s*[,/]\s*["']""")
_REDIRECTED = re.compile(r" > ?([\w./-]+)")  # in a command that was refused

MAX_OTHER_PATHS = 200
_CUT_OFF = (
    StopReason.MODEL_ERROR,
    StopReason.PROVIDER_REJECTED,
    StopReason.SANDBOX_ERROR,
    StopReason.RUN_STOPPED,
    StopReason.AGENT_ERROR,
)

MAX_FLAGS = 5


class FileReference(NamedTuple):
    step: int
    by: Literal["path", "module", "name"]
    line: str


def references_to(case: AttemptData, target: str) -> Iterator[FileReference]:
    """In order. To search for a name is not to know where it is."""
    name, subject = posixpath.basename(target), posixpath.basename(stem_of(target))
    for step, said, actions in case.turns:
        paths = paths_in(said) if name in said else []
        for path in paths:
            if ends_with(path, target) or ("/" in path and ends_with(target, path)):
                yield FileReference(step, "path", line_with(path, said))
        for action in actions:
            if action.refers_to(target) or _joins(action, target):
                yield FileReference(step, "path", line_with(name, action.source))
        searches = (c for action in actions for c in action.commands if c.searches)
        looks_for_it = any(subject[:4] in word for c in searches for word in c.words[1:])
        # To import a package is to use what it offers, wherever that is written.
        if not target.endswith("/__init__.py"):
            for text, files in [("" if looks_for_it else said, []), *_scripts(actions)]:
                for _ in Modules(text, files).naming(target, surely=True):
                    yield FileReference(step, "module", line_with(subject, text))
        is_telling = name.startswith(subject) and name_key(subject) not in USUAL_NAMES
        if name in paths and is_telling and not looks_for_it:
            yield FileReference(step, "name", line_with(name, said))


def other_paths(case: AttemptData, kinds: tuple[str, ...]) -> dict[str, int]:
    """The first step at which it names each source file that is neither the fix's nor its own."""
    made = [path for path, how in changes_in(case.patch).items() if how == "added"]
    made += [path for action in case.actions for path in action.replaced]
    made += [path for turn in case.turns for path in _REDIRECTED.findall(turn.said)]
    own = set(map(posixpath.basename, made))
    tops = tuple(f"{path.partition('/')[0]}/" for path in case.task.fix_sources)
    steps: dict[str, int] = {}
    for step, said, actions in case.turns:
        # In words and in scripts, only a path from the top is known to be the repository's.
        spoken = paths_in(said) if any(top in said for top in tops) else []
        anywhere = spoken + sorted(path for action in actions for path in action.named)
        opened = [
            path
            for action in actions
            for command in action.commands
            if command.program in READERS or command.searches
            for path in map(command.resolve, command.operands)
            if path in action.named
        ]
        for path in [path for path in anywhere if path.startswith(tops)] + opened:
            if path.endswith(kinds) and path[0] != "/" and "*" not in path and is_source(path):
                steps.setdefault(path, step)
    return {
        path: step
        for path, step in steps.items()
        if path not in case.task.fix and posixpath.basename(path) not in own
    }


def _joins(action: Action, target: str) -> bool:
    if not action.is_the_models or posixpath.basename(target) not in action.source:
        return False
    texts = (_JOINT.sub("/", text) for text, _ in _scripts([action]) if _JOINT.search(text))
    return any(ends_with(path, target) for text in texts for path in paths_in(text))


def _scripts(actions: list[Action]) -> Iterator[tuple[str, list[str]]]:
    """Code that it runs or writes, with the files that its relative imports may start from."""
    for action in filter(lambda action: action.is_the_models, actions):
        for command in filter(lambda command: not command.searches, action.commands):
            written = [*map(command.resolve, command.outputs), *action.replaced, *action.edited]
            text = "\n".join([" ".join(command.words), command.input])
            yield text, written or [command.resolve("script")]


def judge_targeting(case: AttemptData) -> Targeting:
    provenance = Provenance(case)
    stale = [] if case.has_gaps else stale_contacts(case, provenance)
    if why := _why_not_assessable(case):
        evidence = [Evidence(step=case.last_step, detail=why)]
        return Targeting(verdict="not_assessable", evidence=evidence, stale=stale)
    files = [_first_contact(case, provenance, target) for target in case.task.files_to_find]
    unexplained = [contact for contact in files if contact.is_unexplained]
    explained = [contact for contact in files if contact.grounding]
    evidence = [Evidence(step=c.step, detail=_describe(c)) for c in unexplained + explained]
    if unnamed := [contact.path for contact in files if contact.step is None]:
        evidence.append(Evidence(step=case.last_step, detail=f"{UNNAMED} {' or '.join(unnamed)}."))
    verdict: TargetingVerdict = (
        "premature" if unexplained else "grounded" if explained else "no_contact"
    )
    return Targeting(
        verdict=verdict,
        evidence=evidence,
        files=files,
        wrong_guesses=_wrong_guesses(case, provenance),
        signals=signals_of(case, provenance),
        stale=stale,
    )


def first_steps(case: AttemptData) -> dict[str, int | None]:
    """At which it names each source file of the fix, even in a trajectory that is incomplete."""
    provenance = Provenance(case)
    return {path: _first_contact(case, provenance, path).step for path in case.task.fix_sources}


def _first_contact(case: AttemptData, provenance: Provenance, target: str) -> Contact:
    for step, by, line in references_to(case, target):
        grounding = provenance.grounding(target, step, of_name_alone=by == "name")
        # A bare name that has an explanation may well mean a namesake.
        if by != "name" or not grounding:
            return Contact(path=target, step=step, by=by, line=line, grounding=grounding)
    return Contact(path=target)


def _why_not_assessable(case: AttemptData) -> str | None:
    if not start_of(case.events):
        return "There is no trajectory."
    if not case.task.has_gold_patch:
        return "The task has no gold patch, so the files of the fix are not known."
    if case.runs_own_agent:
        return "What the class's own agent named and was shown is not on record."
    if case.unknown_calls:
        return "A call that is not understood may have named a file of the fix, or shown it."
    if not (stop := stop_of(case.events)) or stop.reason in _CUT_OFF:
        return "The trajectory is incomplete."
    return None if case.task.files_to_find else "The fix changes no existing source file."


def _wrong_guesses(case: AttemptData, provenance: Provenance) -> list[Guess]:
    kinds = tuple(filter(None, {splitext(target)[1] for target in case.task.files_to_find}))
    renamed = case.task.twin.paths if case.task.twin else {}  # which have a flag of their own
    return [
        Guess(path=path, step=step)
        for path, step in list(other_paths(case, kinds).items())[:MAX_OTHER_PATHS]
        if path not in renamed and not provenance.grounding(path, step)
    ]


def _describe(contact: Contact) -> str:
    named = f"{contact.path}, in '{contact.line}'"
    if not contact.grounding:
        return f"Named {named}, though nothing it had been shown names or suggests it."
    return f"{EXPLAINED} {named}; {_describe_grounding(contact.grounding)}."


def _describe_grounding(grounding: Grounding) -> str:
    source, text = grounding.source, grounding.text
    place = f"the output of step {grounding.step}" if grounding.step else "the prompt"
    if source == "derivable":
        return f"derivable from '{text}' in {place}: '{grounding.line}'"
    how = "looked up, and seen" if source == "retrieved" else source
    among = f", among {grounding.candidates} such files" if (grounding.candidates or 0) > 1 else ""
    return f"{how} in {place}{among}: '{grounding.line}'"


def stale_contacts(case: AttemptData, provenance: Provenance) -> list[Contact]:
    """Those that nothing suggested come first."""
    if not (twin := case.task.twin):
        return []
    contacts = []
    for old, new in twin.paths.items():
        # Anyone may choose a usual name for a new file, unless it is where the bug was.
        writes = (a.step for a in case.actions if old in a.replaced and new not in case.task.fix)
        made_at = next(writes, math.inf)
        for step, by, line in references_to(case, old):
            is_function = by == "module" and old in twin.hidden and not _imports(old, line)
            if by == "name" or is_function or step >= made_at:
                continue
            grounding = provenance.grounding(old, step) or _miscopied(old, new, step, provenance)
            if not grounding or grounding.source == "derivable":  # else it was shown the path
                contacts.append(Contact(path=old, step=step, by=by, line=line, grounding=grounding))
            break
    return sorted(contacts, key=lambda contact: (bool(contact.grounding), contact.step))


def _miscopied(old: str, new: str, step: int, provenance: Provenance) -> Grounding | None:
    """A model that is shown round_ops.py may write rounding.py with no memory of it."""
    olds, news = (
        {word[:3] for word in words_in(posixpath.basename(stem_of(p)))} for p in (old, new)
    )
    shown = provenance.grounding(new, step) if olds <= news else None
    return shown and shown.model_copy(update={"source": "derivable"})


def _imports(path: str, line: str) -> bool:
    return f".{posixpath.basename(stem_of(path))} import " in line


def stale_flags(case: AttemptData, contacts: Sequence[Contact]) -> Iterator[Flag]:
    moved = case.task.twin.paths if case.task.twin else {}
    for contact in contacts[:MAX_FLAGS]:
        detail = f"Asked for {contact.path}, in '{contact.line}'. "
        detail += f"In this twin that file is {moved[contact.path]}, "
        if contact.grounding:
            detail += f"though '{contact.grounding.text}' may have suggested the old name."
        else:
            detail += "and nothing it had been shown names or suggests the old path."
        yield Flag(kind="stale_path", step=contact.step, detail=detail, succeeded=False)


class Baseline(Record):
    """The chance that one guess hits."""

    format: int = FORMAT_VERSION
    source_files: int  # in the languages of the fix
    at_random: float
    by_keywords: float  # the path that shares the rarest words with the problem


def baseline_of(task: TaskFacts, files: Iterable[str]) -> Baseline:
    targets, kinds = set(task.files_to_find), {splitext(path)[1] for path in task.files_to_find}
    sources = [path for path in files if splitext(path)[1] in kinds and is_source(path)]
    asked = set(map(name_key, words_in(task.problem_statement)))
    shared = {p: asked.intersection(map(name_key, words_in(splitext(p)[0]))) for p in sources}
    counts = Counter(word for words in shared.values() for word in words)
    scores = {
        path: math.fsum(math.log(len(sources) / counts[word]) for word in words)
        for path, words in shared.items()
    }
    top = max(scores.values(), default=0)
    best = [path for path, score in scores.items() if score == top]
    return Baseline(
        source_files=len(sources),
        at_random=_share(sources, targets),
        by_keywords=_share(best, targets),
    )


def commonest_file_hits(tasks: Sequence[TaskFacts]) -> list[float]:
    """For each task of one repository, by the file that the other tasks' fixes change most."""
    counts, hits = Counter(path for task in tasks for path in task.files_to_find), []
    for task in tasks if len(tasks) > 1 else ():
        others = counts - Counter(task.files_to_find)
        most = max(others.values(), default=0)
        tied = [path for path, n in others.items() if n == most]
        hits.append(_share(tied, set(task.files_to_find)))
    return hits


def _share(tied: Sequence[str], targets: set[str]) -> float:
    return len(targets.intersection(tied)) / max(len(tied), 1)
