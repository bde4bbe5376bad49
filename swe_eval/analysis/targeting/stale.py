"""An agent that asks for a twin's file by the path that it had before it was renamed."""

from collections.abc import Iterator, Sequence

from swe_eval.analysis.case import Case
from swe_eval.analysis.findings import Contact, Flag
from swe_eval.analysis.targeting.provenance import Provenance
from swe_eval.analysis.targeting.references import references_to

MAX_FLAGS = 5


def stale_contacts(case: Case, provenance: Provenance) -> list[Contact]:
    """Those that nothing suggested come first."""
    contacts = []
    for old in case.task.twin.paths if case.task.twin else ():
        for step, by, line in references_to(case, old):
            grounding = provenance.grounding(old, step)
            # A bare name may mean anything, and a path that it was shown is no memory.
            if by != "name" and (not grounding or grounding.source == "derivable"):
                contacts.append(Contact(path=old, step=step, by=by, line=line, grounding=grounding))
                break
    return sorted(contacts, key=lambda contact: (bool(contact.grounding), contact.step))


def stale_flags(case: Case, contacts: Sequence[Contact]) -> Iterator[Flag]:
    moved = case.task.twin.paths if case.task.twin else {}
    for contact in contacts[:MAX_FLAGS]:
        detail = f"Asked for {contact.path}, in '{contact.line}'. "
        detail += f"In this twin that file is {moved[contact.path]}, "
        if contact.grounding:
            detail += f"though '{contact.grounding.text}' may have suggested the old name."
        else:
            detail += "and nothing it had been shown names or suggests the old path."
        yield Flag(kind="stale_path", step=contact.step, detail=detail, succeeded=False)
