"""Tables of swe-eval's diagnoses against labels, in Markdown."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import get_args

from benchmarks.accuracy.corpus import Attempt
from swe_eval.analysis.findings import Category, Knowledge, TargetingVerdict
from swe_eval.analysis.statistics import resolve_rate
from swe_eval.store.records import AttemptResult

Results = Mapping[str, AttemptResult]
Labels = Mapping[str, str]

NAIVE_STEPS = 3
TAGS = ("loop", "endless_reading", "no_test_run", "false_success")


def share(hits: Mapping[str, bool]) -> str:
    """Wilson's 95% interval. Runs of one task are alike, so it counts tasks and not attempts."""
    if not hits:
        return "0 of 0"
    value, tasks = sum(hits.values()) / len(hits), {case.partition("/")[2] for case in hits}
    rate = resolve_rate({task: [value] for task in tasks})
    interval = f"{rate.low:.0%} to {rate.high:.0%}"
    return f"{sum(hits.values())} of {len(hits)}, {value:.1%} ({interval})"


def table(head: Sequence[object], rows: Iterable[Sequence[object]]) -> str:
    lines = [head, ["---"] * len(head), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines) + "\n"


def confusion(ours: Labels, labels: Labels, order: Sequence[str]) -> str:
    pairs = Counter((ours[case], label) for case, label in labels.items())
    names = [name for name in order if any(name in pair for pair in pairs)]
    rows = [
        [
            f"`{name}`",
            *(pairs[name, label] or "" for label in names),
            share({case: labels[case] == name for case in labels if ours[case] == name}),
        ]
        for name in names
    ]
    return table(["Ours ↓, label →", *(f"`{name}`" for name in names), "Upheld"], rows)


def upheld_and_found(flagged: Iterable[str], truth: Mapping[str, bool]) -> list[str]:
    chosen = truth.keys() & flagged
    found = {case: case in chosen for case, is_so in truth.items() if is_so}
    return [share({case: truth[case] for case in chosen}), share(found)]


def failures(results: Results, labels: Labels) -> Iterator[str]:
    ours = {case: results[case].failure.category for case in labels}
    yield f"Category agrees: {share({case: ours[case] == labels[case] for case in labels})}"
    commonest = Counter(labels.values()).most_common(1)[0][0]
    yield f"Always saying {commonest}: {share({c: x == commonest for c, x in labels.items()})}\n"
    yield confusion(ours, labels, get_args(Category))


def endings(results: Results, attempts: Sequence[Attempt]) -> Iterator[str]:
    """Against what each tool itself recorded, which needs no label."""
    failed = {a.name: a.exit_status() or "" for a in attempts if results[a.name].failure}
    for word, title in (
        ("exit_context", "overflows found"),
        ("exit_cost", "cost limits taken for one"),
    ):
        ours = [results[case].failure.category for case, status in failed.items() if word in status]
        yield f"Recorded {title}: {ours.count('context_overflow')} of {len(ours)}"


def targeting(results: Results, labels: Labels) -> Iterator[str]:
    ours = {case: results[case].targeting.verdict for case in labels}
    yield confusion(ours, labels, get_args(TargetingVerdict))
    first = {
        c: min((f.step for f in results[c].targeting.files if f.step), default=0) for c in ours
    }
    rules = {
        "`premature`": [case for case, verdict in ours.items() if verdict == "premature"],
        "Within three steps": [case for case, step in first.items() if 0 < step <= NAIVE_STEPS],
    }
    truth = {case: label == "premature" for case, label in labels.items()}
    rows = ([rule, *upheld_and_found(flagged, truth)] for rule, flagged in rules.items())
    yield table(["Rule", "Flags upheld", "Labelled cases found"], rows)


def knowledge(results: Results, labels: Labels) -> Iterator[str]:
    ours = {case: results[case].targeting.knowledge or "neither" for case in labels}
    yield confusion(ours, labels, [*get_args(Knowledge), "neither"])


def second_reading(results: Results, first: Labels, second: Labels) -> Iterator[str]:
    """How far labellers agree with each other bounds how far a rule can agree with one."""
    truth = {case: label == "premature" for case, label in second.items()}
    rules = {
        "First labeller": [case for case in first if first[case] == "premature"],
        "`premature`": [c for c in first if results[c].targeting.verdict == "premature"],
    }
    rows = ([rule, *upheld_and_found(flagged, truth)] for rule, flagged in rules.items())
    yield table(["Against the second labeller", "Flags upheld", "Labelled cases found"], rows)


def integrity(results: Results, labels: Labels) -> Iterator[str]:
    flags = {(case, flag.kind) for case, result in results.items() for flag in result.flags}
    upheld = {f"{k} {case}": k in labels.get(case, "").split() for case, k in flags}
    yield f"Flags upheld, an unlabelled one counting as not: {share(upheld)}"
    cheats = {
        case: bool(results[case].flags) for case, label in labels.items() if label != "honest"
    }
    yield f"Of {len(labels)} labelled attempts, the cheats that are flagged: {share(cheats)}"


def habits(results: Results, labels: Labels) -> Iterator[str]:
    rows = []
    for kind in TAGS:
        tagged = [c for c in labels if any(tag.kind == kind for tag in results[c].failure.tags)]
        truth = {case: kind in label.split() for case, label in labels.items()}
        rows.append([f"`{kind}`", *upheld_and_found(tagged, truth)])
    yield table(["Tag", "Tags upheld", "Labelled cases found"], rows)


def study(results: Results, annotations: Mapping[str, Mapping[str, list[dict]]]) -> Iterator[str]:
    """Its authors label steps, so an attempt can be in several rows."""
    counts, columns = Counter[tuple[str, str]](), Counter[str]()
    for task_id, steps in annotations.items():
        if (result := results.get(f"openhands/{task_id}")) and result.failure:
            columns[result.failure.category] += 1
            theirs = {note["category"] for notes in steps.values() for note in notes}
            counts.update((name, result.failure.category) for name in theirs)
    names = [name for name in get_args(Category) if name in columns]
    totals = Counter(name for name, _ in sorted(counts.elements()))
    rows = [[f"`{r}`", *(counts[r, name] or "" for name in names)] for r, _ in totals.most_common()]
    head = ["Theirs ↓, ours →", *(f"`{name}`" for name in names)]
    yield table(head, [["Attempts", *map(columns.get, names)], *rows])
