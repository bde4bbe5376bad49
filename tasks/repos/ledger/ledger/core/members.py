"""The people who share a book."""

from collections.abc import Iterable, Iterator
from difflib import get_close_matches

from ledger.core.errors import LedgerError, UnknownMemberError


class Members:
    """Names match whatever their case, because spreadsheets are typed by many hands."""

    def __init__(self, names: Iterable[str]) -> None:
        self._names: dict[str, str] = {}
        for name in names:
            self.add(name)

    def add(self, name: str) -> None:
        name = name.strip()
        if not name:
            raise LedgerError("a member needs a name")
        if name.casefold() in self._names:
            raise LedgerError(f"{name!r} is already in this book")
        self._names[name.casefold()] = name

    def resolve(self, name: str) -> str:
        key = name.strip().casefold()
        if key in self._names:
            return self._names[key]
        close = get_close_matches(key, self._names, n=1)
        raise UnknownMemberError(name, self._names[close[0]] if close else None)

    def __iter__(self) -> Iterator[str]:
        return iter(self._names.values())
