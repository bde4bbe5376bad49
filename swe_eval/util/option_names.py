"""Naming an option in a message as its reader gave it: a flag, or a keyword argument."""

from collections.abc import Iterator
from contextlib import contextmanager

# The flags that are not "--" and the argument's own name.
_FLAGS = {
    "attempts": "-k",
    "drop_questions": "--drop-question",
    "grading_capabilities": "--grading-capability",
    "ids": "-i",
    "model": "-m",
    "others": "--with",
    "output": "-o",
    "overrides": "-c",
    "parameters": "-c",
    "predictions": "-p",
    "probes": "--probe",
    "scaffold": "-s",
    "workers": "-j",
}

# For the whole process, since messages are also written in workers' threads.
_is_command_line = False


def option(name: str, value: object = None) -> str:
    """Write the option whose keyword argument is `name`, with a `value` if one is meant.

    option("sandbox", "local") is --sandbox local on the command line, and sandbox='local' in
    Python. option("redo", True) is --redo, or redo=True. option("budget") is --budget, or `budget`.
    """
    if not _is_command_line:
        return f"`{name}`" if value is None else f"{name}={value!r}"
    flag = _FLAGS.get(name, "--" + name.replace("_", "-"))
    return flag if value is None or value is True else f"{flag} {value}"


def is_command_line() -> bool:
    return _is_command_line


@contextmanager
def naming_flags(as_flags: bool = True) -> Iterator[None]:
    """Within the block, messages name the flags of the command line."""
    global _is_command_line
    earlier, _is_command_line = _is_command_line, as_flags
    try:
        yield
    finally:
        _is_command_line = earlier
