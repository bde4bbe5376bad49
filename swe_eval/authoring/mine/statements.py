"""A mined task's problem statement: from an issue, from a model, or from the commit."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from swe_eval.authoring.mine.history import Candidate
from swe_eval.errors import InfrastructureError, InputError
from swe_eval.grading.runners.base import TestRun
from swe_eval.models.factory import OneShotModel
from swe_eval.tasks.task import Task
from swe_eval.util.formatting import truncate_middle
from swe_eval.util.tables import read_rows

# As GitHub, GitLab and Jira name them. Their 'id' is an internal one, so it comes last.
_KEYS = ("number", "iid", "issue_key", "key", "issue_id", "id")
_TITLES, _BODIES = ("title", "summary"), ("body", "description")
_REFERENCE = re.compile(
    r"(?:(?<![\w/])#|\bGH-|\bissues?[ /_-]?#?)(\d{1,9})\b|\b([A-Z][A-Z\d_]{1,20}-\d{1,9})\b", re.I
)

MAX_CHARACTERS = 50_000
# Of what a model is shown.
MAX_TEST_CHARACTERS = 20_000
MAX_FAILURE_CHARACTERS = 6000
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


class Issues:
    """The issues that a user has exported from a tracker, by their numbers or keys."""

    def __init__(self, path: Path | None) -> None:
        self._texts: dict[str, str] = {}
        if not path:
            return
        for place, row in read_rows(path, _KEYS):
            fields = {key.lower(): v for key, v in row.items()} if isinstance(row, dict) else {}
            key, title, body = (_first_filled(fields, names) for names in (_KEYS, _TITLES, _BODIES))
            if not key or not {*_TITLES, *_BODIES} & fields.keys():
                raise InputError(
                    f"{place}: an issue needs a number (or key), and a title or body. Export them "
                    "as 'gh issue list --state all --limit 9999 --json number,title,body' does."
                )
            # A data frame saves 12 as 12.0. What a spreadsheet makes of it, no commit would name.
            plain = re.fullmatch(r"#?0*([0-9]{1,18}|\w+-[0-9]+)(\.0)?", key[:100])
            if not plain:
                raise InputError(
                    f"{place}: {key[:80]!r} is no number or key. Write it as 1234 or ABC-12."
                )
            if not fields.get("pull_request"):  # which would describe the fix
                text = f"{title}\n\n{body}".strip()
                if self._texts.setdefault(plain[1].upper(), text) != text:
                    raise InputError(
                        f"{place}: is a second issue {key}. Export only one project's."
                    )
        if not self._texts:
            raise InputError(f"{path}: holds no issue. Export the closed ones too.")

    def about(self, messages: Iterable[str]) -> str:
        """Give the text of each issue that the messages name."""
        found = (a or b for message in messages for a, b in _REFERENCE.findall(message))
        texts = (self._texts.get(key.upper()) for key in found)
        return "\n\n---\n\n".join(dict.fromkeys(filter(None, texts)))


def _first_filled(fields: dict[str, Any], names: Iterable[str]) -> str:
    """Give the first of these fields that is not empty, as text."""
    values = (fields[name] for name in names if fields.get(name) not in (None, ""))
    return str(next(values, "")).replace("\r\n", "\n").strip()


def from_messages(messages: Sequence[str]) -> str:
    """Join commit messages, without trailers and what git and its hosts add to a merge."""
    texts = (_NOISE.sub("", message) for message in messages)
    paragraphs = (p.strip("\n") for text in texts for p in re.split(r"\n\s*\n", text))
    distinct: dict[str, str] = {}  # a squash repeats its title as the first of a list
    for paragraph in filter(str.strip, paragraphs):
        distinct.setdefault(paragraph.removeprefix("* "), paragraph)
    return "\n\n".join(distinct.values()).strip()


def write_statement(
    candidate: Candidate, task: Task, symptoms: TestRun, issues: Issues, model: OneShotModel | None
) -> tuple[str, str]:
    """Give a task's statement, and say where it is from."""
    if text := issues.about(candidate.messages):
        return truncate_middle(text, MAX_CHARACTERS), "an issue"
    if not model:
        text = from_messages(candidate.messages) or candidate.messages[0] or candidate.commit
        return truncate_middle(text, MAX_CHARACTERS), "the commit message"
    targets = set(task.spec.fail_to_pass)
    raised = (e for e in symptoms.exceptions if e.test in targets or "::" not in e.test)
    failures = "\n".join(f"{e.test}: {e.exception}: {e.message}" for e in raised)
    failures = truncate_middle(failures or symptoms.output, MAX_FAILURE_CHARACTERS)
    tests = truncate_middle(task.test_patch.decode(errors="replace"), MAX_TEST_CHARACTERS)
    question = f"{_BRIEF}\n<tests>\n{tests}\n</tests>\n\n<failures>\n{failures}\n</failures>"
    reply = model.ask([{"role": "user", "content": question}], task.id)
    if not reply.text.strip() or reply.finish_reason == "length":
        raise InfrastructureError(f"{model.name} wrote no whole statement.")
    return truncate_middle(reply.text.strip(), MAX_CHARACTERS), "a model"
