"""Errors that are the user's to correct, so the command line shows them without a traceback."""

from collections.abc import Iterator
from contextlib import contextmanager


class RotaError(Exception):
    """Base of every error this package raises on purpose."""


class ConfigError(RotaError):
    """The plan cannot be understood."""


class SwapError(RotaError):
    """Two shifts cannot be traded."""


@contextmanager
def reading(where: str) -> Iterator[None]:
    """Say which part of the plan a mistake is in."""
    try:
        yield
    except KeyError as error:
        raise ConfigError(f"{where}: {error} is missing") from error
    except (TypeError, ValueError) as error:
        raise ConfigError(f"{where}: {error}") from error
