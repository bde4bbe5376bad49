"""The `search` command."""

import os
import signal
import sys
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Exit, Option
from typer.core import TyperCommand

from swe_eval.cli.flags import Run, with_flags
from swe_eval.errors import InputError
from swe_eval.options import Ids


@with_flags
def search(
    *,
    run: Run,
    pattern: Annotated[
        str,
        Argument(metavar="PATTERN", help="A regular expression, matched against each line."),
    ],
    by: Annotated[
        list[str] | None,
        Option(
            metavar="SPEAKER",
            help="Only prompt, model, reasoning, call, output or harness; repeatable.",
        ),
    ] = None,
    outcome: Annotated[
        list[str] | None,
        Option(
            "--outcome",
            metavar="OUTCOME",
            help="Only resolved, unresolved, error or ungraded attempts; repeatable.",
        ),
    ] = None,
    ids: Ids = None,
    fixed_strings: Annotated[
        bool, Option("-F", "--fixed-strings", help="PATTERN is plain text.")
    ] = False,
    ignore_case: Annotated[
        bool, Option("--ignore-case", help="Match upper and lower case alike.")
    ] = False,
    context: Annotated[
        int, Option("-C", "--context", min=0, metavar="N", help="Lines to show around each hit.")
    ] = 0,
    count: Annotated[bool, Option("--count", help="Only the counts, and no hits.")] = False,
    format: Annotated[
        Literal["table", "json", "csv", "markdown"] | None,
        Option(help="By default table, or as the ending of -o says."),
    ] = None,
    output: Annotated[
        Path | None, Option("-o", "--output", metavar="FILE", help="In place of stdout.")
    ] = None,
) -> None:
    """Search the steps of every attempt, and count the hits by outcome.

    As with grep, the exit status is 0 if there is a hit, 1 if there is none, and 2 on an error.

    Example: swe-eval search trajectories/first 'git (log|show)' --by call
    """
    from swe_eval.report.search.search import RunSearch
    from swe_eval.report.search.writing import write_search
    from swe_eval.store.run_folder import RunFolder

    try:
        searching = RunSearch(
            RunFolder.open(run),
            pattern,
            by=by or (),
            outcome=outcome or (),
            ids=ids or (),
            fixed_strings=fixed_strings,
            ignore_case=ignore_case,
            context=context,
            count=count,
        )
        write_search(searching, format, output)
        sys.stdout.flush()
    except BrokenPipeError:  # as when `head` has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # for the flush at exit
        raise Exit(128 + signal.SIGPIPE) from None
    except OSError as error:  # which other commands end with 1, and here that means "no hit"
        raise InputError(str(error)) from None
    result = searching.result([])
    is_blind = result.not_searched and not result.total.searched
    if is_blind or any(each.error for each in result.not_searched):
        raise Exit(2)
    raise Exit(0 if result.total.hits else 1)


class SearchCommand(TyperCommand):
    """A command that explains -i to those who type it as they would for grep."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if "-i" in args and "--" not in args:
            parser = self.make_parser(ctx)
            following = args[args.index("-i") + 1 :]
            lacks_id = args[-1] == "-i" or following[0].startswith("-")
            if lacks_id or not isinstance(parser.parse_args(list(args))[0].get("pattern"), str):
                raise InputError(
                    "-i takes a task's id, as in every command, and PATTERN is needed too. "
                    "To ignore case, write --ignore-case."
                )
        return super().parse_args(ctx, args)
