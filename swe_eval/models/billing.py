"""The tokens and the money that a provider's answer reports, wherever it puts them."""

from typing import Any

from swe_eval.trajectory.events import Usage


def usage_in(answer: dict[str, Any]) -> Usage | None:
    """Read the tokens from an answer in OpenAI's, Anthropic's or Gemini's shape."""
    if gemini := _section(answer, "usageMetadata"):
        thoughts = _count(gemini, "thoughtsTokenCount")
        return _usage(
            prompt=_count(gemini, "promptTokenCount"),
            output=_count(gemini, "candidatesTokenCount") + thoughts,
            cache_read=_count(gemini, "cachedContentTokenCount"),
            reasoning=thoughts,
        )
    reported = _section(answer, "usage")
    sent = _section(reported, "prompt_tokens_details") or _section(reported, "input_tokens_details")
    read = _count(sent, "cached_tokens") or _count(
        reported, "cache_read_input_tokens", "prompt_cache_hit_tokens"
    )
    written = _count(sent, "cache_creation_tokens", "cache_write_tokens") or _count(
        reported, "cache_creation_input_tokens"
    )
    # Only Anthropic's count of input leaves out the cached tokens.
    prompt = _count(reported, "prompt_tokens") or (
        _count(reported, "input_tokens")
        + _count(reported, "cache_read_input_tokens")
        + _count(reported, "cache_creation_input_tokens")
    )
    output = _count(reported, "completion_tokens", "output_tokens")
    reasoning = _count(_section(reported, "completion_tokens_details"), "reasoning_tokens")
    # Some servers bill reasoning, and count it in the total but not in the completion.
    uncounted = max(_count(reported, "total_tokens") - prompt - output, 0) if prompt else 0
    if not uncounted and reasoning > output:
        uncounted = reasoning
    return _usage(prompt, output + uncounted, read, written, reasoning or uncounted)


def billed_cost(answer: dict[str, Any]) -> float | None:
    """Read the dollars that a router says an answer cost, if it says."""
    reported = _section(answer, "usage")
    if (fee := router_fee(answer)) is None:
        return _number(reported.get("cost"))
    upstream = _upstream_cost(reported)
    return fee + upstream if upstream else None


def router_fee(answer: dict[str, Any]) -> float | None:
    """Read the router's own fee, if the provider bills the rest to the customer's own key."""
    reported = _section(answer, "usage")
    cost = _number(reported.get("cost")) or 0
    return cost if reported.get("is_byok", _upstream_cost(reported) > cost) else None


def _upstream_cost(reported: dict[str, Any]) -> float:
    return _number(_section(reported, "cost_details").get("upstream_inference_cost")) or 0


def _usage(
    prompt: int, output: int, cache_read: int = 0, cache_write: int = 0, reasoning: int = 0
) -> Usage | None:
    if not (prompt or output):  # litellm invents zeros when it is told nothing
        return None
    return Usage(
        input=max(prompt - cache_read - cache_write, 0),
        cache_read=cache_read,
        cache_write=cache_write,
        output=output,
        reasoning=reasoning,
    )


def _section(data: dict[str, Any], name: str) -> dict[str, Any]:
    section = data.get(name)
    return section if isinstance(section, dict) else {}


def _count(data: dict[str, Any], *names: str) -> int:
    """Give the first of these counts that is there and not 0."""
    return next((int(count) for name in names if (count := _number(data.get(name)))), 0)


def _number(value: object) -> float | None:
    if isinstance(value, int | float) and 0 <= value < 1e15:  # which also leaves out NaN
        return float(value)
    return None
