"""A mined task's problem statement: from an issue, from a model, or from the commit's message."""

import re
from collections.abc import Sequence

from swe_eval.authoring.mining.history import Candidate
from swe_eval.authoring.mining.issues import Issues
from swe_eval.errors import InfrastructureError
from swe_eval.grading.runners.runner import TestRun
from swe_eval.runs.adviser import Adviser
from swe_eval.sandbox.output import capped
from swe_eval.tasks.task import Task

MAX_CHARACTERS = 50_000
_NOISE = re.compile(
    r"^(Merge (pull request|branch|remote-tracking|tag|commit) .*|See merge request .*"
    r"|[\w-]+-by: .*|(Change-Id|Reviewed-on|git-svn-id): .*|\(cherry picked from .*|-{4,}"
    r"|#? ?Conflicts:(\n#?\t.*)*)$| \(#\d+\)$",
    re.MULTILINE | re.IGNORECASE,
)
_BRIEF = """Write the bug report or feature request that a user of this project would have filed.
Below are the tests that were added for it, and how they fail today. You are not shown the fix.

- Give a one-line title, what the user does, what happens, and what should happen.
- Name every function, option, value or message that the tests require and that is missing today.
- Do not mention the tests, name a source file, quote a traceback, or guess at the cause or the fix.
- Answer with the report alone, in Markdown.
"""


def from_messages(messages: Sequence[str]) -> str:
    """Without trailers, and without what git and its hosts add to a merge."""
    texts = (_NOISE.sub("", message) for message in messages)
    paragraphs = (p.strip("\n") for text in texts for p in re.split(r"\n\s*\n", text))
    distinct: dict[str, str] = {}  # a squash repeats its title as the first of a list
    for paragraph in filter(str.strip, paragraphs):
        distinct.setdefault(paragraph.removeprefix("* "), paragraph)
    return "\n\n".join(distinct.values()).strip()


def write_statement(
    candidate: Candidate, task: Task, symptoms: TestRun, issues: Issues, model: Adviser | None
) -> tuple[str, str]:
    """The statement, and where it is from."""
    if text := issues.about(candidate.messages):
        return capped(text, MAX_CHARACTERS), "an issue"
    if not model:
        text = from_messages(candidate.messages) or candidate.messages[0] or candidate.commit
        return capped(text, MAX_CHARACTERS), "the commit message"
    targets = set(task.spec.fail_to_pass)
    raised = (e for e in symptoms.exceptions if e.test in targets or "::" not in e.test)
    failures = "\n".join(f"{e.test}: {e.exception}: {e.message}" for e in raised)
    question = (
        f"{_BRIEF}\n<tests>\n{capped(task.test_patch.decode(errors='replace'), 20_000)}\n</tests>"
        f"\n\n<failures>\n{capped(failures or symptoms.output, 6000)}\n</failures>"
    )
    reply = model.ask([{"role": "user", "content": question}], task.id)
    if not reply.text.strip() or reply.finish_reason == "length":
        raise InfrastructureError(f"{model.name} wrote no whole statement.")
    return capped(reply.text.strip(), MAX_CHARACTERS), "a model"
