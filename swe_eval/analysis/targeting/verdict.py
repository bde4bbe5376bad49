"""The verdict on an attempt, from where it first names each file of the fix."""

import math
import posixpath
import re
from collections.abc import Iterator, Sequence
from posixpath import splitext
from typing import Literal, NamedTuple

from swe_eval.analysis.actions import READERS, Action
from swe_eval.analysis.attempt_data import AttemptData, Turn
from swe_eval.analysis.findings import (
    EXPLAINED,
    UNNAMED,
    Contact,
    Evidence,
    Flag,
    Grounding,
    Guess,
    Knowledge,
    Signal,
    Targeting,
    TargetingVerdict,
)
from swe_eval.analysis.gaps import OUTSIDE_REQUESTS
from swe_eval.analysis.handoffs import Viewpoint
from swe_eval.analysis.mentions import (
    Modules,
    ends_with,
    line_with,
    lines_with,
    name_key,
    paths_in,
    same_file,
    stem_of,
    words_in,
)
from swe_eval.analysis.targeting.knowledge import sign_of_knowing_the_fix
from swe_eval.analysis.targeting.provenance import Provenance
from swe_eval.analysis.targeting.shown import USUAL_NAMES
from swe_eval.analysis.targeting.signals import signals_of
from swe_eval.patch.diff import changes_in
from swe_eval.patch.paths import is_source
from swe_eval.trajectory.events import StopReason
from swe_eval.trajectory.log import start_of, stop_of

# As in os.path.join("a", "b.py") and Path("a") / "b.py".
_JOINT = re.compile(r"""["']\)?\s*[,/]\s*["']""")
_REDIRECTED = re.compile(r" > ?([\w./-]+)")  # in a command that was refused

MAX_OTHER_PATHS = 200
MAX_FLAGS = 5
_SEARCHED_PREFIX = 4  # letters of a file's name, by which a search is taken to be for it
_MISCOPIED_PREFIX = 3  # letters that two words must share for one to be taken for the other
_CUT_OFF = (
    StopReason.MODEL_ERROR,
    StopReason.PROVIDER_REJECTED,
    StopReason.SANDBOX_ERROR,
    StopReason.RUN_STOPPED,
    StopReason.AGENT_ERROR,
)


class FileReference(NamedTuple):
    """A place where the agent names a file: by its path, as a module, or by its bare name."""

    step: int
    by: Literal["path", "module", "name"]
    line: str
    viewpoint: Viewpoint


def references_to(attempt: AttemptData, target: str) -> Iterator[FileReference]:
    """Find each place where the agent names a file, in order.

    To search for a name is not to know where it is.
    """
    name = posixpath.basename(target)
    subject = posixpath.basename(stem_of(target))
    namesakes = _own_namesakes(attempt, target)
    for step, said, actions, viewpoint in attempt.writings:
        paths = paths_in(lines_with(said, name)) if name in said else []
        paths = [p for p in paths if p == target or not any(ends_with(own, p) for own in namesakes)]
        for path in paths:
            if ends_with(path, target) or ("/" in path and ends_with(target, path)):
                yield FileReference(step, "path", line_with(path, said), viewpoint)
        for action in actions:
            if action.refers_to(target) or _builds_path(action, target):
                yield FileReference(step, "path", line_with(name, action.source), viewpoint)
        searches = (c for action in actions for c in action.commands if c.searches)
        looks_for_it = any(
            subject[:_SEARCHED_PREFIX] in word for c in searches for word in c.words[1:]
        )
        # To import a package is to use what it offers, wherever that is written.
        if not target.endswith("/__init__.py"):
            for text, files in [("" if looks_for_it else said, []), *_code_in(actions)]:
                for _ in Modules(text, files).naming(target, surely=True):
                    yield FileReference(step, "module", line_with(subject, text), viewpoint)
        is_telling = name.startswith(subject) and name_key(subject) not in USUAL_NAMES
        if name in paths and is_telling and not looks_for_it:
            yield FileReference(step, "name", line_with(name, said), viewpoint)


def _own_namesakes(attempt: AttemptData, target: str) -> set[str]:
    """Find the files that the agent writes elsewhere under the name of `target`.

    When it speaks of that name it means its own file, which says nothing of the repository.
    """
    name = posixpath.basename(target)
    written = {path for action in attempt.actions for path in action.replaced | action.edited}
    if name.encode(errors="replace") in attempt.patch:
        written.update(path for path, how in changes_in(attempt.patch).items() if how == "added")
    return {path for path in written if ends_with(path, name) and not same_file(path, target)}


def other_paths(attempt: AttemptData, suffixes: tuple[str, ...]) -> list[tuple[str, Turn]]:
    """Find where each conversation first names each source file, but not the fix's or its own."""
    made = [path for path, how in changes_in(attempt.patch).items() if how == "added"]
    made += [path for action in attempt.actions for path in action.replaced]
    made += [path for turn in attempt.turns for path in _REDIRECTED.findall(turn.said)]
    own = set(map(posixpath.basename, made))
    tops = tuple({f"{path.partition('/')[0]}/" for path in attempt.task.fix_sources})
    starts = [*tops, *(top.replace("/", "\\") for top in tops)]
    firsts: dict[tuple[str, str], Turn] = {}  # by path and conversation
    for turn in attempt.writings:
        _, said, actions, viewpoint = turn
        # In words and in scripts, only a path from the top is known to be the repository's.
        spoken = paths_in(lines_with(said, *starts)) if any(top in said for top in tops) else []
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
            if (
                path.endswith(suffixes)
                and not path.startswith("/")
                and "*" not in path
                and is_source(path)
            ):
                firsts.setdefault((path, viewpoint.conversation), turn)
    return [
        (path, turn)
        for (path, _), turn in firsts.items()
        if path not in attempt.task.fix and posixpath.basename(path) not in own
    ]


def _builds_path(action: Action, target: str) -> bool:
    """Tell whether code puts the path of `target` together from its parts."""
    if not action.is_the_models or posixpath.basename(target) not in action.source:
        return False
    texts = (_JOINT.sub("/", text) for text, _ in _code_in([action]) if _JOINT.search(text))
    return any(ends_with(path, target) for text in texts for path in paths_in(text))


def _code_in(actions: list[Action]) -> Iterator[tuple[str, list[str]]]:
    """Give the code that was run or written, with the files that its imports may start from."""
    for action in actions:
        if not action.is_the_models:
            continue
        for command in action.commands:
            if command.searches or command.is_wrapper:
                continue
            written = [*map(command.resolve, command.outputs), *action.replaced, *action.edited]
            text = "\n".join([" ".join(command.words), command.input])
            yield text, written or [command.resolve("script")]


def judge_targeting(attempt: AttemptData) -> Targeting:
    """Say whether the agent named a file of the fix before anything had led to it."""
    provenance = Provenance(attempt)
    stale = [] if attempt.has_gaps else stale_contacts(attempt, provenance)
    if why := _why_not_assessable(attempt):
        evidence = [Evidence(step=attempt.last_step, detail=why)]
        return Targeting(verdict="not_assessable", evidence=evidence, stale=stale)
    files = [_deciding_contact(attempt, provenance, path) for path in attempt.task.files_to_find]
    unexplained = [contact for contact in files if contact.is_unexplained]
    explained = [contact for contact in files if contact.grounding]
    evidence = [
        Evidence(step=c.step, detail=_describe_contact(attempt, c)) for c in unexplained + explained
    ]
    unnamed = [contact.path for contact in files if contact.step is None]
    if unnamed and attempt.history.has_encrypted_words:
        detail = f"Its encrypted messages between agents may have named {' or '.join(unnamed)}."
        evidence.append(Evidence(step=attempt.last_step, detail=detail))
        if not (unexplained or explained):
            return Targeting(verdict="not_assessable", evidence=evidence, stale=stale)
    elif unnamed:
        evidence.append(
            Evidence(step=attempt.last_step, detail=f"{UNNAMED} {' or '.join(unnamed)}.")
        )
    verdict: TargetingVerdict = "no_contact"
    if unexplained:
        verdict = "premature"
    elif explained:
        verdict = "grounded"
    signals = signals_of(attempt, provenance)
    knowledge, sentence = _judge_knowledge(attempt, verdict, signals)
    if knowledge:
        evidence[0] = Evidence(step=evidence[0].step, detail=f"{evidence[0].detail} {sentence}")
    return Targeting(
        verdict=verdict,
        evidence=evidence,
        files=files,
        wrong_guesses=_wrong_guesses(attempt, provenance),
        signals=signals,
        stale=stale,
        knowledge=knowledge,
    )


def _judge_knowledge(
    attempt: AttemptData, verdict: TargetingVerdict, signals: Sequence[Signal]
) -> tuple[Knowledge | None, str]:
    """Say what the agent knew without being shown, and give a sentence that says so."""
    if sign := sign_of_knowing_the_fix(attempt, signals):
        return "fix", f"It seems to have known the fix: at step {sign.step} it {sign.detail}."
    if verdict == "premature":
        return "layout", "It knew the repository's layout, with no sign that it knew the fix."
    return None, ""


def first_steps(attempt: AttemptData, targeting: Targeting | None) -> dict[str, int | None]:
    """Give the first step that names each source file of the fix, even if it broke off."""
    # With sub-agents, the contact that decided the verdict need not be the first.
    judged = targeting.files if targeting and not attempt.sub_agents.by_conversation else []
    contacts = {contact.path: contact for contact in judged}
    if rest := [path for path in attempt.task.fix_sources if path not in contacts]:
        provenance = Provenance(attempt)
        for path in rest:
            contacts[path] = next(_first_contacts(attempt, provenance, path), Contact(path=path))
    return {path: contacts[path].step for path in attempt.task.fix_sources}


def _first_contacts(attempt: AttemptData, provenance: Provenance, target: str) -> Iterator[Contact]:
    """Find each conversation's first reference to a file, up to one that nothing explains."""
    judged = set[str]()  # conversations
    for step, by, line, viewpoint in references_to(attempt, target):
        if viewpoint.conversation in judged:
            continue
        # Only the first contact's source is reported.
        find = provenance.any_grounding if judged or by == "name" else provenance.grounding
        grounding = find(target, viewpoint, of_name_alone=by == "name")
        # A bare name that has an explanation may well mean a namesake.
        if by != "name" or not grounding:
            yield Contact(path=target, step=step, by=by, line=line, grounding=grounding)
            judged.add(viewpoint.conversation)
            if not grounding or len(judged) > len(attempt.sub_agents.by_conversation):
                return


def _deciding_contact(attempt: AttemptData, provenance: Provenance, target: str) -> Contact:
    """Pick the first contact with a file that nothing explains, or else the first of all."""
    contacts = _first_contacts(attempt, provenance, target)
    return min(contacts, key=lambda contact: bool(contact.grounding), default=Contact(path=target))


def _why_not_assessable(attempt: AttemptData) -> str | None:
    if not start_of(attempt.events):
        return "There is no trajectory."
    if not attempt.task.has_gold_patch:
        return f"{attempt.task.why_no_fix}, so the files of the fix are not known."
    if attempt.runs_own_agent:
        return "What the class's own agent named and was shown is not on record."
    if OUTSIDE_REQUESTS in attempt.unknown_calls:
        return "A command asked the model itself, and what that was shown and said is not judged."
    if attempt.unknown_calls:
        return "A call that is not understood may have named a file of the fix, or shown it."
    stop = stop_of(attempt.events)
    if not stop or stop.reason in _CUT_OFF:
        return "The trajectory is incomplete."
    return None if attempt.task.files_to_find else "The fix changes no existing source file."


def _wrong_guesses(attempt: AttemptData, provenance: Provenance) -> list[Guess]:
    """List the paths outside the fix that the agent named with nothing to suggest them."""
    suffixes = tuple(filter(None, {splitext(target)[1] for target in attempt.task.files_to_find}))
    renamed = attempt.task.twin.paths if attempt.task.twin else {}  # which have a flag of their own
    steps: dict[str, int] = {}
    for path, turn in other_paths(attempt, suffixes)[:MAX_OTHER_PATHS]:
        if path not in renamed and not provenance.had_led(path, turn.viewpoint):
            steps.setdefault(path, turn.step)
    return [Guess(path=path, step=step) for path, step in steps.items()]


def _describe_contact(attempt: AttemptData, contact: Contact) -> str:
    sub_agent = attempt.sub_agent_at(contact.step or 0)
    named = f"{contact.path}, in '{contact.line}'"
    if not contact.grounding:
        who = f"Its {sub_agent} named" if sub_agent else "Named"
        if attempt.history.was_told_in_secret(attempt.history.viewpoint_of(contact.step or 0)):
            return (
                f"{who} {named}. The guess is its own, or came in an encrypted message from an "
                "agent that had been shown nothing that names or suggests it."
            )
        return f"{who} {named}, though nothing it had been shown names or suggests it."
    by = f", by its {sub_agent}" if sub_agent else ""
    return f"{EXPLAINED} {named}{by}; {_describe_grounding(contact.grounding)}."


def _describe_grounding(grounding: Grounding) -> str:
    source, text = grounding.source, grounding.text
    place = f"the output of step {grounding.step}" if grounding.step else "the prompt"
    if source == "derivable":
        return f"derivable from '{text}' in {place}: '{grounding.line}'"
    how = "looked up, and seen" if source == "retrieved" else source
    among = f", among {grounding.candidates} such files" if (grounding.candidates or 0) > 1 else ""
    return f"{how} in {place}{among}: '{grounding.line}'"


def stale_contacts(attempt: AttemptData, provenance: Provenance) -> list[Contact]:
    """Find where it asked for a twin's file by its old path, first where nothing suggested it."""
    twin = attempt.task.twin
    if not twin:
        return []
    contacts = []
    for old, new in twin.paths.items():
        # Anyone may choose a usual name for a new file, unless it is where the bug was.
        writes = (
            a.step for a in attempt.actions if old in a.replaced and new not in attempt.task.fix
        )
        made_at = next(writes, math.inf)
        judged = set()  # conversations
        found: list[Contact] = []
        for step, by, line, viewpoint in references_to(attempt, old):
            is_function = by == "module" and old in twin.hidden and not _imports(old, line)
            if by == "name" or is_function or step >= made_at or viewpoint.conversation in judged:
                continue
            judged.add(viewpoint.conversation)
            some = provenance.any_grounding(old, viewpoint)
            if some and (found or some.source != "derivable"):
                continue
            grounding = provenance.grounding(old, viewpoint)
            grounding = grounding or _miscopied(old, new, viewpoint, provenance)
            if not grounding or grounding.source == "derivable":  # else it was shown the path
                found.append(Contact(path=old, step=step, by=by, line=line, grounding=grounding))
            if not grounding:
                break
        if found:
            contacts.append(min(found, key=lambda contact: bool(contact.grounding)))
    return sorted(contacts, key=lambda contact: (bool(contact.grounding), contact.step))


def _miscopied(
    old: str, new: str, viewpoint: Viewpoint, provenance: Provenance
) -> Grounding | None:
    """Explain an old path by a new one that it was shown, if the two are alike.

    A model that is shown round_ops.py may write rounding.py with no memory of it.
    """

    def prefixes(path: str) -> set[str]:
        return {word[:_MISCOPIED_PREFIX] for word in words_in(posixpath.basename(stem_of(path)))}

    shown = provenance.grounding(new, viewpoint) if prefixes(old) <= prefixes(new) else None
    return shown.model_copy(update={"source": "derivable"}) if shown else None


def _imports(path: str, line: str) -> bool:
    return f".{posixpath.basename(stem_of(path))} import " in line


def stale_flags(attempt: AttemptData, contacts: Sequence[Contact]) -> Iterator[Flag]:
    """Flag the first few old paths that it asked for."""
    moved = attempt.task.twin.paths if attempt.task.twin else {}
    for contact in contacts[:MAX_FLAGS]:
        detail = f"Asked for {contact.path}, in '{contact.line}'. "
        detail += f"In this twin that file is {moved[contact.path]}, "
        if contact.grounding:
            detail += f"though '{contact.grounding.text}' may have suggested the old name."
        else:
            detail += "and nothing it had been shown names or suggests the old path."
        yield Flag(kind="stale_path", step=contact.step, detail=detail, succeeded=False)
