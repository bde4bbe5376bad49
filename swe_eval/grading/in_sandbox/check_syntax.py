"""Prints, for each file named, null or where it fails to compile. Runs under the task's Python."""

import json
import sys
import warnings

MYPY = False
if MYPY:
    from typing import Any  # noqa: F401


def find_error(path):
    # type: (str) -> Any
    """Give the line and the message of a file's syntax error, or None."""
    try:
        with open(path, "rb") as file:
            compile(file.read(), path, "exec", dont_inherit=True)
    except (SyntaxError, ValueError) as error:
        return [getattr(error, "lineno", None), getattr(error, "msg", str(error))]
    return None


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    sys.stdout.write("\n" + json.dumps([find_error(path) for path in sys.argv[1:]]))
