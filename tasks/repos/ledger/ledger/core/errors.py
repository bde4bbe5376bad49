"""Errors that are the user's to correct, so the command line shows them without a traceback."""


class LedgerError(Exception):
    """Base of every error this package raises on purpose."""


class CurrencyError(LedgerError):
    """A currency is unknown, has no rate, or was mixed with another."""


class UnknownMemberError(LedgerError):
    def __init__(self, name: str, suggestion: str | None = None) -> None:
        hint = f" (did you mean {suggestion!r}?)" if suggestion else ""
        super().__init__(f"{name!r} is not in this book{hint}")
        self.name = name


class ParseError(LedgerError):
    """Some text could not be understood."""


class RowError(ParseError):
    def __init__(self, line: int, cause: Exception) -> None:
        super().__init__(f"line {line}: {cause}")
        self.line = line
