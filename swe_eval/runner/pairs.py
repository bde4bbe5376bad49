"""The pairs of a model and a scaffold that `run` is given, each checked and made into an agent."""

import logging
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from itertools import product
from typing import Any

from swe_eval.agents.assembly import AgentWithModel, LoadedScaffold, load_scaffold
from swe_eval.agents.scaffold import Scaffold, with_defaults
from swe_eval.errors import InputError
from swe_eval.models.cost import CostTracker
from swe_eval.models.endpoint import Endpoint
from swe_eval.models.factory import create_model, resolve_profile
from swe_eval.models.keys import provider_of
from swe_eval.models.litellm_setup import load_litellm
from swe_eval.models.live import RateLimiter
from swe_eval.models.profiles import REPLAY, Profile, find_profile
from swe_eval.options import ModelOptions, RunOptions, SandboxConfig
from swe_eval.runner.batch import stored_sandbox_fields
from swe_eval.runner.fork import inherit_for_same_model
from swe_eval.store.records import ForkedFrom, RunConfig
from swe_eval.store.resume import differences
from swe_eval.util.formatting import join_truncated
from swe_eval.util.option_names import option
from swe_eval.util.redaction import redact
from swe_eval.util.stopping import StopSignal

log = logging.getLogger(__name__)

MAX_PAIRS = 100  # each holds a file open, and has a line in the progress display


@dataclass(frozen=True)
class Pair:
    """A model with a scaffold, and the settings that their run stores."""

    profile: Profile
    loaded: LoadedScaffold
    scaffold: Scaffold  # with its time limits as this machine has them
    config: RunConfig

    @property
    def is_replay(self) -> bool:
        return self.profile.model.startswith(REPLAY)


def load_pairs(
    options: RunOptions,
    overrides: Mapping[str, Any],
    access: ModelOptions,
    sandboxes: SandboxConfig,
    seed: int,
    earlier: RunConfig | None,
    origin: ForkedFrom | None,
) -> list[Pair]:
    """Load each model with each scaffold. `earlier` and `origin` are of a run that is forked."""
    models = _require_models(options)
    scaffolds: Sequence[str | None] = options.scaffold or [None]
    if (count := len(models) * len(scaffolds)) > MAX_PAIRS:
        raise InputError(
            f"These models and scaffolds make {count:,} runs, and one command makes at most "
            f"{MAX_PAIRS}. Name some of them now, and the others later with the same "
            f"{option('output')}."
        )
    _require_access_suits_all(models, access)
    pairs = []
    for name, scaffold_name in product(models, scaffolds):
        own_access, max_context = access, options.max_context
        if earlier and name == (earlier.profile or earlier.model):
            own_access, max_context = inherit_for_same_model(earlier, access, max_context)
        profile = resolve_profile(name, own_access)
        try:
            loaded = _load_scaffold(scaffold_name, options, overrides, profile, earlier)
        except InputError as error:
            if len(scaffolds) == 1 or str(scaffold_name) in str(error):
                raise
            raise InputError(f"With the scaffold {scaffold_name}: {error}") from None
        config = RunConfig(
            command="run",
            model=profile.model,
            profile=name if name != profile.model and not name.startswith(REPLAY) else None,
            api_base=redact(profile.api_base) if profile.api_base else None,
            price=profile.price,
            context_window=min(filter(None, (profile.context_window, max_context)), default=None),
            scaffold=loaded.stored(),
            scaffold_name=scaffold_name or (earlier.scaffold_name if earlier else "default"),
            scaffold_code=loaded.code,
            fork=origin,
            show_tests=options.show_tests,
            forbid_test_use=options.forbid_test_use,
            seed=seed,
            **stored_sandbox_fields(sandboxes),
        )
        pairs.append(Pair(profile, loaded, loaded.scaffold.slowed(sandboxes.slowdown), config))
    return pairs


def create_live_agent(
    pair: Pair, costs: CostTracker, limiter: RateLimiter, stop_signal: StopSignal
) -> tuple[AgentWithModel, list[str]]:
    """Join a pair's scaffold to its live model. Also gives warnings of what will be wrong."""
    scaffold = pair.loaded.scaffold
    model, endpoint = create_model(
        pair.profile,
        scaffold.model_parameters,
        costs,
        limiter,
        stop_signal,
        request_seconds=scaffold.limits.request_seconds,
        retries=scaffold.limits.retries,
        prompt_caching=scaffold.prompt_caching,
    )
    if scaffold.program:
        load_litellm()  # now, or the program would wait for it on its own time
    window = endpoint.listing.window()
    agent = AgentWithModel(
        pair.loaded,
        pair.scaffold,
        model,
        pair.config.context_window,
        lambda *_: window,
        endpoint.bare_name.rpartition("/")[2],
        stop_signal.cancel,
    )
    return agent, _find_warnings(pair, endpoint, costs, is_only_model=not limiter.prefix)


def _require_models(options: RunOptions) -> list[str]:
    """Check what a fork could still have supplied, and give the models' names."""
    if not (options.model and all(options.model)):
        live, recorded = (
            option("model", "anthropic/claude-sonnet-5"),
            option("model", "replay:PATH"),
        )
        raise InputError(f"Name the model, as in {live} or {recorded}.")
    if options.forbid_test_use and options.show_tests == "none":
        raise InputError(
            f"{option('forbid_test_use', True)} needs tests to forbid. "
            f"Add {option('show_tests', 'half')} or all."
        )
    return options.model


def _require_access_suits_all(models: Sequence[str], access: ModelOptions) -> None:
    """Refuse one price for different models, and one address for different providers."""
    live = [name for name in dict.fromkeys(models) if not name.startswith(REPLAY)]
    if len(live) < 2:
        return
    profiles = [find_profile(name, access.profiles) for name in live]
    if access.price and len({(profile.model, profile.api_base) for profile in profiles}) > 1:
        raise InputError(
            f"{option('price')} is one model's price, and would be charged for each of "
            f"{join_truncated(live)}. {_suggest_profiles(live[0], 'price: {input: 3, output: 15}')}"
        )
    if access.api_base:
        if len({(provider_of(profile.model), profile.api_base) for profile in profiles}) > 1:
            raise InputError(
                f"{option('api_base')} is one server's address, and would get the keys of "
                f"{join_truncated(live)}, which have different providers or addresses. "
                f"{_suggest_profiles(live[-1], 'api_base: URL')}"
            )
        log.info("Each of %s is asked at %s", join_truncated(live), redact(access.api_base))


def _suggest_profiles(name: str, setting: str) -> str:
    return (
        f"Give each its own in a file, and name that with {option('profiles')}:\n"
        f"  models:\n    {name}:\n      model: {name}\n      {setting}"
    )


def _load_scaffold(
    name: str | None,
    options: RunOptions,
    overrides: Mapping[str, Any],
    profile: Profile,
    earlier: RunConfig | None,
) -> LoadedScaffold:
    """Load the scaffold that is named, or else that of the `earlier` run, which is forked."""
    if profile.reasoning_effort:
        overrides = {"model_parameters.reasoning_effort": profile.reasoning_effort, **overrides}
    stored = deepcopy(earlier.scaffold) if earlier and earlier.scaffold else {}
    if earlier and earlier.profile and earlier.model != profile.model:
        stored["model_parameters"].pop("reasoning_effort", None)  # which was its profile's
    loaded = load_scaffold(
        name or stored or "default",
        dict(overrides),
        under={key: stored[key] for key in ("limits", "model_parameters") if key in stored},
        shows_tests=options.show_tests != "none",
    )
    if earlier and loaded.program:
        raise InputError(
            f"{option('fork')}: an agent's program keeps a conversation of its own, and cannot be "
            "handed another agent's steps. Run it from the start."
        )
    if earlier:
        for key, old, new in differences(with_defaults(stored), with_defaults(loaded.stored())):
            values = "" if "_prompt" in key else f": {old} to {new}"
            log.info("The fork changes %s%s.", key, values)
    return loaded


def _find_warnings(
    pair: Pair, endpoint: Endpoint, costs: CostTracker, *, is_only_model: bool
) -> list[str]:
    """Say what is unknown of a model that its costs or its agent depend on."""
    name, price, warnings = pair.profile.model, pair.profile.price, []
    if endpoint.marks_cache and price and price.input and price.cache_read == price.input:
        remedy = option("price", "IN,OUT,CACHE_READ,CACHE_WRITE")
        if not is_only_model:
            remedy = f"cache_read and cache_write in the profile of {name}"
        warnings.append(
            "Prompts are cached, and this price charges cached tokens in full, so costs will be "
            f"too high. Give {remedy}."
        )
    if pair.scaffold.program and not (pair.config.context_window or endpoint.listing.window()):
        warnings.append(
            f"The window of {name} is unknown, so the agent will assume a large one and may not "
            f"compact in time. Give it with {option('max_context')}."
        )
    if (costs.cost_limit or costs.budget.limit) and not endpoint.listing.has_price():
        limit = "budget" if costs.budget.limit else "cost limit"
        remedy = f"with {option('price')}" if is_only_model else "in its profile"
        warnings.append(
            f"The price of {name} is unknown, so the {limit} cannot be enforced unless the "
            f"provider reports its charges. Give one {remedy}."
        )
    return warnings
