"""Tables of implementations by name, which installed packages can add to."""

from collections.abc import Mapping
from functools import cache
from importlib import metadata
from pkgutil import resolve_name
from typing import Generic, TypeVar, cast

from swe_eval.errors import InputError
from swe_eval.util.formatting import suggestion

_Implementation = TypeVar("_Implementation")


@cache
def installed(group: str) -> dict[str, str]:
    """Give the entry points of a group, as "module:attribute" by name."""
    return {point.name: point.value for point in metadata.entry_points(group=group)}


class Registry(Generic[_Implementation]):
    """The implementations of one protocol: those that are built in, and an entry-point group.

    Each is given as "module:attribute", and is imported only when it is used.
    """

    def __init__(self, kind: str, group: str, built_in: Mapping[str, str]) -> None:
        self.kind = kind  # for messages, such as "sandbox provider"
        self.group = group
        self.built_in = dict(built_in)

    def names(self) -> list[str]:
        """List the built-in names in the table's order, and then the installed ones."""
        return [*self.built_in, *sorted(installed(self.group).keys() - self.built_in.keys())]

    def load(self, name: str) -> _Implementation:
        """Import the implementation called `name`. An installed one cannot replace a built-in."""
        if name in self.built_in:
            return cast(_Implementation, resolve_name(self.built_in[name]))
        target = installed(self.group).get(name)
        if not target:
            hint = suggestion(name, self.names()) or f" Choose from: {', '.join(self.names())}."
            raise InputError(f"There is no {self.kind} '{name}'.{hint}")
        try:
            return cast(_Implementation, resolve_name(target))
        except Exception as error:  # anything can go wrong in another package's code
            raise InputError(
                f"The {self.kind} '{name}' cannot be loaded from {target} "
                f"({type(error).__name__}: {error}). Repair or uninstall its package."
            ) from None
