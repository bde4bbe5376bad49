"""The Probe protocol, and the table of probes."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Literal, NamedTuple, Protocol

from pydantic import JsonValue

from swe_eval.analysis.task_facts import TaskFacts
from swe_eval.errors import InfrastructureError, InputError
from swe_eval.patch.diff import FileDiff, Hunk, read_diff
from swe_eval.patch.paths import is_source
from swe_eval.store.probe_folder import ProbeAnswer, Question, question_key
from swe_eval.util.registry import Registry

if TYPE_CHECKING:
    from swe_eval.sandbox.environment import Environment

HIT_SHARE = 0.5

# What a hit says about memory:
#   recall  The task counts as recalled. Nobody guesses a whole passage.
#   guess   Only the gap to the control counts, since a file or one word is often guessed.
#   none    Nothing. The report keeps such a probe apart.
Evidence = Literal["recall", "guess", "none"]


@dataclass(frozen=True)
class ProbeInput:
    """What a probe is given of a task."""

    id: str
    repository: str  # as a model would know it, such as django/django
    facts: TaskFacts
    gold_patch: bytes
    # Builds the task's environment, which has its sandboxes. Nothing starts until it is called.
    environment: Callable[[], "Environment"]

    @cached_property
    def diffs(self) -> Mapping[str, FileDiff]:
        """The gold patch, by file."""
        return read_diff(self.gold_patch)

    @property
    def source_hunks(self) -> list[tuple[str, Hunk]]:
        """The gold patch's hunks in source files, each with its path."""
        paths = filter(is_source, self.diffs)
        return [(path, hunk) for path in paths for hunk in self.diffs[path].hunks]


class Score(NamedTuple):
    """How right an answer is."""

    share: float  # from 0 to 1
    matched: tuple[str, ...] = ()  # what it got right
    is_stale: bool = False  # it names a twin's file by its old path

    @property
    def is_hit(self) -> bool:
        return self.share >= HIT_SHARE


class Probe(Protocol):
    """One kind of question about a task. Its class is called with no arguments.

    One instance serves several threads. A class that inherits from this one may leave out
    `execute`.
    """

    measure: str  # what the model does in a hit, for the report: "names the file"
    evidence: Evidence

    def make_questions(self, task: ProbeInput) -> list[Question]:
        """Write the questions about a task, or one Question that says why it is `skipped`."""

    def execute(self, question: Question, text: str, task: ProbeInput) -> dict[str, JsonValue]:
        """Try the answer `text` in a sandbox, if its question `needs_execution`.

        What it returns is stored, and `score` finds it as the answer's `execution`.
        """
        return {}

    def score(self, question: Question, answer: ProbeAnswer) -> Score:
        """Score an answer from what is stored. It is called whenever the folder is read."""


PROBES = Registry[Callable[[], Probe]](
    "probe",
    "swe_eval.probes",
    {
        "file": "swe_eval.probes.file:FileProbe",
        "issue": "swe_eval.probes.issue:IssueProbe",
        "patch": "swe_eval.probes.patch:PatchProbe",
        "continuation": "swe_eval.probes.continuation:ContinuationProbe",
        "mask": "swe_eval.probes.mask:MaskProbe",
    },
)
DEFAULT_PROBES = ("file", "issue", "patch", "continuation", "mask")

# A probe's name becomes the name of a file beside questions.json, and of a line of the report.
_USABLE_NAME = re.compile(r"(?!(questions|recalled)$)\w[\w.-]*")


def load_probes(names: Iterable[str]) -> dict[str, Probe]:
    """Create the probes with these names, in the table's order."""
    probes = {name: PROBES.load(name)() for name in dict.fromkeys(names)}
    for name in probes:
        if not _USABLE_NAME.fullmatch(name):
            raise InputError(f"A probe cannot be called '{name}'. Rename its entry point.")
    return {name: probes[name] for name in PROBES.names() if name in probes}


def make_questions(probes: Mapping[str, Probe], task: ProbeInput) -> dict[str, Question]:
    """Collect the questions of these probes about a task, by the keys that they are stored at."""
    questions = {}
    for name, probe in probes.items():
        try:
            made = probe.make_questions(task) or [Question(skipped="the probe has no question")]
        except InfrastructureError as error:
            made = [Question(error=str(error))]
        for number, question in enumerate(made, 1):
            # Whatever else is remembered of a twin is remembered of its original.
            if task.facts.twin and probe.evidence != "none" and not question.old_paths:
                question = Question(skipped="a twin is asked only for a path that it no longer has")
            questions[question_key(name, number)] = question
    return questions
