"""The `rota` command."""

import argparse
import sys
from datetime import date, datetime
from pathlib import Path

import rota
from rota.export.timesheet import to_timesheet
from rota.model.shift import Shift


def _check(shifts: list[Shift]) -> str:
    lines = [
        f"{person} rests only {rest.length} before {rest.end:%Y-%m-%d %H:%M}\n"
        for person, rest in rota.find_short_rests(shifts)
    ]
    return "".join(lines) or "No problems\n"


_REPORTS = {
    "agenda": lambda shifts: rota.to_agenda(shifts) + "\n",
    "calendar": rota.to_calendar,
    "check": _check,
    "hours": to_timesheet,
}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="rota", description=rota.__doc__)
    parser.add_argument("plan", type=Path)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("who").add_argument("moment", type=datetime.fromisoformat)
    for name in _REPORTS:
        report = commands.add_parser(name)
        report.add_argument("first", type=date.fromisoformat)
        report.add_argument("last", type=date.fromisoformat)
    return parser


def main(argv: list[str] | None = None) -> int:
    args = _parser().parse_args(argv)
    try:
        plan = rota.parse_plan(args.plan.read_text(encoding="utf-8"))
    except (rota.RotaError, OSError) as error:
        print(f"rota: {error}", file=sys.stderr)
        return 1
    if args.command == "who":
        holders = rota.on_call(plan, args.moment)
        print("\n".join(f"{duty}: {person}" for duty, person in holders.items()) or "Nobody")
    else:
        sys.stdout.write(_REPORTS[args.command](plan.shifts(args.first, args.last)))
    return 0
