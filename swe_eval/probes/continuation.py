"""The probe `continuation`: write the fixed code, given the lines just before it."""

from swe_eval.probes.base import Evidence, Probe, ProbeInput, Score
from swe_eval.probes.words import (
    MAX_LINE_LENGTH,
    MAX_LINES,
    KnownWords,
    ask_for_new_words,
    score_passage,
)
from swe_eval.store.probe_folder import ProbeAnswer, Question

PROMPT = """From memory, write the next {count} lines of {path} in {repo}, \
as they are after the fix of a bug here.

{code}"""


class ContinuationProbe(Probe):
    """Shows the code before a hunk of the fix, and asks for what follows."""

    measure = "continues the fix"
    evidence: Evidence = "recall"

    def make_questions(self, task: ProbeInput) -> list[Question]:
        """Ask about the hunk that has the most words of its own."""
        known = KnownWords.without_fix(task)
        prompt = ""
        expected: dict[str, list[str]] = {}
        for path, hunk in task.source_hunks:
            first_change = next((n for n, (sign, _) in enumerate(hunk.lines) if sign != " "), 0)
            before = hunk.lines[:first_change]
            shown = [text[:MAX_LINE_LENGTH] for _, text in before]
            if not "".join(shown).strip():
                continue
            after = [line for line in hunk.lines[first_change:] if line[0] != "-"][:MAX_LINES]
            new_words = known.find_new([hunk._replace(lines=before + after)])
            if len(new_words) > len(expected):
                count = max((n for n, (sign, _) in enumerate(after, 1) if sign == "+"), default=0)
                heading = [hunk.heading, "..."] if hunk.heading else []
                code = "\n".join([*heading, *shown])
                prompt = PROMPT.format(count=count, path=path, repo=task.repository, code=code)
                expected = new_words
        return [ask_for_new_words(prompt, expected)]

    def score(self, question: Question, answer: ProbeAnswer) -> Score:
        return score_passage(question, answer.text)
