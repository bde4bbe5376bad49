"""Dividing money that does not divide evenly."""

from collections.abc import Mapping
from fractions import Fraction

from ledger.core.book import Book
from ledger.core.entries import Expense
from ledger.core.money import Money


def allocate(amount: Money, weights: Mapping[str, int]) -> dict[str, Money]:
    """Divide `amount` in proportion to `weights`.

    Spare minor units go to whoever rounding cut the most, and on a tie to the first listed.
    """
    whole = sum(weights.values())
    exact = {name: Fraction(amount.minor * weight, whole) for name, weight in weights.items()}
    parts = {name: int(value) for name, value in exact.items()}
    spare = amount.minor - sum(parts.values())
    queue = sorted(parts, key=lambda name: parts[name] - exact[name])
    for name in queue[:spare]:
        parts[name] += 1
    return {name: Money(minor, amount.currency) for name, minor in parts.items()}


def shares_of(book: Book, expense: Expense) -> dict[str, Money]:
    """Each member's part of an expense, in the home currency."""
    # Converting first rounds once, where converting each part would round several times.
    return allocate(book.in_home_currency(expense.amount, expense.day), expense.weights)
