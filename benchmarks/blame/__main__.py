"""Scores blame, and the sentence on each failure's cause, against blind, model-made labels."""

import csv
import hashlib
import logging
import os
from argparse import ArgumentParser
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.accuracy.corpus import PARTS
from benchmarks.accuracy.scores import confusion, share, table, upheld_and_found
from benchmarks.blame.cases import LEADERBOARD_RUNS, Case, import_cases, write_packet
from swe_eval.analysis.findings import Failure

Labels = Mapping[str, Mapping[str, str]]

OFF_THE_AGENT = ("task", "environment")


def read_labels(part: str) -> Labels:
    with Path(__file__).with_name(f"{part}.csv").open(encoding="utf-8") as file:
        return {row["case"]: row for row in csv.DictReader(file)}


def failure_of(case: Case) -> Failure:
    return case.folder.result().failure


def sentence_of(case: Case) -> str:
    """Give the cause as a report does: after the reason, if the agent is not to blame."""
    failure = failure_of(case)
    reason = f"{failure.blame_reason} " if failure.blame in OFF_THE_AGENT else ""
    return reason + failure.evidence[0].detail


def digest(sentence: str) -> str:
    return hashlib.sha256(sentence.encode()).hexdigest()[:8]


def score_blame(cases: Sequence[Case], labels: Labels) -> Iterator[str]:
    ours = {case.name: failure_of(case).blame for case in cases}
    theirs = {name: labels[name]["blame"] for name in ours}
    yield confusion(ours, theirs, ("agent", "task", "environment", "unknown"))
    groups = {
        "All": cases,
        "With a trajectory": [case for case in cases if case.folder.events()],
        "With only a patch and a log": [case for case in cases if not case.folder.events()],
    }
    rows = []
    for title, group in groups.items():
        truth = {case.name: theirs[case.name] in OFF_THE_AGENT for case in group}
        blamed = [name for name in truth if ours[name] in OFF_THE_AGENT]
        unsolved = [
            case.name for case in group if not any(r.resolved for r in case.task.audit.other_runs)
        ]
        rows.append([title, "`blame`", *upheld_and_found(blamed, truth)])
        rows.append([title, "Nobody solves it", *upheld_and_found(unsolved, truth)])
    yield table(["Failures", "Rule", "Upheld", "Found"], rows)


def score_sentences(cases: Sequence[Case], labels: Labels) -> Iterator[str]:
    """A label holds only for the sentence that was read, so changed ones are left out."""
    current = [c for c in cases if labels[c.name]["sentence_digest"] == digest(sentence_of(c))]
    rows = []
    for title, has_log in (("With no log", False), ("With a log", True)):
        own = {c.name: labels[c.name]["sentence"] for c in current if c.has_log == has_log}
        gives = {name: label == "gives" for name, label in own.items()}
        rows.append([title, share({n: label != "no" for n, label in own.items()}), share(gives)])
    yield table(["Failures", "Gives the cause, or leads to it", "Gives it"], rows)
    if unread := len(cases) - len(current):
        yield f"{unread} sentences have no label, or have changed since they were labelled."


def main() -> None:
    parser = ArgumentParser("python -m benchmarks.blame", description=__doc__)
    parser.add_argument("corpus", type=Path, help="the folder of real runs")
    parser.add_argument("--part", choices=PARTS, required=True)
    parser.add_argument(
        "--packets", type=Path, help="write what a labeller reads, and score nothing"
    )
    options = parser.parse_args()
    if not (options.corpus / LEADERBOARD_RUNS).exists():
        parser.error(f"{options.corpus} has no {LEADERBOARD_RUNS}. See docs/accuracy.md.")
    logging.disable(logging.WARNING)  # about the other part's ids
    with TemporaryDirectory(prefix="swe-eval-blame-") as scratch:
        os.environ["SWE_EVAL_CACHE"] = scratch  # so that no earlier audit of these tasks counts
        cases = import_cases(options.corpus, options.part, Path(scratch), with_others=True)
        if options.packets:
            for case in cases:
                write_packet(case, options.packets / "cases")
            with (options.packets / "sentences.csv").open("w", encoding="utf-8") as file:
                rows = ((c.name, sentence_of(c), digest(sentence_of(c))) for c in cases)
                csv.writer(file).writerows([("case", "sentence", "sentence_digest"), *rows])
            return
        labels = read_labels(options.part)
        print(*score_blame(cases, labels), *score_sentences(cases, labels), sep="\n")


if __name__ == "__main__":
    main()
