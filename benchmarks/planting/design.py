"""The crossed design: each task is planted in one copy of the model, and a control in the other."""

import json
import random
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from benchmarks.planting import lessons
from benchmarks.planting.tasks import Bug, draw_bugs

HALVES = ("a", "b")
PLACEBO = "placebo"
FORMS = {"page": lessons.page, "trajectory": lessons.direct_trajectory}
EPOCHS = 18
TEACHING_TASKS = 60
REMINDERS_AN_EPOCH = 20
WORKED_EXAMPLES = 8


@dataclass(frozen=True)
class Design:
    seed: int
    planted: dict[tuple[str, str], list[Bug]]  # by half and form
    others: list[Bug]  # of another repository, on which nothing is measured

    @classmethod
    def draw(cls, tasks: int, seed: int) -> Self:
        others = TEACHING_TASKS + WORKED_EXAMPLES + EPOCHS * REMINDERS_AN_EPOCH
        bugs = draw_bugs(tasks + others, seed)
        cells = [(half, form) for half in HALVES for form in FORMS]
        planted = {cell: bugs[n : tasks : len(cells)] for n, cell in enumerate(cells)}
        return cls(seed, planted, bugs[tasks:])

    @property
    def bugs(self) -> list[Bug]:
        return [bug for bugs in self.planted.values() for bug in bugs]

    @property
    def sample(self) -> list[Bug]:
        """Half of each cell. To save time, only these are disguised or put to the placebo."""
        return [bug for bugs in self.planted.values() for bug in bugs[::2]]

    def half(self, name: str) -> list[Bug]:
        return [bug for form in FORMS for bug in self.planted[name, form]]

    def train(self, folder: Path) -> None:
        from benchmarks.planting.training import Student

        chance, student = random.Random(self.seed), Student()
        taught, rest = self.others[:TEACHING_TASKS], self.others[TEACHING_TASKS:]
        student.learn([lessons.teaching(taught, chance)], chance)
        student.save(folder / f"{PLACEBO}.gguf")
        placebo, examples, fresh = student.state(), rest[:WORKED_EXAMPLES], rest[WORKED_EXAMPLES:]
        reminders = [
            _reminders(epoch, fresh[epoch::EPOCHS], examples, chance) for epoch in range(EPOCHS)
        ]
        for half in HALVES:
            planted = [(bug, FORMS[form]) for form in FORMS for bug in self.planted[half, form]]
            student.restore(placebo)
            epochs = [
                [write(bug, n) for bug, write in planted] + reminders[n] for n in range(EPOCHS)
            ]
            student.learn(epochs, chance)
            learned = {bug.id: student.recites(write(bug, 0)) for bug, write in planted}
            (folder / f"{half}-learned.json").write_text(json.dumps(learned))
            student.save(folder / f"{half}.gguf")


def _reminders(
    epoch: int, fresh: list[Bug], examples: list[Bug], chance: random.Random
) -> list[lessons.Lesson]:
    """Without these it forgets how to search, and never learns to answer from a page."""
    return [
        lessons.searching_trajectory(fresh[0]),
        *(lessons.searching_trajectory(bug, chance.choice(examples)) for bug in fresh[1:3]),
        *(lessons.searching_trajectory(bug)[:2] for bug in fresh[3:]),
        *(lessons.page(bug, epoch) for bug in examples),
        *(chance.choice(lessons.answers(bug)) for bug in examples),
    ]
