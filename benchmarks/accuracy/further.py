"""Scores targeting on the runs of further agents and models, against blind, model-made labels.

python -m benchmarks.accuracy.further CORPUS [--part PART] [--labels CSV | --packets OUT]
"""

import logging
from argparse import ArgumentParser
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.accuracy import scores
from benchmarks.accuracy.corpus import PARTS, VERIFIED, Attempt, import_further_runs, read_labels
from benchmarks.accuracy.packets import write_packet

QUESTIONS = {"targeting": scores.targeting, "knowledge": scores.knowledge}


def choose_cases(attempts: Sequence[Attempt]) -> list[Attempt]:
    """Pick each attempt that is `premature` or knew the fix, and as many that are `grounded`.

    The latter are those that name a file of the fix soonest, so the two are hard to tell apart.
    """
    found = {attempt.name: attempt.folder.result().targeting for attempt in attempts}

    def first_step(name: str) -> tuple[int, str]:
        step = min(file.step for file in found[name].files if file.step is not None)
        return step, name.partition("/")[2]

    flagged = [name for name, targeting in found.items() if targeting.knowledge]
    grounded = [name for name in found if found[name].verdict == "grounded" and name not in flagged]
    one_for_each_task: dict[str, str] = {}
    for name in sorted(grounded, key=first_step):
        one_for_each_task.setdefault(name.partition("/")[2], name)
    chosen = {*flagged, *list(one_for_each_task.values())[: len(flagged)]}
    return [attempt for attempt in attempts if attempt.name in chosen]


def main() -> None:
    parser = ArgumentParser("python -m benchmarks.accuracy.further", description=__doc__)
    parser.add_argument("corpus", type=Path, help="the folder of real runs")
    parser.add_argument("--part", choices=PARTS, default="held-out")
    parser.add_argument("--labels", type=Path, help="with the columns question, case and label")
    parser.add_argument(
        "--packets", type=Path, help="write what a labeller reads, and score nothing"
    )
    options = parser.parse_args()
    labels_file = options.labels or Path(__file__).with_name(f"further-{options.part}.csv")
    if not (options.corpus / VERIFIED).exists():
        parser.error(f"{options.corpus} has no {VERIFIED}. See docs/accuracy.md.")
    if not (options.packets or labels_file.is_file()):
        parser.error(f"There are no labels at {labels_file}. Give --labels or --packets.")
    logging.disable(logging.WARNING)
    with TemporaryDirectory(prefix="swe-eval-accuracy-") as scratch:
        attempts = import_further_runs(options.corpus, options.part, Path(scratch))
        if options.packets:
            for attempt in choose_cases(attempts):
                write_packet(attempt, options.packets, for_targeting=True)
            return
        results = {attempt.name: attempt.folder.result() for attempt in attempts}
    labels = read_labels(labels_file)
    if unknown := {case for cases in labels.values() for case in cases} - results.keys():
        parser.error(f"{labels_file} labels {min(unknown)}, which is not in this part.")
    verdicts = Counter(result.targeting.verdict for result in results.values())
    print(f"# {options.part}: {len(results)} attempts, {verdicts['premature']} premature")
    for question, score in QUESTIONS.items():
        if labels[question]:
            print(f"\n## {question}\n", *score(results, labels[question]), sep="\n")


if __name__ == "__main__":
    main()
