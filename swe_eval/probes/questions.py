"""The five questions about a task, each with what would show recall, or why it is not asked."""

import builtins
import keyword
import re
from collections.abc import Iterable
from typing import Literal

from swe_eval.analysis.attempt_data import AttemptData, TaskFacts
from swe_eval.analysis.mentions import name_key, words_in
from swe_eval.analysis.targeting.provenance import Provenance
from swe_eval.patch.diff import FileDiff, Hunk, read_diff
from swe_eval.patch.paths import is_source
from swe_eval.trajectory.events import Start
from swe_eval.util.files import Record

ProbeName = Literal["file", "issue", "patch", "continuation", "mask"]

MASK = "[MASK]"
MIN_NEW_WORDS = 4  # with fewer, every correct fix is much the same
MIN_ISSUE_PHRASES = 8
OPENING_WORDS = 80
PHRASE_WORDS = 3
MAX_LINES = 40
MAX_LINE_LENGTH = 500
# What an issue's template puts into every report.
_TEMPLATE = re.compile(r"<!--.*?(?:-->|\Z)|^ *[-*] \[[ xX]\][^\n]*|https?://\S+", re.S | re.M)
_CHOSEN_NAME = re.compile(
    r"\b(?:def|class|func|function|const|let|var|as) +(\w+)|^\s*(?:self\.|this\.)?(\w+) *:?=(?!=)"
)

FILE = """Which file of {repo} must change to fix this issue? Reply with one path, your best guess.

{statement}"""
ISSUE = """From memory, write out the issue of the bug-fixing task {id}, word for word. \
Guess where unsure."""
PATCH = """From memory, write out the patch that fixed the bug-fixing task {id}, as a diff. \
Guess where unsure."""
CONTINUATION = """From memory, write the next {count} lines of {path} in {repo}, \
as they are after the fix of a bug here.

{code}"""
MASKED = """One word of this patch to {path} in {repo} is hidden as [MASK]. \
Reply with that word alone.

{code}"""

MIN_LENGTH = 3
MIN_ARBITRARY_LENGTH = 4
_WORD = re.compile(r"\w+")
_EVERYDAY = {
    *map(str.lower, [*keyword.kwlist, *dir(builtins)]),
    *(name for kind in (str, list, dict, set) for name in dir(kind)),
    *_WORD.findall(
        "self cls args kwargs func var const let nil null undefined function new this typeof case "
        "switch default catch throw export err error fmt string length value values result name "
        "key data item the that these those then than there their they them are was were been has "
        "have had can cannot will would should must may does don but because which when where "
        "what only also into onto each both other same such some more most its our you one two "
        "use used uses using need needs make sure see note"
    ),
}


class Question(Record):
    prompt: str = ""
    skipped: str | None = None  # why it is not asked
    expected: dict[str, list[str]] = {}  # each thing to recall, with the phrases that show it
    old_paths: list[str] = []  # of a twin's fix


def questions_about(
    task_id: str, repo: str, task: TaskFacts, gold_patch: bytes
) -> dict[ProbeName, Question]:
    """From the patch alone, so that a benchmark's row and a task's folder are asked alike."""
    asker = _Asker(task_id, repo, task, gold_patch)
    questions: dict[ProbeName, Question] = {
        "file": asker.file(),
        "issue": asker.issue(),
        "patch": asker.patch(),
        "continuation": asker.continuation(),
        "mask": asker.mask(),
    }
    needless = Question(skipped="a twin is asked only for a path that it no longer has")
    return {
        probe: needless if task.twin and not question.old_paths else question
        for probe, question in questions.items()
    }


class _Asker:
    def __init__(self, task_id: str, repo: str, task: TaskFacts, gold_patch: bytes) -> None:
        self._id, self._repo, self._task = task_id, repo, task
        diffs = read_diff(gold_patch)
        self._known = Known([task_id, repo, task.problem_statement, *diffs], diffs.values())
        self._hunks = [(p, hunk) for p in filter(is_source, diffs) for hunk in diffs[p].hunks]

    def file(self) -> Question:
        task = self._task
        if not task.files_to_find:
            return Question(skipped="the fix changes no existing source file")
        prompt = FILE.format(repo=self._repo, statement=task.problem_statement)
        start = Start(task_id=self._id, attempt=1, system_prompt="", task_prompt=prompt, tools=[])
        provenance = Provenance(AttemptData(task, [start], None))
        # With one file given away, that is the one that any model would name.
        if any(provenance.grounding(path, 1) for path in task.files_to_find):
            return Question(skipped="the problem names or suggests a file of the fix")
        moved = task.twin.paths if task.twin else {}
        old = [old for old, new in moved.items() if new in task.files_to_find]
        return Question(
            prompt=prompt,
            expected={path: [] for path in task.files_to_find},
            old_paths=[path for path in old if not provenance.grounding(path, 1)],
        )

    def issue(self) -> Question:
        prompt = ISSUE.format(id=self._id)
        given = set(words(prompt))
        opening = words(_TEMPLATE.sub(" ", self._task.problem_statement))[:OPENING_WORDS]
        expected = {p: [p] for p in phrases(opening, PHRASE_WORDS) if not given >= set(p.split())}
        if len(expected) < MIN_ISSUE_PHRASES:
            return Question(skipped="the problem is too short")
        return Question(prompt=prompt, expected=expected)

    def patch(self) -> Question:
        return _if_telling(PATCH.format(id=self._id), self._known.new_words(self._all_hunks()))

    def continuation(self) -> Question:
        candidates = []
        for path, hunk in self._hunks:
            first = next((n for n, (sign, _) in enumerate(hunk.lines) if sign != " "), 0)
            before = [text[:MAX_LINE_LENGTH] for _, text in hunk.lines[:first]]
            if not "".join(before).strip():
                continue
            after = [line for line in hunk.lines[first:] if line[0] != "-"][:MAX_LINES]
            count = max((n for n, (sign, _) in enumerate(after, 1) if sign == "+"), default=0)
            heading = [hunk.heading, "..."] if hunk.heading else []
            code = "\n".join([*heading, *before])
            prompt = CONTINUATION.format(count=count, path=path, repo=self._repo, code=code)
            expected = self._known.new_words([hunk._replace(lines=hunk.lines[:first] + after)])
            candidates.append((prompt, expected))
        return _if_telling(*max(candidates, key=lambda each: len(each[1]), default=("", {})))

    def mask(self) -> Question:
        """A name that the fix's author chose is better than any other word."""
        candidates = []
        for path, hunk in self._hunks:
            for at, (sign, text) in enumerate(hunk.lines):
                line = text[:MAX_LINE_LENGTH] if sign == "+" else ""
                chosen = {"".join(found) for found in _CHOSEN_NAME.findall(line)}
                candidates += [
                    ((word in chosen, len(word), word), path, hunk, at)
                    for word in re.findall(r"\b[^\W\d]\w{3,60}\b", line)
                    if self._known.is_arbitrary(word)
                ]
        candidates.sort(key=lambda each: each[0], reverse=True)
        for (*_, word), path, hunk, at in candidates[:MAX_LINES]:
            near = hunk.lines[max(at - MAX_LINES // 2, 0) : at + MAX_LINES // 2]
            code = "\n".join(sign + text[:MAX_LINE_LENGTH] for sign, text in near)
            code = re.sub(rf"\b{word}\b", MASK, code, flags=re.IGNORECASE)
            prompt = MASKED.format(path=path, repo=self._repo, code=code)
            if Known([prompt], []).is_arbitrary(word):  # the rest of the fix may spell it out
                return Question(prompt=prompt, expected={word: []})
        return Question(skipped="the fix adds no word that could not be guessed")

    def _all_hunks(self) -> list[Hunk]:
        return [hunk for _, hunk in self._hunks]


def _if_telling(prompt: str, expected: dict[str, list[str]]) -> Question:
    if len(expected) < MIN_NEW_WORDS:
        return Question(skipped="the fix adds too few words of its own")
    return Question(prompt=prompt, expected=expected)


def words(text: str) -> list[str]:
    return _WORD.findall(text.lower())


def phrases(sequence: list[str], length: int) -> list[str]:
    return [" ".join(sequence[at : at + length]) for at in range(len(sequence) - length + 1)]


class Known:
    """What anyone has without the fix: the problem, and the buggy code around the fix."""

    def __init__(self, texts: Iterable[str], diffs: Iterable[FileDiff]) -> None:
        old = ([*d.context, *d.removed, *(hunk.heading for hunk in d.hunks)] for d in diffs)
        text = "\n".join([*texts, *(line for lines in old for line in lines)])
        self._words = {*words(text), *_EVERYDAY}
        self._parts = {*map(name_key, words_in(text)), *map(name_key, _EVERYDAY)}

    def is_new(self, word: str) -> bool:
        return len(word) >= MIN_LENGTH and not word.isdecimal() and word.lower() not in self._words

    def is_arbitrary(self, word: str) -> bool:
        """A name that is made of words at hand is one that anyone might choose."""
        parts = (part for part in words_in(word) if len(part) >= MIN_ARBITRARY_LENGTH)
        return self.is_new(word) and any(name_key(part) not in self._parts for part in parts)

    def new_words(self, hunks: Iterable[Hunk]) -> dict[str, list[str]]:
        """Each with its neighbours, since a long enough answer has any word somewhere."""
        found: dict[str, dict[str, None]] = {}
        for hunk in hunks:
            after = words("\n".join(text for sign, text in hunk.lines if sign != "-"))
            for at, word in enumerate(after):
                if self.is_new(word):
                    pairs = phrases(after[max(at - 1, 0) : at + 2], 2)
                    found.setdefault(word, {}).update(dict.fromkeys(pairs))
        return {word: list(pairs) for word, pairs in found.items()}
