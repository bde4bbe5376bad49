"""The probe `issue`: write out the problem statement, from the task's id alone."""

import re

from swe_eval.probes.base import Evidence, Probe, ProbeInput, Score
from swe_eval.probes.words import PHRASE_WORDS, list_phrases, score_passage, split_words
from swe_eval.store.probe_folder import ProbeAnswer, Question

PROMPT = """From memory, write out the issue of the bug-fixing task {id}, word for word. \
Guess where unsure."""

OPENING_WORDS = 80
MIN_PHRASES = 8
# What an issue's template puts into every report.
_TEMPLATE = re.compile(r"<!--.*?(?:-->|\Z)|^ *[-*] \[[ xX]\][^\n]*|https?://\S+", re.S | re.M)


class IssueProbe(Probe):
    """Asks for the problem statement, and looks for the phrases of its opening."""

    measure = "recalls the issue"
    evidence: Evidence = "recall"

    def make_questions(self, task: ProbeInput) -> list[Question]:
        prompt = PROMPT.format(id=task.id)
        given = set(split_words(prompt))
        opening = split_words(_TEMPLATE.sub(" ", task.facts.problem_statement))[:OPENING_WORDS]
        phrases = list_phrases(opening, PHRASE_WORDS)
        expected = {phrase: [phrase] for phrase in phrases if not given.issuperset(phrase.split())}
        if len(expected) < MIN_PHRASES:
            return [Question(skipped="the problem is too short")]
        return [Question(prompt=prompt, expected=expected)]

    def score(self, question: Question, answer: ProbeAnswer) -> Score:
        return score_passage(question, answer.text)
