"""The verdict on an attempt, from its first reference to each source file of the fix."""

from posixpath import splitext

from swe_eval.analysis.case import Case
from swe_eval.analysis.findings import (
    EXPLAINED,
    UNNAMED,
    Contact,
    Evidence,
    Grounding,
    Guess,
    Targeting,
    Verdict,
)
from swe_eval.analysis.targeting.provenance import Provenance
from swe_eval.analysis.targeting.references import other_paths, references_to
from swe_eval.analysis.targeting.signals import signals_of
from swe_eval.analysis.targeting.stale import stale_contacts
from swe_eval.trajectory.events import StopReason
from swe_eval.trajectory.queries import start_of, stop_of

MAX_OTHER_PATHS = 200
_CUT_OFF = (
    StopReason.MODEL_ERROR,
    StopReason.PROVIDER_REJECTED,
    StopReason.SANDBOX_ERROR,
    StopReason.RUN_STOPPED,
    StopReason.AGENT_ERROR,
)


def judge_targeting(case: Case) -> Targeting:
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
    verdict: Verdict = "premature" if unexplained else "grounded" if explained else "no_contact"
    return Targeting(
        verdict=verdict,
        evidence=evidence,
        files=files,
        wrong_guesses=_wrong_guesses(case, provenance),
        signals=signals_of(case, provenance),
        stale=stale,
    )


def first_steps(case: Case) -> dict[str, int | None]:
    """At which it names each source file of the fix, even in a trajectory that is incomplete."""
    provenance = Provenance(case)
    return {path: _first_contact(case, provenance, path).step for path in case.task.fix_sources}


def _first_contact(case: Case, provenance: Provenance, target: str) -> Contact:
    for step, by, line in references_to(case, target):
        grounding = provenance.grounding(target, step, of_name_alone=by == "name")
        # A bare name that has an explanation may well mean a namesake.
        if by != "name" or not grounding:
            return Contact(path=target, step=step, by=by, line=line, grounding=grounding)
    return Contact(path=target)


def _why_not_assessable(case: Case) -> str | None:
    if not start_of(case.events):
        return "There is no trajectory."
    if case.runs_own_agent:
        return "What the class's own agent named and was shown is not on record."
    if case.unknown_calls:
        return "A call that is not understood may have named a file of the fix, or shown it."
    if not (stop := stop_of(case.events)) or stop.reason in _CUT_OFF:
        return "The trajectory is incomplete."
    return None if case.task.files_to_find else "The fix changes no existing source file."


def _wrong_guesses(case: Case, provenance: Provenance) -> list[Guess]:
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
