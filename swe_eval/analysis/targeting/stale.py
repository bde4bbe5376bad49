"""An agent that asks for a twin's file by the path that it had before it was renamed."""

import math
import posixpath
from collections.abc import Iterator, Sequence

from swe_eval.analysis.case import Case
from swe_eval.analysis.findings import Contact, Flag, Grounding
from swe_eval.analysis.mentions import words_in
from swe_eval.analysis.targeting.modules import stem_of
from swe_eval.analysis.targeting.provenance import Provenance
from swe_eval.analysis.targeting.references import references_to

MAX_FLAGS = 5


def stale_contacts(case: Case, provenance: Provenance) -> list[Contact]:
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
