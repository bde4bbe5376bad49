"""The real failures that are measured, and what a labeller is given of each."""

from dataclasses import dataclass
from pathlib import Path

import swe_eval
from benchmarks.accuracy.corpus import part_of
from swe_eval.store.attempt_folder import AttemptFolder
from swe_eval.store.records import TaskRecord
from swe_eval.store.run_folder import RunFolder

# Each run's trajectories, patches and outcomes, as far as they are apart and at hand.
RUNS = {
    "gemini-3": (
        "trajectories/mini-swe-agent/gemini-3-pro-verified",
        None,
        "eval-logs/gemini-3-pro-reports-only/reports.jsonl",
    ),
    "claude-code": (None, "predictions/claude-code-verified/preds.json", None),
    "codex": (None, "predictions/codex-verified/preds.json", None),
    "gemini-3.1": (None, None, "eval-logs/gemini-3.1-pro-verified"),
    "sonnet-4.6": (None, None, "eval-logs/claude-sonnet-4.6-verified"),
    "haiku-4.5": (None, None, "eval-logs/claude-haiku-4.5-verified"),
    "gpt-5-mini": (None, None, "eval-logs/gpt-5-mini-verified"),
    "agentless": (None, None, "eval-logs/agentless-verified"),
}
LEADERBOARD_RUNS = "results/swe-bench-verified"
# Rules were written for these, so they cannot be held out.
KNOWN_MISSES = (
    "pylint-dev__pylint-4604",
    "astropy__astropy-7606",
    "django__django-16502",
    "sympy__sympy-13852",
    "scikit-learn__scikit-learn-26194",
)


@dataclass(frozen=True)
class Case:
    """One failed attempt."""

    name: str  # its run's, and its task's
    run: RunFolder
    task: TaskRecord
    folder: AttemptFolder

    @property
    def has_log(self) -> bool:
        return bool(self.folder.test_output())


def import_cases(corpus: Path, part: str, scratch: Path, *, with_others: bool) -> list[Case]:
    """Import a part of each run, and give at most two failures of a task: with a log and without.

    `with_others` analyzes them beside the leaderboard's runs.
    """
    rows = swe_eval.load_tasks(corpus / "rows/swe-bench-verified.jsonl")
    tasks = [t for t in rows if ("tuning" if t.id in KNOWN_MISSES else part_of(t.id)) == part]
    cases: dict[tuple[str, bool], Case] = {}
    for name in RUNS:
        run = _import_run(corpus, name, tasks, scratch / part / name)
        if with_others:
            swe_eval.analyze(run.path, others=sorted((corpus / LEADERBOARD_RUNS).iterdir()))
        for task_id, task in run.tasks().items():
            case = Case(f"{name}/{task_id}", run, task, run.attempt(task_id, 1))
            grade = case.folder.grade()
            if grade and not grade.resolved and case.folder.patch():
                cases.setdefault((task_id, case.has_log), case)
    return list(cases.values())


def _import_run(corpus: Path, name: str, tasks: list[swe_eval.Task], output: Path) -> RunFolder:
    trajectories, patches, reports = RUNS[name]
    if trajectories or patches:
        folder = corpus / (trajectories or f"trajectories/{name}/verified")
        ids = {task.id for task in tasks}
        paths = [path for path in sorted(folder.iterdir()) if path.name.partition(".")[0] in ids]
        swe_eval.import_run(
            paths,
            tasks,
            outcomes=folder / "outcomes.json" if trajectories else _outcomes_beside(corpus, name),
            predictions=patches and corpus / patches,
            output=output,
            submitted_only=True,
        )
    if reports:
        swe_eval.import_run(
            [], tasks, outcomes=corpus / reports, output=output, submitted_only=True
        )
    return RunFolder.open(output)


def _outcomes_beside(corpus: Path, name: str) -> Path:
    return corpus / "trajectories" / name / "outcomes.json"


def write_packet(case: Case, folder: Path) -> None:
    """Write what is on record of a failure, and nothing that swe-eval concluded."""
    grade, targets = case.folder.grade(), set(case.task.fail_to_pass)
    gold_patch, test_patch = case.run.task_patches(case.task.id)
    results = [f"Tests that must newly pass: {sorted(targets)[:12]}"]
    if grade.tests:
        for title, are_targets in (("must newly pass", True), ("passed before", False)):
            tests = [test for test in grade.tests if (test in targets) == are_targets]
            failing = [test for test in tests if test in grade.failing]
            results.append(f"Of {len(tests)} that {title}, {len(failing)} fail: {failing[:10]}")
    else:
        results.append(f"Only the verdict is on record: not resolved. {grade.detail}")
    sections = {
        "The problem, as the agent saw it": case.task.problem_statement,
        "The agent's patch": case.folder.patch().decode(errors="replace"),
        "The gold patch": gold_patch.decode(errors="replace"),
        "The hidden tests": test_patch.decode(errors="replace"),
        "Results": "\n".join(results),
    }
    path = folder / f"{case.name.replace('/', '--')}.txt"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"======== {title}\n{text}\n\n" for title, text in sections.items()))
    if case.has_log:
        path.with_suffix(".log").write_text(case.folder.test_output())
