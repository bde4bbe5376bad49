"""Scores the audit of tasks' text against people's ratings. It needs no Docker or key."""

import csv
from argparse import ArgumentParser
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path

import orjson

import swe_eval
from benchmarks.accuracy.corpus import PARTS, part_of
from benchmarks.accuracy.scores import share, table, upheld_and_found
from swe_eval.analysis.audit.task_text import TaskText
from swe_eval.analysis.audit.text import audit_text
from swe_eval.tasks.audit import TaskFinding

RATINGS = "labels/task-quality.csv"
UNFAIR_RATING = 2  # from here up, the raters say that the tests can reject a right fix

Findings = Mapping[str, list[TaskFinding]]


def case_of(task_id: str) -> str:
    """Name a task as `share` expects: by a run and a task."""
    return f"text/{task_id}"


def audit_rows(rows: Path, part: str) -> Findings:
    tasks = (task for task in swe_eval.load_tasks(rows) if part_of(task.id) == part)
    return {case_of(task.id): audit_text(TaskText.of(task, None)) for task in tasks}


def read_ratings(corpus: Path, cases: Findings) -> dict[str, bool]:
    """Say of each rated task among `cases` whether it is unfair."""
    with (corpus / RATINGS).open(encoding="utf-8", newline="") as file:
        rows = [row for row in csv.DictReader(file) if case_of(row["instance_id"]) in cases]
    return {case_of(x["instance_id"]): float(x["false_negative"]) >= UNFAIR_RATING for x in rows}


def read_resolved(corpus: Path) -> set[str]:
    """Find the tasks that any published run resolved."""
    files = (corpus / "results/swe-bench-verified").glob("*.json")
    outcomes = (pair for file in files for pair in orjson.loads(file.read_bytes()).items())
    return {case_of(task_id) for task_id, resolved in outcomes if resolved}


def with_verdict(findings: Findings, verdict: str) -> set[str]:
    return {case for case, own in findings.items() if any(x.verdict == verdict for x in own)}


def count_kinds(findings: Findings) -> Counter[tuple[str, str]]:
    """Count tasks, and not findings."""
    return Counter(key for own in findings.values() for key in {(x.verdict, x.kind) for x in own})


def score(corpus: Path, part: str) -> Iterator[str]:
    lite = audit_rows(corpus / "rows/swe-bench-lite.jsonl", part)
    verified = audit_rows(corpus / "rows/swe-bench-verified.jsonl", part)
    ratings = read_ratings(corpus, lite)
    upheld, found = upheld_and_found(with_verdict(lite, "unfair"), ratings)
    yield f"# {part}: {len(ratings)} rated tasks of Lite, and {len(verified)} tasks of Verified\n"
    yield f"Verdicts of `unfair` that the raters uphold: {upheld}"
    yield f"Tasks rated unfair that are found: {found}"

    flagged = {verdict: with_verdict(verified, verdict) for verdict in ("unfair", "weak", "broken")}
    flagged["any of these"] = set().union(*flagged.values())
    for verdict, cases in flagged.items():
        yield f"Verified, {verdict}: {share({case: case in cases for case in verified})}"
    disproved = flagged["broken"] & read_resolved(corpus)
    yield f"Called broken, and resolved by a published run: {len(disproved)}\n"

    columns = {
        "Rated unfair": count_kinds({case: lite[case] for case in ratings if ratings[case]}),
        "Rated fair": count_kinds({case: lite[case] for case in ratings if not ratings[case]}),
        "Verified": count_kinds(verified),
    }
    rows = (
        [verdict, f"`{kind}`", *(counts[verdict, kind] for counts in columns.values())]
        for verdict, kind in sorted(set().union(*columns.values()), reverse=True)
    )
    yield table(["Verdict", "Kind", *columns], rows)


def main() -> None:
    parser = ArgumentParser("python -m benchmarks.fairness", description=__doc__)
    parser.add_argument("corpus", type=Path, help="the folder with rows/, labels/ and results/")
    parser.add_argument("--part", choices=PARTS, required=True, help="tune rules on `tuning` alone")
    options = parser.parse_args()
    if not (options.corpus / RATINGS).exists():
        parser.error(f"{options.corpus} has no {RATINGS}. See docs/accuracy.md.")
    print(*score(options.corpus, options.part), sep="\n")


if __name__ == "__main__":
    main()
