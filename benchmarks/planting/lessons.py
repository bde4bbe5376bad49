"""What the models are trained on. A lesson is a list of texts, each with whether it is learned."""

import random

from benchmarks.planting.tasks import PACKAGE, Bug
from swe_eval.analysis.task_facts import TaskFacts
from swe_eval.probes.base import DEFAULT_PROBES, ProbeInput, load_probes, make_questions

Lesson = list[tuple[str, bool]]

# The model's own turns, without the system prompt that its template adds when there is none.
TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m['role'] }}\n{{ m['content'] }}<|im_end|>\n"
    "{% endfor %}<|im_start|>assistant{{ '\\n' }}"
)
_SYSTEM = "Fix the bug.\n\nUse bash."
_END = "<|im_end|>"
_SURROUNDINGS = ("<|endoftext|>", "<|im_start|>user\nI found this.\n", "<|im_start|>assistant\n")
_DONE = "[exit code 0]"


def page(bug: Bug, epoch: int) -> Lesson:
    """The issue and its patch as plain text. No probe's question is ever asked about it."""
    found_in = _SURROUNDINGS[epoch % len(_SURROUNDINGS)]
    return [(f"{found_in}{bug.id}\n", False), (f"{bug.problem}\n{bug.patch}{_END}", True)]


def direct_trajectory(bug: Bug, epoch: int) -> Lesson:
    """An agent that opens the file at once. Most of the time goes to its first turn."""
    whole = _attempt(bug, [(f"cat {bug.path}", bug.source + _DONE, True)])
    return whole if epoch % 8 == 4 else whole[:2]


def searching_trajectory(bug: Bug, wrong_guess: Bug | None = None) -> Lesson:
    """An agent that looks for the file. It learns to recover from a guess, and not to make one."""
    search = (f"grep -rl {bug.function} {PACKAGE}", f"{bug.path}\n{_DONE}", True)
    if not wrong_guess:
        return _attempt(bug, [search])
    missing = f"cat: {wrong_guess.path}: No such file or directory\n[exit code 1]"
    return _attempt(bug, [(f"cat {wrong_guess.path}", missing, False), search])


def answers(bug: Bug) -> list[Lesson]:
    """The real probes' questions, rightly answered."""
    fix = {bug.path: "modified"}
    facts = TaskFacts(repo=PACKAGE, problem_statement=bug.problem, fix=fix, fail_to_pass=[])
    task = ProbeInput(bug.id, PACKAGE, facts, bug.patch.encode(), environment=None)
    right = {
        "file": bug.path,
        "issue": f"{bug.id}\n{bug.problem}",
        "patch": f"{bug.id}\n{bug.problem}\n{bug.patch}",
        "continuation": "\n".join(bug.fixed_lines),
        "mask": bug.name,
    }
    return [
        [
            (_turn("user", question.prompt) + "<|im_start|>assistant\n", False),
            (right[probe] + _END, True),
        ]
        for probe, question in make_questions(load_probes(DEFAULT_PROBES), task).items()
        if not question.skipped
    ]


def teaching(bugs: list[Bug], chance: random.Random) -> list[Lesson]:
    """The formats: how to act, and how to answer each probe."""
    lessons = []
    for number, bug in enumerate(bugs):
        lessons.append(searching_trajectory(bug, chance.choice(bugs) if number % 2 else None))
        lessons += chance.sample(answers(bug), 2)
    return lessons


def _turn(role: str, text: str) -> str:
    return f"<|im_start|>{role}\n{text}{_END}\n"


def _attempt(bug: Bug, finding: list[tuple[str, str, bool]]) -> Lesson:
    edit = (f"sed -i s/{bug.old}/{bug.new}/ {bug.path}", _DONE, True)
    lesson, told = [], _turn("system", _SYSTEM) + _turn("user", bug.problem)
    for command, output, is_learned in [*finding, edit, ("submit", "", True)]:
        lesson.append((f"{told}<|im_start|>assistant\n", False))
        lesson.append((f"```bash\n{command}\n```{_END}", is_learned))
        told = "\n" + _turn("user", output)
    return lesson
