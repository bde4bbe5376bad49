"""The .env file of the current folder, which may hold a model's key.

The folder may be someone else's repository. So the file is never loaded into the environment: a
caller asks for the one key that it lacks, and no other line has any effect.
"""

import io
import logging
import re
from contextlib import suppress
from functools import cache
from pathlib import Path

from swe_eval.errors import InputError
from swe_eval.util.files import MIB, read_text
from swe_eval.util.redaction import is_secret_name, keep_secret

log = logging.getLogger(__name__)

ENV_FILE = Path(".env")
WHERE_KEYS_GO = "in the environment, or in a .env file in the current folder"
MIN_KEY_LENGTH = 20  # shorter ones are the placeholders of a project's tests

# litellm would take these for the name of another secret, and fetch that.
_REFERENCE = re.compile(r"^(os\.environ|oidc)/|^\$\w+$|\$[{(]")


def read_env_file(path: Path = ENV_FILE) -> dict[str, str]:
    """Read the variables that have a value. A virtual environment called .env has none."""
    if not path.is_file():
        return {}
    from dotenv import dotenv_values  # late, since most commands need no key

    # With interpolation, the file could copy any exported secret into a key.
    values = dotenv_values(stream=io.StringIO(read_text(path, MIB)), interpolate=False)
    return {name: text for name, value in values.items() if (text := (value or "").strip())}


def read_key(variable: str) -> str | None:
    """Read a key from .env, and keep it out of all that is written from now on."""
    if not (value := read_env_file().get(variable)):
        return None
    place = f"{ENV_FILE.absolute()}: {variable}"
    if _REFERENCE.search(value):
        raise InputError(f"{place}: refers to another value, which is not looked up. Write it out.")
    if not (value.isascii() and value.isprintable()):
        raise InputError(f"{place}: has a curly quote or another stray character. Retype it.")
    keep_secret(value, variable)
    _say_once(f"Using {variable} from {ENV_FILE.absolute()}")
    return value


def holds_keys(path: Path) -> bool:
    """Tell whether a file is a .env that must be kept out of sandboxes, and if so, say so.

    One with only a project's settings is not, since its tests may need them.
    """
    if path.name != ENV_FILE.name or path.is_symlink():
        return False
    with suppress(InputError):  # what cannot be read as text gives no key either
        values = read_env_file(path)
        is_ours = ENV_FILE.is_file() and path.samefile(ENV_FILE)
        if any(
            (is_ours and is_secret_name(name))
            or (name.endswith("_API_KEY") and len(value) >= MIN_KEY_LENGTH)
            for name, value in values.items()
        ):
            _say_once(f"{path} holds keys, so it is kept out of sandboxes.")
            return True
    return False


@cache
def _say_once(message: str) -> None:
    log.info("%s", message)
