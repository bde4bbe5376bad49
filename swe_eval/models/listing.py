"""A model's window and prices as litellm lists them, and what an answer costs."""

from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any

from swe_eval.models.litellm_setup import load_litellm
from swe_eval.models.profiles import Profile
from swe_eval.models.responses import billed_cost, hour_long_cache_tokens, router_fee, usage_in
from swe_eval.trajectory.events import Reply, Usage


class Listing:
    """What is known of one model. Its profile's price comes before litellm's."""

    def __init__(self, profile: Profile, *, may_exist: bool) -> None:
        """Unless an entry for the model `may_exist`, litellm is not imported to look for one."""
        self._profile = profile
        self.may_exist = may_exist

    @cached_property
    def entry(self) -> Mapping[str, Any]:
        """Give the model's entry in litellm's list, which is empty if it has none."""
        if self.may_exist:
            with suppress(Exception):
                return dict(load_litellm().get_model_info(self._profile.model))
        return {}

    def window(self) -> int | None:
        """Look up the model's context window in litellm's list."""
        window = self.entry.get("max_input_tokens")
        return None if window is None else int(window)

    def has_price(self) -> bool:
        """Tell whether the profile or litellm's list says what the model costs."""
        return bool(self._profile.price or self.entry.get("input_cost_per_token"))

    def bill(self, answer: dict[str, Any], response: Any = None) -> Reply:
        """Work out an answer's tokens and cost: by the user's price, as billed, or as listed."""
        usage = usage_in(answer)
        return Reply(usage=usage, cost_usd=self._find_cost(usage, answer, response))

    def _find_cost(
        self, usage: Usage | None, answer: dict[str, Any], response: Any
    ) -> float | None:
        if self._profile.price and usage:
            return self._profile.price.of(usage)
        if (billed := billed_cost(answer)) is not None:
            return billed
        if (fee := router_fee(answer)) is not None:
            listed = self._listed_cost(usage) if usage else None
            return listed + fee if listed else None
        # litellm's own figure knows more of a provider's charges, and ours more of its tokens.
        # It says 0 both for a price that it lacks and for usage that it was not told.
        stated: float | None = response._hidden_params.get("response_cost") if response else None
        if not usage or (stated and usage.output == response.usage.completion_tokens):
            return stated or None
        listed = self._listed_cost(usage)
        return listed + self._hour_long_cache_surcharge(answer) if listed else stated or None

    def _hour_long_cache_surcharge(self, answer: dict[str, Any]) -> float:
        if tokens := hour_long_cache_tokens(answer):
            with suppress(Exception):  # a price that litellm does not list
                prices = self.entry
                usual = "cache_creation_input_token_cost"
                return float(tokens * (prices[f"{usual}_above_1hr"] - prices[usual]))
        return 0

    def _listed_cost(self, usage: Usage) -> float | None:
        """Work out a cost from litellm's list of prices."""
        if not self.may_exist:
            return None
        with suppress(Exception):  # a model that litellm does not list
            costs = load_litellm().cost_per_token(
                self._profile.model,
                prompt_tokens=usage.prompt,
                completion_tokens=usage.output,
                cache_read_input_tokens=usage.cache_read,
                cache_creation_input_tokens=usage.cache_write,
            )
            return float(sum(costs))
        return None
