"""Reading a plan from TOML."""

import tomllib
from typing import Any

from rota.model.errors import reading
from rota.model.leave import Leave
from rota.model.shift import Duty
from rota.model.span import Span
from rota.planning.overrides import Override
from rota.planning.plan import Plan
from rota.timing.clock import Hours
from rota.timing.holidays import Holidays
from rota.timing.recurrence import Weekly
from rota.timing.weekdays import parse_weekdays


def parse_plan(text: str) -> Plan:
    with reading("plan"):
        data = tomllib.loads(text)
        plan = Plan(holidays=Holidays(data.get("holidays", ())))
    for number, table in enumerate(data.get("duty", ()), start=1):
        with reading(f"duty {number}"):
            plan.duties.append(_duty(table))
    for number, table in enumerate(data.get("leave", ()), start=1):
        with reading(f"leave {number}"):
            plan.leave.append(Leave(table["person"], table["first"], table["last"]))
    for number, table in enumerate(data.get("override", ()), start=1):
        with reading(f"override {number}"):
            if all(duty.name != table["duty"] for duty in plan.duties):
                raise ValueError(f"there is no duty called {table['duty']!r}")
            span = Span(table["start"], table["end"])
            plan.overrides.append(Override(table["duty"], table["person"], span))
    return plan


def _duty(table: dict[str, Any]) -> Duty:
    weekdays = parse_weekdays(table.get("days", "mon-sun"))
    return Duty(
        name=table["name"],
        hours=Hours.parse(table["hours"]),
        rule=Weekly(table["starts"], weekdays, table.get("every_weeks", 1)),
        people=tuple(table["people"]),
        turn_length=table.get("turn_length", 1),
        skip_holidays=table.get("skip_holidays", False),
        notes=table.get("notes", ""),
    )
