"""Importing litellm, which takes seconds, and what can be told of it without doing so."""

import gc
import inspect
import logging
import os
import re
import sys
import threading
import warnings
from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import orjson

# Left to itself, its import fetches files, and loads all of a .env, with any address in it.
OFFLINE_VARIABLES = {
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_MODE": "PRODUCTION",
}
TOKENS_BETWEEN_COLLECTIONS = 16_000_000  # about 64 MB
_COPIES_IN_A_FAILURE = 5  # of the conversation, which the frames of its traceback hold
_LIST_FILE = "model_prices_and_context_window_backup.json"
_DATE = re.compile(r"-\d{4}-\d\d-\d\d$")

_importing = threading.Lock()
_imported_by_us = threading.Event()


def keep_litellm_offline() -> None:
    """Set the variables that keep litellm off the network when it is imported."""
    for name, value in OFFLINE_VARIABLES.items():
        if name == "LITELLM_MODE" or name not in os.environ:  # a user may choose the others
            os.environ[name] = value


def load_litellm() -> Any:
    """Give litellm, which is imported and silenced on first use."""
    with _importing:
        return _import_litellm()


@cache
def _import_litellm() -> Any:
    if "litellm" not in sys.modules:
        _imported_by_us.set()
    keep_litellm_offline()
    warnings.filterwarnings("ignore", module=r"pydantic\.")  # about litellm's own types
    # A third of the import, and a pause in every later collection, is walking what it defines.
    collecting = gc.isenabled()
    gc.disable()
    try:
        import litellm
    finally:
        gc.freeze()
        if collecting:
            gc.enable()

    litellm.suppress_debug_info = True
    logging.getLogger("LiteLLM").setLevel(logging.CRITICAL)  # it would print errors unredacted
    _lift_connection_limit()
    return litellm


def _lift_connection_limit() -> None:
    """Let more than 100 requests be in flight. Any others would use up their deadline waiting.

    litellm has no setting for this. It makes its clients with httpx's default, so that is changed.
    """
    import httpx

    inspect.signature(httpx.Client).parameters["limits"].default.max_connections = None


class RequestCollector:
    """Frees the requests that litellm has sent, once they add up to much memory.

    Each is left in a reference cycle, with its whole conversation. Python goes by the number of
    objects, not their size, and would let a crowd of long attempts pile up gigabytes.
    """

    def __init__(self) -> None:
        self._tokens = 0

    def count(self, prompt_tokens: int) -> None:
        self._tokens += prompt_tokens
        if self._tokens > TOKENS_BETWEEN_COLLECTIONS:
            self._tokens = 0
            gc.collect()

    def count_failure(self, prompt_tokens: int) -> None:
        self.count(_COPIES_IN_A_FAILURE * prompt_tokens)


def is_imported_by_user() -> bool:
    """Tell whether a script or a plug-in imported litellm, and so may have changed its settings."""
    return "litellm" in sys.modules and not _imported_by_us.is_set()


@lru_cache(maxsize=256)
def may_be_listed(provider: str, name: str) -> bool:
    """Tell whether litellm's list may have a model's price or window. If not, it surely has none.

    litellm tries several spellings of a name, so only the part that they all share is compared.
    """
    try:
        entries, patterns = _read_list()
    except (OSError, ValueError, LookupError, TypeError):  # another release may keep it otherwise
        return True
    owners = entries.get(_last_part(name), ())
    return any(not owner or provider in owner for owner in owners) or any(
        re.search(pattern, f"{provider}/{name}", re.IGNORECASE) for pattern in patterns
    )


@cache
def _read_list() -> tuple[dict[str, list[str]], list[str]]:
    """Give who serves each listed name, and the patterns by which unlisted ones get figures."""
    spec = find_spec("litellm")
    models = orjson.loads(Path(str(spec and spec.origin)).with_name(_LIST_FILE).read_bytes())
    patterns = [
        rule["pattern"]
        for rule in models.pop("fallback_generalizations")["rules"]
        if any("cost" in field or "tokens" in field for field in rule["model_info"])
    ]
    entries: dict[str, list[str]] = {}
    for name, entry in models.items():
        for spelling in (name, *entry.get("aliases", ())):
            entries.setdefault(_last_part(spelling), []).append(entry.get("litellm_provider", ""))
    return entries, patterns


def _last_part(name: str) -> str:
    """Reduce a name such as 'a/ft:Model-2025-01-31:team' to 'model'."""
    return _DATE.sub("", name.lower().rpartition("/")[2].removeprefix("ft:").partition(":")[0])
