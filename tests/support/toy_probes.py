"""Probes as another package would write them, and a way to install them."""

from contextlib import contextmanager
from typing import ClassVar

from swe_eval.errors import InfrastructureError
from swe_eval.probes.base import Probe, Score
from swe_eval.store.probe_folder import Question
from swe_eval.util.registry import installed


class CountProbe(Probe):
    measure = "counts the fix's files"
    evidence = "recall"

    def make_questions(self, task):
        prompt = f"How many files did the fix of {task.id} change?"
        return [Question(prompt=prompt, data={"files": len(task.diffs)})]

    def score(self, question, answer):
        return Score(1 if answer.text == str(question.data["files"]) else 0)


class SumProbe(Probe):
    """Has two questions about each task, and fails once at each step that `failing` names."""

    measure = "adds up"
    evidence = "none"
    failing: ClassVar = set()

    def make_questions(self, task):
        self._fail_once("make_questions")
        return [
            Question(prompt=f"What is {n} + 0?", data={"n": n}, needs_execution=True)
            for n in (1, 2)
        ]

    def execute(self, question, text, task):
        self._fail_once("execute")
        return {"is_right": text == str(question.data["n"])}

    def score(self, question, answer):
        return Score(1 if answer.execution["is_right"] else 0)

    def _fail_once(self, step):
        if step in self.failing:
            self.failing.remove(step)
            raise InfrastructureError(f"No sandbox for {step}.")


class ShellProbe(Probe):
    """Needs a sandbox both to make its question and to try the answer."""

    measure = "writes the command"
    evidence = "none"

    def make_questions(self, task):
        output = self._run("cat shop/prices.py", task)
        prompt = "Write a command that prints shop/prices.py."
        return [Question(prompt=prompt, data={"output": output}, needs_execution=True)]

    def execute(self, question, text, task):
        return {"output": self._run(text, task)}

    def score(self, question, answer):
        return Score(1 if answer.execution == question.data else 0)

    def _run(self, command, task):
        with task.environment().sandbox(network=False) as sandbox:
            return sandbox.run(command, seconds=30).output


@contextmanager
def installing(folder, monkeypatch, **classes):
    """Within the block, a package offers these classes under these names."""
    info = folder / "site" / "toy_probes-1.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text("Name: toy-probes\nVersion: 1\n")
    points = "".join(f"{name} = {__name__}:{each.__name__}\n" for name, each in classes.items())
    (info / "entry_points.txt").write_text(f"[swe_eval.probes]\n{points}")
    try:
        with monkeypatch.context() as patch:
            patch.syspath_prepend(info.parent)
            installed.cache_clear()
            yield
    finally:
        installed.cache_clear()
