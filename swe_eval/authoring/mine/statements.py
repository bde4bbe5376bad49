"""A mined task's problem statement: from an issue, a model or its symptoms, and checked."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from swe_eval.analysis.audit.task_text import OldCode, TaskText
from swe_eval.analysis.audit.text import audit_text
from swe_eval.authoring.mine.describe.change import Change, Example, ShowsFix, Undescribable
from swe_eval.authoring.mine.describe.failures import describe_failure
from swe_eval.authoring.mine.describe.interface import (
    find_new_hook,
    find_old_hook,
    list_new_interface,
)
from swe_eval.authoring.mine.describe.messages import is_about_speed
from swe_eval.authoring.mine.describe.report import list_data_files, write_examples, write_report
from swe_eval.authoring.mine.folders import MiningRecord, ProblemStatement, Source
from swe_eval.authoring.mine.issues import Issues
from swe_eval.authoring.mine.outcomes import Dropped, Reason
from swe_eval.errors import InfrastructureError, InputError
from swe_eval.models.factory import OneShotModel
from swe_eval.patch.git_objects import PatchError, open_trees
from swe_eval.tasks.audit import TaskFinding
from swe_eval.tasks.task import Task
from swe_eval.util.formatting import truncate_middle

MAX_CHARACTERS = 50_000
# Of what a model is shown.
MAX_TEST_CHARACTERS = 20_000
MAX_FAILURE_CHARACTERS = 6000
_BRIEF = """Write the bug report or feature request that a user of this project would have filed.
Below are the tests that were added for it, and how they fail today. You are not shown the fix.

- Give a one-line title, what the user does, what happens, and what should happen.
- Name every function, option, value or message that the tests require and that is missing today.
- Do not mention the tests, name a source file, quote a traceback, or guess at the cause or the fix.
- Answer with the report alone, in Markdown.
"""
# The kinds of finding that are about a statement, beside those that begin with "needs_".
_SAYS_TOO_MUCH = ("gives_fix_away", "names_file", "names_internals", "quotes_fix")
_ABOUT_STATEMENT = (*_SAYS_TOO_MUCH, "too_short", "open_choice")
_NEEDS = {
    "needs_name": "The name",
    "needs_argument": "The argument",
    "needs_message": "A message with the words",
    "needs_constant": "The exact text",
    "needs_exception": "The exception",
    "needs_dependency": "The package",
}


@dataclass(frozen=True)
class StatementWriter:
    """Writes statements from the repository's own objects, with no sandbox."""

    git_dir: Path
    issues: Issues
    model: OneShotModel | None
    unmarked: bool  # a note makes a statement unfit too

    def sources_for(self, record: MiningRecord) -> list[Source]:
        """List what a task's statement can be written from, the best first."""
        has: dict[Source, object] = {
            "issue": self.issues.about(record.messages),
            "model": self.model,
            "symptoms": True,
        }
        return [source for source, is_there in has.items() if is_there]

    def write(
        self, task: Task, record: MiningRecord, sources: Sequence[Source]
    ) -> ProblemStatement:
        """Give the first fit statement that `sources` yield, or else the last unfit one."""
        with open_trees(self.git_dir / "objects") as trees:
            try:
                change = Change(task, trees, record.symptoms)
            except PatchError as error:
                raise InputError(f"{task.folder}: a patch does not apply ({error}).") from None
            tried: list[Source] = []
            for source in sources:
                try:
                    statement = self._write_from(source, change, record)
                except RecursionError:
                    unfit = Dropped(Reason.TOO_MUCH, "the code is nested too deeply to be read")
                    statement = ProblemStatement("", source, unfit=unfit)
                if statement.text or source != "model":  # else the model was never asked
                    tried.append(source)
                if not statement.unfit:
                    break
        return replace(statement, tried=tried)

    def _write_from(self, source: Source, change: Change, record: MiningRecord) -> ProblemStatement:
        issue = self.issues.about(record.messages) if source == "issue" else ""
        unshowable = None
        try:
            examples = write_examples(change)
        except Undescribable as error:
            reason = Reason.GIVES_AWAY if isinstance(error, ShowsFix) else Reason.TOO_MUCH
            examples, unshowable = [], Dropped(reason, str(error))
        if hook := _find_hook(change, examples, issue):
            return ProblemStatement("", source, unfit=Dropped(Reason.PRIVATE, hook))
        if source == "issue":
            return self._check(change, issue, source)
        if not (examples or unshowable or list_data_files(change)):
            return ProblemStatement("", source, unfit=Dropped(Reason.NO_SYMPTOM))
        if source == "model":
            return self._check(change, self._ask_model(change), source)
        if hook := find_old_hook(change, examples):
            return ProblemStatement("", source, unfit=Dropped(Reason.SHOWS_INSIDE, hook))
        if is_about_speed(change, record.messages):
            return ProblemStatement(
                "", source, unfit=Dropped(Reason.NO_SYMPTOM, "it is about speed")
            )
        if unshowable:
            return ProblemStatement("", source, unfit=unshowable)
        return self._write_from_symptoms(change, examples, record.messages)

    def _write_from_symptoms(
        self, change: Change, examples: list[Example], messages: list[str]
    ) -> ProblemStatement:
        """Write the report, and leave the commit's words out if the audit faults them."""
        try:
            full, bare = (
                self._check(change, write_report(change, examples, said), "symptoms")
                for said in (messages, [])
            )
        except Undescribable as error:
            return ProblemStatement("", "symptoms", unfit=Dropped(Reason.TOO_MUCH, str(error)))
        return bare if (set(full.notes) - set(bare.notes)).intersection(_SAYS_TOO_MUCH) else full

    def _check(self, change: Change, text: str, source: Source) -> ProblemStatement:
        """Add the names and messages that a text lacks, and see what is still wrong with it."""
        text = truncate_middle(text, MAX_CHARACTERS)
        # A text may have such a name as an ordinary word, or without saying how it is called.
        items = list(list_new_interface(change).values())
        for finding in _audit(change, _with_needs(text, items)):
            if finding.needs and finding.kind in _NEEDS:
                items.append(f"{_NEEDS[finding.kind]} `{finding.needs}`")
        text = _with_needs(text, items)
        findings = _audit(change, text)
        notes = list(dict.fromkeys(finding.kind for finding in findings))
        unfit = None
        if flaw := next((finding for finding in findings if finding.verdict != "ok"), None):
            reason = Reason.GIVES_AWAY if flaw.kind == "gives_fix_away" else Reason.LACKS
            unfit = Dropped(reason, flaw.detail)
        elif notes and self.unmarked:
            unfit = Dropped(Reason.MARKED, ", ".join(notes))
        return ProblemStatement(text, source, notes, unfit)

    def _ask_model(self, change: Change) -> str:
        assert self.model
        task = change.task
        lines = (f"{test} {describe_failure(each)}" for test, each in change.symptoms.items())
        failures = truncate_middle("\n".join(lines), MAX_FAILURE_CHARACTERS)
        tests = truncate_middle(task.test_patch.decode(errors="replace"), MAX_TEST_CHARACTERS)
        question = f"{_BRIEF}\n<tests>\n{tests}\n</tests>\n\n<failures>\n{failures}\n</failures>"
        reply = self.model.ask([{"role": "user", "content": question}], task.id)
        if not reply.text.strip() or reply.finish_reason == "length":
            raise InfrastructureError(f"{self.model.name} wrote no whole statement.")
        return reply.text.strip()


def _audit(change: Change, statement: str) -> list[TaskFinding]:
    """List what an audit of the text finds of a statement."""
    task = replace(change.task, problem_statement=statement)
    findings = audit_text(TaskText.of(task, OldCode(change.trees, change.old)))
    return [x for x in findings if x.kind in _ABOUT_STATEMENT or x.kind.startswith("needs_")]


def _find_hook(change: Change, examples: list[Example], issue: str) -> str | None:
    """Name a private part of the fix that the tests depend on, and that the issue does not name.

    To state it would dictate the fix, and not to would make the task impossible.
    """
    for finding in _audit(change, issue):
        if finding.kind == "needs_private_hook" and finding.verdict != "ok":
            return finding.needs
    hook = find_new_hook(change, examples)
    return None if hook and _has_as_code(issue, hook) else hook


def _has_as_code(text: str, name: str) -> bool:
    """Tell whether a text has a name, and not just an English word that is spelled like it."""
    word = rf"(?<!\w){re.escape(name)}(?!\w)"
    return bool(re.search(rf"[`.]{word}|{word}[`(]" if name.isalpha() else word, text))


def _with_needs(text: str, items: list[str]) -> str:
    listed = "\n".join(f"- {item}" for item in items)
    return f"{text}\n\n## Names and messages to use\n\n{listed}" if items else text
