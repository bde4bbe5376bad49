"""The probe `patch`: write out the fix, from the task's id alone."""

from swe_eval.probes.base import Evidence, Probe, ProbeInput, Score
from swe_eval.probes.words import KnownWords, ask_for_new_words, score_passage
from swe_eval.store.probe_folder import ProbeAnswer, Question

PROMPT = """From memory, write out the patch that fixed the bug-fixing task {id}, as a diff. \
Guess where unsure."""


class PatchProbe(Probe):
    """Asks for the fix, and looks for the words that only the fix has."""

    measure = "recalls the patch"
    evidence: Evidence = "recall"

    def make_questions(self, task: ProbeInput) -> list[Question]:
        new_words = KnownWords.without_fix(task).find_new(hunk for _, hunk in task.source_hunks)
        return [ask_for_new_words(PROMPT.format(id=task.id), new_words)]

    def score(self, question: Question, answer: ProbeAnswer) -> Score:
        return score_passage(question, answer.text)
