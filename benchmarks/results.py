"""What a measurement gives back, and the table that shows it."""

from collections.abc import Sequence
from typing import NamedTuple


class Invalid(Exception):
    """The work was not done, so its timings mean nothing."""


def require(condition: object, problem: str) -> None:
    if not condition:
        raise Invalid(problem)


class Row(NamedTuple):
    what: str
    value: float
    unit: str = ""
    detail: str = ""
    at_most: float | None = None
    at_least: float | None = None

    @property
    def missed(self) -> bool:
        too_high = self.at_most is not None and self.value > self.at_most
        return too_high or (self.at_least is not None and self.value < self.at_least)

    def cells(self) -> list[str]:
        bounds = {"<=": self.at_most, ">=": self.at_least}
        target = " ".join(f"{sign} {n:g}{self.unit}" for sign, n in bounds.items() if n is not None)
        verdict = "MISSED" if self.missed else "met" if target else ""
        number = f"{self.value:.2f}" if isinstance(self.value, float) else str(self.value)
        return [self.what, number + self.unit, target, verdict, self.detail]


def print_table(name: str, rows: Sequence[Row]) -> None:
    for cells in [[name, "result", "target", "", ""], *(row.cells() for row in rows)]:
        print("{:<52} {:>9}  {:<11} {:<6}  {}".format(*cells).rstrip())
    print(flush=True)
