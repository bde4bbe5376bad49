"""Scores the diagnoses of real runs against blind, model-made labels. It needs no Docker or key."""

import logging
from argparse import ArgumentParser
from pathlib import Path
from tempfile import TemporaryDirectory

import orjson

from benchmarks.accuracy import scores
from benchmarks.accuracy.corpus import PARTS, import_part, read_labels
from benchmarks.accuracy.packets import write_packet

QUESTIONS = {
    "failure": scores.failures,
    "targeting": scores.targeting,
    "integrity": scores.integrity,
    "habits": scores.habits,
}
STUDY = "labels/human-openhands-verified/annotations_openhands.json"


def main() -> None:
    parser = ArgumentParser("python -m benchmarks.accuracy", description=__doc__)
    parser.add_argument("corpus", type=Path, help="the folder of real runs")
    parser.add_argument("--part", choices=PARTS, help="only this part")
    parser.add_argument(
        "--packets", type=Path, help="write what a labeller reads, and score nothing"
    )
    options, results = parser.parse_args(), {}
    if not (options.corpus / STUDY).exists():
        parser.error(f"{options.corpus} has no {STUDY}. See docs/accuracy.md.")
    logging.disable(logging.WARNING)  # about the other part's ids
    with TemporaryDirectory(prefix="swe-eval-accuracy-") as scratch:
        for part in [options.part] if options.part else PARTS:
            attempts = import_part(options.corpus, part, Path(scratch))
            if options.packets:
                for attempt in attempts:
                    write_packet(attempt, options.packets / part)
                continue
            own = {attempt.name: attempt.folder.result() for attempt in attempts}
            results |= own
            print(f"# {part}: {len(own)} attempts\n", *scores.endings(own, attempts), sep="\n")
            labels = read_labels(Path(__file__).with_name(f"{part}.csv"))
            for question, score in QUESTIONS.items():
                print(f"\n## {question}\n", *score(own, labels[question]), sep="\n")
            if second := labels["targeting-again"]:
                print(*scores.second_reading(own, labels["targeting"], second))
    if results:
        annotations = orjson.loads((options.corpus / STUDY).read_bytes())
        print("\n# The study's labels\n", *scores.study(results, annotations), sep="\n")


main()
