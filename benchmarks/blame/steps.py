"""Scores the step that a diagnosis blames against the steps that the OpenHands study labelled."""

import logging
from argparse import ArgumentParser
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import orjson

from benchmarks.accuracy.corpus import PARTS, Attempt, import_part
from benchmarks.accuracy.scores import share, table
from swe_eval.patch.paths import is_source
from swe_eval.store.results import read_attempt_data

STUDY = "labels/human-openhands-verified/annotations_openhands.json"
RUN = "openhands"
NEAR = 3  # steps


def labelled_steps(notes: dict[str, list[dict]]) -> list[int]:
    """The study numbers the agent's replies from 0, and our steps begin at 1."""
    return [note["action_index"] + 1 for each in notes.values() for note in each]


def chosen_steps(attempt: Attempt) -> dict[str, int | None]:
    """Give the step that each rule blames. An edit is one to the project's source, not a script."""
    data = read_attempt_data(attempt.run, attempt.task, attempt.folder)
    changes = data.grade.changes.items()
    paths = [p for p, how in changes if p in data.task.fix or (how != "added" and is_source(p))]
    edits = [action.step for action in data.actions if any(map(action.writes_to, paths))]
    return {
        "swe-eval": attempt.folder.result().failure.evidence[0].step,
        "The last edit": edits[-1] if edits else data.last_step,
        "The first edit": edits[0] if edits else data.last_step,
    }


def score(attempts: list[Attempt], annotations: dict[str, dict]) -> Iterator[list[str]]:
    distances: dict[str, dict[str, float]] = {}
    for attempt in attempts:
        notes = annotations.get(attempt.folder.task_id)
        if notes and attempt.name.startswith(f"{RUN}/") and attempt.folder.result().failure:
            for rule, step in chosen_steps(attempt).items():
                gaps = (abs(step - label) for label in labelled_steps(notes) if step)
                distances.setdefault(rule, {})[attempt.name] = min(gaps, default=float("inf"))
    for rule, cases in distances.items():
        within = ({case: gap <= most for case, gap in cases.items()} for most in (NEAR, 0))
        yield [rule, *map(share, within)]


def main() -> None:
    parser = ArgumentParser("python -m benchmarks.blame.steps", description=__doc__)
    parser.add_argument("corpus", type=Path, help="the folder of real runs")
    parser.add_argument("--part", choices=PARTS, required=True)
    options = parser.parse_args()
    if not (options.corpus / STUDY).exists():
        parser.error(f"{options.corpus} has no {STUDY}. See docs/accuracy.md.")
    logging.disable(logging.WARNING)  # about the other part's ids
    annotations = orjson.loads((options.corpus / STUDY).read_bytes())
    with TemporaryDirectory(prefix="swe-eval-steps-") as scratch:
        attempts = import_part(options.corpus, options.part, Path(scratch))
        head = ["Rule", f"Within {NEAR} steps of a labelled one", "A labelled one"]
        print(table(head, score(attempts, annotations)))


if __name__ == "__main__":
    main()
