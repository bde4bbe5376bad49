"""What a provider's error means for the attempt."""

import re
import time
from contextlib import suppress
from email.utils import parsedate_to_datetime
from enum import Enum, auto

_OVERFLOW = re.compile(
    r"context.{0,3}(length|window|size|limit)"
    r"|(prompt|input|request|conversation) is too (long|large)"
    r"|maximum (context|prompt|sequence) length|max(imum)?.model.len"
    r"|input (token count|length).{0,40}exceeds|exceeds?.{0,40}(token limit|maximum.{0,20}tokens)"
    r"|max_new_tokens. must be <=|reduce the length of the (messages|prompt)"
    r"|range of input length should be"  # DashScope
    # vLLM, when the prompt leaves no room to answer
    r"|max_(completion_)?tokens.{0,40}(must be at least 1, got (0|-\d)|is too large)",
    re.IGNORECASE,
)
# A busy server may speak of tokens too, but they are not this conversation's.
_TOO_MANY_TOKENS = re.compile(r"too many (input )?tokens", re.IGNORECASE)
_BUSY = re.compile(
    r"in.flight|queued|overloaded|at capacity|please wait|try again (later|in)"
    r"|tokens per (min|day)",
    re.IGNORECASE,
)
_STALE_THINKING = re.compile(
    r"bound to a different conversation|invalid .?signature.? in .?(redacted_)?thinking",
    re.IGNORECASE,
)
# The server points at a field of the request, so it is not refusing what the agent said or did.
_MALFORMED_REQUEST = re.compile(r"messages(\.|\[)\d+\]?\.\w|roles must alternate")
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
    EMPTY = auto()  # an answer with no message in it
    OVERFLOW = auto()
    STALE_THINKING = auto()  # the thinking that was sent back no longer fits what precedes it
    UNPARSABLE_CALL = auto()  # the server could not read the model's own call
    REJECTED = auto()  # the key, the credit or the model's name: every attempt would fail alike
    FORBIDDEN = auto()  # either the key, or a firewall or moderation that blocks one conversation
    MALFORMED_REQUEST = auto()
    FINAL = auto()  # any other refusal


def meaning_of(error: BaseException) -> Meaning:
    status, text = getattr(error, "status_code", None), str(error)
    if status in (401, 402, 404) or _ACCOUNT.search(text):
        return Meaning.REJECTED
    if status == 403:
        return Meaning.FORBIDDEN
    if status == 429:  # before overflow, since rate limits speak of tokens too
        # One request that is more than a minute's allowance fails however long we wait.
        return Meaning.FINAL if "Request too large for" in text else Meaning.RATE_LIMITED
    if isinstance(error, TimeoutError):
        return Meaning.PASSING
    if _UNPARSABLE_CALL.search(text):
        return Meaning.UNPARSABLE_CALL
    if _STALE_THINKING.search(text):
        return Meaning.STALE_THINKING
    # Some servers, and proxies, give an overflow as 500 or 502. These three never are one.
    if status in (503, 504, 529):
        return Meaning.PASSING
    is_server_error = isinstance(status, int) and (status >= 500 or status in (408, 409))
    if (
        type(error).__name__ == "ContextWindowExceededError"
        or _OVERFLOW.search(text)
        or (_TOO_MANY_TOKENS.search(text) and not is_server_error)
    ):
        return Meaning.PASSING if is_busy(error) else Meaning.OVERFLOW
    if is_server_error:
        return Meaning.PASSING
    return Meaning.MALFORMED_REQUEST if _MALFORMED_REQUEST.search(text) else Meaning.FINAL


def is_busy(error: BaseException) -> bool:
    """Whether the provider says that it has too much to do."""
    return getattr(error, "status_code", None) in (503, 529) or bool(_BUSY.search(str(error)))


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
