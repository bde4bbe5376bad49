"""What a provider's error means for the attempt."""

import re
import time
from contextlib import suppress
from email.utils import parsedate_to_datetime
from enum import Enum, auto

_OVERFLOW = re.compile(
    r"context.{0,3}(length|window|size|limit)"
    r"|(prompt|input|request|conversation) is too (long|large)"
    r"|maximum (context|prompt|sequence) length|max(imum)?.model.len|too many (input )?tokens"
    r"|input (token count|length).{0,40}exceeds|exceeds?.{0,40}(token limit|maximum.{0,20}tokens)"
    r"|max_new_tokens. must be <=|reduce the length of the (messages|prompt)",
    re.IGNORECASE,
)
# Trouble with the account, under a status that does not say so.
_ACCOUNT = re.compile(
    r"insufficient.quota|OpenAI.*exceeded your current quota|credit balance is too low"
    r"|reached your specified (workspace )?API usage limits|enforced_spend_limit_reached"
    r"|API_KEY_INVALID|(Gemini|Vertex)(?s:.*)FAILED_PRECONDITION",
    re.IGNORECASE,
)
_UNPARSABLE_CALL = re.compile(
    r"tool_use_failed|failed to parse (input at pos|tool call)|error parsing tool call"
    r"|MALFORMED_FUNCTION_CALL",
    re.IGNORECASE,
)


class Meaning(Enum):
    PASSING = auto()  # worth sending again
    RATE_LIMITED = auto()  # likewise, and every worker should slow down
    OVERFLOW = auto()
    UNPARSABLE_CALL = auto()  # the server could not read the model's own call
    REJECTED = auto()  # the key, the credit or the model's name: every attempt would fail alike
    FINAL = auto()


def meaning_of(error: BaseException) -> Meaning:
    status, text = getattr(error, "status_code", None), str(error)
    if status in (401, 402, 404) or _ACCOUNT.search(text):
        return Meaning.REJECTED
    if status == 403:  # moderation refuses one conversation, not the key
        return Meaning.FINAL if re.search("moderation|flagged", text) else Meaning.REJECTED
    if status == 429:  # before overflow, since rate limits speak of tokens too
        # One request that is more than a minute's allowance fails however long we wait.
        return Meaning.FINAL if "Request too large for" in text else Meaning.RATE_LIMITED
    if isinstance(error, TimeoutError):
        return Meaning.PASSING
    if _UNPARSABLE_CALL.search(text):
        return Meaning.UNPARSABLE_CALL
    if type(error).__name__ == "ContextWindowExceededError" or _OVERFLOW.search(text):
        return Meaning.OVERFLOW
    passing = isinstance(status, int) and (status >= 500 or status in (408, 409))
    return Meaning.PASSING if passing else Meaning.FINAL


def retry_after(error: BaseException | None) -> float | None:
    """The seconds that the provider asked us to wait."""
    headers = getattr(error, "litellm_response_headers", None) or {}
    with suppress(KeyError, ValueError):
        return float(headers["retry-after-ms"]) / 1000
    with suppress(KeyError, ValueError):
        return float(headers["retry-after"])
    with suppress(KeyError, ValueError):
        return parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time()
    delay = re.search(r'"retryDelay": *"(\d+(\.\d+)?)s"', str(error))  # Gemini sends no header
    return float(delay[1]) if delay else None
