"""The `note` command: adding, listing and removing an analyst's notes."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import swe_eval
from swe_eval.cli.flags import Run
from swe_eval.errors import InputError
from swe_eval.util.formatting import pluralize

if TYPE_CHECKING:
    from swe_eval.store.notes import AnalystNote


def note(
    run: Run,
    task: Annotated[
        str | None, Argument(metavar="[TASK]", help="A task's id; without one, list every note.")
    ] = None,
    text: Annotated[
        str | None, Argument(metavar="[TEXT]", help="The note, in quotes.", show_default=False)
    ] = None,
    *,
    attempt: Annotated[
        int | None, Option(min=1, metavar="N", help="Which attempt. By default 1; in a list, all.")
    ] = None,
    step: Annotated[
        int | None, Option(min=0, metavar="N", help="The step that the note is about.")
    ] = None,
    category: Annotated[
        str | None, Option(metavar="NAME", help="Correct a failure's category, as to wrong_file.")
    ] = None,
    blame: Annotated[
        str | None,
        Option(metavar="WHOSE", help="Correct its blame: agent, task, environment or unknown."),
    ] = None,
    targeting: Annotated[
        str | None, Option(metavar="VERDICT", help="Correct the targeting, as to grounded.")
    ] = None,
    dismiss_flag: Annotated[
        str | None,
        Option(metavar="KIND", help="Say that a flag, such as history_mining, is wrong."),
    ] = None,
    by: Annotated[
        str | None, Option(metavar="NAME", help="The author. Without it, no name is stored.")
    ] = None,
    remove: Annotated[
        int | None, Option(min=1, metavar="NOTE", help="Remove the note with this number.")
    ] = None,
    withdraw: Annotated[
        int | None,
        Option(min=1, metavar="NOTE", help="Withdraw its correction, and keep its text."),
    ] = None,
) -> None:
    """Record a note on an attempt, or correct its diagnosis. With neither, list the notes.

    Example: swe-eval note trajectories/first ledger-split "The test is too strict." --blame task
    """
    given = (text, step, category, blame, targeting, dismiss_flag, by)
    is_adding = any(each is not None for each in given)
    actions = sum([is_adding, remove is not None, withdraw is not None])
    if not actions:
        _list_notes(run, task, attempt)
        return
    if actions > 1:
        raise InputError("Add a note, --remove one or --withdraw a correction, one at a time.")
    if task is None:
        raise InputError("Name the task after the run, as in: swe-eval note RUN TASK 'The note'")
    number = attempt or 1
    name = f"{task} #{number}"
    if remove:
        old = swe_eval.remove_note(run, task, remove, attempt=number)
        _print_change(f"Removed note {remove} of {name}. It was:", old, with_text=True)
    elif withdraw:
        old = swe_eval.withdraw_correction(run, task, withdraw, attempt=number)
        _print_change(f"Withdrew the correction in note {withdraw} of {name}. It was:", old)
    else:
        swe_eval.add_note(
            run,
            task,
            text or "",
            attempt=number,
            step=step,
            category=category,
            blame=blame,
            targeting=targeting,
            dismiss_flag=dismiss_flag,
            by=by,
        )
        _print_notes(run, task, number)


def _print_change(heading: str, old: "AnalystNote", *, with_text: bool = False) -> None:
    """Print what was taken away, so that it can be typed again."""
    from swe_eval.report.terminal import open_console, say
    from swe_eval.store.notes import CORRECTIONS

    console = open_console()
    say(console, heading)
    lines = [f"{field}: {value}" for field in CORRECTIONS if (value := getattr(old, field))]
    for line in lines + (old.text.splitlines() if with_text else []):
        say(console, f"  {line}")


def _print_notes(run: Path, task: str | None, attempt: int | None) -> str:
    """Print the notes under their attempts, and give their counts in words, if there are any."""
    from swe_eval.report.notes import describe_note_counts, sum_up_notes, view_notes
    from swe_eval.report.terminal import open_console, say

    console, results = open_console(), swe_eval.read_notes(run, task, attempt=attempt)
    for position, result in enumerate(results):
        console.line(1 if position else 0)
        say(console, f"{result.task_id} #{result.attempt}: {result.outcome}", "bold")
        for view in view_notes(result):
            heading, *body = view.lines()
            say(console, f"  {heading}", "cyan")
            for line in body:
                say(console, f"  {line}")
    return describe_note_counts(sum_up_notes(results)) if results else ""


def _list_notes(run: Path, task: str | None, attempt: int | None) -> None:
    from swe_eval.report.terminal import open_console, say
    from swe_eval.store.run_folder import RunFolder

    console = open_console()
    if counts := _print_notes(run, task, attempt):
        say(console, f"\n{counts}.")
    else:
        say(console, "No notes. To add one: swe-eval note RUN TASK 'The note'")
    for old in sorted(RunFolder.open(run).discarded(), key=lambda each: each.path):
        if task in (None, old.task_id) and attempt in (None, old.number) and (kept := old.notes()):
            count = pluralize(len(kept), "note")
            say(console, f"A discarded try has {count}, in no report: {old.notes_path}", "yellow")
