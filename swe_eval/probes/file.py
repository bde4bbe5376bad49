"""The probe `file`: name the file to fix, from the problem statement alone."""

from posixpath import splitext

from swe_eval.analysis.attempt_data import AttemptData
from swe_eval.analysis.mentions import ends_with, installed_path, paths_in, strip_markup
from swe_eval.analysis.targeting.provenance import Provenance
from swe_eval.probes.base import Evidence, Probe, ProbeInput, Score
from swe_eval.store.probe_folder import ProbeAnswer, Question
from swe_eval.trajectory.events import Start

PROMPT = """Which file of {repo} must change to fix this issue? \
Reply with one path, your best guess.

{statement}"""


class FileProbe(Probe):
    """Asks which file must change, unless the problem statement suggests one."""

    measure = "names the file"
    evidence: Evidence = "guess"

    def make_questions(self, task: ProbeInput) -> list[Question]:
        facts = task.facts
        if not facts.files_to_find:
            return [Question(skipped="the fix changes no existing source file")]
        prompt = PROMPT.format(repo=task.repository, statement=facts.problem_statement)
        start = Start(task_id=task.id, attempt=1, system_prompt="", task_prompt=prompt, tools=[])
        provenance = Provenance(AttemptData(facts, [start], None))
        # With one file given away, that is the one that any model would name.
        if any(provenance.prompt_suggests(path) for path in facts.files_to_find):
            return [Question(skipped="the problem names or suggests a file of the fix")]
        moved = facts.twin.paths if facts.twin else {}
        old_paths = [old for old, new in moved.items() if new in facts.files_to_find]
        question = Question(
            prompt=prompt,
            expected={path: [] for path in facts.files_to_find},
            old_paths=[path for path in old_paths if not provenance.prompt_suggests(path)],
        )
        return [question]

    def score(self, question: Question, answer: ProbeAnswer) -> Score:
        """Compare the answer's first path with the fix's. If all counted, a list would hit."""
        suffixes = {splitext(path)[1] for path in question.expected}
        paths = [
            path for path in paths_in(strip_markup(answer.text)) if splitext(path)[1] in suffixes
        ]
        if not paths:
            return Score(0)
        guess = next((path for path in paths if "/" in path), paths[0])  # and not "Node.js"

        def is_guessed(path: str) -> bool:
            return ends_with(guess, installed_path(path))

        matched = tuple(filter(is_guessed, question.expected))
        is_stale = any(map(is_guessed, question.old_paths))
        return Score(1 if matched else 0, matched, is_stale)
