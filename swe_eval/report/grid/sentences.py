"""The counts of the grid of tasks by runs, in plain words. They name no task and no path."""

from collections import Counter

from swe_eval.report.grid.grid import GridRun, OthersSolving, TaskGrid
from swe_eval.report.soundness import UNSOUND
from swe_eval.util.formatting import pluralize

_NUMBER_WORDS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")


def describe_failures(grid: TaskGrid, column: int, name: str) -> str:
    """Say how many of a run's failures no other run solves, and how many most of them do."""
    run, others = grid.runs[column], len(grid.runs) - 1
    failed, unknown = run.states["failed"], run.failures["not_compared"]
    if not failed:
        return f"There is no task that {name} is known to have failed."
    if unknown == failed:
        return f"No other run has a verdict on the {pluralize(failed, 'task')} that {name} failed."
    none, most = run.failures["none"], run.failures["most"]
    opening = f"Of the {pluralize(failed, 'task')} that {name} failed"
    ending = f" On {unknown:,} of the {failed:,}, no other run has a verdict." if unknown else ""
    if others == 1:
        return f"{opening}, the other run solves {most:,} and fails {none:,}.{ending}"
    if not _all_others_have_verdicts(grid, column):
        runs, majority = "the other runs that have a verdict on them", "most of those runs"
    elif others == 2:
        split = f"just one of them solves {run.failures['few']:,}, and both fail {none:,}"
        return f"{opening}, both other runs solve {most:,}, {split}.{ending}"
    else:
        runs, majority = f"the {_spell(others)} other runs", f"{_spell(others // 2 + 1)} or more"
    if none:
        solved = f"{_is_solved(none)} by none"
    else:  # "0 are solved by none" would have to be read twice
        solved = f"{_is_solved(failed - unknown)} by at least one"
    return f"{opening}, {solved} of {runs}, and {most:,} by {majority}.{ending}"


def _all_others_have_verdicts(grid: TaskGrid, column: int) -> bool:
    """Tell whether "most of the others" is the same number for each failure that is compared."""
    return all(
        task.graded_runs == len(grid.runs)
        for task in grid.tasks
        if task.cells[column].state == "failed" and task.solved_by != "not_compared"
    )


def explain_failures(grid: TaskGrid) -> str:
    """Say what follows from the opening sentence, for the first run."""
    run = grid.runs[0]
    others = "the other run solves" if len(grid.runs) == 2 else "most others solve"
    most, few, none = run.failures["most"], run.failures["few"], run.failures["none"]
    sentences = []
    if most:
        sentences.append(
            f"Start with the {most:,} that {others}{_note_suspects(run, 'most')}: "
            f"{'it' if most == 1 else 'they'} can be won."
        )
    if few:
        sentences.append(f"{_is_solved(few)} by some of the others, but not by most.")
    if none:
        sentences.append(
            f"The {none:,} that no run solves{_note_suspects(run, 'none')} may only be hard: "
            "being unsolved is no proof of a flaw."
        )
    return " ".join(sentences)


def _note_suspects(run: GridRun, others_solving: OthersSolving) -> str:
    count = run.suspect_failures[others_solving]
    return f" ({count:,} suspect)" if count else ""


def describe_groups(grid: TaskGrid) -> str:
    """Count the tasks that all, some and none of the runs solve, and the suspect ones."""
    counts = grid.solved_by
    every, some, none = "all the runs", "some", "none"
    if len(grid.runs) == 2:
        every, some, none = "both runs", "one", "neither"
    elif any(task.solved_by == "all" and task.graded_runs < len(grid.runs) for task in grid.tasks):
        every = "all the runs that have a verdict on them"
    text = (
        f"Of all {pluralize(len(grid.tasks), 'task')}, {_is_solved(counts['all'])} by {every}, "
        f"{counts['some']:,} by {some} and {counts['none']:,} by {none}."
    )
    changed = sum(task.changed for task in grid.tasks)
    if too_few := counts["not_compared"] - changed:
        verb = "has" if too_few == 1 else "have"
        text += f" {too_few:,} {verb} a verdict in fewer than two runs."
    if changed:
        text += f" {changed:,} changed between the runs."
    return f"{text} {_describe_suspects(grid)}"


def _describe_suspects(grid: TaskGrid) -> str:
    verdicts = Counter(task.verdict for task in grid.tasks)
    unaudited = verdicts["not_audited"]
    if unaudited == len(grid.tasks):
        return "Which are suspect was not measured, as no run here has an audit of its tasks."
    if grid.suspect:
        kinds = ", ".join(f"{verdicts[each]:,} {each}" for each in UNSOUND if verdicts[each])
        text = f"The audit finds {grid.suspect:,} of the {len(grid.tasks):,} suspect ({kinds})"
    else:
        text = "The audit finds no task suspect"
    return f"{text}; it has not seen {unaudited:,}." if unaudited else f"{text}."


def describe_rules(grid: TaskGrid) -> str:
    """Explain how gaps and repeated attempts are counted, if the grid has any."""
    cells = [cell for task in grid.tasks for cell in task.cells]
    sentences = []
    if not all(cell.has_verdict for cell in cells):
        sentences.append(
            "Each task is counted among the runs that have a verdict on it: an error or a missing "
            "attempt is no failure here."
        )
    if any(cell.graded > 1 for cell in cells):
        sentences.append(
            "A run solves a task if any of its attempts does, which favours runs with more of them."
        )
    return " ".join(sentences)


def count_warnings(grid: TaskGrid) -> str:
    """Count the warnings, which name runs, for the form that may name none."""
    if not grid.warnings:
        return ""
    return f"The full report has {pluralize(len(grid.warnings), 'warning')} on the other runs."


def _is_solved(count: int) -> str:
    return f"{count:,} {'is' if count == 1 else 'are'} solved"


def _spell(number: int) -> str:
    """Write a number of runs as a word, so that it stands apart from the counts of tasks."""
    return _NUMBER_WORDS[number] if number < len(_NUMBER_WORDS) else f"{number:,}"
