"""Measures swe-eval with scripted agents. Exits with 1 if a target is missed or a check fails."""

import sys
from argparse import ArgumentDefaultsHelpFormatter, ArgumentParser, Namespace
from pathlib import Path

from benchmarks import (
    claude_code,
    crowd,
    gateway,
    ignored_files,
    job,
    large_repository,
    scaling,
    start_up,
    tool_call,
)
from benchmarks.results import Invalid, print_table
from benchmarks.workspace import open_workspace
from swe_eval import InputError

MEASUREMENTS = {
    "job": job.measure,
    "tool-call": tool_call.measure,
    "gateway": gateway.measure,
    "claude-code": claude_code.measure,
    "start-up": start_up.measure,
    "crowd": crowd.measure,
    "scaling": scaling.measure,
    "large-repository": large_repository.measure,
    "ignored-files": ignored_files.measure,
}
SIZES = {  # the default, the least, and the meaning
    "tasks": (16, 1, "job: tasks"),
    "workers": (4, 1, "job: attempts at once"),
    "steps": (41, 3, "steps in an attempt"),
    "rounds": (11, 1, "timings for a median; tool-call takes 30 times, the slow ones half"),
    "crowd": (256, 1, "crowd: attempts at once"),
    "attempts": (2, 1, "scaling: attempts in the smaller runs"),
    "files": (2000, 0, "large-repository: generated files"),
    "ignored": (100_000, 1, "ignored-files: files in node_modules"),
}


def parse_options() -> Namespace:
    parser = ArgumentParser(
        "python -m benchmarks", description=__doc__, formatter_class=ArgumentDefaultsHelpFormatter
    )
    names = ", ".join(MEASUREMENTS)
    parser.add_argument("names", nargs="*", metavar="NAME", default=list(MEASUREMENTS), help=names)
    for name, (default, _, meaning) in SIZES.items():
        parser.add_argument(f"--{name}", type=int, default=default, metavar="N", help=meaning)
    parser.add_argument(
        "--peers",
        nargs="*",
        choices=list(job.PEERS),
        default=list(job.PEERS),
        help="job: the tools to run beside swe-eval; name none to time it alone",
    )
    parser.add_argument(
        "--repository-task",
        type=Path,
        metavar="FOLDER",
        help="large-repository: a task to use in place of the generated one",
    )
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in MEASUREMENTS]:
        parser.error(f"there is no '{unknown[0]}'. Choose from {names}.")
    for name, (_, least, _) in SIZES.items():
        if getattr(options, name) < least:
            parser.error(f"--{name} must be at least {least}.")
    return options


def main() -> int:
    options, status = parse_options(), 0
    with open_workspace() as space:
        for name in options.names:
            try:
                rows = MEASUREMENTS[name](space, options)
            except (Invalid, InputError) as problem:
                print(f"{name} FAILED: {problem}\n", flush=True)
                status = 1
            else:
                print_table(name, rows)
                status |= any(row.missed for row in rows)
    return status


if __name__ == "__main__":
    try:
        sys.exit(main())
    except Invalid as problem:
        sys.exit(str(problem))
